//! Owns `findings`: the problems that put the evidence in doubt.

use countersign_api::{FindingKind, FindingView};
use countersign_record::{Id, Time, schema::FindingRaised};
use serde_json::Value;

use crate::{Result, RowKeys, Transaction, database::Tables, delivery, id, values::from_row};

/// The kinds that nothing ever resolves.
pub(crate) const LASTING: [FindingKind; 7] = [
    FindingKind::BrokenChain,
    FindingKind::BrokenLog,
    FindingKind::RejectedRecord,
    FindingKind::Fork,
    FindingKind::UnlawfulDeletion,
    FindingKind::Undelivered,
    FindingKind::DamagedJournal,
];

/// A problem, about to be stored.
pub struct Finding {
    pub kind: FindingKind,
    /// With the kind, tells this problem from others, so that finding it again adds nothing.
    pub about: String,
    pub host: Option<Id>,
    pub detail: String,
    pub evidence: Value,
}

#[derive(Default)]
pub struct FindingFilter {
    pub id: Option<Id>,
    pub kind: Option<FindingKind>,
    pub host: Option<Id>,
    /// Neither resolved nor acknowledged.
    pub open: Option<bool>,
}

from_row!(FindingView { id, kind, found_at = "found_ms", resolved_at = "resolved_ms", host, host_name, detail, evidence,
    acknowledged_at = "at_ms", acknowledgement = "record";
    |row| severity: row.read::<FindingKind>("kind")?.severity(), acknowledged_by: None, reason: None });

/// Each as `f`, with `a` if it has been acknowledged since it was last found.
pub(crate) const WITH_ACKNOWLEDGEMENTS: &str =
    "findings f LEFT JOIN acknowledgements a ON a.tenant = $1 AND a.id = f.id AND a.at_ms >= f.found_ms";

impl Finding {
    pub fn id(&self, keys: RowKeys) -> Id {
        Id::from_bytes(
            keys.search.digest("finding", format!("\"{}\" {}", self.kind.word(), self.about).as_bytes()),
        )
    }
}

/// Stores it and queues it for the webhooks, unless it is open already.
pub async fn raise(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    finding: &Finding,
    now: Time,
) -> Result<()> {
    let Finding { kind, host, detail, evidence, .. } = finding;
    let id = finding.id(keys);
    if transaction.run("INSERT INTO findings (tenant, id, kind, host, detail, evidence, found_ms) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (tenant, id) DO UPDATE SET resolved_ms = NULL, detail = $5, evidence = $6, found_ms = $7
             WHERE findings.resolved_ms IS NOT NULL", &[&id, kind, host, detail, evidence, &now]).await? > 0 {
        tracing::warn!(tenant = %keys.tenant, finding = %id, kind = kind.word(), "new finding; `countersign findings` shows it");
        delivery::queue_for_webhooks(transaction, Id::random(), id, "finding", kind.severity()).await?;
    }
    Ok(())
}

