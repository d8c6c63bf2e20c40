//! A secret, bound to the one destination that it may go to.

use std::sync::{Arc, OnceLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use countersign_contract::{MIN_FRAGMENT_BYTES, SecretMatcher};
use countersign_ipc::broker::{Api, Binding, BrokerTerms, SshBinding};
use countersign_ipc::vault::{
    CredentialData, CredentialListing, HostKey, MAX_SECRET_BYTES, Scheme, check_place, check_web_url,
    secret_header,
};
use countersign_platform::Error;
use countersign_record::{grammar::LABEL, schema::Channel};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use russh::keys::{PrivateKey, PublicKey, ssh_key::Fingerprint};
use serde::{Deserialize, Serialize};
use url::{Host, Url};
use zeroize::Zeroizing;

use super::{OAuth, SshKey, Tokens};

const SSH_PORT: u16 = 22;
const URL_RULE: &str =
    "--url takes an address such as https://api.example.com, with no user, password or query";
const SSH_URL_RULE: &str = "with --ssh, --url takes ssh://account@host or ssh://account@host:port";

/// It has no `Debug`, so that no log can print it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Credential {
    data: CredentialData,
    /// They are in memory alone, and so are forgotten with the credential when the vault is locked.
    #[serde(skip)]
    tokens: Arc<Tokens>,
    #[serde(skip)]
    pub(crate) clients: Arc<Clients>,
}

/// The broker's connections to one destination: with and without the secret, and for upgrades or not.
pub(crate) type Clients = [[OnceLock<reqwest::Client>; 2]; 2];

impl From<Credential> for CredentialData {
    fn from(credential: Credential) -> CredentialData {
        credential.data
    }
}

impl Credential {
    pub fn new(
        scheme: Scheme,
        url: &str,
        secret: Zeroizing<String>,
        broker: Option<BrokerTerms>,
    ) -> Result<Credential, Error> {
        let url = Url::parse(url.trim()).map_err(|_| Error::usage(URL_RULE))?;
        Credential::checked(CredentialData { scheme, url, secret, broker: broker.map(Box::new) })
    }

    pub(crate) fn checked(data: CredentialData) -> Result<Credential, Error> {
        let credential = Credential { data, tokens: Arc::default(), clients: Arc::default() };
        credential.check().map(|()| credential)
    }

    fn check(&self) -> Result<(), Error> {
        self.terms().map_or(Ok(()), BrokerTerms::check)?;
        match &self.data.scheme {
            Scheme::Ssh(host_key) => {
                check_ssh_url(&self.data.url)?;
                let is_whole = host_key.fingerprint.parse().is_ok_and(Fingerprint::is_sha256)
                    && self.private_key().is_some();
                return is_whole.then_some(()).ok_or_else(|| Error::usage("the SSH keys are malformed"));
            }
            Scheme::Oauth2(client) => client.check()?,
            _ => {}
        }
        check_web_url(&self.data.url, URL_RULE)?;
        let fault = if self.data.url.query().is_some() {
            URL_RULE
        } else if !(1..=MAX_SECRET_BYTES).contains(&self.data.secret.len()) {
            "give the secret on stdin; it is 1 byte to 16 KiB"
        } else if self.terms().is_some_and(|terms| terms.ca.is_some()) && self.roots().is_none() {
            "--ca takes a file of certificates in PEM"
        } else if matches!(self.data.scheme, Scheme::ClientCertificate) {
            let rule =
                || Error::usage("--client-certificate reads a certificate and its unencrypted key, in PEM");
            return self.identity().map(drop).ok_or_else(rule);
        } else if self.aws_keys().is_some()
            != self.terms().is_some_and(|terms| matches!(terms.api, Api::Aws { .. }))
        {
            "--aws reads `KEY_ID:SECRET_KEY` from stdin, perhaps with `:SESSION_TOKEN`"
        } else if self.data.secret.contains(char::is_control) {
            "the secret must be one line, with no control character"
        } else if matches!(self.data.scheme, Scheme::Basic) && !self.data.secret.contains(':') {
            "--basic reads `user:password` from stdin"
        } else if matches!(self.data.scheme, Scheme::Header(_)) && self.header().is_none() {
            "--header takes a header's name alone, such as X-Api-Key"
        } else {
            return Ok(());
        };
        Err(Error::usage(fault))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.data.url
    }

    /// Present if agents' commands may use it.
    pub(crate) fn terms(&self) -> Option<&BrokerTerms> {
        self.data.broker.as_deref()
    }

