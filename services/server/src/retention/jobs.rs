//! Deletes what is left of a CI job once its records have expired: its last head, its declaration, its rows and its
//! files in the mirror. A job that the service chain names stays declared for good, like a workstation.

use std::collections::{BTreeSet, HashSet};

use countersign_proof::{checkpoint::VerifiedCheckpoint, head::Leaf};
use countersign_record::{
    Id,
    schema::{EnrollmentSpent, act},
};
use countersign_store::{self as store, leaves::JobLeaf};

use super::{deletion_rules::Expiry, rules};
use crate::{
    error::Result,
    log::{self, State},
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

/// Ingestion waits for one step at most.
const STEP_JOBS: usize = 32;

/// It follows the certificate's sweep.
pub(super) async fn delete_expired(
    tenant: &Tenant,
    certificate: Expiry,
    checkpoint: &VerifiedCheckpoint,
) -> Result<()> {
    let rules = rules(tenant, &mut tenant.begin().await?).await?;
    let holds = rules.covers(certificate.certified.min(tenant.now()), None);
    let due = Vec::from_iter(rules.jobs.due(certificate.before, &holds));
    for token in BTreeSet::from_iter(due.iter().filter_map(|(_, job)| rules.jobs.uncounted_token(job))) {
        count_uses(tenant, token).await?;
    }
    for some in due.chunks(STEP_JOBS) {
        // The files go first, since nothing would lead to them once the rows are gone.
        for (host, job) in some {
            if let Err(error) = tenant.shared.mirror.delete_job(tenant.id, *host, &job.records).await {
                tracing::warn!(tenant = %tenant.id, "the files of an expired CI job stay in the mirror: {error}");
            }
        }
        step(tenant, Vec::from_iter(some.iter().map(|(host, _)| *host)), certificate, checkpoint).await?;
    }
    Ok(())
}

/// With its jobs gone, nothing else would say how often the token has been used.
async fn count_uses(tenant: &Tenant, token: Id) -> Result<()> {
    let mut append = service_log::begin(tenant).await?;
    let uses_left = rules(tenant, &mut append.transaction).await?.jobs.uses_left(token);
    let spent = act::Kind::EnrollmentSpent(EnrollmentSpent { id: token.to_vec(), uses_left });
    service_log::write(&mut append, [Entry::act(SERVER, spent)]).await?;
    service_log::commit(append).await
}

async fn step(
    tenant: &Tenant,
    hosts: Vec<Id>,
    certificate: Expiry,
    checkpoint: &VerifiedCheckpoint,
) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    State::lock(tenant, &mut transaction).await?;
    let rules = rules(tenant, &mut transaction).await?;
    let holds = rules.covers(certificate.certified.min(tenant.now()), None);
    // The leaves on either side of a hold show a verifier that nothing is missing within it.
    let mut borders = HashSet::new();
    for hold in holds.iter().filter(|hold| hold.hosts.is_none()) {
        for time in [hold.since, hold.until] {
            borders.extend(
                store::leaves::around(&mut transaction, time, checkpoint.size).await?.into_iter().flatten(),
            );
        }
    }
    let mut jobs = Vec::new();
    for host in hosts {
        if let Some(job) = rules.jobs.get(host).filter(|job| job.is_due(host, certificate.before, &holds)) {
            jobs.push((host, store::leaves::of_job(&mut transaction, host, &job.records).await?));
        }
    }
    let stored =
        jobs.iter().flat_map(|(_, leaves)| leaves).map(|leaf| (leaf.batch.index, &leaf.batch.leaf[..]));
    let proved = log::included(&mut transaction, checkpoint, stored.collect()).await?;
    let may_go = |leaf: &JobLeaf| {
        proved.contains(&leaf.batch.index)
            && Leaf::parse(&leaf.batch.leaf).is_ok_and(|signed| signed.time < certificate.before)
            && (leaf.batch.chain == Id::JOBS || leaf.kept.unwrap_or(0) == 0)
    };
    jobs.retain(|(_, leaves)| leaves.iter().all(may_go));
    let leaves = || jobs.iter().flat_map(|(_, leaves)| leaves);
    let unneeded = leaves().filter(|leaf| !leaf.is_pinned && !borders.contains(&leaf.batch.index));
    let (packs, gone) = (
        Vec::from_iter(leaves().map(|leaf| leaf.batch.index)),
        Vec::from_iter(unneeded.map(|leaf| leaf.batch.index)),
    );
    store::leaves::delete(&mut transaction, &packs, &gone).await?;
    store::hosts::delete_jobs(&mut transaction, &Vec::from_iter(jobs.iter().map(|(host, _)| *host))).await?;
    Ok(transaction.commit().await?)
}
