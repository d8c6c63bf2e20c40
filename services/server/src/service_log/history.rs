//! The service chain, for people: who did what on the server, and why.

use countersign_api::HistoryItem;
use countersign_proof::seal::{self, Opener};
use countersign_record::{Id, Time, schema::Act};
use countersign_store as store;
use serde_json::{Map, Value};

use crate::{error::Result, log, tenant::Tenant};

/// There is no index on what is sealed, so a page ends after this many records even if it is not full.
const MAX_OPENED: u64 = 5000;

#[derive(Default)]
pub(crate) struct HistoryFilter {
    pub by: Option<String>,
    pub kind: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Newest first, from below the record `below`. Also gives the `below` of the next page, if there is one.
pub(crate) async fn history(
    tenant: &Tenant,
    filter: &HistoryFilter,
    below: Option<u64>,
    most: usize,
) -> Result<(Vec<HistoryItem>, Option<u64>)> {
    let (mut transaction, mut opener, mut items) = (tenant.begin().await?, tenant.opener(), Vec::new());
    let first_too_late = match filter.until.filter(|_| below.is_none()) {
        Some(until) => store::leaves::first_service_record_at(&mut transaction, until).await?,
        None => None,
    };
    let start =
        below.or(first_too_late).unwrap_or(store::chains::service(&mut transaction).await?.tip.sequence + 1);
    let mut below = start;
    loop {
        let page = log::batches_until(tenant, &mut transaction, Id::SERVICE, below.saturating_sub(1)).await?;
        let Some(oldest) = page.last().map(|batch| batch.first_sequence) else { return Ok((items, None)) };
        for batch in &page {
            for sequence in (batch.first_sequence..below.min(batch.last_sequence + 1)).rev() {
                if filter.since.is_some_and(|since| batch.time < since) {
                    return Ok((items, None));
                }
                if items.len() == most || start - sequence > MAX_OPENED {
                    return Ok((items, Some(sequence + 1)));
                }
                let json =
                    batch.record(sequence).and_then(|record| open(tenant, &mut opener, sequence, record));
                items.extend(Some(item(sequence, batch.time, json)).filter(|item| filter.takes(item)));
            }
        }
        below = oldest;
        tokio::task::yield_now().await;
    }
}

impl HistoryFilter {
    fn takes(&self, item: &HistoryItem) -> bool {
        self.until.is_none_or(|until| item.at < until)
            && (self.by.is_none() || self.by == item.by)
            && self.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&item.kind))
    }
}

fn open(tenant: &Tenant, opener: &mut Opener, sequence: u64, record: &[u8]) -> Option<Value> {
    match seal::read_clear(record) {
        Some(notice) => Some(notice.ok()?.to_json()),
        None => Some(opener.open::<Act>(super::place(tenant, sequence), record).ok()?.to_json()),
    }
}

fn item(id: u64, at: Time, record: Option<Value>) -> HistoryItem {
    let record = record.unwrap_or_default();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let kind = record.as_object().and_then(|fields| {
        fields.iter().find_map(|(name, it)| Some((name.clone(), it.as_object()?.clone())))
    });
    let (mut kind, mut facts) = kind.unwrap_or(("damaged".into(), Map::new()));
    if kind == "retention"
        && let Some((name, Value::Object(inner))) = facts.clone().into_iter().next()
    {
        (kind, facts) = (name, inner);
        // Signed notes, which only a verifier can judge.
        facts.shift_remove("ages");
    }
    if kind == "operation" {
        kind = facts.shift_remove("name").as_ref().and_then(text).unwrap_or(kind);
    }
    // These are long, and the routes of rules and contracts show them.
    facts.retain(|name, _| {
        !matches!((&*kind, name.as_str()), ("rules_written", "rules") | ("contract_published", "text"))
    });
    // A program's digest is forensic, and not every reader of the history is an investigator.
    facts.retain(|name, _| !matches!(name.as_str(), "executable_digest" | "script_digest"));
    // Kept only so that a restore can replay the act.
    facts.retain(|name, _| !name.contains("secret"));
    HistoryItem { id, at, kind, by: text(&record["by"]), reason: text(&record["reason"]), facts }
}
