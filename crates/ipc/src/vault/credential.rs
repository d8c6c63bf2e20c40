//! A credential as it is sent to the gateway and stored, and the destinations that it may name.

use countersign_platform::{Error, address};
use countersign_record::grammar::{HOST_NAME, PATH};
use http::HeaderValue;
use serde::{Deserialize, Serialize};
use url::Url;
use zeroize::Zeroizing;

use crate::broker::BrokerTerms;

const MAX_URL_BYTES: usize = 2048;

const TOKEN_URL_RULE: &str =
    "--token-url takes an address such as https://login.example.com/oauth/token, with no user or password";

/// It has no `Debug`, so that no log can print it.
#[derive(Clone, Serialize, Deserialize)]
pub struct CredentialData {
    pub scheme: Scheme,
    pub url: Url,
    pub secret: Zeroizing<String>,
    /// Present if agents' commands may use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<Box<BrokerTerms>>,
}

/// How a secret is presented.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    Bearer,
    /// The secret is `user:password`.
    Basic,
    Header(String),
    /// The secret is this client's. It goes to the token URL alone, and the token to the destination.
    Oauth2(Box<OAuthClient>),
    /// The secret is a private key in OpenSSH's format, for the host that has this key.
    Ssh(HostKey),
    /// The secret is `KEY_ID:SECRET_KEY`, perhaps with `:SESSION_TOKEN`, and signs requests by Signature Version 4.
    Aws,
    /// The secret is a certificate and its private key, in PEM.
    ClientCertificate,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HostKey {
    /// As `ssh-ed25519`. A host with several keys is asked for this kind first.
    pub algorithm: String,
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OAuthClient {
    pub token_url: Url,
    pub id: String,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// Otherwise by basic authentication.
    pub secret_in_body: bool,
}

impl OAuthClient {
    pub fn new(
        token_url: &str,
        id: String,
        scope: Option<String>,
        audience: Option<String>,
        secret_in_body: bool,
    ) -> Result<OAuthClient, Error> {
        let token_url = Url::parse(token_url.trim()).map_err(|_| Error::usage(TOKEN_URL_RULE))?;
        let client = OAuthClient { token_url, id, scope, audience, secret_in_body };
        client.check().map(|()| client)
    }

    pub fn check(&self) -> Result<(), Error> {
        if ![&self.id].into_iter().chain(&self.scope).chain(&self.audience).all(|text| PATH.accepts(text)) {
            return Err(Error::usage(format!(
                "a client id, the scopes and an audience are each {}",
                PATH.rule
            )));
        }
        check_web_url(&self.token_url, TOKEN_URL_RULE)
    }
}

pub fn secret_header(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(&Zeroizing::new(text)).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Whether a secret may be sent to `url`. `rule` is the complaint about a malformed one.
pub fn check_web_url(url: &Url, rule: &str) -> Result<(), Error> {
    if !matches!(url.scheme(), "http" | "https") || url.authority().contains('@') {
        return Err(Error::usage(rule));
    }
    check_place(url, rule)?;
    if url.scheme() == "http" && !address::is_loopback(url) {
        return Err(Error::usage(
            "plain http would expose the secret, so it is for loopback only; use an https URL",
        ));
    }
    Ok(())
}

/// Checks the host, the port and the length of a URL of any scheme.
pub fn check_place(url: &Url, rule: &str) -> Result<(), Error> {
    let host = url.host_str().unwrap_or_default();
    let has_port = url.port_or_known_default().is_some_and(|port| port != 0);
    if !HOST_NAME.accepts(host) || !has_port || url.fragment().is_some() || url.as_str().len() > MAX_URL_BYTES
    {
        return Err(Error::usage(rule));
    }
    address::check_host(host).map_err(Error::usage)
}
