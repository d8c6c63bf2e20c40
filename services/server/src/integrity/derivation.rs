//! The search rows that the records give, in temporary tables.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicU64, Ordering},
};

use countersign_proof::{
    head::Leaf,
    pack::{self, Entry},
    seal::Place,
    verify::{Problem, Reason},
};
use countersign_record::Id;
use sqlx::{AssertSqlSafe, FromRow, Row, types::Uuid};

use crate::{
    database::Transaction,
    error::Result,
    fleet::Chain,
    log::{self, State},
    search::{BatchRows, Projection, Tables},
    tenant::Tenant,
};

/// Each search table, its key, and how a row of it gives its chain and record.
pub(super) const TABLES: [(&str, &str, &str); 5] = [
    ("actors", "id", "NULL::bigint, NULL::bigint"),
    ("shapes", "id", "NULL::bigint, NULL::bigint"),
    ("attempts", "chain, sequence", "chain, sequence"),
    ("decisions", "chain, sequence", "chain, sequence"),
    ("sessions", "chain, sequence", "chain, sequence"),
];

const MISFILED: &str = "a row of `hosts`, `chains` or `leaves` is missing or differs from this chain's signed \
                        head, which a rebuild cannot mend";

/// What derived rows are compared with. Citus can silently lose a side of a join between a temporary table and a
/// distributed one, so there it is a copy.
pub(super) async fn stored_tables(tenant: &Tenant, snapshot: &mut Transaction) -> Result<Tables> {
    if !snapshot.is_citus {
        return Ok(Tables::LIVE);
    }
    for (table, key, _) in TABLES.into_iter().chain([("chains", "number", "")]) {
        let copy = create_empty(snapshot, Tables::COPIED, table, key).await?;
        let fill = format!("INSERT INTO {copy} SELECT * FROM {table} WHERE tenant = $1");
        sqlx::query(AssertSqlSafe(fill)).bind(tenant.number).execute(&mut **snapshot).await?;
    }
    Ok(Tables::COPIED)
}

async fn create_empty(snapshot: &mut Transaction, tables: Tables, table: &str, key: &str) -> Result<String> {
    let name = tables.name(table);
    let sql =
        format!("CREATE TEMPORARY TABLE {name} (LIKE {table}, PRIMARY KEY (tenant, {key})) ON COMMIT DROP");
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut **snapshot).await?;
    Ok(name)
}

