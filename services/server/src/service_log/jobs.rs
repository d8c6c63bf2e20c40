//! The job chain: the server's records of CI jobs joining and leaving. Unlike the service chain's, they expire.

use countersign_proof::{chain::Tip, head::SignedHead, seal::RecordPosition};
use countersign_record::Id;
use countersign_store::{self as store, leaves::StoredBatch};

use super::{Entry, comparison, signed, write_batch};
use crate::{
    error::Result,
    log::{self, Append},
    mirror::{self, ServiceBatch},
    tenant::Tenant,
};

/// Locks the log, as [`super::begin`] does.
pub(crate) async fn begin_job(tenant: &Tenant) -> Result<Append<'_>> {
    comparison::check_chain(tenant, Id::JOBS).await?;
    super::begin(tenant).await
}

/// Appends the entries under one head, and applies them.
pub(crate) async fn write_job(append: &mut Append<'_>, entries: [Entry; 2]) -> Result<()> {
    let (last, _) = store::logs::job_sequences(&mut append.transaction).await?;
    store::logs::note_job_records(&mut append.transaction, last + entries.len() as u64).await?;
    super::write_after(append, Id::JOBS, Tip::of_jobs(append.tenant.id, last), entries.into()).await.map(drop)
}

/// Writes every committed record that the mirror may lack.
pub(crate) async fn mirror_jobs(tenant: &Tenant) -> Result<()> {
    loop {
        let (last, mirrored) = store::logs::job_sequences(&mut tenant.begin().await?).await?;
        if mirrored == last {
            return Ok(());
        }
        let page = page_from(tenant, mirrored + 1, 64).await?;
        let reached = page.last().map_or(last, |batch| batch.last_sequence);
        for batch in page {
            mirror(tenant, batch).await?;
        }
        let mut transaction = tenant.begin().await?;
        store::logs::note_jobs_mirrored(&mut transaction, reached).await?;
        transaction.commit().await?;
    }
}

pub(super) async fn mirror_missing_jobs(tenant: &Tenant) -> Result<()> {
    let (_, mirrored) = store::logs::job_sequences(&mut tenant.begin().await?).await?;
    let present = tenant.shared.mirror.service_after(place(tenant, 0)).await?;
    let expected = store::leaves::service_starts(&mut tenant.begin().await?, Id::JOBS, mirrored).await?;
    let expired_size = store::logs::read(&mut tenant.begin().await?).await?.expired_size;
    for sequence in expected.into_iter().filter(|sequence| !present.contains(sequence)) {
        // Expiry may be deleting an old job's files at this moment.
        for batch in
            page_from(tenant, sequence, 1).await?.into_iter().filter(|batch| batch.index >= expired_size)
        {
            mirror(tenant, batch).await?;
        }
    }
    Ok(())
}

/// The batches that only the mirror has, newest first, each with its first record.
pub(super) async fn lost(append: &mut Append<'_>) -> Result<Vec<(u64, ServiceBatch)>> {
    let (tenant, mut batches) = (append.tenant, Vec::new());
    let (last, _) = store::logs::job_sequences(&mut append.transaction).await?;
    for first in tenant.shared.mirror.service_after(place(tenant, last)).await?.into_iter().rev() {
        batches.extend(tenant.shared.mirror.service(place(tenant, first)).await?.map(|batch| (first, batch)));
    }
    Ok(batches)
}

/// Appends those of `lost` that came before the service record `next`.
pub(super) async fn replay(
    append: &mut Append<'_>,
    lost: &mut Vec<(u64, ServiceBatch)>,
    next: u64,
) -> Result<()> {
    let tenant = append.tenant;
    while let Some((first, batch)) = lost.pop_if(|(_, batch)| batch.after < Some(next)) {
        let damaged = || mirror::damaged_service(place(tenant, first));
        let head = SignedHead::parse(&batch.head).map_err(|_| damaged())?;
        let from = Tip::of_jobs(tenant.id, first.saturating_sub(1));
        for (sequence, record) in
            signed::follow(tenant, Id::JOBS, from, &head, &batch.pack).ok_or_else(damaged)?
        {
            super::apply(append, place(tenant, sequence), record).await?;
        }
        store::logs::note_job_records(&mut append.transaction, head.claimed().tip.sequence).await?;
        append.push(head, first, batch.pack, false);
    }
    Ok(())
}

async fn page_from(tenant: &Tenant, sequence: u64, most: i32) -> Result<Vec<StoredBatch>> {
    log::batches_of_chain(tenant, &mut tenant.begin().await?, Id::JOBS, sequence, most).await
}

async fn mirror(tenant: &Tenant, batch: StoredBatch) -> Result<()> {
    if batch.pack.is_empty() {
        return Ok(());
    }
    let after = store::leaves::service_record_before(&mut tenant.begin().await?, batch.index).await?;
    write_batch(tenant, batch, Some(after)).await
}

fn place(tenant: &Tenant, sequence: u64) -> RecordPosition {
    RecordPosition { tenant: tenant.id, host: Id::JOBS, sequence }
}
