//! Stopping a host, session, program, credential or person, and seeing which hosts have heard.

use std::fmt::Display;

use axum::response::Response;
use countersign_api::{ActorView, Block};
use countersign_record::grammar::REASON;
use maud::{Markup, html};

use crate::{
    access::Permission,
    blocks::{self, Subject},
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{
                Tone, act, ago, counted, empty, fact, fact_if, heading, pager, panel, short, status, table,
            },
            forms::{self, Field, confirmation, hidden},
        },
    },
    error::Result,
    http::{Fields, Paging, terms},
    search,
};

/// Each kind of subject: its field, its title, and what a block of it refuses.
const KINDS: [(&str, &str, &str); 6] = [
    ("host", "Host", "every call on this host, which still ships its records"),
    ("session", "Session", "every call from this one process"),
    (
        "executable_digest",
        "Program",
        "every call from this executable and, if it is an interpreter, from every script that it runs, on every host",
    ),
    ("script_digest", "Script", "every call from this script, on every host"),
    ("credential", "Credential", "every call that uses a credential of this name, on every host"),
    ("person", "Person", "every call from the local accounts that map to this person, on every host"),
];

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /blocks", Permission::Block, blocks);
    pages.add("POST /blocks", Permission::Block, place);
    pages.add("GET /blocks/{id}", Permission::Block, block);
    pages.add("POST /blocks/{id}/lift", Permission::Block, lift);
}

/// A button for other pages, shown to those who may block.
pub(super) fn offer(request: &SignedInRequest, kind: &str, subject: impl Display, title: &str) -> Markup {
    let form = html! {
        p { "Gateways will refuse " (about(kind).1) ", until the block is lifted." }
        (hidden(kind, subject))
        div.fields { (forms::reason(request, false)) button.danger { "Block now" } }
    };
    html! { @if request.may(Permission::Block) { (request.popup(title, "/blocks", form)) } }
}

/// A session's block ends with its process, so the wider one is offered beside it.
pub(super) fn offer_for(request: &SignedInRequest, actor: &ActorView) -> Markup {
    html! {
        (offer(request, "session", actor.process_session, "Block this session"))
        @match &actor.person {
            Some(person) => (offer(request, "person", person, "Block this person")),
            None => (offer(request, "host", actor.host_id, "Block this host")),
        }
    }
}

fn about(kind: &str) -> (&'static str, &'static str) {
    KINDS.iter().find(|it| it.0 == kind).map(|it| (it.1, it.2)).unwrap_or_default()
}

