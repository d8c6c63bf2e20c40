//! Every chain that the service chain declares, and how far each has been followed.

use std::collections::{BTreeMap, HashMap};

use countersign_record::{
    Id, Time,
    schema::{Notice, Retention, notice::Kind, retention},
};

use super::{
    deletions::Deletions,
    report::{ChainSummary, ForkSummary, LostRange, Problem, Reason, Report, Seam},
};
use crate::{
    Digest, VerifyingKey,
    chain::Tip,
    checkpoint::Checkpoint,
    head::{Fork, Head, Leaf},
    pack::{self, Entry},
};

pub(super) struct Chains {
    tenant: Id,
    chains: BTreeMap<Id, Chain>,
    /// The leaf at which each revoked host was revoked.
    revoked: HashMap<Id, u64>,
    /// Where the leaves of the service walk are, in order.
    service_leaves: Vec<u64>,
    /// The leaf that started the newest generation so far.
    seam_leaf: Option<u64>,
}

pub(super) struct Chain {
    host: Id,
    key: VerifyingKey,
    fork: Option<Fork>,
    pub tip: Tip,
    /// When the server took the head at `tip`, or learned of the chain.
    time: Time,
    /// The leaf of the head at `tip`.
    leaf: Option<u64>,
    first_in_range: Option<u64>,
    /// The checkpoint that its newest head names, and that head's leaf.
    pub seen: Option<(Checkpoint, u64)>,
    /// The leaf of each rejected record's first certificate, which must come before the record's
    /// head. Otherwise the server could delete any old record by appending one. True if it was resent.
    rejected: HashMap<u64, (u64, bool)>,
    /// By the range's first sequence number.
    lost: HashMap<u64, Vec<Loss>>,
    /// The links from which its forks say that they go on.
    forked_at: Vec<Tip>,
    /// Its newest head, if that one's signature has yet to be checked.
    unchecked: Option<IndexedLeaf>,
    pub broken: bool,
    /// Its one entry in the report's problems.
    problem: Option<usize>,
}

/// A certificate that a restore lost some records.
struct Loss {
    after: Tip,
    seam_leaf: u64,
    certificate_leaf: u64,
}

/// A leaf, with its position in the log.
#[derive(Clone, Copy)]
pub(super) struct IndexedLeaf {
    pub index: u64,
    pub leaf: Leaf,
}

impl IndexedLeaf {
    pub fn head(&self) -> &Head {
        self.leaf.head.claimed()
    }
}

impl Chains {
    pub fn new(tenant: Id, log_key: VerifyingKey) -> Chains {
        let own = |id| (id, Chain::new(tenant, id, log_key, None, Time::default()));
        Chains {
            tenant,
            chains: [Id::SERVICE, Id::JOBS].map(own).into(),
            revoked: HashMap::new(),
            service_leaves: Vec::new(),
            seam_leaf: None,
        }
    }

    pub fn len(&self) -> usize {
        self.chains.len()
    }

    /// The job chain if that is named, and otherwise the service chain.
    pub fn servers(&mut self, id: Id) -> &mut Chain {
        self.chains.get_mut(&if id == Id::JOBS { id } else { Id::SERVICE }).expect("`new` adds both")
    }

    pub fn show_service_leaf(&mut self, index: u64) {
        self.service_leaves.push(index);
    }

    pub fn service_leaf_was_shown(&self, index: u64) -> bool {
        self.service_leaves.binary_search(&index).is_ok()
    }

