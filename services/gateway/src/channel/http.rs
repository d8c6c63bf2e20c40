use std::{
    error::Error,
    iter,
    sync::OnceLock,
    time::{Duration, UNIX_EPOCH},
};

use countersign_clock::Clock;
use countersign_contract::{HttpRequest, HttpTemplate};
use countersign_ipc::vault::ServerSecret;
use countersign_platform::address;
use countersign_record::{
    Id, Time,
    grammar::TOKEN,
    schema::{Category, Cause, Outcome},
};
use reqwest::{
    Client, ClientBuilder, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER},
    redirect, retry,
};
use url::Url;

use super::{
    Exchange, MAX_RESPONSE_BYTES, Message,
    oauth::{self, bearer},
    outcome, resolver,
};
use crate::vault::Credential;

/// Shorter than servers' usual limits: reusing a connection just as it closes leaves a call uncertain.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(2);
pub(crate) const CORRELATION_HEADER: HeaderName = HeaderName::from_static("x-correlation-id");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Each client is built at first use, since loading the system's roots is slow and may fail.
pub(crate) struct HttpChannel {
    plain_loopback: OnceLock<Client>,
    tls_loopback: OnceLock<Client>,
    remote: OnceLock<Client>,
    clock: Clock,
}

impl HttpChannel {
    pub(crate) fn new(clock: Clock) -> HttpChannel {
        let [plain_loopback, tls_loopback, remote] = Default::default();
        HttpChannel { plain_loopback, tls_loopback, remote, clock }
    }

    /// A client can't be built without any.
    pub(crate) fn has_roots() -> bool {
        Client::builder().build().is_ok()
    }

    pub(crate) async fn send(
        &self,
        template: &HttpTemplate,
        request: &HttpRequest,
        credential: &Credential,
        call: Id,
        trace_header: Option<(&'static str, String)>,
    ) -> Exchange {
        let (name, secret) = match self.authentication(credential, template.timeout).await {
            Ok(header) => header,
            Err(outcome) => return outcome.into(),
        };
        let Some(request) = self.build(template, request, credential, (name, secret.clone()), call) else {
            return outcome(Category::LocalFailure).into();
        };
        let request =
            trace_header.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return failure(&error).into(),
        };
        if let (StatusCode::UNAUTHORIZED, Some(oauth)) = (response.status(), credential.oauth()) {
            oauth.retire(&secret);
        }
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = asked.and_then(|text| retry_after(text, self.clock.now()));
        Exchange { retry_after, ..read(response, template, credential).await }
    }

    pub(crate) async fn renew(&self, secret: &ServerSecret) -> Result<ServerSecret, Outcome> {
        let unusable = || outcome(Category::LocalFailure);
        let sign_in = secret.sign_in.as_deref().ok_or_else(unusable)?;
        let http = self.client(&sign_in.client.token_url).ok_or_else(unusable)?;
        oauth::renew(secret, sign_in, http, &self.clock).await
    }

    /// The header that presents the credential.
    pub(crate) async fn authentication(
        &self,
        credential: &Credential,
        timeout: Duration,
    ) -> Result<(HeaderName, HeaderValue), Outcome> {
        let unusable = || outcome(Category::LocalFailure);
        let Some(oauth) = credential.oauth() else {
            return credential.header().ok_or_else(unusable);
        };
        let http = self.client(&oauth.client.token_url).ok_or_else(unusable)?;
        Ok((AUTHORIZATION, bearer(&oauth, http, timeout, &self.clock).await?))
    }

    fn build(
        &self,
        template: &HttpTemplate,
        request: &HttpRequest,
        credential: &Credential,
        (secret_name, secret): (HeaderName, HeaderValue),
        call: Id,
    ) -> Option<RequestBuilder> {
        let mut url = credential.url().clone();
        url.set_path(&format!("{}{}", credential.url().path().trim_end_matches('/'), request.path));
        url.set_query(request.query.as_deref());

        let mut headers = request.headers.clone();
        headers.entry(ACCEPT).or_insert(JSON);
        if request.body.is_some() {
            headers.entry(CONTENT_TYPE).or_insert(JSON);
        }
        for name in template.idempotency_header.iter().chain([&CORRELATION_HEADER]) {
            headers.insert(name, call.to_string().try_into().ok()?);
        }
        headers.insert(secret_name, secret);
        // Some servers refuse a POST that does not state its length.
        if request.body.is_none() && !template.method.is_safe() {
            headers.insert(reqwest::header::CONTENT_LENGTH, 0.into());
        }
        let builder = self.client(&url)?.request(template.method.clone(), url);
        let builder = builder.headers(headers).timeout(template.timeout);
        Some(match &request.body {
            Some(body) => builder.body(body.clone()),
            None => builder,
        })
    }

    pub(crate) fn client(&self, url: &Url) -> Option<&Client> {
        let slot = match (url.scheme() == "https", address::is_loopback(url)) {
            (false, _) => &self.plain_loopback,
            (true, true) => &self.tls_loopback,
            (true, false) => &self.remote,
        };
        client_in(slot, url, |builder| builder)
    }
}

