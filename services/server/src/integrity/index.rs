//! The index audit: derives the search rows again, in one snapshot, and compares.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use countersign_proof::{
    head::Leaf,
    pack::{self, Entry},
    seal::Place,
    verify::{Problem, Reason},
};
use countersign_record::{Id, Time};
use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow, Row, types::Uuid};
use utoipa::ToSchema;

use super::{Anchor, FindingKind, Selection, findings, verification};
use crate::{
    database::Transaction,
    error::Result,
    fleet::Chain,
    ledger::{self, Entry as ServiceEntry},
    log::{self, State},
    search::{BatchRows, Projection, Tables, Tallies},
    tenant::Tenant,
};

/// Each search table, its key, and how a row of it gives its chain and record.
const TABLES: [(&str, &str, &str); 5] = [
    ("actors", "id", "NULL::bigint, NULL::bigint"),
    ("shapes", "id", "NULL::bigint, NULL::bigint"),
    ("attempts", "chain, sequence", "chain, sequence"),
    ("decisions", "chain, sequence", "chain, sequence"),
    ("sessions", "chain, sequence", "chain, sequence"),
];

const MISFILED: &str = "a row of `hosts`, `chains` or `leaves` is missing or differs from this chain's signed \
                        head, which a rebuild cannot mend";

#[derive(Serialize, ToSchema)]
pub(crate) struct Rebuild {
    id: Id,
    rows_removed: u64,
    rows_added: u64,
    /// Their records do not verify, so their rows may be all that is left of what those said.
    chains_left_alone: Vec<Id>,
}

/// One problem for each chain whose rows differ. `progress` counts leaves.
pub(super) async fn audit(tenant: &Tenant, progress: &AtomicU64) -> Result<Vec<Problem>> {
    let mut snapshot = tenant.snapshot().await?;
    let mut by_chain = derive(tenant, &mut snapshot, progress).await?;
    for (table, key, origin) in TABLES {
        let sql = format!(
            "SELECT c.id, c.host, d.first, {}, {}, d.edited, d.hidden, d.invented FROM (
                 SELECT chain, min(sequence) AS first, max(sequence) AS last, count(*) FILTER (WHERE stored AND derived) AS edited,
                        count(*) FILTER (WHERE NOT stored) AS hidden, count(*) FILTER (WHERE NOT derived) AS invented
                 FROM (SELECT {origin}, stored, derived FROM ({}) differences) d (chain, sequence, stored, derived) GROUP BY chain
             ) d LEFT JOIN chains c ON c.tenant = $1 AND c.number = d.chain",
            received("d.first"),
            received("d.last"),
            differences(table, key),
        );
        type Counts = (Option<Uuid>, Option<Uuid>, Option<i64>, Option<i64>, Option<i64>, i64, i64, i64);
        let rows: Vec<Counts> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(tenant.number).fetch_all(&mut *snapshot).await?;
        for (chain, host, sequence, since, until, edited, hidden, invented) in rows {
            let problem = by_chain.entry(chain).or_insert_with(|| Problem {
                host: host.map(Id),
                chain: chain.map(Id),
                sequence: sequence.map(i64::unsigned_abs),
                since: since.map(Time::from_ms),
                until: until.map(Time::from_ms),
                ..Reason::RowsDiffer.into()
            });
            problem.detail += &format!("; {table}: {edited} edited, {hidden} hidden, {invented} invented");
        }
    }
    // Where rows differ, so would their counts, and a rebuild mends both.
    if by_chain.is_empty() {
        let miscounted = Tallies::corrections(tenant.number, &mut snapshot).await?.changed();
        let problem = Problem::detailed(
            Reason::RowsDiffer,
            format!("{miscounted} of the counts in `tallies` differ from the search rows"),
        );
        by_chain.extend((miscounted > 0).then_some((None, problem)));
    }
    Ok(by_chain.into_values().collect())
}

