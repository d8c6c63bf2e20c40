//! Owns what is sent out: `collectors`, `webhooks`, what waits for those in `webhook_outbox`, and in
//! `delivery_targets` which replica is serving each of either kind, and how it has been answering.

use countersign_api::{OutletHealth, Webhook};
use countersign_record::{
    Id, Time,
    schema::{Severity, WebhookAdded},
};

use crate::{
    Result, Transaction,
    database::Tables,
    id,
    leaves::sql::{LEAVES_OF_RUN, leaves_in},
    values::from_row,
};

from_row!(OutletHealth {
    last_delivery_at = "delivered_ms", error; |row| failures: row.read::<Option<_>>("failures")?.unwrap_or(0)
});
from_row!(Webhook { id, origin, name, created_at = "created_ms", kinds, severity, format, waiting; |row| health: OutletHealth::from_row(row)? });

/// When the subject of the message `a` was found or raised.
const CAME_UP: &str = "coalesce((SELECT found_ms FROM findings WHERE tenant = $1 AND id = a.subject),
    (SELECT raised_ms FROM alerts WHERE tenant = $1 AND id = a.subject))";

/// One replica's right to serve a target for a while.
#[derive(Clone, Copy)]
pub struct Lease {
    pub target: Id,
    holder: Id,
}

/// Of the webhooks, and of these collectors, leases those that have something to be sent. A pause that would last
/// past `implausible` was set by a clock that was ahead.
pub async fn lease_those_due(
    transaction: &mut Transaction,
    collectors: &[Id],
    now: Time,
    until: Time,
    implausible: Time,
) -> Result<Vec<Lease>> {
    let holder = Id::random();
    let targets = transaction.all("UPDATE delivery_targets o SET holder = $2, due_ms = $3 WHERE tenant = $1 AND due_ms NOT BETWEEN $4 + 1 AND $5 AND (
                 EXISTS (SELECT FROM webhook_outbox a WHERE a.tenant = $1 AND a.webhook = o.id)
                 OR EXISTS (SELECT FROM collectors c JOIN logs l ON l.tenant = $1
                     WHERE c.tenant = $1 AND c.id = o.id AND c.id = ANY($6) AND (c.generation, c.leaf) <> (l.generation, l.size)))
             RETURNING id", &[&holder, &until, &now, &implausible, &collectors]).await?;
    Ok(targets.into_iter().map(|target| Lease { target, holder }).collect())
}