    pub(crate) fn binding(&self, name: &str) -> Option<Binding> {
        let BrokerTerms { api, placeholders, .. } = self.terms()?;
        let ssh = self.host_key().and_then(|host_key| {
            let public_key =
                PublicKey::from(self.private_key()?.public_key().key_data().clone()).to_openssh().ok()?;
            Some(SshBinding { public_key, host_key: host_key.fingerprint.clone() })
        });
        Some(Binding {
            name: name.into(),
            url: self.url().clone(),
            api: api.clone(),
            placeholders: placeholders.clone(),
            ssh,
        })
    }

    /// The authorities that vouch for the destination, if not the system's.
    pub(crate) fn roots(&self) -> Option<Vec<reqwest::Certificate>> {
        let roots = reqwest::Certificate::from_pem_bundle(self.terms()?.ca.as_ref()?.as_bytes()).ok();
        roots.filter(|roots| !roots.is_empty())
    }

    pub(crate) fn identity(&self) -> Option<reqwest::Identity> {
        let is_one = matches!(self.data.scheme, Scheme::ClientCertificate);
        is_one.then(|| reqwest::Identity::from_pem(self.data.secret.as_bytes()).ok())?
    }

    /// The key's id, the secret key and the session token.
    pub(crate) fn aws_keys(&self) -> Option<(&str, &str, Option<&str>)> {
        let mut parts = self.data.secret.splitn(3, ':').filter(|_| matches!(self.data.scheme, Scheme::Aws));
        Some((parts.next()?, parts.next()?, parts.next()))
    }

    pub(crate) fn host(&self) -> &str {
        self.data.url.host_str().unwrap_or_default()
    }

    pub(crate) fn port(&self) -> u16 {
        self.data.url.port_or_known_default().unwrap_or_default()
    }

    pub(crate) fn channel(&self) -> Channel {
        match self.data.url.scheme() {
            "ssh" => Channel::Ssh,
            "https" => Channel::Https,
            _ => Channel::Http,
        }
    }

    /// The account that an SSH credential signs in to.
    pub(crate) fn remote_account(&self) -> Option<String> {
        account_in(&self.data.url)
    }

    pub(crate) fn host_key(&self) -> Option<&HostKey> {
        if let Scheme::Ssh(host_key) = &self.data.scheme { Some(host_key) } else { None }
    }

    pub(crate) fn private_key(&self) -> Option<PrivateKey> {
        PrivateKey::from_openssh(self.data.secret.as_bytes()).ok()
    }

    pub(crate) fn oauth(&self) -> Option<OAuth<'_>> {
        let Scheme::Oauth2(client) = &self.data.scheme else { return None };
        Some(OAuth { client, secret: &self.data.secret, tokens: &self.tokens })
    }

    /// For a secret that is itself sent to the destination.
    pub(crate) fn header(&self) -> Option<(HeaderName, HeaderValue)> {
        let secret = self.data.secret.as_str();
        let (name, text) = match &self.data.scheme {
            Scheme::Bearer => (AUTHORIZATION, format!("Bearer {secret}")),
            Scheme::Basic => (AUTHORIZATION, format!("Basic {}", STANDARD.encode(secret))),
            Scheme::Header(name) => (name.parse().ok()?, secret.to_owned()),
            Scheme::Oauth2(_) | Scheme::Ssh(_) | Scheme::Aws | Scheme::ClientCertificate => return None,
        };
        Some((name, secret_header(text)?))
    }

    /// Take them after an exchange, so that they cover the token that it used.
    pub(crate) fn matcher(&self) -> SecretMatcher {
        SecretMatcher::of(&Vec::from_iter(self.secrets().iter().map(String::as_str)))
    }

    /// Each text that would give the credential away.
    pub(crate) fn secrets(&self) -> Zeroizing<Vec<String>> {
        let secret = self.data.secret.as_str();
        let derived = self.oauth().map(|oauth| oauth.derived_secrets()).unwrap_or_default();
        let mut parts = vec![secret];
        parts.extend(derived.iter().map(|derived| derived.as_str()));
        match (&self.data.scheme, secret.split_once(':')) {
            (Scheme::Ssh(_), _) => parts = SshKey::telling_lines(secret).collect(),
            (Scheme::ClientCertificate, _) => parts.clear(),
            (Scheme::Aws, _) => parts = secret.split(':').skip(1).collect(),
            // Some services take the key as the user, with an empty or a dummy password.
            (Scheme::Basic, Some((user, password))) if password.len() <= 1 => parts.push(user),
            (Scheme::Basic, Some((_, password))) => parts.push(password),
            // As in `Token abc123`.
            _ => parts.extend(secret.rsplit(' ').next().filter(|last| last.len() >= MIN_FRAGMENT_BYTES)),
        }
        Zeroizing::new(parts.into_iter().map(Into::into).collect())
    }

    pub(crate) fn listing(&self, name: &str) -> CredentialListing {
        let kind = match &self.data.scheme {
            Scheme::Bearer => "bearer".into(),
            Scheme::Basic => "basic".into(),
            Scheme::Header(name) => format!("header {name}"),
            Scheme::Oauth2(_) => "oauth2".into(),
            Scheme::Ssh(_) => "ssh".into(),
            Scheme::Aws => "aws".into(),
            Scheme::ClientCertificate => "client certificate".into(),
        };
        CredentialListing {
            name: name.into(),
            kind,
            url: self.data.url.to_string(),
            token_url: self.oauth().map(|oauth| oauth.client.token_url.to_string()),
            host_key: self.host_key().map(|key| key.fingerprint.clone()),
            broker: self.terms().is_some(),
        }
    }
}

