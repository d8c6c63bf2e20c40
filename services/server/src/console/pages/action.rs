//! One attempt, with its forensic panel.

use axum::response::Response;
use countersign_api::{ActionId, ActionView, AttemptView};
use maud::{Markup, html};

use super::{blocks, forensic};
use crate::{
    access::Permission::{SeeForensics, SeeOwnEvents},
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        view::{
            components::{code, counted, fact, fact_if, grouped, heading, label, moment, panel, table},
            events::{self, pivot},
            layout,
        },
    },
    error::Result,
    http::Fields,
    search,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /actions/{id}", SeeOwnEvents, action);
}

async fn action(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let (_, item) = search::find_action(&request.caller.viewer()?, request.id("action")?).await?;
    let session = item.actor.process_session;
    let about = html! { (moment(item.occurred_at)) " " (events::tags(&item)) };
    let buttons = html! {
        @if let Some(id) = item.actor.context.conversation { a.button href={ "/conversations/" (id) } { "Conversation" } }
        a.button href={ "/sessions/" (session) } { "Session timeline" }
        (blocks::offer(&request, "session", session, "Block this session"))
    };
    let content = html! {
        (heading(&item.action.name, about, buttons))
        p.lead { (events::sentence(&item.sentence, &item.actor)) }
        @if request.may(SeeForensics) {
            (forensics(&request, item.id).await.unwrap_or_else(|error| layout::problem(&error).1))
        }
        div.columns { (who(&request, &item)) (what(&item)) (result(&item)) }
        @if item.action.assurance == "reported" || !item.action.signals.is_empty() { (steps(&item.action)) }
    };
    Ok(request.page(&item.action.name, content))
}

fn who(request: &SignedInRequest, item: &ActionView) -> Markup {
    let approval = match &*item.authorization.mode {
        "none" => label(&item.authorization.decision),
        mode => format!("{} ({mode})", label(&item.authorization.decision)),
    };
    let facts = html! {
        dl.facts {
            (events::actor_facts(request, &item.actor))
            (fact("Approval", approval))
        (fact_if("Rules", item.authorization.rules_version.map(|version| html! {
            @for rule in item.authorization.rules.iter().flatten() { (pivot("rule", rule)) ", " }
            @if item.authorization.rules.as_ref().is_none_or(Vec::is_empty) { "None matched, " }
            "under " a href={ "/rules/versions/" (version) } { "version " (version) }
        })))
            (fact_if("Permission mode", item.authorization.permission_mode.as_deref().map(|mode| pivot("permission_mode", mode))))
            (fact_if("Delayed", (item.action.delayed == Some(true)).then_some("Its report waited in the spool, so the process is only a claim")))
            (fact("Assurance", match &*item.action.assurance {
                "enforced" => "Enforced: the gateway ran a contract",
                "observed" => "Observed: the gateway relayed it, and did not build the request",
                _ => "Reported: the agent's hook said so, and nothing checked it",
            }))
        }
    };
    panel("Who acted", facts)
}

fn what(ActionView { action, .. }: &ActionView) -> Markup {
    let destination = action.destination.as_deref().map(|name| {
        html! { (pivot("destination", name)) @if let Some(port) = action.port { ":" (port) } }
    });
    let facts = html! {
        dl.facts {
            (fact("Action", pivot("name", &action.name)))
            (fact_if("Destination", destination))
            (fact("Operation", html! { code { @for part in action.operation.split_inclusive('/') { (part) wbr; } } }))
            (fact_if("Route", action.route.as_ref().map(|route| html! { code { @for part in route.split_inclusive('/') { (part) wbr; } } })))
            (fact_if("Resource", action.resource.as_deref().map(|name| pivot("resource", name))))
            (fact("Channel", &action.channel))
            (fact_if("Credential", action.credential_ref.as_deref().map(|name| pivot("credential", name))))
            (fact_if("Remote account", action.remote_account.as_ref()))
            (fact_if("SSH host key", action.ssh_host_key.as_ref().map(code)))
            (fact_if("Fields sent", Some(action.accepted_fields.join(", ")).filter(|names| !names.is_empty())))
            (fact("Attempt", html! {
                a href=(Link::to("/actions").with("call", action.call_id)) { (action.attempt) " of " (action.max_attempts) }
            }))
        }
    };
    panel("Across which boundary", facts)
}

