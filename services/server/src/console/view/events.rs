//! How attempts and their actors look, wherever they are listed.

use countersign_api::{ActionView, ActorView};
use countersign_record::{Time, sentence};
use countersign_store::search::MissedReports;
use maud::{Markup, html};

use super::components::{Tone, fact, fact_if, label, status, tag};
use crate::{
    access::Permission,
    console::{link::Link, request::Visitor, times},
};

/// Tones in the order in which a chart stacks them, with their categories.
pub(crate) const OUTCOMES: [(Tone, &[&str]); 4] = [
    (Tone::Good, &["completed"]),
    (Tone::Warning, &["invalid_request", "authorization_denied"]),
    (
        Tone::Bad,
        &["failed", "destination_rejected", "destination_timeout", "network_failure", "local_failure"],
    ),
    (Tone::Unknown, &["interrupted", "in_background", "running"]),
];

pub(crate) fn outcome(category: &str) -> Markup {
    let tone = OUTCOMES.iter().find(|(_, categories)| categories.contains(&category));
    status(tone.map_or(Tone::Unknown, |(tone, _)| *tone), &label(category))
}

/// A call that nobody had decided on is refused too, and its agent may send it again once someone has.
pub(crate) fn outcome_of(item: &ActionView) -> Markup {
    match (&*item.result.category, &*item.authorization.decision) {
        ("authorization_denied", "pending") => status(Tone::Warning, "Not yet approved"),
        (category, _) => outcome(category),
    }
}

/// The sentence as the API gives it, with the program and the host standing out.
pub(crate) fn sentence(text: &str, actor: &ActorView) -> Markup {
    let who = sentence::who(&actor.program, &actor.local_account, &actor.host);
    html! {
        @if let Some((before, after)) = text.split_once(&who) {
            (before) b { bdi { (actor.program) } }
            " (account " bdi { (actor.local_account) } " on " b { bdi { (actor.host) } } ")" (after)
        } @else { (text) }
    }
}

pub(crate) fn tags(item: &ActionView) -> Markup {
    html! {
        @for signal in &item.action.signals { (self::signal(signal)) }
        @if item.result.uncertain { (tag(Tone::Unknown, "uncertain")) }
        @if item.action.assurance != "enforced" { (tag(Tone::Warning, &item.action.assurance)) }
        (effect(&item.action.effect))
    }
}

pub(crate) fn signal(word: &str) -> Markup {
    // These two are so usual that colour would hide the others.
    let tone = if ["opaque", "recursive"].contains(&word) { Tone::Plain } else { Tone::Accent };
    tag(tone, &word.replace('_', " "))
}

pub(crate) fn effect(word: &str) -> Markup {
    tag(if word == "destructive" { Tone::Bad } else { Tone::Plain }, word)
}

pub(crate) fn time_of_day(time: Time) -> Markup {
    html! { time datetime=(time) { (times::format(time, "%H:%M:%S")) } }
}

/// Rows of four cells, under a heading for each day.
pub(crate) fn by_day(rows: impl IntoIterator<Item = (Time, Markup)>) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    let same_day =
        |a: &(Time, _), b: &(Time, _)| times::floor(a.0, times::DAY) == times::floor(b.0, times::DAY);
    html! {
        table.events {
            @for day in rows.chunk_by(same_day) {
                tbody {
                    tr { th colspan="4" scope="rowgroup" { (times::format(day[0].0, "%A %-d %B %Y")) } }
                    @for (time, cells) in day { tr { td.when { (time_of_day(*time)) } (cells) } }
                }
            }
        }
    }
}

pub(crate) fn attempt_row(item: &ActionView) -> (Time, Markup) {
    attempt_row_with(item, html! {})
}

pub(crate) fn attempt_row_with(item: &ActionView, more_tags: Markup) -> (Time, Markup) {
    let cells = html! {
        td.outcome { (outcome_of(item)) }
        td.sentence { a.row href={ "/actions/" (item.id) } { (sentence(&item.sentence, &item.actor)) } }
        td.tags { (more_tags) (tags(item)) }
    };
    (item.occurred_at, cells)
}

/// A missed report names no process, so it shows in each timeline that its account had at the time.
pub(crate) fn missed_row(
    MissedReports { count, occurred_at, actor }: &MissedReports,
    whose: &str,
) -> (Time, Markup) {
    let told = sentence::missed_reports(*count, &actor.in_a_sentence());
    let cells = html! {
        td.outcome { (status(Tone::Warning, "Missed")) }
        td.sentence colspan="2" { (self::sentence(&told, actor)) " " span.muted { "They may be this " (whose) "'s." } }
    };
    (*occurred_at, cells)
}

/// A row of a timeline that is no action.
pub(crate) fn remark(time: Time, what: &str, told: &str) -> (Time, Markup) {
    (time, html! { td.outcome { (status(Tone::Plain, what)) } td.sentence.muted colspan="2" { (told) } })
}

/// A value that leads to all the activity which shares it.
pub(crate) fn pivot(filter: &str, value: &str) -> Markup {
    html! { a href=(Link::to("/actions").with(filter, value)) { bdi { (value) } } }
}

pub(crate) fn actor_facts(visitor: &Visitor, actor: &ActorView) -> Markup {
    let on_host = Link::to("/actions").with("host", actor.host_id);
    html! {
        (fact("Program", pivot("program", &actor.program)))
        (fact_if("Client", actor.context.client.as_deref().map(|client| pivot("client", client))))
        (fact_if("Conversation", actor.context.conversation.map(|id| html! {
            a href={ "/conversations/" (id) } { (super::components::short(&id.to_string())) } @if actor.context.subagent == Some(true) { ", by a sub-agent" }
        })))
        (fact("Host", html! {
            @let address = match visitor.may(Permission::CheckIntegrity) {
                true => format!("/hosts/{}", actor.host_id),
                false => on_host.to_string(),
            };
            a href=(address) { bdi { (actor.host) } }
        }))
        (fact("Account", html! { a href=(on_host.with("account", &actor.local_account)) { bdi { (actor.local_account) } } }))
        (fact_if("Person", actor.person.as_deref().map(|person| pivot("person", person))))
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::{Word, schema::Category};

    use super::*;

    #[test]
    fn every_category_is_in_the_chart() {
        for category in Category::ALL {
            assert!(OUTCOMES.iter().any(|(_, listed)| listed.contains(&category.word())), "{category:?}");
        }
    }
}
