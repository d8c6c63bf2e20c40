//! Administers tenants and keys, with or without a running server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use countersign_api::Role;
use countersign_clock::Clock;
use countersign_record::{Id, schema::Provider};
use countersign_store::{self as store, database, tenants::TenantListing};
use tokio::time::timeout;

use super::supervisor;
use crate::{
    access,
    access::ProviderListing,
    config::Config,
    error::{Error, Result},
    log, publishing,
    retention::{self, Mode, PolicyTerms},
    service_log::{self, SERVER},
    tenant::{Prepare, Shared, Tenants},
};

/// How long requests under way may take to finish.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

/// How long connections to the database may take to close.
const GOODBYE: Duration = Duration::from_secs(1);

/// The database, keys and mirror that a configuration names: all that administration needs.
pub struct Deployment {
    pub(super) tenants: Arc<Tenants>,
}

/// Which keys are in use. None of it is secret.
#[derive(serde::Serialize)]
pub struct KeyListing {
    /// `file:FINGERPRINT` or `vault:vVERSION`.
    pub root: String,
    /// Counted from 1.
    pub authority: u32,
    pub authority_pin: String,
    /// The number of each tenant's, by its name.
    pub sealing: BTreeMap<String, u32>,
}

/// Brings the schema up to this release. It is safe to start twice, and to stop. `progress` is told how many leaves it has
/// passed, and how many there are.
pub async fn migrate(config: &Config, progress: impl FnMut(u64, u64)) -> Result<()> {
    Ok(database::migrate(config.database(), progress).await?)
}

/// Spreads the tenants over a Citus cluster's workers. It is safe to repeat.
pub async fn distribute(config: &Config) -> Result<()> {
    Ok(database::distribute(config.database()).await?)
}

impl Deployment {
    pub async fn open(config: Config, clock: Clock) -> Result<Deployment> {
        Deployment::assemble(Shared::open(config, clock).await?, supervisor::prepare_to_administer).await
    }

    /// Asked again, it finishes a tenant whose creation was cut short before its policy.
    pub async fn create_tenant(&self, name: &str, policy: PolicyTerms) -> Result<Id> {
        let shared = &self.tenants.shared;
        policy.check(&shared.config.retention, shared.clock.now())?;
        let tenant = match self.tenants.create(name).await {
            Err(taken @ Error::Conflict(_)) => {
                let tenant = self.tenants.named(name).await?;
                let is_halted = log::State::read(&tenant, &mut tenant.begin().await?).await?.halted.is_some();
                if is_halted || retention::has_policy(&tenant).await? {
                    return Err(taken);
                }
                tenant
            }
            created => created?,
        };
        publishing::publish_starter_rules(&tenant).await?;
        retention::set_policy(&tenant, "server", policy, Mode::Set).await?;
        Ok(tenant.id)
    }

    pub async fn tenants(&self) -> Result<Vec<TenantListing>> {
        self.tenants.list().await
    }

    pub async fn set_suspended(&self, tenant: &str, suspended: bool, reason: Option<&str>) -> Result<()> {
        access::set_suspended(&*self.tenants.named(tenant).await?, suspended, reason).await
    }

    /// A break-glass token: the way in that needs no provider.
    pub async fn issue_token(
        &self,
        tenant: &str,
        person: &str,
        roles: &[Role],
        lifetime: Duration,
        reason: Option<&str>,
    ) -> Result<String> {
        access::break_glass(&*self.tenants.named(tenant).await?, person, roles, lifetime, reason).await
    }

    pub async fn provider(&self, tenant: &str) -> Result<ProviderListing> {
        access::describe_provider(&*self.tenants.named(tenant).await?).await
    }

    /// Refuses a provider that does not answer as its issuer.
    pub async fn set_provider(&self, tenant: &str, provider: Provider, secret: Option<&str>) -> Result<()> {
        access::set_provider(&*self.tenants.named(tenant).await?, provider, secret).await
    }

    pub async fn remove_provider(&self, tenant: &str) -> Result<()> {
        access::remove_provider(&*self.tenants.named(tenant).await?).await
    }

    pub async fn map_group(&self, tenant: &str, group: &str, roles: &[Role]) -> Result<()> {
        access::map_group(&*self.tenants.named(tenant).await?, SERVER, group, roles).await.map(drop)
    }

    pub async fn keys(&self) -> Result<KeyListing> {
        let mut sealing = BTreeMap::new();
        for listed in self.tenants.list().await? {
            let tenant = self.tenants.named(&listed.name).await?;
            sealing.insert(listed.name, store::logs::sealing_key(&mut tenant.begin().await?).await?);
        }
        let keyring = self.tenants.shared.keys.ring();
        Ok(KeyListing {
            root: keyring.root_name().into(),
            authority: keyring.authority.number(),
            authority_pin: hex::encode(keyring.authority.pin()),
            sealing,
        })
    }

    /// To the first key of `root_key_file`, or the newest version of the key in Vault.
    pub async fn rotate_root_key(&self) -> Result<()> {
        self.tenants.shared.keys.rotate_root().await
    }

    pub async fn rotate_authority(&self) -> Result<()> {
        self.tenants.shared.keys.rotate_authority().await
    }

    pub async fn rotate_sealing_key(&self, tenant: &str) -> Result<()> {
        service_log::rotate_sealing_key(&*self.tenants.named(tenant).await?).await
    }

    pub async fn close(self) {
        self.end_tasks().await;
        self.disconnect().await;
    }

    /// A token for a made-up person with that one role, which only a development server accepts.
    pub async fn development_token(&self, tenant: &str, role: Role, lifetime: Duration) -> Result<String> {
        access::development_token(&*self.tenants.named(tenant).await?, role, lifetime).await
    }

    pub async fn trust_file(&self, tenant: &str) -> Result<String> {
        Ok(log::trust(&*self.tenants.named(tenant).await?).await?.to_string())
    }

    pub(super) async fn end_tasks(&self) {
        let shared = &self.tenants.shared;
        shared.stopping.cancel();
        shared.tasks.close();
        _ = timeout(LAST_REQUESTS, shared.tasks.wait()).await;
    }

    pub(super) async fn disconnect(self) {
        _ = timeout(GOODBYE, self.tenants.shared.database.close()).await;
    }

    pub(super) async fn assemble(shared: Shared, prepare: Prepare) -> Result<Deployment> {
        let tenants = Tenants::new(Arc::new(shared), prepare);
        tenants.recover().await?;
        Ok(Deployment { tenants: Arc::new(tenants) })
    }
}
