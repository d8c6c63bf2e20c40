//! Requesting and cancelling erasures.

use axum::response::Response;
use maud::html;

use super::{DryRun, records, state, unknown_person};
use crate::{
    access::Permission::ManageRetention,
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{empty, fact, grouped, heading, moment, pager, panel, reload_after, table},
            forms::{self, Field, hidden},
        },
    },
    error::Result,
    http::{Fields, Paging, terms},
    retention,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /erasures", ManageRetention, list);
    pages.add("POST /erasures", ManageRetention, request);
    pages.add("POST /erasures/{id}/cancel", ManageRetention, cancel);
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("erasures", &mut fields)?);
    fields.finish()?;
    let erasures = retention::list_erasures(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let erasures = paging.page(tenant, erasures.into_iter().map(|it| (it.record, it)));
    let form = html! {
        div.fields { (Field::required(&request, "person", "Person")) (forms::reason(&request, true)) button { "Preview" } }
        p.muted { "It takes what they did before it takes effect, also from a laptop that is offline until later." }
    };
    let content = html! {
        (heading("Erasures", "An erasure deletes one person's records. Those under a hold go when the hold ends.", html! {}))
        (panel("Erase a person's records", request.form("/erasures", form)))
        @if erasures.items.is_empty() { (empty("No erasures", "Each request is listed here, with what it erased.")) } @else {
            (table(&["State", "Person", "Reason", "Requested by", "Takes effect", "Erased", "Deferred", ""], html! {
                @for it in &erasures.items {
                    tr {
                        td { (state(&it.state)) }
                        td.text { b { bdi { (it.person) } } }
                        td.text { bdi { (it.reason) } }
                        td.text { bdi { (it.requested_by) } }
                        td { @if it.cancelled_at.is_none() { (moment(it.effective_at)) } }
                        td { (grouped(it.erased.cast_signed())) }
                        td { (grouped(it.deferred.cast_signed())) }
                        td { @if it.state == "waiting" {
                            (request.form(format!("/erasures/{}/cancel", it.id), html! { button { "Cancel" } }))
                        } }
                    }
                }
            }))
            (pager(&request.here, erasures.next_cursor.as_deref()))
            @if erasures.items.iter().any(|it| it.state == "running") { (reload_after(1)) }
        }
    };
    Ok(request.page("Erasures", content))
}

async fn request(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let ((person, reason), dry_run) = (terms::person_and_reason(&mut fields)?, DryRun::is_wanted(fields)?);
    let it = retention::erase(
        &request.tenant,
        &request.caller.person,
        person,
        reason,
        request.submission,
        dry_run,
    )
    .await?;
    if !dry_run {
        return Ok(see_other("/erasures"));
    }
    let findings = html! {
        @if it.accounts == 0 { (unknown_person(&it.person)) }
        dl.facts {
            (fact("Person", html! { bdi { (it.person) } }))
            (fact("Reason", html! { bdi { (it.reason) } }))
            (fact("Takes effect", moment(it.effective_at)))
            (fact("Would erase", html! { b { (records(it.erased)) } }))
            (fact("Deferred by holds", records(it.deferred)))
        }
        p {
            "Their name stays as the approver in other people's records, as a host's owner, and in the server's own "
            "history. Backups, earlier exports and workstations' journals are not reached."
        }
    };
    let fields = html! { (hidden("person", &it.person)) (hidden("reason", &it.reason)) };
    Ok(DryRun { title: "Erase these records", back: "/erasures", findings, fields }.show(&request))
}

async fn cancel(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let id = request.id("erasure")?;
    if let Err(error) = retention::cancel_erasure(&request.tenant, &request.caller.person, None, id).await {
        // The second half of a double click finds it done.
        retention::find_erasure(&request.tenant, id).await?.cancelled_at.ok_or(error)?;
    }
    Ok(see_other("/erasures"))
}
