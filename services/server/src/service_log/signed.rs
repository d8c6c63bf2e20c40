//! Service records that the log's own key is known to have signed.

use countersign_proof::{
    chain::Tip,
    head::{Leaf, SignedHead},
    pack,
    seal::{self, Opener, RecordPosition},
};
use countersign_record::{Id, schema::Act};
use countersign_store::{
    self as store, Transaction,
    effects::{Record, ServiceRecord},
    leaves::StoredBatch,
};

use crate::{
    error::{Error, Result},
    log,
    tenant::Tenant,
};

pub(super) const DAMAGED: Error = Error::Damaged("service record");

pub(super) fn open(opener: &mut Opener, place: RecordPosition, record: &[u8]) -> Result<Record> {
    match seal::read_clear(record) {
        Some(notice) => notice.map(|notice| Record::Notice(notice.into_inner())).map_err(|_| DAMAGED),
        None => {
            let act = opener.open::<Act>(place, record);
            act.map(|act| Record::Act(act.into_inner())).map_err(|_| DAMAGED)
        }
    }
}

/// The numbered records of `pack`, if they lead from `from` to `head` and the log's key signed that.
pub(super) fn follow<'p>(
    tenant: &Tenant,
    chain: Id,
    from: Tip,
    head: &SignedHead,
    pack: &'p [u8],
) -> Option<Vec<(u64, &'p [u8])>> {
    let head =
        head.verify(tenant.log.key()).filter(|it| it.chain == chain && it.tip.sequence > from.sequence)?;
    let mut entries = Vec::new();
    pack::follow(from, head.tip, pack, |tip, entry| entries.push((tip.sequence, entry))).ok()?;
    let present = |(sequence, entry)| match entry {
        pack::Entry::Present(record) => Some((sequence, record)),
        _ => None,
    };
    entries.into_iter().map(present).collect()
}

/// How far the server's two chains have been read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Cursor {
    service: Tip,
    jobs: u64,
}

impl Cursor {
    pub fn start(tenant: &Tenant) -> Cursor {
        Cursor { service: Tip::genesis(tenant.id, Id::SERVICE), jobs: 0 }
    }

    /// The job chain comes second, so that it has every job that the service chain names.
    pub async fn end(transaction: &mut Transaction) -> Result<Cursor> {
        let service = store::chains::service(transaction).await?.tip;
        Ok(Cursor { service, jobs: store::logs::job_sequences(transaction).await?.0 })
    }

    pub fn is_before(&self, end: &Cursor) -> bool {
        self.service.sequence < end.service.sequence || self.jobs < end.jobs
    }

    /// The next records, in the log's order. It moves past them only if it succeeds.
    pub async fn read(
        &mut self,
        tenant: &Tenant,
        transaction: &mut Transaction,
        end: &Cursor,
    ) -> Result<Vec<ServiceRecord>> {
        let wanted = [self.service.sequence + 1..end.service.sequence + 1, self.jobs + 1..end.jobs + 1];
        let page = log::batches_of_server(tenant, transaction, wanted).await?;
        let (mut reached, mut opener, mut records) = (*self, tenant.opener(), Vec::new());
        if page.is_empty() {
            // Only the job chain may lack records.
            (self.service.sequence >= end.service.sequence).then_some(()).ok_or(DAMAGED)?;
            reached.jobs = end.jobs;
        }
        for batch in page {
            if batch.chain == Id::SERVICE {
                reached.service = open_batch(tenant, &mut opener, reached.service, &batch, &mut records)?;
            } else {
                let from = Tip::of_jobs(tenant.id, batch.first_sequence.saturating_sub(1));
                if !batch.pack.is_empty() {
                    open_batch(tenant, &mut opener, from, &batch, &mut records)?;
                }
                reached.jobs = batch.last_sequence;
            }
            tokio::task::yield_now().await;
        }
        *self = reached;
        Ok(records)
    }
}

/// Adds its records to `records`, and gives its tip.
fn open_batch(
    tenant: &Tenant,
    opener: &mut Opener,
    from: Tip,
    batch: &StoredBatch,
    records: &mut Vec<ServiceRecord>,
) -> Result<Tip> {
    let (head, chain) = (Leaf::parse(&batch.leaf).map_err(|_| DAMAGED)?.head, batch.chain);
    for (sequence, stored) in follow(tenant, chain, from, &head, &batch.pack).ok_or(DAMAGED)? {
        let opened = open(opener, RecordPosition { tenant: tenant.id, host: chain, sequence }, stored)?;
        records.push(ServiceRecord { chain, leaf: batch.index, sequence, stored: stored.into(), opened });
    }
    Ok(head.claimed().tip)
}

/// Anyone can seal an act, since the key for that is public, so this too checks the signature over it.
pub(crate) async fn act_at(tenant: &Tenant, transaction: &mut Transaction, sequence: u64) -> Result<Act> {
    let before = store::leaves::before(transaction, Id::SERVICE, sequence).await?;
    let before = before.map(|leaf| Leaf::parse(&leaf)).transpose().map_err(|_| DAMAGED)?;
    let from = before.map_or(Tip::genesis(tenant.id, Id::SERVICE), |leaf| leaf.head.claimed().tip);
    let mut records = Vec::new();
    for batch in log::batches_of_chain(tenant, transaction, Id::SERVICE, sequence, 1).await? {
        open_batch(tenant, &mut tenant.opener(), from, &batch, &mut records)?;
    }
    match records.into_iter().find(|it| it.sequence == sequence).map(|it| it.opened) {
        Some(Record::Act(act)) => Ok(act),
        _ => Err(DAMAGED),
    }
}

/// For a view, which must show the rest even if this act is damaged. Verification reports that.
pub(crate) async fn intact_act_at(
    tenant: &Tenant,
    transaction: &mut Transaction,
    sequence: Option<u64>,
) -> Result<Option<Act>> {
    let Some(sequence) = sequence else { return Ok(None) };
    match act_at(tenant, transaction, sequence).await {
        Err(Error::Damaged(_)) => Ok(None),
        read => read.map(Some),
    }
}
