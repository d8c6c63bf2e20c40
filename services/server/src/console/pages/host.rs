//! One host.

use axum::response::Response;
use countersign_api::Host;
use countersign_record::grammar::REASON;
use countersign_store::findings::FindingFilter;
use maud::{Markup, html};

use super::{
    blocks,
    fleet::{labels, last_contact, newest_rules, rules, state, verified},
};
use crate::{
    access::Permission::{Administer, CheckIntegrity, SeeHistory, SeeOwnEvents},
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{Tone, act, code, counted, fact, fact_if, grouped, heading, moment, panel, status},
            forms::{self, Field, confirmation},
        },
    },
    error::Result,
    fleet,
    http::{Fields, terms},
    integrity, search,
    service_log::{self, HistoryFilter},
};

const MOST_AGENTS: i64 = 3000;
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
    let found = integrity::list_findings(&request.tenant, &filter, None, MOST_FINDINGS).await?;
    let missed = search::missed_on_host(&request.tenant, host.id).await?.map(|(count, last)| {
        html! { (status(Tone::Warning, &counted(count, "report"))) " of agents' tool calls, the last at " (moment(last)) }
    });
    let rules = (!host.has_ended()).then_some(rules(&host, newest_rules(&request).await?));
    let revocation = revocation(&request, &host).await?;
    let its_own =
        countersign_store::search::InventoryFilter { host: Some(host.id.to_string()), ..Default::default() };
    let agents = fleet::list_agents(&request.tenant, &its_own, None, MOST_AGENTS).await?;
    let on = |path| Link::to(path).with("host", host.id);
    let buttons = html! {
        @if request.may(SeeOwnEvents) {
            a.button href=(on("/actions")) { "Activity" }
            a.button href=(on("/sessions")) { "Sessions" }
        }
        @if !host.has_ended() {
            (blocks::offer(&request, "host", host.id, "Block this host"))
            @if request.may(Administer) {
                (request.popup("Labels", format!("/hosts/{}/labels", host.id), html! {
                    p { "Rules and published contracts can choose hosts by their labels." }
                    div.fields {
                        (Field::optional(&request, "labels", "Labels").example("ci, production").value(&host.labels.join(", ")).wide())
                        (forms::reason(&request, false))
                        button.primary { "Save" }
                    }
                }))
                (offer_revoking(&request, host.id))
            }
        }
    };
    let content = html! {
        (heading(&host.name, html! { "Host " (code(host.id)) }, buttons))
        (panel("State", html! {
            dl.facts {
                (fact("Gateway", state(&host)))
            (fact_if("Version", host.inventory.as_ref().map(|found| &found.gateway_version)))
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
                (fact_if("Revoked", revocation))
            }
        }))
        @if !agents.is_empty() { (super::inventory::agents(&request, &Vec::from_iter(agents.iter().map(|(_, agent)| agent)))) }
        @for finding in &found { (super::findings::card(&request, finding)) }
        @if found.len() as i64 == MOST_FINDINGS { a href=(on("/findings")) { "All its findings" } }
    };
    Ok(request.page(&host.name, content))
}

pub(super) fn offer_revoking(request: &SignedInRequest, host: countersign_record::Id) -> Markup {
    let consequence = "It can never ship records again, and what it has not shipped stays on it. Its agents are not stopped: a block does that.";
    confirmation(request, format!("/hosts/{host}/revoke"), "Revoke", consequence)
}

/// Who did it and why is for those who may read the history.
async fn revocation(request: &SignedInRequest, host: &Host) -> Result<Option<Markup>> {
    let Some(at) = host.revoked_at else { return Ok(None) };
    if !request.may(SeeHistory) {
        return Ok(Some(moment(at)));
    }
    let then = HistoryFilter {
        since: Some(at),
        until: Some(at + std::time::Duration::from_millis(1)),
        ..HistoryFilter::default()
    };
    let (items, _) = service_log::history(&request.tenant, &then, None, 1000).await?;
    let id = host.id.to_string();
    let from_notice = items.iter().skip_while(|item| {
        item.kind != "host_revoked" || item.facts.get("host").is_none_or(|host| *host != id)
    });
    // The act comes before its notices.
    let cause = from_notice.into_iter().find(|item| item.by.is_some());
    Ok(Some(html! {
        (act(at, cause.and_then(|item| item.by.as_deref()), cause.and_then(|item| item.reason.as_deref())))
        @if cause.is_some_and(|item| item.kind == "standing_changed") { ", when its owner was disabled" }
    }))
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
