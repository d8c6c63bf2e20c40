//! Proof that the caller may search. Every search takes one of these, and only a [`Caller`] makes one.

use std::sync::Arc;

use countersign_record::{
    grammar::REASON,
    schema::{ForensicRead, act},
};

use super::{Caller, Permission};
use crate::{
    error::{Error, Result},
    log,
    service_log::{self, Entry},
    tenant::Tenant,
};

#[derive(Clone)]
pub(crate) struct Viewer {
    tenant: Arc<Tenant>,
    only: Option<String>,
}

/// A viewer whose forensic read is in the service chain.
#[derive(Clone)]
pub(crate) struct Investigator(Viewer);

/// Why someone wants forensic data, and how they chose it.
#[derive(Default)]
pub(crate) struct ForensicReason {
    pub reason: String,
    pub route: &'static str,
    /// Ids and the names of filters, never their values.
    pub selectors: Vec<String>,
}

impl Caller {
    pub fn viewer(&self) -> Result<Viewer> {
        log::check_deletions_are_replayed(&self.tenant)?;
        let only = (!self.may(Permission::SeeAllEvents)).then(|| self.person.clone());
        Ok(Viewer { tenant: self.with(Permission::SeeOwnEvents)?.clone(), only })
    }

    /// For someone with no role, once their workstation has vouched for them.
    pub fn viewer_of_own(&self) -> Result<Viewer> {
        log::check_deletions_are_replayed(&self.tenant)?;
        Ok(Viewer { tenant: self.with(Permission::SeeSelf)?.clone(), only: Some(self.person.clone()) })
    }

    /// For counts by the `filters` of these names. Whoever may see no event must not pick a person out.
    pub fn viewer_of_counts(&self, filters: &[String]) -> Result<Viewer> {
        let tenant = self.with(Permission::SeeCounts)?.clone();
        let names_nobody =
            filters.iter().all(|name| ["since", "until", "effect", "category"].contains(&name.as_str()));
        if names_nobody && self.may(Permission::ExportEvidence) {
            return Ok(Viewer { tenant, only: None });
        }
        self.viewer().map_err(|_| {
            Error::Forbidden("this role filters counts by time, effect and category only".into())
        })
    }

    /// Returns once the read is recorded.
    pub async fn investigate(&self, forensic_reason: ForensicReason) -> Result<Investigator> {
        let tenant = self.with(Permission::SeeForensics)?;
        let kind = act::Kind::ForensicRead(ForensicRead {
            route: forensic_reason.route.into(),
            selectors: forensic_reason.selectors,
        });
        service_log::record(
            tenant,
            [Entry::Act { by: self.person.clone(), reason: Some(forensic_reason.reason), kind }],
        )
        .await?;
        self.viewer().map(Investigator)
    }
}

impl Viewer {
    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    /// The one person whose events may be seen, if not everyone's.
    pub fn only(&self) -> Option<&str> {
        self.only.as_deref()
    }
}

impl Investigator {
    pub fn viewer(&self) -> &Viewer {
        &self.0
    }
}

impl ForensicReason {
    pub fn lacks_reason() -> Error {
        Error::Invalid(format!(
            "forensic data needs the header `Audit-Reason`, which must be {}",
            REASON.rule
        ))
    }
}
