//! The index audit: derives every table again that the records determine, in one snapshot, and compares.

use std::{
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
};

use countersign_api::{FindingKind, Rebuild};
use countersign_proof::verify::{Problem, Reason};
use countersign_record::Id;
use countersign_store::{self as store, Transaction, search::DailyCounts};

use super::{
    Anchor, Selection,
    derivation::{self, Deleted, Misfiled},
    permits::SnapshotPermits,
    verification,
};
use crate::{
    error::{Error, Result},
    service_log::{self, Entry},
    tenant::Tenant,
};

/// Adds a problem for each table that differs from the service chain, and for each chain whose search rows differ.
/// The tables' problems stand if the rows' audit fails, since an edited row may be the very thing that it cannot read.
/// `progress` counts leaves.
pub(super) async fn audit(
    tenant: &Arc<Tenant>,
    progress: &AtomicU64,
    found: &mut Vec<Problem>,
) -> Result<()> {
    let mut snapshot = tenant.snapshot().await?;
    let (problems, deleted) = audit_declared(tenant, &mut snapshot).await?;
    let rows = audit_search_rows(tenant, &mut snapshot, &deleted, progress).await;
    // Nothing counts unless the snapshot held to its end.
    if let Err(error) = snapshot.end().await {
        return Err(rows.err().unwrap_or(error.into()));
    }
    found.extend(problems);
    found.extend(rows?);
    Ok(())
}

pub(super) async fn audit_declared(
    tenant: &Tenant,
    transaction: &mut Transaction,
) -> Result<(Vec<Problem>, Deleted)> {
    let derived = match derivation::declared(tenant, transaction).await {
        // Verifying the log says what is wrong with the service chain, and the search rows can still be judged.
        Err(Error::Damaged(_)) => {
            let problem = Problem::detailed(
                Reason::TableDiffers,
                "the service chain cannot be followed to its stored end",
            );
            return Ok((vec![Problem { chain: Some(Id::SERVICE), ..problem }], Vec::new()));
        }
        derived => derived?,
    };
    let details = derived.differences(transaction).await?;
    let problems =
        details.into_iter().map(|detail| Problem::detailed(Reason::TableDiffers, detail)).collect();
    Ok((problems, derived.deleted(transaction).await?))
}

async fn audit_search_rows(
    tenant: &Arc<Tenant>,
    snapshot: &mut Transaction,
    deleted: &Deleted,
    progress: &AtomicU64,
) -> Result<Vec<Problem>> {
    let (derived, misfiled) = derivation::search_rows(tenant, snapshot, deleted, progress).await?;
    let problems = differing_rows(snapshot, &derived, misfiled).await?;
    // Where rows differ, so would their counts, and a rebuild mends both.
    if problems.is_empty() { audit_counts(snapshot, DailyCounts::ALL_DAYS).await } else { Ok(problems) }
}

pub(super) async fn differing_rows(
    snapshot: &mut Transaction,
    derived: &store::audit::search_rows::Derived,
    mut by_chain: Misfiled,
) -> Result<Vec<Problem>> {
    for difference in derived.differences(snapshot).await? {
        let store::audit::search_rows::Difference {
            table,
            chain,
            host,
            first,
            since,
            until,
            edited,
            hidden,
            invented,
            ..
        } = difference;
        let problem = by_chain.entry(chain).or_insert_with(|| Problem {
            host,
            chain,
            sequence: first,
            since,
            until,
            ..Reason::RowsDiffer.into()
        });
        problem.detail += &format!("; {table}: {edited} edited, {hidden} hidden, {invented} invented");
    }
    Ok(by_chain.into_values().collect())
}

pub(super) async fn audit_counts(snapshot: &mut Transaction, days: Range<i64>) -> Result<Vec<Problem>> {
    let miscounted = DailyCounts::corrections(snapshot, days).await?.changed();
    let detail = format!("{miscounted} of the counts in `daily_counts` differ from the search rows");
    Ok(Vec::from_iter((miscounted > 0).then(|| Problem::detailed(Reason::RowsDiffer, detail))))
}

/// Rows are judged by their records, so where those are broken there is nothing to add.
pub(super) fn is_news(problem: &Problem, broken_chains: &[Id]) -> bool {
    match problem.chain {
        Some(chain) => !broken_chains.contains(&chain),
        None => broken_chains.is_empty() || problem.reason == Reason::TableDiffers,
    }
}

/// Replaces the rows that differ, while ingestion goes on. The records are not touched.
pub(crate) async fn rebuild(tenant: &Arc<Tenant>, by: &str) -> Result<Rebuild> {
    service_log::record(tenant, [Entry::operation(by, "index.rebuild", None)]).await?;
    let _place = tenant.shared.state::<SnapshotPermits>().audits.acquire().await;
    let mut rebuild = Rebuild { id: Id::random(), ..Rebuild::default() };
    // This comes first, since the service chain is read through its list.
    count(&mut rebuild, mend_lists(tenant).await?);
    let mut snapshot = tenant.snapshot().await?;
    let (problems, _) = audit_declared(tenant, &mut snapshot).await?;
    snapshot.end().await?;
    let follows_service_chain = problems.iter().all(|problem| problem.chain.is_none());
    if !problems.is_empty() && follows_service_chain {
        count(&mut rebuild, mend_declared(tenant).await?);
    }
    let report =
        verification::verify_records(tenant, Selection::whole_log(tenant, Anchor::Newest).await?).await?;
    rebuild.chains_left_alone = report.problems.iter().filter_map(|problem| problem.chain).collect();

    // If ingestion changes one of these rows meanwhile, the snapshot fails rather than undo that.
    let mut snapshot = tenant.snapshot().await?;
    let (problems, deleted) = audit_declared(tenant, &mut snapshot).await?;
    let (derived, misfiled) =
        derivation::search_rows(tenant, &mut snapshot, &deleted, &AtomicU64::default()).await?;
    let spared = (!report.ok || !misfiled.is_empty()).then_some(&rebuild.chains_left_alone[..]);
    let mended = derived.mend(&mut snapshot, spared).await?;
    count(&mut rebuild, mended);
    DailyCounts::corrections(&mut snapshot, DailyCounts::ALL_DAYS).await?.write(&mut snapshot).await?;
    if misfiled.is_empty() && problems.is_empty() {
        store::findings::resolve_kind(&mut snapshot, FindingKind::IndexMismatch, None, tenant.now()).await?;
    }
    snapshot.end().await?;
    Ok(rebuild)
}

/// It holds the log's lock, since ingestion writes to these rows all the time.
async fn mend_declared(tenant: &Tenant) -> Result<[u64; 2]> {
    let mut append = service_log::begin(tenant).await?;
    let derived = derivation::declared(tenant, &mut append.transaction).await?;
    let mended = derived.mend(&mut append.transaction).await?;
    service_log::commit(append).await.map(|()| mended)
}

/// Only the writing holds the log's lock, since the comparison reads every leaf.
async fn mend_lists(tenant: &Tenant) -> Result<[u64; 2]> {
    let chains = store::leaves::mislisted_chains(&mut tenant.begin().await?).await?;
    if chains.is_empty() {
        return Ok([0, 0]);
    }
    let mut transaction = tenant.begin().await?;
    store::logs::lock(&mut transaction).await?;
    let mended = store::leaves::relist(&mut transaction, &chains).await?;
    transaction.commit().await?;
    Ok(mended)
}

fn count(rebuild: &mut Rebuild, [removed, added]: [u64; 2]) {
    rebuild.rows_removed += removed;
    rebuild.rows_added += added;
}
