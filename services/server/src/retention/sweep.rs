//! Deletes what a certificate covers, from its last leaf down, in steps that each leave a log that verifies.
//!
//! Of the covered leaves it keeps only those that a verifier or a proof will ask for.

use std::collections::HashMap;

use countersign_proof::{checkpoint::VerifiedCheckpoint, head::Leaf, retention::HoldScope};
use countersign_store::{self as store, Transaction, leaves::Candidate};

use super::{counts, deletion_rules::Expiry, jobs, routine_sweep, rules};
use crate::{
    error::{Error, Result},
    log::{self, State},
    service_log,
    tenant::Tenant,
};

/// Ingestion waits for one step at most.
const STEP_LEAVES: i64 = 512;
const STEP_RECORDS: i64 = 4096;

/// What becomes of a leaf.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Held,
    /// Its records' digests stay, and show that nothing is missing between it and a hold.
    Digests,
    /// The head stays: a chain or a proof goes on from it.
    Head,
    Gone,
}

/// Finishes every certificate's sweep. Any number of replicas may be at it together.
pub(crate) async fn sweep(tenant: &Tenant) -> Result<()> {
    loop {
        let Some(record) = store::expiries::unswept(&mut tenant.begin().await?).await? else {
            return counts::close(tenant).await;
        };
        // Nothing goes until its certificate is signed for and mirrored, and no hold is known to be cut off the chain.
        service_log::check_service_chain(tenant).await?;
        service_log::mirror_service_chain(tenant).await?;
        let checkpoint = log::checkpoint(tenant).await?;
        let rules = rules(tenant, &mut tenant.begin().await?).await?;
        if let Some(certificate) = rules.routine_expiries.get(&record) {
            let mut sweep = routine_sweep::Sweep::new(tenant, record, *certificate, &checkpoint);
            while sweep.step().await? {}
        } else {
            let certificate = *rules.expiries.get(&record).ok_or(Error::Damaged("expiry"))?;
            while step(tenant, record, certificate, &checkpoint).await? {}
            jobs::delete_expired(tenant, certificate, &checkpoint).await?;
        }
        finish(tenant, record).await?;
    }
}

/// False once nothing is left.
async fn step(
    tenant: &Tenant,
    record: u64,
    certificate: Expiry,
    checkpoint: &VerifiedCheckpoint,
) -> Result<bool> {
    let mut transaction = tenant.begin().await?;
    State::lock(tenant, &mut transaction).await?;
    let swept_to = store::expiries::swept_to(&mut transaction, record).await?;
    // A hold placed since the certificate saves what is still there.
    let rules = rules(tenant, &mut transaction).await?;
    let holds = rules.covers(certificate.certified.min(tenant.now()), None);
    let mut candidates = store::leaves::candidates(&mut transaction, swept_to, STEP_LEAVES).await?;
    for it in &mut candidates {
        let said = Leaf::parse(&it.leaf)
            .map(|leaf| (leaf.time, leaf.head.claimed().chain, leaf.head.claimed().tip.sequence));
        it.is_proved = said == Ok((it.time, it.chain, it.records.last.unsigned_abs()))
            && rules.chains.get(&it.chain) == Some(&(it.host, it.records.chain))
            && it.time < certificate.before;
    }
    prove(&mut transaction, checkpoint, &mut candidates, !holds.is_empty()).await?;
    let fates = judge(candidates, &holds);
    let Some((lowest, _)) = fates.last() else { return Ok(false) };

    let losing = || fates.iter().filter(|(it, fate)| *fate != Fate::Held && it.kept.is_some());
    tenant.learn_keys(&mut transaction).await?;
    let mut counts = store::search::delete_rows(
        &mut transaction,
        tenant.row_keys(),
        &losing().map(|(it, _)| it.records).collect::<Vec<_>>(),
    )
    .await?;
    // After a restore, the replayed chain has counted them already.
    if !rules.is_counting() {
        counts.take_deleted();
    }
    counts.write(&mut transaction).await?;
    let leaves = |wanted: &[Fate]| {
        fates.iter().filter(|(_, fate)| wanted.contains(fate)).map(|(it, _)| it.index).collect::<Vec<_>>()
    };
    let records = |held| {
        fates
            .iter()
            .filter(|(_, fate)| (*fate == Fate::Held) == held)
            .filter_map(|(it, _)| it.kept)
            .map(i64::from)
            .sum::<i64>()
    };
    store::leaves::leave_digests(&mut transaction, &leaves(&[Fate::Digests])).await?;
    store::leaves::delete(&mut transaction, &leaves(&[Fate::Head, Fate::Gone]), &leaves(&[Fate::Gone]))
        .await?;
    store::expiries::note_step(&mut transaction, record, lowest.index, records(false), records(true)).await?;
    transaction.commit().await?;
    Ok(true)
}

