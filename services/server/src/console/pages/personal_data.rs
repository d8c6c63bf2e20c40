//! Asking for, and fetching, all that is held about a person.

use axum::{
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use maud::{Markup, html};

use crate::{
    access::Permission::{ManageRetention, SeeSelf},
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{act, empty, heading, moment, pager, panel, table},
            forms::{self, Field},
        },
    },
    error::Result,
    http::{Fields, Paging, terms},
    personal_data,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /personal-data", SeeSelf, list);
    pages.add("POST /personal-data", ManageRetention, ask);
    pages.add("POST /personal-data/{id}/file", SeeSelf, fetch);
}

pub(super) fn form(request: &SignedInRequest, person: &str) -> Markup {
    html! {
        div.fields {
            (Field::required(request, "person", "Person").value(person))
            (forms::reason(request, true))
            button.primary { "Ask for their file" }
        }
        p.muted {
            "For 30 days, that person or an investigator can then fetch it. It has their agents' records, and all that the "
            "history says of them, holds and blocks included."
        }
    }
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("personal data", &mut fields)?);
    fields.finish()?;
    let list = paging.page(
        tenant,
        personal_data::list(&request.caller, None, paging.after(tenant)?, paging.wanted()).await?,
    );
    let content = html! {
        (heading("Personal data", "All that is held about one person, as a file that a browser opens. Each download is recorded.", html! {}))
        @if request.may(ManageRetention) { (panel("Ask for a person's file", request.form("/personal-data", form(&request, "")))) }
        @if list.items.is_empty() {
            (empty("No file has been asked for", "Once compliance has asked for a person's file, that person finds it here."))
        } @else {
            (table(&["Person", "Requested", "Available until", "File"], html! {
                @for one in &list.items {
                    tr {
                        td.text { b { bdi { (one.person) } } }
                        td.text { (act(one.requested_at, Some(&one.requested_by), Some(&one.reason))) }
                        td { (moment(one.expires_at)) }
                        td {
                            @if one.may_fetch {
                                (request.form(format!("/personal-data/{}/file", one.id), html! { button.primary { "Download" } }))
                            } @else if one.expires_at <= tenant.now() {
                                span.muted { "Expired" }
                            } @else {
                                span.muted { "For them, or an investigator" }
                            }
                        }
                    }
                }
            }))
            (pager(&request.here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Personal data", content))
}

async fn ask(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (person, reason) = terms::person_and_reason(&mut fields)?;
    fields.finish()?;
    personal_data::request(&request.caller, &person, &reason, request.submission).await?;
    Ok(see_other("/personal-data"))
}

async fn fetch(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let file = personal_data::fetch(&request.caller, request.id("request for personal data")?).await?;
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=personal-data.html"),
    ];
    Ok((headers, file).into_response())
}
