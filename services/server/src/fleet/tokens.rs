//! Enrolment tokens: how they are issued, listed and withdrawn.

use std::time::Duration;

use countersign_api::Enrollment;
use countersign_proof::sha256;
use countersign_record::{
    Id, Time,
    schema::{EnrollmentIssued, EnrollmentWithdrawn, act},
};
use countersign_store::{self as store, Transaction};
use countersign_wire::EnrollmentToken;

use crate::{
    access,
    error::{Error, Result},
    log::Append,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// Long enough to choose a passphrase.
const OWN_TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
const MAX_OWN_HOSTS: i64 = 20;

pub(crate) struct EnrollmentTerms {
    pub label: Option<String>,
    pub host_labels: Vec<String>,
    pub owner: Option<String>,
    pub account_pattern: Option<String>,
    pub uses: u32,
    pub lifetime: Duration,
}

pub(super) fn check_usable(token: &Enrollment, now: Time) -> Result<()> {
    Err(Error::Unauthenticated(match token {
        Enrollment { withdrawn_at: Some(_), .. } => {
            "that token has been withdrawn; ask your administrator for a new one"
        }
        Enrollment { uses_left: ..=0, .. } => {
            "that token has been used as often as it may be; ask your administrator for a new one"
        }
        _ if token.expires_at <= now => "that token has expired; ask your administrator for a new one",
        _ => return Ok(()),
    }))
}

/// The token follows from `request`, which is random and not stored. So a request that is repeated gets the same one.
pub(crate) async fn issue_enrollment(
    tenant: &Tenant,
    by: &str,
    terms: EnrollmentTerms,
    request: Id,
) -> Result<Enrollment> {
    issue(service_log::begin(tenant).await?, by, terms, request).await
}

/// For one host, which `person` will own.
pub(crate) async fn issue_own_enrollment(tenant: &Tenant, person: &str) -> Result<Enrollment> {
    let mut append = service_log::begin(tenant).await?;
    if store::enrollments::hosts_and_tokens_of(&mut append.transaction, person, tenant.now()).await?
        >= MAX_OWN_HOSTS
    {
        return Err(Error::Conflict(
            "you have 20 hosts and unused tokens already; ask an administrator to revoke some, or for a token",
        ));
    }
    let (label, owner) = (Some("sign-in".into()), Some(person.into()));
    issue(
        append,
        person,
        EnrollmentTerms {
            label,
            host_labels: Vec::new(),
            owner,
            account_pattern: None,
            uses: 1,
            lifetime: OWN_TOKEN_LIFE,
        },
        Id::random(),
    )
    .await
}

/// Those that still work, by id.
pub(crate) async fn list_enrollments(
    tenant: &Tenant,
    after: Option<Id>,
    most: i64,
) -> Result<Vec<Enrollment>> {
    Ok(store::enrollments::list(&mut tenant.begin().await?, after.unwrap_or_default(), tenant.now(), most)
        .await?)
}

/// The hosts that it has enrolled go on.
pub(crate) async fn withdraw_enrollment(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    id: Id,
) -> Result<Enrollment> {
    find(&mut tenant.begin().await?, id).await?;
    // Also if it is withdrawn already: the mirror may have missed the first time.
    let withdrawn = act::Kind::EnrollmentWithdrawn(EnrollmentWithdrawn { id: id.to_vec() });
    service_log::record(tenant, [Entry::act(by, withdrawn).because(reason)]).await?;
    find(&mut tenant.begin().await?, id).await
}

pub(super) async fn find(transaction: &mut Transaction, id: Id) -> Result<Enrollment> {
    store::enrollments::find(transaction, id).await?.ok_or(Error::NotFound("enrolment token"))
}

async fn issue(mut append: Append<'_>, by: &str, terms: EnrollmentTerms, request: Id) -> Result<Enrollment> {
    let tenant = append.tenant;
    let derived = |purpose| tenant.keys.search.digest(purpose, request.as_bytes());
    let (id, halves) =
        (tenant.id_for("enrolment", request), [derived("enrolment secret 1"), derived("enrolment secret 2")]);
    let secret = std::array::from_fn(|at| halves.as_flattened()[at]);
    if let Some(owner) = &terms.owner {
        access::check_name(&mut append.transaction, owner).await?;
    }
    let issued = EnrollmentIssued {
        id: id.to_vec(),
        secret_digest: sha256(&secret).to_vec(),
        label: terms.label,
        host_labels: terms.host_labels,
        owner: terms.owner,
        account_pattern: terms.account_pattern,
        uses: terms.uses,
        expires_at_ms: (tenant.now() + terms.lifetime).ms(),
    };
    if let Err(Error::NotFound(_)) = find(&mut append.transaction, id).await {
        service_log::write(&mut append, [Entry::act(by, act::Kind::EnrollmentIssued(issued))]).await?;
    }
    let made = find(&mut append.transaction, id).await?;
    service_log::commit(append).await?;
    let ingest = &tenant.shared.config.ingest;
    let address = ingest.address.clone().unwrap_or_else(|| ingest.listen.to_string());
    let token = EnrollmentToken {
        tenant: tenant.id,
        pin: tenant.shared.keys.ring().authority.pin(),
        secret,
        address,
    };
    Ok(Enrollment { token: Some(token.to_string()), ..made })
}
