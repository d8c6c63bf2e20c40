//! The end of a host that lasts for one CI job. To a verifier it is a revocation: no head may follow.

use countersign_record::{
    Id, Time,
    schema::{HostRetired, HostRevoked, act, notice},
};
use sqlx::types::Uuid;

use crate::{
    access::SERVER,
    error::{Error, Result},
    ledger::{self, Entry},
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
    let vanished = sqlx::query_as::<_, (Uuid, bool)>(
        "SELECT h.id, bool_and(c.stopped) FROM hosts h JOIN chains c ON c.tenant = $1 AND c.host = h.id
         WHERE h.tenant = $1 AND h.ephemeral AND h.revoked_ms IS NULL
         GROUP BY h.id HAVING max(c.contact_ms) < $2 LIMIT $3",
    );
    let silent_before = now - tenant.shared.config.integrity.silent_after.0;
    let vanished = vanished.bind(tenant.number).bind(silent_before.ms()).bind(MOST_AT_ONCE);
    let vanished = vanished.fetch_all(&mut *tenant.begin().await?).await?;
    for (host, has_stopped) in vanished {
        end(tenant, Id(host), !has_stopped).await?;
    }
    Ok(())
}

async fn end(tenant: &Tenant, host: Id, abandoned: bool) -> Result<()> {
    let mut append = ledger::begin(tenant).await?;
    let live = sqlx::query("SELECT FROM hosts WHERE tenant = $1 AND id = $2 AND revoked_ms IS NULL");
    if live.bind(tenant.number).bind(host.0).fetch_optional(&mut *append.transaction).await?.is_some() {
        let retired = act::Kind::HostRetired(HostRetired { host: host.to_vec(), abandoned });
        let revoked = notice::Kind::HostRevoked(HostRevoked { host: host.to_vec() });
        ledger::write(&mut append, [Entry::act(SERVER, retired), Entry::Notice(revoked)]).await?;
    }
    ledger::commit(append).await?;
    ledger::mirror_revocation(tenant, host).await
}
