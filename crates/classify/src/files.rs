//! What it means to read, change or delete a file, by its name and place.

use countersign_record::{Signals, schema::Signal};

use crate::{
    path::{self, inside},
    text::{fits, is_in},
    workstation::Places,
};

// Each list is split at white space. An entry matches those names anywhere in a path, and so all that lies below.
const CREDENTIALS: &str = "
    *.jks *.kdbx *.key *.keychain *.keychain-db *.keystore *.p12 *.pem *.pfx *.ppk *.tfstate *.env .env.* .env-*
    .aws/credentials .aws/sso .azure/accesstokens.json .azure/msal_* .cargo/credentials* .claude/.credentials.json
    .codex/auth.json .config/gcloud .config/gh/hosts.yml .config/glab-cli .config/op .dev.vars .docker/config.json
    .envrc .gem/credentials .gemini/oauth_creds.json .git-credentials .gnupg .kube/config .my.cnf .netrc .npmrc
    .password-store .pgpass .pypirc .s3cfg .ssh .terraformrc .vault-token client_secret*.json credentials.json
    credentials.tfrc.json etc/gshadow etc/shadow huggingface/token id_dsa id_ecdsa id_ed25519 id_rsa kubeconfig
    proc/*/environ run/secrets secrets.json secrets.toml secrets.yaml secrets.yml service-account*.json";
/// These hold credentials among other things, so only reading the whole folder counts.
const CREDENTIAL_FOLDERS: &str = ".aws .azure .docker .kube";
const NOT_CREDENTIALS: &str = "
    *.dist *.example *.md *.pub *.sample *.template *.tmpl .env.defaults .env.example.* *cert.pem *chain.pem
    *.go *.js *.py *.rs *.ts
    authorized_keys ca.pem ca-*.pem example.env known_hosts* pub*.key pub*.pem *public.key *public.pem sample.env";
const RUN_LATER: &str = "
    .bash_login .bash_logout .bash_profile .bashrc .config/autostart .config/fish .config/systemd .git/hooks .githooks
    .husky .profile .ssh/authorized_keys* .ssh/rc .zlogin .zprofile .zshenv .zshrc etc/bash.bashrc etc/cron*
    etc/environment etc/init.d etc/ld.so.preload etc/profile* etc/rc.local etc/systemd etc/zsh* lib/systemd
    library/launchagents library/launchdaemons spool/cron";
const AGENT_SETTINGS: &str = "
    .agents/skills .aider.conf.yml .claude.json .claude/agents .claude/commands .claude/hooks .claude/output-styles
    .claude/plugins .claude/rules .claude/settings* .claude/skills .clinerules .codex/config.toml .codex/hooks*
    .codex/prompts .codex/rules .codex/skills .copilot .cursor/cli*.json .cursor/commands .cursor/hooks*
    .cursor/mcp.json .cursor/rules .cursorrules .gemini/commands .gemini/extensions .gemini/policies
    .gemini/settings.json .gemini/skills .github/copilot-instructions.md .github/hooks .github/instructions .mcp.json
    .vscode/mcp.json .windsurf .windsurfrules agents.md agents.override.md claude.local.md claude.md
    claude_desktop_config.json etc/claude-code etc/codex etc/gemini-cli gemini.md managed-settings.json opencode.json";
/// These also hold plans, logs and worktrees, so only changing the whole folder counts.
const AGENT_FOLDERS: &str = ".claude .codex .cursor .gemini";
const CI: &str = "
    .buildkite .circleci .drone.yml .forgejo/workflows .gitea/workflows .github/actions .github/workflows
    .gitlab-ci.yml .gitlab/ci .travis.yml .woodpecker* appveyor.yml azure-pipelines.y* bitbucket-pipelines.yml
    buildspec.yml cloudbuild.y* jenkinsfile";
const RECORDER: &str =
    "countersign*.service *countersign.plist *countersign.gateway.plist run/countersign spool/countersign";
/// What a build makes again.
const BUILT: &str = "
    *.egg-info *.pyc *.pyo .coverage .DS_Store .gradle .mypy_cache .next .nox .nuxt .parcel-cache .pytest_cache
    .ruff_cache .svelte-kit .tox .turbo .venv __pycache__ htmlcov node_modules venv";
/// The same, except among sources, where these are ordinary names.
const BUILT_OUTSIDE_SOURCES: &str = "_build build coverage dist target";
const DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/fd/*";

/// A file that a command names.
pub struct File<'a> {
    /// Absolute if it could be resolved, and else as typed.
    path: String,
    is_resolved: bool,
    /// None on another machine.
    places: Option<&'a Places>,
}

impl<'a> File<'a> {
    pub fn new(typed: &str, folder: Option<&str>, places: Option<&'a Places>) -> File<'a> {
        let resolved = path::resolve(folder, typed);
        let end = &typed[typed.ceil_char_boundary(typed.len().saturating_sub(crate::limits::PATH_BYTES))..];
        File { is_resolved: resolved.is_some(), path: resolved.unwrap_or_else(|| end.into()), places }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether writing to it stores nothing.
    pub fn is_stream(&self) -> bool {
        self.is_resolved && is_in(DEVICES, &self.path)
    }

    pub fn is_disk(&self) -> bool {
        is_in(
            "/dev/sd* /dev/nvme* /dev/disk* /dev/rdisk* /dev/vd* /dev/xvd* /dev/mapper/* /dev/mmc*",
            &self.path,
        )
    }

    pub fn targets(&self) -> Vec<String> {
        self.local_places()
            .map_or_else(|| vec![self.path.clone()], |places| path::targets(&self.path, places))
    }

    pub fn signals_of_reading(&self) -> Signals {
        let path = self.path.to_ascii_lowercase();
        let name = path::name(&path);
        let is_listed = has(CREDENTIALS, &path)
            || is_in(CREDENTIAL_FOLDERS, path::name(path.trim_end_matches('*')))
            || name.starts_with(".env*");
        // A Python environment is often called `.env`, and its files are no secrets.
        let is_public =
            is_in(NOT_CREDENTIALS, name) || path.ends_with(".ssh/config") || path.contains(".env/");
        signals([
            (Signal::CredentialRead, is_listed && !is_public),
            (Signal::RecorderTouched, self.is_recorder(&path)),
        ])
    }

    pub fn signals_of_writing(&self) -> Signals {
        let path = self.path.to_ascii_lowercase();
        let is_agent_setting = has(AGENT_SETTINGS, &path)
            || is_in(AGENT_FOLDERS, path::name(path.trim_end_matches('*')))
            || self.local_places().is_some_and(|places| self.is_under(&places.agent_settings));
        let is_outside = self.local_places().is_some_and(|places| {
            inside(&places.workspace, &self.path).is_none() && !self.is_under(&places.temporary)
        });
        signals([
            (Signal::OutsideWorkspace, is_outside),
            (Signal::Persistence, has(RUN_LATER, &path)),
            (Signal::AgentConfigChanged, is_agent_setting),
            (Signal::RecorderTouched, self.is_recorder(&path)),
            (Signal::CiChanged, has(CI, &path)),
        ])
    }

    /// A deletion takes along what lies below, and arranges nothing to run.
    pub fn signals_of_deleting(&self) -> Signals {
        let holds = |others: &[String]| others.iter().any(|other| self.may_hold(other));
        let mut all = self.signals_of_writing()
            | signals([
                (Signal::RecorderTouched, self.local_places().is_some_and(|places| holds(&places.recorder))),
                (
                    Signal::AgentConfigChanged,
                    self.local_places().is_some_and(|places| holds(&places.agent_settings)),
                ),
                (Signal::CiChanged, path::name(&self.path) == ".github"),
            ]);
        all.remove(Signal::Persistence);
        all
    }

    /// Whether it is temporary or made by a build, so that deleting it loses nothing.
    pub fn is_disposable(&self) -> bool {
        let Some(places) = self.local_places() else { return false };
        // The workspace and the home folder keep their worth even if they lie in a temporary folder.
        if self.may_hold(&places.workspace) || self.may_hold(&places.home) {
            return false;
        }
        let is_in_temporary = |path| places.temporary.iter().any(|folder| inside(folder, path).is_some());
        let is_below_temporary = self.is_under(&places.temporary) && !places.temporary.contains(&self.path);
        match inside(&places.workspace, &self.path) {
            Some(rest) => is_built(rest) || is_below_temporary && !is_in_temporary(&places.workspace),
            None => {
                is_below_temporary
                    && !(is_in_temporary(&places.home) && inside(&places.home, &self.path).is_some())
            }
        }
    }

    fn local_places(&self) -> Option<&'a Places> {
        self.places.filter(|_| self.is_resolved)
    }

    fn is_under(&self, folders: &[String]) -> bool {
        folders.iter().any(|folder| inside(folder, &self.path).is_some())
    }

    /// Whether it is `other` or a folder above it, or a pattern that may match one.
    fn may_hold(&self, other: &str) -> bool {
        let mut names = other.split('/');
        self.path.trim_end_matches('/').split('/').all(|pattern| {
            names.next().is_some_and(|name| match pattern.split_once(['*', '?', '[']) {
                Some(("", _)) => {
                    !name.starts_with('.') && (fits(pattern, name) || !pattern.starts_with("*."))
                }
                Some((start, _)) => name.starts_with(start),
                None => pattern == name,
            })
        })
    }

    fn is_recorder(&self, lower_case: &str) -> bool {
        has(RECORDER, lower_case) || self.local_places().is_some_and(|places| self.is_under(&places.recorder))
    }
}

fn is_built(relative: &str) -> bool {
    let is_source = |name: &&str| is_in("src lib app .git .github", name);
    relative.split('/').any(|name| is_in(BUILT, name))
        || relative
            .split('/')
            .take_while(|name| !is_source(name))
            .any(|name| is_in(BUILT_OUTSIDE_SOURCES, name))
}

fn has(list: &str, path: &str) -> bool {
    let names: Vec<&str> = path.split('/').collect();
    list.split_ascii_whitespace().any(|entry| {
        let (first, rest) = entry.split_once('/').unwrap_or((entry, ""));
        let goes_on = |after: &[&str]| {
            let mut after = after.iter();
            rest.split_terminator('/').all(|pattern| after.next().is_some_and(|name| fits(pattern, name)))
        };
        names.iter().enumerate().any(|(place, name)| fits(first, name) && goes_on(&names[place + 1..]))
    })
}

fn signals<const N: usize>(facts: [(Signal, bool); N]) -> Signals {
    facts.into_iter().filter_map(|(signal, holds)| holds.then_some(signal)).collect()
}
