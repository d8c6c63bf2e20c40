//! Who is calling, and what they may do.

mod admission;
mod authenticate;
mod break_glass;
mod groups;
mod oidc;
mod people;
mod roles;
mod sign_in;
mod signed;
mod suspension;
mod tokens;
mod viewer;

use std::sync::Arc;

use admission::Admission;
pub(crate) use admission::{admission, long_read, long_reads_under_way};
use axum::http::{HeaderMap, header};
pub(crate) use break_glass::{break_glass, development_token};
use countersign_api::{Me, Role, TokenKind};
use countersign_record::{Id, Time};
pub(crate) use groups::map_group;
pub use oidc::ProviderListing;
pub(crate) use oidc::{
    begin_code_flow, begin_device_flow, begin_terminal_flow, describe_provider, finish_code_flow,
    pass_to_terminal, poll_device_flow, remove_provider, set_provider,
};
pub(crate) use people::{
    add_person, check_name, disable_person, enable_person, find_person, grant_roles, link_subject,
    list_people, spelling_of,
};
pub(crate) use roles::Permission;
pub(crate) use suspension::{refuse_if_suspended, set_suspended};
pub(crate) use tokens::{list_tokens, revoke_token};
pub(crate) use viewer::{ForensicReason, Investigator, Viewer};

use crate::{
    error::{Error, Result},
    tenant::{Tenant, Tenants},
};

/// An authenticated person. The way to their tenant leads through [`Caller::with`].
pub(crate) struct Caller {
    tenant: Arc<Tenant>,
    pub person: String,
    roles: Vec<Role>,
    token: Id,
    kind: TokenKind,
    expires_at: Time,
}

impl Caller {
    pub async fn from_header(tenants: &Tenants, headers: &HeaderMap) -> Result<Caller> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => Caller::authenticate(tenants, token.trim()).await,
            None => Err(Error::Unauthenticated("send a token in the header `Authorization: Bearer …`")),
        }
    }

    pub fn me(&self) -> Me {
        Me {
            tenant: self.tenant.name.clone(),
            person: self.person.clone(),
            roles: self.roles.clone(),
            token_id: self.token,
            kind: self.kind,
            expires_at: self.expires_at,
        }
    }

    pub fn may(&self, permission: Permission) -> bool {
        matches!(permission, Permission::SeeSelf)
            || permission.roles().iter().any(|role| self.roles.contains(role))
    }

    pub fn with(&self, permission: Permission) -> Result<&Arc<Tenant>> {
        if self.may(permission) {
            return Ok(&self.tenant);
        }
        let names: Vec<_> = permission.roles().iter().map(|role| role.name()).collect();
        Err(Error::Forbidden(format!("this needs the role {}", names.join(" or "))))
    }
}
