//! Enrolment tokens: making one, and withdrawing those that still work.

use axum::response::Response;
use countersign_record::grammar::REASON;
use maud::{Markup, html};

use crate::{
    access::Permission::Administer,
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{counted, empty, grouped, heading, moment, pager, panel, table},
            forms::{Field, confirmation},
        },
    },
    error::Result,
    fleet,
    http::{Fields, Paging, terms},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("POST /hosts", Administer, issue);
    pages.add("GET /hosts/tokens", Administer, tokens);
    pages.add("POST /hosts/tokens/{id}/withdraw", Administer, withdraw);
}

pub(super) fn offer(request: &SignedInRequest) -> Markup {
    let form = html! {
        p { "The owner sees the history of what the token enrols as their own." }
        div.fields {
            (Field::optional(request, "owner", "Owner (optional)").wide())
            (Field::optional(request, "account_pattern", "Each account's person (optional)").example("{account}@example.com").wide())
            (Field::optional(request, "label", "What it is for (optional)").wide())
            (Field::optional(request, "host_labels", "Host labels (optional)").example("ci, production"))
            (Field::optional(request, "uses", "Uses").value("1"))
            (Field::optional(request, "expires_in", "Expires in").value("7d"))
            button.primary { "Make a token" }
        }
    };
    html! {
        a.button href="/hosts/tokens" { "Enrolment tokens" }
        (request.popup("Enrol a host", "/hosts", form))
    }
}

async fn issue(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let terms = terms::enrollment_terms(&mut fields)?;
    fields.finish()?;
    let enrollment =
        fleet::issue_enrollment(&request.tenant, &request.caller.person, terms, request.submission).await?;
    let content = html! {
        (heading("Enrol a host", "", back()))
        (panel("Run this on the workstation", html! {
            pre.copy { "countersign enroll " (enrollment.token.unwrap_or_default()) }
            p.muted {
                "It is shown only now, enrols " (counted(enrollment.uses.into(), "host"))
                ", and expires at " (moment(enrollment.expires_at)) "."
            }
        }))
    };
    Ok(request.page("Enrol a host", content))
}

async fn tokens(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("enrollments", &mut fields)?);
    fields.finish()?;
    let tokens = fleet::list_enrollments(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let list = paging.page(tenant, tokens.iter().map(|it| (it.id, it)));
    let content = html! {
        (heading("Enrolment tokens", "Those that can still enrol a host.", back()))
        @if list.items.is_empty() {
            (empty("No token is open", html! { "Choose Enrol a host in the fleet to make one." }))
        } @else {
            (table(&["For", "Owner", "Uses left", "Issued by", "Expires", "Change"], html! {
                @for it in &list.items {
                    tr {
                        td.text { (it.label.as_deref().unwrap_or_default()) }
                        td.text { (it.owner.as_deref().unwrap_or_default()) }
                        td { (grouped(it.uses_left.into())) " of " (grouped(it.uses.into())) }
                        td.text { (it.issued_by) }
                        td { (moment(it.expires_at)) }
                        td {
                            (confirmation(&request, format!("/hosts/tokens/{}/withdraw", it.id), "Withdraw",
                                "It enrols no more hosts. Those that it has enrolled go on."))
                        }
                    }
                }
            }))
            (pager(&request.here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Enrolment tokens", content))
}

async fn withdraw(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, reason) = (request.id("enrolment token")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    fleet::withdraw_enrollment(&request.tenant, &request.caller.person, reason.as_deref(), id).await?;
    Ok(see_other("/hosts/tokens"))
}

fn back() -> Markup {
    html! { a.button href="/hosts" { "Back to the fleet" } }
}