    /// Takes in a notice that the log's key has signed. `None` if it contradicts an earlier one.
    pub fn learn(&mut self, notice: &Notice, at: &IndexedLeaf, report: &mut Report) -> Option<()> {
        let digest = |bytes: &[u8]| Digest::try_from(bytes).ok();
        let time = at.leaf.time;
        match notice.kind.as_ref()? {
            // Otherwise a held job could vanish whole, together with its declaration.
            Kind::Retention(Retention { kind: Some(retention::Kind::ChainsHeld(held)) }) => {
                held.ends.iter().all(|end| self.host_chain(&end.chain).is_some()).then_some(())?
            }
            Kind::SealingKeyAdded(_) | Kind::Retention(_) => {}
            Kind::HostEnrolled(enrolled) => {
                let (host, key) =
                    (Id::from_slice(&enrolled.host)?, enrolled.signing_key[..].try_into().ok()?);
                self.declare(host, Chain::new(self.tenant, host, key, None, time))?;
            }
            Kind::HostRevoked(revoked) => {
                _ = self.revoked.entry(Id::from_slice(&revoked.host)?).or_insert(at.index)
            }
            Kind::ForkDeclared(declared) => {
                let (host, chain) = (Id::from_slice(&declared.host)?, Id::from_slice(&declared.chain)?);
                let common = Tip { sequence: declared.common_sequence, link: digest(&declared.common_link)? };
                let fork = Fork { parent: Id::from_slice(&declared.parent)?, common };
                let parent = self.host_chain(&declared.parent).filter(|parent| parent.host == host)?;
                parent.forked_at.push(common);
                let key = parent.key;
                self.declare(chain, Chain::new(self.tenant, host, key, Some(fork), time))?;
                let (parent, common_sequence) = (fork.parent, common.sequence);
                report.forks.push(ForkSummary { host, chain, parent, common_sequence, declared_at: time });
            }
            Kind::RecordsRejected(refusal) => {
                let rejected = &mut self.host_chain(&refusal.chain)?.rejected;
                refusal
                    .sequences
                    .iter()
                    .for_each(|sequence| _ = rejected.entry(*sequence).or_insert((at.index, refusal.resent)));
            }
            Kind::GenerationStarted(started) => {
                let rises = started.generation > report.seams.last().map_or(1, |seam| seam.generation);
                rises.then_some(())?;
                self.seam_leaf = Some(at.index);
                report.seams.push(Seam {
                    generation: started.generation,
                    started_at: time,
                    kept_leaves: started.kept_size,
                    lost_leaves: started.lost_size.saturating_sub(started.kept_size),
                });
            }
            Kind::RulesPublished(_) => {}
            Kind::RangeLost(range) => {
                // Only a restore excuses a loss.
                let seam_leaf = self.seam_leaf?;
                let after = Tip { sequence: range.last_sequence, link: digest(&range.last_link)? };
                let loss = Loss { after, seam_leaf, certificate_leaf: at.index };
                self.host_chain(&range.chain)?.lost.entry(range.first_sequence).or_default().push(loss);
            }
        }
        Some(())
    }

    fn declare(&mut self, id: Id, chain: Chain) -> Option<()> {
        (!self.chains.contains_key(&id)).then(|| _ = self.chains.insert(id, chain))
    }

    fn host_chain(&mut self, id: &[u8]) -> Option<&mut Chain> {
        self.chains.get_mut(&Id::from_slice(id).filter(|id| !id.is_servers())?)
    }

    /// The chain of a head that its host signed and was free to send. Otherwise reports why not.
    ///
    /// With `may_put_off`, the caller goes on to require links from the last head to this one. This head's signature
    /// then covers all that the last one's did, and is itself checked only if no such head follows.
    pub fn authenticate(
        &mut self,
        at: &IndexedLeaf,
        may_put_off: bool,
        report: &mut Report,
    ) -> Option<&mut Chain> {
        let head = at.head();
        let declared =
            |chain: &&mut Chain| (head.tenant, head.host, head.fork) == (self.tenant, chain.host, chain.fork);
        let Some(chain) = self.chains.get_mut(&head.chain).filter(declared) else {
            if !report.problems.iter().any(|problem| problem.chain == Some(head.chain)) {
                report.add(locate(Reason::ChainUnknown, at, head.tip.sequence, at.leaf.time));
            }
            return None;
        };
        // A certified loss lets the links break off.
        let is_signed = if may_put_off && chain.lost.is_empty() {
            report.signatures_skipped += u64::from(chain.unchecked.replace(*at).is_some());
            true
        } else {
            chain.check_last_signature(report);
            at.leaf.head.verify(&chain.key).is_some()
        };
        let fault = match is_signed {
            false => Reason::HeadForged,
            true if self.revoked.get(&head.host).is_some_and(|&leaf| leaf < at.index) => Reason::HostRevoked,
            true => return Some(chain),
        };
        chain.fail(fault, chain.tip.sequence + 1, at, report);
        None
    }

