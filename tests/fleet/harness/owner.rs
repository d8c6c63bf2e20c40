//! What a dishonest operator can do with the database, the mirror and the root key.

use std::{fs, path::Path};

use aes_gcm::{
    Aes256Gcm, KeyInit,
    aead::{Aead, Payload},
};
use countersign_proof::{
    SigningKey,
    chain::Tip,
    checkpoint::{Checkpoint, Log},
    head::{Head, Leaf},
    pack, seal,
    tree::Frontier,
};
use countersign_record::{
    Checked, Id, Time,
    schema::{Notice, notice},
};

use countersign_store::{
    self as store,
    leaves::{StoredBatch, StoredLeaf},
};

use super::Database;

pub struct Owner<'a> {
    pub(super) database: &'a Database,
    pub(super) tenant: Id,
    pub(super) folder: &'a Path,
}

impl Owner<'_> {
    /// Replaces the stored batch that holds a record. `edit` gets its pack, and the tip before it.
    pub async fn edit_batch(&self, chain: Id, sequence: u64, edit: impl FnOnce(Tip, &[u8]) -> Vec<u8>) {
        let leaves = self.leaves().await;
        let mut heads = leaves.iter().map(|(index, leaf)| (*index, leaf.head.claimed()));
        let mut before = Tip::genesis(self.tenant, chain);
        let index = loop {
            match heads.find(|(_, head)| head.chain == chain).expect("the record is stored") {
                (index, head) if head.tip.sequence >= sequence => break index,
                (_, head) => before = head.tip,
            }
        };
        let change = |leaves: &mut Vec<StoredLeaf>| {
            let batch = &mut leaves.iter_mut().find(|leaf| leaf.batch.index == index).unwrap().batch;
            batch.pack = edit(before, &batch.pack);
        };
        self.database.edit_leaves(change).await;
    }

    /// Edits the list of that batch's records, and leaves a well-formed pack.
    pub async fn edit_records(&self, chain: Id, sequence: u64, edit: impl FnOnce(&mut Vec<Vec<u8>>)) {
        self.edit_batch(chain, sequence, |before, pack| {
            let record = |entry| match entry {
                Ok(pack::Entry::Present(record)) => Vec::from(record),
                other => panic!("not a record: {other:?}"),
            };
            let original: Vec<_> = pack::entries(pack).map(record).collect();
            let mut edited = original.clone();
            edit(&mut edited);
            // Each place keeps the link that it had, as it would under a plain edit of the bytes.
            let mut longer = pack::Builder::after(before);
            let places = original.iter().cycle().take(edited.len());
            places.for_each(|record| _ = longer.push(pack::Entry::Present(record)));
            pack::rewrite(longer.bytes(), |at, _| pack::Entry::Present(&edited[at])).unwrap()
        })
        .await;
    }

    /// Builds the log again from the leaves that `keep` chooses, signs it with the real key, and makes
    /// the other tables agree.
    pub async fn rebuild_log(&self, keep: impl Fn(u64, &Leaf) -> bool) {
        let (mut frontier, pool) = (Frontier::default(), &self.database.pool);
        let leaves = self.leaves().await;
        let heads = || leaves.iter().map(|(_, leaf)| leaf.head.claimed());
        for head in heads() {
            self.set_tip(head.chain, Tip::genesis(self.tenant, head.host)).await;
        }
        for (_, leaf) in leaves.iter().filter(|(index, leaf)| keep(*index, leaf)) {
            self.set_tip(leaf.head.claimed().chain, leaf.head.claimed().tip).await;
        }
        let renumber = |stored: &mut StoredLeaf| {
            let leaf = Leaf::parse(&stored.batch.leaf).unwrap();
            let is_kept = keep(stored.batch.index, &leaf);
            if is_kept {
                (stored.batch.index, stored.subtrees) = (frontier.size(), frontier.push_leaf(leaf.hash()));
            }
            is_kept
        };
        self.database.edit_leaves(|leaves| leaves.retain_mut(renumber)).await;
        let key = self.log_key().await;
        let log = Log::new(&format!("countersign/{}", self.tenant), key.verifying_key()).unwrap();
        let checkpoint =
            log.sign(&key, Checkpoint { generation: 1, size: frontier.size(), root: frontier.root() });
        sqlx::query(
            "UPDATE logs SET size = $1, frontier = $2, checkpoint = $3, checkpoint_frontier = $2,
                             mirrored_sequence = 0, verified_size = 0",
        )
        .bind(frontier.size().cast_signed())
        .bind(frontier.hashes().concat())
        .bind(checkpoint.note())
        .execute(pool)
        .await
        .unwrap();
        let tidy = "DELETE FROM attempts a USING chains c WHERE c.number = a.chain AND a.sequence > c.sequence;
                    DELETE FROM sessions s USING chains c WHERE c.number = s.chain AND s.sequence > c.sequence;
                    DELETE FROM actors WHERE id NOT IN (SELECT actor FROM sessions);
                    UPDATE daily_counts t SET kept = (SELECT count(*) FROM attempts WHERE
                        (occurred_ms / 86400000 * 86400000, effect, category) = (t.day_ms, t.effect, t.category))";
        self.database.change(tidy).await;
    }

    /// Adds a notice to the service chain with the real key, past every check of the server's.
    pub async fn append_notice(&self, at: Time, kind: notice::Kind) {
        let database = self.database.as_server().await;
        let mut transaction = database.begin(1).await.unwrap();
        let log = sqlx::query_as::<_, (i64, Vec<u8>)>("SELECT size, frontier FROM logs FOR UPDATE");
        let (size, hashes) = log.fetch_one(&mut *transaction).await.unwrap();
        let tip = sqlx::query_as::<_, (i64, [u8; 32])>("SELECT sequence, link FROM chains WHERE number = 0");
        let (sequence, link) = tip.fetch_one(&mut *transaction).await.unwrap();
        let mut pack = pack::Builder::after(Tip { sequence: sequence.unsigned_abs(), link });
        let record = seal::in_the_clear(&Checked::new(Notice { at_ms: at.ms(), kind: Some(kind) }).unwrap());
        let tip = pack.push(pack::Entry::Present(&record));
        let head =
            Head { tenant: self.tenant, host: Id::SERVICE, chain: Id::SERVICE, tip, seen: None, fork: None };
        let leaf = Leaf { time: at, head: head.sign(&self.log_key().await) };
        let mut frontier = Frontier::new(size.unsigned_abs(), hashes.as_chunks().0.to_vec()).unwrap();
        let subtrees = frontier.push_leaf(leaf.hash());
        sqlx::query(
            "WITH log AS (UPDATE logs SET size = size + 1, frontier = $1, time_ms = $2)
             UPDATE chains SET sequence = sequence + 1, link = $3 WHERE number = 0",
        )
        .bind(frontier.hashes().concat())
        .bind(at.ms())
        .bind(tip.link)
        .execute(&mut *transaction)
        .await
        .unwrap();
        let (index, first_sequence, last_sequence) = (size.unsigned_abs(), tip.sequence, tip.sequence);
        let (leaf, pack) = (leaf.to_bytes(), pack.finish());
        let batch =
            StoredBatch { index, chain: Id::SERVICE, first_sequence, last_sequence, time: at, leaf, pack };
        store::leaves::insert(&mut transaction, &[StoredLeaf::new(batch, subtrees)]).await.unwrap();
        transaction.commit().await.unwrap();
    }

    pub fn empty_mirror(&self) {
        fs::remove_dir_all(self.folder.join("mirror")).unwrap();
    }

    async fn set_tip(&self, chain: Id, tip: Tip) {
        let update = sqlx::query("UPDATE chains SET sequence = $2, link = $3 WHERE id = $1").bind(chain.0);
        update.bind(tip.sequence.cast_signed()).bind(tip.link).execute(&self.database.pool).await.unwrap();
    }

    async fn leaves(&self) -> Vec<(u64, Leaf)> {
        let batches = self.database.batches().await;
        batches.iter().map(|batch| (batch.index, Leaf::parse(&batch.leaf).unwrap())).collect()
    }

    /// Unwraps as docs/keys.md says: the root key, the wrapping key, then the seeds, of which the log's is first.
    async fn log_key(&self) -> SigningKey {
        let unwrap = |key: &[u8], purpose: &str, wrapped: &[u8]| {
            let (nonce, msg) = wrapped.split_first_chunk::<12>().unwrap();
            let cipher = Aes256Gcm::new_from_slice(key).unwrap();
            cipher.decrypt(nonce.into(), Payload { msg, aad: purpose.as_bytes() }).unwrap()
        };
        let stored =
            sqlx::query_as::<_, (String, Vec<u8>)>("SELECT wrapped_key, wrapped_keys FROM keyring, tenants");
        let (wrapped_key, wrapped_seeds) = stored.fetch_one(&self.database.pool).await.unwrap();
        let root_key = hex::decode(fs::read(self.folder.join("root.key")).unwrap()).unwrap();
        let key =
            unwrap(&root_key, "wrapping key", &hex::decode(wrapped_key.rsplit(':').next().unwrap()).unwrap());
        let seeds = unwrap(&key, &format!("tenant {}", self.tenant), &wrapped_seeds[5..]);
        SigningKey::from_bytes(seeds.first_chunk().unwrap())
    }
}
