//! Integrity problems, as people and webhooks see them.

use countersign_record::{Id, Time, schema::Severity};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FindingView {
    pub id: Id,
    pub kind: FindingKind,
    /// `low`, `medium` or `high`, by its kind.
    #[schema(value_type = String)]
    pub severity: Severity,
    pub found_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledged_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledged_by: Option<String>,
    /// Why it was acknowledged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The service record that says so.
    #[serde(skip)]
    pub acknowledgement: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    pub detail: String,
    #[schema(value_type = Object)]
    pub evidence: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    BrokenChain,
    BrokenLog,
    RejectedRecord,
    Fork,
    Rollback,
    SplitView,
    WitnessDispute,
    SilentHost,
    IndexMismatch,
    UnlawfulDeletion,
    VerificationFailed,
    DeliveryFailed,
    Undelivered,
    DamagedMirror,
    DamagedJournal,
}

impl FindingKind {
    pub const WORDS: [(&str, FindingKind); 15] = [
        ("broken_chain", FindingKind::BrokenChain),
        ("broken_log", FindingKind::BrokenLog),
        ("rejected_record", FindingKind::RejectedRecord),
        ("fork", FindingKind::Fork),
        ("rollback", FindingKind::Rollback),
        ("split_view", FindingKind::SplitView),
        ("witness_dispute", FindingKind::WitnessDispute),
        ("silent_host", FindingKind::SilentHost),
        ("index_mismatch", FindingKind::IndexMismatch),
        ("unlawful_deletion", FindingKind::UnlawfulDeletion),
        ("verification_failed", FindingKind::VerificationFailed),
        ("delivery_failed", FindingKind::DeliveryFailed),
        ("undelivered", FindingKind::Undelivered),
        ("damaged_mirror", FindingKind::DamagedMirror),
        ("damaged_journal", FindingKind::DamagedJournal),
    ];

    pub fn word(self) -> &'static str {
        FindingKind::WORDS.iter().find(|(_, kind)| *kind == self).map_or("", |(word, _)| word)
    }

    pub fn severity(self) -> Severity {
        use FindingKind::*;
        match self {
            BrokenChain | BrokenLog | Rollback | SplitView | WitnessDispute | IndexMismatch
            | UnlawfulDeletion | VerificationFailed => Severity::High,
            RejectedRecord | Fork | SilentHost | DeliveryFailed | Undelivered | DamagedMirror
            | DamagedJournal => Severity::Medium,
        }
    }

    /// The others are about copies outside the database, and put no record in doubt.
    pub fn is_about_records(self) -> bool {
        !matches!(self, FindingKind::DeliveryFailed | FindingKind::Undelivered | FindingKind::DamagedMirror)
    }
}
