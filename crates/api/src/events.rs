//! The operational view of any event. Its types have no field for anything forensic.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionId, AgentContext, AttemptView, AuthorizationView, Client, ResultView};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventView {
    #[serde(flatten)]
    pub summary: EventSummary,
    pub actor: EventActor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<EventAuthorization>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<AttemptView>,
}

/// What the forensic view adds nothing to.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventSummary {
    /// Its record's chain and sequence number. It stays the same after a restore.
    #[schema(value_type = String)]
    pub id: ActionId,
    /// `session_started`, `session_ended`, `authorization`, `action_started`, `action_finished` or `lifecycle`.
    pub kind: String,
    pub occurred_at: Time,
    pub received_at: Time,
    pub sentence: String,
    /// The attempt's id in `/v1/actions`, which its start and its finish share.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub action_id: Option<ActionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<ResultView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifecycle: Option<LifecycleFacts>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventActor {
    pub host: String,
    pub host_id: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_session: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(flatten)]
    pub context: AgentContext,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventAuthorization {
    #[serde(flatten)]
    pub authority: AuthorizationView,
    /// The contracts that a decision covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lapses_at: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SessionFacts {
    pub transport: String,
    /// What the client says of itself, and so a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
}

/// Records that a gateway's disk changed or lost.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct DamageView {
    pub first_sequence: u64,
    pub last_sequence: u64,
    pub lost: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LifecycleFacts {
    pub change: String,
    /// The credential or contract.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_account: Option<bool>,
    /// How many reports of the client in `subject` the record lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_reports: Option<u32>,
    /// Why the agent in `subject` is not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// That agent's MCP servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub servers: Option<Vec<crate::McpServerView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<DamageView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}
