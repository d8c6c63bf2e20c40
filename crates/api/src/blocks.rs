//! Blocks as investigators see them, with the hosts that have not acknowledged them.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Block {
    pub id: Id,
    /// `in_force` or `lifted`.
    pub state: String,
    /// `host`, `session`, `executable_digest`, `script_digest`, `credential` or `person`.
    pub kind: String,
    pub subject: String,
    /// For a host or a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    /// For a session or a digest: the program that the records name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// No record that is kept has this program or credential, or no account is this person's. It may be mistyped.
    #[serde(default)]
    pub matches_nothing: bool,
    /// In the answer to a request: this block was in force already, and no other was placed.
    #[serde(default)]
    pub repeated: bool,
    pub placed_at: Time,
    pub placed_by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lift_reason: Option<String>,
    /// How many hosts it concerns. Revoked ones are not counted.
    pub hosts: i64,
    /// How many of them have not acknowledged it or, once it is lifted, the lifting.
    pub unacknowledged: i64,
    /// The first 20 of those.
    pub unacknowledged_hosts: Vec<LaggingHost>,
    /// How many of the hosts have no gateway that is known to stop an agent's own tools, or a person.
    #[serde(default)]
    pub too_old: i64,
    /// The calls that no rule or block can stop.
    #[serde(default)]
    pub not_stopped: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LaggingHost {
    pub id: Id,
    pub name: String,
    pub last_contact_at: Time,
    /// Its gateway is not known to enforce rules.
    #[serde(default)]
    pub too_old: bool,
}
