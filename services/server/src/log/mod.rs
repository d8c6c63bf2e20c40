//! Each tenant's Merkle log: appending, proving, signing, and having it witnessed.

mod append;
mod coalescer;
mod compaction;
mod halt;
mod lookups;
mod read;
mod signer;
mod state;
mod witnesses;

use std::time::Duration;

pub(crate) use append::Append;
pub(crate) use coalescer::Coalescer;
pub(crate) use compaction::keep_compacting;
use countersign_proof::trust::Trust;
pub(crate) use halt::{Contradiction, Source, halt, hold_against};
pub(crate) use lookups::{Found, look_up};
pub(crate) use read::{
    batches_in, batches_of_chain, batches_of_hosts, batches_of_server, batches_until, included, prove,
};
pub(crate) use signer::{check_deletions_are_replayed, checkpoint, sign_checkpoints, signer};
pub(crate) use state::{State, time};
pub(crate) use witnesses::{cosigned, gather_cosignatures};

use crate::{error::Result, tenant::Tenant};

/// A trust file that lists the configured witnesses, and asks for most of them.
pub(crate) async fn trust(tenant: &Tenant) -> Result<Trust> {
    let (state, config) = (State::read(tenant, &mut tenant.begin().await?).await?, &tenant.shared.config);
    Ok(Trust {
        tenant: tenant.id,
        name: Some(tenant.name.clone()),
        log: tenant.log.clone(),
        generation: state.generation,
        witnesses: config.witnesses.iter().map(|witness| witness.key.clone()).collect(),
        quorum: Trust::majority(config.witnesses.len()),
        // What waited less under an earlier configuration must still verify.
        waiting_period: config.retention.waiting_period.min(state.shortest_wait.unwrap_or(Duration::MAX)),
    })
}
