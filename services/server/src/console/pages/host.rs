//! One host.

use axum::response::Response;
use countersign_record::grammar::REASON;
use countersign_store::findings::FindingFilter;
use maud::html;

use super::{
    blocks,
    fleet::{labels, last_contact, newest_rules, rules, state, verified},
};
use crate::{
    access::Permission::{Administer, CheckIntegrity, SeeOwnEvents},
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{Tone, code, counted, fact, fact_if, grouped, heading, moment, panel, status},
            forms::{self, Field, confirmation},
        },
    },
    error::Result,
    findings, fleet,
    http::{Fields, terms},
    integrity, search,
};

const MOST_FINDINGS: i64 = 10;

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /hosts/{id}", CheckIntegrity, host);
    pages.add("POST /hosts/{id}/labels", Administer, label);
    pages.add("POST /hosts/{id}/revoke", Administer, revoke);
}

async fn host(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let host = fleet::find_host(&request.tenant, request.id("host")?).await?;
    let coverage = integrity::coverage(&request.tenant).await?;
    let filter = FindingFilter { host: Some(host.id), ..FindingFilter::default() };
    let found = findings::list(&request.tenant, &filter, None, MOST_FINDINGS).await?;
    let missed = search::missed_on_host(&request.tenant, host.id).await?.map(|(count, last)| {
        html! { (status(Tone::Warning, &counted(count, "report"))) " of agents' tool calls, the last at " (moment(last)) }
    });
    let rules = (!host.has_ended()).then_some(rules(&host, newest_rules(&request).await?));
    let on = |path| Link::to(path).with("host", host.id);
    let buttons = html! {
        @if request.may(SeeOwnEvents) {
            a.button href=(on("/actions")) { "Activity" }
            a.button href=(on("/sessions")) { "Sessions" }
        }
        @if !host.has_ended() {
            (blocks::offer(&request, "host", host.id, "Block this host"))
            @if request.may(Administer) {
                details.confirmation { summary.button { "Labels…" } (request.form(format!("/hosts/{}/labels", host.id), html! {
                    p { "Rules and published contracts can choose hosts by their labels." }
                    div.fields {
                        (Field::optional("labels", "Labels").example("ci, production").value(&host.labels.join(", ")).wide())
                        (forms::reason(&request, false))
                        button.primary { "Save" }
                    }
                })) }
                (confirmation(&request, format!("/hosts/{}/revoke", host.id), "Revoke",
                    "It can never ship records again, and what it has not shipped stays on it. Its agents are not stopped: a block does that."))
            }
        }
    };
    let content = html! {
        (heading(&host.name, html! { "Host " (code(host.id)) }, buttons))
        (panel("State", html! {
            dl.facts {
                (fact("Gateway", state(&host)))
                (fact("Last contact", last_contact(&request, &host)))
                (fact("Verification", verified(&host, &coverage)))
                (fact("Records", grouped(host.last_sequence)))
                (fact_if("Rules", rules))
            (fact_if("Labels", (!host.labels.is_empty()).then(|| labels(&host.labels))))
            (fact_if("Missed", missed))
            (fact_if("Chains", (host.chains > 1).then(|| format!("{}: it was copied or restored", host.chains))))
                (fact_if("Kind", host.ephemeral.then_some("One CI job")))
                (fact_if("Owner", host.owner.as_ref()))
                (fact("Enrolled", moment(host.enrolled_at)))
            }
        }))
        @for finding in &found { (super::findings::card(finding)) }
        @if found.len() as i64 == MOST_FINDINGS { a href=(on("/findings")) { "All its findings" } }
    };
    Ok(request.page(&host.name, content))
}

async fn revoke(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, reason) = (request.id("host")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    fleet::revoke(&request.tenant, &request.caller.person, reason.as_deref(), id).await?;
    Ok(see_other(format!("/hosts/{id}")))
}

async fn label(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, labels) = (request.id("host")?, terms::labels(&mut fields, "labels", "")?);
    let reason = fields.text("reason", "", REASON)?;
    fields.finish()?;
    fleet::label_host(&request.tenant, &request.caller.person, reason.as_deref(), id, labels).await?;
    Ok(see_other(format!("/hosts/{id}")))
}
