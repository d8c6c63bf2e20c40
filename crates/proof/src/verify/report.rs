//! What a verification found, proved, and could not prove.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};

use super::deletions::summary::Summary;
use crate::{pack::BreakKind, trust::Cosignature};

/// Further problems are counted and not listed.
const MAX_PROBLEMS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub ok: bool,
    pub problems: Vec<Problem>,
    pub problems_not_listed: u64,
    /// They leave `ok` alone, unless the reader is strict.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub checkpoint: Option<CheckpointSummary>,
    pub first_leaf: u64,
    pub leaves: u64,
    /// The server's times of the first and the last of those leaves.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Hosts' records in the range: the next four, and those expired or erased.
    pub records: u64,
    pub present: u64,
    pub withheld: u64,
    pub rejected: u64,
    /// Sent again after their deletion, and not taken.
    pub resent: u64,
    pub retention: Summary,
    pub service_records: u64,
    /// Of heads whose records a later head covers.
    #[serde(default)]
    pub signatures_skipped: u64,
    pub chains: Vec<ChainSummary>,
    /// Declared by their hosts, and so apart from tampering.
    pub forks: Vec<ForkSummary>,
    pub seams: Vec<Seam>,
    pub lost: Vec<LostRange>,
    pub disclosed: Vec<Disclosed>,
    /// Each version was in force on the server from its time until the next one's.
    #[serde(default)]
    pub rules: Vec<RulesVersion>,
    pub proved: Vec<String>,
    pub not_proved: Vec<String>,
}

