//! A step's attempts. Each is recorded before it leaves and when it ends, under its call's one id.

use std::time::Duration;

use countersign_clock::pace::Backoff;
use countersign_contract::{Contract, Prepared, SecretMatcher, Step};
use countersign_record::schema::{ActionStarted, Category, Cause, Effect, Outcome};
use serde_json::Value;

use super::{Call, Failure, Refusal, Trace};
use crate::{
    capture::Attempt,
    channel::{Exchange, Message, leaves_write_in_doubt, outcome, ssh},
    vault::Credential,
};

/// How long a request that has left may go on once the gateway is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);
const RETRY_PAUSES: Backoff = Backoff::doubling(Duration::from_millis(100), Duration::MAX);

/// An agent's client gives up on a call that takes much longer, so the agent is told to wait instead.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

/// A success, as its reader gets it before it is recorded.
pub(super) struct Answer<'a> {
    pub body: Option<&'a Value>,
    pub secret: &'a SecretMatcher,
    pub outcome: &'a mut Outcome,
}

impl Call<'_> {
    /// The outer error is a refusal that is yet to be recorded.
    pub(super) async fn carry_out<T>(
        &mut self,
        contract: &Contract,
        step: &Step,
        prepared: &Prepared<'_>,
        hidden: &SecretMatcher,
        mut read: impl FnMut(Answer) -> T,
    ) -> Result<Result<T, Failure>, Refusal> {
        self.action.request_bytes = prepared.size();
        loop {
            let credential = self.recheck(contract, step)?;
            let sequence = self.start(step).await?;
            let Exchange { mut outcome, body, response, host_key, error, retry_after } =
                self.exchange(prepared, &credential).await;
            // Some services change things in answer to a GET.
            outcome.uncertain |= self.action.effect() != Effect::Read
                && outcome.status_code.is_some_and(leaves_write_in_doubt);
            self.action.ssh_host_key = host_key;
            outcome.destination_request_id.take_if(|id| hidden.is_in(id));
            let result = (outcome.category() == Category::Completed).then(|| {
                read(Answer { body: body.as_ref(), secret: &credential.matcher(), outcome: &mut outcome })
            });
            self.finish(outcome.clone(), Some(sequence)).await;
            let attempt = || Attempt {
                call: self.id,
                action: &self.action.name,
                number: self.action.attempt,
                outcome: &outcome,
                request: Message::of_request(prepared),
                response: &response,
                credential: credential.matcher(),
            };
            self.runner.captures.keep(&self.session.account.name, &contract.name, attempt).await;
            self.is_in_doubt |= outcome.uncertain;
            if self.action.attempt == self.action.max_attempts
                || !is_worth_retrying(&outcome)
                || retry_after > Some(LONGEST_RETRY_AFTER)
            {
                return Ok(result
                    .ok_or_else(|| Failure::of(&outcome, step, error.as_deref()).with_wait(retry_after)));
            }
            let usual_pause = RETRY_PAUSES.pause(self.action.attempt - 1);
            let pause = self.runner.clock.sleep(usual_pause.max(retry_after.unwrap_or_default()));
            self.session
                .ended
                .run_until_cancelled(self.invocation.cancelled.run_until_cancelled(pause))
                .await;
            self.action.ssh_host_key = None;
            self.action.correlation_id = None;
            self.action.retries = Some(self.action.attempt);
            self.action.attempt += 1;
        }
    }

    async fn start(&mut self, step: &Step) -> Result<u64, Refusal> {
        // A command is sent nothing but its arguments.
        self.action.correlation_id = (!step.is_ssh()).then(|| self.id.to_vec());
        self.record_start().await
    }

    pub(super) async fn record_start(&mut self) -> Result<u64, Refusal> {
        let started = ActionStarted {
            actor: Some(self.actor.clone()),
            authority: Some(self.recorded_authority()),
            action: Some(self.action.clone()),
            checkpoint: None,
        };
        let sequence = self.runner.recorder.journal.start_action(started).await.map_err(|error| {
            Refusal::new(
                Category::LocalFailure,
                format!("The action could not be recorded, so it did not run: {error}"),
            )
        })?;
        if self.runner.is_job() && self.action.effect() != Effect::Read {
            let waited = self.await_server(sequence).await;
            waited.map_err(|refusal| Refusal { started_sequence: Some(sequence), ..refusal })?;
        }
        Ok(sequence)
    }

    /// A runner's disk is no place to keep the only record of a write.
    async fn await_server(&mut self, sequence: u64) -> Result<(), Refusal> {
        let Call { runner, session, invocation, .. } = *self;
        let delivery = tokio::select! {
            biased;
            () = invocation.cancelled.cancelled() => return Err(Refusal::cancelled()),
            () = session.ended.cancelled() => return Err(Refusal::cancelled()),
            delivery = runner.deliver_if_job(sequence) => delivery,
        };
        delivery.map_err(|why| {
            tracing::warn!(
                action = self.action.name,
                "refused, since the server has not got its record: {why}"
            );
            let message =
                "The audit server did not acknowledge this action, so it did not run. Try again later.";
            Refusal::new(Category::LocalFailure, message).because(Cause::Unacknowledged)
        })?;
        // A block may have come with the connection.
        self.confirm_authority()
    }

    /// A request that has left is seen through even if cancelled, so that the record has its result.
    async fn exchange(&self, prepared: &Prepared<'_>, credential: &Credential) -> Exchange {
        if self.invocation.cancelled.is_cancelled() {
            return Outcome { cause: Some(Cause::Cancelled.into()), ..outcome(Category::Interrupted) }.into();
        }
        let runner = self.runner;
        let clock = &self.runner.clock;
        let stopped = async {
            runner.recorder.stopping.cancelled().await;
            clock.sleep(STOP_GRACE).await;
        };
        let began = clock.uptime();
        let trace = self.trace.of_attempt(&self.action);
        let mut exchange = tokio::select! {
            exchange = self.send(prepared, credential, &trace) => exchange,
            () = stopped => Outcome { uncertain: true, ..outcome(Category::Interrupted) }.into(),
        };
        let took = clock.uptime().saturating_sub(began);
        exchange.outcome.duration_ms = took.as_millis().try_into().unwrap_or(u32::MAX);
        trace.note_answer(&exchange.outcome);
        exchange
    }

    async fn send(&self, prepared: &Prepared<'_>, credential: &Credential, trace: &Trace) -> Exchange {
        match prepared {
            Prepared::Http(template, request) => {
                self.runner.http.send(template, request, credential, self.id, trace.header()).await
            }
            Prepared::Ssh(template, command_line) => {
                ssh::run(credential, command_line, template.timeout).await
            }
        }
    }
}

/// What the gateway itself stopped, such as a changed host key, would be stopped again.
fn is_worth_retrying(outcome: &Outcome) -> bool {
    let is_unanswered = matches!(outcome.category(), Category::DestinationTimeout | Category::NetworkFailure);
    is_unanswered && matches!(outcome.cause(), Cause::Unspecified | Cause::SignInFailed)
        || matches!(outcome.status_code, Some(429 | 502..=504))
}
