//! Notices a database that is behind the mirror.

use countersign_api::FindingKind;
use countersign_proof::seal::RecordPosition;
use countersign_record::Id;
use countersign_store::{self as store, findings::Finding};
use serde_json::json;

use crate::{
    error::{Error, Result},
    findings,
    log::{self, Contradiction, Source, State},
    tenant::Tenant,
};

/// Halts the log if the mirror holds a checkpoint or a service record that the database lacks.
pub(crate) async fn compare_with_mirror(tenant: &Tenant) -> Result<()> {
    match tenant.shared.mirror.checkpoint(tenant.id, &tenant.log).await {
        Ok(Some(theirs)) => log::hold_against(tenant, &theirs, Source::Mirror).await?,
        Ok(None) => {}
        // The service records, the gateways and the witnesses still show a restore, and the next checkpoint replaces it.
        Err(Error::DamagedMirror(file)) => {
            tracing::warn!(tenant = %tenant.id, file, "the mirror's checkpoint is damaged, and will be replaced");
            let detail = format!(
                "the mirror's file {file} was damaged, so it could not show whether the database is current"
            );
            let (kind, evidence) = (FindingKind::DamagedMirror, json!({ "file": file }));
            findings::raise(tenant, Finding { kind, about: file, host: None, detail, evidence }).await?;
        }
        Err(error) => return Err(error),
    }
    // A listing finds the later records even if the next one is missing.
    for chain in [Id::SERVICE, Id::JOBS] {
        let ours = last_record(tenant, chain).await?;
        if let Some(&sequence) = tenant.shared.mirror.service_after(ours).await?.last() {
            halt_unless_committed(tenant, RecordPosition { sequence, ..ours }).await?;
        }
    }
    match State::read(tenant, &mut tenant.begin().await?).await?.halted {
        Some(_) => Err(Error::Halted),
        None => Ok(()),
    }
}

/// Halts the log if the mirror holds the next service record already.
pub(crate) async fn check_service_chain(tenant: &Tenant) -> Result<()> {
    check_chain(tenant, Id::SERVICE).await
}

pub(super) async fn check_chain(tenant: &Tenant, chain: Id) -> Result<()> {
    let last = last_record(tenant, chain).await?;
    let next = RecordPosition { sequence: last.sequence + 1, ..last };
    match tenant.shared.mirror.has_service(next).await? {
        true => halt_unless_committed(tenant, next).await,
        false => Ok(()),
    }
}

/// Another replica may have committed and mirrored that record since it was looked for.
async fn halt_unless_committed(tenant: &Tenant, record: RecordPosition) -> Result<()> {
    match last_record(tenant, record.host).await?.sequence < record.sequence {
        true => Err(log::halt(tenant, Contradiction::Rollback, Source::Mirror, None).await),
        false => Ok(()),
    }
}

async fn last_record(tenant: &Tenant, chain: Id) -> Result<RecordPosition> {
    let mut transaction = tenant.begin().await?;
    let sequence = match chain {
        Id::JOBS => store::logs::job_sequences(&mut transaction).await?.0,
        _ => store::chains::service(&mut transaction).await?.tip.sequence,
    };
    Ok(RecordPosition { tenant: tenant.id, host: chain, sequence })
}
