//! One local user's side of the gateway: their vault, what it unlocks, and their approvals.

mod accounts;
mod keyring;
mod per_account;
mod provision;
mod reset;
mod saving;
mod server_secrets;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use countersign_clock::Clock;
use countersign_contract::Contract;
use countersign_ipc::{
    approval::{GrantListing, GrantRequest, StandingTerms},
    home::Home,
    vault::{Edit, Inventory, Passphrase, ServerSecret, VaultKey},
};
use countersign_platform::Error;
use countersign_record::{
    Id,
    grammar::{LABEL, NAME},
    schema::{Change, Decision, Lifecycle, event::Kind},
};
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::{
    approval::Approvals,
    journal::{Journal, lifecycle},
    vault::{Contents, Credential, Grant, Guesses, Opened, Outline, Vault},
};

pub(crate) use accounts::Accounts;
pub(crate) use per_account::PerAccount;
pub(crate) use reset::set_aside;
pub(crate) use server_secrets::SecretUnavailable;

const MAX_CREDENTIALS: usize = 1000;
const MAX_CONTRACTS: usize = 1000;
const MAX_STANDING: usize = 256;

pub(crate) struct Account {
    pub name: String,
    pub approvals: Approvals,

    pub uid: u32,
    has_vault: AtomicBool,
    /// Held while a passphrase is tried, so that guesses come one at a time.
    vault: Mutex<Vault>,
    guesses: Mutex<Guesses>,
    unlocked: watch::Sender<Arc<UnlockedVault>>,
    was_locked_on_purpose: AtomicBool,
    /// Held while an access token is renewed, since a refresh token may work only once.
    renewing: Mutex<()>,
    resets: watch::Sender<()>,
    journal: Journal,
    clock: Clock,
}

/// What calls may use. Contracts are no secret, so they stay listed after `lock`.
#[derive(Default)]
pub(crate) struct UnlockedVault {
    pub contracts: BTreeMap<String, Arc<Contract>>,
    /// Absent while the vault is locked.
    pub credentials: Option<BTreeMap<String, Credential>>,
    /// Empty while the vault is locked.
    pub server_secrets: BTreeMap<String, ServerSecret>,
    outline: Option<Arc<Outline>>,
    /// With it, a renewed token is saved without the passphrase.
    key: Option<VaultKey>,
}

impl Account {
    pub(crate) fn load(home: &Home, uid: u32, journal: Journal, clock: Clock) -> Result<Account, Error> {
        Vault::load(home, uid).map(|vault| Account::new(uid, vault, journal, clock))
    }

    pub(crate) fn new(uid: u32, vault: Vault, journal: Journal, clock: Clock) -> Account {
        Account {
            name: name_of(uid),
            uid,
            has_vault: AtomicBool::new(true),
            was_locked_on_purpose: AtomicBool::new(false),
            renewing: Mutex::default(),
            resets: watch::Sender::new(()),
            approvals: Approvals::new(journal.clone(), clock.clone()),
            vault: Mutex::new(vault),
            guesses: Mutex::default(),
            unlocked: watch::Sender::default(),

            journal,
            clock,
        }
    }

    /// Its vault is made when it is first needed.
    pub(crate) fn without_vault(uid: u32, journal: Journal, clock: Clock) -> Account {
        Account {
            has_vault: AtomicBool::new(false),
            ..Account::new(uid, Vault::sealed_for_good(), journal, clock)
        }
    }

    pub(crate) fn has_vault(&self) -> bool {
        self.has_vault.load(Ordering::Acquire)
    }

    pub(crate) async fn create_vault(&self, home: &Home, passphrase: Passphrase) -> Result<(), Error> {
        let mut vault = self.vault.lock().await;
        if self.has_vault() {
            return Err(Error::refused(
                "you have a vault already; run `countersign unlock`. If you did not make it, tell your administrator",
            ));
        }
        let (home, uid, serial) = (home.clone(), self.uid, self.journal.vault_serial(self.uid).await?);
        self.record(lifecycle(Change::VaultCreated)).await?;
        let create =
            move || Vault::create_for(&home, uid, &passphrase, serial).and_then(|_| Vault::load(&home, uid));
        *vault = tokio::task::spawn_blocking(create).await.map_err(Error::refused)??;
        self.has_vault.store(true, Ordering::Release);
        Ok(())
    }

    pub(crate) fn unlocked(&self) -> Arc<UnlockedVault> {
        self.unlocked.borrow().clone()
    }

    pub(crate) fn unlocked_changes(&self) -> watch::Receiver<Arc<UnlockedVault>> {
        self.unlocked.subscribe()
    }

    /// What the vault holds, locked or not.
    pub(crate) async fn outline(&self) -> Arc<Outline> {
        match self.unlocked().outline.clone() {
            Some(outline) => outline,
            None => Arc::new(self.vault.lock().await.outline()),
        }
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.unlocked.borrow().credentials.is_none()
    }

