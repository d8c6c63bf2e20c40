//! Follows the log, and raises the alerts of each new stretch.
//!
//! The alerts, their messages and the cursor commit together, under the cursor's lock. So each is raised once,
//! whichever replica gets there first, and ingestion never waits for any of this.

use std::{collections::HashMap, sync::Arc, time::Duration};

use countersign_api::BuiltIn;
use countersign_record::Id;
use countersign_rules::Subject;
use countersign_store::{
    self as store, Transaction,
    alerts::Match,
    search::{Arrivals, ArrivedKind},
};
use tokio::sync::Notify;

use super::matching::{self, Versions};
use crate::{error::Result, log, orders, tenant::Tenant};

const AFTER_A_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Raised(Notify);

/// Returns once this process has found matches since the last call.
pub(crate) async fn raised(tenant: &Tenant) {
    tenant.state::<Raised>().0.notified().await;
}

/// Every replica publishes a checkpoint soon after any of them has taken a record.
pub(crate) async fn watch(tenant: Arc<Tenant>) {
    let (mut reached, mut is_failing) = (None, false);
    loop {
        let newest = log::signer(&tenant).published(|new| Some((new.generation, new.size)) != reached).await;
        match look_further(&tenant, newest.size).await {
            Ok(is_done) => {
                reached = is_done.then_some((newest.generation, newest.size));
                is_failing = false;
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(tenant = %tenant.id, "cannot raise alerts, and will try again: {error}");
                }
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
        }
    }
}

/// True once all leaves below `size` have been looked at.
async fn look_further(tenant: &Tenant, size: u64) -> Result<bool> {
    // A record that was erased meanwhile must not leave a match behind.
    let mut transaction = store::expiries::keep_out_deletions(tenant.begin().await?).await?;
    let cursor = store::alerts::lock_cursor(&mut transaction).await?;
    let log = store::logs::read(&mut transaction).await?;
    // A cursor beyond the log's end is false, and would spare new records.
    let start = if cursor > log.size { 0 } else { cursor }.max(log.expired_size);
    let size = size.min(log.size);
    if start >= size {
        return Ok(true);
    }
    let (in_force, replaced_at) = store::published::rules_at(&mut transaction, start).await?;
    let end = replaced_at.filter(|leaf| *leaf > start).unwrap_or(size).min(size);
    let arrivals = Arrivals::read(&mut transaction, start..end).await?;
    let matches = find_matches(tenant, &mut transaction, &arrivals, in_force).await?;
    if !matches.is_empty() {
        store::alerts::raise(&mut transaction, tenant.row_keys(), &matches, tenant.now()).await?;
    }
    store::alerts::move_cursor(&mut transaction, arrivals.end).await?;
    transaction.commit().await?;
    if !matches.is_empty() {
        tenant.state::<Raised>().0.notify_one();
    }
    Ok(arrivals.end >= size)
}

async fn find_matches(
    tenant: &Tenant,
    transaction: &mut Transaction,
    arrivals: &Arrivals,
    in_force: u32,
) -> Result<Vec<Match>> {
    let (mut versions, mut kinds) = (Versions::new(), arrivals.kinds(transaction).await?);
    load(tenant, transaction, &mut versions, vec![in_force]).await?;
    load(tenant, transaction, &mut versions, kinds.iter().flat_map(|kind| kind.versions.clone()).collect())
        .await?;
    kinds.retain(|kind| may_matter(kind, &versions));
    let kinds: HashMap<_, _> = kinds.into_iter().map(|kind| (kind.id, kind)).collect();
    let attempts = arrivals.attempts(transaction, &Vec::from_iter(kinds.keys().copied())).await?;
    load(tenant, transaction, &mut versions, attempts.iter().filter_map(|one| one.rules_held).collect())
        .await?;

    let mut matches = Vec::new();
    for attempt in attempts {
        let Some(kind) = kinds.get(&attempt.kind) else { continue };
        matches.extend(matching::matches(&attempt, kind, in_force, &versions));
        tokio::task::consume_budget().await;
    }
    let mut add = |kind: BuiltIn, (chain, sequence, host, account), scope| {
        let cause = kind.into();
        matches.push(Match {
            cause,
            host,
            account,
            scope,
            chain,
            first_sequence: sequence,
            sequence,
            call: None,
        });
    };
    for record in arrivals.missed_reports(transaction).await? {
        add(BuiltIn::REPORTS_MISSED, record, None);
    }
    for agent in arrivals.agents(transaction).await? {
        let record = || (agent.chain, agent.sequence, agent.host, agent.account.clone());
        // Each agent, and each set of servers, gets an alert of its own.
        let scope =
            |about: &str| Some(Id::from_bytes(tenant.keys.search.digest("alert scope", about.as_bytes())));
        if agent.is_newly_unrecorded {
            add(BuiltIn::AGENT_UNRECORDED, record(), scope(&agent.client));
        }
        if !agent.new_servers.is_empty() {
            add(BuiltIn::NEW_MCP_SERVER, record(), scope(&agent.new_servers.concat()));
        }
    }
    Ok(matches)
}

fn may_matter(kind: &ArrivedKind, versions: &Versions) -> bool {
    let subject = Subject::new(&kind.action, None, None, &[]);
    let mut rules =
        versions.values().flat_map(|set| &set.rules).filter(|rule| matching::has_consequence(rule));
    kind.longest_delay_seconds > Some(matching::TOLERATED_DELAY_SECONDS)
        || kind.action.steps_dropped > 0
        || rules.any(|rule| subject.may_match(rule))
}

/// A host may claim any version, so only those that are near the newest are looked up.
async fn load(
    tenant: &Tenant,
    transaction: &mut Transaction,
    versions: &mut Versions,
    wanted: Vec<u32>,
) -> Result<()> {
    const MOST: i64 = 100;
    let lacking =
        Vec::from_iter(wanted.into_iter().filter(|version| *version > 0 && !versions.contains_key(version)));
    let Some(&newest) = lacking.iter().max() else { return Ok(()) };
    for row in store::published::rule_versions(transaction, newest, MOST).await? {
        if lacking.contains(&row.version) {
            versions
                .extend(orders::known_rules(tenant, transaction, row).await?.map(|set| (row.version, set)));
        }
    }
    Ok(())
}
