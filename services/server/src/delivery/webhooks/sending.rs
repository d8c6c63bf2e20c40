//! Announces findings and alerts, signed as the Standard Webhooks specification says.

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_api::{FindingKind, Trial};
use countersign_record::{
    Id,
    schema::{WebhookRemoved, act},
};
use countersign_store::{self as store, findings::Finding};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderValue},
};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::{NOT_ALLOWED, WebhookTerms, is_allowed, message::Message, terms_of};
use crate::{
    alerts,
    delivery::{
        lease::Lease,
        outbound::{Failure, JSON, Outbound},
    },
    error::Result,
    findings,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

pub(crate) async fn test_webhook(tenant: &Tenant, webhook: Id) -> Result<Trial> {
    let (terms, id) = (terms_of(tenant, webhook).await?, Id::random());
    let sent = send(tenant, webhook, &terms, id, &Message::Test).await;
    Ok(Trial { id: id.to_string(), delivered: sent.is_ok(), error: sent.err().map(|failure| failure.cause) })
}

/// What has failed least goes first, so that one message which is always refused holds up no other.
pub(in crate::delivery) async fn catch_up(lease: &Lease) -> Result<(), Failure> {
    let (tenant, webhook) = (&*lease.tenant, lease.target);
    let terms = terms_of(tenant, webhook).await?;
    loop {
        let mut transaction = tenant.begin().await?;
        let Some((id, subject)) = store::delivery::next_message(&mut transaction, webhook).await? else {
            return Ok(());
        };
        let finding = store::findings::find(&mut transaction, subject).await?;
        transaction.commit().await?;
        // An alert is read only now, so one whose records have been erased is never sent.
        let message = match finding {
            Some(finding) => terms.takes_findings.then(|| Message::Finding(finding.into())),
            None => {
                let alert = alerts::find_for_webhook(tenant, subject).await?;
                alert.filter(|_| terms.takes_alerts).map(|alert| Message::Alert(alert.into()))
            }
        };
        if let Some(message) = &message {
            match send(tenant, webhook, &terms, id, message).await {
                Err(failure) if failure.status == Some(StatusCode::GONE) => {
                    return Ok(end(tenant, webhook, &terms).await?);
                }
                sent => sent?,
            }
        }
        let mut transaction = lease.go_on(message.is_some()).await?;
        store::delivery::note_sent(&mut transaction, webhook, id).await?;
        transaction.commit().await?;
    }
}

/// The specification lets a receiver end its subscription so. People must hear that nothing reaches it any longer.
async fn end(tenant: &Tenant, webhook: Id, terms: &WebhookTerms) -> Result<()> {
    let (origin, mut append) = (terms.url.origin().ascii_serialization(), service_log::begin(tenant).await?);
    let removed = act::Kind::WebhookRemoved(WebhookRemoved { id: webhook.to_vec() });
    service_log::write(&mut append, [Entry::act(SERVER, removed).because(Some("It answered 410 Gone"))])
        .await?;
    let finding = Finding {
        kind: FindingKind::Undelivered,
        about: webhook.to_string(),
        host: None,
        detail: format!(
            "the webhook at {origin} answered 410 Gone, so it has been removed, with all that waited for it"
        ),
        evidence: serde_json::json!({ "webhook": webhook }),
    };
    findings::raise_in(tenant, &mut append.transaction, finding).await?;
    service_log::commit(append).await
}

pub(super) fn shown_secret(tenant: &Tenant, webhook: Id) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(&*secret(tenant, webhook)))
}

/// Derived, so that it is stored nowhere and outlasts a restore.
fn secret(tenant: &Tenant, webhook: Id) -> Zeroizing<Vec<u8>> {
    let half = |purpose| tenant.keys.search.digest(purpose, webhook.as_bytes());
    Zeroizing::new([half("webhook secret 1"), half("webhook secret 2")].concat())
}

async fn send(
    tenant: &Tenant,
    webhook: Id,
    terms: &WebhookTerms,
    id: Id,
    message: &Message,
) -> Result<(), Failure> {
    // The operator may have withdrawn it since it was added.
    if !is_allowed(tenant, &terms.url) {
        return Err(Failure::new(NOT_ALLOWED));
    }
    let (seconds, body) = (tenant.now().ms() / 1000, message.body(tenant, terms.format));
    let mut mac = Hmac::<Sha256>::new_from_slice(&secret(tenant, webhook)).expect("HMAC takes any key");
    mac.update(format!("{id}.{seconds}.{body}").as_bytes());
    let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
    let standard = [
        ("webhook-id", id.to_string()),
        ("webhook-timestamp", seconds.to_string()),
        ("webhook-signature", signature),
    ];
    let mut headers = HeaderMap::new();
    for (name, value) in standard
        .into_iter()
        .chain(terms.token.as_ref().map(|token| ("authorization", format!("Splunk {token}"))))
    {
        headers.insert(name, HeaderValue::try_from(value).expect("it is printable ASCII"));
    }
    tenant.shared.state::<Outbound>().post(&terms.url, headers, JSON, body.into()).await.map(drop)
}
