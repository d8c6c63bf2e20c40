//! Placing and lifting blocks.

mod subject;
mod view;

use countersign_api::Block;
use countersign_record::{
    Id,
    schema::{BlockLifted, act},
};
use countersign_store as store;
pub(crate) use subject::Subject;
pub(crate) use view::{find_block, lagging_hosts, list_blocks};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    orders,
    service_log::{self, Entry},
};

/// Keeps a host's list well within one message.
const MAX_IN_FORCE: i64 = 1000;
/// A subject has one block at a time, so that one lifting frees it: asking again gives the block in force.
pub(crate) async fn place_block(caller: &Caller, subject: Subject, reason: Option<String>) -> Result<Block> {
    let (tenant, id) = (caller.with(Permission::Block)?, Id::random());
    let placed = subject.resolve(&caller.viewer()?, id).await?;
    let mut append = service_log::begin(tenant).await?;
    let (count, same) = store::blocks::in_force(&mut append.transaction, tenant.row_keys(), &placed).await?;
    if same.is_none() {
        if count >= MAX_IN_FORCE {
            return Err(Error::Conflict("1,000 blocks are in force; lift one first"));
        }
        let kind = act::Kind::BlockPlaced(placed);
        service_log::write(&mut append, [Entry::Act { by: caller.person.clone(), reason, kind }]).await?;
    }
    service_log::commit(append).await?;
    orders::wake(tenant);
    Ok(Block { repeated: same.is_some(), ..find_block(caller, same.unwrap_or(id)).await? })
}

/// Safe to repeat.
pub(crate) async fn lift_block(caller: &Caller, id: Id, reason: Option<String>) -> Result<Block> {
    let tenant = caller.with(Permission::Block)?;
    let mut append = service_log::begin(tenant).await?;
    if store::blocks::is_in_force(&mut append.transaction, id).await?.ok_or(Error::NotFound("block"))? {
        let kind = act::Kind::BlockLifted(BlockLifted { id: id.to_vec() });
        service_log::write(&mut append, [Entry::Act { by: caller.person.clone(), reason, kind }]).await?;
    }
    service_log::commit(append).await?;
    orders::wake(tenant);
    find_block(caller, id).await
}
