//! The tokens of gh, and the passwords of Git.

use std::{
    collections::BTreeMap,
    io::Write,
    process::{Command, Stdio},
};

use countersign_ipc::{
    broker::{Api, BrokerTerms},
    vault::Scheme,
};
use countersign_platform::Error;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::{Found, is_wanted, place, read, read_yaml, variable};

const GITHUB: &str = "github.com";

#[derive(Default, Deserialize)]
struct GhHost {
    oauth_token: Option<String>,
}

/// `only` names hosts. Each token goes to the host's API, and to Git there.
pub fn gh(only: &[String]) -> Result<Found, Error> {
    let folder =
        variable("GH_CONFIG_DIR").map_or_else(|| place("XDG_CONFIG_HOME", ".config").join("gh"), Into::into);
    let (file, mut found) = (folder.join("hosts.yml"), Found::default());
    let mut hosts: BTreeMap<String, Option<GhHost>> = read_yaml(&file)?;
    let named = only.iter().cloned().chain(variable("GH_HOST"));
    for host in named.chain(variable("GH_TOKEN").or(variable("GITHUB_TOKEN")).map(|_| GITHUB.into())) {
        hosts.entry(host.to_lowercase()).or_default();
    }
    for (host, stored) in hosts.into_iter().filter(|(host, _)| is_wanted(only, host)) {
        let is_hosted = host == GITHUB || host.ends_with(".ghe.com");
        let names = if is_hosted {
            ["GH_TOKEN", "GITHUB_TOKEN"]
        } else {
            ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
        };
        let mut tokens = Vec::from_iter(
            names.iter().filter_map(|name| Some((variable(name)?, format!("the variable {name}")))),
        );
        tokens.extend(
            stored.and_then(|stored| stored.oauth_token).map(|token| (token, file.display().to_string())),
        );
        if tokens.is_empty() {
            let token = output_of(Command::new("gh").args(["auth", "token", "--hostname", &host]), "");
            tokens.extend(
                token.map(|token| (token, "the keyring, from which `gh auth token` gives it".into())),
            );
        }
        let Some((token, _)) = tokens.first().cloned() else {
            found.leave_out(&host, "gh has no token for it");
            continue;
        };
        tokens.into_iter().for_each(|(_, copy)| found.copy_in(copy));
        let terms = BrokerTerms { api: Api::Github, ..BrokerTerms::default() };
        let api = if is_hosted { format!("https://api.{host}") } else { format!("https://{host}/api") };
        let with_placeholders = BrokerTerms { placeholders: names.map(Into::into).into(), ..terms.clone() };
        found.add(&format!("gh-{host}"), Scheme::Bearer, &api, token.clone(), with_placeholders);
        if is_hosted {
            found.add(
                &format!("gh-uploads-{host}"),
                Scheme::Bearer,
                &format!("https://uploads.{host}"),
                token.clone(),
                terms,
            );
        }
        let login = format!("x-access-token:{token}");
        found.add(
            &format!("git-{host}"),
            Scheme::Basic,
            &format!("https://{host}"),
            login,
            BrokerTerms::default(),
        );
    }
    Ok(found)
}

/// `only` names URLs or hosts, which Git's own helpers are asked about. Otherwise the files of `store` are read.
pub fn git(only: &[String]) -> Result<Found, Error> {
    let mut found = Found::default();
    for wanted in only {
        let url = if wanted.contains("://") { wanted.clone() } else { format!("https://{wanted}") };
        let url = Url::parse(&url)
            .map_err(|_| Error::usage("give a host, or a URL such as https://git.example.com"))?;
        let mut ask = Command::new("git");
        ask.args(["credential", "fill"]).env("GIT_TERMINAL_PROMPT", "0").env("GIT_ASKPASS", "");
        let answer = output_of(&mut ask, &format!("url={url}\n\n")).unwrap_or_default();
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        match field("username=").zip(field("password=")) {
            Some((user, password)) => {
                add_login(&mut found, url, format!("{user}:{password}"));
                found.copy_in("Git's credential helper, from which `git credential fill` gives it");
            }
            None => {
                found.leave_out(url.host_str().unwrap_or_default(), "Git's helpers have no password for it")
            }
        }
    }
    let files = [
        place("HOME", "").join(".git-credentials"),
        place("XDG_CONFIG_HOME", ".config").join("git/credentials"),
    ];
    for file in files.iter().filter(|_| only.is_empty()) {
        for (number, line) in (1..).zip(read(file)?.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            // The file has a port's colon percent-encoded.
            let line = line
                .rsplit_once('@')
                .map(|(login, host)| format!("{login}@{}", percent_decode_str(host).decode_utf8_lossy()));
            let Some(url) =
                line.and_then(|line| Url::parse(&line).ok()).filter(|url| url.password().is_some())
            else {
                found.leave_out(
                    &format!("Line {number} of {}", file.display()),
                    "it is no URL with a user and a password",
                );
                continue;
            };
            let [user, password] = [url.username(), url.password().unwrap_or_default()]
                .map(|it| percent_decode_str(it).decode_utf8_lossy());
            add_login(&mut found, url.clone(), format!("{user}:{password}"));
            found.copy_in(file.display());
        }
    }
    Ok(found)
}

fn add_login(found: &mut Found, mut url: Url, login: String) {
    _ = (url.set_username(""), url.set_password(None));
    // Git takes the first that it has for a URL.
    if found.credentials.iter().all(|(_, known)| known.url != url) {
        let name = format!("git-{}{}", url.authority(), url.path().trim_end_matches('/'));
        found.add(&name, Scheme::Basic, url.as_str(), login, BrokerTerms::default());
    }
}

fn output_of(command: &mut Command, input: &str) -> Option<String> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    child.stdin.take()?.write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}
