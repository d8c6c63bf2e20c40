//! The tool calls of one line: describe, authorize, record the start, relay, record the outcome.

use std::{collections::HashSet, pin::pin, sync::Arc, task::Poll};

use countersign_ipc::restrictions::Demand;
use countersign_ipc::wrap::{Asking, Target, WrapRequest};
use countersign_record::{
    Word,
    grammar::{NAME, PHRASE, RESOURCE},
    limits::ACCEPTED_FIELDS,
    schema::{Action, Assurance, Category, Cause, Channel, Effect, Mode, Outcome},
};
use futures::{future::join_all, poll};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Tool,
    message::{self, Line, Message},
    relay::{INTERNAL_ERROR, Relay, ToServer},
    requests::OpenCall,
    results::Told,
};
use crate::{
    call::{Failure, Invocation, ObservedCall},
    channel::outcome,
    session::Session,
    vault::Covered,
};

pub(super) const AMBIGUOUS: &str = "The message repeats a member, or spells one in another letter case.";
pub(super) const NO_ID: &str = "A request needs an `id` that is a string or an integer.";
const UNLISTED: &str = "unlisted_tool";
/// Of the arguments that an approver is shown.
const MAX_SHOWN_BYTES: usize = 1 << 20;

struct Call {
    /// Its place in the line.
    index: usize,
    session: Arc<Session>,
    action: Action,
    approval: Option<(Option<Mode>, Covered)>,
    invocation: Invocation,
}

/// Returns once the line has left, was refused, or waits for a person, so that calls keep their order.
pub(super) async fn pass_on(relay: &Arc<Relay>, line: Line, server: &ToServer) {
    let mut calls = Vec::new();
    let mut open = Vec::new();
    let mut is_relayed: Vec<_> = line.members.iter().map(|message| !message.is(message::CALL)).collect();
    for (index, message) in line.members.iter().enumerate().filter(|(_, message)| message.is(message::CALL)) {
        match relay.session(message).await {
            Ok(session) => {
                let tool = relay.tool(message, server).await;
                let (call, place) = relay.describe(index, message, session, tool.as_deref());
                calls.push(call);
                open.push(place);
            }
            Err(error) => {
                relay
                    .tell_agent(message::error(message.id.as_ref(), INTERNAL_ERROR, &error.to_string()))
                    .await
            }
        }
    }
    let (turn, turn_is_over) = oneshot::channel::<()>();
    let tasks = &relay.runner.recorder.tasks;
    let relay = relay.clone();
    let server = server.clone();
    // A task of the gateway's own, so that each call is recorded to its end whatever the connection does.
    tasks.spawn(async move {
        let mut turn = Some(turn);
        let mut authorized = Vec::new();
        let mut started = Vec::new();
        for (call, place) in calls.iter().zip(open) {
            let mut observed = ObservedCall::new(
                &relay.runner,
                &call.session,
                &call.invocation,
                &relay.terms,
                call.action.clone(),
            );
            match releasing_if_asking(observed.authorize(call.approval.clone()), call, &mut turn).await {
                Ok(()) => authorized.push((call, observed, place)),
                Err(failure) => relay.refuse(&line.members[call.index], call, place, failure).await,
            }
        }
        for (call, mut observed, place) in authorized {
            match observed.start().await {
                Ok(()) => {
                    is_relayed[call.index] = true;
                    started.push((call, observed, place.as_ref().map(OpenCall::outcome), place));
                }
                Err(failure) => relay.refuse(&line.members[call.index], call, place, failure).await,
            }
        }
        let members =
            line.members.into_iter().zip(is_relayed).filter_map(|(message, is)| is.then_some(message));
        let line = Line { members: members.collect(), is_batch: line.is_batch };
        if !line.members.is_empty() {
            relay.closed.run_until_cancelled(server.send(line)).await;
        }
        drop((turn, server));
        let relay = &relay;
        join_all(started.into_iter().map(|(call, observed, answer, mut place)| async move {
            observed.finish(relay.await_outcome(call, answer, &mut place).await).await;
            drop(place);
        }))
        .await;
    });
    turn_is_over.await.ok();
}

