//! Keeps calls that wait for a second person, encrypted, where every replica finds them.

use std::time::Duration;

use countersign_record::{
    Checked, Id,
    schema::{Action, Actor, Event, event::Kind},
};
use countersign_wire::{MAX_PETITION_BYTES, MAX_PETITIONS, PETITION_LIFE, rpc};
use prost::Message;
use serde_json::{Map, Value};

use crate::{database::Transaction, error::Result, tenant::Tenant};

/// One that keeps to the schema of events.
pub(super) struct Petition {
    pub id: Id,
    pub actor: Actor,
    pub action: Action,
    pub values: Map<String, Value>,
}

impl Petition {
    pub fn read(message: &rpc::Petition) -> Option<Petition> {
        let Kind::ActionStarted(call) = Checked::<Event>::decode(&message.event).ok()?.into_inner().kind?
        else {
            return None;
        };
        let values = Some(&message.values).filter(|json| json.len() <= MAX_PETITION_BYTES)?;
        Some(Petition {
            id: Id::from_slice(call.authority?.id())?,
            actor: call.actor?,
            action: call.action?,
            values: serde_json::from_str(values).ok()?,
        })
    }

    pub async fn unwrap(
        tenant: &Tenant,
        transaction: &mut Transaction,
        host: Id,
        id: Id,
        wrapped: &[u8],
    ) -> Result<Option<Petition>> {
        let message = unwrap(tenant, transaction, &purpose(tenant, "petition", host, id), wrapped).await?;
        Ok(message.as_ref().and_then(Petition::read))
    }
}

/// Repeating it changes neither what the approver sees nor a verdict.
pub(super) async fn store(
    tenant: &Tenant,
    host: Id,
    stream: Id,
    id: Id,
    message: &rpc::Petition,
) -> Result<()> {
    let (now, life) = (tenant.now(), Duration::from_secs(message.seconds_left.into()).min(PETITION_LIFE));
    let mut transaction = tenant.begin().await?;
    sqlx::query(
        "INSERT INTO petitions AS old (tenant, id, host, stream, asked_ms, expires_ms, wrapped)
         SELECT $1, $2, $3, $4, $5, $6, $7
         WHERE (SELECT count(*) FROM petitions
                WHERE tenant = $1 AND host = $3 AND id <> $2 AND NOT decided AND expires_ms > $5) < $8
         ON CONFLICT (tenant, id) DO UPDATE SET stream = excluded.stream WHERE old.host = excluded.host",
    )
    .bind(tenant.number)
    .bind(id.0)
    .bind(host.0)
    .bind(stream.0)
    .bind(now.ms())
    .bind((now + life).ms())
    .bind(wrap(tenant, "petition", host, id, message))
    .bind(MAX_PETITIONS as i64)
    .execute(&mut *transaction)
    .await?;
    Ok(transaction.commit().await?)
}

/// One petition, or all of one stream. A verdict stays, for a gateway that has yet to hear it.
pub(super) async fn withdraw(tenant: &Tenant, host: Id, id: Option<Id>, stream: Option<Id>) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    sqlx::query(
        "DELETE FROM petitions WHERE tenant = $1 AND host = $2 AND NOT decided AND (id = $3 OR stream = $4)",
    )
    .bind(tenant.number)
    .bind(host.0)
    .bind(id.map(|it| it.0))
    .bind(stream.map(|it| it.0))
    .execute(&mut *transaction)
    .await?;
    Ok(transaction.commit().await?)
}

pub(super) async fn drop_expired(tenant: &Tenant) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    let query = sqlx::query("DELETE FROM petitions WHERE tenant = $1 AND expires_ms <= $2");
    query.bind(tenant.number).bind(tenant.now().ms()).execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

/// The verdict takes the place of the values. It is signed already, so no edit of a row can make one.
pub(super) async fn settle(
    tenant: &Tenant,
    transaction: &mut Transaction,
    host: Id,
    id: Id,
    verdict: &rpc::Signed,
) -> Result<()> {
    sqlx::query("UPDATE petitions SET decided = true, wrapped = $3 WHERE tenant = $1 AND id = $2")
        .bind(tenant.number)
        .bind(id.0)
        .bind(wrap(tenant, "verdict", host, id, verdict))
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

pub(super) async fn verdict(tenant: &Tenant, host: Id, id: Id) -> Result<Option<rpc::Signed>> {
    let query =
        sqlx::query_scalar::<_, Vec<u8>>("SELECT wrapped FROM petitions WHERE tenant = $1 AND id = $2");
    let mut transaction = tenant.begin().await?;
    let wrapped = query.bind(tenant.number).bind(id.0).fetch_optional(&mut *transaction).await?;
    let Some(wrapped) = wrapped else { return Ok(None) };
    unwrap(tenant, &mut transaction, &purpose(tenant, "verdict", host, id), &wrapped).await
}

fn wrap(tenant: &Tenant, what: &str, host: Id, id: Id, message: &impl Message) -> Vec<u8> {
    tenant.shared.keys.ring().wrap(&purpose(tenant, what, host, id), &message.encode_to_vec())
}

async fn unwrap<M: Message + Default>(
    tenant: &Tenant,
    transaction: &mut Transaction,
    purpose: &str,
    wrapped: &[u8],
) -> Result<Option<M>> {
    let bytes = tenant.shared.keys.unwrap(transaction, purpose, wrapped).await?;
    Ok(bytes.and_then(|bytes| M::decode(&bytes[..]).ok()))
}

/// Ties the ciphertext to its row, so that nobody is shown one call's values and decides another.
fn purpose(tenant: &Tenant, what: &str, host: Id, id: Id) -> String {
    format!("{what} {id} of host {host} of tenant {}", tenant.id)
}
