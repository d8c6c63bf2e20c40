//! Deletes records and leaves, and keeps what later proofs will ask for. The caller holds the log's lock.

use countersign_proof::pack::{self, Entry};
use countersign_record::{Id, Time};

use super::{StoredBatch, StoredLeaf, by_chain, runs, sql};
use crate::{
    Result, Transaction,
    search::Records,
    values::{column, from_row},
};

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
    index, chain, host, time = "time_ms", kept, next_has_pack, is_pinned;
    |row| is_proved: false,
    leaf: StoredBatch::from_row(row)?.leaf,
    records: Records { chain: row.read("number")?, first: row.read("first_sequence")?, last: row.read("last_sequence")? },
    previous_time: row.read::<Option<_>>("previous_ms")?.unwrap_or_default()
});

/// The newest of the hosts' leaves below an index, and no more than `most`.
pub async fn candidates(transaction: &mut Transaction, below: u64, most: i64) -> Result<Vec<Candidate>> {
    let leaves = sql::LEAVES_OF_RUN;
    let sql = format!(
        "SELECT {}, l.kept, c.host, c.number, {} AS previous_ms, {} AS next_has_pack, {IS_PINNED} AS is_pinned
         FROM (
             SELECT l.index FROM (
                 SELECT * FROM runs run WHERE tenant = $1 AND last_index <= ($2 | 63)
                   AND EXISTS (SELECT FROM {leaves} WHERE l.index < $2 AND l.chain > $3 OFFSET 0)
                 ORDER BY last_index DESC LIMIT 32
             ) run, {leaves} WHERE l.index < $2 AND l.chain > $3 ORDER BY l.index DESC LIMIT $4
         ) w, LATERAL {} l, LATERAL (SELECT host, number FROM chains WHERE tenant = $1 AND id = l.chain OFFSET 0) c
         ORDER BY w.index DESC",
        sql::WITHOUT_PACK,
        sql::value_at("time_ms", &sql::before("l.chain", "l.last_sequence")),
        sql::value_at("kept IS NOT NULL", &sql::holding("l.chain", "(l.last_sequence + 1)")),
        sql::leaf_at("w.index"),
    );
    transaction.all(&sql, &[&below, &Id::JOBS, &most]).await
}

/// Whether the leaf `l` ends a tree that someone may ask for a proof from.
const IS_PINNED: &str = "l.index + 1 IN (SELECT size FROM pinned_tree_sizes WHERE tenant = $1
                                         UNION ALL SELECT size FROM cosignatures WHERE tenant = $1)";

/// One of the leaves that are left of a CI job.
pub struct JobLeaf {
    /// Without its pack.
    pub batch: StoredBatch,
    pub kept: Option<i32>,
    pub is_pinned: bool,
}

from_row!(JobLeaf { kept, is_pinned; |row| batch: StoredBatch::from_row(row)? });

/// Those of the job's own chain, and those of the job chain that begin with one of `records`.
pub async fn of_job(transaction: &mut Transaction, job: Id, records: &[u64]) -> Result<Vec<JobLeaf>> {
    let sql = format!(
        "SELECT {}, l.kept, {IS_PINNED} AS is_pinned FROM (
             SELECT unnest(indexes) AS index FROM chain_leaves WHERE tenant = $1 AND chain = $2
             UNION SELECT {} FROM unnest($4) AS r (sequence)
         ) w, LATERAL {} l WHERE l.chain = $2 OR l.chain = $3 AND l.first_sequence = ANY($4)",
        sql::WITHOUT_PACK,
        sql::holding("$3", "r.sequence"),
        sql::leaf_at("w.index"),
    );
    transaction.all(&sql, &[&job, &Id::JOBS, &records]).await
}

/// Whether a proof of some leaf needs the hashes in the row `s`.
fn is_needed() -> String {
    let nearest = sql::first_from("indexes", "(s.index + 1 - subtree_reach(s.index))");
    format!("coalesce({nearest} <= s.index + subtree_reach(s.index), false)")
}

