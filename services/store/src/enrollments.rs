//! Owns `enrollments`, the tokens with which hosts join.

use countersign_api::Enrollment;
use countersign_record::{
    Id, Time,
    schema::{EnrollmentIssued, EnrollmentSpent},
};

use crate::{Result, Transaction, id, values::from_row};

from_row!(Enrollment { id, label, host_labels, owner, account_pattern, uses, uses_left, issued_by, expires_at = "expires_ms", withdrawn_at = "withdrawn_ms";
    |_row| token: None
});

pub async fn find(transaction: &mut Transaction, id: Id) -> Result<Option<Enrollment>> {
    transaction.optional("SELECT * FROM enrollments WHERE tenant = $1 AND id = $2", &[&id]).await
}

pub async fn with_secret(transaction: &mut Transaction, digest: [u8; 32]) -> Result<Option<Id>> {
    transaction
        .optional("SELECT id FROM enrollments WHERE tenant = $1 AND secret_digest = $2", &[&digest])
        .await
}

/// Those that still work, by id.
pub async fn list(transaction: &mut Transaction, after: Id, now: Time, most: i64) -> Result<Vec<Enrollment>> {
    transaction.all("SELECT * FROM enrollments
         WHERE tenant = $1 AND id > $2 AND withdrawn_ms IS NULL AND uses_left > 0 AND expires_ms > $3 ORDER BY id LIMIT $4", &[&after, &now, &most]).await
}

/// How many hosts a person owns, and unused tokens for more.
pub async fn hosts_and_tokens_of(transaction: &mut Transaction, person: &str, now: Time) -> Result<i64> {
    transaction.one("SELECT (SELECT count(*) FROM hosts WHERE tenant = $1 AND owner = $2 AND revoked_ms IS NULL)
              + (SELECT count(*) FROM enrollments
                 WHERE tenant = $1 AND owner = $2 AND withdrawn_ms IS NULL AND uses_left > 0 AND expires_ms > $3)", &[&person, &now]).await
}

pub(crate) async fn add(transaction: &mut Transaction, issued: &EnrollmentIssued, by: &str) -> Result<()> {
    let sql = "INSERT INTO @enrollments (tenant, id, secret_digest, owner, uses, uses_left, expires_ms, label, issued_by, host_labels, account_pattern)
        VALUES ($1, $2, $3, $4, $5, $5, $6, $7, $8, $9, $10)";
    let EnrollmentIssued { secret_digest, owner, uses, expires_at_ms, label, .. } = issued;
    transaction
        .change(
            sql,
            &[
                &id(&issued.id)?,
                secret_digest,
                owner,
                uses,
                expires_at_ms,
                label,
                &by,
                &issued.host_labels,
                &issued.account_pattern,
            ],
        )
        .await
}

/// What a token is for is a label of its hosts too.
pub(crate) async fn labels_given_by(transaction: &mut Transaction, id: Id) -> Result<Vec<String>> {
    let sql = "SELECT label, host_labels FROM @enrollments WHERE tenant = $1 AND id = $2";
    let (purpose, mut labels): (Option<String>, Vec<String>) =
        transaction.optional(sql, &[&id]).await?.unwrap_or_default();
    labels.extend(purpose.map(|text| text.to_ascii_lowercase()));
    labels.sort();
    labels.dedup();
    Ok(labels)
}

pub(crate) async fn spend(transaction: &mut Transaction, id: Id) -> Result<()> {
    transaction
        .change("UPDATE @enrollments SET uses_left = uses_left - 1 WHERE tenant = $1 AND id = $2", &[&id])
        .await
}

pub(crate) async fn note_spent(transaction: &mut Transaction, spent: &EnrollmentSpent) -> Result<()> {
    let sql = "UPDATE @enrollments SET uses_left = least(uses_left, $3) WHERE tenant = $1 AND id = $2";
    transaction.change(sql, &[&id(&spent.id)?, &spent.uses_left]).await
}

pub(crate) async fn withdraw(transaction: &mut Transaction, id: Id, at: Time) -> Result<()> {
    transaction
        .change(
            "UPDATE @enrollments SET withdrawn_ms = coalesce(withdrawn_ms, $3) WHERE tenant = $1 AND id = $2",
            &[&id, &at],
        )
        .await
}

/// Those that the person issued, or whose hosts they would own.
pub(crate) async fn withdraw_those_of(transaction: &mut Transaction, person: &str, at: Time) -> Result<()> {
    let sql = "UPDATE @enrollments SET withdrawn_ms = coalesce(withdrawn_ms, $3) WHERE tenant = $1 AND $2 IN (owner, issued_by)";
    transaction.change(sql, &[&person, &at]).await
}
