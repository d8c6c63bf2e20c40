//! Which agents the fleet has, which of them are not recorded, and which MCP servers they are given.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use countersign_api::{InventoryAgent, McpServerView};
use countersign_record::{Word, sentence};
use maud::{Markup, html};

use crate::{
    access::Permission::CheckIntegrity,
    console::{
        request::SignedInRequest,
        routing::Pages,
        view::{
            components::{
                Tone, ago, capitalized, counted, empty, heading, nothing_matches, pager, panel, status,
                table, tag,
            },
            forms::{self, Filter},
        },
    },
    error::Result,
    fleet,
    http::{Fields, Paging, filters},
};

/// The page sorts and sums up all of them, and says so if there are more.
const MOST_AGENTS: i64 = 50_000;
const MOST_SERVERS: usize = 200;

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /inventory", CheckIntegrity, inventory);
}

async fn inventory(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let (filter, paging) = (filters::inventory(&mut fields)?, Paging::read("inventory", &mut fields)?);
    fields.finish()?;
    let all = Vec::from_iter(
        fleet::list_agents(tenant, &filter, None, MOST_AGENTS).await?.into_iter().map(|(_, agent)| agent),
    );
    let hosts = fleet::overview(tenant, MOST_AGENTS).await?;
    let unknown =
        hosts.iter().filter(|host| !host.has_ended() && !host.ephemeral && host.inventory.is_none()).count();

    let place = |InventoryAgent { recorded, place, .. }: &InventoryAgent| {
        (*recorded, place.host.to_lowercase(), place.host_id, place.account.clone(), place.client.clone())
    };
    let (after, sorted) =
        (paging.after(tenant)?, BTreeMap::from_iter(all.iter().map(|agent| (place(agent), agent))));
    let list = paging.page(tenant, sorted.into_iter().filter(|(place, _)| Some(place) > after.as_ref()));
    let about = html! {
        @if all.len() as i64 > MOST_AGENTS { "Only the first " }
        (counted(all.len() as i64, "agent")) ", " (all.iter().filter(|agent| !agent.recorded).count()) " of them not recorded. "
        "Gateways know only the agents that Countersign has hooks for."
    };
    let usual = [
        Filter::text("host", "Host", ""),
        Filter::text("client", "Agent", "codex"),
        Filter::choice("recorded", "Recorded", ["true", "false"]),
    ];
    let content = html! {
        (heading("Inventory", about, html! {}))
        @if unknown > 0 {
            p.notice.warning { "Nothing is known of " (counted(unknown as i64, "host")) " without an inventory. " a href="/hosts" { "The fleet" } " shows which." }
        }
        (forms::filters(here, &usual, &[]))
        @if all.is_empty() && here.is_filtered() {
            (nothing_matches(here))
        } @else if all.is_empty() {
            (empty("No agent has been found", "Each gateway lists its machine's agents when it starts, and whenever they change."))
        } @else {
            (agents(&request, &list.items))
            (pager(here, list.next_cursor.as_deref()))
            (servers(&all))
        }
    };
    Ok(request.page("Inventory", content))
}

pub(super) fn agents(request: &SignedInRequest, agents: &[&InventoryAgent]) -> Markup {
    let rows = html! {
        @for InventoryAgent { place, version, cause, servers, servers_dropped, credential_files, .. } in agents.iter().copied() {
            tr {
                td.text { a.row href={ "/hosts/" (place.host_id) } { b { (place.host) } } }
                td.text { bdi { (place.account) } @if let Some(person) = &place.person { br; small { bdi { (person) } } } }
                td { (place.client) }
                td { @match version { Some(version) => (version), None => span.muted { "Unknown" } } }
                td.text {
                    @match cause.as_deref().map(|word| Word::from_word(word).unwrap_or_default()) {
                        None => (status(Tone::Good, "Recorded")),
                        Some(cause) => { (status(Tone::Bad, "Not recorded")) br; span.muted { (capitalized(sentence::unrecorded(cause))) "." } }
                    }
                }
                td { (servers.len() as i64 + servers_dropped) }
                td { (credential_files) }
                td { (ago(place.seen_at, request.tenant.now())) }
            }
        }
    };
    table(&["Host", "Account", "Agent", "Version", "State", "MCP servers", "Credential files", "As of"], rows)
}

/// The rarest come first.
fn servers(agents: &[InventoryAgent]) -> Markup {
    let mut by_name = BTreeMap::<_, (BTreeSet<_>, bool)>::new();
    for agent in agents {
        for McpServerView { name, transport, destination, wrapped } in &agent.servers {
            let (hosts, is_always_wrapped) =
                by_name.entry((name, transport, destination)).or_insert((BTreeSet::new(), true));
            hosts.insert((&agent.place.host, agent.place.host_id));
            *is_always_wrapped &= wrapped;
        }
    }
    let mut found = Vec::from_iter(by_name);
    found.sort_by_key(|(_, (hosts, _))| hosts.len());
    let rows = html! {
        @for ((name, transport, destination), (hosts, is_always_wrapped)) in found.iter().take(MOST_SERVERS) {
            tr {
                td.text { b { (name) } @if *is_always_wrapped { " " (tag(Tone::Plain, "wrapped")) } }
                td { (transport) }
                td.text { (destination.as_deref().unwrap_or_default()) }
                td.text {
                    @for (name, id) in hosts.iter().take(3) { a href={ "/hosts/" (id) } { bdi { (name) } } " " }
                    @if hosts.len() > 3 { "and " (hosts.len() - 3) " more" }
                }
            }
        }
    };
    html! {
        @if !found.is_empty() {
            (panel("MCP servers", html! {
                (table(&["Server", "Transport", "Its host", "On"], rows))
                @if found.len() > MOST_SERVERS { p.muted { "These are the rarest " (MOST_SERVERS) ". " code { "countersign inventory servers" } " lists all." } }
            }))
        }
    }
}
