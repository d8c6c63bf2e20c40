//! Deleting records on schedule or on request, and what stands in the way of that.
//!
//! Each request is a notice in the clear, followed by a sealed act that says who asked and why. The
//! tables here derive from the notices and serve the views, which open the acts. Deletion goes by [`DeletionRules`].

mod ages;
mod backlog;
mod counts;
mod deletion_rules;
mod erasing;
mod erasures;
mod expiry;
mod hold_view;
mod holds;
mod jobs;
mod known_jobs;
mod policies;
mod resent;
mod routine;
mod routine_sweep;
mod schedule;
mod sweep;

pub(crate) use backlog::{Scope, certify_erased, defer_held, erasures_in_force, note_caught_up};
use countersign_record::schema::{Act, Operation, Retention, act, notice, retention::Kind};
use countersign_store::{self as store, Transaction};
pub(crate) use counts::write_counts;
pub(crate) use deletion_rules::{DeletionRules, last_deleted};
use deletion_rules::{DeletionRulesCache, rules};
pub(crate) use erasures::{cancel_erasure, erase, find_erasure, is_being_erased, list_erasures};
pub(crate) use expiry::{expire_now, find_run, list_runs};
pub(crate) use hold_view::{find_hold, list_holds};
pub use holds::hold_end;
pub(crate) use holds::{HoldTerms, place_hold, release_hold};
pub use policies::PolicyTerms;
pub(crate) use policies::{Mode, cancel_policy, has_policy, list_policies, set_policy};
pub(crate) use resent::deleted_among;
pub(crate) use schedule::{overdue, status, watch};
pub(crate) use sweep::sweep;

use crate::{
    error::{Error, Result},
    service_log::{self, Entry},
    tenant::Tenant,
};

/// What a request's sealed act says.
#[derive(Default)]
struct Asked {
    by: String,
    reason: String,
    subject: Option<String>,
}

fn notice(kind: Kind) -> Entry {
    Entry::Notice(notice::Kind::Retention(Retention { kind: Some(kind) }))
}

/// The act that follows the notice in the service record `notice`.
async fn asked(tenant: &Tenant, transaction: &mut Transaction, notice: u64) -> Result<Asked> {
    let Act { by, reason, kind, .. } = service_log::act_at(tenant, transaction, notice + 1).await?;
    let subject = match kind {
        Some(act::Kind::Operation(Operation { subject, .. })) => subject,
        _ => None,
    };
    Ok(Asked { by, reason: reason.unwrap_or_default(), subject })
}

/// Such a name is a slip, and what is asked for it would silently reach nobody.
async fn refuse_another_case(transaction: &mut Transaction, person: &str) -> Result<()> {
    match store::people::namesake(transaction, person).await?.is_some_and(|known| known.name != person) {
        true => Err(Error::Conflict(
            "nobody has that name, but a person has it in another letter case; use theirs",
        )),
        false => Ok(()),
    }
}

fn waiting_ms(tenant: &Tenant) -> u64 {
    tenant.shared.config.retention.waiting_period.as_millis() as u64
}
