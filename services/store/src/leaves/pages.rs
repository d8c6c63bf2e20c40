//! Reads leaves with their records, a page at a time.

use std::ops::Range;

use countersign_proof::pack::{self, Entry};
use countersign_record::{Id, Time};
use futures::TryStreamExt;

use crate::{
    Error, Result, Transaction,
    chains::Chain,
    database::Planning,
    values::{Columns, FromRow, column, from_row},
};

pub struct StoredBatch {
    pub index: u64,
    pub chain: Id,
    pub first_sequence: u64,
    pub last_sequence: u64,
    pub time: Time,
    pub leaf: Vec<u8>,
    /// Empty if its records have expired, or its row is missing.
    pub pack: Vec<u8>,
}

from_row!(StoredBatch {
    index, chain, first_sequence, last_sequence, time = "time_ms", leaf;
    |row| pack: row.read::<Option<_>>("pack")?.unwrap_or_default()
});

impl StoredBatch {
    /// Numbered, up to the first that cannot be read.
    pub fn entries(&self) -> impl Iterator<Item = (u64, Entry<'_>)> {
        (self.first_sequence..).zip(pack::entries(&self.pack).map_while(Result::ok))
    }

    pub fn record(&self, sequence: u64) -> Option<&[u8]> {
        self.entries().find_map(|found| match found {
            (at, Entry::Present(record)) if at == sequence => Some(record),
            _ => None,
        })
    }
}

/// Up to `$4` leaves, and no more than about 8 MiB of records.
fn page(condition: &str, order: &str) -> String {
    format!(
        "SELECT * FROM (
             SELECT l.*, b.pack, sum(length(b.pack)) OVER (ORDER BY l.{order}) AS bytes
             FROM (SELECT * FROM leaves WHERE tenant = $1 AND {condition} ORDER BY {order} LIMIT $4) l
             LEFT JOIN batches b ON b.tenant = $1 AND b.leaf = l.index
         ) page WHERE coalesce(bytes - length(pack), 0) < 8388608 ORDER BY {order}"
    )
}

/// The first page of a range of the log.
pub async fn in_range(transaction: &mut Transaction, range: Range<u64>) -> Result<Vec<StoredBatch>> {
    transaction.all(&page("index >= $2 AND index < $3", "index"), &[&range.start, &range.end, &512]).await
}

/// Up to `most` batches of a range of the log: of all hosts, or of those where `person` has an account.
pub async fn of_hosts(
    transaction: &mut Transaction,
    range: Range<u64>,
    person: Option<&str>,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    let Some(person) = person else {
        let sql = page("index >= $2 AND index < $3 AND chain <> $5", "index");
        return transaction.all(&sql, &[&range.start, &range.end, &most, &Id::SERVICE]).await;
    };
    let theirs = "index >= $2 AND index < $3 AND chain IN (
                SELECT c.id FROM chains c JOIN accounts p ON p.tenant = $1 AND p.host = c.host
                WHERE c.tenant = $1 AND lower(p.person) = lower($5))";
    transaction.all(&page(theirs, "index"), &[&range.start, &range.end, &most, &person]).await
}

/// Up to `most` of a chain's batches, from the one that holds `sequence`.
pub async fn of_chain(
    transaction: &mut Transaction,
    chain: Id,
    sequence: u64,
    most: i32,
) -> Result<Vec<StoredBatch>> {
    transaction
        .all(&page("chain = $2 AND last_sequence >= $3", "last_sequence"), &[&chain, &sequence, &most])
        .await
}

/// A page of a chain's batches, backwards from the one that holds `sequence`.
pub async fn until(transaction: &mut Transaction, chain: Id, sequence: u64) -> Result<Vec<StoredBatch>> {
    let sql = page("chain = $2 AND first_sequence <= $3 AND last_sequence < $3 + 1024", "last_sequence DESC");
    transaction.all(&sql, &[&chain, &sequence, &256]).await
}

/// Shows `visit` each batch that holds one of these records, once, with its chain and the leaf before it there.
pub async fn each_holding<E: From<Error>>(
    transaction: &mut Transaction,
    records: &[(Id, u64)],
    mut visit: impl FnMut(StoredBatch, Chain, Option<Vec<u8>>) -> Result<(), E>,
) -> Result<(), E> {
    let sql = "SELECT l.*, b.pack, c.*, (
         SELECT leaf FROM leaves WHERE tenant = $1 AND chain = l.chain AND last_sequence < l.first_sequence
         ORDER BY last_sequence DESC LIMIT 1) AS leaf_before
     FROM (SELECT DISTINCT (
               SELECT index FROM leaves WHERE tenant = $1 AND chain = w.chain AND last_sequence >= w.sequence
               ORDER BY last_sequence LIMIT 1) FROM unnest($2, $3) AS w (chain, sequence)) holding,
          LATERAL (SELECT * FROM leaves WHERE tenant = $1 AND index = holding.index OFFSET 0) l,
          LATERAL (SELECT pack FROM batches WHERE tenant = $1 AND leaf = l.index OFFSET 0) b,
          LATERAL (SELECT * FROM chains WHERE tenant = $1 AND id = l.chain OFFSET 0) c";
    Planning::ByKey.apply(transaction).await?;
    let statement = transaction
        .statement(sql, &[&column(records, |record| record.0), &column(records, |record| record.1)]);
    let mut rows = statement.map_err(Error::from)?.fetch(&mut **transaction);
    while let Some(row) = rows.try_next().await.map_err(Error::from)? {
        let read = || {
            Ok::<_, Error>((StoredBatch::from_row(&row)?, Chain::from_row(&row)?, row.read("leaf_before")?))
        };
        let (batch, chain, leaf_before) = read()?;
        visit(batch, chain, leaf_before)?;
    }
    Ok(())
}
