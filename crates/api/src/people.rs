//! People, their groups and their local accounts.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Role;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Person {
    /// Their name, which never changes.
    pub id: String,
    /// Those granted, and those of their groups.
    pub roles: Vec<Role>,
    pub granted_roles: Vec<Role>,
    /// Those of their break-glass tokens that still work.
    #[serde(default)]
    pub break_glass_roles: Vec<Role>,
    /// Those that gave a role at their last sign-in.
    pub groups: Vec<String>,
    /// Who they are at the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// How many they own that are not revoked.
    pub hosts: i64,
    /// The hosts that are not revoked, and on which a local account is theirs now.
    #[serde(default)]
    pub account_hosts: Vec<countersign_record::Id>,
    /// The services whose tokens they issued, and which end if they are disabled. In the answer to that, those that ended.
    pub service_tokens: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_in_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled_at: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Group {
    /// As the provider's tokens name it.
    pub id: String,
    pub roles: Vec<Role>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AccountMapping {
    /// The local account's name.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// When it became theirs. Absent if all that it ever did is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

/// A request for all that is held about a person.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct DataRequest {
    pub id: Id,
    pub person: String,
    pub reason: String,
    pub requested_by: String,
    pub requested_at: Time,
    /// Until then, the person or an investigator can fetch the file.
    pub expires_at: Time,
    /// Whether the caller can, now.
    pub may_fetch: bool,
}

/// A sign-in in a browser on the terminal's own machine.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BrowserFlow {
    /// For `POST /v1/sign-ins/browser/finish`. Keep it secret.
    pub id: String,
    /// Where to send the browser.
    pub url: String,
}
