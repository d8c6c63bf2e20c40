//! One user's credentials, contracts and standing approvals, encrypted under their passphrase.
//!
//! The file is a header (format and salt), a nonce, and AES-256-GCM over JSON, with the header as
//! associated data. The key comes from Argon2id.

mod credential;
mod grant;
mod guesses;
mod key;
mod oauth;
mod outline;
mod ssh_key;

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use aes_gcm::aead::{Aead, Payload};
use countersign_ipc::{
    home::Home,
    vault::{Passphrase, ServerSecret, VaultKey},
};
use countersign_platform::{Error, files, process};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub use credential::Credential;
pub(crate) use credential::{Clients, ssh_url};
pub(crate) use grant::{Covered, Grant};
pub(crate) use guesses::Guesses;
pub(crate) use oauth::{OAuth, Token, Tokens};
pub(crate) use outline::Outline;
pub use ssh_key::SshKey;

const FORMAT: &[u8] = b"countersign vault 1\n";
const FILE_PREFIX: &str = "vault-";
const OUTLINE: &str = "outline";
const KEPT_KEY: &str = "key";
const SALT_BYTES: usize = 16;
const NONCE_BYTES: usize = 12;

/// The sealed vault. It is read once, so that swapping the file under a running gateway gains nothing.
#[derive(Clone)]
pub struct Vault {
    path: PathBuf,
    salt: [u8; SALT_BYTES],
    nonce: [u8; NONCE_BYTES],
    ciphertext: Vec<u8>,
}

/// The right key, and what it opened.
pub(crate) struct Opened {
    pub key: VaultKey,
    pub contents: Contents,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub credentials: BTreeMap<String, Credential>,
    /// The text of each, by name.
    pub contracts: BTreeMap<String, String>,
    #[serde(default)]
    pub standing: Vec<Grant>,
    /// No name is both here and in `credentials`.
    #[serde(default)]
    pub server_secrets: BTreeMap<String, ServerSecret>,
    /// Rises with each save. The journal knows the newest.
    #[serde(default)]
    pub serial: u32,
}

impl Vault {
    /// Writes an empty vault for the account that runs this process, unless it has one that
    /// `passphrase` opens. No vault is ever overwritten. Gives the file's path if it is new.
    pub fn create(home: &Home, passphrase: &Passphrase) -> Result<Option<PathBuf>, Error> {
        home.create().map_err(|error| Error::file("create", home.path(), &error))?;
        Vault::create_for(home, process::own_uid(), passphrase, 0)
    }

    pub(crate) fn create_for(
        home: &Home,
        uid: u32,
        passphrase: &Passphrase,
        serial: u32,
    ) -> Result<Option<PathBuf>, Error> {
        if path(home, uid).exists() {
            return Vault::load(home, uid)?.open(passphrase).map(|_| None);
        }
        Vault::write_empty(home, uid, passphrase, serial).map(|vault| Some(vault.path))
    }

    pub(crate) fn write_empty(
        home: &Home,
        uid: u32,
        passphrase: &Passphrase,
        serial: u32,
    ) -> Result<Vault, Error> {
        let blank = Vault { path: path(home, uid), salt: [0; _], nonce: [0; _], ciphertext: Vec::new() };
        blank.rekey(passphrase, Contents { serial, ..Contents::default() })
    }

    /// Saves `contents` under a new salt, and so under a new key.
    pub(crate) fn rekey(mut self, passphrase: &Passphrase, contents: Contents) -> Result<Vault, Error> {
        self.forget_key()?;
        self.salt = countersign_proof::random();
        let key = key::derive(passphrase, &self.salt)?;
        self.save(&Opened { key, contents }).map(|()| self)
    }

    /// Gives the file's new path, unless there was no file.
    pub(crate) fn move_aside(home: &Home, uid: u32, extension: &str) -> Result<Option<PathBuf>, Error> {
        let from = path(home, uid);
        let to = path(home, uid).with_extension(extension);
        for beside in [OUTLINE, KEPT_KEY] {
            fs::remove_file(from.with_extension(beside)).ok();
        }
        match fs::rename(&from, &to) {
            Ok(()) => Ok(Some(to)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file("move", &from, &error)),
        }
    }

    /// It has no file, and nothing opens it.
    pub(crate) fn sealed_for_good() -> Vault {
        Vault { path: PathBuf::new(), salt: [0; SALT_BYTES], nonce: [0; NONCE_BYTES], ciphertext: Vec::new() }
    }

    /// The uids that have a vault.
    pub(crate) fn owners(home: &Home) -> Result<Vec<u32>, Error> {
        let entries = fs::read_dir(home.path()).map_err(|error| Error::file("read", home.path(), &error))?;
        let owner = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(FILE_PREFIX)?.parse().ok();
        Ok(entries.flatten().filter_map(owner).collect())
    }

