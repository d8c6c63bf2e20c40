//! People, by the names that hosts, holds and the history know them by.

use countersign_api::{Person, Role};
use countersign_record::{
    grammar::LABEL,
    schema::{HostRevoked, RolesGranted, StandingChanged, SubjectLinked, act, notice},
};
use countersign_store::{self as store, Transaction};

use super::{roles, tokens::SERVICE_PREFIX};
use crate::{
    error::{Error, Result},
    log::Append,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

/// Those whose name has `part`, in any letter case.
pub(crate) async fn list_people(
    tenant: &Tenant,
    part: &str,
    after: Option<&str>,
    most: i64,
) -> Result<Vec<Person>> {
    Ok(store::people::list(&mut tenant.begin().await?, part, after.unwrap_or_default(), most, tenant.now())
        .await?)
}

pub(crate) async fn find_person(tenant: &Tenant, name: &str) -> Result<Person> {
    const UNKNOWN: Error = Error::NotFound("person");
    let name = Some(name).filter(|name| LABEL.accepts(name)).ok_or(UNKNOWN)?;
    store::people::find(&mut tenant.begin().await?, name, tenant.now()).await?.ok_or(UNKNOWN)
}

/// Ahead of their first sign-in.
pub(crate) async fn add_person(
    tenant: &Tenant,
    by: &str,
    name: &str,
    roles: &[Role],
    subject: Option<&str>,
) -> Result<Person> {
    let mut append = service_log::begin(tenant).await?;
    if check_name(&mut append.transaction, name).await? {
        return Err(Error::Conflict("a person has that name already"));
    }
    // In this order, a new administrator is one alert and not two.
    if subject.is_some() {
        link(&mut append, by, name, subject).await?;
    }
    service_log::write(&mut append, [granting(by, name, roles)]).await?;
    service_log::commit(append).await?;
    find_person(tenant, name).await
}

/// With `seen`, only if those are still the granted roles: a form that was loaded earlier must undo nothing.
pub(crate) async fn grant_roles(
    tenant: &Tenant,
    by: &str,
    name: &str,
    roles: &[Role],
    seen: Option<&[Role]>,
) -> Result<Person> {
    find_person(tenant, name).await?;
    let mut append = service_log::begin(tenant).await?;
    let granted =
        store::people::namesake(&mut append.transaction, name).await?.ok_or(Error::NotFound("person"))?.roles;
    if seen.is_some_and(|seen| granted != seen && granted != roles) {
        return Err(Error::Conflict(
            "this person's roles have changed since the page was loaded; load it again",
        ));
    }
    write_keeping_an_admin(&mut append, granting(by, name, roles)).await?;
    service_log::commit(append).await?;
    find_person(tenant, name).await
}

/// Refuses to let the last administrator shut themselves out. Someone with a break-glass token may still remove them.
pub(super) async fn write_keeping_an_admin(append: &mut Append<'_>, entry: Entry) -> Result<()> {
    let before = store::people::admins(&mut append.transaction).await?;
    let is_by_admin = matches!(&entry, Entry::Act { by, .. } if before.len() > 1 || before.contains(by));
    service_log::write(append, [entry]).await?;
    if is_by_admin && store::people::admins(&mut append.transaction).await?.is_empty() {
        return Err(Error::Conflict(
            "that would leave this tenant with no administrator; give someone else the role first",
        ));
    }
    Ok(())
}

/// Ends the sign-ins of whoever was this person before.
pub(crate) async fn link_subject(
    tenant: &Tenant,
    by: &str,
    name: &str,
    subject: Option<&str>,
) -> Result<Person> {
    find_person(tenant, name).await?;
    let mut append = service_log::begin(tenant).await?;
    link(&mut append, by, name, subject).await?;
    service_log::commit(append).await?;
    find_person(tenant, name).await
}

/// Revokes their tokens, those that they issued, their hosts and their unused enrolments, all at once.
pub(crate) async fn disable_person(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    name: &str,
) -> Result<Person> {
    let Person { service_tokens, .. } = find_person(tenant, name).await?;
    if by == name {
        return Err(Error::Conflict("you cannot disable yourself; ask another administrator"));
    }
    let mut append = service_log::begin(tenant).await?;
    write_keeping_an_admin(&mut append, standing(by, name, false).because(reason)).await?;
    let hosts = store::hosts::owned_by(&mut append.transaction, name).await?;
    for host in hosts.iter().filter(|host| !host.is_revoked) {
        let revoked = notice::Kind::HostRevoked(HostRevoked { host: host.id.to_vec() });
        service_log::write(&mut append, [Entry::Notice(revoked)]).await?;
    }
    service_log::commit(append).await?;
    for host in hosts {
        service_log::mirror_revocation(tenant, host.id).await?;
    }
    Ok(Person { service_tokens, ..find_person(tenant, name).await? })
}

/// They may sign in again. What was revoked stays so.
pub(crate) async fn enable_person(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    name: &str,
) -> Result<Person> {
    find_person(tenant, name).await?;
    service_log::record(tenant, [standing(by, name, true).because(reason)]).await?;
    find_person(tenant, name).await
}

/// Refuses a name that nothing may be given to, and tells whether a person has it yet.
pub(crate) async fn check_name(transaction: &mut Transaction, name: &str) -> Result<bool> {
    // A URL's path cannot hold the dots.
    if !LABEL.accepts(name) || [SERVER, ".", ".."].contains(&name) || name.starts_with(SERVICE_PREFIX) {
        return Err(Error::Invalid(format!(
            "a person's name must be {}, and not `{SERVER}`, `{SERVICE_PREFIX}…` or dots",
            LABEL.rule
        )));
    }
    match store::people::namesake(transaction, name).await? {
        // As two people, Dana could approve dana's calls.
        Some(known) if known.name != name => {
            Err(Error::Conflict("a person has that name in another letter case; use theirs"))
        }
        Some(known) if known.disabled_at.is_some() => Err(Error::Conflict("that person is disabled")),
        known => Ok(known.is_some()),
    }
}

/// The name as the person has it, or as a new one may. A host cannot know the letter case.
pub(crate) async fn spelling_of(transaction: &mut Transaction, name: &str) -> Result<String> {
    let known = if LABEL.accepts(name) { store::people::namesake(transaction, name).await? } else { None };
    let name = known.map_or(name.into(), |known| known.name);
    check_name(transaction, &name).await.map(|_| name)
}

pub(super) async fn link(append: &mut Append<'_>, by: &str, name: &str, subject: Option<&str>) -> Result<()> {
    let mut issuer = None;
    if let Some(subject) = subject {
        let known = store::people::issuer(&mut append.transaction).await?;
        let known = issuer.insert(known.ok_or(Error::Conflict("this tenant has no sign-in provider yet"))?);
        if store::people::with_subject(&mut append.transaction, known, subject)
            .await?
            .is_some_and(|other| other != name)
        {
            return Err(Error::Conflict("that subject is another person; unlink it from them first"));
        }
    }
    let linked = SubjectLinked { person: name.into(), issuer, subject: subject.map(Into::into) };
    service_log::write(append, [Entry::act(by, act::Kind::SubjectLinked(linked))]).await
}

pub(super) fn granting(by: &str, name: &str, roles: &[Role]) -> Entry {
    Entry::act(by, act::Kind::RolesGranted(RolesGranted { person: name.into(), roles: roles::names(roles) }))
}

fn standing(by: &str, name: &str, has_access: bool) -> Entry {
    let changed = StandingChanged { person: Some(name.into()), has_access: Some(has_access) };
    Entry::act(by, act::Kind::StandingChanged(changed))
}
