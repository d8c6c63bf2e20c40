//! Certificates of expiry, and running one ahead of the schedule.

use axum::response::Response;
use maud::html;

use super::{DryRun, records, state};
use crate::{
    access::Permission::ManageRetention,
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::components::{Tone, empty, fact, grouped, heading, moment, pager, reload_after, table, tag},
    },
    error::Result,
    http::{Fields, Paging},
    retention,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /certificates", ManageRetention, list);
    pages.add("POST /certificates", ManageRetention, run);
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("runs", &mut fields)?);
    fields.finish()?;
    let runs = retention::list_runs(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let runs = paging.page(tenant, runs.into_iter().map(|it| (it.id.map(|id| id - 1), it)));
    let about = "Each says which records expired, and under which policy. Every export carries them all.";
    let content = html! {
        (heading("Certificates", about, request.form("/certificates", html! { button { "Delete what is due…" } })))
        @if runs.items.is_empty() {
            (empty("Nothing has expired yet", html! {
                "The server deletes records by itself once " a href="/retention" { "their period" } " is over."
            }))
        } @else {
            (table(&["Number", "Made", "State", "Policy", "Received before", "Expired", "Kept by holds", "Age"], html! {
                @for it in &runs.items {
                    tr {
                        td { (it.id.unwrap_or_default()) }
                        td { (it.certified_at.map(moment).unwrap_or_default()) }
                        td { (state(&it.state)) }
                        td { "Version " (it.policy) @if it.routine { ", routine reads" } }
                        td { (moment(it.before)) }
                        td { b { (grouped(it.expired.cast_signed())) } }
                        td { (grouped(it.held.cast_signed())) }
                        td { @match it.witnesses {
                            0 => (tag(Tone::Plain, "Claimed by the server")),
                            witnesses => (tag(Tone::Good, &format!("Witnessed by {witnesses}"))),
                        } }
                    }
                }
            }))
            (pager(&request.here, runs.next_cursor.as_deref()))
            @if runs.items.iter().any(|it| it.state == "running") { (reload_after(1)) }
        }
    };
    Ok(request.page("Certificates", content))
}

async fn run(request: SignedInRequest, fields: Fields) -> Result<Response> {
    let dry_run = DryRun::is_wanted(fields)?;
    let run = retention::expire_now(&request.tenant, &request.caller.person, false, dry_run).await?;
    if !dry_run {
        return Ok(see_other("/certificates"));
    }
    let routine = retention::list_policies(&request.tenant, Some(run.policy), 1)
        .await?
        .pop()
        .and_then(|policy| policy.keep_routine);
    let findings = html! {
        dl.facts {
            (fact("Policy", format!("Version {}", run.policy)))
            (fact("Received before", moment(run.before)))
            @if let Some(keep) = routine { (fact("Routine reads", format!("Older than {keep}"))) }
            (fact("Would expire", html! { b { (records(run.expired)) } }))
            (fact("Kept by holds", records(run.held)))
        }
    };
    Ok(DryRun { title: "Delete what is due", back: "/retention", findings, fields: html! {} }.show(&request))
}
