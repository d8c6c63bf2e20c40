//! The way to a server on streamable HTTP. A broken answer is only resumed. A message is posted again only if the
//! server has refused it unread, for its token or its session.

mod answers;
mod headers;
mod tokens;

use std::{sync::Arc, time::Duration};

use countersign_clock::pace::Backoff;
use countersign_ipc::vault::ServerSecret;
use countersign_record::schema::{Actor, Category, Outcome};
use futures::{StreamExt, future::join_all};
use parking_lot::{Mutex, MutexGuard};
use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::Value;
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    mask::Mask,
    message::{self, Line},
    relay::Relay,
};
use crate::channel::{self, outcome};

const SESSION: &str = "mcp-session-id";
/// The first revision with no handshake, in which closing a request's stream cancels it.
const STATELESS: &str = "2026-07-28";
/// For a message that later ones wait for, and for answers that are owed when the agent hangs up.
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// Unless the server names another, up to a minute.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const RECONNECT_PAUSES: Backoff = Backoff::doubling(RECONNECT_PAUSE, SERVER_TIMEOUT);
/// Tries in a row that bring no event.
const MAX_RESUMPTIONS: u32 = 3;

struct Link {
    relay: Arc<Relay>,
    url: Url,
    agreed: Mutex<Agreed>,
    /// The agent's `initialize`. It is held while a new session is begun with it.
    greeting: tokio::sync::Mutex<Option<String>>,
    greeted_again: Notify,
    /// The server wants a token. The user may sign in before the shim connects again.
    lacks_token: CancellationToken,
}

#[derive(Default)]
struct Agreed {
    session: Option<HeaderValue>,
    revision: Option<String>,
}

/// Where a stream of events left off.
struct Bookmark {
    event: Option<HeaderValue>,
    pause: Duration,
}

/// Why a request has no answer: what is recorded, and what the agent is told.
type Fault = (Outcome, String);

/// Returns once nothing more can come for the server, or it wants a token that there is none of.
pub(super) async fn carry(relay: &Arc<Relay>, url: &Url, mut outgoing: mpsc::Receiver<Line>) {
    let (agreed, greeting, greeted_again, lacks_token) = Default::default();
    let link = Arc::new(Link {
        relay: relay.clone(),
        url: url.clone(),
        agreed,
        greeting,
        greeted_again,
        lacks_token,
    });
    let mut exchanges = JoinSet::new();
    let mut listener = JoinSet::new();
    let post_all = async {
        while let Some(line) = outgoing.recv().await {
            while exchanges.try_join_next().is_some() {}
            let is = |method| line.members.iter().any(|message| message.is(method));
            let is_request = line.members.iter().any(|message| message.request_id().is_some());
            let is_handshake = is("initialize");
            let is_greeted = is("notifications/initialized");
            if is("notifications/cancelled") && link.is_stateless() {
                continue;
            }
            let posted = link.clone().post(line, is_handshake);
            if is_handshake {
                posted.await;
            } else if is_request {
                exchanges.spawn(posted);
            } else {
                timeout(SERVER_TIMEOUT, posted).await.ok();
            }
            if is_greeted && listener.is_empty() {
                listener.spawn(link.clone().listen());
            }
        }
        while exchanges.join_next().await.is_some() {}
    };
    let abandoned = async {
        relay.hung_up.cancelled().await;
        relay.runner.clock.sleep(SERVER_TIMEOUT).await;
    };
    tokio::select! {
        () = post_all => {}
        () = abandoned => {}
        () = link.lacks_token.cancelled() => return,
    }
    if link.agreed().session.is_some() {
        timeout(FAREWELL_TIMEOUT, link.send(Method::DELETE, HeaderMap::new(), None)).await.ok();
    }
}

impl Link {
    async fn post(self: Arc<Self>, line: Line, is_handshake: bool) {
        let ids: Vec<Value> =
            line.members.iter().filter_map(|message| message.request_id().cloned()).collect();
        let open: Vec<_> = ids.iter().filter_map(|id| self.relay.requests.over(id)).collect();
        let Err((outcome, why)) = self.exchange(line, is_handshake, &ids, &open).await else { return };
        let is_agents = ids.iter().any(|id| !self.relay.is_own(id));
        let lacks_token =
            is_agents && outcome.status_code == Some(401) && self.relay.terms.credentials.is_empty();
        for id in &ids {
            self.relay.fail(id, outcome.clone(), &why).await;
        }
        if lacks_token {
            self.lacks_token.cancel();
        }
    }

