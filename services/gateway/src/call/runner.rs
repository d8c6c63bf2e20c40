//! What all calls share.

use std::time::Duration;

use countersign_clock::Clock;
use countersign_proof::DigestKey;

use super::{RecentCalls, RefusalPace, StoppedCalls};
use crate::{
    account::PerAccount, capture::Captures, channel::HttpChannel, journal::Recorder, link::LinkWatch,
    orders::Orders,
};

/// The handles that a call needs, whether it comes through a contract or a wrapped server.
pub(crate) struct Runner {
    pub recorder: Recorder,
    pub clock: Clock,
    pub digest_key: DigestKey,
    pub http: HttpChannel,
    pub captures: Captures,
    pub orders: Orders,
    pub link: LinkWatch,
    /// How long a call waits for a decision.
    pub approval_wait: Duration,
    /// In a CI job, how long a write waits for the server to acknowledge its start.
    pub server_wait: Option<Duration>,
    pub refusals: PerAccount<RefusalPace>,
    pub recent: PerAccount<RecentCalls>,
    pub stopped: PerAccount<StoppedCalls>,
}

impl Runner {
    pub(crate) fn is_job(&self) -> bool {
        self.server_wait.is_some()
    }

    /// In a job, succeeds once the server has committed that record. The error is what stood in the way.
    pub(crate) async fn deliver_if_job(&self, sequence: u64) -> Result<(), String> {
        let Some(wait) = self.server_wait else { return Ok(()) };
        self.link.deliver(sequence, self.clock.sleep(wait)).await
    }
}
