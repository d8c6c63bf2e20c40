//! Which agents an account has, whether each is recorded, and which MCP servers it is given. No program is run.

pub mod credential_files;
mod servers;
mod version;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use countersign_identity::Running;
use countersign_record::schema::{FoundAgent, Unrecorded};

use crate::{
    Client,
    environment::Environment,
    settings::Settings,
    setup::{Layers, Obstacle},
};

/// Where programs are installed, in the home folder or for the machine. A service's `PATH` has few of these.
const PROGRAM_FOLDERS: [&str; 7] = [
    ".local/bin",
    ".npm-global/bin",
    ".bun/bin",
    ".opencode/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/usr/bin",
];
/// The starts of the names of the variables that say where settings are, or switch hooks off.
const VARIABLES: [&str; 8] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "CLAUDE_",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_",
    "OPENCODE_PURE",
    "QWEN_",
];
const MAX_PROCESSES: usize = 32;

/// One account's agents, by their clients' names. `is_silent` tells of a process that has worked and not reported.
pub fn of_account(
    home: &Path,
    processes: &[&Running],
    is_silent: impl Fn(&Running) -> bool,
) -> BTreeMap<&'static str, FoundAgent> {
    let account = Environment { home: home.into(), root: "/".into(), ..Environment::default() };
    let credential_files = std::cell::LazyCell::new(|| credential_files::in_home(home).len() as u32);
    let found = |client: &'static Client| {
        let settings = client.settings?;
        let own = Vec::from_iter(
            processes
                .iter()
                .copied()
                .filter(|process| client_of(process) == Some(client))
                .take(MAX_PROCESSES),
        );
        if own.is_empty() && !is_used(settings, &account) {
            return None;
        }
        let running = Vec::from_iter(own.iter().map(|process| environment_of(process, &account)));
        let cause_in = |environment| {
            Layers::read(client, settings, environment).obstacle(client, settings).map(|found| found.cause)
        };
        // Settings that a variable has moved are known only from a process.
        let at_rest = is_used(settings, &account).then_some(&account);
        let cause = at_rest.into_iter().chain(&running).find_map(cause_in);
        let cause =
            cause.or(own.iter().any(|process| is_silent(process)).then_some(Unrecorded::NeverReported));
        let installed = || programs(settings, PROGRAM_FOLDERS.iter().map(|folder| home.join(folder))).next();
        let program = own.first().map(|process| process.program.clone()).or_else(installed);
        let (servers, servers_dropped) = servers::list(client, [&account].into_iter().chain(&running));
        let version = program.and_then(|program| version::of(&program));
        Some((
            client.name,
            FoundAgent {
                version,
                cause: cause.map(Into::into),
                servers,
                servers_dropped,
                credential_files: *credential_files,
            },
        ))
    };
    Client::all().filter_map(found).collect()
}

/// Whether this account has used the client, or has it on its `PATH`.
pub fn is_installed(client: &Client) -> bool {
    let environment = Environment::of_process();
    let path = environment.path("PATH").unwrap_or_default();
    client.settings.is_some_and(|settings| {
        is_used(settings, &environment) || programs(settings, env::split_paths(&path)).next().is_some()
    })
}

pub fn client_of(process: &Running) -> Option<&'static Client> {
    let (path, name) = (process.program.to_string_lossy(), process.program.file_stem()?.to_str()?);
    let is_its = |Settings { signs, .. }: &Settings| {
        signs.commands.contains(&name) || signs.in_path.iter().any(|part| path.contains(part))
    };
    // A client's package also holds helpers, which are named otherwise.
    let is_helper = ["rg", "ripgrep", "bwrap"].contains(&name);
    Client::all().find(|client| !is_helper && client.settings.is_some_and(is_its))
}

/// What keeps one of the client's processes that have this home folder from being recorded.
pub(crate) fn obstacle_of_running(client: &'static Client, account: &Environment) -> Option<Obstacle> {
    let settings = client.settings?;
    let own = Running::all().into_iter().filter(|process| client_of(process) == Some(client));
    let nobody = Environment { root: account.root.clone(), ..Environment::default() };
    let mut running =
        own.map(|process| environment_of(&process, &nobody)).filter(|found| found.home == account.home);
    running.find_map(|environment| Layers::read(client, settings, &environment).obstacle(client, settings))
}

fn is_used(settings: &Settings, environment: &Environment) -> bool {
    let files = (settings.files)(environment);
    let signs = settings.signs.in_home.iter().map(|sign| environment.home.join(sign));
    signs.chain([files.servers, files.hooks]).any(|path| path.exists())
}

fn programs(settings: &Settings, folders: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    folders
        .flat_map(|folder| settings.signs.commands.iter().map(move |name| folder.join(name)))
        .filter(|program| program.is_file())
}

/// A process may have been started with settings of its own.
fn environment_of(process: &Running, account: &Environment) -> Environment {
    let matters =
        |name: &OsString| VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
    let variables = process.variables().into_iter().filter(|(name, _)| matters(name)).collect();
    let mut environment = Environment {
        variables,
        current_folder: process.folder(),
        flags: process.flags(),
        ..account.clone()
    };
    environment.home = environment.path("HOME").unwrap_or(environment.home);
    environment
}
