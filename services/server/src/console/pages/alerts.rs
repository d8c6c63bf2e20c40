//! Alerts, and one alert with its actions inside their conversation.

use std::time::Duration;

use axum::response::Response;
use countersign_api::{ActionView, Alert};
use countersign_record::{Word, schema::Severity, sentence};
use countersign_store::{
    alerts::AlertFilter,
    search::{ActionFilter, ActorFilter, Page},
};
use maud::{Markup, html};

use super::{blocks, history};
use crate::{
    access::{
        Permission::{SeeAllEvents, SeeHistory},
        Viewer,
    },
    alerts,
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{
                Tone, act, ago, counted, empty, fact, fact_if, grouped, heading, label, moment,
                nothing_matches, pager, panel, severity, status, table, tag,
            },
            events,
            forms::{self, Filter},
            story,
        },
    },
    error::Result,
    http::{Fields, Paging, filters, terms},
    search,
};

/// How much of what followed an alert's last action its page shows.
const AFTERWARDS: Duration = Duration::from_secs(1800);
const RESOLUTIONS: [(&str, &str); 3] = [
    ("incident", "It should not have happened"),
    ("expected", "It happened, and that was fine"),
    ("false_match", "The rule was not meant for this"),
];

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /alerts", SeeAllEvents, list);
    pages.add("GET /alerts/{id}", SeeAllEvents, alert);
    pages.add("POST /alerts/{id}/close", SeeAllEvents, close);
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let usual = [
        Filter::choice("state", "State", ["open", "closed"]),
        Filter::choice("severity", "Severity", Severity::ALL.iter().map(|severity| severity.word())),
        Filter::text("rule", "Rule", "force-push"),
    ];
    let top = html! {
        (heading("Alerts", "Each gathers one rule's matches in one conversation. Newest first.", html! { a.button href="/rules" { "Rules" } }))
        (forms::filters(here, &usual, &[]))
    };
    let shown = async {
        let (filter, paging) = (filters::alert(&mut fields)?, Paging::read("alerts", &mut fields)?);
        fields.finish()?;
        let found =
            alerts::list_alerts(&request.caller, &filter, paging.after(tenant)?, paging.wanted()).await?;
        let list = paging.page(tenant, found.into_iter().map(|alert| ((alert.raised_at, alert.id), alert)));
        Ok(match list.items[..] {
            [] if here.is_filtered() => nothing_matches(here),
            [] => empty(
                "No alerts",
                html! { "One appears here when an action matches " a href="/rules" { "a rule" } "." },
            ),
            _ => html! { (rows(&request, &list.items)) (pager(here, list.next_cursor.as_deref())) },
        })
    };
    Ok(request.page_with_results("Alerts", top, shown.await))
}

pub(super) fn rows(request: &SignedInRequest, alerts: &[Alert]) -> Markup {
    let rows = html! {
        @for alert in alerts {
            tr {
                td { (severity(alert.severity)) }
                td.text {
                    a.row href={ "/alerts/" (alert.id) } { b { (alert.rule) } }
                    @if alert.count > 1 { " " span.muted { "× " (grouped(alert.count)) } }
                    br; span.muted { (sentence::without_reporter(&alert.sentence)) }
                }
                td.text { @if let Some(actor) = &alert.actor { bdi { (actor.local_account) } " on " bdi { (actor.host) } } }
                td { (ago(alert.raised_at, request.tenant.now())) }
                td { (state(alert)) }
            }
        }
    };
    table(&["Severity", "Alert", "Where", "Raised", "State"], rows)
}

pub(super) fn links(alerts: &[&Alert]) -> Markup {
    html! { @for alert in alerts { div { a href={ "/alerts/" (alert.id) } { (alert.rule) } " " (state(alert)) } } }
}

fn state(alert: &Alert) -> Markup {
    match &alert.resolution {
        None => tag(Tone::Bad, "open"),
        Some(resolution) => tag(Tone::Plain, &format!("closed: {}", resolution.replace('_', " "))),
    }
}

