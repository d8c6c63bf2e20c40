//! The forensic view. A search row only points to a record; all that is shown comes from the record.

mod actions;
mod records;
mod sessions;

pub(crate) use actions::{count_forensic_actions, forensic_action, forensic_actions};
pub(crate) use records::{Wanted, open_records};
pub(crate) use sessions::{forensic_session, forensic_sessions};
