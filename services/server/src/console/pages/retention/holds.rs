//! Placing and releasing holds.

use axum::response::Response;
use countersign_api::Hold;
use countersign_record::grammar::REASON;
use maud::{Markup, html};

use super::{CONFIRMED, DryRun, records, state, unknown_person};
use crate::{
    access::Permission::ManageRetention,
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        times,
        view::{
            components::{counted, empty, fact, fact_if, heading, moment, pager, panel, table},
            forms::{self, Field, hidden},
        },
    },
    error::{Error, Result},
    fleet,
    http::{Fields, Paging, terms},
    retention::{self, HoldTerms},
};

/// A hold on more hosts than this is shown by their number.
const MOST_NAMED: usize = 3;

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /holds", ManageRetention, list);
    pages.add("POST /holds", ManageRetention, place);
    pages.add("POST /holds/{id}/release", ManageRetention, release);
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("holds", &mut fields)?);
    fields.finish()?;
    let holds = retention::list_holds(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let holds = paging.page(tenant, holds.into_iter().map(|it| (it.record, it)));
    let mut rows = Vec::new();
    for it in &holds.items {
        rows.push(html! {
            tr {
                td { (state(&it.state)) }
                td.text { b { bdi { (it.reason) } } }
                td.text { bdi { (it.person.as_deref().unwrap_or_default()) } }
                td.text { (cover(&request, it).await?) }
                td { (moment(it.placed_at)) br; span.muted { "by " bdi { (it.placed_by) } } }
                td { @match it.ends_at {
                    Some(ends) => (moment(ends)),
                    None => (request.form(format!("/holds/{}/release", it.id), html! { button { "Release…" } })),
                } }
            }
        });
    }
    let in_vain = holds.items.iter().filter(|it| it.ends_at.is_none() && it.accounts == Some(0));
    let content = html! {
        (heading("Holds", "A hold keeps records from expiry and erasure, from the moment that it is placed.", html! {}))
        @for person in in_vain.filter_map(|it| it.person.as_deref()) { (unknown_person(person)) }
        (panel("Place a hold", form(&request)))
        @if rows.is_empty() { (empty("No holds", "Every record is deleted when its period is over.")) } @else {
            (table(&["State", "Reason", "Person", "Covers", "Placed", "Ends"], html! { @for row in rows { (row) } }))
            (pager(&request.here, holds.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Holds", content))
}

fn form(request: &SignedInRequest) -> Markup {
    let form = html! {
        div.fields {
            (forms::reason(request, true))
            (Field::optional(request, "person", "Person"))
            (Field::optional(request, "host", "Host").example("A name or an id"))
            (Field::optional(request, "since", "Received from (UTC)").example("The start"))
            (Field::optional(request, "until", "To (UTC)").example("No end"))
            button { "Preview" }
            button.primary name=(CONFIRMED) value="true" { "Place the hold" }
        }
        p.muted {
            "With neither person nor host, it covers every host. A person's hold covers the whole of each host where "
            "they have an account, now or later. A hold by a host's name covers later hosts of that name too. "
            "An end date includes that whole day."
        }
    };
    request.form("/holds", form)
}

async fn cover(request: &SignedInRequest, hold: &Hold) -> Result<Markup> {
    Ok(html! {
        @match hold.hosts.as_deref() {
            None => "Every host",
            Some([]) => "No host yet",
            Some(ids) if ids.len() > MOST_NAMED => (counted(ids.len() as i64, "host")),
            Some(ids) => @for (at, id) in ids.iter().enumerate() {
                @if at > 0 { ", " }
                a href={ "/hosts/" (id) } { (fleet::find_host(&request.tenant, *id).await?.name) }
            },
        }
        @if let Some(name) = &hold.host_name { br; span.muted { "and any later host named " bdi { (name) } } }
        @if let Some(since) = hold.since { br; span.muted { "from " (moment(since)) } }
        @if let Some(until) = hold.until { br; span.muted { "before " (moment(until)) } }
    })
}

async fn place(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (since, until) = times::read_range_if(&mut fields, request.tenant.now(), retention::hold_end)?;
    let (terms, dry_run) =
        (HoldTerms { since, until, ..terms::hold_terms(&mut fields)? }, DryRun::is_wanted(fields)?);
    let host = terms.host.clone().unwrap_or_default();
    let hold =
        retention::place_hold(&request.tenant, &request.caller.person, terms, request.submission, dry_run)
            .await?;
    let Some(would_hold) = hold.would_hold else { return Ok(see_other("/holds")) };
    let person = hold.person.as_deref().unwrap_or_default();
    let findings = html! {
            @if hold.accounts == Some(0) { (unknown_person(person)) }
            dl.facts {
                (fact("Reason", html! { bdi { (hold.reason) } }))
                (fact("Covers", cover(&request, &hold).await?))
                (fact("Would hold", html! { b { (records(would_hold)) } " of today's, and later ones that it covers" }))
            }
    };
    let fields = html! {
            (hidden("reason", &hold.reason)) (hidden("person", person)) (hidden("host", host))
            @for (name, time) in [("since", since), ("until", until)] { @if let Some(time) = time { (hidden(name, time)) } }
    };
    Ok(DryRun { title: "Place this hold", back: "/holds", findings, fields }.show(&request))
}

async fn release(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let reason = fields.text("reason", "", REASON)?;
    let (id, dry_run) = (request.id("hold")?, DryRun::is_wanted(fields)?);
    let hold = match retention::release_hold(
        &request.tenant,
        &request.caller.person,
        reason.as_deref(),
        id,
        dry_run,
    )
    .await
    {
        // The second half of a double click finds it done.
        Err(Error::Conflict(_)) => return Ok(see_other("/holds")),
        hold => hold?,
    };
    let Some(would_expire) = hold.would_expire else { return Ok(see_other("/holds")) };
    let findings = html! {
        dl.facts {
            (fact("Placed for", html! { bdi { (hold.reason) } }))
            (fact("Covers", cover(&request, &hold).await?))
            (fact_if("Would end", hold.ends_at.map(moment)))
            (fact("Would expire", html! { b { (records(would_expire)) } }))
            (fact("Would be erased", html! { b { (records(hold.would_erase.unwrap_or_default())) } ", by " a href="/erasures" { "erasures" } " that it defers" }))
        }
    };
    let fields = html! { div.fields { (forms::reason(&request, false)) } };
    Ok(DryRun { title: "Release this hold", back: "/holds", findings, fields }.show(&request))
}
