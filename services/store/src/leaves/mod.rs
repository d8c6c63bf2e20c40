//! Owns the log itself: `leaves`, the records under each in `batches`, and what proofs still need of expired leaves in
//! `expired_leaf_hashes` and `pinned_tree_sizes`. Nothing here checks what it reads.

mod deletion;
mod pages;
pub mod routine;

use std::{collections::HashMap, ops::Range};

use countersign_proof::{
    Digest,
    head::Head,
    pack::{self, Entry},
    retention::HoldScope,
    tree::Subtree,
};
use countersign_record::{Id, Time};
pub(crate) use deletion::leave_digests_of;
pub use deletion::{Candidate, candidates, delete, drop_unneeded_hashes, leave_digests, pin_tree_size};
pub use pages::{StoredBatch, each_holding, in_range, of_chain, of_hosts, until};

use crate::{Result, Transaction, database::Insert, values::from_row};

pub struct NewLeaf {
    pub index: u64,
    pub head: Head,
    pub first_sequence: u64,
    pub leaf: Vec<u8>,
    /// The hashes of the subtrees that end with it, by height.
    pub subtrees: Vec<Digest>,
    pub pack: Vec<u8>,
}

pub async fn insert(transaction: &mut Transaction, leaves: &[NewLeaf], time: Time) -> Result<()> {
    Insert::new(transaction.tenant, leaves)
        .column("index", |new| new.index.cast_signed())
        .column("chain", |new| new.head.chain.0)
        .column("first_sequence", |new| new.first_sequence.cast_signed())
        .column("last_sequence", |new| new.head.tip.sequence.cast_signed())
        .column("time_ms", |_| time.ms())
        .column("leaf", |new| &new.leaf[..])
        .column("subtrees", |new| new.subtrees.as_flattened())
        .run(transaction, "leaves", "")
        .await?;
    Insert::new(transaction.tenant, leaves)
        .column("leaf", |new| new.index.cast_signed())
        .column("pack", |new| &new.pack[..])
        .column("kept", |new| records_in(&new.pack))
        .column("routine", |new| routine::count_in(&new.pack))
        .run(transaction, "batches", "")
        .await
}

/// How many of a pack's entries are records, and not their digests.
fn records_in(pack: &[u8]) -> i32 {
    pack::entries(pack).filter(|entry| matches!(entry, Ok(Entry::Present(_)))).count() as i32
}

/// The hashes of the subtrees that end with some leaves.
pub struct Hashes(HashMap<u64, Vec<u8>>);

impl Hashes {
    pub async fn read(transaction: &mut Transaction, last_leaves: &[u64]) -> Result<Hashes> {
        let rows: Vec<(u64, Vec<u8>)> = transaction
            .all(
                "SELECT index, subtrees FROM leaves WHERE tenant = $1 AND index = ANY($2)
             UNION ALL SELECT index, subtrees FROM expired_leaf_hashes WHERE tenant = $1 AND index = ANY($2)",
                &[&last_leaves],
            )
            .await?;
        Ok(Hashes(rows.into_iter().collect()))
    }

    /// `None` where a leaf's row is missing.
    pub fn of(&self, subtree: Subtree) -> Option<Digest> {
        self.0.get(&subtree.last())?.as_chunks().0.get(usize::from(subtree.height)).copied()
    }
}

pub async fn at(transaction: &mut Transaction, indexes: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
    transaction.all("SELECT index, leaf FROM leaves WHERE tenant = $1 AND index = ANY($2)", &[&indexes]).await
}

pub async fn last(transaction: &mut Transaction) -> Result<Option<Vec<u8>>> {
    transaction.optional("SELECT leaf FROM leaves WHERE tenant = $1 ORDER BY index DESC LIMIT 1", &[]).await
}

/// The chain's last leaf that ends before the record `first`.
pub async fn before(transaction: &mut Transaction, chain: Id, first: u64) -> Result<Option<Vec<u8>>> {
    transaction.optional("SELECT leaf FROM leaves WHERE tenant = $1 AND chain = $2 AND last_sequence < $3 ORDER BY last_sequence DESC LIMIT 1", &[&chain, &first]).await
}

/// The index of the chain's last leaf.
pub async fn newest_of(transaction: &mut Transaction, chain: Id) -> Result<Option<u64>> {
    transaction
        .optional(
            "SELECT index FROM leaves WHERE tenant = $1 AND chain = $2 ORDER BY last_sequence DESC LIMIT 1",
            &[&chain],
        )
        .await
}

/// When the server took the first leaf from `index` on.
pub async fn time_from(transaction: &mut Transaction, index: u64) -> Result<Option<Time>> {
    transaction
        .optional(
            "SELECT time_ms FROM leaves WHERE tenant = $1 AND index >= $2 ORDER BY index LIMIT 1",
            &[&index],
        )
        .await
}

/// When the server took that record.
pub(crate) async fn time_of(
    transaction: &mut Transaction,
    chain: Option<Id>,
    sequence: Option<u64>,
) -> Result<Option<Time>> {
    transaction.optional("SELECT time_ms FROM leaves WHERE tenant = $1 AND chain = $2 AND last_sequence >= $3 ORDER BY last_sequence LIMIT 1", &[&chain, &sequence]).await
}

/// How many of the first `size` leaves the server took before `time`.
pub async fn first_at(transaction: &mut Transaction, time: Time, size: u64) -> Result<u64> {
    // Leaf times never decrease, so halving finds a time with no index on it.
    let mut range = 0..size;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match time_from(transaction, middle).await? {
            Some(found) if found < time => range.start = middle + 1,
            _ => range.end = middle,
        }
    }
    Ok(range.start)
}

