//! What an agent's hooks say of its own tools. The hook's process cuts each input down to a report, so
//! that no content reaches the gateway, which records it as `reported`.

mod conversation;
mod delivery;
mod earlier_counts;
mod enforcement;
mod gateway;
pub(crate) mod input;
pub(crate) mod json;
mod late;
pub(crate) mod mcp;
mod notes;
mod report;
pub(crate) mod result;
mod retry;
#[cfg(test)]
mod tests;
mod tool;
pub(crate) mod transcript;
mod workstation;

pub use delivery::run;
pub use earlier_counts::carry_over_counts;
pub use enforcement::judge_by_files;
pub use workstation::explain;
pub(crate) use workstation::read_text;
