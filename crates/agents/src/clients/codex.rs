//! Codex CLI.
//!
//! Its event at a command's end has no exit status, and it fires none for a call that is denied or for any other
//! tool that fails. Its transcript tells all of these.

use countersign_ipc::hook::{CallResult, Ending};
use countersign_record::schema::Unrecorded;
use serde_json::{Value, json};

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
    setup::{Layers, Obstacle, SERVER},
};

/// How its answer to the model begins when a call was not allowed to run. A tool's own output comes after a header.
const DENIALS: &[&str] = &[
    "exec_command failed: CreateProcess { message: \"Rejected(",
    "exec command rejected by user",
    "patch rejected",
    "user rejected MCP tool call",
    "user cancelled MCP tool call",
    "MCP tool call cancelled: interactive approval",
    "Command blocked by PreToolUse hook",
    "Tool call blocked by PreToolUse hook",
];
const FAILURES: &[&str] =
    &["exec_command failed", "apply_patch verification failed", "unable to locate image"];

pub(crate) static CLIENT: Client = Client {
    name: "codex",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("PreToolUse", Moment::ToolStarted),
        ("PostToolUse", Moment::ToolEnded),
        ("Stop", Moment::AgentStopped),
        ("SubagentStop", Moment::SubagentStopped),
        ("SessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (
            Tool::Shell { folder: Some("workdir") },
            &["Bash", "shell", "shell_command", "local_shell", "exec_command"],
        ),
        (Tool::Read(&["path", "file_path"]), &["view_image", "read_file", "grep_files"]),
        (Tool::List(&["dir_path"]), &["list_dir"]),
        (Tool::Patch("command"), &["apply_patch"]),
        (Tool::WebSearch, &["web_search"]),
        (
            Tool::Plan,
            &["update_plan", "request_user_input", "tool_search", "list_agent_models", "wait_agent"],
        ),
        (Tool::Delegate, &["spawn_agent"]),
    ],
    mcp: McpNaming { prefix: "mcp__", separator: Some("__"), server: |_| Json::ABSENT },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    workspace: |input, _| input.get("workspace_cwd").name(),
    result: told_result,
    transcript: Some(Transcript {
        path: |input| {
            input.get("agent_transcript_path").name().or_else(|| input.get("transcript_path").name())
        },
        marks: &["\"item_completed\"", "_call_output\""],
        read_line,
    }),
    answers: Answers {
        deny: |message| super::permission_decision("deny", message),
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: Some(
            "the hosted tools of Codex, such as its web search, and what it types into a command that is already running",
        ),
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| {
        let folder = environment.path("CODEX_HOME").unwrap_or_else(|| environment.home.join(".codex"));
        Files { servers: folder.join("config.toml"), hooks: folder.join("hooks.json") }
    },
    more_user_files: |files| vec![files.servers.clone()],
    project_files: &[".codex/config.toml"],
    project_servers_file: ".codex/config.toml",
    servers_key: "mcp_servers",
    has_one_command_list: false,
    // Codex uses the login shell, which may be fish, where braces mean something else.
    hooks: Hooks::Entries { entry: super::hook_group, groups_line: false, version: None },
    managed: Some(Managed {
        linux: "etc/codex",
        macos: "etc/codex",
        hooks_file: "requirements.toml",
        other_files: &["managed_config.toml"],
        switches: &[(&["features", "hooks"], true)],
    }),
    obstacle,
    server_switch: |layers| layers.effective(&["mcp_servers", SERVER, "enabled"], false),
    pinned_servers: |layers| {
        let pins = |servers: &Value| {
            servers.as_object().into_iter().flatten().any(|(_, entry)| entry["identity"].is_object())
        };
        layers.any(&["mcp_servers"], pins)
    },
    signs: Signs { commands: &["codex"], in_path: &["/@openai/codex"], in_home: &[".codex/sessions"] },
    command_start: Some(CommandStart {
        is_with_hooks: false,
        table: &["shell_environment_policy", "set"],
        variables: &["BASH_ENV", "ZDOTDIR"],
    }),
    after_setup: Some("Restart codex, and trust the new hooks under /hooks: until then it skips them."),
};