    pub(crate) fn load(home: &Home, uid: u32) -> Result<Vault, Error> {
        let path = path(home, uid);
        let bytes = fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::refused(format!(
                "there is no vault at {}; run this as the account that enrolled, or restore the file",
                path.display()
            )),
            _ => Error::file("read", &path, &error),
        })?;
        let parse = || {
            let (salt, rest) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
            let (nonce, ciphertext) = rest.split_first_chunk()?;
            Some(Vault { path: path.clone(), salt: *salt, nonce: *nonce, ciphertext: ciphertext.to_vec() })
        };
        parse().ok_or_else(|| {
            Error::refused(format!(
                "{} is damaged or from a newer version; restore it, upgrade, or run `countersign vault reset`",
                path.display()
            ))
        })
    }

    /// Slow on purpose.
    pub(crate) fn open(&self, passphrase: &Passphrase) -> Result<Opened, Error> {
        self.open_with(key::derive(passphrase, &self.salt)?)?.ok_or_else(|| {
            Error::refused(
                "wrong passphrase, or the vault's file was altered; nothing was changed. \
                 Try again with the passphrase that you chose for this vault",
            )
        })
    }

    /// `None` unless it is this vault's key.
    pub(crate) fn open_with(&self, key: VaultKey) -> Result<Option<Opened>, Error> {
        let sealed = Payload { msg: &self.ciphertext, aad: &self.header() };
        let Ok(plain) = key::cipher(&key).decrypt(&self.nonce.into(), sealed).map(Zeroizing::new) else {
            return Ok(None);
        };
        let contents = serde_json::from_slice(&plain)
            .map_err(|_| Error::refused("a newer version of Countersign wrote this vault; upgrade"))?;
        Ok(Some(Opened { key, contents }))
    }

    /// Once this succeeds, the contents are on disk. If it fails, the old ones are.
    pub(crate) fn save(&mut self, opened: &Opened) -> Result<(), Error> {
        let too_large = || Error::refused("the vault is too large to encrypt; remove something from it");
        let plain = Zeroizing::new(serde_json::to_vec(&opened.contents).map_err(|_| too_large())?);
        let nonce: [u8; NONCE_BYTES] = countersign_proof::random();
        let ciphertext =
            key::cipher(&opened.key).encrypt(&nonce.into(), Payload { msg: &plain, aad: &self.header() });
        let ciphertext = ciphertext.map_err(|_| too_large())?;
        files::write_private(&self.path, &[&self.header(), &nonce[..], &ciphertext].concat())
            .map_err(|error| Error::file("write", &self.path, &error))?;
        (self.nonce, self.ciphertext) = (nonce, ciphertext);
        self.write_outline(&opened.contents);
        Ok(())
    }

    pub(crate) fn outline(&self) -> Outline {
        Outline::read(&self.path.with_extension(OUTLINE))
    }

    pub(crate) fn write_outline(&self, contents: &Contents) {
        Outline::of(contents).write(&self.path.with_extension(OUTLINE));
    }

    /// From then on, only the state folder's permissions guard the vault.
    pub(crate) fn keep_key(&self, key: &VaultKey) -> Result<(), Error> {
        let path = self.path.with_extension(KEPT_KEY);
        files::write_private(&path, key.to_hex().as_bytes())
            .map_err(|error| Error::file("write", &path, &error))
    }

    pub(crate) fn kept_key(&self) -> Option<VaultKey> {
        VaultKey::from_hex(&Zeroizing::new(fs::read(self.path.with_extension(KEPT_KEY)).ok()?))
    }

    pub(crate) fn forget_key(&self) -> Result<(), Error> {
        let path = self.path.with_extension(KEPT_KEY);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("delete", &path, &error))
            }
            _ => Ok(()),
        }
    }

    fn header(&self) -> Vec<u8> {
        [FORMAT, &self.salt].concat()
    }
}

fn path(home: &Home, uid: u32) -> PathBuf {
    home.path().join(format!("{FILE_PREFIX}{uid}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_passphrase_opens_an_unaltered_vault() {
        let folder = tempfile::tempdir().unwrap();
        let (home, uid) = (Home::at(folder.path()), process::own_uid());
        let (right, wrong) = (Passphrase::new("right".into()), Passphrase::new("wrong".into()));
        Vault::create(&home, &right).unwrap();
        let mut vault = Vault::load(&home, uid).unwrap();
        let mut opened = vault.open(&right).unwrap();
        opened.contents.contracts.insert("name".into(), "MARKER".into());
        vault.save(&opened).unwrap();

        assert!(Vault::create(&home, &wrong).is_err());
        assert_eq!(
            Vault::load(&home, uid).unwrap().open(&right).unwrap().contents.contracts["name"],
            "MARKER"
        );
        let mut bytes = fs::read(&vault.path).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("MARKER"));
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&vault.path, bytes).unwrap();
        assert!(Vault::load(&home, uid).unwrap().open(&right).is_err());
        assert!(vault.open(&right).is_ok());
    }
}
