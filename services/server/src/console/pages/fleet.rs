//! Every host, with its last contact and whether its records verify.

use axum::response::Response;
use countersign_api::{Host, PublishedContract};
use countersign_record::{Id, grammar::LABEL};
use maud::{Markup, html};

use super::{enrollments, verification};
use crate::{
    access::Permission::{Administer, CheckIntegrity},
    console::{
        request::SignedInRequest,
        routing::Pages,
        view::{
            components::{
                Tone, ago, counted, empty, grouped, heading, label, nothing_matches, pager, panel, status,
                table, tag,
            },
            forms::{self, Filter},
        },
    },
    error::Result,
    fleet,
    http::{Fields, Paging},
    integrity::{self, Coverage},
    publishing,
};

/// The page sorts and counts the whole fleet, and says so if there is more than this.
const MOST_HOSTS: i64 = 50_000;
/// What needs attention comes first.
const STATES: [(&str, Tone); 6] = [
    ("silent", Tone::Bad),
    ("active", Tone::Good),
    ("stopped", Tone::Plain),
    ("revoked", Tone::Plain),
    ("abandoned", Tone::Plain),
    ("retired", Tone::Plain),
];

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /hosts", CheckIntegrity, hosts);
}

async fn hosts(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let search = fields.text("search", "", LABEL)?.unwrap_or_default().to_lowercase();
    let wanted = fields.choice("state", "", &STATES.map(|(state, _)| (state, state)))?;
    let paging = Paging::read("fleet", &mut fields)?;
    fields.finish()?;
    let all = fleet::overview(tenant, MOST_HOSTS).await?;
    let coverage = integrity::coverage(tenant).await?;

    let after = paging.after(tenant)?;
    let (newest, contracts) =
        (newest_rules(&request).await?, publishing::list_contracts(tenant).await.unwrap_or_default());
    let is_found = |text: &String| text.to_lowercase().contains(&search);
    let mut matching: Vec<_> = (all.iter())
        .filter(|host| wanted.is_none_or(|state| host.state == state))
        .filter(|host| is_found(&host.name) || host.owner.iter().chain(&host.labels).any(is_found))
        .map(|host| (place(host), host))
        .filter(|(place, _)| Some(place) > after.as_ref())
        .collect();
    matching.sort_by(|a, b| a.0.cmp(&b.0));
    let list = paging.page(tenant, matching);

    let in_state = |state| all.iter().filter(|host| host.state == state).count() as i64;
    let counts = STATES
        .iter()
        .filter(|(it, _)| in_state(*it) > 0)
        .map(|(it, _)| format!("{} {it}", grouped(in_state(*it))));
    let about = html! {
        @if all.len() as i64 == MOST_HOSTS { "Only the first " }
        (counted(all.len() as i64, "host")) @if !all.is_empty() { ": " (counts.collect::<Vec<_>>().join(", ")) } "."
    };
    let usual = [
        Filter::text("search", "Name, owner or label", ""),
        Filter::choice("state", "State", STATES.map(|it| it.0)),
    ];
    let content = html! {
        (heading("Fleet", about, html! { (verification::offer(&request)) @if request.may(Administer) { (enrollments::offer(&request)) } }))
        @if all.is_empty() {
            (empty("No workstation has enrolled", html! {
                @if request.may(Administer) { "Choose Enrol a host" } @else { "Ask an administrator for an enrolment token" }
                ", then run " code { "countersign enroll TOKEN" } " on the workstation."
            }))
        } @else {
            (forms::filters(here, &usual, &[]))
            @if list.items.is_empty() { (nothing_matches(here)) } @else {
                (table(&["Host", "Owner", "State", "Agents", "Gateway", "Last contact", "Records", "Rules", "Verification"], html! {
                    @for host in &list.items {
                        tr {
                            td.text { a.row href={ "/hosts/" (host.id) } { b { (host.name) } } (labels(&host.labels)) }
                            td.text { (host.owner.as_deref().unwrap_or_default()) }
                            td { (state(host)) }
                            td { (agents(host)) }
                            td { @if let Some(inventory) = &host.inventory { (inventory.gateway_version) } }
                            td { (last_contact(&request, host)) }
                            td { (grouped(host.last_sequence)) }
                            td { (rules(host, newest)) }
                        td { (verified(host, &coverage)) }
                        }
                    }
                }))
                (pager(here, list.next_cursor.as_deref()))
            }
        }
        (published(&contracts))
    };
    Ok(request.page("Fleet", content))
}

