//! The rows that a stretch of the log has brought, for raising alerts. Nearly all are of kinds that no rule is
//! about, so the kinds are read first, and then only the rows that may matter.

use std::ops::Range;

use countersign_record::{Id, Time, schema::Action};

use super::{Records, groups::action_of_kind, inventory::NEW_SERVERS};
use crate::{Result, Transaction, database::Planning, values::from_row};

const MOST_LEAVES: u64 = 8192;
const MOST_RECORDS: i64 = 20_000;
const RECORDS: &str = "unnest($2, $3, $4) AS r (chain, first, last)";
const IN_RECORDS: &str = "tenant = $1 AND chain = r.chain AND sequence BETWEEN r.first AND r.last OFFSET 0";

/// The records under some leaves.
pub struct Arrivals {
    /// The leaf after the last of them.
    pub end: u64,
    records: [Vec<i64>; 3],
}

pub struct ArrivedKind {
    pub id: i64,
    /// It has only what a rule can ask about.
    pub action: Action,
    /// The rules that its gateway said it matched.
    pub rules: Vec<String>,
    /// The versions that its attempts were judged under, by their gateways' word.
    pub versions: Vec<u32>,
    pub longest_delay_seconds: Option<u32>,
}

pub struct ArrivedAttempt {
    pub chain: i64,
    pub first_sequence: i64,
    pub sequence: i64,
    pub kind: i64,
    pub call: Id,
    pub occurred_at: Time,
    /// Its conversation, or else its session.
    pub scope: Id,
    pub decision: i16,
    pub category: i16,
    pub rules_version: Option<u32>,
    pub delayed_seconds: Option<u32>,
    pub host: Id,
    pub account: String,
    pub client: Option<String>,
    pub permission_mode: Option<i16>,
    pub host_labels: Vec<String>,
    /// The version that its host has acknowledged, and when it last acknowledged a change, by its own clock.
    pub rules_held: Option<u32>,
    pub held_at: Time,
    /// Whether that covers the last change to the host's labels.
    pub holds_labels: bool,
}

from_row!(ArrivedKind { id, versions, longest_delay_seconds; |row| action: action_of_kind(row)?,
    rules: row.read::<String>("rules")?.split_whitespace().map(Into::into).collect() });
from_row!(ArrivedAttempt { chain, first_sequence, sequence, kind = "shape", call, occurred_at = "occurred_ms", scope,
    decision, category, rules_version, delayed_seconds, host, account, client, permission_mode, host_labels = "labels",
    rules_held, held_at = "held_ms", holds_labels });

pub struct ArrivedAgent {
    pub chain: i64,
    pub sequence: i64,
    pub host: Id,
    pub account: String,
    pub client: String,
    /// It was recorded, or unknown, until this record.
    pub is_newly_unrecorded: bool,
    pub new_servers: Vec<String>,
}

from_row!(ArrivedAgent { chain, sequence, host, account, client, is_newly_unrecorded, new_servers });

