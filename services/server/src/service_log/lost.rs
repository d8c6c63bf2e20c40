//! The service records that only the mirror has, between a restore and the next generation.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
};

use countersign_proof::pack;
use countersign_store::{self as store, effects::Record};
use tokio::sync::Mutex;

use crate::{
    error::{Error, Result},
    log,
    tenant::Tenant,
};

/// They can only take access away, so their signatures are left for the replay to check.
#[derive(Default)]
pub(crate) struct LostRecords {
    files: BTreeSet<u64>,
    pub records: Vec<Record>,
    /// Some are missing from the mirror too, and could say anything.
    pub has_gaps: bool,
}

/// Every request of a halted tenant asks for them.
type LostRecordsCache = Mutex<Arc<LostRecords>>;

pub(crate) async fn lost_records(tenant: &Tenant) -> Result<Arc<LostRecords>> {
    let (mirror, mut cached) = (&tenant.shared.mirror, tenant.state::<LostRecordsCache>().lock().await);
    let mut transaction = tenant.begin().await?;
    let mut next = store::chains::service(&mut transaction).await?.tip.sequence + 1;
    tenant.learn_keys(&mut transaction).await?;
    drop(transaction);
    let files = mirror.service_after(super::place(tenant, next - 1)).await?;
    if files == cached.files && !cached.has_gaps {
        return Ok(cached.clone());
    }
    let (mut opener, mut records, mut has_gaps) = (tenant.opener(), Vec::new(), false);
    for &first in &files {
        has_gaps |= std::mem::replace(&mut next, first) != first;
        let batch = match mirror.service(super::place(tenant, first)).await {
            Err(Error::DamagedMirror(_)) => None,
            read => read?,
        };
        has_gaps |= batch.is_none();
        for entry in batch.iter().flat_map(|it| pack::entries(&it.pack)) {
            let record = match entry {
                Ok(pack::Entry::Present(record)) => {
                    super::signed::open(&mut opener, super::place(tenant, next), record).ok()
                }
                _ => None,
            };
            has_gaps |= record.is_none();
            records.extend(record);
            next += 1;
        }
    }
    *cached = Arc::new(LostRecords { files, records, has_gaps });
    Ok(cached.clone())
}

/// Closes a halted tenant's views if the mirror may hold a deletion that the database lacks.
pub(crate) async fn look_for_lost_deletions(tenant: &Tenant) -> Result<()> {
    let is_unswept = store::expiries::unswept(&mut tenant.begin().await?).await?.is_some();
    let lost = lost_records(tenant).await?;
    let deletes = lost.records.iter().any(super::deletes);
    log::signer(tenant)
        .shows_deleted_records
        .store(is_unswept || lost.has_gaps || deletes, Ordering::Relaxed);
    Ok(())
}

impl LostRecords {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}
