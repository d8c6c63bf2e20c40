use countersign_proof::{
    head::{Head, Leaf, SignedHead},
    seal::SealingKey,
    tree::leaf_hash,
};
use countersign_record::{Id, Time};
use countersign_store::{
    self as store, Transaction,
    leaves::{StoredBatch, StoredLeaf},
};
use tokio::sync::MutexGuard;

use super::{Contradiction, Source, State, halt, signer};
use crate::{
    error::{Error, Result},
    tenant::Tenant,
};

/// One transaction that holds a tenant's log. Leaves, records and search rows commit together.
pub(crate) struct Append<'a> {
    pub tenant: &'a Tenant,
    pub transaction: Transaction,
    pub state: State,
    added: Vec<StoredLeaf>,
    /// The heads whose chains have yet to be moved on, each with whether its gateway has stopped.
    unmoved: Vec<(Head, bool)>,
    /// It lets only one writer of service records wait for the log with a connection in hand.
    pub turn: Option<MutexGuard<'a, ()>>,
}

impl<'a> Append<'a> {
    pub async fn begin(tenant: &'a Tenant) -> Result<Append<'a>> {
        Append::within(tenant, tenant.begin().await?).await
    }

    /// Goes on with a transaction that has done what needs no lock.
    pub async fn within(tenant: &'a Tenant, transaction: Transaction) -> Result<Append<'a>> {
        let published = signer(tenant).newest();
        let append = Append::lock(tenant, transaction).await?;
        if append.state.halted.is_some() {
            return Err(Error::Halted);
        }
        // The database may have been restored under this process since it last signed.
        match published.filter(|it| (it.generation, it.size) > (append.state.generation, append.size())) {
            None => Ok(append),
            Some(lost) => {
                drop(append);
                Err(halt(tenant, Contradiction::Rollback, Source::Server, Some(&lost)).await)
            }
        }
    }

    pub async fn even_if_halted(tenant: &'a Tenant) -> Result<Append<'a>> {
        Append::lock(tenant, tenant.begin().await?).await
    }

    async fn lock(tenant: &'a Tenant, mut transaction: Transaction) -> Result<Append<'a>> {
        let mut state = State::lock(tenant, &mut transaction).await?;
        // Leaf times never decrease, whatever this replica's clock does.
        state.time = state.time.max(tenant.now());
        Ok(Append { tenant, transaction, state, added: Vec::new(), unmoved: Vec::new(), turn: None })
    }

    pub fn size(&self) -> u64 {
        self.state.frontier.size()
    }

    /// The time of this transaction's leaves.
    pub fn time(&self) -> Time {
        self.state.time
    }

    /// What records are sealed to from now on.
    pub async fn sealing_key(&mut self) -> Result<SealingKey> {
        self.tenant.sealing_key(&mut self.transaction, self.state.sealing_key).await
    }

    /// The newest head that [`Append::push`] has added for a chain.
    pub fn added_head(&self, chain: Id) -> Option<&Head> {
        self.unmoved.iter().rev().map(|(head, _)| head).find(|head| head.chain == chain)
    }

    /// Adds a head that the caller has checked, moves its chain on, and returns its leaf's index.
    pub fn push(&mut self, head: SignedHead, first_sequence: u64, pack: Vec<u8>, has_stopped: bool) -> u64 {
        self.unmoved.push((*head.claimed(), has_stopped));
        self.push_moved(head, first_sequence, pack)
    }

    /// Like [`Append::push`], for a chain that the caller has moved on.
    pub fn push_moved(&mut self, head: SignedHead, first_sequence: u64, pack: Vec<u8>) -> u64 {
        let index = self.size();
        let leaf = Leaf { time: self.time(), head }.to_bytes();
        let subtrees = self.state.frontier.push_leaf(leaf_hash(&leaf));
        let (Head { chain, tip, .. }, time) = (*head.claimed(), self.time());
        let batch =
            StoredBatch { index, chain, first_sequence, last_sequence: tip.sequence, time, leaf, pack };
        self.added.push(StoredLeaf::new(batch, subtrees));
        index
    }

    /// Durable on return. The checkpoint follows, and never comes before.
    pub async fn commit(self) -> Result<()> {
        let Append { tenant, mut transaction, state, added, unmoved, turn: _turn } = self;
        store::leaves::insert(&mut transaction, &added).await?;
        store::logs::grow(&mut transaction, &state.frontier, state.time).await?;
        store::chains::advance(&mut transaction, &unmoved, state.time).await?;
        let committed = transaction.commit().await;
        // A commit whose reply was lost may have landed.
        signer(tenant).wake();
        Ok(committed?)
    }
}
