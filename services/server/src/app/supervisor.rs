//! Starts each tenant on its own, and keeps the background jobs running.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};

use super::gauges;
use crate::{
    alerts, delivery,
    error::{Error, Result},
    ingest, integrity, log, orders, retention, service_log,
    tenant::{Shared, Tenant, Tenants, jobs},
};

const MIRRORED_AT_ONCE: usize = 8;
/// How soon a server notices a tenant that was made, or lost in a restore.
const LOOK_FOR_TENANTS_EVERY: Duration = Duration::from_secs(3);

/// A process that only administers leaves the background work to the servers.
pub(super) fn prepare_to_administer(tenant: Arc<Tenant>) -> BoxFuture<'static, Result<()>> {
    async move { check(&tenant).await }.boxed()
}

pub(super) fn prepare_to_serve(tenant: Arc<Tenant>) -> BoxFuture<'static, Result<()>> {
    async move { check(&tenant).await.map(|()| start_tenant_jobs(&tenant)) }.boxed()
}

/// It comes before anything is taken or signed, since this database may be an older copy.
async fn check(tenant: &Tenant) -> Result<()> {
    match service_log::compare_with_mirror(tenant).await {
        Ok(()) => service_log::declare_first_key(tenant).await,
        Err(Error::Halted) => service_log::look_for_lost_deletions(tenant).await,
        Err(error) => Err(error),
    }
}

fn start_tenant_jobs(tenant: &Arc<Tenant>) {
    let shared = &tenant.shared;
    start(shared, "ingestion", tenant, ingest::commit_groups);
    start(shared, "checkpoints", tenant, |tenant| async move {
        log::sign_checkpoints(&tenant, || service_log::look_for_lost_deletions(&tenant)).await
    });
    start(shared, "compaction", tenant, log::keep_compacting);
    start(shared, "mirror", tenant, service_log::mirror_checkpoints);
    start(shared, "blocks", tenant, orders::watch);
    start(shared, "witnesses", tenant, log::gather_cosignatures);
    start(shared, "alerts", tenant, alerts::watch);
    start(shared, "accounts", tenant, crate::fleet::map_new_accounts);
    start(shared, "delivery", tenant, delivery::deliver);
    start(shared, "silence", tenant, integrity::watch_for_silence);
    start(shared, "verify_new", tenant, integrity::keep_verifying_new);
    start(shared, "verify_all", tenant, integrity::keep_verifying_all);
    start(shared, "retention", tenant, retention::watch);
    start(shared, "metrics", tenant, gauges::watch);
}

pub(super) fn start_server_jobs(tenants: &Arc<Tenants>) {
    let shared = &tenants.shared;
    start(shared, "tenants", tenants, keep_loaded);
    start(shared, "keys", shared, |shared| async move { shared.keys.follow().await });
    start(shared, "vault_token", shared, |shared| async move { shared.keys.renew_vault_token().await });
}

pub(super) async fn mirror_last_checkpoints(tenants: &Tenants) {
    let mirror = |tenant: Arc<Tenant>| async move { service_log::mirror_last_checkpoint(&tenant).await };
    futures::stream::iter(tenants.loaded()).for_each_concurrent(MIRRORED_AT_ONCE, mirror).await;
}

/// Loading needs the mirror, so it does not wait for a tenant's first request.
async fn keep_loaded(tenants: Arc<Tenants>) {
    loop {
        tokio::time::sleep(LOOK_FOR_TENANTS_EVERY).await;
        if let Err(error) = tenants.load_all().await {
            tracing::warn!("cannot load every tenant: {error}");
        }
    }
}

/// The job starts again if it panics.
fn start<T, F>(shared: &Shared, name: &'static str, subject: &Arc<T>, job: fn(Arc<T>) -> F)
where
    T: Send + Sync + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    let subject = subject.clone();
    shared.spawn(jobs::keep_running(name, shared.clock.clone(), move || job(subject.clone())));
}
