//! Owns the log itself: its leaves and their records in `runs`, each chain's list of them in `chain_leaves`, and what
//! proofs still need of expired leaves in `expired_leaf_hashes` and `pinned_tree_sizes`. Nothing here checks what it reads.

mod by_chain;
mod deletion;
mod pages;
pub mod routine;
mod run;
mod runs;
pub(crate) mod sql;
pub(crate) mod upgrade;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

pub use by_chain::{mislisted_chains, relist, unlisted};
use countersign_proof::{Digest, retention::HoldScope, tree::Subtree};
use countersign_record::{Id, Time};
pub(crate) use deletion::leave_digests_of;
pub use deletion::{
    Candidate, JobLeaf, candidates, delete, drop_unneeded_hashes, leave_digests, of_job, pin_tree_size,
};
pub use pages::{each_holding, in_range, of_chain, of_hosts, until};
use run::Run;
pub use run::{StoredBatch, StoredLeaf};
pub use runs::{compact, take, uncompacted};

use crate::{
    Result, Transaction, logs,
    values::{column, from_row},
};

/// Takes leaves in order, after all that are stored.
pub async fn insert(transaction: &mut Transaction, leaves: &[StoredLeaf]) -> Result<()> {
    if leaves.is_empty() {
        return Ok(());
    }
    runs::write(transaction, leaves).await?;
    by_chain::add(transaction, &column(leaves, |leaf| leaf.batch.place())).await
}

/// The hashes of the subtrees that end with some leaves.
pub struct Hashes(HashMap<u64, Vec<Digest>>);

impl Hashes {
    pub async fn read(transaction: &mut Transaction, last_leaves: &[u64]) -> Result<Hashes> {
        let (mut missing, mut found) =
            (HashSet::<u64>::from_iter(last_leaves.iter().copied()), HashMap::new());
        let mut wanted = Vec::from_iter(missing.iter().copied());
        wanted.sort_unstable();
        for some in wanted.chunks(512) {
            let runs = runs::heads_of(transaction, some).await?;
            let leaves = runs.iter().flat_map(Run::leaves).filter(|leaf| missing.remove(&leaf.batch.index));
            found.extend(leaves.map(|leaf| (leaf.batch.index, leaf.subtrees)));
        }
        // In this order, a leaf that expires meanwhile is found in one place or the other.
        if !missing.is_empty() {
            let sql = "SELECT index, subtrees FROM expired_leaf_hashes WHERE tenant = $1 AND index = ANY($2)";
            let expired: Vec<(u64, Vec<u8>)> = transaction.all(sql, &[&Vec::from_iter(missing)]).await?;
            found.extend(expired.iter().map(|(index, hashes)| (*index, hashes.as_chunks().0.to_vec())));
        }
        Ok(Hashes(found))
    }

    /// `None` where a leaf is missing.
    pub fn of(&self, subtree: Subtree) -> Option<Digest> {
        self.0.get(&subtree.last())?.get(usize::from(subtree.height)).copied()
    }
}

pub async fn at(transaction: &mut Transaction, indexes: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
    let sql = format!(
        "SELECT {} FROM unnest($2) AS w (index), LATERAL {} l",
        sql::WITHOUT_PACK,
        sql::leaf_at("w.index")
    );
    let batches: Vec<StoredBatch> = transaction.all(&sql, &[&indexes]).await?;
    Ok(batches.into_iter().map(|batch| (batch.index, batch.leaf)).collect())
}

pub async fn last(transaction: &mut Transaction) -> Result<Option<Vec<u8>>> {
    let index = "(SELECT last_index FROM runs WHERE tenant = $1 ORDER BY last_index DESC LIMIT 1)";
    let sql = format!("SELECT {} FROM {} l", sql::WITHOUT_PACK, sql::leaf_at(index));
    Ok(transaction.optional::<StoredBatch>(&sql, &[]).await?.map(|batch| batch.leaf))
}

/// The chain's last leaf that ends before the record `first`.
pub async fn before(transaction: &mut Transaction, chain: Id, first: u64) -> Result<Option<Vec<u8>>> {
    let leaf = sql::leaf_at(&sql::before("$2", "$3"));
    let sql = format!("SELECT {} FROM {leaf} l WHERE l.chain = $2", sql::WITHOUT_PACK);
    Ok(transaction.optional::<StoredBatch>(&sql, &[&chain, &first]).await?.map(|batch| batch.leaf))
}

