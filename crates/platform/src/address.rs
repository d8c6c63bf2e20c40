//! Which network addresses lead to this machine, and which must never be dialled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

const LOCALHOST: &str = "localhost";
/// Refused by name as well, since a proxy resolves names for itself.
const METADATA_NAMES: [&str; 2] = ["metadata.google.internal", "metadata.goog"];
/// Clouds' metadata services outside the link-local ranges: Alibaba, Azure, Oracle.
const METADATA_V4: [Ipv4Addr; 3] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16), Ipv4Addr::new(192, 0, 0, 192)];
/// Likewise: AWS's instance and pod services, Google, Oracle.
const METADATA_V6: [Ipv6Addr; 4] = [
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
    Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe),
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreachable {
    #[error("link-local, multicast, unspecified and cloud metadata addresses are refused")]
    Refused,
    #[error("the host's name does not resolve")]
    Unresolved,
}

/// What can be told of a URL's host without resolving it.
pub fn check_host(host: &str) -> Result<(), Unreachable> {
    let is_refused = match Host::parse(host).map_err(|_| Unreachable::Unresolved)? {
        Host::Domain(name) => METADATA_NAMES.contains(&name.trim_end_matches('.')),
        Host::Ipv4(address) => is_refused(address.into()),
        Host::Ipv6(address) => is_refused(address.into()),
    };
    if is_refused { Err(Unreachable::Refused) } else { Ok(()) }
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == LOCALHOST || is_below_localhost(name),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// RFC 6761 gives such names to loopback, but not every system's resolver knows that.
pub fn is_below_localhost(name: &str) -> bool {
    name.ends_with(".localhost")
}

/// One bad address condemns the name. Plain HTTP may go to `localhost`, so that must be loopback.
pub fn vet(name: &str, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Unreachable> {
    let is_bad = |ip: IpAddr| is_refused(ip) || (name == LOCALHOST && !ip.is_loopback());
    if addresses.iter().map(SocketAddr::ip).any(is_bad) { Err(Unreachable::Refused) } else { Ok(addresses) }
}

fn is_refused(address: IpAddr) -> bool {
    address.is_unspecified()
        || address.is_multicast()
        || match address {
            IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || METADATA_V4.contains(&v4),
            IpAddr::V6(v6) => {
                v6.is_unicast_link_local()
                    || METADATA_V6.contains(&v6)
                    || carried_v4(v6).is_some_and(|v4| is_refused(v4.into()))
            }
        }
}

/// The IPv4 address inside a mapped, compatible, NAT64 or 6to4 address.
fn carried_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, _, _, _, _, high, low]
        | [0x2002, high, low, ..] => Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low))),
        _ => None,
    }
}

/// These call pure functions alone: nothing is resolved, and nothing dialled.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_and_metadata_hosts_are_refused_in_every_spelling() {
        let refused = "169.254.169.254 169.254.0.1 2852039166 0xa9.0xfe.0xa9.0xfe 0251.0376.0251.0376 \
            100.100.100.200 168.63.129.16 0.0.0.0 224.0.0.1 255.255.255.255 [::] [fe80::1] [febf::1] [ff02::1] \
            [fd00:ec2::254] [::ffff:169.254.169.254] [::169.254.169.254] [64:ff9b::a9fe:a9fe] [2002:a9fe:a9fe::1] \
            metadata.google.internal METADATA.google.internal.";
        for host in refused.split(' ') {
            assert_eq!(check_host(host), Err(Unreachable::Refused), "{host}");
        }
        let allowed = "example.com localhost 127.0.0.1 10.1.2.3 100.100.100.201 169.253.255.255 169.255.0.0 \
            [::1] [fd12::1] [2001:db8::1] [::ffff:10.1.2.3] [64:ff9b::c000:201]";
        for host in allowed.split(' ') {
            assert_eq!(check_host(host), Ok(()), "{host}");
        }
    }

    #[test]
    fn a_name_is_judged_by_all_that_it_resolves_to() {
        let answer =
            |ips: &[&str]| ips.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 443)).collect::<Vec<_>>();
        for (name, ips) in
            [("example.com", ["192.0.2.1", "2001:db8::1"]), ("localhost", ["127.0.0.1", "::1"])]
        {
            assert_eq!(vet(name, answer(&ips)), Ok(answer(&ips)));
        }
        for (name, ips) in [
            ("example.com", ["192.0.2.1", "169.254.169.254"]),
            ("example.com", ["::ffff:169.254.169.254", "192.0.2.1"]),
            ("localhost", ["127.0.0.1", "192.0.2.1"]),
        ] {
            assert_eq!(vet(name, answer(&ips)), Err(Unreachable::Refused), "{ips:?}");
        }
    }
}
