//! The service chain: what the server itself has done, recorded before it takes effect.
//!
//! A record's effect on the tables is derived from the record, so replaying the mirror after a
//! restore brings back each enrolment and revocation by the same code.

mod comparison;
mod history;
mod jobs;
mod lost;
mod mirroring;
mod replay;
mod revoked;
mod sealing_keys;
mod signed;

pub(crate) use comparison::{check_service_chain, compare_with_mirror};
use countersign_proof::{
    chain::Tip,
    head::{Head, Leaf},
    pack,
    seal::{self, RecordPosition, Sealer},
};
use countersign_record::{
    Checked, Id, limits,
    schema::{Act, DeletedAttempts, DeletionsCounted, Notice, Operation, act, notice},
};
use countersign_store::{
    self as store, database,
    effects::{Record, ServiceRecord},
    leaves::StoredBatch,
};
pub(crate) use history::{HistoryFilter, history};
pub(crate) use jobs::{begin_job, mirror_jobs, write_job};
pub(crate) use lost::{LostRecords, look_for_lost_deletions, lost_records};
pub(crate) use mirroring::{mend_mirror, mirror_checkpoints, mirror_last_checkpoint, mirror_service_chain};
pub(crate) use replay::replay;
pub(crate) use revoked::{declare_losses, mirror_revocation};
pub(crate) use sealing_keys::{declare_first_key, rotate_sealing_key};
pub(crate) use signed::{Cursor, act_at, intact_act_at};

use crate::{
    error::{Error, Result},
    log::Append,
    mirror::ServiceBatch,
    tenant::Tenant,
};

/// Who acts when no person of the tenant does: the server itself, or whoever operates it.
pub(crate) const SERVER: &str = "server";

/// Writers of service records wait here, so that only one of them waits for the log with a connection in hand.
#[derive(Default)]
struct Writers(tokio::sync::Mutex<()>);

pub(crate) enum Entry {
    /// Stands in the clear.
    Notice(notice::Kind),
    /// Stands sealed.
    Act { by: String, reason: Option<String>, kind: act::Kind },
}

impl Entry {
    pub fn operation(by: &str, name: &str, subject: Option<&str>) -> Entry {
        let kind = act::Kind::Operation(Operation { name: name.into(), subject: subject.map(Into::into) });
        Entry::Act { by: by.into(), reason: None, kind }
    }

    pub fn act(by: &str, kind: act::Kind) -> Entry {
        Entry::Act { by: by.into(), reason: None, kind }
    }

    pub fn because(mut self, why: Option<&str>) -> Entry {
        if let Entry::Act { reason, .. } = &mut self {
            *reason = why.map(Into::into);
        }
        self
    }
}

/// Returns once the entries are committed and mirrored.
pub(crate) async fn record<const N: usize>(tenant: &Tenant, entries: [Entry; N]) -> Result<()> {
    let mut append = begin(tenant).await?;
    write(&mut append, entries).await?;
    commit(append).await
}

/// Locks the log for service records. The mirror is asked first, so that no lock waits on it.
pub(crate) async fn begin(tenant: &Tenant) -> Result<Append<'_>> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    check_service_chain(tenant).await?;
    let turn = tenant.state::<Writers>().0.lock().await;
    // Others wait for this turn, among them blocks, so it must not wait for a connection itself.
    let mut append = database::reserved(Append::begin(tenant)).await?;
    append.turn = Some(turn);
    Ok(append)
}

/// Appends the entries under one head, and applies them.
pub(crate) async fn write(append: &mut Append<'_>, entries: impl Into<Vec<Entry>>) -> Result<()> {
    let erased = write_all(append, entries.into()).await?;
    count_deletions(append, &erased, false).await
}

/// Puts changes to the counts of deleted attempts in the chain. If they are final, no deletion is left uncounted.
pub(crate) async fn count_deletions(
    append: &mut Append<'_>,
    counts: &[DeletedAttempts],
    is_final: bool,
) -> Result<()> {
    let parts = counts.len().div_ceil(limits::IDS).max(is_final.into());
    for (part, some) in (1..=parts).zip(counts.chunks(limits::IDS).chain([&[][..]])) {
        let counted = DeletionsCounted { counts: some.into(), is_final: is_final && part == parts };
        write_all(append, vec![Entry::act(SERVER, act::Kind::DeletionsCounted(counted))]).await?;
    }
    Ok(())
}

