//! Makes a person, and a token, of someone whom the provider has vouched for.

use std::time::Duration;

use countersign_api::{Role, SignedIn, TokenKind};
use countersign_record::{
    grammar::LABEL,
    schema::{self, Provider, act},
};
use countersign_store as store;

use super::{
    oidc::{Groups, Identity},
    people,
    signed::Signed,
    tokens::Claims,
};
use crate::{
    error::{Error, Result},
    log::Append,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

const LOST_ROLES: &str = "Roles were granted under your name before this sign-in, and the provider does not vouch for names. \
    Ask an administrator to grant them again.";

pub(super) async fn admit(tenant: &Tenant, provider: &Provider, identity: Identity) -> Result<SignedIn> {
    let mut append = service_log::begin(tenant).await?;
    if store::people::issuer(&mut append.transaction).await?.as_ref() != Some(&provider.issuer) {
        return Err(Error::Conflict("the tenant's provider has just changed; sign in again"));
    }
    let (person, lost_roles) =
        match store::people::with_subject(&mut append.transaction, &provider.issuer, &identity.subject)
            .await?
        {
            Some(person) => (person, false),
            None => welcome(&mut append, provider, &identity).await?,
        };
    if store::people::namesake(&mut append.transaction, &person)
        .await?
        .is_some_and(|known| known.disabled_at.is_some())
    {
        return Err(Error::Forbidden("this person has been disabled; ask an administrator".into()));
    }
    let mapped = store::people::groups(&mut append.transaction).await?.into_iter().map(|group| group.id);
    let groups =
        mapped.filter(|group| matches!(&identity.groups, Groups::Listed(all) if all.contains(group)));
    let claims = Claims::new(TokenKind::SignIn, &person, None);
    let expires_at = tenant.now() + Duration::from_secs(provider.session_seconds.into());
    let signed_in = schema::SignedIn {
        token: claims.jti.to_vec(),
        groups: groups.collect(),
        expires_at_ms: expires_at.ms(),
    };
    service_log::write(&mut append, [Entry::act(&person, act::Kind::SignedIn(signed_in))]).await?;
    service_log::commit(append).await?;

    let roles = people::find_person(tenant, &person).await?.roles;
    let note = lost_roles.then(|| LOST_ROLES.into()).or_else(|| note(provider, &identity.groups, &roles));
    Ok(SignedIn { token: claims.sign(tenant, expires_at)?, person, roles, expires_at, note })
}

/// Names a subject at its first sign-in, and tells whether that cost roles. Many providers let people choose their names,
/// so a name alone takes over no roles unless it is a verified address, or the operator has said that it may.
async fn welcome(
    append: &mut Append<'_>,
    provider: &Provider,
    identity: &Identity,
) -> Result<(String, bool)> {
    let subject = &identity.subject;
    let refuse = |why: &str| {
        Error::Forbidden(format!(
            "{why}. Ask an administrator to link your subject, {subject}, to a person: `countersign people link`, \
             or `countersign people add --subject`"
        ))
    };
    let name = identity.name.as_deref().filter(|name| LABEL.accepts(name));
    let name =
        name.ok_or_else(|| refuse(&format!("the provider sent no usable `{}`", provider.name_claim)))?;
    let mut loses_roles = false;
    let name = match store::people::namesake(&mut append.transaction, name).await? {
        Some(known) if provider.match_names && known.issuer.as_ref() != Some(&provider.issuer) => known.name,
        Some(known) if known.issuer.is_none() && known.signed_in_at.is_none() => {
            loses_roles = !identity.is_name_verified && !known.roles.is_empty();
            known.name
        }
        Some(_) => return Err(refuse("a person has your name already")),
        None => match people::check_name(&mut append.transaction, name).await {
            Err(Error::Invalid(_)) => return Err(refuse("your name is reserved")),
            checked => checked.map(|_| name.into())?,
        },
    };
    if loses_roles {
        let withdrawn = people::granting(SERVER, &name, &[]).because(Some("A first sign-in took this name"));
        service_log::write(append, [withdrawn]).await?;
    }
    people::link(append, SERVER, &name, Some(subject)).await?;
    Ok((name, loses_roles))
}

fn note(provider: &Provider, groups: &Groups, roles: &[Role]) -> Option<String> {
    let why = match groups {
        Groups::TooMany => {
            "You are in too many groups for the provider to list them, so none gives you a role".into()
        }
        _ if !roles.is_empty() => return None,
        Groups::Absent => format!("You have no role: the provider sent no `{}`", provider.groups_claim),
        Groups::Listed(_) => "You have no role: none of your groups gives one".into(),
    };
    Some(format!("{why}. An administrator can grant you roles."))
}
