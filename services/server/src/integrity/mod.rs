//! Evidence, its verification, and the findings that come of it.

mod coverage;
mod derivation;
mod evidence;
mod findings;
mod index;
mod selection;
mod silence;
mod verification;

use std::sync::Arc;

pub(crate) use coverage::{Coverage, coverage};
pub(crate) use evidence::export;
pub(crate) use findings::{Finding, FindingFilter, FindingKind, FindingView, list_findings, resolve_halt};
pub(crate) use index::{Rebuild, rebuild};
pub(crate) use selection::{Anchor, Selection};
pub(crate) use silence::heard_from;
pub(crate) use verification::{Verification, find_verification, start_verification};

use crate::{fleet, tenant::Tenant};

/// Verifies what is new, now and then everything, and looks for silent hosts.
pub(crate) async fn watch(tenant: Arc<Tenant>) {
    let clock = &tenant.shared.clock;
    let next = || clock.deadline(tenant.shared.config.integrity.verify_new_every.0);
    let (mut due, mut steady) = (next(), silence::SteadyTime::new(&tenant));
    loop {
        clock.sleep_until(due).await;
        due = next();
        for outcome in [
            silence::report(&tenant, steady.now()).await,
            fleet::retire_vanished(&tenant, steady.now()).await,
            verification::verify_what_is_due(&tenant).await,
        ] {
            if let Err(error) = outcome {
                tracing::warn!(tenant = %tenant.id, "a scheduled check did not finish: {error}");
            }
        }
    }
}
