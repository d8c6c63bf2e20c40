//! Where agents have been busiest: repositories, clusters, other resources and hosts.

use countersign_record::{Time, schema::Effect};

use super::ATTEMPTS_SINCE;
use crate::{Result, Transaction, database::Planning, values::from_row};

pub struct Place {
    /// `repository`, `cluster`, `resource` or `host`.
    pub kind: String,
    pub name: String,
    /// What a search takes for it: the name, or a host's id.
    pub key: String,
    pub actions: i64,
    pub destructive: i64,
}

from_row!(Place { kind, name, key, actions, destructive });

/// Up to `most` of each kind. Those with destructive actions come first.
pub async fn busiest_places(transaction: &mut Transaction, since: Time, most: i64) -> Result<Vec<Place>> {
    let sql = format!("WITH r AS (
            SELECT shape, actor, effect, count(*) FROM {ATTEMPTS_SINCE} GROUP BY 1, 2, 3
        ), resources AS (
            SELECT k.count, t.resource, bool_or(t.effect = $3) AS is_destructive, CASE
                WHEN split_part(t.operation, '.', 1) IN ('git', 'gh', 'glab') THEN 'repository'
                WHEN split_part(t.operation, '.', 1) IN ('kubectl', 'helm') THEN 'cluster' ELSE 'resource' END AS kind
            FROM (SELECT shape, sum(count) AS count FROM r GROUP BY 1) k
            JOIN action_steps t ON t.tenant = $1 AND t.kind = k.shape AND t.resource IS NOT NULL
            GROUP BY k.shape, 1, 2, 4
        ), places AS (
            SELECT kind, resource AS name, resource AS key, sum(count)::bigint AS actions,
                coalesce(sum(count) FILTER (WHERE is_destructive), 0)::bigint AS destructive
            FROM resources GROUP BY 1, 2
            UNION ALL
            SELECT 'host', h.name, h.id::text, sum(r.count)::bigint,
                coalesce(sum(r.count) FILTER (WHERE r.effect = $3), 0)::bigint
            FROM r JOIN actors a ON a.tenant = $1 AND a.id = r.actor JOIN hosts h ON h.tenant = $1 AND h.id = a.host
            GROUP BY h.id, h.name
        )
        SELECT * FROM (
            SELECT *, row_number() OVER (PARTITION BY kind ORDER BY destructive DESC, actions DESC, name) FROM places
        ) ranked WHERE row_number <= $4 ORDER BY row_number");
    Planning::Counting.apply(transaction).await?;
    transaction.all(&sql, &[&since, &(Effect::Destructive as i16), &most]).await
}