/// Deletes the packs of some leaves, and some of those leaves themselves. A hash stays where a remaining leaf's proof
/// needs it.
pub async fn delete(transaction: &mut Transaction, packs: &[u64], leaves: &[u64]) -> Result<()> {
    let mut gone = Vec::new();
    runs::edit(transaction, packs, |leaf| {
        leaf.drop_pack();
        let stays = !leaves.contains(&leaf.batch.index);
        gone.extend((!stays).then(|| leaf.clone()));
        stays
    })
    .await?;
    by_chain::remove(transaction, &column(&gone, |leaf| leaf.batch.place())).await?;
    let sql = format!(
        "INSERT INTO expired_leaf_hashes (tenant, index, subtrees)
         SELECT $1, s.index, s.subtrees FROM unnest($2, $3) AS s (index, subtrees) WHERE {} ON CONFLICT DO NOTHING",
        is_needed()
    );
    transaction
        .change(
            &sql,
            &[&column(&gone, |leaf| leaf.batch.index), &column(&gone, |leaf| leaf.subtrees.concat())],
        )
        .await
}

pub async fn drop_unneeded_hashes(transaction: &mut Transaction) -> Result<()> {
    let sql = format!("DELETE FROM expired_leaf_hashes s WHERE tenant = $1 AND NOT {}", is_needed());
    transaction.change(&sql, &[]).await
}

/// Keeps a checkpoint of this size comparable with later ones, whatever expires.
pub async fn pin_tree_size(transaction: &mut Transaction, size: u64) -> Result<()> {
    let sql = "INSERT INTO pinned_tree_sizes (tenant, size) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    transaction.change(sql, &[&size]).await
}

/// Replaces all records of these leaves by their digests.
pub async fn leave_digests(transaction: &mut Transaction, leaves: &[u64]) -> Result<()> {
    runs::edit(transaction, leaves, |leaf| replace_by_digests(leaf, |_| true)).await
}

/// Replaces these records of one chain by their digests.
pub(crate) async fn leave_digests_of(
    transaction: &mut Transaction,
    chain: Id,
    records: &[Records],
) -> Result<()> {
    let sql = "SELECT DISTINCT e.index FROM unnest($3, $4) AS r (first, last), LATERAL (
            SELECT * FROM chain_leaves WHERE tenant = $1 AND chain = $2 AND part BETWEEN r.first / 64 AND (r.last + 1024) / 64 OFFSET 0
        ) filed, unnest(sequences, indexes, 0::bigint || sequences) AS e (sequence, index, previous)
        WHERE e.sequence >= r.first AND e.previous < r.last";
    let [_, firsts, lasts] = Records::columns(records);
    let leaves: Vec<u64> = transaction.all(sql, &[&chain, &firsts, &lasts]).await?;
    runs::edit(transaction, &leaves, |leaf| {
        let (first, last) = (leaf.batch.first_sequence.cast_signed(), leaf.batch.last_sequence.cast_signed());
        let within = Vec::from_iter(records.iter().filter(|run| run.first <= last && first <= run.last));
        let is_chosen =
            |at: usize| within.iter().any(|run| (run.first..=run.last).contains(&(first + at as i64)));
        leaf.batch.chain != chain || within.is_empty() || replace_by_digests(leaf, is_chosen)
    })
    .await
}

/// Always true, since the leaf stays.
fn replace_by_digests(leaf: &mut StoredLeaf, is_chosen: impl Fn(usize) -> bool) -> bool {
    if leaf.kept.is_some() {
        let replace = |at, entry| if is_chosen(at) { Entry::Removed(Entry::digest(&entry)) } else { entry };
        // A pack that cannot be read may still hold the records, so all of it goes.
        leaf.batch.pack = pack::rewrite(&leaf.batch.pack, replace).unwrap_or_default();
        leaf.count_records();
    }
    true
}