impl Report {
    /// Returns the problem's position in the list, if it has one.
    pub fn add(&mut self, problem: Problem) -> Option<usize> {
        self.ok = false;
        self.proved.clear();
        if self.problems.len() >= MAX_PROBLEMS {
            self.problems_not_listed += 1;
            return None;
        }
        self.problems.push(problem);
        Some(self.problems.len() - 1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckpointSummary {
    pub origin: String,
    pub generation: u32,
    pub size: u64,
    pub root: String,
    pub cosignatures: Vec<Cosignature>,
    /// To keep, and compare the next bundle with.
    pub note: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainSummary {
    pub host: Id,
    pub chain: Id,
    pub first_sequence: u64,
    pub last_sequence: u64,
    pub ok: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForkSummary {
    pub host: Id,
    pub chain: Id,
    pub parent: Id,
    pub common_sequence: u64,
    pub declared_at: Time,
}

/// Where the log went on after a restore.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seam {
    pub generation: u32,
    pub started_at: Time,
    pub kept_leaves: u64,
    pub lost_leaves: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostRange {
    pub chain: Id,
    pub first_sequence: u64,
    pub last_sequence: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RulesVersion {
    pub version: u32,
    pub published_at: Time,
    /// The acts that hold its text, if the bundle discloses them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Vec<serde_json::Value>>,
}

/// A record that opened to what its workstation signed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disclosed {
    pub host: Id,
    pub chain: Id,
    pub sequence: u64,
    pub sentence: String,
    pub event: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: Kind,
    pub reason: Reason,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<Id>,
    /// The first record found broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// The last record under a head that held. Whoever broke the next batch can disguise where
    /// in it, so distrust starts after this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_proved_sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaf: Option<u64>,
    /// The interval not to rely on, by the server's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl From<Reason> for Problem {
    fn from(reason: Reason) -> Problem {
        let (kind, detail) = reason.explain();
        Problem {
            kind,
            reason,
            detail: detail.into(),
            host: None,
            chain: None,
            sequence: None,
            last_proved_sequence: None,
            leaf: None,
            since: None,
            until: None,
        }
    }
}

impl Problem {
    pub fn detailed(reason: Reason, detail: impl ToString) -> Problem {
        Problem { detail: detail.to_string(), ..reason.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    BrokenChain,
    BrokenLog,
    /// Records were deleted against the log's own rules.
    UnlawfulDeletion,
    Rollback,
    SplitView,
    IndexMismatch,
    /// The checkpoint does not meet the trust file.
    Untrusted,
    InvalidBundle,
}

macro_rules! reasons {
    ($($kind:ident { $($reason:ident $detail:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Reason {
            $($(#[doc = $detail] $reason,)*)*
        }

        impl Reason {
            fn explain(self) -> (Kind, &'static str) {
                match self {
                    $($(Reason::$reason => (Kind::$kind, $detail),)*)*
                }
            }
        }
    };
}

reasons! {
    BrokenChain {
        RecordDiffers "a record was changed, removed, reordered or inserted",
        RecordsMissing "records are missing, though their writer signed a head over them",
        RecordsSurplus "there are records past the head that their writer signed",
        RecordsRewritten "the records were rewritten: they no longer lead to the signed head",
        RecordUncertified "a record was replaced by its digest, and no certificate covers it",
        RecordInvalid "a service record is outside the schema, or contradicts an earlier one",
        HeadForged "a head is not signed by its host's enrolled key",
        ChainUnknown "a head belongs to no chain that the service chain declares",
        HostRevoked "a head was taken after its host was revoked",
        ForkFalse "a fork names a link that its parent chain does not have",
    }
    BrokenLog {
        LeavesMissing "leaves are missing from the log",
        LeafMalformed "a leaf cannot be read",
        RootDiffers "the leaves do not lead to the signed checkpoint",
        TimeReversed "a leaf's time is before that of the leaf before it",
        GenerationUndeclared "the checkpoint's generation is not the one that the service chain declares",
    }
    UnlawfulDeletion {
        DeletionUncertified "leaves were deleted, and the log has no certificate of expiry",
        BeyondCertificate "the deletion goes on past the time that its certificate covers",
        DeletedTooYoung "a certificate covers records that the policy then in force still had to keep",
        DeletedUnderHold "records were deleted while a hold covered them",
        WaitCutShort "a shorter policy, a hold's release or an erasure did not wait for the waiting period",
        NoticeMisdated "a notice about retention bears another time than its leaf",
    }
    Rollback {
        BehindHost "a host had verified a later checkpoint than this log can hold",
        BehindCheckpoint "the log is shorter than the earlier checkpoint",
        LostAtRestore "the earlier checkpoint covers leaves that a declared restore lost",
    }
    SplitView {
        DiffersFromHost "a host had verified a checkpoint that is not in this log's history",
        DiffersFromCheckpoint "the earlier checkpoint is not in this log's history",
    }
    IndexMismatch {
        RowsDiffer "search rows differ from the records that they derive from",
        TableDiffers "a table differs from what the service chain declares",
    }
    Untrusted {
        OtherLog "the bundle belongs to another tenant's log",
        Unsigned "the checkpoint is not signed",
        OtherKey "the checkpoint is signed, but not by the trust file's key",
        SignatureForged "a signature on the checkpoint names a trusted key and does not verify",
        QuorumNotMet "too few of the trust file's witnesses have cosigned the checkpoint",
    }
    InvalidBundle {
        Unreadable "the bundle cannot be read",
        Empty "the bundle's range holds no leaf, so it proves nothing",
        Incomplete "the bundle leaves out something that it must carry",
        DisclosureFalse "a disclosed key does not open its record",
        NotComparable "the bundle skips the earlier checkpoint's size; export it again with --checkpoint",
        CheckpointExpired "the leaves around the earlier checkpoint have expired; compare with an earlier bundle",
    }
}

impl From<BreakKind> for Reason {
    fn from(kind: BreakKind) -> Reason {
        match kind {
            BreakKind::Differs => Reason::RecordDiffers,
            BreakKind::Missing => Reason::RecordsMissing,
            BreakKind::Surplus => Reason::RecordsSurplus,
            BreakKind::Rewritten => Reason::RecordsRewritten,
        }
    }
}