/// Fills temporary tables, so that the server's memory does not grow with the log.
///
/// It goes by the signed heads, and returns a problem for each chain that the tables file otherwise:
/// a search finds records through those tables, so a change to them can hide a host.
pub(super) async fn derive(
    tenant: &Tenant,
    snapshot: &mut Transaction,
    stored: Tables,
    progress: &AtomicU64,
) -> Result<BTreeMap<Option<Uuid>, Problem>> {
    for (table, key, _) in TABLES {
        create_empty(snapshot, Tables::DERIVED, table, key).await?;
    }
    let open_rows = "CREATE INDEX ON derived_attempts (chain) WHERE category = 0; CREATE INDEX ON derived_sessions (chain) WHERE ended_ms IS NULL";
    sqlx::raw_sql(open_rows).execute(&mut **snapshot).await?;

    let State { frontier, expired_size, .. } = State::read(tenant, snapshot).await?;
    let rows = sqlx::query(
        "SELECT c.*, h.id IS NOT NULL AS listed FROM chains c LEFT JOIN hosts h ON h.tenant = $1 AND h.id = c.host
         WHERE c.tenant = $1",
    );
    let mut chains = HashMap::<Id, (Chain, bool)>::new();
    for row in rows.bind(tenant.number).fetch_all(&mut **snapshot).await? {
        let chain = Chain::from_row(&row)?;
        chains.insert(chain.id, (chain, row.try_get("listed")?));
    }
    let (mut opener, mut next, mut misfiled) = (tenant.opener(), 0, BTreeMap::new());
    loop {
        let page = log::batches_in(tenant, snapshot, next..frontier.size()).await?;
        let Some(last) = page.last() else {
            if chains.values().any(|(chain, _)| chain.deleted_sequence > 0) {
                allow_for_deletions(tenant, snapshot, stored).await?;
            }
            return Ok(misfiled);
        };
        next = last.index + 1;
        let mut derived = Vec::new();
        // A leaf or record that does not open gives no row; verifying the log says why.
        for (batch, leaf) in page.iter().filter_map(|batch| Some((batch, Leaf::parse(&batch.leaf).ok()?))) {
            let head = leaf.head.claimed();
            if head.chain == Id::SERVICE || (batch.pack.is_empty() && batch.index < expired_size) {
                continue;
            }
            let entries: Vec<_> = pack::entries(&batch.pack).map_while(Result::ok).collect();
            let first = head.tip.sequence.saturating_sub(entries.len() as u64).saturating_add(1);
            let filed = chains.get(&head.chain);
            let as_signed = (batch.chain, batch.first_sequence, batch.last_sequence, batch.time)
                == (head.chain, first, head.tip.sequence, leaf.time);
            if !(as_signed && filed.is_some_and(|(chain, listed)| *listed && chain.host == head.host)) {
                let problem = misfiled.entry(Some(head.chain.0)).or_insert_with(|| Problem {
                    host: Some(head.host),
                    chain: Some(head.chain),
                    sequence: Some(first),
                    leaf: Some(batch.index),
                    since: Some(leaf.time),
                    ..Problem::detailed(Reason::RowsDiffer, MISFILED)
                });
                problem.until = Some(leaf.time);
            }
            let Some((chain, _)) = filed else { continue };
            let mut rows = BatchRows::new(head.host, chain.number);
            for (sequence, entry) in (first..=head.tip.sequence).zip(entries) {
                if let Entry::Present(record) = entry
                    && let Ok(event) =
                        opener.open(Place { tenant: tenant.id, host: head.host, sequence }, record)
                {
                    rows.add(tenant, sequence, event);
                }
            }
            derived.push(rows);
            tokio::task::yield_now().await;
        }
        let batches = derived.iter().collect();
        Projection { tenant: tenant.number, tables: Tables::DERIVED, batches }.write(snapshot).await?;
        progress.store(next, Ordering::Relaxed);
    }
}

/// A deleted record may have been the finish, restart or end that changed an earlier record's row.
/// In just those respects, such a row is taken as it is stored.
async fn allow_for_deletions(tenant: &Tenant, snapshot: &mut Transaction, stored: Tables) -> Result<()> {
    let [chains, attempts, sessions] = ["chains", "attempts", "sessions"].map(|table| stored.name(table));
    let statements = [
        &format!(
            "DELETE FROM derived_attempts d USING {chains} c
             WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence AND d.result IS NULL
               AND NOT EXISTS (SELECT FROM {attempts} s WHERE s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence)"
        ),
        &format!(
            "UPDATE derived_attempts d SET category = s.category, uncertain = s.uncertain FROM {chains} c, {attempts} s
             WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence AND d.category = 0
               AND s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence"
        ),
        &format!(
            "UPDATE derived_sessions d SET ended_ms = s.ended_ms FROM {chains} c, {sessions} s
             WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence
               AND s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence"
        ),
        "DELETE FROM derived_shapes d WHERE tenant = $1 AND NOT EXISTS (SELECT FROM derived_attempts WHERE shape = d.id)",
        "DELETE FROM derived_actors d WHERE tenant = $1 AND NOT EXISTS (SELECT FROM derived_attempts WHERE actor = d.id)
           AND NOT EXISTS (SELECT FROM derived_sessions WHERE actor = d.id) AND NOT EXISTS (SELECT FROM derived_decisions WHERE actor = d.id)",
    ];
    for sql in statements {
        sqlx::query(AssertSqlSafe(sql))
            .bind(tenant.number)
            .persistent(false)
            .execute(&mut **snapshot)
            .await?;
    }
    Ok(())
}
