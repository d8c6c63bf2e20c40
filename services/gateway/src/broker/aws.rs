//! Signs a request again, with the real key in place of the placeholder.

use std::time::UNIX_EPOCH;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        self, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    },
    sign::v4,
};
use countersign_ipc::broker::Api;
use countersign_record::Time;
use countersign_routes::aws::Scope;
use hyper::header::{AUTHORIZATION, HeaderName};

use super::upstream::Outgoing;

/// Only S3 takes a digest of the body on trust, so any other body is held until it is signed. Lambda takes the largest.
pub(super) const MAX_SIGNED_BYTES: usize = 100 << 20;
const PAYLOAD: &str = "x-amz-content-sha256";

/// Why the request cannot be signed.
pub(super) fn fault(api: &Api, request: &Outgoing) -> Option<&'static str> {
    let scope = Scope::of(&request.headers).filter(|_| matches!(api, Api::Aws { .. }))?;
    let payload = request.headers.get(PAYLOAD).map(|value| value.as_bytes());
    if payload.is_some_and(|payload| payload.starts_with(b"STREAMING-AWS4")) {
        Some(
            "The broker cannot sign a body chunk by chunk. Have the client send it unsigned, or with its digest.",
        )
    } else if request.rest.is_some() && !(scope.is_s3() && payload.is_some()) {
        Some("The broker signs a body of 100 MiB at most, unless it goes to S3 with x-amz-content-sha256.")
    } else if request.is_rewritten() {
        Some(
            "The broker would have to normalize this path, which may name another object, so it was not sent.",
        )
    } else {
        None
    }
}

pub(super) fn sign(
    request: &mut Outgoing,
    (id, secret, token): (&str, &str, Option<&str>),
    now: Time,
) -> Option<()> {
    let scope = Scope::of(&request.headers)?;
    let (region, service, is_s3) = (scope.region.to_owned(), scope.service.to_owned(), scope.is_s3());
    for name in [AUTHORIZATION.as_str(), "x-amz-date", "x-amz-security-token"] {
        request.headers.remove(name);
    }
    let mut settings = SigningSettings::default();
    if is_s3 {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let identity = Credentials::new(id, secret, token.map(Into::into), None, "countersign").into();
    let params =
        v4::SigningParams::builder().identity(&identity).region(&region).name(&service).settings(settings);
    let params = params.time(UNIX_EPOCH + now.since(Time::default())).build().ok()?.into();
    let body = match request.headers.get(PAYLOAD).filter(|_| is_s3) {
        Some(digest) => SignableBody::Precomputed(digest.to_str().ok()?.into()),
        None => SignableBody::Bytes(&request.read),
    };
    let is_signed = |name: &HeaderName| {
        name.as_str().starts_with("x-amz") || name == "content-type" || name == "content-md5"
    };
    let signed = request.headers.iter().filter(|(name, _)| is_signed(name));
    let signed =
        signed.filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let signable = SignableRequest::new(request.method.as_str(), request.url.as_str(), signed, body).ok()?;
    let (instructions, _) = http_request::sign(signable, &params).ok()?.into_parts();
    for (name, value) in instructions.headers() {
        request.headers.insert(HeaderName::try_from(name).ok()?, value.try_into().ok()?);
    }
    Some(())
}
