use aes_gcm::{
    Aes256Gcm, KeyInit,
    aead::{Aead, Payload},
};
use countersign_proof::random;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// A key, or the seed of one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Secret(pub Zeroizing<[u8; 32]>);

impl Secret {
    pub fn random() -> Secret {
        Secret(Zeroizing::new(random()))
    }

    pub fn from_slice(bytes: &[u8]) -> Option<Secret> {
        Some(Secret(Zeroizing::new(bytes.try_into().ok()?)))
    }

    /// A nonce, then the AES-256-GCM ciphertext.
    pub fn wrap(&self, purpose: &str, secret: &[u8]) -> Vec<u8> {
        let nonce = random::<12>();
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg: secret, aad: purpose.as_bytes() });
        [&nonce[..], &sealed.expect("secrets are small")].concat()
    }

    pub fn unwrap(&self, purpose: &str, wrapped: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, msg) = wrapped.split_first_chunk::<12>()?;
        self.cipher().decrypt(nonce.into(), Payload { msg, aad: purpose.as_bytes() }).ok().map(Zeroizing::new)
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new((&*self.0).into())
    }
}
