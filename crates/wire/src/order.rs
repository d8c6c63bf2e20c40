//! What the server tells one host to do, signed so that the host can keep it and check it again.

use countersign_proof::{SigningKey, VerifyingKey};
use countersign_record::Id;
use ed25519_dalek::{Signature, Signer};
use prost::Message;

use crate::rpc::{BlockList, Keys, Signed, Verdict};

pub trait Order: Message + Default {
    const DOMAIN: &[u8];

    fn sign(&self, tenant: Id, host: Id, log_key: &SigningKey) -> Signed {
        let body = self.encode_to_vec();
        Signed { signature: log_key.sign(&message::<Self>(tenant, host, &body)).to_vec(), body }
    }

    /// The order, if the log's key gave it to this host.
    fn open(signed: &Signed, tenant: Id, host: Id, log_key: &VerifyingKey) -> Option<Self> {
        let signature = Signature::from_slice(&signed.signature).ok()?;
        log_key.verify_strict(&message::<Self>(tenant, host, &signed.body), &signature).ok()?;
        Self::decode(&signed.body[..]).ok()
    }
}

impl Order for BlockList {
    const DOMAIN: &[u8] = b"countersign/v1/blocks\0";
}

impl Order for Keys {
    const DOMAIN: &[u8] = b"countersign/v1/keys\0";
}

impl Order for Verdict {
    const DOMAIN: &[u8] = b"countersign/v1/verdict\0";
}

fn message<O: Order>(tenant: Id, host: Id, body: &[u8]) -> Vec<u8> {
    [O::DOMAIN, tenant.as_bytes(), host.as_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_holds_for_one_kind_tenant_host_and_key() {
        let (tenant, host, key) = (Id::random(), Id::random(), SigningKey::from_bytes(&[1; 32]));
        let (public, other) = (key.verifying_key(), SigningKey::from_bytes(&[2; 32]).verifying_key());
        // Its encoding is empty, and so that of a verdict too.
        let signed = BlockList::default().sign(tenant, host, &key);
        assert_eq!(BlockList::open(&signed, tenant, host, &public), Some(BlockList::default()));
        assert_eq!(Verdict::open(&signed, tenant, host, &public), None);
        assert_eq!(BlockList::open(&signed, Id::random(), host, &public), None);
        assert_eq!(BlockList::open(&signed, tenant, Id::random(), &public), None);
        assert_eq!(BlockList::open(&signed, tenant, host, &other), None);
        let body = BlockList { sequence: 9, ..BlockList::default() }.encode_to_vec();
        assert_eq!(BlockList::open(&Signed { body, ..signed }, tenant, host, &public), None);
    }
}
