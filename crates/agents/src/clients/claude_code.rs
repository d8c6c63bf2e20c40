//! Claude Code.
//!
//! It fires no event when a call is denied. Its transcript says so.

use countersign_ipc::hook::{CallResult, Ending};

use countersign_record::schema::PermissionMode;
use serde_json::Value;

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    hook::{
        input::{CallName, Input},
        json::Json,
        result,
        transcript::{Tell, Told, Transcript},
    },
    settings::{CommandStart, Files, Hooks, Managed, Settings, Signs},
    setup::{Layers, Obstacle},
};

/// How long a command may run, unless its call says otherwise.
const USUAL_TIMEOUT_MS: u32 = 120_000;
/// The status of a command that was ended by SIGTERM.
const TERMINATED: u32 = 143;

pub(crate) static CLIENT: Client = Client {
    name: "claude-code",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("PreToolUse", Moment::ToolStarted),
        ("PostToolUse", Moment::ToolEnded),
        ("PostToolUseFailure", Moment::ToolEnded),
        ("Stop", Moment::AgentStopped),
        ("SubagentStop", Moment::SubagentStopped),
        ("SessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: None }, &["Bash", "Monitor"]),
        (Tool::OtherShell, &["PowerShell"]),
        (Tool::Read(&["file_path", "filePath", "path", "glob"]), &["Read", "Grep", "LSP"]),
        (Tool::List(&["path"]), &["Glob", "LS"]),
        (Tool::Write(&["file_path", "notebook_path"]), &["Write", "Edit", "MultiEdit", "NotebookEdit"]),
        (Tool::Fetch(&["url"]), &["WebFetch"]),
        (Tool::WebSearch, &["WebSearch"]),
        (Tool::Plan, &["TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "ListAgents"]),
        (Tool::Plan, &["EnterPlanMode", "ExitPlanMode", "AskUserQuestion", "ToolSearch"]),
        (Tool::Delegate, &["Agent", "Task", "Workflow"]),
    ],
    mcp: McpNaming {
        prefix: "mcp__",
        separator: Some("__"),
        server: |input| input.get("mcp_server").get("name"),
    },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    workspace: |_, environment| environment.variable("CLAUDE_PROJECT_DIR"),
    result: |input, tool| {
        Some(if input.is_event("PostToolUse") { returned(input, tool) } else { failed(input, tool) })
    },
    transcript: Some(Transcript { path: transcript_path, marks: &["\"tool_result\""], read_line }),
    answers: Answers {
        deny: |message| super::permission_decision("deny", message),
        ask: |mode, message| {
            let has_prompt =
                matches!(mode?, PermissionMode::Ask | PermissionMode::AcceptEdits | PermissionMode::Plan);
            has_prompt.then(|| super::permission_decision("ask", message))
        },
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| match environment.path("CLAUDE_CONFIG_DIR") {
        Some(folder) => Files { servers: folder.join(".claude.json"), hooks: folder.join("settings.json") },
        None => Files {
            servers: environment.home.join(".claude.json"),
            hooks: environment.home.join(".claude/settings.json"),
        },
    },
    more_user_files: |_| Vec::new(),
    project_files: &[".claude/settings.local.json", ".claude/settings.json"],
    project_servers_file: ".mcp.json",
    servers_key: "mcpServers",
    has_one_command_list: false,
    // Cursor runs these hooks too.
    hooks: Hooks::Entries { entry: super::hook_group, groups_line: true, version: None },
    managed: Some(Managed {
        linux: "etc/claude-code",
        macos: "Library/Application Support/ClaudeCode",
        hooks_file: "managed-settings.d/countersign.json",
        other_files: &["managed-settings.d/*.json", "managed-settings.json"],
        switches: &[],
    }),
    obstacle,
    server_switch: |_| None,
    pinned_servers: |layers| {
        let is_pinned = |entry: &Value| entry.get("serverCommand").or(entry.get("serverUrl")).is_some();
        let pins = |list: &Value| list.as_array().is_some_and(|entries| entries.iter().any(is_pinned));
        layers.any(&["allowedMcpServers"], pins).or_else(|| layers.any(&["deniedMcpServers"], pins))
    },
    signs: Signs {
        commands: &["claude"],
        in_path: &["/@anthropic-ai/claude-code", "/claude/versions/"],
        in_home: &[".claude/projects"],
    },
    command_start: Some(CommandStart {
        is_with_hooks: true,
        table: &["env"],
        variables: &["CLAUDE_ENV_FILE"],
    }),
    after_setup: None,
};

/// Only an administrator can switch managed hooks off.
fn obstacle(layers: &Layers) -> Option<Obstacle> {
    let off = layers.effective(&["disableAllHooks"], true);
    if layers.has_managed_hooks {
        return off.filter(|setting| setting.is_managed).map(Obstacle::switched_off);
    }
    let managed_only =
        layers.effective(&["allowManagedHooksOnly"], true).filter(|setting| setting.is_managed);
    (off.map(Obstacle::switched_off))
        .or(managed_only.map(Obstacle::managed_only))
        .or_else(|| layers.started_with("--bare", "CLAUDE_CODE_SIMPLE"))
}

/// It gives no exit status here, and counts some that are not zero as success, such as that of `grep`.
fn returned(input: &Input, tool: Tool) -> CallResult {
    if !tool.is_shell() && tool != Tool::Delegate {
        return result::of(Ending::Returned);
    }
    let [task, monitor, status, interrupted] =
        input.get("tool_response").pick(["backgroundTaskId", "taskId", "status", "interrupted"]);
    result::of(if task.is_present() || monitor.is_present() || status.is("async_launched") {
        Ending::InBackground
    } else if interrupted.is_true() {
        Ending::Untold
    } else {
        Ending::Returned
    })
}

/// The first line of a command's error is the client's own. The command's output follows it.
fn failed(input: &Input, tool: Tool) -> CallResult {
    if input.get("is_interrupt").is_true() {
        return result::of(Ending::Untold);
    }
    let error = input.get("error").beginning();
    let mut lines = error.lines();
    let code = lines.next().and_then(|line| line.strip_prefix("Exit code ")?.parse().ok());
    let exit_code = code.filter(|_| tool.is_shell());
    // A command can print the second line, so the time must have run out too.
    let timeout = input.get("tool_input").get("timeout").number().unwrap_or(USUAL_TIMEOUT_MS);
    let is_timeout = exit_code == Some(TERMINATED)
        && lines.next().is_some_and(|line| line.starts_with("Command timed out"))
        && input.duration_ms() >= Some(timeout);
    if is_timeout {
        result::of(Ending::TimedOut)
    } else {
        CallResult { exit_code, ..result::of(Ending::Failed) }
    }
}

/// A sub-agent's events name its parent's transcript, beside which its own is kept.
fn transcript_path(input: &Input) -> Option<String> {
    let parents = input.get("transcript_path").name()?;
    match input.subagent() {
        Some(agent) => Some(format!("{}/subagents/agent-{agent}.jsonl", parents.strip_suffix(".jsonl")?)),
        None => Some(parents),
    }
}

fn read_line(line: Json, tell: Tell) {
    let [message, denial, is_before_run, permission] =
        line.pick(["message", "toolDenialKind", "toolDenialBeforeRun", "permissionDecision"]);
    // A call that was stopped while it ran is `user-rejected` too, so that word alone proves nothing.
    let is_denied = is_before_run.is_true()
        || permission.get("decision").is("reject")
        || denial.name().is_some_and(|kind| kind == "permission-rule" || kind.starts_with("automode-"));
    message.get("content").each_item(|block| {
        let [kind, id, is_error] = block.pick(["type", "tool_use_id", "is_error"]);
        let ending = match (is_error.is_true(), denial.is_present()) {
            (true, _) if is_denied => Ending::Denied,
            (true, false) => Ending::Failed,
            _ => Ending::Untold,
        };
        if kind.is("tool_result") {
            tell(CallName::Id(id), Told::Ended(result::of(ending)));
        }
    });
}