    pub fn check_last_signatures(&mut self, report: &mut Report) {
        self.chains.values_mut().for_each(|chain| chain.check_last_signature(report));
    }

    pub fn get(&self, id: Id) -> Option<&Chain> {
        self.chains.get(&id)
    }

    pub fn hosts(&self) -> impl Iterator<Item = (Id, Id, &Chain)> {
        self.chains.iter().filter(|(id, _)| !id.is_servers()).map(|(id, chain)| (chain.host, *id, chain))
    }

    /// Certified losses that no later head will show, since their hosts are revoked.
    pub fn lost_tails(&self) -> impl Iterator<Item = LostRange> {
        self.hosts().filter(|(host, ..)| self.revoked.contains_key(host)).filter_map(|(_, chain, state)| {
            let first_sequence = state.tip.sequence + 1;
            Some(LostRange {
                chain,
                first_sequence,
                last_sequence: state.lost.get(&first_sequence)?.last()?.after.sequence,
            })
        })
    }

    pub fn summaries(&self) -> Vec<ChainSummary> {
        let summary = |(host, chain, state): (Id, Id, &Chain)| {
            let first_sequence = state.first_in_range?;
            Some(ChainSummary {
                host,
                chain,
                first_sequence,
                last_sequence: state.tip.sequence,
                ok: !state.broken,
            })
        };
        self.hosts().filter_map(summary).collect()
    }
}

impl Chain {
    fn new(tenant: Id, host: Id, key: VerifyingKey, fork: Option<Fork>, time: Time) -> Chain {
        Chain {
            host,
            key,
            fork,
            tip: fork.map_or_else(|| Tip::genesis(tenant, host), |fork| fork.common),
            time,
            leaf: None,
            first_in_range: None,
            seen: None,
            rejected: HashMap::new(),
            lost: HashMap::new(),
            forked_at: Vec::new(),
            unchecked: None,
            broken: false,
            problem: None,
        }
    }

    fn check_last_signature(&mut self, report: &mut Report) {
        if let Some(at) = self.unchecked.take().filter(|at| at.leaf.head.verify(&self.key).is_none()) {
            self.fail(Reason::HeadForged, at.head().tip.sequence, &at, report);
        }
    }

    pub fn host(&self) -> Id {
        self.host
    }

    pub fn fork(&self) -> Option<Fork> {
        self.fork
    }

    pub fn has_head_in_range(&self) -> bool {
        self.first_in_range.is_some()
    }

    /// When the server took its newest head, or learned of it.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Goes on from an authenticated head, whatever came before it.
    pub fn resume_at(&mut self, at: &IndexedLeaf) {
        (self.tip, self.time, self.leaf) = (at.head().tip, at.leaf.time, Some(at.index));
    }

    /// Goes on from where a pack of the job chain begins, unless that would take its numbers back.
    pub fn skip_expired_jobs(&mut self, head: &Head, pack: &[u8]) {
        let before = head.tip.sequence.saturating_sub(pack::entries(pack).count() as u64);
        self.tip = Tip::of_jobs(head.tenant, before.max(self.tip.sequence));
    }

    /// Goes on from an authenticated head whose records, and any since the last, have expired.
    pub fn skip_to(&mut self, at: &IndexedLeaf, deletions: &mut Deletions, report: &mut Report) {
        let head = at.head();
        let first_sequence = self.tip.sequence + 1;
        self.first_in_range.get_or_insert(first_sequence);
        self.seen = head.seen.map(|seen| (seen, at.index));
        match deletions.may_expire(self.host, self.time.min(at.leaf.time)..=at.leaf.time) {
            Ok(()) => deletions.count_expired(head.chain, self.tip.sequence, head.tip.sequence),
            Err(reason) => self.fail(reason, first_sequence, at, report),
        }
        self.resume_at(at);
    }

