//! Keeps the mirror up to date, notices a database that is behind it, and goes on after a restore.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use countersign_proof::{
    head::{Leaf, SignedHead},
    pack, seal,
};
use countersign_record::{
    Id,
    schema::{GenerationStarted, notice},
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Entry, effects, mirror::ServiceBatch, revoked};
use crate::{
    error::{Error, Result},
    fleet, integrity,
    log::{self, Append, Contradiction, Source, State},
    retention,
    tenant::Tenant,
};

/// The least time between two writes of a checkpoint.
const PACE: Duration = Duration::from_millis(500);

#[derive(Serialize, ToSchema)]
pub(crate) struct Generation {
    id: u32,
    origin: String,
    kept_leaves: u64,
    lost_leaves: u64,
    replayed_service_records: u64,
}

/// Has the whole service chain mirrored again if the mirror has been replaced by an empty one.
pub(crate) async fn refill_new_mirror(tenant: &Tenant) -> Result<()> {
    if tenant.shared.mirror.service(tenant.id, 1).await?.is_none() {
        let mut transaction = tenant.begin().await?;
        let sql = "UPDATE logs SET mirrored_sequence = 0 WHERE tenant = $1 AND mirrored_sequence > 0";
        if sqlx::query(sql).bind(tenant.number).execute(&mut *transaction).await?.rows_affected() > 0 {
            tracing::warn!(tenant = %tenant.id, "the mirror is empty, and is filled again from the database; see docs/backup.md");
        }
        transaction.commit().await?;
    }
    Ok(())
}

/// Halts the log if the mirror holds a checkpoint or a service record that the database lacks.
pub(crate) async fn compare_with_mirror(tenant: &Tenant) -> Result<()> {
    if let Some(note) = tenant.shared.mirror.checkpoint(tenant.id).await? {
        let theirs = tenant.log.open(&note).map_err(|_| Error::Damaged("mirror"))?;
        log::hold_against(tenant, &theirs, Source::Mirror).await?;
    }
    check_service_chain(tenant).await?;
    match State::read(tenant, &mut tenant.begin().await?).await?.halted {
        Some(_) => Err(Error::Halted),
        None => Ok(()),
    }
}

pub(super) async fn check_service_chain(tenant: &Tenant) -> Result<()> {
    match is_behind_mirror(tenant).await? {
        true => Err(log::halt(tenant, Contradiction::Rollback, Source::Mirror, None).await),
        false => Ok(()),
    }
}

/// Whether the mirror holds a service record that the database lacks.
pub(crate) async fn is_behind_mirror(tenant: &Tenant) -> Result<bool> {
    let last =
        async || Ok::<_, Error>(fleet::service_chain(tenant, &mut tenant.begin().await?).await?.tip.sequence);
    let ours = last().await?;
    // Another replica may have committed and mirrored that record since it was looked for.
    Ok(tenant.shared.mirror.service(tenant.id, ours + 1).await?.is_some() && last().await? == ours)
}

/// Closes a halted tenant's views if the mirror holds a deletion that the database lacks.
pub(crate) async fn look_for_lost_deletions(tenant: &Tenant) -> Result<()> {
    let mut sequence = fleet::service_chain(tenant, &mut tenant.begin().await?).await?.tip.sequence;
    let unswept = sqlx::query("SELECT FROM expiries WHERE tenant = $1 AND NOT swept").bind(tenant.number);
    let mut found = unswept.fetch_optional(&mut *tenant.begin().await?).await?.is_some();
    while !found && let Some(batch) = tenant.shared.mirror.service(tenant.id, sequence + 1).await? {
        let entries: Vec<_> = pack::entries(&batch.pack).map_while(Result::ok).collect();
        sequence += entries.len().max(1) as u64;
        found = entries.iter().any(|entry| match entry {
            pack::Entry::Present(record) => {
                matches!(seal::read_clear(record), Some(Ok(notice)) if retention::deletes(&notice))
            }
            _ => false,
        });
    }
    tenant.shows_deleted_records.store(found, Ordering::Relaxed);
    Ok(())
}

/// Writes every committed service record that the mirror may lack, in order.
pub(crate) async fn mirror_service_chain(tenant: &Tenant) -> Result<()> {
    loop {
        let mut transaction = tenant.begin().await?;
        let mirrored =
            sqlx::query_scalar("SELECT mirrored_sequence FROM logs WHERE tenant = $1").bind(tenant.number);
        let mirrored: i64 = mirrored.fetch_one(&mut *transaction).await?;
        let batches =
            log::batches_of_chain(tenant, &mut transaction, Id::SERVICE, mirrored.unsigned_abs() + 1, 64)
                .await?;
        drop(transaction);
        let Some(last) = batches.last().map(|batch| batch.last_sequence) else { return Ok(()) };
        let more = batches.len() > 1;
        for batch in batches {
            let head = Leaf::parse(&batch.leaf).map_err(|_| Error::Damaged("log"))?.head.to_bytes();
            if !tenant
                .shared
                .mirror
                .keep_service(tenant.id, batch.first_sequence, &ServiceBatch { head, pack: batch.pack })
                .await?
            {
                return Err(Error::Damaged("service chain, which differs from the mirror's,"));
            }
        }
        let mut transaction = tenant.begin().await?;
        sqlx::query("UPDATE logs SET mirrored_sequence = greatest(mirrored_sequence, $2) WHERE tenant = $1")
            .bind(tenant.number)
            .bind(last.cast_signed())
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        if !more {
            return Ok(());
        }
    }
}

