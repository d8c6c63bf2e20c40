//! What the gateway tells of itself.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};

use crate::capture::CaptureListing;

/// What the state folder tells, whether or not a gateway runs.
#[derive(Serialize, Deserialize)]
pub struct HostStatus {
    pub host: String,
    pub host_id: Id,
    pub tenant: String,
    pub server: String,
    #[serde(flatten)]
    pub backlog: Backlog,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Backlog {
    /// Ever written, pruned ones included.
    pub records: u64,
    /// Not yet acknowledged by the server.
    pub unshipped: u64,
}

/// What only a running gateway knows, as far as it concerns the account that asks.
#[derive(Serialize, Deserialize)]
pub struct GatewayStatus {
    pub pid: u32,
    pub own_account: bool,
    pub has_vault: bool,
    pub locked: bool,
    pub sessions: usize,
    pub waiting_approvals: usize,
    pub captures: Vec<CaptureListing>,
    pub waiting_for_second_person: usize,
    /// Those in force on this host.
    pub blocks: usize,
    /// Every call is refused.
    pub blocked: bool,
    /// The account's calls that a rule or a block has lately stopped, newest first.
    #[serde(default)]
    pub stopped: Vec<StoppedCall>,
    pub link: LinkStatus,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoppedCall {
    pub at: Time,
    /// The tool's name.
    pub action: String,
    /// What the agent was told.
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkStatus {
    pub connected: bool,
    /// Why not.
    pub problem: Option<String>,
    /// The server's log contradicts what this gateway has verified.
    pub alarm: Option<String>,
    pub checkpoint_size: Option<u64>,
    /// The last record that the server has committed, as of this run.
    pub acknowledged: Option<u64>,
}

/// What one of the account's sessions runs.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunningProgram {
    pub program: String,
    pub executable: String,
    pub script: Option<String>,
}

/// The gateway's word to the server on which account holds a sign-in.
#[derive(Serialize, Deserialize)]
pub struct Voucher {
    pub host: Id,
    pub account: String,
    pub signature: String,
}

#[derive(Serialize, Deserialize)]
pub struct Checkup {
    pub checks: Vec<Check>,
    pub has_reached_server: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: State,
    /// What was found and, if something is wrong, the fix.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    /// Another check's fault is in its way, or it does not apply.
    Skipped,
    Warning,
    Fault,
}

impl Check {
    pub fn new(name: &str, state: State, message: impl ToString) -> Check {
        Check { name: name.into(), state, message: message.to_string() }
    }
}
