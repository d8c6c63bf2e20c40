//! The authority and the record of a call that a wrapped server carries out.

use std::{sync::Arc, time::Duration};

use countersign_ipc::wrap::WrapRequest;
use countersign_record::schema::{Action, Category, Cause, Mode, Outcome};

use super::{Call, Failure, Invocation, Refusal, Runner, authorize::Approver};
use crate::{account::SecretUnavailable, session::Session, vault::Covered};

/// A step that fails has recorded the refusal.
pub(crate) struct ObservedCall<'a> {
    call: Call<'a>,
    terms: &'a WrapRequest,
    started_sequence: Option<u64>,
    began: Duration,
}

impl<'a> ObservedCall<'a> {
    /// The invocation's arguments are those that an approver sees.
    pub(crate) fn new(
        runner: &'a Runner,
        session: &'a Arc<Session>,
        invocation: &'a Invocation,
        terms: &'a WrapRequest,
        action: Action,
    ) -> ObservedCall<'a> {
        runner.recent.of(&session.account).note(&action.name, &runner.clock);
        let call = Call::new(runner, session, invocation, action);
        ObservedCall { call, terms, started_sequence: None, began: Duration::ZERO }
    }

    /// `approval` is absent if nobody need be asked, and lacks a mode if only a rule asks.
    pub(crate) async fn authorize(
        &mut self,
        approval: Option<(Option<Mode>, Covered)>,
    ) -> Result<(), Failure> {
        match self.ask(approval).await {
            Ok(()) => Ok(()),
            Err(refusal) => Err(self.call.refuse(refusal).await),
        }
    }

    /// Once this succeeds, the call may leave, and must be finished.
    pub(crate) async fn start(&mut self) -> Result<(), Failure> {
        let started = async {
            self.check()?;
            self.call.confirm_authority()?;
            self.call.record_start().await
        };
        match started.await {
            Ok(sequence) => self.started_sequence = Some(sequence),
            Err(refusal) => return Err(self.call.refuse(refusal).await),
        }
        self.began = self.call.runner.clock.uptime();
        Ok(())
    }

    pub(crate) async fn finish(self, outcome: Outcome) {
        let took = self.call.runner.clock.uptime().saturating_sub(self.began);
        let duration_ms = took.as_millis().try_into().unwrap_or(u32::MAX);
        self.call.finish(Outcome { duration_ms, ..outcome }, self.started_sequence).await;
    }

    async fn ask(&mut self, approval: Option<(Option<Mode>, Covered)>) -> Result<(), Refusal> {
        let invocation = self.call.invocation;
        let values =
            invocation.arguments.as_ref().map_err(|why| Refusal::new(Category::InvalidRequest, why))?;
        self.call.judge([])?;
        self.check()?;
        let Some((mode, covers)) = approval else { return Ok(()) };
        self.call.ask(mode.map_or(Approver::Nobody, Approver::User), covers, values).await
    }

    /// Passed twice: while a call waits, its agent may go, or a block come, or the vault be locked.
    fn check(&mut self) -> Result<(), Refusal> {
        let Call { runner, session, invocation, .. } = self.call;
        if invocation.cancelled.is_cancelled() || !session.is_live() {
            return Err(Refusal::cancelled());
        }
        if let Some(stop) = runner.orders.blocks.stop_for(&session.actor(), &self.terms.credentials) {
            return Err(self.call.stopped(stop));
        }
        session.account.server_secrets(self.terms).map(drop).map_err(|unavailable| match unavailable {
            SecretUnavailable::Locked => Refusal::locked(),
            SecretUnavailable::Missing(_) => {
                Refusal::new(Category::LocalFailure, format!("Tell the user that {unavailable}."))
                    .because(Cause::CredentialMissing)
            }
        })
    }
}
