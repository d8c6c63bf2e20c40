//! A run is one row for up to 64 neighbouring leaves. It leaves out the bytes and hashes that follow from the rest.

use countersign_proof::{
    Digest,
    pack::{self, Entry},
    tree::{leaf_hash, node_hash},
};
use countersign_record::{Id, Time};

use crate::values::from_row;

/// No run crosses a multiple of this many leaves. So a full one determines the hashes of all subtrees within it.
pub const BLOCK: u64 = 64;
/// A deletion writes a whole run again, so runs are kept to this many bytes of records unless one batch has more.
pub(super) const MOST_BYTES: usize = 256 << 10;
/// In the first byte of a head. The other bits count the hashes that follow.
const IS_WHOLE_LEAF: u8 = 0x80;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredBatch {
    pub index: u64,
    pub chain: Id,
    pub first_sequence: u64,
    pub last_sequence: u64,
    pub time: Time,
    pub leaf: Vec<u8>,
    /// Empty if its records have expired.
    pub pack: Vec<u8>,
}

from_row!(StoredBatch {
    index, chain, first_sequence, last_sequence, time = "time_ms", pack;
    |row| leaf: leaf_of(
        &row.read::<Vec<u8>>("head")?,
        known_bytes(&row.read::<Vec<u8>>("tenant_id")?, row.read("time_ms")?, row.read("chain")?, row.read("last_sequence")?),
    )
});

impl StoredBatch {
    /// Numbered, up to the first that cannot be read.
    pub fn entries(&self) -> impl Iterator<Item = (u64, Entry<'_>)> {
        (self.first_sequence..).zip(pack::entries(&self.pack).map_while(Result::ok))
    }

    pub fn record(&self, sequence: u64) -> Option<&[u8]> {
        self.entries().find_map(|found| match found {
            (at, Entry::Present(record)) if at == sequence => Some(record),
            _ => None,
        })
    }
}

/// All that is stored of one leaf.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredLeaf {
    pub batch: StoredBatch,
    /// The hashes of the subtrees that end with it, by height.
    pub subtrees: Vec<Digest>,
    /// How many entries of its pack are records, and not their digests. `None` once it has no pack.
    pub kept: Option<i32>,
    /// How many of those are marked routine, until a sweep has dealt with them.
    pub routine: i32,
}

impl StoredLeaf {
    pub fn new(batch: StoredBatch, subtrees: Vec<Digest>) -> StoredLeaf {
        let mut leaf = StoredLeaf { batch, subtrees, kept: None, routine: i32::MAX };
        leaf.count_records();
        leaf
    }

    /// After a change to its pack. What a sweep has dealt with stays so.
    pub(super) fn count_records(&mut self) {
        let count = |wanted: fn(&Entry) -> bool| {
            pack::entries(&self.batch.pack).flatten().filter(wanted).count() as i32
        };
        self.kept = Some(count(|entry| matches!(entry, Entry::Present(_))));
        self.routine = self.routine.min(count(|entry| entry.is_routine()));
    }

    pub fn drop_pack(&mut self) {
        (self.batch.pack, self.kept, self.routine) = (Vec::new(), None, 0);
    }
}

/// The columns of a row. Their lengths agree only if nobody has changed it.
#[derive(Default)]
pub(super) struct Run {
    pub indexes: Vec<u64>,
    pub chains: Vec<Id>,
    pub first_sequences: Vec<u64>,
    pub last_sequences: Vec<u64>,
    pub times: Vec<Time>,
    pub kept: Vec<Option<i32>>,
    pub routine: Vec<i32>,
    pub head_ends: Vec<u32>,
    pub pack_ends: Vec<u32>,
    pub tenant_id: Vec<u8>,
    pub heads: Vec<u8>,
    pub packs: Vec<u8>,
}

from_row!(Run {
    indexes,
    chains,
    first_sequences,
    last_sequences,
    times,
    kept,
    routine,
    head_ends,
    pack_ends,
    tenant_id,
    heads,
    packs
});

impl Run {
    /// Takes leaves in the log's order.
    pub fn split(leaves: &[StoredLeaf]) -> impl Iterator<Item = Run> {
        let mut rest = leaves;
        std::iter::from_fn(move || {
            let (block, mut bytes) = (rest.first()?.batch.index / BLOCK, 0);
            let fitting = rest.iter().take_while(|leaf| {
                bytes += leaf.batch.pack.len();
                leaf.batch.index / BLOCK == block && bytes <= MOST_BYTES
            });
            rest.split_off(..fitting.count().max(1)).map(Run::of)
        })
    }

