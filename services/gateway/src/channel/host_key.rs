//! Meeting an SSH host: learning its key once, and accepting no other afterwards.

use std::{
    net::{self, Shutdown},
    sync::{Arc, OnceLock},
    time::Duration,
};

use countersign_ipc::{
    broker::BrokerTerms,
    vault::{CredentialData, HostKey, Scheme},
};
use countersign_platform::{Error, address};
use countersign_record::schema::{Category, Cause, Outcome};
use russh::{
    Preferred,
    client::{self, Config, Handle, Handler},
    kex,
    keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate, ssh_key::Fingerprint},
};
use tokio::net::TcpStream;
use url::Url;

use super::{outcome, outcome_because, resolver};
use crate::vault::{Credential, SshKey, ssh_url};

/// Hosts in FIPS mode refuse the library's usual key exchanges.
const FIPS_EXCHANGES: [kex::Name; 4] =
    [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512];
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection to the host with the pinned key. Dropping it hangs up.
pub(super) struct Connection {
    pub session: Handle<HostKeyCheck>,
    _socket: Socket,
}

/// Asks the host for its key, and pins it. With `expected`, no other key will do.
pub async fn ssh_credential(
    url: &str,
    key: SshKey,
    expected: Option<&str>,
    broker: Option<BrokerTerms>,
) -> Result<Credential, Error> {
    let url = ssh_url(url)?;
    let scheme = Scheme::Ssh(fetch(&url, expected).await?);
    Credential::checked(CredentialData {
        scheme,
        url,
        secret: key.into_openssh(),
        broker: broker.map(Box::new),
    })
}

/// Signs in to nothing. `expected` is a fingerprint or a public key, of any kind that the host has.
async fn fetch(url: &Url, expected: Option<&str>) -> Result<HostKey, Error> {
    let expected = expected.map(fingerprint_in).transpose()?;
    let mut others = Vec::new();
    let mut algorithms = algorithms();
    while !algorithms.is_empty() {
        let check = HostKeyCheck::default();
        let shown = check.shown.clone();
        let met = tokio::time::timeout(FETCH_TIMEOUT, dial(url, algorithms.clone(), check)).await;
        let key = match (shown.get(), met) {
            (Some(key), _) => key.clone(),
            _ if !others.is_empty() => break,
            (_, Ok(Err(trouble))) => return Err(unmet(trouble)),
            _ => return Err(unmet("it did not answer in time")),
        };
        if expected.as_ref().is_none_or(|expected| *expected == key.fingerprint) {
            return Ok(key);
        }
        let untried = algorithms.len();
        algorithms.retain(|algorithm| !is_of(&key, algorithm));
        others.push(format!("{} ({})", key.fingerprint, key.algorithm));
        if algorithms.len() == untried {
            break;
        }
    }
    Err(Error::refused(format!(
        "the host's key is not the one given, so nothing was stored; it showed {}",
        others.join(", ")
    )))
}

pub(super) async fn connect(host_key: &HostKey, url: &Url) -> Result<Connection, Outcome> {
    // The other kinds are offered too, so that a key of another kind counts as a changed one.
    let mut algorithms = algorithms();
    algorithms.sort_by_key(|algorithm| !is_of(host_key, algorithm));
    let check = HostKeyCheck { pinned: Some(host_key.fingerprint.clone()), ..HostKeyCheck::default() };
    let shown = check.shown.clone();
    dial(url, algorithms, check).await.map_err(|trouble| {
        let host = url.host_str();
        let pinned = &host_key.fingerprint;
        if let Some(key) = shown.get().filter(|key| key.fingerprint != *pinned) {
            tracing::warn!(host, pinned, shown = key.fingerprint, "the SSH host key changed");
            return outcome_because(Category::NetworkFailure, Cause::HostKeyChanged);
        }
        tracing::warn!(host, cause = trouble.to_string(), "cannot connect");
        match trouble {
            Trouble::Address(unreachable) => resolver::outcome_of(&unreachable),
            _ => outcome(Category::NetworkFailure),
        }
    })
}

fn describe(key: &PublicKey) -> HostKey {
    let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
    HostKey { algorithm: key.algorithm().to_string(), fingerprint }
}

fn is_of(host_key: &HostKey, algorithm: &Algorithm) -> bool {
    match algorithm {
        Algorithm::Rsa { .. } => host_key.algorithm == "ssh-rsa",
        other => host_key.algorithm == other.as_str(),
    }
}

/// The library's usual ones, without RSA over SHA-1.
fn algorithms() -> Vec<Algorithm> {
    Preferred::DEFAULT
        .key
        .iter()
        .filter(|algorithm| **algorithm != Algorithm::Rsa { hash: None })
        .cloned()
        .collect()
}

/// Takes a fingerprint, a line of `ssh-keygen -l`, a `.pub` file's line or one of `known_hosts`.
fn fingerprint_in(text: &str) -> Result<String, Error> {
    let words: Vec<_> = text.split_whitespace().collect();
    let given = words.iter().find_map(|word| word.trim_end_matches(['=', '.']).parse::<Fingerprint>().ok());
    let key = || words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    let found = given
        .filter(|fingerprint| fingerprint.is_sha256())
        .or_else(|| Some(key()?.fingerprint(HashAlg::Sha256)));
    found.map(|fingerprint| fingerprint.to_string()).ok_or_else(|| {
        Error::usage(
            "--host-key takes a fingerprint as `ssh-keygen -l` prints it (SHA256:…), or a public key",
        )
    })
}

fn unmet(why: impl ToString) -> Error {
    Error::refused(format!("cannot get the host's key: {}; nothing was stored", why.to_string()))
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Address(#[from] address::Unreachable),
    #[error(transparent)]
    Socket(#[from] std::io::Error),
    #[error("no SSH handshake came about ({0})")]
    Handshake(#[from] russh::Error),
}

async fn dial(url: &Url, algorithms: Vec<Algorithm>, check: HostKeyCheck) -> Result<Connection, Trouble> {
    let addresses =
        resolver::resolve(url.host_str().unwrap_or_default(), url.port().unwrap_or_default()).await?;
    let stream = TcpStream::connect(&addresses[..]).await?.into_std()?;
    stream.set_nodelay(true)?;
    let socket = Socket(stream.try_clone()?);
    let mut config = Config::default();
    config.preferred.key = algorithms.into();
    config.preferred.kex.to_mut().extend(FIPS_EXCHANGES);
    let session = client::connect_stream(Arc::new(config), TcpStream::from_std(stream)?, check).await?;
    Ok(Connection { session, _socket: socket })
}

/// The library serves a connection in a task of its own, which only the socket's end is sure to stop.
struct Socket(net::TcpStream);

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

/// Notes the key that the host has proved to hold, and lets in the pinned one alone.
#[derive(Default)]
pub(super) struct HostKeyCheck {
    pinned: Option<String>,
    shown: Arc<OnceLock<HostKey>>,
}

impl Handler for HostKeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let key = describe(key);
        let is_pinned = self.pinned.as_ref() == Some(&key.fingerprint);
        self.shown.set(key).ok();
        Ok(is_pinned)
    }
}
