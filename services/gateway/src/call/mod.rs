//! One call, from an agent's arguments to its result: validate, authorize, look up, record the start, act,
//! record the finish.

mod admit;
mod attempt;
mod authorize;
mod failure;
mod lookup;
mod observed;
mod orders;
mod pace;
mod recent;
mod reported;
mod runner;
mod stopped;
mod trace;

use std::sync::Arc;

use attempt::Answer;
use countersign_contract::{Contract, LEFT_OUT, OutputFilter, Reference, Step};
use countersign_ipc::restrictions::{Demand, Judgement};
use countersign_record::{
    Id,
    schema::{
        Action, ActionFinished, Actor, Assurance, Authority, Category, Cause, Channel, Decision, Effect,
        Mode, Outcome, event::Kind,
    },
};
use failure::Refusal;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use trace::Trace;

use crate::{session::Session, vault::Credential};

pub(crate) use failure::Failure;
pub(crate) use observed::{Brokered, ObservedCall};
pub(crate) use pace::RefusalPace;
pub(crate) use recent::RecentCalls;
pub(crate) use reported::{Asked, ask_about_reported};
pub(crate) use runner::Runner;
pub(crate) use stopped::StoppedCalls;

/// A call as the agent made it.
pub(crate) struct Invocation {
    pub tool: String,
    /// Or why they could not be read.
    pub arguments: Result<Map<String, Value>, &'static str>,
    pub traceparent: Option<String>,
    /// The agent took the call back.
    pub cancelled: CancellationToken,
    /// The agent will send no more. What needs no approval still runs.
    pub hung_up: CancellationToken,
}

/// A call, and what its record would say so far.
struct Call<'a> {
    runner: &'a Runner,
    session: &'a Arc<Session>,
    invocation: &'a Invocation,
    id: Id,
    actor: Actor,
    action: Action,
    authority: Authority,
    /// What the rules last said of it.
    judgement: Judgement,
    /// The demand of a rule that a person has met.
    met: Option<Demand>,
    /// Some attempt may have taken effect.
    is_in_doubt: bool,
    trace: Trace,
}

/// Whatever comes of it, the call is in the record.
pub(crate) async fn perform(
    runner: &Runner,
    session: &Arc<Session>,
    invocation: &Invocation,
) -> Result<Value, Failure> {
    runner.recent.of(&session.account).note(&invocation.tool, &runner.clock);
    let mut call = Call::new(runner, session, invocation, unknown_tool(Id::default()));
    let result = match call.run().await {
        Ok(result) => result,
        Err(refusal) => Err(call.refuse(refusal).await),
    };
    result.map_err(|failure| failure.doubted_if(call.is_in_doubt))
}

