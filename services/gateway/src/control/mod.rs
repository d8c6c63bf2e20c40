//! What a command can ask of the gateway. The functions defined here work with no gateway running too: the
//! command then takes the state folder's lock, and does the work itself.

pub(crate) mod lock;
mod vault;

use countersign_clock::Clock;
use countersign_ipc::{
    Connection, Request,
    approval::{GrantListing, GrantRequest},
    home::Home,
    status::HostStatus,
    vault::{Edit, Inventory, Passphrase},
};
use countersign_platform::{Error, process};
use lock::Claim;

use crate::{
    account::Account,
    journal::{self, Journal},
};

use countersign_ipc::client::ask;
pub use vault::{create_vault, has_vault, release_key, remove_vault, reset_vault, retire_key};

pub async fn host(home: &Home) -> Result<HostStatus, Error> {
    if home.is_system() { ask(home, Request::Host).await } else { read_host(home) }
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
    lock::claim(home, clock).await
}

fn stand_in(home: &Home, clock: Clock) -> Result<Account, Error> {
    let journal = Journal::open(home, &home.enrollment()?, clock.clone())?;
    Account::load(home, process::own_uid(), journal, clock)
}

pub(crate) fn read_host(home: &Home) -> Result<HostStatus, Error> {
    let enrollment = home.enrollment()?;
    Ok(HostStatus {
        host: enrollment.host_name,
        host_id: enrollment.host,
        tenant: enrollment.tenant_name,
        server: enrollment.server,
        backlog: journal::backlog(home)?,
    })
}
