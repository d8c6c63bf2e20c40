use countersign_proof::verify::{self, Problem};
use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{FromRow, Row, postgres::PgRow};
use utoipa::ToSchema;

use crate::{database::Transaction, delivery, error::Result, tenant::Tenant};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub(crate) enum FindingKind {
    BrokenChain,
    BrokenLog,
    RejectedRecord,
    Fork,
    Rollback,
    SplitView,
    WitnessDispute,
    SilentHost,
    IndexMismatch,
    UnlawfulDeletion,
}

impl FindingKind {
    pub const WORDS: [(&str, FindingKind); 10] = [
        ("broken_chain", FindingKind::BrokenChain),
        ("broken_log", FindingKind::BrokenLog),
        ("rejected_record", FindingKind::RejectedRecord),
        ("fork", FindingKind::Fork),
        ("rollback", FindingKind::Rollback),
        ("split_view", FindingKind::SplitView),
        ("witness_dispute", FindingKind::WitnessDispute),
        ("silent_host", FindingKind::SilentHost),
        ("index_mismatch", FindingKind::IndexMismatch),
        ("unlawful_deletion", FindingKind::UnlawfulDeletion),
    ];
}

/// An integrity problem, about to be stored.
pub(crate) struct Finding {
    pub kind: FindingKind,
    /// With the kind, tells this problem from others, so that finding it again adds nothing.
    pub about: String,
    pub host: Option<Id>,
    pub detail: String,
    pub evidence: Value,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct FindingView {
    pub id: Id,
    pub kind: FindingKind,
    pub found_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    pub detail: String,
    #[schema(value_type = Object)]
    pub evidence: Value,
}

#[derive(Default)]
pub(crate) struct FindingFilter {
    pub kind: Option<FindingKind>,
    pub host: Option<Id>,
    pub open: Option<bool>,
}

impl Finding {
    pub(super) fn of(problem: &Problem, checkpoint: Option<&str>) -> Finding {
        let kind = match problem.kind {
            verify::Kind::BrokenChain => FindingKind::BrokenChain,
            verify::Kind::Rollback => FindingKind::Rollback,
            verify::Kind::SplitView => FindingKind::SplitView,
            verify::Kind::UnlawfulDeletion => FindingKind::UnlawfulDeletion,
            verify::Kind::IndexMismatch => FindingKind::IndexMismatch,
            verify::Kind::BrokenLog | verify::Kind::Untrusted | verify::Kind::InvalidBundle => {
                FindingKind::BrokenLog
            }
        };
        let mut evidence = serde_json::json!(problem);
        evidence["checkpoint"] = checkpoint.into();
        let about = format!("{:?} {:?} {:?}", problem.reason, problem.chain, problem.sequence);
        Finding { kind, about, host: problem.host, detail: problem.detail.clone(), evidence }
    }

    pub async fn store(self, tenant: &Tenant, transaction: &mut Transaction) -> Result<()> {
        let kind = serde_json::json!(self.kind);
        let id =
            Id::from_bytes(tenant.keys.search.digest("finding", format!("{kind} {}", self.about).as_bytes()));
        let stored = sqlx::query(
            "INSERT INTO findings (tenant, id, kind, host, detail, evidence, found_ms) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (tenant, id) DO UPDATE SET resolved_ms = NULL, detail = $5, evidence = $6, found_ms = $7
             WHERE findings.resolved_ms IS NOT NULL",
        )
        .bind(tenant.number)
        .bind(id.0)
        .bind(self.kind)
        .bind(self.host.map(|host| host.0))
        .bind(self.detail)
        .bind(self.evidence)
        .bind(tenant.now().ms())
        .execute(&mut **transaction)
        .await?;
        if stored.rows_affected() > 0 {
            tracing::warn!(tenant = %tenant.id, finding = %id, kind = kind.as_str(), "new finding; see docs/runbook.md");
            delivery::announce(tenant, transaction, id).await?;
        }
        Ok(())
    }
}

/// Closes the findings that halted the log. They stay listed, and the seam stays in every report.
pub(crate) async fn resolve_halt(tenant: &Tenant, transaction: &mut Transaction) -> Result<()> {
    let sql = "UPDATE findings SET resolved_ms = $2 WHERE tenant = $1 AND resolved_ms IS NULL AND evidence ? 'held_by'";
    sqlx::query(sql).bind(tenant.number).bind(tenant.now().ms()).execute(&mut **transaction).await?;
    Ok(())
}

pub(super) async fn resolve(
    tenant: &Tenant,
    transaction: &mut Transaction,
    kind: FindingKind,
    host: Option<Id>,
) -> Result<()> {
    sqlx::query("UPDATE findings SET resolved_ms = $2 WHERE tenant = $1 AND resolved_ms IS NULL AND kind = $3 AND ($4 IS NULL OR host = $4)")
        .bind(tenant.number)
        .bind(tenant.now().ms())
        .bind(kind)
        .bind(host.map(|host| host.0))
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

/// Newest first, from just below a finding's time and id.
pub(crate) async fn list_findings(
    tenant: &Tenant,
    filter: &FindingFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<FindingView>> {
    let (time, id) = below.unwrap_or((Time::MAX, Id::default()));
    Ok(sqlx::query_as(
        "SELECT f.*, h.name AS host_name FROM findings f LEFT JOIN hosts h ON h.tenant = $1 AND h.id = f.host
         WHERE f.tenant = $1 AND (f.found_ms, f.id) < ($2, $3) AND ($4 IS NULL OR f.kind = $4)
           AND ($5 IS NULL OR f.host = $5) AND ($6 IS NULL OR (f.resolved_ms IS NULL) = $6)
         ORDER BY f.found_ms DESC, f.id DESC LIMIT $7",
    )
    .bind(tenant.number)
    .bind(time.ms())
    .bind(id.0)
    .bind(filter.kind)
    .bind(filter.host.map(|host| host.0))
    .bind(filter.open)
    .bind(most)
    .fetch_all(&mut *tenant.begin().await?)
    .await?)
}

impl FindingView {
    pub async fn find(tenant: &Tenant, transaction: &mut Transaction, id: Id) -> Result<Option<FindingView>> {
        let query = sqlx::query_as(
            "SELECT f.*, h.name AS host_name FROM findings f LEFT JOIN hosts h ON h.tenant = $1 AND h.id = f.host
             WHERE f.tenant = $1 AND f.id = $2",
        );
        Ok(query.bind(tenant.number).bind(id.0).fetch_optional(&mut **transaction).await?)
    }
}

impl FromRow<'_, PgRow> for FindingView {
    fn from_row(row: &PgRow) -> sqlx::Result<FindingView> {
        Ok(FindingView {
            id: Id(row.try_get("id")?),
            kind: row.try_get("kind")?,
            found_at: Time::from_ms(row.try_get("found_ms")?),
            resolved_at: row.try_get::<Option<_>, _>("resolved_ms")?.map(Time::from_ms),
            host: row.try_get::<Option<_>, _>("host")?.map(Id),
            host_name: row.try_get("host_name")?,
            detail: row.try_get("detail")?,
            evidence: row.try_get("evidence")?,
        })
    }
}
