//! Judges each missing record by the policies, holds and certificates of the service chain.
//!
//! Expired leaves are gone, so their times are unknown. But times never decrease, so they lie
//! between those of the leaves shown on either side. A gap is lawful if every moment of that
//! interval is.

mod notices;
pub(super) mod summary;

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use countersign_record::{Id, Time};

use self::summary::{RecordCounts, Summary};
use super::{
    chains::{Chains, IndexedLeaf},
    report::{Problem, Reason, Report},
};
use crate::{
    pack::Entry,
    retention::{self, HoldScope, Periods},
};

#[derive(Default)]
pub(super) struct Deletions {
    pub summary: Summary,
    /// By position in `summary.policies`, as are all `policy` fields here.
    periods: Vec<Periods>,
    holds: Vec<Hold>,
    /// Of the expiries that the same holds bound, only the one that reaches furthest.
    expiries: Vec<(NoticeTime, Time)>,
    /// The same for routine records, of which the first counts that covers one.
    routine_expiries: Vec<(NoticeTime, Time)>,
    /// The most leaves that a certificate says it covers.
    pub expired_size: u64,
    /// For each chain, how far each policy's expiries reached.
    expired: HashMap<Id, Vec<(u64, usize)>>,
    /// By chain and first sequence number.
    erased: BTreeMap<(Id, u64), Erased>,
    /// What notices say of the log around them. A restore voids that.
    claims: Claims,
    /// The service chain's newest time.
    now: Time,
    overdue_before: Time,
    notices: u64,
}

/// Where a notice stands among the others, and when it was made.
#[derive(Clone, Copy)]
struct NoticeTime {
    order: u64,
    time: Time,
}

struct Hold {
    id: Id,
    cover: HoldScope,
    placed: u64,
    ends: Option<Time>,
}

struct Erased {
    last: u64,
    moment: NoticeTime,
    erasure: usize,
}

/// Each begins with its notice's leaf.
#[derive(Default)]
struct Claims {
    misdated: Vec<u64>,
    /// By the last leaf that a certificate covers: the time that this leaf must be before.
    last_leaves: BTreeMap<u64, (u64, Time)>,
    /// How far chains must be shown to have got, so that no tail can vanish among expired leaves.
    expired_ends: HashMap<Id, (u64, u64)>,
    held_ends: Vec<(u64, Id, u64)>,
    /// With the certificate's position in `summary.expiries`.
    expiries: Vec<(u64, usize)>,
}

/// Why a record is rightly gone.
pub(super) enum Deletion {
    Expired,
    Routine { policy: Option<usize> },
    Erased { policy: Option<usize>, erasure: usize },
}

impl Hold {
    fn binds(&self, moment: NoticeTime) -> bool {
        self.placed < moment.order && self.ends.is_none_or(|ends| moment.time < ends)
    }
}

impl Deletions {
    pub fn note_service_leaf(&mut self, at: &IndexedLeaf) {
        self.now = at.leaf.time;
    }

    /// A restore wrote the notices from this leaf on again, at other places and times.
    pub fn note_restore(&mut self, kept_size: u64) {
        let claims = &mut self.claims;
        claims.misdated.retain(|leaf| *leaf < kept_size);
        claims.last_leaves.retain(|_, (leaf, _)| *leaf < kept_size);
        claims.expired_ends.retain(|_, (leaf, _)| *leaf < kept_size);
        claims.held_ends.retain(|(leaf, ..)| *leaf < kept_size);
        for (_, expiry) in claims.expiries.iter().filter(|(leaf, _)| *leaf >= kept_size) {
            self.summary.expiries[*expiry].witnessed = false;
        }
    }

    pub fn end_service_walk(&mut self, report: &mut Report) {
        if let Some(leaf) = self.claims.misdated.first() {
            report.add(Problem { leaf: Some(*leaf), ..Reason::NoticeMisdated.into() });
        }
        let holds = &self.holds;
        let policies = &self.summary;
        let is_alike = |one: NoticeTime, other| holds.iter().all(|hold| hold.binds(one) == hold.binds(other));
        let merge = |is_same: bool, before: Time, kept: &mut Time| {
            is_same.then(|| *kept = before.max(*kept)).is_some()
        };
        self.expiries.dedup_by(|(moment, before), (kept, furthest)| {
            merge(is_alike(*moment, *kept), *before, furthest)
        });
        self.routine_expiries.dedup_by(|(moment, before), (kept, furthest)| {
            merge(
                is_alike(*moment, *kept) && policies.in_force(moment.time) == policies.in_force(kept.time),
                *before,
                furthest,
            )
        });
        let period = self.in_force(self.now).map(|policy| self.periods[policy].keep);
        self.overdue_before =
            period.map(|keep| retention::overdue_before(keep, self.now)).unwrap_or_default();
    }

    /// Whether all that `host` shipped in these times may be gone. [`Id::SERVICE`] stands for any host.
    pub fn may_expire(&self, host: Id, times: RangeInclusive<Time>) -> Result<(), Reason> {
        let furthest =
            self.expiries.iter().map(|(_, before)| *before).max().ok_or(Reason::DeletionUncertified)?;
        if *times.end() >= furthest {
            return Err(Reason::BeyondCertificate);
        }
        let holds: Vec<_> = self.holds.iter().filter(|hold| hold.cover.meets(host, &times)).collect();
        let lawful = |time: Time| {
            let free = |moment| !holds.iter().any(|hold| hold.binds(moment) && hold.cover.holds(host, time));
            self.expiries.iter().any(|(moment, before)| time < *before && free(*moment))
        };
        // Lawful time can end only where a hold begins or an expiry stops.
        let edges =
            holds.iter().map(|hold| hold.cover.since).chain(self.expiries.iter().map(|(_, before)| *before));
        let mut doubtful = edges.filter(|edge| times.contains(edge)).chain([*times.start()]);
        if holds.is_empty() || doubtful.all(lawful) { Ok(()) } else { Err(Reason::DeletedUnderHold) }
    }

