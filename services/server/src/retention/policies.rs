//! How long records are kept. A version that would delete them sooner waits first.

use std::time::Duration;

use countersign_api::Policy;
use countersign_proof::retention::Periods;
use countersign_record::{
    Keep, Period, Time,
    grammar::{LABEL, REASON},
    schema::{PolicyCancelled, PolicySet, retention::Kind},
};
use countersign_store::{self as store, Transaction};

use super::{asked, expiry, notice, rules, waiting_ms};
use crate::{
    config,
    error::{Error, Result},
    log,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// What a retention policy says.
#[derive(Clone)]
pub struct PolicyTerms {
    pub keep: Keep,
    pub keep_routine: Option<Keep>,
    /// The law, standard or contract behind the period.
    pub requirement: String,
    /// Who answers for it.
    pub owner: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    DryRun,
    Set,
    /// For a form, which a double click sends twice: the same terms as the newest version's make no new one.
    SetUnlessNewest,
}

impl PolicyTerms {
    pub(crate) fn check(&self, config: &config::Retention, now: Time) -> Result<()> {
        let fault = if now.since(self.keep.cutoff(now)) < config.shortest {
            format!("`keep` must be at least {}", Period(config.shortest))
        } else if self
            .keep_routine
            .is_some_and(|keep| now.since(keep.cutoff(now)) < config.shortest.max(Duration::from_millis(1)))
        {
            format!("`keep_routine` must be at least {}", Period(config.shortest))
        } else if self.keep_routine.is_some_and(|keep| keep.cutoff(now) < self.keep.cutoff(now)) {
            "`keep_routine` must not be longer than `keep`".into()
        } else if !REASON.accepts(&self.requirement) {
            format!("`requirement` must be {}", REASON.rule)
        } else if !LABEL.accepts(&self.owner) {
            format!("`owner` must be {}", LABEL.rule)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }
}

pub(crate) async fn set_policy(tenant: &Tenant, by: &str, terms: PolicyTerms, mode: Mode) -> Result<Policy> {
    terms.check(&tenant.shared.config.retention, tenant.now())?;
    let PolicyTerms { keep, keep_routine: routine, requirement, owner } = terms;
    let (periods, keep_routine) = (Periods { keep, routine }, routine.map(|keep| keep.to_string()));
    let mut append = service_log::begin(tenant).await?;
    let now = append.time();
    let rules = rules(tenant, &mut append.transaction).await?;
    let (version, old) = (rules.newest_version() + 1, rules.policy_at(now));
    if mode == Mode::SetUnlessNewest
        && let Some(newest) = page(tenant, &mut append.transaction, now, None, 1).await?.pop()
        && (&newest.keep, &newest.keep_routine, &newest.requirement, &newest.owner, newest.cancelled_at)
            == (&keep.to_string(), &keep_routine, &requirement, &owner, None)
    {
        return Ok(newest);
    }
    let wait_ms =
        if old.is_some_and(|old| periods.shorten(old.periods, now)) { waiting_ms(tenant) } else { 0 };
    if mode == Mode::DryRun {
        drop(append);
        let effective_at = now + Duration::from_millis(wait_ms);
        return Ok(Policy {
            id: version,
            version,
            state: "dry_run".into(),
            keep: keep.to_string(),
            keep_routine,
            requirement,
            owner,
            set_by: by.into(),
            set_at: now,
            effective_at,
            cancelled_at: None,
            would_expire: Some(expiry::foresee(tenant, periods, effective_at, None).await?.expired),
        });
    }
    let Keep { months: keep_routine_months, ms: keep_routine_ms } = routine.unwrap_or_default();
    let set = PolicySet {
        version,
        keep_months: keep.months,
        keep_ms: keep.ms,
        wait_ms,
        keep_routine_months,
        keep_routine_ms,
    };
    let act = Entry::operation(by, "retention.policy", Some(&owner)).because(Some(&requirement));
    service_log::write(&mut append, [notice(Kind::PolicySet(set)), act]).await?;
    service_log::commit(append).await?;
    find(tenant, version).await
}

pub(crate) async fn cancel_policy(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    version: u32,
) -> Result<Policy> {
    let mut append = service_log::begin(tenant).await?;
    let now = append.time();
    match page(tenant, &mut append.transaction, now, Some(version), 1)
        .await?
        .pop()
        .filter(|it| it.id == version)
    {
        None => return Err(Error::NotFound("policy")),
        Some(policy) if policy.state != "waiting" => {
            return Err(Error::Conflict("only a policy that is waiting can be cancelled; set a new one"));
        }
        Some(_) => {}
    }
    let act = Entry::operation(by, "retention.policy.cancel", Some(&version.to_string())).because(reason);
    service_log::write(&mut append, [notice(Kind::PolicyCancelled(PolicyCancelled { version })), act])
        .await?;
    service_log::commit(append).await?;
    find(tenant, version).await
}

/// Newest first, from the version `from`.
pub(crate) async fn list_policies(tenant: &Tenant, from: Option<u32>, most: i64) -> Result<Vec<Policy>> {
    let mut transaction = tenant.begin().await?;
    let now = log::time(tenant, &mut transaction).await?;
    page(tenant, &mut transaction, now, from, most).await
}

pub(crate) async fn has_policy(tenant: &Tenant) -> Result<bool> {
    Ok(rules(tenant, &mut tenant.begin().await?).await?.newest_version() > 0)
}

async fn find(tenant: &Tenant, version: u32) -> Result<Policy> {
    list_policies(tenant, Some(version), 1).await?.pop().ok_or(Error::NotFound("policy"))
}

async fn page(
    tenant: &Tenant,
    transaction: &mut Transaction,
    now: Time,
    from: Option<u32>,
    most: i64,
) -> Result<Vec<Policy>> {
    let current = rules(tenant, transaction).await?.policy_at(now).map_or(0, |it| it.version);
    let mut policies = Vec::new();
    for row in store::policies::list(transaction, from.unwrap_or(u32::MAX), most).await? {
        let store::policies::PolicyRow { version, record, periods, set_at, effective_at, cancelled_at } = row;
        let asked = asked(tenant, transaction, record).await?;
        policies.push(Policy {
            id: version,
            version,
            state: match version.cmp(&current) {
                _ if cancelled_at.is_some() => "cancelled",
                std::cmp::Ordering::Less => "superseded",
                std::cmp::Ordering::Equal => "in_force",
                std::cmp::Ordering::Greater => "waiting",
            }
            .into(),
            keep: periods.keep.to_string(),
            keep_routine: periods.routine.map(|keep| keep.to_string()),
            requirement: asked.reason,
            owner: asked.subject.unwrap_or_default(),
            set_by: asked.by,
            set_at,
            effective_at,
            cancelled_at,
            would_expire: None,
        });
    }
    Ok(policies)
}
