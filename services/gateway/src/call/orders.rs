//! Holds a call to what is decided on the server: blocks, rules, published contracts, and a second person's verdict.

use countersign_contract::{Contract, Values};
use countersign_ipc::restrictions::{Demand, Judgement, Stop};
use countersign_record::schema::{Action, Assurance, Authority, Cause, Decision, Scope};
use serde_json::json;

use super::{Call, Refusal, authorize::denied};
use crate::orders::Question;

impl Call<'_> {
    /// Judges the requests that the call will make, and notes the strictest judgement.
    pub(super) fn judge<'r>(&mut self, others: impl IntoIterator<Item = &'r Action>) -> Result<(), Refusal> {
        let judge = |action: &Action| self.runner.orders.blocks.judge(&self.actor, action);
        let stricter = |one: Judgement, other: Judgement| if other.demand > one.demand { other } else { one };
        self.judgement = others.into_iter().map(judge).fold(judge(&self.action), stricter);
        match self.judgement.demand.clone() {
            Some(Demand::Stop(stop)) => Err(self.stopped(stop)),
            _ => Ok(()),
        }
    }

    /// A block or a rule may have come since the call was authorized.
    pub(super) fn judge_again(&mut self) -> Result<(), Refusal> {
        self.judge([])?;
        match (&self.judgement.demand, &self.met) {
            (None, _) | (Some(Demand::Ask(_)), Some(_)) | (_, Some(Demand::SecondPerson(_))) => Ok(()),
            (Some(demand), _) => {
                self.authority.set_decision(Decision::Revoked);
                Err(denied(&format!("{demand} That rule came while the call waited; call again.")))
            }
        }
    }

    pub(super) fn check_publication(&self, contract: &Contract) -> Result<(), Refusal> {
        let objection = self.runner.orders.blocks.current().and_then(|list| list.objection_to(contract));
        let refusal = |why| {
            denied(&format!("This tool cannot be used: {why}. Tell the user.")).because(Cause::NotAsPublished)
        };
        objection.map(refusal).map_or(Ok(()), Err)
    }

    pub(super) fn recorded_authority(&self) -> Authority {
        Authority {
            rules_version: self.judgement.rules_version,
            rules: self.judgement.rules.clone(),
            ..self.authority.clone()
        }
    }

    pub(super) async fn ask_second_person(&mut self, scope: Scope, values: &Values) -> Result<(), Refusal> {
        let Call { runner, session, invocation, .. } = *self;
        let deadline = runner.clock.deadline(self.approval_wait());
        let question = Question {
            actor: session.actor(),
            session_ended: &session.ended,
            action: &self.action,
            scope,
            values: json!(values).to_string(),
        };
        let mut ticket = runner.orders.approval_requests.ask(question).map_err(denied)?;
        (self.id, self.action.call_id) = (ticket.call, ticket.call.to_vec());
        self.authority = ticket.answer.borrow_and_update().clone();
        if self.authority.decision() == Decision::Pending {
            tokio::select! {
                biased;
                () = invocation.cancelled.cancelled() => return Err(Refusal::cancelled()),
                () = invocation.hung_up.cancelled() => return Err(Refusal::cancelled()),
                () = session.ended.cancelled() => return Err(Refusal::cancelled()),
                _ = ticket.answer.changed() => self.authority = ticket.answer.borrow().clone(),
                () = runner.clock.sleep_until(deadline) => {}
            }
        }
        match self.authority.decision() {
            Decision::Approved => Ok(()),
            Decision::Pending => Err(Refusal::pending().saying(match ticket.set_aside() {
                true => {
                    "This needs a second person's approval, on the server, and has not run. \
                     Tell the user, then call again with the same input within 15 minutes."
                }
                false => {
                    "This needs a second person's approval, and has not run: the gateway cannot reach the server. \
                     Tell the user, then call again with the same input."
                }
            })),
            _ => Err(denied("The second person denied this. Do not try again unless the user asks you to.")),
        }
    }

    pub(super) fn stopped(&mut self, stop: Stop) -> Refusal {
        let (refusal, is_rule) = (denied(&stop.to_string()), matches!(stop, Stop::Rule(_)));
        self.authority.set_decision(if is_rule { Decision::Denied } else { Decision::Blocked });
        self.authority.approver = None;
        if self.action.assurance() != Assurance::Reported {
            self.runner.stopped.of(&self.session.account).note(
                self.runner.clock.now(),
                &self.action.name,
                &Demand::Stop(stop),
            );
        }
        if is_rule { refusal.because(Cause::Rule) } else { refusal }
    }
}
