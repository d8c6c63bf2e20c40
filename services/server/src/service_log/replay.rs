//! Appends the service records that only the mirror has.

use countersign_proof::head::SignedHead;

use countersign_record::Id;

use super::{jobs, place, signed};
use crate::{
    error::{Error, Result},
    log::Append,
    mirror,
};

/// Trusts the mirror no further than the log's own signature on what it holds.
pub(crate) async fn replay(append: &mut Append<'_>) -> Result<u64> {
    let tenant = append.tenant;
    let start = super::tip(append).await?;
    tenant.learn_keys(&mut append.transaction).await?;
    let (mut tip, mut lost_jobs) = (start, jobs::lost(append).await?);
    while let Some(batch) = tenant.shared.mirror.service(place(tenant, tip.sequence + 1)).await? {
        jobs::replay(append, &mut lost_jobs, tip.sequence + 1).await?;
        let damaged = || mirror::damaged_service(place(tenant, tip.sequence + 1));
        let head = SignedHead::parse(&batch.head).map_err(|_| damaged())?;
        for (sequence, record) in
            signed::follow(tenant, Id::SERVICE, tip, &head, &batch.pack).ok_or_else(damaged)?
        {
            // What an erasure took is counted by the act that follows it.
            super::apply(append, place(tenant, sequence), record).await?;
        }
        append.push(head, tip.sequence + 1, batch.pack, false);
        tip = head.claimed().tip;
    }
    jobs::replay(append, &mut lost_jobs, u64::MAX).await?;
    if !tenant.shared.mirror.service_after(place(tenant, tip.sequence)).await?.is_empty() {
        let missing = mirror::damaged_service(place(tenant, tip.sequence + 1));
        tracing::error!(tenant = %tenant.id, "{missing}");
        return Err(Error::Conflict(
            "the mirror lacks a service record and has later ones; put back the file that the server's log names",
        ));
    }
    Ok(tip.sequence - start.sequence)
}
