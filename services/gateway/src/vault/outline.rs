//! The names and destinations that are in a vault, in the clear beside it. They only let a locked gateway say what
//! waits for the passphrase, so whoever edits them gains no secret.

use std::{collections::BTreeMap, fs, path::Path};

use countersign_ipc::{broker::Binding, wrap::Target};
use countersign_platform::files;
use serde::{Deserialize, Serialize};

use super::Contents;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub contracts: Vec<String>,
    pub bindings: Vec<Binding>,
    /// The MCP servers that the user has signed in to, by credential.
    pub sign_ins: BTreeMap<String, Target>,
}

impl Outline {
    pub(crate) fn of(contents: &Contents) -> Outline {
        let sign_ins = contents.server_secrets.iter().filter(|(_, secret)| secret.sign_in.is_some());
        Outline {
            contracts: contents.contracts.keys().cloned().collect(),
            bindings: contents.credentials.iter().filter_map(|(name, it)| it.binding(name)).collect(),
            sign_ins: sign_ins.map(|(name, secret)| (name.clone(), secret.target().clone())).collect(),
        }
    }

    pub(super) fn read(path: &Path) -> Outline {
        fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// A failure is only logged, since the next opening of the vault tries again.
    pub(super) fn write(&self, path: &Path) {
        let write = || files::write_private(path, &serde_json::to_vec(self)?);
        if *self != Outline::read(path)
            && let Err(error) = write()
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}
