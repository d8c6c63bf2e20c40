//! Records that their writer cannot read back.
//!
//! One HPKE encapsulation serves for a minute at most. Each record has a key of its own, exported
//! from it under a fresh nonce, so a record opens alone and a resumed snapshot reuses no key.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aes_gcm::{
    Aes256Gcm, KeyInit, Nonce,
    aead::{Aead, Payload},
};
use countersign_record::{Checked, Id, Schema, Violation, schema::Notice};
use hpke::{
    Deserializable, Kem as _, OpModeR, OpModeS, Serializable,
    aead::{AeadCtxR, AeadCtxS, ExportOnlyAead},
    kdf::HkdfSha256,
    kem::X25519HkdfSha256 as Kem,
};
use parking_lot::RwLock;
use zeroize::Zeroizing;

use crate::{Digest, Malformed, hash::sha256_of, random, reader::Reader};

const SEALED: u8 = 1;
const CLEAR: u8 = 2;
const SEALED_ROUTINE: u8 = 3;
const HEADER_BYTES: usize = 1 + 4 + 32 + 16 + 32;
const INFO: &[u8] = b"countersign/v1/seal";

/// How long one encapsulation may be used.
pub const SEALER_LIFETIME: Duration = Duration::from_secs(60);

/// Where a record belongs. It opens nowhere else.
#[derive(Clone, Copy, Debug)]
pub struct RecordPosition {
    pub tenant: Id,
    pub host: Id,
    pub sequence: u64,
}

impl RecordPosition {
    fn to_bytes(self) -> Vec<u8> {
        [&self.tenant.as_bytes()[..], self.host.as_bytes(), &self.sequence.to_be_bytes()].concat()
    }

    fn export_context(self, nonce: &[u8; 16]) -> Vec<u8> {
        [&b"countersign/v1/record-key\0"[..], &self.to_bytes(), nonce].concat()
    }
}

/// A tenant's public X25519 key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SealingKey {
    pub id: u32,
    pub public: [u8; 32],
}

/// The private half of a [`SealingKey`], which only the server holds.
#[derive(Clone)]
pub struct OpeningKey {
    secret: <Kem as hpke::Kem>::PrivateKey,
    sealing: SealingKey,
}

impl OpeningKey {
    pub fn derive(id: u32, seed: &[u8; 32]) -> OpeningKey {
        let (secret, public) = Kem::derive_keypair(seed);
        OpeningKey { secret, sealing: SealingKey { id, public: public.to_bytes().into() } }
    }

    pub fn sealing_key(&self) -> SealingKey {
        self.sealing
    }
}

/// A tenant's opening keys. Clones share them, so that a rotation reaches every [`Opener`].
#[derive(Clone)]
pub struct OpeningKeys(Arc<RwLock<Vec<OpeningKey>>>);

impl OpeningKeys {
    /// An id keeps the key that it had first.
    pub fn add(&self, key: OpeningKey) {
        let mut keys = self.0.write();
        if keys.iter().all(|held| held.sealing.id != key.sealing.id) {
            keys.push(key);
        }
    }

    pub fn sealing_key(&self, id: u32) -> Option<SealingKey> {
        self.find(id).map(|key| key.sealing)
    }

    fn find(&self, id: u32) -> Option<OpeningKey> {
        self.0.read().iter().find(|key| key.sealing.id == id).cloned()
    }
}

impl From<Vec<OpeningKey>> for OpeningKeys {
    fn from(keys: Vec<OpeningKey>) -> OpeningKeys {
        OpeningKeys(Arc::new(RwLock::new(keys)))
    }
}

/// One encapsulation. Dropping it wipes the only secret that could open what it sealed.
pub struct Sealer {
    key_id: u32,
    encapsulation: [u8; 32],
    context: AeadCtxS<ExportOnlyAead, HkdfSha256, Kem>,
}

impl Sealer {
    pub fn new(key: &SealingKey) -> Result<Sealer, Malformed> {
        let (encapsulation, context) = Deserializable::from_bytes(&key.public)
            .and_then(|public| hpke::setup_sender::<_, _, Kem>(&OpModeS::Base, &public, INFO))
            .map_err(|_| Malformed("sealing key"))?;
        Ok(Sealer { key_id: key.id, encapsulation: encapsulation.to_bytes().into(), context })
    }

