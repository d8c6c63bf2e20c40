//! The search rows that the records give, in temporary tables, so that the server's memory does not grow with the log.

use std::ops::Range;

use countersign_record::{Id, Time};

use super::comparison::{self, COUNTS, create_empty, stored_tables};
use crate::{
    Result, Transaction,
    database::Tables,
    leaves,
    search::{BatchRows, Projection},
    values::{column, from_row},
};

/// A row that chains share has no chain and no record.
const SHARED: &str = "NULL::bigint, NULL::bigint";

/// Each search table, its key, and how a row of it gives its chain and record.
const TABLES: [(&str, &str, &str); 9] = [
    ("inventory", "chain, sequence", "chain, sequence"),
    ("actors", "id", SHARED),
    ("action_kinds", "id", SHARED),
    ("action_steps", "kind, position", SHARED),
    ("attempts", "chain, sequence", "chain, sequence"),
    ("other_targets", "chain, sequence, key", "chain, sequence"),
    ("missed_reports", "chain, sequence", "chain, sequence"),
    ("decisions", "chain, sequence", "chain, sequence"),
    ("sessions", "chain, sequence", "chain, sequence"),
];

/// Keeping a key up for each of their rows would be most of the work. Only rows that are still open are looked up.
const WITHOUT_KEY: [&str; 2] = ["attempts", "other_targets"];
const OPEN_ROWS: &str = "CREATE INDEX ON derived_attempts (chain, sequence) WHERE result IS NULL;
    CREATE INDEX ON derived_attempts (chain) WHERE category = 0;
    CREATE INDEX ON derived_sessions (chain) WHERE ended_ms IS NULL";

/// A chain's number, and a record of it.
pub type RowPlace = (i64, i64);

pub struct Derived {
    stored: Tables,
}

/// How one chain's rows of one table differ. The rows that chains share have no chain.
pub struct Difference {
    pub table: String,
    pub chain: Option<Id>,
    pub host: Option<Id>,
    pub first: Option<u64>,
    last: Option<u64>,
    /// When the server took the first and the last of their records.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub edited: i64,
    pub hidden: i64,
    pub invented: i64,
}

from_row!(Difference { table = "name", chain = "id", host, first, last, edited, hidden, invented; |_row| since: None, until: None });

impl Derived {
    pub async fn begin(transaction: &mut Transaction) -> Result<Derived> {
        let stored = stored_tables(transaction, &TABLES).await?;
        Derived::beside(stored, transaction).await
    }

    /// For some of the rows only, which [`Derived::narrow_to`] chooses once they are derived.
    pub async fn begin_part(transaction: &mut Transaction) -> Result<Derived> {
        Derived::beside(Tables::COPIED, transaction).await
    }

    async fn beside(stored: Tables, transaction: &mut Transaction) -> Result<Derived> {
        for (table, key, _) in TABLES {
            let options = if WITHOUT_KEY.contains(&table) {
                String::new()
            } else {
                format!(", PRIMARY KEY (tenant, {key})")
            };
            create_empty(transaction, Tables::DERIVED, table, &options).await?;
        }
        sqlx::raw_sql(OPEN_ROWS).execute(&mut **transaction).await?;
        Ok(Derived { stored })
    }

    /// A chain's batches come in order.
    pub async fn add(&self, transaction: &mut Transaction, batches: &[BatchRows]) -> Result<()> {
        Projection { tables: Tables::DERIVED, batches: batches.iter().collect() }
            .write(transaction)
            .await
            .map(drop)
    }

