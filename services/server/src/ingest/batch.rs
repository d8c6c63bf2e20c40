//! Checks and opens one batch, before any lock is taken.

use countersign_proof::{
    chain::Tip,
    head::SignedHead,
    pack::{self, Entry},
    seal::{OpenError, Opener, RecordPosition},
};
use countersign_record::{
    Id, Time,
    schema::{Change, Damage, Event, event::Kind},
};
use countersign_store::search::BatchRows;
use countersign_wire::rpc;

use crate::{
    error::{Error, Result},
    retention::Scope,
    tenant::Tenant,
};

/// Records that lead from a known tip to a head that their host signed.
pub(crate) struct Opened {
    pub head: SignedHead,
    /// Where the server's chain must stand for this batch to follow.
    pub after: Tip,
    /// Past `after` only if records between were lost in a restore and pruned by the gateway.
    pub from: Tip,
    /// With each rejected record replaced by its digest.
    pub pack: Vec<u8>,
    pub rows: BatchRows,
    /// It leaves its gateway cleanly stopped.
    pub ends_with_stop: bool,
    pub rejected: Vec<u64>,
    /// Resent after their deletion, and replaced by their digests too.
    pub deleted: Vec<u64>,
    /// Done before an erasure of their person, which each comes with.
    pub erasable: Vec<(Id, u64)>,
    /// How many erasures were in force when it was opened.
    pub erasures_known: i64,
    /// What its gateway says that its disk has changed or lost.
    pub damage: Vec<Damage>,
}

/// A batch whose head's signature has been checked.
#[derive(Clone)]
pub(super) struct Signed {
    pub head: SignedHead,
    pub after: Tip,
    /// The chain's number, unless it is a fork that has yet to be declared.
    pub chain: Option<i64>,
    pub batch: rpc::Batch,
    /// Which of its records may not be kept.
    pub deleted: Vec<u64>,
    /// Of all those in force, the erasures that may take some of its records.
    pub erasures: Vec<Scope>,
    pub erasures_known: i64,
}

impl Signed {
    pub fn open(self, tenant: &Tenant, opener: &mut Opener) -> Result<Opened> {
        const DOES_NOT_FOLLOW: Error =
            Error::Conflict("the batch does not follow what the server has; ask again where to resume");
        let Signed {
            head,
            after,
            chain,
            batch: rpc::Batch { pack, pruned_link, .. },
            mut deleted,
            erasures,
            erasures_known,
        } = self;
        let signed = head.claimed();
        let count = pack::entries(&pack).take(pack::MAX_RECORDS + 1).count();
        // Less than a pack may hold, to leave room for digests that are longer than the records they replace.
        if count > pack::MAX_RECORDS || pack.len() > pack::MAX_BYTES / 4 * 3 {
            return Err(Error::TooLarge("a batch holds at most 1,024 records and 768 KiB"));
        }
        let from = match pruned_link {
            None => Some(after).filter(|_| count > 0),
            Some(link) => {
                let sequence = signed
                    .tip
                    .sequence
                    .checked_sub(count as u64)
                    .filter(|sequence| *sequence > after.sequence);
                sequence.zip(link.try_into().ok()).map(|(sequence, link)| Tip { sequence, link })
            }
        };
        let from = from.ok_or(DOES_NOT_FOLLOW)?;
        let mut entries = Vec::with_capacity(count);
        pack::follow(from, signed.tip, &pack, |tip, entry| entries.push((tip.sequence, entry)))
            .map_err(|_| DOES_NOT_FOLLOW)?;
        deleted.retain(|sequence| *sequence > from.sequence);

        let (mut rows, mut rejected, mut ends_with_stop) =
            (BatchRows::new(signed.host, chain.unwrap_or_default()), Vec::new(), false);
        let mut erasable = Vec::new();
        let mut damage = Vec::new();
        for (sequence, entry) in entries {
            let opened = match entry {
                Entry::Present(record) => opener.open::<Event>(
                    RecordPosition { tenant: signed.tenant, host: signed.host, sequence },
                    record,
                ),
                Entry::Withheld(_) | Entry::Removed(_) | Entry::RemovedRoutine(_) => {
                    Err(OpenError::NotSealed)
                }
            };
            match opened {
                Ok(_) if deleted.contains(&sequence) => {}
                Ok(event) => {
                    ends_with_stop =
                        matches!(&event.kind, Some(Kind::Lifecycle(it)) if it.change() == Change::Stopped);
                    if let Some(Kind::Lifecycle(lifecycle)) = &event.kind {
                        damage.extend(lifecycle.damage);
                    }
                    // It arrives after them, on a chain that has not caught up since.
                    let taking = erasures.iter().find(|it| it.takes(&event, Time::MAX, Time::default()));
                    erasable.extend(taking.map(|it| (it.erasure, sequence)));
                    rows.add(tenant.row_keys(), sequence, event);
                }
                Err(OpenError::KeyUnavailable) => {
                    return Err(Error::Busy("a record is sealed to a key that this server does not have"));
                }
                Err(OpenError::NotSealed | OpenError::Schema(_)) => rejected.push(sequence),
            }
        }
        let mut opened = Opened {
            head,
            after,
            from,
            pack,
            rows,
            ends_with_stop,
            rejected,
            deleted,
            erasable,
            erasures_known,
            damage,
        };
        opened.leave_digests(&[&opened.rejected[..], &opened.deleted].concat()).map(|()| opened)
    }
}

impl Opened {
    pub fn leave_digests(&mut self, sequences: &[u64]) -> Result<()> {
        if !sequences.is_empty() {
            let replace =
                |position, entry| match sequences.contains(&(self.from.sequence + 1 + position as u64)) {
                    true => Entry::Removed(Entry::digest(&entry)),
                    false => entry,
                };
            self.pack =
                pack::rewrite(&self.pack, replace).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(())
    }
}
