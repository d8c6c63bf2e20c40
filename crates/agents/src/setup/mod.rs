//! Edits a client's settings so that it runs our hook and our MCP server, and takes those edits back.

mod broker;
mod check;
mod document;
mod hooks;
mod layers;
mod layout;
mod managed;
mod plan;
mod server;
#[cfg(test)]
mod tests;
mod wrapping;

use countersign_ipc::vault::ServerSecret;
use countersign_platform::Error;
use layout::Layout;
use wrapping::Wrapped;

use crate::Client;

pub use check::{Health, check};
pub(crate) use document::parse as parse_settings;
pub(crate) use layers::{Layers, Obstacle, Setting};
pub use layout::Scope;
pub(crate) use layout::is_named_like_program;
pub use plan::{Change, Plan};
pub(crate) use server::SERVER;

const MOVED_TOKENS: &str = "--undo cannot take a token out of the vault. Its server starts only while that is \
    unlocked: run `countersign unlock` after each start of the gateway.";

#[derive(Clone, Copy)]
pub enum Goal {
    Install { wrap: bool, move_tokens: bool, broker: bool },
    Undo,
}

/// Edits that are made in memory, so that they can be shown before they are written.
pub struct Setup {
    pub edits: Plan,
    pub changes: Vec<Change>,
    /// What was left as it is, and why.
    pub notes: Vec<String>,
    /// Tokens that the edits take out of a file. Store them before the edits are written, or they are lost.
    pub secrets: Vec<(String, ServerSecret)>,
}

impl Setup {
    pub fn prepare(client: &'static Client, scope: Scope, goal: Goal) -> Result<Setup, Error> {
        let layout = Layout::find(client, scope)?;
        let mut plan = Plan::new(&layout, &layout.notes_folder()?)?;
        let Wrapped { secrets, mut notes } = match goal {
            Goal::Undo => take_out(&mut plan, &layout)?,
            Goal::Install { wrap, move_tokens, .. } => put_in(&mut plan, &layout, wrap, move_tokens)?,
        };
        if let Goal::Install { broker: is_asked, .. } = goal
            && (is_asked || broker::is_present(&mut plan, &layout))
        {
            notes.extend(broker::add(&mut plan, &layout)?);
        }
        let layers = layout.layers();
        match goal {
            Goal::Install { .. } => {
                let off = [
                    (layout.settings.obstacle)(&layers).map(|obstacle| obstacle.problem),
                    check::server_is_off(&layout),
                ];
                notes.extend(off.into_iter().flatten().map(|problem| format!("Warning: {problem}.")));
            }
            Goal::Undo if layers.has_managed_hooks && !layout.is_managed => {
                notes.push(format!("The machine-wide settings still have {} recorded.", client.name));
            }
            Goal::Undo => {}
        }
        if !secrets.is_empty() {
            notes.push(MOVED_TOKENS.into());
        }
        Ok(Setup { changes: plan.changes(), edits: plan, notes, secrets })
    }
}

fn put_in(plan: &mut Plan, layout: &Layout, wrap: bool, move_tokens: bool) -> Result<Wrapped, Error> {
    if layout.is_managed {
        return managed::put_in(plan, layout).map(|()| Wrapped::default());
    }
    let layers = layout.layers();
    server::add(plan.servers(), layout)?;
    if !layers.has_managed_hooks {
        hooks::add(plan.hooks(), layout)?;
    }
    wrapping::refresh(plan.servers(), layout)?;
    let why_not = match (layout.settings.pinned_servers)(&layers) {
        _ if !wrap && !move_tokens => return Ok(Wrapped::default()),
        Some(setting) => {
            format!("{setting} goes by their commands or URLs, so the agent would treat them as others")
        }
        None if layout.settings.has_one_command_list => {
            "put `countersign wrap NAME --` at the start of each `command` yourself".into()
        }
        None => return wrapping::wrap(plan.servers(), layout, move_tokens),
    };
    Ok(Wrapped { secrets: Vec::new(), notes: vec![format!("No MCP server is wrapped: {why_not}.")] })
}

fn take_out(plan: &mut Plan, layout: &Layout) -> Result<Wrapped, Error> {
    if layout.is_managed {
        managed::take_out(plan, layout);
        return Ok(Wrapped::default());
    }
    broker::remove(plan, layout)?;
    server::remove(plan.servers(), layout);
    hooks::remove(plan.hooks(), layout);
    Ok(Wrapped { secrets: Vec::new(), notes: wrapping::unwrap(plan.servers(), layout)? })
}