async fn alert(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let (alert, viewer) =
        (alerts::find_alert(&request.caller, request.id("alert")?).await?, request.caller.viewer()?);
    let its_own = ActionFilter { alert: Some(alert.id), ..ActionFilter::default() };
    let last = search::list_actions(&viewer, &its_own, Page::FIRST).await?.pop().map(|(_, action)| action);
    let conversation = last.as_ref().and_then(|action| action.actor.context.conversation);
    let mut others = match last.as_ref().map(|action| conversation.unwrap_or(action.actor.process_session)) {
        Some(id) => {
            alerts::list_alerts(
                &request.caller,
                &AlertFilter { scope: Some(id), ..AlertFilter::default() },
                None,
                10,
            )
            .await?
        }
        None => Vec::new(),
    };
    others.retain(|other| other.id != alert.id);

    let buttons = html! {
        @if let Some(id) = conversation { a.button href={ "/conversations/" (id) } { "Conversation" } }
        @if let Some(action) = &alert.first_action { a.button href=(rule_from(action)) { "Make a rule" } }
        @if let Some(action) = &last { (blocks::offer_for(&request, &action.actor)) }
        @if alert.resolution.is_none() { (closing(&request, &alert)) }
    };
    let content = html! {
        (heading(&alert.rule, alert.why.as_deref().unwrap_or_default(), buttons))
        p.lead { @match &alert.actor { Some(actor) => (events::sentence(&alert.sentence, actor)), None => (alert.sentence) } }
        div.columns {
            (panel("Alert", facts(&alert, &Vec::from_iter(&others))))
            @if let Some(actor) = &alert.actor { (panel("Who acted", html! { dl.facts { (events::actor_facts(&request, actor)) } })) }
        }
        @if let Some(last) = &last { (surroundings(&viewer, &alert, last).await?) }
        @match alert.history_id {
            Some(id) if request.may(SeeHistory) => (history::entry(&request, id).await?),
            Some(_) => p.notice.plain { "An investigator, compliance or an administrator can see under History who did this, and why." },
            None => {}
        }
    };
    Ok(request.page(&alert.rule, content))
}

fn facts(alert: &Alert, others: &[&Alert]) -> Markup {
    html! {
        dl.facts {
            (fact("State", match &alert.resolution {
                None => status(Tone::Bad, "Open"),
                Some(resolution) => status(Tone::Plain, &format!("Closed: {}", resolution.replace('_', " "))),
            }))
            (fact_if("Closed", alert.closed_at.map(|time| act(time, alert.closed_by.as_deref(), alert.reason.as_deref()))))
            (fact("Severity", severity(alert.severity)))
            (fact("Raised", moment(alert.raised_at)))
            (fact("Rule", match alert.rules_version {
                Some(version) => html! { (alert.rule) ", of " a href={ "/rules/versions/" (version) } { "version " (version) } },
                None => html! { "Built in" },
            }))
            (fact_if("Ran against", alert.broken_rule.as_ref()))
            @if alert.first_action.is_some() {
                (fact("Matches", html! { a href=(Link::to("/actions").with("alert", alert.id)) { (counted(alert.count, "action")) } }))
            }
            @if !others.is_empty() { (fact("Beside it", links(others))) }
        }
    }
}

async fn surroundings(viewer: &Viewer, alert: &Alert, last: &ActionView) -> Result<Markup> {
    let conversation = last.actor.context.conversation;
    let session = conversation.is_none().then_some(last.actor.process_session);
    let up_to = |end| ActionFilter {
        conversation: conversation.map(|id| id.to_string()),
        actor: ActorFilter { session, until: Some(end), ..ActorFilter::default() },
        ..ActionFilter::default()
    };
    let mut story = story::tell(viewer, &up_to(last.occurred_at + AFTERWARDS), None, &[alert]).await?;
    // What followed must not crowd out the alert's own actions.
    if story.earlier.is_some() {
        story =
            story::tell(viewer, &up_to(last.occurred_at + Duration::from_millis(1)), None, &[alert]).await?;
    }
    let whole = conversation
        .map_or(format!("/sessions/{}", last.actor.process_session), |id| format!("/conversations/{id}"));
    Ok(html! {
        (story.timeline)
        p.muted { "These are the actions around its last match. " a href=(whole) { "The whole timeline" } " may have more." }
    })
}

/// A draft that would deny the like of this action.
fn rule_from(ActionView { action, .. }: &ActionView) -> Link {
    let gravest =
        action.steps.iter().find(|step| step.operation == action.operation && step.effect == action.effect);
    let signals = gravest.map(|step| step.signals.join(",")).filter(|signals| !signals.is_empty());
    let filters = [
        ("operation", Some(action.operation.clone())),
        ("resource", action.resource.clone()),
        ("signals", signals),
    ];
    let given = filters.into_iter().filter_map(|(key, value)| Some((format!("when.{key}"), value?)));
    given.fold(Link::to("/rules/new").with("then", "deny"), |link, (key, value)| link.with(&key, value))
}

fn closing(request: &SignedInRequest, alert: &Alert) -> Markup {
    let form = html! {
        @for (word, meaning) in RESOLUTIONS {
            label.choice {
                input type="radio" name="resolution" value=(word) required checked[request.typed("resolution") == Some(word)];
                b { (label(word)) }
                span.muted { (meaning) }
            }
        }
        p.muted { "This is recorded. A later match in the same conversation raises a new alert." }
        div.fields { (forms::reason(request, false)) button.primary { "Close the alert" } }
    };
    request.popup("Close", format!("/alerts/{}/close", alert.id), form)
}

async fn close(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (id, (resolution, reason)) = (request.id("alert")?, terms::closing_terms(&mut fields)?);
    fields.finish()?;
    alerts::close_alert(&request.caller, id, resolution, reason.as_deref()).await?;
    Ok(see_other(format!("/alerts/{id}")))
}
