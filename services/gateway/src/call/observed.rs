//! The authority and the record of a call that the gateway relays: to a wrapped server, or as the broker.

use std::{sync::Arc, time::Duration};

use countersign_ipc::{broker::Binding, wrap::WrapRequest};
use countersign_record::{
    Id,
    schema::{Action, Actor, Assurance, Category, Cause, Channel, Mode, Outcome},
};

use super::{Call, Failure, Invocation, Refusal, Runner, authorize::Approver};
use crate::{
    account::SecretUnavailable,
    session::Session,
    vault::{Covered, Credential},
};

/// A step that fails has recorded the refusal.
pub(crate) struct ObservedCall<'a> {
    call: Call<'a>,
    secrets: Secrets<'a>,
    started_sequence: Option<u64>,
    began: Duration,
}

#[derive(Clone, Copy)]
enum Secrets<'a> {
    OfServer(&'a WrapRequest),
    Brokered(Brokered<'a>),
}

/// One use of a brokered credential.
#[derive(Clone, Copy)]
pub(crate) struct Brokered<'a> {
    pub binding: &'a Binding,
    pub issues_credentials: bool,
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
        ObservedCall {
            call,
            secrets: Secrets::OfServer(terms),
            started_sequence: None,
            began: Duration::ZERO,
        }
    }

    /// Authorizes and starts a call of the broker, and gives the credential for it. It must then be finished.
    pub(crate) async fn start_brokered(
        runner: &'a Runner,
        session: &'a Arc<Session>,
        invocation: &'a Invocation,
        brokered: Brokered<'a>,
        actor: Actor,
        action: Action,
    ) -> Result<(ObservedCall<'a>, Credential), Failure> {
        let Binding { name, url, .. } = brokered.binding;
        let covers = Covered::brokered(brokered.binding, action.effect());
        let action = Action {
            attempt: 1,
            max_attempts: 1,
            name: invocation.tool.clone(),
            assurance: Assurance::Observed.into(),
            // A host below it, such as a bucket's, is the agent's text.
            destination: url.host_str().map(Into::into),
            port: url.port_or_known_default().map(Into::into),
            credential: Some(name.clone()),
            ..action
        };
        let call = Call { actor, ..Call::new(runner, session, invocation, action) };
        let mut call = ObservedCall {
            call,
            secrets: Secrets::Brokered(brokered),
            started_sequence: None,
            began: Duration::ZERO,
        };
        call.authorize(Some((Some(Mode::Session), covers))).await?;
        if call.call.action.channel() != Channel::Ssh {
            call.call.action.correlation_id = Some(call.id().to_vec());
        }
        call.start().await?;
        match call.credential(brokered) {
            Ok(credential) => Ok((call, credential)),
            Err(refusal) => {
                Err(call.call.refuse(Refusal { started_sequence: call.started_sequence, ..refusal }).await)
            }
        }
    }

    pub(crate) fn id(&self) -> Id {
        self.call.id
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
        let duration_ms = took.as_millis().min(i32::MAX.unsigned_abs().into()) as u32;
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
        let terms = match self.secrets {
            Secrets::OfServer(terms) => terms,
            Secrets::Brokered(brokered) => return self.credential(brokered).map(drop),
        };
        if let Some(stop) = runner.orders.blocks.stop_for(&session.actor(), &terms.credentials) {
            return Err(self.call.stopped(stop));
        }
        session.account.server_secrets(terms).map(drop).map_err(|unavailable| match unavailable {
            SecretUnavailable::Locked => Refusal::locked(),
            SecretUnavailable::Missing(_) => {
                Refusal::new(Category::LocalFailure, format!("Tell the user that {unavailable}."))
                    .because(Cause::CredentialMissing)
            }
        })
    }

    /// As the vault has it now, which must be as the call was judged and approved.
    fn credential(&self, Brokered { binding, issues_credentials }: Brokered) -> Result<Credential, Refusal> {
        let unlocked = self.call.session.account.unlocked();
        let stored = unlocked.credentials.as_ref().ok_or_else(Refusal::locked)?.get(&binding.name);
        let credential =
            stored.filter(|it| it.binding(&binding.name).as_ref() == Some(binding)).ok_or_else(|| {
                Refusal::new(
                    Category::LocalFailure,
                    "The credential was changed or removed meanwhile; try again.",
                )
                .because(Cause::CredentialMissing)
            })?;
        if issues_credentials && !credential.terms().is_some_and(|terms| terms.allows_new_credentials) {
            let message = "This request would hand out a new credential, so it was not sent. Tell the user, who can \
                store this one again with --allow-new-credentials; do not try another way.";
            return Err(Refusal::new(Category::AuthorizationDenied, message).because(Cause::NewCredentials));
        }
        Ok(credential.clone())
    }
}
