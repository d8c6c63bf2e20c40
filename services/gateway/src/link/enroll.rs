use std::fs;

use countersign_ipc::home::{Enrollment, Home};
use countersign_ipc::restrictions::Recipient;
use countersign_platform::files;
use countersign_proof::{DigestKey, SigningKey, checkpoint::Log, random, seal::SealingKey};
use countersign_record::{Id, grammar::LABEL};
use countersign_wire::{EnrollmentToken, PROTOCOL, rpc::EnrollRequest};

use super::{LinkError, connection};
use crate::{journal, orders::Blocks};

/// What a host says of itself when it joins.
#[derive(Default)]
pub struct Newcomer<'a> {
    pub host_name: &'a str,
    pub local_account: &'a str,
    pub owner: Option<&'a str>,
    /// It lasts for one CI job.
    pub is_ephemeral: bool,
    /// Its gateway will serve all other accounts.
    pub is_system: bool,
}

/// Joins the token's tenant, and leaves keys, a certificate and an empty journal in `home`.
pub async fn enroll(home: &Home, token: &str, newcomer: Newcomer<'_>) -> Result<Enrollment, LinkError> {
    let Newcomer { host_name, local_account, owner, is_ephemeral, is_system } = newcomer;
    let token: EnrollmentToken = token.parse()?;
    if home.enrollment_file().exists() {
        return Err(LinkError::AlreadyEnrolled);
    }
    home.create()?;
    // Kept until the end, so that a second try is the same host and does not need a second token.
    let pending = home.path().join("enrolling.key");
    let seed = fs::read(&pending).ok().and_then(|bytes| bytes.try_into().ok()).unwrap_or_else(random);
    files::write_private(&pending, &seed)?;
    let signing_key = SigningKey::from_bytes(&seed);
    let tls_key = SigningKey::from_bytes(&random());

    let host_name = LABEL.fit(host_name);
    let request = EnrollRequest {
        protocol: PROTOCOL,
        tenant: token.tenant.to_vec(),
        secret: token.secret.to_vec(),
        host_name: host_name.clone(),
        local_account: LABEL.fit(local_account),
        signing_key: signing_key.verifying_key().to_bytes().to_vec(),
        certificate: connection::certificate_request(token.tenant, &tls_key, &signing_key),
        ephemeral: is_ephemeral,
        owner: owner.map(Into::into),
        system: is_system,
    };
    let answer = connection::anonymous(&token.address, token.pin).await?.enroll(request).await?.into_inner();
    let enrollment = (|| {
        Some(Enrollment {
            tenant: token.tenant,
            tenant_name: LABEL.fit(&answer.tenant_name),
            host: Id::from_slice(&answer.host)?,
            host_name,
            server: token.address,
            is_ephemeral,
            digest_key: DigestKey::from_bytes(answer.digest_key[..].try_into().ok()?),
            pin: token.pin,
            authority: 0,
            log: Log::new(&answer.log_name, answer.log_key[..].try_into().ok()?).ok()?,
            sealing_key: SealingKey {
                id: answer.sealing_key_id,
                public: answer.sealing_key[..].try_into().ok()?,
            },
            signing_key,
            tls_key,
        })
    })()
    .ok_or(LinkError::Unexpected("a malformed enrolment"))?;

    journal::create(home, &enrollment)?;
    files::write_private(&home.certificate_file(), &answer.certificate)?;
    Blocks::create(home, &answer.blocks.unwrap_or_default(), Recipient::of(&enrollment))?;
    home.save_enrollment(&enrollment)?;
    fs::remove_file(pending)?;
    Ok(enrollment)
}

pub fn tenant_of(token: &str) -> Result<Id, LinkError> {
    Ok(token.parse::<EnrollmentToken>()?.tenant)
}
