//! Owns `expiries`: each certificate, and how far its sweep has got. Also has the lock that deletions take.

use countersign_api::Run;
use countersign_record::{
    Time,
    schema::{RecordsExpired, RoutineExpired},
};

use crate::{
    Result, Transaction,
    database::{LOCK_TIMEOUT, Tables},
    leaves, logs,
    values::from_row,
};

from_row!(Run {
    id = "record", policy, before = "before_ms", certified_at = "certified_ms", expired, held, witnesses, routine;
    |row| state: if row.read("swept")? { "finished" } else { "running" }.into()
});

/// Newest first, from the certificate `from`.
pub async fn list(transaction: &mut Transaction, from: i64, most: i64) -> Result<Vec<Run>> {
    transaction
        .all(
            "SELECT * FROM expiries WHERE tenant = $1 AND record <= $2 ORDER BY record DESC LIMIT $3",
            &[&from, &most],
        )
        .await
}

/// The oldest certificate whose sweep has not ended.
pub async fn unswept(transaction: &mut Transaction) -> Result<Option<u64>> {
    transaction
        .optional("SELECT record FROM expiries WHERE tenant = $1 AND NOT swept ORDER BY record LIMIT 1", &[])
        .await
}

/// The oldest certificate that covers more than `size` leaves.
pub async fn first_beyond(transaction: &mut Transaction, size: u64) -> Result<Option<u64>> {
    transaction
        .one("SELECT min(record) FROM expiries WHERE tenant = $1 AND size > $2 AND NOT routine", &[&size])
        .await
}

/// The sweep goes down, and has dealt with all leaves from this one up.
pub async fn swept_to(transaction: &mut Transaction, record: u64) -> Result<u64> {
    transaction.one("SELECT swept_to FROM expiries WHERE tenant = $1 AND record = $2", &[&record]).await
}

pub async fn note_step(
    transaction: &mut Transaction,
    record: u64,
    swept_to: u64,
    expired: i64,
    held: i64,
) -> Result<()> {
    let sql = "UPDATE expiries SET swept_to = $3, expired = expired + $4, held = held + $5 WHERE tenant = $1 AND record = $2";
    transaction.change(sql, &[&record, &swept_to, &expired, &held]).await
}

/// Gives the certificate's size, unless another replica has finished it.
pub async fn finish(transaction: &mut Transaction, record: u64) -> Result<Option<u64>> {
    let sql =
        "UPDATE expiries SET swept = true WHERE tenant = $1 AND record = $2 AND NOT swept RETURNING size";
    transaction.optional(sql, &[&record]).await
}

/// Keeps a certificate from landing between an export's checkpoint and its snapshot, which would then lack records
/// that nothing under the checkpoint excuses. It is taken before the log's lock, and lasts until the transaction ends.
pub async fn keep_out_deletions(transaction: Transaction) -> Result<Transaction> {
    wait_for(transaction, "pg_advisory_xact_lock_shared").await
}

/// The other side of [`keep_out_deletions`]. It keeps out other deletions too.
pub async fn keep_out_exports(transaction: Transaction) -> Result<Transaction> {
    wait_for(transaction, "pg_advisory_xact_lock").await
}

/// A large expiry may rightly hold this lock for longer than any other is waited for.
async fn wait_for(mut transaction: Transaction, lock: &str) -> Result<Transaction> {
    let sql = format!(
        "SELECT {lock}(hashtext('countersign deletion'), $1) FROM set_config('lock_timeout', '0', true)"
    );
    transaction.change(&sql, &[]).await?;
    transaction.change("SELECT set_config('lock_timeout', $2, true)", &[&LOCK_TIMEOUT]).await?;
    Ok(transaction)
}

/// `leaf` is the index of the certificate's own.
pub(crate) async fn add(
    transaction: &mut Transaction,
    certificate: &RecordsExpired,
    record: u64,
    leaf: u64,
    at: Time,
) -> Result<()> {
    // By time, since a restored log has fewer leaves than the certificate counted.
    let before = Time::from_ms(certificate.before_at_ms);
    let size = leaves::first_at(transaction, before, leaf).await?;
    if transaction.tables == Tables::LIVE {
        leaves::pin_tree_size(transaction, size).await?;
    }
    logs::note_expired(transaction, size).await?;
    let sql =
        "INSERT INTO @expiries (tenant, certified_ms, size, swept_to, record, policy, before_ms, witnesses)
               VALUES ($1, $2, $3, $3, $4, $5, $6, $7)";
    transaction
        .change(sql, &[&at, &size, &record, &certificate.policy, &before, &(certificate.ages.len() as i32)])
        .await
}

pub(crate) async fn add_routine(
    transaction: &mut Transaction,
    certificate: RoutineExpired,
    record: u64,
    leaf: u64,
    at: Time,
) -> Result<()> {
    // Its leaves stay, but a later expiry may take those by which the size is found. So only the sweep has one.
    let before = Time::from_ms(certificate.before_at_ms);
    let size = leaves::first_at(transaction, before, leaf).await?;
    let sql = "INSERT INTO @expiries (tenant, certified_ms, size, swept_to, record, policy, before_ms, witnesses, routine)
        VALUES ($1, $2, 0, $3, $4, $5, $6, 0, true)";
    transaction.change(sql, &[&at, &size, &record, &certificate.policy, &before]).await
}
