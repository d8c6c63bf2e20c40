//! How a host joins, and the certificates that it gets.

use std::time::Duration;

use countersign_proof::{VerifyingKey, sha256};
use countersign_record::{
    Id,
    schema::{HostEnrolled, HostNamed, act, notice},
};
use countersign_store as store;
use countersign_wire::{rpc, tls::HostCertificate};

use super::tokens;
use crate::{
    access,
    error::{Error, Result},
    log::State,
    orders,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

/// Allows for replicas whose clocks differ.
const BACKDATE: Duration = Duration::from_secs(300);

pub(crate) async fn enroll(tenant: &Tenant, request: rpc::EnrollRequest) -> Result<rpc::EnrollResponse> {
    let signing_key = VerifyingKey::try_from(&request.signing_key[..])
        .map_err(|_| Error::Invalid("the signing key is malformed".into()))?;
    let tls_key = vouched_key(tenant, request.certificate.as_ref(), &signing_key)?;
    // The id follows from the key, so that a request repeated after a lost answer is the same host.
    let hash = sha256(&[&tenant.id.as_bytes()[..], signing_key.as_bytes()].concat());
    let host = Id(uuid::Builder::from_custom_bytes(std::array::from_fn(|at| hash[at])).into_uuid());

    // A stranger's guess gets no further than this, and never takes the log's lock.
    let token = store::enrollments::with_secret(&mut tenant.begin().await?, sha256(&request.secret)).await?;
    let Some(enrollment) = token else {
        refuse_if_halted(tenant).await?;
        return Err(Error::Unauthenticated(
            "this server does not know that token; ask your administrator for a new one",
        ));
    };

    let is_job = request.ephemeral;
    let mut append =
        if is_job { service_log::begin_job(tenant).await? } else { service_log::begin(tenant).await? };
    match super::signing_key(&mut append.transaction, host).await {
        Ok(_) => {}
        Err(Error::NotFound(_)) => {
            let token = tokens::find(&mut append.transaction, enrollment).await?;
            tokens::check_usable(&token, tenant.now())?;
            let owner = match (token.owner, &request.owner) {
                (Some(owner), Some(named)) if !owner.eq_ignore_ascii_case(named) => {
                    return Err(Error::Invalid("that token is for another owner; leave out --owner".into()));
                }
                // A job's records expire, so they must not be what makes a person.
                (None, Some(named)) if !is_job => {
                    Some(access::spelling_of(&mut append.transaction, named).await?)
                }
                (owner, _) => owner,
            };
            // A system gateway enrols from its own account, and its owner works under another.
            let account_pattern = token.account_pattern.or(owner.clone().filter(|_| request.system));
            let enrolled = HostEnrolled {
                host: host.to_vec(),
                signing_key: request.signing_key,
                enrollment: enrollment.to_vec(),
            };
            let named = HostNamed {
                host: host.to_vec(),
                name: request.host_name,
                local_account: request.local_account,
                owner,
                account_pattern,
                ephemeral: request.ephemeral,
            };
            let named = Entry::act(SERVER, act::Kind::HostNamed(named));
            let entries = [Entry::Notice(notice::Kind::HostEnrolled(enrolled)), named];
            match is_job {
                true => service_log::write_job(&mut append, entries).await?,
                false => service_log::write(&mut append, entries).await?,
            }
        }
        Err(error) => return Err(error),
    }
    let sealing_key = append.sealing_key().await?;
    service_log::commit(append).await?;
    service_log::mirror_jobs(tenant).await?;

    Ok(rpc::EnrollResponse {
        host: host.to_vec(),
        certificate: certify(tenant, host, tls_key)?,
        sealing_key_id: sealing_key.id,
        sealing_key: sealing_key.public.to_vec(),
        digest_key: tenant.keys.digest.as_bytes().to_vec(),
        log_name: tenant.log.name().into(),
        log_key: tenant.log.key().as_bytes().to_vec(),
        tenant_name: tenant.name.clone(),
        blocks: Some(orders::first_list(tenant, host, request.protocol).await?),
    })
}

/// Takes the host's signing key for proof, so that it works long after the last certificate expired.
pub(crate) async fn renew(
    tenant: &Tenant,
    host: Id,
    request: Option<&rpc::CertificateRequest>,
) -> Result<Vec<u8>> {
    let signing_key = super::signing_key(&mut tenant.begin().await?, host).await;
    if let Err(Error::NotFound(_)) = signing_key {
        refuse_if_halted(tenant).await?;
    }
    certify(tenant, host, vouched_key(tenant, request, &signing_key?)?)
}

/// A host or a token that seems unknown may only be waiting in the mirror.
async fn refuse_if_halted(tenant: &Tenant) -> Result<()> {
    State::read(tenant, &mut tenant.begin().await?).await?.halted.map_or(Ok(()), |_| Err(Error::Halted))
}

fn vouched_key(
    tenant: &Tenant,
    request: Option<&rpc::CertificateRequest>,
    signing_key: &VerifyingKey,
) -> Result<VerifyingKey> {
    let key = request.and_then(|request| request.verify(tenant.id, signing_key));
    key.ok_or(Error::Unauthenticated("the certificate request is not signed by this host's key"))
}

fn certify(tenant: &Tenant, host: Id, key: VerifyingKey) -> Result<Vec<u8>> {
    let (now, lifetime) = (tenant.now(), tenant.shared.config.ingest.certificate_lifetime.0);
    let certificate =
        HostCertificate { tenant: tenant.id, host, not_before: now - BACKDATE, not_after: now + lifetime };
    tenant.shared.keys.ring().authority.issue(&certificate, key)
}
