//! What a `wrap` command line asks for.

use countersign_platform::{Error, address};
use countersign_record::{
    Id,
    grammar::{HOST_NAME, NAME},
    limits::CREDENTIALS_IN_SCOPE,
    schema::Mode,
};
use http::header::HeaderMap;
use serde::{Deserialize, Serialize};
use url::Url;
use zeroize::Zeroizing;

/// For one message, or one batch.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// For a command with its arguments, and for a URL.
const MAX_TARGET_BYTES: usize = 64 << 10;
const MAX_PATTERNS: usize = 256;
const MAX_HEADERS: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct WrapRequest {
    /// What records call the server.
    pub name: String,
    pub target: Target,
    pub credentials: Vec<String>,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
    pub asking: Asking,
}

/// How a server is reached.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The program, then its arguments.
    Command(Vec<String>),
    Url(Url),
}

/// The tools that need approval, by name. In a name, `*` stands for any text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Asking {
    pub each_call: Vec<String>,
    pub once: Vec<String>,
}

impl WrapRequest {
    pub fn check(&self) -> Result<(), Error> {
        if !NAME.accepts(&self.name) || !self.credentials.iter().all(|name| NAME.accepts(name)) {
            return Err(Error::usage(format!("a server's or credential's name must be {}", NAME.rule)));
        }
        if self.credentials.len() > CREDENTIALS_IN_SCOPE {
            return Err(Error::usage(format!("a server takes {CREDENTIALS_IN_SCOPE} credentials at most")));
        }
        self.plain_headers()?;
        self.asking.check()?;
        self.target.check()
    }

    pub fn plain_headers(&self) -> Result<HeaderMap, Error> {
        let parse = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
        };
        let headers = (self.headers.len() <= MAX_HEADERS).then(|| self.headers.iter().map(parse).collect());
        let rule = || Error::usage(format!("--header takes 'Name: value', {MAX_HEADERS} times at most"));
        headers.flatten().ok_or_else(rule)
    }
}

impl Target {
    pub const URL_RULE: &str =
        "--url takes an address such as https://mcp.example.com/mcp, with no user or password";

    pub fn url(text: &str) -> Result<Target, Error> {
        Url::parse(text.trim()).map(Target::Url).map_err(|_| Error::usage(Target::URL_RULE))
    }

    pub fn host(&self) -> Option<&str> {
        if let Target::Url(url) = self { url.host_str() } else { None }
    }

    pub fn check(&self) -> Result<(), Error> {
        match self {
            Target::Command(words) => {
                let fits = words.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_TARGET_BYTES;
                let is_sound = fits && words.first().is_some_and(|program| !program.is_empty());
                let rule = || Error::usage("give the server's command after `--`, in 64 KiB at most");
                is_sound.then_some(()).ok_or_else(rule)
            }
            Target::Url(url) => {
                let host = url.host_str().unwrap_or_default();
                let is_sound = matches!(url.scheme(), "http" | "https")
                    && !url.authority().contains('@')
                    && HOST_NAME.accepts(host)
                    && url.port() != Some(0)
                    && url.as_str().len() <= MAX_TARGET_BYTES;
                is_sound.then_some(()).ok_or_else(|| Error::usage(Target::URL_RULE))?;
                address::check_host(host).map_err(Error::usage)
            }
        }
    }
}

impl Asking {
    pub fn check(&self) -> Result<(), Error> {
        let is_sound = self.patterns().count() <= MAX_PATTERNS
            && self.patterns().all(|pattern| (1..=128).contains(&pattern.len()));
        is_sound.then_some(()).ok_or_else(|| {
            Error::usage(format!(
                "--ask and --ask-once take up to {MAX_PATTERNS} tools' names, of 1 to 128 bytes each"
            ))
        })
    }

    /// The strictest approval that any of `rules` wants. A server may know a listed tool by other names
    /// too, so a tool that it does not list is asked about wherever any is.
    pub fn strictest(rules: &[&Asking], listed_tool: Option<&str>) -> Option<Mode> {
        let Some(tool) = listed_tool else {
            return rules.iter().any(|rule| rule.patterns().next().is_some()).then_some(Mode::Call);
        };
        let names = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, tool));
        if rules.iter().any(|rule| names(&rule.each_call)) {
            return Some(Mode::Call);
        }
        rules.iter().any(|rule| names(&rule.once)).then_some(Mode::Session)
    }

    fn patterns(&self) -> impl Iterator<Item = &String> {
        self.each_call.iter().chain(&self.once)
    }
}

fn matches(pattern: &str, tool: &str) -> bool {
    let pattern = pattern.trim().to_lowercase();
    let tool = tool.to_lowercase();
    let Some((first, later)) = pattern.split_once('*') else { return pattern == tool };
    let (middle, last) = later.rsplit_once('*').unwrap_or(("", later));
    let between = tool.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

/// The gateway's answer to a `wrap` that asks for nothing impossible.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Launch(Launch),
    /// The vault is locked or a block is in force, as this says to the agent.
    Wait(String),
}

/// What the shim needs to launch the server's command.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// Names the second connection, which carries the command's stdin and stdout.
    pub ticket: Id,
    pub variables: Vec<(String, Zeroizing<String>)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strictest_matching_rule_decides() {
        let asking = |each_call: &[&str], once: &[&str]| Asking {
            each_call: each_call.iter().map(|&name| name.into()).collect(),
            once: once.iter().map(|&name| name.into()).collect(),
        };
        let (flags, vault) = (asking(&["push"], &["*_issue", "a*b*a"]), asking(&["Delete_*"], &[]));
        for (tool, mode) in [
            ("push", Some(Mode::Call)),
            ("push_files", None),
            ("create_issue", Some(Mode::Session)),
            ("delete_issue", Some(Mode::Call)),
            ("a-b-a", Some(Mode::Session)),
            ("a", None),
            ("aa", None),
        ] {
            assert_eq!(Asking::strictest(&[&flags, &vault], Some(tool)), mode, "{tool}");
        }
        assert_eq!(Asking::strictest(&[&flags], None), Some(Mode::Call));
        assert_eq!(Asking::strictest(&[&Asking::default()], None), None);
    }
}
