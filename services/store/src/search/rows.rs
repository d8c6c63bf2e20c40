//! Writes the rows of many batches, in one statement for each kind. The result is the same however the records were grouped.

use std::collections::HashSet;

use countersign_record::{Id, schema::Category};
use sqlx::AssertSqlSafe;

use super::{
    DailyCounts,
    daily_counts::DAY_MS,
    projection::{AttemptRow, BatchRows, SLOT_MS, VERSION},
};
use crate::{
    Result,
    database::{Insert, Tables, Transaction},
    values::column,
};

/// Batches whose rows go to one tenant's tables. A chain's come in order.
pub struct Projection<'a> {
    pub tables: Tables,
    pub batches: Vec<&'a BatchRows>,
}

impl<'a> Projection<'a> {
    /// Returns how that changes the counts of attempts.
    pub async fn write(&self, transaction: &mut Transaction) -> Result<DailyCounts> {
        // A row that someone planted must not stop ingestion; the audit finds it.
        self.insert(transaction, "ON CONFLICT DO NOTHING").await?;
        self.settle(transaction).await
    }

    /// The half of [`Projection::write`] that needs no lock. It fails if a row is there already.
    pub async fn insert_new(&self, transaction: &mut Transaction) -> Result<()> {
        self.insert(transaction, "").await
    }

    /// The other half, which touches what deletions do.
    pub async fn settle(&self, transaction: &mut Transaction) -> Result<DailyCounts> {
        self.fill_dictionaries(transaction).await?;
        self.end_sessions(transaction).await?;
        self.end_attempts(transaction).await
    }

    async fn insert(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        self.insert_decisions(transaction, tail).await?;
        self.insert_sessions(transaction, tail).await?;
        self.insert_missed_reports(transaction, tail).await?;
        self.insert_inventory(transaction, tail).await?;
        self.insert_other_targets(transaction, tail).await?;
        self.insert_attempts(transaction, tail).await
    }

    fn all<T>(&self, part: fn(&'a BatchRows) -> &'a Vec<T>) -> Vec<&'a T> {
        self.batches.iter().copied().flat_map(part).collect()
    }

