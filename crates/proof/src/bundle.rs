//! The file of evidence: a magic line, then frames of `kind, length, payload`.
//!
//! After its header and checkpoint a bundle walks the whole tree twice, from the first leaf to the
//! last, giving subtree hashes for what it skips: first for the service chain, then for the
//! declared range. So a verifier knows every key and certificate before it meets a record, and
//! never has to look back.

use std::{
    io,
    ops::{ControlFlow, Range},
    sync::mpsc,
    thread,
};

use countersign_record::Id;
use sha2::{Digest as _, Sha256};

use crate::{
    Digest, Malformed, pack,
    reader::{Reader, push_sized},
    seal::RecordKey,
};

const MAGIC: &[u8] = b"countersign bundle v1\n";
const MAX_FRAME_BYTES: usize = pack::MAX_BYTES + 1024;
/// Holds a checksum, for damage to what no proof covers, such as an unknown witness's line.
const END: u8 = 0xff;
const PREFIX_BYTES: usize = 5;
/// Frames go to the visitor's thread in groups of about `READ_BYTES`, since waking it costs more than a small frame.
const GROUPS_AHEAD: usize = 8;
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub tenant: Id,
    /// The leaves whose records the bundle answers for.
    pub range: Range<u64>,
    /// Hosts' records stand as their digests.
    pub proofs_only: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Frame<'a> {
    Header(Header),
    /// The signed note that both walks must lead to.
    Checkpoint(&'a str),
    /// Stands for the next `2^height` leaves.
    Subtree {
        height: u8,
        hash: Digest,
    },
    /// The next leaf, without its records.
    Leaf(&'a [u8]),
    /// The next leaf, with the records up to its head.
    Batch {
        leaf: &'a [u8],
        pack: &'a [u8],
    },
    /// Asks the verifier to remember the root at this size, which a head names.
    Mark,
    /// Discloses a record of the next batch.
    Key {
        sequence: u64,
        key: RecordKey,
    },
    /// The exporter cannot find this many leaves. It always fails, but lets the rest be checked.
    Gap(u64),
    /// Ends a walk.
    EndOfWalk,
}

impl<'a> Frame<'a> {
    fn write_payload(&self, out: &mut Vec<u8>) -> u8 {
        match self {
            Frame::Header(header) => {
                out.extend(header.tenant.as_bytes());
                out.extend(header.range.start.to_be_bytes());
                out.extend(header.range.end.to_be_bytes());
                out.push(header.proofs_only.into());
                1
            }
            Frame::Checkpoint(note) => {
                out.extend(note.as_bytes());
                2
            }
            Frame::Subtree { height, hash } => {
                out.push(*height);
                out.extend(hash);
                3
            }
            Frame::Leaf(leaf) => {
                out.extend(*leaf);
                4
            }
            Frame::Batch { leaf, pack } => {
                push_sized(out, leaf);
                out.extend(*pack);
                5
            }
            Frame::Mark => 6,
            Frame::Key { sequence, key } => {
                out.extend(sequence.to_be_bytes());
                out.extend(key.as_bytes());
                7
            }
            Frame::Gap(count) => {
                out.extend(count.to_be_bytes());
                8
            }
            Frame::EndOfWalk => 9,
        }
    }

    fn parse(kind: u8, payload: &'a [u8]) -> Result<Frame<'a>, Malformed> {
        let mut reader = Reader::new(payload, "frame");
        let frame = match kind {
            1 => Frame::Header(Header {
                tenant: reader.id()?,
                range: reader.u64()?..reader.u64()?,
                proofs_only: reader.flag()?,
            }),
            2 => Frame::Checkpoint(str::from_utf8(reader.rest()).map_err(|_| Malformed("checkpoint"))?),
            3 => Frame::Subtree { height: reader.byte()?, hash: reader.array()? },
            4 => Frame::Leaf(reader.rest()),
            5 => Frame::Batch { leaf: reader.sized()?, pack: reader.rest() },
            6 => Frame::Mark,
            7 => Frame::Key { sequence: reader.u64()?, key: RecordKey::from_bytes(reader.array()?) },
            8 => Frame::Gap(reader.u64()?),
            9 => Frame::EndOfWalk,
            _ => return Err(Malformed("frame")),
        };
        reader.end().map(|()| frame)
    }
}

/// Encodes frames. The caller drains the bytes as it goes.
pub struct Writer {
    pending: Vec<u8>,
    checksum: Sha256,
}

impl Default for Writer {
    fn default() -> Writer {
        Writer { pending: MAGIC.to_vec(), checksum: Sha256::new() }
    }
}

impl Writer {
    pub fn push(&mut self, frame: &Frame<'_>) {
        let start = self.pending.len();
        self.pending.extend([0; PREFIX_BYTES]);
        let kind = frame.write_payload(&mut self.pending);
        let encoded = &mut self.pending[start..];
        let length = u32::try_from(encoded.len() - PREFIX_BYTES).unwrap_or(u32::MAX);
        encoded[0] = kind;
        encoded[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        self.checksum.update(encoded);
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    pub fn drain(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.pending.extend([END, 0, 0, 0, 32]);
        self.pending.extend(self.checksum.finalize());
        self.pending
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the file is empty")]
    Empty,
    #[error("the file is not a Countersign bundle, or is of a later version")]
    NotABundle,
    #[error("the bundle is cut short; export or copy it again")]
    Truncated,
    #[error("the bundle declares a frame larger than the limit of 1 MiB")]
    Oversized,
    #[error("the bundle has a {0}")]
    Malformed(#[from] Malformed),
    #[error("the bundle was changed after it was written: its checksum does not match")]
    Checksum,
    #[error("the bundle cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => ReadError::Truncated,
            _ => ReadError::Io(error),
        }
    }
}

/// Shows `visit` each frame until it breaks. Otherwise `Ok` means that the checksum matched and the file ended.
///
/// `visit` runs on a thread of its own, since the checksum costs as much as all the proofs.
pub fn read(
    source: impl io::Read,
    mut visit: impl FnMut(Frame<'_>) -> ControlFlow<()> + Send,
) -> Result<(), ReadError> {
    let mut source = Source::open(io::BufReader::with_capacity(READ_BYTES, source))?;
    let (sender, groups) = mpsc::sync_channel::<Vec<u8>>(GROUPS_AHEAD);
    thread::scope(|scope| {
        let visitor = thread::Builder::new().spawn_scoped(scope, move || {
            for group in groups {
                let mut reader = Reader::new(&group, "frame");
                while !reader.is_empty() {
                    let (kind, length) = (reader.byte()?, reader.u32()?);
                    if visit(Frame::parse(kind, reader.take(length as usize)?)?).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Ok::<_, Malformed>(ControlFlow::Continue(()))
        })?;
        let ending = loop {
            let mut group = Vec::with_capacity(2 * READ_BYTES);
            let ending = source.fill(&mut group);
            if sender.send(group).is_err() || !matches!(ending, Ok(true)) {
                break ending;
            }
        };
        drop(sender);
        match visitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
            ControlFlow::Break(()) => Ok(()),
            ControlFlow::Continue(()) => ending.map(drop),
        }
    })
}

struct Source<R> {
    bytes: R,
    checksum: Sha256,
}

impl<R: io::Read> Source<R> {
    fn open(mut bytes: R) -> Result<Source<R>, ReadError> {
        let mut magic = Vec::new();
        io::Read::read_to_end(&mut io::Read::take(&mut bytes, MAGIC.len() as u64), &mut magic)?;
        match magic.as_slice() {
            MAGIC => Ok(Source { bytes, checksum: Sha256::new() }),
            [] => Err(ReadError::Empty),
            start if MAGIC.starts_with(start) => Err(ReadError::Truncated),
            _ => Err(ReadError::NotABundle),
        }
    }

    /// Adds whole frames, with their prefixes, even if it then fails. False after the last frame.
    fn fill(&mut self, group: &mut Vec<u8>) -> Result<bool, ReadError> {
        while group.len() < READ_BYTES {
            let mut prefix = [0; PREFIX_BYTES];
            self.bytes.read_exact(&mut prefix)?;
            let [kind, length @ ..] = prefix;
            let length = u32::from_be_bytes(length) as usize;
            if length > MAX_FRAME_BYTES {
                return Err(ReadError::Oversized);
            }
            let start = group.len();
            group.extend(prefix);
            group.resize(start + PREFIX_BYTES + length, 0);
            self.bytes
                .read_exact(&mut group[start + PREFIX_BYTES..])
                .inspect_err(|_| group.truncate(start))?;
            if kind == END {
                let matches = group.split_off(start)[PREFIX_BYTES..] == self.checksum.finalize_reset()[..];
                return if matches && self.bytes.read(&mut [0])? == 0 {
                    Ok(false)
                } else {
                    Err(ReadError::Checksum)
                };
            }
            self.checksum.update(&group[start..]);
        }
        Ok(true)
    }
}
