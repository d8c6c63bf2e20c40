//! The scheduled full verification. It goes in steps, each with short transactions, and any replica may take the next.
//!
//! Its place is stored under a keyed digest. Whoever can write to the database could otherwise move it past their work.

use std::{sync::Arc, time::Duration};

use countersign_api::FindingKind;
use countersign_record::{Id, Time};
use countersign_store::{self as store, audit::search_rows::RowPlace};
use serde::{Deserialize, Serialize};

use super::{pass_steps, permits::SnapshotPermits};
use crate::{error::Result, log, service_log, tenant::Tenant};

/// A replica that has not ended its step by then has stopped.
const CLAIM_LASTS: Duration = Duration::from_secs(600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Pass {
    pub began: Time,
    /// Absent once it is complete.
    pub next: Option<Step>,
    /// How many leaves the log had when it began.
    pub size: u64,
    /// Each leaf counts once for its records, and once for their rows.
    pub leaves_read: u64,
    pub broken_chains: Vec<Id>,
    pub has_differing_rows: bool,
    last_complete: Option<Time>,
}

/// In their order. Each names where it goes on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Step {
    Leaves(u64),
    Tables,
    Rows(RowPlace),
    Counts(i64),
}

pub(crate) struct PassCoverage {
    /// When the last complete pass began. It checked all that the server had then.
    pub last_complete: Option<Time>,
    /// From 0 to 1, if a pass is under way.
    pub progress: Option<f64>,
}

impl Pass {
    fn digest(tenant: &Tenant, json: &str) -> String {
        hex::encode(tenant.keys.search.digest("verification pass", json.as_bytes()))
    }

    fn to_stored(&self, tenant: &Tenant) -> String {
        let json = serde_json::json!(self).to_string();
        format!("{} {json}", Pass::digest(tenant, &json))
    }

    fn from_stored(tenant: &Tenant, stored: Option<&str>) -> Option<Pass> {
        let (_, json) =
            stored?.split_once(' ').filter(|(digest, json)| *digest == Pass::digest(tenant, json))?;
        serde_json::from_str(json).ok()
    }
}

pub(crate) async fn pass_coverage(tenant: &Tenant) -> Result<PassCoverage> {
    let (stored, _) = store::logs::pass(&mut tenant.begin().await?).await?;
    let pass = Pass::from_stored(tenant, stored.as_deref()).unwrap_or_default();
    let progress = pass.next.map(|_| (pass.leaves_read as f64 / (2 * pass.size.max(1)) as f64).min(0.99));
    Ok(PassCoverage { last_complete: pass.last_complete, progress })
}

/// Takes steps until no pass is due, or another replica is at it. A pass can take days, and so can the wait for the next.
/// So `is_well` is told of each step, and also when none is due.
pub(super) async fn go_on<F: Future<Output = Result<()>>>(
    tenant: &Arc<Tenant>,
    is_well: impl Fn() -> F,
) -> Result<()> {
    let permits = tenant.shared.state::<SnapshotPermits>();
    while due(tenant).await?.is_some() {
        let _turn = permits.pass.lock().await;
        let place = permits.audits.acquire().await;
        let began = tokio::time::Instant::now();
        let Some(was_full) = take_step(tenant).await? else { return Ok(()) };
        drop(place);
        is_well().await?;
        // A small log's whole pass is not worth a rest.
        if was_full {
            let share = u32::from(tenant.shared.config.integrity.verify_share.get().min(100));
            tokio::time::sleep(began.elapsed() * (100 - share) / share).await;
        }
    }
    is_well().await
}

/// The pass to go on with, and its place as it is stored.
async fn due(tenant: &Tenant) -> Result<Option<(Pass, Option<String>)>> {
    let size = log::checkpoint(tenant).await?.size;
    let (stored, last_began) = store::logs::pass(&mut tenant.begin().await?).await?;
    let (now, every) = (tenant.now(), tenant.shared.config.integrity.verify_all_every.0);
    let known = Pass::from_stored(tenant, stored.as_deref());
    // A time far ahead is false, and so is a place that does not match its digest.
    let is_recent = |began: Time| now - every < began && began <= now + every;
    let pass = match known {
        Some(pass) if pass.next.is_some() => pass,
        Some(pass) if is_recent(pass.began) => return Ok(None),
        None if stored.is_none() && is_recent(last_began) => return Ok(None),
        _ => {
            let last_complete = known.and_then(|pass| pass.last_complete);
            Pass { began: now, next: Some(Step::Leaves(0)), size, last_complete, ..Pass::default() }
        }
    };
    Ok(Some((pass, stored)))
}

/// Gives whether the step had all the work that one may have. `None` if it took no step.
async fn take_step(tenant: &Arc<Tenant>) -> Result<Option<bool>> {
    let Some((before, stored)) = due(tenant).await? else { return Ok(None) };
    let mut transaction = tenant.begin().await?;
    if !store::logs::claim_pass(&mut transaction, stored.as_deref(), tenant.now(), CLAIM_LASTS).await? {
        return Ok(None);
    }
    transaction.commit().await?;

    let mut after = before.clone();
    let taken = async {
        let was_full = pass_steps::take(tenant, &mut after).await?;
        if after.next.is_none() {
            check_mirror(tenant).await?;
            after = Pass { began: after.began, last_complete: Some(after.began), ..Pass::default() };
        }
        Ok(was_full)
    };
    let taken: Result<bool> = taken.await;
    let reached = if taken.is_ok() { after } else { before };
    let mut transaction = tenant.begin().await?;
    store::logs::note_pass(&mut transaction, stored.as_deref(), &reached.to_stored(tenant), reached.began)
        .await?;
    transaction.commit().await?;
    taken.map(Some)
}

async fn check_mirror(tenant: &Tenant) -> Result<()> {
    if !service_log::mend_mirror(tenant).await? {
        let mut transaction = tenant.begin().await?;
        store::findings::resolve_kind(&mut transaction, FindingKind::DamagedMirror, None, tenant.now())
            .await?;
        transaction.commit().await?;
    }
    Ok(())
}
