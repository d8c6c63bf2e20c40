//! Derives the tables again from the records, in temporary copies.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use countersign_proof::{
    head::{Head, Leaf},
    pack::Entry,
    seal::{Opener, RecordPosition},
    verify::{Problem, Reason},
};
use countersign_record::Id;
use countersign_store::{self as store, Transaction, chains::Filed, leaves::StoredBatch, search::BatchRows};
use parking_lot::Mutex;

use crate::{
    config::Config,
    error::{Error, Result},
    log::{self, State},
    retention, service_log,
    tenant::Tenant,
};

/// By the service chain: the number of each chain that has lost records, with the last of them.
pub(super) type Deleted = Vec<(i64, i64)>;

const MOST_OPENERS: usize = 20_000;
const MISFILED: &str = "a row of `hosts`, `chains`, `runs` or `chain_leaves` is missing or differs from this chain's signed head";

/// The tables that the service chain determines.
pub(super) async fn declared(
    tenant: &Tenant,
    transaction: &mut Transaction,
) -> Result<store::audit::declared::Derived> {
    let has_made_up_people =
        tenant.shared.config.is_for_development && Config::DEVELOPMENT_TENANTS.contains(&&*tenant.name);
    let derived = store::audit::declared::Derived::begin(transaction, tenant.id, has_made_up_people).await?;
    let (mut cursor, end) =
        (service_log::Cursor::start(tenant), service_log::Cursor::end(transaction).await?);
    let mut rules = retention::DeletionRules::default();
    while cursor.is_before(&end) {
        for record in cursor.read(tenant, transaction, &end).await? {
            if record.chain == Id::SERVICE {
                rules.learn(record.sequence, &record.opened);
            }
            derived.apply(transaction, tenant.row_keys(), &record).await?;
        }
    }
    derived.finish(transaction, rules.is_counting()).await?;
    Ok(derived)
}

/// The search rows of the whole log. `progress` counts leaves.
pub(super) async fn search_rows(
    tenant: &Arc<Tenant>,
    snapshot: &mut Transaction,
    deleted: &Deleted,
    progress: &AtomicU64,
) -> Result<(store::audit::search_rows::Derived, Misfiled)> {
    let tables = store::audit::search_rows::Derived::begin(snapshot).await?;
    let (mut reader, mut next) = (BatchReader::new(tenant, snapshot).await?, 0);
    let mut opening = reader.rows_of(Vec::new());
    loop {
        let page = log::batches_in(tenant, snapshot, next..reader.log_size).await?;
        reader.check_listing(snapshot, &page).await?;
        let (last, rows) = (page.last().map(|last| last.index), opening.await?);
        // While this page is opened, the database takes the rows of the last and reads the next.
        opening = reader.rows_of(page);
        tables.add(snapshot, &rows).await?;
        let Some(last) = last else {
            tables.allow_for_deletions(snapshot, deleted).await?;
            return Ok((tables, reader.misfiled));
        };
        next = last + 1;
        progress.store(next, Ordering::Relaxed);
    }
}

/// A problem for each chain that the tables file otherwise than its signed heads say. A search finds records through
/// those tables, so a change to them can hide a host.
pub(super) type Misfiled = BTreeMap<Option<Id>, Problem>;

/// Reads stored batches by their signed heads.
pub(super) struct BatchReader<'a> {
    tenant: &'a Arc<Tenant>,
    pub chains: HashMap<Id, Filed>,
    pub log_size: u64,
    expired_size: u64,
    /// One for each chain, since a key agreement serves a minute of one chain's records.
    openers: Arc<Mutex<HashMap<Id, Opener>>>,
    pub misfiled: Misfiled,
}

impl<'a> BatchReader<'a> {
    pub async fn new(tenant: &'a Arc<Tenant>, snapshot: &mut Transaction) -> Result<BatchReader<'a>> {
        let State { frontier, expired_size, .. } = State::read(tenant, snapshot).await?;
        let chains =
            store::chains::all(snapshot).await?.into_iter().map(|filed| (filed.chain.id, filed)).collect();
        let (openers, misfiled) = Default::default();
        Ok(BatchReader { tenant, chains, log_size: frontier.size(), expired_size, openers, misfiled })
    }

    /// Erasures and searches find a chain's batches through its list, so a batch that is not on it could hide.
    pub async fn check_listing(&mut self, snapshot: &mut Transaction, page: &[StoredBatch]) -> Result<()> {
        let unlisted = store::leaves::unlisted(snapshot, page).await?;
        for batch in page.iter().filter(|batch| unlisted.contains(&batch.index)) {
            if let Ok(leaf) = Leaf::parse(&batch.leaf) {
                self.note_misfiled(batch, &leaf, batch.first_sequence);
            }
        }
        Ok(())
    }

    fn note_misfiled(&mut self, batch: &StoredBatch, leaf: &Leaf, first: u64) {
        let head = leaf.head.claimed();
        let problem = self.misfiled.entry(Some(head.chain)).or_insert_with(|| Problem {
            host: Some(head.host),
            chain: Some(head.chain),
            sequence: Some(first),
            leaf: Some(batch.index),
            since: Some(leaf.time),
            ..Problem::detailed(Reason::RowsDiffer, MISFILED)
        });
        problem.until = problem.until.max(Some(leaf.time));
    }

    /// Gives the head and the first sequence number of a host's batch. One that cannot be read gives no row, and verifying
    /// the log says why.
    pub fn check_filing(&mut self, batch: &StoredBatch) -> Option<(Head, u64)> {
        let leaf = Leaf::parse(&batch.leaf).ok()?;
        let head = *leaf.head.claimed();
        if head.chain.is_servers() || (batch.pack.is_empty() && batch.index < self.expired_size) {
            return None;
        }
        let first = head.tip.sequence.saturating_sub(batch.entries().count() as u64).saturating_add(1);
        let as_signed = (batch.chain, batch.first_sequence, batch.last_sequence, batch.time)
            == (head.chain, first, head.tip.sequence, leaf.time);
        if !(as_signed
            && self
                .chains
                .get(&head.chain)
                .is_some_and(|filed| filed.has_host && filed.chain.host == head.host))
        {
            self.note_misfiled(batch, &leaf, first);
        }
        Some((head, first))
    }

    /// The work begins at once, on another thread.
    pub fn rows_of(
        &mut self,
        page: Vec<StoredBatch>,
    ) -> impl Future<Output = Result<Vec<BatchRows>>> + use<> {
        let filed = Vec::from_iter(page.into_iter().filter_map(|batch| {
            let (head, first) = self.check_filing(&batch)?;
            Some((batch, head, first, self.chains.get(&head.chain)?.chain.number))
        }));
        let (tenant, openers) = (self.tenant.clone(), self.openers.clone());
        let opening = tokio::task::spawn_blocking(move || {
            let mut openers = openers.lock();
            if openers.len() > MOST_OPENERS {
                openers.clear();
            }
            Vec::from_iter(filed.into_iter().map(|(batch, head, first, number)| {
                let opener = openers.entry(head.chain).or_insert_with(|| tenant.opener());
                let mut rows = BatchRows::new(head.host, number);
                for (sequence, (_, entry)) in (first..=head.tip.sequence).zip(batch.entries()) {
                    let position = RecordPosition { tenant: tenant.id, host: head.host, sequence };
                    if let Entry::Present(record) = entry
                        && let Ok(event) = opener.open(position, record)
                    {
                        rows.add(tenant.row_keys(), sequence, event);
                    }
                }
                rows
            }))
        });
        async { opening.await.map_err(|_| Error::Busy("the server is stopping")) }
    }
}
