//! Resolves a name once. The addresses that passed the check are the ones dialled, so a second answer from
//! DNS can redirect nothing.

use std::net::SocketAddr;

use countersign_platform::address::{Unreachable, is_below_localhost, vet};
use countersign_record::schema::{Category, Cause, Outcome};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::{outcome, outcome_because};

/// The HTTP client asks it for every name. An address in a URL is checked when its credential is added.
pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

/// `host` is as in a URL.
pub(crate) async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>, Unreachable> {
    let host = if is_below_localhost(host) { "localhost" } else { host };
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    vet(host, found.map_err(|_| Unreachable::Unresolved)?.collect())
}

pub(super) fn outcome_of(unreachable: &Unreachable) -> Outcome {
    match unreachable {
        Unreachable::Refused => outcome_because(Category::AuthorizationDenied, Cause::AddressRefused),
        Unreachable::Unresolved => outcome(Category::NetworkFailure),
    }
}
