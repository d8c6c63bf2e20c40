//! Replaces the routine records that a certificate covers by their digests, from its last leaf down.
//!
//! An attempt's start and finish go together or not at all. So no row is left that a deleted record had changed.

use std::collections::{BTreeMap, HashMap, HashSet};

use countersign_proof::{
    checkpoint::VerifiedCheckpoint,
    head::Leaf,
    pack::Entry,
    seal::{Opener, RecordPosition},
};
use countersign_record::{
    Id, Schema, Time,
    schema::{Event, event::Kind},
};
use countersign_store::{
    self as store, Transaction, database::Planning, leaves::StoredBatch, search::Records,
};

use super::{DeletionRules, deletion_rules::Expiry, routine, rules};
use crate::{
    error::Result,
    log::{self, State},
    tenant::Tenant,
};

/// Ingestion waits for one step at most.
const STEP_RECORDS: i64 = 512;

/// A record that is marked routine, and that opens to a routine event.
#[derive(Clone, Copy)]
struct Found {
    host: Id,
    leaf: u64,
    time: Time,
    /// In its pack.
    position: usize,
    /// For a finish, its attempt's first record.
    start: Option<u64>,
}

/// By their chains' numbers, and their own.
type Routine = BTreeMap<(i64, u64), Found>;

pub(super) struct Sweep<'a> {
    tenant: &'a Tenant,
    record: u64,
    certificate: Expiry,
    checkpoint: &'a VerifiedCheckpoint,
    openers: HashMap<Id, Opener>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        tenant: &'a Tenant,
        record: u64,
        certificate: Expiry,
        checkpoint: &'a VerifiedCheckpoint,
    ) -> Sweep<'a> {
        Sweep { tenant, record, certificate, checkpoint, openers: HashMap::new() }
    }

    /// False once nothing is left.
    pub async fn step(&mut self) -> Result<bool> {
        let Sweep { tenant, record, certificate, .. } = *self;
        // Opening and proving come before the log is locked.
        let mut transaction = tenant.begin().await?;
        let (known, swept_to) = (
            rules(tenant, &mut transaction).await?,
            store::expiries::swept_to(&mut transaction, record).await?,
        );
        let leaves = routine::unswept(
            &mut transaction,
            &known,
            (record, certificate.certified),
            certificate.before,
            self.checkpoint.size,
        )
        .await?;
        Planning::InOrder.apply(&mut transaction).await?;
        let page = store::leaves::routine::newest(
            &mut transaction,
            leaves.start..leaves.end.min(swept_to),
            STEP_RECORDS,
        )
        .await?;
        let Some(lowest) = page.first().map(|batch| batch.index) else { return Ok(false) };
        let mut found = self.open(&mut transaction, &known, &page).await?;
        let earlier = starts_of(&mut transaction, &known, &found).await?;
        found.extend(self.open(&mut transaction, &known, &earlier).await?);
        drop(transaction);

        let mut transaction = tenant.begin().await?;
        State::lock(tenant, &mut transaction).await?;
        if store::expiries::swept_to(&mut transaction, record).await? != swept_to {
            return Ok(true);
        }
        // A hold placed since the certificate saves what is still there.
        let rules = rules(tenant, &mut transaction).await?;
        let holds = rules.covers(certificate.certified.min(tenant.now()), None);
        let is_held = |one: &Found| holds.iter().any(|hold| hold.holds(one.host, one.time));
        let held = HashSet::<u64>::from_iter(found.values().filter(|one| is_held(one)).map(|one| one.leaf));
        let held_records = found.values().filter(|one| one.leaf >= lowest && is_held(one)).count() as i64;
        let attempts =
            Vec::from_iter(found.iter().filter_map(|((chain, _), one)| Some((*chain, one.start?))));
        let named = store::alerts::named_among(&mut transaction, &attempts).await?;
        let (chosen, waiting) = choose(&found, lowest, &held, &named);

        let records = Vec::from_iter(chosen.iter().map(|&(chain, sequence)| Records {
            chain,
            first: sequence.cast_signed(),
            last: sequence.cast_signed(),
        }));
        let mut counts = store::search::delete_rows(&mut transaction, tenant.row_keys(), &records).await?;
        // After a restore, the replayed chain has counted them already.
        if !rules.is_counting() {
            counts.take_deleted();
        }
        counts.write(&mut transaction).await?;
        let places = HashSet::from_iter(
            chosen.iter().filter_map(|key| found.get(key)).map(|one| (one.leaf, one.position)),
        );
        let done = Vec::from_iter(
            page.iter()
                .map(|batch| batch.index)
                .filter(|leaf| !held.contains(leaf) && !waiting.contains(leaf)),
        );
        let removed = store::leaves::routine::remove(&mut transaction, &places, &done).await?;
        store::expiries::note_step(&mut transaction, record, lowest, removed, held_records).await?;
        Ok(transaction.commit().await.map(|()| true)?)
    }

    /// Only of the leaves that the log signed for, and that are old enough.
    async fn open(
        &mut self,
        transaction: &mut Transaction,
        rules: &DeletionRules,
        page: &[StoredBatch],
    ) -> Result<Routine> {
        let tenant = self.tenant;
        tenant.learn_keys(transaction).await?;
        let proved = log::included(
            transaction,
            self.checkpoint,
            page.iter().map(|batch| (batch.index, &batch.leaf[..])).collect(),
        )
        .await?;
        let mut found = Routine::new();
        for batch in page.iter().filter(|batch| proved.contains(&batch.index)) {
            let Some(leaf) = Leaf::parse(&batch.leaf).ok().filter(|leaf| leaf.time < self.certificate.before)
            else {
                continue;
            };
            let Some(&(host, number)) = rules.chains.get(&leaf.head.claimed().chain) else { continue };
            let opener = self.openers.entry(host).or_insert_with(|| tenant.opener());
            for (position, (sequence, entry)) in batch.entries().enumerate() {
                if let Some(start) =
                    judge(opener, RecordPosition { tenant: tenant.id, host, sequence }, entry)
                {
                    found.insert(
                        (number, sequence),
                        Found { host, leaf: batch.index, time: leaf.time, position, start },
                    );
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(found)
    }
}

/// `None` unless the record is routine, whatever its gateway says. For a finish, it gives the attempt's first record.
fn judge(opener: &mut Opener, place: RecordPosition, entry: Entry<'_>) -> Option<Option<u64>> {
    let (Entry::Present(record), true) = (entry, entry.is_routine()) else { return None };
    Some(match &opener.open::<Event>(place, record).ok().filter(|event| event.is_routine())?.kind {
        Some(Kind::ActionFinished(finished)) => Some(finished.started_sequence.unwrap_or(place.sequence)),
        _ => None,
    })
}

/// The batches with the starts that `found` lacks.
async fn starts_of(
    transaction: &mut Transaction,
    rules: &DeletionRules,
    found: &Routine,
) -> Result<Vec<StoredBatch>> {
    let ids = HashMap::<i64, Id>::from_iter(rules.chains.iter().map(|(id, (_, number))| (*number, *id)));
    let starts = found.iter().filter_map(|((chain, _), one)| Some((*chain, one.start?)));
    let lacking = starts.filter(|start| !found.contains_key(start));
    let lacking = Vec::from_iter(lacking.filter_map(|(chain, sequence)| Some((*ids.get(&chain)?, sequence))));
    let mut batches = Vec::new();
    store::leaves::each_holding(transaction, &lacking, |batch, _, _| {
        batches.push(batch);
        Ok::<_, crate::error::Error>(())
    })
    .await?;
    Ok(batches)
}

/// The records that go, of the attempts that finish from the leaf `lowest` on, and the leaves whose finishes wait for a
/// held start.
fn choose(
    found: &Routine,
    lowest: u64,
    held: &HashSet<u64>,
    named: &[(i64, u64)],
) -> (HashSet<(i64, u64)>, HashSet<u64>) {
    let (mut chosen, mut waiting) = (HashSet::new(), HashSet::new());
    for (&(chain, sequence), finish) in found.iter().filter(|(_, one)| one.leaf >= lowest) {
        let Some(first) = finish.start.map(|start| (chain, start)).filter(|first| !named.contains(first))
        else {
            continue;
        };
        let Some(start) = found.get(&first).filter(|start| first.1 == sequence || start.start.is_none())
        else {
            continue;
        };
        if held.contains(&start.leaf) || held.contains(&finish.leaf) {
            waiting.insert(finish.leaf);
        } else {
            chosen.extend([first, (chain, sequence)]);
        }
    }
    (chosen, waiting)
}

#[cfg(test)]
mod tests {
    use countersign_proof::seal::{OpeningKey, Sealer};
    use countersign_record::{
        Checked,
        schema::{Change, Lifecycle},
    };

    use super::*;

    #[test]
    fn a_record_that_is_wrongly_marked_is_not_routine() {
        let key = OpeningKey::derive(1, &[9; 32]);
        let place = RecordPosition { tenant: Id::default(), host: Id::default(), sequence: 1 };
        let kind =
            Some(Kind::Lifecycle(Lifecycle { change: Change::Stopped.into(), ..Lifecycle::default() }));
        let event = Checked::new(Event { occurred_at_ms: 1, kind }).unwrap();
        let record = Sealer::new(&key.sealing_key()).unwrap().seal_unchecked(place, event.bytes(), true);
        let mut opener = Opener::new(vec![key]);
        assert!(Entry::Present(&record).is_routine() && opener.open::<Event>(place, &record).is_ok());
        assert_eq!(judge(&mut opener, place, Entry::Present(&record)), None);
    }
}