    pub fn seal<M: Schema>(&self, position: RecordPosition, message: &Checked<M>) -> Vec<u8> {
        self.seal_unchecked(position, message.bytes(), message.is_routine())
    }

    /// What a faulty or hostile gateway could do, for tests of the other side.
    #[doc(hidden)]
    pub fn seal_unchecked(&self, position: RecordPosition, plaintext: &[u8], is_routine: bool) -> Vec<u8> {
        let nonce = random();
        let mut key = RecordKey::default();
        self.context.export(&position.export_context(&nonce), &mut *key.0).expect("32 bytes can be exported");
        let id = self.key_id.to_be_bytes();
        let mut record = [
            &[if is_routine { SEALED_ROUTINE } else { SEALED }][..],
            &id,
            &self.encapsulation,
            &nonce,
            &key.commitment(),
        ]
        .concat();
        let payload = Payload { msg: plaintext, aad: &[&position.to_bytes()[..], &record].concat() };
        record.extend(key.cipher().encrypt(&Nonce::default(), payload).expect("records are small"));
        record
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// Not a verdict on the record: it may open once the key is at hand.
    #[error("it is sealed to a key that is not at hand")]
    KeyUnavailable,
    #[error("it is not validly sealed")]
    NotSealed,
    #[error("it is outside the schema: {0}")]
    Schema(#[from] Violation),
}

/// Opens records, and remembers recent encapsulations so that a backlog costs few key agreements.
pub struct Opener {
    keys: OpeningKeys,
    recent: HashMap<(u32, [u8; 32]), AeadCtxR<ExportOnlyAead, HkdfSha256, Kem>>,
}

impl Opener {
    const REMEMBERED: usize = 2;

    pub fn new(keys: impl Into<OpeningKeys>) -> Opener {
        Opener { keys: keys.into(), recent: HashMap::new() }
    }

    pub fn open<M: Schema>(
        &mut self,
        position: RecordPosition,
        record: &[u8],
    ) -> Result<Checked<M>, OpenError> {
        self.record_key(position, record)?.open(position, record)
    }

    /// The key that opens this record and no other.
    pub fn record_key(&mut self, position: RecordPosition, record: &[u8]) -> Result<RecordKey, OpenError> {
        let sealed = Sealed::parse(record).map_err(|_| OpenError::NotSealed)?;
        let name = (sealed.key_id, sealed.encapsulation);
        if !self.recent.contains_key(&name) {
            let secret = &self.keys.find(sealed.key_id).ok_or(OpenError::KeyUnavailable)?.secret;
            let context = Deserializable::from_bytes(&sealed.encapsulation)
                .and_then(|encapsulation| hpke::setup_receiver(&OpModeR::Base, secret, &encapsulation, INFO))
                .map_err(|_| OpenError::NotSealed)?;
            if self.recent.len() >= Self::REMEMBERED {
                self.recent.clear();
            }
            self.recent.insert(name, context);
        }
        let mut key = RecordKey::default();
        let exported = self.recent[&name].export(&position.export_context(&sealed.nonce), &mut *key.0);
        exported.map(|()| key).map_err(|_| OpenError::NotSealed)
    }
}

/// The AES-256-GCM key of one record. Handing it over discloses that record.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RecordKey(Zeroizing<[u8; 32]>);

impl RecordKey {
    pub fn from_bytes(bytes: [u8; 32]) -> RecordKey {
        RecordKey(Zeroizing::new(bytes))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn open<M: Schema>(&self, position: RecordPosition, record: &[u8]) -> Result<Checked<M>, OpenError> {
        let sealed = Sealed::parse(record).map_err(|_| OpenError::NotSealed)?;
        // GCM alone would let one ciphertext open to two plaintexts under two keys.
        if sealed.commitment != self.commitment() {
            return Err(OpenError::NotSealed);
        }
        let aad = [&position.to_bytes()[..], &record[..HEADER_BYTES]].concat();
        let plaintext =
            self.cipher().decrypt(&Nonce::default(), Payload { msg: sealed.ciphertext, aad: &aad });
        Ok(Checked::decode(&plaintext.map_err(|_| OpenError::NotSealed)?)?)
    }

    fn commitment(&self) -> Digest {
        sha256_of(&[b"countersign/v1/key-commitment\0", self.as_bytes()])
    }

    /// Its nonce may be zero, since the key seals one message.
    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(self.as_bytes().into())
    }
}

struct Sealed<'a> {
    key_id: u32,
    encapsulation: [u8; 32],
    nonce: [u8; 16],
    commitment: Digest,
    ciphertext: &'a [u8],
}

impl Sealed<'_> {
    fn parse(record: &[u8]) -> Result<Sealed<'_>, Malformed> {
        let mut reader = Reader::new(record, "sealed record");
        reader.expect(if is_marked_routine(record) { SEALED_ROUTINE } else { SEALED })?;
        Ok(Sealed {
            key_id: reader.u32()?,
            encapsulation: reader.array()?,
            nonce: reader.array()?,
            commitment: reader.array()?,
            ciphertext: reader.rest(),
        })
    }
}

