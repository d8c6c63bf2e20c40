//! What opens a vault, what changes it, and what it shows of its contents.

mod credential;
mod server_secret;

use countersign_contract::ContractListing;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub use credential::{
    CredentialData, HostKey, OAuthClient, Scheme, check_place, check_web_url, secret_header,
};
pub use server_secret::{ServerSecret, SignIn};

pub const MAX_SECRET_BYTES: usize = 16 * 1024;

pub type Passphrase = Zeroizing<String>;

/// Opens one vault, and tells nothing of its passphrase.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VaultKey(pub Zeroizing<[u8; 32]>);

impl VaultKey {
    pub fn from_hex(text: &[u8]) -> Option<VaultKey> {
        let mut key = VaultKey::default();
        hex::decode_to_slice(text, &mut *key.0).ok().map(|()| key)
    }

    pub fn to_hex(&self) -> Zeroizing<String> {
        hex::encode(self.0.as_slice()).into()
    }
}

/// Whether a shell would take it as the name of an environment variable.
pub fn is_variable_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A change to the vault.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    SetCredential { name: String, credential: CredentialData },
    SetServerSecret { name: String, secret: ServerSecret },
    RemoveCredential { name: String },
    SetContract { text: String },
    RemoveContract { name: String },
}

/// What a vault holds, without its secrets.
#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    pub credentials: Vec<CredentialListing>,
    pub contracts: Vec<ContractListing>,
}

/// A credential as `credential list` shows it.
#[derive(Serialize, Deserialize)]
pub struct CredentialListing {
    pub name: String,
    pub kind: String,
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_url: Option<String>,
    /// The fingerprint of the pinned SSH host key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    /// Agents' commands may use it.
    #[serde(default)]
    pub broker: bool,
}
