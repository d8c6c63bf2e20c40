//! What people did on the server.

use std::collections::HashMap;

use axum::response::Response;
use countersign_api::HistoryItem;
use countersign_record::{
    Id,
    grammar::{LABEL, NAME},
};
use maud::{Markup, html};
use serde_json::Value;

use crate::{
    access::Permission::{Block, SeeAllEvents, SeeHistory},
    blocks,
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        times,
        view::{
            components::{heading, moment, nothing_matches, pager, short, table},
            forms::{self, Filter},
        },
    },
    error::Result,
    http::{Fields, Paging},
    service_log::{self, HistoryFilter},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /history", SeeHistory, history);
}

async fn history(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let mut usual = Vec::from(Filter::range());
    usual.extend([Filter::text("by", "Person", ""), Filter::text("kind", "Kind", "forensic_read")]);
    let about = "Forensic reads, exports and administrative acts, each recorded before it took effect.";
    let top = html! { (heading("History", about, forms::ranges(here))) (forms::filters(here, &usual, &[])) };
    let shown = async {
        let (since, until) = times::read_range(&mut fields, tenant.now())?;
        let filter = HistoryFilter {
            since,
            until,
            by: fields.text("by", "", LABEL)?,
            kind: fields.text("kind", "", NAME)?,
        };
        let paging = Paging::read("history", &mut fields)?;
        fields.finish()?;
        let (items, next) =
            service_log::history(tenant, &filter, paging.after(tenant)?, paging.limit()).await?;
        Ok(html! {
            @if items.is_empty() && next.is_none() { (nothing_matches(here)) } @else { (rows(&request, here, &items).await?) }
            (pager(here, next.map(|below| paging.cursor_at(tenant, &below)).as_deref()))
        })
    };
    Ok(request.page_with_results("History", top, shown.await))
}

/// One entry, for another page.
pub(super) async fn entry(request: &SignedInRequest, id: u64) -> Result<Markup> {
    let tenant = request.caller.with(SeeHistory)?;
    let (items, _) = service_log::history(tenant, &HistoryFilter::default(), Some(id + 1), 1).await?;
    rows(request, &Link::to("/history"), &items).await
}

async fn rows(request: &SignedInRequest, list: &Link, items: &[HistoryItem]) -> Result<Markup> {
    let ids = |item: &HistoryItem| Vec::from_iter(item.facts.values().flat_map(each).filter_map(id));
    let all = Vec::from_iter(items.iter().flat_map(ids));
    let hosts = countersign_store::hosts::names(&mut request.tenant.begin().await?, &all).await?;
    let mut links: HashMap<_, _> = hosts
        .into_iter()
        .map(|(id, name)| (id, html! { a href={ "/hosts/" (id) } { bdi { (name) } } }))
        .collect();
    for item in items.iter().filter(|item| item.kind.starts_with("block_") && request.may(Block)) {
        if let Some(id) = item.facts.get("id").and_then(id)
            && let Ok(block) = blocks::find_block(&request.caller, id).await
        {
            links.insert(
                id,
                html! { a href={ "/blocks/" (id) } { "the block of " (super::blocks::subject(&block)) } },
            );
        }
    }
    let rows = html! {
        @for item in items {
            tr {
                td.muted { (moment(item.at)) }
                td { @if let Some(by) = &item.by { a href=(list.with("by", by)) { (by) } } }
                td { a href=(list.with("kind", &item.kind)) { (item.kind) } }
                td.text {
                    @if let Some(reason) = &item.reason { b { bdi { (reason) } } br; }
                    @for (name, value) in &item.facts {
                        span.pair {
                            span.muted { (name.replace('_', " ")) }
                            @for one in each(value) { " " (fact(request, item, name, one, &links)) }
                        }
                        " "
                    }
                }
            }
        }
    };
    Ok(table(&["When", "Who", "What", "Reason and details"], rows))
}

fn fact(
    request: &SignedInRequest,
    item: &HistoryItem,
    name: &str,
    value: &Value,
    links: &HashMap<Id, Markup>,
) -> Markup {
    let text = plain(value);
    let address = match (&*item.kind, name) {
        (_, "person" | "owner") if !text.starts_with("service:") => Some(super::person::address(&text)),
        (_, "alert") if request.may(SeeAllEvents) => Some(format!("/alerts/{text}")),
        (_, "finding") | ("finding_raised", "id") => Some(format!("/findings?id={text}")),
        ("rules_written" | "rules_published", "version") => Some(format!("/rules/versions/{text}")),
        _ => None,
    };
    let is_opaque =
        id(value).is_some() || text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let shown = if is_opaque {
        short(&text)
    } else {
        html! { bdi { (text) } }
    };
    match (id(value).and_then(|id| links.get(&id)), address) {
        (Some(link), _) => link.clone(),
        (None, Some(address)) => html! { a href=(address) { (shown) } },
        (None, None) => shown,
    }
}

fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn id(value: &Value) -> Option<Id> {
    value.as_str().filter(|text| text.len() == 36)?.parse().ok()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
