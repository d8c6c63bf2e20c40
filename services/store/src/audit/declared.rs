//! The tables that the service chain determines: derived from it again, in temporary tables.

use countersign_api::Role;
use countersign_proof::head::Leaf;
use countersign_record::{Id, Time};

use super::comparison::{self, COUNTS, create_empty, stored_tables};
use crate::{
    Result, RowKeys, Transaction, chains,
    database::Tables,
    effects::{self, ServiceRecord},
    findings::LASTING,
    leaves, logs, people,
};

/// Each with its key, and the columns that only note how work has gone. A column that is not named here is compared.
const TABLES: [(&str, &str, &str); 23] = [
    ("seams", "generation", ""),
    ("enrollments", "id", ""),
    ("hosts", "id", "blocks_held, rules_held, held_ms"),
    ("acknowledgements", "id", ""),
    ("data_requests", "id", ""),
    ("rule_versions", "version", ""),
    ("published_contracts", "record", ""),
    ("accounts", "host, account, since_ms", ""),
    ("people", "name", ""),
    ("providers", "issuer", ""),
    ("group_roles", "name", ""),
    ("tokens", "id", ""),
    ("chains", "id", "sequence, link, contact_ms, stopped, caught_up_ms"),
    ("blocks", "id", ""),
    ("policies", "version", ""),
    ("holds", "record", ""),
    ("expiries", "record", "swept_to, swept, expired, held"),
    ("erasures", "record", "deferred, holds_ended"),
    ("erased", "chain, last_sequence", ""),
    ("daily_counts", "day_ms, effect, category", "kept"),
    ("webhooks", "id", ""),
    ("delivery_targets", "id", "holder, due_ms, delivered_ms, failures, error"),
    ("findings", "id", "detail, evidence, found_ms, recorded"),
];

/// The tables with one row for a tenant: each with the column that names it, and those that the chain determines.
const SINGLE_ROWS: [(&str, &str, &str); 2] = [
    ("logs", "tenant", "generation, sealing_key, expired_size, shortest_wait_ms"),
    ("tenants", "number", "suspended"),
];

/// The derived tables. They equal the stored ones unless someone has edited those.
pub struct Derived {
    stored: Tables,
}

impl Derived {
    /// Begins as a new tenant does. A development server starts with a person for each role, and an empty history.
    pub async fn begin(
        transaction: &mut Transaction,
        tenant: Id,
        has_made_up_people: bool,
    ) -> Result<Derived> {
        let stored = stored_tables(transaction, &TABLES).await?;
        for table in TABLES.iter().chain(&SINGLE_ROWS).map(|(table, ..)| table) {
            create_empty(transaction, Tables::DERIVED, table, "INCLUDING DEFAULTS INCLUDING INDEXES").await?;
        }
        let sql = "INSERT INTO derived_tenants (number, id, name, wrapped_keys) VALUES ($1, $2, '', '')";
        transaction.change(sql, &[&tenant]).await?;
        transaction.tables = Tables::DERIVED;
        logs::begin(transaction, Time::default()).await?;
        chains::add(transaction, tenant, Id::SERVICE, 0, Time::default()).await?;
        for role in Role::ALL.into_iter().filter(|_| has_made_up_people) {
            people::make_up(transaction, role).await?;
        }
        transaction.tables = Tables::LIVE;
        Ok(Derived { stored })
    }

    pub async fn apply(
        &self,
        transaction: &mut Transaction,
        keys: RowKeys<'_>,
        record: &ServiceRecord,
    ) -> Result<()> {
        transaction.tables = Tables::DERIVED;
        let applied = effects::apply(transaction, keys, record).await;
        transaction.tables = Tables::LIVE;
        applied.map(drop)
    }

    /// After the last record. `is_counting` says whether some deleted attempts may be counted only in the table so far.
    pub async fn finish(&self, transaction: &mut Transaction, is_counting: bool) -> Result<()> {
        find_tips(transaction, self.stored).await?;
        take_over_progress(transaction, self.stored, is_counting).await
    }

