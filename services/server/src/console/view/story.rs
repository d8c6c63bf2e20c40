//! One agent's actions as a short story: routine reads are folded, and gaps are shown.

use std::{collections::HashMap, time::Duration};

use countersign_api::{ActionId, ActionView, Alert};
use countersign_record::{Time, sentence};
use countersign_store::search::{ActionFilter, Page, Position};
use maud::{Markup, html};

use super::{
    components::{Tone, counted, status, tag},
    events::{self, remark},
};
use crate::{access::Viewer, console::times, error::Result, search};

pub(crate) const MOST_ACTIONS: i64 = 300;
const LONG_PAUSE: Duration = Duration::from_secs(600);

pub(crate) struct Story {
    pub timeline: Markup,
    /// Where the page before this one ends, if there is one.
    pub earlier: Option<Position>,
}

/// The newest actions below a place, oldest first. Those of `alerts` stand out.
pub(crate) async fn tell(
    viewer: &Viewer,
    filter: &ActionFilter,
    below: Option<Position>,
    alerts: &[&Alert],
) -> Result<Story> {
    let page = Page { below, most: MOST_ACTIONS + 1 };
    let mut found = search::list_actions(viewer, filter, page).await?;
    let has_more = found.len() as i64 > MOST_ACTIONS;
    found.truncate(MOST_ACTIONS as usize);
    let earlier = found.last().filter(|_| has_more).map(|(place, _)| *place);
    let actions = Vec::from_iter(found.into_iter().rev().map(|(_, action)| action));

    let mut marks = HashMap::<ActionId, Vec<&str>>::new();
    for alert in alerts {
        let matches = ActionFilter { alert: Some(alert.id), ..filter.clone() };
        for (_, action) in search::list_actions(viewer, &matches, page).await? {
            marks.entry(action.id).or_default().push(&alert.rule);
        }
    }
    let folds = |action: &ActionView| is_routine(action) && !marks.contains_key(&action.id);
    let (mut rows, mut previous) = (Vec::new(), None);
    for run in actions.chunk_by(|one, next| folds(one) && folds(next) && gap(one, next).is_none()) {
        rows.extend(previous.zip(run.first()).and_then(|(last, next)| gap(last, next)));
        rows.push(match run {
            [action] => row(action, marks.get(&action.id).map_or(&[], Vec::as_slice)),
            reads => folded(reads),
        });
        previous = run.last();
    }
    if let Some((first, last)) = actions.first().zip(actions.last()) {
        let period = (first.occurred_at, Some(last.occurred_at + LONG_PAUSE));
        let missed =
            search::list_missed_reports(viewer, &first.actor, period, Page { below: None, ..page }).await?;
        rows.extend(missed.iter().map(|(_, missed)| events::missed_row(missed, "agent")));
        rows.sort_by_key(|(time, _)| *time);
    }
    Ok(Story {
        timeline: html! { section.timeline aria-label="Timeline" { (events::by_day(rows)) } },
        earlier,
    })
}

fn is_routine(ActionView { action, authorization, result, .. }: &ActionView) -> bool {
    (&*action.assurance, &*action.effect, &*result.category) == ("reported", "read", "completed")
        && action.signals.is_empty()
        && action.steps.iter().all(|step| step.destination.is_none())
        && authorization.rules.as_ref().is_none_or(Vec::is_empty)
}

/// What lies between two actions that follow each other, if it is worth a line.
fn gap(last: &ActionView, next: &ActionView) -> Option<(Time, Markup)> {
    let pause = next.occurred_at.since(last.occurred_at);
    let (what, told) = match (last.action.delayed, next.action.delayed) {
        (Some(false), Some(true)) => {
            ("Gateway away", "From here on, reports waited on the workstation.".into())
        }
        (Some(true), Some(false)) => ("Gateway back", "From here on, reports were recorded at once.".into()),
        _ if last.actor.process_session != next.actor.process_session => {
            ("New session", "The agent or its gateway was started again.".into())
        }
        _ if pause >= LONG_PAUSE => ("Pause", format!("No action began for {}.", times::length(pause))),
        _ => return None,
    };
    Some(remark(next.occurred_at, what, &told))
}

fn link(action: &ActionView) -> Markup {
    html! { a.row href={ "/actions/" (action.id) } { (sentence::without_reporter(&action.sentence)) } }
}

fn row(action: &ActionView, alerts: &[&str]) -> (Time, Markup) {
    let cells = html! {
        td.outcome { (events::outcome_of(action)) }
        td.sentence.matched[!alerts.is_empty()] {
            (link(action))
            @if action.actor.context.subagent == Some(true) { " " span.muted { "By a sub-agent." } }
            @for rule in alerts { " " (tag(Tone::Bad, rule)) }
        }
        td.tags { @for signal in &action.action.signals { (events::signal(signal)) } (events::effect(&action.action.effect)) }
    };
    (action.occurred_at, cells)
}

fn folded(reads: &[ActionView]) -> (Time, Markup) {
    let cells = html! {
        td.outcome { (status(Tone::Plain, "Reading")) }
        td.sentence colspan="2" {
            details {
                summary { (counted(reads.len() as i64, "routine read")) }
                ul.points { @for read in reads { li { (events::time_of_day(read.occurred_at)) " " a href={ "/actions/" (read.id) } { (sentence::without_reporter(&read.sentence)) } } } }
            }
        }
    };
    (reads.first().map(|read| read.occurred_at).unwrap_or_default(), cells)
}
