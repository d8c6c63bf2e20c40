//! The agent that is built into VS Code.
//!
//! It reads the hooks of Copilot CLI, and can be set to read Claude Code's. It tells of a call's end only if the tool
//! returned, and gives no exit status.

use std::path::PathBuf;

use countersign_ipc::hook::Ending;
use serde_json::json;

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    environment::Environment,
    hook::{json::Json, result},
    settings::{Files, Hooks, Settings, Signs},
    setup::Obstacle,
};

pub(crate) static CLIENT: Client = Client {
    name: "vscode",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("PreToolUse", Moment::ToolStarted),
        ("PostToolUse", Moment::ToolEnded),
        ("Stop", Moment::AgentStopped),
    ],
    tools: &[
        (Tool::Shell { folder: None }, &["run_in_terminal"]),
        (Tool::OtherShell, &["send_to_terminal", "create_and_run_task", "run_task", "run_notebook_cell"]),
        (
            Tool::Read(&["filePath", "filePaths", "includePattern"]),
            &["read_file", "grep_search", "get_errors"],
        ),
        (Tool::Read(&[]), &["semantic_search", "get_terminal_output", "get_changed_files"]),
        (Tool::List(&["path"]), &["list_dir", "file_search"]),
        (
            Tool::Write(&["filePath", "dirPath"]),
            &["create_file", "create_directory", "insert_edit_into_file"],
        ),
        (
            Tool::Write(&["filePath"]),
            &["replace_string_in_file", "multi_replace_string_in_file", "edit_notebook_file"],
        ),
        (Tool::Patch("input"), &["apply_patch"]),
        (Tool::Fetch(&["urls"]), &["fetch_webpage"]),
        (Tool::Plan, &["manage_todo_list"]),
        (Tool::Delegate, &["runSubagent"]),
    ],
    mcp: McpNaming { prefix: "mcp_", separator: Some("_"), server: |_| Json::ABSENT },
    runs_hooks_of: &["claude-code", "copilot"],
    // Claude Code sends no time, and Copilot CLI sets that variable and sends no id.
    claims_input: |input, environment| {
        input.get("timestamp").is_present()
            && (input.has_call_id() || environment.variable("COPILOT_CLI").is_none())
    },
    workspace: |input, _| input.get("cwd").name(),
    result: |_, _| Some(result::of(Ending::Returned)),
    transcript: None,
    answers: Answers {
        deny: |message| super::permission_decision("deny", message),
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| Files {
        servers: user_folder(environment).join("mcp.json"),
        hooks: environment.home.join(".copilot/hooks/countersign-vscode.json"),
    },
    more_user_files: |files| vec![files.servers.with_file_name("settings.json")],
    project_files: &[".vscode/settings.json"],
    project_servers_file: ".vscode/mcp.json",
    servers_key: "servers",
    has_one_command_list: false,
    hooks: Hooks::Entries {
        entry: |line| json!({ "type": "command", "command": line, "timeout": 60 }),
        groups_line: false,
        version: Some(1),
    },
    managed: None,
    obstacle: |layers| layers.effective(&["chat.useHooks"], false).map(Obstacle::switched_off),
    server_switch: |_| None,
    pinned_servers: |_| None,
    // The editor alone is no agent.
    signs: Signs {
        commands: &[],
        in_path: &[],
        in_home: &[
            ".config/Code/User/globalStorage/github.copilot-chat",
            "Library/Application Support/Code/User/globalStorage/github.copilot-chat",
        ],
    },
    command_start: None,
    after_setup: None,
};

fn user_folder(environment: &Environment) -> PathBuf {
    let parent = match cfg!(target_os = "macos") {
        true => environment.home.join("Library/Application Support"),
        false => environment.path("XDG_CONFIG_HOME").unwrap_or_else(|| environment.home.join(".config")),
    };
    parent.join("Code/User")
}
