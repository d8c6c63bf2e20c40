//! The server's signed list of this host's blocks, rules and published contracts.
//!
//! Enrolment leaves the first list. So a file that is missing or does not verify has been tampered with or
//! damaged, and stops every call through the gateway until the server sends the list again.

use std::{io, sync::Arc};

use countersign_ipc::{
    home::Home,
    restrictions::{Demand, Files, Judgement, Recipient, Restrictions, Stop},
};
use countersign_record::schema::{Action, Actor};
use countersign_wire::rpc;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone)]
pub(crate) struct Blocks {
    /// The lock also makes writers take turns.
    folders: Arc<Mutex<Vec<Files>>>,
    recipient: Recipient,
    list: watch::Sender<Option<Arc<Restrictions>>>,
}

impl Blocks {
    /// Keeps the list that came with the enrolment.
    pub(crate) fn create(home: &Home, signed: &rpc::Signed, recipient: Recipient) -> io::Result<()> {
        let list = Restrictions::open(signed.clone(), &recipient).ok_or(io::ErrorKind::InvalidData)?;
        Files::in_state_folder(home).save(&list, &recipient)
    }

    pub(super) fn load(home: &Home, recipient: Recipient) -> Blocks {
        let files = Files::in_state_folder(home);
        let list = files.read_list(&recipient).map(Arc::new);
        if list.is_none() {
            let folder = home.path().display();
            tracing::warn!(
                "{folder}/blocks.signed is missing or damaged; every call is refused until the server sends it again"
            );
        }
        Blocks { folders: Arc::new(Mutex::new(vec![files])), recipient, list: watch::Sender::new(list) }
    }

    /// From now on, the list is also kept where a system gateway's users can read it.
    pub(crate) fn share(&self, files: Files) {
        self.folders.lock().push(files);
    }

    /// None if the list is lost.
    pub(crate) fn current(&self) -> Option<Arc<Restrictions>> {
        self.list.borrow().clone()
    }

    /// Enforces a list at once, and gives its sequence once it is on disk too.
    pub(crate) async fn adopt(&self, signed: rpc::Signed) -> Option<u64> {
        let is_no_older = |list: &Restrictions| self.current().is_none_or(|held| list.may_replace(&held));
        let Some(list) = Restrictions::open(signed, &self.recipient).filter(is_no_older) else {
            tracing::warn!(
                "the server's list of blocks and rules is unsigned, outdated or of a later release, and is ignored"
            );
            return None;
        };
        let (_, sequence, _) = list.version();
        self.list.send_replace(Some(Arc::new(list)));
        let saved = self.save().await;
        saved
            .inspect_err(|error| {
                tracing::warn!("the blocks and rules are enforced, but cannot be saved: {error}")
            })
            .ok()?;
        Some(sequence)
    }

    /// It also mends the files, if something has changed them.
    pub(crate) async fn save(&self) -> io::Result<()> {
        let blocks = self.clone();
        let save = move || {
            let folders = blocks.folders.lock();
            blocks.current().map_or(Ok(()), |list| {
                folders.iter().try_for_each(|files| files.save(&list, &blocks.recipient))
            })
        };
        tokio::task::spawn_blocking(save).await?
    }

    pub(crate) fn judge(&self, actor: &Actor, action: &Action) -> Judgement {
        let lost = || Judgement { demand: Some(Demand::Stop(Stop::ListIsLost)), ..Judgement::default() };
        self.current().map_or_else(lost, |list| list.judge(actor, action))
    }

    pub(crate) fn stop_for(&self, actor: &Actor, credentials: &[String]) -> Option<Stop> {
        self.current().map_or(Some(Stop::ListIsLost), |list| list.block_for(actor, credentials))
    }

    /// Returns once a block applies.
    pub(crate) async fn until_stopped(&self, actor: &Actor, credentials: &[String]) -> Stop {
        let mut changes = self.list.subscribe();
        loop {
            match self.stop_for(actor, credentials) {
                Some(stop) => return stop,
                None => _ = changes.changed().await,
            }
        }
    }

    /// How many blocks are in force here, and whether every call of that account is stopped.
    pub(crate) fn summary(&self, account: &str) -> (usize, bool) {
        let actor = Actor { local_account: account.into(), ..Actor::default() };
        (self.current().map_or(0, |list| list.block_count()), self.stop_for(&actor, &[]).is_some())
    }
}

#[cfg(test)]
mod tests {
    use countersign_proof::SigningKey;
    use countersign_wire::{
        Order,
        rpc::{BlockList, block::Subject},
    };

    use super::*;
    use crate::testing;

    #[tokio::test]
    async fn only_a_newer_list_under_the_logs_key_lifts_a_block() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        testing::enroll(&home, String::new());
        let recipient = Recipient::of(&home.enrollment().unwrap());
        let list = |generation, sequence, subjects: &[Option<Subject>], key: &SigningKey| {
            let blocks = subjects
                .iter()
                .map(|subject| rpc::Block { id: vec![7; 16], subject: subject.clone() })
                .collect();
            BlockList { generation, sequence, blocks, published: None }.sign(
                recipient.tenant,
                recipient.host,
                key,
            )
        };
        let (key, blocks) = (testing::log_key(), Blocks::load(&home, recipient));
        let held = blocks.adopt(list(1, 9, &[Some(Subject::Host(true))], &key)).await;
        assert_eq!(held, Some(9));

        let stranger = SigningKey::from_bytes(&[8; 32]);
        for refused in [list(1, 8, &[], &key), list(1, 10, &[], &stranger), list(1, 10, &[None], &key)] {
            assert_eq!(blocks.adopt(refused).await, None);
            assert_eq!(
                (blocks.summary(""), Blocks::load(&home, recipient).summary("")),
                ((1, true), (1, true))
            );
        }
        // A restore may have wound the service chain back.
        assert!(blocks.adopt(list(2, 3, &[], &key)).await.is_some());
        assert_eq!(Blocks::load(&home, recipient).summary(""), (0, false));
    }

    #[tokio::test]
    async fn a_list_that_cannot_be_saved_is_enforced_and_not_acknowledged() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        testing::enroll(&home, String::new());
        let recipient = Recipient::of(&home.enrollment().unwrap());
        let blocks = Blocks::load(&home, recipient);
        folder.close().unwrap();
        let block = rpc::Block { id: vec![7; 16], subject: Some(Subject::Host(true)) };
        let list = BlockList { generation: 1, sequence: 9, blocks: vec![block], published: None };
        assert_eq!(
            blocks.adopt(list.sign(recipient.tenant, recipient.host, &testing::log_key())).await,
            None
        );
        assert_eq!(blocks.summary(""), (1, true));
    }
}
