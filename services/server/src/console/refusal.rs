//! What people see when the console refuses something: their own page again, with what they typed.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use maud::html;
use tower::ServiceExt;

use super::{cookies::Jar, link::Link, pages, view::layout};
use crate::{
    error::{Error, Result},
    http::Fields,
    tenant::Tenants,
};

/// The hidden fields that say which page a form stood on, and in which of its pop-ups.
pub(super) const PAGE: &str = "form_page";
pub(super) const POPUP: &str = "form_popup";

/// A form as it was sent.
#[derive(Clone)]
pub(super) struct SentForm {
    page: Link,
    pub popup: Option<String>,
    pub typed: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub form: SentForm,
    pub error: Error,
}

impl SentForm {
    pub fn take(fields: &mut Fields) -> Result<Option<SentForm>> {
        let page = fields.parsed::<String>(PAGE, "")?.and_then(|address| Link::parse(&address));
        let popup = fields.parsed(POPUP, "")?;
        Ok(page.map(|page| SentForm { page, popup, typed: fields.texts() }))
    }

    /// `None` if typing something else would not help, or if the page cannot be shown again.
    pub async fn show_again(self, tenants: Arc<Tenants>, jar: &Jar, error: &Error) -> Option<Response> {
        if !matches!(error, Error::Invalid(_) | Error::Conflict(_) | Error::NotFound(_)) {
            return None;
        }
        let request =
            Request::get(self.page.to_string()).extension(Refusal { form: self, error: error.clone() });
        let request = jar.lines().iter().fold(request, |request, line| request.header(header::COOKIE, line));
        let Ok(page) =
            pages::all().finish().with_state(tenants).oneshot(request.body(Body::empty()).ok()?).await;
        (page.status() == StatusCode::OK).then(|| (error.for_caller().0, page).into_response())
    }
}

/// A browser gets a page, and a program the API's problem document.
pub(super) async fn no_such_address(request: Request) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    if request.uri().path().starts_with("/v1/") || !accepted.is_some_and(|types| types.contains("text/html"))
    {
        return Error::NotFound("route").into_response();
    }
    let advice = html! { p { "There is no page at this address. " a href="/" { "Open the console" } "." } };
    (StatusCode::NOT_FOUND, layout::signed_out("Not found", advice)).into_response()
}
