//! Takes gateways' records into each tenant's log, and serves the API and the console. Its SQL is in the store.
//!
//! Layers, lowest first:
//! 1. error
//! 2. config, mirror, telemetry
//! 3. keys
//! 4. tenant
//! 5. findings
//! 6. log
//! 7. service_log
//! 8. access, orders
//! 9. approvals, search
//! 10. alerts, blocks, feed, publishing, retention
//! 11. delivery, fleet, personal_data, restore
//! 12. ingest, integrity
//! 13. http
//! 14. api, console
//! 15. app

mod access;
mod alerts;
mod api;
mod app;
mod approvals;
mod blocks;
mod config;
mod console;
mod delivery;
mod error;
mod feed;
mod findings;
mod fleet;
mod http;
mod ingest;
mod integrity;
mod keys;
mod log;
mod mirror;
mod orders;
mod personal_data;
mod publishing;
mod restore;
mod retention;
mod search;
mod service_log;
mod telemetry;
mod tenant;

pub use access::ProviderListing;
pub use app::{Deployment, KeyListing, Server, distribute, migrate};
pub use config::{Config, ConfigError};
pub use countersign_store::tenants::TenantListing;
pub use error::Error;
pub use retention::{PolicyTerms, hold_end};
