//! Reads leaves with their records, a page at a time.

use std::{collections::HashMap, ops::Range};

use countersign_record::Id;
use futures::TryStreamExt;

use super::{StoredBatch, run::Run, sql};
use crate::{
    Error, Result, Transaction,
    chains::Chain,
    database::Planning,
    values::{FromRow, column},
};

/// The first page of a range of the log.
pub async fn in_range(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<StoredBatch>> {
    page(transaction, range, None, 512, |_| true).await
}

/// Up to `most` batches of a range of the log: of all hosts, or of those where `person` has an account.
pub async fn of_hosts(
    transaction: &mut Transaction,
    range: Range<u64>,
    person: Option<&str>,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    let Some(person) = person else {
        return page(transaction, range, None, most, |chain| !chain.is_servers()).await;
    };
    let sql = "SELECT c.id FROM chains c JOIN accounts p ON p.tenant = $1 AND p.host = c.host
        WHERE c.tenant = $1 AND lower(p.person) = lower($2)";
    let theirs: Vec<Id> = transaction.all(sql, &[&person]).await?;
    page(transaction, range, Some(&theirs), most, |chain| theirs.contains(&chain)).await
}

/// Up to `most` leaves, and no more than about 8 MiB of records. Only runs with one of `chains` are read.
async fn page(
    transaction: &mut Transaction,
    mut range: Range<u64>,
    chains: Option<&[Id]>,
    most: i32,
    is_wanted: impl Fn(Id) -> bool,
) -> Result<Vec<StoredBatch>> {
    let sql = "SELECT * FROM (
            SELECT *, sum(cardinality(indexes)) OVER earlier AS leaves, sum(length(packs)) OVER earlier AS bytes
            FROM (SELECT * FROM runs WHERE tenant = $1 AND last_index >= $2 AND last_index <= ($3 | 63)
                  AND ($5::uuid[] IS NULL OR chains && $5) ORDER BY last_index LIMIT least($4, 128)) run
            WINDOW earlier AS (ORDER BY last_index ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) page WHERE leaves IS NULL OR leaves < $4 AND bytes < 8388608 ORDER BY last_index";
    Planning::Paged.apply(transaction).await?;
    while !range.is_empty() {
        let runs: Vec<Run> = transaction.all(sql, &[&range.start, &range.end, &most, &chains]).await?;
        let wanted = runs
            .iter()
            .flat_map(Run::batches)
            .filter(|batch| range.contains(&batch.index) && is_wanted(batch.chain));
        let page = Vec::from_iter(wanted.take(most.unsigned_abs() as usize));
        match runs.last() {
            // The run's own key is at least where this page began, whatever its other columns say.
            Some(last) if page.is_empty() => {
                range.start = range.start.max(last.indexes.last().copied().unwrap_or(0)) + 1
            }
            _ => return Ok(page),
        }
    }
    Ok(Vec::new())
}

/// Up to `$4` leaves of the chain `$2`. A page takes eight rows of `chain_leaves`, which stand for about 512 records or
/// for eight large batches.
fn chain_page(parts: &str, sequences: &str, order: &str) -> String {
    format!(
        "SELECT leaf.* FROM (
             SELECT e.* FROM (SELECT * FROM chain_leaves WHERE tenant = $1 AND chain = $2 AND {parts} ORDER BY part {order}
                              LIMIT least($4, 8)) filed, unnest(sequences, indexes) AS e (sequence, index)
             WHERE e.sequence {sequences} ORDER BY e.sequence {order} LIMIT $4
         ) e, LATERAL {} leaf WHERE leaf.chain = $2 AND leaf.last_sequence = e.sequence ORDER BY e.sequence {order}",
        sql::leaf_at("e.index")
    )
}

/// Up to `most` of a chain's batches, from the one that holds `sequence`.
pub async fn of_chain(
    transaction: &mut Transaction,
    chain: Id,
    sequence: u64,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    let sql = chain_page("part >= $3 / 64 AND sequences[cardinality(sequences)] >= $3", ">= $3", "");
    transaction.all(&sql, &[&chain, &sequence, &most]).await
}

/// A page of a chain's batches, backwards from the one that holds `sequence`.
pub async fn until(transaction: &mut Transaction, chain: Id, sequence: u64) -> Result<Vec<StoredBatch>> {
    let holding = of_chain(transaction, chain, sequence, 1).await?.into_iter();
    let sql = chain_page("part <= $3 / 64 AND sequences[1] < $3", "< $3", "DESC");
    let earlier: Vec<StoredBatch> = transaction.all(&sql, &[&chain, &sequence, &256]).await?;
    Ok(holding.filter(|batch| batch.first_sequence <= sequence).chain(earlier).collect())
}

/// Shows `visit` each batch that holds one of these records, once, with its chain and the leaf before it there.
pub async fn each_holding<E: From<Error>>(
    transaction: &mut Transaction,
    records: &[(Id, u64)],
    mut visit: impl FnMut(StoredBatch, Chain, Option<Vec<u8>>) -> Result<(), E>,
) -> Result<(), E> {
    Planning::ByKey.apply(transaction).await?;
    let sql = format!(
        "SELECT DISTINCT * FROM (SELECT {} AS index, {} FROM unnest($2, $3) AS w (chain, sequence) OFFSET 0) found
         WHERE index IS NOT NULL",
        sql::holding("w.chain", "w.sequence"),
        sql::before("w.chain", "w.sequence")
    );
    let found: Vec<(u64, Option<u64>)> = transaction
        .all(&sql, &[&column(records, |record| record.0), &column(records, |record| record.1)])
        .await?;
    let earlier =
        super::at(transaction, &Vec::from_iter(found.iter().filter_map(|(_, before)| *before))).await?;
    let (before, earlier) = (HashMap::<_, _>::from_iter(found), HashMap::<_, _>::from_iter(earlier));
    let sql = format!(
        "SELECT leaf.*, c.* FROM unnest($2) AS w (index), LATERAL {} leaf,
         LATERAL (SELECT * FROM chains WHERE tenant = $1 AND id = leaf.chain OFFSET 0) c",
        sql::leaf_at("w.index")
    );
    let statement = transaction.statement(&sql, &[&Vec::from_iter(before.keys())]);
    let mut rows = statement.map_err(Error::from)?.fetch(&mut **transaction);
    while let Some(row) = rows.try_next().await.map_err(Error::from)? {
        let batch = StoredBatch::from_row(&row).map_err(Error::from)?;
        let leaf_before = before.get(&batch.index).and_then(|index| earlier.get(index.as_ref()?)).cloned();
        visit(batch, Chain::from_row(&row).map_err(Error::from)?, leaf_before)?;
    }
    Ok(())
}
