//! The ways into a vault other than its passphrase: the keyring's key, and starting again.

use std::path::PathBuf;

use countersign_clock::Clock;
use countersign_ipc::{
    Request,
    home::Home,
    vault::{Passphrase, VaultKey},
};
use countersign_platform::{Error, process};

use super::{lock::Claim, reach_vault, stand_in};
use crate::{account, journal::Journal, vault::Vault};

pub async fn has_vault(home: &Home) -> Result<bool, Error> {
    if home.is_system() {
        return Ok(countersign_ipc::client::status(home).await?.has_vault);
    }
    home.enrollment()?;
    Ok(Vault::owners(home)?.contains(&process::own_uid()))
}

/// A gateway that runs unlocks it too.
pub async fn create_vault(home: &Home, passphrase: Passphrase, clock: Clock) -> Result<(), Error> {
    match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => gateway.ask(&Request::Join { passphrase }).await,
        Claim::Held(_lock) => {
            let journal = Journal::open(home, &home.enrollment()?, clock.clone())?;
            account::Account::without_vault(process::own_uid(), journal, clock)
                .create_vault(home, passphrase)
                .await
        }
    }
}

pub async fn release_key(home: &Home, passphrase: Passphrase, clock: Clock) -> Result<VaultKey, Error> {
    match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => gateway.ask(&Request::ReleaseKey { passphrase }).await,
        Claim::Held(_lock) => stand_in(home, clock)?.release_key(passphrase).await,
    }
}

/// After this, no key that was released opens the vault.
pub async fn retire_key(home: &Home, passphrase: Passphrase, clock: Clock) -> Result<(), Error> {
    match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => gateway.ask(&Request::RetireKey { passphrase }).await,
        Claim::Held(_lock) => stand_in(home, clock)?.retire_key(passphrase).await,
    }
}

/// Replaces this account's vault, even a damaged one, with an empty one. Tells where the old file went.
pub async fn reset_vault(
    home: &Home,
    passphrase: Passphrase,
    clock: Clock,
) -> Result<Option<PathBuf>, Error> {
    let _lock = match reach_vault(home, &clock).await? {
        Claim::Running(mut gateway) => return gateway.ask(&Request::ResetVault { passphrase }).await,
        Claim::Held(lock) => lock,
    };
    let uid = process::own_uid();
    let owners = Vault::owners(home)?;
    if !owners.is_empty() && !owners.contains(&uid) {
        return Err(Error::refused(
            "this folder has only other accounts' vaults; run this as the one that enrolled, or give --uid",
        ));
    }
    let journal = Journal::open(home, &home.enrollment()?, clock)?;
    let old = account::set_aside(home, uid, &journal).await?;
    Vault::write_empty(home, uid, &passphrase, journal.vault_serial(uid).await?).map(|_| old)
}

/// For the administrator of a system gateway, whose user can then join again.
pub async fn remove_vault(home: &Home, uid: u32, clock: Clock) -> Result<Option<PathBuf>, Error> {
    let enrollment = home.enrollment()?;
    let Claim::Held(_lock) = reach_vault(home, &clock).await? else {
        return Err(Error::refused("the gateway holds that vault in memory; stop it first"));
    };
    if uid == process::own_uid() {
        return Err(Error::usage("that is your own uid; leave out --uid"));
    }
    if !Vault::owners(home)?.contains(&uid) {
        return Err(Error::refused("that uid has no vault here; `id -u NAME` gives an account's"));
    }
    account::set_aside(home, uid, &Journal::open(home, &enrollment, clock)?).await
}
