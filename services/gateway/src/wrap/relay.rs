//! One agent's conversation with one server, in both directions.

use std::sync::Arc;

use countersign_identity::ProcessIdentity;
use countersign_ipc::wrap::WrapRequest;
use countersign_platform::{Error, socket::WriteHalf};
use countersign_record::{
    Id,
    schema::{Outcome, Transport},
};
use futures::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    sync::{mpsc, oneshot},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    sync::CancellationToken,
};

use super::{
    calls,
    catalog::Catalog,
    mask::Mask,
    message::{self, Line, MAX_LINE_BYTES, Message},
    requests::Requests,
    results::{self, Told},
};
use crate::{
    account::Account,
    call::Runner,
    session::{ClientInfo, Session, Sessions},
};

pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const INTERNAL_ERROR: i32 = -32603;
/// Lines that wait behind a call whose start is being recorded.
const QUEUED_LINES: usize = 16;

pub(super) type ToServer = mpsc::Sender<Line>;

pub(super) struct Relay {
    pub runner: Arc<Runner>,
    pub account: Arc<Account>,
    pub terms: WrapRequest,
    pub requests: Requests,
    /// The agent will send no more.
    pub hung_up: CancellationToken,
    /// No answer can come any more.
    pub closed: CancellationToken,
    /// Begins the id of each request that the gateway makes itself.
    pub own_ids: String,
    /// Takes the answer to the latest of those.
    pub own_answer: Mutex<Option<(Value, oneshot::Sender<Message>)>>,
    sessions: Arc<Sessions>,
    agent: ProcessIdentity,
    catalog: Mutex<Catalog>,
    to_agent: tokio::sync::Mutex<WriteHalf>,
}

impl Relay {
    pub(super) fn new(
        runner: Arc<Runner>,
        sessions: Arc<Sessions>,
        account: Arc<Account>,
        agent: ProcessIdentity,
        terms: WrapRequest,
        to_agent: WriteHalf,
    ) -> Relay {
        Relay {
            runner,
            account,
            terms,
            requests: Requests::default(),
            hung_up: CancellationToken::new(),
            closed: CancellationToken::new(),
            own_ids: format!("countersign-{}", Id::random()),
            own_answer: Mutex::default(),
            sessions,
            agent,
            catalog: Mutex::default(),
            to_agent: to_agent.into(),
        }
    }

    pub(super) fn catalog(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock()
    }

    pub(super) async fn session(&self, message: &Message) -> Result<Arc<Session>, Error> {
        let params = message.params();
        let client = match message.is("initialize") {
            true => params.object("clientInfo"),
            false => params.object("_meta").object(message::CLIENT),
        };
        let version = client.get("version").unwrap_or_default();
        let client = client.get("name").map(|name| ClientInfo { name, version });
        self.sessions.open(Transport::McpStdio, &self.account, &self.agent, client).await
    }

    /// Returns once the agent has hung up, and all that it sent has had its turn.
    pub(super) async fn listen_to_agent(self: &Arc<Self>, reader: impl AsyncRead + Unpin, server: ToServer) {
        let (queue, mut queued) = mpsc::channel(QUEUED_LINES);
        let read = async {
            let queue = queue;
            let mut lines = lines(reader);
            while let Some(Ok(bytes)) = lines.next().await {
                match str::from_utf8(&bytes).ok().and_then(Line::parse) {
                    // The server may need this answer before it gives one that the queue waits for.
                    Some(line)
                        if line
                            .members
                            .iter()
                            .all(|message| message.method.is_none() && !message.is_ambiguous) =>
                    {
                        drop(server.send(line).await)
                    }
                    Some(line) => drop(queue.send(line).await),
                    None if bytes.trim_ascii().is_empty() => {}
                    None => {
                        let rule = "Send one JSON-RPC message, or a batch of up to 1024, on each line.";
                        self.tell_agent(message::error(None, INVALID_REQUEST, rule)).await;
                    }
                }
            }
            self.hung_up.cancel();
        };
        let pass_on = async {
            while let Some(line) = queued.recv().await {
                self.pass_on(line, &server).await;
            }
        };
        tokio::join!(read, pass_on);
    }

