//! Finds the authority for a call, or waits for a person to give it.

use std::time::Duration;

use countersign_contract::{Contract, Lookup, Values};
use countersign_ipc::restrictions::Demand;
use countersign_record::schema::{Action, Assurance, Category, Cause, Decision, Effect, Mode};

use super::{Call, failure::Refusal};
use crate::{
    approval::{APPROVAL_WAIT, Question},
    vault::Covered,
};

/// Who decides a call when no rule asks for more.
#[derive(Clone, Copy)]
pub(super) enum Approver {
    Nobody,
    User(Mode),
    SecondPerson,
}

impl Call<'_> {
    /// The approver sees `self.action`, which must describe the contract's own request.
    pub(super) async fn authorize(&mut self, contract: &Contract, values: &Values) -> Result<(), Refusal> {
        let lookup = |lookup: &Lookup| Action {
            name: lookup.action.clone(),
            effect: Effect::Read.into(),
            operation: lookup.step.operation().into(),
            credential: Some(lookup.step.credential().into()),
            destination: self.credential(&lookup.step).ok().map(|credential| credential.host().into()),
            ..self.action.clone()
        };
        let lookups: Vec<_> = contract.lookups.iter().map(lookup).collect();
        self.judge(&lookups)?;
        let approver = if contract.needs_second_person {
            Approver::SecondPerson
        } else {
            Approver::User(contract.approval)
        };
        self.ask(approver, Covered::of(contract), values).await
    }

    /// Asks the stricter of `usual` and whomever the call's judgement demands, until a block applies.
    pub(super) async fn ask(
        &mut self,
        usual: Approver,
        covers: Covered,
        values: &Values,
    ) -> Result<(), Refusal> {
        let (runner, actor, demand) = (self.runner, self.session.actor(), self.judgement.demand.clone());
        let credentials = covers.credentials.clone();
        let asking = async {
            match (usual, &demand) {
                (Approver::SecondPerson, _) | (_, Some(Demand::SecondPerson(_))) => {
                    self.ask_second_person(covers.scope(), values).await
                }
                (_, Some(_)) => self.ask_user(Mode::Call, covers, values).await,
                (Approver::User(mode), None) => self.ask_user(mode, covers, values).await,
                (Approver::Nobody, None) => Ok(()),
            }
        };
        let answer = tokio::select! {
            biased;
            stop = runner.orders.blocks.until_stopped(&actor, &credentials) => Err(stop),
            answer = asking => Ok(answer),
        };
        match (answer, &demand) {
            (Err(stop), _) => Err(self.stopped(stop)),
            (Ok(Err(refusal)), Some(demand)) if self.action.assurance() != Assurance::Reported => {
                runner.stopped.of(&self.session.account).note(runner.clock.now(), &self.action.name, demand);
                Err(Refusal { failure: refusal.failure.after(&demand.to_string()), ..refusal })
            }
            (Ok(answer), _) => answer.map(|()| self.met = demand),
        }
    }

    async fn ask_user(&mut self, mode: Mode, covers: Covered, values: &Values) -> Result<(), Refusal> {
        let Call { runner, session, invocation, .. } = *self;
        if runner.is_job() && !session.account.approvals.is_granted(session, mode, &covers) {
            tracing::warn!(
                program = session.facts.program,
                action = self.action.name,
                "refused: no --allow covers this call, and a job has nobody to ask"
            );
            let message = "This job has no approval for this call, and nobody to ask. Do not try again.";
            return Err(denied(message).because(Cause::NoApprover));
        }
        if !session.account.has_vault() {
            return Err(denied("Nobody can approve it here. Ask the user to run `countersign approvals`.")
                .because(Cause::NoApprover));
        }
        let deadline = runner.clock.deadline(self.approval_wait());
        let answer = session.account.approvals.ask(Question {
            session: &session.caller,
            mode,
            covers,
            action: &self.action,
            values,
        });
        let mut answer =
            answer.ok_or_else(|| denied("Too many calls wait for approval; let them be decided first."))?;
        self.authority = answer.borrow_and_update().clone();
        if self.authority.decision() == Decision::Pending {
            tokio::select! {
                biased;
                () = invocation.cancelled.cancelled() => return Err(Refusal::cancelled()),
                () = invocation.hung_up.cancelled() => return Err(Refusal::cancelled()),
                () = session.ended.cancelled() => return Err(Refusal::cancelled()),
                () = runner.clock.sleep_until(deadline) => return Err(Refusal::pending()),
                _ = answer.changed() => self.authority = answer.borrow().clone(),
            }
        }
        match self.authority.decision() {
            Decision::Approved => Ok(()),
            Decision::Pending => Err(Refusal::pending()),
            _ => Err(denied("The user denied this. Do not try again unless they ask you to.")),
        }
    }

    /// A client gives up on a hook after a minute, and then lets the call run.
    pub(super) fn approval_wait(&self) -> Duration {
        let is_reported = self.action.assurance() == Assurance::Reported;
        if is_reported { self.runner.approval_wait.min(APPROVAL_WAIT) } else { self.runner.approval_wait }
    }

    /// Passed before every request that leaves, so that whatever takes authority away also stops a retry.
    pub(super) fn confirm_authority(&mut self) -> Result<(), Refusal> {
        self.judge_again()?;
        if self.session.account.approvals.upholds(&self.authority) {
            return Ok(());
        }
        self.authority.set_decision(Decision::Revoked);
        Err(denied("The approval ended before this call was done; calling again asks for a new one."))
    }
}

pub(super) fn denied(message: &str) -> Refusal {
    Refusal::new(Category::AuthorizationDenied, message)
}
