//! What people on the server decide for this host: blocks and rules, keys, and calls that need a second person.

mod blocks;
mod keys;
mod second_person;

use countersign_clock::Clock;
use countersign_ipc::home::{Enrollment, Home};
use countersign_ipc::restrictions::Recipient;
use keys::Keys;

use crate::journal::Journal;

pub(crate) use blocks::Blocks;
pub(crate) use second_person::{ApprovalRequests, Question};

/// The link fills it, and calls consult it.
#[derive(Clone)]
pub(crate) struct Orders {
    pub blocks: Blocks,
    pub keys: Keys,
    pub approval_requests: ApprovalRequests,
}

impl Orders {
    pub(crate) fn load(home: &Home, enrollment: &Enrollment, journal: Journal, clock: Clock) -> Orders {
        let recipient = Recipient::of(enrollment);
        Orders {
            blocks: Blocks::load(home, recipient),
            keys: Keys::new(home, enrollment, journal.clone()),
            approval_requests: ApprovalRequests::new(recipient, journal, clock),
        }
    }
}
