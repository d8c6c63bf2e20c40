//! Finds and counts the routine records that a sweep has yet to deal with, and replaces them by their digests.

use std::{collections::HashSet, ops::Range};

use countersign_proof::pack;
use countersign_record::{Id, Time};

use super::{Due, IS_HELD, StoredBatch, runs, sql};
use crate::{Result, Transaction};

/// The newest of a range's batches that have any, in the log's order. It stops at about `records` of them.
pub async fn newest(
    transaction: &mut Transaction,
    range: Range<u64>,
    records: i64,
) -> Result<Vec<StoredBatch>> {
    let leaves = sql::LEAVES_OF_RUN;
    let sql = format!(
        "SELECT leaf.* FROM (
             SELECT l.index, l.routine, sum(l.routine) OVER (ORDER BY l.index DESC) AS reached FROM (
                 SELECT * FROM runs run WHERE tenant = $1 AND last_index >= $2 AND last_index <= ($3 | 63)
                   AND EXISTS (SELECT FROM {leaves} WHERE l.routine > 0 AND l.index >= $2 AND l.index < $3 OFFSET 0)
                 ORDER BY last_index DESC LIMIT 64
             ) run, {leaves} WHERE l.routine > 0 AND l.index >= $2 AND l.index < $3
         ) w, LATERAL {} leaf WHERE w.reached - w.routine < $4 ORDER BY w.index",
        sql::leaf_at("w.index")
    );
    transaction.all(&sql, &[&range.start, &range.end, &records]).await
}

/// Counts those of a range by the holds that have not ended at `at`, with one perhaps left out of account.
pub async fn due(
    transaction: &mut Transaction,
    range: Range<u64>,
    at: Time,
    without: Option<Id>,
) -> Result<Due> {
    let sql = format!(
        "SELECT coalesce(sum(routine) FILTER (WHERE NOT held), 0), coalesce(sum(routine) FILTER (WHERE held), 0),
                coalesce(bool_or(NOT held), false)
         FROM (SELECT l.routine, {IS_HELD} AS held FROM {} l JOIN chains c ON c.tenant = $1 AND c.id = l.chain
               WHERE l.routine > 0) past",
        sql::leaves_in("$2", "$3")
    );
    transaction.one(&sql, &[&range.start, &range.end, &at, &without]).await
}

/// `chosen` has each record's leaf and its position there. No sweep looks again at the leaves that are `done`. The
/// caller holds the log's lock. Returns how many records were still there.
pub async fn remove(
    transaction: &mut Transaction,
    chosen: &HashSet<(u64, usize)>,
    done: &[u64],
) -> Result<i64> {
    let (leaves, mut removed) =
        (Vec::from_iter(chosen.iter().map(|(leaf, _)| *leaf).chain(done.iter().copied())), 0);
    runs::edit(transaction, &leaves, |leaf| {
        let index = leaf.batch.index;
        let replace = |at, entry| {
            if chosen.contains(&(index, at)) { pack::Entry::without_routine(entry) } else { entry }
        };
        if let (Some(kept), Ok(pack)) = (leaf.kept, pack::rewrite(&leaf.batch.pack, replace)) {
            leaf.batch.pack = pack;
            leaf.count_records();
            removed += i64::from(kept - leaf.kept.unwrap_or(0));
        }
        leaf.routine = if done.contains(&index) { 0 } else { leaf.routine };
        true
    })
    .await?;
    Ok(removed)
}
