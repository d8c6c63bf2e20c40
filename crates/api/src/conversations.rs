//! An agent's conversations, as far as its actions show them.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ActorView;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Conversation {
    /// `GET /v1/actions?conversation=ID` lists its actions.
    pub id: Id,
    /// The times of its first and its last action.
    pub started_at: Time,
    pub last_action_at: Time,
    pub sentence: String,
    pub actor: ActorView,
    pub actions: u64,
    pub destructive: u64,
    pub denied: u64,
}
