//! TLS 1.3 under a pinned certificate authority, or one that it has named as its successor.

use std::{sync::Arc, time::Duration};

use countersign_clock::Clock;
use countersign_proof::{Digest, SigningKey, sha256};
use countersign_record::{Id, Time, grammar::LABEL};
use ed25519_dalek::pkcs8::EncodePrivateKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, ServerConfig,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, ring, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::{ParsedCertificate, WebPkiClientVerifier},
    time_provider::TimeProvider,
    version::TLS13,
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

/// The name in every server certificate. The pin identifies the server, so any address may lead to it.
pub const SERVER_NAME: &str = "ingest.countersign.invalid";

/// What a client certificate says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostCertificate {
    pub tenant: Id,
    pub host: Id,
    pub not_before: Time,
    pub not_after: Time,
}

impl HostCertificate {
    /// The subject alternative name that carries tenant and host.
    pub fn uri(&self) -> String {
        format!("countersign://{}/{}", self.tenant, self.host)
    }

    /// Reads a certificate. It is the handshake that checks one.
    pub fn parse(der: &[u8]) -> Option<HostCertificate> {
        let (_, certificate) = parse_x509_certificate(der).ok()?;
        let [GeneralName::URI(uri)] = certificate.subject_alternative_name().ok()??.value.general_names[..]
        else {
            return None;
        };
        let (tenant, host) = uri.strip_prefix("countersign://")?.split_once('/')?;
        let [not_before, not_after] = [certificate.validity.not_before, certificate.validity.not_after]
            .map(|time| Time::from_ms(time.timestamp().saturating_mul(1000)));
        Some(HostCertificate {
            tenant: tenant.parse().ok()?,
            host: host.parse().ok()?,
            not_before,
            not_after,
        })
    }
}

/// A server's certificate that is not under the pinned authority.
#[derive(Debug, thiserror::Error)]
#[error("it was issued by \"{issuer}\"")]
pub struct ForeignAuthority {
    pub issuer: String,
}

impl ForeignAuthority {
    pub fn behind(error: &CertificateError) -> Option<&ForeignAuthority> {
        let CertificateError::Other(OtherError(inner)) = error else { return None };
        inner.downcast_ref()
    }
}

/// The cryptography behind all TLS in Countersign.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds with no CMake")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn private_key(key: &SigningKey) -> PrivatePkcs8KeyDer<'static> {
    key.to_pkcs8_der().expect("an Ed25519 key encodes").as_bytes().to_vec().into()
}

/// A gateway's side. Without a certificate it can only enrol or renew.
pub fn client(pin: Digest, identity: Option<(Vec<u8>, &SigningKey)>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned { pin, provider }));
    let mut config = match identity {
        Some((certificate, key)) => {
            builder.with_client_auth_cert(vec![certificate.into()], private_key(key).into())?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// The server's side. A client certificate is optional, but one that is shown must be valid now.
///
/// `lineage` leads from earlier authorities to this one, for gateways that still pin one of those.
pub fn server(
    certificate: Vec<u8>,
    key: &SigningKey,
    authority: Vec<u8>,
    lineage: Vec<Vec<u8>>,
    clock: Clock,
) -> Result<ServerConfig, Error> {
    let provider = Arc::new(provider());
    let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(roots(&authority)?), provider.clone())
        .allow_unauthenticated()
        .build()
        .map_err(|error| Error::General(error.to_string()))?;
    let mut config = ServerConfig::builder_with_details(provider, Arc::new(ClockTime(clock)))
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(clients)
        .with_single_cert(
            [certificate, authority].into_iter().chain(lineage).map(Into::into).collect(),
            PrivateKeyDer::Pkcs8(private_key(key)),
        )?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of an expired certificate.
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn roots(authority: &[u8]) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.into()).map(|()| roots)
}

fn unix_time(time: Time) -> UnixTime {
    UnixTime::since_unix_epoch(time.since(Time::default()))
}

#[derive(Debug)]
struct ClockTime(Clock);

impl TimeProvider for ClockTime {
    fn current_time(&self) -> Option<UnixTime> {
        Some(unix_time(self.0.now()))
    }
}

#[derive(Debug)]
struct Pinned {
    pin: Digest,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    /// Ignores the time: a host's clock is a claim, and a wrong one must not keep its records back.
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _asked_for: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (_, shown) = parse_x509_certificate(end_entity).map_err(|_| CertificateError::BadEncoding)?;
        let Some(authority) = intermediates.iter().find(|it| sha256(it) == self.pin) else {
            let foreign = ForeignAuthority { issuer: LABEL.fit(&shown.issuer().to_string()) };
            return Err(CertificateError::Other(OtherError(Arc::new(foreign))).into());
        };
        let issued = UnixTime::since_unix_epoch(Duration::from_secs(
            shown.validity.not_before.timestamp().unsigned_abs(),
        ));
        let (certificate, algorithms) =
            (ParsedCertificate::try_from(end_entity)?, self.provider.signature_verification_algorithms);
        verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &roots(authority)?,
            intermediates,
            issued,
            algorithms.all,
        )?;
        let name = ServerName::try_from(SERVER_NAME).map_err(|_| CertificateError::NotValidForName)?;
        verify_server_name(&certificate, &name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
