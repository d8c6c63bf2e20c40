//! The operational view of sessions, and of what people decided for them.

use countersign_record::{Id, Time, schema::Actor, sentence};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ActorView {
    pub host: String,
    pub host_id: Id,
    pub local_account: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    pub process_session: Id,
    pub program: String,
    #[serde(flatten)]
    pub context: AgentContext,
}

/// What the hook of a reported action says of its agent.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct AgentContext {
    /// Such as `claude-code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<bool>,
}

impl AgentContext {
    pub fn new(client: Option<String>, conversation: Option<Id>, is_subagent: bool) -> AgentContext {
        AgentContext { subagent: client.is_some().then_some(is_subagent), client, conversation }
    }

    pub fn of(actor: &Actor) -> AgentContext {
        AgentContext::new(
            actor.client.clone(),
            actor.conversation.as_deref().and_then(Id::from_slice),
            actor.subagent,
        )
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SessionView {
    pub id: Id,
    pub started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    pub received_at: Time,
    pub sentence: String,
    pub actor: ActorView,
    pub transport: String,
    /// What the client says of itself, and so a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Client {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DecisionView {
    pub occurred_at: Time,
    pub received_at: Time,
    pub sentence: String,
    pub mode: String,
    pub decision: String,
    /// The contracts that it covers.
    pub actions: Vec<String>,
}

impl ActorView {
    pub fn in_a_sentence(&self) -> String {
        sentence::who(&self.program, &self.local_account, &self.host)
    }
}
