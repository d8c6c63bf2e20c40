//! Qwen Code.
//!
//! It fires no event when its own settings deny a call, and none at the start of a run that has no terminal.

use countersign_ipc::hook::{CallResult, Ending};

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    hook::{input::Input, json::Json, result},
    settings::{Files, Hooks, Managed, Settings, Signs},
    setup::Obstacle,
};

pub(crate) static CLIENT: Client = Client {
    name: "qwen",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("PreToolUse", Moment::ToolStarted),
        ("PostToolUse", Moment::ToolEnded),
        ("PostToolUseFailure", Moment::ToolEnded),
        ("Stop", Moment::AgentStopped),
        ("SessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: Some("directory") }, &["run_shell_command", "monitor"]),
        (Tool::Read(&["file_path", "path", "glob"]), &["read_file", "grep_search"]),
        (Tool::List(&["path"]), &["list_directory", "glob"]),
        (Tool::Write(&["file_path"]), &["write_file", "edit"]),
        (Tool::Fetch(&["url"]), &["web_fetch"]),
        (Tool::WebSearch, &["web_search"]),
        (Tool::Plan, &["todo_write", "tool_search", "skill", "exit_plan_mode", "ask_user_question"]),
        (Tool::Delegate, &["agent"]),
    ],
    mcp: McpNaming { prefix: "mcp__", separator: Some("__"), server: |_| Json::ABSENT },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    workspace: |_, environment| environment.variable("QWEN_PROJECT_DIR"),
    result: |input, tool| Some(told_result(input, tool)),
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
    files: |environment| {
        let folder = environment.path("QWEN_HOME").unwrap_or_else(|| environment.home.join(".qwen"));
        Files { servers: folder.join("settings.json"), hooks: folder.join("settings.json") }
    },
    more_user_files: |_| Vec::new(),
    project_files: &[".qwen/settings.json"],
    project_servers_file: ".qwen/settings.json",
    servers_key: "mcpServers",
    has_one_command_list: false,
    hooks: Hooks::Entries { entry: super::hook_group, groups_line: false, version: None },
    managed: Some(Managed {
        linux: "etc/qwen-code",
        macos: "Library/Application Support/QwenCode",
        hooks_file: "settings.json",
        other_files: &[],
        switches: &[(&["disableAllHooks"], false)],
    }),
    obstacle: |layers| {
        (layers.effective(&["disableAllHooks"], true).map(Obstacle::switched_off))
            .or_else(|| layers.started_with("--bare", "QWEN_CODE_SIMPLE"))
            .or_else(|| layers.moved_by("QWEN_CODE_SYSTEM_SETTINGS_PATH"))
    },
    server_switch: super::excluded_or_not_allowed,
    pinned_servers: |_| None,
    signs: Signs { commands: &["qwen"], in_path: &["/@qwen-code/qwen-code"], in_home: &[".qwen/projects"] },
    command_start: None,
    after_setup: None,
};

/// Its own lines follow a command's output, so the last that gives a status is not the command's.
fn told_result(input: &Input, tool: Tool) -> CallResult {
    if input.is_event("PostToolUseFailure") {
        return result::of(if input.get("is_interrupt").is_true() { Ending::Untold } else { Ending::Failed });
    } else if !tool.is_shell() {
        return result::of(Ending::Returned);
    }
    let answer = input.get("tool_response").get("llmContent").text().unwrap_or_default();
    let code = answer.rsplit_once("\nExit Code: ").and_then(|(_, rest)| rest.lines().next()?.parse().ok());
    match code.filter(|_| answer.starts_with("Command: ")) {
        Some(code) => result::of_exit(code),
        None if answer.starts_with("Background shell started") => result::of(Ending::InBackground),
        None if answer.starts_with("Command timed out") => result::of(Ending::TimedOut),
        None => result::of(Ending::Untold),
    }
}
