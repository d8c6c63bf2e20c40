//! Cursor.

use std::path::Path;

use countersign_ipc::hook::{CallResult, Ending};
use serde_json::json;

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    environment::Environment,
    hook::{input::Input, json::Json, result},
    settings::{Files, Hooks, Managed, Settings, Signs},
};

const PATHS: &[&str] = &["file_path", "path"];

pub(crate) static CLIENT: Client = Client {
    name: "cursor",
    events: &[
        ("sessionStart", Moment::ConversationOpened),
        ("preToolUse", Moment::ToolStarted),
        ("postToolUse", Moment::ToolEnded),
        ("postToolUseFailure", Moment::ToolEnded),
        ("sessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: Some("working_directory") }, &["Shell"]),
        (Tool::Read(PATHS), &["Read", "Grep"]),
        (Tool::Write(PATHS), &["Write"]),
        (Tool::Delete(PATHS), &["Delete"]),
        (Tool::Delegate, &["Task"]),
    ],
    mcp: McpNaming { prefix: "MCP:", separator: None, server: |input| input.get("mcp_server_name") },
    // Cursor may run Claude Code's hooks as well as its own.
    runs_hooks_of: &["claude-code"],
    claims_input: |input, _| {
        input.get("cursor_version").is_present() || input.get("conversation_id").is_present()
    },
    workspace,
    result: |input, tool| {
        Some(if input.is_event("postToolUse") { returned(input, tool) } else { failed(input) })
    },
    transcript: None,
    answers: Answers {
        deny: |message| json!({ "permission": "deny", "user_message": message, "agent_message": message }),
        ask: |_, _| None,
        tell: |message| json!({ "user_message": message }),
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| Files {
        servers: environment.home.join(".cursor/mcp.json"),
        hooks: environment.home.join(".cursor/hooks.json"),
    },
    more_user_files: |_| Vec::new(),
    project_files: &[],
    project_servers_file: ".cursor/mcp.json",
    servers_key: "mcpServers",
    has_one_command_list: false,
    hooks: Hooks::Entries {
        // Its own limit is not documented, and a hook that it gives up on lets the call run.
        entry: |line| json!({ "command": line, "timeout": 60 }),
        // Cursor appends its input as a here-document, which the line's last command alone would get.
        groups_line: true,
        version: Some(1),
    },
    managed: Some(Managed {
        linux: "etc/cursor",
        macos: "Library/Application Support/Cursor",
        hooks_file: "hooks.json",
        other_files: &[],
        switches: &[],
    }),
    obstacle: |_| None,
    server_switch: |_| None,
    pinned_servers: |_| None,
    signs: Signs {
        commands: &["cursor-agent"],
        in_path: &["/cursor-agent/versions/"],
        in_home: &[".cursor/extensions", ".cursor/projects"],
    },
    command_start: None,
    after_setup: None,
};

/// Of several open folders, the one in which the call runs counts.
fn workspace(input: &Input, _: &Environment) -> Option<String> {
    let roots = input.get("workspace_roots").texts()?;
    let current = input.get("cwd").name().unwrap_or_default();
    roots.iter().find(|root| Path::new(&current).starts_with(root)).or(roots.first()).cloned()
}

/// The tool's output is JSON inside a string.
fn returned(input: &Input, tool: Tool) -> CallResult {
    let output = input.get("tool_output").text().unwrap_or_default();
    let [code, is_error] = Json::new(&output).pick(["exitCode", "isError"]);
    match code.number() {
        Some(code) if tool.is_shell() => result::of_exit(code),
        _ if tool == Tool::Mcp && is_error.is_true() => result::of(Ending::Failed),
        _ => result::of(Ending::Returned),
    }
}

fn failed(input: &Input) -> CallResult {
    result::of(match input.get("failure_type").name().as_deref() {
        _ if input.get("is_interrupt").is_true() => Ending::Untold,
        Some("permission_denied") => Ending::Denied,
        Some("timeout") => Ending::TimedOut,
        _ => Ending::Failed,
    })
}
