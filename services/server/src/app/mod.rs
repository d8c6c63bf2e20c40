//! Puts the parts together, and starts and stops a server process.

mod deployment;
mod gauges;
mod supervisor;

use std::{net::SocketAddr, time::Duration};

use countersign_clock::Clock;
pub use deployment::{Deployment, KeyListing, distribute, migrate};
use tokio::{net::TcpListener, time::timeout};

use crate::{
    api,
    config::Config,
    console,
    error::{Error, Result},
    http, ingest, telemetry,
    tenant::Shared,
};

const LAST_CHECKPOINTS: Duration = Duration::from_secs(5);
const FIRST_LOADING: Duration = Duration::from_secs(10);

pub struct Server {
    deployment: Deployment,
    api: SocketAddr,
    ingest: SocketAddr,
}

impl Server {
    /// Binds no port until all that the configuration names has been opened.
    pub async fn start(config: Config, clock: Clock) -> Result<Server> {
        let mut shared = Shared::open(config, clock).await?;
        let config = &mut shared.config;
        let (api, api_address) = bind("api", config.api.listen).await?;
        let (ingest, ingest_address) = bind("ingest", config.ingest.listen).await?;
        let metrics = match config.metrics.listen {
            Some(address) => Some(bind("metrics", address).await?.0),
            None => None,
        };
        config.api.listen = api_address;
        config.ingest.address.get_or_insert(ingest_address.to_string());
        let deployment = Deployment::assemble(shared, supervisor::prepare_to_serve).await?;
        let tenants = deployment.tenants.clone();
        let serve = async {
            // A tenant whose log is locked keeps no other waiting. It is loaded while they are served.
            timeout(FIRST_LOADING, tenants.load_all()).await.unwrap_or(Ok(()))?;
            crate::config::warn_of_unknown_tenants(&tenants.shared.config, &tenants.list().await?);
            supervisor::start_server_jobs(&tenants);
            tenants.shared.tasks.spawn(ingest::serve(tenants.clone(), ingest));
            if let Some(listener) = metrics {
                tenants.shared.spawn(telemetry::serve(listener, tenants.shared.stopping.clone()));
            }
            let router = http::finish(api::router().merge(console::router())).with_state(tenants.clone());
            tenants.shared.tasks.spawn(countersign_http::serve(api, router, tenants.shared.stopping.clone()));
            Ok(())
        };
        if let Err(error) = serve.await {
            deployment.close().await;
            return Err(error);
        }
        tracing::info!(api = %api_address, ingest = %ingest_address, "serving");
        Ok(Server { deployment, api: api_address, ingest: ingest_address })
    }

    pub fn api_url(&self) -> String {
        format!("http://{}", self.api)
    }

    pub fn ingest_address(&self) -> SocketAddr {
        self.ingest
    }

    pub fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    /// Reports itself unready, and sends its gateways away a few at a time. The API answers meanwhile.
    pub async fn drain(&self) {
        let shared = &self.deployment.tenants.shared;
        tracing::info!("draining");
        shared.draining.cancel();
        shared.clock.sleep(shared.config.drain).await;
    }

    pub async fn stop(self) {
        self.deployment.end_tasks().await;
        if timeout(LAST_CHECKPOINTS, supervisor::mirror_last_checkpoints(&self.deployment.tenants))
            .await
            .is_err()
        {
            tracing::warn!("stopping before every tenant's last checkpoint is mirrored");
        }
        self.deployment.disconnect().await;
    }
}

async fn bind(section: &str, address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)));
    bound.map_err(|error| Error::Setup(format!("`{section}.listen`: cannot listen on {address}: {error}")))
}
