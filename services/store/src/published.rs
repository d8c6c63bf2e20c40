//! Owns `rule_versions` and `published_contracts`, which say where in the service chain their texts stand.

use countersign_record::schema::{ContractPublished, RulesPublished};

use crate::{Result, Transaction, values::from_row};

#[derive(Clone, Copy)]
pub struct RulesRow {
    pub version: u32,
    /// The notice. The text is in the `parts` records before it.
    pub record: u64,
    pub parts: u32,
}

pub struct ContractRow {
    pub record: u64,
    pub name: String,
    pub version: u32,
    /// Absent for a withdrawal.
    pub digest: Option<Vec<u8>>,
}

from_row!(RulesRow { version, record, parts });
from_row!(ContractRow { record, name, version, digest });

/// Newest first, from the version `from`.
pub async fn rule_versions(transaction: &mut Transaction, from: u32, most: i64) -> Result<Vec<RulesRow>> {
    let sql =
        "SELECT * FROM rule_versions WHERE tenant = $1 AND version <= $2 ORDER BY version DESC LIMIT $3";
    transaction.all(sql, &[&i64::from(from), &most]).await
}

/// The version that was in force when the log took a leaf, and the leaf of the next version if there is one.
pub async fn rules_at(transaction: &mut Transaction, leaf: u64) -> Result<(u32, Option<u64>)> {
    let its_leaf = crate::leaves::sql::holding("$3", "v.record");
    let sql = format!(
        "SELECT held.version, (SELECT {its_leaf} FROM rule_versions v WHERE tenant = $1 AND version = held.version + 1)
        FROM (SELECT coalesce((
            SELECT version FROM rule_versions v WHERE tenant = $1 AND {its_leaf} <= $2 ORDER BY version DESC LIMIT 1
        ), 0) AS version) held"
    );
    transaction.one(&sql, &[&leaf, &countersign_record::Id::SERVICE]).await
}

/// Every publication and withdrawal, newest first.
pub async fn contracts(transaction: &mut Transaction) -> Result<Vec<ContractRow>> {
    transaction.all("SELECT * FROM published_contracts WHERE tenant = $1 ORDER BY record DESC", &[]).await
}

/// The last service record that published anything, and the last that changed a host.
pub async fn last_changes(transaction: &mut Transaction) -> Result<(u64, u64)> {
    let sql = "SELECT greatest(0, (SELECT record FROM rule_versions WHERE tenant = $1 ORDER BY version DESC LIMIT 1),
                                  (SELECT max(record) FROM published_contracts WHERE tenant = $1)),
                      (SELECT coalesce(max(changed_sequence), 0) FROM hosts WHERE tenant = $1)";
    transaction.one(sql, &[]).await
}

pub(crate) async fn add_rules(
    transaction: &mut Transaction,
    published: RulesPublished,
    record: u64,
) -> Result<()> {
    let sql = "INSERT INTO @rule_versions (tenant, version, record, parts) VALUES ($1, $2, $3, $4)";
    transaction.change(sql, &[&published.version, &record, &published.parts]).await
}

pub(crate) async fn add_contract(
    transaction: &mut Transaction,
    published: &ContractPublished,
    record: u64,
) -> Result<()> {
    let sql = "INSERT INTO @published_contracts (tenant, record, name, version, digest) VALUES ($1, $2, $3, $4, $5)";
    transaction.change(sql, &[&record, &published.name, &published.version, &published.contract_digest]).await
}
