//! Shares out the connections that reads of a whole log take, so that no kind of read can starve another.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::{
    access,
    error::{Error, Result},
    tenant::Tenant,
};

const EXPORTS: usize = 6;
const AUDITS: usize = 2;
const CHECKS: usize = 2;

pub(crate) struct SnapshotPermits {
    exports: Arc<Semaphore>,
    /// Rebuilds, and each half of a full verification, which wait for a place.
    pub(super) audits: Semaphore,
    /// Verifications of what is new, which wait likewise.
    pub(super) checks: Semaphore,
    /// For one step of a scheduled pass and the rest after it, so that all tenants together keep to the server's share.
    pub(super) pass: Mutex<()>,
}

/// The tenant's place, and the server's.
pub(crate) type ExportPermit = [OwnedSemaphorePermit; 2];

impl Default for SnapshotPermits {
    fn default() -> SnapshotPermits {
        SnapshotPermits {
            exports: Arc::new(Semaphore::new(EXPORTS)),
            audits: Semaphore::new(AUDITS),
            checks: Semaphore::new(CHECKS),
            pass: Mutex::default(),
        }
    }
}

/// An export lasts as long as its reader likes, so half of the places are only for tenants that have none.
pub(crate) fn export_permit(tenant: &Tenant) -> Result<ExportPermit> {
    const FULL: Error = Error::Busy("this server has as many exports under way as it can");
    let own = access::long_read(tenant)?;
    let exports = &tenant.shared.state::<SnapshotPermits>().exports;
    let is_first = access::long_reads_under_way(tenant) == 1;
    if !is_first && exports.available_permits() <= EXPORTS / 2 {
        return Err(FULL);
    }
    Ok([own, exports.clone().try_acquire_owned().map_err(|_| FULL)?])
}