/// Leaf times never decrease, so the newest candidate proves the age of all. Against holds, each must prove its own.
async fn prove(
    transaction: &mut Transaction,
    checkpoint: &VerifiedCheckpoint,
    candidates: &mut [Candidate],
    each: bool,
) -> Result<()> {
    fn leaves(of: &[Candidate]) -> Vec<(u64, &[u8])> {
        of.iter().filter(|it| it.is_proved).map(|it| (it.index, &it.leaf[..])).collect()
    }
    let newest = leaves(candidates.get(..1).unwrap_or_default());
    if each || log::included(transaction, checkpoint, newest).await?.is_empty() {
        let included = log::included(transaction, checkpoint, leaves(candidates)).await?;
        candidates.iter_mut().for_each(|it| it.is_proved = included.contains(&it.index));
    }
    Ok(())
}

/// Takes candidates from the newest down, and stops when a step has enough to do.
fn judge(candidates: Vec<Candidate>, holds: &[HoldScope]) -> Vec<(Candidate, Fate)> {
    let (mut fates, mut records, mut has_pack) = (Vec::new(), 0, HashMap::new());
    for it in candidates {
        let is_followed_by_head_alone =
            has_pack.get(&it.records.chain).copied().or(it.next_has_pack) == Some(false);
        let fate = match it.kept {
            _ if !it.is_proved => Fate::Held,
            Some(_) if holds.iter().any(|hold| hold.holds(it.host, it.time)) => Fate::Held,
            Some(_) if holds.iter().any(|hold| hold.meets(it.host, &(it.previous_time..=it.time))) => {
                Fate::Digests
            }
            _ if is_followed_by_head_alone && !it.is_pinned => Fate::Gone,
            _ => Fate::Head,
        };
        has_pack.insert(it.records.chain, matches!(fate, Fate::Held | Fate::Digests));
        records += it.kept.filter(|_| fate != Fate::Held).map_or(0, i64::from);
        fates.push((it, fate));
        if records >= STEP_RECORDS {
            break;
        }
    }
    fates
}

/// Drops the hashes that no remaining leaf's proof passes, and the cosignatures that date nothing.
async fn finish(tenant: &Tenant, record: u64) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    if let Some(size) = store::expiries::finish(&mut transaction, record).await?.filter(|size| *size > 0) {
        store::cosignatures::drop_age_proofs(&mut transaction, size).await?;
        store::leaves::drop_unneeded_hashes(&mut transaction).await?;
    }
    Ok(transaction.commit().await?)
}

#[cfg(test)]
mod tests {
    use countersign_record::{Id, Time};
    use countersign_store::search::Records;

    use super::*;

    /// One chain's leaves, newest first. Each was taken at 10 times its index.
    fn chain(leaves: u64) -> Vec<Candidate> {
        let time = |index: u64| Time::from_ms(10 * index as i64);
        let leaf = |index| Candidate {
            index,
            leaf: Vec::new(),
            is_proved: true,
            chain: Id::default(),
            host: Id::default(),
            records: Records { chain: 1, first: index as i64, last: index as i64 },
            time: time(index),
            previous_time: time(index - 1),
            kept: Some(1),
            next_has_pack: (index < leaves).then_some(true),
            is_pinned: false,
        };
        (1..=leaves).rev().map(leaf).collect()
    }

    fn fates(candidates: Vec<Candidate>, holds: &[HoldScope]) -> Vec<Fate> {
        judge(candidates, holds).into_iter().map(|(_, fate)| fate).collect()
    }

    #[test]
    fn only_the_newest_head_of_an_expired_chain_stays() {
        assert_eq!(fates(chain(3), &[]), [Fate::Head, Fate::Gone, Fate::Gone]);
    }

    #[test]
    fn a_pinned_leaf_keeps_its_head_and_an_unproved_one_everything() {
        let mut candidates = chain(4);
        candidates[1].is_pinned = true;
        candidates[3].is_proved = false;
        assert_eq!(fates(candidates, &[]), [Fate::Head, Fate::Head, Fate::Gone, Fate::Held]);
    }

    #[test]
    fn a_hold_keeps_its_records_and_the_proof_that_none_is_missing() {
        let hold = HoldScope { hosts: None, since: Time::from_ms(25), until: Time::from_ms(35) };
        assert_eq!(fates(chain(5), &[hold]), [Fate::Head, Fate::Digests, Fate::Held, Fate::Head, Fate::Gone]);
    }

    #[test]
    fn a_step_ends_once_it_has_enough_records() {
        let mut candidates = chain(3);
        candidates[1].kept = Some(STEP_RECORDS as i32);
        assert_eq!(fates(candidates, &[]).len(), 2);
    }
}
