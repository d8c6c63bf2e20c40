//! Counts of attempts over time.

use std::collections::BTreeMap;

use countersign_api::{Bucket, Count, Stats};
use countersign_record::{
    StepFilter, Time, Word,
    schema::{Category, Effect},
};
use sqlx::Row;

use super::{
    ActionFilter, ActorFilter, Scope, actions,
    conditions::{Search, Sql},
    daily_counts::DAY_MS,
};
use crate::{Result, Transaction, database::Planning};

const MAX_COUNTS: usize = 50_000;

/// `None` if that would be more than 50,000 counts. Deleted attempts count only by time, effect and category.
pub async fn stats(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    filter: &ActionFilter,
    bucket: Bucket,
    with_deleted: bool,
) -> Result<Option<Stats>> {
    let mut counts = BTreeMap::<_, i64>::new();
    let mut search =
        Search::new(transaction, scope, actions::ROWS, &filter.actor).of_actions(scope.keys, filter);
    let (since_ms, until_ms) = (search.since_ms, search.until_ms);
    let of_totals = ActionFilter {
        actor: ActorFilter { since: filter.actor.since, until: filter.actor.until, ..Default::default() },
        steps: StepFilter { effect: filter.steps.effect, ..Default::default() },
        category: filter.category,
        ..Default::default()
    };
    let has_daily_counts = scope.only.is_none() && *filter == of_totals;
    // Whole days are read from the daily_counts, and only the rest from the attempts.
    let whole_days = Some(((since_ms + DAY_MS - 1) / DAY_MS * DAY_MS, until_ms / DAY_MS * DAY_MS))
        .filter(|(first, end)| has_daily_counts && bucket.ms() == DAY_MS && first < end);
    let (first, end) = whole_days.unwrap_or((until_ms, until_ms));

    // One statement, so that an attempt which is being deleted counts once.
    let mut sql = search.statement("");
    (search.since_ms, search.until_ms) = (since_ms, first);
    search.push_counts(&mut sql, bucket);
    (search.since_ms, search.until_ms) = (end, until_ms);
    search.push_counts(sql.push(" UNION ALL "), bucket);
    if has_daily_counts {
        let deleted = if with_deleted { "deleted + uncounted" } else { "0" };
        sql.push(format_args!(
            " UNION ALL SELECT * FROM (SELECT day_ms, effect, category, {deleted} + CASE WHEN day_ms >= "
        ));
        sql.push_bind(first).push(" AND day_ms < ").push_bind(end).push(" THEN kept ELSE 0 END AS count");
        sql.push(" FROM daily_counts WHERE tenant = $1 AND day_ms > ").push_bind(since_ms - DAY_MS);
        sql.push(" AND day_ms < ").push_bind(until_ms).push(") t WHERE count <> 0");
        for (column, value) in [
            ("effect", filter.steps.effect.map(|it| it as i16)),
            ("category", filter.category.map(|it| it as i16)),
        ] {
            if let Some(value) = value {
                sql.push(format_args!(" AND {column} = ")).push_bind(value);
            }
        }
    }
    Planning::Counting.apply(transaction).await?;
    let query = sql.push(format_args!(" LIMIT {MAX_COUNTS} + 1")).build().persistent(false);
    let rows = query.fetch_all(&mut **transaction).await?;
    if rows.len() > MAX_COUNTS {
        return Ok(None);
    }
    for row in rows {
        *counts.entry((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)).or_default() +=
            row.try_get::<i64, _>(3)?;
    }
    let mut stats = Stats {
        total: 0,
        by_category: BTreeMap::new(),
        by_effect: BTreeMap::new(),
        bucket,
        items: Vec::new(),
    };
    for ((start_ms, effect, category), count) in counts {
        add(&mut stats, start_ms, effect, category, count);
    }
    Ok(Some(stats))
}

impl Search {
    fn push_counts(&self, sql: &mut Sql, bucket: Bucket) {
        sql.push(format_args!(
            "SELECT r.occurred_ms / {0} * {0}, r.effect, r.category, count(*)",
            bucket.ms()
        ));
        self.push_all(sql);
        sql.push(" GROUP BY 1, 2, 3");
    }
}

fn add(stats: &mut Stats, start_ms: i64, effect: i16, category: i16, count: i64) {
    let effect = Effect::try_from(i32::from(effect)).unwrap_or_default().word();
    let category = match Category::try_from(i32::from(category)).unwrap_or_default() {
        Category::Unspecified => "running",
        finished => finished.word(),
    };
    stats.total += count;
    *stats.by_effect.entry(effect.into()).or_default() += count;
    *stats.by_category.entry(category.into()).or_default() += count;
    stats.items.push(Count {
        start: Time::from_ms(start_ms),
        effect: effect.into(),
        category: category.into(),
        count,
    });
}
