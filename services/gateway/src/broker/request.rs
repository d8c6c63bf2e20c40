//! One request: find its credential, read its route, authorize it, record its start, relay it, record its end.

use std::{sync::Arc, time::Duration};

use countersign_ipc::broker::{Api, Binding};
use countersign_record::schema::{Action, Category, Cause, Channel, Effect, Outcome};
use countersign_routes::{self as routes, Route, aws::Scope};
use hyper::{Request, Response, StatusCode, body::Incoming, header::HOST};
use serde_json::Map;
use tokio::sync::{SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    Broker, Holder,
    answer::{Answer, Body},
    aws,
    mask::SecretsCache,
    refusal::{self, plain},
    upstream::{self, Outgoing},
};
use crate::{
    call::{Brokered, Failure, Invocation, ObservedCall},
    channel::{self, outcome, outcome_because},
    session::Session,
    vault::Credential,
};

/// How long a request that has left may go on once the gateway is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);
const MAX_SHOWN_PATH_CHARS: usize = 1024;

/// A command's connection.
pub(super) struct Client {
    pub holder: Holder,
    broker: Arc<Broker>,
    secrets: SecretsCache,
}

/// Where the head of the answer goes.
type Reply = oneshot::Sender<Response<Body>>;

/// `origin` has the scheme, host and port that the connection was made for.
pub(super) async fn answer(client: Arc<Client>, origin: Url, request: Request<Incoming>) -> Response<Body> {
    let (reply, replied) = oneshot::channel();
    let left = CancellationToken::new();
    let on_leaving = left.clone().drop_guard();
    // A task of the gateway's own, so that the call is recorded to its end whatever the connection does.
    let tasks = client.broker.runner.recorder.tasks.clone();
    tasks.spawn(async move { client.relay(origin, request, reply, left).await });
    let response = replied.await.unwrap_or_else(|_| {
        plain(StatusCode::BAD_GATEWAY, "the request was cut off, and may have taken effect")
    });
    on_leaving.disarm();
    response
}

impl Client {
    pub(super) fn new(broker: Arc<Broker>, holder: Holder) -> Client {
        Client { holder, broker, secrets: SecretsCache::default() }
    }

    async fn relay(&self, origin: Url, request: Request<Incoming>, reply: Reply, left: CancellationToken) {
        let fault = misdirection(&origin, &request);
        let mut request = Outgoing::new(origin, request);
        let outline = self.holder.account.outline().await;
        let Some(binding) = choose(&outline.bindings, &request) else {
            let relayed = self.relay_without_secret(&outline.bindings, request, reply, fault);
            left.run_until_cancelled(self.until_stopped(relayed)).await;
            return;
        };
        let session = match self.broker.session(&self.holder).await {
            Ok(session) => session,
            Err(error) => return drop(reply.send(plain(StatusCode::FORBIDDEN, &error.to_string()))),
        };
        let _place = session.ended.run_until_cancelled(self.read_body(&binding.api, &mut request)).await;
        let fault = fault.or_else(|| request.fault()).or_else(|| aws::fault(&binding.api, &request));
        let (route, action, shown) = self.describe(binding, &request);
        let invocation = Invocation {
            tool: countersign_ipc::broker::ACTION.into(),
            arguments: fault.map_or(Ok(shown), Err),
            traceparent: None,
            cancelled: left.clone(),
            hung_up: left,
        };
        let brokered = Brokered { binding, issues_credentials: route.issues_credentials };
        match self.broker.start_call(&session, &invocation, brokered, action).await {
            Ok((call, credential)) => {
                let used = Use { binding, credential, route, session: &session, left: &invocation.cancelled };
                self.carry_out(call, used, request, reply).await
            }
            Err(failure) => {
                let refusal = refusal::shaped(&binding.api, &request.for_routes(), &failure);
                session.ended.run_until_cancelled(request.discard_body()).await;
                reply.send(refusal).ok();
            }
        }
    }

