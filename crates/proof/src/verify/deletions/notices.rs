//! Takes in the service chain's notices about retention, and holds each to those before it.

use std::{collections::BTreeSet, time::Duration};

use countersign_record::{
    Id, Keep, Time,
    schema::{RecordsExpired, WitnessedAge, retention::Kind},
};

use super::{
    Deletions, Erased, Hold, NoticeTime,
    summary::{ErasureSummary, ExpirySummary, HoldSummary, PolicySummary},
};
use crate::{
    retention::{HoldScope, Periods},
    trust::Trust,
    verify::{Problem, Reason, Report, chains::IndexedLeaf},
};

impl Deletions {
    /// `None` if the notice contradicts an earlier one.
    pub fn learn(
        &mut self,
        kind: &Kind,
        time: Time,
        at: &IndexedLeaf,
        trust: &Trust,
        report: &mut Report,
    ) -> Option<()> {
        self.notices += 1;
        let moment = NoticeTime { order: self.notices, time };
        if time != at.leaf.time {
            self.claims.misdated.push(at.index);
        }
        let fault = |report: &mut Report, reason: Reason| {
            report.add(Problem { leaf: Some(at.index), since: Some(time), ..reason.into() });
        };
        let mut after_waiting = |wait_ms, must_wait: bool| {
            let wait = Duration::from_millis(wait_ms);
            if must_wait && wait < trust.waiting_period {
                fault(report, Reason::WaitCutShort);
            }
            time + wait
        };
        match kind {
            Kind::PolicySet(set) => {
                (set.version as usize == self.periods.len() + 1).then_some(())?;
                let periods = Periods::of(set);
                let shortens =
                    self.in_force(time).is_some_and(|old| periods.shorten(self.periods[old], time));
                let effective_at = after_waiting(set.wait_ms, shortens);
                self.periods.push(periods);
                self.summary.policies.push(PolicySummary {
                    version: set.version,
                    keep: periods.keep.to_string(),
                    keep_routine: periods.routine.map(|keep| keep.to_string()),
                    set_at: time,
                    effective_at,
                    ..PolicySummary::default()
                });
            }
            Kind::PolicyCancelled(cancelled) => {
                let policy = self.policy(cancelled.version)?;
                Some(&mut self.summary.policies[policy])
                    .filter(|summary| time < summary.effective_at)?
                    .cancelled_at = Some(time);
            }
            Kind::HoldPlaced(placed) => {
                self.place_hold(Id::from_slice(&placed.id)?, HoldScope::of(placed), moment)
            }
            Kind::HoldReleased(released) => {
                let id = Id::from_slice(&released.id)?;
                let ends = Some(after_waiting(released.wait_ms, true));
                self.summary.holds.iter_mut().find(|hold| hold.id == id && hold.ends_at.is_none())?.ends_at =
                    ends;
                self.holds.iter_mut().filter(|hold| hold.id == id).for_each(|hold| hold.ends = ends);
            }
            Kind::ChainsHeld(held) => {
                for end in &held.ends {
                    self.claims.held_ends.push((at.index, Id::from_slice(&end.chain)?, end.sequence));
                }
            }
            Kind::RecordsExpired(certificate) => {
                let policy =
                    self.in_force(time).filter(|policy| Some(*policy) == self.policy(certificate.policy));
                let (keep, before) =
                    (policy.map(|policy| self.periods[policy].keep), Time::from_ms(certificate.before_at_ms));
                if keep.is_none_or(|keep| before > keep.cutoff(time)) {
                    fault(report, Reason::DeletedTooYoung);
                }
                self.expiries.push((moment, before));
                self.expired_size = self.expired_size.max(certificate.size.min(at.index));
                if let Some(last) = certificate.size.checked_sub(1) {
                    let claim = self.claims.last_leaves.entry(last).or_insert((at.index, before));
                    claim.1 = claim.1.min(before);
                }
                let witnessed = keep.is_some_and(|keep| is_witnessed(certificate, keep, trust, report));
                self.claims.expiries.push((at.index, self.summary.expiries.len()));
                self.summary.expiries.push(ExpirySummary {
                    certified_at: time,
                    policy: certificate.policy,
                    before,
                    witnessed,
                    routine: false,
                });
            }
            Kind::RoutineExpired(certificate) => {
                let policy =
                    self.in_force(time).filter(|policy| Some(*policy) == self.policy(certificate.policy));
                let before = Time::from_ms(certificate.before_at_ms);
                if policy
                    .and_then(|policy| self.periods[policy].routine)
                    .is_none_or(|keep| before > keep.cutoff(time))
                {
                    fault(report, Reason::DeletedTooYoung);
                }
                self.routine_expiries.push((moment, before));
                let policy = certificate.policy;
                self.summary.expiries.push(ExpirySummary {
                    certified_at: time,
                    policy,
                    before,
                    witnessed: false,
                    routine: true,
                });
            }
            Kind::ChainsExpired(expired) => {
                let policy = self.policy(self.summary.expiries.last()?.policy)?;
                for end in &expired.ends {
                    let chain = Id::from_slice(&end.chain)?;
                    self.claims.expired_ends.insert(chain, (at.index, end.sequence));
                    let reaches = self.expired.entry(chain).or_default();
                    reaches.pop_if(|(_, earlier)| *earlier == policy);
                    reaches.push((end.sequence, policy));
                }
            }
            Kind::ErasureRequested(requested) => {
                let id = Id::from_slice(&requested.id)
                    .filter(|id| self.summary.erasures.iter().all(|known| known.id != *id))?;
                let effective_at = after_waiting(requested.wait_ms, true);
                self.summary.erasures.push(ErasureSummary {
                    id,
                    requested_at: time,
                    effective_at,
                    ..ErasureSummary::default()
                });
            }
            Kind::ErasureCancelled(cancelled) => {
                let erasure = self.erasure(&cancelled.id)?;
                Some(&mut self.summary.erasures[erasure])
                    .filter(|summary| time < summary.effective_at)?
                    .cancelled_at = Some(time);
            }
            Kind::RecordsErased(deletion) => {
                let erasure = self.erasure(&deletion.erasure)?;
                let chain = Id::from_slice(&deletion.chain)?;
                let request = &self.summary.erasures[erasure];
                if request.cancelled_at.is_some() || time < request.effective_at {
                    fault(report, Reason::WaitCutShort);
                }
                for range in &deletion.ranges {
                    let certified = &mut self.summary.erasures[erasure].certified;
                    *certified = certified.saturating_add(range.last.saturating_sub(range.first) + 1);
                    self.erased.entry((chain, range.first)).or_insert(Erased {
                        last: range.last,
                        moment,
                        erasure,
                    });
                }
            }
        }
        Some(())
    }

