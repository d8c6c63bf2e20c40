//! The agent's side of `wrap`: what it is still owed, and what it is told while the server is out of reach.

use std::{collections::HashSet, io};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};

const GREETING_ID: &str = "countersign-greeting";
const INTERNAL_ERROR: i32 = -32603;
/// The gateway refuses more than this many at once, and answers the others.
const MAX_OPEN: usize = 4096;

pub(super) struct Agent<W> {
    pub has_hung_up: bool,
    /// The server does not know of the agent's handshake.
    pub must_greet: bool,
    output: W,
    open: HashSet<Value>,
    greeting: Option<Value>,
    has_stand_in_tools: bool,
}

/// As much of a message as it takes to pair an answer with its request.
#[derive(Deserialize)]
struct Head {
    id: Option<Value>,
    method: Option<String>,
}

impl<W: AsyncWrite + Unpin> Agent<W> {
    pub(super) fn new(output: W) -> Agent<W> {
        let (open, greeting) = Default::default();
        Agent { has_hung_up: false, must_greet: false, output, open, greeting, has_stand_in_tools: false }
    }

    /// For each line from the agent.
    pub(super) fn note(&mut self, line: &[u8]) {
        for Head { id, method } in heads(line) {
            let whole = || serde_json::from_slice::<Value>(line).ok();
            match method.as_deref() {
                Some("initialize") => self.greeting = whole().filter(Value::is_object),
                Some("notifications/cancelled") => {
                    self.open.remove(&whole().unwrap_or_default()["params"]["requestId"]);
                }
                _ => {}
            }
            if method.is_some() && self.open.len() < MAX_OPEN {
                self.open.extend(id);
            }
        }
    }

    pub(super) async fn tell(&mut self, line: &[u8]) -> io::Result<()> {
        for head in heads(line).into_iter().filter(|head| head.method.is_none()) {
            self.open.remove(&head.id.unwrap_or_default());
        }
        self.output.write_all(line).await?;
        self.output.flush().await
    }

    /// The two messages of the handshake, if the server needs them again.
    pub(super) fn greeting_to_repeat(&mut self) -> Option<[Vec<u8>; 2]> {
        let mut greeting = std::mem::take(&mut self.must_greet).then(|| self.greeting.clone())??;
        greeting["id"] = GREETING_ID.into();
        Some([greeting, json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })].map(line_of))
    }

    pub(super) fn answers_own_greeting(&self, line: &[u8]) -> bool {
        heads(line)
            .iter()
            .any(|head| head.method.is_none() && head.id.as_ref().is_some_and(|id| id == GREETING_ID))
    }

    /// Has the agent list the server's tools, if it has only been given a notice in their place.
    pub(super) async fn announce_tools(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.has_stand_in_tools) {
            return Ok(());
        }
        self.tell(&line_of(json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" }))).await
    }

    pub(super) async fn fail_open_requests(&mut self) -> io::Result<()> {
        let why =
            "The connection to the gateway broke before an answer came. The request may have taken effect.";
        for id in std::mem::take(&mut self.open) {
            self.tell(&line_of(error(id, why))).await?;
        }
        Ok(())
    }

    /// A client that is refused at the start would drop the server for good, so it gets a tool that says `why`.
    pub(super) async fn answer_for_server(&mut self, line: &[u8], server: &str, why: &str) -> io::Result<()> {
        self.note(line);
        let params = serde_json::from_slice::<Value>(line).unwrap_or_default()["params"].take();
        let revision = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
        let capabilities = json!({ "tools": { "listChanged": true } });
        let notice = format!("The tools of {server} cannot be used for now. {why}");
        for Head { id, method } in heads(line) {
            let Some((id, method)) = id.zip(method) else { continue };
            let mut result = match method.as_str() {
                "initialize" => json!({
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": capabilities,
                    "serverInfo": { "name": server, "version": "0" },
                }),
                "server/discover" => json!({ "supportedVersions": [revision], "capabilities": capabilities }),
                "tools/list" => {
                    self.has_stand_in_tools = true;
                    let schema = json!({ "type": "object" });
                    json!({ "tools": [{ "name": "unavailable", "description": notice, "inputSchema": schema }] })
                }
                "tools/call" => {
                    let text = json!({ "error": "local_failure", "message": notice }).to_string();
                    json!({ "content": [{ "type": "text", "text": text }], "isError": true })
                }
                "ping" => json!({}),
                _ => {
                    self.tell(&line_of(error(id, why))).await?;
                    continue;
                }
            };
            if revision.is_string() {
                result["resultType"] = "complete".into();
                (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
            }
            self.tell(&line_of(json!({ "jsonrpc": "2.0", "id": id, "result": result }))).await?;
        }
        Ok(())
    }
}

/// Of one message, or of a batch.
fn heads(line: &[u8]) -> Vec<Head> {
    match line.trim_ascii_start().starts_with(b"[") {
        true => serde_json::from_slice(line).unwrap_or_default(),
        false => Vec::from_iter(serde_json::from_slice(line).ok()),
    }
}

fn error(id: Value, why: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": INTERNAL_ERROR, "message": format!("Countersign: {why}") } })
}

fn line_of(message: Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}
