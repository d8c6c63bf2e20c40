//! Counts of attempts by day, effect and category. They name nobody, and so outlast the attempts.

use std::{collections::BTreeMap, ops::Range};

use countersign_record::schema::{DeletedAttempts, DeletionsCounted};
use sqlx::AssertSqlSafe;

use super::ATTEMPTS_SINCE;
use crate::{
    Result,
    database::{Insert, Transaction},
};

pub(super) const DAY_MS: i64 = 86_400_000;

/// Changes to the counts of the attempts that are kept, and of those deleted.
#[derive(Default)]
pub struct DailyCounts(BTreeMap<(i64, i16, i16), (i64, i64)>);

impl DailyCounts {
    pub const ALL_DAYS: Range<i64> = i64::MIN..i64::MAX;

    /// The whole days from `start` on that have about `attempts` attempts, in milliseconds.
    pub async fn days_from(transaction: &mut Transaction, start: i64, attempts: u64) -> Result<Range<i64>> {
        let sql = format!("SELECT occurred_ms FROM {ATTEMPTS_SINCE} ORDER BY 1 OFFSET $3 LIMIT 1");
        let last: Option<i64> = transaction.optional(&sql, &[&start, &attempts]).await?;
        Ok(start..last.map_or(i64::MAX, |last| (last / DAY_MS * DAY_MS).saturating_add(DAY_MS)))
    }

    /// What would make the stored counts of these days those of the stored attempts.
    pub async fn corrections(transaction: &mut Transaction, days: Range<i64>) -> Result<DailyCounts> {
        let differences = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT occurred_ms / {DAY_MS} * {DAY_MS}, effect, category, count(*)
             FROM {ATTEMPTS_SINCE} AND occurred_ms < $3 GROUP BY 1, 2, 3
             UNION ALL SELECT day_ms, effect, category, -kept FROM daily_counts WHERE tenant = $1 AND day_ms >= $2 AND day_ms < $3"
        )));
        let mut corrections = DailyCounts::default();
        for (day_ms, effect, category, count) in differences
            .bind(transaction.tenant)
            .bind(days.start)
            .bind(days.end)
            .persistent(false)
            .fetch_all(&mut **transaction)
            .await?
        {
            corrections.change(day_ms, effect, category, (count, 0));
        }
        Ok(corrections)
    }

    pub fn changed(&self) -> usize {
        self.changes().len()
    }

    pub(super) fn keep(&mut self, occurred_ms: i64, effect: i16, category: i16, count: i64) {
        self.change(occurred_ms / DAY_MS * DAY_MS, effect, category, (count, 0));
    }

    pub(super) fn delete(&mut self, day_ms: i64, effect: i16, category: i16, count: i64) {
        self.change(day_ms, effect, category, (-count, count));
    }

    /// For attempts that were deleted while they ran.
    pub(super) fn undelete(&mut self, day_ms: i64, effect: i16, count: i64) {
        self.change(day_ms, effect, 0, (0, -count));
    }

    /// The changes to what is deleted, for the service chain. Those to what is kept remain.
    pub fn take_deleted(&mut self) -> Vec<DeletedAttempts> {
        let counts = self.0.iter_mut().filter(|(_, (_, deleted))| *deleted != 0);
        let take = |(&(day_at_ms, effect, category), (_, deleted)): (&(i64, i16, i16), &mut (i64, i64))| {
            DeletedAttempts {
                day_at_ms,
                effect: effect.unsigned_abs().into(),
                category: category.unsigned_abs().into(),
                count: std::mem::take(deleted),
            }
        };
        counts.map(take).collect()
    }

    /// Changes to what is deleted wait as `uncounted`, until the service chain has them.
    pub async fn write(&self, transaction: &mut Transaction) -> Result<()> {
        let add = "ON CONFLICT (tenant, day_ms, effect, category)
                   DO UPDATE SET kept = daily_counts.kept + excluded.kept, uncounted = daily_counts.uncounted + excluded.uncounted";
        Insert::new(transaction.tenant, &self.changes())
            .column("day_ms", |((day_ms, ..), _)| *day_ms)
            .column("effect", |((_, effect, _), _)| *effect)
            .column("category", |((.., category), _)| *category)
            .column("kept", |(_, (kept, _))| *kept)
            .column("deleted", |_| 0i64)
            .column("uncounted", |(_, (_, deleted))| *deleted)
            .run(transaction, "daily_counts", add)
            .await
    }

    fn change(&mut self, day_ms: i64, effect: i16, category: i16, (kept, deleted): (i64, i64)) {
        let sums = self.0.entry((day_ms, effect, category)).or_default();
        *sums = (sums.0.saturating_add(kept), sums.1.saturating_add(deleted));
    }

    fn changes(&self) -> Vec<Change> {
        self.0.iter().map(|(key, change)| (*key, *change)).filter(|(_, change)| *change != (0, 0)).collect()
    }
}

type Change = ((i64, i16, i16), (i64, i64));

/// The deletions that the service chain has yet to count.
pub async fn uncounted(transaction: &mut Transaction) -> Result<Vec<DeletedAttempts>> {
    let rows = transaction.all("SELECT day_ms, effect, category, uncounted FROM daily_counts WHERE tenant = $1 AND uncounted <> 0", &[]).await?;
    let count = |(day_at_ms, effect, category, count): (i64, i16, i16, i64)| DeletedAttempts {
        day_at_ms,
        effect: effect.unsigned_abs().into(),
        category: category.unsigned_abs().into(),
        count,
    };
    Ok(rows.into_iter().map(count).collect())
}

pub async fn drop_uncounted(transaction: &mut Transaction) -> Result<()> {
    transaction
        .change("UPDATE @daily_counts SET uncounted = 0 WHERE tenant = $1 AND uncounted <> 0", &[])
        .await
}

pub(crate) async fn note_deletions_counted(
    transaction: &mut Transaction,
    counted: &DeletionsCounted,
) -> Result<()> {
    let table = transaction.tables.name("daily_counts AS t");
    let add =
        "ON CONFLICT (tenant, day_ms, effect, category) DO UPDATE SET deleted = t.deleted + excluded.deleted";
    Insert::new(transaction.tenant, &counted.counts)
        .column("day_ms", |count| count.day_at_ms)
        .column("effect", |count| count.effect as i16)
        .column("category", |count| count.category as i16)
        .column("kept", |_| 0i64)
        .column("deleted", |count| count.count)
        .run(transaction, &table, add)
        .await?;
    if counted.is_final { drop_uncounted(transaction).await } else { Ok(()) }
}