/// The client in `slot`, which is built at first use for destinations like `url`.
pub(crate) fn client_in<'a>(
    slot: &'a OnceLock<Client>,
    url: &Url,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Option<&'a Client> {
    slot.get().or_else(|| {
        // A redirect would carry the credential elsewhere, and a silent retry would go unrecorded.
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .dns_resolver(resolver::Resolver)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")));
        let builder = match (url.scheme() == "https", address::is_loopback(url)) {
            (false, _) => builder.no_proxy().tls_certs_only([]),
            (true, true) => builder.no_proxy(),
            (true, false) => builder,
        };
        let complain =
            |_: &_| tracing::error!("cannot set up TLS; install CA certificates or set SSL_CERT_FILE");
        let client = adjust(builder).build().inspect_err(complain).ok()?;
        Some(slot.get_or_init(|| client))
    })
}

/// The error's own text holds the URL, and with it the agent's values, so it is never repeated.
pub(crate) fn failure(error: &reqwest::Error) -> Outcome {
    let causes = || iter::successors(error.source(), |&cause| cause.source());
    // Connecting knows nothing of the request but its host.
    if let Some(cause) = causes().last().filter(|_| error.is_connect()) {
        let host = error.url().and_then(Url::host_str);
        tracing::warn!(host, cause = cause.to_string(), "cannot connect");
    }
    if let Some(unreachable) = causes().find_map(|cause| cause.downcast_ref::<address::Unreachable>()) {
        return resolver::outcome_of(unreachable);
    }
    if error.is_builder() {
        return outcome(Category::LocalFailure);
    }
    let category = if error.is_timeout() { Category::DestinationTimeout } else { Category::NetworkFailure };
    Outcome { uncertain: !error.is_connect(), ..outcome(category) }
}

/// A server that failed may have acted first, and one that redirects often has. Only 307 and 308 say that it has not.
pub(crate) fn leaves_write_in_doubt(status: u32) -> bool {
    matches!(status, 300..=303 | 500 | 502..=504 | 506..=599)
}

/// It is a number of seconds, or a date.
fn retry_after(text: &str, now: Time) -> Option<Duration> {
    let until_date = || {
        let date = httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(date.saturating_sub(now.since(Time::default())))
    };
    text.trim().parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until_date)
}

/// Unless the contract says what a success looks like, one with a broken body has still taken effect.
async fn read(response: Response, template: &HttpTemplate, credential: &Credential) -> Exchange {
    let status = response.status();
    let request_id =
        template.request_id_header.as_ref().and_then(|name| response.headers().get(name)?.to_str().ok());
    let request_id = request_id.filter(|id| TOKEN.accepts(id) && !credential.matcher().is_in(id));
    let mut outcome = Outcome {
        status_code: Some(status.as_u16().into()),
        destination_request_id: request_id.map(str::to_owned),
        uncertain: leaves_write_in_doubt(status.as_u16().into()) && !template.method.is_safe(),
        ..outcome(if status.is_success() { Category::Completed } else { Category::DestinationRejected })
    };
    let head = Message::default().with_headers(response.headers());
    let bytes = read_body(response, MAX_RESPONSE_BYTES, &mut outcome).await;
    let mut exchange =
        if outcome.transport_completed { Exchange::answered(outcome, &bytes) } else { outcome.into() };
    if status.is_success()
        && let Some(error) = template.failure_in(exchange.body.as_ref())
    {
        // GraphQL gives `data` beside its errors once it has begun to act.
        let may_have_acted =
            exchange.body.take().is_none_or(|answer| answer.get("errors").and(answer.get("data")).is_some());
        exchange.outcome.uncertain = may_have_acted && !template.method.is_safe();
        exchange.outcome.set_category(Category::DestinationRejected);
        exchange.outcome.cause.get_or_insert(Cause::NotASuccess.into());
        exchange.error = Some(error.into());
    }
    Exchange { response: head.with("body", bytes), ..exchange }
}

/// Reads up to `max_bytes`, counted after decompression, and notes in `outcome` how that went.
pub(super) async fn read_body(mut response: Response, max_bytes: usize, outcome: &mut Outcome) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Ok(chunk) = response.chunk().await {
        let Some(chunk) = chunk else {
            outcome.transport_completed = true;
            break;
        };
        outcome.response_bytes += chunk.len() as u64;
        if bytes.len() + chunk.len() > max_bytes {
            outcome.set_cause(Cause::ResponseTooLarge);
            break;
        }
        bytes.extend(chunk);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use reqwest::dns::{Name, Resolve, Resolving};

    use super::*;

    /// Gives no address, so nothing is looked up or dialled.
    struct Refusing;

    impl Resolve for Refusing {
        fn resolve(&self, _: Name) -> Resolving {
            Box::pin(async { Err(address::Unreachable::Refused.into()) })
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = Time::from_ms(1_445_412_450_000);
        let waits = ["120", "Wed, 21 Oct 2015 07:28:00 GMT", "Wed, 21 Oct 2015 07:00:00 GMT", "soon", "-1"];
        let seconds = waits.map(|text| retry_after(text, now).map(|wait| wait.as_secs()));
        assert_eq!(seconds, [Some(120), Some(30), Some(0), None, None]);
    }

    #[tokio::test]
    async fn a_resolvers_refusal_reaches_the_record() {
        countersign_wire::tls::provider().install_default().ok();
        let client = Client::builder().no_proxy().tls_certs_only([]).dns_resolver(Refusing).build().unwrap();
        let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}", own.local_addr().unwrap().port());
        let outcome = failure(&client.get(url).send().await.unwrap_err());
        assert_eq!(
            (outcome.category(), outcome.cause(), outcome.uncertain),
            (Category::AuthorizationDenied, Cause::AddressRefused, false)
        );
    }
}
