//! What each role may do.

use countersign_api::Role;

/// As records and rows hold roles: each once, in order.
pub(super) fn names(roles: &[Role]) -> Vec<String> {
    Role::ALL.into_iter().filter(|role| roles.contains(role)).map(|role| role.name().into()).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Permission {
    SeeOwnEvents,
    SeeAllEvents,
    SeeForensics,
    Block,
    AcknowledgeFindings,
    DecideCalls,
    CheckIntegrity,
    ExportEvidence,
    SeeCounts,
    SeeHistory,
    ManageRetention,
    SeePeople,
    Administer,
    EnrollOwnHost,
    /// Everyone's agents are held to them.
    SeeRules,
    /// Each of the two then needs its own permission.
    PublishOrTryRules,
    /// Needs no role.
    SeeSelf,
}

impl Permission {
    /// Whether its requests run on capacity that no other request can take.
    pub fn is_urgent(self) -> bool {
        matches!(self, Permission::Block)
    }
    pub fn roles(self) -> &'static [Role] {
        use Role::*;
        match self {
            Permission::SeeOwnEvents => &[Operator, Analyst, Investigator],
            Permission::SeeAllEvents => &[Analyst, Investigator],
            Permission::SeeForensics | Permission::Block | Permission::AcknowledgeFindings => &[Investigator],
            Permission::DecideCalls => &[Approver],
            Permission::CheckIntegrity => &[Analyst, Investigator, Compliance, Admin],
            Permission::ExportEvidence => &[Investigator, Compliance],
            Permission::SeeCounts => &[Operator, Analyst, Investigator, Compliance],
            Permission::SeeHistory | Permission::SeePeople => &[Investigator, Compliance, Admin],
            Permission::ManageRetention => &[Compliance],
            Permission::Administer => &[Admin],
            Permission::PublishOrTryRules => &[Analyst, Investigator, Admin],
            Permission::EnrollOwnHost | Permission::SeeRules | Permission::SeeSelf => &Role::ALL,
        }
    }
}
