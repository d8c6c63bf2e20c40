//! What an agent is told of a call that did not succeed. Nothing here comes from a destination but its status,
//! and how long it asked to be left alone.

use std::time::Duration;

use countersign_contract::Step;
use countersign_record::{
    Word,
    schema::{Category, Cause, Outcome},
};
use serde::Serialize;

use crate::channel::outcome;

const APPROVAL_PENDING: &str = "approval_pending";

#[derive(Debug, Serialize)]
pub(crate) struct Failure {
    error: String,
    message: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    uncertain: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
}

impl Failure {
    pub(crate) const KEYS: [&str; 4] = ["error", "message", "uncertain", "retry_after_seconds"];

    pub(crate) fn new(category: Category, message: impl ToString) -> Failure {
        Failure::coded(category.word(), message)
    }

    pub(super) fn coded(error: &str, message: impl ToString) -> Failure {
        Failure {
            error: error.into(),
            message: message.to_string(),
            uncertain: false,
            retry_after_seconds: None,
        }
    }

    /// For an attempt that was started. `error` is the contract's code for what the answer said.
    pub(super) fn of(outcome: &Outcome, step: &Step, error: Option<&str>) -> Failure {
        if let Some(message) = obstacle(outcome.cause()) {
            return Failure::new(outcome.category(), message);
        }
        let message = match (outcome.category(), outcome.status_code, outcome.exit_code) {
            (_, Some(status @ 200..300), _) => {
                format!("The destination answered {status}, but did not report a success.")
            }
            (_, Some(status @ 300..400), _) => {
                format!("The destination answered {status}; no redirect is followed.")
            }
            (_, Some(status), _) => format!("The destination answered {status}."),
            (_, _, Some(code)) => format!("The command exited with {code}."),
            (Category::DestinationRejected, ..) if outcome.uncertain => "The command was killed.".into(),
            (Category::DestinationRejected, ..) => "The destination refused.".into(),
            (Category::DestinationTimeout, ..) => "The destination did not answer in time.".into(),
            (Category::NetworkFailure, ..) if outcome.uncertain => {
                "The connection broke before an answer came.".into()
            }
            (Category::NetworkFailure, ..) if step.is_ssh() => "The destination is unreachable.".into(),
            (Category::NetworkFailure, ..) => {
                "The destination is unreachable, or its certificate is not trusted.".into()
            }
            (Category::Interrupted, ..) => "The call was interrupted.".into(),
            _ => "The gateway could not send the request; ask the user to look at its log.".into(),
        };
        Failure::coded(error.or(step.declared_error(outcome)).unwrap_or(outcome.category().word()), message)
    }

    /// For a request of the broker's that got no answer.
    pub(crate) fn of_relayed(outcome: &Outcome) -> Failure {
        let message = obstacle(outcome.cause()).unwrap_or(match outcome.category() {
            Category::Interrupted => "The request was interrupted.",
            Category::LocalFailure => {
                "The gateway could not send the request; ask the user to look at its log."
            }
            _ if outcome.uncertain => "The connection broke before an answer came.",
            _ => "The destination is unreachable, or its certificate is not trusted.",
        });
        Failure::new(outcome.category(), message).doubted_if(outcome.uncertain)
    }

    pub(crate) fn code(&self) -> &str {
        &self.error
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(super) fn with_wait(mut self, wait: Option<Duration>) -> Failure {
        self.retry_after_seconds = wait.map(|wait| wait.as_millis().div_ceil(1000) as u64);
        self.message.extend(
            self.retry_after_seconds.map(|seconds| format!(" Wait {seconds} s before you call again.")),
        );
        self
    }

    pub(super) fn after(self, opening: &str) -> Failure {
        Failure { message: format!("{opening} {}", self.message), ..self }
    }

    pub(super) fn doubted_if(mut self, uncertain: bool) -> Failure {
        if uncertain {
            self.message += " The request may have taken effect; check before you repeat it.";
        }
        Failure { uncertain, ..self }
    }
}

/// What kept a request from leaving, where the user has something to mend.
fn obstacle(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::HostKeyChanged => {
            "The host's key is not the pinned one, so nothing was sent. Tell the user; do not try again."
        }
        Cause::AddressRefused => "The destination's name leads to an address that the gateway refuses.",
        Cause::SignInFailed => "The gateway could not sign in. Ask the user to check the credential.",
        _ => return None,
    })
}

/// A call that the gateway itself stopped: what is recorded, and what the agent is told.
pub(super) struct Refusal {
    pub category: Category,
    pub cause: Option<Cause>,
    pub failure: Failure,
    /// If the start was recorded before the call was stopped.
    pub started_sequence: Option<u64>,
}

impl Refusal {
    pub(super) fn new(category: Category, message: impl ToString) -> Refusal {
        Refusal { category, cause: None, failure: Failure::new(category, message), started_sequence: None }
    }

    pub(super) fn because(self, cause: Cause) -> Refusal {
        Refusal { cause: Some(cause), ..self }
    }

    pub(super) fn saying(mut self, message: &str) -> Refusal {
        self.failure.message = message.into();
        self
    }

    pub(super) fn locked() -> Refusal {
        let message = "The vault is locked. Ask the user to run `countersign unlock`, then call again.";
        Refusal::new(Category::AuthorizationDenied, message).because(Cause::VaultLocked)
    }

    pub(super) fn cancelled() -> Refusal {
        Refusal::new(Category::AuthorizationDenied, "The call was cancelled, and did not run.")
            .because(Cause::Cancelled)
    }

    pub(super) fn pending() -> Refusal {
        let message = "Nobody has approved this yet, and it did not run. \
            Ask the user to look at `countersign approvals`, then call again.";
        let mut refusal = Refusal::new(Category::AuthorizationDenied, message);
        refusal.failure.error = APPROVAL_PENDING.into();
        refusal
    }

    /// A lookup did not give what the call needs. What became of the lookup is in its own record.
    pub(super) fn unmet(failure: Failure) -> Refusal {
        Refusal {
            category: Category::AuthorizationDenied,
            cause: Some(Cause::RequirementUnmet),
            failure,
            started_sequence: None,
        }
    }

    /// The agent's client would not bear a further delay.
    pub(super) fn has_waited(&self) -> bool {
        self.failure.error == APPROVAL_PENDING || self.started_sequence.is_some()
    }

    pub(super) fn outcome(&self) -> Outcome {
        Outcome { cause: self.cause.map(Into::into), ..outcome(self.category) }
    }
}
