//! Sign-in in a browser, for the console or for a terminal: the authorization code flow, with PKCE.
//!
//! A provider knows one redirect URI, which is the server's. For a terminal, the server passes the answer on to a port
//! on the browser's own machine. So a link that someone else has sent signs that person in nowhere.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_api::{BrowserFlow, SignedIn};
use countersign_proof::{random, sha256};
use serde::{Deserialize, Serialize};

use super::{client::Refusal, step};
use crate::{
    access::{
        sign_in,
        signed::{self, Signed},
    },
    error::{Error, Result},
    tenant::{Tenant, Tenants},
};

const CALLBACK_PATH: &str = "/sign-in/callback";
/// A terminal's `state` begins with this and its port.
const TERMINAL: &str = "terminal.";
const FINISH_WITHIN: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Ticket {
    state: String,
    nonce: String,
    verifier: String,
}

impl Signed for Ticket {
    const AUDIENCE: &'static str = "countersign/code-flow";
    const INVALID: &'static str = "this sign-in did not begin in this browser; begin again";
    const EXPIRED: &'static str = "the sign-in took more than 10 minutes; begin again";
}

pub(super) fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random::<32>())
}

pub(super) fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(verifier.as_bytes()))
}

/// The ticket goes into a cookie, which ties the provider's answer to that browser. It holds the verifier.
pub(crate) async fn begin_code_flow(tenants: &Tenants, tenant: &str) -> Result<BrowserFlow> {
    begin(tenants, tenant, random_text()).await
}

/// The ticket stays in the terminal that listens on `port`.
pub(crate) async fn begin_terminal_flow(tenants: &Tenants, tenant: &str, port: u16) -> Result<BrowserFlow> {
    begin(tenants, tenant, format!("{TERMINAL}{port}.{}", random_text())).await
}

/// Where to send the browser, if the provider's answer is for a terminal.
pub(crate) fn pass_to_terminal(query: &str) -> Option<String> {
    let (_, state) = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state")?;
    let port: u16 = state.strip_prefix(TERMINAL)?.split('.').next()?.parse().ok()?;
    Some(format!("http://127.0.0.1:{port}/?{query}"))
}

async fn begin(tenants: &Tenants, tenant: &str, state: String) -> Result<BrowserFlow> {
    let tenant = &*tenants.named(tenant).await?;
    let client = step(tenant, async |client| Ok(client)).await?;
    let (nonce, verifier) = (random_text(), random_text());
    let mut url = client.endpoints.authorization_endpoint.clone();
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &client.provider.client_id),
        ("redirect_uri", &redirect_uri(tenant)),
        ("scope", &client.provider.scopes),
        ("state", &state),
        ("nonce", &nonce),
        ("code_challenge", &challenge_of(&verifier)),
        ("code_challenge_method", "S256"),
    ]);
    let ticket = Ticket { state, nonce, verifier }.sign(tenant, tenant.now() + FINISH_WITHIN)?;
    Ok(BrowserFlow { url: url.into(), id: ticket })
}

/// `query` is that of the request to [`CALLBACK_PATH`].
pub(crate) async fn finish_code_flow(tenants: &Tenants, ticket: &str, query: &str) -> Result<SignedIn> {
    let (tenant, ticket, _) = signed::open::<Ticket>(tenants, ticket).await?;
    let answer: &HashMap<String, String> =
        &url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    if answer.get("state") != Some(&ticket.state) {
        return Err(Error::Unauthenticated(Ticket::INVALID));
    }
    if let Some(code) = answer.get("error") {
        return Err(Refusal(code.clone(), answer.get("error_description").cloned()).into());
    }
    let code = answer.get("code").ok_or(Error::Unauthenticated("the provider sent no code; begin again"))?;
    let tenant = &*tenant;
    step(tenant, |client| async move {
        // RFC 9207: tenants share the callback, and one's provider must not be sent another's code.
        if answer.get("iss").is_some_and(|issuer| *issuer != client.provider.issuer) {
            return Err(Error::Unauthenticated("the answer is from another provider; begin again"));
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect_uri(tenant)),
            ("code_verifier", &ticket.verifier),
        ];
        let tokens = client.post(&client.endpoints.token_endpoint, &form).await??;
        let identity = client.identify(tokens, Some(&ticket.nonce), &tenant.shared.clock).await?;
        sign_in::admit(tenant, &client.provider, identity).await
    })
    .await
}

pub(super) fn redirect_uri(tenant: &Tenant) -> String {
    tenant.shared.config.api.public_url() + CALLBACK_PATH
}
