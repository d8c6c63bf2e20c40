//! The closed event schema, its bounded types and its sentences.
//!
//! [`schema`] has the messages as plain data. Only a [`Checked`] one can be sealed or stored.

mod check;
mod checked;
pub mod grammar;
mod id;
mod json;
mod keep;
pub mod pasted;
mod routine;
pub mod sentence;
mod signals;
mod steps;
pub mod text;
mod time;
mod words;

#[cfg(test)]
mod tests;

/// The messages of `proto/countersign/record`.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod schema {
    include!(concat!(env!("OUT_DIR"), "/countersign.record.v1.rs"));
}

pub use check::limits;
pub use checked::{Checked, Schema, Violation};
pub use id::Id;
pub use keep::Keep;
pub use signals::Signals;
pub use steps::{Pattern, StepFilter};
pub use time::{BadPeriod, Period, Time};
pub use words::Word;