/// Replaces the rows that differ, while ingestion goes on. The records are not touched.
pub(crate) async fn rebuild(tenant: &Arc<Tenant>, by: &str) -> Result<Rebuild> {
    ledger::record(tenant, [ServiceEntry::operation(by, "index.rebuild", None)]).await?;
    let report =
        verification::verify_records(tenant, Selection::whole_log(tenant, Anchor::Newest).await?).await?;
    let broken: Vec<_> = report.problems.iter().filter_map(|problem| problem.chain).collect();
    // If ingestion changes one of these rows meanwhile, the snapshot fails rather than undo that.
    let mut snapshot = tenant.snapshot().await?;
    let misfiled = derive(tenant, &mut snapshot, &AtomicU64::default()).await?;
    let all_is_derived = report.ok && misfiled.is_empty();
    let spared: Vec<_> = broken.iter().map(|chain| chain.0).collect();
    let mut rebuild = Rebuild { id: Id::random(), rows_removed: 0, rows_added: 0, chains_left_alone: broken };
    for (table, key, _) in TABLES {
        // A row that chains share is removed only if no record can be missing that would give it.
        let judged = match key {
            "id" => "derived",
            _ => "chain IN (SELECT number FROM chains WHERE tenant = $1 AND id <> ALL($3))",
        };
        let (derived, differing) = (
            Tables::DERIVED.name(table),
            format!("({key}) IN (SELECT {key} FROM ({}) d WHERE $2 OR {judged})", differences(table, key)),
        );
        let mut run = async |sql| {
            sqlx::query(AssertSqlSafe(sql))
                .bind(tenant.number)
                .bind(all_is_derived)
                .bind(&spared)
                .execute(&mut *snapshot)
                .await
                .map(|it| it.rows_affected())
        };
        rebuild.rows_removed += run(format!("DELETE FROM {table} WHERE tenant = $1 AND {differing}")).await?;
        rebuild.rows_added +=
            run(format!("INSERT INTO {table} SELECT * FROM {derived} WHERE {differing}")).await?;
    }
    Tallies::corrections(tenant.number, &mut snapshot).await?.write(tenant.number, &mut snapshot).await?;
    if misfiled.is_empty() {
        findings::resolve(tenant, &mut snapshot, FindingKind::IndexMismatch, None).await?;
    }
    snapshot.commit().await?;
    Ok(rebuild)
}

/// When the server took that record of the chain `c`.
fn received(sequence: &str) -> String {
    format!(
        "(SELECT time_ms FROM leaves WHERE tenant = $1 AND chain = c.id AND last_sequence >= {sequence} ORDER BY last_sequence LIMIT 1)"
    )
}

/// The keys whose stored and derived rows are not the same, and which of the two exist.
fn differences(table: &str, key: &str) -> String {
    format!(
        "SELECT {key}, s.tenant IS NOT NULL AS stored, d.tenant IS NOT NULL AS derived
         FROM (SELECT * FROM {table} WHERE tenant = $1) s FULL JOIN {} d USING ({key})
         WHERE ROW(s.*) IS DISTINCT FROM ROW(d.*)",
        Tables::DERIVED.name(table),
    )
}

/// Fills temporary tables, so that the server's memory does not grow with the log.
///
/// It goes by the signed heads, and returns a problem for each chain that the tables file otherwise:
/// a search finds records through those tables, so a change to them can hide a host.
async fn derive(
    tenant: &Tenant,
    snapshot: &mut Transaction,
    progress: &AtomicU64,
) -> Result<BTreeMap<Option<Uuid>, Problem>> {
    for (table, key, _) in TABLES {
        let derived = Tables::DERIVED.name(table);
        let sql = format!(
            "CREATE TEMPORARY TABLE {derived} (LIKE {table}, PRIMARY KEY (tenant, {key})) ON COMMIT DROP"
        );
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut **snapshot).await?;
    }
    let open_rows = "CREATE INDEX ON derived_attempts (chain) WHERE category = 0; CREATE INDEX ON derived_sessions (chain) WHERE ended_ms IS NULL";
    sqlx::raw_sql(open_rows).execute(&mut **snapshot).await?;

    let State { frontier, expired_size, .. } = State::read(tenant, snapshot).await?;
    let rows = sqlx::query(
        "SELECT c.*, h.id IS NOT NULL AS listed FROM chains c LEFT JOIN hosts h ON h.tenant = c.tenant AND h.id = c.host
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
                allow_for_deletions(tenant, snapshot).await?;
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
async fn allow_for_deletions(tenant: &Tenant, snapshot: &mut Transaction) -> Result<()> {
    let statements = [
        "DELETE FROM derived_attempts d USING chains c
         WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence AND d.result IS NULL
           AND NOT EXISTS (SELECT FROM attempts s WHERE s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence)",
        "UPDATE derived_attempts d SET category = s.category, uncertain = s.uncertain FROM chains c, attempts s
         WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence AND d.category = 0
           AND s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence",
        "UPDATE derived_sessions d SET ended_ms = s.ended_ms FROM chains c, sessions s
         WHERE c.tenant = $1 AND c.number = d.chain AND d.sequence < c.deleted_sequence
           AND s.tenant = $1 AND s.chain = d.chain AND s.sequence = d.sequence",
        "DELETE FROM derived_shapes d WHERE tenant = $1 AND NOT EXISTS (SELECT FROM derived_attempts WHERE shape = d.id)",
        "DELETE FROM derived_actors d WHERE tenant = $1 AND NOT EXISTS (SELECT FROM derived_attempts WHERE actor = d.id)
           AND NOT EXISTS (SELECT FROM derived_sessions WHERE actor = d.id) AND NOT EXISTS (SELECT FROM derived_decisions WHERE actor = d.id)",
    ];
    for sql in statements {
        sqlx::query(sql).bind(tenant.number).persistent(false).execute(&mut **snapshot).await?;
    }
    Ok(())
}
