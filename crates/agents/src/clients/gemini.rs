//! Gemini CLI.
//!
//! It gives a call no id, and tells a command's exit status only in the text that it sends to the model. It fires no
//! event when a call is denied. Its transcript says so.

use countersign_ipc::hook::{CallResult, Ending};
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
    settings::{Files, Hooks, Managed, Settings, Signs},
    setup::{Layers, Obstacle},
};

/// How a call's error begins when it was not allowed to run.
const DENIALS: &[&str] = &[
    "Tool execution denied by policy",
    "Tool execution blocked: ",
    "Tool execution for \"",
    "[Operation Cancelled] Reason: User denied execution",
];
/// The lines that it adds after a command's output, from the last to the first. Each is there only if it applies.
const TRAILER: [&str; 4] = ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "];

pub(crate) static CLIENT: Client = Client {
    name: "gemini",
    events: &[
        ("SessionStart", Moment::ConversationOpened),
        ("BeforeTool", Moment::ToolStarted),
        ("AfterTool", Moment::ToolEnded),
        ("AfterAgent", Moment::AgentStopped),
        ("SessionEnd", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: Some("dir_path") }, &["run_shell_command"]),
        (Tool::Read(&["file_path", "include"]), &["read_file", "read_many_files", "read_background_output"]),
        (Tool::Read(&["dir_path", "include_pattern"]), &["grep_search", "search_file_content"]),
        (Tool::List(&["dir_path"]), &["list_directory", "glob"]),
        (Tool::Write(&["file_path"]), &["write_file", "replace"]),
        (Tool::Fetch(&["url", "prompt"]), &["web_fetch"]),
        (Tool::WebSearch, &["google_web_search"]),
        (Tool::Plan, &["write_todos", "ask_user", "enter_plan_mode", "exit_plan_mode", "update_topic"]),
        (Tool::Plan, &["complete_task", "list_background_processes"]),
        (Tool::Delegate, &["invoke_agent"]),
    ],
    mcp: McpNaming {
        prefix: "mcp_",
        separator: Some("_"),
        server: |input| input.get("mcp_context").get("server_name"),
    },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    // A command cannot change its folder for later calls.
    workspace: |input, _| input.get("cwd").name(),
    result: |input, tool| Some(told_result(input, tool)),
    transcript: Some(Transcript {
        path: |input| input.get("transcript_path").name(),
        marks: &["\"status\":\"error\"", "\"status\":\"cancelled\""],
        read_line,
    }),
    answers: Answers {
        deny: super::denial,
        // Its events do not say whether it would ask anyone.
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| {
        let home = environment.path("GEMINI_CLI_HOME").unwrap_or_else(|| environment.home.clone());
        let file = home.join(".gemini/settings.json");
        Files { servers: file.clone(), hooks: file }
    },
    more_user_files: |_| Vec::new(),
    project_files: &[".gemini/settings.json"],
    project_servers_file: ".gemini/settings.json",
    servers_key: "mcpServers",
    has_one_command_list: false,
    hooks: Hooks::Entries { entry: super::hook_group, groups_line: false, version: None },
    managed: Some(Managed {
        linux: "etc/gemini-cli",
        macos: "Library/Application Support/GeminiCli",
        hooks_file: "settings.json",
        other_files: &[],
        switches: &[(&["hooksConfig", "enabled"], true)],
    }),
    obstacle,
    server_switch: super::excluded_or_not_allowed,
    pinned_servers: |_| None,
    signs: Signs { commands: &["gemini"], in_path: &["/@google/gemini-cli"], in_home: &[".gemini/tmp"] },
    command_start: None,
    after_setup: None,
};

