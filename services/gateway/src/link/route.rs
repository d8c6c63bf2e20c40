//! The way to the server, directly or through an HTTP CONNECT proxy, and what may stand in it.

use std::{future, io, sync::Arc};

use countersign_platform::address;
use countersign_wire::tls::{self, ForeignAuthority};
use hyper_util::{
    client::{
        legacy::connect::proxy::Tunnel,
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use parking_lot::Mutex;
use rustls::{CertificateError, ClientConfig, pki_types::ServerName};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::io::InspectReader;
use tonic::transport::Uri;
use tower::ServiceExt;
use url::Url;

use super::connection::SERVER_TIMEOUT;

/// Why there is no connection to the server. Each message ends with the fix, if the workstation has one.
/// `address` and `proxy` are `HOST:PORT`, with no password.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot reach the server at {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    #[error(
        "the proxy at {proxy} is not a plain HTTP one; set HTTPS_PROXY to an http:// address, or add the \
         server to NO_PROXY"
    )]
    ProxyUnsupported { proxy: String },
    #[error("cannot reach the proxy at {proxy}: {cause}; correct HTTPS_PROXY, or add the server to NO_PROXY")]
    ProxyUnreachable { proxy: String, cause: io::Error },
    #[error(
        "the proxy at {proxy} {}; set HTTPS_PROXY to http://USER:PASSWORD@{proxy}, with both percent-encoded",
        if *were_given { "refused the credentials" } else { "wants credentials" }
    )]
    ProxyWantsCredentials { proxy: String, were_given: bool },
    #[error(
        "the proxy at {proxy} refused a tunnel to {address} ({}); have it allow CONNECT to that host and \
         port, or add the server to NO_PROXY",
        status.map_or("it gave no HTTP answer".into(), |it| format!("it answered {it}"))
    )]
    ProxyRefused { proxy: String, address: String, status: Option<u16> },
    #[error("the proxy at {proxy} cannot reach the server at {address} (it answered {status})")]
    UnreachableByProxy { proxy: String, address: String, status: u16 },
    /// TLS inspection, or another server.
    #[error(
        "the server at {address} is not trusted: its certificate was issued by \"{issuer}\", which is not the \
         authority that the enrolment token pins. If a proxy inspects TLS, exempt this address; if the server \
         was set up anew, enrol again"
    )]
    ForeignAuthority { address: String, issuer: String },
    #[error(
        "the server at {address} is not trusted: its certificate is not valid ({cause}); tell its administrator"
    )]
    Certificate { address: String, cause: CertificateError },
    #[error(
        "what answers at {address} does not speak the server's TLS 1.3 ({cause}). If a proxy inspects TLS, \
         exempt this address"
    )]
    Handshake { address: String, cause: rustls::Error },
}

/// The proxy through which this process reaches `address`, as `HOST:PORT`.
pub fn proxy_for(address: &str) -> Option<String> {
    choose(&Matcher::from_system(), address).map(|(proxy, _)| address_of(proxy.uri()))
}

/// A connection to any `HOST:PORT` through this process's proxy. None if that address is reached directly.
pub(crate) async fn through_proxy(address: &str) -> Option<Result<TcpStream, ConnectError>> {
    let (proxy, server) = choose(&Matcher::from_system(), address)?;
    Some(tunnel(&proxy, server).await)
}

pub(super) async fn open(address: &str, config: ClientConfig) -> Result<TlsStream<TcpStream>, ConnectError> {
    let tcp = match through_proxy(address).await {
        Some(tunnel) => tunnel?,
        None => dial(address).await.map_err(|cause| classify(address, cause))?,
    };
    let handshake = async {
        // A balancer that passes TLS through goes by this name. The certificate need not have it.
        let host = address.rsplit_once(':').unwrap_or_default().0.to_owned();
        let name = ServerName::try_from(host).or(tls::SERVER_NAME.try_into()).map_err(io::Error::other)?;
        timeout(SERVER_TIMEOUT, TlsConnector::from(Arc::new(config)).connect(name, tcp)).await?
    };
    handshake.await.map_err(|cause| classify(address, cause))
}

