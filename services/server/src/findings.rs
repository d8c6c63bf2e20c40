//! Raises and resolves findings, which say that the evidence itself is in doubt.

use countersign_api::FindingKind;
use countersign_proof::verify::{self, Problem, Reason};
use countersign_store::{self as store, Transaction, findings::Finding};

use crate::{error::Result, tenant::Tenant};

/// Stores it in a transaction of its own.
pub(crate) async fn raise(tenant: &Tenant, finding: Finding) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    raise_in(tenant, &mut transaction, finding).await?;
    Ok(transaction.commit().await?)
}

pub(crate) async fn raise_in(tenant: &Tenant, transaction: &mut Transaction, finding: Finding) -> Result<()> {
    Ok(store::findings::raise(transaction, tenant.row_keys(), &finding, tenant.now()).await?)
}

/// Resolves it, if it is open.
pub(crate) async fn withdraw(tenant: &Tenant, finding: Finding) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    store::findings::resolve(&mut transaction, finding.id(tenant.row_keys()), tenant.now()).await?;
    Ok(transaction.commit().await?)
}

/// Of this kind, exactly these are open afterwards.
pub(crate) async fn keep_open(tenant: &Tenant, kind: FindingKind, findings: Vec<Finding>) -> Result<()> {
    resolve_others(tenant, kind, &findings).await?;
    for finding in findings {
        raise(tenant, finding).await?;
    }
    Ok(())
}

pub(crate) async fn resolve_others(tenant: &Tenant, kind: FindingKind, spared: &[Finding]) -> Result<()> {
    let spared: Vec<_> = spared.iter().map(|finding| finding.id(tenant.row_keys())).collect();
    let mut transaction = tenant.begin().await?;
    store::findings::resolve_others(&mut transaction, kind, &spared, tenant.now()).await?;
    Ok(transaction.commit().await?)
}

/// The finding for what a verification has reported.
pub(crate) fn of_problem(problem: &Problem, checkpoint: Option<&str>) -> Finding {
    let kind = match problem.kind {
        verify::Kind::BrokenChain => FindingKind::BrokenChain,
        verify::Kind::Rollback => FindingKind::Rollback,
        verify::Kind::SplitView => FindingKind::SplitView,
        verify::Kind::UnlawfulDeletion => FindingKind::UnlawfulDeletion,
        verify::Kind::IndexMismatch => FindingKind::IndexMismatch,
        verify::Kind::BrokenLog | verify::Kind::Untrusted | verify::Kind::InvalidBundle => {
            FindingKind::BrokenLog
        }
    };
    let mut evidence = serde_json::json!(problem);
    evidence["checkpoint"] = checkpoint.into();
    let about = match problem.reason {
        Reason::TableDiffers => problem.detail.clone(),
        reason => format!("{reason:?} {:?} {:?}", problem.chain, problem.sequence),
    };
    Finding { kind, about, host: problem.host, detail: problem.detail.clone(), evidence }
}

#[cfg(test)]
mod tests {
    use countersign_record::Id;

    use super::*;

    /// A stored finding's id comes from these words, so renaming one would raise old findings a second time.
    #[test]
    fn the_words_behind_a_findings_id_stay_the_same() {
        let problem = Problem { chain: Some(Id::SERVICE), sequence: Some(7), ..Reason::RecordDiffers.into() };
        assert_eq!(
            of_problem(&problem, None).about,
            "RecordDiffers Some(00000000-0000-0000-0000-000000000000) Some(7)"
        );
        use Reason::*;
        assert_eq!(
            format!(
                "{:?}",
                [
                    RecordDiffers,
                    RecordsMissing,
                    RecordsSurplus,
                    RecordsRewritten,
                    RecordUncertified,
                    RecordInvalid,
                    HeadForged,
                    ChainUnknown,
                    HostRevoked,
                    ForkFalse,
                    LeavesMissing,
                    LeafMalformed,
                    RootDiffers,
                    TimeReversed,
                    GenerationUndeclared,
                    DeletionUncertified,
                    BeyondCertificate,
                    DeletedTooYoung,
                    DeletedUnderHold,
                    WaitCutShort,
                    NoticeMisdated,
                    BehindHost,
                    BehindCheckpoint,
                    LostAtRestore,
                    DiffersFromHost,
                    DiffersFromCheckpoint,
                    RowsDiffer,
                    TableDiffers,
                    OtherLog,
                    Unsigned,
                    OtherKey,
                    SignatureForged,
                    QuorumNotMet,
                    Unreadable,
                    Empty,
                    Incomplete,
                    DisclosureFalse,
                    NotComparable,
                    CheckpointExpired
                ]
            ),
            "[RecordDiffers, RecordsMissing, RecordsSurplus, RecordsRewritten, RecordUncertified, \
             RecordInvalid, HeadForged, ChainUnknown, HostRevoked, ForkFalse, \
             LeavesMissing, LeafMalformed, RootDiffers, TimeReversed, GenerationUndeclared, \
             DeletionUncertified, BeyondCertificate, DeletedTooYoung, DeletedUnderHold, WaitCutShort, \
             NoticeMisdated, BehindHost, BehindCheckpoint, LostAtRestore, DiffersFromHost, \
             DiffersFromCheckpoint, RowsDiffer, TableDiffers, OtherLog, Unsigned, \
             OtherKey, SignatureForged, QuorumNotMet, Unreadable, Empty, \
             Incomplete, DisclosureFalse, NotComparable, CheckpointExpired]"
        );
    }
}
