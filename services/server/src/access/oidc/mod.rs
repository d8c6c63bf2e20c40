//! Each tenant's OpenID Connect provider. Only whoever operates the server chooses it, so no tenant
//! can make the server call an address, and no stolen account can bring a provider of its own.

mod client;
mod code_flow;
mod device_flow;
mod identity;
mod keys;

use std::{num::NonZeroU32, sync::Arc};

use client::Client;
pub(crate) use code_flow::{begin_code_flow, begin_terminal_flow, finish_code_flow, pass_to_terminal};
use countersign_api::Group;
use countersign_record::schema::{Provider, ProviderSet, act};
use countersign_store as store;
pub(crate) use device_flow::{begin_device_flow, poll_device_flow};
pub(super) use identity::{Groups, Identity};
use prost::Message;
use serde::Serialize;
use tokio::sync::Mutex;
use zeroize::Zeroizing;

use super::{Admission, suspension};
use crate::{
    error::{Error, Result},
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

const STEPS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).expect("it is not zero");
const DAMAGED: Error = Error::Damaged("sign-in provider");
const NO_PROVIDER: Error =
    Error::NotFound("sign-in provider; the server's operator sets one with `countersign tenant provider`");

/// What a replica keeps of one tenant's sign-ins.
struct SignIns {
    /// Apart from the API's, since anyone may begin one.
    admission: Admission,
    client: Mutex<Option<Arc<Client>>>,
}

#[derive(Serialize)]
pub struct ProviderListing {
    pub issuer: String,
    pub client_id: String,
    pub has_secret: bool,
    pub redirect_uri: String,
    pub scopes: String,
    pub name_claim: String,
    pub groups_claim: String,
    pub match_names: bool,
    pub session_seconds: u32,
    pub groups: Vec<Group>,
}

impl Default for SignIns {
    fn default() -> SignIns {
        SignIns { admission: Admission::new(STEPS_PER_SECOND), client: Mutex::default() }
    }
}

pub(crate) async fn set_provider(tenant: &Tenant, provider: Provider, secret: Option<&str>) -> Result<()> {
    let clock = &tenant.shared.clock;
    Client::discover(provider.clone(), None, clock).await?.check_keys().await?;
    let wrapped_secret = secret.map(|it| tenant.shared.keys.ring().wrap(&purpose(tenant), it.as_bytes()));
    record(tenant, ProviderSet { provider: Some(provider), wrapped_secret }).await
}

pub(crate) async fn remove_provider(tenant: &Tenant) -> Result<()> {
    record(tenant, ProviderSet::default()).await
}

pub(crate) async fn describe_provider(tenant: &Tenant) -> Result<ProviderListing> {
    let (provider, secret) = stored(tenant).await?;
    let Provider { issuer, client_id, scopes, name_claim, groups_claim, match_names, session_seconds } =
        provider;
    Ok(ProviderListing {
        issuer,
        client_id,
        has_secret: secret.is_some(),
        redirect_uri: code_flow::redirect_uri(tenant),
        scopes,
        name_claim,
        groups_claim,
        match_names,
        session_seconds,
        groups: store::people::groups(&mut tenant.begin().await?).await?,
    })
}

/// Runs one step of a sign-in, within the tenant's limit for those.
async fn step<T, F>(tenant: &Tenant, work: impl FnOnce(Arc<Client>) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let admitted = tenant.state::<SignIns>().admission.admit(&tenant.shared.clock)?;
    admitted.run(async { work(client(tenant).await?).await }).await
}

/// Made again when it is old or the settings have changed, which is how a withdrawn key stops counting.
async fn client(tenant: &Tenant) -> Result<Arc<Client>> {
    suspension::refuse_if_suspended(tenant).await?;
    let ((provider, secret), clock) = (stored(tenant).await?, &tenant.shared.clock);
    let kept = tenant.state::<SignIns>().client.lock().await.clone();
    if let Some(client) = kept.filter(|client| client.serves(&provider, &secret, clock)) {
        return Ok(client);
    }
    let client = Arc::new(Client::discover(provider, secret, clock).await?);
    *tenant.state::<SignIns>().client.lock().await = Some(client.clone());
    Ok(client)
}

async fn stored(tenant: &Tenant) -> Result<(Provider, Option<Zeroizing<Vec<u8>>>)> {
    let mut transaction = tenant.begin().await?;
    let (settings, wrapped) = store::people::provider(&mut transaction).await?.ok_or(NO_PROVIDER)?;
    let secret = match wrapped {
        Some(it) => {
            Some(tenant.shared.keys.unwrap(&mut transaction, &purpose(tenant), &it).await?.ok_or(DAMAGED)?)
        }
        None => None,
    };
    Ok((Provider::decode(&settings[..]).map_err(|_| DAMAGED)?, secret))
}

async fn record(tenant: &Tenant, set: ProviderSet) -> Result<()> {
    service_log::record(tenant, [Entry::act(SERVER, act::Kind::ProviderSet(set))]).await
}

fn purpose(tenant: &Tenant) -> String {
    format!("client secret {}", tenant.id)
}