impl Lease {
    /// False if another replica has taken over.
    pub async fn renew(
        self,
        transaction: &mut Transaction,
        until: Time,
        delivered_at: Option<Time>,
    ) -> Result<bool> {
        Ok(transaction.run("UPDATE delivery_targets SET due_ms = $4, delivered_ms = coalesce($5, delivered_ms),
                 failures = CASE WHEN $5 IS NULL THEN failures ELSE 0 END, error = CASE WHEN $5 IS NULL THEN error END
             WHERE tenant = $1 AND id = $2 AND holder = $3", &[&self.target, &self.holder, &until, &delivered_at]).await? > 0)
    }

    /// Gives the number of failures in a row so far, unless another replica has taken over.
    pub async fn release(self, transaction: &mut Transaction) -> Result<Option<u32>> {
        transaction.optional("UPDATE delivery_targets SET holder = NULL WHERE tenant = $1 AND id = $2 AND holder = $3 RETURNING failures", &[&self.target, &self.holder]).await
    }

    pub async fn note_outcome(
        self,
        transaction: &mut Transaction,
        next_try: Time,
        failures: u32,
        error: Option<String>,
    ) -> Result<()> {
        transaction.change("UPDATE delivery_targets SET due_ms = $3, failures = $4, error = $5 WHERE tenant = $1 AND id = $2", &[&self.target, &next_try, &failures, &error]).await
    }
}

pub struct CollectorRow {
    pub origin: String,
    /// Its place in the feed: a generation, a leaf and a record.
    pub place: (u32, u64, u64),
}

from_row!(CollectorRow { origin; |row| place: (row.read("generation")?, row.read("leaf")?, row.read("sequence")?) });

pub async fn collector(transaction: &mut Transaction, id: Id) -> Result<Option<CollectorRow>> {
    transaction.optional("SELECT * FROM collectors WHERE tenant = $1 AND id = $2", &[&id]).await
}

pub async fn register_collector(transaction: &mut Transaction, id: Id, origin: &str) -> Result<()> {
    transaction.change("WITH outlet AS (INSERT INTO delivery_targets (tenant, id) VALUES ($1, $2) ON CONFLICT DO NOTHING)
             INSERT INTO collectors (tenant, id, origin) VALUES ($1, $2, $3) ON CONFLICT (tenant, id) DO UPDATE SET origin = $3", &[&id, &origin]).await
}

pub async fn move_collector(
    transaction: &mut Transaction,
    id: Id,
    (generation, leaf, sequence): (u32, u64, u64),
    rejected: u64,
) -> Result<()> {
    transaction.change("UPDATE collectors SET generation = $3, leaf = $4, sequence = $5, rejected = rejected + $6 WHERE tenant = $1 AND id = $2", &[&id, &generation, &leaf, &sequence, &rejected]).await
}

pub struct CollectorProgress {
    pub behind_since: Option<Time>,
    pub rejected: i64,
    pub health: OutletHealth,
}

from_row!(CollectorProgress { behind_since = "behind_ms", rejected; |row| health: OutletHealth::from_row(row)? });

/// It also answers for one that has not been registered yet.
pub async fn collector_progress(transaction: &mut Transaction, id: Id) -> Result<CollectorProgress> {
    let sql = format!(
        "SELECT o.*, coalesce(c.rejected, 0) AS rejected, (
             SELECT first.time_ms FROM runs run, LATERAL (
                 SELECT min(l.time_ms) AS time_ms FROM {LEAVES_OF_RUN} WHERE l.index >= coalesce(c.leaf, 0) AND l.chain > $3
             ) first WHERE run.tenant = $1 AND run.last_index >= (SELECT coalesce(c.leaf, 0)) AND first.time_ms IS NOT NULL
             ORDER BY run.last_index LIMIT 1) AS behind_ms
         FROM logs log LEFT JOIN collectors c ON c.tenant = $1 AND c.id = $2
         LEFT JOIN delivery_targets o ON o.tenant = $1 AND o.id = $2 WHERE log.tenant = $1"
    );
    transaction.one(&sql, &[&id, &Id::JOBS]).await
}

/// How many records below `size` a collector lacks, and when the first and the last of them came.
pub async fn unsent(
    transaction: &mut Transaction,
    collector: Id,
    size: u64,
) -> Result<(u64, Option<Time>, Option<Time>)> {
    let sql = format!(
        "SELECT coalesce(sum(kept), 0), min(time_ms), max(time_ms) FROM {} l WHERE kept > 0 AND chain > $3",
        leaves_in("(SELECT coalesce(max(leaf), 0) FROM collectors WHERE tenant = $1 AND id = $2)", "$4")
    );
    transaction.one(&sql, &[&collector, &Id::JOBS, &size]).await
}

/// By id.
pub async fn webhooks(transaction: &mut Transaction) -> Result<Vec<Webhook>> {
    transaction.all("SELECT *, (SELECT count(*) FROM webhook_outbox a WHERE a.tenant = $1 AND a.webhook = w.id) AS waiting
         FROM webhooks w JOIN delivery_targets USING (tenant, id) WHERE tenant = $1 ORDER BY id", &[]).await
}

/// Each webhook's id and origin, when the oldest of what waits for it came up, and its last error.
pub async fn webhook_backlogs(
    transaction: &mut Transaction,
) -> Result<Vec<(Id, String, Option<Time>, Option<String>)>> {
    let sql = format!(
        "SELECT w.id, w.origin, (SELECT min({CAME_UP}) FROM webhook_outbox a WHERE a.tenant = $1 AND a.webhook = w.id),
            (SELECT error FROM delivery_targets WHERE tenant = $1 AND id = w.id) FROM webhooks w WHERE tenant = $1"
    );
    transaction.all(&sql, &[]).await
}

/// The sealed service record that added it, which holds its URL.
pub async fn webhook_record(transaction: &mut Transaction, id: Id) -> Result<Option<u64>> {
    transaction.optional("SELECT sequence FROM webhooks WHERE tenant = $1 AND id = $2", &[&id]).await
}

/// Counts an attempt at the message that has failed least, and gives its id and that of its finding or alert.
pub async fn next_message(transaction: &mut Transaction, webhook: Id) -> Result<Option<(Id, Id)>> {
    let sql = format!(
        "UPDATE webhook_outbox SET attempts = attempts + 1 WHERE tenant = $1 AND webhook = $2 AND id = (
            SELECT id FROM webhook_outbox a WHERE tenant = $1 AND webhook = $2 ORDER BY attempts, {CAME_UP} LIMIT 1)
        RETURNING id, subject"
    );
    transaction.optional(&sql, &[&webhook]).await
}

pub async fn note_sent(transaction: &mut Transaction, webhook: Id, message: Id) -> Result<()> {
    transaction
        .change(
            "DELETE FROM webhook_outbox WHERE tenant = $1 AND webhook = $2 AND id = $3",
            &[&webhook, &message],
        )
        .await
}

/// For each webhook that takes that kind and severity.
pub(crate) async fn queue_for_webhooks(
    transaction: &mut Transaction,
    message: Id,
    subject: Id,
    kind: &str,
    severity: Severity,
) -> Result<()> {
    let sql =
        "INSERT INTO webhook_outbox (tenant, webhook, id, subject) SELECT tenant, id, $2, $3 FROM webhooks
        WHERE tenant = $1 AND $4 = ANY(kinds) AND severity <= $5 ON CONFLICT DO NOTHING";
    transaction.change(sql, &[&message, &subject, &kind, &severity]).await
}

pub(crate) async fn add_webhook(
    transaction: &mut Transaction,
    added: &WebhookAdded,
    sequence: u64,
    at: Time,
) -> Result<()> {
    let sql = "WITH target AS (INSERT INTO @delivery_targets (tenant, id) VALUES ($1, $2))
        INSERT INTO @webhooks (tenant, id, origin, name, created_ms, sequence, kinds, severity, format)
        VALUES ($1, $2, $3, $4, $5, $6, coalesce(nullif($7, '{}'), '{finding}'), $8, coalesce($9, 'standard'))";
    let WebhookAdded { origin, name, kinds, format, .. } = added;
    let severity = added.severity().max(Severity::Low);
    transaction.change(sql, &[&id(&added.id)?, origin, name, &at, &sequence, kinds, &severity, format]).await
}

pub(crate) async fn remove_webhook(transaction: &mut Transaction, id: Id) -> Result<()> {
    // The target goes first, as it does when a delivery is noted, so that the two cannot deadlock.
    transaction.change("DELETE FROM @delivery_targets WHERE tenant = $1 AND id = $2", &[&id]).await?;
    transaction.change("DELETE FROM @webhooks WHERE tenant = $1 AND id = $2", &[&id]).await?;
    if transaction.tables == Tables::LIVE {
        transaction.change("DELETE FROM webhook_outbox WHERE tenant = $1 AND webhook = $2", &[&id]).await?;
    }
    Ok(())
}