    /// Reads as much as the route or the signature needs. A large body holds one of a few places while it is in memory.
    async fn read_body(&self, api: &Api, request: &mut Outgoing) -> Option<SemaphorePermit<'_>> {
        api.needs_body(&request.for_routes()).then_some(())?;
        request.read_body(routes::MAX_READ_BYTES).await;
        (matches!(api, Api::Aws { .. }) && request.rest.is_some()).then_some(())?;
        let place = self.broker.large_bodies.acquire().await.ok();
        request.read_body(aws::MAX_SIGNED_BYTES).await;
        place
    }

    async fn carry_out(&self, call: ObservedCall<'_>, used: Use<'_>, request: Outgoing, reply: Reply) {
        let Use { binding, credential, route, session, left } = used;
        let (runner, is_write) = (&self.broker.runner, route.step.effect != Effect::Read);
        let (head, credentials) = (request.head(), [binding.name.clone()]);
        let actor = session.actor();
        let cut_off = self.until_stopped(runner.orders.blocks.until_stopped(&actor, &credentials));
        let mut cut_off = std::pin::pin!(cut_off);
        let sent = tokio::select! {
            sent = upstream::send_with_secret(runner, &credential, call.id(), request) => sent,
            () = left.cancelled() => Err(Outcome { uncertain: true, ..outcome_because(Category::Interrupted, Cause::Cancelled) }),
            _ = &mut cut_off => Err(Outcome { uncertain: true, ..outcome(Category::Interrupted) }),
        };
        let (response, upgrade) = match sent {
            Ok(sent) => sent,
            Err(outcome) => {
                let failure = Failure::of_relayed(&outcome);
                call.finish(Outcome { uncertain: outcome.uncertain && is_write, ..outcome }).await;
                return drop(reply.send(refusal::shaped(&binding.api, &head.for_routes(), &failure)));
            }
        };
        // They are taken after the exchange, so that they cover the token that it used.
        let secrets = self.secrets.of(self.credentials_at(&head.url).iter().chain([&credential]));
        let is_raw = matches!(binding.api, Api::Aws { .. });
        let mut answer = Answer::new(response, upgrade, secrets, route.failure_mark, &head.headers);
        answer.outcome.uncertain = is_write
            && answer
                .outcome
                .status_code
                .is_some_and(|status| status >= 500 && channel::leaves_write_in_doubt(status));
        let rest = tokio::select! {
            rest = answer.relay(reply, is_raw) => rest,
            _ = &mut cut_off => answer.cut_off(),
        };
        answer.outcome.uncertain &= is_write;
        call.finish(answer.outcome).await;
        self.until_stopped(rest.send()).await;
    }

    /// For another path of a bound host, and for plain HTTP to any host. No credential is used, so none is recorded.
    async fn relay_without_secret(
        &self,
        bindings: &[Binding],
        request: Outgoing,
        reply: Reply,
        fault: Option<&str>,
    ) {
        let (head, credentials) = (request.head(), self.credentials_at(&request.url));
        if let Some(fault) = fault {
            return drop(reply.send(plain(StatusCode::MISDIRECTED_REQUEST, fault)));
        }
        let is_bound = bindings.iter().any(|binding| binding.has_origin_of(&request.url));
        if is_bound && credentials.is_empty() {
            return drop(reply.send(plain(
                StatusCode::FORBIDDEN,
                "the vault is locked; ask the user to run `countersign unlock`",
            )));
        }
        let is_raw = credentials.first().is_none_or(|credential| credential.aws_keys().is_some());
        match upstream::send_without_secret(&self.broker.clients, credentials.first(), request).await {
            Ok((response, upgrade)) => {
                let mut answer =
                    Answer::new(response, upgrade, self.secrets.of(&credentials), None, &head.headers);
                answer.relay(reply, is_raw).await.send().await;
            }
            Err(outcome) => {
                drop(reply.send(plain(StatusCode::BAD_GATEWAY, Failure::of_relayed(&outcome).message())))
            }
        }
    }

    /// Any of these may be echoed by that host.
    fn credentials_at(&self, url: &Url) -> Vec<Credential> {
        let unlocked = self.holder.account.unlocked();
        let is_there = |(name, credential): &(&String, &Credential)| {
            credential.host_key().is_none()
                && credential.binding(name).is_some_and(|it| it.has_origin_of(url))
        };
        unlocked
            .credentials
            .iter()
            .flatten()
            .filter(is_there)
            .map(|(_, credential)| credential.clone())
            .collect()
    }

    /// Also gives what an approver is shown, which is never recorded.
    fn describe(
        &self,
        binding: &Binding,
        request: &Outgoing,
    ) -> (Route, Action, Map<String, serde_json::Value>) {
        let unlocked = self.holder.account.unlocked();
        let terms = unlocked.credentials.as_ref().and_then(|all| all.get(&binding.name)?.terms());
        let read = request.for_routes();
        let route = binding.api.read(binding.url.path(), terms.map_or("", |terms| &terms.templates), &read);
        let key = &self.broker.runner.digest_key;
        let line = format!("{} {}", read.method, read.url);
        let action = Action {
            summary: countersign_classify::summary(&route.step).into(),
            effect: route.step.effect.into(),
            channel: if read.url.scheme() == "https" { Channel::Https } else { Channel::Http }.into(),
            operation: route.step.operation.clone(),
            route: Some(route.text.clone()),
            resource: route.step.resource.clone(),
            signals: route.step.signals.to_numbers(),
            request_bytes: request.known_bytes(),
            request_digest: Some(
                key.request(&[line.as_bytes(), &countersign_proof::sha256(read.body)].concat()).into(),
            ),
            target_digest: route.step.targets.first().map(|target| key.target(target).into()),
            ..Action::default()
        };
        let shown = format!("{} {}", read.method, read.url.path())
            .chars()
            .take(MAX_SHOWN_PATH_CHARS)
            .collect::<String>();
        (route, action, Map::from_iter([("request".into(), shown.into())]))
    }

    /// None if the gateway stops first.
    async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let runner = &self.broker.runner;
        let stopped = async {
            runner.recorder.stopping.cancelled().await;
            runner.clock.sleep(STOP_GRACE).await;
        };
        tokio::select! {
            done = work => Some(done),
            () = stopped => None,
        }
    }
}