/// Lets other lines pass while a person decides.
async fn releasing_if_asking<T>(
    authorizing: impl Future<Output = T>,
    call: &Call,
    turn: &mut Option<oneshot::Sender<()>>,
) -> T {
    let mut authorizing = pin!(authorizing);
    if let Poll::Ready(verdict) = poll!(&mut authorizing) {
        return verdict;
    }
    turn.take_if(|_| call.approval.is_some() && call.invocation.arguments.is_ok());
    authorizing.await
}

impl Relay {
    fn describe(
        &self,
        index: usize,
        message: &Message,
        session: Arc<Session>,
        tool: Option<&Tool>,
    ) -> (Call, Option<OpenCall>) {
        let action = self.action(message, tool);
        let demand = self.runner.orders.blocks.judge(&session.actor(), &action).demand;
        let mode = self.approval(tool);
        let is_asked = mode.is_some() || matches!(demand, Some(Demand::Ask(_) | Demand::SecondPerson(_)));
        let approval = is_asked.then(|| (mode, self.covered(&action, tool)));
        let cancelled = CancellationToken::new();
        let place = match &message.id {
            _ if message.is_ambiguous => Err(AMBIGUOUS),
            Some(id) => self.requests.open_call(id, cancelled.clone()),
            None => Err(NO_ID),
        };
        let arguments = match (&place, &approval) {
            (Err(fault), _) => Err(*fault),
            (_, Some(_)) => shown(message, tool),
            (_, None) => Ok(Map::new()),
        };
        let traceparent = message.params().object("_meta").get("traceparent");
        let invocation = Invocation {
            tool: action.name.clone(),
            arguments,
            traceparent,
            cancelled,
            hung_up: self.hung_up.clone(),
        };
        (Call { index, session, action, approval, invocation }, place.ok())
    }

    fn action(&self, message: &Message, tool: Option<&Tool>) -> Action {
        let params = message.params();
        let arguments = params.object("arguments");
        let given: HashSet<_> = arguments.names().collect();
        let declared =
            tool.iter().flat_map(|tool| &tool.fields).filter(|field| given.contains(field.as_str()));
        let name = tool.map_or(UNLISTED.into(), |tool| NAME.fit(&tool.name));
        let mut canonical =
            json!({ "action": params.get::<Value>("name"), "input": params.get::<Value>("arguments") });
        canonical.sort_all_objects();
        Action {
            summary: PHRASE.fit(&format!("call {}", if tool.is_some() { &name } else { "an unlisted tool" })),
            operation: format!("{} {}/{name}", message::CALL, self.terms.name),
            name,
            effect: tool.map_or(Effect::Destructive, |tool| tool.effect).into(),
            accepted_fields: declared.take(ACCEPTED_FIELDS).map(|field| NAME.fit(field)).collect(),
            request_bytes: message.text.len() as u64,
            request_digest: Some(self.runner.digest_key.request(canonical.to_string().as_bytes()).into()),
            ..common_action(&self.terms)
        }
    }

    fn approval(&self, tool: Option<&Tool>) -> Option<Mode> {
        // A vault that cannot tell its rules refuses the call anyway, unless it is unlocked just in time.
        let Ok(secrets) = self.account.server_secrets(&self.terms) else { return Some(Mode::Call) };
        let rules: Vec<_> =
            secrets.iter().map(|secret| secret.asking()).chain([&self.terms.asking]).collect();
        Asking::strictest(&rules, tool.map(|tool| tool.name.as_str()))
    }

    /// An approval is for this definition of the tool, on this server.
    fn covered(&self, action: &Action, tool: Option<&Tool>) -> Covered {
        let subject =
            json!(["wrapped tool", self.terms.name, self.terms.target, tool.map(|tool| tool.digest)]);
        // The target may hold a short secret, which a plain digest would let a reader of the record guess.
        let keyed: Vec<u8> = self.runner.digest_key.request(subject.to_string().as_bytes()).into();
        Covered {
            action: action.name.clone(),
            digest: Sha256::digest(keyed).into(),
            effect: action.effect().word().into(),
            credentials: self.terms.credentials.clone(),
        }
    }

