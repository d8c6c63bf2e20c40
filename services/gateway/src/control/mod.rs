//! How commands reach the gateway: one line of JSON each way on its socket. After `Mcp`, `Wrap`,
//! `WrappedServer`, `Desk` and `Announcements`, the connection stays open.

mod desk;
mod shim;
pub(crate) mod socket;
mod vault;

use countersign_clock::Clock;
use countersign_record::Id;
pub(crate) use desk::DeskRequest;
pub use desk::{Announcements, Desk};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use shim::relay_mcp;
use socket::{Claim, Connection};
pub use vault::{release_key, remove_vault, reset_vault, retire_key, unlock_with_key};

use crate::{
    ContractListing, Credential, CredentialListing, Error, GrantListing, Passphrase, ServerSecret,
    StandingTerms, VaultKey, WaitingRequest,
    account::Account,
    capture,
    checkup::Checkup,
    home::Home,
    hook,
    journal::{self, Backlog, Journal},
    link::LinkStatus,
    wrap,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Mcp,
    Desk { passphrase: Passphrase },
    Announcements,
    Host,
    Status,
    Examine,
    Join { passphrase: Passphrase },
    Programs,
    Approvals,
    Approve { id: Id, passphrase: Passphrase },
    Deny { id: Id, passphrase: Passphrase },
    Unlock { passphrase: Passphrase },
    Grants { passphrase: Passphrase, request: GrantRequest },
    Lock,
    ReleaseKey { passphrase: Passphrase },
    RetireKey { passphrase: Passphrase },
    UnlockWithKey { key: VaultKey },
    ResetVault { passphrase: Passphrase },
    Vouch { token: Id },
    Revise { passphrase: Passphrase, edit: Option<Edit> },
    Capture(capture::Request),
    Wrap(wrap::Terms),
    WrappedServer { ticket: Id },
    Hook(hook::Report),
}

/// A change to the vault.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    SetCredential { name: String, credential: Credential },
    SetServerSecret { name: String, secret: ServerSecret },
    RemoveCredential { name: String },
    SetContract { text: String },
    RemoveContract { name: String },
}

/// What to do about approvals that cover calls yet to come.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantRequest {
    List,
    Allow(StandingTerms),
    Revoke(Id),
}

/// What one of the account's sessions runs.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunningProgram {
    pub program: String,
    pub executable: String,
    pub script: Option<String>,
}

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

impl HostStatus {
    pub(crate) fn read(home: &Home) -> Result<HostStatus, Error> {
        let enrollment = home.enrollment()?;
        Ok(HostStatus {
            host: enrollment.host_name,
            host_id: enrollment.host,
            tenant: enrollment.tenant_name,
            server: enrollment.server,
            backlog: journal::backlog(home)?,
        })
    }
}

/// What a vault holds, without its secrets.
#[derive(Serialize, Deserialize)]
pub struct Inventory {
    pub credentials: Vec<CredentialListing>,
    pub contracts: Vec<ContractListing>,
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
    pub captures: Vec<capture::Listing>,
    pub waiting_for_second_person: usize,
    /// Those in force on this host.
    pub blocks: usize,
    /// Every call is refused.
    pub blocked: bool,
    pub link: LinkStatus,
}

/// The gateway's word to the server on which account holds a sign-in.
#[derive(Serialize, Deserialize)]
pub struct Voucher {
    pub host: Id,
    pub account: String,
    pub signature: String,
}

pub async fn vouch(home: &Home, token: Id) -> Result<Voucher, Error> {
    ask(home, Request::Vouch { token }).await
}

pub async fn status(home: &Home) -> Result<GatewayStatus, Error> {
    ask(home, Request::Status).await
}

pub async fn examine(home: &Home) -> Result<Checkup, Error> {
    ask(home, Request::Examine).await
}

pub async fn host(home: &Home) -> Result<HostStatus, Error> {
    if home.is_system() { ask(home, Request::Host).await } else { HostStatus::read(home) }
}

/// Makes this account's vault in a system gateway.
pub async fn join(home: &Home, passphrase: Passphrase) -> Result<(), Error> {
    ask(home, Request::Join { passphrase }).await
}

pub async fn programs(home: &Home) -> Result<Vec<RunningProgram>, Error> {
    ask(home, Request::Programs).await
}

pub async fn approvals(home: &Home) -> Result<Vec<WaitingRequest>, Error> {
    ask(home, Request::Approvals).await
}

pub async fn approve(home: &Home, id: Id, passphrase: Passphrase) -> Result<WaitingRequest, Error> {
    ask(home, Request::Approve { id, passphrase }).await
}

/// It takes the passphrase too, since the record names who decided.
pub async fn deny(home: &Home, id: Id, passphrase: Passphrase) -> Result<WaitingRequest, Error> {
    ask(home, Request::Deny { id, passphrase }).await
}

/// Tells which grants are then in force.
pub async fn unlock(home: &Home, passphrase: Passphrase) -> Result<Vec<GrantListing>, Error> {
    ask(home, Request::Unlock { passphrase }).await
}

pub async fn lock(home: &Home) -> Result<(), Error> {
    ask(home, Request::Lock).await
}

/// Applies and records `edit`, if any, through the gateway or, when none runs, in its stead.
pub async fn revise(
    home: &Home,
    passphrase: Passphrase,
    edit: Option<Edit>,
    clock: Clock,
) -> Result<Inventory, Error> {
    match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => gateway.ask(&Request::Revise { passphrase, edit }).await,
        Claim::Held(_lock) => stand_in(home, clock)?.revise(passphrase, edit).await,
    }
}

/// Tells of the grants that `request` is about. Like [`revise`], it needs no running gateway.
pub async fn grants(
    home: &Home,
    passphrase: Passphrase,
    request: GrantRequest,
    clock: Clock,
) -> Result<Vec<GrantListing>, Error> {
    match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => gateway.ask(&Request::Grants { passphrase, request }).await,
        Claim::Held(_lock) => stand_in(home, clock)?.grants(passphrase, request).await,
    }
}

async fn reach_vault(home: &Home, clock: &Clock) -> Result<Claim, Error> {
    if home.is_system() {
        return Connection::open(home).await.map(Claim::Running);
    }
    home.enrollment()?;
    socket::claim(home, clock).await
}

fn stand_in(home: &Home, clock: Clock) -> Result<Account, Error> {
    let journal = Journal::open(home, &home.enrollment()?, clock.clone())?;
    Account::load(home, rustix::process::geteuid().as_raw(), journal, clock)
}

pub(crate) async fn ask<T: DeserializeOwned>(home: &Home, request: Request) -> Result<T, Error> {
    Connection::open(home).await?.ask(&request).await
}
