//! Each version of the rules, with what it changed.

use axum::response::Response;
use countersign_record::{Word, grammar::REASON, schema::Rule};
use countersign_rules::Changes;
use maud::{Markup, html};

use super::sentence;
use crate::{
    access::Permission::{Administer, SeeRules},
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{Tone, empty, heading, moment, pager, table, tag},
            forms::confirmation,
        },
    },
    error::Result,
    http::{Fields, Paging},
    publishing,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /rules/versions", SeeRules, versions);
    pages.add("GET /rules/versions/{id}", SeeRules, version);
    pages.add("POST /rules/versions/{id}/publish", Administer, publish_again);
}

async fn versions(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, paging) = (&request.tenant, Paging::read("rule versions", &mut fields)?);
    fields.finish()?;
    let versions = publishing::list_versions(tenant, paging.after(tenant)?, paging.wanted()).await?;
    let list = paging.page(tenant, versions.iter().map(|version| (version.version, version)));
    let content = html! {
        (heading("Versions of the rules", "Newest first. Each was in force until the next.", html! { a.button href="/rules" { "Back to the rules" } }))
        @if list.items.is_empty() { (empty("No rules have been published", "")) } @else {
            (table(&["Version", "Published", "By", "Reason"], html! {
                @for version in &list.items { tr {
                    td { a.row href={ "/rules/versions/" (version.version) } { b { "Version " (version.version) } } }
                    td { @if let Some(time) = version.published_at { (moment(time)) } }
                    td.text { (version.published_by.as_deref().unwrap_or_default()) }
                    td.text { (version.reason.as_deref().unwrap_or_default()) }
                } }
            }))
            (pager(&request.here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("Versions of the rules", content))
}

async fn version(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let set =
        publishing::find_rules(&request.tenant, request.id::<std::num::NonZeroU32>("version")?.get()).await?;
    let before = publishing::find_rules(&request.tenant, set.version - 1).await?;
    let (title, changes) = (format!("Version {}", set.version), Changes::between(&before.rules, &set.rules));
    let about = html! {
        "Published " (moment(set.at)) " by " bdi { (set.by) }
        @if let Some(reason) = &set.reason { ": " q { bdi { (reason) } } }
    };
    let buttons = html! {
        a.button href="/rules/versions" { "All versions" }
        @if request.may(Administer) {
            (confirmation(&request, format!("/rules/versions/{}/publish", set.version), "Publish again", "These rules replace those in force, as a new version."))
        }
    };
    let content = html! {
        (heading(&title, about, buttons))
        @if changes == Changes::default() { (empty("No rule was changed", "")) } @else {
            (table(&["Rule", "Change", "Before", "After"], html! {
                @for rule in &changes.added { (row(&rule.name, tag(Tone::Good, "Added"), None, Some(rule))) }
                @for (old, new) in &changes.changed { (row(&new.name, tag(Tone::Warning, "Changed"), Some(old), Some(new))) }
                @for rule in &changes.removed { (row(&rule.name, tag(Tone::Bad, "Removed"), Some(rule), None)) }
            }))
        }
        details { summary { "The whole version, as a file" } pre.copy { (countersign_rules::file::write(&set.rules)) } }
    };
    Ok(request.page(&title, content))
}

fn row(name: &str, change: Markup, before: Option<&Rule>, after: Option<&Rule>) -> Markup {
    html! { tr {
        td.text { b { (name) } }
        td { (change) }
        @for rule in [before, after] { td.text { @if let Some(rule) = rule {
            (sentence(rule)) span.muted { " (" (rule.severity().word()) @if rule.quiet { ", quiet" } ")" }
        } } }
    } }
}

async fn publish_again(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (version, reason) = (request.id("version")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    let rules = publishing::find_rules(&request.tenant, version).await?.rules;
    let reason = reason.unwrap_or_else(|| format!("Back to version {version}"));
    publishing::publish_rules(&request.caller, rules, Some(&reason), None).await?;
    Ok(see_other("/rules"))
}
