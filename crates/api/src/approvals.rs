//! Calls that wait for a second person, and that person's decision.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::ActorView;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WaitingCall {
    pub id: Id,
    pub requested_at: Time,
    pub expires_at: Time,
    pub sentence: String,
    pub actor: ActorView,
    pub action: AskedAction,
    /// The call's validated input. An agent chose it.
    #[schema(value_type = Object)]
    pub values: Map<String, Value>,
    /// False on the caller's own host or account.
    pub may_decide: bool,
    /// A block in force covers it, so it would not run even if it were approved.
    #[serde(default)]
    pub blocked: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AskedAction {
    pub name: String,
    pub effect: String,
    pub operation: String,
    pub destination: String,
    pub port: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_ref: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DecidedCall {
    pub id: Id,
    /// `approved` or `denied`.
    pub decision: String,
    pub decided_by: String,
    pub sentence: String,
}