    pub(crate) async fn prove(&self, passphrase: Passphrase) -> Result<(), Error> {
        self.open(passphrase).await.map(drop)
    }

    pub(crate) async fn unlock(&self, passphrase: Passphrase) -> Result<(), Error> {
        let (_vault, opened) = self.open(passphrase).await?;
        if self.is_locked() {
            self.record(lifecycle(Change::VaultUnlocked)).await?;
            self.publish(opened.contents, Some(opened.key));
        }
        Ok(())
    }

    /// Takes effect even if it cannot be recorded.
    pub(crate) async fn lock(&self) -> Result<(), Error> {
        let vault = self.vault.lock().await;
        let forgotten = vault.forget_key();
        self.was_locked_on_purpose.store(true, Ordering::Relaxed);
        if self.is_locked() {
            return forgotten;
        }
        let contracts = self.unlocked().contracts.clone();
        self.unlocked.send_replace(Arc::new(UnlockedVault { contracts, ..UnlockedVault::default() }));
        self.record(lifecycle(Change::VaultLocked)).await.and(forgotten)
    }

    /// Applies `edit`, if any, and tells what the vault then holds. The record comes first, so that no
    /// change goes unrecorded.
    pub(crate) async fn revise(
        &self,
        passphrase: Passphrase,
        edit: Option<Edit>,
    ) -> Result<Inventory, Error> {
        let (mut vault, mut opened) = self.open(passphrase).await?;
        let Some(edit) = edit else { return Ok(inventory(&opened.contents)) };
        self.record(apply(edit, &mut opened.contents)?).await?;
        self.save(&mut vault, &mut opened).await?;
        let inventory = inventory(&opened.contents);
        if !self.is_locked() {
            self.publish(opened.contents, Some(opened.key));
        }
        Ok(inventory)
    }

    /// Tells of the grants that the request is about.
    pub(crate) async fn grants(
        &self,
        passphrase: Passphrase,
        request: GrantRequest,
    ) -> Result<Vec<GrantListing>, Error> {
        let (mut vault, mut opened) = self.open(passphrase).await?;
        let grant = match request {
            GrantRequest::List => return Ok(self.approvals.grants()),
            GrantRequest::Allow(terms) => self.allow(&mut vault, &mut opened, terms).await?,
            GrantRequest::Revoke(id) => self.revoke(&mut vault, &mut opened, id).await?,
        };
        Ok(vec![grant.listing()])
    }

    async fn allow(
        &self,
        vault: &mut Vault,
        opened: &mut Opened,
        terms: StandingTerms,
    ) -> Result<Grant, Error> {
        if opened.contents.standing.len() >= MAX_STANDING {
            return Err(Error::refused(format!(
                "a vault holds {MAX_STANDING} standing approvals at most; revoke one"
            )));
        }
        let installed: Vec<_> = contracts(&opened.contents).collect();
        let brokered = Outline::of(&opened.contents).bindings;
        let grant = Grant::standing(terms, &installed, &brokered, &self.name, self.clock.now())?;
        self.journal.append(Kind::Authorization(grant.event(Decision::Approved, &self.name))).await?;
        opened.contents.standing.push(grant.clone());
        self.save(vault, opened).await?;
        self.approvals.adopt(&mut opened.contents.standing).await;
        Ok(grant)
    }

    /// Takes effect even if it can be neither saved nor recorded.
    async fn revoke(&self, vault: &mut Vault, opened: &mut Opened, id: Id) -> Result<Grant, Error> {
        let unknown = || Error::refused("no such approval is in force; see `countersign grants`");
        let grant = self.approvals.revoke(id).ok_or_else(unknown)?;
        if opened.contents.standing.iter().any(|standing| standing.id == id) {
            // If the file cannot be saved, it is from now on an older copy.
            _ = self.journal.note_vault_serial(self.uid, opened.contents.serial.saturating_add(1)).await;
        }
        let saved = self.settle_standing(vault, opened).await;
        self.journal.append(Kind::Authorization(grant.event(Decision::Revoked, &self.name))).await?;
        saved.map(|()| grant)
    }

    /// Puts the vault's standing grants in force, and deletes those that have ended.
    async fn settle_standing(&self, vault: &mut Vault, opened: &mut Opened) -> Result<(), Error> {
        let stored = opened.contents.standing.len();
        self.approvals.adopt(&mut opened.contents.standing).await;
        if opened.contents.standing.len() < stored { self.save(vault, opened).await } else { Ok(()) }
    }

