//! The one verifier, fed frames from a bundle or straight from the database.
//!
//! It trusts the trust file alone: hosts' keys count because the service chain binds them, the
//! service chain because the trusted key signed it. Its memory grows with the hosts and the service
//! chain, and not with the hosts' records.

mod chains;
mod deletions;
mod disclosure;
mod history;
mod report;
mod rules;
mod statement;
mod walk;

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, io, ops::ControlFlow};

use countersign_record::{
    Id, Time,
    schema::{Notice, Retention, notice::Kind as NoticeKind},
};
pub use deletions::summary::{
    Ages, ErasureSummary, ExpirySummary, HoldSummary, PolicySummary, RecordCounts,
    Summary as RetentionSummary,
};
pub use report::*;

use self::{
    chains::{Chains, IndexedLeaf},
    deletions::{Deletion, Deletions},
    disclosure::disclose,
    rules::RuleTexts,
    walk::Walk,
};
use crate::{
    Malformed,
    bundle::{self, Frame, Header, ReadError},
    checkpoint::{CheckpointError, VerifiedCheckpoint},
    pack::Entry,
    seal::{self, RecordKey},
    trust::Trust,
};

/// How many records one bundle may disclose.
pub const MAX_DISCLOSED: usize = 10_000;

/// Checks a bundle, and that its log extends `earlier`. An error means that the input is no
/// bundle at all, or cannot be read; anything else is in the report.
pub fn bundle(
    source: impl io::Read,
    trust: Trust,
    earlier: Option<VerifiedCheckpoint>,
) -> Result<Report, ReadError> {
    run(source, Verifier::new(trust, earlier))
}

/// Like [`bundle`], but it skips the signature of each head whose records a later head covers. It passes no record that
/// its host did not sign. It may find a forgery only at its chain's end, so after a failure ask [`bundle`] where it is.
pub fn bundle_by_last_heads(
    source: impl io::Read,
    trust: Trust,
    earlier: Option<VerifiedCheckpoint>,
) -> Result<Report, ReadError> {
    run(source, Verifier { may_put_off_signatures: true, ..Verifier::new(trust, earlier) })
}

fn run(source: impl io::Read, mut verifier: Verifier) -> Result<Report, ReadError> {
    match bundle::read(source, |frame| verifier.feed(frame)) {
        Ok(()) => {}
        Err(error @ (ReadError::Empty | ReadError::NotABundle | ReadError::Io(_))) => return Err(error),
        Err(error) => verifier.stop(Problem::detailed(Reason::Unreadable, error)),
    }
    Ok(verifier.finish())
}

pub struct Verifier {
    trust: Trust,
    earlier: Option<VerifiedCheckpoint>,
    stage: Stage,
    header: Header,
    checkpoint: Option<VerifiedCheckpoint>,
    walk: Walk,
    chains: Chains,
    deletions: Deletions,
    rule_texts: RuleTexts,
    /// The first of the range's leaves that are being skipped, and the time of the leaf before it.
    absent: Option<(u64, Time)>,
    some_were_absent: bool,
    may_put_off_signatures: bool,
    /// For the next batch.
    keys: BTreeMap<u64, RecordKey>,
    report: Report,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Header,
    Checkpoint,
    ServiceWalk,
    RangeWalk,
    Done,
    Stopped,
}

/// Why verification cannot go on.
struct Stop(Box<Problem>);

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Stop {
        Stop(Box::new(problem))
    }
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Stop {
        Problem::from(reason).into()
    }
}

impl From<Malformed> for Stop {
    fn from(error: Malformed) -> Stop {
        Problem::detailed(Reason::Unreadable, ReadError::from(error)).into()
    }
}

impl From<CheckpointError> for Stop {
    fn from(error: CheckpointError) -> Stop {
        match error {
            CheckpointError::Malformed(error) => error.into(),
            CheckpointError::OtherLog => Reason::OtherLog.into(),
            CheckpointError::Unsigned => Reason::Unsigned.into(),
            CheckpointError::OtherKey => Reason::OtherKey.into(),
            CheckpointError::Forged => Reason::SignatureForged.into(),
        }
    }
}

const OUT_OF_PLACE: Malformed = Malformed("order of frames");

impl Verifier {
    pub fn new(trust: Trust, earlier: Option<VerifiedCheckpoint>) -> Verifier {
        Verifier {
            stage: Stage::Header,
            header: Header { tenant: trust.tenant, range: 0..0, proofs_only: false },
            checkpoint: None,
            walk: Walk::default(),
            chains: Chains::new(trust.tenant, *trust.log.key()),
            deletions: Deletions::default(),
            rule_texts: RuleTexts::default(),
            absent: None,
            some_were_absent: false,
            may_put_off_signatures: false,
            keys: BTreeMap::new(),
            report: Report::default(),
            trust,
            earlier,
        }
    }

