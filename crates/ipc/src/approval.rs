//! Requests that wait for a person, and approvals that cover calls yet to come.

use countersign_contract::Values;
use countersign_record::{Id, Period, Time};
use serde::{Deserialize, Serialize};

/// A request as its approver sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct WaitingRequest {
    pub id: Id,
    pub kind: String,
    pub requested_at: Time,
    pub session: Id,
    pub program: String,
    pub pid: u32,
    pub executable: String,
    pub signer: Option<String>,
    pub script: Option<String>,
    pub script_signer: Option<String>,
    pub parent: Option<String>,
    pub parent_signer: Option<String>,
    pub action: String,
    pub summary: String,
    pub operation: String,
    pub effect: String,
    pub credentials: Vec<String>,
    pub destination: String,
    pub port: u32,
    /// An approval of the broker's request covers others of its effect, whatever their operation.
    pub brokered: bool,
    /// Those of the call that asked first. They are never recorded.
    pub values: Values,
}

/// What a notification may say of a request. Desktops keep notifications, so it has no values.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub program: String,
    pub action: String,
}

impl WaitingRequest {
    pub fn announcement(&self) -> Announcement {
        Announcement { program: self.program.clone(), action: self.action.clone() }
    }
}

/// What to do about approvals that cover calls yet to come.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantRequest {
    List,
    Allow(StandingTerms),
    Revoke(Id),
}

/// What `allow` asks for.
#[derive(Serialize, Deserialize)]
pub struct StandingTerms {
    pub program: Program,
    pub period: Period,
    /// Empty for all that are installed.
    pub contracts: Vec<String>,
    /// Empty for `read` and `write`, or for any effect of contracts that are named.
    pub effects: Vec<String>,
}

/// A program is its bytes, wherever they lie.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub executable: ProgramFile,
    /// Present when the executable is an interpreter.
    pub script: Option<ProgramFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ProgramFile {
    pub path: String,
    #[serde(with = "hex")]
    pub digest: [u8; 32],
}

/// A grant as `grants` shows it.
#[derive(Serialize, Deserialize)]
pub struct GrantListing {
    pub id: Id,
    pub kind: String,
    pub program: String,
    /// The process that holds a session's grant.
    pub pid: Option<u32>,
    /// The files that hold a standing grant.
    pub files: Option<Program>,
    pub contracts: Vec<String>,
    pub effects: Vec<String>,
    pub approver: String,
    pub given_at: Time,
    pub lapses_at: Time,
}
