//! What may be deleted, by the service chain itself. Whatever deletes takes its authority from here, and never from
//! the tables, which anyone who can write to the database could edit.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use countersign_proof::retention::{HoldScope, Periods};
use countersign_record::{
    Id, Time,
    schema::{Act, Notice, Retention, act, notice, retention::Kind},
};
use countersign_store::{self as store, Transaction, accounts::Span, effects::Record};
use tokio::sync::{Mutex, watch};

use super::{
    backlog::InForce,
    known_jobs::{KnownJobs, id},
};
use crate::{
    error::{Error, Result},
    service_log::Cursor,
    tenant::Tenant,
};

/// The operation that gives the name of a hold's hosts. It follows the act that places the hold.
pub(super) const HOLD_BY_NAME: &str = "hold.host_name";

#[derive(Default)]
pub(crate) struct DeletionRulesCache {
    followed: Mutex<(Option<Cursor>, Arc<DeletionRules>)>,
    /// Apart, so that ingestion need not wait for the chain to be read.
    pub(super) erasures_in_force: watch::Sender<Option<Arc<InForce>>>,
    pub(super) reading_erasures: Mutex<()>,
}

#[derive(Clone, Default)]
pub(crate) struct DeletionRules {
    policies: Vec<Policy>,
    pub(super) holds: Vec<Hold>,
    /// By the certificate's number.
    pub(super) expiries: BTreeMap<u64, Expiry>,
    pub(super) routine_expiries: BTreeMap<u64, Expiry>,
    pub(super) erasures: Vec<Erasure>,
    /// Each chain's host and number.
    pub(super) chains: HashMap<Id, (Id, i64)>,
    pub(super) jobs: KnownJobs,
    /// When each chain that the job chain declares began.
    job_starts: HashMap<Id, Time>,
    /// In lower case.
    host_names: HashMap<Id, String>,
    spans: HashMap<Id, Vec<Span>>,
    /// By chain and first record, the last.
    erased: BTreeMap<(Id, u64), u64>,
    pub(super) expired: HashMap<Id, u64>,
    /// Whether all deletions have been counted, once there has been one.
    is_counted: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Policy {
    pub version: u32,
    pub periods: Periods,
    /// Absent if it was cancelled.
    effective: Option<Time>,
}

#[derive(Clone)]
pub(super) struct Hold {
    pub id: Id,
    record: u64,
    pub cover: HoldScope,
    pub ends: Option<Time>,
    person: Option<String>,
    host_name: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub before: Time,
    pub certified: Time,
}

/// One that was not cancelled.
#[derive(Clone)]
pub(super) struct Erasure {
    pub id: Id,
    record: u64,
    pub effective: Time,
    person: String,
    /// The person's accounts when it took effect, once a mapping has changed since.
    spans: Option<Vec<Span>>,
}

/// As far as `transaction` sees the service chain. Each call reads only what is new.
pub(crate) async fn rules(tenant: &Tenant, transaction: &mut Transaction) -> Result<Arc<DeletionRules>> {
    let mut followed = tenant.state::<DeletionRulesCache>().followed.lock().await;
    let end = Cursor::end(transaction).await?;
    let was_begun = followed.0.is_some();
    let mut outcome = follow(tenant, transaction, &mut followed, end).await;
    // A restore may have taken the chain back.
    if was_begun && matches!(outcome, Err(Error::Damaged(_))) {
        *followed = Default::default();
        outcome = follow(tenant, transaction, &mut followed, end).await;
    }
    outcome.map(|()| followed.1.clone())
}

/// The number of each chain that has lost records, with the last of them.
pub(crate) async fn last_deleted(tenant: &Tenant) -> Result<Vec<(i64, i64)>> {
    let rules = rules(tenant, &mut tenant.begin().await?).await?;
    let mut last = rules.expired.clone();
    for ((chain, _), erased) in &rules.erased {
        last.entry(*chain).and_modify(|last| *last = (*last).max(*erased)).or_insert(*erased);
    }
    // No certificate says how far it reaches in a CI job.
    let before = rules.expired_before();
    last.extend(
        rules
            .job_starts
            .iter()
            .filter(|(_, start)| **start < before)
            .map(|(job, _)| (*job, i64::MAX.unsigned_abs())),
    );
    Ok(last
        .iter()
        .filter_map(|(chain, last)| Some((rules.chains.get(chain)?.1, last.cast_signed())))
        .collect())
}

async fn follow(
    tenant: &Tenant,
    transaction: &mut Transaction,
    (reached, rules): &mut (Option<Cursor>, Arc<DeletionRules>),
    end: Cursor,
) -> Result<()> {
    let (mut cursor, mut has_swept) = (reached.unwrap_or(Cursor::start(tenant)), false);
    while cursor.is_before(&end) {
        for record in cursor.read(tenant, transaction, &end).await? {
            let was_counting = rules.is_counting();
            match record.chain {
                Id::JOBS => Arc::make_mut(rules).learn_job(record.sequence, &record.opened),
                _ => Arc::make_mut(rules).learn(record.sequence, &record.opened),
            }
            has_swept |= was_counting && !rules.is_counting();
        }
        *reached = Some(cursor);
    }
    if has_swept {
        drop_deleted_jobs(transaction, Arc::make_mut(rules)).await?;
    }
    if cursor == end { Ok(()) } else { Err(Error::Damaged("service chain")) }
}

/// Saves their memory. Forgetting a job can only keep its records from being deleted.
async fn drop_deleted_jobs(transaction: &mut Transaction, rules: &mut DeletionRules) -> Result<()> {
    let due = Vec::from_iter(rules.jobs.due(rules.expired_before(), &[]).map(|(host, _)| host));
    let staying = HashMap::<_, _>::from_iter(store::hosts::names(transaction, &due).await?);
    for host in due.into_iter().filter(|host| !staying.contains_key(host)) {
        rules.jobs.remove(host);
        rules.job_starts.remove(&host);
        rules.chains.remove(&host);
        rules.host_names.remove(&host);
        rules.spans.remove(&host);
    }
    Ok(())
}

impl DeletionRules {
    fn expired_before(&self) -> Time {
        self.expiries.values().map(|expiry| expiry.before).max().unwrap_or_default()
    }
    /// The newest version that has taken effect.
    pub(super) fn policy_at(&self, at: Time) -> Option<Policy> {
        self.policies.iter().rfind(|it| it.effective.is_some_and(|effective| effective <= at)).copied()
    }

