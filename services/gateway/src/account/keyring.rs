//! Unlocking with the vault's key, which the OS keyring or a system gateway keeps. The key proves no approver.

use std::sync::atomic::Ordering;

use countersign_ipc::vault::{Passphrase, VaultKey};
use countersign_platform::Error;
use countersign_record::schema::Change;

use super::Account;
use crate::journal::lifecycle;

impl Account {
    /// The record comes before the key leaves.
    pub(crate) async fn release_key(&self, passphrase: Passphrase) -> Result<VaultKey, Error> {
        let (_vault, opened) = self.open(passphrase).await?;
        self.record(lifecycle(Change::KeyringEnabled)).await?;
        Ok(opened.key)
    }

    /// Gives the vault a new key, since the old one may have been copied.
    pub(crate) async fn retire_key(&self, passphrase: Passphrase) -> Result<(), Error> {
        let (mut vault, mut opened) = self.open(passphrase.clone()).await?;
        opened.contents.serial = opened.contents.serial.saturating_add(1);
        let serial = opened.contents.serial;
        let old = vault.clone();
        let renewed = tokio::task::spawn_blocking(move || {
            let renewed = old.rekey(&passphrase, opened.contents)?;
            Ok::<_, Error>((renewed.open(&passphrase), renewed))
        });
        let reopened;
        (reopened, *vault) = renewed.await.map_err(Error::refused)??;
        if let Some(opened) = reopened.ok().filter(|_| !self.is_locked()) {
            self.publish(opened.contents, Some(opened.key));
        }
        self.journal.note_vault_serial(self.uid, serial).await?;
        self.record(lifecycle(Change::KeyringDisabled)).await
    }

    /// It leaves the count of wrong passphrases alone, or the key would buy more guesses.
    pub(crate) async fn unlock_with_key(&self, key: VaultKey) -> Result<(), Error> {
        let mut vault = self.vault.lock().await;
        let mut opened = vault.open_with(key)?.ok_or_else(|| {
            Error::refused(
                "the keyring's key does not fit this vault; run `countersign keyring enable` again",
            )
        })?;
        if !self.is_locked() {
            return Ok(());
        }
        if self.was_locked_on_purpose.load(Ordering::Relaxed) {
            return Err(Error::refused("after `countersign lock`, only the passphrase unlocks the vault"));
        }
        self.record(lifecycle(Change::VaultUnlockedByKeyring)).await?;
        self.adopt_standing(&mut vault, &mut opened).await?;
        self.publish(opened.contents, Some(opened.key));
        Ok(())
    }

    /// Unlocks the vault, and has each later start do so, until `lock`.
    pub(crate) async fn keep_open(&self, passphrase: Passphrase) -> Result<(), Error> {
        let (vault, opened) = self.open(passphrase).await?;
        self.record(lifecycle(Change::VaultKeptOpen)).await?;
        vault.keep_key(&opened.key)?;
        self.publish(opened.contents, Some(opened.key));
        Ok(())
    }

    pub(super) async fn open_if_kept(&self) -> Result<(), Error> {
        let mut vault = self.vault.lock().await;
        let Some(mut opened) = vault.kept_key().map_or(Ok(None), |key| vault.open_with(key))? else {
            return Ok(());
        };
        self.record(lifecycle(Change::VaultKeptOpen)).await?;
        self.adopt_standing(&mut vault, &mut opened).await?;
        self.publish(opened.contents, Some(opened.key));
        Ok(())
    }
}
