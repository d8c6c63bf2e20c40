//! Owns `policies`, which serves the views. Deletion goes by the service chain itself.

use countersign_proof::retention::shortens;
use countersign_record::{Keep, Time, schema::PolicySet};

use crate::{Result, Transaction, logs, values::from_row};

pub struct PolicyRow {
    pub version: u32,
    /// The notice's number in the service chain. The sealed act after it says who asked, and why.
    pub record: u64,
    pub keep: Keep,
    pub set_at: Time,
    pub effective_at: Time,
    pub cancelled_at: Option<Time>,
}

from_row!(PolicyRow {
    version, record, set_at = "set_ms", effective_at = "effective_ms", cancelled_at = "cancelled_ms";
    |row| keep: Keep { months: row.read("keep_months")?, ms: row.read("keep_ms")? }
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
    let old = transaction.optional("SELECT keep_months, keep_ms FROM @policies WHERE tenant = $1 AND cancelled_ms IS NULL AND effective_ms <= $2
                 ORDER BY version DESC LIMIT 1", &[&at]).await?;
    let keep = Keep { months: set.keep_months, ms: set.keep_ms };
    let is_shorter = old.is_some_and(|(months, ms)| shortens(keep, Keep { months, ms }, at));
    if is_shorter {
        logs::note_wait(transaction, set.wait_ms).await?;
    }
    transaction.change("INSERT INTO @policies (tenant, set_ms, effective_ms, record, version, keep_months, keep_ms) VALUES ($1, $2, $2 + $3, $4, $5, $6, $7)", &[&at, &set.wait_ms, &record, &set.version, &keep.months, &keep.ms]).await?;
    Ok(is_shorter)
}

pub(crate) async fn cancel(transaction: &mut Transaction, version: u32, at: Time) -> Result<()> {
    transaction
        .change("UPDATE @policies SET cancelled_ms = $2 WHERE tenant = $1 AND version = $3", &[&at, &version])
        .await
}
