//! JSON-RPC, read just far enough to follow it. What is relayed is the text that came, never a re-encoding.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

pub(super) use countersign_ipc::wrap::MAX_LINE_BYTES;
pub(super) const CALL: &str = "tools/call";
pub(super) const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
pub(super) const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
const MAX_BATCH_MEMBERS: usize = 1024;
const MAX_ID_BYTES: usize = 1024;

/// One message, or a batch of them.
pub(super) struct Line {
    pub members: Vec<Message>,
    pub is_batch: bool,
}

pub(super) struct Message {
    pub text: String,
    /// Only a string or an integer, which a server is sure to echo as it came.
    pub id: Option<Value>,
    pub method: Option<String>,
    /// Another parser might read it differently, and so run what the gateway did not see.
    pub is_ambiguous: bool,
}

/// An object's members, repeated names included. Their values are skipped, at any depth.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(String, &'a RawValue)>);

impl Line {
    pub(super) fn parse(text: &str) -> Option<Line> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.starts_with('[') {
            return Some(Line { members: vec![Message::parse(text)?], is_batch: false });
        }
        let members: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        (1..=MAX_BATCH_MEMBERS).contains(&members.len()).then_some(())?;
        let members = members.iter().map(|member| Message::parse(member.get())).collect::<Option<_>>()?;
        Some(Line { members, is_batch: true })
    }

    pub(super) fn text(&self) -> String {
        let members = self.members.iter().map(|message| message.text.as_str()).collect::<Vec<_>>().join(",");
        if self.is_batch { format!("[{members}]") } else { members }
    }
}

impl Message {
    fn parse(text: &str) -> Option<Message> {
        let object = Object::parse(text)?;
        let methods = || object.spellings("method").map(|(_, value)| serde_json::from_str(value.get()).ok());
        let is_call = methods().any(|method: Option<String>| method.as_deref() == Some(CALL));
        let is_ambiguous = object.is_ambiguous(&["id", "method", "params"])
            || methods().any(|method: Option<String>| method.is_none())
            || is_call && object.object("params").is_ambiguous(&["name", "arguments"]);
        let id =
            object.raw("id").filter(|id| id.len() <= MAX_ID_BYTES).and_then(|_| object.get::<Value>("id"));
        // A server whose numbers are all floats answers the request 7 with the id 7.0.
        let is_whole_float = |id: &Value| {
            id.is_f64() && object.raw("method").is_none() && id.as_f64().is_some_and(|it| it.fract() == 0.0)
        };
        let id = id
            .map(|id| if is_whole_float(&id) { (id.as_f64().unwrap_or_default() as i64).into() } else { id });
        Some(Message {
            // In valid JSON these are mere spacing, but some servers would end a line at either.
            text: text.replace(['\r', '\n'], " "),
            id: id.filter(|id| id.is_string() || id.is_i64() || id.is_u64()),
            method: if is_call { Some(CALL.into()) } else { object.get("method") },
            is_ambiguous,
        })
    }

    pub(super) fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// The id, if an answer is due.
    pub(super) fn request_id(&self) -> Option<&Value> {
        self.method.as_ref().and(self.id.as_ref())
    }

    pub(super) fn object(&self) -> Object<'_> {
        Object::parse(&self.text).unwrap_or_default()
    }

    pub(super) fn params(&self) -> Object<'_> {
        self.object().object("params")
    }
}

pub(super) fn error(id: Option<&Value>, code: i32, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": format!("Countersign: {message}") } })
        .to_string()
}

impl<'a> Object<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Object<'a>> {
        serde_json::from_str(text).ok()
    }

    pub(super) fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|(key, _)| key == name).map(|&(_, value)| value.get())
    }

    pub(super) fn get<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?).ok()
    }

    /// Empty if the member is missing, or no object.
    pub(super) fn object(&self, name: &str) -> Object<'a> {
        self.get(name).unwrap_or_default()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Some parsers take the first of two members, some the last, and Go's takes any letter case.
    fn is_ambiguous(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.spellings(name).enumerate().any(|(nth, (key, _))| nth > 0 || key != name))
    }

    fn spellings(&self, name: &str) -> impl Iterator<Item = &(String, &'a RawValue)> {
        let name = name.to_uppercase();
        self.0.iter().filter(move |(key, _)| key.to_lowercase().to_uppercase() == name)
    }
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Object<'a>, D::Error> {
        deserializer.deserialize_map(Object::default())
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Object<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Object<'a>, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(text: &str) -> Message {
        Line::parse(text).unwrap().members.remove(0)
    }

    #[test]
    fn text_is_kept_as_it_came_at_any_depth() {
        let nested = "[".repeat(10_000) + &"]".repeat(10_000);
        let text =
            format!(r#"{{"id": 1, "method":"tools\/call","x":1e999,"params":{{"arguments":{nested}}}}}"#);
        let message = one(&format!("\u{feff}{text}\r"));
        assert!(message.is(CALL) && !message.is_ambiguous && message.text == text);
        assert_eq!(one("{\"a\":\r{}}").text, "{\"a\": {}}");
    }

    #[test]
    fn a_call_that_parsers_could_read_differently_is_marked() {
        for text in [
            r#"{"id":1,"method":"tools/call","method":"ping"}"#,
            r#"{"id":1,"Method":"tools/call"}"#,
            r#"{"id":1,"method":"tools/call","paramſ":{}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"a","NAME":"b"}}"#,
        ] {
            assert!(one(text).is(CALL) && one(text).is_ambiguous, "{text}");
        }
        assert!(one(r#"{"id":1,"method":["tools/call"]}"#).is_ambiguous);
        assert!(["{}{}", "[]", "[[{}]]", "7"].iter().all(|text| Line::parse(text).is_none()));
    }
}