    async fn insert_decisions(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|it| &it.decisions))
            .column("chain", |it| it.origin.chain)
            .column("sequence", |it| it.origin.sequence)
            .column("occurred_ms", |it| it.origin.occurred_ms)
            .column("actor", |it| it.actor)
            .column("session", |it| it.session.0)
            .column("projection", |_| VERSION)
            .column("mode", |it| it.authority.mode)
            .column("decision", |it| it.authority.decision)
            .column("actions", |it| it.actions.as_str())
            .run(transaction, &self.tables.name("decisions"), tail)
            .await
    }

    async fn insert_missed_reports(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|it| &it.missed_reports))
            .column("chain", |row| row.origin.chain)
            .column("sequence", |row| row.origin.sequence)
            .column("since_ms", |row| row.since_ms)
            .column("occurred_ms", |row| row.origin.occurred_ms)
            .column("actor", |row| row.actor)
            .column("count", |row| row.count.cast_signed())
            .run(transaction, &self.tables.name("missed_reports"), tail)
            .await
    }

    async fn insert_inventory(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|rows| &rows.inventory))
            .column("chain", |(origin, ..)| origin.chain)
            .column("sequence", |(origin, ..)| origin.sequence)
            .column("occurred_ms", |(origin, ..)| origin.occurred_ms)
            .column("host", |(_, host, _)| host.0)
            .column("account", |(.., event)| event.local_account.clone())
            .column("client", |(.., event)| event.subject.clone())
            .column("version", |(.., event)| {
                event.agent.as_ref().map_or(&event.version, |agent| &agent.version).clone()
            })
            .column("cause", |(.., event)| event.agent.as_ref()?.cause)
            .column("servers", |(.., event)| {
                event.agent.as_ref().map(|agent| super::inventory::lines(&agent.servers)).unwrap_or_default()
            })
            .column("servers_dropped", |(.., event)| {
                event.agent.as_ref().map_or(0, |agent| i64::from(agent.servers_dropped))
            })
            .column("credential_files", |(.., event)| {
                event.agent.as_ref().map_or(0, |agent| i64::from(agent.credential_files))
            })
            .run(transaction, &self.tables.name("inventory"), tail)
            .await
    }

    async fn insert_other_targets(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|it| &it.other_targets))
            .column("chain", |(origin, _)| origin.chain)
            .column("sequence", |(origin, _)| origin.sequence)
            .column("key", |(_, key)| *key)
            .column("slot", |(origin, _)| (origin.occurred_ms / SLOT_MS) as i32)
            .run(transaction, &self.tables.name("other_targets"), tail)
            .await
    }

    async fn insert_attempts(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|it| &it.attempts))
            .column("chain", |it| it.origin.chain)
            .column("first_sequence", |it| it.start.sequence)
            .column("sequence", |it| it.origin.sequence)
            .column("occurred_ms", |it| it.origin.occurred_ms)
            .column("actor", |it| it.start.actor)
            .column("shape", |it| it.start.shape)
            .column("session", |it| it.session.0)
            .column("conversation", |it| it.conversation.map(|id| id.0))
            .column("delayed", |it| it.is_delayed)
            .column("delayed_seconds", |it| {
                (it.delayed_seconds > 0).then_some(it.delayed_seconds.cast_signed())
            })
            .column("rules_version", |it| it.rules_version.map(u32::cast_signed))
            .column("call", |it| it.start.call.0)
            .column("projection", |_| VERSION)
            .column("slot", |it| (it.origin.occurred_ms / SLOT_MS) as i32)
            .column("effect", |it| it.effect)
            .column("attempt", |it| it.attempt)
            .column("mode", |it| it.mode)
            .column("decision", |it| it.decision)
            .column("category", |it| it.category)
            .column("uncertain", |it| it.uncertain)
            .column("approver_key", |it| it.approver_key)
            .column("target_key", |it| it.target_key)
            .column("request_id", |it| it.request_id.as_deref())
            .column("ssh_host_key", |it| it.ssh_host_key.as_deref())
            .column("result", |it| it.result.as_deref())
            .run(transaction, &self.tables.name("attempts"), tail)
            .await
    }

    async fn end_attempts(&self, transaction: &mut Transaction) -> Result<DailyCounts> {
        let (tenant, table, mut daily_counts) =
            (transaction.tenant, self.tables.name("attempts"), DailyCounts::default());
        let (superseded, restarts) = (self.all(|it| &it.superseded), self.all(|it| &it.restarts));
        for attempt in self.all(|it| &it.attempts) {
            daily_counts.keep(attempt.origin.occurred_ms, attempt.effect, attempt.category, 1);
        }
        // The planner takes a list under an unknown limit for one row, and so always starts from the list.
        if !superseded.is_empty() {
            let removed = sqlx::query_as(AssertSqlSafe(format!(
                "DELETE FROM {table} a USING (
                     SELECT * FROM unnest($2, $3, $4, $5, $6) AS s (chain, sequence, call, shape, actor) LIMIT cardinality($2)
                 ) s WHERE a.tenant = $1 AND a.chain = s.chain AND a.sequence = s.sequence AND a.result IS NULL
                   AND (a.call, a.shape, a.actor) IS NOT DISTINCT FROM (s.call, s.shape, s.actor)
                 RETURNING a.chain, a.sequence, occurred_ms, effect, category"
            )))
            .bind(tenant)
            .bind(column(&superseded, |it| it.chain))
            .bind(column(&superseded, |it| it.sequence))
            .bind(column(&superseded, |it| it.call.0))
            .bind(column(&superseded, |it| it.shape))
            .bind(column(&superseded, |it| it.actor));
            let mut unmet: HashSet<_> = superseded.iter().map(|it| (it.chain, it.sequence)).collect();
            for (chain, sequence, occurred_ms, effect, category) in
                removed.fetch_all(&mut **transaction).await?
            {
                daily_counts.keep(occurred_ms, effect, category, -1);
                unmet.remove(&(chain, sequence));
            }
            if !unmet.is_empty() && self.tables == Tables::LIVE {
                let mut late = self.all(|it| &it.attempts);
                late.retain(|it| {
                    it.result.is_some() && unmet.contains(&(it.origin.chain, it.start.sequence))
                });
                self.uncount_deleted_starts(transaction, &late, &mut daily_counts).await?;
            }
        }
        if !restarts.is_empty() {
            let interrupted = sqlx::query_as(AssertSqlSafe(format!(
                "UPDATE {table} a SET category = $4, uncertain = true
                 FROM (SELECT * FROM unnest($2, $3) AS r (chain, sequence) LIMIT cardinality($2)) r
                 WHERE a.tenant = $1 AND a.chain = r.chain AND a.category = 0 AND a.sequence < r.sequence
                 RETURNING occurred_ms, effect"
            )))
            .bind(tenant)
            .bind(column(&restarts, |it| it.chain))
            .bind(column(&restarts, |it| it.sequence))
            .bind(Category::Interrupted as i16);
            for (occurred_ms, effect) in interrupted.fetch_all(&mut **transaction).await? {
                daily_counts.keep(occurred_ms, effect, Category::Unspecified as i16, -1);
                daily_counts.keep(occurred_ms, effect, Category::Interrupted as i16, 1);
            }
        }
        Ok(daily_counts)
    }

    /// An attempt whose start was deleted while it ran is counted already, and its finish now counts in its place.
    async fn uncount_deleted_starts(
        &self,
        transaction: &mut Transaction,
        late: &[&AttemptRow],
        daily_counts: &mut DailyCounts,
    ) -> Result<()> {
        let counted = sqlx::query_as::<_, (i64, i16, i64)>(
            "SELECT day_ms, effect, least(count(*), (SELECT coalesce(sum(deleted + uncounted), 0)::bigint FROM daily_counts t
                                 WHERE tenant = $1 AND (t.day_ms, t.effect, t.category) = (s.day_ms, s.effect, 0)))
             FROM unnest($2, $3, $4, $5) AS s (chain, sequence, day_ms, effect)
             WHERE s.sequence <= (SELECT deleted_sequence FROM chains WHERE tenant = $1 AND number = s.chain)
             GROUP BY day_ms, effect",
    )
    .bind(transaction.tenant)
    .bind(column(late, |it| it.origin.chain))
    .bind(column(late, |it| it.start.sequence))
    .bind(column(late, |it| it.origin.occurred_ms / DAY_MS * DAY_MS))
    .bind(column(late, |it| it.effect));
        for (day_ms, effect, count) in counted.fetch_all(&mut **transaction).await? {
            daily_counts.undelete(day_ms, effect, count);
        }
        Ok(())
    }

    async fn insert_sessions(&self, transaction: &mut Transaction, tail: &'static str) -> Result<()> {
        Insert::new(transaction.tenant, &self.all(|it| &it.sessions))
            .column("chain", |(origin, ..)| origin.chain)
            .column("sequence", |(origin, ..)| origin.sequence)
            .column("occurred_ms", |(origin, ..)| origin.occurred_ms)
            .column("actor", |(_, actor, _)| *actor)
            .column("id", |(.., it)| Id::from_slice(&it.id).unwrap_or_default().0)
            .column("projection", |_| VERSION)
            .column("transport", |(.., it)| it.transport)
            .column("client_name", |(.., it)| it.client_name.as_deref())
            .column("client_version", |(.., it)| it.client_version.as_deref())
            .run(transaction, &self.tables.name("sessions"), tail)
            .await
    }

    async fn end_sessions(&self, transaction: &mut Transaction) -> Result<()> {
        let (tenant, table) = (transaction.tenant, self.tables.name("sessions"));
        let own_ends = self.all(|it| &it.ended_sessions).into_iter().map(|(origin, id)| (origin, Some(id.0)));
        let restarts = self.all(|it| &it.restarts).into_iter().map(|origin| (origin, None));
        let ends: Vec<_> = own_ends.chain(restarts).collect();
        if ends.is_empty() {
            return Ok(());
        }
        // A session ends with the first record after its start that ends it or its gateway.
        // The limit makes the planner start from the list here too.
        sqlx::query(AssertSqlSafe(format!(
            "UPDATE {table} s SET ended_ms = first.occurred_ms FROM (
                 SELECT DISTINCT ON (open.chain, open.sequence) open.chain, open.sequence, e.occurred_ms
                 FROM (SELECT * FROM unnest($2, $3, $4, $5) AS e (chain, sequence, occurred_ms, id) LIMIT cardinality($2)) e,
                 LATERAL (SELECT chain, sequence FROM {table} WHERE tenant = $1 AND chain = e.chain AND ended_ms IS NULL
                     AND sequence < e.sequence AND (e.id IS NULL OR e.id = id) OFFSET 0) open
                 ORDER BY open.chain, open.sequence, e.sequence
             ) first WHERE s.tenant = $1 AND s.chain = first.chain AND s.sequence = first.sequence"
        )))
        .bind(tenant)
        .bind(column(&ends, |(origin, _)| origin.chain))
        .bind(column(&ends, |(origin, _)| origin.sequence))
        .bind(column(&ends, |(origin, _)| origin.occurred_ms))
        .bind(column(&ends, |(_, id)| *id))
        .execute(&mut **transaction)
        .await?;
        Ok(())
    }
}
