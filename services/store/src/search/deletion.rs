//! Deletes the rows of deleted records, and keeps counts that name nobody.

use countersign_proof::seal::{Opener, RecordPosition};
use countersign_record::Id;
use sqlx::types::{Json, Uuid};

use super::{BatchRows, DailyCounts, Projection, daily_counts::DAY_MS};
use crate::{
    Result, RowKeys, alerts,
    database::{Planning, Tables, Transaction},
    leaves,
    values::column,
};

/// A run of one chain's records. `chain` is its number.
#[derive(Clone, Copy)]
pub struct Records {
    pub chain: i64,
    pub first: i64,
    pub last: i64,
}

impl Records {
    /// The chains, the firsts and the lasts, for a statement's `unnest`.
    pub(crate) fn columns(records: &[Records]) -> [Vec<i64>; 3] {
        [column(records, |run| run.chain), column(records, |run| run.first), column(records, |run| run.last)]
    }
}

/// Returns how that changes the counts, for the caller to write.
///
/// The caller holds the log's lock, so that ingestion does not start to use a dictionary entry as it goes.
pub async fn delete_rows(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    records: &[Records],
) -> Result<DailyCounts> {
    if records.is_empty() {
        return Ok(DailyCounts::default());
    }
    Planning::ByKey.apply(transaction).await?;
    let [chains, firsts, lasts] = Records::columns(records);
    alerts::delete_matches(transaction, records).await?;
    let mut daily_counts = restore_starts(transaction, keys, records).await?;
    type Deleted = (Vec<i64>, Vec<i64>, Json<Vec<(i64, i16, i16, i64)>>);
    let (actors, action_kinds, counts) = sqlx::query_as::<_, Deleted>(
        "WITH r AS (SELECT * FROM unnest($2, $3, $4) AS r (chain, first, last) LIMIT cardinality($2)),
              a AS (DELETE FROM attempts t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING occurred_ms, actor, shape, effect, category),
              s AS (DELETE FROM sessions t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING actor),
              d AS (DELETE FROM decisions t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING actor),
              m AS (DELETE FROM missed_reports t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING actor),
              i AS (DELETE FROM inventory t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last),
              o AS (DELETE FROM other_targets t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last)
         SELECT array(SELECT actor FROM a UNION SELECT actor FROM s UNION SELECT actor FROM d UNION SELECT actor FROM m),
                array(SELECT DISTINCT shape FROM a),
                to_jsonb(array(SELECT ARRAY[day * $5, effect, category, count(*)]
                               FROM (SELECT occurred_ms / $5 AS day, * FROM a) a GROUP BY day, effect, category))",
    )
    .bind(transaction.tenant)
    .bind(chains)
    .bind(firsts)
    .bind(lasts)
    .bind(DAY_MS)
    .fetch_one(&mut **transaction)
    .await?;
    counts
        .0
        .into_iter()
        .for_each(|(day_ms, effect, category, count)| daily_counts.delete(day_ms, effect, category, count));
    sqlx::query(
        "WITH unused AS (DELETE FROM action_kinds s WHERE tenant = $1 AND id = ANY($3)
                         AND NOT EXISTS (SELECT FROM attempts WHERE tenant = $1 AND shape = s.id OFFSET 0) RETURNING id),
         steps AS (DELETE FROM action_steps WHERE tenant = $1 AND kind IN (SELECT id FROM unused))
         DELETE FROM actors a WHERE tenant = $1 AND id = ANY($2)
            AND NOT EXISTS (SELECT FROM attempts WHERE tenant = $1 AND actor = a.id OFFSET 0)
            AND NOT EXISTS (SELECT FROM sessions WHERE tenant = $1 AND actor = a.id OFFSET 0)
            AND NOT EXISTS (SELECT FROM missed_reports WHERE tenant = $1 AND actor = a.id OFFSET 0)
           AND NOT EXISTS (SELECT FROM decisions WHERE tenant = $1 AND actor = a.id OFFSET 0)",
    )
    .bind(transaction.tenant)
    .bind(actors)
    .bind(action_kinds)
    .execute(&mut **transaction)
    .await?;
    Ok(daily_counts)
}

/// An attempt keeps a row for as long as its start is kept, as under a hold that ended before its finish came.
/// Of the finish, that row keeps only the category, by which the attempt goes on being counted.
async fn restore_starts(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    records: &[Records],
) -> Result<DailyCounts> {
    let [chains, firsts, lasts] = Records::columns(records);
    let finishes = sqlx::query_as::<_, (Uuid, Uuid, i64, i64, i64, i16, bool)>(
        "SELECT c.id, c.host, t.* FROM unnest($2, $3, $4) AS r (chain, first, last),
             LATERAL (SELECT chain, first_sequence, sequence, category, uncertain FROM attempts
                      WHERE tenant = $1 AND chain = r.chain AND sequence BETWEEN r.first AND r.last
                        AND first_sequence < r.first OFFSET 0) t,
             LATERAL (SELECT id, host FROM chains WHERE tenant = $1 AND number = r.chain OFFSET 0) c",
    );
    let finishes = finishes.bind(transaction.tenant).bind(chains).bind(firsts);
    let finishes = finishes.bind(lasts).fetch_all(&mut **transaction).await?;
    let (mut opener, mut restored, mut replaced) =
        (Opener::new(keys.opening.clone()), Vec::new(), Vec::new());
    for (id, host, chain, start, finish, category, uncertain) in finishes {
        if records.iter().any(|it| it.chain == chain && (it.first..=it.last).contains(&start)) {
            continue;
        }
        let place = RecordPosition { tenant: keys.tenant, host: Id(host), sequence: start.unsigned_abs() };
        let batch = leaves::of_chain(transaction, Id(id), place.sequence, 1).await?.pop();
        let Some(event) = batch.and_then(|it| opener.open(place, it.record(place.sequence)?).ok()) else {
            continue;
        };
        let mut rows = BatchRows::new(place.host, chain);
        rows.add(keys, place.sequence, event);
        if let Some(row) = rows.attempts.first_mut().filter(|it| it.result.is_none()) {
            (row.category, row.uncertain) = (category, uncertain);
            restored.push(rows);
            replaced.push((chain, finish));
        }
    }
    if restored.is_empty() {
        return Ok(DailyCounts::default());
    }
    let projection = Projection { tables: Tables::LIVE, batches: restored.iter().collect() };
    let mut daily_counts = projection.write(transaction).await?;
    for (chain, finish) in replaced {
        let delete = sqlx::query_as(
            "DELETE FROM attempts WHERE tenant = $1 AND chain = $2 AND sequence = $3 RETURNING occurred_ms, effect, category",
        );
        let (occurred_ms, effect, category) =
            delete.bind(transaction.tenant).bind(chain).bind(finish).fetch_one(&mut **transaction).await?;
        daily_counts.keep(occurred_ms, effect, category, -1);
    }
    Ok(daily_counts)
}
