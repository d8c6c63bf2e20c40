//! Finds and counts the routine records that a sweep has yet to deal with, and replaces them by their digests.

use std::{collections::HashSet, ops::Range};

use countersign_proof::pack;
use countersign_record::{Id, Time};

use super::{Due, StoredBatch, records_in};
use crate::{Result, Transaction, values::column};

pub(super) fn count_in(pack: &[u8]) -> i32 {
    pack::entries(pack).flatten().filter(|entry| entry.is_routine()).count() as i32
}

/// The newest of a range's batches that have any, in the log's order. It stops at about `records` of them.
pub async fn newest(
    transaction: &mut Transaction,
    range: Range<u64>,
    records: i64,
) -> Result<Vec<StoredBatch>> {
    let sql = "SELECT l.*, b.pack FROM (
            SELECT leaf, pack, routine, sum(routine) OVER (ORDER BY leaf DESC) AS reached FROM (
                SELECT * FROM batches WHERE tenant = $1 AND leaf >= $2 AND leaf < $3 AND routine > 0 ORDER BY leaf DESC LIMIT $4) b
        ) b, LATERAL (SELECT * FROM leaves WHERE tenant = $1 AND index = b.leaf OFFSET 0) l
        WHERE reached - routine < $4 ORDER BY l.index";
    transaction.all(sql, &[&range.start, &range.end, &records]).await
}

/// Counts those of a range by the holds that have not ended at `at`, with one perhaps left out of account.
pub async fn due(
    transaction: &mut Transaction,
    range: Range<u64>,
    at: Time,
    without: Option<Id>,
) -> Result<Due> {
    transaction.one("SELECT coalesce(sum(routine) FILTER (WHERE NOT held), 0), coalesce(sum(routine) FILTER (WHERE held), 0), coalesce(bool_or(NOT held), false)
         FROM (SELECT b.routine, EXISTS (
                   SELECT FROM holds h WHERE h.tenant = $1 AND (h.ends_ms IS NULL OR h.ends_ms > $4) AND h.id IS DISTINCT FROM $5
                     AND h.since_ms <= l.time_ms AND l.time_ms < h.until_ms AND (h.hosts IS NULL OR c.host = ANY(h.hosts))) AS held
               FROM batches b JOIN leaves l ON l.tenant = $1 AND l.index = b.leaf JOIN chains c ON c.tenant = $1 AND c.id = l.chain
               WHERE b.tenant = $1 AND b.leaf >= $2 AND b.leaf < $3 AND l.index >= $2 AND l.index < $3 AND b.routine > 0) past",
        &[&range.start, &range.end, &at, &without]).await
}

/// `chosen` has each record's leaf and its position there. No sweep looks again at the leaves that are `done`. The
/// caller holds the log's lock. Returns how many records were still there.
pub async fn remove(
    transaction: &mut Transaction,
    chosen: &HashSet<(u64, usize)>,
    done: &[u64],
) -> Result<i64> {
    let leaves = Vec::from_iter(HashSet::<u64>::from_iter(
        chosen.iter().map(|(leaf, _)| *leaf).chain(done.iter().copied()),
    ));
    let stored: Vec<(u64, Vec<u8>, i32)> = transaction
        .all("SELECT leaf, pack, routine FROM batches WHERE tenant = $1 AND leaf = ANY($2)", &[&leaves])
        .await?;
    let (mut rows, mut removed) = (Vec::new(), 0);
    for (leaf, old, waiting) in stored {
        let Ok(new) =
            pack::rewrite(
                &old,
                |at, entry| if chosen.contains(&(leaf, at)) { entry.without_routine() } else { entry },
            )
        else {
            continue;
        };
        removed += i64::from(records_in(&old) - records_in(&new));
        rows.push((
            leaf,
            records_in(&new),
            if done.contains(&leaf) { 0 } else { count_in(&new).min(waiting) },
            new,
        ));
    }
    let sql = "UPDATE batches b SET kept = new.kept, routine = new.routine, pack = new.pack
        FROM (SELECT * FROM unnest($2, $3, $4, $5) AS new (leaf, kept, routine, pack) LIMIT cardinality($2)) new
        WHERE b.tenant = $1 AND b.leaf = new.leaf";
    let (leaves, kept, waiting) =
        (column(&rows, |row| row.0), column(&rows, |row| row.1), column(&rows, |row| row.2));
    transaction
        .change(sql, &[&leaves, &kept, &waiting, &column(&rows, |row| row.3.clone())])
        .await
        .map(|()| removed)
}
