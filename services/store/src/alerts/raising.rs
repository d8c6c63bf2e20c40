//! Gathers matches into alerts, and queues each new alert for the webhooks.

use std::collections::{BTreeMap, HashSet};

use countersign_api::BuiltIn;
use countersign_record::{Id, Time, schema::Severity};

use crate::{
    Result, RowKeys, Transaction,
    database::{Insert, Tables},
    delivery,
    values::column,
};

/// For one rule and one account. Further matches join the newest, so that no host can flood the webhooks.
const MAX_OPEN: i64 = 1000;

/// Why an alert is raised.
#[derive(Clone)]
pub struct Cause {
    pub rule: String,
    /// Absent if it is built in.
    pub rules_version: Option<u32>,
    pub broken_rule: Option<String>,
    pub severity: Severity,
}

impl From<BuiltIn> for Cause {
    fn from(BuiltIn { name, severity, .. }: BuiltIn) -> Cause {
        Cause { rule: name.into(), rules_version: None, broken_rule: None, severity }
    }
}

pub struct Match {
    pub cause: Cause,
    pub host: Id,
    pub account: String,
    /// The conversation or session, unless one alert is to gather all of the account's matches.
    pub scope: Option<Id>,
    /// The chain's number.
    pub chain: i64,
    pub first_sequence: i64,
    pub sequence: i64,
    pub call: Option<Id>,
}

impl Match {
    fn source(&self, keys: RowKeys) -> Id {
        let Cause { rule, rules_version, broken_rule, .. } = &self.cause;
        let broken = broken_rule.as_deref().unwrap_or_default();
        let text = format!("{} {rule} {broken} {} {}", rules_version.is_some(), self.host, self.account);
        Id::from_bytes(keys.search.digest("alert source", text.as_bytes()))
    }
}

/// A match that has been seen before, as in an attempt's start, adds nothing.
pub async fn raise(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    matches: &[Match],
    now: Time,
) -> Result<()> {
    let sources = column(matches, |one| one.source(keys));
    let sql =
        "SELECT n - 1 FROM unnest($2, $3, $4) WITH ORDINALITY AS m (chain, first, source, n) WHERE EXISTS (
        SELECT FROM alert_matches
        WHERE tenant = $1 AND chain = m.chain AND first_sequence = m.first AND source = m.source OFFSET 0)";
    let [chains, firsts] = [column(matches, |one| one.chain), column(matches, |one| one.first_sequence)];
    let known = HashSet::<u64>::from_iter(transaction.all(sql, &[&chains, &firsts, &sources]).await?);
    let (mut groups, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    for (place, (one, source)) in (0..).zip(matches.iter().zip(sources)) {
        if !known.contains(&place) && seen.insert((one.chain, one.first_sequence, source)) {
            groups.entry((source, one.scope)).or_default().push(one);
        }
    }
    let mut rows = Vec::new();
    for ((source, scope), group) in groups {
        let Some(first) = group.iter().min_by_key(|one| (one.chain, one.first_sequence)) else { continue };
        let count = group.len() as i64;
        let alert = match join_open(transaction, source, scope, count).await? {
            Some(open) => open,
            None => {
                let id = id_for(keys, format!("{source} {} {}", first.chain, first.first_sequence));
                insert(transaction, id, &first.cause, (Some(source), scope, None), count, now).await?;
                id
            }
        };
        rows.extend(group.into_iter().map(|one| (alert, source, one)));
    }
    Insert::new(transaction.tenant, &rows)
        .column("alert", |(alert, ..)| alert.0)
        .column("source", |(_, source, _)| source.0)
        .column("chain", |(.., one)| one.chain)
        .column("first_sequence", |(.., one)| one.first_sequence)
        .column("sequence", |(.., one)| one.sequence)
        .column("call", |(.., one)| one.call.map(|id| id.0))
        .run(transaction, "alert_matches", "")
        .await
}

/// In the act's own transaction, so that nothing can come between the two.
pub(crate) async fn raise_for_act(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    kind: BuiltIn,
    record: u64,
    at: Time,
) -> Result<()> {
    if transaction.tables != Tables::LIVE {
        return Ok(());
    }
    insert(transaction, id_for(keys, record.to_string()), &kind.into(), (None, None, Some(record)), 1, at)
        .await
}

/// It follows from the first record, so an alert that a restore has lost comes back under the same id.
fn id_for(keys: RowKeys, origin: String) -> Id {
    Id::from_bytes(keys.search.digest("alert", origin.as_bytes()))
}

async fn join_open(
    transaction: &mut Transaction,
    source: Id,
    scope: Option<Id>,
    count: i64,
) -> Result<Option<Id>> {
    let sql = "WITH open AS MATERIALIZED (
            SELECT id, raised_ms, scope IS NOT DISTINCT FROM $3 AS is_own FROM alerts a
            WHERE tenant = $1 AND source = $2
                AND NOT EXISTS (SELECT FROM acknowledgements WHERE tenant = $1 AND id = a.id OFFSET 0))
        UPDATE alerts SET count = count + $4 WHERE tenant = $1 AND id = (
            SELECT id FROM open WHERE is_own OR (SELECT count(*) FROM open) >= $5
            ORDER BY is_own DESC, raised_ms DESC LIMIT 1)
        RETURNING id";
    transaction.optional(sql, &[&source, &scope, &count, &MAX_OPEN]).await
}

async fn insert(
    transaction: &mut Transaction,
    id: Id,
    Cause { rule, rules_version, broken_rule, severity }: &Cause,
    (source, scope, record): (Option<Id>, Option<Id>, Option<u64>),
    count: i64,
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO alerts AS old
            (tenant, id, rule, rules_version, broken_rule, severity, raised_ms, count, source, scope, record)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
        ON CONFLICT (tenant, id) DO UPDATE SET count = old.count + $8";
    transaction
        .change(
            sql,
            &[&id, rule, rules_version, broken_rule, severity, &at, &count, &source, &scope, &record],
        )
        .await?;
    delivery::queue_for_webhooks(transaction, id, id, "alert", *severity).await
}
