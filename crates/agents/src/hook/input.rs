//! One event of a client, and the fields that the clients have in common.

use std::borrow::Cow;

use countersign_record::{Id, grammar::NAME, schema::PermissionMode};
use sha2::{Digest, Sha256};

use super::json::Json;

/// A client sends about a dozen.
const MAX_FIELDS: usize = 256;

pub(crate) struct Input<'a> {
    fields: Vec<(Cow<'a, str>, Json<'a>)>,
}

/// What a client knows a call by.
#[derive(Clone, Copy)]
pub(crate) enum CallName<'a> {
    Id(Json<'a>),
    Content { tool: Json<'a>, arguments: Json<'a> },
}

impl<'a> Input<'a> {
    /// None unless the text is an object that names an event.
    pub fn parse(text: &'a str) -> Option<Input<'a>> {
        let mut fields = Vec::new();
        let is_object = Json::new(text).each_field(|name, value| {
            if fields.len() <= MAX_FIELDS {
                fields.push((name, value));
            }
        });
        let input = Input { fields };
        (is_object && input.fields.len() <= MAX_FIELDS && input.event().is_some()).then_some(input)
    }

    pub fn get(&self, name: &str) -> Json<'a> {
        self.fields.iter().rfind(|(field, _)| field == name).map_or(Json::ABSENT, |(_, value)| *value)
    }

    pub fn event(&self) -> Option<String> {
        self.get("hook_event_name").name()
    }

    pub fn is_event(&self, name: &str) -> bool {
        self.event().is_some_and(|event| event.eq_ignore_ascii_case(name))
    }

    /// The client's own id for the conversation.
    pub fn conversation(&self) -> Option<String> {
        self.get("conversation_id").name().or_else(|| self.get("session_id").name())
    }

    pub fn subagent(&self) -> Option<String> {
        self.get("agent_id").name()
    }

    pub fn permission_mode(&self) -> Option<PermissionMode> {
        Some(match self.get("permission_mode").name()?.as_str() {
            "default" => PermissionMode::Ask,
            "acceptEdits" | "auto_edit" | "auto-edit" => PermissionMode::AcceptEdits,
            "plan" => PermissionMode::Plan,
            "auto" => PermissionMode::Auto,
            "dontAsk" => PermissionMode::DontAsk,
            "bypassPermissions" | "yolo" => PermissionMode::Bypass,
            _ => return None,
        })
    }

    pub fn duration_ms(&self) -> Option<u32> {
        self.get("duration_ms").number().or(self.get("duration").number())
    }

    pub fn has_call_id(&self) -> bool {
        self.get("tool_use_id").name().is_some()
    }

    /// The key of this event's call.
    pub fn call_key(&self) -> Id {
        self.key_of(match self.has_call_id() {
            true => CallName::Id(self.get("tool_use_id")),
            false => CallName::Content { tool: self.get("tool_name"), arguments: self.get("tool_input") },
        })
    }

    /// The key of any call of this event's agent.
    pub fn key_of(&self, call: CallName) -> Id {
        let (conversation, agent) =
            (self.conversation().unwrap_or_default(), self.subagent().unwrap_or_default());
        match call {
            CallName::Id(id) => digest(&["call", &conversation, &agent, id.raw()]),
            CallName::Content { tool, arguments } => {
                digest(&["call", &conversation, &agent, tool.raw(), arguments.raw()])
            }
        }
    }

    /// The same for every hook that hears of this start or finish. Some models use one id for several calls, so the
    /// turn and the arguments count too. Where a call has no id, the event's own time tells it from its like.
    pub fn report_id(&self, moment: &str) -> Id {
        let turn = if self.has_call_id() { "turn_id" } else { "timestamp" };
        if !(self.has_call_id() || self.get(turn).is_present()) || self.conversation().is_none() {
            return Id::random();
        }
        let [turn, prompt, arguments] = [turn, "prompt_id", "tool_input"].map(|name| self.get(name).raw());
        digest(&[moment, &self.call_key().to_string(), turn, prompt, arguments])
    }
}

/// What is not shaped like a name may be anything, so none of it is kept.
pub(super) fn recorded_name(told: &str) -> String {
    let name = told.replace(':', "_");
    let is_name = !name.is_empty() && name.chars().all(|c| NAME.accepts(c.encode_utf8(&mut [0; 4])));
    // A long name keeps its end, which is the tool's own and not its server's.
    if is_name { name[name.len().saturating_sub(NAME.max_bytes)..].into() } else { "unknown_tool".into() }
}

/// Bytes that are no UTF-8 become one `?` each, so that the text is no longer than they were.
pub(super) fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text.into()
}

pub(super) fn digest(parts: &[&str]) -> Id {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let full = hash.finalize();
    Id::from_bytes(std::array::from_fn(|at| full[at]))
}
