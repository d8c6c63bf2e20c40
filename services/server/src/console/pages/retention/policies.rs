//! The policy in force, what is due under it, and its versions.

use axum::response::Response;
use countersign_api::{Policy, Status};
use maud::{Markup, html};

use super::{DryRun, records, state};
use crate::{
    access::Permission::ManageRetention,
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{Tone, fact, heading, moment, pager, panel, status, table},
            forms::{Field, hidden},
        },
    },
    error::Result,
    http::{Fields, Paging, terms},
    retention::{self, Mode},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /retention", ManageRetention, overview);
    pages.add("POST /retention", ManageRetention, set);
    pages.add("POST /retention/{id}/cancel", ManageRetention, cancel);
}

async fn overview(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("policies", &mut fields)?);
    fields.finish()?;
    let now = retention::status(tenant).await?;
    let versions = retention::list_policies(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let versions = paging.page(tenant, versions.into_iter().map(|it| (it.version - 1, it)));
    let about = html! { "Records are kept for " b { (now.policy.periods()) } ", and then deleted under a certificate." };
    let content = html! {
        (heading("Retention", about, request.form("/certificates", html! { button { "Delete what is due…" } })))
        @for it in &now.waiting {
            p.notice.warning role="status" {
                "Version " (it.version) ", set by " bdi { (it.set_by) } ", shortens the period to " b { (it.periods()) }
                " at " (moment(it.effective_at)) ". It can be cancelled below until then."
            }
        }
        div.columns { (in_force(&now.policy)) (due(&now)) }
        (panel("Change the policy", change(&request, &now)))
        (table(&["Version", "State", "Period", "From", "Requirement", "Owner", "Set by", ""], html! {
            @for it in &versions.items {
                tr {
                    td { (it.version) }
                    td { (state(&it.state)) }
                    td { b { (it.periods()) } }
                    td { @if it.cancelled_at.is_none() { (moment(it.effective_at)) } }
                    td.text { bdi { (it.requirement) } }
                    td.text { bdi { (it.owner) } }
                    td.text { bdi { (it.set_by) } }
                    td { @if it.state == "waiting" {
                        (request.form(format!("/retention/{}/cancel", it.version), html! { button { "Cancel" } }))
                    } }
                }
            }
        }))
        (pager(&request.here, versions.next_cursor.as_deref()))
    };
    Ok(request.page("Retention", content))
}

fn in_force(policy: &Policy) -> Markup {
    let facts = html! {
        dl.facts {
            (fact("Period", policy.periods()))
            (fact("Requirement", html! { bdi { (policy.requirement) } }))
            (fact("Owner", html! { bdi { (policy.owner) } }))
            (fact("Since", moment(policy.effective_at)))
        }
    };
    panel("In force", facts)
}

fn due(now: &Status) -> Markup {
    let facts = html! {
        dl.facts {
            (fact("Due", records(now.due)))
            (fact("Overdue", status(if now.overdue == 0 { Tone::Good } else { Tone::Bad }, &records(now.overdue))))
            (fact("Kept by holds", records(now.held)))
            (fact("Last expiry", html! {
                @if let Some(at) = now.last_run.as_ref().and_then(|it| it.certified_at) {
                    a href="/certificates" { (moment(at)) }
                } @else { "None yet" }
            }))
        }
    };
    panel("Past the period", facts)
}

fn change(request: &SignedInRequest, now: &Status) -> Markup {
    let form = html! {
        div.fields {
            (Field::required(request, "keep", "Period").example("400d, 12mo or 7y"))
            (Field::optional(request, "keep_routine", "For routine reads (optional)").example("30d").value(now.policy.keep_routine.as_deref().unwrap_or_default()))
            (Field::required(request, "requirement", "Requirement").example("The law, standard or contract").wide())
            (Field::required(request, "owner", "Owner").value(&now.policy.owner))
            button { "Preview" }
        }
        p.muted { "A longer period takes effect at once. A shorter one waits " (now.waiting_period) "." }
    };
    request.form("/retention", form)
}

async fn set(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (terms, dry_run) = (terms::policy_terms(&mut fields)?, DryRun::is_wanted(fields)?);
    let mode = if dry_run { Mode::DryRun } else { Mode::SetUnlessNewest };
    let it = retention::set_policy(&request.tenant, &request.caller.person, terms, mode).await?;
    let Some(would_expire) = it.would_expire else { return Ok(see_other("/retention")) };
    let findings = html! {
        dl.facts {
            (fact("Period", it.periods()))
            (fact("Requirement", html! { bdi { (it.requirement) } }))
            (fact("Owner", html! { bdi { (it.owner) } }))
            (fact("Takes effect", moment(it.effective_at)))
            (fact("Would expire", html! { b { (records(would_expire)) } }))
        }
    };
    let fields = html! { (hidden("keep", &it.keep)) @if let Some(keep) = &it.keep_routine { (hidden("keep_routine", keep)) } (hidden("requirement", &it.requirement)) (hidden("owner", &it.owner)) };
    Ok(DryRun { title: "Set this policy", back: "/retention", findings, fields }.show(&request))
}

async fn cancel(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let version = request.id("policy")?;
    if let Err(error) = retention::cancel_policy(&request.tenant, &request.caller.person, None, version).await
    {
        // The second half of a double click finds it done.
        let found = retention::list_policies(&request.tenant, Some(version), 1).await?.pop();
        found.filter(|it| it.version == version).and_then(|it| it.cancelled_at).ok_or(error)?;
    }
    Ok(see_other("/retention"))
}
