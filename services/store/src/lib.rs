//! All of the server's SQL. It decides nothing: who may do what, and when, is for the server to say.
//!
//! Each module owns the tables that its first lines name, and no other module writes to them. Every function takes a
//! [`Transaction`], which belongs to one tenant and sees no other's rows.

pub mod accounts;
pub mod acknowledgements;
pub mod alerts;
pub mod approval_requests;
pub mod audit;
pub mod blocks;
pub mod chains;
pub mod cosignatures;
pub mod data_requests;
pub mod database;
pub mod delivery;
pub mod effects;
pub mod enrollments;
pub mod erasures;
pub mod expiries;
pub mod findings;
pub mod holds;
pub mod hosts;
pub mod keyring;
pub mod leaves;
pub mod logs;
pub mod people;
pub mod policies;
pub mod published;
pub mod search;
pub mod tenants;
pub mod tokens;
mod values;
pub mod verifications;

use countersign_proof::{DigestKey, seal::OpeningKeys};
use countersign_record::Id;
pub use database::{Database, Snapshot, Transaction};

/// No message repeats a stored value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Database(String),
    /// Names what is damaged.
    #[error("the stored {0} is damaged")]
    Damaged(&'static str),
    #[error("{0}")]
    Busy(&'static str),
    #[error("{0}")]
    Setup(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        Error::Database(match error.as_database_error().and_then(|cause| Some((cause.code()?, cause))) {
            // PostgreSQL quotes the offending value in a data exception.
            Some((code, _)) if code.starts_with("22") => format!("SQLSTATE {code}"),
            Some((code, cause)) => format!("SQLSTATE {code}: {}", cause.message()),
            None => error.to_string(),
        })
    }
}

/// The keys of a tenant with which rows are derived from its records.
#[derive(Clone, Copy)]
pub struct RowKeys<'a> {
    pub tenant: Id,
    pub search: &'a DigestKey,
    /// The one that gateways have too.
    pub digest: &'a DigestKey,
    pub opening: &'a OpeningKeys,
}

/// An id in a service record, whose length the schema has checked.
fn id(bytes: &[u8]) -> Result<Id> {
    Id::from_slice(bytes).ok_or(Error::Damaged("service record"))
}
