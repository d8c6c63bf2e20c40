//! An agent that people build themselves. The manual describes its events.

use countersign_ipc::hook::{CallResult, Ending};

use crate::{
    Client,
    client::{Answers, McpNaming, Moment, Tool},
    hook::{input::Input, result},
};

pub(crate) static CLIENT: Client = Client {
    name: "generic",
    events: &[
        ("open", Moment::ConversationOpened),
        ("start", Moment::ToolStarted),
        ("finish", Moment::ToolEnded),
        ("idle", Moment::AgentStopped),
        ("close", Moment::ConversationClosed),
    ],
    tools: &[
        (Tool::Shell { folder: None }, &["shell"]),
        (Tool::Read(&["path"]), &["read"]),
        (Tool::Write(&["path"]), &["write"]),
        (Tool::Delete(&["path"]), &["delete"]),
        (Tool::Fetch(&["url"]), &["fetch"]),
    ],
    mcp: McpNaming { prefix: "mcp__", separator: Some("__"), server: |input| input.get("mcp_server") },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    workspace: |input, _| input.get("workspace").name(),
    result: told_result,
    transcript: None,
    answers: Answers {
        deny: super::denial,
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: None,
};

pub(super) fn told_result(input: &Input, tool: Tool) -> Option<CallResult> {
    let code = input.get("exit_code");
    Some(match (input.get("result").name().as_deref(), code.number()) {
        (Some("denied"), _) => result::of(Ending::Denied),
        (Some("timed_out"), _) => result::of(Ending::TimedOut),
        (Some("in_background"), _) => result::of(Ending::InBackground),
        (Some("failed"), None | Some(0)) => result::of(Ending::Failed),
        (_, Some(code)) if tool.is_shell() => result::of_exit(code),
        // Python gives a negative status for a command that a signal ended.
        (None, None) if code.is_present() => result::of(Ending::Failed),
        (None | Some("completed"), _) => result::of(Ending::Returned),
        (Some(_), _) => result::of(Ending::Untold),
    })
}