fn place(host: &Host) -> (bool, Option<usize>, String, Id) {
    let state = STATES.iter().position(|(state, _)| *state == host.state);
    (host.open_findings == 0, state, host.name.to_lowercase(), host.id)
}

pub(super) fn state(host: &Host) -> Markup {
    let tone = STATES.iter().find(|(state, _)| *state == host.state).map_or(Tone::Plain, |(_, tone)| *tone);
    match has_connected(host) || host.has_ended() {
        // Someone has dealt with its silence.
        true if tone == Tone::Bad && host.open_findings == 0 && host.acknowledged_findings > 0 => {
            status(Tone::Plain, &label(&host.state))
        }
        true => status(tone, &label(&host.state)),
        false => status(Tone::Plain, "Not started"),
    }
}

/// A gateway that runs says nothing of whether any agent reports to it.
fn agents(host: &Host) -> Markup {
    match &host.inventory {
        _ if host.has_ended() || host.ephemeral => html! {},
        None => status(Tone::Unknown, "Unknown"),
        Some(found) if found.unrecorded_agents > 0 => {
            status(Tone::Bad, &format!("{} not recorded", found.unrecorded_agents))
        }
        Some(found) if found.agents > 0 => status(Tone::Good, &format!("{} recorded", found.agents)),
        Some(_) => status(Tone::Plain, "None found"),
    }
}

fn has_connected(host: &Host) -> bool {
    host.last_sequence > 0
}

pub(super) fn last_contact(request: &SignedInRequest, host: &Host) -> Markup {
    if has_connected(host) {
        ago(host.last_contact_at, request.tenant.now())
    } else {
        html! { span.muted { "Never" } }
    }
}

pub(super) fn verified(host: &Host, coverage: &Coverage) -> Markup {
    match host.open_findings {
        1.. => status(Tone::Bad, &counted(host.open_findings, "open finding")),
        _ if host.acknowledged_findings > 0 => {
            status(Tone::Plain, &counted(host.acknowledged_findings, "acknowledged finding"))
        }
        _ if !has_connected(host) => status(Tone::Plain, "Nothing to verify"),
        _ if coverage.log_is_in_doubt => status(Tone::Warning, "The log has a finding"),
        _ if coverage.hosts_behind.contains(&host.id) => {
            status(Tone::Unknown, "Newest records not yet verified")
        }
        _ => status(Tone::Good, "Verified"),
    }
}

pub(super) async fn newest_rules(request: &SignedInRequest) -> Result<u32> {
    Ok(countersign_store::published::rule_versions(&mut request.tenant.begin().await?, u32::MAX, 1)
        .await?
        .pop()
        .map_or(0, |row| row.version))
}

pub(super) fn labels(labels: &[String]) -> Markup {
    html! { @for label in labels { " " (tag(Tone::Plain, label)) } }
}

pub(super) fn rules(host: &Host, newest: u32) -> Markup {
    match host.rules_version {
        _ if host.has_ended() => html! {},
        None => status(Tone::Warning, "Too old to enforce"),
        Some(version) if version < newest => status(Tone::Warning, &format!("Version {version} of {newest}")),
        Some(_) if host.lacks_contracts => status(Tone::Warning, "Lacks new contracts"),
        Some(0) => status(Tone::Plain, "None"),
        Some(version) => status(Tone::Good, &format!("Version {version}")),
    }
}

fn published(contracts: &[PublishedContract]) -> Markup {
    let rows = html! {
        @for contract in contracts { tr {
            td.text { b { (contract.name) } }
            td { (contract.version) }
            td.text { @if contract.host_labels.is_empty() { "Every host" } (labels(&contract.host_labels)) }
            td.text { (contract.published_by) }
        } }
    };
    html! {
        @if !contracts.is_empty() {
            (panel("Published contracts", html! {
                (table(&["Contract", "Version", "Offered to", "By"], rows))
                p.muted { "Each becomes a tool once the owner of its credential has accepted that version." }
            }))
        }
    }
}
