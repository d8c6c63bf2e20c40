//! The ways out of the workstation. A channel carries one attempt, and knows nothing of approvals or records.

mod host_key;
mod http;
mod message;
mod oauth;
mod resolver;
pub(crate) mod ssh;

use std::time::Duration;

use countersign_record::schema::{Category, Cause, Outcome};

use serde_json::Value;

pub use host_key::ssh_credential;
pub(crate) use http::{CORRELATION_HEADER, HttpChannel, client_in, failure, leaves_write_in_doubt};
pub(crate) use message::Message;
pub(crate) use resolver::resolve;

/// For a body after decompression, and for each of a command's outputs.
const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// What came of one attempt.
#[derive(Default)]
pub(crate) struct Exchange {
    pub outcome: Outcome,
    /// The answer to a success, if it was JSON. Only a contract's projection may read it.
    pub body: Option<Value>,
    pub response: Message,
    /// The pinned SSH key's fingerprint, once the host has proved that it holds that key.
    pub host_key: Option<String>,
    /// The contract's error code for an answer that is no success.
    pub error: Option<String>,
    /// How long the destination asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Exchange {
    fn answered(outcome: Outcome, answer: &[u8]) -> Exchange {
        let is_usable =
            outcome.category() == Category::Completed && outcome.cause() != Cause::ResponseTooLarge;
        let json = answer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(answer);
        Exchange { body: is_usable.then(|| serde_json::from_slice(json).ok()).flatten(), ..outcome.into() }
    }
}

impl From<Outcome> for Exchange {
    fn from(outcome: Outcome) -> Exchange {
        Exchange { outcome, ..Exchange::default() }
    }
}

pub(crate) fn outcome(category: Category) -> Outcome {
    Outcome { category: category.into(), ..Outcome::default() }
}

pub(crate) fn outcome_because(category: Category, cause: Cause) -> Outcome {
    Outcome { cause: Some(cause.into()), ..outcome(category) }
}