fn steps(action: &AttemptView) -> Markup {
    let rows = html! {
        @for step in &action.steps {
            tr {
                td { (pivot("operation", &step.operation)) }
                td { (events::effect(&step.effect)) }
                td.text { @if let Some(host) = &step.destination { (pivot("destination", host)) } }
                td.text { @if let Some(name) = &step.resource { (pivot("resource", name)) } }
                td.text { @for signal in &step.signals { a href=(Link::to("/actions").with("signals", signal)) { (events::signal(signal)) } " " } }
            }
        }
    };
    let content = html! {
        (table(&["Operation", "Effect", "Destination", "Resource", "Signals"], rows))
        p.muted {
            "These were read from the call before it ran. Not all of them need have run, and the command itself is not kept."
            @if let Some(count) = action.steps_dropped { " The record had no room for " (counted(count.into(), "lighter step")) "." }
        }
    };
    panel("Steps", content)
}

fn result(item @ ActionView { result, received_at, .. }: &ActionView) -> Markup {
    let facts = html! {
        dl.facts {
            (fact("Outcome", events::outcome_of(item)))
            (fact_if("Uncertain", result.uncertain.then_some("It may have taken effect. Ask the destination.")))
            (fact_if("Cause", result.cause.as_deref().map(label)))
            (fact_if("Status", result.status_code))
            (fact_if("Exit code", result.exit_code))
            (fact_if("Duration", result.duration_ms.map(|ms| format!("{} ms", grouped(ms.into())))))
            (fact_if("Request id", result.destination_request_id.as_ref().map(code)))
            @for (name, value) in &result.fields { (fact(name, value.as_str().map_or_else(|| code(value), code))) }
            (fact("Received", moment(*received_at)))
        }
    };
    panel("With what result", facts)
}

async fn forensics(request: &SignedInRequest, id: ActionId) -> Result<Markup> {
    let Some(investigator) = request.investigate(vec![id.to_string()]).await? else {
        return Ok(forensic::ask_for_reason(request));
    };
    let item = search::forensic_action(&investigator, id).await?;
    let (actor, action) = (&item.actor, &item.action);
    let approver = item.authorization.approver.as_deref();
    let more = html! {
        (fact_if("Approval id", item.authorization.authorization_id.map(code)))
        (fact_if("Contract digest", action.contract_digest.as_ref().map(code)))
        (fact_if("Request digest", action.request_digest.as_ref().map(code)))
        (fact_if("Target digest", action.target_digest.as_ref().map(code)))
        (fact_if("Correlation id", action.correlation_id.map(code)))
        (fact_if("Started by", action.parent_call_id.map(|call| html! { a href=(Link::to("/actions").with("call", call)) { "A reported command" } })))
        (fact_if("Request size", action.request_bytes.map(|bytes| format!("{bytes} bytes"))))
    };
    let content = html! {
        dl.facts {
            (fact("Decided by", approver.map_or(html! { "Nobody" }, |name| pivot("approver", name))))
            (fact_if("Process", actor.pid.map(|pid| html! {
                "pid " (pid) @if let Some(parent) = actor.parent_pid { ", child of " (parent) }
            })))
            (fact_if("Executable", actor.executable_digest.as_deref().map(|it| forensic::digest("executable_digest", it))))
            (fact_if("Script", actor.script_digest.as_deref().map(|it| forensic::digest("script_digest", it))))
            (fact("Signed by", forensic::signer(actor.signing_authority.as_deref())))
        }
        (forensic::next_steps(request, actor.executable_digest.as_deref(), actor.script_digest.as_deref()))
        (forensic::record(more, item.integrity.as_ref()))
    };
    Ok(panel(forensic::TITLE, content))
}