    fn place_hold(&mut self, id: Id, cover: HoldScope, moment: NoticeTime) {
        let hosts = cover.hosts.clone().map(Vec::from_iter);
        let ends = match self.summary.holds.iter_mut().find(|hold| hold.id == id) {
            Some(known) => {
                known.hosts = known.hosts.take().zip(hosts).map(|(known, added)| [known, added].concat());
                known.ends_at
            }
            None => {
                let (since, until) = (
                    Some(cover.since).filter(|since| since.ms() > 0),
                    Some(cover.until).filter(|until| *until < Time::MAX),
                );
                self.summary.holds.push(HoldSummary {
                    id,
                    placed_at: moment.time,
                    hosts,
                    since,
                    until,
                    ends_at: None,
                });
                None
            }
        };
        self.holds.push(Hold { id, cover, placed: moment.order, ends });
    }

    fn erasure(&self, id: &[u8]) -> Option<usize> {
        self.summary.erasures.iter().position(|erasure| erasure.id.as_bytes() == id)
    }
}

/// Whether enough trusted witnesses saw these records a whole period before the certificate was made.
///
/// Each must have cosigned the bundle's checkpoint too: that is its word that all three are one log.
fn is_witnessed(certificate: &RecordsExpired, keep: Keep, trust: &Trust, report: &Report) -> bool {
    let Some(ours) = &report.checkpoint else { return false };
    let cosigned = |note: &[u8]| {
        let checkpoint = trust.log.open(str::from_utf8(note).ok()?).ok()?;
        let fits = checkpoint.generation == ours.generation
            && (certificate.size..=ours.size).contains(&checkpoint.size);
        trust.cosignatures(&checkpoint).ok().filter(|_| fits)?.pop()
    };
    let attests = |age: &WitnessedAge| {
        let (earlier, later) = (cosigned(&age.earlier)?, cosigned(&age.later)?);
        let follows_this_log =
            ours.cosignatures.iter().any(|cosignature| cosignature.witness == later.witness);
        (earlier.witness == later.witness && follows_this_log && earlier.time <= keep.cutoff(later.time))
            .then_some(later.witness)
    };
    certificate.ages.iter().filter_map(attests).collect::<BTreeSet<_>>().len() >= trust.quorum.max(1)
}