impl Arrivals {
    pub async fn agents(&self, transaction: &mut Transaction) -> Result<Vec<ArrivedAgent>> {
        let sql = format!(
            "SELECT i.*, {NEW_SERVERS} AS new_servers, i.cause IS NOT NULL AND (
                SELECT cause FROM inventory WHERE tenant = $1 AND chain = i.chain AND sequence < i.sequence
                    AND account = i.account AND client = i.client ORDER BY sequence DESC LIMIT 1
             ) IS NULL AS is_newly_unrecorded
             FROM {RECORDS}, LATERAL (SELECT * FROM inventory WHERE client IS NOT NULL AND {IN_RECORDS}) i"
        );
        let [chains, firsts, lasts] = &self.records;
        transaction.all(&sql, &[chains, firsts, lasts]).await
    }
    /// The first of these leaves, up to about 20,000 records.
    pub async fn read(transaction: &mut Transaction, leaves: Range<u64>) -> Result<Arrivals> {
        let sql = format!("SELECT c.number, r.first, r.last, r.newest FROM (
                SELECT chain, min(first_sequence) AS first, max(last_sequence) AS last, max(index) AS newest FROM (
                    SELECT index, chain, first_sequence, last_sequence, sum(last_sequence - first_sequence + 1)
                        OVER (ORDER BY index ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier
                    FROM {} l
                ) l WHERE coalesce(earlier, 0) < $4 GROUP BY chain
            ) r, LATERAL (SELECT number FROM chains WHERE tenant = $1 AND id = r.chain OFFSET 0) c", crate::leaves::sql::leaves_in("$2", "$3"));
        let end = leaves.end.min(leaves.start + MOST_LEAVES);
        Planning::ByKey.apply(transaction).await?;
        let rows: Vec<(i64, i64, i64, u64)> =
            transaction.all(&sql, &[&leaves.start, &end, &MOST_RECORDS]).await?;
        let records =
            Vec::from_iter(rows.iter().map(|&(chain, first, last, _)| Records { chain, first, last }));
        let end = rows.iter().map(|(.., newest)| newest + 1).max().unwrap_or(end);
        Ok(Arrivals { end, records: Records::columns(&records) })
    }

    pub async fn kinds(&self, transaction: &mut Transaction) -> Result<Vec<ArrivedKind>> {
        let sql = format!(
            "SELECT k.versions, k.longest_delay_seconds, s.* FROM (
                SELECT shape, array_remove(array_agg(rules_version), NULL) AS versions, max(delay) AS longest_delay_seconds
                FROM (
                    SELECT shape, rules_version, max(delayed_seconds) AS delay FROM {RECORDS},
                        LATERAL (SELECT shape, rules_version, delayed_seconds FROM attempts WHERE {IN_RECORDS}) a
                    GROUP BY 1, 2
                ) v GROUP BY 1
            ) k, LATERAL (SELECT id, name, effect, assurance, credential, operation, destination, steps, rules
                FROM action_kinds WHERE tenant = $1 AND id = k.shape OFFSET 0) s"
        );
        let [chains, firsts, lasts] = &self.records;
        transaction.all(&sql, &[chains, firsts, lasts]).await
    }

    pub async fn attempts(
        &self,
        transaction: &mut Transaction,
        kinds: &[i64],
    ) -> Result<Vec<ArrivedAttempt>> {
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT t.*, a.*, h.* FROM {RECORDS},
                LATERAL (SELECT chain, first_sequence, sequence, shape, actor, call, occurred_ms, decision, category,
                        coalesce(conversation, session) AS scope, rules_version, delayed_seconds
                    FROM attempts WHERE {IN_RECORDS}) t,
                LATERAL (SELECT host, account, client, permission_mode FROM actors
                    WHERE tenant = $1 AND id = t.actor OFFSET 0) a,
                LATERAL (SELECT labels, rules_held, held_ms, blocks_held >= changed_sequence AS holds_labels FROM hosts
                    WHERE tenant = $1 AND id = a.host OFFSET 0) h
            WHERE t.shape = ANY($5)"
        );
        let [chains, firsts, lasts] = &self.records;
        transaction.all(&sql, &[chains, firsts, lasts, &kinds]).await
    }

    /// The chain, the record, the host and the account of each count of missed reports.
    pub async fn missed_reports(&self, transaction: &mut Transaction) -> Result<Vec<(i64, i64, Id, String)>> {
        let sql = format!(
            "SELECT r.chain, m.sequence, a.* FROM {RECORDS},
                LATERAL (SELECT sequence, actor FROM missed_reports WHERE {IN_RECORDS}) m,
                LATERAL (SELECT host, account FROM actors WHERE tenant = $1 AND id = m.actor OFFSET 0) a"
        );
        let [chains, firsts, lasts] = &self.records;
        transaction.all(&sql, &[chains, firsts, lasts]).await
    }
}
