//! What the server sends out: events to collectors, and findings and alerts to webhooks.
//!
//! Both go from what is stored, and note their progress only after a success. So a target that is
//! down holds up nothing, and gets all that it missed, at least once.

mod backlog;
mod collectors;
mod lease;
mod otlp;
mod outbound;
mod splunk;
mod webhooks;

use std::{sync::Arc, time::Duration};

pub(crate) use backlog::{backlogs, report_failing};
pub(crate) use collectors::list_collectors;
use lease::Lease;
pub(crate) use webhooks::{
    WebhookFormat, WebhookTerms, add_webhook, list_webhooks, remove_webhook, test_webhook,
};

use crate::{alerts, error::Result, tenant::Tenant};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Each target is served by a task of its own, so one that hangs delays no other.
pub(crate) async fn deliver(tenant: Arc<Tenant>) {
    if tenant.collectors().next().is_none() && webhooks::allowed_for(&tenant).next().is_none() {
        return;
    }
    let (mut is_first, mut failing) = (true, false);
    loop {
        let (registered, started) =
            (collectors::register(&tenant, is_first).await, serve_those_due(&tenant).await);
        is_first &= registered.is_err();
        match registered.and(started) {
            Ok(()) => failing = false,
            Err(_) if failing => {}
            Err(error) => {
                failing = true;
                tracing::warn!(tenant = %tenant.id, "cannot deliver to every collector and webhook: {error}");
            }
        }
        _ = tokio::time::timeout(LOOK_EVERY, alerts::raised(&tenant)).await;
    }
}

async fn serve_those_due(tenant: &Arc<Tenant>) -> Result<()> {
    let configured = Vec::from_iter(tenant.collectors().map(|(id, _)| id));
    for lease in Lease::take_those_due(tenant, &configured).await? {
        tenant.shared.spawn(async move {
            let outcome = match lease.tenant.collectors().find(|(id, _)| *id == lease.target) {
                Some((_, collector)) => collectors::catch_up(&lease, collector).await,
                None => webhooks::catch_up(&lease).await,
            };
            lease.end(outcome).await;
        });
    }
    Ok(())
}
