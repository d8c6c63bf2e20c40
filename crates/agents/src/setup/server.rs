//! Countersign's own MCP server in a client's settings.

use countersign_platform::Error;
use serde_json::json;

use super::{
    layout::{HOME_VARIABLE, Layout},
    plan::Draft,
};

pub const SERVER: &str = "countersign";

pub fn is_present(draft: &Draft, layout: &Layout) -> bool {
    let command = draft.get(&[layout.settings.servers_key, SERVER, "command"]);
    command.as_str().or(command[0].as_str()).is_some_and(|command| layout.is_program(command))
}

pub fn add(draft: &mut Draft, layout: &Layout) -> Result<(), Error> {
    let path = [layout.settings.servers_key, SERVER];
    let before = draft.get(&path);
    if before.is_null() {
        let entry = match layout.settings.has_one_command_list {
            true => json!({ "type": "local", "command": [layout.program, "mcp"] }),
            false => json!({ "command": layout.program, "args": ["mcp"] }),
        };
        draft.set(&path, entry)?;
    } else if !is_present(draft, layout) {
        return Err(Error::refused(format!(
            "{} has another MCP server called {SERVER}; rename it",
            layout.servers_file.display()
        )));
    }
    point_here(draft, layout, &path)?;
    if draft.get(&path) != before {
        let verb = if before.is_null() { "add" } else { "update" };
        draft.describe(format!("{verb} the MCP server {SERVER}: {} mcp", layout.program));
    }
    Ok(())
}

pub fn remove(draft: &mut Draft, layout: &Layout) {
    if is_present(draft, layout) {
        draft.remove(&[layout.settings.servers_key, SERVER]);
        draft.describe(format!("remove the MCP server {SERVER}"));
    }
}

/// Has a server's entry run this program, for this state folder.
pub fn point_here(draft: &mut Draft, layout: &Layout, server: &[&str]) -> Result<(), Error> {
    let entry = draft.get(server);
    let (command, variables) = match layout.settings.has_one_command_list {
        true => (json!([layout.program, "mcp"]), "environment"),
        false => (json!(layout.program), "env"),
    };
    if entry["command"] != command {
        draft.set(&[server, &["command"]].concat(), command)?;
    }
    match &layout.home {
        Some(home) if entry[variables][HOME_VARIABLE] != *home => {
            draft.set(&[server, &[variables, HOME_VARIABLE]].concat(), home.as_str())
        }
        _ => Ok(()),
    }
}
