//! The certificate authority of the audit link.

use std::time::Duration;

use countersign_clock::Clock;
use countersign_proof::{Digest, SigningKey, VerifyingKey, random, sha256};
use countersign_record::Time;
use countersign_wire::tls::{self, HostCertificate};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    PKCS_ED25519, PublicKeyData, SanType, SerialNumber, SignatureAlgorithm,
};
use serde::{Deserialize, Serialize};

use super::wrapping::Secret;
use crate::error::{Error, Result};

/// A gateway that was away for more rotations than this must enrol again. TLS checks no longer chain.
const PREDECESSORS: usize = 5;

pub(crate) struct Authority {
    stored: StoredAuthority,
    issuer: Issuer<'static, KeyPair>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredAuthority {
    number: u32,
    key: Secret,
    certificate: Der,
    /// Newest first: each predecessor's signature on its successor, and its own certificate, which
    /// gateways may still pin. Their keys are gone.
    lineage: Vec<[Der; 2]>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Der(#[serde(with = "hex")] Vec<u8>);

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Error {
        Error::Setup(format!("cannot make a certificate: {error}"))
    }
}

impl StoredAuthority {
    pub fn first() -> Result<StoredAuthority> {
        StoredAuthority::numbered(1)
    }

    pub fn successor(&self) -> Result<StoredAuthority> {
        let mut next = StoredAuthority::numbered(self.number + 1)?;
        let vouched = self.load()?.sign(&authority(next.number), signing_key(&next.key).verifying_key())?;
        let lineage = [[Der(vouched), self.certificate.clone()]].into_iter().chain(self.lineage.clone());
        next.lineage = lineage.take(PREDECESSORS).collect();
        Ok(next)
    }

    pub fn load(&self) -> Result<Authority> {
        let issuer = Issuer::from_ca_cert_der(&self.certificate.0[..].into(), key_pair(&self.key)?)?;
        Ok(Authority { stored: self.clone(), issuer })
    }

    fn numbered(number: u32) -> Result<StoredAuthority> {
        let key = Secret::random();
        let certificate = Der(authority(number).self_signed(&key_pair(&key)?)?.der().to_vec());
        Ok(StoredAuthority { number, key, certificate, lineage: Vec::new() })
    }
}

impl Authority {
    pub fn number(&self) -> u32 {
        self.stored.number
    }

    pub fn pin(&self) -> Digest {
        sha256(&self.stored.certificate.0)
    }

    /// With a key that exists only in this process. Hosts' certificates from a predecessor are refused,
    /// whereupon their gateways renew them.
    pub fn server_tls(&self, clock: Clock) -> Result<rustls::ServerConfig> {
        let key = SigningKey::from_bytes(&random());
        let mut params = named("Countersign ingest");
        params.subject_alt_names = vec![SanType::DnsName(tls::SERVER_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = self.sign(&params, key.verifying_key())?;
        let lineage = self.stored.lineage.iter().flatten().map(|it| it.0.clone()).collect();
        tls::server(certificate, &key, self.stored.certificate.0.clone(), lineage, clock)
            .map_err(|error| Error::Setup(error.to_string()))
    }

    pub fn issue(&self, host: &HostCertificate, key: VerifyingKey) -> Result<Vec<u8>> {
        let moment = |time: Time| {
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(time.since(Time::default()).as_secs())
        };
        let mut params = named(&host.host.to_string());
        params.subject_alt_names = vec![SanType::URI(host.uri().try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        (params.not_before, params.not_after) = (moment(host.not_before), moment(host.not_after));
        self.sign(&params, key)
    }

    fn sign(&self, params: &CertificateParams, key: VerifyingKey) -> Result<Vec<u8>> {
        Ok(params.signed_by(&Ed25519(key), &self.issuer)?.der().to_vec())
    }
}

fn signing_key(seed: &Secret) -> SigningKey {
    SigningKey::from_bytes(&seed.0)
}

fn key_pair(seed: &Secret) -> Result<KeyPair> {
    Ok(KeyPair::from_pkcs8_der_and_sign_algo(&tls::private_key(&signing_key(seed)), &PKCS_ED25519)?)
}

fn authority(number: u32) -> CertificateParams {
    let mut params = named(&format!("Countersign audit link {number}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()));
    params
}

struct Ed25519(VerifyingKey);

impl PublicKeyData for Ed25519 {
    fn der_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ED25519
    }
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    async fn connects(server: &Authority, pin: Digest, identity: Option<(Vec<u8>, &SigningKey)>) -> bool {
        let (near, far) = tokio::io::duplex(1 << 16);
        let acceptor = TlsAcceptor::from(std::sync::Arc::new(server.server_tls(Clock::system()).unwrap()));
        let connector = TlsConnector::from(std::sync::Arc::new(tls::client(pin, identity).unwrap()));
        let (client, server) =
            tokio::join!(connector.connect(tls::SERVER_NAME.try_into().unwrap(), near), acceptor.accept(far));
        client.is_ok() && server.is_ok()
    }

    #[tokio::test]
    async fn an_old_pin_leads_to_the_server_for_so_many_rotations() {
        let line = std::iter::successors(StoredAuthority::first().ok(), |it| it.successor().ok());
        let line: Vec<_> = line.take(PREDECESSORS + 2).map(|it| it.load().unwrap()).collect();
        let mut reached = Vec::new();
        for pinned in &line {
            reached.push(connects(&line[PREDECESSORS + 1], pinned.pin(), None).await);
        }
        assert_eq!(reached, [false, true, true, true, true, true, true]);
    }

    #[tokio::test]
    async fn only_the_newest_authority_vouches_for_a_host() {
        let old = StoredAuthority::first().unwrap();
        let (old, new) = (old.load().unwrap(), old.successor().unwrap().load().unwrap());
        let (key, id) = (SigningKey::from_bytes(&random()), countersign_record::Id::random());
        let host =
            HostCertificate { tenant: id, host: id, not_before: Time::default(), not_after: Time::MAX };
        for (issuer, is_taken) in [(&old, false), (&new, true)] {
            let certificate = issuer.issue(&host, key.verifying_key()).unwrap();
            assert_eq!(connects(&new, old.pin(), Some((certificate, &key))).await, is_taken);
        }
    }
}
