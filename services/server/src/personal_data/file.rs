//! The file: one web page that needs no server, written a part at a time.

use std::sync::Arc;

use axum::body::Body;
use countersign_api::{DataRequest, HistoryItem};
use countersign_record::{Time, text::counted};
use countersign_store::{
    self as store,
    search::{ActionFilter, ForensicFilter, Page, Position, Scope},
};
use futures::{StreamExt, stream};
use maud::{Markup, html};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    access,
    error::{Error, Result},
    feed::{self, FeedPosition},
    service_log::{self, HistoryFilter},
    tenant::Tenant,
};

const PAGE: usize = 500;
const START: &str = "<!DOCTYPE html><html lang=\"en\"><meta charset=\"utf-8\">\
    <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
    <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
    <style>body{max-width:860px;margin:auto;padding:24px;font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}\
    pre{white-space:pre-wrap}time{color:#566070}details{margin:4px 0}h2{margin-top:2em}</style>";

/// What is to be written next.
enum Part {
    Records(FeedPosition),
    Decisions(Option<Position>),
    History(Option<u64>),
    End,
}

struct Writer {
    tenant: Arc<Tenant>,
    person: String,
    entries: u64,
    _place: OwnedSemaphorePermit,
}

pub(super) async fn stream(
    tenant: Arc<Tenant>,
    request: DataRequest,
    place: OwnedSemaphorePermit,
) -> Result<Body> {
    let start = format!("{START}{}", opening(&tenant, &request).await?.into_string());
    let writer = Writer { tenant, person: request.person, entries: 0, _place: place };
    let parts = stream::try_unfold(
        (writer, Some(Part::Records(FeedPosition::default()))),
        async |(mut writer, part)| {
            let Some(part) = part else { return Ok::<_, Error>(None) };
            let (text, next) = writer.write(part).await?;
            Ok(Some((text.into_string(), (writer, next))))
        },
    );
    Ok(Body::from_stream(stream::iter([Ok(start)]).chain(parts)))
}

async fn opening(tenant: &Tenant, request: &DataRequest) -> Result<Markup> {
    let person = access::find_person(tenant, &request.person).await?;
    let accounts = store::accounts::spans_of(&mut tenant.begin().await?, &person.id).await?;
    Ok(html! {
        title { "All that is held about " (person.id) }
        h1 { "All that is held about " bdi { (person.id) } }
        p {
            "This is what the Countersign server of " b { (tenant.name) } " held at " (tenant.now()) ". Countersign records "
            "what AI agents do. It keeps no prompt, no answer, no command line and no file's content. All times are UTC. "
            "Open an entry to see each of its fields."
        }
        p {
            "Backups, earlier exports, what was sent to other systems, and workstations' own journals are not covered. "
            "Other people's records are left out, and so are the names of those who decided on this person's calls."
        }
        h2 { "The person" }
        pre { (format!("{:#}", serde_json::json!(person))) }
        h2 { "Their accounts" }
        ul {
            @for account in &accounts {
                li {
                    bdi { (account.span.account) } " on " bdi { (account.host_name) }
                    @if account.span.since.ms() > 0 { ", from " (account.span.since) }
                    @if let Some(until) = account.span.until { ", until " (until) }
                }
            }
            @if accounts.is_empty() { li { "None" } }
        }
        h2 { "What their agents and accounts did, oldest first" }
    })
}

impl Writer {
    async fn write(&mut self, part: Part) -> Result<(Markup, Option<Part>)> {
        let (tenant, person) = (&*self.tenant, &*self.person);
        let (entries, next): (Vec<_>, _) = match part {
            Part::Records(from) => {
                let page = feed::read_of_person(tenant, person, from, PAGE).await?;
                let entries = page.events.iter().map(|(view, event)| {
                    let mut record = event.to_json();
                    drop_other_approvers(
                        &mut record,
                        &[person, view.actor.local_account.as_deref().unwrap_or(person)],
                    );
                    entry(view.summary.occurred_at, &view.summary.sentence, &record)
                });
                (entries.collect(), if page.more { Part::Records(page.next) } else { Part::Decisions(None) })
            }
            Part::Decisions(below) => {
                let by_them = ForensicFilter { approver: Some(person.into()), ..ForensicFilter::default() };
                let (scope, page) =
                    (Scope { keys: tenant.row_keys(), only: None }, Page { below, most: PAGE as i64 });
                let found = store::search::actions(
                    &mut tenant.begin().await?,
                    scope,
                    &ActionFilter::default(),
                    &by_them,
                    page,
                )
                .await?;
                let of_others = found.iter().filter(|(_, item)| item.actor.person.as_deref() != Some(person));
                let entries = of_others.map(|(_, item)| {
                    html! { p { time { (item.occurred_at) } " " (item.action.name) ": " (item.authorization.decision) } }
                });
                let last = found.last().filter(|_| found.len() == PAGE);
                (
                    entries.collect(),
                    last.map_or(Part::History(None), |(place, _)| Part::Decisions(Some(*place))),
                )
            }
            Part::History(below) => {
                let (items, next) =
                    service_log::history(tenant, &HistoryFilter::default(), below, PAGE).await?;
                let names_them = |item: &&HistoryItem| {
                    item.by.as_deref() == Some(person) || item.facts.values().any(|fact| fact == person)
                };
                let entries = items.iter().filter(names_them).map(|item| {
                    let by = item.by.as_ref().map(|name| format!(", by {name}")).unwrap_or_default();
                    entry(
                        item.at,
                        &format!("{}{by}", item.kind.replace(['_', '.'], " ")),
                        &serde_json::json!(item),
                    )
                });
                (entries.collect(), next.map_or(Part::End, |below| Part::History(Some(below))))
            }
            Part::End => {
                return Ok((
                    html! { h2 { "End of the file" } p { "It lists " (counted(self.entries, "item")) "." } },
                    None,
                ));
            }
        };
        self.entries += entries.len() as u64;
        let text = html! {
            @for entry in entries { (entry) }
            @match next {
                Part::Decisions(None) => h2 { "Other people's calls that they decided, newest first" },
                Part::History(None) => h2 { "What they did on the server, and what was done there about them, newest first" },
                _ => {}
            }
        };
        Ok((text, Some(next)))
    }
}

fn entry(at: Time, sentence: &str, fields: &Value) -> Markup {
    html! { details { summary { time { (at) } " " (sentence) } pre { (format!("{fields:#}")) } } "\n" }
}

/// Who decided is for investigators alone.
fn drop_other_approvers(value: &mut Value, own_names: &[&str]) {
    if let Value::Object(fields) = value {
        fields.retain(|name, field| name != "approver" || own_names.iter().any(|own| field == own));
        fields.values_mut().for_each(|field| drop_other_approvers(field, own_names));
    }
}
