//! Which agents and MCP servers the hosts have, by their gateways' word.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One account's agent.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct InventoryAgent {
    #[serde(flatten)]
    pub place: AgentPlace,
    /// Absent if its installation does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Nothing is known to keep its tool calls from the record.
    pub recorded: bool,
    /// `not_set_up`, `switched_off`, `switched_off_in_project`, `managed_hooks_only`, `untrusted`,
    /// `unreadable_settings`, `started_without_hooks` or `never_reported`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub servers: Vec<McpServerView>,
    /// How many more servers it has than a record has room for.
    pub servers_dropped: i64,
    /// How many well-known files of its account hold a credential in plain text.
    pub credential_files: i64,
}

/// One MCP server in one agent's settings.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct InventoryServer {
    #[serde(flatten)]
    pub place: AgentPlace,
    #[serde(flatten)]
    pub server: McpServerView,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AgentPlace {
    /// The workstation's name.
    pub host: String,
    pub host_id: Id,
    pub account: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    pub client: String,
    /// When its gateway last said so, by that host's clock.
    pub seen_at: Time,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct McpServerView {
    pub name: String,
    /// `stdio`, `http` or `sse`.
    pub transport: String,
    /// The host of a remote one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// The gateway stands in front of it.
    pub wrapped: bool,
}

/// What a host's newest inventory comes to.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct HostInventory {
    pub gateway_version: String,
    pub agents: i64,
    pub unrecorded_agents: i64,
}

impl From<&countersign_record::schema::McpServer> for McpServerView {
    fn from(server: &countersign_record::schema::McpServer) -> McpServerView {
        let (name, transport) = (server.name.clone(), server.transport.clone());
        McpServerView { name, transport, destination: server.host.clone(), wrapped: server.wrapped }
    }
}
