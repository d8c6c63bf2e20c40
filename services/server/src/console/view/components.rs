//! Headings, panels, tables and labels.

use std::fmt::Display;

use countersign_record::{Time, Word, schema::Severity};
use maud::{Markup, Render, html};

use crate::console::{link::Link, times};

/// Colour never stands alone: each use has its words beside it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Good,
    Warning,
    Bad,
    Unknown,
    Accent,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Good => "good",
            Tone::Warning => "warning",
            Tone::Bad => "bad",
            Tone::Unknown => "unknown",
            Tone::Accent => "accent",
            Tone::Plain => "plain",
        }
    }
}

pub(crate) fn heading(title: &str, about: impl Render, buttons: Markup) -> Markup {
    html! { header.heading { div { h1 { bdi { (title) } } p.muted { (about) } } div.buttons { (buttons) } } }
}

pub(crate) fn panel(title: &str, content: Markup) -> Markup {
    html! { section.panel aria-label=(title) { h2 { (title) } (content) } }
}

/// A row's `a.row` is what a click on the row, or the keyboard, opens.
pub(crate) fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.table {
            table { thead { tr { @for column in columns { th scope="col" { (column) } } } } tbody { (rows) } }
        }
    }
}

/// Says why there is nothing, and what to do about it.
pub(crate) fn empty(title: &str, advice: impl Render) -> Markup {
    html! { section.empty { h2 { (title) } p { (advice) } } }
}

pub(crate) fn nothing_matches(here: &Link) -> Markup {
    let advice = html! {
        @if here.get("since").or(here.get("until")).is_some() {
            a href=(here.without("since").without("until")) { "Search all time" } ", or "
        } @else { "Check the spelling, or " }
        a href=(here.path()) { "clear the filters" } "."
    };
    empty("Nothing matches these filters", advice)
}

pub(crate) fn pager(here: &Link, next_cursor: Option<&str>) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @if here.get("cursor").is_some() { a.button href=(here.without("cursor")) { "First page" } }
            @if let Some(cursor) = next_cursor { a.button rel="next" href=(here.with("cursor", cursor)) { "Next page" } }
        }
    }
}

/// One line of a `dl.facts`.
pub(crate) fn fact(label: &str, value: impl Render) -> Markup {
    html! { dt { (label) } dd { (value) } }
}

pub(crate) fn fact_if(label: &str, value: Option<impl Render>) -> Markup {
    value.map(|value| fact(label, value)).unwrap_or_default()
}

pub(crate) fn code(text: impl Display) -> Markup {
    html! { code { (text) } }
}

pub(crate) fn status(tone: Tone, text: &str) -> Markup {
    html! { span.status.(tone.class()) { (text) } }
}

pub(crate) fn tag(tone: Tone, text: &str) -> Markup {
    html! { span.tag.(tone.class()) { (text) } }
}

pub(crate) fn moment(time: Time) -> Markup {
    html! { time datetime=(time) { (times::format(time, "%Y-%m-%d %H:%M:%S UTC")) } }
}

pub(crate) fn ago(time: Time, now: Time) -> Markup {
    html! { time datetime=(time) { (times::relative(time, now)) } }
}

/// Loads the page again after `seconds`, unless someone is typing.
pub(crate) fn reload_after(seconds: u32) -> Markup {
    html! { span hidden data-reload=(seconds) {} }
}

pub(crate) fn severity(severity: Severity) -> Markup {
    let tone = match severity {
        Severity::High => Tone::Bad,
        Severity::Medium => Tone::Warning,
        _ => Tone::Plain,
    };
    status(tone, &label(severity.word()))
}

/// When, by whom and why.
pub(crate) fn act(time: Time, by: Option<&str>, reason: Option<&str>) -> Markup {
    html! {
        (moment(time))
        @if let Some(by) = by { " by " bdi { (by) } }
        @if let Some(reason) = reason { ": " q { bdi { (reason) } } }
    }
}

/// The start of a digest or an id. Pointing at it shows the whole.
pub(crate) fn short(text: &str) -> Markup {
    html! { code title=(text) { (text.get(..8).unwrap_or(text)) "…" } }
}

/// `authorization_denied` as `Authorization denied`.
pub(crate) fn label(word: &str) -> String {
    capitalized(&word.replace('_', " "))
}

pub(crate) fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Such as `1,204 attempts`.
pub(crate) fn counted(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
