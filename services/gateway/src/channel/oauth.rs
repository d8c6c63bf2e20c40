//! Gets OAuth 2 tokens, for client credentials (RFC 6749, section 4.4) or for a refresh token (section 6).

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use countersign_clock::Clock;
use countersign_ipc::vault::{ServerSecret, SignIn, secret_header};
use countersign_record::schema::{Category, Cause, Outcome};
use reqwest::{
    Client, RequestBuilder,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
};
use serde::Deserialize;
use serde_json::Value;
use zeroize::Zeroizing;

use super::{http, outcome, outcome_because};
use crate::vault::{OAuth, Token};

const MAX_ANSWER_BYTES: usize = 64 * 1024;
/// For a token whose issuer does not say.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIFE: Duration = Duration::from_secs(24 * 3600);
/// A token is replaced this long before it lapses, or at half its life if that is later.
const MARGIN: Duration = Duration::from_secs(60);
/// A replaced token may still be valid, and a destination may still echo it.
const REMEMBERED_TOKENS: usize = 16;

#[derive(Deserialize)]
struct Answer {
    access_token: Zeroizing<String>,
    token_type: Option<String>,
    refresh_token: Option<Zeroizing<String>>,
    /// Seconds, which some issuers put in a string.
    #[serde(default)]
    expires_in: Value,
}

/// The `Authorization` header's value. If this fails, the action's own request has not left.
pub(super) async fn bearer(
    oauth: &OAuth<'_>,
    http: &Client,
    timeout: Duration,
    clock: &Clock,
) -> Result<HeaderValue, Outcome> {
    let fresh = async {
        let _fetching = oauth.tokens.fetching.lock().await;
        let is_fresh = |token: &&Token| token.fresh_until.is_some_and(|until| !clock.has_passed(until));
        if let Some(token) = oauth.tokens.newest_first.lock().front().filter(is_fresh) {
            return Ok(token.header.clone());
        }
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(oauth.client.scope.as_deref().map(|scope| ("scope", scope)));
        form.extend(oauth.client.audience.as_deref().map(|audience| ("audience", audience)));
        let (token, _) = fetch(oauth, form, http, clock).await?;
        let header = token.header.clone();
        let mut tokens = oauth.tokens.newest_first.lock();
        tokens.push_front(token);
        tokens.truncate(REMEMBERED_TOKENS);
        Ok(header)
    };
    let late = |_| Err(outcome_because(Category::DestinationTimeout, Cause::SignInFailed));
    tokio::time::timeout(timeout, fresh).await.unwrap_or_else(late)
}

/// The secret with a new access token and, if the issuer rotates them, a new refresh token.
pub(super) async fn renew(
    secret: &ServerSecret,
    sign_in: &SignIn,
    http: &Client,
    clock: &Clock,
) -> Result<ServerSecret, Outcome> {
    let lapsed = || outcome_because(Category::DestinationRejected, Cause::SignInFailed);
    let refresh_token = sign_in.refresh_token.as_ref().ok_or_else(lapsed)?;
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    form.extend(sign_in.client.audience.as_deref().map(|resource| ("resource", resource)));
    let client_secret = sign_in.client_secret.as_deref().map_or("", String::as_str);
    let oauth = OAuth { client: &sign_in.client, secret: client_secret, tokens: &Default::default() };
    let late = |_| Err(outcome_because(Category::DestinationTimeout, Cause::SignInFailed));
    let fetched = tokio::time::timeout(RENEWAL_TIMEOUT, fetch(&oauth, form, http, clock)).await;
    let (token, rotated) = fetched.unwrap_or_else(late)?;
    let refresh_token = Some(rotated.unwrap_or_else(|| refresh_token.clone()));
    let renew_at = token.fresh_until.map(|until| until.wall);
    Ok(secret.renewed(&token.text, SignIn { refresh_token, renew_at, ..sign_in.clone() }))
}

/// Gives the refresh token too, if the answer has one.
async fn fetch<'a>(
    oauth: &OAuth<'a>,
    form: Vec<(&'a str, &'a str)>,
    http: &Client,
    clock: &Clock,
) -> Result<(Token, Option<Zeroizing<String>>), Outcome> {
    let request = request(oauth, form, http).ok_or_else(|| outcome(Category::LocalFailure))?;
    let response = request.send().await.map_err(|error| {
        let Outcome { category, cause, .. } = http::failure(&error);
        Outcome { category, cause: cause.or(Some(Cause::SignInFailed.into())), ..Outcome::default() }
    })?;
    let status = response.status();
    let body = Zeroizing::new(http::read_body(response, MAX_ANSWER_BYTES, &mut Outcome::default()).await);
    let answer = serde_json::from_slice::<Answer>(&body).ok().filter(|_| status.is_success());
    answer
        .and_then(|mut answer| {
            let refresh_token = answer.refresh_token.take();
            Some((answer.into_token(clock)?, refresh_token))
        })
        .ok_or_else(|| {
            let host = oauth.client.token_url.host_str();
            tracing::warn!(host, status = status.as_u16(), "the token URL gave no bearer token");
            // Its status is not the destination's, so a contract must not read a meaning into it.
            outcome_because(Category::DestinationRejected, Cause::SignInFailed)
        })
}

fn request<'a>(
    oauth: &OAuth<'a>,
    mut form: Vec<(&'a str, &'a str)>,
    http: &Client,
) -> Option<RequestBuilder> {
    let mut request = http.post(oauth.client.token_url.clone()).header(ACCEPT, "application/json");
    if oauth.secret.is_empty() {
        form.push(("client_id", &oauth.client.id));
    } else if oauth.client.secret_in_body {
        form.extend([("client_id", oauth.client.id.as_str()), ("client_secret", oauth.secret)]);
    } else {
        // Some issuers look a client up by the form, however it proves itself.
        if form.contains(&("grant_type", "refresh_token")) {
            form.push(("client_id", &oauth.client.id));
        }
        let basic = format!("Basic {}", STANDARD.encode(oauth.user_and_password()));
        request = request.header(AUTHORIZATION, secret_header(basic)?);
    }
    Some(request.form(&form))
}

impl Answer {
    fn into_token(self, clock: &Clock) -> Option<Token> {
        let is_bearer = self.token_type.is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
        if !is_bearer || self.access_token.is_empty() {
            return None;
        }
        let seconds = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok());
        let life = seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(ASSUMED_LIFE)
            .min(MAX_LIFE);
        Some(Token {
            header: secret_header(format!("Bearer {}", *self.access_token))?,
            text: self.access_token,
            fresh_until: Some(clock.deadline(life - MARGIN.min(life / 2))),
        })
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::Time;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_replaced_before_it_lapses() {
        let clock = Clock::manual(Time::from_ms(1_800_000_000_000));
        let token = |answer| serde_json::from_value::<Answer>(answer).unwrap().into_token(&clock);
        for (expires_in, fresh_for) in [
            (json!(3600), 3540),
            (json!("3600"), 3540),
            (json!(10), 5),
            (json!(0), 0),
            (json!(null), 240),
            (json!(-1), 240),
            (json!(1e15), 86_340),
        ] {
            let token =
                token(json!({ "access_token": "t", "token_type": "BEARER", "expires_in": expires_in }));
            assert_eq!(
                clock.remaining(token.unwrap().fresh_until.unwrap()).as_secs(),
                fresh_for,
                "{expires_in}"
            );
        }
        assert!(token(json!({ "access_token": "t", "token_type": "DPoP" })).is_none());
        assert!(token(json!({ "access_token": "t\r\nx: y" })).is_none());
    }
}
