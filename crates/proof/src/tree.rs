//! The RFC 6962 Merkle tree.

use std::ops::Range;

use crate::{Digest, Malformed, hash::sha256_of, sha256};

pub fn leaf_hash(leaf: &[u8]) -> Digest {
    sha256_of(&[&[0], leaf])
}

pub fn node_hash(left: &Digest, right: &Digest) -> Digest {
    sha256_of(&[&[1], left, right])
}

/// The root over adjoining subtrees of falling size.
fn fold(hashes: impl DoubleEndedIterator<Item = Digest>) -> Digest {
    hashes.rev().reduce(|right, left| node_hash(&left, &right)).unwrap_or_else(|| sha256(b""))
}

/// The `2^height` leaves from `start`, which is a multiple of that count. Its hash never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subtree {
    pub start: u64,
    pub height: u8,
}

impl Subtree {
    /// The fewest subtrees that cover a range, in order.
    pub fn covering(mut range: Range<u64>) -> impl Iterator<Item = Subtree> {
        std::iter::from_fn(move || {
            let fits = range.end.checked_sub(range.start)?.checked_ilog2()?;
            let subtree =
                Subtree { start: range.start, height: fits.min(range.start.trailing_zeros()) as u8 };
            range.start = subtree.end();
            Some(subtree)
        })
    }

    /// Its last leaf, which completes it.
    pub fn last(&self) -> u64 {
        self.end() - 1
    }

    pub fn end(&self) -> u64 {
        self.start + (1 << self.height)
    }
}

/// The right edge of a tree: all that it takes to append to it and to know its root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    hashes: Vec<Digest>,
}

impl Frontier {
    /// From the hashes of `Subtree::covering(0..size)`.
    pub fn new(size: u64, hashes: Vec<Digest>) -> Result<Frontier, Malformed> {
        (hashes.len() == size.count_ones() as usize)
            .then_some(Frontier { size, hashes })
            .ok_or(Malformed("frontier"))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn hashes(&self) -> &[Digest] {
        &self.hashes
    }

    pub fn root(&self) -> Digest {
        fold(self.hashes.iter().copied())
    }

    /// Returns the hashes of the subtrees that end with this leaf, by height, from the leaf's own.
    pub fn push_leaf(&mut self, hash: Digest) -> Vec<Digest> {
        self.push(0, hash)
    }

    pub fn push_subtree(&mut self, height: u8, hash: Digest) -> Result<(), Malformed> {
        let fits = height < 63 && self.size.trailing_zeros() >= height.into() && self.size < 1 << 63;
        fits.then(|| _ = self.push(height, hash)).ok_or(Malformed("subtree"))
    }

    fn push(&mut self, height: u8, mut hash: Digest) -> Vec<Digest> {
        let merges = (self.size >> height).trailing_ones() as usize;
        let mut completed = vec![hash];
        for left in self.hashes.drain(self.hashes.len() - merges..).rev() {
            hash = node_hash(&left, &hash);
            completed.push(hash);
        }
        self.hashes.push(hash);
        self.size += 1 << height;
        completed
    }
}

/// The ranges of leaves whose roots make up a proof, in the proof's order.
pub struct Plan(Vec<Range<u64>>);

/// Where RFC 6962 splits a range of two leaves or more.
fn split(range: &Range<u64>) -> u64 {
    range.start + (1 << (range.end - range.start - 1).ilog2())
}

impl Plan {
    /// The one root of the first `size` leaves.
    pub fn root(size: u64) -> Plan {
        Plan(std::iter::once(0..size).collect())
    }

    pub fn inclusion(index: u64, size: u64) -> Plan {
        Plan::descend(index + 1, size, |range| range.end - range.start > 1).0
    }

    /// Empty where no proof is needed (`old` is 0 or `new`) or none exists.
    pub fn consistency(old: u64, new: u64) -> Plan {
        if old == 0 || old >= new {
            return Plan(Vec::new());
        }
        let (mut plan, last) = Plan::descend(old, new, |range| range.end != old);
        if last.start != 0 {
            plan.0.insert(0, last);
        }
        plan
    }

    /// Walks from the root towards the leaf before `boundary`, collecting the siblings.
    fn descend(boundary: u64, size: u64, goes_on: impl Fn(&Range<u64>) -> bool) -> (Plan, Range<u64>) {
        let mut range = 0..size;
        let mut siblings = Vec::new();
        while goes_on(&range) {
            let middle = split(&range);
            let (left, right) = (range.start..middle, middle..range.end);
            let sibling;
            (range, sibling) = if boundary <= middle { (left, right) } else { (right, left) };
            siblings.push(sibling);
        }
        siblings.reverse();
        (Plan(siblings), range)
    }

    /// What [`Plan::assemble`] will ask for.
    pub fn subtrees(&self) -> impl Iterator<Item = Subtree> + '_ {
        self.0.iter().cloned().flat_map(Subtree::covering)
    }

