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
    let check = Check::new(&tenant, "the verification of new records");
    check.repeat(|| verify_new(&tenant, &check)).await;
}

pub(crate) async fn keep_verifying_all(tenant: Arc<Tenant>) {
    let check = Check::new(&tenant, "the full verification");
    check.repeat(|| pass::go_on(&tenant, || check.has_worked())).await;
}

/// A verification that keeps failing is a finding.
struct Check<'a> {
    tenant: &'a Tenant,
    what: &'static str,
    failures: AtomicU32,
}

impl<'a> Check<'a> {
    fn new(tenant: &'a Tenant, what: &'static str) -> Check<'a> {
        Check { tenant, what, failures: AtomicU32::new(0) }
    }

    async fn repeat<F: Future<Output = Result<()>>>(&self, verify: impl Fn() -> F) {
        let tenant = self.tenant;
        jobs::repeat(tenant, self.what, tenant.shared.config.integrity.verify_new_every.0, || async {
            let error = match verify().await {
                Ok(()) | Err(Error::Halted) => return Ok(()),
                Err(error) => error,
            };
            verification::count_failure(tenant);
            if self.failures.fetch_add(1, Ordering::Relaxed) >= FAILURES_TOLERATED {
                _ = findings::raise(tenant, self.finding(&error.for_caller().1)).await;
            }
            Err(error)
        })
        .await;
    }

    /// That another replica is at it does not show that it works.
    async fn has_worked(&self) -> Result<()> {
        self.failures.store(0, Ordering::Relaxed);
        findings::withdraw(self.tenant, self.finding("")).await
    }

    fn finding(&self, cause: &str) -> Finding {
        let what = self.what;
        Finding {
            kind: FindingKind::VerificationFailed,
            about: what.into(),
            host: None,
            detail: format!(
                "{what} keeps failing, so tampering could go unnoticed; the server's log has the cause"
            ),
            evidence: json!({ "cause": cause }),
        }
    }
}

async fn verify_new(tenant: &Arc<Tenant>, check: &Check<'_>) -> Result<()> {
    let size = log::checkpoint(tenant).await?.size;
    let verified = store::logs::read(&mut tenant.begin().await?).await?.verified_size;
    if verified == size {
        return Ok(());
    }
    let _place = tenant.shared.state::<SnapshotPermits>().checks.acquire().await;
    let mut selection = Selection::whole_log(tenant, Anchor::Newest).await?;
    // A mark beyond the log's end is false, and would spare new records their check.
    let size = selection.checkpoint.size;
    selection.narrow_to(if verified > size { 0 } else { verified }..size);
    verification::conclude(tenant, &verification::verify_range(tenant, selection).await?).await?;
    check.has_worked().await
}
