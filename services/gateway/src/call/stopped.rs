//! The calls that a rule or a block has lately stopped, so that the user can read what the agent was told.

use std::collections::VecDeque;

use countersign_ipc::{restrictions::Demand, status::StoppedCall};
use countersign_record::Time;
use parking_lot::Mutex;

const MAX_CALLS: usize = 5;

#[derive(Default)]
pub(crate) struct StoppedCalls(Mutex<VecDeque<StoppedCall>>);

impl StoppedCalls {
    pub(crate) fn note(&self, at: Time, action: &str, demand: &Demand) {
        let mut calls = self.0.lock();
        calls.push_front(StoppedCall { at, action: action.into(), message: demand.to_string() });
        calls.truncate(MAX_CALLS);
    }

    pub(crate) fn newest_first(&self) -> Vec<StoppedCall> {
        self.0.lock().iter().cloned().collect()
    }
}