    /// One line for each table that differs.
    pub async fn differences(&self, transaction: &mut Transaction) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (table, key, _) in TABLES {
            let sql =
                format!("SELECT {COUNTS} FROM ({}) d", comparison::differences(self.stored, table, key));
            let counts @ (edited, hidden, invented): (i64, i64, i64) = transaction.one(&sql, &[]).await?;
            lines.extend(
                (counts != (0, 0, 0))
                    .then(|| format!("{table}: {edited} edited, {hidden} hidden, {invented} invented")),
            );
        }
        for (table, key, columns) in SINGLE_ROWS {
            let select = |tables: Tables| {
                format!("SELECT ROW({columns})::text FROM {} WHERE {key} = $1", tables.name(table))
            };
            let stored: String = transaction.one(&select(Tables::LIVE), &[]).await?;
            let derived: String = transaction.one(&select(Tables::DERIVED), &[]).await?;
            lines.extend((stored != derived).then(|| format!("{table}: 1 edited")));
        }
        Ok(lines)
    }

    /// The number of each chain that has lost records, with the last of them. No certificate says that of a CI job.
    pub async fn deleted(&self, transaction: &mut Transaction) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT number, CASE WHEN is_old_job THEN $3 ELSE deleted_sequence END FROM (
                SELECT c.*, c.number >= $2 AND h.enrolled_ms < (SELECT max(before_ms) FROM derived_expiries WHERE NOT routine) AS is_old_job
                FROM derived_chains c JOIN derived_hosts h ON h.id = c.host
            ) c WHERE deleted_sequence > 0 OR is_old_job";
        transaction.all(sql, &[&chains::JOB_NUMBERS, &i64::MAX]).await
    }

    /// Returns how many rows it removed, and how many it added.
    pub async fn mend(&self, transaction: &mut Transaction) -> Result<[u64; 2]> {
        let mut total = [0; 2];
        for (table, key, _) in TABLES {
            let [removed, added] = comparison::mend(transaction, self.stored, (table, key), "true").await?;
            total = [total[0] + removed, total[1] + added];
        }
        for (table, key, columns) in SINGLE_ROWS {
            for column in columns.split(", ") {
                let sql = format!(
                    "UPDATE {table} SET {column} = (SELECT {column} FROM derived_{table}) WHERE {key} = $1"
                );
                transaction.run_once(&sql, &[]).await?;
            }
        }
        Ok(total)
    }
}

/// Copies from the stored tables all that the chain does not determine.
async fn take_over_progress(transaction: &mut Transaction, stored: Tables, is_counting: bool) -> Result<()> {
    let [findings, delivery_targets, daily_counts, hosts] =
        ["findings", "delivery_targets", "daily_counts", "hosts"].map(|table| stored.name(table));
    let lasting = LASTING.map(|kind| kind.word()).join("', '");
    let mut statements = vec![
// Release 0.1.0 did not note a host's last change.
format!("UPDATE derived_hosts d SET changed_sequence = 0 FROM {hosts} s WHERE s.tenant = $1 AND s.id = d.id AND s.changed_sequence = 0"),
        // The chain has neither the newest findings, nor the collectors' delivery_targets, nor the counts of what is kept.
        format!("INSERT INTO derived_findings SELECT * FROM {findings} WHERE tenant = $1 AND NOT recorded ON CONFLICT DO NOTHING"),
        format!("INSERT INTO derived_delivery_targets SELECT * FROM {delivery_targets} WHERE tenant = $1 ON CONFLICT DO NOTHING"),
        format!(
            "INSERT INTO derived_daily_counts (tenant, day_ms, effect, category, kept, deleted, uncounted)
             SELECT tenant, day_ms, effect, category, kept, 0, CASE WHEN {is_counting} THEN uncounted ELSE 0 END
             FROM {daily_counts} WHERE tenant = $1
             ON CONFLICT (tenant, day_ms, effect, category) DO UPDATE SET uncounted = excluded.uncounted"
        ),
        format!(
            "UPDATE derived_findings d SET resolved_ms = CASE WHEN d.kind NOT IN ('{lasting}') THEN s.resolved_ms END
             FROM {findings} s WHERE s.tenant = $1 AND s.id = d.id"
        ),
    ];
    for (table, key, progress) in TABLES.into_iter().filter(|(.., progress)| !progress.is_empty()) {
        let of =
            |side: &str, columns: &str| format!("{side}.{}", columns.replace(", ", &format!(", {side}.")));
        statements.push(format!(
            "UPDATE derived_{table} d SET ({progress}) = ROW({}) FROM {} s WHERE s.tenant = $1 AND ({}) = ({})",
            of("s", progress),
            stored.name(table),
            of("s", key),
            of("d", key),
        ));
    }
    for sql in statements {
        transaction.run_once(&sql, &[]).await?;
    }
    Ok(())
}

/// A chain whose row is gone goes on from its last leaf.
async fn find_tips(transaction: &mut Transaction, stored: Tables) -> Result<()> {
    let sql = format!(
        "SELECT id FROM derived_chains EXCEPT SELECT id FROM {} WHERE tenant = $1",
        stored.name("chains")
    );
    for chain in transaction.all::<Id>(&sql, &[]).await? {
        let last = leaves::before(transaction, chain, i64::MAX.unsigned_abs()).await?;
        let Some(Ok(leaf)) = last.map(|leaf| Leaf::parse(&leaf)) else { continue };
        let sql = "UPDATE derived_chains SET sequence = $3, link = $4, contact_ms = $5 WHERE id = $2";
        let tip = leaf.head.claimed().tip;
        transaction.change(sql, &[&chain, &tip.sequence, &tip.link, &leaf.time]).await?;
    }
    Ok(())
}
