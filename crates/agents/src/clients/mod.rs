//! One file for each agent client. To add a client, copy the nearest file and add it to the list.

use serde_json::{Value, json};

use crate::{
    Client,
    setup::{Layers, SERVER, Setting},
};

pub(crate) mod claude_code;
pub(crate) mod codex;
mod copilot;
pub(crate) mod cursor;
pub(crate) mod gemini;
mod generic;
mod opencode;
mod qwen;
mod vscode;

/// A client that is declared above and missing here is dead code, which the lints refuse.
pub(crate) static ALL: &[&Client] = &[
    &claude_code::CLIENT,
    &codex::CLIENT,
    &copilot::CLIENT,
    &cursor::CLIENT,
    &gemini::CLIENT,
    &opencode::CLIENT,
    &qwen::CLIENT,
    &vscode::CLIENT,
    &generic::CLIENT,
];

/// The form that most clients want: a group that holds one command.
fn hook_group(line: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": line }] })
}

/// The form of a decision that Claude Code brought in.
fn permission_decision(decision: &str, message: &str) -> Value {
    let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": message });
    json!({ "hookSpecificOutput": output })
}

/// The form that Gemini CLI brought in.
fn denial(message: &str) -> Value {
    json!({ "decision": "deny", "reason": message })
}

/// The lists by which Gemini CLI, and the clients made from it, choose MCP servers.
fn excluded_or_not_allowed(layers: &Layers) -> Option<Setting> {
    let lists_us = |names: &Value| {
        names.as_array().map(|names| (names.is_empty(), names.iter().any(|name| name == SERVER)))
    };
    let excluded = layers.any(&["mcp", "excluded"], |names| lists_us(names) == Some((false, true)));
    excluded.or_else(|| layers.any(&["mcp", "allowed"], |names| lists_us(names) == Some((false, false))))
}

fn system_message(message: &str) -> Value {
    json!({ "systemMessage": message })
}
