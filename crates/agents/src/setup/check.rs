//! Whether a client is really recorded: its settings lead to this program, and nothing switches them off.

use countersign_platform::Error;
use serde::Serialize;

use super::{
    Obstacle, hooks,
    layout::{Layout, Scope},
    plan::Plan,
    server,
};
use crate::{Client, inventory};

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state")]
pub enum Health {
    /// Its files have nothing of ours. The client may not even be installed.
    NotSetUp,
    Sound,
    Faulty {
        problem: String,
        fix: String,
    },
}

/// For the current folder, and for the client's processes that run with this home folder. It writes nothing, and needs
/// no gateway.
pub fn check(client: &'static Client, scope: Scope) -> Health {
    let health = || -> Result<Health, Error> {
        let layout = Layout::find(client, scope)?;
        Ok(match examine(&mut Plan::new(&layout, &layout.notes_folder()?)?, &layout)? {
            Health::Sound if !scope.is_managed => {
                inventory::obstacle_of_running(client, &layout.environment).map_or(Health::Sound, Into::into)
            }
            health => health,
        })
    };
    health().unwrap_or_else(|failure| Health::Faulty {
        problem: failure.to_string(),
        fix: format!("mend that, and run `countersign setup {}`", client.name),
    })
}

pub(super) fn examine(plan: &mut Plan, layout: &Layout) -> Result<Health, Error> {
    let layers = layout.layers();
    if server::is_present(plan.servers(), layout) || hooks::are_present(plan.hooks(), layout.client) {
        super::put_in(plan, layout, false, false)?;
    } else if !layers.has_managed_hooks {
        return Ok(Health::NotSetUp);
    }
    let flag = if layout.is_managed { " --managed" } else { "" };
    Ok(match (plan.changes().first(), (layout.settings.obstacle)(&layers), server_is_off(layout)) {
        (Some(change), ..) => Health::Faulty {
            problem: format!(
                "{} lacks an entry, or names another program or state folder",
                change.file.display()
            ),
            fix: format!("run `countersign setup {}{flag}`", layout.client.name),
        },
        (None, Some(obstacle), _) => obstacle.into(),
        (None, None, Some(problem)) if server::is_present(plan.servers(), layout) => {
            Health::Faulty { problem, fix: "change that setting".into() }
        }
        _ => Health::Sound,
    })
}

/// That is the user's choice, so `setup` only names it.
pub(super) fn server_is_off(layout: &Layout) -> Option<String> {
    let setting = (layout.settings.server_switch)(&layout.layers()).filter(|_| !layout.is_managed)?;
    Some(format!("{setting} switches off Countersign's MCP server"))
}

impl From<Obstacle> for Health {
    fn from(Obstacle { problem, fix, .. }: Obstacle) -> Health {
        Health::Faulty { problem, fix }
    }
}