impl<'a> Call<'a> {
    fn new(
        runner: &'a Runner,
        session: &'a Arc<Session>,
        invocation: &'a Invocation,
        action: Action,
    ) -> Call<'a> {
        let id = Id::random();
        Call {
            runner,
            session,
            invocation,
            id,
            actor: session.actor(),
            action: Action { call_id: id.to_vec(), ..action },
            authority: Authority {
                mode: Mode::None.into(),
                decision: Decision::NotAsked.into(),
                ..Authority::default()
            },
            judgement: Judgement::default(),
            met: None,
            is_in_doubt: false,
            trace: Trace::of_call(invocation.traceparent.as_deref()),
        }
    }
    /// The outer error is a refusal that is yet to be recorded.
    async fn run(&mut self) -> Result<Result<Value, Failure>, Refusal> {
        let contract = self.contract()?;
        self.describe(&contract);
        let credential = self.aim(&contract.step);
        self.check_publication(&contract)?;
        let mut admitted = self.admit(&contract)?;
        credential?;
        for lookup in &contract.lookups {
            self.credential(&lookup.step)?;
        }
        self.authorize(&contract, &admitted.shown).await?;
        self.check_handles(&admitted)?;
        for lookup in &contract.lookups {
            self.look_up(&contract, lookup, &mut admitted).await?;
        }

        let prepared = lookup::prepare(&contract.step, &admitted)?;
        let hidden = admitted.hidden();
        let origin = admitted.origin(&contract);
        let Call { runner, session, .. } = *self;
        let project = |Answer { body, secret, outcome }: Answer| {
            let issue = &mut |terms: &Reference, value: &Value| {
                session.handles.issue(terms, value, &origin, &runner.clock)
            };
            let mut projection =
                contract.outputs.project(body, OutputFilter { secret, hidden: &hidden, issue });
            outcome.fields = projection.recorded;
            if !projection.left_out.is_empty() {
                projection.values.insert(LEFT_OUT.into(), projection.left_out.into());
            }
            Value::Object(projection.values)
        };
        self.carry_out(&contract, &contract.step, &prepared, &hidden, project).await
    }

    fn contract(&self) -> Result<Arc<Contract>, Refusal> {
        let unlocked = self.session.account.unlocked();
        unlocked.contracts.get(&self.invocation.tool).cloned().ok_or_else(|| match unlocked.credentials {
            None => Refusal::locked(),
            Some(_) => Refusal::new(Category::InvalidRequest, "There is no such tool; list the tools again.")
                .because(Cause::UnknownTool),
        })
    }

    fn describe(&mut self, contract: &Contract) {
        self.authority.set_mode(contract.approval);
        self.action = Action {
            name: contract.name.clone(),
            summary: contract.summary.clone(),
            contract_digest: Some(contract.digest.into()),
            effect: contract.effect.into(),
            ..unknown_tool(self.id)
        };
    }

    /// Notes what `step` does and where its credential leads.
    fn aim(&mut self, step: &Step) -> Result<Credential, Refusal> {
        let credential = self.credential(step);
        let action = &mut self.action;
        let found = credential.as_ref().ok();
        action.max_attempts = step.max_attempts();
        action.operation = step.operation().into();
        action.credential = Some(step.credential().into());
        action.destination = found.map(|credential| credential.host().into());
        action.port = found.map(|credential| credential.port().into());
        action.remote_account = found.and_then(Credential::remote_account);
        let usual = if step.is_ssh() { Channel::Ssh } else { Channel::Https };
        action.set_channel(found.map_or(usual, Credential::channel));
        credential
    }

    /// As the vault has it now.
    fn credential(&self, step: &Step) -> Result<Credential, Refusal> {
        let unlocked = self.session.account.unlocked();
        let name = step.credential();
        let stored = unlocked.credentials.as_ref().ok_or_else(Refusal::locked)?.get(name);
        stored.filter(|credential| (credential.channel() == Channel::Ssh) == step.is_ssh()).cloned().ok_or_else(|| {
            let kind = if step.is_ssh() { "SSH" } else { "HTTP" };
            let message = format!(
                "This tool's {kind} credential is missing. Ask the user to run `countersign credential add {name}`."
            );
            Refusal::new(Category::LocalFailure, message).because(Cause::CredentialMissing)
        })
    }

    /// While the call waited, its agent may have gone, or the vault been locked or changed.
    fn recheck(&mut self, contract: &Contract, step: &Step) -> Result<Credential, Refusal> {
        if self.invocation.cancelled.is_cancelled() || !self.session.is_live() {
            return Err(Refusal::cancelled());
        }
        self.confirm_authority()?;
        self.check_publication(contract)?;
        let credential = self.credential(step)?;
        let approved = &self.action;
        let is_same_destination = approved.destination() == credential.host()
            && approved.port() == u32::from(credential.port())
            && approved.channel() == credential.channel()
            && approved.remote_account == credential.remote_account();
        if !is_same_destination || self.contract()?.digest != contract.digest {
            return Err(Refusal::new(
                Category::AuthorizationDenied,
                "The tool changed while the call waited; call again.",
            ));
        }
        Ok(credential)
    }

    async fn refuse(&self, refusal: Refusal) -> Failure {
        let Call { runner, session, .. } = *self;
        if !refusal.has_waited() {
            let pace = runner.refusals.of(&session.account);
            let turn = pace.turn(&session.refusal_turn, &runner.clock);
            session.ended.run_until_cancelled(turn).await;
        }
        self.finish(refusal.outcome(), refusal.started_sequence).await;
        refusal.failure
    }

    async fn finish(&self, outcome: Outcome, started_sequence: Option<u64>) {
        tracing::debug!(call = %self.id, action = self.action.name, category = ?outcome.category(), "finished");
        self.trace.note_result(&self.action, self.id.to_string(), &outcome);
        let finished = ActionFinished {
            started_at_ms: None,
            actor: Some(self.actor.clone()),
            authority: Some(self.recorded_authority()),
            action: Some(self.action.clone()),
            result: Some(outcome),
            started_sequence,
        };
        self.runner.recorder.record(Kind::ActionFinished(finished)).await;
    }
}

/// The name that the agent asked for is text of its own choosing, so it is not recorded.
fn unknown_tool(call: Id) -> Action {
    Action {
        call_id: call.to_vec(),
        attempt: 1,
        max_attempts: 1,
        name: "unknown_tool".into(),
        summary: "call an unknown tool".into(),
        effect: Effect::Read.into(),
        assurance: Assurance::Enforced.into(),
        channel: Channel::Https.into(),
        operation: "tools/call".into(),
        ..Action::default()
    }
}
