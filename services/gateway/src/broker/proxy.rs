//! The proxy's port. It ends TLS for a host that a credential is bound to, and tunnels to any other untouched.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use countersign_identity::ProcessIdentity;
use countersign_platform::{address, socket};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{CONNECTION, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION},
    server::conn::http1,
    service::service_fn,
    upgrade::Upgraded,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OnceCell, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{
    Broker, Holder, Listening,
    answer::{self, Body},
    refusal::plain,
    request::{self, Client},
};
use crate::{channel, link};

/// Further connections wait in the socket's queue.
const MAX_CONNECTIONS: usize = 2048;
/// For a handshake, and for the headers of the next request.
const PATIENCE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const COPY_BYTES: usize = 64 << 10;

/// One connection to the port.
struct Visitor {
    broker: Arc<Broker>,
    listening: Arc<Listening>,
    /// The account that made it, where the system tells.
    owner: Option<u32>,
    client: OnceCell<Arc<Client>>,
    _place: OwnedSemaphorePermit,
}

pub(super) async fn serve(broker: Arc<Broker>, listening: Arc<Listening>, listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((tcp, _)) = listener.accept().await else {
            broker.runner.clock.sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (broker, listening) = (broker.clone(), listening.clone());
        tokio::spawn(async move {
            tcp.set_nodelay(true).ok();
            let (owner, tcp) =
                tokio::task::spawn_blocking(|| (socket::owner_of_peer(&tcp), tcp)).await.ok()?;
            let visitor =
                Arc::new(Visitor { broker, listening, owner, client: OnceCell::new(), _place: place });
            let service = service_fn(|request| visitor.clone().answer(request));
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
            server.serve_connection(TokioIo::new(tcp), service).with_upgrades().await.ok()
        });
    }
}

impl Visitor {
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let Ok(client) = self.client.get_or_try_init(async || self.admit(&request).await.ok_or(())).await
        else {
            let why =
                "this takes the password that `countersign run` gives to a command, for as long as that runs";
            let mut refusal = plain(StatusCode::PROXY_AUTHENTICATION_REQUIRED, why);
            refusal
                .headers_mut()
                .insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Countersign\""));
            refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return Ok(refusal);
        };
        let is_tunnel = request.method() == Method::CONNECT;
        let target = if is_tunnel { format!("https://{}", request.uri()) } else { request.uri().to_string() };
        let Some(url) = Url::parse(&target).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
        else {
            return Ok(plain(StatusCode::BAD_REQUEST, "this is a proxy, so give it a whole URL or CONNECT"));
        };
        let (client, host) = (client.clone(), url.host_str().unwrap_or_default());
        if let Err(refused) = address::check_host(host) {
            return Ok(plain(StatusCode::FORBIDDEN, &refused.to_string()));
        }
        if !is_tunnel {
            return Ok(request::answer(client, url, request).await);
        }
        let upgraded = hyper::upgrade::on(&mut request);
        if client.holder.account.outline().await.bindings.iter().any(|binding| binding.has_origin_of(&url)) {
            tokio::spawn(async move { self.intercept(client, url, upgraded.await.ok()?).await });
        } else {
            let Ok(mut far) = dial(&url).await else {
                return Ok(plain(StatusCode::BAD_GATEWAY, "that host cannot be reached"));
            };
            tokio::spawn(async move {
                let (_visitor, mut near) = (self, TokioIo::new(upgraded.await.ok()?));
                tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, COPY_BYTES, COPY_BYTES)
                    .await
                    .ok()
            });
        }
        Ok(Response::new(answer::whole("")))
    }

    async fn admit(&self, request: &Request<Incoming>) -> Option<Arc<Client>> {
        let (scheme, encoded) = request.headers().get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let given = String::from_utf8(
            STANDARD.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?,
        )
        .ok()?;
        let (uid, process) = self.listening.keys.holder(given.split_once(':')?.1)?;
        // A password can leak through a log or a listing of the environment.
        self.owner.is_none_or(|owner| owner == uid).then_some(())?;
        let holder = Holder {
            process: ProcessIdentity::with_key(process)?,
            account: self.broker.accounts.for_recording(uid).await.ok()?,
        };
        Some(Arc::new(Client::new(self.broker.clone(), holder)))
    }

    async fn intercept(&self, client: Arc<Client>, origin: Url, tunnel: Upgraded) -> Option<()> {
        let acceptor = TlsAcceptor::from(self.listening.authority.server(origin.host_str()?)?);
        let tls = timeout(PATIENCE, acceptor.accept(TokioIo::new(tunnel))).await.ok()?.ok()?;
        let service = service_fn(move |request| {
            let answer = request::answer(client.clone(), origin.clone(), request);
            async { Ok::<_, Infallible>(answer.await) }
        });
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        server.serve_connection_with_upgrades(TokioIo::new(tls), service).await.ok()
    }
}

async fn dial(url: &Url) -> io::Result<TcpStream> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    if let Some(tunnel) = link::through_proxy(&format!("{host}:{port}")).await {
        return tunnel.map_err(io::Error::other);
    }
    let addresses = channel::resolve(host, port).await.map_err(io::Error::other)?;
    let tcp = timeout(PATIENCE, TcpStream::connect(&addresses[..])).await??;
    tcp.set_nodelay(true).map(|()| tcp)
}
