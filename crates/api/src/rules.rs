//! Rules and published contracts.

use std::collections::BTreeMap;

use countersign_record::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::LaggingHost;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct RulesVersion {
    /// Zero if no rules have been published.
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Each as it can be published again, with its `sentence`. The list of versions leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub rules: Option<Vec<Map<String, Value>>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RulesInForce {
    #[serde(flatten)]
    pub version: RulesVersion,
    /// How many hosts may still ship records.
    pub hosts: i64,
    /// How many of them enforce rules, and have not acknowledged this version.
    pub unacknowledged: i64,
    /// How many of them have no gateway that is known to enforce rules.
    pub too_old: i64,
    /// The first 100 of both kinds, for the roles that may see the fleet.
    pub unacknowledged_hosts: Vec<LaggingHost>,
    /// The calls that no rule or block can stop.
    pub not_stopped: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RuleMatches {
    pub since: Time,
    /// How many attempts the rules were tried on.
    pub attempts: u64,
    /// By the rules' names.
    pub matches: BTreeMap<String, u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum PublishedOrTried {
    Published(RulesInForce),
    Tried(RuleMatches),
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PublishedContract {
    pub name: String,
    pub version: u32,
    /// Absent, like the text, once it is withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A host that has one of them is offered it. With none, every host is.
    pub host_labels: Vec<String>,
    pub published_at: Time,
    pub published_by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
