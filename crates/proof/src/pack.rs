//! The records up to one head, as they travel, rest in the database and stand in a bundle.

use crate::{
    Digest, Malformed,
    chain::{Tip, plain_digest, record_digest, routine_digest},
    reader::{Reader, push_sized},
    seal::is_marked_routine,
};

pub const MAX_RECORDS: usize = 1024;
pub const MAX_BYTES: usize = 1 << 20;

/// A record, or the digest that stands for it in its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    Present(&'a [u8]),
    /// The server has it, and this copy leaves it out.
    Withheld(Digest),
    /// It is gone. Only a certificate excuses that.
    Removed(Digest),
    /// It is gone, and was marked routine. This is the first step of its digest.
    RemovedRoutine(Digest),
}

impl Entry<'_> {
    pub fn digest(&self) -> Digest {
        match self {
            Entry::Present(record) => record_digest(record),
            Entry::Withheld(digest) | Entry::Removed(digest) => *digest,
            Entry::RemovedRoutine(plain) => routine_digest(plain),
        }
    }

    /// Whether it is a record that is there, and is marked routine.
    pub fn is_routine(&self) -> bool {
        matches!(self, Entry::Present(record) if is_marked_routine(record))
    }

    /// What stands for a routine record once its own period is over. Any other entry stays as it is.
    #[must_use]
    pub fn without_routine(self) -> Self {
        match self {
            Entry::Present(record) if self.is_routine() => Entry::RemovedRoutine(plain_digest(record)),
            other => other,
        }
    }
}

/// The first bytes of a record's link. They prove nothing, but say where a pack went wrong.
type Hint = [u8; 4];

fn hint(tip: &Tip) -> Hint {
    std::array::from_fn(|at| tip.link[at])
}

/// Builds the pack that follows a tip.
pub struct Builder {
    tip: Tip,
    bytes: Vec<u8>,
}

impl Builder {
    pub fn after(tip: Tip) -> Builder {
        Builder { tip, bytes: Vec::new() }
    }

    pub fn push(&mut self, entry: Entry<'_>) -> Tip {
        self.tip = self.tip.next(&entry.digest());
        write(&mut self.bytes, hint(&self.tip), entry);
        self.tip
    }

