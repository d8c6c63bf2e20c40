//! Policies, holds, erasures and runs of expiry.

use countersign_record::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// The one in force.
    pub policy: Policy,
    /// Shorter ones that have yet to take effect.
    pub waiting: Vec<Policy>,
    /// How long a shorter policy, a hold's release and an erasure wait.
    pub waiting_period: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Run>,
    /// Records past their period that the next run deletes.
    pub due: u64,
    /// Those of them that more than one run should have deleted.
    pub overdue: u64,
    /// Records past their period that a hold keeps.
    pub held: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Policy {
    pub id: u32,
    /// The same as `id`.
    pub version: u32,
    /// `waiting`, `in_force`, `superseded`, `cancelled`, or `dry_run`.
    pub state: String,
    pub keep: String,
    /// The period of routine reads, if they have a shorter one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_routine: Option<String>,
    pub requirement: String,
    pub owner: String,
    pub set_by: String,
    pub set_at: Time,
    pub effective_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Time>,
    /// In a dry run: how many of today's records would expire once it took effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_expire: Option<u64>,
}

impl Policy {
    /// Both of its periods, for a sentence or a table.
    pub fn periods(&self) -> String {
        self.keep_routine
            .as_ref()
            .map_or(self.keep.clone(), |routine| format!("{} (routine reads for {routine})", self.keep))
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// The number of its certificate in the service chain or, if nothing was due, of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// `running`, `finished`, `nothing_due` or `dry_run`.
    pub state: String,
    /// It covers only routine reads.
    #[serde(default)]
    pub routine: bool,
    /// The policy's version.
    pub policy: u32,
    /// It deletes what the server took before this.
    pub before: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certified_at: Option<Time>,
    /// Records deleted so far; in a dry run, those that would be.
    pub expired: u64,
    /// Records past their period that a hold keeps.
    pub held: u64,
    /// How many witnesses attest the records' age in the certificate.
    pub witnesses: u32,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub id: Id,
    #[serde(skip)]
    pub record: i64,
    /// `active`, `releasing` while its release waits, `released`, or `dry_run`.
    pub state: String,
    pub reason: String,
    pub placed_by: String,
    pub placed_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// How many local accounts are or were that person's. With none, no host is theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accounts: Option<u64>,
    /// It covers every host of this name, those that enrol later too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    /// Absent if it covers every host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// The first moment that it does not cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// When its release takes effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// In a dry run of its placing: how many of today's records it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_hold: Option<u64>,
    /// In a dry run of its release: how many records would then expire that it now protects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_expire: Option<u64>,
    /// Likewise, how many would go to the erasures that it defers. Some may be among those that would expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_erase: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    pub id: Id,
    #[serde(skip)]
    pub record: i64,
    /// `waiting`, `running`, `deferred` while holds keep some records, `finished`, `cancelled` or `dry_run`;
    /// or `matched_nobody` if it is over and the person had no account.
    pub state: String,
    pub person: String,
    /// How many local accounts are or were the person's. With none, no record is theirs.
    pub accounts: u64,
    pub reason: String,
    pub requested_by: String,
    pub requested_at: Time,
    /// It takes what the person did before this, whenever that arrives.
    pub effective_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Time>,
    /// Records erased so far; in a dry run, those that would be.
    pub erased: u64,
    /// Records that are erased once their holds end.
    pub deferred: u64,
}