/// A proxy on another machine would take a loopback address for its own.
fn choose(settings: &Matcher, address: &str) -> Option<(Intercept, Uri)> {
    // Under a scheme such as socks5, `Url` would leave an IP address as text.
    let is_loopback = |uri: &Uri| {
        Url::parse(&format!("http://{}", address_of(uri))).is_ok_and(|url| address::is_loopback(&url))
    };
    let server: Uri = format!("https://{address}").parse().ok()?;
    let proxy = settings.intercept(&server)?;
    (!is_loopback(&server) || is_loopback(proxy.uri())).then_some((proxy, server))
}

fn address_of(uri: &Uri) -> String {
    let usual_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual_port))
}

async fn dial(address: &str) -> io::Result<TcpStream> {
    let tcp = timeout(SERVER_TIMEOUT, TcpStream::connect(address)).await??;
    tcp.set_nodelay(true).map(|()| tcp)
}

async fn tunnel(through: &Intercept, server: Uri) -> Result<TcpStream, ConnectError> {
    let proxy = address_of(through.uri());
    let address = address_of(&server);
    if through.uri().scheme_str() != Some("http") {
        return Err(ConnectError::ProxyUnsupported { proxy });
    }
    let tcp = match dial(&proxy).await {
        Ok(tcp) => tcp,
        Err(cause) => return Err(ConnectError::ProxyUnreachable { proxy, cause }),
    };
    // The tunnel's error leaves out the status, which is what tells one fault from another.
    let answer = Arc::new(Mutex::new(Vec::<u8>::new()));
    let heard = answer.clone();
    let mut tcp = Some(TokioIo::new(InspectReader::new(tcp, move |bytes: &[u8]| heard.lock().extend(bytes))));
    let once = tower::service_fn(move |_| {
        future::ready(tcp.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    let mut tunnel = Tunnel::new(through.uri().clone(), once);
    if let Some(credentials) = through.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    if let Ok(Ok(tcp)) = timeout(SERVER_TIMEOUT, tunnel.oneshot(server)).await {
        return Ok(tcp.into_inner().into_inner());
    }
    let status = status_of(&answer.lock());
    Err(match status {
        // Tinyproxy answers a wrong password with 401.
        Some(401 | 407) => {
            ConnectError::ProxyWantsCredentials { proxy, were_given: through.basic_auth().is_some() }
        }
        Some(status @ (500 | 502..=504)) => ConnectError::UnreachableByProxy { proxy, address, status },
        status => ConnectError::ProxyRefused { proxy, address, status },
    })
}

fn status_of(answer: &[u8]) -> Option<u16> {
    let code = answer.strip_prefix(b"HTTP/")?.split(u8::is_ascii_whitespace).nth(1)?;
    str::from_utf8(code).ok()?.parse().ok()
}

fn classify(address: &str, cause: io::Error) -> ConnectError {
    let address = address.to_owned();
    match cause.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()).cloned() {
        Some(rustls::Error::InvalidCertificate(cause)) => match ForeignAuthority::behind(&cause) {
            Some(foreign) => ConnectError::ForeignAuthority { address, issuer: foreign.issuer.clone() },
            None => ConnectError::Certificate { address, cause },
        },
        Some(cause) => ConnectError::Handshake { address, cause },
        None => ConnectError::Unreachable { address, cause },
    }
}

/// These call pure functions alone: nothing is resolved, and nothing dialled.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_chosen_by_the_servers_address() {
        for (setting, exceptions, server, expected) in [
            ("http://dana:pw@proxy.test:3128/", "", "audit.test:7443", Some("proxy.test:3128")),
            ("proxy.test", "other.test", "audit.test:7443", Some("proxy.test:80")),
            ("proxy.test", "other.test, .corp.test", "audit.corp.test:7443", None),
            ("proxy.test", "192.0.2.0/24", "192.0.2.7:7443", None),
            ("proxy.test", "", "127.0.0.1:7443", None),
            ("proxy.test", "", "localhost:7443", None),
            ("http://[::1]:3128", "", "127.0.0.1:7443", Some("[::1]:3128")),
            ("socks5://127.0.0.1:1080", "", "127.0.0.1:7443", Some("127.0.0.1:1080")),
            ("", "", "audit.test:7443", None),
        ] {
            let settings = Matcher::builder().https(setting).no(exceptions).build();
            let chosen = choose(&settings, server).map(|(proxy, _)| address_of(proxy.uri()));
            assert_eq!(chosen.as_deref(), expected, "{setting} for {server}");
        }
    }
}
