//! Runs the offline verifier on the server's own export, so that there is no second set of checks.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use countersign_api::Verification;
use countersign_proof::{
    trust::Trust,
    verify::{self, Problem, Reason, Report},
};
use countersign_record::Id;
use countersign_store::{self as store, Transaction};
use futures::TryStreamExt;
use tokio::sync::oneshot;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Anchor, Selection, export, index, permits::SnapshotPermits, recording::record_findings};
use crate::{
    access,
    error::{Error, Result},
    findings, log, telemetry,
    tenant::Tenant,
};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A verification that has not noted progress for this long has lost its server.
const ABANDONED_AFTER: Duration = Duration::from_secs(120);

/// Starts a full verification. The receiver hears when it has ended.
pub(crate) async fn start_verification(tenant: &Arc<Tenant>) -> Result<(Id, oneshot::Receiver<Result<()>>)> {
    let place = access::long_read(tenant)?;
    let (id, (ended, receiver)) = (Id::random(), oneshot::channel());
    let mut transaction = tenant.begin().await?;
    store::verifications::start(&mut transaction, id, tenant.now()).await?;
    transaction.commit().await?;
    let tenant = tenant.clone();
    tenant.clone().shared.spawn(async move {
        let outcome = run(&tenant, id).await;
        if outcome.is_err() {
            count_failure(&tenant);
            _ = note(&tenant, id, "abandoned", (0, 0), None).await;
        }
        drop(place);
        _ = ended.send(outcome);
    });
    Ok((id, receiver))
}

pub(crate) async fn find_verification(tenant: &Tenant, id: Id) -> Result<Verification> {
    let found =
        store::verifications::find(&mut tenant.begin().await?, id, tenant.now() - ABANDONED_AFTER).await?;
    found.ok_or(Error::NotFound("verification"))
}

async fn run(tenant: &Arc<Tenant>, id: Id) -> Result<()> {
    let progress = Progress::default();
    let noting = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let done = progress.chains.load(Ordering::Relaxed) + progress.rows.load(Ordering::Relaxed);
            let total = progress.total.load(Ordering::Relaxed);
            _ = note(tenant, id, "running", (done.min(total), total), None).await;
        }
    };
    let report = tokio::select! {
        report = verify_all(tenant, &progress) => report?,
        never = noting => never,
    };
    let total = progress.total.load(Ordering::Relaxed);
    note(tenant, id, "finished", (total, total), Some(&report)).await
}

#[derive(Default)]
struct Progress {
    total: AtomicU64,
    chains: Arc<AtomicU64>,
    rows: AtomicU64,
}

pub(super) fn count_failure(tenant: &Tenant) {
    telemetry::VERIFICATION_FAILURES.add(1, &tenant.label);
}

/// Stores its findings. Those about the records come first, so that they stand even if the audit of the rows fails.
async fn verify_all(tenant: &Arc<Tenant>, progress: &Progress) -> Result<Report> {
    // The two halves run side by side, unless other work has one of the places.
    let places = &tenant.shared.state::<SnapshotPermits>().audits;
    let records = async {
        let _place = places.acquire().await;
        let selection = Selection::whole_log(tenant, Anchor::LastSigned).await?;
        let halted = selection.halted;
        progress.total.store(selection.checkpoint.size * 2, Ordering::Relaxed);
        let report =
            verify_records(tenant, Selection { progress: progress.chains.clone(), ..selection }).await?;
        conclude(tenant, &report).await.map(|()| (report, halted))
    };
    let mut differing = Vec::new();
    let rows = async {
        let _place = places.acquire().await;
        Ok(index::audit(tenant, &progress.rows, &mut differing).await)
    };
    let ((mut report, halted), audited) = futures::future::try_join(records, rows).await?;
    let broken: Vec<_> = report.problems.iter().filter_map(|problem| problem.chain).collect();
    match audited {
        Ok(()) => {}
        Err(error) if report.ok && differing.is_empty() => return Err(error),
        Err(error) => {
            count_failure(tenant);
            tracing::warn!(tenant = %tenant.id, "the index audit did not finish: {error}");
            report.not_proved.push("That the search rows are right: their audit could not finish.".into());
        }
    }
    differing.retain(|problem| index::is_news(problem, &broken));
    for problem in differing {
        report.add(problem);
    }
    conclude(tenant, &report).await?;
    if halted {
        // Its finding was stored when the log halted.
        report.add(Problem::detailed(Reason::BehindCheckpoint, Error::Halted));
    }
    if report.ok {
        report.proved.push("Every search row is what its record gives, with none hidden or invented.".into());
        report.proved.push(
            "Hosts, people, tokens, blocks, policies and holds are as the service chain declares.".into(),
        );
    }
    Ok(report)
}