    /// If the server turned this record away as it came: whether that was because it was resent.
    pub fn rejection(&self, sequence: u64, at: &IndexedLeaf) -> Option<bool> {
        self.rejected.get(&sequence).filter(|(leaf, _)| *leaf < at.index).map(|(_, resent)| *resent)
    }

    /// Checks the records up to an authenticated head. Returns them, numbered, if they hold.
    pub fn follow<'a>(
        &mut self,
        at: &IndexedLeaf,
        pack: &'a [u8],
        may_withhold: bool,
        deletions: Option<&Deletions>,
        report: &mut Report,
    ) -> Option<Vec<(u64, Entry<'a>)>> {
        let head = at.head();
        let first_sequence = self.tip.sequence + 1;
        self.first_in_range.get_or_insert(first_sequence);
        self.seen = head.seen.map(|seen| (seen, at.index));

        let mut entries = Vec::new();
        let mut fault = None;
        let mut from = |tip: Tip| {
            (entries, fault) = (Vec::new(), None);
            pack::follow(tip, head.tip, pack, |tip, entry| {
                let excused = match (entry, deletions) {
                    (Entry::Present(_), _) => Ok(()),
                    (Entry::Withheld(_), _) if may_withhold => Ok(()),
                    (Entry::Removed(_), _) if self.rejection(tip.sequence, at).is_some() => Ok(()),
                    (Entry::Removed(_) | Entry::RemovedRoutine(_), Some(deletions)) => {
                        deletions.excuse(at, tip.sequence, entry).map(drop)
                    }
                    _ => Err(Reason::RecordUncertified),
                };
                if let Err(reason) = excused {
                    fault.get_or_insert((reason, tip.sequence));
                }
                if self.forked_at.iter().any(|common| common.sequence == tip.sequence && common != tip) {
                    fault.get_or_insert((Reason::ForkFalse, tip.sequence));
                }
                entries.push((tip.sequence, entry));
            })
        };
        // A certificate of loss that outlived a second restore may cover records that came back.
        let followed = from(self.tip).or_else(|broken| {
            // A restore can lose only what came after the last head that it kept.
            let between = |loss: &&Loss| self.leaf < Some(loss.seam_leaf) && loss.certificate_leaf < at.index;
            let loss = self.lost.get(&first_sequence).and_then(|losses| losses.iter().rfind(between));
            let after = loss.ok_or(broken)?.after;
            report.lost.push(LostRange { chain: head.chain, first_sequence, last_sequence: after.sequence });
            from(after)
        });
        let fault = followed.err().map(|broken| (broken.kind.into(), broken.sequence)).or(fault);
        if let Some((reason, sequence)) = fault {
            self.fail(reason, sequence, at, report);
        }
        self.resume_at(at);
        fault.is_none().then_some(entries)
    }

    /// Reports a chain's first fault. Later ones only widen its interval.
    pub fn fail(&mut self, reason: Reason, sequence: u64, at: &IndexedLeaf, report: &mut Report) {
        if !std::mem::replace(&mut self.broken, true) {
            let last_proved_sequence = Some(self.tip.sequence.min(sequence.saturating_sub(1)));
            self.problem =
                report.add(Problem { last_proved_sequence, ..locate(reason, at, sequence, self.time) });
        } else if let Some(problem) = self.problem {
            report.problems[problem].until = Some(at.leaf.time);
        }
    }
}

fn locate(reason: Reason, at: &IndexedLeaf, sequence: u64, since: Time) -> Problem {
    Problem {
        host: Some(at.head().host),
        chain: Some(at.head().chain),
        sequence: Some(sequence),
        leaf: Some(at.index),
        since: Some(since),
        until: Some(at.leaf.time),
        ..reason.into()
    }
}
