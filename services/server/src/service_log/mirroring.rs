//! Keeps the mirror up to date and whole.
//!
//! The database notes how far the mirror has got, but the mirror may have been another one then, as when its disk
//! was not mounted. So nothing is written before what precedes it has been seen there.

use std::{sync::Arc, time::Duration};

use countersign_api::FindingKind;
use countersign_record::Id;
use countersign_store::{self as store, findings::Finding, leaves::StoredBatch};
use serde_json::json;

use super::{compare_with_mirror, jobs, place, revoked, write_batch};
use crate::{
    error::{Error, Result},
    findings, log,
    tenant::Tenant,
};

/// The least time between two writes of a checkpoint.
const PACE: Duration = Duration::from_millis(500);

/// Writes every committed service record that the mirror may lack, in order.
pub(crate) async fn mirror_service_chain(tenant: &Tenant) -> Result<()> {
    loop {
        let mirrored = mirrored_sequence(tenant).await?;
        let mut batches = page_from(tenant, mirrored.max(1), 64).await?;
        let more = batches.len() > 2;
        if batches.first().is_some_and(|it| it.last_sequence <= mirrored)
            && !tenant.shared.mirror.has_service(place(tenant, batches.remove(0).first_sequence)).await?
        {
            mend_mirror(tenant).await?;
        }
        let Some(last) = batches.last().map(|batch| batch.last_sequence) else { return Ok(()) };
        for batch in batches {
            write_batch(tenant, batch, None).await?;
        }
        let mut transaction = tenant.begin().await?;
        store::logs::note_mirrored(&mut transaction, last).await?;
        transaction.commit().await?;
        if !more {
            return Ok(());
        }
    }
}

/// Writes again all that the mirror should have and lacks. If there is any, that is a finding, and this is true.
pub(crate) async fn mend_mirror(tenant: &Tenant) -> Result<bool> {
    let mirror = &tenant.shared.mirror;
    mirror.check_presence(tenant.id).await?;
    let mirrored = mirrored_sequence(tenant).await?;
    let expected = store::leaves::service_starts(&mut tenant.begin().await?, Id::SERVICE, mirrored).await?;
    let present = mirror.service_after(place(tenant, 0)).await?;
    let missing: Vec<_> = expected.into_iter().filter(|it| !present.contains(it)).collect();
    if let (Some(first), Some(last)) = (missing.first(), missing.last()) {
        let detail = match present.is_empty() {
            true => "the mirror is empty, and is filled again from the database; if its disk is not mounted, mount it".into(),
            false => format!("the mirror lacked service records from {first} to {last}, which are written again"),
        };
        tracing::warn!(tenant = %tenant.id, "{detail}; see the server's page /manual/backup.md");
        let (kind, about) = (FindingKind::DamagedMirror, format!("service {first}"));
        let evidence = json!({ "first_sequence": first, "last_sequence": last, "files": missing.len() });
        findings::raise(tenant, Finding { kind, about, host: None, detail, evidence }).await?;
    }
    mirror.keep_keyring(&tenant.shared.keys.ring().stored).await?;
    revoked::mirror_missing_revocations(tenant).await?;
    for sequence in &missing {
        for batch in page_from(tenant, *sequence, 1).await? {
            write_batch(tenant, batch, None).await?;
        }
    }
    jobs::mirror_missing_jobs(tenant).await?;
    Ok(!missing.is_empty())
}

/// Also catches up on service records whose writer died before it could mirror them.
pub(crate) async fn mirror_checkpoints(tenant: Arc<Tenant>) {
    if let Err(error) = mend_mirror(&tenant).await {
        tracing::warn!(tenant = %tenant.id, "cannot tell whether the mirror is whole: {error}");
    }
    let (mut mirrored, mut failing) = (None, false);
    loop {
        let checkpoint = log::signer(&tenant).published(|it| Some(*it) != mirrored).await;
        match mirror_checkpoint(&tenant, checkpoint.note()).await {
            Ok(()) => (mirrored, failing) = (Some(*checkpoint), false),
            Err(_) if failing => {}
            Err(error) => {
                failing = true;
                tracing::warn!(tenant = %tenant.id, "cannot mirror a checkpoint: {error}");
            }
        }
        tokio::time::sleep(PACE).await;
    }
}

/// For a server that stops: a restore must not depend on a gateway to show what it has lost.
pub(crate) async fn mirror_last_checkpoint(tenant: &Tenant) {
    let write = async {
        // The database may have been restored already, and the mirror is then the evidence.
        compare_with_mirror(tenant).await?;
        mirror_checkpoint(tenant, log::checkpoint(tenant).await?.note()).await
    };
    match write.await {
        Ok(()) | Err(Error::Halted) => {}
        Err(error) => tracing::warn!(tenant = %tenant.id, "cannot mirror the last checkpoint: {error}"),
    }
}

async fn mirror_checkpoint(tenant: &Tenant, note: &str) -> Result<()> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    mirror_service_chain(tenant).await?;
    jobs::mirror_jobs(tenant).await?;
    tenant.shared.mirror.set_checkpoint(tenant.id, note).await
}

async fn mirrored_sequence(tenant: &Tenant) -> Result<u64> {
    Ok(store::logs::mirrored_sequence(&mut tenant.begin().await?).await?)
}

async fn page_from(tenant: &Tenant, sequence: u64, most: i32) -> Result<Vec<StoredBatch>> {
    log::batches_of_chain(tenant, &mut tenant.begin().await?, Id::SERVICE, sequence, most).await
}
