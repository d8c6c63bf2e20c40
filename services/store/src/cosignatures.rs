//! Owns `cosignatures`, the newest of each witness, and `age_proofs`, those set aside to date leaves when they expire.

use countersign_proof::checkpoint::VerifiedCheckpoint;
use countersign_record::Time;

use crate::{Result, Transaction, values::from_row};

const KEPT_FOR_EACH: i64 = 16;

/// One witness's line under a checkpoint.
pub struct Cosignature {
    /// Its key.
    pub witness: String,
    pub generation: u32,
    pub size: u64,
    pub checkpoint: String,
    pub line: String,
}

from_row!(Cosignature { witness, generation, size, checkpoint, line });

impl Cosignature {
    pub fn note(&self) -> String {
        format!("{}{}", self.checkpoint, self.line)
    }
}

pub async fn add(
    transaction: &mut Transaction,
    witness: &str,
    checkpoint: &VerifiedCheckpoint,
    line: &str,
) -> Result<()> {
    let sql = "WITH older AS (
                 DELETE FROM cosignatures WHERE tenant = $1 AND witness = $2 AND (generation, size) IN (
                     SELECT generation, size FROM cosignatures WHERE tenant = $1 AND witness = $2 ORDER BY 1 DESC, 2 DESC OFFSET $7))
             INSERT INTO cosignatures (tenant, witness, generation, size, checkpoint, line) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
    transaction
        .change(
            sql,
            &[&witness, &checkpoint.generation, &checkpoint.size, &checkpoint.note(), &line, &KEPT_FOR_EACH],
        )
        .await
}

/// Those of these witnesses that cover all of a checkpoint.
pub async fn covering(
    transaction: &mut Transaction,
    checkpoint: &VerifiedCheckpoint,
    witnesses: &[String],
) -> Result<Vec<Cosignature>> {
    let sql = "SELECT * FROM cosignatures WHERE tenant = $1 AND generation = $2 AND size >= $3 AND witness = ANY($4)";
    transaction.all(sql, &[&checkpoint.generation, &checkpoint.size, &witnesses]).await
}

/// One for each witness.
pub async fn newest(transaction: &mut Transaction, generation: u32) -> Result<Vec<Cosignature>> {
    let sql = "SELECT DISTINCT ON (witness) * FROM cosignatures WHERE tenant = $1 AND generation = $2 ORDER BY witness, size DESC";
    transaction.all(sql, &[&generation]).await
}

/// Sets a cosignature of that time aside, unless its witness has one there from after `recent`.
pub async fn keep_age_proof(
    transaction: &mut Transaction,
    signed: &Cosignature,
    time: Time,
    recent: Time,
) -> Result<()> {
    let sql = "INSERT INTO age_proofs (tenant, witness, generation, size, time_ms, note) SELECT $1, $2, $3, $4, $5, $6
             WHERE NOT EXISTS (SELECT FROM age_proofs WHERE tenant = $1 AND witness = $2 AND generation = $3 AND time_ms > $7)
             ON CONFLICT DO NOTHING";
    transaction
        .change(sql, &[&signed.witness, &signed.generation, &signed.size, &time, &signed.note(), &recent])
        .await
}

/// The widest note that the same witness signed by that time, with the time of the first leaf after it.
pub async fn age_proof(
    transaction: &mut Transaction,
    later: &Cosignature,
    by: Time,
) -> Result<Option<(String, Option<Time>)>> {
    let sql = format!(
        "SELECT note, {} FROM age_proofs d
         WHERE tenant = $1 AND witness = $2 AND generation = $3 AND time_ms <= $4 ORDER BY size DESC LIMIT 1",
        crate::leaves::sql::value_at("time_ms", "d.size")
    );
    transaction.optional(&sql, &[&later.witness, &later.generation, &by]).await
}

pub async fn drop_age_proofs(transaction: &mut Transaction, below_size: u64) -> Result<()> {
    transaction.change("DELETE FROM age_proofs WHERE tenant = $1 AND size < $2", &[&below_size]).await
}
