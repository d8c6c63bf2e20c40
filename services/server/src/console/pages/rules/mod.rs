//! The rules in force, as sentences with their matches.

mod editing;
mod versions;

use axum::response::Response;
use countersign_api::RulesInForce;
use countersign_record::{
    Word,
    schema::{Consequence, Rule},
};
pub(super) use editing::offer;
use maud::{Markup, html};

use crate::{
    access::Permission::{Administer, PublishOrTryRules, SeeAllEvents, SeeRules},
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        view::components::{
            Tone, ago, counted, empty, grouped, heading, label, moment, panel, status, table, tag,
        },
    },
    error::Result,
    http::Fields,
    publishing,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /rules", SeeRules, rules);
    editing::add(pages);
    versions::add(pages);
}

async fn rules(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let set = publishing::newest_rules(&request.tenant).await?;
    let in_force = publishing::in_force(&request.caller, &set).await?;
    // The rules must show even if the count cannot run just now.
    let counts = publishing::count_matches(&request.caller, &set.rules).await.ok();
    let about = html! {
        @if set.version > 0 { "Version " (set.version) ", published " (moment(set.at)) " by " bdi { (set.by) } ". " }
        "The strictest rule that matches a call decides."
    };
    let buttons = html! {
        a.button href="/rules/versions" { "Versions" }
        @if request.may(PublishOrTryRules) { a.button.primary href="/rules/new" { "New rule" } }
    };
    let content = html! {
        (heading("Rules", about, buttons))
        (lacking(&request, &in_force))
        @if set.rules.is_empty() {
            (empty("No rule is in force", html! { "Start from a search under Activity, or run " code { "countersign rules publish FILE" } "." }))
        } @else {
            (table(&["Rule", "What it says", "Then", "Severity", "Matches in 30 days"], html! {
                @for rule in &set.rules { tr {
                    td.text {
                        @if request.may(Administer) { a.row href=(Link::to("/rules/new").with("from", &rule.name)) { b { (rule.name) } } }
                        @else { b { (rule.name) } }
                    }
                    td.text { (sentence(rule)) }
                    td { (consequence(rule)) }
                    td { (label(rule.severity().word())) }
                    td { @match counts.as_ref().and_then(|counts| counts.matches.get(&rule.name)) {
                        Some(count) => a href=(Link::to("/actions").with("rule", &rule.name)) title="Show those that were judged under it" { (grouped(count.cast_signed())) },
                        None if request.may(SeeAllEvents) => span.muted { "Not counted; reload" },
                        None => span.muted { "For analysts" },
                    } }
                } }
            }))
        }
        p.muted { (in_force.not_stopped) }
    };
    Ok(request.page("Rules", content))
}

fn lacking(request: &SignedInRequest, rules: &RulesInForce) -> Markup {
    let count = rules.unacknowledged + rules.too_old;
    let title =
        format!("{} of {} may not enforce this version", grouped(count), counted(rules.hosts, "host"));
    let hosts = table(
        &["Host", "Why", "Last contact"],
        html! {
            @for host in &rules.unacknowledged_hosts { tr {
                td.text { a.row href={ "/hosts/" (host.id) } { b { (host.name) } } }
                td { (status(Tone::Warning, if host.too_old { "Too old to enforce rules" } else { "Has not acknowledged" })) }
                td { (ago(host.last_contact_at, request.tenant.now())) }
            } }
        },
    );
    html! {
        @if count > 0 && rules.version.version > 0 {
            @if rules.unacknowledged_hosts.is_empty() { p.notice.warning { (title) "." } } @else { (panel(&title, hosts)) }
        }
    }
}

fn sentence(rule: &Rule) -> Markup {
    html! {
        (countersign_rules::sentence(rule))
        @if let Some(why) = &rule.why { " " span.muted { bdi { (why) } } }
    }
}

fn consequence(rule: &Rule) -> Markup {
    match rule.then() {
        Consequence::Alert if rule.quiet => tag(Tone::Plain, "Mark"),
        then @ Consequence::Alert => tag(Tone::Plain, &label(then.word())),
        then @ Consequence::Deny => tag(Tone::Bad, &label(then.word())),
        then => tag(Tone::Warning, &label(then.word())),
    }
}