    /// Succeeds once none of the line's requests is open.
    async fn exchange(
        &self,
        line: Line,
        is_handshake: bool,
        ids: &[Value],
        open: &[CancellationToken],
    ) -> Result<(), Fault> {
        let over = || async {
            match ids {
                [] => std::future::pending().await,
                _ => drop(join_all(open.iter().map(CancellationToken::cancelled)).await),
            }
        };
        let is_over = || open.iter().all(CancellationToken::is_cancelled);
        let headers = self.headers_for(&line, is_handshake);
        let (mut response, mut mask) = tokio::select! {
            biased;
            () = over() => return Ok(()),
            sent = self.post_in_session(headers, &line) => sent?,
        };
        let greeting = is_handshake.then(|| line.text());
        drop(line);
        if is_handshake {
            *self.greeting.lock().await = greeting;
            self.agreed().session = response.headers().get(SESSION).cloned();
        }
        if !response.status().is_success() {
            return Err(self.rejection(response, ids, &mask).await);
        }
        let mut bookmark = Bookmark { event: None, pause: RECONNECT_PAUSE };
        let mut fruitless = 0;
        while !is_over() {
            let has_moved = self.read(response, &mask, &mut bookmark, over()).await;
            fruitless = if has_moved { 0 } else { fruitless + 1 };
            if is_over() {
                break;
            }
            let broken = || {
                let why = "The server's answer broke off. The request may have taken effect.";
                (Outcome { uncertain: true, ..outcome(Category::NetworkFailure) }, why.into())
            };
            if bookmark.event.is_none() || fruitless >= MAX_RESUMPTIONS {
                return Err(broken());
            }
            self.relay.runner.clock.sleep(bookmark.pause).await;
            let resumed =
                self.open_stream(&bookmark).await.ok().filter(|(response, _)| response.status().is_success());
            (response, mask) = resumed.ok_or_else(broken)?;
        }
        Ok(())
    }

    async fn post_in_session(&self, headers: HeaderMap, line: &Line) -> Result<(Response, Mask), Fault> {
        let session = self.agreed().session.clone();
        let sent = self.send(Method::POST, headers.clone(), Some(line.text())).await?;
        if session.is_none() || sent.0.status() != StatusCode::NOT_FOUND {
            return Ok(sent);
        }
        let greeting = self.greeting.lock().await;
        if self.agreed().session == session {
            let mut without_session = headers.clone();
            without_session.insert(SESSION, HeaderValue::from_static(""));
            let (response, _) = self.send(Method::POST, without_session, greeting.clone()).await?;
            let Some(begun) = response.headers().get(SESSION).cloned() else { return Ok(sent) };
            let mut events = answers::events(response)
                .filter(|event| std::future::ready(event.data.as_ref().is_some_and(|data| !data.is_empty())));
            timeout(SERVER_TIMEOUT, events.next()).await.ok();
            let mut in_new_session = headers.clone();
            in_new_session.insert(SESSION, begun.clone());
            let greeted = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
            self.send(Method::POST, in_new_session, Some(greeted.into())).await?;
            self.agreed().session = Some(begun);
            self.greeted_again.notify_one();
        }
        drop(greeting);
        self.send(Method::POST, headers, Some(line.text())).await
    }

    fn headers_for(&self, line: &Line, is_handshake: bool) -> HeaderMap {
        if is_handshake {
            *self.agreed() = Agreed::default();
        }
        let mut headers = HeaderMap::new();
        if let [message] = &line.members[..] {
            if let Some(revision) = message.params().object("_meta").get(message::REVISION) {
                self.agreed().revision = Some(revision);
            }
            if self.is_stateless() {
                headers = headers::mirror(message, &self.relay.catalog());
            }
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers
    }

    /// A body that answers the request in JSON-RPC is the server's own word, and is relayed.
    async fn rejection(&self, response: Response, ids: &[Value], mask: &Mask) -> Fault {
        let (status, advice) = (response.status(), self.advice_on(&response));
        let body = answers::events(response).next().await.and_then(|event| event.data).unwrap_or_default();
        let is_answer = |message: &message::Message| message.id.as_ref().is_some_and(|id| ids.contains(id));
        let is_in_doubt = matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT);
        let outcome = Outcome {
            status_code: Some(status.as_u16().into()),
            transport_completed: true,
            response_bytes: body.len() as u64,
            uncertain: is_in_doubt,
            ..outcome(Category::DestinationRejected)
        };
        if advice.is_none() && Line::parse(&body).is_some_and(|line| line.members.iter().all(is_answer)) {
            self.relay.hear_server(&body, mask).await;
        }
        let advice = match &advice {
            Some(advice) => advice,
            _ if status.is_redirection() => " No redirect is followed: give --url the final address.",
            _ if is_in_doubt => " The request may have taken effect.",
            _ => "",
        };
        (outcome, format!("The server answered HTTP {}.{advice}", status.as_u16()))
    }

    /// Takes what the server says unasked, for as long as it offers a stream for that.
    async fn listen(self: Arc<Self>) {
        let mut bookmark = Bookmark { event: None, pause: RECONNECT_PAUSE };
        let mut pause = RECONNECT_PAUSE;
        loop {
            let has_moved = match self.open_stream(&bookmark).await {
                Ok((response, mask)) if response.status().is_success() => {
                    self.read(response, &mask, &mut bookmark, std::future::pending()).await
                }
                Ok((response, _)) if !response.status().is_server_error() => {
                    self.greeted_again.notified().await;
                    bookmark.event = None;
                    true
                }
                _ => false,
            };
            pause = if has_moved { bookmark.pause } else { RECONNECT_PAUSES.after(pause) };
            self.relay.runner.clock.sleep(pause).await;
        }
    }

