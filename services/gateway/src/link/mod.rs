//! The audit link: enrolment, certificates and shipping.

mod connection;
mod enroll;
mod probe;
mod retire;
mod route;
mod shipper;
mod stream;

use std::io;

use countersign_wire::BadToken;

use crate::journal::{JournalError, ReceiptError};

pub use enroll::{Newcomer, enroll, tenant_of};
pub(crate) use probe::{ProbeError, probe};
pub(crate) use retire::retire;
pub(crate) use route::through_proxy;
pub use route::{ConnectError, proxy_for};
pub(crate) use shipper::LinkWatch;
pub use shipper::Shipper;
pub use stream::{LINGER, ROUTINE_LINGER};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Token(#[from] BadToken),
    #[error("this workstation is enrolled already; to join as a new host, use another COUNTERSIGN_HOME")]
    AlreadyEnrolled,
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("the server refused: {0}")]
    Refused(String),
    #[error("the connection to the server broke: {0}")]
    Broken(String),
    #[error("the server sent {0}; check that both run the same release")]
    Unexpected(&'static str),
    #[error("{0}")]
    Disputed(String),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("cannot write the state folder: {0}; free space or fix its permissions, and try again")]
    Io(#[from] io::Error),
}

impl LinkError {
    /// True when what the user typed is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, LinkError::Token(_))
    }
}

impl From<tonic::Status> for LinkError {
    fn from(status: tonic::Status) -> LinkError {
        use tonic::Code::{Cancelled, Internal, Unknown};
        let message = countersign_record::grammar::REASON.fit(status.message());
        match status.code() {
            Cancelled | Internal | Unknown => LinkError::Broken(message),
            _ => LinkError::Refused(message),
        }
    }
}

impl From<ReceiptError> for LinkError {
    fn from(error: ReceiptError) -> LinkError {
        match error {
            ReceiptError::Journal(error) => error.into(),
            ReceiptError::Invalid | ReceiptError::Disputed => LinkError::Disputed(error.to_string()),
        }
    }
}
