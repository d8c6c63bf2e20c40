//! Runs expiry and erasure by itself, on every replica.

use std::sync::Arc;

use countersign_api::Status;
use countersign_proof::retention::{overdue_before, slack};
use countersign_record::{Period, Time};
use tokio::sync::oneshot;

use super::{ages, erasing, expiry, list_policies, list_runs, routine, rules, sweep};
use crate::{
    error::{Error, Result},
    log::{self, State},
    tenant::Tenant,
};

pub(crate) async fn status(tenant: &Tenant) -> Result<Status> {
    let mut transaction = tenant.begin().await?;
    let now = log::time(tenant, &mut transaction).await?;
    let in_force = rules(tenant, &mut transaction).await?.policy_at(now).ok_or(Error::NotFound("policy"))?;
    drop(transaction);
    let mut waiting = list_policies(tenant, None, 20).await?;
    waiting.retain(|policy| policy.state == "waiting");
    let due = expiry::due_under(tenant, in_force.periods, now, None).await?;
    Ok(Status {
        policy: list_policies(tenant, Some(in_force.version), 1)
            .await?
            .pop()
            .ok_or(Error::NotFound("policy"))?,
        waiting,
        waiting_period: Period(tenant.shared.config.retention.waiting_period).to_string(),
        last_run: list_runs(tenant, None, 1).await?.pop(),
        due: due.expired,
        overdue: overdue(tenant).await?,
        held: due.held,
    })
}

/// How many records more than one run should have deleted.
pub(crate) async fn overdue(tenant: &Tenant) -> Result<u64> {
    let mut transaction = tenant.begin().await?;
    let now = log::time(tenant, &mut transaction).await?;
    let Some(policy) = rules(tenant, &mut transaction).await?.policy_at(now) else { return Ok(0) };
    drop(transaction);
    Ok(expiry::due(tenant, overdue_before(policy.periods.keep, now), now, None).await?.expired)
}

pub(crate) async fn watch(tenant: Arc<Tenant>) {
    let looked = tokio::sync::Mutex::new(None);
    let every = tenant.shared.config.retention.check_every.0;
    crate::tenant::jobs::repeat(&tenant, "scheduled deletion", every, || async {
        check(&tenant, &mut *looked.lock().await).await
    })
    .await;
}

/// The work goes on even if its caller stops waiting.
pub(super) fn finish_in_background(tenant: &Arc<Tenant>) -> impl Future<Output = Result<()>> + use<> {
    in_background(tenant, false)
}

/// The same, and then it certifies and sweeps what is due of the routine records.
pub(super) fn expire_in_background(tenant: &Arc<Tenant>) -> impl Future<Output = Result<()>> + use<> {
    in_background(tenant, true)
}

fn in_background(tenant: &Arc<Tenant>, with_routine: bool) -> impl Future<Output = Result<()>> + use<> {
    let (tenant, (finished, outcome)) = (tenant.clone(), oneshot::channel());
    tenant.clone().shared.spawn(async move {
        let work = async {
            finish(&tenant).await?;
            if with_routine { expire_routine(&tenant).await } else { Ok(()) }
        };
        _ = finished.send(work.await);
    });
    async { outcome.await.unwrap_or(Err(Error::Busy("the server is stopping"))) }
}

async fn expire_routine(tenant: &Tenant) -> Result<()> {
    if routine::certify(tenant).await?.is_some() { sweep(tenant).await } else { Ok(()) }
}

async fn finish(tenant: &Tenant) -> Result<()> {
    sweep(tenant).await?;
    erasing::erase_what_is_due(tenant).await
}

/// When this replica last looked for expired records, and the policy and number of ended holds then.
type Look = (Time, u32, usize);

/// Certificates are never deleted, so it issues at most one in each interval, unless a policy or a hold has changed.
async fn check(tenant: &Tenant, looked: &mut Option<Look>) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    if State::read(tenant, &mut transaction).await?.halted.is_some() {
        return Ok(());
    }
    let (now, rules) = (tenant.now(), rules(tenant, &mut transaction).await?);
    drop(transaction);
    let Some(policy) = rules.policy_at(now) else { return Ok(()) };
    let holds_ended = rules.holds.len() - rules.holds_at(now).count();
    let certified = rules.expiries.values().map(|it| it.certified).max().unwrap_or_default();
    ages::keep_age_proofs(tenant, policy.periods.keep).await?;
    finish(tenant).await?;
    let is_recent = |(at, version, ended): Look| {
        (version, ended) == (policy.version, holds_ended)
            && now < at.max(certified) + slack(policy.periods.keep, now)
    };
    if !looked.is_some_and(is_recent) {
        expiry::certify(tenant).await?;
        *looked = Some((now, policy.version, holds_ended));
        sweep(tenant).await?;
    }
    let certified = rules.routine_expiries.values().map(|expiry| expiry.certified).max().unwrap_or_default();
    match policy.periods.routine {
        Some(keep) if now >= certified + slack(keep, now) => expire_routine(tenant).await,
        _ => Ok(()),
    }
}
