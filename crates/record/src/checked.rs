use std::ops::Deref;

use prost::Message;

use crate::{
    check::{Check, limits},
    schema::{Act, Event, Notice},
};

/// A message that can stand as a record: an [`Event`], a [`Notice`] or an [`Act`].
pub trait Schema: Message + Default + Check {
    #[doc(hidden)]
    const NAME: &'static str;

    /// Whether a policy may keep it for a shorter period.
    fn is_routine(&self) -> bool {
        false
    }
}

impl Schema for Event {
    const NAME: &'static str = "Event";

    fn is_routine(&self) -> bool {
        crate::routine::is_routine(self)
    }
}

impl Schema for Notice {
    const NAME: &'static str = "Notice";
}

impl Schema for Act {
    const NAME: &'static str = "Act";
}

/// Names the field that breaks the schema, and never its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` must be {rule}")]
pub struct Violation {
    pub field: &'static str,
    pub rule: &'static str,
}

/// A message that is within the schema, with its one encoding.
#[derive(Debug, Clone, PartialEq)]
pub struct Checked<M> {
    message: M,
    bytes: Vec<u8>,
}

impl<M: Schema> Checked<M> {
    pub fn new(message: M) -> Result<Self, Violation> {
        message.check()?;
        let bytes = message.encode_to_vec();
        if bytes.len() > limits::MESSAGE_BYTES {
            return Err(TOO_LARGE);
        }
        Ok(Checked { message, bytes })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        if bytes.len() > limits::MESSAGE_BYTES {
            return Err(TOO_LARGE);
        }
        let checked = Self::new(M::decode(bytes).map_err(|_| NOT_CANONICAL)?)?;
        // Decoding drops unknown and repeated fields, where anything could hide.
        if checked.bytes != bytes {
            return Err(NOT_CANONICAL);
        }
        Ok(checked)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_inner(self) -> M {
        self.message
    }
}

impl<M> Deref for Checked<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.message
    }
}

const TOO_LARGE: Violation = Violation { field: "record", rule: "at most 32 KiB" };
const NOT_CANONICAL: Violation =
    Violation { field: "record", rule: "canonical protobuf with no unknown field" };
