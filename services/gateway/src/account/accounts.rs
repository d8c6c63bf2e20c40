//! Whom a gateway serves: the account that runs it or, under an account of its own, every other.

use std::{collections::HashMap, sync::Arc};

use countersign_clock::Clock;
use countersign_ipc::{home::Home, vault::Passphrase};
use countersign_platform::{Error, process};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::Account;
use crate::{journal::Journal, vault::Vault};

const MAX_ACCOUNTS: usize = 256;
/// Well under the gateway's own limit, so that no user of a system gateway can shut out the others.
const MAX_CONNECTIONS_PER_USER: usize = 100;

pub(crate) struct Accounts {
    pub is_system: bool,
    own_uid: u32,
    by_uid: Mutex<HashMap<u32, Arc<Account>>>,
    connections: parking_lot::Mutex<HashMap<u32, Arc<Semaphore>>>,
    home: Home,
    journal: Journal,
    clock: Clock,
}

impl Accounts {
    /// Reads every vault that it will serve.
    pub(crate) fn load(
        home: &Home,
        is_system: bool,
        is_job: bool,
        journal: &Journal,
        clock: &Clock,
    ) -> Result<Accounts, Error> {
        let own_uid = process::own_uid();
        let load = |uid| {
            Account::load(home, uid, journal.clone(), clock.clone()).map(|account| (uid, Arc::new(account)))
        };
        let by_uid = if is_system {
            // One user's damaged vault must not stop the others.
            let warn = |error: &Error| tracing::error!("{error}");
            let others = Vault::owners(home)?.into_iter().filter(|uid| *uid != own_uid || own_uid == 0);
            others.filter_map(|uid| load(uid).inspect_err(warn).ok()).collect()
        } else if is_job {
            let account = Account::new(own_uid, Vault::sealed_for_good(), journal.clone(), clock.clone());
            HashMap::from([(own_uid, Arc::new(account))])
        } else {
            // Hooks need no vault, so there may be none yet.
            Vault::owners(home)?
                .into_iter()
                .filter(|uid| *uid == own_uid)
                .map(load)
                .collect::<Result<_, _>>()?
        };
        Ok(Accounts {
            is_system,
            own_uid,
            by_uid: Mutex::new(by_uid),
            connections: Default::default(),
            home: home.clone(),
            journal: journal.clone(),
            clock: clock.clone(),
        })
    }

    pub(crate) async fn get(&self, uid: u32) -> Result<Arc<Account>, Error> {
        self.require_served(uid)?;
        let account = self.by_uid.lock().await.get(&uid).filter(|account| account.has_vault()).cloned();
        account.ok_or_else(|| Error::refused("you have no vault yet; `countersign unlock` makes one"))
    }

    /// One vault that stays locked must not stop the others.
    pub(crate) async fn open_kept_vaults(&self) {
        for account in self.by_uid.lock().await.values().filter(|_| self.is_system) {
            if let Err(error) = account.open_if_kept().await {
                tracing::warn!(account = account.name, "the vault stays locked: {error}");
            }
        }
    }

    /// Recording what an account's agents do needs no vault.
    pub(crate) async fn for_recording(&self, uid: u32) -> Result<Arc<Account>, Error> {
        self.require_served(uid)?;
        let mut by_uid = self.by_uid.lock().await;
        if by_uid.len() >= MAX_ACCOUNTS && !by_uid.contains_key(&uid) {
            return Err(Error::refused(format!("a gateway serves {MAX_ACCOUNTS} accounts at most")));
        }
        let new = || Arc::new(Account::without_vault(uid, self.journal.clone(), self.clock.clone()));
        Ok(by_uid.entry(uid).or_insert_with(new).clone())
    }

    /// Makes a user's vault, and unlocks it.
    pub(crate) async fn join(&self, uid: u32, passphrase: Passphrase) -> Result<(), Error> {
        let account = self.for_recording(uid).await?;
        account.create_vault(&self.home, passphrase.clone()).await?;
        account.unlock(passphrase).await
    }

    /// A connection's share of the gateway, for as long as it is held.
    pub(crate) fn admit(&self, uid: u32) -> Result<OwnedSemaphorePermit, Error> {
        let limit = if self.is_system { MAX_CONNECTIONS_PER_USER } else { Semaphore::MAX_PERMITS };
        let mut connections = self.connections.lock();
        connections.retain(|_, share| share.available_permits() < limit);
        let share = connections.entry(uid).or_insert_with(|| Arc::new(Semaphore::new(limit)));
        share.clone().try_acquire_owned().map_err(|_| {
            Error::refused(format!("your account has {limit} connections to the gateway; stop some agents"))
        })
    }

    /// A session belongs to one account, so no user may speak for another's process.
    pub(crate) fn require_owner(&self, uid: u32, pid: u32) -> Result<(), Error> {
        if !self.is_system || countersign_identity::owner(pid) == Some(uid) {
            return Ok(());
        }
        Err(Error::refused(
            "the agent runs under another account than its `countersign mcp`; use one for both",
        ))
    }

    fn require_served(&self, uid: u32) -> Result<(), Error> {
        match (self.is_system, uid == self.own_uid) {
            // On macOS the gateway runs as root, whose agents are recorded too.
            (true, true) if uid == 0 => Ok(()),
            (true, true) => Err(Error::refused("this is the gateway's own account; run this as a user")),
            (false, false) => {
                Err(Error::refused("this gateway serves another account; run this as the one that enrolled"))
            }
            _ => Ok(()),
        }
    }
}
