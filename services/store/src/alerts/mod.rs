//! Owns `alerts`, the records that they point to in `alert_matches`, and in `alert_cursors` how far the log has been
//! looked at.

mod administrators;
mod raising;

pub(crate) use administrators::makes_an_administrator;
use countersign_api::ActionId;
use countersign_record::{Id, Time, schema::Severity};
pub(crate) use raising::raise_for_act;
pub use raising::{Cause, Match, raise};

use crate::{Result, Transaction, search::Records, values::from_row};

pub struct AlertRow {
    pub id: Id,
    pub rule: String,
    /// Absent if it is built in.
    pub rules_version: Option<u32>,
    pub broken_rule: Option<String>,
    pub severity: Severity,
    pub raised_at: Time,
    pub count: i64,
    /// The service record that it is about.
    pub record: Option<u64>,
    /// The first record that it points to, and that record's chain by its number.
    pub first: Option<ActionId>,
    pub chain: Option<i64>,
    pub resolution: Option<String>,
    pub closed_at: Option<Time>,
    /// The service record that closed it.
    pub closing: Option<u64>,
}

from_row!(AlertRow { id, rule, rules_version, broken_rule, severity, raised_at = "raised_ms", count, record, chain,
    resolution, closed_at = "at_ms", closing; |row| first: row.read::<Option<_>>("chain_id")?
        .zip(row.read::<Option<_>>("first_sequence")?).map(|(chain, sequence)| ActionId { chain, sequence }) });

#[derive(Default)]
pub struct AlertFilter {
    pub id: Option<Id>,
    pub is_open: Option<bool>,
    pub severity: Option<Severity>,
    pub rule: Option<String>,
    /// A conversation, or the session of actions that have none.
    pub scope: Option<Id>,
}

/// Newest first, from just below an alert's time and id.
pub async fn list(
    transaction: &mut Transaction,
    filter: &AlertFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<AlertRow>> {
    let (time, below_id) = below.unwrap_or((Time::MAX, Id::default()));
    let AlertFilter { id, is_open, severity, rule, scope } = filter;
    // Spelt out, so that a plan that is kept for all values still finds one alert by its key.
    let chosen = if id.is_some() { "a.id = $4" } else { "$4 IS NULL" };
    let sql = format!(
        "SELECT a.*, m.*, (SELECT id FROM chains WHERE tenant = $1 AND number = m.chain) AS chain_id FROM (
            SELECT a.*, c.resolution, c.at_ms, c.record AS closing
            FROM alerts a LEFT JOIN acknowledgements c ON c.tenant = $1 AND c.id = a.id
            WHERE a.tenant = $1 AND a.raised_ms <= $2 AND (a.raised_ms, a.id) < ($2, $3) AND {chosen}
                AND ($5 IS NULL OR (c.id IS NULL) = $5) AND ($6 IS NULL OR a.severity = $6)
                AND ($7 IS NULL OR a.rule = $7) AND ($8 IS NULL OR a.scope = $8)
            ORDER BY a.raised_ms DESC, a.id DESC LIMIT $9
        ) a LEFT JOIN LATERAL (
            SELECT chain, first_sequence FROM alert_matches WHERE tenant = $1 AND alert = a.id ORDER BY 1, 2 LIMIT 1
        ) m ON true ORDER BY a.raised_ms DESC, a.id DESC"
    );
    transaction.all(&sql, &[&time, &below_id, id, is_open, severity, rule, scope, &most]).await
}

/// For each severity that has any, the highest first.
pub async fn count_open(transaction: &mut Transaction) -> Result<Vec<(Severity, i64)>> {
    let sql = "SELECT severity, count(*) FROM alerts a WHERE tenant = $1
        AND NOT EXISTS (SELECT FROM acknowledgements WHERE tenant = $1 AND id = a.id) GROUP BY 1 ORDER BY 1 DESC";
    transaction.all(sql, &[]).await
}

/// The first leaf that has not been looked at.
pub async fn cursor(transaction: &mut Transaction) -> Result<u64> {
    Ok(transaction.optional("SELECT leaf FROM alert_cursors WHERE tenant = $1", &[]).await?.unwrap_or(0))
}

/// No other replica looks at the log until the transaction ends.
pub async fn lock_cursor(transaction: &mut Transaction) -> Result<u64> {
    let sql = "INSERT INTO alert_cursors AS old (tenant, leaf) VALUES ($1, 0)
        ON CONFLICT (tenant) DO UPDATE SET leaf = old.leaf RETURNING leaf";
    transaction.one(sql, &[]).await
}

pub async fn move_cursor(transaction: &mut Transaction, leaf: u64) -> Result<()> {
    transaction.change("UPDATE alert_cursors SET leaf = $2 WHERE tenant = $1", &[&leaf]).await
}

/// Forgets the matches in deleted records, and each alert that is left with none.
pub(crate) async fn delete_matches(transaction: &mut Transaction, records: &[Records]) -> Result<()> {
    let sql = "WITH r AS (SELECT * FROM unnest($2, $3, $4) AS r (chain, first, last) LIMIT cardinality($2)),
        gone AS (DELETE FROM alert_matches m USING r
            WHERE m.tenant = $1 AND m.chain = r.chain AND m.sequence BETWEEN r.first AND r.last RETURNING alert)
        UPDATE alerts a SET count = a.count - g.count FROM (SELECT alert, count(*) FROM gone GROUP BY 1) g
        WHERE a.tenant = $1 AND a.id = g.alert RETURNING a.id";
    let [chains, firsts, lasts] = Records::columns(records);
    let changed: Vec<Id> = transaction.all(sql, &[&chains, &firsts, &lasts]).await?;
    if changed.is_empty() {
        return Ok(());
    }
    transaction
        .change("DELETE FROM alerts WHERE tenant = $1 AND id = ANY($2) AND count <= 0", &[&changed])
        .await
}

/// Those of these attempts that an alert names. Each is its chain's number and its first record.
pub async fn named_among(transaction: &mut Transaction, attempts: &[(i64, u64)]) -> Result<Vec<(i64, u64)>> {
    let sql = "SELECT a.chain, a.sequence FROM unnest($2, $3) AS a (chain, sequence)
        WHERE EXISTS (SELECT FROM alert_matches m WHERE m.tenant = $1 AND m.chain = a.chain AND m.first_sequence = a.sequence OFFSET 0)";
    let (chains, sequences): (Vec<_>, Vec<_>) = attempts.iter().copied().unzip();
    transaction.all(sql, &[&chains, &sequences]).await
}
