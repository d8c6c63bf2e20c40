//! A tenant's log in memory, which signs whatever it is told to, as a dishonest server would.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use countersign_record::{
    Checked, Id, Time,
    schema::{Notice, notice::Kind, *},
};

use super::{TENANT, event};
use crate::{
    SigningKey,
    bundle::{Frame, Header, Writer},
    chain::Tip,
    checkpoint::{Checkpoint, Log},
    head::{Fork, Head, Leaf},
    note::{NamedKey, Role},
    pack::{self, Entry},
    seal::{self, Opener, OpeningKey, RecordPosition, Sealer},
    tree::{Frontier, Subtree, leaf_hash},
    trust::Trust,
    verify::{self, Report},
};

pub const ANNA: Id = Id::from_bytes([2; 16]);
pub const BORIS: Id = Id::from_bytes([3; 16]);
pub const CLONE: Id = Id::from_bytes([4; 16]);

/// The log's key is that of `Id::SERVICE`.
pub fn key_of(host: Id) -> SigningKey {
    SigningKey::from_bytes(&[host.as_bytes()[0]; 32])
}

pub fn opening_key() -> OpeningKey {
    OpeningKey::derive(1, &[9; 32])
}

pub fn witness(seed: u8) -> (NamedKey, SigningKey) {
    let secret = SigningKey::from_bytes(&[seed; 32]);
    (NamedKey::new(&format!("witness{seed}"), Role::Witness, secret.verifying_key()).unwrap(), secret)
}

pub fn trust() -> Trust {
    let log = Log::new("countersign/acme", key_of(Id::SERVICE).verifying_key()).unwrap();
    Trust {
        tenant: TENANT,
        name: None,
        log,
        generation: 1,
        witnesses: Vec::new(),
        quorum: 0,
        waiting_period: Duration::ZERO,
    }
}

pub fn check(bundle: &[u8]) -> Report {
    verify::bundle(bundle, trust(), None).unwrap()
}

