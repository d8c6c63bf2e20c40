//! Attempts in groups that no rule can tell apart, for trying rules on the past.

use countersign_record::{Time, schema::Action};
use futures::TryStreamExt;
use prost::Message;

use super::ATTEMPTS_SINCE;
use crate::{Result, Transaction, database::Planning, values::Columns};

pub struct Group {
    /// It has only what a rule can ask about.
    pub action: Action,
    pub client: Option<String>,
    pub permission_mode: Option<i32>,
    pub host_labels: Vec<String>,
    pub attempts: u64,
}

/// The groups come one by one, so that memory does not grow with the fleet.
pub async fn each_group(
    transaction: &mut Transaction,
    since: Time,
    mut visit: impl FnMut(Group),
) -> Result<()> {
    let sql = format!("SELECT g.*, s.name, s.effect, s.assurance, s.credential, s.operation, s.destination, s.steps FROM (
                   SELECT r.shape, a.client, a.permission_mode, h.labels, sum(r.count)::bigint AS attempts
                   FROM (SELECT shape, actor, count(*) FROM {ATTEMPTS_SINCE} GROUP BY 1, 2) r
                   JOIN actors a ON a.tenant = $1 AND a.id = r.actor JOIN hosts h ON h.tenant = $1 AND h.id = a.host
                   GROUP BY 1, 2, 3, 4
               ) g JOIN action_kinds s ON s.tenant = $1 AND s.id = g.shape");
    Planning::Counting.apply(transaction).await?;
    let mut rows = transaction.statement(&sql, &[&since])?.fetch(&mut **transaction);
    while let Some(row) = rows.try_next().await? {
        visit(Group {
            action: action_of_kind(&row)?,
            client: row.read("client")?,
            permission_mode: row.read::<Option<i16>>("permission_mode")?.map(Into::into),
            host_labels: row.read("labels")?,
            attempts: row.read("attempts")?,
        });
    }
    Ok(())
}

/// What a rule can ask about, from a row of `action_kinds`.
pub(super) fn action_of_kind(row: &sqlx::postgres::PgRow) -> sqlx::Result<Action> {
    Ok(Action {
        name: row.read("name")?,
        effect: row.read::<i16>("effect")?.into(),
        assurance: row.read::<i16>("assurance")?.into(),
        credential: row.read("credential")?,
        operation: row.read("operation")?,
        destination: row.read("destination")?,
        ..Action::decode(&row.read::<Vec<u8>>("steps")?[..]).unwrap_or_default()
    })
}
