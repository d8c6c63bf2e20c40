//! Hosts that disappeared without saying that they had stopped.

use std::time::Duration;

use countersign_record::{Id, Time};
use serde_json::json;
use sqlx::types::Uuid;

use super::{Finding, FindingKind, findings};
use crate::{database::Transaction, error::Result, tenant::Tenant};

/// The wall clock without its recent jumps ahead, which would make the whole fleet silent at once.
pub(super) struct SteadyTime<'a> {
    tenant: &'a Tenant,
    /// Wall time and uptime, twice: the older reading is from before any silence that counts began.
    readings: [(Time, Duration); 2],
}

impl<'a> SteadyTime<'a> {
    pub fn new(tenant: &'a Tenant) -> SteadyTime<'a> {
        SteadyTime { tenant, readings: [(tenant.now(), tenant.shared.clock.uptime()); 2] }
    }

    pub fn now(&mut self) -> Time {
        let (wall, uptime) = (self.tenant.now(), self.tenant.shared.clock.uptime());
        if uptime.saturating_sub(self.readings[1].1) >= self.tenant.shared.config.integrity.silent_after.0 {
            self.readings = [self.readings[1], (wall, uptime)];
        }
        let (earlier_wall, earlier_uptime) = self.readings[0];
        wall.min(earlier_wall + uptime.saturating_sub(earlier_uptime))
    }
}

/// A connected gateway comes through here several times within the silence that it is allowed.
pub(crate) async fn heard_from(
    tenant: &Tenant,
    transaction: &mut Transaction,
    host: Id,
    chain: Id,
) -> Result<()> {
    let touch =
        sqlx::query("UPDATE chains SET contact_ms = greatest(contact_ms, $3) WHERE tenant = $1 AND id = $2");
    touch.bind(tenant.number).bind(chain.0).bind(tenant.now().ms()).execute(&mut **transaction).await?;
    findings::resolve(tenant, transaction, FindingKind::SilentHost, Some(host)).await
}

pub(super) async fn report(tenant: &Tenant, now: Time) -> Result<()> {
    let limit = tenant.shared.config.integrity.silent_after;
    let mut transaction = tenant.begin().await?;
    let silent = sqlx::query_as::<_, (Uuid, i64, i64)>(
        "SELECT host, contact_ms, sequence FROM (
             SELECT DISTINCT ON (c.host) c.* FROM chains c JOIN hosts h ON h.tenant = $1 AND h.id = c.host
             WHERE c.tenant = $1 AND h.revoked_ms IS NULL AND NOT h.ephemeral ORDER BY c.host, c.contact_ms DESC
         ) newest
         WHERE NOT stopped AND contact_ms < $2 AND NOT EXISTS (
             SELECT FROM findings f WHERE f.tenant = $1 AND f.host = newest.host AND f.kind = $3 AND f.resolved_ms IS NULL)",
    );
    let silent = silent.bind(tenant.number).bind((now - limit.0).ms()).bind(FindingKind::SilentHost);
    for (host, contact_ms, sequence) in silent.fetch_all(&mut *transaction).await? {
        let last_contact = Time::from_ms(contact_ms);
        let finding = Finding {
            kind: FindingKind::SilentHost,
            about: format!("{host} {contact_ms}"),
            host: Some(Id(host)),
            detail: format!(
                "no contact since {last_contact}, which is over {limit}, and its gateway had not said that it was stopping"
            ),
            evidence: json!({ "last_contact_at": last_contact, "last_sequence": sequence }),
        };
        finding.store(tenant, &mut transaction).await?;
    }
    Ok(transaction.commit().await?)
}