    fn of(leaves: &[StoredLeaf]) -> Run {
        let tenant_id = leaves.iter().find_map(|leaf| leaf.batch.leaf.get(10..26)).unwrap_or_default().into();
        let mut run = Run { tenant_id, ..Run::default() };
        for (at, StoredLeaf { batch, subtrees, kept, routine }) in leaves.iter().enumerate() {
            let derived =
                derive(&leaves[..at], batch).zip(subtrees).take_while(|(ours, given)| ours == *given);
            let hashes = &subtrees[derived.count()..subtrees.len().min(64)];
            let known = known_bytes(&run.tenant_id, batch.time, batch.chain, batch.last_sequence);
            // A fork's leaf begins otherwise, and so may one that was changed.
            let rest = batch.leaf.strip_prefix(&known[..]);
            run.heads.push(hashes.len() as u8 | if rest.is_some() { 0 } else { IS_WHOLE_LEAF });
            run.heads.extend(hashes.as_flattened());
            run.heads.extend(rest.unwrap_or(&batch.leaf));
            run.packs.extend(&batch.pack);
            run.head_ends.push(run.heads.len() as u32);
            run.pack_ends.push(run.packs.len() as u32);
            run.indexes.push(batch.index);
            run.chains.push(batch.chain);
            run.first_sequences.push(batch.first_sequence);
            run.last_sequences.push(batch.last_sequence);
            run.times.push(batch.time);
            run.kept.push(*kept);
            run.routine.push(*routine);
        }
        run
    }

    pub fn batches(&self) -> impl Iterator<Item = StoredBatch> {
        (0..).map_while(|at| {
            let (chain, last_sequence, time) =
                (*self.chains.get(at)?, *self.last_sequences.get(at)?, *self.times.get(at)?);
            Some(StoredBatch {
                index: *self.indexes.get(at)?,
                chain,
                first_sequence: *self.first_sequences.get(at)?,
                last_sequence,
                time,
                leaf: leaf_of(
                    part(&self.heads, &self.head_ends, at),
                    known_bytes(&self.tenant_id, time, chain, last_sequence),
                ),
                pack: part(&self.packs, &self.pack_ends, at).into(),
            })
        })
    }

    pub fn leaves(&self) -> Vec<StoredLeaf> {
        let mut leaves = Vec::new();
        for (at, batch) in self.batches().enumerate() {
            let (stored, _) = split_head(part(&self.heads, &self.head_ends, at));
            let derived = (batch.index.trailing_ones() as usize + 1).saturating_sub(stored.len());
            let subtrees = derive(&leaves, &batch).take(derived).chain(stored.iter().copied()).collect();
            let (kept, routine) =
                (self.kept.get(at).copied().flatten(), self.routine.get(at).copied().unwrap_or(0));
            leaves.push(StoredLeaf { batch, subtrees, kept, routine });
        }
        leaves
    }
}

/// How a leaf begins if its chain is its host's first. docs/format.md has the layout.
fn known_bytes(tenant_id: &[u8], time: Time, chain: Id, last_sequence: u64) -> Vec<u8> {
    let chain = &chain.as_bytes()[..];
    [&[1][..], &time.ms().to_be_bytes(), &[1], tenant_id, chain, chain, &last_sequence.to_be_bytes()].concat()
}

fn leaf_of(head: &[u8], mut known: Vec<u8>) -> Vec<u8> {
    if head.first().is_none_or(|first| first & IS_WHOLE_LEAF != 0) {
        known.clear();
    }
    known.extend(split_head(head).1);
    known
}

/// The stored hashes, and the stored bytes of the leaf.
fn split_head(head: &[u8]) -> (&[Digest], &[u8]) {
    let Some((first, rest)) = head.split_first() else { return (&[], &[]) };
    let (hashes, leaf) = rest.split_at_checked(32 * usize::from(first & !IS_WHOLE_LEAF)).unwrap_or_default();
    (hashes.as_chunks().0, leaf)
}

