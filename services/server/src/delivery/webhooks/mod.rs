//! A tenant's webhooks. A URL often holds a secret, so it stands only in the sealed service record.

mod message;
mod sending;

use countersign_api::{NewWebhook, Webhook};
use countersign_record::{
    Id,
    grammar::LABEL,
    schema::{Severity, WebhookAdded, WebhookRemoved, act},
};
use countersign_store as store;
pub(crate) use message::WebhookFormat;
pub(super) use sending::catch_up;
pub(crate) use sending::test_webhook;
use url::Url;

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    service_log::{self, Entry},
    tenant::Tenant,
};

const MAX_WEBHOOKS: usize = 16;
const NOT_ALLOWED: &str = "the server's operator has not allowed this destination; see `webhook_destinations` on the server's page /manual/siem.md";

pub(crate) struct WebhookTerms {
    pub url: Url,
    pub name: Option<String>,
    pub takes_findings: bool,
    pub takes_alerts: bool,
    /// The lowest that it gets.
    pub severity: Option<Severity>,
    pub format: WebhookFormat,
    /// Splunk's.
    pub token: Option<String>,
}

pub(crate) async fn add_webhook(caller: &Caller, terms: WebhookTerms) -> Result<NewWebhook> {
    let (tenant, url) = (caller.with(Permission::Administer)?, &terms.url);
    if terms.takes_alerts && !caller.may(Permission::SeeAllEvents) {
        return Err(Error::Forbidden(
            "an alert carries events, so a webhook for alerts needs the role analyst or investigator as well"
                .into(),
        ));
    }
    if terms.token.is_some() != (terms.format == WebhookFormat::SplunkHec) {
        return Err(Error::Invalid(
            "the format `splunk_hec` needs a `token`, and no other format takes one".into(),
        ));
    }
    if !is_allowed(tenant, url) {
        return Err(Error::Forbidden(NOT_ALLOWED.into()));
    }
    let (id, mut append) = (Id::random(), service_log::begin(tenant).await?);
    if store::delivery::webhooks(&mut append.transaction).await?.len() >= MAX_WEBHOOKS {
        return Err(Error::Conflict("this tenant has 16 webhooks; remove one first"));
    }
    let origin = LABEL.fit(&url.origin().ascii_serialization());
    let kinds = [("finding", terms.takes_findings), ("alert", terms.takes_alerts)];
    let added = WebhookAdded {
        id: id.to_vec(),
        origin,
        secret_url: url.to_string(),
        name: terms.name,
        kinds: kinds.iter().filter(|(_, is_taken)| *is_taken).map(|(kind, _)| kind.to_string()).collect(),
        severity: terms.severity.map(Into::into),
        format: Some(terms.format.word().into()),
        secret_token: terms.token,
    };
    service_log::write(&mut append, [Entry::act(&caller.person, act::Kind::WebhookAdded(added))]).await?;
    service_log::commit(append).await?;
    Ok(NewWebhook { webhook: find(tenant, id).await?, secret: sending::shown_secret(tenant, id) })
}

/// What it had not yet taken is dropped.
pub(crate) async fn remove_webhook(tenant: &Tenant, by: &str, id: Id) -> Result<Webhook> {
    let webhook = find(tenant, id).await?;
    let kind = act::Kind::WebhookRemoved(WebhookRemoved { id: id.to_vec() });
    service_log::record(tenant, [Entry::Act { by: by.into(), reason: None, kind }]).await?;
    Ok(webhook)
}

/// By id.
pub(crate) async fn list_webhooks(tenant: &Tenant) -> Result<Vec<Webhook>> {
    Ok(store::delivery::webhooks(&mut tenant.begin().await?).await?)
}

async fn find(tenant: &Tenant, id: Id) -> Result<Webhook> {
    list_webhooks(tenant).await?.into_iter().find(|it| it.id == id).ok_or(Error::NotFound("webhook"))
}

/// From the signed record, so that no edit of a row sends anything elsewhere.
async fn terms_of(tenant: &Tenant, id: Id) -> Result<WebhookTerms> {
    const DAMAGED: Error = Error::Damaged("webhook");
    let mut transaction = tenant.begin().await?;
    let sequence =
        store::delivery::webhook_record(&mut transaction, id).await?.ok_or(Error::NotFound("webhook"))?;
    let added = match service_log::act_at(tenant, &mut transaction, sequence).await?.kind {
        Some(act::Kind::WebhookAdded(added)) if added.id == id.as_bytes() => added,
        _ => return Err(DAMAGED),
    };
    let takes = |wanted| added.kinds.iter().any(|kind| kind == wanted);
    let format = WebhookFormat::WORDS.iter().find(|(word, _)| *word == added.format());
    Ok(WebhookTerms {
        url: added.secret_url.parse().map_err(|_| DAMAGED)?,
        takes_findings: takes("finding") || added.kinds.is_empty(),
        takes_alerts: takes("alert"),
        severity: added.severity.map(|_| added.severity()),
        format: format.map_or(WebhookFormat::Standard, |(_, format)| *format),
        name: added.name,
        token: added.secret_token,
    })
}

fn is_allowed(tenant: &Tenant, url: &Url) -> bool {
    allowed_for(tenant).any(|allowed| allowed.covers(url))
}

pub(super) fn allowed_for(tenant: &Tenant) -> impl Iterator<Item = &crate::config::WebhookDestination> {
    tenant.shared.config.webhook_destinations.iter().filter(|destination| destination.is_for(&tenant.name))
}
