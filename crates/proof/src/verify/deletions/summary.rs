//! What a report says of retention.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};

/// The lists are of the whole log, and the counts of the bundle's range.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub records: RecordCounts,
    /// Absent if nothing has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ages: Option<Ages>,
    pub policies: Vec<PolicySummary>,
    pub expiries: Vec<ExpirySummary>,
    pub holds: Vec<HoldSummary>,
    pub erasures: Vec<ErasureSummary>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordCounts {
    pub kept: u64,
    pub withheld: u64,
    pub expired: u64,
    pub erased: u64,
    /// Of those kept or withheld.
    pub held: u64,
    /// Of those kept or withheld: past their period, and under no hold.
    pub overdue: u64,
}

/// Whose word it is that the expired records were old enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ages {
    Witnessed,
    PartlyWitnessed,
    Claimed,
}

/// A deleted record counts under the policy in force at its deletion, and any other under today's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PolicySummary {
    pub version: u32,
    pub keep: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_routine: Option<String>,
    pub set_at: Time,
    pub effective_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Time>,
    #[serde(flatten)]
    pub records: RecordCounts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExpirySummary {
    pub certified_at: Time,
    pub policy: u32,
    /// It deleted what the server had taken before this.
    pub before: Time,
    pub witnessed: bool,
    /// It covers only routine records.
    #[serde(default)]
    pub routine: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldSummary {
    pub id: Id,
    pub placed_at: Time,
    /// Absent if it covers all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// When its release takes effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
}

/// Declared: no verifier can prove that it was due.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ErasureSummary {
    pub id: Id,
    pub requested_at: Time,
    pub effective_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Time>,
    /// Those that still stand as digests. Once their period is over, they count as expired.
    pub records: u64,
    /// All that its certificates cover, in the whole log.
    #[serde(default)]
    pub certified: u64,
}

impl Summary {
    /// The newest policy that has taken effect.
    pub(super) fn in_force(&self, time: Time) -> Option<usize> {
        self.policies.iter().rposition(|policy| policy.cancelled_at.is_none() && policy.effective_at <= time)
    }
    pub(super) fn count(&mut self, policy: Option<usize>, more: RecordCounts) {
        for counts in
            policy.map(|policy| &mut self.policies[policy].records).into_iter().chain([&mut self.records])
        {
            counts.kept += more.kept;
            counts.withheld += more.withheld;
            // A head may claim any sequence number.
            counts.expired = counts.expired.saturating_add(more.expired);
            counts.erased += more.erased;
            counts.held += more.held;
            counts.overdue += more.overdue;
        }
    }

    pub(in crate::verify) fn finish(mut self) -> Summary {
        self.ages = match self.expiries.iter().filter(|expiry| expiry.witnessed).count() {
            _ if self.expiries.is_empty() => None,
            0 => Some(Ages::Claimed),
            all if all == self.expiries.len() => Some(Ages::Witnessed),
            _ => Some(Ages::PartlyWitnessed),
        };
        self
    }
}
