//! One writer's records, each link hashing the one before.

use countersign_record::Id;

use crate::{Digest, hash::sha256_of, seal::is_marked_routine};

/// A routine record's takes a second step, so that whoever has only the first result can show that it was routine.
pub fn record_digest(record: &[u8]) -> Digest {
    let digest = plain_digest(record);
    if is_marked_routine(record) { routine_digest(&digest) } else { digest }
}

pub(crate) fn plain_digest(record: &[u8]) -> Digest {
    sha256_of(&[b"countersign/v1/record\0", record])
}

pub(crate) fn routine_digest(plain: &Digest) -> Digest {
    sha256_of(&[b"countersign/v1/routine\0", plain])
}

/// A chain as of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub sequence: u64,
    pub link: Digest,
}

impl Tip {
    /// Before a host's first record. It names no chain, so that a fork keeps its links.
    pub fn genesis(tenant: Id, host: Id) -> Tip {
        Tip {
            sequence: 0,
            link: sha256_of(&[b"countersign/v1/genesis\0", tenant.as_bytes(), host.as_bytes()]),
        }
    }

    /// Where a pack of the job chain begins. No link joins two such packs, so that each can expire by itself.
    pub fn of_jobs(tenant: Id, sequence: u64) -> Tip {
        Tip { sequence, ..Tip::genesis(tenant, Id::JOBS) }
    }

    #[must_use]
    pub fn next(&self, record_digest: &Digest) -> Tip {
        let sequence = self.sequence + 1;
        let link = sha256_of(&[b"countersign/v1/link\0", &self.link, &sequence.to_be_bytes(), record_digest]);
        Tip { sequence, link }
    }
}
