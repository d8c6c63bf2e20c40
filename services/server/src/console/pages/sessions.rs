//! Sessions, and the timeline of one from its approval to its last attempt.

use std::cmp::Reverse;

use axum::response::Response;
use countersign_api::{ActorView, DecisionView, SessionView};
use countersign_record::{Id, Time};
use countersign_store::search::{ActionFilter, ActorFilter, Page};
use maud::{Markup, html};

use super::{activity::nothing_yet, blocks, forensic};
use crate::{
    access::Permission::{SeeForensics, SeeOwnEvents},
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        times,
        view::{
            components::{
                Tone, code, fact, fact_if, heading, label, moment, nothing_matches, pager, panel, status,
                table,
            },
            events,
            forms::{self, Filter},
            layout,
        },
    },
    error::{Error, Result},
    http::{Fields, Paging, filters},
    search,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /sessions", SeeOwnEvents, sessions);
    pages.add("GET /sessions/{id}", SeeOwnEvents, session);
}

async fn sessions(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let mut usual = Vec::from(Filter::range());
    let named =
        [("host", "Host"), ("program", "Program"), ("account", "Local account"), ("person", "Person")];
    usual.extend(named.map(|(name, title)| Filter::text(name, title, "")));
    let top = html! {
        (heading("Sessions", "Each is one process that used a gateway. A period finds those that were open in it.", forms::ranges(here)))
        (forms::filters(here, &usual, &[]))
    };
    let shown = async {
        let (since, until) = times::read_range(&mut fields, tenant.now())?;
        let filter = ActorFilter { since, until, ..filters::actor(&mut fields)? };
        let paging = Paging::read("sessions", &mut fields)?;
        fields.finish()?;
        let page = Page { below: paging.after(tenant)?, most: paging.wanted() };
        let list =
            paging.page(tenant, search::list_sessions(&request.caller.viewer()?, &filter, page).await?);
        Ok(match list.items[..] {
            [] if here.is_filtered() => nothing_matches(here),
            [] => nothing_yet(&request),
            _ => html! {
                (table(&["Program", "Host", "Account", "Client", "Started", "State"], html! { @for item in &list.items { (row(item)) } }))
                (pager(here, list.next_cursor.as_deref()))
            },
        })
    };
    Ok(request.page_with_results("Sessions", top, shown.await))
}

fn row(session: &SessionView) -> Markup {
    html! {
        tr {
            td.text { a.row href={ "/sessions/" (session.id) } { b { (session.actor.program) } } }
            td.text { (session.actor.host) }
            td.text { (session.actor.local_account) }
            td.muted { (client(session).unwrap_or_default()) }
            td { (moment(session.started_at)) }
            td { (state(session)) }
        }
    }
}

fn client(session: &SessionView) -> Option<String> {
    session.client.as_ref().map(|it| format!("{} {}", it.name, it.version.as_deref().unwrap_or_default()))
}

fn state(session: &SessionView) -> Markup {
    match session.ended_at {
        Some(end) => {
            status(Tone::Plain, &format!("Ended after {}", times::length(end.since(session.started_at))))
        }
        None => status(Tone::Good, "Open"),
    }
}

