//! Announces findings, signed as the Standard Webhooks specification says.

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_record::{Id, Time};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;
use utoipa::ToSchema;
use zeroize::Zeroizing;

use super::{NOT_ALLOWED, is_allowed, url_of};
use crate::{
    database::Transaction,
    delivery::{outbound::Failure, turn::Turn},
    error::Result,
    integrity::FindingView,
    tenant::Tenant,
};

#[derive(Serialize, ToSchema)]
pub(crate) struct Trial {
    /// The message's `webhook-id`.
    id: String,
    delivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Queues a finding for every webhook, in the transaction that stores it.
pub(crate) async fn announce(tenant: &Tenant, transaction: &mut Transaction, finding: Id) -> Result<()> {
    let queue = sqlx::query(
        "INSERT INTO announcements (tenant, webhook, finding, id) SELECT tenant, id, $2, $3 FROM webhooks WHERE tenant = $1",
    );
    queue.bind(tenant.number).bind(finding.0).bind(Id::random().0).execute(&mut **transaction).await?;
    Ok(())
}

pub(crate) async fn test_webhook(tenant: &Tenant, webhook: Id) -> Result<Trial> {
    let (url, id) = (url_of(tenant, webhook).await?, Id::random());
    let sent =
        send(tenant, webhook, &url, id, message(tenant, "webhook.test", tenant.now(), json!({}))).await;
    Ok(Trial { id: id.to_string(), delivered: sent.is_ok(), error: sent.err().map(|failure| failure.cause) })
}

/// What has failed least goes first, so that one message which is always refused holds up no other.
pub(in crate::delivery) async fn catch_up(turn: &Turn) -> Result<(), Failure> {
    let (tenant, webhook) = (&*turn.tenant, turn.outlet);
    let url = url_of(tenant, webhook).await?;
    loop {
        let mut transaction = tenant.begin().await?;
        let next = sqlx::query_as(
            "UPDATE announcements SET attempts = attempts + 1 WHERE tenant = $1 AND webhook = $2 AND id = (
                 SELECT a.id FROM announcements a LEFT JOIN findings f ON f.tenant = $1 AND f.id = a.finding
                 WHERE a.tenant = $1 AND a.webhook = $2 ORDER BY a.attempts, f.found_ms LIMIT 1)
             RETURNING id, finding",
        );
        let next = next.bind(tenant.number).bind(webhook.0).fetch_optional(&mut *transaction).await?;
        let Some((id, finding)) = next.map(|(id, finding)| (Id(id), Id(finding))) else { return Ok(()) };
        let finding = FindingView::find(tenant, &mut transaction, finding).await?;
        transaction.commit().await?;
        if let Some(finding) = &finding {
            send(
                tenant,
                webhook,
                &url,
                id,
                message(tenant, "finding.raised", finding.found_at, json!(finding)),
            )
            .await?;
        }
        let mut transaction = turn.go_on(finding.is_some()).await?;
        let done = sqlx::query("DELETE FROM announcements WHERE tenant = $1 AND webhook = $2 AND id = $3");
        done.bind(tenant.number).bind(webhook.0).bind(id.0).execute(&mut *transaction).await?;
        transaction.commit().await?;
    }
}

pub(super) fn shown_secret(tenant: &Tenant, webhook: Id) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(&*secret(tenant, webhook)))
}

/// Derived, so that it is stored nowhere and outlasts a restore.
fn secret(tenant: &Tenant, webhook: Id) -> Zeroizing<Vec<u8>> {
    let half = |purpose| tenant.keys.search.digest(purpose, webhook.as_bytes());
    Zeroizing::new([half("webhook secret 1"), half("webhook secret 2")].concat())
}

fn message(tenant: &Tenant, kind: &str, at: Time, data: Value) -> String {
    json!({ "type": kind, "timestamp": at, "tenant": { "id": tenant.id, "name": tenant.name }, "data": data })
        .to_string()
}

async fn send(tenant: &Tenant, webhook: Id, url: &Url, id: Id, body: String) -> Result<(), Failure> {
    // The operator may have withdrawn it since it was added.
    if !is_allowed(tenant, url) {
        return Err(Failure::new(NOT_ALLOWED));
    }
    let seconds = tenant.now().ms() / 1000;
    let mut mac = Hmac::<Sha256>::new_from_slice(&secret(tenant, webhook)).expect("HMAC takes any key");
    mac.update(format!("{id}.{seconds}.{body}").as_bytes());
    let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
    let mut headers = HeaderMap::new();
    for (name, value) in [
        ("webhook-id", id.to_string()),
        ("webhook-timestamp", seconds.to_string()),
        ("webhook-signature", signature),
    ] {
        headers.insert(name, HeaderValue::try_from(value).expect("it is printable ASCII"));
    }
    tenant.shared.outbound.post_json(url, headers, body).await.map(drop)
}
