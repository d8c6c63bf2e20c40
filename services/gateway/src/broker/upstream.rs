//! A command's request on its way to the destination.

use std::time::Duration;

use bytes::Bytes;
use countersign_record::{
    Id,
    schema::{Category, Outcome},
};
use futures::{StreamExt, stream};
use http_body_util::{BodyDataStream, BodyExt};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::{Body as _, Incoming},
    header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, HeaderValue, UPGRADE},
    upgrade::OnUpgrade,
};
use reqwest::Response;
use url::Url;

use super::aws;
use crate::{
    call::Runner,
    channel::{self, CORRELATION_HEADER, outcome},
    vault::{Clients, Credential},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that is still sending would take a refusal for a broken connection.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
/// These concern one connection (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
];
/// With one of these, a server might see another request than the one that is recorded, or compress what is masked.
const NOT_PASSED_ON: [&str; 10] = [
    "expect",
    "host",
    "sec-websocket-extensions",
    "upgrade",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) struct Outgoing {
    pub method: Method,
    /// Normalized, so that what is checked is what is sent.
    pub url: Url,
    pub headers: HeaderMap,
    /// The start of the body, where that has been read.
    pub read: Vec<u8>,
    /// None once all of it has been read.
    pub rest: Option<BodyDataStream<Incoming>>,
    has_body: bool,
    is_broken: bool,
    is_rewritten: bool,
    upgrade: Option<OnUpgrade>,
}

pub(super) type Sent = Result<(Response, Option<OnUpgrade>), Outcome>;

impl Outgoing {
    pub(super) fn new(mut url: Url, mut request: Request<Incoming>) -> Outgoing {
        // An upgrade to HTTP/2 would carry further requests unseen.
        let protocol = request.headers().get(UPGRADE).cloned().filter(|protocol| {
            protocol.as_bytes().eq_ignore_ascii_case(b"websocket")
                || protocol.as_bytes().starts_with(b"SPDY/")
        });
        let upgrade = protocol.is_some().then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        url.set_path(head.uri.path());
        url.set_query(head.uri.query());
        _ = (url.set_username(""), url.set_password(None));
        remove_hop_by_hop(&mut head.headers);
        for name in NOT_PASSED_ON {
            head.headers.remove(name);
        }
        if let Some(protocol) = protocol {
            head.headers.extend([(UPGRADE, protocol), (CONNECTION, HeaderValue::from_static("Upgrade"))]);
        }
        let has_body = !body.is_end_stream();
        Outgoing {
            is_rewritten: url.path() != head.uri.path(),
            method: head.method,
            url,
            headers: head.headers,
            read: Vec::new(),
            rest: has_body.then(|| body.into_data_stream()),
            has_body,
            is_broken: false,
            upgrade,
        }
    }

    /// A copy with no body.
    pub(super) fn head(&self) -> Outgoing {
        let (method, url, headers) = (self.method.clone(), self.url.clone(), self.headers.clone());
        Outgoing { method, url, headers, read: Vec::new(), rest: None, upgrade: None, ..*self }
    }

