use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// The opaque id of a tenant, host, chain, session, call or approval. Written as a UUID.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
#[schema(value_type = String, format = "uuid")]
pub struct Id(pub Uuid);

impl Id {
    /// The host and the chain that the server itself writes as.
    pub const SERVICE: Id = Id(Uuid::nil());
    /// The same for the server's records of CI jobs, which expire. Every host's id is greater.
    pub const JOBS: Id = Id(Uuid::from_u128(1));

    /// Whether it names one of the server's own two chains.
    pub fn is_servers(self) -> bool {
        self <= Id::JOBS
    }

    pub fn random() -> Id {
        Id(Uuid::new_v4())
    }

    pub const fn from_bytes(bytes: [u8; 16]) -> Id {
        Id(Uuid::from_bytes(bytes))
    }

    pub fn from_slice(bytes: &[u8]) -> Option<Id> {
        Uuid::from_slice(bytes).ok().map(Id)
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Id, Self::Err> {
        Uuid::try_parse(text.trim()).map(Id).map_err(|_| "an id is a UUID")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
