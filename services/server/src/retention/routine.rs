//! Certifies that routine records have been kept for their own, shorter period.

use std::ops::Range;

use countersign_record::{
    Id, Keep, Time,
    schema::{RoutineExpired, retention::Kind},
};
use countersign_store::{self as store, Transaction, leaves::Due};

use super::{DeletionRules, counts, expiry, holds, notice, rules};
use crate::{
    error::{Error, Result},
    findings,
    log::State,
    service_log,
    tenant::Tenant,
};

/// The leaves that a sweep at `at` must look at, up to the time `before`. `record` is its certificate's number.
///
/// Earlier sweeps have dealt with all below, except what a hold kept that has ended since.
pub(super) async fn unswept(
    transaction: &mut Transaction,
    rules: &DeletionRules,
    (record, at): (u64, Time),
    before: Time,
    size: u64,
) -> Result<Range<u64>> {
    let since = rules.routine_expiries.range(..record).next_back().map_or(Time::default(), |(_, last)| {
        let freed = rules
            .holds
            .iter()
            .filter(|hold| hold.ends.is_some_and(|ends| last.certified < ends && ends <= at));
        freed.map(|hold| hold.cover.since).fold(last.before, Time::min)
    });
    Ok(store::leaves::first_at(transaction, since, size).await?
        ..store::leaves::first_at(transaction, before, size).await?)
}

/// Counts the routine records that a sweep at `at` would find, among those that the server took in `times`.
pub(super) async fn due(tenant: &Tenant, times: Range<Time>, at: Time, without: Option<Id>) -> Result<Due> {
    let mut transaction = tenant.begin().await?;
    let (rules, size) = (
        rules(tenant, &mut transaction).await?,
        State::read(tenant, &mut transaction).await?.frontier.size(),
    );
    let mut leaves = unswept(&mut transaction, &rules, (u64::MAX, at), times.end, size).await?;
    // A hold that is left out of account frees what earlier sweeps had to keep.
    let first = store::leaves::first_at(&mut transaction, times.start, size).await?;
    leaves.start = if without.is_some() { first } else { leaves.start.max(first) };
    Ok(store::leaves::routine::due(&mut transaction, leaves, at, without).await?)
}

/// The certificate's number in the service chain, if anything is due.
pub(super) async fn certify(tenant: &Tenant) -> Result<Option<u64>> {
    let (now, mut transaction) = (tenant.now(), tenant.begin().await?);
    let policy = rules(tenant, &mut transaction).await?.policy_at(now);
    let Some((policy, keep)) = policy.and_then(|policy| Some((policy, policy.periods.routine?))) else {
        return Ok(None);
    };
    let before = cutoff(&mut transaction, keep, now).await?;
    drop(transaction);
    holds::declare_new_hosts(tenant).await?;
    let mut alone = store::expiries::keep_out_exports(tenant.begin().await?).await?;
    if store::expiries::unswept(&mut alone).await?.is_some()
        || !due(tenant, Time::default()..before, now, None).await?.any
    {
        return Ok(None);
    }
    let size = State::read(tenant, &mut alone).await?.frontier.size();
    let size = store::leaves::first_at(&mut alone, before, size).await?;
    let undelivered = expiry::undelivered(tenant, &mut alone, size).await?;

    let mut append = service_log::begin(tenant).await?;
    let now = append.time();
    if rules(tenant, &mut append.transaction).await?.policy_at(now) != Some(policy)
        || before > keep.cutoff(now)
    {
        return Err(Error::Busy("the policy or the clock changed while expiry was being prepared"));
    }
    counts::drop_false(&mut append).await?;
    let record = service_log::next_sequence(&mut append).await?;
    let certificate = RoutineExpired { policy: policy.version, before_at_ms: before.ms() };
    service_log::write(&mut append, [notice(Kind::RoutineExpired(certificate))]).await?;
    for finding in undelivered {
        findings::raise_in(tenant, &mut append.transaction, finding).await?;
    }
    service_log::commit(append).await.map(|()| Some(record))
}

/// What has not been looked at for alerts waits, since an alert would keep it.
async fn cutoff(transaction: &mut Transaction, keep: Keep, now: Time) -> Result<Time> {
    let unjudged = store::alerts::cursor(transaction).await?;
    Ok(store::leaves::time_from(transaction, unjudged).await?.unwrap_or(Time::MAX).min(keep.cutoff(now)))
}
