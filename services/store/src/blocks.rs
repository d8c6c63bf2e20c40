//! Owns `blocks`. A row holds the sealed acts themselves, so a dump shows no digest or reason.

use countersign_api::LaggingHost;
use countersign_record::{Id, schema::BlockPlaced};

use crate::{Result, RowKeys, Transaction, id, values::from_row};

pub struct BlockRow {
    pub id: Id,
    pub host_name: Option<String>,
    pub placed: Vec<u8>,
    pub placed_sequence: i64,
    pub lifted: Option<Vec<u8>>,
    pub changed_sequence: i64,
    /// How many hosts it concerns, and how many of those have not acknowledged its last change.
    pub hosts: i64,
    pub lagging: i64,
    /// How many are not known to stop an agent's own tools, or a person.
    pub too_old: i64,
}

from_row!(BlockRow {
    id,
    host_name,
    placed,
    placed_sequence,
    lifted,
    changed_sequence,
    hosts,
    lagging,
    too_old
});
from_row!(LaggingHost { id, name, too_old; |row| last_contact_at: row.read(2)? });

/// The property that names a block's subject in the API, and its value.
pub fn describe(placed: &BlockPlaced) -> (&'static str, String) {
    let id = |bytes| Id::from_slice(bytes).unwrap_or_default().to_string();
    match placed {
        BlockPlaced { session: Some(session), .. } => ("session", id(session)),
        BlockPlaced { host: Some(host), .. } => ("host", id(host)),
        BlockPlaced { executable_digest: Some(digest), .. } => ("executable_digest", hex::encode(digest)),
        BlockPlaced { script_digest: Some(digest), .. } => ("script_digest", hex::encode(digest)),
        BlockPlaced { person: Some(person), .. } => ("person", person.clone()),
        _ => ("credential", placed.credential().into()),
    }
}

fn subject_key(keys: RowKeys, placed: &BlockPlaced) -> Vec<u8> {
    let (kind, subject) = describe(placed);
    keys.search.digest("block", format!("{kind} {subject}").as_bytes()).into()
}

/// Newest first.
pub async fn list(
    transaction: &mut Transaction,
    id: Option<Id>,
    lifted: Option<bool>,
    below: i64,
    most: i64,
) -> Result<Vec<BlockRow>> {
    transaction.all("SELECT b.*, reach.*, (SELECT name FROM hosts WHERE tenant = $1 AND id = b.host) AS host_name
         FROM (SELECT * FROM blocks
               WHERE tenant = $1 AND ($2 IS NULL OR id = $2) AND ($3 IS NULL OR (lifted IS NOT NULL) = $3)
                 AND placed_sequence < $4
               ORDER BY placed_sequence DESC LIMIT $5) b,
         LATERAL (SELECT count(*) AS hosts, count(*) FILTER (WHERE h.blocks_held < b.changed_sequence) AS lagging,
                      count(*) FILTER (WHERE h.rules_held IS NULL) AS too_old
                  FROM hosts h WHERE h.tenant = $1 AND h.revoked_ms IS NULL AND (b.host IS NULL OR h.id = b.host)) reach
         ORDER BY b.placed_sequence DESC", &[&id, &lifted, &below, &most]).await
}

/// By id.
pub async fn lagging_hosts(
    transaction: &mut Transaction,
    block: Id,
    after: Id,
    most: i64,
) -> Result<Vec<LaggingHost>> {
    transaction.all("SELECT h.id, h.name, (SELECT coalesce(max(contact_ms), 0) FROM chains WHERE tenant = $1 AND host = h.id),
                h.rules_held IS NULL AS too_old
         FROM blocks b JOIN hosts h ON h.tenant = $1 AND (b.host IS NULL OR h.id = b.host)
         WHERE b.tenant = $1 AND b.id = $2 AND h.revoked_ms IS NULL AND h.blocks_held < b.changed_sequence AND h.id > $3
         ORDER BY h.id LIMIT $4", &[&block, &after, &most]).await
}

/// How many are in force, and the one among them that has the same subject.
pub async fn in_force(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    like: &BlockPlaced,
) -> Result<(i64, Option<Id>)> {
    transaction.one("SELECT count(*), (array_agg(id) FILTER (WHERE subject_key = $2))[1] FROM blocks WHERE tenant = $1 AND lifted IS NULL", &[&subject_key(keys, like)]).await
}

/// Whether a block in force has the subject of any of these.
pub async fn any_in_force(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    like: &[BlockPlaced],
) -> Result<bool> {
    let subjects = Vec::from_iter(like.iter().map(|placed| subject_key(keys, placed)));
    let sql = "SELECT FROM blocks WHERE tenant = $1 AND lifted IS NULL AND subject_key = ANY($2)";
    transaction.exists(sql, &[&subjects]).await
}

pub async fn is_in_force(transaction: &mut Transaction, id: Id) -> Result<Option<bool>> {
    transaction.optional("SELECT lifted IS NULL FROM blocks WHERE tenant = $1 AND id = $2", &[&id]).await
}

/// The log's generation and sealing key, the last change to a block, and how many blocks there are.
pub async fn version(transaction: &mut Transaction) -> Result<(u32, u32, u64, u64)> {
    transaction
        .one(
            "SELECT generation, sealing_key, b.* FROM logs,
                (SELECT coalesce(max(changed_sequence), 0), count(*) FROM blocks WHERE tenant = $1) b
         WHERE tenant = $1",
            &[],
        )
        .await
}

/// The service records that placed each, and last changed it.
pub async fn records(transaction: &mut Transaction) -> Result<Vec<(u64, u64)>> {
    transaction
        .all("SELECT placed_sequence, changed_sequence FROM blocks WHERE tenant = $1 ORDER BY 1", &[])
        .await
}

pub(crate) async fn place(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    placed: &BlockPlaced,
    sequence: u64,
    record: &[u8],
) -> Result<()> {
    let sql = "INSERT INTO @blocks (tenant, id, host, subject_key, placed, placed_sequence, changed_sequence)
         VALUES ($1, $2, $3, $4, $5, $6, $6)";
    transaction
        .change(
            sql,
            &[
                &id(&placed.id)?,
                &Id::from_slice(placed.host()),
                &subject_key(keys, placed),
                &record,
                &sequence,
            ],
        )
        .await
}

pub(crate) async fn lift(transaction: &mut Transaction, id: Id, sequence: u64, record: &[u8]) -> Result<()> {
    transaction
        .change(
            "UPDATE @blocks SET lifted = $3, changed_sequence = $4 WHERE tenant = $1 AND id = $2",
            &[&id, &record, &sequence],
        )
        .await
}
