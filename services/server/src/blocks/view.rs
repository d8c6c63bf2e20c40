//! Blocks as investigators see them, with the hosts that have not acknowledged.

use countersign_api::{Block, LaggingHost};
use countersign_record::{
    Id, Time,
    schema::{Act, BlockPlaced, act},
};
use countersign_store::{
    self as store, Transaction,
    search::{ActorFilter, CodeFilter, Page, Scope},
};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    service_log,
    tenant::Tenant,
};

const NAMED_HOSTS: i64 = 20;

/// Newest first, each with its place.
pub(crate) async fn list_blocks(
    caller: &Caller,
    lifted: Option<bool>,
    below: Option<i64>,
    most: i64,
) -> Result<Vec<(i64, Block)>> {
    select(caller.with(Permission::Block)?, None, lifted, below, most).await
}

pub(crate) async fn find_block(caller: &Caller, id: Id) -> Result<Block> {
    let found = select(caller.with(Permission::Block)?, Some(id), None, None, 1).await?.pop();
    found.map(|(_, block)| block).ok_or(Error::NotFound("block"))
}

/// By id.
pub(crate) async fn lagging_hosts(
    caller: &Caller,
    block: Id,
    after: Option<Id>,
    most: i64,
) -> Result<Vec<LaggingHost>> {
    find_block(caller, block).await?;
    let mut transaction = caller.with(Permission::Block)?.begin().await?;
    Ok(store::blocks::lagging_hosts(&mut transaction, block, after.unwrap_or_default(), most).await?)
}

async fn select(
    tenant: &Tenant,
    id: Option<Id>,
    lifted: Option<bool>,
    below: Option<i64>,
    most: i64,
) -> Result<Vec<(i64, Block)>> {
    const DAMAGED: Error = Error::Damaged("block");
    let mut transaction = tenant.begin().await?;
    let rows = store::blocks::list(&mut transaction, id, lifted, below.unwrap_or(i64::MAX), most).await?;
    tenant.learn_keys(&mut transaction).await?;
    let mut opener = tenant.opener();
    let mut open = |sequence: i64, record: &[u8]| {
        let act = opener.open::<Act>(service_log::place(tenant, sequence.unsigned_abs()), record);
        act.map(|act| act.into_inner()).map_err(|_| DAMAGED)
    };
    let mut blocks = Vec::new();
    for row in rows {
        let placed = open(row.placed_sequence, &row.placed)?;
        let lifted = row.lifted.map(|record| open(row.changed_sequence, &record)).transpose()?;
        let Some(act::Kind::BlockPlaced(placing)) = &placed.kind else { return Err(DAMAGED) };
        let (kind, subject) = store::blocks::describe(placing);
        let (program, is_known) = in_the_records(tenant, &mut transaction, placing).await?;
        let block = Block {
            program,
            matches_nothing: !is_known,
            repeated: false,
            id: row.id,
            state: if lifted.is_some() { "lifted" } else { "in_force" }.into(),
            kind: kind.into(),
            subject,
            host_name: row.host_name,
            placed_at: Time::from_ms(placed.at_ms),
            placed_by: placed.by,
            reason: placed.reason,
            lifted_at: lifted.as_ref().map(|act| Time::from_ms(act.at_ms)),
            lifted_by: lifted.as_ref().map(|act| act.by.clone()),
            lift_reason: lifted.and_then(|act| act.reason),
            hosts: row.hosts,
            too_old: row.too_old,
            not_stopped: countersign_agents::Client::not_stopped(),
            unacknowledged: row.lagging,
            unacknowledged_hosts: match row.lagging {
                0 => Vec::new(),
                _ => {
                    store::blocks::lagging_hosts(&mut transaction, row.id, Id::default(), NAMED_HOSTS).await?
                }
            },
        };
        blocks.push((row.placed_sequence, block));
    }
    Ok(blocks)
}

/// The program that the subject stands for, and whether any record or account has that subject.
async fn in_the_records(
    tenant: &Tenant,
    transaction: &mut Transaction,
    placed: &BlockPlaced,
) -> Result<(Option<String>, bool)> {
    let keys = tenant.row_keys();
    Ok(match placed {
        BlockPlaced { session: Some(id), .. } => {
            let (scope, filter) =
                (Scope { keys, only: None }, ActorFilter::session(Id::from_slice(id).unwrap_or_default()));
            let found =
                store::search::sessions(transaction, scope, &filter, &CodeFilter::default(), Page::FIRST)
                    .await?
                    .pop();
            (found.map(|(_, (_, session))| session.actor.program), true)
        }
        BlockPlaced { executable_digest: Some(digest), .. }
        | BlockPlaced { script_digest: Some(digest), .. } => {
            let program = store::search::program_with(transaction, keys, digest).await?;
            (program.clone(), program.is_some())
        }
        BlockPlaced { credential: Some(name), .. } => {
            (None, store::search::is_credential_used(transaction, name).await?)
        }
        BlockPlaced { person: Some(name), .. } => {
            (None, store::accounts::count_of(transaction, name).await? > 0)
        }
        _ => (None, true),
    })
}