    /// Returns when the next line may follow: this one has left, was refused, or waits for a person.
    async fn pass_on(self: &Arc<Self>, line: Line, server: &ToServer) {
        let mut members = Vec::new();
        for message in line.members {
            match self.admit(&message).await {
                Ok(()) => members.push(message),
                Err(_) if message.id.is_none() => {}
                Err(why) => self.tell_agent(message::error(message.id.as_ref(), INVALID_REQUEST, &why)).await,
            }
        }
        let line = Line { members, is_batch: line.is_batch };
        if line.members.iter().any(|message| message.is(message::CALL)) {
            calls::pass_on(self, line, server).await;
        } else if !line.members.is_empty() {
            server.send(line).await.ok();
        }
    }

    /// A call is refused later, where that is recorded.
    async fn admit(&self, message: &Message) -> Result<(), String> {
        if message.is(message::CALL) {
            return Ok(());
        }
        if message.is_ambiguous {
            return Err(calls::AMBIGUOUS.into());
        }
        if message.is("notifications/cancelled") {
            message.params().get("requestId").inspect(|id| self.requests.cancel(id));
        }
        let method = message.method.as_deref().unwrap_or("notifications/");
        if method.starts_with("notifications/") && message.request_id().is_none() {
            return Ok(());
        }
        let id = message.id.as_ref().ok_or(calls::NO_ID)?;
        let session = self.session(message).await.map_err(|error| error.to_string())?;
        // A blocked agent may still connect and list, so that its calls reach the record and say why they fail.
        let is_harmless =
            matches!(method, "initialize" | "server/discover" | "ping") || method.ends_with("/list");
        let stop = self.runner.orders.blocks.stop_for(&session.actor(), &self.terms.credentials);
        match stop.filter(|_| !is_harmless) {
            Some(stop) => Err(stop.to_string()),
            None => Ok(self.requests.open(id)?),
        }
    }

    /// What the server wrote goes on to the agent, after the outcome of any call in it is recorded. An answer that
    /// comes too late for the record does not.
    pub(super) async fn hear_server(&self, text: &str, mask: &Mask) {
        let text = mask.apply(text);
        let Some(line) = Line::parse(&text) else { return self.tell_agent(text).await };
        let mut members = Vec::new();
        for message in line.members {
            if message.is("notifications/tools/list_changed") {
                self.catalog().is_complete = false;
            }
            let answered = message.id.as_ref().filter(|_| message.method.is_none());
            let Some(answered) = answered.map(|id| self.requests.answered_by(id)) else {
                self.settle_task(&message).await;
                members.push(message);
                continue;
            };
            let Some(id) = answered else { continue };
            if !self.requests.is_call(&id) {
                self.catalog().learn(&message.object().object("result"));
                self.settle_task(&message).await;
            }
            if self.requests.settle(&id, results::of_answer(&message)).await {
                members.extend(self.unless_own(&id, message));
            }
        }
        if !members.is_empty() {
            self.tell_agent(Line { members, is_batch: line.is_batch }.text()).await;
        }
    }

    /// Answers a request in the stead of a server that did not.
    pub(super) async fn fail(&self, id: &Value, outcome: Outcome, why: &str) {
        if self.requests.settle(id, Told::Ended(outcome)).await {
            let answer = Line::parse(&message::error(Some(id), INTERNAL_ERROR, why))
                .and_then(|mut line| line.members.pop());
            if let Some(answer) = answer.and_then(|answer| self.unless_own(id, answer)) {
                self.tell_agent(answer.text).await;
            }
        }
    }

    async fn settle_task(&self, message: &Message) {
        if let Some((task, outcome)) = results::of_task(message) {
            self.requests.settle(&task, Told::Ended(outcome)).await;
        }
    }

    pub(super) fn is_own(&self, id: &Value) -> bool {
        id.as_str().is_some_and(|id| id.starts_with(&self.own_ids))
    }

    /// The answer to a request that the gateway made itself goes to whoever waits for it here.
    fn unless_own(&self, id: &Value, answer: Message) -> Option<Message> {
        if !self.is_own(id) {
            return Some(answer);
        }
        self.own_answer.lock().take_if(|(awaited, _)| awaited == id)?.1.send(answer).ok();
        None
    }

    pub(super) async fn tell_agent(&self, text: String) {
        let write = async { self.to_agent.lock().await.write_all((text + "\n").as_bytes()).await };
        self.closed.run_until_cancelled(write).await;
    }
}

pub(super) fn lines<R: AsyncRead>(reader: R) -> FramedRead<R, AnyDelimiterCodec> {
    FramedRead::new(reader, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES))
}
