//! Alerts: one rule's matches in one conversation, or one act on the server that the security team should know of.

use countersign_record::{Id, Time, schema::Severity};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionView, ActorView, OcsfEvent};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub id: Id,
    /// The name of a rule, or of a built-in alert.
    pub rule: String,
    pub built_in: bool,
    /// `low`, `medium` or `high`.
    #[schema(value_type = String)]
    pub severity: Severity,
    /// `open` or `closed`.
    pub state: String,
    /// How many of its matches are still kept.
    pub count: i64,
    pub raised_at: Time,
    /// What happened first.
    pub sentence: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Its page in the console.
    pub url: String,
    /// The version in which the rule first matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_version: Option<u32>,
    /// For `ran-against-rule`: the rule that should have stopped the action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<ActorView>,
    /// `GET /v1/actions?alert=ID` lists them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_action: Option<ActionView>,
    /// For an act on the server: its id in the history, which says who did it and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_id: Option<u64>,
    /// `expected`, `incident` or `false_match`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum AlertItem {
    Json(Box<Alert>),
    Ocsf(OcsfEvent),
}

pub const RESOLUTIONS: [&str; 3] = ["expected", "incident", "false_match"];

/// An alert that no rule is needed for, and that no rule can switch off.
#[derive(Clone, Copy, PartialEq)]
pub struct BuiltIn {
    pub name: &'static str,
    pub severity: Severity,
    /// It names nobody, since not everyone who sees alerts may read the history.
    pub meaning: &'static str,
}

impl BuiltIn {
    pub const RAN_AGAINST_RULE: BuiltIn = BuiltIn {
        name: "ran-against-rule",
        severity: Severity::High,
        meaning: "A rule that its host had acknowledged should have stopped this, and did not.",
    };
    pub const REPORTS_MISSED: BuiltIn = BuiltIn {
        name: "reports-missed",
        severity: Severity::Medium,
        meaning: "An agent made tool calls of which nothing is recorded.",
    };
    pub const GATEWAY_STOPPED: BuiltIn = BuiltIn {
        name: "gateway-stopped",
        severity: Severity::Medium,
        meaning: "The gateway was away for over ten minutes while an agent went on. Its reports came late.",
    };
    pub const AGENT_UNRECORDED: BuiltIn = BuiltIn {
        name: "agent-unrecorded",
        severity: Severity::Medium,
        meaning: "What this agent does is not recorded, and no rule or block stops it.",
    };
    pub const NEW_MCP_SERVER: BuiltIn = BuiltIn {
        name: "new-mcp-server",
        severity: Severity::Low,
        meaning: "An agent was given an MCP server that no inventory of this tenant had.",
    };
    pub const RETENTION_SHORTENED: BuiltIn = BuiltIn {
        name: "retention-shortened",
        severity: Severity::High,
        meaning: "A policy was set that deletes records sooner.",
    };
    pub const HOLD_RELEASED: BuiltIn = BuiltIn {
        name: "hold-released",
        severity: Severity::Medium,
        meaning: "A hold was released, so the records under it may be deleted.",
    };
    pub const ERASURE_REQUESTED: BuiltIn = BuiltIn {
        name: "erasure-requested",
        severity: Severity::Medium,
        meaning: "The erasure of a person's records was requested.",
    };
    pub const RULES_WEAKENED: BuiltIn = BuiltIn {
        name: "rules-weakened",
        severity: Severity::Medium,
        meaning: "New rules may let pass, or keep quiet about, what the earlier ones did not.",
    };
    pub const NEW_ADMINISTRATOR: BuiltIn = BuiltIn {
        name: "new-administrator",
        severity: Severity::Medium,
        meaning: "A person, a group or a token has gained the role admin.",
    };
    pub const ALL: [BuiltIn; 10] = [
        BuiltIn::AGENT_UNRECORDED,
        BuiltIn::NEW_MCP_SERVER,
        BuiltIn::RAN_AGAINST_RULE,
        BuiltIn::REPORTS_MISSED,
        BuiltIn::GATEWAY_STOPPED,
        BuiltIn::RETENTION_SHORTENED,
        BuiltIn::HOLD_RELEASED,
        BuiltIn::ERASURE_REQUESTED,
        BuiltIn::RULES_WEAKENED,
        BuiltIn::NEW_ADMINISTRATOR,
    ];
}