/// The index of the chain's last leaf.
pub async fn newest_of(transaction: &mut Transaction, chain: Id) -> Result<Option<u64>> {
    transaction.one(&format!("SELECT {}", sql::newest("$2")), &[&chain]).await
}

/// When the server took the first leaf from `index` on.
pub async fn time_from(transaction: &mut Transaction, index: u64) -> Result<Option<Time>> {
    transaction.one(&format!("SELECT {}", sql::first_from("times", "$2")), &[&index]).await
}

/// The last leaf that the server took before `time`, and the first that it took from then on.
pub async fn around(transaction: &mut Transaction, time: Time, size: u64) -> Result<[Option<u64>; 2]> {
    let start = first_at(transaction, time, size).await?;
    let first = transaction.one(&format!("SELECT {}", sql::first_from("indexes", "$2")), &[&start]).await?;
    Ok([start.checked_sub(1), first])
}

/// When the server took that record.
pub(crate) async fn time_of(
    transaction: &mut Transaction,
    chain: Option<Id>,
    sequence: Option<u64>,
) -> Result<Option<Time>> {
    let sql = format!("SELECT {}", sql::value_at("time_ms", &sql::holding("$2", "$3")));
    transaction.one(&sql, &[&chain, &sequence]).await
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

/// Each leaf `l` of the server's chain `$2`, and its entry `e` in that chain's list.
fn service_leaves() -> String {
    format!(
        "chain_leaves filed, unnest(sequences, indexes) AS e (sequence, index), LATERAL {} l
         WHERE filed.tenant = $1 AND filed.chain = $2",
        sql::leaf_at("e.index")
    )
}

/// The first record of each leaf of one of the server's chains, up to the record `last`, unless it has expired.
pub async fn service_starts(transaction: &mut Transaction, chain: Id, last: u64) -> Result<Vec<u64>> {
    let sql = format!(
        "SELECT l.first_sequence FROM {} AND e.sequence <= $3 AND (l.kept IS NOT NULL OR $2 = $4) ORDER BY e.sequence",
        service_leaves()
    );
    transaction.all(&sql, &[&chain, &last, &Id::SERVICE]).await
}

/// The last service record before that leaf.
pub async fn service_record_before(transaction: &mut Transaction, leaf: u64) -> Result<u64> {
    let sql = "SELECT sequences[width_bucket($3 - 1, indexes)] FROM chain_leaves
               WHERE tenant = $1 AND chain = $2 AND indexes[1] < $3 ORDER BY part DESC LIMIT 1";
    Ok(transaction.optional(sql, &[&Id::SERVICE, &leaf]).await?.unwrap_or(0))
}

/// The first service record that the server took at that time or later.
pub async fn first_service_record_at(transaction: &mut Transaction, time: Time) -> Result<Option<u64>> {
    let size = logs::read(transaction).await?.size;
    let start = first_at(transaction, time, size).await?;
    let sql = format!(
        "SELECT l.first_sequence FROM {} AND e.index >= $3 ORDER BY e.sequence LIMIT 1",
        service_leaves()
    );
    transaction.optional(&sql, &[&Id::SERVICE, &start]).await
}

/// Each host's chain in the range, with its last record there.
pub async fn chain_ends(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<(Id, u64)>> {
    let sql = format!(
        "SELECT chain, max(last_sequence) FROM {} l WHERE chain > $4 GROUP BY chain",
        sql::leaves_in("$2", "$3")
    );
    transaction.all(&sql, &[&range.start, &range.end, &Id::JOBS]).await
}

/// A host's chain within a range of the log.
pub struct Stretch {
    /// Its last leaf in the range.
    pub newest: Vec<u8>,
    /// Its last leaf before the range, with the index.
    pub earlier: Option<(u64, Vec<u8>)>,
}

pub async fn stretches(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<Stretch>> {
    let sql = format!(
        "SELECT c.last, {} FROM (
             SELECT chain, min(first_sequence) AS first, max(index) AS last FROM {} l WHERE chain > $4 GROUP BY chain
         ) c WHERE c.last >= (SELECT expired_size FROM logs WHERE tenant = $1)
             OR EXISTS (SELECT FROM chains WHERE tenant = $1 AND id = c.chain OFFSET 0)",
        sql::before("c.chain", "c.first"),
        sql::leaves_in("$2", "$3")
    );
    let chains: Vec<(u64, Option<u64>)> =
        transaction.all(&sql, &[&range.start, &range.end, &Id::JOBS]).await?;
    let wanted = Vec::from_iter(chains.iter().flat_map(|&(last, earlier)| earlier.into_iter().chain([last])));
    let leaves = HashMap::<_, _>::from_iter(at(transaction, &wanted).await?);
    let stretch = |(last, earlier): (u64, Option<u64>)| {
        let earlier = earlier
            .filter(|index| *index < range.start)
            .and_then(|index| Some((index, leaves.get(&index)?.clone())));
        Some(Stretch { newest: leaves.get(&last)?.clone(), earlier })
    };
    Ok(chains.into_iter().filter_map(stretch).collect())
}

/// Those of these sizes of the tree whose root can still be worked out. Among expired leaves, it is known only just
/// after one that remains.
pub async fn with_known_root(
    transaction: &mut Transaction,
    sizes: &[u64],
    expired_size: u64,
) -> Result<Vec<u64>> {
    let leaf = sql::leaf_at("w.size - 1");
    let sql = format!("SELECT w.size FROM unnest($2) AS w (size) WHERE w.size >= $3 OR EXISTS {leaf}");
    transaction.all(&sql, &[&sizes, &expired_size]).await
}

/// The hosts with records that no verification has reached yet.
pub async fn unverified_hosts(transaction: &mut Transaction) -> Result<Vec<Id>> {
    let verified = logs::read(transaction).await?.verified_size;
    let sql =
        format!("SELECT DISTINCT host FROM chains c WHERE tenant = $1 AND {} >= $2", sql::newest("c.id"));
    transaction.all(&sql, &[&verified]).await
}

pub async fn records_under(transaction: &mut Transaction, cover: &HoldScope) -> Result<u64> {
    let size = logs::read(transaction).await?.size;
    let (start, end) =
        (first_at(transaction, cover.since, size).await?, first_at(transaction, cover.until, size).await?);
    let sql = format!(
        "SELECT coalesce(sum(l.kept), 0) FROM {} l JOIN chains c ON c.tenant = $1 AND c.id = l.chain
         WHERE c.number > 0 AND ($4::uuid[] IS NULL OR c.host = ANY($4))",
        sql::leaves_in("$2", "$3")
    );
    transaction.one(&sql, &[&start, &end, &cover.hosts.as_ref().map(Vec::from_iter)]).await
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

/// Whether the leaf `l` of the chain `c` is under a hold, other than `$5`, that has not ended at `$4`.
const IS_HELD: &str = "EXISTS (
    SELECT FROM holds h WHERE h.tenant = $1 AND (h.ends_ms IS NULL OR h.ends_ms > $4) AND h.id IS DISTINCT FROM $5
      AND h.since_ms <= l.time_ms AND l.time_ms < h.until_ms AND (h.hosts IS NULL OR c.host = ANY(h.hosts)))";

/// Counts the records below `size`, by the holds that have not ended at `at`, with one perhaps left out of account.
pub async fn due(
    transaction: &mut Transaction,
    size: u64,
    expired_size: u64,
    at: Time,
    without: Option<Id>,
) -> Result<Due> {
    let sql = format!(
        "SELECT coalesce(sum(kept) FILTER (WHERE NOT held), 0), coalesce(sum(kept) FILTER (WHERE held), 0),
                coalesce(bool_or(NOT held AND (kept > 0 OR index >= $3)), false)
         FROM (SELECT l.index, l.kept, {IS_HELD} AS held FROM {} l JOIN chains c ON c.tenant = $1 AND c.id = l.chain
               WHERE l.kept IS NOT NULL AND c.number > 0) past",
        sql::leaves_in("0", "$2")
    );
    transaction.one(&sql, &[&size, &expired_size, &at, &without]).await
}
