//! Service records that the log's own key is known to have signed.

use countersign_proof::{
    chain::Tip,
    head::{Leaf, SignedHead},
    pack,
    seal::{self, Opener},
};
use countersign_record::{Id, schema::Act};
use countersign_store::{
    self as store, Transaction,
    effects::{Record, ServiceRecord},
};

use crate::{
    error::{Error, Result},
    log,
    tenant::Tenant,
};

pub(super) const DAMAGED: Error = Error::Damaged("service record");

pub(super) fn open(tenant: &Tenant, opener: &mut Opener, sequence: u64, record: &[u8]) -> Result<Record> {
    match seal::read_clear(record) {
        Some(notice) => notice.map(|notice| Record::Notice(notice.into_inner())).map_err(|_| DAMAGED),
        None => {
            let act = opener.open::<Act>(super::place(tenant, sequence), record);
            act.map(|act| Record::Act(act.into_inner())).map_err(|_| DAMAGED)
        }
    }
}

/// The numbered records of `pack`, if they lead from `from` to `head` and the log's key signed that.
pub(super) fn follow<'p>(
    tenant: &Tenant,
    from: Tip,
    head: &SignedHead,
    pack: &'p [u8],
) -> Option<Vec<(u64, &'p [u8])>> {
    let head = head
        .verify(tenant.log.key())
        .filter(|it| it.chain == Id::SERVICE && it.tip.sequence > from.sequence)?;
    let mut entries = Vec::new();
    pack::follow(from, head.tip, pack, |tip, entry| entries.push((tip.sequence, entry))).ok()?;
    let present = |(sequence, entry)| match entry {
        pack::Entry::Present(record) => Some((sequence, record)),
        _ => None,
    };
    entries.into_iter().map(present).collect()
}

/// The next records after `tip`, which moves past them. There are none once it has reached `end`.
pub(crate) async fn read_signed(
    tenant: &Tenant,
    transaction: &mut Transaction,
    tip: &mut Tip,
    end: u64,
) -> Result<Vec<ServiceRecord>> {
    let (mut opener, mut records) = (tenant.opener(), Vec::new());
    if tip.sequence >= end {
        return Ok(records);
    }
    let most = (end - tip.sequence).min(256) as i32;
    for batch in log::batches_of_chain(tenant, transaction, Id::SERVICE, tip.sequence + 1, most).await? {
        if tip.sequence >= end {
            break;
        }
        let head = Leaf::parse(&batch.leaf).map_err(|_| DAMAGED)?.head;
        for (sequence, stored) in follow(tenant, *tip, &head, &batch.pack).ok_or(DAMAGED)? {
            let opened = open(tenant, &mut opener, sequence, stored)?;
            records.push(ServiceRecord { leaf: batch.index, sequence, stored: stored.into(), opened });
        }
        *tip = head.claimed().tip;
        tokio::task::yield_now().await;
    }
    Some(records).filter(|records| !records.is_empty()).ok_or(DAMAGED)
}

/// Anyone can seal an act, since the key for that is public, so this too checks the signature over it.
pub(crate) async fn act_at(tenant: &Tenant, transaction: &mut Transaction, sequence: u64) -> Result<Act> {
    let before = store::leaves::before(transaction, Id::SERVICE, sequence).await?;
    let before = before.map(|leaf| Leaf::parse(&leaf)).transpose().map_err(|_| DAMAGED)?;
    let mut tip = before.map_or(Tip::genesis(tenant.id, Id::SERVICE), |leaf| leaf.head.claimed().tip);
    let records = read_signed(tenant, transaction, &mut tip, sequence).await?;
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