    async fn open_stream(&self, bookmark: &Bookmark) -> Result<(Response, Mask), Fault> {
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("text/event-stream"))]);
        if let Some(event) = &bookmark.event {
            headers.insert("last-event-id", event.clone());
        }
        self.send(Method::GET, headers, None).await
    }

    /// Relays events until they end or `over`, and tells whether there were any.
    async fn read(
        &self,
        response: Response,
        mask: &Mask,
        bookmark: &mut Bookmark,
        over: impl Future<Output = ()>,
    ) -> bool {
        let mut events = std::pin::pin!(answers::events(response).take_until(over));
        let mut has_moved = false;
        while let Some(event) = events.next().await {
            has_moved = true;
            bookmark.event = event.id.and_then(|id| id.parse().ok()).or(bookmark.event.take());
            bookmark.pause =
                event.retry.map_or(bookmark.pause, |ms| Duration::from_millis(ms.clamp(100, 60_000)));
            let is_message = event.event.as_deref().is_none_or(|kind| matches!(kind, "" | "message"));
            let Some(text) = event.data.filter(|_| is_message) else { continue };
            let Some(line) = Line::parse(&text) else { continue };
            if self.agreed().revision.is_none() {
                let revision = line
                    .members
                    .iter()
                    .find_map(|message| message.object().object("result").get("protocolVersion"));
                self.agreed().revision = revision;
            }
            self.relay.hear_server(&text, mask).await;
        }
        has_moved
    }

    async fn send(
        &self,
        method: Method,
        own: HeaderMap,
        body: Option<String>,
    ) -> Result<(Response, Mask), Fault> {
        let is_renewed = self.renew(&self.secrets()?, false).await?;
        let secrets = self.secrets()?;
        let may_repeat = !is_renewed && secrets.iter().any(|secret| secret.sign_in.is_some());
        let again = may_repeat.then(|| (secrets.clone(), method.clone(), own.clone(), body.clone()));
        let sent = self.send_with(secrets, method, own, body).await?;
        match again.filter(|_| sent.0.status() == StatusCode::UNAUTHORIZED) {
            Some((refused, method, own, body)) if self.renew(&refused, true).await? => {
                self.send_with(self.secrets()?, method, own, body).await
            }
            _ => Ok(sent),
        }
    }

    /// A session's id in `own` takes the place of the agreed one, and an empty one stands for none.
    async fn send_with(
        &self,
        secrets: Vec<ServerSecret>,
        method: Method,
        own: HeaderMap,
        body: Option<String>,
    ) -> Result<(Response, Mask), Fault> {
        let Relay { runner, terms, .. } = &*self.relay;
        let stop = runner.orders.blocks.stop_for(&Actor::default(), &terms.credentials);
        if let Some(stop) = stop.filter(|_| !secrets.is_empty()) {
            return Err((outcome(Category::AuthorizationDenied), stop.to_string()));
        }
        let unusable =
            || (outcome(Category::LocalFailure), "The gateway cannot set up TLS; see its log.".into());
        let client = runner.http.client(&self.url).ok_or_else(unusable)?;
        let mut headers = terms.plain_headers().unwrap_or_default();
        // These could send a secret to another site, or make the server see another message.
        for name in ["host", "content-encoding", "content-length", "transfer-encoding"] {
            headers.remove(name);
        }
        {
            let agreed = self.agreed();
            let revision = agreed.revision.as_ref().and_then(|revision| revision.parse().ok());
            for (name, value) in [(SESSION, agreed.session.clone()), ("mcp-protocol-version", revision)] {
                value.map(|value| headers.insert(name, value));
            }
        }
        headers.extend(own);
        if headers.get(SESSION).is_some_and(HeaderValue::is_empty) {
            headers.remove(SESSION);
        }
        headers.extend(secrets.iter().filter_map(|secret| secret.as_header()).collect::<HeaderMap>());
        let mask = Mask::of(&{ secrets });
        let request = client.request(method, self.url.clone()).headers(headers);
        let sent = body.into_iter().fold(request, |request, body| request.body(body)).send().await;
        sent.map(|response| (response, mask)).map_err(|error| {
            let outcome = channel::failure(&error);
            let why = match outcome.uncertain {
                true => "The connection broke before an answer came. The request may have taken effect.",
                false => "The server is unreachable, or its certificate is not trusted.",
            };
            (outcome, why.into())
        })
    }

    fn is_stateless(&self) -> bool {
        self.agreed().revision.as_deref() >= Some(STATELESS)
    }

    fn agreed(&self) -> MutexGuard<'_, Agreed> {
        self.agreed.lock()
    }
}
