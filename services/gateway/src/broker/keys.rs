//! What the broker keeps across restarts, so that the environments which it has handed out go on working.

use std::{fs, io, path::PathBuf};

use countersign_ipc::home::Home;
use countersign_platform::{Error, files};
use countersign_proof::DigestKey;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

#[derive(Serialize, Deserialize)]
pub(super) struct Keys {
    /// Zero until it has listened.
    pub port: u16,
    /// The authority's private key, in PEM.
    pub authority: Zeroizing<String>,
    #[serde(with = "hex")]
    passwords: [u8; 32],
}

impl Keys {
    pub(super) fn exist(home: &Home) -> bool {
        path(home).exists()
    }

    /// Nothing that is stored depends on them, so a damaged file is replaced.
    pub(super) fn load_or_make(home: &Home) -> Result<Keys, Error> {
        let stored =
            fs::read(path(home)).ok().and_then(|bytes| serde_json::from_slice(&Zeroizing::new(bytes)).ok());
        let make = || {
            let authority = rcgen::KeyPair::generate().map_err(Error::refused)?.serialize_pem().into();
            Ok(Keys { port: 0, authority, passwords: countersign_proof::random() })
        };
        stored.map_or_else(make, Ok)
    }

    pub(super) fn end_passwords(&mut self) {
        self.passwords = countersign_proof::random();
    }

    pub(super) fn save_with_port(&mut self, home: &Home, port: u16) -> Result<(), Error> {
        if std::mem::replace(&mut self.port, port) == port {
            return Ok(());
        }
        let write = || -> io::Result<()> {
            files::write_private(&path(home), &Zeroizing::new(serde_json::to_vec(self)?))
        };
        write().map_err(|error| Error::file("write", &path(home), &error))
    }

    /// It names its account and its process, so the gateway need remember none.
    pub(super) fn password(&self, uid: u32, (pid, launched): (u32, u64)) -> String {
        let holder = format!("{uid}.{pid}.{launched}");
        format!("{holder}.{}", hex::encode(self.digest(&holder)))
    }

    /// The uid and the process's key, if the password is one of ours.
    pub(super) fn holder(&self, password: &str) -> Option<(u32, (u32, u64))> {
        let mut parts = password.split('.');
        let (uid, process) =
            (parts.next()?.parse().ok()?, (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?));
        // Digests are compared, so that the time which this takes tells nothing.
        (self.digest(password) == self.digest(&self.password(uid, process))).then_some((uid, process))
    }

    fn digest(&self, text: &str) -> [u8; 16] {
        DigestKey::from_bytes(self.passwords).digest("broker", text.as_bytes())
    }
}

fn path(home: &Home) -> PathBuf {
    home.path().join("broker.json")
}