/// The URL parser normalizes the hosts and ports of web schemes only.
pub(crate) fn ssh_url(text: &str) -> Result<Url, Error> {
    let normalize = || {
        let mut url = Url::parse(text.trim()).ok()?;
        url.set_host(Some(&Host::parse(url.host_str()?).ok()?.to_string())).ok()?;
        url.set_port(url.port().or(Some(SSH_PORT))).ok()?;
        if url.path() == "/" {
            url.set_path("");
        }
        Some(url)
    };
    let url = normalize().ok_or_else(|| Error::usage(SSH_URL_RULE))?;
    check_ssh_url(&url).map(|()| url)
}

fn check_ssh_url(url: &Url) -> Result<(), Error> {
    let has_extras = url.password().is_some() || !url.path().is_empty() || url.query().is_some();
    if url.scheme() != "ssh" || account_in(url).is_none() || has_extras {
        return Err(Error::usage(SSH_URL_RULE));
    }
    check_place(url, SSH_URL_RULE)
}

fn account_in(url: &Url) -> Option<String> {
    let account = percent_decode_str(url.username()).decode_utf8().ok()?;
    LABEL.accepts(&account).then(|| account.into())
}

#[cfg(test)]
mod tests {
    use countersign_ipc::vault::OAuthClient;

    use super::*;

    fn credential(scheme: Scheme, url: &str, secret: &str) -> Result<Credential, Error> {
        Credential::new(scheme, url, secret.to_owned().into(), None)
    }

    #[test]
    fn a_destination_is_https_or_loopback_and_holds_no_secret() {
        for good in
            ["https://API.example.com/v2", "http://127.0.0.1:8080", "http://[::1]:1", "http://localhost"]
        {
            assert!(credential(Scheme::Bearer, good, "s").is_ok(), "{good}");
        }
        for bad in
            ["http://example.com", "https://u:MARK@example.com", "https://example.com?k=MARK", "example.com"]
        {
            assert!(!credential(Scheme::Bearer, bad, "s").err().unwrap().to_string().contains("MARK"));
        }
    }

    #[test]
    fn a_token_url_follows_the_same_rules() {
        let with = |token_url| OAuthClient::new(token_url, "id".into(), None, None, false);
        assert!(with("https://login.example.com/token?p=policy").is_ok());
        for bad in ["http://login.example.com/token", "https://u:p@login.example.com", "ssh://u@example.com"]
        {
            assert!(with(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_ssh_destination_reads_the_same_however_it_is_typed() {
        for typed in ["ssh://ops@Staging.Example.com", " SSH://ops@staging.example.com:22/"] {
            assert_eq!(ssh_url(typed).unwrap().as_str(), "ssh://ops@staging.example.com:22");
        }
        for bad in
            ["ssh://example.com", "ssh://u:MARK@example.com", "ssh://u@example.com/srv", "u@example.com"]
        {
            assert!(!ssh_url(bad).unwrap_err().to_string().contains("MARK"));
        }
    }

    #[test]
    fn an_echo_is_recognized_in_its_usual_encodings() {
        let matcher =
            credential(Scheme::Basic, "https://example.com", "dana:s3cret/Value+9").unwrap().matcher();
        let wrapped =
            ["", "a", "ab"].map(|before| STANDARD.encode(format!("{before}s3cret/Value+9 and more")));
        let plain = [
            "x S3CRET/value+9".into(),
            "s3cret%2FValue%2B9".into(),
            r"s3cret\/Value+9".into(),
            STANDARD.encode("dana:s3cret/Value+9"),
        ];
        for echo in wrapped.iter().chain(&plain) {
            assert!(matcher.is_in(echo), "{echo}");
        }
        assert!(!matcher.is_in("dana"));
    }
}