    /// Why a record of this leaf may stand as its digest.
    pub fn excuse(&self, at: &IndexedLeaf, sequence: u64, entry: Entry<'_>) -> Result<Deletion, Reason> {
        let head = at.head();
        let time = at.leaf.time;
        if let Entry::RemovedRoutine(_) = entry {
            let mut covering = self.routine_expiries.iter().filter(|(_, before)| time < *before).peekable();
            covering.peek().ok_or(Reason::RecordUncertified)?;
            let is_free = |moment| {
                !self.holds.iter().any(|hold| hold.binds(moment) && hold.cover.holds(head.host, time))
            };
            let (moment, _) =
                covering.find(|(moment, _)| is_free(*moment)).ok_or(Reason::DeletedUnderHold)?;
            return Ok(Deletion::Routine { policy: self.in_force(moment.time) });
        }
        let erased = self.erased.range((head.chain, 0)..=(head.chain, sequence)).next_back();
        let erased = erased.map(|(_, range)| range).filter(|range| range.last >= sequence);
        let held = |range: &Erased| {
            self.holds.iter().any(|hold| hold.binds(range.moment) && hold.cover.holds(head.host, time))
        };
        match (erased, self.may_expire(head.host, time..=time)) {
            (Some(range), _) if !held(range) => {
                Ok(Deletion::Erased { policy: self.in_force(range.moment.time), erasure: range.erasure })
            }
            (Some(_), _) | (None, Err(Reason::DeletedUnderHold)) => Err(Reason::DeletedUnderHold),
            (None, Ok(())) => Ok(Deletion::Expired),
            (None, Err(_)) => Err(Reason::RecordUncertified),
        }
    }

    /// Counts records that the server still has.
    pub fn count_kept(&mut self, at: &IndexedLeaf, kept: u64, withheld: u64) {
        let now = NoticeTime { order: u64::MAX, time: self.now };
        let time = at.leaf.time;
        let is_held = self.holds.iter().any(|hold| hold.binds(now) && hold.cover.holds(at.head().host, time));
        let held = if is_held { kept + withheld } else { 0 };
        let overdue = if time < self.overdue_before { kept + withheld - held } else { 0 };
        self.summary.count(
            self.in_force(self.now),
            RecordCounts { kept, withheld, held, overdue, ..RecordCounts::default() },
        );
    }

    pub fn count_deleted(&mut self, chain: Id, sequence: u64, deletion: Deletion) {
        match deletion {
            Deletion::Expired => self.count_expired(chain, sequence - 1, sequence),
            Deletion::Routine { policy } => {
                self.summary.count(policy, RecordCounts { expired: 1, ..RecordCounts::default() })
            }
            Deletion::Erased { policy, erasure } => {
                self.summary.erasures[erasure].records += 1;
                self.summary.count(policy, RecordCounts { erased: 1, ..RecordCounts::default() });
            }
        }
    }

    /// Each counts under the policy of the first certificate that reached it.
    pub fn count_expired(&mut self, chain: Id, mut after: u64, last: u64) {
        let newest = self.summary.expiries.last().and_then(|expiry| self.policy(expiry.policy));
        let reaches =
            self.expired.get(&chain).into_iter().flatten().map(|(end, policy)| (*end, Some(*policy)));
        for (end, policy) in reaches.chain([(last, newest)]) {
            let expired = end.min(last).saturating_sub(after);
            self.summary.count(policy, RecordCounts { expired, ..RecordCounts::default() });
            after += expired;
        }
    }

    /// A certificate's last leaf proves the age of all before it.
    pub fn check_last_leaf(&mut self, at: &IndexedLeaf, report: &mut Report) {
        if let Some((leaf, before)) = self.claims.last_leaves.remove(&at.index)
            && at.leaf.time >= before
        {
            let (since, until) = (Some(before), Some(at.leaf.time));
            report.add(Problem { leaf: Some(leaf), since, until, ..Reason::BeyondCertificate.into() });
        }
    }

    /// For a range from the first leaf to `end`, of which some have expired.
    pub fn check_what_must_remain(&self, end: u64, chains: &Chains, report: &mut Report) {
        if let Some((leaf, _)) = self.claims.last_leaves.first_key_value() {
            report.add(Problem { leaf: Some(*leaf), ..Reason::Incomplete.into() });
        }
        let held = self.claims.held_ends.iter().filter(|(leaf, ..)| *leaf < end);
        let held = held.map(|(_, chain, sequence)| (*chain, *sequence, Reason::DeletedUnderHold));
        let expired = self
            .claims
            .expired_ends
            .iter()
            .map(|(chain, (_, sequence))| (*chain, *sequence, Reason::RecordsMissing));
        for (id, sequence, reason) in held.chain(expired) {
            let told = || report.problems.iter().any(|problem| problem.chain == Some(id));
            if let Some(chain) = chains.get(id).filter(|chain| chain.tip.sequence < sequence && !told()) {
                let (host, sequence, since) =
                    (Some(chain.host()), Some(chain.tip.sequence + 1), Some(chain.time()));
                report.add(Problem { host, chain: Some(id), sequence, since, ..reason.into() });
            }
        }
    }

    fn in_force(&self, time: Time) -> Option<usize> {
        self.summary.in_force(time)
    }

    fn policy(&self, version: u32) -> Option<usize> {
        (version as usize).checked_sub(1).filter(|policy| *policy < self.periods.len())
    }
}