/// Also catches up on service records whose writer died before it could mirror them.
pub(crate) async fn mirror_checkpoints(tenant: Arc<Tenant>) {
    let (mut mirrored, mut failing) = (None, false);
    loop {
        let checkpoint = tenant.signer.published(|it| Some(*it) != mirrored).await;
        match mirror_checkpoint(&tenant, checkpoint.note()).await {
            Ok(()) => (mirrored, failing) = (Some(*checkpoint), false),
            Err(_) if failing => {}
            Err(error) => {
                failing = true;
                tracing::warn!(tenant = %tenant.id, "cannot mirror a checkpoint: {error}");
            }
        }
        tokio::time::sleep(PACE).await;
    }
}

/// For a server that stops: a restore must not depend on a gateway to show what it has lost.
pub(crate) async fn mirror_last_checkpoint(tenant: &Tenant) {
    let write = async {
        // The database may have been restored already, and the mirror is then the evidence.
        compare_with_mirror(tenant).await?;
        mirror_checkpoint(tenant, log::checkpoint(tenant).await?.note()).await
    };
    match write.await {
        Ok(()) | Err(Error::Halted) => {}
        Err(error) => tracing::warn!(tenant = %tenant.id, "cannot mirror the last checkpoint: {error}"),
    }
}

async fn mirror_checkpoint(tenant: &Tenant, note: &str) -> Result<()> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    mirror_service_chain(tenant).await?;
    tenant.shared.mirror.set_checkpoint(tenant.id, note).await
}

/// Replays the mirror, and lets a halted log go on under a new origin.
pub(crate) async fn start_generation(tenant: &Tenant, by: &str, reason: &str) -> Result<Generation> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    match compare_with_mirror(tenant).await {
        Ok(()) => return Err(Error::Conflict("the log is not halted, so it needs no new generation")),
        Err(Error::Halted) => {}
        Err(error) => return Err(error),
    }
    let mut append = Append::even_if_halted(tenant).await?;
    let (furthest_generation, lost_size) =
        append.state.halted.ok_or(Error::Conflict("a new generation has just been started"))?;
    let kept_size = append.state.signed(tenant).ok().flatten().map_or(0, |it| it.checkpoint.size);
    let replayed_service_records = replay(&mut append).await?;

    let generation = furthest_generation.max(append.state.generation) + 1;
    let started = notice::Kind::GenerationStarted(GenerationStarted { generation, kept_size, lost_size });
    let act = Entry::operation(by, "generation.start", None).because(Some(reason));
    super::write(&mut append, [Entry::Notice(started), act]).await?;
    revoked::declare_losses(&mut append).await?;
    sqlx::query(
        "UPDATE logs SET generation = $2, halted_generation = NULL, halted_size = NULL WHERE tenant = $1",
    )
    .bind(tenant.number)
    .bind(generation.cast_signed())
    .execute(&mut *append.transaction)
    .await?;
    integrity::resolve_halt(tenant, &mut append.transaction).await?;
    super::commit(append).await?;
    log::checkpoint(tenant).await?;
    retention::sweep(tenant).await?;
    Ok(Generation {
        id: generation,
        origin: tenant.log.named_key(generation).name().into(),
        kept_leaves: kept_size,
        lost_leaves: lost_size.saturating_sub(kept_size),
        replayed_service_records,
    })
}

/// Trusts the mirror no further than the log's own signature on what it holds.
async fn replay(append: &mut Append<'_>) -> Result<u64> {
    const DAMAGED: Error = Error::Damaged("mirror");
    let tenant = append.tenant;
    let start = super::tip(append).await?;
    tenant.learn_keys(&mut append.transaction).await?;
    let mut tip = start;
    while let Some(batch) = tenant.shared.mirror.service(tenant.id, tip.sequence + 1).await? {
        let head = SignedHead::parse(&batch.head).map_err(|_| DAMAGED)?;
        let to = head
            .verify(tenant.log.key())
            .map(|it| it.tip)
            .filter(|to| to.sequence > tip.sequence)
            .ok_or(DAMAGED)?;
        let mut entries = Vec::new();
        pack::follow(tip, to, &batch.pack, |tip, entry| entries.push((tip.sequence, entry)))
            .map_err(|_| DAMAGED)?;
        for (sequence, entry) in entries {
            let pack::Entry::Present(record) = entry else { return Err(DAMAGED) };
            effects::apply(append, sequence, record).await?;
        }
        append.push(head, tip.sequence + 1, batch.pack, false);
        tip = to;
    }
    if tenant.shared.mirror.has_service_after(tenant.id, tip.sequence).await? {
        return Err(Error::Conflict(
            "the mirror lacks a service record and has later ones; restore the mirror from its own backup",
        ));
    }
    Ok(tip.sequence - start.sequence)
}