fn obstacle(layers: &Layers) -> Option<Obstacle> {
    let off = layers.effective(&["features", "hooks"], false).map(Obstacle::switched_off);
    if off.is_some() || layers.has_managed_hooks {
        return off;
    }
    let managed_only =
        layers.effective(&["allow_managed_hooks_only"], true).filter(|setting| setting.is_managed);
    let is_waived = layers.has_flag("--dangerously-bypass-hook-trust");
    let untrusted = || {
        let line = layers.hook_line.as_deref()?;
        let is_trusted =
            |event| layers.any(&["hooks", "state"], |state| trusts(state, event, line)).is_some();
        (!is_waived && !["pre_tool_use", "post_tool_use"].into_iter().all(is_trusted)).then(|| Obstacle {
            cause: Unrecorded::Untrusted,
            problem: "Codex skips Countersign's hooks, since they are not trusted or are disabled".into(),
            fix: "trust them under /hooks".into(),
        })
    };
    managed_only.map(Obstacle::managed_only).or_else(untrusted)
}

/// Codex keeps a digest of each hook that it was told to trust: of this JSON, with its keys in order.
fn trusts(state: &Value, event: &str, line: &str) -> bool {
    let hook = json!({ "async": false, "command": line, "timeout": 600, "type": "command" });
    let digest =
        countersign_proof::sha256(json!({ "event_name": event, "hooks": [hook] }).to_string().as_bytes());
    let digest = format!("sha256:{}", hex::encode(digest));
    let mut entries = state.as_object().into_iter().flatten();
    entries.any(|(_, entry)| entry["trusted_hash"] == digest && entry["enabled"] != false)
}

fn told_result(input: &Input, tool: Tool) -> Option<CallResult> {
    match tool {
        // The response is the command's output and nothing else.
        _ if tool.is_shell() => None,
        Tool::Mcp if input.get("tool_response").get("isError").is_true() => Some(result::of(Ending::Failed)),
        _ => Some(result::of(Ending::Returned)),
    }
}

fn read_line(line: Json, tell: Tell) {
    let [kind, item, id, output, started, completed] =
        line.get("payload").pick(["type", "item", "call_id", "output", "started_at_ms", "completed_at_ms"]);
    if kind.is("item_completed") {
        let [id, status, code, error] = item.pick(["id", "status", "exit_code", "error"]);
        let result = match code.number() {
            _ if status.is("declined") || starts_with_any(&error.get("message").beginning(), DENIALS) => {
                result::of(Ending::Denied)
            }
            Some(code) => result::of_exit(code),
            // A command that Codex itself killed has the status -1.
            None if code.is_present() => result::of(Ending::Untold),
            None if status.is("failed") => result::of(Ending::Failed),
            None if status.is("completed") => result::of(Ending::Returned),
            None => return,
        };
        let took =
            completed.float().zip(started.float()).map(|(completed, started)| (completed - started) as u32);
        tell(CallName::Id(id), Told::Exited(CallResult { duration_ms: took, ..result }));
    } else if kind.is("function_call_output") || kind.is("custom_tool_call_output") {
        tell(CallName::Id(id), read_answer(&output.beginning()));
    }
}

fn read_answer(answer: &str) -> Told {
    let header =
        || answer.lines().take_while(|line| *line != "Output:").filter(|_| answer.starts_with("Chunk ID: "));
    if header().any(|line| line.starts_with("Process running with session ID")) {
        return Told::Running;
    }
    Told::Ended(
        match header().find_map(|line| line.strip_prefix("Process exited with code ")?.parse().ok()) {
            Some(code) => result::of_exit(code),
            None if starts_with_any(answer, DENIALS) => result::of(Ending::Denied),
            None if starts_with_any(answer, FAILURES) => result::of(Ending::Failed),
            None => result::of(Ending::Untold),
        },
    )
}

fn starts_with_any(text: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| text.starts_with(beginning))
}