    pub fn tip(&self) -> Tip {
        self.tip
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// Where and how a pack fails to lead from one tip to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Break {
    pub sequence: u64,
    pub kind: BreakKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreakKind {
    /// This record is not the one that was linked here.
    Differs,
    /// The records end before the head.
    Missing,
    /// The records go on past the head.
    Surplus,
    /// The records agree with each other but not with the head, so any of them may be false.
    Rewritten,
}

/// Checks that `pack` leads from `from` to `to`, showing `visit` each entry with its tip.
///
/// What `visit` saw is proved only once this returns `Ok`.
pub fn follow<'a>(
    from: Tip,
    to: Tip,
    pack: &'a [u8],
    mut visit: impl FnMut(&Tip, Entry<'a>),
) -> Result<(), Break> {
    let mut tip = from;
    for item in hinted_entries(pack) {
        let at = |kind| Break { sequence: tip.sequence + 1, kind };
        if tip.sequence >= to.sequence {
            return Err(at(BreakKind::Surplus));
        }
        let (expected, entry) = item.map_err(|_| at(BreakKind::Differs))?;
        let next = tip.next(&entry.digest());
        if hint(&next) != expected {
            return Err(at(BreakKind::Differs));
        }
        tip = next;
        visit(&tip, entry);
    }
    if tip.sequence < to.sequence {
        Err(Break { sequence: tip.sequence + 1, kind: BreakKind::Missing })
    } else if tip != to {
        Err(Break { sequence: (from.sequence + 1).min(to.sequence), kind: BreakKind::Rewritten })
    } else {
        Ok(())
    }
}

/// The entries of a pack, unchecked. Ends after the first error.
pub fn entries(pack: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, Malformed>> {
    hinted_entries(pack).map(|item| item.map(|(_, entry)| entry))
}

/// A pack with the same links, whose entries `replace` has chosen by their position in it.
pub fn rewrite<'a>(
    pack: &'a [u8],
    mut replace: impl FnMut(usize, Entry<'a>) -> Entry<'a>,
) -> Result<Vec<u8>, Malformed> {
    let mut out = Vec::new();
    for (position, item) in hinted_entries(pack).enumerate() {
        let (hint, entry) = item?;
        write(&mut out, hint, replace(position, entry));
    }
    Ok(out)
}

fn write(out: &mut Vec<u8>, hint: Hint, entry: Entry<'_>) {
    out.push(match entry {
        Entry::Present(_) => 0,
        Entry::Withheld(_) => 1,
        Entry::Removed(_) => 2,
        Entry::RemovedRoutine(_) => 3,
    });
    out.extend(hint);
    match entry {
        Entry::Present(record) => push_sized(out, record),
        Entry::Withheld(digest) | Entry::Removed(digest) | Entry::RemovedRoutine(digest) => {
            out.extend(digest)
        }
    }
}

fn hinted_entries(pack: &[u8]) -> impl Iterator<Item = Result<(Hint, Entry<'_>), Malformed>> {
    let mut reader = Reader::new(pack, "pack");
    std::iter::from_fn(move || {
        (!reader.is_empty()).then(|| read(&mut reader).inspect_err(|_| _ = reader.rest()))
    })
}

fn read<'a>(reader: &mut Reader<'a>) -> Result<(Hint, Entry<'a>), Malformed> {
    let (kind, hint) = (reader.byte()?, reader.array()?);
    let entry = match kind {
        0 => Entry::Present(reader.sized()?),
        1 => Entry::Withheld(reader.array()?),
        2 => Entry::Removed(reader.array()?),
        3 => Entry::RemovedRoutine(reader.array()?),
        _ => return Err(Malformed("pack")),
    };
    Ok((hint, entry))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{TENANT, seeded};

    fn start() -> Tip {
        Tip::genesis(TENANT, TENANT)
    }

    fn pack_of(records: &[&[u8]]) -> (Tip, Vec<u8>) {
        let mut builder = Builder::after(start());
        records.iter().for_each(|record| _ = builder.push(Entry::Present(record)));
        (builder.tip(), builder.finish())
    }

    #[test]
    fn each_kind_of_change_is_placed_at_its_record() {
        let (head, pack) = pack_of(&[b"a", b"b", b"c"]);
        let [a, b, c] = [0, 1, 2].map(|at| &pack[at * 8..][..8]);
        let broken = |pack: &[u8]| {
            follow(start(), head, pack, |_, _| ()).err().map(|broken| (broken.sequence, broken.kind))
        };
        assert_eq!(broken(&pack), None);
        assert_eq!(broken(&[a, c].concat()), Some((2, BreakKind::Differs)));
        assert_eq!(broken(&[a, c, b].concat()), Some((2, BreakKind::Differs)));
        assert_eq!(broken(&[a, b, a, c].concat()), Some((3, BreakKind::Differs)));
        assert_eq!(broken(&[a, b].concat()), Some((3, BreakKind::Missing)));
        assert_eq!(broken(&[a, b, c, c].concat()), Some((4, BreakKind::Surplus)));
        assert_eq!(broken(&pack_of(&[b"a", b"x", b"c"]).1), Some((1, BreakKind::Rewritten)));
    }

    #[test]
    fn a_digest_stands_for_its_record() {
        let (head, pack) = pack_of(&[b"a", b"b"]);
        let withheld = rewrite(&pack, |_, entry| Entry::Withheld(entry.digest())).unwrap();
        assert_eq!(follow(start(), head, &withheld, |_, _| ()), Ok(()));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_changed_byte_breaks_the_record_that_holds_it(at in 0..24usize, flip in 1..=255u8) {
            let (head, mut pack) = pack_of(&[b"a", b"b", b"c"]);
            pack[at] ^= flip;
            prop_assert_eq!(follow(start(), head, &pack, |_, _| ()).unwrap_err().sequence, at as u64 / 8 + 1);
        }

        #[test]
        fn what_parses_writes_back_the_same(bytes in prop::collection::vec(0..4u8, 0..80)) {
            if let Ok(copy) = rewrite(&bytes, |_, entry| entry) {
                prop_assert_eq!(copy, bytes);
            }
        }
    }
}
