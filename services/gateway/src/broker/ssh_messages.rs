//! The three requests of the SSH agent protocol that a login needs (draft-ietf-sshm-ssh-agent, and OpenSSH's
//! PROTOCOL.agent).

use russh::keys::{
    HashAlg, PrivateKey, PublicKey,
    signature::{Signer, Verifier},
    ssh_encoding::{Decode, Decoder, Encode},
    ssh_key::Signature,
};

pub(super) const FAILURE: u8 = 5;
pub(super) const SUCCESS: u8 = 6;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
const EXTENSION: u8 = 27;
const RSA_SHA2_512: u32 = 4;
/// RFC 4252, section 7.
const USERAUTH_REQUEST: u8 = 50;

pub(super) enum Request {
    Identities,
    /// None if its signature is not the host's.
    Bind(Option<Bound>),
    Sign(ToSign),
}

/// A connection to a host, as that host has signed for it.
pub(super) struct Bound {
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
    pub is_forwarding: bool,
    host_key: Vec<u8>,
    session_id: Vec<u8>,
}

pub(super) struct ToSign {
    pub key: Vec<u8>,
    data: Vec<u8>,
    flags: u32,
}

impl Request {
    pub(super) fn parse(message: &[u8]) -> Option<Request> {
        let rest = &mut Decoder::from_bytes(message).ok()?;
        match u8::decode(rest).ok()? {
            REQUEST_IDENTITIES => Some(Request::Identities),
            SIGN_REQUEST => Some(Request::Sign(ToSign {
                key: text(rest)?,
                data: text(rest)?,
                flags: u32::decode(rest).ok()?,
            })),
            EXTENSION if text(rest)? == b"session-bind@openssh.com" => {
                Some(Request::Bind(Bound::parse(rest)))
            }
            _ => None,
        }
    }
}

impl Bound {
    fn parse(rest: &mut Decoder<&[u8]>) -> Option<Bound> {
        let (host_key, session_id, signature) = (text(rest)?, text(rest)?, text(rest)?);
        let key = PublicKey::from_bytes(&host_key).ok()?;
        key.key_data().verify(&session_id, &Signature::try_from(&signature[..]).ok()?).ok()?;
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        Some(Bound { fingerprint, is_forwarding: u8::decode(rest).ok()? != 0, host_key, session_id })
    }
}

impl ToSign {
    /// The account, if the data is nothing but a login with this key on that very connection.
    pub(super) fn account_of_login(&self, bound: &Bound) -> Option<String> {
        let rest = &mut Decoder::from_bytes(&self.data).ok()?;
        (text(rest)? == bound.session_id && u8::decode(rest).ok()? == USERAUTH_REQUEST).then_some(())?;
        let (account, service, method) = (String::decode(rest).ok()?, text(rest)?, text(rest)?);
        let (has_signature, _algorithm, key) = (u8::decode(rest).ok()? != 0, text(rest)?, text(rest)?);
        let is_for_host = match &method[..] {
            b"publickey" => true,
            b"publickey-hostbound-v00@openssh.com" => text(rest)? == bound.host_key,
            _ => false,
        };
        (service == b"ssh-connection"
            && has_signature
            && key == self.key
            && is_for_host
            && rest.is_finished())
        .then_some(account)
    }

    pub(super) fn answer(&self, key: &PrivateKey) -> Option<Vec<u8>> {
        let hash = if self.flags & RSA_SHA2_512 == 0 { HashAlg::Sha256 } else { HashAlg::Sha512 };
        let signature: Signature = match key.key_data().rsa() {
            Some(rsa) => (rsa, Some(hash)).try_sign(&self.data),
            None => key.try_sign(&self.data),
        }
        .ok()?;
        let mut answer = vec![SIGN_RESPONSE];
        signature.encode_prefixed(&mut answer).ok().map(|()| answer)
    }
}

/// Each key with its comment.
pub(super) fn identities(keys: &[(Vec<u8>, String)]) -> Option<Vec<u8>> {
    let mut answer = vec![IDENTITIES_ANSWER];
    keys.len().encode(&mut answer).ok()?;
    for (key, comment) in keys {
        key[..].encode(&mut answer).and_then(|()| comment.encode(&mut answer)).ok()?;
    }
    Some(answer)
}

fn text(rest: &mut Decoder<&[u8]>) -> Option<Vec<u8>> {
    Vec::decode(rest).ok()
}
