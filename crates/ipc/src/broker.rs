//! What opens a credential to the broker, and what a command needs in order to go through it.

use std::path::PathBuf;

use countersign_platform::Error;
pub use countersign_routes::Api;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::vault::is_variable_name;

/// The name of each action that goes through the broker.
pub const ACTION: &str = "broker";
/// Begins each value that stands where a tool expects a secret. The credential's name follows.
pub const PLACEHOLDER: &str = "countersign-placeholder-";
/// The organization in the subject of the broker's certificate authority.
pub const AUTHORITY_NAME: &str = "Countersign broker";
const MAX_PLACEHOLDERS: usize = 16;
const MAX_CA_BYTES: usize = 256 << 10;
const MAX_TEMPLATES_BYTES: usize = 512 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BrokerTerms {
    pub api: Api,
    /// The environment variables that get a placeholder.
    pub placeholders: Vec<String>,
    /// In PEM, the only authorities that may vouch for the destination, if not the system's.
    pub ca: Option<String>,
    /// The paths of an OpenAPI document, one on each line.
    pub templates: String,
    pub allows_new_credentials: bool,
}

/// What is no secret of a brokered credential.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub url: Url,
    pub api: Api,
    pub placeholders: Vec<String>,
    pub ssh: Option<SshBinding>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SshBinding {
    /// As in a `.pub` file.
    pub public_key: String,
    /// The fingerprint of the pinned host key.
    pub host_key: String,
}

/// The gateway's answer to `run`.
#[derive(Serialize, Deserialize)]
pub struct Access {
    /// It has the password, which works for as long as that process runs.
    pub proxy: Url,
    pub pid: u32,
    pub ssh_socket: PathBuf,
    /// The certificate of the broker's authority, in PEM.
    pub authority: String,
    pub bindings: Vec<Binding>,
    pub is_locked: bool,
}

impl BrokerTerms {
    pub fn check(&self) -> Result<(), Error> {
        let are_variables = self.placeholders.iter().all(|name| is_variable_name(name));
        let fault = if !are_variables || self.placeholders.len() > MAX_PLACEHOLDERS {
            "--placeholder takes a variable's name alone, such as API_TOKEN, 16 times at most"
        } else if self.ca.as_ref().is_some_and(|ca| ca.len() > MAX_CA_BYTES) {
            "--ca takes certificates of 256 KiB at most"
        } else if self.templates.len() > MAX_TEMPLATES_BYTES {
            "the paths of an OpenAPI document have 512 KiB at most"
        } else {
            return Ok(());
        };
        Err(Error::usage(fault))
    }
}

impl Binding {
    pub fn placeholder(&self) -> String {
        format!("{PLACEHOLDER}{}", self.name)
    }

    /// Whether the scheme, host and port are its own. AWS has a host for each service, region and bucket.
    pub fn has_origin_of(&self, url: &Url) -> bool {
        let (own, host) = (self.url.host_str().unwrap_or_default(), url.host_str().unwrap_or_default());
        // A cluster of EKS has an authority of its own, and takes no signed requests.
        let is_below = matches!(self.api, Api::Aws { .. })
            && host.strip_suffix(own).is_some_and(|start| start.ends_with('.') && !start.ends_with(".eks."));
        self.url.scheme() == url.scheme()
            && self.url.port_or_known_default() == url.port_or_known_default()
            && (own == host || is_below)
    }

    /// Whether the secret may go to this URL.
    pub fn covers(&self, url: &Url) -> bool {
        let rest = url.path().strip_prefix(self.url.path().trim_end_matches('/'));
        self.has_origin_of(url) && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_covers_its_origin_and_whole_segments_below_its_path() {
        let covers = |api: &Api, bound: &str, url: &str| {
            let (name, placeholders, api) = (String::new(), Vec::new(), api.clone());
            Binding { name, url: bound.parse().unwrap(), api, placeholders, ssh: None }
                .covers(&url.parse().unwrap())
        };
        let below = |url| covers(&Api::Other, "https://api.test/v1/", url);
        assert!(["https://API.test:443/v1", "https://api.test/x/../v1/a?b"].into_iter().all(below));
        let elsewhere = "http://api.test/v1 https://api.test:444/v1 https://x.api.test/v1 https://api.test/v10 \
            https://api.test/v1/../x https://api.test/v1/%2e%2e/x https://api.test/v1%2fx https://api.test.test/v1";
        assert_eq!(elsewhere.split(' ').find(|url| below(url)), None);

        let aws = |url| covers(&Api::Aws { profile: String::new() }, "https://cloud.test", url);
        let hosts = ["https://b.s3.cloud.test", "https://mycloud.test", "https://c.eks.cloud.test"];
        assert_eq!(hosts.map(aws), [true, false, false]);
    }
}
