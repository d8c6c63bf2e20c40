//! The frame around every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{
    components::{capitalized, heading, label},
    forms::hidden,
};
use crate::{
    console::{assets, pages, request::Visitor},
    error::Error,
};

const KEYS: [(&[&str], &str); 5] = [
    (&["j", "k"], "Next and previous row"),
    (&["Enter"], "Open the row"),
    (&["/"], "First field"),
    (&["Esc"], "Leave a field"),
    (&["?"], "This list"),
];

/// What forms call the fields that errors name as the API does.
const TITLES: [(&str, &str); 11] = [
    ("since", "From"),
    ("until", "To"),
    ("keep", "Period"),
    ("requirement", "Requirement"),
    ("owner", "Owner"),
    ("host", "Host"),
    ("person", "Person"),
    ("labels", "Labels"),
    ("host_labels", "Host labels"),
    ("executable_digest", "Executable digest"),
    ("category", "Outcome"),
];

pub(in crate::console) fn signed_in(visitor: &Visitor, title: &str, content: Markup) -> Html<String> {
    let me = visitor.caller.me();
    let roles: Vec<_> = me.roles.iter().map(|role| role.name()).collect();
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        aside.sidebar {
            a.brand href="/" { (brand()) }
            nav aria-label="Sections" {
                @for section in pages::sections(visitor) {
                    a href=(section.path) data-key=(section.key) aria-current=[section.holds(&visitor.here).then_some("page")] {
                        (section.title)
                    }
                }
            }
            footer {
                p { b { bdi { (me.person) } } " in " bdi { (me.tenant) } }
                p.muted { (roles.join(", ")) }
                div.tools {
                    button.quiet type="button" popovertarget="keys" { "Keys" }
                    button.quiet type="button" data-theme-switch { "Theme" }
                    a.button.quiet href="/manual/README.md" { "Manual" }
                    a.button.quiet href="/personal-data" { "Your data" }
                    (visitor.form("/sign-out", html! { button.quiet { "Sign out" } }))
                }
            }
        }
        main #content {
            @if let Some(reason) = &visitor.reason {
                div.investigation role="status" {
                    p { "Forensic reads are recorded with your reason: " q { bdi { (reason) } } }
                    (visitor.form("/investigation/end", html! {
                        (hidden("next", &visitor.here))
                        button.quiet { "End investigation" }
                    }))
                }
            }
            @if let Some(refusal) = &visitor.refusal { div #refused { (problem(&refusal.error).1) } }
            (content)
        }
        (keys(visitor))
    };
    document(title, "app", body)
}

pub(in crate::console) fn signed_out(title: &str, content: Markup) -> Html<String> {
    document(title, "door", html! { main { a.brand href="/" { (brand()) } h1 { (title) } (content) } })
}

pub(in crate::console) fn manual(title: &str, content: Markup) -> Html<String> {
    let top = html! { nav { a.brand href="/" { (brand()) } a href="/manual/README.md" { "Manual" } } };
    document(title, "manual", html! { main { (top) (content) } })
}

pub(in crate::console) fn problem(error: &Error) -> (StatusCode, Markup) {
    let (status, detail) = error.for_caller();
    let detail = match detail.strip_prefix("parameter `").and_then(|rest| rest.split_once("`: ")) {
        Some((name, why)) if TITLES.iter().all(|(known, _)| *known != name) => {
            format!("“{}”: {why}", label(name))
        }
        _ => detail.trim_start_matches("parameter ").into(),
    };
    let detail = TITLES
        .iter()
        .fold(detail, |text, (name, title)| text.replace(&format!("`{name}`"), &format!("“{title}”")));
    let shown = html! {
        p.notice.bad role="alert" {
            @for (at, part) in capitalized(&detail).split('`').enumerate() {
                @if at % 2 == 1 { code { (part) } } @else { (part) }
            }
            "."
        }
    };
    (status, shown)
}

pub(in crate::console) fn failure(visitor: &Visitor, error: &Error) -> Response {
    let (status, problem) = problem(error);
    let title = match status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let content =
        html! { (heading(title, "", html! { button type="button" data-back { "Go back" } })) (problem) };
    (status, visitor.page(title, content)).into_response()
}

fn document(title: &str, class: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Countersign" }
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("console.css"));
                script src=(assets::address("console.js")) {}
            }
            body class=(class) { (body) }
        }
    };
    Html(document.into_string())
}

fn brand() -> Markup {
    html! { img src=(assets::address("icon.svg")) alt="" width="20" height="20"; "Countersign" }
}

fn keys(visitor: &Visitor) -> Markup {
    html! {
        section #keys popover aria-label="Keyboard shortcuts" {
            h2 { "Keyboard shortcuts" }
            dl.facts {
                @for (keys, does) in KEYS {
                    dt { @for key in keys { kbd { (key) } " " } } dd { (does) }
                }
                @for section in pages::sections(visitor) {
                    dt { kbd { "g" } " then " kbd { (section.key) } } dd { (section.title) }
                }
            }
        }
    }
}
