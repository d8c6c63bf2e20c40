//! The local certificate authority, which may vouch only for the hosts that credentials are bound to.

use std::{collections::HashMap, sync::Arc, time::Duration};

use countersign_clock::{Clock, Deadline};
use countersign_ipc::broker::{AUTHORITY_NAME, Binding};
use countersign_record::Time;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use url::Host;

const DAY: Duration = Duration::from_secs(86_400);
const MAX_HOSTS: usize = 256;

pub(super) struct Authority {
    key: KeyPair,
    /// Each account's certificate with its constraints. A new signature would change the account's file each time.
    certificates: Mutex<HashMap<u32, (NameConstraints, String, Deadline)>>,
    servers: Mutex<HashMap<String, (Arc<ServerConfig>, Deadline)>>,
    clock: Clock,
}

impl Authority {
    pub(super) fn new(key: &str, clock: Clock) -> Result<Authority, rcgen::Error> {
        Ok(Authority {
            key: KeyPair::from_pem(key)?,
            certificates: Mutex::default(),
            servers: Mutex::default(),
            clock,
        })
    }

    /// In PEM.
    pub(super) fn certificate(&self, uid: u32, bindings: &[Binding]) -> Result<String, rcgen::Error> {
        let constraints = constraints(bindings);
        let mut certificates = self.certificates.lock();
        let known = certificates
            .get(&uid)
            .filter(|(known, _, until)| *known == constraints && !self.clock.has_passed(*until));
        if let Some((_, pem, _)) = known {
            return Ok(pem.clone());
        }
        let mut params = self.own_params();
        params.name_constraints = Some(constraints.clone());
        let pem = params.self_signed(&self.key)?.pem();
        certificates.insert(uid, (constraints, pem.clone(), self.clock.deadline(DAY)));
        Ok(pem)
    }

    /// What ends TLS for `host`, which is as in a URL.
    pub(super) fn server(&self, host: &str) -> Option<Arc<ServerConfig>> {
        let mut servers = self.servers.lock();
        if let Some((config, _)) = servers.get(host).filter(|(_, until)| !self.clock.has_passed(*until)) {
            return Some(config.clone());
        }
        let mut params = self.params("Brokered host", DAY * 7);
        params.subject_alt_names =
            CertificateParams::new([host.trim_matches(['[', ']']).into()]).ok()?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().ok()?;
        let certificate = params.signed_by(&key, &Issuer::new(self.own_params(), &self.key)).ok()?;
        let mut config = ServerConfig::builder_with_provider(countersign_wire::tls::provider().into())
            .with_safe_default_protocol_versions()
            .ok()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .ok()?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        if servers.len() >= MAX_HOSTS {
            servers.clear();
        }
        let config = Arc::new(config);
        servers.insert(host.into(), (config.clone(), self.clock.deadline(DAY)));
        Some(config)
    }

    fn own_params(&self) -> CertificateParams {
        let mut params = self.params(AUTHORITY_NAME, DAY * 365);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    fn params(&self, organization: &str, life: Duration) -> CertificateParams {
        let now = rcgen::date_time_ymd(1970, 1, 1) + self.clock.now().since(Time::default());
        let mut params = CertificateParams::default();
        (params.not_before, params.not_after) = (now - DAY, now + life);
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, organization);
        params
    }
}

/// A kind of name that has no entry would be left free, so each kind has one that leads nowhere.
fn constraints(bindings: &[Binding]) -> NameConstraints {
    let mut permitted_subtrees = vec![
        GeneralSubtree::DnsName("invalid".into()),
        GeneralSubtree::IpAddress(CidrSubnet::from_v4_prefix([0; 4], 32)),
    ];
    let hosts = bindings
        .iter()
        .filter(|binding| binding.url.scheme() == "https")
        .filter_map(|binding| binding.url.host());
    permitted_subtrees.extend(hosts.map(|host| match host {
        Host::Domain(name) => GeneralSubtree::DnsName(name.into()),
        Host::Ipv4(address) => GeneralSubtree::IpAddress(CidrSubnet::from_v4_prefix(address.octets(), 32)),
        Host::Ipv6(address) => GeneralSubtree::IpAddress(CidrSubnet::from_v6_prefix(address.octets(), 128)),
    }));
    NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() }
}
