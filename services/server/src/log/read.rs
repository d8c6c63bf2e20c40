//! Reads leaves and their records, with the keys that open them, and proves leaves.

use std::{collections::HashSet, ops::Range};

use countersign_proof::{
    Digest,
    checkpoint::VerifiedCheckpoint,
    tree::{Plan, leaf_hash},
};
use countersign_record::Id;
use countersign_store::{
    self as store, Transaction,
    leaves::{Hashes, StoredBatch},
};

use crate::{error::Result, tenant::Tenant};

/// The first page of a range of the log.
pub(crate) async fn batches_in(
    tenant: &Tenant,
    transaction: &mut Transaction,
    range: Range<u64>,
) -> Result<Vec<StoredBatch>> {
    let page = store::leaves::in_range(transaction, range).await?;
    tenant.learn_keys(transaction).await.map(|()| page)
}

/// Up to `most` batches of a range of the log: of all hosts, or of those where `person` has an account.
pub(crate) async fn batches_of_hosts(
    tenant: &Tenant,
    transaction: &mut Transaction,
    range: Range<u64>,
    person: Option<&str>,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    let page = store::leaves::of_hosts(transaction, range, person, most).await?;
    tenant.learn_keys(transaction).await.map(|()| page)
}

/// Up to `most` of a chain's batches, from the one that holds `sequence`.
pub(crate) async fn batches_of_chain(
    tenant: &Tenant,
    transaction: &mut Transaction,
    chain: Id,
    sequence: u64,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    let page = store::leaves::of_chain(transaction, chain, sequence, most).await?;
    tenant.learn_keys(transaction).await.map(|()| page)
}

/// The first of these records of the service chain and of the job chain, as batches in the log's order.
pub(crate) async fn batches_of_server(
    tenant: &Tenant,
    transaction: &mut Transaction,
    [service, jobs]: [Range<u64>; 2],
) -> Result<Vec<StoredBatch>> {
    let (mut both, mut last) = (Vec::new(), u64::MAX);
    for (chain, wanted) in [(Id::SERVICE, service), (Id::JOBS, jobs)] {
        if !wanted.is_empty() {
            let most = (wanted.end - wanted.start).min(256) as i32;
            let mut page = store::leaves::of_chain(transaction, chain, wanted.start, most).await?;
            page.retain(|batch| batch.first_sequence < wanted.end);
            last = page.last().map_or(last, |batch| batch.index.min(last));
            both.append(&mut page);
        }
    }
    both.retain(|batch| batch.index <= last);
    both.sort_by_key(|batch| batch.index);
    tenant.learn_keys(transaction).await.map(|()| both)
}

/// A page of a chain's batches, backwards from the one that holds `sequence`.
pub(crate) async fn batches_until(
    tenant: &Tenant,
    transaction: &mut Transaction,
    chain: Id,
    sequence: u64,
) -> Result<Vec<StoredBatch>> {
    let page = store::leaves::until(transaction, chain, sequence).await?;
    tenant.learn_keys(transaction).await.map(|()| page)
}

/// `None` if the log has lost a leaf that the proof needs.
pub(crate) async fn prove(transaction: &mut Transaction, plan: Plan) -> Result<Option<Vec<Digest>>> {
    let last_leaves: Vec<_> = plan.subtrees().map(|subtree| subtree.last()).collect();
    if last_leaves.is_empty() {
        return Ok(plan.assemble(|_| None));
    }
    let hashes = Hashes::read(transaction, &last_leaves).await?;
    Ok(plan.assemble(|subtree| hashes.of(subtree)))
}

/// The indexes of those leaves that stand in the checkpoint's tree just as they are given.
pub(crate) async fn included(
    transaction: &mut Transaction,
    checkpoint: &VerifiedCheckpoint,
    leaves: Vec<(u64, &[u8])>,
) -> Result<HashSet<u64>> {
    let covered = leaves.into_iter().filter(|(index, _)| *index < checkpoint.size);
    let plans: Vec<_> = covered
        .map(|(index, leaf)| (index, leaf_hash(leaf), Plan::inclusion(index, checkpoint.size)))
        .collect();
    let wanted: HashSet<_> =
        plans.iter().flat_map(|(.., plan)| plan.subtrees()).map(|it| it.last()).collect();
    let hashes = Hashes::read(transaction, &Vec::from_iter(wanted)).await?;
    let holds = |(index, hash, plan): &&(u64, Digest, Plan)| {
        plan.assemble(|subtree| hashes.of(subtree))
            .is_some_and(|proof| checkpoint.includes(*index, hash, &proof))
    };
    Ok(plans.iter().filter(holds).map(|(index, ..)| *index).collect())
}
