//! A secret for a wrapped MCP server, bound to the one command or URL that may get it.
//!
//! It is no [`CredentialData`](super::CredentialData): `wrap` relays any request and returns the whole answer, so
//! with a contract's credential it would be a way around the contract.

use countersign_platform::Error;
use countersign_record::Time;
use http::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;
use zeroize::Zeroizing;

use crate::{
    vault::{
        CredentialListing, MAX_SECRET_BYTES, OAuthClient, check_web_url, is_variable_name, secret_header,
    },
    wrap::{Asking, Target},
};

/// It has no `Debug`, so that no log can print it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServerSecret {
    target: Target,
    /// The command's environment variable, or the URL's header.
    slot: String,
    value: Zeroizing<String>,
    asking: Asking,
    /// Present if the value is an access token that a person signed in for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<Box<SignIn>>,
}

/// What it takes to get the next access token.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    /// Its `scope` is what was granted, and its `audience` the resource indicator.
    pub client: OAuthClient,
    pub client_secret: Option<Zeroizing<String>>,
    pub refresh_token: Option<Zeroizing<String>>,
    /// Absent if the issuer did not say when the access token lapses.
    pub renew_at: Option<Time>,
}

impl ServerSecret {
    /// `command` is the program, then its arguments.
    pub fn variable(
        command: Vec<String>,
        variable: &str,
        value: Zeroizing<String>,
    ) -> Result<ServerSecret, Error> {
        ServerSecret::new(Target::Command(command), variable, value)
    }

    /// `value` is the header's whole value, such as `Bearer abc`.
    pub fn header(url: &str, header: &str, value: Zeroizing<String>) -> Result<ServerSecret, Error> {
        ServerSecret::new(Target::url(url)?, header, value)
    }

    /// Approvals that hold wherever the secret is used, whatever the agent's configuration says.
    pub fn only_with(self, asking: Asking) -> ServerSecret {
        ServerSecret { asking, ..self }
    }

    fn new(target: Target, slot: &str, value: Zeroizing<String>) -> Result<ServerSecret, Error> {
        let secret =
            ServerSecret { target, slot: slot.into(), value, asking: Asking::default(), sign_in: None };
        secret.check().map(|()| secret)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.target.check()?;
        self.asking.check()?;
        if !(1..=MAX_SECRET_BYTES).contains(&self.value.len()) || self.value.contains('\0') {
            return Err(Error::usage("give the secret on stdin; it is 1 byte to 16 KiB of text"));
        }
        self.sign_in.iter().try_for_each(|sign_in| sign_in.client.check())?;
        match &self.target {
            Target::Command(_) if is_variable_name(&self.slot) => Ok(()),
            Target::Command(_) => Err(Error::usage("--env takes a variable's name alone, such as API_TOKEN")),
            Target::Url(_) if self.as_header().is_none() => {
                Err(Error::usage("--header takes a header's name alone, and the secret must be one line"))
            }
            Target::Url(url) => check_web_url(url, Target::URL_RULE),
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn asking(&self) -> &Asking {
        &self.asking
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// The same secret with a new access token.
    pub fn renewed(&self, token: &str, sign_in: SignIn) -> ServerSecret {
        ServerSecret {
            value: format!("Bearer {token}").into(),
            sign_in: Some(sign_in.into()),
            ..self.clone()
        }
    }

    pub fn as_variable(&self) -> Option<(String, Zeroizing<String>)> {
        matches!(self.target, Target::Command(_)).then(|| (self.slot.clone(), self.value.clone()))
    }

    pub fn as_header(&self) -> Option<(HeaderName, HeaderValue)> {
        Some((self.slot.parse().ok()?, secret_header(self.value.to_string())?))
    }

    pub fn listing(&self, name: &str) -> CredentialListing {
        let (kind, url) = match &self.target {
            Target::Command(words) => {
                ("env", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
            }
            Target::Url(url) => ("mcp header", Url::to_string(url)),
        };
        let token_url = self.sign_in.as_ref().map(|sign_in| sign_in.client.token_url.to_string());
        let kind = if token_url.is_some() { "mcp sign-in".into() } else { format!("{kind} {}", self.slot) };
        CredentialListing { name: name.into(), kind, url, token_url, host_key: None, broker: false }
    }
}
