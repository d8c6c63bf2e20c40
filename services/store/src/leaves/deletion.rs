//! Deletes records and leaves, and keeps what later proofs will ask for.

use countersign_proof::pack::{self, Entry};
use countersign_record::{Id, Time};

use super::records_in;
use crate::{Result, Transaction, search::Records, values::from_row};

/// A leaf that expiry may delete.
pub struct Candidate {
    pub index: u64,
    pub leaf: Vec<u8>,
    /// Whether its row is what the log signed for, and old enough. It is false until the server has checked that.
    pub is_proved: bool,
    pub chain: Id,
    pub host: Id,
    pub records: Records,
    pub time: Time,
    /// Of its chain's leaf before it.
    pub previous_time: Time,
    /// How many records its pack holds, if it still has a pack.
    pub kept: Option<i32>,
    /// Whether its chain's next leaf has a pack, if there is such a leaf.
    pub next_has_pack: Option<bool>,
    /// It ends a tree that someone may ask for a proof from.
    pub is_pinned: bool,
}

from_row!(Candidate {
    index, leaf, chain, host, time = "time_ms", kept, next_has_pack, is_pinned;
    |row| is_proved: false,
    records: Records { chain: row.read("number")?, first: row.read("first_sequence")?, last: row.read("last_sequence")? },
    previous_time: row.read::<Option<_>>("previous_ms")?.unwrap_or_default()
});

/// The newest `most` of the hosts' leaves below an index.
pub async fn candidates(transaction: &mut Transaction, below: u64, most: i64) -> Result<Vec<Candidate>> {
    transaction.all("SELECT l.*, c.host, c.number,
             (SELECT kept FROM batches WHERE tenant = $1 AND leaf = l.index) AS kept,
             (SELECT time_ms FROM leaves WHERE tenant = $1 AND chain = l.chain AND last_sequence < l.last_sequence
              ORDER BY last_sequence DESC LIMIT 1) AS previous_ms,
             (SELECT (SELECT true FROM batches WHERE tenant = $1 AND leaf = n.index) IS NOT NULL FROM leaves n
              WHERE tenant = $1 AND chain = l.chain AND last_sequence > l.last_sequence ORDER BY last_sequence LIMIT 1) AS next_has_pack,
             l.index + 1 IN (SELECT size FROM pinned_tree_sizes WHERE tenant = $1 UNION ALL SELECT size FROM cosignatures WHERE tenant = $1) AS is_pinned
         FROM (SELECT index, chain, first_sequence, last_sequence, time_ms, leaf FROM leaves
               WHERE tenant = $1 AND index < $2 AND chain <> $3 ORDER BY index DESC LIMIT $4) l
         JOIN chains c ON c.tenant = $1 AND c.id = l.chain ORDER BY l.index DESC", &[&below, &Id::SERVICE, &most]).await
}

/// Deletes the packs of some leaves, and some leaves themselves. A hash stays where a remaining leaf's proof needs it.
pub async fn delete(transaction: &mut Transaction, packs: &[u64], leaves: &[u64]) -> Result<()> {
    let sql = "WITH packs AS (DELETE FROM batches WHERE tenant = $1 AND leaf = ANY($2)),
                    gone AS (DELETE FROM leaves WHERE tenant = $1 AND index = ANY($3) RETURNING index, subtrees)
               INSERT INTO expired_leaf_hashes (tenant, index, subtrees)
               SELECT $1, index, subtrees FROM gone g WHERE EXISTS (
                   SELECT FROM leaves l WHERE l.tenant = $1 AND l.index <> ALL($3)
                   AND l.index BETWEEN g.index + 1 - subtree_reach(g.index) AND g.index + subtree_reach(g.index) OFFSET 0)
               ON CONFLICT DO NOTHING";
    transaction.change(sql, &[&packs, &leaves]).await
}

pub async fn drop_unneeded_hashes(transaction: &mut Transaction) -> Result<()> {
    let sql = "DELETE FROM expired_leaf_hashes s WHERE tenant = $1 AND NOT EXISTS (
                   SELECT FROM leaves l WHERE l.tenant = $1
                   AND l.index BETWEEN s.index + 1 - subtree_reach(s.index) AND s.index + subtree_reach(s.index) OFFSET 0)";
    transaction.change(sql, &[]).await
}

/// Keeps a checkpoint of this size comparable with later ones, whatever expires.
pub async fn pin_tree_size(transaction: &mut Transaction, size: u64) -> Result<()> {
    transaction
        .change(
            "INSERT INTO pinned_tree_sizes (tenant, size) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            &[&size],
        )
        .await
}

/// Replaces the records at the chosen positions of a leaf's pack by their digests.
pub async fn leave_digests(
    transaction: &mut Transaction,
    leaf: u64,
    is_chosen: impl Fn(usize) -> bool,
) -> Result<()> {
    let stored = transaction
        .optional::<Vec<u8>>("SELECT pack FROM batches WHERE tenant = $1 AND leaf = $2", &[&leaf])
        .await?;
    let Some(stored) = stored else { return Ok(()) };
    // A pack that cannot be read may still hold the records, so all of it goes.
    let pack = pack::rewrite(
        &stored,
        |at, entry| if is_chosen(at) { Entry::Removed(entry.digest()) } else { entry },
    );
    let pack = pack.unwrap_or_default();
    transaction
        .change(
            "UPDATE batches SET pack = $3, kept = $4, routine = least(routine, $5) WHERE tenant = $1 AND leaf = $2",
            &[&leaf, &pack, &records_in(&pack), &super::routine::count_in(&pack)],
        )
        .await
}

/// Replaces these records of one chain by their digests.
pub(crate) async fn leave_digests_of(
    transaction: &mut Transaction,
    chain: Id,
    records: &[Records],
) -> Result<()> {
    let lowest = records.iter().map(|run| run.first).min();
    let highest = records.iter().map(|run| run.last).max();
    let leaves: Vec<(u64, i64, i64)> = transaction.all("SELECT index, first_sequence, last_sequence FROM leaves
         WHERE tenant = $1 AND chain = $2 AND last_sequence BETWEEN $3 AND $4 + 1024 AND first_sequence <= $4", &[&chain, &lowest, &highest]).await?;
    for (leaf, first, last) in leaves {
        let within: Vec<_> = records
            .iter()
            .filter(|run| run.first <= last && first <= run.last)
            .map(|run| run.first..=run.last)
            .collect();
        if !within.is_empty() {
            leave_digests(transaction, leaf, |at| {
                within.iter().any(|run| run.contains(&(first + at as i64)))
            })
            .await?;
        }
    }
    Ok(())
}
