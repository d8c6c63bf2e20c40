//! The server's one TOML file.

mod checks;
mod destinations;
mod reading;

use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use countersign_proof::note::{NamedKey, Role};
use countersign_record::Period;
use countersign_store as store;
use serde::{Deserialize, Deserializer, de};
use url::Url;

pub(crate) use self::destinations::{
    Collector, CollectorFormat, WebhookDestination, parse_destination, warn_of_unknown_tenants,
};
use crate::error::Result;

/// `docs/server.md` describes each key.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub database_url: String,
    #[serde(default = "yes")]
    pub(crate) prepared_statements: bool,
    pub(crate) root_key_file: Option<PathBuf>,
    pub(crate) vault: Option<TransitSettings>,
    /// A folder, or `s3://BUCKET/PREFIX`.
    pub(crate) mirror: String,
    #[serde(default = "usual_drain", deserialize_with = "Period::or_zero")]
    pub(crate) drain: Duration,
    pub(crate) api: Api,
    pub(crate) ingest: Ingest,
    #[serde(default)]
    pub(crate) metrics: Metrics,
    #[serde(default)]
    pub(crate) integrity: Integrity,
    #[serde(default)]
    pub(crate) retention: Retention,
    #[serde(default)]
    pub(crate) witnesses: Vec<Witness>,
    #[serde(default)]
    pub(crate) otlp: Vec<Collector>,
    #[serde(default)]
    pub(crate) webhook_destinations: Vec<WebhookDestination>,
    /// Only a development server has people whom its service chain does not know.
    #[serde(skip)]
    pub is_for_development: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Api {
    pub listen: SocketAddr,
    /// As browsers reach it, if that is not `listen`.
    pub url: Option<Url>,
    /// For each tenant, on each replica.
    #[serde(default = "usual_rate")]
    pub requests_per_second: NonZeroU32,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ingest {
    pub listen: SocketAddr,
    /// `HOST:PORT` as gateways reach it, if that is not `listen`.
    pub address: Option<String>,
    #[serde(default = "one_day")]
    pub certificate_lifetime: Period,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Metrics {
    /// Without it, `/metrics` is served nowhere.
    pub listen: Option<SocketAddr>,
    pub read_every: Period,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Integrity {
    pub verify_new_every: Period,
    pub verify_all_every: Period,
    /// The percentage of the time in which a replica works on that, for all its tenants together.
    pub verify_share: std::num::NonZeroU8,
    /// About how many records it checks in one transaction.
    pub verify_step: std::num::NonZeroU32,
    pub silent_after: Period,
    /// The least time between two checkpoints that a witness is offered, for each tenant and replica.
    pub witness_every: Period,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    #[serde(deserialize_with = "Period::or_zero")]
    pub waiting_period: Duration,
    #[serde(deserialize_with = "Period::or_zero")]
    pub shortest: Duration,
    pub check_every: Period,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Witness {
    pub url: Url,
    /// Where it serves the checkpoints that it has cosigned, if that is not `url`.
    pub monitoring_url: Option<Url>,
    #[serde(deserialize_with = "cosigner_key")]
    pub key: NamedKey,
}

/// Where HashiCorp Vault's transit engine holds the root key.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TransitSettings {
    pub url: Url,
    pub key: String,
    #[serde(default = "usual_mount")]
    pub mount: String,
    pub namespace: Option<String>,
    /// It is read for each request, since Vault's agent replaces it.
    pub token_file: PathBuf,
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    cause: String,
}

fn yes() -> bool {
    true
}

fn usual_mount() -> String {
    "transit".into()
}

fn usual_drain() -> Duration {
    Duration::from_secs(10)
}

fn usual_rate() -> NonZeroU32 {
    const { NonZeroU32::new(500).expect("it is not zero") }
}

fn one_day() -> Period {
    Period(Duration::from_secs(86_400))
}

impl Api {
    /// With no slash at its end.
    pub fn public_url(&self) -> String {
        self.url
            .as_ref()
            .map_or_else(|| format!("http://{}", self.listen), |url| url.origin().ascii_serialization())
    }
}

impl Default for Metrics {
    fn default() -> Metrics {
        Metrics { listen: None, read_every: Period(Duration::from_secs(30)) }
    }
}

impl Default for Integrity {
    fn default() -> Integrity {
        Integrity {
            verify_new_every: Period(Duration::from_secs(60)),
            verify_all_every: one_day(),
            verify_share: const { std::num::NonZeroU8::new(15).unwrap() },
            verify_step: const { std::num::NonZeroU32::new(50_000).unwrap() },
            silent_after: Period(one_day().0 * 30),
            witness_every: Period(Duration::from_millis(500)),
        }
    }
}

impl Default for Retention {
    fn default() -> Retention {
        Retention {
            waiting_period: one_day().0 * 7,
            shortest: one_day().0,
            check_every: Period(Duration::from_secs(60)),
        }
    }
}

fn cosigner_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NamedKey, D::Error> {
    let key =
        String::deserialize(deserializer)?.parse::<NamedKey>().ok().filter(|key| key.role() == Role::Witness);
    key.ok_or_else(|| de::Error::custom("expected the witness's Ed25519 cosigner key, as NAME+ID+KEY"))
}

impl Config {
    /// The tenants whose people a development server makes up.
    pub const DEVELOPMENT_TENANTS: [&str; 2] = ["acme", "globex"];

    pub(crate) fn database(&self) -> store::database::Settings<'_> {
        store::database::Settings {
            database_url: &self.database_url,
            prepared_statements: self.prepared_statements,
        }
    }

    /// `COUNTERSIGN__…` variables override the file. Paths are relative to its folder.
    pub fn load(path: &Path) -> Result<Config, ConfigError> {
        let checked = reading::read(path, std::env::vars_os()).and_then(|it| checks::check(&it).map(|()| it));
        let mut config = checked.map_err(|cause| ConfigError { path: path.into(), cause })?;
        let folder = path.parent().unwrap_or(Path::new(""));
        config.root_key_file = config.root_key_file.map(|file| folder.join(file));
        if let Some(vault) = &mut config.vault {
            vault.token_file = folder.join(&vault.token_file);
            vault.ca_file = vault.ca_file.take().map(|file| folder.join(file));
        }
        for collector in &mut config.otlp {
            collector.headers_file = collector.headers_file.take().map(|file| folder.join(file));
        }
        if !config.mirror.contains("://") {
            config.mirror = folder.join(&config.mirror).to_string_lossy().into();
        }
        Ok(config)
    }
}
