//! What a hook tells the gateway of an agent's own tool call. But for the steps' targets, it holds no content.

use countersign_classify::{Action, Step};
use countersign_identity::Claim;
use countersign_record::{Id, Time, schema::PermissionMode};
use serde::{Deserialize, Serialize};

use crate::restrictions::Judgement;

/// What a hook sends on the socket or, with no target, leaves in the spool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub report: Report,
    /// The agent's process, for when the hook has gone and the kernel can no longer tell.
    pub agent: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Two hooks that hear of one event give it the same id, so that the gateway records it once.
    pub id: Id,
    /// By the hook's clock.
    pub at: Time,
    /// The name of an agent client, such as `codex`.
    pub client: String,
    /// Made by [`conversation_key`](countersign_proof::conversation_key) from the client's own id.
    pub conversation: Option<Id>,
    pub event: Event,
    /// The results of earlier calls, by their keys, for which the client fires no event. They come before `event`,
    /// and one whose call is not open means nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub late_results: Vec<(Id, CallResult)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Opened,
    Started(Call),
    Finished {
        call: Call,
        result: CallResult,
    },
    /// The agent has stopped to wait for its user. It will tell no result of the calls that are still open.
    TurnEnded,
    Closed,
    /// The report is sent for its late results alone.
    Nothing,
    /// So many of the client's events could not be read or kept.
    Missed(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Pairs a finish with its start, and is never recorded. It is a digest of the client's id for the call or,
    /// where the client gives none, of the call itself. Then a finish goes with the latest start of that key.
    pub key: Id,
    pub tool: String,
    pub is_subagent: bool,
    pub permission_mode: Option<PermissionMode>,
    /// Made from its steps by [`countersign_classify::action`].
    pub action: Action,
    /// The tool's own name, if its MCP server may be the gateway, which records such a call itself.
    pub gateway_tool: Option<String>,
    /// For a start, what the hook went by when it answered the client.
    #[serde(default)]
    pub judgement: Judgement,
    /// The judgement demands a person's word, and the client was told to ask for it.
    #[serde(default)]
    pub is_left_to_client: bool,
}

impl Call {
    /// One of which nothing else is known.
    pub fn new(tool: &str, steps: Vec<Step>) -> Call {
        Call {
            key: Id::default(),
            tool: tool.into(),
            is_subagent: false,
            permission_mode: None,
            action: countersign_classify::action(steps),
            gateway_tool: None,
            judgement: Judgement::default(),
            is_left_to_client: false,
        }
    }
}

/// The gateway's answer to `Request::Ask`, which it has recorded.
#[derive(Clone, Serialize, Deserialize)]
pub enum Decided {
    Approved,
    /// Each has what the agent is told.
    Denied(String),
    NotYet(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub ending: Ending,
    pub duration_ms: Option<u32>,
    pub exit_code: Option<u32>,
}

/// What the client said of a call's end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Returned,
    Failed,
    TimedOut,
    /// The tool returned while its command went on.
    InBackground,
    /// The person or the client refused it, so it did not run.
    Denied,
    /// It was cancelled, or its end was never told.
    Untold,
}
