//! What the API and the console share: reading requests, paging, and turning results into answers.

mod description;
pub(crate) mod export;
mod fields;
pub(crate) mod filters;
mod paging;
mod problem;
mod reply;
mod request;
mod routes;
mod table;
pub(crate) mod terms;

use axum::{
    Router,
    http::{HeaderValue, header},
    middleware::{from_fn, map_response},
    response::Response,
};
pub(crate) use fields::Fields;
pub(crate) use paging::{List, Paging};
pub(crate) use reply::{Created, Download, Reply, Started};
pub(crate) use request::{Request, receive_body};
pub(crate) use routes::{Handled, HandledOpenly, Routes, mount, then, then_openly};
pub(crate) use table::{Listing, Shape, Tabular};

use crate::telemetry;

/// Adds what every answer has.
pub(crate) fn finish<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .method_not_allowed_fallback(async || problem::method_not_allowed())
        .layer(from_fn(telemetry::observe_request))
        .layer(map_response(async |mut response: Response| {
            let headers = response.headers_mut();
            headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            response
        }))
}
