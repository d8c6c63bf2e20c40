//! Integrity problems, each with its evidence and a first step.

use axum::response::Response;
use countersign_api::{FindingKind, FindingView};
use countersign_record::Time;
use maud::{Markup, html};

use super::{host, verification};
use crate::{
    access::{
        self,
        Permission::{AcknowledgeFindings, Administer, CheckIntegrity},
    },
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{
                Tone, act, capitalized, counted, empty, fact, fact_if, heading, label, moment,
                nothing_matches, pager, tag,
            },
            forms::{self, Filter},
        },
    },
    error::Result,
    http::{Fields, Paging, filters, terms},
    integrity,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("POST /findings/{id}/acknowledge", AcknowledgeFindings, acknowledge);
    pages.add("POST /findings/rebuild", Administer, rebuild);
    pages.add("GET /findings", CheckIntegrity, findings);
}

async fn findings(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let (filter, paging) = (filters::finding(&mut fields)?, Paging::read("findings", &mut fields)?);
    fields.finish()?;
    let found = integrity::list_findings(tenant, &filter, paging.after(tenant)?, paging.wanted()).await?;
    let list = paging.page(tenant, found.into_iter().map(|it| ((it.found_at, it.id), it)));
    let usual = [
        Filter::choice("kind", "Kind", FindingKind::WORDS.map(|(word, _)| word)),
        Filter::choice("open", "Open", ["true", "false"]),
        Filter::text("host", "Host id", ""),
    ];
    let (schedule, coverage) = (&tenant.shared.config.integrity, integrity::pass_coverage(tenant).await?);
    let content = html! {
        (heading("Findings", "Problems with the record itself: tampering, damage, copied hosts, silence and failed delivery.", verification::offer(&request)))
        p.muted {
            @match coverage.last_complete {
                Some(began) => { "The last scheduled check of all records began " (crate::console::view::components::moment(began)) ", and is complete. " }
                None => "No scheduled check of all records is complete yet. ",
            }
            @if let Some(progress) = coverage.progress { "One is under way, and about " ((progress * 100.0) as u8) "% done." }
        }
        @if list.items.is_empty() && !here.is_filtered() {
            (empty("No findings", format!(
                "The server verifies new records every {} and all records every {}. It also reports a host that has been silent for {}.",
                schedule.verify_new_every, schedule.verify_all_every, schedule.silent_after)))
        } @else {
            (forms::filters(here, &usual, &[]))
            @if list.items.is_empty() { (nothing_matches(here)) }
            @for finding in &list.items { (card(&request, finding)) }
            (pager(here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Findings", content))
}

pub(super) fn card(request: &SignedInRequest, finding: &FindingView) -> Markup {
    let evidence = &finding.evidence;
    let time = |name: &str| evidence[name].as_str().and_then(|text| text.parse::<Time>().ok()).map(moment);
    let record =
        ["sequence", "common_sequence", "last_sequence"].iter().find_map(|name| evidence[name].as_u64());
    let host = finding.host.zip(finding.host_name.as_ref());
    html! {
        article.panel {
            header.heading {
                h2 {
                    (label(finding.kind.word()))
                    @if let Some((id, name)) = host { " on " a href={ "/hosts/" (id) } { bdi { (name) } } }
                    " "
                    @match (finding.resolved_at, finding.acknowledged_at) {
                        (Some(_), _) => (tag(Tone::Plain, "resolved")),
                        (None, Some(_)) => (tag(Tone::Plain, "acknowledged")),
                        (None, None) => (tag(Tone::Bad, "open")),
                    }
                }
                span.muted { "Found " (moment(finding.found_at)) }
            }
            p { (with_readable_times(&capitalized(finding.detail.trim_end_matches('.')))) "." }
            dl.facts {
                (fact_if("Record", record.map(|number| html! {
                    "Number " (number) @if let Some((_, name)) = host { " of " bdi { (name) } }
                })))
                (fact_if("In doubt from", time("since")))
                (fact_if("Up to", time("until")))
                (fact_if("Acknowledged", finding.acknowledged_at.map(|at| act(at, finding.acknowledged_by.as_deref(), finding.reason.as_deref()))))
                @match finding.resolved_at {
                    Some(time) => (fact("Resolved", moment(time))),
                    None => (fact("Next step", html! { (first_step(finding.kind)) " " a href="/manual/runbook.md" { "The runbook" } " has the rest." })),
                }
            }
            @if finding.resolved_at.is_none() { div.buttons { (next_steps(request, finding)) } }
            details { summary { "Evidence" } pre { (format!("{evidence:#}")) } }
        }
    }
}

/// A finding's text is also for programs, and so has its times as RFC 3339.
fn with_readable_times(text: &str) -> Markup {
    html! {
        @for word in text.split_inclusive([' ', ',']) {
            @let bare = word.trim_end_matches([' ', ',']);
            @match bare.parse() { Ok(time) if bare.ends_with('Z') => { (moment(time)) (word[bare.len()..]) }, _ => (word) }
        }
    }
}

fn next_steps(request: &SignedInRequest, finding: &FindingView) -> Markup {
    let acknowledging = html! {
        p { "It then no longer counts as open. This is recorded, and verifiers still see what was found." }
        div.fields { (forms::reason(request, true)) button.primary { "Acknowledge" } }
    };
    let rebuilding = html! {
        p { "It replaces the rows that differ from the records, and so the traces of what was changed. Copy the database first. It opens every record, which takes a while." }
        div.buttons { button.danger { "Rebuild the index" } }
    };
    html! {
        @if finding.acknowledged_at.is_none() && request.may(AcknowledgeFindings) {
            (request.popup("Acknowledge", format!("/findings/{}/acknowledge", finding.id), acknowledging))
        }
        @if request.may(Administer) {
            @match (finding.kind, finding.host) {
                (FindingKind::SilentHost | FindingKind::Fork, Some(host)) => (host::offer_revoking(request, host)),
                (FindingKind::IndexMismatch, _) => (request.popup("Rebuild the index", "/findings/rebuild", rebuilding)),
                _ => {}
            }
        }
    }
}

async fn acknowledge(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, reason) = (request.id("finding")?, terms::required_reason(&mut fields)?);
    fields.finish()?;
    integrity::acknowledge(&request.caller, id, &reason).await?;
    Ok(see_other(Link::to("/findings").with("id", id)))
}

async fn rebuild(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let _place = access::long_read(&request.tenant)?;
    let done = integrity::rebuild(&request.tenant, &request.caller.person).await?;
    let content = html! {
        (heading("The index is rebuilt", "", html! { a.button href="/findings" { "Findings" } (verification::offer(&request)) }))
        p.notice.plain role="status" {
            "It removed " (counted(done.rows_removed.cast_signed(), "row")) " and added " (done.rows_added) "."
            @if !done.chains_left_alone.is_empty() {
                " It left " (counted(done.chains_left_alone.len() as i64, "chain")) " alone, whose records do not verify."
            }
        }
    };
    Ok(request.page("The index is rebuilt", content))
}

/// From the runbook.
fn first_step(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::SilentHost => "Find the machine, or have an administrator revoke it.",
        FindingKind::Fork => {
            "If it was copied, enrol each copy on its own and revoke this host. If not, its key was stolen."
        }
        FindingKind::RejectedRecord => {
            "The gateway keeps the record. Check its disk, and what else can read its key."
        }
        FindingKind::IndexMismatch => {
            "The records are intact. Preserve the database, then have an administrator rebuild the index."
        }
        FindingKind::Rollback => "If nobody restored the database, treat the server as compromised.",
        FindingKind::WitnessDispute => {
            "Ask its operator what it last cosigned. If the database was restored, start a new generation."
        }
        FindingKind::VerificationFailed => {
            "Have whoever operates the server read its log. This closes once a verification finishes."
        }
        FindingKind::DeliveryFailed => {
            "Mend the receiver, or its address or token. It then gets all that it missed, and this closes."
        }
        FindingKind::DamagedJournal => {
            "Check that machine's disk, and compare the destinations' logs for the time of those records."
        }
        FindingKind::Undelivered => "The receiver will never get these, so note the gap where they are read.",
        FindingKind::DamagedMirror => {
            "Check that the mirror's disk is mounted and sound. This closes when the daily check finds it whole."
        }
        _ => "Preserve the database and the mirror, and change nothing.",
    }
}