    pub(super) fn for_routes(&self) -> countersign_routes::Request<'_> {
        let Outgoing { method, url, headers, has_body, read, .. } = self;
        countersign_routes::Request { method, url, headers, has_body: *has_body, body: read }
    }

    /// Reads until the body ends, or more than `most` bytes are there.
    pub(super) async fn read_body(&mut self, most: usize) {
        while let Some(rest) = self.rest.as_mut().filter(|_| self.read.len() <= most) {
            match rest.next().await {
                Some(Ok(chunk)) => self.read.extend(chunk),
                ended => (self.is_broken, self.rest) = (ended.is_some(), None),
            }
        }
    }

    pub(super) async fn discard_body(self) {
        if let Some(mut rest) = self.rest {
            _ = tokio::time::timeout(DISCARD_TIMEOUT, async { while let Some(Ok(_)) = rest.next().await {} })
                .await;
        }
    }

    pub(super) fn known_bytes(&self) -> u64 {
        let stated =
            self.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        stated.filter(|bytes| *bytes < 1 << 50).unwrap_or(self.read.len() as u64)
    }

    pub(super) fn is_rewritten(&self) -> bool {
        self.is_rewritten
    }

    /// Why it may carry no secret.
    pub(super) fn fault(&self) -> Option<&'static str> {
        if self.is_broken {
            Some("The request's body broke off, so it was not sent.")
        } else if self.for_routes().hides_dot_segments() {
            Some("The request's path hides a `.` or `..` segment, so it was not sent.")
        } else if matches!(self.method, Method::TRACE | Method::CONNECT) {
            Some("TRACE and CONNECT carry no credential, so this was not sent.")
        } else {
            None
        }
    }

    /// `trusting` gives the roots, and `identity` says whether its client certificate is shown.
    async fn send(mut self, clients: &Clients, trusting: Option<&Credential>, shows_identity: bool) -> Sent {
        let is_upgrade = self.upgrade.is_some();
        // S3 gives an object with the encoding that it was stored in, and its bytes must stay as they are.
        let is_raw = trusting.is_none_or(|credential| credential.aws_keys().is_some());
        let slot = &clients[usize::from(shows_identity)][usize::from(is_upgrade)];
        let client = channel::client_in(slot, &self.url, |mut builder| {
            if let Some(roots) = trusting.and_then(Credential::roots) {
                builder = builder.tls_certs_only(roots);
            }
            if let Some(identity) = trusting.and_then(Credential::identity).filter(|_| shows_identity) {
                builder = builder.identity(identity);
            }
            builder = builder.connect_timeout(CONNECT_TIMEOUT).gzip(!is_raw).deflate(!is_raw);
            if is_upgrade { builder.http1_only() } else { builder }
        });
        // With no such header, the client asks for the encodings that it can undo.
        if !is_raw && self.headers.remove(ACCEPT_ENCODING).is_none_or(|asked| asked == "identity") {
            self.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let mut request = reqwest::Request::new(self.method, self.url);
        *request.headers_mut() = self.headers;
        *request.body_mut() = match self.rest {
            Some(rest) => {
                Some(reqwest::Body::wrap_stream(stream::iter([Ok(Bytes::from(self.read))]).chain(rest)))
            }
            None => self.has_body.then(|| self.read.into()),
        };
        let response = client.ok_or_else(|| outcome(Category::LocalFailure))?.execute(request).await;
        Ok((response.map_err(|error| channel::failure(&error))?, self.upgrade))
    }
}

pub(super) async fn send_with_secret(
    runner: &Runner,
    credential: &Credential,
    call: Id,
    mut request: Outgoing,
) -> Sent {
    let unusable = || outcome(Category::LocalFailure);
    request.headers.insert(CORRELATION_HEADER, call.to_string().try_into().map_err(|_| unusable())?);
    let mut presented = None;
    if let Some(keys) = credential.aws_keys() {
        aws::sign(&mut request, keys, runner.clock.now()).ok_or_else(unusable)?;
    } else {
        // It holds a placeholder, which a server might try before the credential.
        request.headers.remove(hyper::header::AUTHORIZATION);
        if credential.header().is_some() || credential.oauth().is_some() {
            let (name, value) = runner.http.authentication(credential, CONNECT_TIMEOUT).await?;
            request.headers.insert(name, value.clone());
            presented = Some(value);
        }
    }
    let (response, upgrade) = request.send(&credential.clients, Some(credential), true).await?;
    if let (StatusCode::UNAUTHORIZED, Some(oauth), Some(token)) =
        (response.status(), credential.oauth(), presented)
    {
        oauth.retire(&token);
    }
    Ok((response, upgrade))
}

/// `trusting` is a credential for the same host, whose roots vouch for it.
pub(super) async fn send_without_secret(
    others: &Clients,
    trusting: Option<&Credential>,
    request: Outgoing,
) -> Sent {
    // The one set of clients for unbound hosts has no roots.
    if trusting.is_none() && request.url.scheme() != "http" {
        return Err(outcome(Category::NetworkFailure));
    }
    request.send(trusting.map_or(others, |credential| &credential.clients), trusting, false).await
}

pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let listed = Vec::from_iter(listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()));
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