fn part<'a>(bytes: &'a [u8], ends: &[u32], at: usize) -> &'a [u8] {
    let end = |at: Option<usize>| at.and_then(|at| ends.get(at)).map_or(0, |end| *end as usize);
    bytes.get(end(at.checked_sub(1))..end(Some(at))).unwrap_or_default()
}

/// The hashes of the subtrees that end with `batch`, as far up as the earlier leaves of its run determine them.
fn derive(earlier: &[StoredLeaf], batch: &StoredBatch) -> impl Iterator<Item = Digest> {
    let mut heights = 0..batch.index.trailing_ones() as usize;
    std::iter::successors(Some(leaf_hash(&batch.leaf)), move |right| {
        let height = heights.next()?;
        let left =
            earlier.binary_search_by_key(&(batch.index - (1 << height)), |leaf| leaf.batch.index).ok()?;
        Some(node_hash(earlier[left].subtrees.get(height)?, right))
    })
}

#[cfg(test)]
mod tests {
    use countersign_proof::{
        SigningKey,
        chain::Tip,
        head::{Fork, Head, Leaf},
        tree::Frontier,
    };
    use fastrand::Rng;

    use super::*;

    fn log(size: u64, forked: impl Fn(u64) -> bool) -> Vec<StoredLeaf> {
        let (mut frontier, key) = (Frontier::default(), SigningKey::from_bytes(&[1; 32]));
        let leaf = |index: u64| {
            let (host, time) = (Id::from_bytes([index as u8 % 3; 16]), Time::from_ms(index as i64));
            let tip = Tip { sequence: index + 1, link: [index as u8; 32] };
            let fork = forked(index).then_some(Fork { parent: host, common: tip });
            let chain = if fork.is_some() { Id::from_bytes([9; 16]) } else { host };
            let head = Head { tenant: Id::from_bytes([7; 16]), host, chain, tip, seen: None, fork };
            let leaf = Leaf { time, head: head.sign(&key) }.to_bytes();
            let (subtrees, pack) = (frontier.push_leaf(leaf_hash(&leaf)), vec![9; index as usize % 5]);
            let batch = StoredBatch {
                index,
                chain,
                first_sequence: index,
                last_sequence: index + 1,
                time,
                leaf,
                pack,
            };
            StoredLeaf::new(batch, subtrees)
        };
        (0..size).map(leaf).collect()
    }

    #[test]
    fn a_full_run_stores_a_link_and_a_signature_for_each_leaf_and_one_hash_for_each_larger_subtree() {
        let lengths = Vec::from_iter(Run::split(&log(128, |_| false)).map(|run| run.heads.len()));
        assert_eq!(lengths, [64 * 99, 64 * 99 + 32]);
    }

    #[test]
    fn any_leaves_come_back_as_they_were_even_if_they_were_changed() {
        let (whole, mut rng) = (log(300, |index| index % 7 == 0), Rng::with_seed(1));
        for _ in 0..100 {
            let (mut leaves, share) = (whole.clone(), rng.u8(..));
            leaves.retain(|_| rng.u8(..) <= share);
            for leaf in &mut leaves {
                match rng.u8(..40) {
                    0 => leaf.batch.leaf.truncate(rng.usize(..100)),
                    1 => leaf.batch.time = Time::MAX,
                    2 => leaf.subtrees[0][0] ^= 1,
                    3 => leaf.drop_pack(),
                    4 => leaf.batch.pack = vec![0; MOST_BYTES / 2],
                    _ => {}
                }
            }
            let runs = Vec::from_iter(Run::split(&leaves));
            assert!(runs.iter().all(|run| run.packs.len() <= MOST_BYTES));
            assert!(runs.iter().flat_map(Run::leaves).eq(leaves));
        }
    }

    #[test]
    fn a_row_whose_columns_disagree_gives_other_leaves() {
        let leaves = log(8, |_| false);
        let changes: [fn(&mut Run); 5] = [
            |run| run.heads.fill(0x7f),
            |run| run.head_ends.reverse(),
            |run| run.pack_ends.fill(u32::MAX),
            |run| run.indexes.fill(i64::MAX as u64),
            |run| run.times.truncate(2),
        ];
        for change in changes {
            let mut run = Run::of(&leaves);
            change(&mut run);
            assert_ne!(run.leaves(), leaves);
        }
    }
}