pub fn encode(frames: &[Frame<'_>]) -> Vec<u8> {
    let mut writer = Writer::default();
    frames.iter().for_each(|frame| writer.push(frame));
    writer.finish()
}

#[derive(Clone)]
pub struct Stored {
    pub leaf: Vec<u8>,
    pub pack: Vec<u8>,
}

impl Stored {
    pub fn head(&self) -> Head {
        *Leaf::parse(&self.leaf).unwrap().head.claimed()
    }

    pub fn sign_again(&mut self, head: Head, key: &SigningKey) {
        self.leaf = Leaf { head: head.sign(key), ..Leaf::parse(&self.leaf).unwrap() }.to_bytes();
    }

    pub fn replace_records(&mut self, with: fn(crate::Digest) -> Entry<'static>) {
        self.pack = pack::rewrite(&self.pack, |_, entry| with(entry.digest())).unwrap();
    }
}

#[derive(Clone)]
pub struct World {
    pub log: Vec<Stored>,
    /// What each writer would sign now, by chain.
    pub writers: BTreeMap<Id, Head>,
    pub generation: u32,
    pub now_ms: i64,
}

impl World {
    /// Leaves 0 and 1 enrol Anna and Boris. 2 has Anna's records 1 and 2, 3 has Boris's 1, and 4 Anna's 3.
    pub fn small() -> World {
        let mut world = World { log: Vec::new(), writers: BTreeMap::new(), generation: 1, now_ms: 0 };
        for host in [Id::SERVICE, ANNA, BORIS] {
            let tip = Tip::genesis(TENANT, host);
            world
                .writers
                .insert(host, Head { tenant: TENANT, host, chain: host, tip, seen: None, fork: None });
        }
        [ANNA, BORIS].into_iter().for_each(|host| world.enrol(host));
        world.ship(ANNA, 2);
        world.ship(BORIS, 1);
        world.ship(ANNA, 1);
        world
    }

    pub fn enrol(&mut self, host: Id) {
        let signing_key = key_of(host).verifying_key().to_bytes().into();
        self.notice(Kind::HostEnrolled(HostEnrolled {
            host: host.to_vec(),
            signing_key,
            enrollment: vec![7; 16],
        }));
    }

    pub fn notice(&mut self, kind: Kind) {
        let notice = Checked::new(Notice { at_ms: self.now_ms + 1000, kind: Some(kind) }).unwrap();
        self.append(Id::SERVICE, &[seal::in_the_clear(&notice)]);
    }

    /// Declares `CLONE`, which goes on from Anna's chain.
    pub fn fork(&mut self, common: Tip) {
        let fork = Some(Fork { parent: ANNA, common });
        self.writers
            .insert(CLONE, Head { chain: CLONE, tip: common, fork, seen: None, ..self.writers[&ANNA] });
        self.notice(Kind::ForkDeclared(ForkDeclared {
            host: ANNA.to_vec(),
            chain: CLONE.to_vec(),
            parent: ANNA.to_vec(),
            common_sequence: common.sequence,
            common_link: common.link.into(),
        }));
    }

    /// Goes back to the first `kept` leaves, which hold the whole service chain, under a new generation.
    pub fn restore(&mut self, kept: usize) {
        let (kept_size, lost_size) = (kept as u64, self.size());
        self.log.truncate(kept);
        self.generation += 1;
        self.notice(Kind::GenerationStarted(GenerationStarted {
            generation: self.generation,
            kept_size,
            lost_size,
        }));
    }

    /// Ships new records under a head that names the log as it is now.
    pub fn ship(&mut self, chain: Id, records: u64) {
        let seen = Some(self.checkpoint());
        let writer = self.writers.get_mut(&chain).unwrap();
        writer.seen = seen;
        let sealer = Sealer::new(&opening_key().sealing_key()).unwrap();
        let position =
            |step| RecordPosition { tenant: TENANT, host: writer.host, sequence: writer.tip.sequence + step };
        let records: Vec<_> = (1..=records).map(|step| sealer.seal(position(step), &event())).collect();
        self.append(chain, &records);
    }

    pub fn append(&mut self, chain: Id, records: &[Vec<u8>]) {
        let head = self.writers.get_mut(&chain).unwrap();
        let mut pack = pack::Builder::after(head.tip);
        records.iter().for_each(|record| head.tip = pack.push(Entry::Present(record)));
        self.now_ms += 1000;
        let leaf = Leaf { time: Time::from_ms(self.now_ms), head: head.sign(&key_of(head.host)) };
        self.log.push(Stored { leaf: leaf.to_bytes(), pack: pack.finish() });
    }

    pub fn size(&self) -> u64 {
        self.log.len() as u64
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { generation: self.generation, size: self.size(), root: self.root(0..self.size()) }
    }

    pub fn note(&self) -> String {
        trust().log.sign(&key_of(Id::SERVICE), self.checkpoint()).note().into()
    }

    /// The frame that discloses a record of one leaf.
    pub fn key(&self, leaf: usize, position: usize) -> Frame<'static> {
        let head = self.log[leaf].head();
        let pack = &self.log[leaf].pack;
        let sequence = head.tip.sequence + 1 + position as u64 - pack::entries(pack).count() as u64;
        let Some(Ok(Entry::Present(record))) = pack::entries(pack).nth(position) else { panic!("no record") };
        let position = RecordPosition { tenant: TENANT, host: head.host, sequence };
        Frame::Key { sequence, key: Opener::new(vec![opening_key()]).record_key(position, record).unwrap() }
    }

    pub fn frames<'a>(&'a self, range: Range<u64>, note: &'a str) -> Vec<Frame<'a>> {
        let header = Header { tenant: TENANT, range: range.clone(), proofs_only: false };
        let mut frames = vec![Frame::Header(header), Frame::Checkpoint(note)];
        let heads: Vec<_> = self
            .log
            .iter()
            .map(|stored| Leaf::parse(&stored.leaf).ok().map(|leaf| *leaf.head.claimed()))
            .collect();
        let is_service = |index: u64| heads[index as usize].is_some_and(|head| head.chain == Id::SERVICE);
        let batch = |stored: &'a Stored| Frame::Batch { leaf: &stored.leaf, pack: &stored.pack };

        let mut position = 0;
        for (index, stored) in (0..).zip(&self.log).filter(|(index, _)| is_service(*index)) {
            frames.extend(self.skip(position..index).chain([batch(stored)]));
            position = index + 1;
        }
        frames.extend(self.skip(position..self.size()).chain([Frame::EndOfWalk]));

        let in_range = heads[range.start as usize..range.end as usize].iter().flatten();
        let marks: BTreeMap<_, _> = in_range.filter_map(|head| Some((head.chain, head.seen?.size))).collect();
        for (index, stored) in (0..).zip(&self.log) {
            frames.extend(marks.values().any(|size| *size == index).then_some(Frame::Mark));
            match index {
                _ if index >= range.end => frames.extend(self.skip(index..index + 1)),
                _ if index < range.start || is_service(index) => frames.push(Frame::Leaf(&stored.leaf)),
                _ => frames.push(batch(stored)),
            }
        }
        frames.push(Frame::EndOfWalk);
        frames
    }

    /// The whole log, after `change` has had its way with the frames.
    pub fn bundle_with(&self, change: impl FnOnce(&mut Vec<Frame<'_>>)) -> Vec<u8> {
        let note = self.note();
        let mut frames = self.frames(0..self.size(), &note);
        change(&mut frames);
        encode(&frames)
    }

    pub fn bundle(&self) -> Vec<u8> {
        self.bundle_with(|_| ())
    }

    /// Each kind of honest bundle.
    pub fn samples() -> [(&'static str, Vec<u8>); 4] {
        let world = World::small();
        let disclosing = world.bundle_with(|frames| frames.insert(frames.len() - 2, world.key(4, 0)));

        // A rejected record and a stranger's cosignature have bytes that no proof covers.
        let mut sparse = world.clone();
        [2, 3, 4].into_iter().for_each(|leaf| sparse.log[leaf].replace_records(Entry::Withheld));
        sparse.notice(Kind::RecordsRejected(RecordsRejected {
            chain: BORIS.to_vec(),
            sequences: vec![2],
            resent: false,
        }));
        sparse.ship(BORIS, 1);
        sparse.log[6].replace_records(Entry::Removed);
        let note = cosigned(&sparse.note(), &[50]);
        let mut frames = sparse.frames(0..7, &note);
        frames[0] = Frame::Header(Header { tenant: TENANT, range: 0..7, proofs_only: true });

        [
            ("full", world.bundle()),
            ("ranged", encode(&world.frames(3..4, &world.note()))),
            ("proofs-only", encode(&frames)),
            ("disclosing", disclosing),
        ]
    }

    fn skip(&self, range: Range<u64>) -> impl Iterator<Item = Frame<'_>> {
        Subtree::covering(range).map(|subtree| Frame::Subtree {
            height: subtree.height,
            hash: self.root(subtree.start..subtree.end()),
        })
    }

    fn root(&self, range: Range<u64>) -> crate::Digest {
        let mut frontier = Frontier::default();
        range.for_each(|index| _ = frontier.push_leaf(leaf_hash(&self.log[index as usize].leaf)));
        frontier.root()
    }
}

pub fn cosigned(note: &str, witness_seeds: &[u8]) -> String {
    let text = crate::note::Note::parse(note).unwrap().text;
    let lines = witness_seeds.iter().map(|seed| witness(*seed));
    lines.fold(note.into(), |note, (key, secret)| note + &key.cosign(&secret, text, Time::from_ms(9000)))
}
