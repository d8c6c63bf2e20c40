//! A rule is a search with a consequence. This crate reads rules, shows them, and tells which of them an action
//! matches. It does no I/O.

mod evaluate;
pub mod file;
mod read;
mod show;
#[cfg(test)]
mod tests;
mod weaker;

pub use evaluate::{Subject, matching};
pub use read::{KEYS, MAX_BYTES, MAX_RULE_BYTES, Mistake, read};
pub use show::{Changes, sentence, to_json};
pub use weaker::is_weaker;

/// The rules that a new tenant has. They only alert.
pub const STARTER: &str = include_str!("../../../examples/rules/starter.toml");
