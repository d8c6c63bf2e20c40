//! The part of one gateway's stream that is not shipping: blocks, keys and verdicts down, petitions up.

use std::{collections::HashSet, sync::Arc};

use countersign_record::Id;
use countersign_wire::{
    MAX_PETITIONS, Order,
    rpc::{self, ship_response::Message as Down},
};
use tokio::sync::watch;

use super::{
    dispatch::{self, Roster, Version},
    petitions::{self, Petition},
};
use crate::{error::Result, tenant::Tenant};

pub(crate) struct Line {
    tenant: Arc<Tenant>,
    host: Id,
    /// A host's next stream may begin before this one is seen to have ended.
    id: Id,
    roster: watch::Receiver<Roster>,
    keys: watch::Receiver<rpc::Keys>,
    decided: watch::Receiver<HashSet<Id>>,
    sent: Version,
    waiting: HashSet<Id>,
}

pub(crate) enum News {
    Blocks,
    Keys,
    Verdict(Id),
}

impl Line {
    pub fn new(tenant: Arc<Tenant>, host: Id) -> Line {
        let (roster, decided) = (tenant.dispatch.roster.subscribe(), tenant.dispatch.decided.subscribe());
        let keys = tenant.dispatch.keys.subscribe();
        Line { tenant, host, id: Id::random(), roster, keys, decided, sent: (0, 0), waiting: HashSet::new() }
    }

    pub async fn opening_orders(&mut self) -> Result<[Down; 2]> {
        dispatch::refresh(&self.tenant).await?;
        Ok([self.blocks(), self.keys()])
    }

    /// Waits for something to tell the gateway. Dropping the wait loses nothing.
    pub async fn news(&mut self) -> News {
        let Line { host, roster, keys, decided, sent, waiting, .. } = self;
        loop {
            if roster.borrow_and_update().version_for(*host) > *sent {
                return News::Blocks;
            }
            if let Some(id) = waiting.intersection(&decided.borrow_and_update()).next() {
                return News::Verdict(*id);
            }
            tokio::select! {
                _ = roster.changed() => {}
                Ok(()) = keys.changed() => return News::Keys,
                _ = decided.changed(), if !waiting.is_empty() => {}
            }
        }
    }

    pub async fn order(&mut self, news: News) -> Result<Option<Down>> {
        match news {
            News::Blocks => Ok(Some(self.blocks())),
            News::Keys => Ok(Some(self.keys())),
            News::Verdict(id) => {
                self.waiting.remove(&id);
                Ok(petitions::verdict(&self.tenant, self.host, id).await?.map(Down::Verdict))
            }
        }
    }

    pub async fn note_held(&self, held: rpc::BlocksHeld) -> Result<()> {
        // A host cannot acknowledge blocks in advance.
        let sequence = held.sequence.min(self.sent.1);
        if sequence > 0 {
            let mut transaction = self.tenant.begin().await?;
            sqlx::query(
                "UPDATE hosts SET blocks_held = $3 WHERE tenant = $1 AND id = $2 AND blocks_held < $3",
            )
            .bind(self.tenant.number)
            .bind(self.host.0)
            .bind(sequence.cast_signed())
            .execute(&mut *transaction)
            .await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// A petition that cannot be taken is dropped, so that it never stands in the way of records.
    pub async fn file(&mut self, message: rpc::Petition) -> Result<()> {
        let has_room = |it: &Petition| self.waiting.len() < MAX_PETITIONS || self.waiting.contains(&it.id);
        match Petition::read(&message).filter(has_room) {
            Some(Petition { id, .. }) => {
                petitions::store(&self.tenant, self.host, self.id, id, &message).await?;
                self.waiting.insert(id);
            }
            None => tracing::debug!(host = %self.host, "a petition was malformed, or one too many"),
        }
        Ok(())
    }

    pub async fn withdraw(&mut self, withdrawal: rpc::Withdrawal) -> Result<()> {
        let Some(id) = Id::from_slice(&withdrawal.petition) else { return Ok(()) };
        self.waiting.remove(&id);
        petitions::withdraw(&self.tenant, self.host, Some(id), None).await
    }

    /// Nobody should be asked for a gateway that has gone. One that comes back asks again.
    pub async fn hang_up(self) {
        if !self.waiting.is_empty()
            && let Err(error) = petitions::withdraw(&self.tenant, self.host, None, Some(self.id)).await
        {
            tracing::debug!(host = %self.host, "its petitions stay until they expire: {error}");
        }
    }

    fn keys(&mut self) -> Down {
        Down::Keys(self.keys.borrow_and_update().sign(self.tenant.id, self.host, &self.tenant.keys.log))
    }

    fn blocks(&mut self) -> Down {
        let roster = self.roster.borrow();
        self.sent = roster.version_for(self.host);
        Down::Blocks(roster.sign_for(&self.tenant, self.host))
    }
}
