//! The access token of a server that the user has signed in to.

use countersign_ipc::vault::ServerSecret;
use countersign_record::schema::{Category, Cause, Outcome};
use reqwest::{Response, StatusCode, header::WWW_AUTHENTICATE};
use rmcp::transport::auth::WWWAuthenticateParams;

use super::{Fault, Link};
use crate::{account::SecretUnavailable, channel::outcome_because};

const MAX_SCOPES: usize = 32;

impl Link {
    /// As the vault has them now, so that locking it or changing them holds at once.
    pub(super) fn secrets(&self) -> Result<Vec<ServerSecret>, Fault> {
        self.relay.account.server_secrets(&self.relay.terms).map_err(|unavailable| {
            let cause = match unavailable {
                SecretUnavailable::Locked => Cause::VaultLocked,
                SecretUnavailable::Missing(_) => Cause::CredentialMissing,
            };
            (outcome_because(Category::LocalFailure, cause), format!("Tell the user that {unavailable}."))
        })
    }

    /// Renews an access token that is due, or that `was_refused`. Tells whether there was one.
    pub(super) async fn renew(&self, secrets: &[ServerSecret], was_refused: bool) -> Result<bool, Fault> {
        let now = self.relay.runner.clock.now();
        let is_stale = |secret: &&ServerSecret| {
            let sign_in = secret.sign_in.as_ref().filter(|sign_in| sign_in.refresh_token.is_some());
            sign_in.is_some_and(|sign_in| was_refused || sign_in.renew_at.is_some_and(|due| due <= now))
        };
        let Some(stale) = secrets.iter().find(is_stale).cloned() else { return Ok(false) };
        let relay = self.relay.clone();
        let renewal = self
            .relay
            .runner
            .recorder
            .tasks
            .spawn(async move { relay.account.renew(&stale, &relay.runner.http).await });
        let failed = |outcome: Outcome| match outcome.category() {
            Category::DestinationRejected => {
                (outcome, format!("The sign-in has ended.{}", self.ask_to_sign_in("")))
            }
            _ => (outcome, "The token could not be renewed, since its issuer is unreachable.".into()),
        };
        let lost = |_| Err(outcome_because(Category::LocalFailure, Cause::SignInFailed));
        renewal.await.unwrap_or_else(lost).map(|()| true).map_err(failed)
    }

    /// What the user can do about a refusal, if it is for want of a token or of a scope.
    pub(super) fn advice_on(&self, response: &Response) -> Option<String> {
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let challenge = WWWAuthenticateParams::parse(challenge.unwrap_or_default(), &self.url);
        let secrets = self.secrets().unwrap_or_default();
        let sign_in = secrets.iter().find_map(|secret| secret.sign_in.as_ref());
        match response.status() {
            StatusCode::FORBIDDEN if challenge.is_insufficient_scope() => {
                let held = sign_in.and_then(|sign_in| sign_in.client.scope.clone()).unwrap_or_default();
                Some(format!(
                    " It wants more scope.{}",
                    self.ask_to_sign_in(&format!("{held} {}", challenge.scope?))
                ))
            }
            StatusCode::UNAUTHORIZED if sign_in.is_none() && !secrets.is_empty() => {
                Some(" It refuses the vault's token.".into())
            }
            StatusCode::UNAUTHORIZED => Some(format!(
                "{} If it takes a token instead, see --credential in `countersign wrap --help`.",
                self.ask_to_sign_in("")
            )),
            _ => None,
        }
    }

    /// The scopes are the server's words, and the user may paste this command into a shell.
    fn ask_to_sign_in(&self, scopes: &str) -> String {
        let name = self
            .relay
            .terms
            .credentials
            .first()
            .cloned()
            .unwrap_or_else(|| format!("{}-sign-in", self.relay.terms.name));
        let mut words =
            vec!["countersign", "credential", "add", &name, "--mcp", "--url", self.url.as_str(), "--sign-in"];
        let mut scopes = Vec::from_iter(
            scopes.split_whitespace().filter(|scope| !scope.starts_with('-') && !scope.contains('`')),
        );
        scopes.sort_unstable();
        scopes.dedup();
        words.extend(scopes.into_iter().take(MAX_SCOPES).flat_map(|scope| ["--scope", scope]));
        format!(" Ask the user to run `{}`.", shlex::try_join(words).unwrap_or_default())
    }
}
