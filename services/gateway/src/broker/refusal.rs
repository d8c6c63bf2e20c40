//! Tells a command why its request did not go through, in the form that its program shows to its user.

use countersign_ipc::broker::Api;
use countersign_record::{Word, schema::Category};
use countersign_routes::{Request, aws::Scope};
use hyper::{
    Method, Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;

use super::answer::{Body, whole};
use crate::call::Failure;

pub(super) fn plain(status: StatusCode, why: &str) -> Response<Body> {
    response(status, "text/plain; charset=utf-8", format!("Countersign: {why}\n"))
}

/// No refusal is a 401, on which a program would look for credentials of its own.
pub(super) fn shaped(api: &Api, request: &Request, failure: &Failure) -> Response<Body> {
    let status = match Category::from_word(failure.code()) {
        Some(Category::InvalidRequest) => StatusCode::BAD_REQUEST,
        Some(Category::AuthorizationDenied) | None => StatusCode::FORBIDDEN,
        Some(_) => StatusCode::BAD_GATEWAY,
    };
    let message = format!("Countersign: {}", failure.message());
    let starts = |header: &str, start: &str| {
        request.headers.get(header).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
    };
    if starts("user-agent", "git/") {
        // Git shows the text of a failed GET, but of a POST only what comes as a packet: on band 3, or after `ERR`.
        let packet = |service: &str, start: &str| {
            let line = format!("{:04x}{start}{message}\n", start.len() + message.len() + 5);
            response(StatusCode::OK, &format!("application/x-{service}-result"), line)
        };
        return match (request.method, request.url.path().rsplit('/').next()) {
            (&Method::POST, Some(service @ "git-receive-pack")) => packet(service, "\x03"),
            (&Method::POST, Some(service @ "git-upload-pack")) => packet(service, "ERR "),
            _ => plain(status, failure.message()),
        };
    }
    let scope = Scope::of(request.headers).filter(|_| matches!(api, Api::Aws { .. }));
    let escaped = message.replace('&', "&amp;").replace('<', "&lt;");
    let error = format!("<Error><Code>{}</Code><Message>{escaped}</Message></Error>", failure.code());
    let xml = match scope {
        Some(scope) if scope.is_s3() => error,
        Some(scope) if scope.service == "ec2" => format!("<Response><Errors>{error}</Errors></Response>"),
        Some(_) if starts("content-type", "application/x-www-form") => {
            format!("<ErrorResponse>{error}</ErrorResponse>")
        }
        _ => {
            let mut body = json!({ "error": failure.code(), "message": message });
            if let Api::Kubernetes { .. } = api {
                (body["kind"], body["apiVersion"]) = ("Status".into(), "v1".into());
                (body["status"], body["code"]) = ("Failure".into(), status.as_u16().into());
            }
            return response(status, "application/json", format!("{body}\n"));
        }
    };
    response(status, "text/xml", xml)
}

fn response(status: StatusCode, kind: &str, text: String) -> Response<Body> {
    let mut response = Response::new(whole(text));
    *response.status_mut() = status;
    response.headers_mut().extend(HeaderValue::from_str(kind).ok().map(|kind| (CONTENT_TYPE, kind)));
    response
}
