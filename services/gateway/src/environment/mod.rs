//! The variables that send a command through the broker. This runs in the user's process, not in the gateway.

mod files;

use std::{env, path::Path, process::Command};

use countersign_ipc::{
    Request,
    broker::{Access, Api, Binding},
    client,
    home::{Home, PRIVATE_VARIABLES},
};
use countersign_platform::{Error, address};
use files::Files;

/// Set in each such environment, so that a nested shell keeps its agent's.
const MARK: &str = "COUNTERSIGN_BROKER";
/// Each program has its own name for the file of certificates that it trusts.
const TRUST_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// An agent that `run` starts reaches its model directly, so that a stopped gateway does not stop it.
const MODEL_HOSTS: [&str; 7] = [
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
    "cloudcode-pa.googleapis.com",
    "dashscope.aliyuncs.com",
    "generativelanguage.googleapis.com",
    "githubcopilot.com",
];

#[derive(Default)]
pub struct Environment {
    /// A variable with no value is removed.
    variables: Vec<(String, Option<String>)>,
    /// What the user should know about it.
    pub warning: Option<&'static str>,
}

impl Environment {
    /// For this process, or for the agent that started it. It writes the files that the variables name.
    pub async fn request(home: &Home, is_for_agent: bool) -> Result<Environment, Error> {
        let access: Access = client::ask(home, Request::Broker { is_for_agent }).await?;
        let (files, mut environment) = (Files::open()?, Environment::base());
        let proxy = access.proxy.as_str().trim_end_matches('/');
        environment.set_both("https_proxy", proxy);
        if access.bindings.iter().any(|binding| binding.url.scheme() == "http") {
            environment.set_both("http_proxy", proxy);
        }
        environment.set_both("no_proxy", &direct_hosts(&access.bindings, is_for_agent));
        environment.set("GIT_HTTP_PROXY_AUTHMETHOD", "basic");
        environment.set_path("SSH_AUTH_SOCK", &access.ssh_socket);
        let trusted = files.trusted_certificates(&access.authority, &TRUST_VARIABLES)?;
        TRUST_VARIABLES.iter().for_each(|name| environment.set_path(name, &trusted));
        if let Some(paths) = files.kubeconfig(&access, &trusted)? {
            environment.set("KUBECONFIG", &paths);
        }
        if access.bindings.iter().any(|binding| matches!(binding.api, Api::Aws { .. })) {
            environment.set_path("AWS_SHARED_CREDENTIALS_FILE", &files.aws_profiles(&access.bindings)?);
            environment.remove(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]);
        }
        for binding in &access.bindings {
            binding.placeholders.iter().for_each(|name| environment.set(name, &binding.placeholder()));
        }
        environment.warning = match (access.bindings.is_empty(), access.is_locked) {
            (true, _) => Some("no credential has --broker; see `countersign credential import --help`"),
            (_, true) => Some("the vault is locked, so no credential is used until `countersign unlock`"),
            _ => None,
        };
        Ok(environment)
    }

    /// For a shell that must go on although the gateway is away. Its requests fail, and do not go around.
    pub fn closed() -> Environment {
        let mut environment = Environment::base();
        environment.set_both("https_proxy", "http://127.0.0.1:1");
        environment.remove(&["SSH_AUTH_SOCK"]);
        environment
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// For `eval` in a POSIX shell.
    pub fn script(&self) -> Result<String, Error> {
        let line = |(name, value): &(String, Option<String>)| match value {
            Some(value) => {
                Ok(format!("export {name}={}\n", shlex::try_quote(value).map_err(Error::refused)?))
            }
            None => Ok(format!("unset {name}\n")),
        };
        self.variables.iter().map(line).collect()
    }

    fn base() -> Environment {
        let mut environment = Environment::default();
        environment.set(MARK, "1");
        environment.remove(&PRIVATE_VARIABLES);
        environment
    }

    fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), Some(value.into())));
    }

    fn set_path(&mut self, name: &str, path: &Path) {
        self.set(name, &path.to_string_lossy());
    }

    /// Programs differ in which letter case they read.
    fn set_both(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.set(&name.to_uppercase(), value);
    }

    fn remove(&mut self, names: &[&str]) {
        self.variables.extend(names.iter().map(|name| ((*name).into(), None)));
    }
}

/// The hosts that need no proxy, less any entry that would let a bound host past the broker.
fn direct_hosts(bindings: &[Binding], is_for_agent: bool) -> String {
    let variable = |name: &str| env::var(name).or_else(|_| env::var(name.to_uppercase())).unwrap_or_default();
    let inherited = variable("no_proxy");
    // Behind a company's proxy, the only way to a model is through the gateway, which uses that proxy.
    let models = MODEL_HOSTS.into_iter().filter(|_| !is_for_agent && variable("https_proxy").is_empty());
    let hides = |entry: &str, binding: &Binding| {
        let (entry, host) =
            (entry.trim_start_matches(['*', '.']), binding.url.host_str().unwrap_or_default());
        let is_range = entry.contains('/') && binding.url.domain().is_none();
        let is_loopback = LOOPBACK.contains(&entry) && address::is_loopback(&binding.url);
        binding.ssh.is_none() && (host.ends_with(entry) || entry.contains(host) || is_range || is_loopback)
    };
    let mut hosts = Vec::from_iter(inherited.split([',', ' ']).chain(LOOPBACK).chain(models));
    hosts.retain(|entry| {
        !entry.is_empty() && !bindings.iter().any(|binding| hides(&entry.to_lowercase(), binding))
    });
    hosts.sort_unstable();
    hosts.dedup();
    hosts.join(",")
}
