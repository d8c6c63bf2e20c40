//! One file for each agent client. To add a client, copy the nearest file and add it to the list.

use serde_json::{Value, json};

use crate::Client;

pub(crate) mod claude_code;
pub(crate) mod codex;
pub(crate) mod cursor;
pub(crate) mod gemini;

/// A client that is declared above and missing here is dead code, which the lints refuse.
pub(crate) static ALL: &[&Client] = &[&claude_code::CLIENT, &codex::CLIENT, &cursor::CLIENT, &gemini::CLIENT];

/// The form that most clients want: a group that holds one command.
fn hook_group(line: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": line }] })
}

/// The form of a decision that Claude Code brought in.
fn permission_decision(decision: &str, message: &str) -> Value {
    let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": message });
    json!({ "hookSpecificOutput": output })
}

fn system_message(message: &str) -> Value {
    json!({ "systemMessage": message })
}
