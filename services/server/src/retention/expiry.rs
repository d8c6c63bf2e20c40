//! Certifies that all before some time has been kept long enough.
//!
//! The certificate commits first, and the sweep follows in small steps. So no record is ever gone
//! without one, and what remains does not grow with the number of steps.

use std::{ops::Range, sync::Arc};

use countersign_api::{FindingKind, Run};
use countersign_proof::{checkpoint::VerifiedCheckpoint, head::Leaf, retention::Periods};
use countersign_record::{
    Id, Time,
    schema::{RecordsExpired, retention::Kind},
};
use countersign_store::{self as store, Transaction, findings::Finding, leaves::Due};

use super::{DeletionRules, ages, counts, holds, notice, routine, rules, schedule, sweep};
use crate::{
    error::{Error, Result},
    findings,
    log::{self, State},
    service_log::{self, Entry},
    tenant::Tenant,
};

/// Runs expiry and the erasures that are due. Without `wait`, it answers once the certificate is made.
pub(crate) async fn expire_now(tenant: &Arc<Tenant>, by: &str, wait: bool, dry_run: bool) -> Result<Run> {
    let mut transaction = tenant.begin().await?;
    let now = tenant.now();
    let policy = rules(tenant, &mut transaction).await?.policy_at(now).ok_or(Error::NotFound("policy"))?;
    drop(transaction);
    let uncertified = |id, state: &str, due: Due| Run {
        id,
        state: state.into(),
        routine: false,
        policy: policy.version,
        before: policy.periods.keep.cutoff(now),
        certified_at: None,
        expired: due.expired,
        held: due.held,
        witnesses: 0,
    };
    if dry_run {
        return Ok(uncertified(None, "dry_run", foresee(tenant, policy.periods, now, None).await?));
    }
    let mut append = service_log::begin(tenant).await?;
    let request = service_log::next_sequence(&mut append).await?;
    service_log::write(&mut append, [Entry::operation(by, "retention.run", None)]).await?;
    service_log::commit(append).await?;
    sweep(tenant).await?;
    let certificate = match certify(tenant).await? {
        None => routine::certify(tenant).await?,
        some => some,
    };
    let finished = schedule::expire_in_background(tenant);
    if wait {
        finished.await?;
    }
    match certificate {
        Some(record) => find_run(tenant, record).await,
        None => Ok(uncertified(
            Some(request),
            "nothing_due",
            Due { expired: 0, ..foresee(tenant, policy.periods, now, None).await? },
        )),
    }
}

pub(crate) async fn find_run(tenant: &Tenant, id: u64) -> Result<Run> {
    list_runs(tenant, Some(id), 1).await?.pop().filter(|run| run.id == Some(id)).ok_or(Error::NotFound("run"))
}

/// Newest first, from the run `from`.
pub(crate) async fn list_runs(tenant: &Tenant, from: Option<u64>, most: i64) -> Result<Vec<Run>> {
    let from = from.and_then(|id| i64::try_from(id).ok()).unwrap_or(i64::MAX);
    Ok(store::expiries::list(&mut tenant.begin().await?, from, most).await?)
}

/// What an expiry at `at` would find of today's records, with one hold perhaps left out of account.
pub(super) async fn foresee(tenant: &Tenant, periods: Periods, at: Time, without: Option<Id>) -> Result<Due> {
    holds::declare_new_hosts(tenant).await?;
    due_under(tenant, periods, at, without).await
}

pub(super) async fn due_under(
    tenant: &Tenant,
    periods: Periods,
    at: Time,
    without: Option<Id>,
) -> Result<Due> {
    let before = periods.keep.cutoff(at);
    let all = due(tenant, before, at, without).await?;
    let Some(keep) = periods.routine else { return Ok(all) };
    let routine = routine::due(tenant, before..keep.cutoff(at), at, without).await?;
    Ok(Due {
        expired: all.expired + routine.expired,
        held: all.held + routine.held,
        any: all.any || routine.any,
    })
}

