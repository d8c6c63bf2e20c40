//! Fields, filters and confirmations.

use std::fmt::Display;

use countersign_record::grammar::REASON;
use maud::{Markup, Render, html};

use super::components::label;
use crate::console::{link::Link, request::Visitor};

const RANGES: [&str; 4] = ["1h", "24h", "7d", "30d"];

/// One parameter of a list's address.
pub(crate) struct Filter {
    pub name: &'static str,
    title: &'static str,
    example: &'static str,
    choices: Vec<&'static str>,
}

impl Filter {
    pub fn text(name: &'static str, title: &'static str, example: &'static str) -> Filter {
        Filter { name, title, example, choices: Vec::new() }
    }

    pub fn choice(
        name: &'static str,
        title: &'static str,
        of: impl IntoIterator<Item = &'static str>,
    ) -> Filter {
        Filter { name, title, example: "", choices: of.into_iter().collect() }
    }

    pub fn range() -> [Filter; 2] {
        [
            Filter::text("since", "From (UTC)", "14:00, 2h or a date"),
            Filter::text("until", "To (UTC)", "now, or a last day"),
        ]
    }

    fn field(&self, here: &Link) -> Markup {
        let given = here.get(self.name);
        html! {
            label {
                span { (self.title) }
                @if self.choices.is_empty() {
                    input name=(self.name) value=[given] placeholder=(self.example) autocomplete="off" spellcheck="false";
                } @else {
                    select name=(self.name) {
                        option value="" { "Any" }
                        @for choice in &self.choices {
                            option value=(choice) selected[given.is_some_and(|it| it.eq_ignore_ascii_case(choice))] {
                                (label(choice))
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The `rare` ones are folded away, and those of them that are set show as chips.
pub(crate) fn filters(here: &Link, usual: &[Filter], rare: &[Filter]) -> Markup {
    html! {
        form.filters method="get" action=(here.path()) role="search" {
            div.fields { @for filter in usual { (filter.field(here)) } button { "Apply" } }
            @if !rare.is_empty() {
                details { summary { "More filters" } div.fields { @for filter in rare { (filter.field(here)) } } }
            }
            div.chips {
                @for filter in rare {
                    @if let Some(value) = here.get(filter.name) {
                        a.chip href=(here.without(filter.name)) title="Remove this filter" {
                            span.muted { (filter.title) } bdi { (value) }
                        }
                    }
                }
                @if here.is_filtered() { a href=(here.path()) { "Clear filters" } }
            }
        }
    }
}

pub(crate) fn ranges(here: &Link) -> Markup {
    let open_ended = here.without("until");
    let current = |since| (here.get("until").is_none() && here.get("since") == since).then_some("true");
    html! {
        nav.segments aria-label="Time range" {
            @for range in RANGES { a href=(open_ended.with("since", range)) aria-current=[current(Some(range))] { (range) } }
            a href=(open_ended.without("since")) aria-current=[current(None)] { "All" }
        }
    }
}

/// A line of text in a form.
#[derive(Default)]
pub(crate) struct Field<'a> {
    name: &'a str,
    title: &'a str,
    example: Option<&'a str>,
    value: Option<&'a str>,
    typed: Option<&'a str>,
    is_required: bool,
    is_wide: bool,
}

impl<'a> Field<'a> {
    pub fn optional(visitor: &'a Visitor, name: &'a str, title: &'a str) -> Field<'a> {
        Field { name, title, typed: visitor.typed(name), ..Field::default() }
    }

    pub fn required(visitor: &'a Visitor, name: &'a str, title: &'a str) -> Field<'a> {
        Field { is_required: true, ..Field::optional(visitor, name, title) }
    }

    pub fn example(self, example: &'a str) -> Field<'a> {
        Field { example: Some(example), ..self }
    }

    pub fn value(self, value: &'a str) -> Field<'a> {
        Field { value: Some(value), ..self }
    }

    pub fn wide(self) -> Field<'a> {
        Field { is_wide: true, ..self }
    }
}

impl Render for Field<'_> {
    fn render(&self) -> Markup {
        html! {
            label.wide[self.is_wide] {
                span { (self.title) }
                input name=(self.name) value=[self.typed.or(self.value)] placeholder=[self.example] required[self.is_required] autocomplete="off";
            }
        }
    }
}

pub(crate) fn hidden(name: &str, value: impl Display) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// It starts as the investigation's reason, if there is one.
pub(crate) fn reason(visitor: &Visitor, required: bool) -> Markup {
    html! {
        label.wide {
            span { "Reason" @if !required { " (optional)" } }
            input name="reason" value=[visitor.typed("reason").or(visitor.reason.as_deref())] required[required] maxlength=(REASON.max_bytes)
                placeholder="A ticket, or a few words" autocomplete="off";
        }
    }
}

/// An act that takes a second click, after its consequence has been read.
pub(crate) fn confirmation(
    visitor: &Visitor,
    action: impl ToString,
    title: &str,
    consequence: &str,
) -> Markup {
    let form =
        html! { p { (consequence) } div.fields { (reason(visitor, false)) button.danger { (title) } } };
    visitor.popup(title, action, form)
}
