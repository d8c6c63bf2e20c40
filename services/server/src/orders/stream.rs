//! The part of one gateway's stream that is not shipping: blocks, keys and verdicts go down, and requests for approval come up.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use countersign_record::Id;
use countersign_store as store;
use countersign_wire::{
    MAX_PETITIONS, Order,
    rpc::{self, ship_response::Message as Down},
};
use tokio::sync::watch;

use super::{
    ApprovalRequest, approval_requests, broadcast,
    lists::{Lists, Version},
};
use crate::{error::Result, tenant::Tenant};

pub(crate) struct OrderStream {
    tenant: Arc<Tenant>,
    host: Id,
    /// A host's next stream may begin before this one is seen to have ended.
    id: Id,
    lists: watch::Receiver<Lists>,
    keys: watch::Receiver<rpc::Keys>,
    decided: watch::Receiver<HashSet<Id>>,
    protocol: u32,
    sent: Version,
    /// The sequence of each list that is not yet acknowledged, with its version of the rules.
    unacknowledged: VecDeque<(u64, Option<u32>)>,
    waiting: HashSet<Id>,
}

pub(crate) enum Update {
    Blocks,
    Keys,
    Verdict(Id),
}

impl OrderStream {
    pub fn new(tenant: Arc<Tenant>, host: Id) -> OrderStream {
        let broadcast = broadcast::broadcast(&tenant);
        let lists = broadcast.lists.subscribe();
        let decided = broadcast.decided.subscribe();
        let keys = broadcast.keys.subscribe();
        OrderStream {
            tenant,
            host,
            id: Id::random(),
            lists,
            keys,
            decided,
            protocol: 0,
            sent: Version::default(),
            unacknowledged: VecDeque::new(),
            waiting: HashSet::new(),
        }
    }

    pub async fn opening_orders(&mut self, protocol: u32) -> Result<[Down; 2]> {
        self.protocol = protocol;
        broadcast::refresh(&self.tenant).await?;
        Ok([self.blocks(), self.keys()])
    }

    /// Waits for something to tell the gateway. Dropping the wait loses nothing.
    pub async fn next_update(&mut self) -> Update {
        let OrderStream { host, lists, keys, decided, sent, waiting, .. } = self;
        loop {
            if lists.borrow_and_update().version_for(*host) != *sent {
                return Update::Blocks;
            }
            if let Some(id) = waiting.intersection(&decided.borrow_and_update()).next() {
                return Update::Verdict(*id);
            }
            tokio::select! {
                _ = lists.changed() => {}
                Ok(()) = keys.changed() => return Update::Keys,
                _ = decided.changed(), if !waiting.is_empty() => {}
            }
        }
    }

    pub async fn order(&mut self, update: Update) -> Result<Option<Down>> {
        match update {
            Update::Blocks => Ok(Some(self.blocks())),
            Update::Keys => Ok(Some(self.keys())),
            Update::Verdict(id) => {
                self.waiting.remove(&id);
                Ok(approval_requests::verdict(&self.tenant, self.host, id).await?.map(Down::Verdict))
            }
        }
    }

    pub async fn note_held(&mut self, held: rpc::BlocksHeld) -> Result<()> {
        // A host cannot acknowledge a list in advance.
        let covered = self.unacknowledged.partition_point(|(sequence, _)| *sequence <= held.sequence);
        let Some((sequence, rules)) = self.unacknowledged.drain(..covered).next_back() else { return Ok(()) };
        let mut transaction = self.tenant.begin().await?;
        store::hosts::note_blocks_held(
            &mut transaction,
            self.host,
            sequence,
            rules,
            countersign_record::Time::from_ms(held.at_ms),
        )
        .await?;
        transaction.commit().await?;
        Ok(())
    }

    /// A request that cannot be taken is dropped, so that it never stands in the way of records.
    pub async fn ask_for_approval(&mut self, message: rpc::Petition) -> Result<()> {
        let has_room =
            |it: &ApprovalRequest| self.waiting.len() < MAX_PETITIONS || self.waiting.contains(&it.id);
        match ApprovalRequest::read(&message).filter(has_room) {
            Some(ApprovalRequest { id, .. }) => {
                approval_requests::add(&self.tenant, self.host, self.id, id, &message).await?;
                self.waiting.insert(id);
            }
            None => {
                tracing::debug!(host = %self.host, "a request for approval was malformed, or one too many")
            }
        }
        Ok(())
    }

    pub async fn withdraw(&mut self, withdrawal: rpc::Withdrawal) -> Result<()> {
        let Some(id) = Id::from_slice(&withdrawal.petition) else { return Ok(()) };
        self.waiting.remove(&id);
        approval_requests::withdraw(&self.tenant, self.host, Some(id), None).await
    }

    /// Nobody should be asked for a gateway that has gone. One that comes back asks again.
    pub async fn hang_up(self) {
        if !self.waiting.is_empty()
            && let Err(error) =
                approval_requests::withdraw(&self.tenant, self.host, None, Some(self.id)).await
        {
            tracing::debug!(host = %self.host, "its requests for approval stay until they expire: {error}");
        }
    }

    fn keys(&mut self) -> Down {
        Down::Keys(self.keys.borrow_and_update().sign(self.tenant.id, self.host, &self.tenant.keys.log))
    }

    fn blocks(&mut self) -> Down {
        let lists = self.lists.borrow();
        let list = lists.list_for(self.host, self.protocol);
        self.sent = lists.version_for(self.host);
        self.unacknowledged.push_back((list.sequence, list.published.as_ref().map(|all| all.rules_version)));
        Down::Blocks(list.sign(self.tenant.id, self.host, &self.tenant.keys.log))
    }
}
