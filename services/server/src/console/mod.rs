//! The console: pages rendered on the server, over the same functions and permissions as the API.

mod assets;
mod cookies;
mod forgery;
mod link;
mod manual;
mod pages;
mod refusal;
mod request;
mod routing;
mod times;
mod view;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderName, HeaderValue},
    middleware::map_response,
    response::Response,
};

use crate::tenant::Tenants;

const HEADERS: [(&str, &str); 3] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    // Addresses hold filters. With `no-referrer`, a form would send no `Origin` either.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

pub(crate) fn router() -> Router<Arc<Tenants>> {
    pages::all()
        .finish()
        .merge(assets::router())
        .merge(manual::router())
        .fallback(refusal::no_such_address)
        .layer(map_response(async |mut response: Response| {
            for (name, value) in HEADERS {
                response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
            }
            response
        }))
}