/// Newest first, from just below a finding's time and id.
pub async fn list(
    transaction: &mut Transaction,
    filter: &FindingFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<FindingView>> {
    let (time, id) = below.unwrap_or((Time::MAX, Id::default()));
    let sql = format!(
        "SELECT f.*, a.at_ms, a.record, (SELECT name FROM hosts WHERE tenant = $1 AND id = f.host) AS host_name
        FROM {WITH_ACKNOWLEDGEMENTS} WHERE f.tenant = $1 AND (f.found_ms, f.id) < ($2, $3)
            AND ($4 IS NULL OR f.kind = $4) AND ($5 IS NULL OR f.host = $5) AND ($6 IS NULL OR f.id = $6)
            AND ($7 IS NULL OR (f.resolved_ms IS NULL AND a.id IS NULL) = $7)
        ORDER BY f.found_ms DESC, f.id DESC LIMIT $8"
    );
    let FindingFilter { kind, host, id: only, open } = filter;
    transaction.all(&sql, &[&time, &id, kind, host, only, open, &most]).await
}

pub async fn find(transaction: &mut Transaction, id: Id) -> Result<Option<FindingView>> {
    Ok(list(transaction, &FindingFilter { id: Some(id), ..FindingFilter::default() }, None, 1).await?.pop())
}

pub async fn count_open(transaction: &mut Transaction) -> Result<i64> {
    let sql = format!(
        "SELECT count(*) FROM {WITH_ACKNOWLEDGEMENTS} WHERE f.tenant = $1 AND f.resolved_ms IS NULL AND a.id IS NULL"
    );
    transaction.one(&sql, &[]).await
}

/// Each kind that is not resolved, acknowledged or not, with whether the finding names no host.
pub async fn open_kinds(transaction: &mut Transaction) -> Result<Vec<(FindingKind, bool)>> {
    transaction.all("SELECT DISTINCT kind, host IS NULL OR host = $2 FROM findings WHERE tenant = $1 AND resolved_ms IS NULL", &[&Id::SERVICE]).await
}

/// The id, kind, host and detail of some that the service chain does not have yet.
pub async fn unrecorded(
    transaction: &mut Transaction,
    most: i64,
) -> Result<Vec<(Id, String, Option<Id>, String)>> {
    transaction
        .all(
            "SELECT id, kind, host, detail FROM findings WHERE tenant = $1 AND NOT recorded LIMIT $2",
            &[&most],
        )
        .await
}

pub async fn resolve(transaction: &mut Transaction, id: Id, now: Time) -> Result<()> {
    transaction
        .change(
            "UPDATE findings SET resolved_ms = $3 WHERE tenant = $1 AND id = $2 AND resolved_ms IS NULL",
            &[&id, &now],
        )
        .await
}

/// Those of a kind, on one host or on all.
pub async fn resolve_kind(
    transaction: &mut Transaction,
    kind: FindingKind,
    host: Option<Id>,
    now: Time,
) -> Result<()> {
    transaction.change("UPDATE findings SET resolved_ms = $2 WHERE tenant = $1 AND resolved_ms IS NULL AND kind = $3 AND ($4 IS NULL OR host = $4)", &[&now, &kind, &host]).await
}

pub async fn resolve_others(
    transaction: &mut Transaction,
    kind: FindingKind,
    spared: &[Id],
    now: Time,
) -> Result<()> {
    transaction.change("UPDATE findings SET resolved_ms = $2 WHERE tenant = $1 AND resolved_ms IS NULL AND kind = $3 AND id <> ALL($4)", &[&now, &kind, &spared]).await
}

/// Closes the findings that halted the log. They stay listed, and the seam stays in every report.
pub async fn resolve_halt(transaction: &mut Transaction, now: Time) -> Result<()> {
    transaction.change("UPDATE findings SET resolved_ms = $2 WHERE tenant = $1 AND resolved_ms IS NULL AND evidence ? 'held_by'", &[&now]).await
}

/// One that a restore or an edit has lost comes back without its evidence. If it is of a kind that ends, it comes back
/// resolved, and is raised again if it still holds.
pub(crate) async fn note_recorded(
    transaction: &mut Transaction,
    raised: &FindingRaised,
    at: Time,
) -> Result<()> {
    let host = Id::from_slice(raised.host());
    transaction.change("INSERT INTO @findings (tenant, id, kind, host, detail, evidence, found_ms, resolved_ms, recorded)
         VALUES ($1, $2, $3, $4, $5, '{}', $6, CASE WHEN $3 <> ALL($7) THEN $6 END, true)
         ON CONFLICT (tenant, id) DO UPDATE SET recorded = true", &[&id(&raised.id)?, &raised.kind, &host, &raised.detail, &at, &&LASTING[..]]).await
}

/// For one that follows from a service record, and so needs none of its own.
pub(crate) async fn declare(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    finding: Finding,
    at: Time,
) -> Result<()> {
    if transaction.tables == Tables::LIVE {
        raise(transaction, keys, &finding, at).await?;
    }
    let raised = FindingRaised {
        id: finding.id(keys).to_vec(),
        kind: finding.kind.word().into(),
        host: finding.host.map(|host| host.to_vec()),
        detail: finding.detail,
    };
    note_recorded(transaction, &raised, at).await
}
