//! The checks that run by themselves. Each has a loop of its own, so that a long one delays no other.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use countersign_api::FindingKind;
use countersign_store::{self as store, findings::Finding};
use serde_json::json;

use super::{
    Anchor, Selection, pass, permits::SnapshotPermits, recording::record_findings, silence, verification,
};
use crate::{
    delivery,
    error::{Error, Result},
    findings, fleet, log,
    tenant::{Tenant, jobs},
};

/// Fewer failures in a row may be only a restart of the database.
const FAILURES_TOLERATED: u32 = 2;

/// Looks for hosts, collectors and webhooks that have gone quiet.
pub(crate) async fn watch_for_silence(tenant: Arc<Tenant>) {
    let (tenant, mut steady) = (&*tenant, silence::SteadyTime::new(&tenant));
    jobs::repeat(tenant, "the look for silence", tenant.shared.config.integrity.verify_new_every.0, || {
        let now = steady.now();
        async move {
            let (silent, vanished) =
                (silence::report(tenant, now).await, fleet::retire_vanished(tenant, now).await);
            let failing = delivery::report_failing(tenant).await;
            record_findings(tenant).await.and(silent).and(vanished).and(failing)
        }
    })
    .await;
}

pub(crate) async fn keep_verifying_new(tenant: Arc<Tenant>) {
    keep_verifying(&tenant, "the verification of new records", || verify_new(&tenant)).await;
}

pub(crate) async fn keep_verifying_all(tenant: Arc<Tenant>) {
    keep_verifying(&tenant, "the full verification", || pass::go_on(&tenant)).await;
}

/// `verify` tells whether there was anything to do. A verification that keeps failing is a finding.
async fn keep_verifying<F: Future<Output = Result<bool>>>(
    tenant: &Tenant,
    what: &str,
    verify: impl Fn() -> F,
) {
    let failures = AtomicU32::new(0);
    let finding = |cause: &str| Finding {
        kind: FindingKind::VerificationFailed,
        about: what.into(),
        host: None,
        detail: format!(
            "{what} keeps failing, so tampering could go unnoticed; the server's log has the cause"
        ),
        evidence: json!({ "cause": cause }),
    };
    jobs::repeat(tenant, what, tenant.shared.config.integrity.verify_new_every.0, || async {
        match verify().await {
            Ok(false) | Err(Error::Halted) => Ok(()),
            Ok(true) => {
                failures.store(0, Ordering::Relaxed);
                findings::withdraw(tenant, finding("")).await
            }
            Err(error) => {
                verification::count_failure(tenant);
                if failures.fetch_add(1, Ordering::Relaxed) >= FAILURES_TOLERATED {
                    _ = findings::raise(tenant, finding(&error.for_caller().1)).await;
                }
                Err(error)
            }
        }
    })
    .await;
}

async fn verify_new(tenant: &Arc<Tenant>) -> Result<bool> {
    let size = log::checkpoint(tenant).await?.size;
    let verified = store::logs::read(&mut tenant.begin().await?).await?.verified_size;
    if verified == size {
        return Ok(false);
    }
    let _place = tenant.shared.state::<SnapshotPermits>().checks.acquire().await;
    let mut selection = Selection::whole_log(tenant, Anchor::Newest).await?;
    // A mark beyond the log's end is false, and would spare new records their check.
    let size = selection.checkpoint.size;
    selection.narrow_to(if verified > size { 0 } else { verified }..size);
    verification::conclude(tenant, &verification::verify_range(tenant, selection).await?).await.map(|()| true)
}
