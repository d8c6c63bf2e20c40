//! Owns `policies`, which serves the views. Deletion goes by the service chain itself.

use countersign_proof::retention::Periods;
use countersign_record::{Time, schema::PolicySet};

use crate::{Result, Transaction, logs, values::from_row};

pub struct PolicyRow {
    pub version: u32,
    /// The notice's number in the service chain. The sealed act after it says who asked, and why.
    pub record: u64,
    pub periods: Periods,
    pub set_at: Time,
    pub effective_at: Time,
    pub cancelled_at: Option<Time>,
}

from_row!(PolicyRow {
    version, record, set_at = "set_ms", effective_at = "effective_ms", cancelled_at = "cancelled_ms";
    |row| periods: Periods::of(&PolicySet {
        keep_months: row.read("keep_months")?, keep_ms: row.read("keep_ms")?,
        keep_routine_months: row.read("keep_routine_months")?, keep_routine_ms: row.read("keep_routine_ms")?,
        ..PolicySet::default()
    })
});

/// Newest first, from the version `from`.
pub async fn list(transaction: &mut Transaction, from: u32, most: i64) -> Result<Vec<PolicyRow>> {
    transaction
        .all(
            "SELECT * FROM policies WHERE tenant = $1 AND version <= $2 ORDER BY version DESC LIMIT $3",
            &[&i64::from(from), &most],
        )
        .await
}

/// True if it deletes records sooner than the one in force.
pub(crate) async fn add(
    transaction: &mut Transaction,
    set: PolicySet,
    record: u64,
    at: Time,
) -> Result<bool> {
    let old: Option<PolicyRow> = transaction
        .optional(
            "SELECT * FROM @policies WHERE tenant = $1 AND cancelled_ms IS NULL AND effective_ms <= $2
                 ORDER BY version DESC LIMIT 1",
            &[&at],
        )
        .await?;
    let is_shorter = old.is_some_and(|old| Periods::of(&set).shorten(old.periods, at));
    if is_shorter {
        logs::note_wait(transaction, set.wait_ms).await?;
    }
    transaction.change("INSERT INTO @policies (tenant, set_ms, effective_ms, record, version, keep_months, keep_ms, keep_routine_months, keep_routine_ms)
        VALUES ($1, $2, $2 + $3, $4, $5, $6, $7, $8, $9)", &[&at, &set.wait_ms, &record, &set.version, &set.keep_months, &set.keep_ms, &set.keep_routine_months, &set.keep_routine_ms]).await?;
    Ok(is_shorter)
}

pub(crate) async fn cancel(transaction: &mut Transaction, version: u32, at: Time) -> Result<()> {
    transaction
        .change("UPDATE @policies SET cancelled_ms = $2 WHERE tenant = $1 AND version = $3", &[&at, &version])
        .await
}