/// Every file's list of disabled hooks counts, even against a managed hook. One with no name goes by its line.
fn obstacle(layers: &Layers) -> Option<Obstacle> {
    let is_ours = |name: &Value| name.as_str().is_some_and(|name| name.contains(" hook gemini"));
    let lists_ours = |names: &Value| names.as_array().is_some_and(|names| names.iter().any(is_ours));
    let off = layers.effective(&["hooksConfig", "enabled"], false);
    let off = off.or_else(|| layers.any(&["hooksConfig", "disabled"], lists_ours));
    off.map(Obstacle::switched_off).or_else(|| layers.moved_by("GEMINI_CLI_SYSTEM_SETTINGS_PATH"))
}

fn told_result(input: &Input, tool: Tool) -> CallResult {
    let [answer, display, error] = input.get("tool_response").pick(["llmContent", "returnDisplay", "error"]);
    if error.is_present() {
        return result::of(Ending::Failed);
    } else if !tool.is_shell() {
        return result::of(Ending::Returned);
    }
    let answer = answer.text().unwrap_or_default();
    let answer = unwrapped(&answer);
    if let Some(output) = answer.strip_prefix("Output: ") {
        return exit_of(output, display);
    }
    result::of(if answer.starts_with("Command was automatically cancelled") {
        Ending::TimedOut
    } else if answer.starts_with("Command moved to background")
        || answer.starts_with("Command is running in background")
    {
        Ending::InBackground
    } else {
        Ending::Untold
    })
}

fn unwrapped(answer: &str) -> &str {
    let inside = answer.strip_prefix("<untrusted_context").and_then(|rest| rest.split_once('\n'));
    inside.map_or(answer, |(_, rest)| rest.strip_suffix("\n</untrusted_context>").unwrap_or(rest))
}

/// A command can print what looks like the trailer. The display holds its output alone, and so tells the two apart.
fn exit_of(output_and_trailer: &str, display: Json) -> CallResult {
    let shown = display.text();
    let exact = shown
        .as_deref()
        .filter(|shown| !shown.is_empty())
        .and_then(|shown| output_and_trailer.strip_prefix(shown));
    let mut lines = exact.unwrap_or(output_and_trailer).rsplit('\n').peekable();
    let [_, background, signal, code] =
        TRAILER.map(|label| lines.next_if(|line| line.starts_with(label)).map(|line| &line[label.len()..]));
    let result = match (code.and_then(|code| code.parse().ok()), signal, background) {
        (Some(code @ 1..), ..) => result::of_exit(code),
        (_, Some(_), _) => result::of(Ending::Failed),
        (.., Some(_)) => result::of(Ending::InBackground),
        _ => return result::of(Ending::Returned),
    };
    let last_shown = || shown.as_deref().map_or_else(|| last_row(display), last_line);
    let may_be_output = exact.is_none() && TRAILER.iter().any(|label| last_shown().contains(label));
    if may_be_output { result::of(Ending::Untold) } else { result }
}

fn last_line(text: &str) -> String {
    text.trim_end().lines().next_back().unwrap_or_default().into()
}

/// In a terminal, the display is rows of coloured pieces.
fn last_row(display: Json) -> String {
    let mut last = String::new();
    display.each_item(|row| {
        let mut text = String::new();
        row.each_item(|piece| text.push_str(&piece.get("text").text().unwrap_or_default()));
        if !text.trim().is_empty() {
            last = text;
        }
    });
    last
}

fn read_line(line: Json, tell: Tell) {
    line.get("toolCalls").each_item(|call| {
        let [tool, arguments, status, parts] = call.pick(["name", "args", "status", "result"]);
        let mut is_denied = false;
        parts.each_item(|part| {
            let error = part.get("functionResponse").get("response").get("error").beginning();
            is_denied |= DENIALS.iter().any(|denial| error.starts_with(denial));
        });
        let ending = match status.name().as_deref() {
            Some("error" | "cancelled") if is_denied => Ending::Denied,
            Some("error") => Ending::Failed,
            Some("cancelled") => Ending::Untold,
            _ => return,
        };
        tell(CallName::Content { tool, arguments }, Told::Ended(result::of(ending)));
    });
}
