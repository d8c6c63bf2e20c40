//! Calls that wait for a second person.

use axum::response::Response;
use countersign_api::WaitingCall;
use countersign_record::grammar::{REASON, is_visible};
use maud::{Markup, html};
use serde_json::Value;

use crate::{
    access::Permission::DecideCalls,
    approvals,
    console::{
        request::SignedInRequest,
        routing::Pages,
        view::{
            components::{ago, code, empty, fact, heading, pager},
            events, forms,
        },
    },
    error::{Error, Result},
    http::{Fields, Paging},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /approvals", DecideCalls, approvals);
    pages.add("POST /approvals/{id}", DecideCalls, decide);
}

async fn approvals(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("approvals", &mut fields)?);
    fields.finish()?;
    let list = paging.page(
        tenant,
        approvals::list_waiting_calls(&request.caller, paging.after(tenant)?, paging.wanted()).await?,
    );
    let content = html! {
        (heading("Approvals", "Calls that wait for a second person, oldest first.", html! {}))
        // New calls are added at the end and none is taken away, so that no other can slide under the pointer.
        div #calls .stack data-live="add" {
            @if list.items.is_empty() {
                (empty("No call is waiting", html! { "A call appears here when its contract or a rule says " code { "second_person" } "." }))
            }
            @for call in &list.items { (card(&request, call)) }
        }
        noscript { a.button href="/approvals" { "Look again" } }
        (pager(&request.here, list.next_cursor.as_deref()))
    };
    Ok(request.page("Approvals", content))
}

fn card(request: &SignedInRequest, call: &WaitingCall) -> Markup {
    let now = request.tenant.now();
    html! {
        article.panel id={ "call-" (call.id) } {
            header.heading {
                h2 { (call.action.name) " " (events::effect(&call.action.effect)) }
                span.muted { "Asked " (ago(call.requested_at, now)) ", expires " (ago(call.expires_at, now)) }
            }
            p.lead { (events::sentence(&call.sentence, &call.actor)) }
            dl.facts {
                (fact("Operation", html! { (code(&call.action.operation)) @if !call.action.destination.is_empty() { " at " (call.action.destination) }
                    @if call.action.port > 0 { ":" (call.action.port) }
                }))
                @for (name, value) in &call.values { (fact(name, html! { pre { (spelled_out(value)) } })) }
            }
            @if call.blocked { p.notice.bad { "A block covers this call, so it will not run even if you approve it." } }
            @if call.may_decide {
                (request.form(format!("/approvals/{}", call.id), html! {
                    // Enter in the field presses the first button, or none if that is disabled.
                    button disabled hidden {}
                    div.fields {
                        (forms::reason(request, false))
                        button name="decision" value="deny" { "Deny" }
                        @if !call.blocked { button.primary name="decision" value="approve" { "Approve" } }
                    }
                }))
            } @else { p.notice.plain { "This is your own host or account, so someone else must decide." } }
        }
    }
}

/// As JSON, with nothing in it that an approver could not see.
fn spelled_out(value: &Value) -> String {
    let spell = |c: char| if is_visible(c) { c.to_string() } else { c.escape_unicode().to_string() };
    value.to_string().chars().map(spell).collect()
}

async fn decide(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let approve =
        fields.required("decision", |it, name| it.choice(name, "", &[("approve", true), ("deny", false)]))?;
    let (id, reason) = (request.id("waiting call")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    let sentence = match approvals::decide_call(&request.caller, id, approve, reason).await {
        Err(Error::Conflict(_)) if approvals::has_decided(&request.caller, id, approve).await? => {
            "Your decision was recorded, once.".into()
        }
        decided => decided?.sentence,
    };
    let title = if approve { "Approved" } else { "Denied" };
    let content = html! {
        (heading(title, "The values that you saw are gone from the server.", html! { a.button href="/approvals" autofocus { "Back to approvals" } }))
        p.notice.plain role="status" { (sentence) }
    };
    Ok(request.page(title, content))
}
