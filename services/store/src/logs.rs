//! Owns `logs`, where each tenant's one row says how its log stands, and `seams`, where its generations begin.

use std::time::Duration;

use countersign_proof::tree::Frontier;
use countersign_record::{Id, Time, schema::GenerationStarted};

use crate::{Error, Result, Transaction, values::from_row};

pub struct LogRow {
    pub generation: u32,
    pub size: u64,
    pub frontier: Vec<u8>,
    pub time: Time,
    pub halted_generation: Option<u32>,
    pub halted_size: Option<u64>,
    pub expired_size: u64,
    pub shortest_wait: Option<Duration>,
    pub sealing_key: u32,
    pub checkpoint: Option<String>,
    pub checkpoint_frontier: Vec<u8>,
    pub verified_size: u64,
}

from_row!(LogRow {
    generation, size, frontier, time = "time_ms", halted_generation, halted_size, expired_size,
    shortest_wait = "shortest_wait_ms", sealing_key, checkpoint, checkpoint_frontier, verified_size
});

/// A missing row never starts a log again.
const MISSING: Error = Error::Damaged("log");

pub async fn read(transaction: &mut Transaction) -> Result<LogRow> {
    transaction.optional("SELECT * FROM logs WHERE tenant = $1", &[]).await?.ok_or(MISSING)
}

/// Zero if the log's row is missing.
pub(crate) async fn size_if_any(transaction: &mut Transaction) -> Result<u64> {
    Ok(transaction.optional("SELECT size FROM logs WHERE tenant = $1", &[]).await?.unwrap_or(0))
}

/// Nobody else appends, signs or halts until the transaction ends.
pub async fn lock(transaction: &mut Transaction) -> Result<LogRow> {
    // Only Citus needs the `UPDATE` (see `Transaction`), which costs each append one more version of the row.
    let sql = match transaction.is_citus {
        true => "UPDATE logs SET size = size WHERE tenant = $1 RETURNING *",
        false => "SELECT * FROM logs WHERE tenant = $1 FOR UPDATE",
    };
    transaction.optional(sql, &[]).await?.ok_or(MISSING)
}

/// The id of the key that new records are sealed to.
pub async fn sealing_key(transaction: &mut Transaction) -> Result<u32> {
    Ok(transaction.optional("SELECT sealing_key FROM logs WHERE tenant = $1", &[]).await?.unwrap_or(1))
}

pub async fn grow(transaction: &mut Transaction, frontier: &Frontier, time: Time) -> Result<()> {
    let sql = "UPDATE logs SET size = $2, frontier = $3, time_ms = $4 WHERE tenant = $1";
    transaction.change(sql, &[&frontier.size(), &frontier.hashes().as_flattened(), &time]).await
}

/// For a checkpoint over the whole log.
pub async fn set_checkpoint(transaction: &mut Transaction, note: &str) -> Result<()> {
    transaction
        .change("UPDATE logs SET checkpoint = $2, checkpoint_frontier = frontier WHERE tenant = $1", &[&note])
        .await
}

/// Takes the generation and size of the furthest checkpoint that the log lacks, or `None` to let it go on.
pub async fn set_halted(transaction: &mut Transaction, lacking: Option<(u32, u64)>) -> Result<()> {
    let (generation, size) = lacking.unzip();
    transaction
        .change(
            "UPDATE logs SET halted_generation = $2, halted_size = $3 WHERE tenant = $1",
            &[&generation, &size],
        )
        .await
}

/// The last service record that the mirror has. A mark beyond the chain's end is false, and would keep new records
/// out of the mirror.
pub async fn mirrored_sequence(transaction: &mut Transaction) -> Result<u64> {
    transaction
        .one(
            "SELECT least(mirrored_sequence, (SELECT sequence FROM chains WHERE tenant = $1 AND number = 0))
         FROM logs WHERE tenant = $1",
            &[],
        )
        .await
}

pub async fn note_mirrored(transaction: &mut Transaction, sequence: u64) -> Result<()> {
    transaction
        .change(
            "UPDATE logs SET mirrored_sequence = greatest(mirrored_sequence, $2) WHERE tenant = $1",
            &[&sequence],
        )
        .await
}

/// The last record of the job chain, and the last that the mirror has. The counter only keeps the numbers of expired
/// records from being used again. Nobody signs it, so it must not hide a record that the log has.
pub async fn job_sequences(transaction: &mut Transaction) -> Result<(u64, u64)> {
    let sql = "SELECT greatest(job_sequence, (SELECT sequences[cardinality(sequences)] FROM chain_leaves
                                              WHERE tenant = $1 AND chain = $2 ORDER BY part DESC LIMIT 1)),
                      mirrored_job_sequence
               FROM logs WHERE tenant = $1";
    let (last, mirrored): (u64, u64) = transaction.optional(sql, &[&Id::JOBS]).await?.ok_or(MISSING)?;
    Ok((last, mirrored.min(last)))
}