/// Returns the counts of the attempts that they have erased.
async fn write_all(append: &mut Append<'_>, entries: Vec<Entry>) -> Result<Vec<DeletedAttempts>> {
    let from = tip(append).await?;
    write_after(append, Id::SERVICE, from, entries).await
}

async fn write_after(
    append: &mut Append<'_>,
    chain: Id,
    from: Tip,
    entries: Vec<Entry>,
) -> Result<Vec<DeletedAttempts>> {
    let (tenant, at_ms) = (append.tenant, append.time().ms());
    let (mut pack, mut erased) = (pack::Builder::after(from), Vec::new());
    for entry in entries {
        let place = RecordPosition { tenant: tenant.id, host: chain, sequence: pack.tip().sequence + 1 };
        let record = match entry {
            Entry::Notice(kind) => seal::in_the_clear(&Checked::new(Notice { at_ms, kind: Some(kind) })?),
            Entry::Act { by, reason, kind } => {
                let sealer =
                    Sealer::new(&append.sealing_key().await?).map_err(|_| Error::Damaged("sealing key"))?;
                sealer.seal(place, &Checked::new(Act { at_ms, by, reason, kind: Some(kind) })?)
            }
        };
        erased.extend(apply(append, place, &record).await?);
        pack.push(pack::Entry::Present(&record));
    }
    let head = Head { tenant: tenant.id, host: chain, chain, tip: pack.tip(), seen: None, fork: None };
    append.push(head.sign(&tenant.keys.log), from.sequence + 1, pack.finish(), false);
    Ok(erased)
}

/// Makes a record that is being appended take effect. Returns the counts of the attempts that it has erased.
async fn apply(
    append: &mut Append<'_>,
    place: RecordPosition,
    stored: &[u8],
) -> Result<Vec<DeletedAttempts>> {
    let leaf = append.size();
    let Append { tenant, transaction, state, .. } = append;
    let opened = signed::open(&mut tenant.opener(), place, stored)?;
    match &opened {
        Record::Notice(Notice { kind: Some(notice::Kind::SealingKeyAdded(added)), .. }) => {
            state.sealing_key =
                state.sealing_key.max(tenant.sealing_key(transaction, added.key_id).await?.id);
        }
        Record::Notice(Notice { kind: Some(notice::Kind::GenerationStarted(started)), .. }) => {
            state.generation = started.generation
        }
        // An erasure opens the starts of the attempts whose finishes it takes.
        _ if deletes(&opened) => tenant.learn_keys(transaction).await?,
        _ => {}
    }
    let record =
        ServiceRecord { chain: place.host, leaf, sequence: place.sequence, stored: stored.into(), opened };
    Ok(store::effects::apply(transaction, tenant.row_keys(), &record).await?)
}

fn deletes(record: &Record) -> bool {
    use countersign_record::schema::{Retention, retention::Kind};
    let Record::Notice(Notice { kind: Some(notice::Kind::Retention(Retention { kind })), .. }) = record
    else {
        return false;
    };
    matches!(kind, Some(Kind::RecordsExpired(_) | Kind::RecordsErased(_) | Kind::RoutineExpired(_)))
}

/// Commits, then mirrors: a record that was rolled back must never be replayed.
pub(crate) async fn commit(append: Append<'_>) -> Result<()> {
    let tenant = append.tenant;
    append.commit().await?;
    mirror_service_chain(tenant).await
}

/// Writes one batch of either of the server's chains to the mirror.
async fn write_batch(tenant: &Tenant, batch: StoredBatch, after: Option<u64>) -> Result<()> {
    let head = Leaf::parse(&batch.leaf).map_err(|_| Error::Damaged("log"))?.head.to_bytes();
    let first = RecordPosition { tenant: tenant.id, host: batch.chain, sequence: batch.first_sequence };
    match tenant.shared.mirror.keep_service(first, &ServiceBatch { after, head, pack: batch.pack }).await? {
        true => Ok(()),
        false => Err(Error::Damaged("service chain, which differs from the mirror's,")),
    }
}

/// The number that the next record will have.
pub(crate) async fn next_sequence(append: &mut Append<'_>) -> Result<u64> {
    Ok(tip(append).await?.sequence + 1)
}

pub(crate) fn place(tenant: &Tenant, sequence: u64) -> RecordPosition {
    RecordPosition { tenant: tenant.id, host: Id::SERVICE, sequence }
}

async fn tip(append: &mut Append<'_>) -> Result<Tip> {
    match append.added_head(Id::SERVICE) {
        Some(head) => Ok(head.tip),
        None => Ok(store::chains::service(&mut append.transaction).await?.tip),
    }
}
