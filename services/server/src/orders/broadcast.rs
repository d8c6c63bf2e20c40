//! Brings what was decided on any replica to the streams that this one holds.
//!
//! Replicas share only the database, and `LISTEN` passes neither PgBouncer nor Citus. So each looks once a
//! second, for all of a tenant's streams together, and at once after a decision of its own.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use countersign_record::{Id, schema::act};
use countersign_store::{self as store, Transaction, database, hosts::Traits};
use countersign_wire::{Order, rpc};
use tokio::sync::{Mutex, Notify, watch};

use super::{
    approval_requests,
    lists::{BlockSet, Lists},
    published::Publications,
};
use crate::{
    error::{Error, Result},
    log::Coalescer,
    service_log,
    tenant::Tenant,
};

const POLL: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct OrderBroadcast {
    woken: Notify,
    /// One at a time, so that an older reading never replaces a newer.
    readings: Coalescer<(), ()>,
    known: Mutex<Known>,
    pub(super) lists: watch::Sender<Lists>,
    pub(super) keys: watch::Sender<rpc::Keys>,
    /// The requests for approval that have a verdict.
    pub(super) decided: watch::Sender<HashSet<Id>>,
}

/// What the tables said when each part of the lists was last loaded.
#[derive(Default)]
struct Known {
    generation: u32,
    /// The last change, and the number of rows.
    blocks: Option<(u64, u64)>,
    published: Option<u64>,
    /// The last change to a host, and the last record of the job chain.
    hosts: Option<(u64, u64)>,
    /// The acts about blocks that have been verified, by their numbers.
    acts: HashMap<u64, Option<act::Kind>>,
}

/// Call it after a decision has been committed, so that this replica's gateways hear of it at once.
pub(crate) fn wake(tenant: &Tenant) {
    broadcast(tenant).woken.notify_one();
}

pub(super) fn broadcast(tenant: &Tenant) -> &OrderBroadcast {
    tenant.state()
}

pub(crate) async fn watch(tenant: Arc<Tenant>) {
    let (state, clock) = (broadcast(&tenant), &tenant.shared.clock);
    let (mut sweep_due, mut failing) = (clock.deadline(Duration::ZERO), false);
    loop {
        let round = async {
            if state.lists.receiver_count() > 0 {
                refresh(&tenant).await?;
            }
            if clock.has_passed(sweep_due) {
                sweep_due = clock.deadline(SWEEP);
                approval_requests::drop_expired(&tenant).await?;
            }
            Result::<()>::Ok(())
        };
        let failure = round.await.err();
        if let Some(error) = failure.as_ref().filter(|_| !failing) {
            tracing::warn!(tenant = %tenant.id, "cannot look for blocks, verdicts and keys: {error}");
        }
        failing = failure.is_some();
        _ = tokio::time::timeout(POLL, state.woken.notified()).await;
    }
}

/// For a host that enrols: a list with all that was committed before this call. The host cannot start without it, so
/// that counts as its acknowledgement.
pub(crate) async fn first_list(tenant: &Tenant, host: Id, protocol: u32) -> Result<rpc::Signed> {
    refresh(tenant).await?;
    let list = broadcast(tenant).lists.borrow().list_for(host, protocol);
    if let Some(published) = &list.published {
        let mut transaction = tenant.begin().await?;
        store::hosts::note_blocks_held(
            &mut transaction,
            host,
            list.sequence,
            Some(published.rules_version),
            countersign_record::Time::default(),
        )
        .await?;
        transaction.commit().await?;
    }
    Ok(list.sign(tenant.id, host, &tenant.keys.log))
}

pub(super) async fn refresh(tenant: &Tenant) -> Result<()> {
    broadcast(tenant).readings.ask([], |_| database::reserved(read(tenant))).await
}

async fn read(tenant: &Tenant) -> Result<()> {
    let state = broadcast(tenant);
    let mut transaction = tenant.begin().await?;
    let (generation, key_id, sequence, blocks) = store::blocks::version(&mut transaction).await?;
    let decided = store::approval_requests::decided(&mut transaction).await?;
    let key = tenant.sealing_key(&mut transaction, key_id).await?;
    update_lists(tenant, &mut transaction, generation, (sequence, blocks)).await?;
    drop(transaction);

    let authority = &tenant.shared.keys.ring().authority;
    let keys = rpc::Keys {
        sealing_key_id: key.id,
        sealing_key: key.public.into(),
        authority: authority.number(),
        pin: authority.pin().into(),
    };
    state.keys.send_if_modified(|known| std::mem::replace(known, keys) != *known);
    let decided: HashSet<_> = decided.into_iter().collect();
    state.decided.send_if_modified(|known| std::mem::replace(known, decided) != *known);
    Ok(())
}