/// The first record of each of the service chain's leaves, up to the record `last`.
pub async fn service_starts(transaction: &mut Transaction, last: u64) -> Result<Vec<u64>> {
    transaction.all("SELECT first_sequence FROM leaves WHERE tenant = $1 AND chain = $2 AND last_sequence <= $3 ORDER BY last_sequence", &[&Id::SERVICE, &last]).await
}

/// The first service record that the server took at that time or later.
pub async fn first_service_record_at(transaction: &mut Transaction, time: Time) -> Result<Option<u64>> {
    let sql = "SELECT min(first_sequence) FROM leaves WHERE tenant = $1 AND chain = $2 AND time_ms >= $3";
    transaction.one(sql, &[&Id::SERVICE, &time]).await
}

/// Each host's chain in the range, with its last record there.
pub async fn chain_ends(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<(Id, u64)>> {
    transaction.all("SELECT chain, max(last_sequence) FROM leaves WHERE tenant = $1 AND index >= $2 AND index < $3 AND chain <> $4 GROUP BY chain", &[&range.start, &range.end, &Id::SERVICE]).await
}

/// A host's chain within a range of the log.
pub struct Stretch {
    /// Its last leaf in the range.
    pub newest: Vec<u8>,
    /// Its last leaf before the range, with the index.
    pub earlier: Option<(u64, Vec<u8>)>,
}

pub async fn stretches(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<Stretch>> {
    let sql = "SELECT newest.leaf, earlier.index, earlier.leaf
             FROM (SELECT chain, min(first_sequence) AS first, max(index) AS last FROM leaves
                   WHERE tenant = $1 AND index >= $2 AND index < $3 AND chain <> $4 GROUP BY chain) c
             JOIN leaves newest ON newest.tenant = $1 AND newest.index = c.last
             LEFT JOIN LATERAL (SELECT index, leaf FROM leaves WHERE tenant = $1 AND chain = c.chain
                                AND last_sequence < c.first AND index < $2 ORDER BY last_sequence DESC LIMIT 1) earlier ON true";
    let rows = transaction.all(sql, &[&range.start, &range.end, &Id::SERVICE]).await?;
    let stretch = |(newest, index, leaf): (_, Option<u64>, Option<Vec<u8>>)| Stretch {
        newest,
        earlier: index.zip(leaf),
    };
    Ok(rows.into_iter().map(stretch).collect())
}

/// Those of these sizes of the tree whose root can still be worked out. Among expired leaves, it is known only just
/// after one that remains.
pub async fn with_known_root(
    transaction: &mut Transaction,
    sizes: &[u64],
    expired_size: u64,
) -> Result<Vec<u64>> {
    transaction
        .all(
            "SELECT size FROM unnest($2) AS size
             WHERE size >= $3 OR EXISTS (SELECT FROM leaves WHERE tenant = $1 AND index = size - 1)",
            &[&sizes, &expired_size],
        )
        .await
}

/// The hosts with records that no verification has reached yet.
pub async fn unverified_hosts(transaction: &mut Transaction) -> Result<Vec<Id>> {
    transaction
        .all(
            "SELECT DISTINCT c.host FROM leaves l JOIN chains c ON c.tenant = $1 AND c.id = l.chain
         WHERE l.tenant = $1 AND l.index >= (SELECT verified_size FROM logs WHERE tenant = $1)",
            &[],
        )
        .await
}

pub async fn records_under(transaction: &mut Transaction, cover: &HoldScope) -> Result<u64> {
    let hosts = cover.hosts.as_ref().map(Vec::from_iter);
    transaction.one("SELECT coalesce(sum(b.kept), 0) FROM chains c
         JOIN leaves l ON l.tenant = $1 AND l.chain = c.id JOIN batches b ON b.tenant = $1 AND b.leaf = l.index
         WHERE c.tenant = $1 AND c.number > 0 AND ($2::uuid[] IS NULL OR c.host = ANY($2)) AND l.time_ms >= $3 AND l.time_ms < $4", &[&hosts, &cover.since, &cover.until]).await
}

/// Records that are past their period.
#[derive(Default)]
pub struct Due {
    pub expired: u64,
    pub held: u64,
    /// Erased records leave digests, which expire too.
    pub any: bool,
}

from_row!(Due { ; |row| expired: row.read(0)?, held: row.read(1)?, any: row.read(2)? });

/// Counts the records below `size`, by the holds that have not ended at `at`, with one perhaps left out of account.
pub async fn due(
    transaction: &mut Transaction,
    size: u64,
    expired_size: u64,
    at: Time,
    without: Option<Id>,
) -> Result<Due> {
    transaction.one("SELECT coalesce(sum(kept) FILTER (WHERE NOT held), 0), coalesce(sum(kept) FILTER (WHERE held), 0),
                coalesce(bool_or(NOT held AND (kept > 0 OR index >= $3)), false)
         FROM (SELECT l.index, b.kept, EXISTS (
                   SELECT FROM holds h WHERE h.tenant = $1 AND (h.ends_ms IS NULL OR h.ends_ms > $4) AND h.id IS DISTINCT FROM $5
                      AND h.since_ms <= l.time_ms AND l.time_ms < h.until_ms AND (h.hosts IS NULL OR c.host = ANY(h.hosts))) AS held
               FROM leaves l JOIN batches b ON b.tenant = $1 AND b.leaf = l.index JOIN chains c ON c.tenant = $1 AND c.id = l.chain
               WHERE l.tenant = $1 AND l.index < $2 AND b.leaf < $2 AND c.number > 0) past", &[&size, &expired_size, &at, &without]).await
}