async fn blocks(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("blocks", &mut fields)?);
    fields.finish()?;
    let list = paging.page(
        tenant,
        blocks::list_blocks(&request.caller, None, paging.after(tenant)?, paging.wanted()).await?,
    );
    let form = html! {
        p { "Fill in one." }
        div.fields {
            (Field::optional(&request, "host", "Host (name or id)"))
            (Field::optional(&request, "credential", "Credential"))
            (Field::optional(&request, "person", "Person"))
            (Field::optional(&request, "executable_digest", "Program (SHA-256)").wide())
        }
        div.fields { (forms::reason(&request, false)) button.danger { "Block now" } }
    };
    let new = request.popup("New block", "/blocks", form);
    let content = html! {
        (heading("Blocks", "Signed orders that make gateways refuse calls. They survive a restart.", new))
        @if list.items.is_empty() {
            (empty("Nothing is blocked", html! {
                "To stop an agent, open one of its attempts under " a href="/actions" { "Activity" }
                ", and block its session or its program."
            }))
        } @else {
            (table(&["What", "State", "Placed", "By", "Reason"], html! {
                @for block in &list.items {
                    tr {
                        td.text { a.row href={ "/blocks/" (block.id) } { b { (about(&block.kind).0) } " " (subject(block)) } }
                        td { (state(block)) }
                        td { (ago(block.placed_at, tenant.now())) }
                        td { (block.placed_by) }
                        td.text { (block.reason.as_deref().unwrap_or_default()) }
                    }
                }
            }))
            (pager(&request.here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Blocks", content))
}

async fn block(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let is_repeated = fields.flag("repeated", "")?.unwrap_or(false);
    fields.finish()?;
    let block = blocks::find_block(&request.caller, request.id("block")?).await?;
    let (kind, refuses) = about(&block.kind);
    let title = format!("{kind} block");
    let buttons = html! {
        a.button href=(Link::to("/actions").with(&block.kind, &block.subject)) { "Its activity" }
        @if block.lifted_at.is_none() {
            (confirmation(&request, format!("/blocks/{}/lift", block.id), "Lift the block", "Gateways will allow these calls again."))
        }
    };
    let is_in_force = block.lifted_at.is_none();
    let content = html! {
        (heading(&title, html! { @if is_in_force { "Refuses " } @else { "Refused " } (refuses) "." }, buttons))
        @if is_repeated { p.notice.plain role="status" { "This block was in force already, so no other was placed and your reason was not recorded." } }
        @if is_in_force && block.matches_nothing {
            p.notice.warning role="status" { "No record or account has this subject so far. If you expected one, check its spelling and letter case." }
        }
        div #reach .stack data-live=[(block.unacknowledged > 0).then_some("replace")] { (reach(&request, &block)) }
    };
    Ok(request.page(&title, content))
}

fn reach(request: &SignedInRequest, block: &Block) -> Markup {
    let link = match &*block.kind {
        "host" => format!("/hosts/{}", block.subject),
        "session" => format!("/sessions/{}", block.subject),
        _ => Link::to("/actions").with(&block.kind, &block.subject).to_string(),
    };
    html! {
        (panel("Block", html! {
            dl.facts {
                (fact(about(&block.kind).0, html! { a href=(link) { (subject(block)) } }))
                (fact("State", state(block)))
                (fact("Acknowledged", html! { "By " (block.hosts - block.unacknowledged) " of " (counted(block.hosts, "host")) }))
                (fact("Placed", act(block.placed_at, Some(&block.placed_by), block.reason.as_deref())))
                (fact_if("Lifted", block.lifted_at.map(|time| act(time, block.lifted_by.as_deref(), block.lift_reason.as_deref()))))
            }
        }))
        @if block.lifted_at.is_none() {
            @if is_partial(block) {
                p.notice.warning {
                    (counted(block.too_old, "host")) " of these may be too old to stop "
                    @if block.kind == "person" { "a person" } @else { "an agent's own tools, such as its shell" } ". "
                    a href="/rules" { "Rules" } " names them."
                }
            }
            p.muted { (block.not_stopped) }
        }
        @if block.unacknowledged > 0 {
            p.notice.warning { "These hosts have not acknowledged, and may go on as before until they connect." }
            (table(&["Host", "Last contact"], html! {
                @for host in &block.unacknowledged_hosts {
                    tr {
                        td.text { a.row href={ "/hosts/" (host.id) } { b { (host.name) } } }
                        td { (ago(host.last_contact_at, request.tenant.now())) }
                    }
                }
            }))
            @let unlisted = block.unacknowledged - block.unacknowledged_hosts.len() as i64;
            @if unlisted > 0 { p.muted { "And " (counted(unlisted, "more host")) "." } }
        }
    }
}

pub(super) fn subject(block: &Block) -> Markup {
    html! {
        @match &*block.kind {
            "host" => bdi { (block.host_name.as_deref().unwrap_or(&block.subject)) },
            "credential" | "person" => bdi { (block.subject) },
            _ => {
                @if let Some(program) = &block.program { bdi { (program) } " " }
                @if let Some(host) = &block.host_name { "on " bdi { (host) } " " }
                (short(&block.subject))
            }
        }
    }
}

/// Every gateway stops the use of a credential.
fn is_partial(block: &Block) -> bool {
    block.too_old > 0 && block.kind != "credential"
}

fn state(block: &Block) -> Markup {
    let waiting = counted(block.unacknowledged, "host");
    match (block.lifted_at, block.unacknowledged) {
        (None, 0) if is_partial(block) => {
            status(Tone::Warning, &format!("In force; {} too old", counted(block.too_old, "host")))
        }
        (None, 0) => status(Tone::Bad, "In force"),
        (None, _) => status(Tone::Warning, &format!("In force; waiting for {waiting}")),
        (Some(_), 0) => status(Tone::Plain, "Lifted"),
        (Some(_), _) => status(Tone::Plain, &format!("Lifted; waiting for {waiting}")),
    }
}

async fn place(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (subject, reason) =
        (Subject::only(terms::block_subjects(&mut fields)?)?, fields.text("reason", "", REASON)?);
    let is_confirmed = fields.flag("confirmed", "")?.unwrap_or(false);
    fields.finish()?;
    if let Subject::Executable(digest) = &subject
        && !is_confirmed
        && let scripts @ 1.. = search::scripts_run_by(&request.caller.viewer()?, digest).await?
    {
        return Ok(confirm_interpreter(&request, &hex::encode(digest), scripts, reason));
    }
    let block = blocks::place_block(&request.caller, subject, reason.clone()).await?;
    // The second half of a double click repeats nothing that its sender should hear of.
    let is_news = block.repeated
        && (block.placed_by != request.caller.person
            || block.reason != reason
            || request.tenant.now().since(block.placed_at).as_secs() > 5);
    Ok(see_other(format!("/blocks/{}{}", block.id, if is_news { "?repeated=true" } else { "" })))
}

fn confirm_interpreter(
    request: &SignedInRequest,
    digest: &str,
    scripts: i64,
    reason: Option<String>,
) -> Response {
    let form = html! {
        (hidden("executable_digest", digest))
        (hidden("reason", reason.unwrap_or_default()))
        (hidden("confirmed", true))
        div.buttons {
            a.button.primary href=(Link::to("/actions").with("executable_digest", digest)) { "Choose one script instead" }
            button.danger { "Block every script" }
        }
    };
    let content = html! {
        (heading("This program is an interpreter", "Nothing is blocked yet.", html! {}))
        p.notice.warning role="alert" {
            "It has run " (counted(scripts, "script")) " so far. Blocking it stops every script that it runs, on every host. "
            "To stop one, open an attempt of that script, and block its program there."
        }
        (request.form("/blocks", form))
    };
    request.page("This program is an interpreter", content)
}

async fn lift(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, reason) = (request.id("block")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    Ok(see_other(format!("/blocks/{}", blocks::lift_block(&request.caller, id, reason).await?.id)))
}