/// The whole log, without the search rows.
pub(super) async fn verify_records(tenant: &Arc<Tenant>, whole_log: Selection) -> Result<Report> {
    let mut report = verify_range(tenant, whole_log).await?;
    if report.problems.iter().any(|problem| problem.reason == Reason::LeavesMissing) {
        name_cut_tails(tenant, &mut report).await?;
    }
    Ok(report)
}

/// Missing leaves cannot say whose they were, but `chains` may still say how far each had got.
async fn name_cut_tails(tenant: &Tenant, report: &mut Report) -> Result<()> {
    for cut in store::chains::cut_tails(&mut tenant.begin().await?).await? {
        if !report.problems.iter().any(|problem| problem.chain == Some(cut.chain)) {
            report.add(Problem {
                host: Some(cut.host),
                chain: Some(cut.chain),
                sequence: Some(cut.last_sequence + 1),
                last_proved_sequence: Some(cut.last_sequence),
                since: Some(cut.last_leaf_at),
                until: Some(cut.last_contact_at),
                ..Reason::RecordsMissing.into()
            });
        }
    }
    Ok(())
}

/// A range that fails is read again with every signature checked, which says where a forgery begins.
pub(super) async fn verify_range(tenant: &Arc<Tenant>, selection: Selection) -> Result<Report> {
    let part = Some(selection.range.clone()).filter(|range| *range != (0..selection.checkpoint.size));
    let report = verify_export(tenant, selection, false).await?;
    if report.ok {
        return Ok(report);
    }
    let mut again = Selection::whole_log(tenant, Anchor::LastSigned).await?;
    part.into_iter().for_each(|range| again.narrow_to(range));
    let located = verify_export(tenant, again, true).await?;
    // The fault stands even if someone has undone it meanwhile.
    Ok(if located.ok { report } else { located })
}

async fn verify_export(tenant: &Arc<Tenant>, selection: Selection, all_signatures: bool) -> Result<Report> {
    // The newest checkpoint has no cosignature yet, and a witness that is down breaks no record.
    let trust = Trust { quorum: 0, ..log::trust(tenant).await? };
    // A bundle that ends early because this server is stopping says nothing of the log.
    let chunks = export(tenant.clone(), selection, None).map_err(io::Error::other);
    let bundle = SyncIoBridge::new(StreamReader::new(chunks));
    let check = if all_signatures { verify::bundle } else { verify::bundle_by_last_heads };
    let verified = tokio::task::spawn_blocking(move || check(bundle, trust, None)).await;
    match verified.ok().filter(|_| !tenant.shared.stopping.is_cancelled()) {
        Some(Ok(report)) => Ok(report),
        Some(Err(error)) => Err(Error::Database(error.to_string())),
        None => Err(Error::Busy("the server is stopping")),
    }
}

/// Stores the findings, and how far verification has got.
pub(super) async fn conclude(tenant: &Tenant, report: &Report) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    // The log's row comes first, as it does for everyone who writes findings under its lock.
    store::logs::note_verified(&mut transaction, report.first_leaf + report.leaves).await?;
    let checkpoint = report.checkpoint.as_ref().map(|checkpoint| checkpoint.note.as_str());
    raise(tenant, transaction, &report.problems, checkpoint).await
}

pub(super) async fn raise(
    tenant: &Tenant,
    mut transaction: Transaction,
    problems: &[Problem],
    checkpoint: Option<&str>,
) -> Result<()> {
    for problem in problems {
        findings::raise_in(tenant, &mut transaction, findings::of_problem(problem, checkpoint)).await?;
    }
    transaction.commit().await?;
    // If the log cannot take them now, the next look for silence tries again.
    _ = record_findings(tenant).await;
    Ok(())
}

async fn note(
    tenant: &Tenant,
    id: Id,
    state: &str,
    progress: (u64, u64),
    report: Option<&Report>,
) -> Result<()> {
    let report = report.map(|report| serde_json::json!(report));
    let mut transaction = tenant.begin().await?;
    store::verifications::note(&mut transaction, id, state, progress, report, tenant.now()).await?;
    Ok(transaction.commit().await?)
}