pub async fn note_job_records(transaction: &mut Transaction, last: u64) -> Result<()> {
    transaction.change("UPDATE logs SET job_sequence = $2 WHERE tenant = $1", &[&last]).await
}

pub async fn note_jobs_mirrored(transaction: &mut Transaction, last: u64) -> Result<()> {
    let sql = "UPDATE logs SET mirrored_job_sequence = greatest(mirrored_job_sequence, $2) WHERE tenant = $1";
    transaction.change(sql, &[&last]).await
}

pub async fn note_verified(transaction: &mut Transaction, size: u64) -> Result<()> {
    transaction.change("UPDATE logs SET verified_size = $2 WHERE tenant = $1", &[&size]).await
}

pub(crate) async fn note_compacted(transaction: &mut Transaction, size: u64) -> Result<()> {
    transaction.change("UPDATE logs SET compacted_size = $2 WHERE tenant = $1", &[&size]).await
}

/// The state of the scheduled full verification as it was stored, and when the last one began.
pub async fn pass(transaction: &mut Transaction) -> Result<(Option<String>, Time)> {
    transaction.one("SELECT pass, verified_all_ms FROM logs WHERE tenant = $1", &[]).await
}

/// True for the one replica that is to go on from `pass`. A claim ends by itself, in case that replica stops. A time far
/// ahead is false.
pub async fn claim_pass(
    transaction: &mut Transaction,
    pass: Option<&str>,
    now: Time,
    lasts: Duration,
) -> Result<bool> {
    let sql = "UPDATE logs SET pass_claimed_ms = $3
        WHERE tenant = $1 AND pass IS NOT DISTINCT FROM $2 AND pass_claimed_ms NOT BETWEEN $4 AND $5";
    Ok(transaction.run(sql, &[&pass, &now, &(now - lasts), &(now + lasts)]).await? > 0)
}

/// Ends the claim. It does nothing if another replica has gone on from `old` meanwhile.
pub async fn note_pass(
    transaction: &mut Transaction,
    old: Option<&str>,
    new: &str,
    began: Time,
) -> Result<()> {
    let sql = "UPDATE logs SET pass = $3, pass_claimed_ms = 0, verified_all_ms = $4 WHERE tenant = $1 AND pass IS NOT DISTINCT FROM $2";
    transaction.change(sql, &[&old, &new, &began]).await
}

/// How many leaves of `generation` all later restores have kept.
pub async fn kept_since(transaction: &mut Transaction, generation: u32) -> Result<u64> {
    let sql = "SELECT coalesce(min(kept_size), 0) FROM seams WHERE tenant = $1 AND generation > $2";
    transaction.one(sql, &[&generation]).await
}

pub(crate) async fn begin(transaction: &mut Transaction, now: Time) -> Result<()> {
    transaction.change("INSERT INTO @logs (tenant, verified_all_ms) VALUES ($1, $2)", &[&now]).await
}

pub(crate) async fn add_sealing_key(transaction: &mut Transaction, id: u32) -> Result<()> {
    transaction
        .change("UPDATE @logs SET sealing_key = greatest(sealing_key, $2) WHERE tenant = $1", &[&id])
        .await
}

pub(crate) async fn start_generation(
    transaction: &mut Transaction,
    started: GenerationStarted,
) -> Result<()> {
    transaction
        .change(
            "WITH log AS (UPDATE @logs SET generation = $2 WHERE tenant = $1)
                 INSERT INTO @seams (tenant, generation, kept_size) VALUES ($1, $2, $3)",
            &[&started.generation, &started.kept_size],
        )
        .await
}

pub(crate) async fn note_expired(transaction: &mut Transaction, size: u64) -> Result<()> {
    transaction
        .change("UPDATE @logs SET expired_size = greatest(expired_size, $2) WHERE tenant = $1", &[&size])
        .await
}

/// Keeps the shortest time that any deletion had to wait, for the trust file.
pub(crate) async fn note_wait(transaction: &mut Transaction, wait_ms: u64) -> Result<()> {
    transaction
        .change(
            "UPDATE @logs SET shortest_wait_ms = least(shortest_wait_ms, $2) WHERE tenant = $1",
            &[&wait_ms],
        )
        .await
}
