//! The forensic view of actions and sessions, which only investigators see.

use countersign_record::{Id, Time, schema::Action};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ActionId, ActionView, ActorView, AttemptView, AuthorizationView, Client, ResultView};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ForensicAction {
    #[schema(value_type = String)]
    pub id: ActionId,
    pub occurred_at: Time,
    pub received_at: Time,
    pub sentence: String,
    pub actor: ForensicActor,
    pub authorization: ForensicAuthorization,
    pub action: ForensicAttempt,
    pub result: ResultView,
    /// Absent, with all that is forensic, from a list's item whose record is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integrity: Option<Integrity>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ForensicActor {
    #[serde(flatten)]
    pub operational: ActorView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_authority: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ForensicAuthorization {
    #[serde(flatten)]
    pub operational: AuthorizationView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ForensicAttempt {
    #[serde(flatten)]
    pub operational: AttemptView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<Id>,
    /// For a request through the broker: the reported call that was running a command then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_call_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ForensicSession {
    pub id: Id,
    pub started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    pub received_at: Time,
    pub sentence: String,
    pub actor: Process,
    pub transport: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    /// Absent, with all that is forensic, from a list's item whose record is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integrity: Option<Integrity>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Process {
    #[serde(flatten)]
    pub operational: ActorView,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launched_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_authority: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_signing_authority: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Integrity {
    pub chain: Id,
    pub sequence: u64,
    /// The link before this record's, and its own. Absent just after a range that a restore lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_event_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_digest: Option<String>,
    pub record_digest: String,
    pub sealed_record: String,
    /// Left out of lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

/// Linking `following_records` on from `event_digest` gives the head in `leaf`.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Proof {
    pub following_records: Vec<String>,
    pub leaf: String,
    pub leaf_index: u64,
    pub inclusion: Vec<String>,
    pub checkpoint: String,
}

impl From<ForensicAction> for ActionView {
    fn from(forensic: ForensicAction) -> ActionView {
        ActionView {
            id: forensic.id,
            occurred_at: forensic.occurred_at,
            received_at: forensic.received_at,
            sentence: forensic.sentence,
            actor: forensic.actor.operational,
            authorization: forensic.authorization.operational,
            action: forensic.action.operational,
            result: forensic.result,
        }
    }
}

impl ForensicAttempt {
    /// `recorded` is absent if the record is damaged.
    pub fn new(operational: AttemptView, recorded: Option<&Action>) -> ForensicAttempt {
        ForensicAttempt {
            operational,
            contract_digest: recorded.and_then(|action| action.contract_digest.as_ref()).map(hex::encode),
            request_digest: recorded.and_then(|action| action.request_digest.as_ref()).map(hex::encode),
            target_digest: recorded.and_then(|action| action.target_digest.as_ref()).map(hex::encode),
            correlation_id: recorded.and_then(|action| Id::from_slice(action.correlation_id())),
            parent_call_id: recorded.and_then(|action| Id::from_slice(action.parent_call_id())),
            retries: recorded.and_then(|action| action.retries),
            request_bytes: recorded.map(|action| action.request_bytes),
        }
    }
}
