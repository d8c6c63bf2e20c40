//! Deletes the rows of deleted records, and keeps counts that name nobody.

use sqlx::types::Json;

use super::{Tallies, tallies::DAY_MS};
use crate::{
    database::{Planning, Transaction},
    error::Result,
    tenant::Tenant,
};

/// A run of one chain's records. `chain` is its number.
#[derive(Clone, Copy)]
pub(crate) struct Records {
    pub chain: i64,
    pub first: i64,
    pub last: i64,
}

/// The caller holds the log's lock, so that ingestion does not start to use a dictionary entry as it goes.
pub(crate) async fn delete_rows(
    tenant: &Tenant,
    transaction: &mut Transaction,
    records: &[Records],
) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    Planning::ByKey.apply(transaction).await?;
    let column = |value: fn(&Records) -> i64| records.iter().map(value).collect::<Vec<_>>();
    type Deleted = (Vec<i64>, Vec<i64>, Json<Vec<(i64, i16, i16, i64)>>);
    let (actors, shapes, counts) = sqlx::query_as::<_, Deleted>(
        "WITH r AS (SELECT * FROM unnest($2, $3, $4) AS r (chain, first, last) LIMIT cardinality($2)),
              a AS (DELETE FROM attempts t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING occurred_ms, actor, shape, effect, category),
              s AS (DELETE FROM sessions t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING actor),
              d AS (DELETE FROM decisions t USING r WHERE t.tenant = $1 AND t.chain = r.chain AND t.sequence BETWEEN r.first AND r.last
                    RETURNING actor)
         SELECT array(SELECT actor FROM a UNION SELECT actor FROM s UNION SELECT actor FROM d), array(SELECT DISTINCT shape FROM a),
                to_jsonb(array(SELECT ARRAY[day * $5, effect, category, count(*)]
                               FROM (SELECT occurred_ms / $5 AS day, * FROM a) a GROUP BY day, effect, category))",
    )
    .bind(tenant.number)
    .bind(column(|it| it.chain))
    .bind(column(|it| it.first))
    .bind(column(|it| it.last))
    .bind(DAY_MS)
    .fetch_one(&mut **transaction)
    .await?;
    let mut tallies = Tallies::default();
    counts
        .0
        .into_iter()
        .for_each(|(day_ms, effect, category, count)| tallies.delete(day_ms, effect, category, count));
    tallies.write(tenant.number, transaction).await?;
    sqlx::query(
        "WITH unused AS (DELETE FROM shapes s WHERE tenant = $1 AND id = ANY($3)
                         AND NOT EXISTS (SELECT FROM attempts WHERE tenant = $1 AND shape = s.id OFFSET 0))
         DELETE FROM actors a WHERE tenant = $1 AND id = ANY($2)
            AND NOT EXISTS (SELECT FROM attempts WHERE tenant = $1 AND actor = a.id OFFSET 0)
            AND NOT EXISTS (SELECT FROM sessions WHERE tenant = $1 AND actor = a.id OFFSET 0)
            AND NOT EXISTS (SELECT FROM decisions WHERE tenant = $1 AND actor = a.id OFFSET 0)",
    )
    .bind(tenant.number)
    .bind(actors)
    .bind(shapes)
    .execute(&mut **transaction)
    .await?;
    Ok(())
}
