//! Every event once, in commit order, read from the sealed records and not from search rows.
//!
//! A cursor is a place in the log. Leaves get their numbers under the log's lock, which is held
//! until they commit. So whoever sees leaf `n` sees all before it, and nothing can appear behind a
//! cursor, as it could behind a time or a serial number.

mod filter;
mod forensic;
mod ocsf;
mod position;
mod scan;
mod severity;
mod view;

use countersign_api::{EventView, ForensicEvent};
use countersign_record::{Checked, schema::Event};
use countersign_store::search::ForensicFilter;
pub(crate) use filter::{Filter, KINDS};
pub(crate) use ocsf::{OcsfVersion, alert_to_ocsf, finding_to_ocsf, to_ocsf};
pub(crate) use position::{FeedPosition, Start};
pub(crate) use severity::severity;

use crate::{
    access::{Caller, ForensicReason, Viewer},
    error::Result,
    search::{Wanted, open_records},
    tenant::Tenant,
};

pub(crate) struct Selection {
    pub start: Start,
    pub filter: Filter,
    pub most: usize,
}

pub(crate) struct Page<T> {
    pub events: Vec<T>,
    pub next: FeedPosition,
    /// The page ended before the log did.
    pub more: bool,
}

pub(crate) async fn read(viewer: &Viewer, selection: &Selection) -> Result<Page<EventView>> {
    operational(viewer.tenant(), viewer.only(), selection).await
}

/// For a collector, which the server's operator has named and which stands in the service chain.
pub(crate) async fn read_for_export(
    tenant: &Tenant,
    from: FeedPosition,
    most: usize,
) -> Result<Page<EventView>> {
    operational(tenant, None, &Selection { start: Start::At(from), filter: Filter::default(), most }).await
}

/// For the file of all that is held about a person, whose read is in the service chain.
pub(crate) async fn read_of_person(
    tenant: &Tenant,
    person: &str,
    from: FeedPosition,
    most: usize,
) -> Result<Page<(EventView, Checked<Event>)>> {
    scan::scan(tenant, Some(person), &Selection { start: Start::At(from), filter: Filter::default(), most })
        .await
}

/// The service chain keeps each read for ever, so a poll that meets no event is not recorded.
/// Nothing forensic, not even a filter's verdict, is looked at before the read is.
pub(crate) async fn read_forensic(
    caller: &Caller,
    forensic_reason: ForensicReason,
    selection: &Selection,
    forensic: &ForensicFilter,
) -> Result<Page<ForensicEvent>> {
    let viewer = caller.viewer()?;
    let Page { events: mut found, next, more } =
        scan::scan(viewer.tenant(), viewer.only(), selection).await?;
    let mut events = Vec::new();
    if !found.is_empty() {
        let investigator = caller.investigate(forensic_reason).await?;
        found.retain(|(_, event)| filter::forensic_takes(viewer.tenant(), forensic, event));
        let wanted = found.iter().map(|(EventView { actor, summary, .. }, _)| Wanted {
            host: actor.host_id,
            chain: summary.id.chain,
            sequence: summary.id.sequence.unsigned_abs(),
        });
        let records = open_records(&investigator, &wanted.collect::<Vec<_>>()).await?;
        for ((view, event), record) in found.into_iter().zip(records) {
            events.extend(record.map(|(_, integrity)| forensic::view(view, &event, integrity)));
        }
    }
    Ok(Page { events, next, more })
}

async fn operational(tenant: &Tenant, only: Option<&str>, selection: &Selection) -> Result<Page<EventView>> {
    let Page { events, next, more } = scan::scan(tenant, only, selection).await?;
    Ok(Page { events: events.into_iter().map(|(view, _)| view).collect(), next, more })
}
