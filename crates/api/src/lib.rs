//! The types that the HTTP API answers with. The server writes them, and the command line reads them.
//!
//! A type's name and its doc comments are published in `/openapi.json`.

mod actions;
mod alerts;
mod approvals;
mod blocks;
#[cfg(feature = "client")]
pub mod client;
mod conversations;
mod delivery;
mod envelope;
mod events;
mod feed;
mod findings;
mod fleet;
mod forensic;
mod forensic_events;
mod history;
mod integrity;
mod inventory;
mod people;
mod retention;
mod roles;
mod rules;
mod sessions;
mod stats;
mod tokens;

pub use actions::*;
pub use alerts::*;
pub use approvals::*;
pub use blocks::*;
pub use conversations::*;
pub use delivery::*;
pub use envelope::*;
pub use events::*;
pub use feed::*;
pub use findings::*;
pub use fleet::*;
pub use forensic::*;
pub use forensic_events::*;
pub use history::*;
pub use integrity::*;
pub use inventory::*;
pub use people::*;
pub use retention::*;
pub use roles::*;
pub use rules::*;
pub use sessions::*;
pub use stats::*;
pub use tokens::*;
