//! Brings what was decided on any replica to the streams that this one holds.
//!
//! Replicas share only the database, and `LISTEN` passes neither PgBouncer nor Citus. So each looks once a
//! second, for all of a tenant's streams together, and at once after a decision of its own.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use countersign_record::Id;
use countersign_wire::{Order, rpc};
use sqlx::types::Uuid;
use tokio::sync::{Notify, watch};

use super::{
    blocks::{open_act, placing},
    petitions, subject,
};
use crate::{database::Rounds, error::Result, tenant::Tenant};

const POLL: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Dispatch {
    woken: Notify,
    /// One at a time, so that an older reading never replaces a newer.
    readings: Rounds<(), ()>,
    pub(super) roster: watch::Sender<Roster>,
    pub(super) keys: watch::Sender<rpc::Keys>,
    /// The petitions that have a verdict.
    pub(super) decided: watch::Sender<HashSet<Id>>,
}

/// The log's generation, and the last service record that changed a block.
pub(super) type Version = (u32, u64);

/// A tenant's blocks. A scope is one host, or `None` for all.
#[derive(Default)]
pub(super) struct Roster {
    version: Version,
    last_change: HashMap<Option<Id>, u64>,
    in_force: Vec<(Option<Id>, rpc::Block)>,
}

impl Dispatch {
    pub(super) fn wake(&self) {
        self.woken.notify_one();
    }
}

impl Roster {
    /// Another host's blocks leave it as it is, so that they cost the rest of the fleet nothing.
    pub fn version_for(&self, host: Id) -> Version {
        let last = self.last_change.get(&None).max(self.last_change.get(&Some(host)));
        (self.version.0, last.copied().unwrap_or_default())
    }

    pub fn sign_for(&self, tenant: &Tenant, host: Id) -> rpc::Signed {
        let (generation, sequence) = self.version_for(host);
        let concerning = self.in_force.iter().filter(|(scope, _)| scope.is_none_or(|only| only == host));
        let blocks = concerning.map(|(_, block)| block.clone()).collect();
        rpc::BlockList { generation, sequence, blocks }.sign(tenant.id, host, &tenant.keys.log)
    }
}

pub(crate) async fn watch(tenant: Arc<Tenant>) {
    let (dispatch, clock) = (&tenant.dispatch, &tenant.shared.clock);
    let (mut sweep_due, mut failing) = (clock.deadline(Duration::ZERO), false);
    loop {
        let round = async {
            if dispatch.roster.receiver_count() > 0 {
                refresh(&tenant).await?;
            }
            if clock.has_passed(sweep_due) {
                sweep_due = clock.deadline(SWEEP);
                petitions::drop_expired(&tenant).await?;
            }
            Result::<()>::Ok(())
        };
        let failure = round.await.err();
        if let Some(error) = failure.as_ref().filter(|_| !failing) {
            tracing::warn!(tenant = %tenant.id, "cannot look for blocks, verdicts and keys: {error}");
        }
        failing = failure.is_some();
        _ = tokio::time::timeout(POLL, dispatch.woken.notified()).await;
    }
}

/// A list with every block that was committed before this call.
pub(crate) async fn blocks_for(tenant: &Tenant, host: Id) -> Result<rpc::Signed> {
    refresh(tenant).await?;
    Ok(tenant.dispatch.roster.borrow().sign_for(tenant, host))
}

pub(super) async fn refresh(tenant: &Tenant) -> Result<()> {
    tenant.dispatch.readings.ask([], |_| read(tenant)).await
}

async fn read(tenant: &Tenant) -> Result<()> {
    let dispatch = &tenant.dispatch;
    let query = sqlx::query_as::<_, (i32, i32, i64)>(
        "SELECT generation, sealing_key, (SELECT coalesce(max(changed_sequence), 0) FROM blocks WHERE tenant = $1)
         FROM logs WHERE tenant = $1",
    );
    let mut transaction = tenant.begin().await?;
    let (generation, key_id, sequence) = query.bind(tenant.number).fetch_one(&mut *transaction).await?;
    let decided = sqlx::query_scalar("SELECT id FROM petitions WHERE tenant = $1 AND decided");
    let decided = decided.bind(tenant.number).fetch_all(&mut *transaction).await?;
    let key = tenant.sealing_key(&mut transaction, key_id.unsigned_abs()).await?;
    drop(transaction);
    let authority = &tenant.shared.keys.ring().authority;
    let keys = rpc::Keys {
        sealing_key_id: key.id,
        sealing_key: key.public.into(),
        authority: authority.number(),
        pin: authority.pin().into(),
    };
    dispatch.keys.send_if_modified(|known| std::mem::replace(known, keys) != *known);
    let decided: HashSet<_> = decided.into_iter().map(Id).collect();
    dispatch.decided.send_if_modified(|known| std::mem::replace(known, decided) != *known);
    if dispatch.roster.borrow().version != (generation.unsigned_abs(), sequence.unsigned_abs()) {
        dispatch.roster.send_replace(load(tenant).await?);
    }
    Ok(())
}

async fn load(tenant: &Tenant) -> Result<Roster> {
    let mut snapshot = tenant.snapshot().await?;
    let generation = sqlx::query_scalar::<_, i32>("SELECT generation FROM logs WHERE tenant = $1");
    let generation = generation.bind(tenant.number).fetch_one(&mut **snapshot).await?;
    let changes = sqlx::query_as::<_, (Option<Uuid>, i64)>(
        "SELECT host, max(changed_sequence) FROM blocks WHERE tenant = $1 GROUP BY host",
    );
    let changes = changes.bind(tenant.number).fetch_all(&mut **snapshot).await?;
    let records = sqlx::query_as::<_, (i64, Vec<u8>)>(
        "SELECT placed_sequence, placed FROM blocks WHERE tenant = $1 AND lifted IS NULL ORDER BY placed_sequence",
    );
    let records = records.bind(tenant.number).fetch_all(&mut **snapshot).await?;
    tenant.learn_keys(&mut snapshot).await?;
    snapshot.end().await?;

    let (mut opener, mut in_force) = (tenant.opener(), Vec::new());
    for (sequence, record) in records {
        match open_act(tenant, &mut opener, sequence, &record).and_then(|act| placing(act.kind)) {
            Ok(placed) => in_force.push((Id::from_slice(placed.host()), subject::on_wire(placed))),
            // One damaged row must stop neither the other blocks nor the shipping.
            Err(error) => tracing::error!(tenant = %tenant.id, sequence, "{error}"),
        }
        tokio::task::yield_now().await;
    }
    let last_change: HashMap<_, _> =
        changes.into_iter().map(|(host, sequence)| (host.map(Id), sequence.unsigned_abs())).collect();
    let sequence = last_change.values().max().copied().unwrap_or_default();
    Ok(Roster { version: (generation.unsigned_abs(), sequence), last_change, in_force })
}
