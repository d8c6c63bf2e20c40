//! What a connection may ask.

use countersign_contract::Values;
use countersign_record::Id;
use serde::{Deserialize, Serialize};

use crate::{
    approval::GrantRequest,
    capture::CaptureRequest,
    hook::Message,
    vault::{Edit, Passphrase, VaultKey},
    wrap::WrapRequest,
};

/// The first line of a connection. After `Mcp`, `Wrap`, `WrappedServer`, `Approver` and `Announcements`, the
/// connection stays open.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Mcp,
    #[serde(rename = "desk")]
    Approver {
        passphrase: Passphrase,
    },
    Announcements,
    Host,
    Status,
    Examine,
    /// Has the gateway take its inventory soon, because an agent's settings have changed.
    SettingsChanged,
    Join {
        passphrase: Passphrase,
    },
    Programs,
    Approvals,
    Approve {
        id: Id,
        passphrase: Passphrase,
    },
    Deny {
        id: Id,
        passphrase: Passphrase,
    },
    Unlock {
        passphrase: Passphrase,
    },
    Grants {
        passphrase: Passphrase,
        request: GrantRequest,
    },
    Lock,
    ReleaseKey {
        passphrase: Passphrase,
    },
    RetireKey {
        passphrase: Passphrase,
    },
    UnlockWithKey {
        key: VaultKey,
    },
    ResetVault {
        passphrase: Passphrase,
    },
    Vouch {
        token: Id,
    },
    Revise {
        passphrase: Passphrase,
        edit: Option<Edit>,
    },
    /// Unlocks the vault, and has a system gateway keep its key.
    KeepOpen {
        passphrase: Passphrase,
    },
    /// The way through the broker, for the process that asks or for the agent that started it.
    Broker {
        is_for_agent: bool,
    },
    Capture(CaptureRequest),
    Wrap(WrapRequest),
    WrappedServer {
        ticket: Id,
    },
    /// It is answered once the report is in the journal.
    Hook(Box<Message>),
    /// What the blocks and rules say of the call that this report would start. It records nothing.
    Judge(Box<Message>),
    /// Asks whomever a rule names about that call, and records the report with their answer.
    Ask {
        message: Box<Message>,
        /// What the person is shown. It is the agent's text, and is never recorded.
        values: Values,
    },
}

/// The later lines of an approver's connection.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApproverRequest {
    Grants,
    Waiting,
    Card { id: Id },
    Approve { id: Id },
    Deny { id: Id },
}