async fn session(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, paging) = (request.id::<Id>("session")?, Paging::read("timeline", &mut fields)?);
    fields.finish()?;
    let (viewer, here) = (request.caller.viewer()?, &request.here);
    // A long session's attempts may outlive the record of its start.
    let session = match search::find_session(&viewer, id).await {
        Err(Error::NotFound(_)) => None,
        found => Some(found?),
    };
    let page = Page { below: paging.after(&request.tenant)?, most: paging.wanted() };
    let filter = ActionFilter { actor: ActorFilter::session(id), ..ActionFilter::default() };
    let attempts = search::list_actions(&viewer, &filter, page).await?;
    let actor = session.as_ref().map(|it| &it.actor).or(attempts.first().map(|(_, it)| &it.actor));
    let actor = actor.ok_or(Error::NotFound("session"))?;

    let decisions = search::list_decisions(&viewer, id, page).await?;
    let mut steps: Vec<_> = attempts.iter().map(|(place, it)| (*place, events::attempt_row(it))).collect();
    steps.extend(decisions.iter().map(|(place, it)| (*place, decision_row(it, actor))));
    let began = session.as_ref().map(|it| it.started_at).or(attempts.last().map(|(_, it)| it.occurred_at));
    let period = (began.unwrap_or_default(), session.as_ref().and_then(|it| it.ended_at));
    let missed = search::list_missed_reports(&viewer, actor, period, page).await?;
    steps.extend(missed.iter().map(|(place, missed)| (*place, events::missed_row(missed, "session"))));
    steps.sort_by_key(|(place, _)| Reverse(*place));
    let steps = paging.page(&request.tenant, steps);
    let start = session.as_ref().filter(|_| steps.next_cursor.is_none()).map(|it| it.started_at);
    let end = session.as_ref().filter(|_| page.below.is_none()).and_then(|it| it.ended_at);
    let is_claimed = session.as_ref().is_some_and(|session| session.transport == "spool");
    let (started, ended) = match is_claimed {
        true => (
            "Its first report that waited in the spool.",
            "Its last report. It had exited when the gateway read them.",
        ),
        false => ("The process connected to the gateway.", "The process exited, or its gateway stopped."),
    };
    let rows = (start.map(|time| events::remark(time, "Started", started)).into_iter())
        .chain(steps.items.into_iter().rev())
        .chain(end.map(|time| events::remark(time, "Ended", ended)));

    let title = format!("{} on {}", actor.program, actor.host);
    let buttons = html! {
        a.button href=(Link::to("/actions").with("session", id)) { "Filter its attempts" }
        (blocks::offer(&request, "session", id, "Block this session"))
    };
    let content = html! {
        (heading(&title, html! { "Session " (code(id)) }, buttons))
        div.columns {
            (panel("Process", html! {
                dl.facts {
                    (events::actor_facts(&request, actor))
                    @if let Some(session) = &session {
                        (fact_if("Calls itself", client(session)))
                        (fact("State", state(session)))
                    }
                }
            }))
            @if request.may(SeeForensics) && session.is_some() {
                (forensics(&request, id).await.unwrap_or_else(|error| layout::problem(&error).1))
            }
        }
        nav.pager aria-label="Pages" {
            @if let Some(cursor) = &steps.next_cursor { a.button href=(here.with("cursor", cursor)) { "Earlier" } }
            @if page.below.is_some() { a.button href=(here.without("cursor")) { "Latest" } }
        }
        section.timeline aria-label="Timeline" { (events::by_day(rows)) }
    };
    Ok(request.page(&title, content))
}

fn decision_row(decision: &DecisionView, actor: &ActorView) -> (Time, Markup) {
    let tone = if decision.decision == "approved" { Tone::Accent } else { Tone::Warning };
    let cells = html! {
        td.outcome { (status(tone, &label(&decision.decision))) }
        td.sentence colspan="2" {
            (events::sentence(&decision.sentence, actor))
            @if decision.actions.len() > 1 { " " span.muted { (decision.actions.join(", ")) } }
        }
    };
    (decision.occurred_at, cells)
}

async fn forensics(request: &SignedInRequest, id: Id) -> Result<Markup> {
    let Some(investigator) = request.investigate(vec![id.to_string()]).await? else {
        return Ok(forensic::ask_for_reason(request));
    };
    let session = search::forensic_session(&investigator, id).await?;
    let process = &session.actor;
    let file = |path: &Option<String>, filter, digest: &Option<String>| {
        path.as_ref().map(
            |path| html! { (code(path)) @if let Some(it) = digest { br; (forensic::digest(filter, it)) } },
        )
    };
    let content = html! {
        dl.facts {
            (fact_if("Process", process.pid.zip(process.launched_at).map(|(pid, at)| html! { "pid " (pid) ", launched " (moment(at)) })))
            (fact_if("Executable", file(&process.executable_path, "executable_digest", &process.executable_digest)))
            (fact_if("Script", file(&process.script_path, "script_digest", &process.script_digest)))
            (fact("Signed by", forensic::signer(process.signing_authority.as_deref())))
            (fact_if("Parent", file(&process.parent_path, "executable_digest", &process.parent_digest)))
        }
        (forensic::next_steps(request, process.executable_digest.as_deref(), process.script_digest.as_deref()))
        (forensic::record(html! {
            (fact_if("Parent's pid", process.parent_pid))
            (fact_if("Parent's signer", process.parent_signing_authority.as_ref()))
        }, session.integrity.as_ref()))
    };
    Ok(panel(forensic::TITLE, content))
}