    /// Breaks once further frames can add nothing.
    pub fn feed(&mut self, frame: Frame<'_>) -> ControlFlow<()> {
        if self.stage != Stage::Stopped
            && let Err(Stop(problem)) = self.step(frame)
        {
            self.stop(*problem);
        }
        match self.stage {
            Stage::Stopped => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }

    pub fn finish(mut self) -> Report {
        if !matches!(self.stage, Stage::Done | Stage::Stopped) {
            self.stop(Reason::Incomplete.into());
        }
        self.report.chains = self.chains.summaries();
        self.report.lost.extend(self.chains.lost_tails());
        let retention = self.deletions.summary.finish();
        let RecordCounts { kept, withheld, expired, erased, .. } = retention.records;
        let shown = kept + withheld + erased + self.report.rejected + self.report.resent;
        (self.report.present, self.report.withheld) = (kept, withheld);
        (self.report.records, self.report.retention) = (shown.saturating_add(expired), retention);
        self.report.ok = self.report.problems.is_empty();
        statement::write(&mut self.report, self.earlier.as_deref());
        self.report
    }

    fn stop(&mut self, problem: Problem) {
        self.report.add(problem);
        self.stage = Stage::Stopped;
    }

    fn step(&mut self, frame: Frame<'_>) -> Result<(), Stop> {
        if !self.keys.is_empty() && !matches!(frame, Frame::Key { .. } | Frame::Batch { .. }) {
            return Err(OUT_OF_PLACE.into());
        }
        let range = self.header.range.clone();
        let start = self.walk.position;
        match (self.stage, frame) {
            (Stage::Header, Frame::Header(header)) => (self.header, self.stage) = (header, Stage::Checkpoint),
            (Stage::Checkpoint, Frame::Checkpoint(note)) => self.open(note)?,
            (Stage::ServiceWalk | Stage::RangeWalk, Frame::Gap(count)) => {
                self.walk.gap(count, &mut self.report)
            }
            (Stage::ServiceWalk | Stage::RangeWalk, Frame::EndOfWalk) => self.end_walk(),
            (Stage::ServiceWalk, Frame::Subtree { height, hash }) => self.walk.skip(height, hash)?,
            (Stage::ServiceWalk, Frame::Batch { leaf, pack }) => self.service_batch(leaf, pack)?,
            (Stage::RangeWalk, Frame::Subtree { height, hash }) => {
                self.walk.skip(height, hash)?;
                if start < range.end && self.walk.position > range.start {
                    // Expiry prunes from the first leaf, and keeps the last that it covers.
                    if range.start > 0 || self.walk.position >= range.end {
                        return Err(Problem { leaf: Some(start), ..Reason::Incomplete.into() }.into());
                    }
                    self.absent.get_or_insert((start, self.walk.time.unwrap_or_default()));
                }
            }
            (Stage::RangeWalk, Frame::Leaf(leaf)) if start < range.start => self.head_before_range(leaf),
            (Stage::RangeWalk, Frame::Leaf(leaf)) if start < range.end => self.batch(leaf, &[])?,
            (Stage::RangeWalk, Frame::Batch { leaf, pack }) if range.contains(&start) => {
                self.batch(leaf, pack)?
            }
            (Stage::RangeWalk, Frame::Mark) => {
                // Each chain needs one. The rest leaves room for sizes that an auditor asked for.
                if self.walk.mark() > self.chains.len() + 16 {
                    return Err(Malformed("list of marks: more than its chains can name").into());
                }
            }
            (Stage::ServiceWalk | Stage::RangeWalk, Frame::Key { sequence, key }) => {
                let room =
                    self.keys.len() + self.rule_texts.keys_used + self.report.disclosed.len() < MAX_DISCLOSED;
                if !room || self.keys.insert(sequence, key).is_some() {
                    return Err(Malformed("list of keys: one repeats, or there are over 10,000").into());
                }
            }
            _ => return Err(OUT_OF_PLACE.into()),
        }
        if self.checkpoint.as_ref().is_some_and(|checkpoint| self.walk.position > checkpoint.size) {
            return Err(Reason::RootDiffers.into());
        }
        if self.stage == Stage::RangeWalk
            && self.earlier.as_ref().is_some_and(|earlier| earlier.size == self.walk.position)
        {
            self.walk.mark();
        }
        Ok(())
    }

    fn open(&mut self, note: &str) -> Result<(), Stop> {
        let checkpoint = self.trust.log.open(note)?;
        let cosignatures = self.trust.cosignatures(&checkpoint)?;
        let range = &self.header.range;
        if self.header.tenant != self.trust.tenant {
            return Err(Reason::OtherLog.into());
        }
        if range.is_empty() {
            return Err(Reason::Empty.into());
        }
        if range.end > checkpoint.size {
            return Err(Malformed("range: it ends past its checkpoint").into());
        }
        if cosignatures.len() < self.trust.quorum {
            let (found, needed) = (cosignatures.len(), self.trust.quorum);
            let detail = format!(
                "{found} of the trust file's witnesses cosigned the checkpoint, and it demands {needed}"
            );
            self.report.add(Problem::detailed(Reason::QuorumNotMet, detail));
        }
        (self.report.first_leaf, self.report.leaves) = (range.start, range.end - range.start);
        self.report.checkpoint = Some(CheckpointSummary {
            origin: self.trust.log.named_key(checkpoint.generation).name().into(),
            generation: checkpoint.generation,
            size: checkpoint.size,
            root: hex::encode(checkpoint.root),
            cosignatures,
            note: note.into(),
        });
        (self.checkpoint, self.stage) = (Some(checkpoint), Stage::ServiceWalk);
        Ok(())
    }

    fn service_batch(&mut self, leaf: &[u8], pack: &[u8]) -> Result<(), Stop> {
        let mut keys = std::mem::take(&mut self.keys);
        let report = &mut self.report;
        let Some(at) = self.walk.leaf(leaf, report) else { return Ok(()) };
        let (id, is_of_jobs) = (at.head().chain, at.head().chain == Id::JOBS);
        if !id.is_servers() || is_of_jobs && (pack.is_empty() || !keys.is_empty()) {
            return Err(OUT_OF_PLACE.into());
        }
        self.chains.show_service_leaf(at.index);
        if !is_of_jobs {
            self.deletions.note_service_leaf(&at);
        }
        let chain = self.chains.authenticate(&at, self.may_put_off_signatures && !is_of_jobs, report);
        let entries = chain.and_then(|chain| {
            if is_of_jobs {
                chain.skip_expired_jobs(at.head(), pack);
            }
            chain.follow(&at, pack, false, None, report)
        });
        for (sequence, entry) in entries.into_iter().flatten() {
            self.report.service_records += 1;
            if let (Entry::Present(record), Some(key)) = (&entry, keys.get(&sequence))
                && self.rule_texts.open(self.trust.tenant, sequence, key, record).is_some()
            {
                keys.remove(&sequence);
            }
            if let Entry::Present(record) = entry
                && let Some(notice) = seal::read_clear(record)
                && notice.ok().and_then(|notice| self.learn(&notice, sequence, &at)).is_none()
            {
                self.chains.servers(id).fail(Reason::RecordInvalid, sequence, &at, &mut self.report);
            }
        }
        for sequence in keys.into_keys() {
            let (host, sequence) = (Some(Id::SERVICE), Some(sequence));
            self.report.add(Problem { host, chain: host, sequence, ..Reason::DisclosureFalse.into() });
        }
        Ok(())
    }

    fn learn(&mut self, notice: &Notice, sequence: u64, at: &IndexedLeaf) -> Option<()> {
        match &notice.kind {
            Some(NoticeKind::HostEnrolled(_) | NoticeKind::HostRevoked(_)) => {}
            // What binds a verifier for good must not be able to expire.
            _ if at.head().chain == Id::JOBS => return None,
            Some(NoticeKind::Retention(Retention { kind: Some(kind) })) => {
                self.deletions.learn(kind, Time::from_ms(notice.at_ms), at, &self.trust, &mut self.report)?
            }
            Some(NoticeKind::RulesPublished(published)) => self.rule_texts.publish(
                *published,
                sequence,
                Time::from_ms(notice.at_ms),
                &mut self.report,
            )?,
            Some(NoticeKind::GenerationStarted(started)) => self.deletions.note_restore(started.kept_size),
            _ => {}
        }
        self.chains.learn(notice, at, &mut self.report)
    }

    /// A chain's last head before the range, from which its records in the range go on.
    fn head_before_range(&mut self, leaf: &[u8]) {
        if let Some(at) = self.walk.leaf(leaf, &mut self.report)
            && !at.head().chain.is_servers()
            && let Some(chain) = self.chains.authenticate(&at, false, &mut self.report)
        {
            chain.resume_at(&at);
        }
    }

    fn batch(&mut self, leaf: &[u8], pack: &[u8]) -> Result<(), Stop> {
        let keys = std::mem::take(&mut self.keys);
        let report = &mut self.report;
        let Some(at) = self.walk.leaf(leaf, report) else { return Ok(()) };
        report.since.get_or_insert(at.leaf.time);
        report.until = Some(at.leaf.time);
        self.deletions.check_last_leaf(&at, report);
        if let Some((leaf, since)) = self.absent.take() {
            self.some_were_absent = true;
            if let Err(reason) = self.deletions.may_expire(Id::SERVICE, since..=at.leaf.time)
                && report.problems.iter().all(|told| told.reason != reason)
            {
                report.add(Problem {
                    leaf: Some(leaf),
                    since: Some(since),
                    until: report.until,
                    ..reason.into()
                });
            }
        }
        // Of a CI job that has expired whole, a proof may still need a leaf.
        let is_of_expired_job = pack.is_empty()
            && keys.is_empty()
            && (at.head().chain == Id::JOBS || self.chains.get(at.head().chain).is_none())
            && self.deletions.may_expire(at.head().host, at.leaf.time..=at.leaf.time).is_ok();
        if is_of_expired_job {
            return Ok(());
        }
        if at.head().chain.is_servers() {
            // The first walk must have shown this leaf, with its records.
            if !self.chains.service_leaf_was_shown(at.index) {
                let service = self.chains.servers(at.head().chain);
                service.fail(Reason::RecordsMissing, service.tip.sequence + 1, &at, report);
            }
            return if pack.is_empty() && keys.is_empty() { Ok(()) } else { Err(OUT_OF_PLACE.into()) };
        }
        // With no records, no links lead from the last head to this one.
        let may_put_off = self.may_put_off_signatures && !pack.is_empty();
        let Some(chain) = self.chains.authenticate(&at, may_put_off, report) else { return Ok(()) };
        let deletions = &mut self.deletions;
        let time = at.leaf.time;
        let is_certified = || {
            matches!(
                deletions.may_expire(at.head().host, time..=time),
                Ok(()) | Err(Reason::DeletedUnderHold)
            )
        };
        if pack.is_empty() && keys.is_empty() && at.head().tip.sequence > chain.tip.sequence && is_certified()
        {
            chain.skip_to(&at, deletions, report);
            return Ok(());
        }
        let Some(entries) = chain.follow(&at, pack, self.header.proofs_only, Some(deletions), report) else {
            return Ok(());
        };
        let (mut kept, mut withheld) = (0, 0);
        for (sequence, entry) in &entries {
            match entry {
                Entry::Present(_) => kept += 1,
                Entry::Withheld(_) => withheld += 1,
                Entry::Removed(_) | Entry::RemovedRoutine(_) => {
                    match (deletions.excuse(&at, *sequence, *entry), chain.rejection(*sequence, &at)) {
                        (Ok(deletion @ Deletion::Erased { .. }), _) | (Ok(deletion), None) => {
                            deletions.count_deleted(at.head().chain, *sequence, deletion)
                        }
                        (_, Some(true)) => report.resent += 1,
                        _ => report.rejected += 1,
                    }
                }
            }
        }
        deletions.count_kept(&at, kept, withheld);
        keys.iter().for_each(|(sequence, key)| disclose(&at, &entries, *sequence, key, report));
        Ok(())
    }

    fn end_walk(&mut self) {
        let Some(checkpoint) = self.checkpoint.as_deref() else { return };
        self.chains.check_last_signatures(&mut self.report);
        let leads = self.walk.leads_to(checkpoint);
        let told = self
            .report
            .problems
            .iter()
            .any(|problem| matches!(problem.reason, Reason::LeavesMissing | Reason::RootDiffers));
        if !leads && !told {
            self.report.add(Reason::RootDiffers.into());
        }
        if self.stage == Stage::ServiceWalk {
            self.deletions.end_service_walk(&mut self.report);
            (self.walk, self.stage) = (Walk::default(), Stage::RangeWalk);
            return;
        }
        self.stage = Stage::Done;
        let whole = self.header.range == (0..checkpoint.size);
        history::check(
            checkpoint,
            self.earlier.as_deref(),
            &self.chains,
            &self.walk,
            self.deletions.expired_size,
            &mut self.report,
        );
        if self.some_were_absent && !self.walk.has_gap {
            self.deletions.check_what_must_remain(self.header.range.end, &self.chains, &mut self.report);
        }
        if !self.walk.has_gap && self.header.range.start == 0 {
            history::check_forks_have_parents(&self.chains, &mut self.report);
        }
        if self.walk.has_gap && whole {
            history::name_absent_hosts(&self.chains, &mut self.report);
        }
    }
}
