//! Talks to one provider.

use std::time::Duration;

use countersign_clock::{Clock, Deadline};
use countersign_record::{
    grammar::{NAME, REASON},
    schema::Provider,
};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Host, Url, form_urlencoded};
use zeroize::Zeroizing;

use super::{
    Identity,
    identity::{self, Claims},
    keys::{KeyCache, KeySet},
};
use crate::error::{Error, Result};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const FRESH_FOR: Duration = Duration::from_secs(600);

type Secret = Option<Zeroizing<Vec<u8>>>;

pub(super) struct Client {
    pub provider: Provider,
    pub endpoints: Endpoints,
    secret: Secret,
    http: reqwest::Client,
    keys: Mutex<KeyCache>,
    stale_at: Deadline,
}

#[derive(Deserialize)]
pub(super) struct Endpoints {
    issuer: String,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    pub device_authorization_endpoint: Option<Url>,
    #[serde(default)]
    pub code_challenge_methods_supported: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

/// An OAuth error code, such as `access_denied`, and any description.
pub(super) struct Refusal(pub String, pub Option<String>);

impl Client {
    pub async fn discover(provider: Provider, secret: Secret, clock: &Clock) -> Result<Client> {
        let document = format!("{}/.well-known/openid-configuration", provider.issuer.trim_end_matches('/'));
        let document = Url::parse(&document).ok().filter(|url| url.scheme() == "https" || is_loopback(url));
        let document =
            document.ok_or_else(|| Error::Invalid("an issuer is a URL that begins with https://".into()))?;
        let http =
            reqwest::Client::builder().timeout(ANSWER_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = match document.scheme() {
            "https" => http.https_only(true),
            _ => http.no_proxy().tls_certs_only([]),
        };
        let http =
            http.build().map_err(|error| Error::Setup(format!("cannot make an HTTP client: {error}")))?;
        let endpoints: Endpoints = get(http.get(document.clone()), "its discovery document").await?;
        if endpoints.issuer != provider.issuer {
            return Err(Error::Provider(
                "names another issuer in its discovery document; even a last slash counts".into(),
            ));
        }
        let Endpoints { jwks_uri, authorization_endpoint, token_endpoint, .. } = &endpoints;
        let optional = endpoints.userinfo_endpoint.iter().chain(&endpoints.device_authorization_endpoint);
        let is_safe = |url: &Url| url.scheme() == "https" || (is_loopback(url) && is_loopback(&document));
        if !optional.chain([jwks_uri, authorization_endpoint, token_endpoint]).all(is_safe) {
            return Err(Error::Provider("names an endpoint that does not begin with https://".into()));
        }
        Ok(Client {
            provider,
            endpoints,
            secret,
            http,
            keys: Mutex::default(),
            stale_at: clock.deadline(FRESH_FOR),
        })
    }

    pub fn serves(&self, provider: &Provider, secret: &Secret, clock: &Clock) -> bool {
        self.provider == *provider && self.secret == *secret && !clock.has_passed(self.stale_at)
    }

    pub async fn check_keys(&self) -> Result<()> {
        self.fetch_keys().await.map(drop)
    }

    /// As the client: with its secret if it has one, and else by its id.
    pub async fn post<T: DeserializeOwned>(
        &self,
        url: &Url,
        form: &[(&str, &str)],
    ) -> Result<Result<T, Refusal>> {
        let (request, id) = (self.http.post(url.clone()), self.provider.client_id.as_str());
        // RFC 6749, 2.3.1.
        let encoded = |bytes| form_urlencoded::byte_serialize(bytes).collect::<String>();
        let request = match &self.secret {
            Some(secret) => request.basic_auth(encoded(id.as_bytes()), Some(encoded(secret))).form(form),
            None => request.form(&[form, &[("client_id", id)]].concat()),
        };
        let (status, answer) = send(request).await?;
        match answer["error"].as_str() {
            Some(code) => Ok(Err(Refusal(code.into(), answer["error_description"].as_str().map(Into::into)))),
            None => parse(status, answer, "what OpenID Connect prescribes").map(Ok),
        }
    }

    pub async fn identify(&self, tokens: Tokens, nonce: Option<&str>, clock: &Clock) -> Result<Identity> {
        let header = identity::header(&tokens.id_token)?;
        let keys = self.keys.lock().await.find(&header, clock, || self.fetch_keys()).await?;
        let mut claims =
            Claims::verify(&tokens.id_token, &header, &keys, &self.provider, nonce, clock.now())?;
        // A provider that follows the specification to the letter keeps the profile out of the ID token.
        if let Some((url, token)) = self.endpoints.userinfo_endpoint.clone().zip(tokens.access_token)
            && claims.lack_profile(&self.provider)
        {
            claims.add(get(self.http.get(url).bearer_auth(token), "the person's claims").await?)?;
        }
        claims.identity(&self.provider)
    }

    async fn fetch_keys(&self) -> Result<KeySet> {
        KeySet::usable(&get(self.http.get(self.endpoints.jwks_uri.clone()), "its keys").await?)
    }
}

impl From<Refusal> for Error {
    fn from(Refusal(code, description): Refusal) -> Error {
        // Entra follows its first line with ids for its own support.
        let first_line =
            description.as_deref().and_then(|text| text.lines().next()).filter(|line| !line.is_empty());
        let said = first_line.map(|line| format!(" It says: {}", REASON.fit(line))).unwrap_or_default();
        match code.as_str() {
            "access_denied" => Error::Forbidden(format!("the sign-in was declined at the provider.{said}")),
            "invalid_grant" | "expired_token" => {
                Error::SignInRefused(format!("the sign-in has expired or is used up; begin again.{said}"))
            }
            _ => Error::Provider(format!(
                "answered `{}`; check how this client is registered there.{said}",
                NAME.fit(&code)
            )),
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
}

async fn get<T: DeserializeOwned>(request: RequestBuilder, what: &str) -> Result<T> {
    let (status, answer) = send(request).await?;
    parse(status, answer, what)
}

fn parse<T: DeserializeOwned>(status: StatusCode, answer: Value, what: &str) -> Result<T> {
    let parsed = serde_json::from_value(answer).ok().filter(|_| status.is_success());
    parsed.ok_or_else(|| Error::Provider(format!("answered {status}, and not with {what}")))
}

/// An answer that is not JSON is null.
async fn send(request: RequestBuilder) -> Result<(StatusCode, Value)> {
    let unreachable = |error: reqwest::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        tracing::warn!(
            "cannot reach a sign-in provider: {}",
            causes.skip(1).last().map_or("no answer".into(), ToString::to_string)
        );
        Error::Provider("cannot be reached; the server's log says why".into())
    };
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error::Provider("answered with more than 1 MiB".into()));
        }
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}