    async fn open(&self, passphrase: Passphrase) -> Result<(MutexGuard<'_, Vault>, Opened), Error> {
        let mut vault = self.vault.lock().await;
        let mut guesses = self.guesses.lock().await;
        guesses.admit(&self.clock)?;
        let sealed = vault.clone();
        let opened = tokio::task::spawn_blocking(move || sealed.open(&passphrase)).await;
        let opened = opened.map_err(Error::refused)?;
        guesses.note(opened.is_ok(), &self.clock);
        let mut opened = opened.inspect_err(|_| tracing::warn!("a wrong passphrase was tried"))?;
        self.adopt_standing(&mut vault, &mut opened).await?;
        Ok((vault, opened))
    }

    async fn adopt_standing(&self, vault: &mut Vault, opened: &mut Opened) -> Result<(), Error> {
        self.check_is_newest(vault, opened).await?;
        vault.write_outline(&opened.contents);
        if let Err(error) = self.settle_standing(vault, opened).await {
            tracing::warn!("an approval that has ended is still in the vault: {error}");
        }
        Ok(())
    }

    fn publish(&self, contents: Contents, key: Option<VaultKey>) {
        let outline = Some(Arc::new(Outline::of(&contents)));
        let contracts =
            contracts(&contents).map(|contract| (contract.name.clone(), Arc::new(contract))).collect();
        let Contents { credentials, server_secrets, .. } = contents;
        self.unlocked.send_replace(Arc::new(UnlockedVault {
            contracts,
            credentials: Some(credentials),
            server_secrets,
            outline,
            key,
        }));
    }

    async fn record(&self, event: Lifecycle) -> Result<(), Error> {
        self.journal
            .append(Kind::Lifecycle(Lifecycle { local_account: Some(self.name.clone()), ..event }))
            .await?;
        Ok(())
    }
}

fn name_of(uid: u32) -> String {
    LABEL.fit(&countersign_identity::account_name(uid))
}

fn apply(edit: Edit, contents: &mut Contents) -> Result<Lifecycle, Error> {
    let about = |change, name| Lifecycle { subject: Some(name), ..lifecycle(change) };
    let unknown = |kind| Error::refused(format!("there is no such {kind}; see `countersign {kind} list`"));
    let event = match edit {
        Edit::SetCredential { name, .. } | Edit::SetServerSecret { name, .. } if !NAME.accepts(&name) => {
            return Err(Error::usage(format!("a credential's name must be {}", NAME.rule)));
        }
        Edit::SetServerSecret { name, secret } => {
            secret.check()?;
            let destination = secret.target().host().map(Into::into);
            contents.credentials.remove(&name);
            contents.server_secrets.insert(name.clone(), secret);
            Lifecycle { destination, ..about(Change::CredentialSet, name) }
        }
        Edit::SetCredential { name, credential } => {
            let credential = Credential::checked(credential)?;
            let destination = Some(credential.host().into());
            contents.server_secrets.remove(&name);
            contents.credentials.insert(name.clone(), credential);
            Lifecycle { destination, ..about(Change::CredentialSet, name) }
        }
        Edit::RemoveCredential { name } => {
            let removed = contents.credentials.remove(&name).map(drop);
            removed
                .or(contents.server_secrets.remove(&name).map(drop))
                .ok_or_else(|| unknown("credential"))?;
            about(Change::CredentialRemoved, name)
        }
        Edit::SetContract { text } => {
            let Contract { name, text, digest, .. } = Contract::parse(&text).map_err(Error::usage)?;
            contents.contracts.insert(name.clone(), text);
            Lifecycle { contract_digest: Some(digest.into()), ..about(Change::ContractSet, name) }
        }
        Edit::RemoveContract { name } => {
            contents.contracts.remove(&name).ok_or_else(|| unknown("contract"))?;
            about(Change::ContractRemoved, name)
        }
    };
    let credentials = contents.credentials.len() + contents.server_secrets.len();
    if credentials > MAX_CREDENTIALS || contents.contracts.len() > MAX_CONTRACTS {
        let limits = format!("{MAX_CREDENTIALS} credentials and {MAX_CONTRACTS} contracts");
        return Err(Error::refused(format!("a vault holds at most {limits}; remove one first")));
    }
    Ok(event)
}

/// A contract that an older version accepted must not keep the others from working.
fn contracts(contents: &Contents) -> impl Iterator<Item = Contract> {
    contents.contracts.iter().filter_map(|(name, text)| {
        let warn = |_: &_| tracing::warn!(contract = name, "no longer valid; check it and add it again");
        Contract::parse(text).inspect_err(warn).ok()
    })
}

fn inventory(contents: &Contents) -> Inventory {
    let credentials = contents.credentials.iter().map(|(name, credential)| credential.listing(name));
    Inventory {
        credentials: credentials
            .chain(contents.server_secrets.iter().map(|(name, secret)| secret.listing(name)))
            .collect(),
        contracts: contracts(contents).map(|contract| contract.listing()).collect(),
    }
}
