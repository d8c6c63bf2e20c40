//! Findings as people see them, and the act that says someone has dealt with one.

use countersign_api::FindingView;
use countersign_record::{
    Id, Time,
    schema::{FindingAcknowledged, act},
};
use countersign_store::{self as store, findings::FindingFilter};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    service_log::{self, Entry},
    tenant::Tenant,
};

const UNKNOWN: Error = Error::NotFound("finding");

/// Newest first, from just below a finding's time and id.
pub(crate) async fn list_findings(
    tenant: &Tenant,
    filter: &FindingFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<FindingView>> {
    let mut transaction = tenant.begin().await?;
    let mut findings = store::findings::list(&mut transaction, filter, below, most).await?;
    for finding in &mut findings {
        if let Some(act) =
            service_log::intact_act_at(tenant, &mut transaction, finding.acknowledgement).await?
        {
            (finding.acknowledged_by, finding.reason) = (Some(act.by), act.reason);
        }
    }
    Ok(findings)
}

/// It is safe to repeat. Verification goes on reporting whatever it finds.
pub(crate) async fn acknowledge(caller: &Caller, id: Id, reason: &str) -> Result<FindingView> {
    let tenant = caller.with(Permission::AcknowledgeFindings)?;
    let mut append = service_log::begin(tenant).await?;
    let finding = store::findings::find(&mut append.transaction, id).await?.ok_or(UNKNOWN)?;
    if finding.acknowledged_at.is_none() {
        let acknowledged = act::Kind::FindingAcknowledged(FindingAcknowledged { finding: id.to_vec() });
        service_log::write(&mut append, [Entry::act(&caller.person, acknowledged).because(Some(reason))])
            .await?;
    }
    service_log::commit(append).await?;
    let only = FindingFilter { id: Some(id), ..FindingFilter::default() };
    list_findings(tenant, &only, None, 1).await?.pop().ok_or(UNKNOWN)
}
