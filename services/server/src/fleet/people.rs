//! What becomes of a person's hosts and accounts when they leave, or turn out to be a mistake.

use countersign_api::Person;
use countersign_record::schema::{PersonRemoved, act};
use countersign_store as store;

use crate::{
    access,
    error::{Error, Result},
    retention,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// The hosts that they own are revoked in any case. `revokes_all` adds those on which they only have an account.
pub(crate) async fn disable_leaver(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    name: &str,
    revokes_all: bool,
) -> Result<Person> {
    let mut person = access::disable_person(tenant, by, reason, name).await?;
    if revokes_all {
        for host in std::mem::take(&mut person.account_hosts) {
            super::revoke(tenant, by, reason, host).await?;
        }
    }
    Ok(person)
}

/// Their accounts become nobody's, and their hosts lose their owner. It gives the person as they were.
pub(crate) async fn remove_person(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    name: &str,
) -> Result<Person> {
    let (person, mut append) = (access::find_person(tenant, name).await?, service_log::begin(tenant).await?);
    if by == name || store::people::has_had_access(&mut append.transaction, name).await? {
        return Err(Error::Conflict(
            "that person has signed in or had a token, so the history needs them; disable them instead",
        ));
    }
    // Their records would otherwise escape it.
    if retention::is_being_erased(tenant, &mut append.transaction, name).await? {
        return Err(Error::Conflict(
            "that person's records are being erased; remove them once that has finished",
        ));
    }
    let removed = act::Kind::PersonRemoved(PersonRemoved { person: name.into() });
    service_log::write(&mut append, [Entry::act(by, removed).because(reason)]).await?;
    service_log::commit(append).await.map(|()| person)
}
