//! The end of a host that lasts for one CI job. To a verifier it is a revocation: no head may follow.

use countersign_record::{
    Id, Time,
    schema::{HostRetired, HostRevoked, act, notice},
};
use countersign_store as store;

use crate::{
    error::{Error, Result},
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

/// The rest wait for the next look, so that verification keeps its schedule.
const MOST_AT_ONCE: i64 = 500;

/// At the host's own request.
pub(crate) async fn retire(tenant: &Tenant, host: Id) -> Result<()> {
    if !super::find_host(tenant, host).await?.ephemeral {
        return Err(Error::Forbidden("only a host that enrolled for one job retires itself".into()));
    }
    end(tenant, host, false).await
}

/// Runners are killed every day, so one that is never heard of again is no finding.
pub(crate) async fn retire_vanished(tenant: &Tenant, now: Time) -> Result<()> {
    let silent_before = now - tenant.shared.config.integrity.silent_after.0;
    let vanished =
        store::hosts::vanished_jobs(&mut tenant.begin().await?, silent_before, MOST_AT_ONCE).await?;
    for (host, has_stopped) in vanished {
        end(tenant, host, !has_stopped).await?;
    }
    Ok(())
}

async fn end(tenant: &Tenant, host: Id, abandoned: bool) -> Result<()> {
    let mut append = service_log::begin_job(tenant).await?;
    if store::hosts::key(&mut append.transaction, host).await?.is_some_and(|host| !host.is_revoked) {
        let retired = act::Kind::HostRetired(HostRetired { host: host.to_vec(), abandoned });
        let revoked = notice::Kind::HostRevoked(HostRevoked { host: host.to_vec() });
        let entries = [Entry::act(SERVER, retired), Entry::Notice(revoked)];
        // Release 0.1.0 declared its jobs on the service chain.
        let chains = store::chains::of_host(&mut append.transaction, host).await?;
        match chains.iter().any(|chain| chain.number.unsigned_abs() >= store::chains::JOB_NUMBERS) {
            true => service_log::write_job(&mut append, entries).await?,
            false => service_log::write(&mut append, entries).await?,
        }
    }
    service_log::commit(append).await?;
    service_log::mirror_revocation(tenant, host).await
}
