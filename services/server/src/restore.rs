//! Lets a halted log go on after a restore.

use countersign_api::{FindingKind, Generation};
use countersign_record::schema::{GenerationStarted, notice};
use countersign_store as store;

use crate::{
    error::{Error, Result},
    log::{self, Append},
    retention,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// Replays the mirror, and lets a halted log go on under a new origin.
pub(crate) async fn start_generation(tenant: &Tenant, by: &str, reason: &str) -> Result<Generation> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    let disputed = match service_log::compare_with_mirror(tenant).await {
        // A witness that holds another history can never cosign this generation again.
        Ok(()) => {
            let open = store::findings::open_kinds(&mut tenant.begin().await?).await?;
            if !open.iter().any(|(kind, _)| *kind == FindingKind::WitnessDispute) {
                return Err(Error::Conflict(
                    "the log is not halted and no witness disputes it, so it needs no new generation",
                ));
            }
            Some((log::checkpoint(tenant).await?.generation, 0))
        }
        Err(Error::Halted) => None,
        Err(error) => return Err(error),
    };
    let mut append = Append::even_if_halted(tenant).await?;
    let disputed = disputed.filter(|(generation, _)| *generation == append.state.generation);
    let (furthest_generation, lost_size) =
        append.state.halted.or(disputed).ok_or(Error::Conflict("a new generation has just been started"))?;
    let kept_size = append.state.signed(tenant).ok().flatten().map_or(0, |it| it.checkpoint.size);
    let replayed_service_records = service_log::replay(&mut append).await?;

    let generation = furthest_generation.max(append.state.generation) + 1;
    let started = notice::Kind::GenerationStarted(GenerationStarted { generation, kept_size, lost_size });
    let act = Entry::operation(by, "generation.start", None).because(Some(reason));
    service_log::write(&mut append, [Entry::Notice(started), act]).await?;
    service_log::declare_losses(&mut append).await?;
    store::logs::set_halted(&mut append.transaction, None).await?;
    store::findings::resolve_halt(&mut append.transaction, tenant.now()).await?;
    store::findings::resolve_kind(&mut append.transaction, FindingKind::WitnessDispute, None, tenant.now())
        .await?;
    service_log::commit(append).await?;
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
