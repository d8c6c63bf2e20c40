//! Owns `old_leaves` and `old_batches`, where release 0.1.0 had two rows for each leaf, and copies them into runs.

use super::{StoredBatch, StoredLeaf, insert, run::BLOCK};
use crate::{Result, Transaction, values::from_row};

const STEP_LEAVES: u64 = 64 * BLOCK;

from_row!(StoredLeaf {
    kept;
    |row| routine: 0,
    subtrees: row.read::<Vec<u8>>("subtrees")?.as_chunks().0.to_vec(),
    batch: StoredBatch {
        index: row.read("index")?,
        chain: row.read("chain")?,
        first_sequence: row.read("first_sequence")?,
        last_sequence: row.read("last_sequence")?,
        time: row.read("time_ms")?,
        leaf: row.read("leaf")?,
        pack: row.read::<Option<_>>("pack")?.unwrap_or_default(),
    }
});

/// Goes on after the last leaf that is in a run, for about 16 MiB of records. Gives how far it has got, or `None` if no
/// leaf was left.
pub(crate) async fn copy_some(transaction: &mut Transaction) -> Result<Option<u64>> {
    let last: Option<u64> =
        transaction.one("SELECT max(last_index) FROM runs WHERE tenant = $1", &[]).await?;
    let sql = "SELECT * FROM (
            SELECT l.*, b.pack, b.kept, sum(length(b.pack)) OVER (ORDER BY l.index) AS bytes
            FROM (SELECT * FROM old_leaves WHERE tenant = $1 AND index >= $2 ORDER BY index LIMIT $3) l
            LEFT JOIN LATERAL (SELECT pack, kept FROM old_batches WHERE tenant = $1 AND leaf = l.index OFFSET 0) b ON true
        ) page WHERE coalesce(bytes - coalesce(length(pack), 0), 0) < 16777216 ORDER BY index";
    let leaves: Vec<StoredLeaf> =
        transaction.all(sql, &[&last.map_or(0, |last| last + 1), &STEP_LEAVES]).await?;
    insert(transaction, &leaves).await?;
    Ok(leaves.last().map(|leaf| leaf.batch.index + 1))
}