/// The certificate's number in the service chain, if anything is due.
pub(super) async fn certify(tenant: &Tenant) -> Result<Option<u64>> {
    // Not the log's time, which whoever can write to the database could set ahead.
    let now = tenant.now();
    let Some(policy) = rules(tenant, &mut tenant.begin().await?).await?.policy_at(now) else {
        return Ok(None);
    };
    let has_due_jobs =
        |rules: &DeletionRules, before| rules.jobs.due(before, &rules.covers(now, None)).next().is_some();
    let known = rules(tenant, &mut tenant.begin().await?).await?;
    if !foresee(tenant, Periods { routine: None, ..policy.periods }, now, None).await?.any
        && !has_due_jobs(&known, policy.periods.keep.cutoff(now))
    {
        return Ok(None);
    }
    let (before, ages) = ages::witnessed(tenant, policy.periods.keep, now).await?;

    // All that takes long is read before the log is locked. No other certificate can come meanwhile.
    let mut alone = store::expiries::keep_out_exports(tenant.begin().await?).await?;
    if store::expiries::unswept(&mut alone).await?.is_some()
        || !(due(tenant, before, now, None).await?.any || has_due_jobs(&known, before))
    {
        return Ok(None);
    }
    let checkpoint = log::checkpoint(tenant).await?;
    let state = State::read(tenant, &mut alone).await?;
    let size = store::leaves::first_at(&mut alone, before, checkpoint.size).await?;
    check_last_leaf(tenant, &mut alone, &checkpoint, size, before).await?;
    let ends = ends_to_name(tenant, &mut alone, state.expired_size..size).await?;

    let undelivered = undelivered(tenant, &mut alone, size).await?;
    let mut append = service_log::begin(tenant).await?;
    let (now, log_size) = (append.time(), append.size());
    if rules(tenant, &mut append.transaction).await?.policy_at(now) != Some(policy)
        || before > policy.periods.keep.cutoff(now)
        || store::leaves::first_at(&mut append.transaction, before, log_size).await? != size
    {
        return Err(Error::Busy("the policy or the clock changed while expiry was being prepared"));
    }
    counts::drop_false(&mut append).await?;
    let record = service_log::next_sequence(&mut append).await?;
    let certificate = RecordsExpired { policy: policy.version, before_at_ms: before.ms(), size, ages };
    service_log::write(&mut append, [notice(Kind::RecordsExpired(certificate))]).await?;
    holds::write_ends(&mut append, &ends, Kind::ChainsExpired).await?;
    for finding in undelivered {
        findings::raise_in(tenant, &mut append.transaction, finding).await?;
    }
    service_log::commit(append).await?;
    Ok(Some(record))
}

/// How far a certificate reaches in each chain. Naming a CI job would keep it declared for good, so that is done only
/// for one that is still at work, and could send its records again after a restore.
async fn ends_to_name(
    tenant: &Tenant,
    transaction: &mut Transaction,
    leaves: Range<u64>,
) -> Result<Vec<(Id, u64)>> {
    let mut ends = store::leaves::chain_ends(transaction, leaves).await?;
    let rules = rules(tenant, transaction).await?;
    let unended = ends
        .iter()
        .map(|(chain, _)| *chain)
        .filter(|chain| rules.jobs.get(*chain).is_some_and(|job| job.ended.is_none()));
    let tips = store::chains::ends(transaction, Some(unended.collect())).await?;
    ends.retain(|(chain, end)| {
        rules.jobs.get(*chain).is_none() || tips.iter().any(|(job, tip)| job == chain && tip > end)
    });
    Ok(ends)
}

/// Leaf times never decrease, so the last leaf proves the age of all, if it is the one that the log signed for.
async fn check_last_leaf(
    tenant: &Tenant,
    transaction: &mut Transaction,
    checkpoint: &VerifiedCheckpoint,
    size: u64,
    before: Time,
) -> Result<()> {
    let last = log::batches_in(tenant, transaction, size.saturating_sub(1)..size).await?.pop();
    let last = last.filter(|it| Leaf::parse(&it.leaf).is_ok_and(|leaf| leaf.time < before));
    let proved =
        log::included(transaction, checkpoint, last.iter().map(|it| (it.index, &it.leaf[..])).collect())
            .await?;
    if proved.is_empty() { Err(Error::Damaged("time of a leaf")) } else { Ok(()) }
}

/// Counts what the server took before `before`, by the holds that have not ended at `at`.
pub(super) async fn due(tenant: &Tenant, before: Time, at: Time, without: Option<Id>) -> Result<Due> {
    let mut transaction = tenant.begin().await?;
    let state = State::read(tenant, &mut transaction).await?;
    let size = store::leaves::first_at(&mut transaction, before, state.frontier.size()).await?;
    Ok(store::leaves::due(&mut transaction, size, state.expired_size, at, without).await?)
}

/// One finding for each collector that lacks records below `size`, which are about to expire.
pub(super) async fn undelivered(
    tenant: &Tenant,
    transaction: &mut Transaction,
    size: u64,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (id, collector) in tenant.collectors() {
        let (records, Some(since), Some(until)) = store::delivery::unsent(transaction, id, size).await?
        else {
            continue;
        };
        let name = &collector.name;
        findings.push(Finding {
            kind: FindingKind::Undelivered,
            about: format!("{id} {size}"),
            host: None,
            detail: format!(
                "expiry deletes up to {records} records that the collector {name} never got; they arrived from {since} to {until}"
            ),
            evidence: serde_json::json!({ "collector": name, "records": records, "since": since, "until": until }),
        });
    }
    Ok(findings)
}