    /// `None` if a hash is missing.
    pub fn assemble(&self, hash_of: impl Fn(Subtree) -> Option<Digest>) -> Option<Vec<Digest>> {
        let root_of = |range: &Range<u64>| {
            let hashes: Option<Vec<_>> = Subtree::covering(range.clone()).map(&hash_of).collect();
            Some(fold(hashes?.into_iter()))
        };
        self.0.iter().map(root_of).collect()
    }
}

/// A tree as of one size.
#[derive(Clone, Copy)]
pub(crate) struct Root<'a> {
    pub size: u64,
    pub hash: &'a Digest,
}

pub(crate) fn includes(tree: Root<'_>, index: u64, leaf: &Digest, proof: &[Digest]) -> bool {
    if index >= tree.size {
        return false;
    }
    let Plan(siblings) = Plan::inclusion(index, tree.size);
    let root = siblings.iter().zip(proof).fold(*leaf, |hash, (range, sibling)| match range.start < index {
        true => node_hash(sibling, &hash),
        false => node_hash(&hash, sibling),
    });
    siblings.len() == proof.len() && root == *tree.hash
}

pub(crate) fn extends(new: Root<'_>, old: Root<'_>, proof: &[Digest]) -> bool {
    let Plan(ranges) = Plan::consistency(old.size, new.size);
    if old.size > new.size || ranges.len() != proof.len() {
        return false;
    }
    if old.size == 0 {
        return *old.hash == sha256(b"") && (new.size > 0 || new.hash == old.hash);
    }
    let mut steps = ranges.iter().zip(proof).peekable();
    // An old tree that is a whole subtree of the new one is left out of the proof.
    let shared = *steps.next_if(|(range, _)| range.end == old.size).map_or(old.hash, |(_, hash)| hash);
    let roots =
        steps.fold((shared, shared), |(old_root, new_root), (range, sibling)| match range.start < old.size {
            true => (node_hash(sibling, &old_root), node_hash(sibling, &new_root)),
            false => (old_root, node_hash(&new_root, sibling)),
        });
    roots == (*old.hash, *new.hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 40;

    /// The subtrees that each leaf completed, and the root at each size.
    fn grown() -> (Vec<Vec<Digest>>, Vec<Digest>) {
        let mut frontier = Frontier::default();
        let mut roots = vec![frontier.root()];
        let nodes = (0..SIZE).map(|index| {
            let completed = frontier.push_leaf(leaf_hash(&index.to_be_bytes()));
            roots.push(frontier.root());
            completed
        });
        (nodes.collect(), roots)
    }

    fn assemble(plan: Plan, nodes: &[Vec<Digest>]) -> Vec<Digest> {
        plan.assemble(|subtree| Some(nodes[subtree.last() as usize][usize::from(subtree.height)])).unwrap()
    }

    /// The proof with each hash changed in turn, one hash longer, and one shorter.
    fn spoiled(proof: &[Digest]) -> Vec<Vec<Digest>> {
        let changed = (0..proof.len()).map(|at| [&proof[..at], &[[7; 32]], &proof[at + 1..]].concat());
        let shorter = proof.split_last().map(|(_, rest)| rest.to_vec());
        changed.chain(shorter).chain([[proof, &[[7; 32]]].concat()]).collect()
    }

    #[test]
    fn every_inclusion_proof_holds_and_no_spoiled_one() {
        let (nodes, roots) = grown();
        for size in 1..=SIZE {
            let tree = Root { size, hash: &roots[size as usize] };
            assert_eq!(assemble(Plan::root(size), &nodes), [*tree.hash]);
            for index in 0..size {
                let (leaf, proof) =
                    (&nodes[index as usize][0], assemble(Plan::inclusion(index, size), &nodes));
                assert!(includes(tree, index, leaf, &proof));
                assert!(!includes(tree, index + 1, leaf, &proof));
                assert!(spoiled(&proof).iter().all(|proof| !includes(tree, index, leaf, proof)));
            }
        }
    }

    #[test]
    fn every_consistency_proof_holds_and_no_spoiled_one() {
        let (nodes, roots) = grown();
        let at = |size: u64| Root { size, hash: &roots[size as usize] };
        for new in 0..=SIZE {
            for old in 0..=new {
                let proof = assemble(Plan::consistency(old, new), &nodes);
                assert!(extends(at(new), at(old), &proof), "{old} to {new}");
                assert!(!extends(at(new), Root { size: old, hash: &[7; 32] }, &proof));
                assert!(old == new || !extends(at(old), at(new), &proof));
                assert!(spoiled(&proof).iter().all(|proof| !extends(at(new), at(old), proof)));
            }
        }
    }

    #[test]
    fn subtrees_stand_for_their_leaves_only_where_they_align() {
        let (nodes, roots) = grown();
        let mut frontier = Frontier::default();
        for subtree in Subtree::covering(0..13).chain(Subtree::covering(13..SIZE)) {
            frontier
                .push_subtree(subtree.height, nodes[subtree.last() as usize][usize::from(subtree.height)])
                .unwrap();
        }
        assert_eq!(frontier.root(), roots[SIZE as usize]);
        assert!(frontier.push_subtree(4, [0; 32]).is_err());
    }
}