/// Loads the parts that have changed. One that changes meanwhile is loaded again by the next reading, and a gateway is
/// then sent its list again, even under the same sequence.
async fn update_lists(
    tenant: &Tenant,
    transaction: &mut Transaction,
    generation: u32,
    blocks: (u64, u64),
) -> Result<()> {
    let (state, mut known) = (broadcast(tenant), broadcast(tenant).known.lock().await);
    if known.generation != generation {
        *known = Known { generation, ..Known::default() };
    }
    let (published, hosts) = store::published::last_changes(transaction).await?;
    let (jobs, _) = store::logs::job_sequences(transaction).await?;
    let traits = match known.hosts {
        Some(last) if last == (hosts, jobs) => Vec::new(),
        last => {
            load_traits(
                tenant,
                transaction,
                last.filter(|(last, _)| *last <= hosts).map_or(0, |(last, _)| last + 1),
                hosts,
            )
            .await?
        }
    };
    let new_blocks = match known.blocks == Some(blocks) {
        true => None,
        false => Some(load_blocks(tenant, transaction, &mut known.acts).await?),
    };
    let publications = match known.published == Some(published) {
        true => None,
        false => unless_damaged(tenant, Publications::read(tenant, transaction).await)?,
    };
    state.lists.send_if_modified(|lists| {
        // A host that has only just enrolled has no stream to wake.
        let mut is_news = lists.generation != generation || new_blocks.is_some() || publications.is_some();
        lists.generation = generation;
        lists.blocks = new_blocks.unwrap_or(std::mem::take(&mut lists.blocks));
        // If the newest is damaged, gateways keep what they have.
        lists.published = publications.or(lists.published.take());
        for host in traits {
            is_news |= lists.hosts.get(&host.id).is_some_and(|old| *old != host);
            lists.hosts.insert(host.id, host);
        }
        is_news
    });
    (known.blocks, known.published, known.hosts) = (Some(blocks), Some(published), Some((hosts, jobs)));
    Ok(())
}

/// Those that were changed from the record `first` on. One that was changed after `last` is loaded again next time.
async fn load_traits(
    tenant: &Tenant,
    transaction: &mut Transaction,
    first: u64,
    last: u64,
) -> Result<Vec<Traits>> {
    // An edited number far ahead would make a gateway refuse every later list.
    let is_real =
        last > 0 && unless_damaged(tenant, service_log::act_at(tenant, transaction, last).await)?.is_some();
    let mut traits = store::hosts::traits_from(transaction, first).await?;
    traits
        .iter_mut()
        .for_each(|host| host.changed_sequence = if is_real { host.changed_sequence.min(last) } else { 0 });
    Ok(traits)
}

async fn load_blocks(
    tenant: &Tenant,
    transaction: &mut Transaction,
    acts: &mut HashMap<u64, Option<act::Kind>>,
) -> Result<BlockSet> {
    let (rows, mut set) = (store::blocks::records(transaction).await?, BlockSet::default());
    // The rows only say where to look, so that no edit of one can lift a block or outdate the gateways' lists.
    for sequence in rows.iter().flat_map(|(placed, changed)| [*placed, *changed]) {
        if let Entry::Vacant(unread) = acts.entry(sequence)
            && let Some(act) =
                unless_damaged(tenant, service_log::act_at(tenant, transaction, sequence).await)?
        {
            unread.insert(act.kind);
        }
    }
    for (placed_at, changed_at) in rows {
        let Some(Some(act::Kind::BlockPlaced(placed))) = acts.get(&placed_at) else { continue };
        let is_lifted =
            matches!(acts.get(&changed_at), Some(Some(act::Kind::BlockLifted(it))) if it.id == placed.id);
        let last = set.last_change.entry(Id::from_slice(placed.host())).or_default();
        *last = if is_lifted { changed_at } else { placed_at }.max(*last);
        set.in_force.extend((!is_lifted).then(|| placed.clone()));
    }
    Ok(set)
}

/// One damaged record must stop neither the other orders nor the shipping.
fn unless_damaged<T>(tenant: &Tenant, read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error @ Error::Damaged(_)) => {
            tracing::error!(tenant = %tenant.id, "{error}");
            Ok(None)
        }
        read => read.map(Some),
    }
}
