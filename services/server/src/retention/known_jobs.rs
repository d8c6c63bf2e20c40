//! The CI jobs that may expire whole, by the server's signed chains.

use std::collections::HashMap;

use countersign_proof::retention::HoldScope;
use countersign_record::{
    Id, Time,
    schema::{Act, Notice, Retention, act, notice, retention},
};
use countersign_store::effects::Record;

#[derive(Clone, Default)]
pub(super) struct KnownJobs {
    jobs: HashMap<Id, Job>,
    tokens: HashMap<Id, Token>,
    /// The last record that has been read of the job chain.
    last_record: u64,
}

#[derive(Clone)]
pub(super) struct Job {
    token: Id,
    enrolled: Time,
    pub ended: Option<Time>,
    /// The first record of each of its batches on the job chain.
    pub records: Vec<u64>,
}

#[derive(Clone, Default)]
struct Token {
    uses_left: u32,
    /// The service chain has counted the uses up to this record of the job chain.
    counted_until: u64,
}

impl Job {
    pub fn is_due(&self, host: Id, before: Time, holds: &[HoldScope]) -> bool {
        self.ended.is_some_and(|ended| {
            ended < before && !holds.iter().any(|hold| hold.meets(host, &(self.enrolled..=ended)))
        })
    }
}

impl KnownJobs {
    pub fn get(&self, host: Id) -> Option<&Job> {
        self.jobs.get(&host)
    }

    pub fn remove(&mut self, host: Id) {
        self.jobs.remove(&host);
    }

    /// Oldest first, so that one step's leaves lie together.
    pub fn due(&self, before: Time, holds: &[HoldScope]) -> impl Iterator<Item = (Id, &Job)> + use<'_> {
        let mut due =
            Vec::from_iter(self.jobs.iter().filter(|(host, job)| job.is_due(**host, before, holds)));
        due.sort_by_key(|(_, job)| &job.records);
        due.into_iter().map(|(host, job)| (*host, job))
    }

    /// The job's token, unless the service chain has counted that use.
    pub fn uncounted_token(&self, job: &Job) -> Option<Id> {
        Some(job.token).filter(|id| {
            self.tokens.get(id).is_some_and(|token| job.records.first() > Some(&token.counted_until))
        })
    }

    pub fn uses_left(&self, token: Id) -> u32 {
        self.tokens.get(&token).map_or(0, |token| token.uses_left)
    }

    pub fn learn_from_job_chain(&mut self, sequence: u64, record: &Record) {
        self.last_record = sequence;
        match record {
            Record::Notice(Notice { at_ms, kind: Some(notice::Kind::HostEnrolled(enrolled)) }) => {
                let (token, time) = (id(&enrolled.enrollment), Time::from_ms(*at_ms));
                self.spend(token);
                self.jobs.insert(
                    id(&enrolled.host),
                    Job { token, enrolled: time, ended: None, records: vec![sequence] },
                );
            }
            Record::Act(Act { at_ms, kind: Some(act::Kind::HostRetired(retired)), .. }) => {
                if let Some(job) = self.jobs.get_mut(&id(&retired.host)) {
                    job.ended = Some(Time::from_ms(*at_ms));
                    job.records.push(sequence);
                }
            }
            _ => {}
        }
    }

    pub fn learn_from_service_chain(&mut self, record: &Record) {
        match record {
            Record::Notice(Notice { kind: Some(notice::Kind::HostEnrolled(enrolled)), .. }) => {
                self.spend(id(&enrolled.enrollment))
            }
            Record::Act(Act { kind: Some(act::Kind::EnrollmentIssued(issued)), .. }) => {
                self.tokens.insert(id(&issued.id), Token { uses_left: issued.uses, counted_until: 0 });
            }
            Record::Act(Act { kind: Some(act::Kind::EnrollmentSpent(spent)), .. }) => {
                let token = self.tokens.entry(id(&spent.id)).or_default();
                *token = Token {
                    uses_left: token.uses_left.min(spent.uses_left),
                    counted_until: self.last_record,
                };
            }
            _ => named_in(record).into_iter().for_each(|host| self.remove(id(host))),
        }
    }

    fn spend(&mut self, token: Id) {
        self.tokens.entry(token).and_modify(|token| token.uses_left = token.uses_left.saturating_sub(1));
    }
}

/// The hosts and chains that must stay declared for a service record to make sense, to a verifier or to the tables.
fn named_in(record: &Record) -> Vec<&[u8]> {
    use retention::Kind::{ChainsExpired, ChainsHeld, RecordsErased};
    match record {
        Record::Notice(Notice { kind: Some(kind), .. }) => match kind {
            notice::Kind::HostRevoked(revoked) => vec![&revoked.host],
            notice::Kind::ForkDeclared(fork) => vec![&fork.host],
            notice::Kind::RecordsRejected(rejected) => vec![&rejected.chain],
            notice::Kind::RangeLost(lost) => vec![&lost.chain],
            notice::Kind::Retention(Retention { kind: Some(RecordsErased(erased)) }) => vec![&erased.chain],
            notice::Kind::Retention(Retention { kind: Some(ChainsHeld(chains) | ChainsExpired(chains)) }) => {
                chains.ends.iter().map(|end| &end.chain[..]).collect()
            }
            _ => Vec::new(),
        },
        Record::Act(Act { kind: Some(kind), .. }) => match kind {
            act::Kind::AccountMapped(mapped) => vec![&mapped.host],
            act::Kind::BlockPlaced(placed) => vec![placed.host()],
            act::Kind::FindingRaised(raised) => vec![raised.host()],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The schema has checked its length, if it is there at all.
pub(super) fn id(bytes: &[u8]) -> Id {
    Id::from_slice(bytes).unwrap_or_default()
}
