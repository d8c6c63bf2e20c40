//! The tools that a server has listed. Only names from here are recorded, never ones that an agent chose.

use std::{collections::HashMap, sync::Arc};

use countersign_record::schema::Effect;
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};

use super::message::Object;

/// Of all definitions together. Further tools count as unlisted.
const MAX_CATALOG_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Catalog {
    tools: HashMap<String, Arc<Tool>>,
    bytes: usize,
    /// Asking the server again would bring nothing new.
    pub is_complete: bool,
}

pub(super) struct Tool {
    pub name: String,
    pub effect: Effect,
    pub fields: Vec<String>,
    /// Of its whole definition, so that a changed tool asks for approval again.
    pub digest: [u8; 32],
    /// The arguments that HTTP repeats as headers: each one's JSON Pointer, and the header's suffix.
    pub mirrored: Vec<(String, String)>,
    bytes: usize,
}

impl Catalog {
    pub(super) fn get(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.get(name).cloned()
    }

    /// Takes the tools of any result that lists some.
    pub(super) fn learn(&mut self, result: &Object) {
        let definitions: Vec<&RawValue> = result.get("tools").unwrap_or_default();
        for tool in definitions.iter().filter_map(|definition| Tool::read(definition.get())) {
            self.bytes -= self.tools.remove(&tool.name).map_or(0, |old| old.bytes);
            if self.bytes + tool.bytes <= MAX_CATALOG_BYTES {
                self.bytes += tool.bytes;
                self.tools.insert(tool.name.clone(), Arc::new(tool));
            }
        }
    }
}

impl Tool {
    fn read(definition: &str) -> Option<Tool> {
        let tool = Object::parse(definition)?;
        let hints = tool.object("annotations");
        let mut mirrored = Vec::new();
        find_mirrored(&tool.get("inputSchema").unwrap_or_default(), "", &mut mirrored);
        Some(Tool {
            name: tool.get("name")?,
            effect: match (hints.get("readOnlyHint"), hints.get("destructiveHint")) {
                (Some(true), _) => Effect::Read,
                (_, Some(false)) => Effect::Write,
                // That is MCP's default.
                _ => Effect::Destructive,
            },
            fields: tool.object("inputSchema").object("properties").names().map(Into::into).collect(),
            digest: Sha256::digest(definition).into(),
            mirrored,
            bytes: definition.len(),
        })
    }
}

fn find_mirrored(schema: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        found.extend(property["x-mcp-header"].as_str().map(|header| (pointer.clone(), header.into())));
        find_mirrored(property, &pointer, found);
    }
}
