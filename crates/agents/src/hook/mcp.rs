//! Finds the server of an MCP call in the agent's settings.

use std::{
    env,
    path::{Path, PathBuf},
};

use countersign_record::grammar::{HOST_NAME, RESOURCE};
use url::Url;

use super::{
    input::{Input, recorded_name},
    json::Json,
    workstation::read_text,
};
use crate::{Client, environment::Environment, setup};

/// Claude Code keeps much else in the same file.
const MAX_USER_BYTES: u64 = 16 << 20;
/// Also for a file that is TOML or has comments, since that is parsed whole.
const MAX_PROJECT_BYTES: u64 = 256 << 10;
/// A project's file may be in the workspace or in a folder above it.
const MAX_FOLDERS: usize = 12;

#[derive(Default)]
pub(super) struct McpCall {
    pub server: Option<String>,
    pub host: Option<String>,
    /// The tool's own name, if the gateway may have carried the call.
    pub gateway_tool: Option<String>,
}

/// An entry in the settings.
pub(crate) struct Candidate {
    pub name: String,
    pub host: Option<String>,
    pub is_remote: bool,
    pub is_gateway: bool,
    pub is_wrapped: bool,
}

pub(super) fn find(client: &Client, input: &Input, environment: &Environment, workspace: &Path) -> McpCall {
    let full_name = input.get("tool_name").name().unwrap_or_default();
    let name = full_name.strip_prefix(client.mcp.prefix).unwrap_or(&full_name);
    let told_server = (client.mcp.server)(input).name();
    let tool_of = |server: &str| match client.mcp.separator {
        Some(separator) => after(name, server)?.strip_prefix(separator),
        None => Some(name),
    };
    if told_server.is_none() && client.mcp.separator.is_none() {
        return McpCall { gateway_tool: Some(recorded_name(name)), ..McpCall::default() };
    }

    // Which entry the client took cannot always be told. So the call is the gateway's only if it is by each of them.
    let mut best: Option<Candidate> = None;
    let mut is_gateway = true;
    each_server(client, environment, workspace, &mut |server, entry| {
        if told_server.as_ref().map_or_else(|| tool_of(server).is_some(), |told| told == server) {
            let candidate = Candidate::of(server, entry);
            is_gateway &= candidate.is_gateway;
            if best.as_ref().is_none_or(|best| server.len() >= best.name.len()) {
                best = Some(candidate);
            }
        }
    });
    let Some(Candidate { name, host, .. }) = best else {
        // An agent with no settings has only its own word.
        let server = told_server.filter(|name| client.settings.is_none() && RESOURCE.accepts(name));
        return McpCall { server, ..McpCall::default() };
    };
    let gateway_tool = tool_of(&name).filter(|_| is_gateway).map(recorded_name);
    McpCall { server: Some(RESOURCE.fit(&name)), host, gateway_tool }
}

/// What follows a server's name. Clients differ in which of its punctuation they turn into `_`.
fn after<'a>(name: &'a str, server: &str) -> Option<&'a str> {
    let mut rest = name.chars();
    let is_same =
        |c: char| rest.next().is_some_and(|told| told == c || told == '_' && !c.is_ascii_alphanumeric());
    server.chars().all(is_same).then_some(rest.as_str())
}

/// A later entry overrides an earlier one of the same name. An empty workspace stands for all that the user's file has.
pub(crate) fn each_server(
    client: &Client,
    environment: &Environment,
    workspace: &Path,
    visit: &mut dyn FnMut(&str, Json),
) {
    let Some(settings) = client.settings else { return };
    let mut visit_list = |list: Json| list.each_field(|name, entry| visit(&name, entry));
    let user_file = (settings.files)(environment).servers;
    let user = read_as_json(&user_file, MAX_USER_BYTES).unwrap_or_default();
    let [servers, projects] = Json::new(&user).pick([settings.servers_key, "projects"]);
    visit_list(servers);

    let folders = workspace.ancestors().take(MAX_FOLDERS).filter(|folder| folder.is_absolute());
    let project_files: Vec<PathBuf> =
        folders.map(|folder| folder.join(settings.project_servers_file)).collect();
    for file in project_files.iter().rev().filter(|file| **file != user_file) {
        let project = read_as_json(file, MAX_PROJECT_BYTES).unwrap_or_default();
        visit_list(Json::new(&project).get(settings.servers_key));
    }

    // Claude Code keeps each project's private servers in the user's file.
    projects.each_field(|folder, project| {
        if workspace.as_os_str().is_empty() || workspace.starts_with(&*folder) {
            visit_list(project.get(settings.servers_key));
        }
    });
}

fn read_as_json(file: &Path, max_bytes: u64) -> Option<String> {
    let text = read_text(file, max_bytes)?;
    if text.len() as u64 > MAX_PROJECT_BYTES || Json::new(&text).each_field(|_, _| {}) {
        return Some(text);
    }
    Some(setup::parse_settings(file, &text).ok()?.get(&[])?.to_string())
}

impl Candidate {
    pub fn of(name: &str, entry: Json) -> Candidate {
        let [command, arguments, url, http_url] = entry.pick(["command", "args", "url", "httpUrl"]);
        let (command, arguments) = match command.texts() {
            Some(words) => (words.first().cloned(), Vec::from_iter(words.into_iter().skip(1))),
            None => (command.name(), arguments.texts().unwrap_or_default()),
        };
        let is_program = |command: String| {
            setup::is_named_like_program(&command)
                || env::current_exe().is_ok_and(|own| own == Path::new(&command))
        };
        let is_gateway = command.is_some_and(is_program)
            && arguments.first().is_some_and(|first| first == "mcp" || first == "wrap");
        let own_arguments = arguments.iter().take_while(|word| is_gateway && *word != "--");
        let wrapped_url = own_arguments.skip_while(|word| *word != "--url").nth(1).cloned();
        let url = wrapped_url.or(http_url.name()).or(url.name());
        let (is_remote, is_wrapped) =
            (url.is_some(), is_gateway && arguments.first().is_some_and(|first| first == "wrap"));
        let url = url.and_then(|url| Url::parse(&url).ok());
        let host = url.as_ref().and_then(Url::host_str).filter(|host| HOST_NAME.accepts(host));
        Candidate { name: name.into(), host: host.map(Into::into), is_remote, is_gateway, is_wrapped }
    }
}