    /// Whether a later record of that chain could still change a row from before `end`.
    pub async fn has_open_rows(&self, transaction: &mut Transaction, end: RowPlace) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM derived_attempts WHERE tenant = $1 AND chain = $2 AND sequence < $3 AND category = 0)
            OR EXISTS (SELECT FROM derived_sessions WHERE tenant = $1 AND chain = $2 AND sequence < $3 AND ended_ms IS NULL)";
        transaction.one(sql, &[&end.0, &end.1]).await
    }

    /// Leaves to be compared only the rows of these places, and the shared rows that were derived.
    pub async fn narrow_to(&self, transaction: &mut Transaction, places: Range<RowPlace>) -> Result<()> {
        let within =
            format!("(chain, sequence) >= {:?} AND (chain, sequence) < {:?}", places.start, places.end);
        let chains = create_empty(transaction, self.stored, "chains", "").await?;
        transaction
            .run_once(&format!("INSERT INTO {chains} SELECT * FROM chains WHERE tenant = $1"), &[])
            .await?;
        for (table, key, origin) in TABLES {
            let copy = create_empty(transaction, self.stored, table, "").await?;
            let fill = format!("INSERT INTO {copy} SELECT * FROM {table} WHERE tenant = $1");
            if origin == SHARED {
                let id = key.split(',').next().unwrap_or(key);
                let ids: Vec<i64> = transaction
                    .all(&format!("SELECT DISTINCT {id} FROM derived_{table} WHERE tenant = $1"), &[])
                    .await?;
                transaction.run_once(&format!("{fill} AND {id} = ANY($2)"), &[&ids]).await?;
            } else {
                transaction
                    .run_once(
                        &format!("DELETE FROM derived_{table} WHERE tenant = $1 AND NOT ({within})"),
                        &[],
                    )
                    .await?;
                transaction.run_once(&format!("{fill} AND {within}"), &[]).await?;
            }
        }
        Ok(())
    }

    /// A deleted record may have been the finish, restart or end that changed an earlier record's row. In just those
    /// respects, such a row is taken as it is stored. `deleted` has each chain's number with its last deleted record.
    pub async fn allow_for_deletions(
        &self,
        transaction: &mut Transaction,
        deleted: &[(i64, i64)],
    ) -> Result<()> {
        if deleted.is_empty() {
            return Ok(());
        }
        for (table, columns, condition) in [
            ("attempts", "category = s.category, uncertain = s.uncertain", "d.result IS NULL"),
            ("sessions", "ended_ms = s.ended_ms", "true"),
        ] {
            let sql = format!(
                "UPDATE derived_{table} d SET {columns} FROM unnest($2, $3) AS c (number, deleted), {} s
             WHERE c.number = d.chain AND d.sequence < c.deleted AND {condition}
               AND s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence",
                self.stored.name(table)
            );
            transaction
                .run_once(&sql, &[&column(deleted, |end| end.0), &column(deleted, |end| end.1)])
                .await?;
        }
        Ok(())
    }

    pub async fn differences(&self, transaction: &mut Transaction) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for (table, key, origin) in TABLES {
            let sql = format!(
                "SELECT '{table}' AS name, c.id, c.host, d.* FROM (
                     SELECT chain, min(sequence) AS first, max(sequence) AS last, {COUNTS}
                     FROM (SELECT {origin}, stored, derived FROM ({}) differences) d (chain, sequence, stored, derived)
                     GROUP BY chain
                 ) d LEFT JOIN {} c ON c.tenant = $1 AND c.number = d.chain",
                comparison::differences(self.stored, table, key),
                self.stored.name("chains"),
            );
            for mut difference in transaction.all::<Difference>(&sql, &[]).await? {
                difference.since = leaves::time_of(transaction, difference.chain, difference.first).await?;
                difference.until = leaves::time_of(transaction, difference.chain, difference.last).await?;
                differences.push(difference);
            }
        }
        Ok(differences)
    }

    /// `spared` is absent if every record is there. Otherwise the rows of those chains are left alone, and no row that
    /// chains share is removed. Returns how many rows it removed, and how many it added.
    pub async fn mend(&self, transaction: &mut Transaction, spared: Option<&[Id]>) -> Result<[u64; 2]> {
        let mut total = [0; 2];
        for (table, key, origin) in TABLES {
            let condition = match (spared, origin) {
                (None, _) => "true".into(),
                (_, SHARED) => "derived".into(),
                (Some(spared), _) => format!(
                    "chain IN (SELECT number FROM {} WHERE tenant = $1 AND id <> ALL('{{{}}}'))",
                    self.stored.name("chains"),
                    column(spared, Id::to_string).join(",")
                ),
            };
            let [removed, added] =
                comparison::mend(transaction, self.stored, (table, key), &condition).await?;
            total = [total[0] + removed, total[1] + added];
        }
        Ok(total)
    }
}
