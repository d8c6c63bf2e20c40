//! The agent programs that Countersign knows, such as Claude Code: how to read their hooks' input, how to
//! edit their settings, and how to tell whether they are recorded.
//!
//! All that is particular to one of them is in its file under `clients/`.

mod client;
mod clients;
mod environment;
pub mod hook;
pub mod inventory;
mod settings;
pub mod setup;

pub use client::Client;
