//! What needs attention, and where agents have been today.

use std::cmp::Reverse;

use axum::response::Response;
use countersign_record::{Time, Word};
use countersign_store::{self as store, alerts::AlertFilter, findings::FindingFilter, search::Place};
use maud::{Markup, html};

use super::findings;
use crate::{
    access::Permission::{DecideCalls, SeeAllEvents},
    alerts,
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        times,
        view::components::{Tone, counted, empty, grouped, heading, panel, tag},
    },
    error::{Error, Result},
    http::Fields,
    integrity, search,
};

const MOST_ALERTS: i64 = 10;
const MOST_FINDINGS: i64 = 3;
const MOST_PLACES: i64 = 6;
const MOST_WAITING: i64 = 1000;
/// Each kind of place, its title, and the filter that finds its actions.
const PLACES: [(&str, &str, &str); 4] = [
    ("repository", "Repositories today", "resource"),
    ("cluster", "Clusters today", "resource"),
    ("resource", "Other resources today", "resource"),
    ("host", "Hosts today", "host"),
];

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /overview", SeeAllEvents, overview);
}

async fn overview(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let (caller, tenant) = (&request.caller, &request.tenant);
    let (open, mut gravest) = (alerts::count_open(caller).await?, Vec::new());
    for (severity, _) in &open {
        let filter = AlertFilter { is_open: Some(true), severity: Some(*severity), ..AlertFilter::default() };
        gravest.extend(alerts::list_alerts(caller, &filter, None, MOST_ALERTS - gravest.len() as i64).await?);
    }
    let unresolved = FindingFilter { open: Some(true), ..FindingFilter::default() };
    let mut found = integrity::list_findings(tenant, &unresolved, None, 100).await?;
    found.sort_by_key(|finding| Reverse(finding.severity));
    let open_findings = store::findings::count_open(&mut tenant.begin().await?).await?;
    let waiting = store::approval_requests::waiting(
        &mut tenant.begin().await?,
        tenant.now(),
        Default::default(),
        MOST_WAITING,
    )
    .await?
    .len() as i64;
    let today = times::floor(tenant.now(), times::DAY);
    let places = match search::busiest_places(caller, today, MOST_PLACES).await {
        // What needs attention must show even while exports take all the room.
        Err(Error::Busy(_)) => None,
        counted => Some(counted?),
    };

    let open_alerts = open.iter().map(|(_, count)| count).sum();
    let by_severity = Vec::from_iter(
        open.iter().map(|(severity, count)| format!("{} {}", grouped(*count), severity.word())),
    );
    let content = html! {
        (heading("Overview", "What needs attention, and where agents have been since midnight UTC.", html! {}))
        div.tiles {
            (tile(open_alerts, "open alert", &by_severity.join(", "), Some("/alerts?state=open")))
            (tile(open_findings, "open finding", "About the record itself", Some("/findings?open=true")))
            (tile(waiting, "waiting call", "For an approver to decide", request.may(DecideCalls).then_some("/approvals")))
        }
        @if gravest.is_empty() {
            (empty("No alert is open", html! { "One appears here when an action matches " a href="/rules" { "a rule" } "." }))
        } @else {
            (super::alerts::rows(&request, &gravest))
            @if open_alerts > gravest.len() as i64 { a href="/alerts?state=open" { "All " (counted(open_alerts, "open alert")) } }
        }
        @for finding in found.iter().take(MOST_FINDINGS as usize) { (findings::card(&request, finding)) }
        @match &places {
            Some(places) => div.columns { @for kind in PLACES { (busiest(places, kind, today)) } },
            None => p.notice.plain { "Today's actions cannot be counted just now. Load the page again shortly." },
        }
    };
    Ok(request.page("Overview", content))
}

fn tile(count: i64, noun: &str, detail: &str, address: Option<&str>) -> Markup {
    let title = counted(count, noun);
    html! {
        section.panel.tile.(if count > 0 { Tone::Bad } else { Tone::Plain }.class()) {
            h2 { @match address { Some(address) => a href=(address) { (title) }, None => (title) } }
            p.muted { (detail) }
        }
    }
}

fn busiest(places: &[Place], (kind, title, filter): (&str, &str, &str), since: Time) -> Markup {
    let places = Vec::from_iter(places.iter().filter(|place| place.kind == kind));
    if places.is_empty() && kind == "resource" {
        return html! {};
    }
    let content = html! {
        @for place in &places {
            div.place {
                a href=(Link::to("/actions").with("since", times::typed(since)).with(filter, &place.key)) { bdi { (place.name) } }
                span {
                    @if place.destructive > 0 { (tag(Tone::Bad, &format!("{} destructive", grouped(place.destructive)))) " " }
                    (counted(place.actions, "action"))
                }
            }
        }
        @if places.is_empty() { p.muted { "None" } }
    };
    panel(title, content)
}
