//! The workstation's daemon. It runs calls for agents, takes their hooks' reports, and ships the record of both.
//!
//! A module imports only modules on earlier lines, and holds just the handles that it needs. A test checks the order.
//!
//! Layers, lowest first:
//! 1. journal, vault, program, environment
//! 2. orders, channel, import
//! 3. link, capture, sign_in
//! 4. approval, checkup
//! 5. account
//! 6. session, control
//! 7. call, keyring
//! 8. mcp, wrap, hooks, inventory, service
//! 9. broker
//! 10. daemon, doctor

mod account;
mod approval;
mod broker;
mod call;
pub mod capture;
mod channel;
pub mod checkup;
pub mod control;
mod daemon;
pub mod doctor;
pub mod environment;
mod hooks;
pub mod import;
mod inventory;
pub mod journal;
pub mod keyring;
pub mod link;
mod mcp;
mod orders;
pub mod program;
pub mod service;
mod session;
pub mod sign_in;
#[cfg(test)]
mod testing;
mod vault;
mod wrap;

pub use channel::ssh_credential;
pub use daemon::{Daemon, Settings, job};
pub use vault::{Credential, SshKey, Vault};
