//! Maps each local account to a person when it first shows up on a host that has a pattern.

use std::{sync::Arc, time::Duration};

use countersign_record::schema::{AccountMapped, act};
use countersign_store as store;

use crate::{
    access,
    error::{Error, Result},
    log, retention,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

pub(crate) const PLACEHOLDER: &str = "{account}";
const BATCH: i64 = 100;
/// A first mapping covers what the account did earlier, so little is lost by resting. It rests this many times as long
/// as it has worked.
const REST: u32 = 100;
const SHORTEST_REST: Duration = Duration::from_secs(1);

pub(crate) async fn map_new_accounts(tenant: Arc<Tenant>) {
    let mut reached = None;
    loop {
        let newest = log::signer(&tenant).published(|new| Some((new.generation, new.size)) != reached).await;
        let began = tokio::time::Instant::now();
        let rest = match map_some(&tenant).await {
            Ok(true) => Duration::ZERO,
            Ok(false) => {
                reached = Some((newest.generation, newest.size));
                began.elapsed() * REST
            }
            Err(error) => {
                tracing::warn!(tenant = %tenant.id, "cannot map accounts by their patterns, and will try again: {error}");
                SHORTEST_REST * 60
            }
        };
        tokio::time::sleep(rest.clamp(SHORTEST_REST, SHORTEST_REST * 60)).await;
    }
}

/// True if there may be more.
async fn map_some(tenant: &Tenant) -> Result<bool> {
    if store::hosts::unmapped_accounts(&mut tenant.begin().await?, 1).await?.is_empty() {
        return Ok(false);
    }
    let mut append = service_log::begin(tenant).await?;
    for (host, account, pattern) in store::hosts::unmapped_accounts(&mut append.transaction, BATCH).await? {
        // An account whose person can be given nothing stays nobody's, and an administrator can map it.
        let person =
            match access::spelling_of(&mut append.transaction, &pattern.replace(PLACEHOLDER, &account)).await
            {
                Ok(name) if !retention::is_being_erased(tenant, &mut append.transaction, &name).await? => {
                    Some(name)
                }
                Ok(_) | Err(Error::Invalid(_) | Error::Conflict(_)) => None,
                Err(error) => return Err(error),
            };
        let mapped = AccountMapped { host: host.to_vec(), local_account: account, person, since_at_ms: 0 };
        service_log::write(&mut append, [Entry::act(SERVER, act::Kind::AccountMapped(mapped))]).await?;
    }
    service_log::commit(append).await.map(|()| true)
}
