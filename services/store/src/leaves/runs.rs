//! Writes the rows of `runs`. Whoever calls these holds the log's lock.

use std::{collections::HashSet, ops::Range};

use super::run::{BLOCK, MOST_BYTES, Run, StoredLeaf};
use crate::{Result, Transaction};

/// All but the records.
const HEADS: &str = "indexes, chains, first_sequences, last_sequences, times, kept, routine, head_ends, pack_ends, \
    tenant_id, heads, ''::bytea AS packs";
/// The keys of the runs that would hold the leaves `$2`.
const HOLDING: &str =
    "SELECT DISTINCT (SELECT last_index FROM runs WHERE tenant = $1 AND last_index >= wanted
    ORDER BY last_index LIMIT 1) AS key FROM unnest($2) AS wanted";

/// Takes leaves in the log's order, with no stored leaf between two of them.
pub(super) async fn write(transaction: &mut Transaction, leaves: &[StoredLeaf]) -> Result<()> {
    let sql =
        "INSERT INTO runs (tenant, last_index, indexes, chains, first_sequences, last_sequences, times, kept,
            routine, head_ends, pack_ends, tenant_id, heads, packs)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
    for run in Vec::from_iter(Run::split(leaves)) {
        let Run {
            indexes, chains, first_sequences: firsts, last_sequences: lasts, times, kept, routine, ..
        } = &run;
        let Run { head_ends, pack_ends, tenant_id, heads, packs, .. } = &run;
        transaction
            .change(
                sql,
                &[
                    &indexes.last(),
                    indexes,
                    chains,
                    firsts,
                    lasts,
                    times,
                    kept,
                    routine,
                    head_ends,
                    pack_ends,
                    tenant_id,
                    heads,
                    packs,
                ],
            )
            .await?;
    }
    Ok(())
}

/// Removes the runs that end in a range, and gives their leaves. `chain_leaves` still lists them.
pub async fn take(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<StoredLeaf>> {
    let sql = "DELETE FROM runs WHERE tenant = $1 AND last_index >= $2 AND last_index < $3 RETURNING *";
    let runs: Vec<Run> = transaction.all(sql, &[&range.start, &range.end]).await?;
    let mut leaves = Vec::from_iter(runs.iter().flat_map(Run::leaves));
    leaves.sort_by_key(|leaf| leaf.batch.index);
    Ok(leaves)
}

/// The runs that hold these leaves, without their records. It needs no lock.
pub(super) async fn heads_of(transaction: &mut Transaction, indexes: &[u64]) -> Result<Vec<Run>> {
    let sql = format!(
        "SELECT run.* FROM ({HOLDING}) holding,
         LATERAL (SELECT {HEADS} FROM runs WHERE tenant = $1 AND last_index = holding.key OFFSET 0) run"
    );
    transaction.all(&sql, &[&indexes]).await
}

/// Has `change` change each of these leaves, and removes those for which it is false.
pub(super) async fn edit(
    transaction: &mut Transaction,
    indexes: &[u64],
    mut change: impl FnMut(&mut StoredLeaf) -> bool,
) -> Result<()> {
    let wanted = HashSet::<&u64>::from_iter(indexes);
    for key in transaction.all::<Option<u64>>(HOLDING, &[&indexes]).await?.into_iter().flatten() {
        let run: Run =
            transaction.one("SELECT * FROM runs WHERE tenant = $1 AND last_index = $2", &[&key]).await?;
        let old = run.leaves();
        let mut new = old.clone();
        new.retain_mut(|leaf| !wanted.contains(&leaf.batch.index) || change(leaf));
        if new != old {
            transaction.change("DELETE FROM runs WHERE tenant = $1 AND last_index = $2", &[&key]).await?;
            write(transaction, &new).await?;
        }
    }
    Ok(())
}

/// The whole blocks that compaction has yet to look at. It needs no lock.
pub async fn uncompacted(transaction: &mut Transaction) -> Result<Range<u64>> {
    let (start, size): (u64, u64) =
        transaction.one("SELECT compacted_size, size FROM logs WHERE tenant = $1", &[]).await?;
    Ok(start / BLOCK..size / BLOCK)
}

/// Joins the short runs of the next few blocks. Each commit leaves a run of its own, which is often one leaf.
pub async fn compact(transaction: &mut Transaction) -> Result<()> {
    const BLOCKS_SEEN: u64 = 256;
    const BLOCKS_JOINED: i64 = 4;
    let blocks = uncompacted(transaction).await?;
    let mut end = blocks.end.min(blocks.start + BLOCKS_SEEN);
    // Joining leaves no more runs than this, so a block with no more is not worth writing again.
    let sql = format!(
        "SELECT last_index / {BLOCK} FROM runs WHERE tenant = $1 AND last_index >= $2 AND last_index < $3
         GROUP BY 1 HAVING count(*) > 1 + 2 * sum(length(packs)) / {MOST_BYTES} ORDER BY 1 LIMIT $4"
    );
    let scattered: Vec<u64> =
        transaction.all(&sql, &[&(blocks.start * BLOCK), &(end * BLOCK), &BLOCKS_JOINED]).await?;
    for block in scattered {
        let leaves = take(transaction, block * BLOCK..(block + 1) * BLOCK).await?;
        write(transaction, &leaves).await?;
        end = block + 1;
    }
    crate::logs::note_compacted(transaction, end * BLOCK).await
}
