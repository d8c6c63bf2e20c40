//! What each step of the scheduled full verification checks.

use std::{mem::discriminant, sync::Arc};

use countersign_proof::verify::Problem;
use countersign_record::Id;
use countersign_store::{
    audit::search_rows::{Derived, RowPlace},
    leaves::StoredBatch,
    search::DailyCounts,
};

use super::{
    Anchor, Selection,
    derivation::BatchReader,
    index,
    pass::{Pass, Step},
    verification,
};
use crate::{error::Result, log, retention, tenant::Tenant};

/// The pass is stored in a row that every append writes.
const MOST_BROKEN_CHAINS: usize = 32;
const PAGE_LEAVES: u64 = 512;
/// Rows of no known chain lie between these too. SQL cannot write the lowest number as a literal.
const FIRST_ROW: RowPlace = (-i64::MAX, -i64::MAX);
const LAST_ROW: RowPlace = (i64::MAX, i64::MAX);

/// Stores what it finds, and moves the pass on. True if the next step is of the same kind.
pub(super) async fn take(tenant: &Arc<Tenant>, pass: &mut Pass) -> Result<bool> {
    let Some(step) = pass.next else { return Ok(false) };
    let mut problems = match step {
        Step::Leaves(start) => leaves(tenant, pass, start).await?,
        Step::Tables => {
            let mut snapshot = tenant.snapshot().await?;
            let (problems, _) = index::audit_declared(tenant, &mut snapshot).await?;
            pass.next = Some(Step::Rows(FIRST_ROW));
            snapshot.end().await.map(|()| problems)?
        }
        Step::Rows(start) => rows(tenant, pass, start).await?,
        Step::Counts(start) => {
            let mut snapshot = tenant.snapshot().await?;
            let days = DailyCounts::days_from(&mut snapshot, start, step_records(tenant)).await?;
            pass.next = (days.end < DailyCounts::ALL_DAYS.end).then_some(Step::Counts(days.end));
            let problems = index::audit_counts(&mut snapshot, days).await?;
            snapshot.end().await.map(|()| problems)?
        }
    };
    problems.retain(|problem| index::is_news(problem, &pass.broken_chains));
    verification::raise(tenant, tenant.begin().await?, &problems, None).await?;
    Ok(pass.next.is_some_and(|next| discriminant(&next) == discriminant(&step)))
}

fn step_records(tenant: &Tenant) -> u64 {
    tenant.shared.config.integrity.verify_step.get().into()
}

fn records_in(page: &[StoredBatch]) -> u64 {
    page.iter().map(|batch| batch.entries().count().max(1) as u64).sum()
}

/// Verifies a range of the log, and gives the leaves in it that are filed wrongly. The rows' steps go by that filing.
async fn leaves(tenant: &Arc<Tenant>, pass: &mut Pass, start: u64) -> Result<Vec<Problem>> {
    let mut selection = Selection::whole_log(tenant, Anchor::Newest).await?;
    // A restore may have made the log shorter.
    let size = pass.size.min(selection.checkpoint.size);
    let mut reader = BatchReader::new(tenant, &mut selection.snapshot).await?;
    let (mut end, mut records) = (start, 0);
    // A verifier judges the expired leaves as a whole.
    while end < size && (records < step_records(tenant) || end < selection.expired_size) {
        let wanted = end..size.min(end.max(selection.expired_size) + step_records(tenant));
        let page = log::batches_in(tenant, &mut selection.snapshot, wanted.clone()).await?;
        page.iter().for_each(|batch| _ = reader.check_filing(batch));
        reader.check_listing(&mut selection.snapshot, &page).await?;
        (end, records) = (page.last().map_or(wanted.end, |last| last.index + 1), records + records_in(&page));
    }
    if start < end {
        selection.narrow_to(start..end);
        let report = verification::verify_records(tenant, selection).await?;
        let checkpoint = report.checkpoint.as_ref().map(|checkpoint| checkpoint.note.as_str());
        verification::raise(tenant, tenant.begin().await?, &report.problems, checkpoint).await?;
        for chain in report.problems.iter().filter_map(|problem| problem.chain) {
            if pass.broken_chains.len() < MOST_BROKEN_CHAINS && !pass.broken_chains.contains(&chain) {
                pass.broken_chains.push(chain);
            }
        }
    }
    (pass.leaves_read, pass.next) = (end, Some(if end < size { Step::Leaves(end) } else { Step::Tables }));
    Ok(reader.misfiled.into_values().collect())
}

/// Goes chain by chain, since a row may be changed by a later record of its own chain, and by no other.
async fn rows(tenant: &Arc<Tenant>, pass: &mut Pass, start: RowPlace) -> Result<Vec<Problem>> {
    let mut snapshot = tenant.snapshot().await?;
    let (derived, mut reader) =
        (Derived::begin_part(&mut snapshot).await?, BatchReader::new(tenant, &mut snapshot).await?);
    let mut chains = Vec::from_iter(reader.chains.values().map(|filed| (filed.chain.number, filed.chain.id)));
    chains.retain(|(number, id)| *number >= start.0 && *id != Id::SERVICE);
    chains.sort_unstable();

    let (mut end, mut records, most) = (LAST_ROW, 0, step_records(tenant).min(PAGE_LEAVES) as i32);
    for (number, chain) in chains {
        let mut next = if number == start.0 { start.1.max(1).unsigned_abs() } else { 1 };
        // Past the step's end, it reads on only for the records that close this step's rows.
        loop {
            if end == LAST_ROW && records >= step_records(tenant) {
                end = (number, next.cast_signed());
            }
            if end != LAST_ROW && !derived.has_open_rows(&mut snapshot, end).await? {
                break;
            }
            let page = log::batches_of_chain(tenant, &mut snapshot, chain, next, most).await?;
            let Some(last) = page.last() else { break };
            (next, records) = (last.last_sequence + 1, records + records_in(&page));
            pass.leaves_read += if end == LAST_ROW { page.len() as u64 } else { 0 };
            derived.add(&mut snapshot, &reader.rows_of(page).await?).await?;
        }
        if end != LAST_ROW {
            break;
        }
    }
    derived.narrow_to(&mut snapshot, start..end).await?;
    derived.allow_for_deletions(&mut snapshot, &retention::last_deleted(tenant).await?).await?;
    let problems = index::differing_rows(&mut snapshot, &derived, reader.misfiled).await?;
    snapshot.end().await?;
    pass.has_differing_rows |= !problems.is_empty();
    // Where rows differ, so would their counts.
    let counts = (!pass.has_differing_rows).then_some(Step::Counts(DailyCounts::ALL_DAYS.start));
    pass.next = if end == LAST_ROW { counts } else { Some(Step::Rows(end)) };
    Ok(problems)
}
