//! `chain_leaves`, which finds a chain's leaves in the log.

use countersign_record::Id;

use super::{StoredBatch, sql};
use crate::{Result, Transaction, values::column};

/// A chain, the last record under one of its leaves, and that leaf's index.
pub(super) type Place = (Id, u64, u64);

impl StoredBatch {
    pub(super) fn place(&self) -> Place {
        (self.chain, self.last_sequence, self.index)
    }
}

/// Each is past those that its part lists already.
pub(super) async fn add(transaction: &mut Transaction, places: &[Place]) -> Result<()> {
    let sql = "INSERT INTO chain_leaves AS filed (tenant, chain, part, sequences, indexes)
        SELECT $1, chain, sequence / 64, array_agg(sequence ORDER BY index), array_agg(index ORDER BY index)
        FROM unnest($2, $3, $4) AS new (chain, sequence, index) GROUP BY 2, 3
        ON CONFLICT (tenant, chain, part) DO UPDATE
        SET sequences = filed.sequences || excluded.sequences, indexes = filed.indexes || excluded.indexes";
    let (chains, sequences) = (column(places, |place| place.0), column(places, |place| place.1));
    transaction.change(sql, &[&chains, &sequences, &column(places, |place| place.2)]).await
}

pub(super) async fn remove(transaction: &mut Transaction, places: &[Place]) -> Result<()> {
    let sql = "DELETE FROM chain_leaves filed
        USING (SELECT DISTINCT chain, sequence / 64 AS part FROM unnest($2, $3) AS gone (chain, sequence) LIMIT cardinality($2)) gone
        WHERE filed.tenant = $1 AND filed.chain = gone.chain AND filed.part = gone.part
        RETURNING filed.chain, sequences, indexes";
    let parts: Vec<(Id, Vec<u64>, Vec<u64>)> =
        transaction.all(sql, &[&column(places, |place| place.0), &column(places, |place| place.1)]).await?;
    let mut rest = Vec::new();
    for (chain, sequences, indexes) in parts {
        rest.extend(sequences.into_iter().zip(indexes).map(|(sequence, index)| (chain, sequence, index)));
    }
    rest.retain(|place| !places.contains(place));
    add(transaction, &rest).await
}

/// The rows that `runs` determines for the chains `$2`, or for all if that is null.
fn derived() -> String {
    // A run whose arrays were cut to different lengths gives nulls.
    format!(
        "SELECT run.tenant, l.chain, l.last_sequence / 64,
                array_agg(l.last_sequence ORDER BY l.index), array_agg(l.index ORDER BY l.index)
         FROM runs run, {} WHERE run.tenant = $1 AND (l.index, l.chain, l.last_sequence) IS NOT NULL
           AND ($2::uuid[] IS NULL OR run.chains && $2 AND l.chain = ANY($2)) GROUP BY 1, 2, 3",
        sql::LEAVES_OF_RUN
    )
}

/// The chains whose lists differ from what `runs` says. It needs no lock.
pub async fn mislisted_chains(transaction: &mut Transaction) -> Result<Vec<Id>> {
    let sql = format!(
        "SELECT DISTINCT chain FROM (SELECT * FROM chain_leaves WHERE tenant = $1 UNION ALL {}) both_lists
         GROUP BY chain, part, sequences, indexes HAVING count(*) = 1",
        derived()
    );
    transaction.all(&sql, &[&None::<&[Id]>]).await
}

/// Writes those chains' lists again, and gives how many rows it removed and added. The caller holds the log's lock.
pub async fn relist(transaction: &mut Transaction, chains: &[Id]) -> Result<[u64; 2]> {
    let removed =
        transaction.run("DELETE FROM chain_leaves WHERE tenant = $1 AND chain = ANY($2)", &[&chains]).await?;
    let sql = format!("INSERT INTO chain_leaves {}", derived());
    Ok([removed, transaction.run(&sql, &[&chains]).await?])
}

/// Of neighbouring batches, the indexes of those that a search by their first or last record would not find.
pub async fn unlisted(transaction: &mut Transaction, batches: &[StoredBatch]) -> Result<Vec<u64>> {
    // A list can go wrong between these two records only if it does at one of them, or is out of order.
    // An index then leads to the first run whose key is not below it.
    let sql = format!(
        "SELECT b.index FROM unnest($2, $3, $4, $5) AS b (chain, first, last, index)
         WHERE {} IS DISTINCT FROM b.index OR b.first < b.last AND {} IS DISTINCT FROM b.index
         UNION ALL (
             SELECT unnest($5) EXCEPT SELECT index FROM (
                 SELECT indexes, last_index, coalesce(lag(last_index) OVER (ORDER BY last_index), -1) AS earlier
                 FROM runs WHERE tenant = $1 AND last_index >= $6 AND last_index <= ($7 | 63)
             ) run, unnest(indexes) AS index WHERE index > earlier AND index <= last_index
         )",
        sql::holding("b.chain", "b.last"),
        sql::holding("b.chain", "b.first")
    );
    let (chains, indexes) = (column(batches, |batch| batch.chain), column(batches, |batch| batch.index));
    let (firsts, lasts) =
        (column(batches, |batch| batch.first_sequence), column(batches, |batch| batch.last_sequence));
    let (lowest, highest) = (indexes.iter().min(), indexes.iter().max());
    transaction.all(&sql, &[&chains, &firsts, &lasts, &indexes, &lowest, &highest]).await
}