    pub(super) fn newest_version(&self) -> u32 {
        self.policies.last().map_or(0, |it| it.version)
    }

    pub(super) fn holds_at(&self, at: Time) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |it| it.ends.is_none_or(|ends| at < ends))
    }

    /// What the holds cover that had not ended by `at`, with the hosts that they are yet to be declared on.
    pub(super) fn covers(&self, at: Time, without: Option<Id>) -> Vec<HoldScope> {
        let widened = |hold: &Hold| {
            let hosts = hold
                .cover
                .hosts
                .as_ref()
                .map(|known| known | &self.hosts_of(hold.person.as_deref(), hold.host_name.as_deref()));
            HoldScope { hosts, ..hold.cover.clone() }
        };
        self.holds_at(at).filter(|it| Some(it.id) != without).map(widened).collect()
    }

    /// Those with this name, and those where this person has ever had an account.
    pub(super) fn hosts_of(&self, person: Option<&str>, name: Option<&str>) -> BTreeSet<Id> {
        let mut hosts: BTreeSet<_> =
            person.into_iter().flat_map(|it| self.spans_of(it)).map(|span| span.host).collect();
        if let Some(name) = name.map(str::to_lowercase) {
            hosts.extend(self.host_names.iter().filter(|(_, known)| **known == name).map(|(host, _)| *host));
        }
        hosts
    }

    pub(super) fn has_host(&self, host: Id) -> bool {
        self.host_names.contains_key(&host)
    }

    pub(super) fn spans_of(&self, person: &str) -> Vec<Span> {
        self.spans.values().flatten().filter(|span| span.person == person).cloned().collect()
    }

    pub(super) fn spans_erased_by(&self, erasure: &Erasure) -> Vec<Span> {
        erasure.spans.clone().unwrap_or_else(|| self.spans_of(&erasure.person))
    }

    pub(super) fn is_erased(&self, chain: Id, sequence: u64) -> bool {
        self.erased
            .range((chain, 0)..=(chain, sequence))
            .next_back()
            .is_some_and(|(_, last)| sequence <= *last)
    }

    /// Whether some deleted attempts may be counted only in the table so far.
    pub fn is_counting(&self) -> bool {
        self.is_counted == Some(false)
    }

    fn learn_job(&mut self, sequence: u64, record: &Record) {
        self.jobs.learn_from_job_chain(sequence, record);
        if let Record::Notice(Notice { at_ms, kind: Some(notice::Kind::HostEnrolled(enrolled)) }) = record {
            self.job_starts.insert(id(&enrolled.host), Time::from_ms(*at_ms));
        }
        self.learn_numbered(sequence + store::chains::JOB_NUMBERS, record);
    }

    pub fn learn(&mut self, sequence: u64, record: &Record) {
        self.jobs.learn_from_service_chain(record);
        self.learn_numbered(sequence, record);
    }

    fn learn_numbered(&mut self, sequence: u64, record: &Record) {
        match record {
            Record::Notice(Notice { at_ms, kind: Some(kind) }) => {
                self.learn_notice(sequence, Time::from_ms(*at_ms), kind)
            }
            Record::Act(Act { at_ms, kind: Some(kind), .. }) => {
                self.learn_act(sequence, Time::from_ms(*at_ms), kind)
            }
            _ => {}
        }
    }

    fn learn_notice(&mut self, record: u64, at: Time, kind: &notice::Kind) {
        let after = |wait_ms| at + Duration::from_millis(wait_ms);
        let mut declare = |chain, host| self.chains.insert(id(chain), (id(host), record.cast_signed()));
        match kind {
            notice::Kind::HostEnrolled(it) => _ = declare(&it.host, &it.host),
            notice::Kind::ForkDeclared(it) => _ = declare(&it.chain, &it.host),
            _ => {}
        }
        let notice::Kind::Retention(Retention { kind: Some(kind) }) = kind else { return };
        match kind {
            Kind::PolicySet(it) => {
                self.policies.push(Policy {
                    version: it.version,
                    periods: Periods::of(it),
                    effective: Some(after(it.wait_ms)),
                });
            }
            Kind::PolicyCancelled(it) => self
                .policies
                .iter_mut()
                .filter(|known| known.version == it.version)
                .for_each(|it| it.effective = None),
            Kind::HoldPlaced(it) => match self.holds.iter_mut().find(|hold| hold.id == id(&it.id)) {
                Some(known) => known
                    .cover
                    .hosts
                    .iter_mut()
                    .for_each(|hosts| hosts.extend(it.hosts.iter().map(|host| id(host)))),
                None => self.holds.push(Hold {
                    id: id(&it.id),
                    record,
                    cover: HoldScope::of(it),
                    ends: None,
                    person: None,
                    host_name: None,
                }),
            },
            Kind::HoldReleased(it) => self
                .holds
                .iter_mut()
                .filter(|hold| hold.id == id(&it.id))
                .for_each(|hold| hold.ends = Some(after(it.wait_ms))),
            Kind::ChainsHeld(_) => {}
            Kind::RecordsExpired(it) => {
                self.expiries
                    .insert(record, Expiry { before: Time::from_ms(it.before_at_ms), certified: at });
                self.is_counted = Some(false);
            }
            Kind::RoutineExpired(certificate) => {
                self.routine_expiries.insert(
                    record,
                    Expiry { before: Time::from_ms(certificate.before_at_ms), certified: at },
                );
                self.is_counted = Some(false);
            }
            Kind::ChainsExpired(it) => {
                self.expired.extend(it.ends.iter().map(|end| (id(&end.chain), end.sequence)))
            }
            Kind::ErasureRequested(it) => {
                self.erasures.push(Erasure {
                    id: id(&it.id),
                    record,
                    effective: after(it.wait_ms),
                    person: String::new(),
                    spans: None,
                });
            }
            Kind::ErasureCancelled(it) => self.erasures.retain(|erasure| erasure.id != id(&it.id)),
            Kind::RecordsErased(it) => {
                self.erased.extend(it.ranges.iter().map(|range| ((id(&it.chain), range.first), range.last)));
                // An erasure is counted at once, but release 0.1.0 counted none.
                self.is_counted.get_or_insert(false);
            }
        }
    }

    fn learn_act(&mut self, sequence: u64, at: Time, kind: &act::Kind) {
        match kind {
            act::Kind::Operation(it) => {
                if let Some(erasure) =
                    self.erasures.last_mut().filter(|erasure| erasure.record + 1 == sequence)
                {
                    erasure.person = it.subject().into();
                }
                match self.holds.last_mut() {
                    Some(hold) if hold.record + 1 == sequence => hold.person.clone_from(&it.subject),
                    Some(hold) if it.name == HOLD_BY_NAME => hold.host_name.clone_from(&it.subject),
                    _ => {}
                }
            }
            act::Kind::HostNamed(it) => {
                self.host_names.insert(id(&it.host), it.name.to_lowercase());
                self.map(at, id(&it.host), &it.local_account, it.owner.as_ref(), Time::default());
            }
            act::Kind::AccountMapped(it) => self.map(
                at,
                id(&it.host),
                &it.local_account,
                it.person.as_ref(),
                Time::from_ms(it.since_at_ms),
            ),
            act::Kind::PersonRemoved(removed) => {
                self.spans.values_mut().for_each(|spans| spans.retain(|span| span.person != removed.person));
            }
            act::Kind::DeletionsCounted(it) if it.is_final => self.is_counted = Some(true),
            _ => {}
        }
    }

    fn map(&mut self, at: Time, host: Id, account: &str, person: Option<&String>, since: Time) {
        // Otherwise an account that is mapped to them later would be erased with no waiting period of its own.
        for position in 0..self.erasures.len() {
            if self.erasures[position].spans.is_none() && self.erasures[position].effective <= at {
                self.erasures[position].spans = Some(self.spans_of(&self.erasures[position].person));
            }
        }
        let spans = self.spans.entry(host).or_default();
        spans.retain(|span| span.account != account || span.since < since);
        for span in spans.iter_mut().filter(|span| span.account == account) {
            span.until = Some(span.until.map_or(since, |until| until.min(since)));
        }
        spans.extend(person.map(|person| Span {
            host,
            account: account.into(),
            person: person.clone(),
            since,
            until: None,
        }));
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::schema::{
        AccountMapped, ErasureRequested, HoldPlaced, HoldReleased, Operation, PolicyCancelled, PolicySet,
    };

    use super::*;

    const HOST: [u8; 16] = [1; 16];
    const ID: [u8; 16] = [2; 16];

    fn notice(at_ms: i64, kind: Kind) -> Record {
        Record::Notice(Notice { at_ms, kind: Some(notice::Kind::Retention(Retention { kind: Some(kind) })) })
    }

    fn act(at_ms: i64, kind: act::Kind) -> Record {
        Record::Act(Act { at_ms, kind: Some(kind), ..Act::default() })
    }

    fn about(person: &str) -> Record {
        act(0, act::Kind::Operation(Operation { subject: Some(person.into()), ..Operation::default() }))
    }

    fn mapped(at_ms: i64, account: &str, person: &str) -> Record {
        let mapped = AccountMapped {
            host: HOST.into(),
            local_account: account.into(),
            person: Some(person.into()),
            since_at_ms: at_ms,
        };
        act(at_ms, act::Kind::AccountMapped(mapped))
    }

    fn after(records: impl IntoIterator<Item = Record>) -> DeletionRules {
        let mut rules = DeletionRules::default();
        (1..).zip(records).for_each(|(sequence, record)| rules.learn(sequence, &record));
        rules
    }

    #[test]
    fn a_policy_counts_once_it_has_waited_unless_it_was_cancelled() {
        let set = |version, wait_ms| {
            notice(10, Kind::PolicySet(PolicySet { version, wait_ms, ..PolicySet::default() }))
        };
        let rules = after([
            set(1, 0),
            set(2, 100),
            set(3, 200),
            notice(20, Kind::PolicyCancelled(PolicyCancelled { version: 3 })),
        ]);
        let versions =
            [9, 10, 109, 110, 999].map(|ms| rules.policy_at(Time::from_ms(ms)).map(|policy| policy.version));
        assert_eq!(versions, [None, Some(1), Some(1), Some(2), Some(2)]);
    }

    #[test]
    fn a_persons_hold_reaches_their_later_hosts_and_outlasts_its_waiting_release() {
        let placed = HoldPlaced { id: ID.into(), until_at_ms: Time::MAX.ms(), ..HoldPlaced::default() };
        let released = Kind::HoldReleased(HoldReleased { id: ID.into(), wait_ms: 100 });
        let rules = after([
            notice(0, Kind::HoldPlaced(placed)),
            about("Dana"),
            mapped(5, "dana", "Dana"),
            notice(10, released),
        ]);
        let holds = |ms| {
            rules.covers(Time::from_ms(ms), None).iter().any(|cover| cover.holds(id(&HOST), Time::from_ms(1)))
        };
        assert_eq!([holds(109), holds(110)], [true, false]);
    }

    #[test]
    fn an_erasure_does_not_reach_an_account_that_is_mapped_after_it_took_effect() {
        let requested = notice(10, Kind::ErasureRequested(ErasureRequested { id: ID.into(), wait_ms: 100 }));
        let rules =
            after([requested, about("Dana"), mapped(50, "early", "Dana"), mapped(200, "late", "Dana")]);
        let accounts: Vec<_> =
            rules.spans_erased_by(&rules.erasures[0]).into_iter().map(|span| span.account).collect();
        assert_eq!(accounts, ["early"]);
    }

    #[test]
    fn an_account_that_is_handed_on_stays_the_first_persons_until_then() {
        let rules = after([mapped(0, "ci", "Dana"), mapped(50, "ci", "Omar")]);
        let times = |person| {
            rules
                .spans_of(person)
                .iter()
                .map(|span| (span.since.ms(), span.until.map(Time::ms)))
                .collect::<Vec<_>>()
        };
        assert_eq!([times("Dana"), times("Omar")], [[(0, Some(50))], [(50, None)]]);
    }
}
