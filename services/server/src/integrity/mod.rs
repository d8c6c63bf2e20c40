//! Evidence, its verification, and the findings that come of it.

mod acknowledging;
mod coverage;
mod derivation;
mod evidence;
mod index;
mod pass;
mod pass_steps;
mod permits;
mod recording;
mod schedule;
mod selection;
mod silence;
mod verification;

pub(crate) use acknowledging::{acknowledge, list_findings};
pub(crate) use coverage::{Coverage, coverage};
pub(crate) use evidence::export;
pub(crate) use index::rebuild;
pub(crate) use pass::pass_coverage;
pub(crate) use permits::export_permit;
pub(crate) use schedule::{keep_verifying_all, keep_verifying_new, watch_for_silence};
pub(crate) use selection::{Anchor, Selection};
pub(crate) use verification::{find_verification, start_verification};
