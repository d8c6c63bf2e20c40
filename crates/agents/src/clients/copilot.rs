//! GitHub Copilot CLI.
//!
//! Its hooks are registered under Claude Code's names for events, so it sends Claude Code's names for fields and
//! tools too. It gives a call no id, and fires no event when its own settings deny one.

use countersign_ipc::hook::{CallResult, Ending};
use serde_json::json;

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    hook::{input::Input, json::Json, result},
    settings::{Files, Hooks, Managed, Settings, Signs},
    setup::Obstacle,
};

pub(crate) static CLIENT: Client = Client {
    name: "copilot",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("PreToolUse", Moment::ToolStarted),
        ("PostToolUse", Moment::ToolEnded),
        ("PostToolUseFailure", Moment::ToolEnded),
        ("Stop", Moment::AgentStopped),
        ("SessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: None }, &["Bash", "bash"]),
        (Tool::OtherShell, &["powershell", "write_bash"]),
        (Tool::Read(&["path", "paths", "glob"]), &["Read", "Grep", "read_bash", "list_bash"]),
        (Tool::List(&["paths"]), &["Glob"]),
        (Tool::Write(&["path"]), &["Write", "Edit"]),
        (Tool::Plan, &["sql", "skill", "read_agent", "list_agents", "fetch_copilot_cli_documentation"]),
    ],
    mcp: McpNaming { prefix: "", separator: Some("-"), server: |_| Json::ABSENT },
    runs_hooks_of: &["claude-code", "vscode"],
    // An agent that it starts inherits the variable, but Claude Code sends no time.
    claims_input: |input, environment| {
        input.get("timestamp").is_present()
            && !input.has_call_id()
            && environment.variable("COPILOT_CLI").is_some()
    },
    workspace: |_, environment| environment.variable("COPILOT_PROJECT_DIR"),
    result: |input, tool| Some(told_result(input, tool)),
    transcript: None,
    answers: Answers {
        deny: |message| super::permission_decision("deny", message),
        // Its events do not say whether it would ask anyone.
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| {
        let folder = environment.path("COPILOT_HOME").unwrap_or_else(|| environment.home.join(".copilot"));
        Files { servers: folder.join("mcp-config.json"), hooks: folder.join("hooks/countersign.json") }
    },
    more_user_files: |files| {
        ["settings.json", "config.json"].map(|name| files.servers.with_file_name(name)).into()
    },
    project_files: &[
        ".github/copilot/settings.local.json",
        ".github/copilot/settings.json",
        ".claude/settings.local.json",
        ".claude/settings.json",
    ],
    project_servers_file: ".mcp.json",
    servers_key: "mcpServers",
    has_one_command_list: false,
    hooks: Hooks::Entries {
        // It gives up on a hook after 30 seconds, which is less than a person gets to decide.
        // In a machine-wide hook it does not take `command` for `bash`, and would deny every call.
        entry: |line| json!({ "type": "command", "bash": line, "timeoutSec": 60 }),
        groups_line: false,
        version: Some(1),
    },
    managed: Some(Managed {
        linux: "etc/github-copilot",
        macos: "etc/github-copilot",
        hooks_file: "policy.d/countersign.json",
        other_files: &[],
        switches: &[],
    }),
    obstacle: |layers| {
        layers
            .effective(&["disableAllHooks"], true)
            .filter(|_| !layers.has_managed_hooks)
            .map(Obstacle::switched_off)
    },
    server_switch: |_| None,
    pinned_servers: |_| None,
    // Another maker's program has the command `copilot` too.
    signs: Signs {
        commands: &[],
        in_path: &["/@github/copilot/", "/@github/copilot-linux", "/@github/copilot-darwin", "/copilot-cli/"],
        in_home: &[".copilot/session-state"],
    },
    command_start: None,
    after_setup: None,
};

/// The last line of a command's result is the client's own.
fn told_result(input: &Input, tool: Tool) -> CallResult {
    if input.is_event("PostToolUseFailure") {
        return result::of(Ending::Failed);
    } else if !tool.is_shell() {
        return result::of(Ending::Returned);
    }
    let text = input.get("tool_result").get("text_result_for_llm").text().unwrap_or_default();
    let last = text.trim_end().rsplit('\n').next().unwrap_or_default();
    let code = last.strip_suffix('>').and_then(|line| line.rsplit_once(" with exit code ")?.1.parse().ok());
    match code {
        Some(code) => result::of_exit(code),
        None if last.starts_with("<command ") => result::of(Ending::InBackground),
        None => result::of(Ending::Untold),
    }
}
