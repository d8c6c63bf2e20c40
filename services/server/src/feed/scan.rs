//! Opens the hosts' records from a place in the log on.

use std::collections::HashMap;

use countersign_api::{ActionId, EventView};
use countersign_proof::{pack::Entry, seal};
use countersign_record::{Checked, Id, schema::Event};
use countersign_store::{self as store, Transaction, leaves::StoredBatch};

use super::{FeedPosition, Page, Selection, Start, view::Writer};
use crate::{
    error::Result,
    log::{self, State},
    tenant::Tenant,
};

/// There is no index on what is sealed, so a page ends after this many records even if it is not full.
const MAX_OPENED: usize = 2048;

/// With `only`, gives just the events of the accounts that map to that person.
pub(super) async fn scan(
    tenant: &Tenant,
    only: Option<&str>,
    selection: &Selection,
) -> Result<Page<(EventView, Checked<Event>)>> {
    log::check_deletions_are_replayed(tenant)?;
    let mut transaction = tenant.begin().await?;
    let state = State::read(tenant, &mut transaction).await?;
    let end = FeedPosition { generation: state.generation, leaf: state.frontier.size(), sequence: 0 };
    let mut place = match selection.start {
        Start::At(place) => place.carried_over(&mut transaction, &state).await?,
        Start::Since(time) => {
            FeedPosition { leaf: store::leaves::first_at(&mut transaction, time, end.leaf).await?, ..end }
        }
        Start::Now => end,
    };

    let person = only.or(selection.filter.actions.actor.person.as_deref());
    let (mut opener, mut opened, mut events) = (tenant.opener(), 0, Vec::new());
    while place.leaf < end.leaf {
        let (leaves, most) = (place.leaf..end.leaf, selection.most.clamp(32, 512) as i32);
        let batches = log::batches_of_hosts(tenant, &mut transaction, leaves, person, most).await?;
        let Some(last) = batches.last().map(|batch| batch.index) else { break };
        let writers = writers(&mut transaction, &batches).await?;
        for batch in &batches {
            let Some(writer) = writers.get(&batch.chain) else { continue };
            let first = if batch.index == place.leaf { place.sequence } else { 0 };
            for (sequence, entry) in batch.entries().filter(|(sequence, _)| *sequence >= first) {
                let next = FeedPosition { leaf: batch.index, sequence, ..end };
                if opened == MAX_OPENED {
                    return Ok(Page { events, next, more: true });
                }
                opened += 1;
                let Entry::Present(record) = entry else { continue };
                let sealed_at = seal::RecordPosition { tenant: tenant.id, host: writer.host, sequence };
                // One damaged record must not end the feed. Verification reports it.
                let Ok(event) = opener.open::<Event>(sealed_at, record) else { continue };
                let id = ActionId { chain: batch.chain, sequence: sequence.cast_signed() };
                let view = super::view::of(id, batch.time, writer, &event);
                let is_visible = only.is_none() || only == view.actor.person.as_deref();
                if is_visible && selection.filter.takes(tenant, &writer.labels, &view, &event) {
                    if events.len() == selection.most {
                        return Ok(Page { events, next, more: true });
                    }
                    events.push((view, event));
                }
            }
            tokio::task::yield_now().await;
        }
        place = FeedPosition { leaf: last + 1, ..end };
    }
    Ok(Page { events, next: end, more: false })
}

/// By chain.
async fn writers(transaction: &mut Transaction, batches: &[StoredBatch]) -> Result<HashMap<Id, Writer>> {
    let rows =
        store::chains::writers(transaction, &Vec::from_iter(batches.iter().map(|batch| batch.chain))).await?;
    let spans =
        store::accounts::spans_on(transaction, &Vec::from_iter(rows.iter().map(|(_, host, ..)| *host)))
            .await?;
    let writer = |(chain, host, name, labels)| {
        let spans = spans.iter().filter(|span| span.host == host).cloned().collect();
        (chain, Writer { host, name, labels, spans })
    };
    Ok(rows.into_iter().map(writer).collect())
}