/// That is its gateway's word. Only whoever can open it knows whether it is true.
pub fn is_marked_routine(record: &[u8]) -> bool {
    record.first() == Some(&SEALED_ROUTINE)
}

/// A service record that anyone can read.
pub fn in_the_clear(notice: &Checked<Notice>) -> Vec<u8> {
    [&[CLEAR], notice.bytes()].concat()
}

/// `None` for a record that is not in the clear.
pub fn read_clear(record: &[u8]) -> Option<Result<Checked<Notice>, Violation>> {
    record.strip_prefix(&[CLEAR]).map(Checked::decode)
}

#[cfg(test)]
mod tests {
    use countersign_record::schema::Event;

    use super::*;
    use crate::testing::{TENANT, event};

    const POSITION: RecordPosition =
        RecordPosition { tenant: TENANT, host: Id::from_bytes([2; 16]), sequence: 7 };

    fn pair() -> (Sealer, Opener) {
        let key = OpeningKey::derive(1, &[9; 32]);
        (Sealer::new(&key.sealing_key()).unwrap(), Opener::new(vec![key]))
    }

    #[test]
    fn a_record_opens_only_in_its_own_place() {
        let (sealer, mut opener) = pair();
        let record = sealer.seal(POSITION, &event());
        assert_eq!(opener.open(POSITION, &record), Ok(event()));
        let other = Id::from_bytes([3; 16]);
        for moved in [
            RecordPosition { sequence: 8, ..POSITION },
            RecordPosition { host: other, ..POSITION },
            RecordPosition { tenant: other, ..POSITION },
        ] {
            assert_eq!(opener.open::<Event>(moved, &record), Err(OpenError::NotSealed));
        }
    }

    #[test]
    fn no_changed_byte_and_no_prefix_opens() {
        let (sealer, mut opener) = pair();
        let record = sealer.seal(POSITION, &event());
        for at in 0..record.len() {
            let mut changed = record.clone();
            changed[at] ^= 1;
            assert!(opener.open::<Event>(POSITION, &changed).is_err(), "byte {at}");
            assert!(opener.open::<Event>(POSITION, &record[..at]).is_err(), "length {at}");
        }
    }

    #[test]
    fn a_disclosed_key_opens_no_neighbour_even_from_a_replayed_snapshot() {
        let (sealer, mut opener) = pair();
        let (first, replayed) = (sealer.seal(POSITION, &event()), sealer.seal(POSITION, &event()));
        let key = opener.record_key(POSITION, &first).unwrap();
        assert_eq!(key.open(POSITION, &first), Ok(event()));
        assert_eq!(key.open::<Event>(POSITION, &replayed), Err(OpenError::NotSealed));
    }

    #[test]
    fn a_missing_key_and_a_bad_plaintext_are_told_apart() {
        let (sealer, mut opener) = pair();
        let record = sealer.seal_unchecked(POSITION, b"a transcript", false);
        assert!(matches!(opener.open::<Event>(POSITION, &record), Err(OpenError::Schema(_))));
        assert_eq!(Opener::new(vec![]).open::<Event>(POSITION, &record), Err(OpenError::KeyUnavailable));
    }
}