    /// The failure is text alone, since a client may hold structured content to the tool's own schema.
    async fn refuse(&self, message: &Message, call: &Call, place: Option<OpenCall>, failure: Failure) {
        drop(place);
        if message.id.is_none() || call.invocation.cancelled.is_cancelled() {
            return;
        }
        let content = json!([{ "type": "text", "text": json!(failure).to_string() }]);
        let mut result = json!({ "content": content, "isError": true });
        if message.params().object("_meta").raw(message::REVISION).is_some() {
            result["resultType"] = "complete".into();
        }
        self.tell_agent(json!({ "jsonrpc": "2.0", "id": message.id, "result": result }).to_string()).await;
    }

    /// If the server begins a task, `place` becomes the task's, and the call stays open until that ends.
    async fn await_outcome(
        &self,
        call: &Call,
        answer: Option<oneshot::Receiver<Told>>,
        place: &mut Option<OpenCall>,
    ) -> Outcome {
        let cancelled = &call.invocation.cancelled;
        let task = match self.told(answer, cancelled).await {
            Some(Told::Ended(outcome)) => return outcome,
            Some(Told::Task(task)) => task,
            None => {
                let cause = cancelled.is_cancelled().then(|| Cause::Cancelled.into());
                return Outcome { uncertain: true, cause, ..outcome(Category::Interrupted) };
            }
        };
        let never = CancellationToken::new();
        let of_task = self.requests.open_call(&task, never.clone()).ok();
        let answer = of_task.as_ref().map(OpenCall::outcome);
        *place = of_task;
        match self.told(answer, &never).await {
            Some(Told::Ended(outcome)) => outcome,
            _ => Outcome { uncertain: true, ..outcome(Category::InBackground) },
        }
    }

    async fn told(
        &self,
        answer: Option<oneshot::Receiver<Told>>,
        cancelled: &CancellationToken,
    ) -> Option<Told> {
        let mut answer = answer?;
        tokio::select! {
            told = &mut answer => return told.ok(),
            () = cancelled.cancelled() => {}
            () = self.closed.cancelled() => {}
        }
        // From here on, an answer is either taken or kept from the agent.
        answer.close();
        answer.try_recv().ok()
    }
}

/// What the approver sees, which must be what the server will read.
fn shown(message: &Message, tool: Option<&Tool>) -> Result<Map<String, Value>, &'static str> {
    let rule = "To be approved, `arguments` must be an object of 1 MiB at most, nested less than 120 deep.";
    let params = message.params();
    let text = params.raw("arguments").filter(|text| *text != "null").unwrap_or("{}");
    let arguments = (text.len() <= MAX_SHOWN_BYTES).then(|| serde_json::from_str(text).ok()).flatten();
    let arguments: Map<String, Value> = arguments.ok_or(rule)?;
    if params.object("arguments").names().count() != arguments.len() {
        return Err(AMBIGUOUS);
    }
    Ok(match tool {
        Some(_) => arguments,
        None => Map::from_iter([
            ("tool".into(), params.get::<String>("name").into()),
            ("arguments".into(), arguments.into()),
        ]),
    })
}

/// What every call to this server has in common. A command line may hold secrets, so none of it is kept.
fn common_action(terms: &WrapRequest) -> Action {
    let (channel, destination, port) = match &terms.target {
        Target::Command(_) => (Channel::Stdio, terms.name.to_lowercase(), None),
        Target::Url(url) => (
            if url.scheme() == "https" { Channel::Https } else { Channel::Http },
            url.host_str().unwrap_or_default().into(),
            url.port_or_known_default().map(u32::from),
        ),
    };
    Action {
        attempt: 1,
        max_attempts: 1,
        assurance: Assurance::Observed.into(),
        channel: channel.into(),
        destination: Some(destination),
        port,
        credential: terms.credentials.first().cloned(),
        resource: Some(terms.name.clone()).filter(|name| RESOURCE.accepts(name)),
        ..Action::default()
    }
}
