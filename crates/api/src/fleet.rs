//! Hosts, and the tokens that enrol them.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub id: Id,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// `active`, `stopped` (it said so), `silent` (it disappeared) or `revoked`. An ephemeral host
    /// is never `silent`, and ends as `retired` (it shipped everything) or `abandoned` (it disappeared).
    pub state: String,
    /// It enrolled for one CI job.
    pub ephemeral: bool,
    /// The token that enrolled it.
    pub enrollment: Id,
    pub enrolled_at: Time,
    pub last_contact_at: Time,
    pub last_sequence: i64,
    pub chains: i64,
    pub open_findings: i64,
    /// Those that someone has acknowledged, and that still hold.
    #[serde(default)]
    pub acknowledged_findings: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Time>,
    #[serde(default)]
    pub labels: Vec<String>,
    /// The version that it has acknowledged. Absent if its gateway is not known to enforce rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_version: Option<u32>,
    /// It has not acknowledged the last change to the published contracts.
    #[serde(default)]
    pub lacks_contracts: bool,
    /// Absent if its gateway has sent none, as those of release 0.1.0 do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory: Option<crate::HostInventory>,
}

impl Host {
    /// It can ship no more.
    pub fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "revoked" | "retired" | "abandoned")
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Enrollment {
    pub id: Id,
    /// Only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Its hosts get these labels, and `label` too.
    #[serde(default)]
    pub host_labels: Vec<String>,
    /// By this, its hosts' local accounts are mapped to people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_pattern: Option<String>,
    pub uses: i32,
    pub uses_left: i32,
    pub issued_by: String,
    pub expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn_at: Option<Time>,
}
