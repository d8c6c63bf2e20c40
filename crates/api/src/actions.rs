//! The operational view of actions. Its types have no field for anything forensic.

use std::{fmt, str::FromStr};

use countersign_record::{
    Id, Signals, Time, Word,
    schema::{Action, Assurance, Authority, Category, Outcome, Step, recorded_field::Value},
    sentence,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use crate::ActorView;

/// An attempt's chain and first record, written `CHAIN.SEQUENCE`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ActionId {
    pub chain: Id,
    pub sequence: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ActionView {
    #[schema(value_type = String)]
    pub id: ActionId,
    pub occurred_at: Time,
    pub received_at: Time,
    pub sentence: String,
    pub actor: ActorView,
    pub authorization: AuthorizationView,
    pub action: AttemptView,
    pub result: ResultView,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuthorizationView {
    pub mode: String,
    pub decision: String,
    /// When the agent's client asks its user, by its own word: `ask`, `accept_edits`, `plan`, `auto`, `dont_ask` or `bypass`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<String>,
    /// The version of the rules that it was judged under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_version: Option<u32>,
    /// The rules that it matched, the strictest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<String>>,
}

impl AuthorizationView {
    pub fn of(authority: &Authority) -> AuthorizationView {
        AuthorizationView {
            mode: authority.mode().word().into(),
            decision: authority.decision().word().into(),
            rules_version: authority.rules_version,
            rules: authority.rules_version.map(|_| authority.rules.clone()),
            permission_mode: authority.permission_mode.map(|_| authority.permission_mode().word().into()),
        }
    }
}

/// One thing that an action does.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub operation: String,
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    pub signals: Vec<String>,
}

fn signal_words(numbers: &[i32]) -> Vec<String> {
    Signals::from_numbers(numbers).iter().map(|signal| signal.word().into()).collect()
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    pub name: String,
    pub effect: String,
    pub assurance: String,
    pub channel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u32>,
    pub operation: String,
    /// For a request through the broker: its method, and the template of its route if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// A repository, a cluster's context, a cloud profile, an infrastructure workspace or an MCP server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Those of all its steps.
    #[serde(default)]
    pub signals: Vec<String>,
    /// In order. The action's own operation, effect, destination and resource are those of the gravest.
    #[serde(default)]
    pub steps: Vec<StepView>,
    /// How many lighter steps the record had no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps_dropped: Option<u32>,
    /// For a reported action: whether its report waited in the spool, which makes its process only a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_host_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_ref: Option<String>,
    pub accepted_fields: Vec<String>,
    pub call_id: Id,
    pub attempt: u32,
    pub max_attempts: u32,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ResultView {
    pub category: String,
    pub uncertain: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination_request_id: Option<String>,
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    #[schema(value_type = Object, required = false)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

impl ActionView {
    /// An outcome with no category is that of an attempt which is still running.
    pub fn new(
        id: ActionId,
        [occurred_at, received_at]: [Time; 2],
        actor: ActorView,
        authority: &Authority,
        action: Action,
        outcome: Outcome,
    ) -> ActionView {
        let outcome = Some(outcome).filter(|outcome| outcome.category() != Category::Unspecified);
        ActionView {
            id,
            occurred_at,
            received_at,
            sentence: sentence::action(&actor.in_a_sentence(), authority, &action, outcome.as_ref()),
            actor,
            authorization: AuthorizationView::of(authority),
            action: AttemptView::of(action),
            result: outcome.map_or_else(ResultView::running, ResultView::of),
        }
    }
}

impl AttemptView {
    pub fn of(action: Action) -> AttemptView {
        let step = |step: Step| StepView {
            effect: step.effect().word().into(),
            signals: signal_words(&step.signals),
            operation: step.operation,
            destination: step.destination,
            resource: step.resource,
        };
        AttemptView {
            steps: action.listed_steps().into_iter().map(step).collect(),
            steps_dropped: Some(action.steps_dropped).filter(|count| *count > 0),
            signals: signal_words(&action.signals),
            delayed: (action.assurance() == Assurance::Reported).then_some(action.delayed),
            effect: action.effect().word().into(),
            assurance: action.assurance().word().into(),
            channel: action.channel().word().into(),
            name: action.name,
            destination: action.destination,
            port: action.port,
            operation: action.operation,
            route: action.route,
            resource: action.resource,
            ssh_host_key: action.ssh_host_key,
            remote_account: action.remote_account,
            credential_ref: action.credential,
            accepted_fields: action.accepted_fields,
            call_id: Id::from_slice(&action.call_id).unwrap_or_default(),
            attempt: action.attempt,
            max_attempts: action.max_attempts,
        }
    }
}

impl ResultView {
    pub fn running() -> ResultView {
        ResultView { category: "running".into(), ..ResultView::default() }
    }

    pub fn of(outcome: Outcome) -> ResultView {
        let json = |value| match value {
            Value::Text(text) => text.into(),
            Value::Integer(number) => number.into(),
            Value::Flag(flag) => flag.into(),
        };
        ResultView {
            category: outcome.category().word().into(),
            uncertain: outcome.uncertain,
            cause: outcome.cause.map(|_| outcome.cause().word().into()),
            status_code: outcome.status_code,
            exit_code: outcome.exit_code,
            duration_ms: (outcome.category() != Category::Interrupted).then_some(outcome.duration_ms),
            destination_request_id: outcome.destination_request_id,
            fields: outcome
                .fields
                .into_iter()
                .filter_map(|field| Some((field.name, json(field.value?))))
                .collect(),
        }
    }
}

impl fmt::Display for ActionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.chain, self.sequence)
    }
}

impl FromStr for ActionId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ActionId, Self::Err> {
        let parse = |(chain, sequence): (&str, &str)| {
            Some(ActionId { chain: chain.parse().ok()?, sequence: sequence.parse().ok()? })
        };
        text.trim().split_once('.').and_then(parse).ok_or("an action's id is CHAIN.SEQUENCE")
    }
}

impl Serialize for ActionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ActionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ActionId, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