/// A request that may leave.
struct Use<'a> {
    binding: &'a Binding,
    credential: Credential,
    route: Route,
    session: &'a Session,
    left: &'a CancellationToken,
}

/// The credential whose placeholder the request has, or else the one that is bound most narrowly.
fn choose<'a>(bindings: &'a [Binding], request: &Outgoing) -> Option<&'a Binding> {
    let is_named = |binding: &Binding| {
        let placeholder = binding.placeholder();
        let mut values = request.headers.values().filter_map(|value| value.to_str().ok());
        values.any(|value| value.split([' ', '=', '/']).any(|word| word == placeholder))
    };
    // AWS takes unsigned requests too, and a request that another key has signed is not ours to change.
    let is_meant = |binding: &&Binding| match binding.api {
        Api::Aws { .. } => {
            Scope::of(&request.headers).is_some_and(|scope| scope.key_id == binding.placeholder())
        }
        _ => true,
    };
    let covering = bindings.iter().rev().filter(|binding| binding.covers(&request.url)).filter(is_meant);
    covering.max_by_key(|binding| (is_named(binding), binding.url.path().len()))
}

/// One address may serve many sites, which `Host` tells apart.
fn misdirection(origin: &Url, request: &Request<Incoming>) -> Option<&'static str> {
    let in_target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    let mut named = request.headers().get_all(HOST).iter().map(|value| value.as_bytes()).chain(in_target);
    let is_origin = |host: &[u8]| {
        let url = Url::parse(&format!("{}://{}", origin.scheme(), String::from_utf8_lossy(host)));
        url.is_ok_and(|url| url.origin() == origin.origin())
    };
    (!named.all(is_origin))
        .then_some("The request names another host than its connection does, so it was not sent.")
}
