//! Has a client's commands go through the broker, and leaves the client's own traffic and the user's shell alone.

use std::{
    fs,
    path::{self, PathBuf},
};

use countersign_ipc::home::Home;
use countersign_platform::Error;

use super::{
    hooks,
    layout::Layout,
    plan::{Draft, Plan},
};
use crate::settings::CommandStart;

const SCRIPT: &str = "environment.sh";

/// Gives a note for a client that has no such setting.
pub fn add(plan: &mut Plan, layout: &Layout) -> Result<Option<String>, Error> {
    let Some(start) = &layout.settings.command_start else {
        let command = layout.settings.signs.commands.first().unwrap_or(&layout.client.name);
        return Ok(Some(format!(
            "{} has no setting for its commands' environment, so start it with `countersign run -- {command}`.",
            layout.client.name
        )));
    };
    let folder = folder()?;
    let draft = draft(plan, start);
    for variable in start.variables {
        let (path, value) = ([start.table, &[variable]].concat(), value(variable)?);
        match draft.get(&path).as_str() {
            Some(set) if set == value => {}
            Some(_) => {
                return Err(Error::refused(format!(
                    "`{}` is set already; remove it, or use `countersign run`",
                    path.join(".")
                )));
            }
            None => {
                draft.set(&path, value)?;
                draft.describe(format!(
                    "set {}, which sends the agent's commands through the broker",
                    path.join(".")
                ));
            }
        }
    }
    let enter = format!(
        "[ -n \"${{COUNTERSIGN_BROKER-}}\" ] || eval \"$({} run --print)\"\n",
        hooks::invocation(layout)?
    );
    // With ZDOTDIR gone, zsh reads the rest of its files from the home folder as usual.
    let for_zsh = format!("unset ZDOTDIR\n[ ! -f ~/.zshenv ] || . ~/.zshenv\n{enter}");
    let scripts = vec![(folder.join(SCRIPT), enter), (folder.join(".zshenv"), for_zsh)];
    if scripts.iter().any(|(path, text)| fs::read_to_string(path).ok().as_ref() != Some(text)) {
        draft.describe(format!("write the scripts for that in {}", folder.display()));
    }
    plan.scripts = scripts;
    Ok(None)
}

/// Whether an earlier `setup` has added it, so that its scripts must follow this program.
pub fn is_present(plan: &mut Plan, layout: &Layout) -> bool {
    layout.settings.command_start.as_ref().is_some_and(|start| {
        let path = [start.table, &start.variables[..1]].concat();
        value(start.variables[0]).is_ok_and(|value| draft(plan, start).get(&path) == value)
    })
}

pub fn remove(plan: &mut Plan, layout: &Layout) -> Result<(), Error> {
    let Some(start) = &layout.settings.command_start else { return Ok(()) };
    let draft = draft(plan, start);
    for variable in start.variables {
        let path = [start.table, &[variable]].concat();
        if draft.get(&path).is_string() && draft.get(&path) == value(variable)? {
            draft.remove(&path);
            draft.describe(format!("remove {}", path.join(".")));
        }
    }
    Ok(())
}

fn draft<'a>(plan: &'a mut Plan, start: &CommandStart) -> &'a mut Draft {
    if start.is_with_hooks { plan.hooks() } else { plan.servers() }
}

fn value(variable: &str) -> Result<String, Error> {
    let path = if variable == "ZDOTDIR" { folder()? } else { folder()?.join(SCRIPT) };
    Ok(path.to_string_lossy().into())
}

fn folder() -> Result<PathBuf, Error> {
    Ok(path::absolute(Home::personal()?.broker_folder())?)
}
