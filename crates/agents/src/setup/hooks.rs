//! Countersign's hooks in a client's settings: an entry for each event, or a plugin.

use std::{env, path::Path};

use countersign_platform::Error;
use serde_json::{Value, json};

use super::{
    document::SCRIPT,
    layout::{HOME_VARIABLE, Layout, is_named_like_program},
    plan::Draft,
};
use crate::{
    Client,
    client::Moment,
    settings::{Hooks, Settings},
};

const PLACEHOLDER: &str = "\"HOOK_LINE\"";

struct Hook {
    group: usize,
    /// Its place in a group that it shares with another hook.
    member: Option<usize>,
    line: String,
    /// A matcher keeps it from hearing of some tools.
    is_narrowed: bool,
}

pub fn add(draft: &mut Draft, layout: &Layout) -> Result<(), Error> {
    let line = line(layout)?;
    let (entry, version) = match layout.settings.hooks {
        Hooks::Entries { entry, version, .. } => (entry, version),
        Hooks::Plugin(template) => {
            let script = template.replace(PLACEHOLDER, &json!(line).to_string());
            if draft.get(SCRIPT) != script {
                draft.set(SCRIPT, script)?;
                draft.describe(format!("write a plugin that runs: {line}"));
            }
            return Ok(());
        }
    };
    let mut events = Vec::new();
    for event in layout.client.event_names() {
        let path = ["hooks", event];
        if matches!(&own(layout.client, &draft.get(&path))[..], [only] if only.line == line && !only.is_narrowed)
        {
            continue;
        }
        remove_from(draft, layout.client, event);
        if let Some(version) = version {
            draft.provide(&["version"], json!(version))?;
        }
        draft.insert_item(&path, items(&draft.get(&path)).len(), entry(&line))?;
        events.push(event);
    }
    if !events.is_empty() {
        draft.describe(format!("on {}, run: {line}", events.join(", ")));
    }
    Ok(())
}

pub fn are_present(draft: &Draft, client: &Client) -> bool {
    draft.get(SCRIPT).is_string()
        || client.event_names().any(|event| !own(client, &draft.get(&["hooks", event])).is_empty())
}

pub fn remove(draft: &mut Draft, layout: &Layout) {
    if matches!(layout.settings.hooks, Hooks::Plugin(_)) && draft.get(SCRIPT).is_string() {
        draft.remove(SCRIPT);
        draft.describe("remove the plugin".into());
    }
    let events =
        Vec::from_iter(layout.client.event_names().filter(|event| remove_from(draft, layout.client, event)));
    if !events.is_empty() {
        if draft.get(&["hooks"]).is_null() {
            draft.withdraw(&["version"]);
        }
        draft.describe(format!("remove the hook from {}", events.join(", ")));
    }
}

/// The line that a file runs at the start and the end of every call, if that leads to a program which is there.
pub fn working_line(client: &Client, settings: &Settings, file: &Value) -> Option<String> {
    let line = match settings.hooks {
        Hooks::Plugin(template) => {
            let (before, after) = template.split_once(PLACEHOLDER)?;
            serde_json::from_str(file[SCRIPT[0]].as_str()?.strip_prefix(before)?.strip_suffix(after)?).ok()?
        }
        Hooks::Entries { .. } => {
            let of_calls = client
                .events
                .iter()
                .filter(|(_, moment)| matches!(moment, Moment::ToolStarted | Moment::ToolEnded));
            let line =
                |event: &str| own(client, &file["hooks"][event]).into_iter().find(|hook| !hook.is_narrowed);
            of_calls
                .map(|(event, _)| Some(line(event)?.line))
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .next()?
        }
    };
    let program = program_in(client, &line)?;
    (Path::new(&program).is_relative() || Path::new(&program).is_file()).then_some(line)
}

/// How a machine-wide plugin is listed, once `root` is the machine's.
pub fn plugin_url(file: &Path, root: &Path) -> String {
    let path = Path::new("/").join(file.strip_prefix(root).unwrap_or(file));
    url::Url::from_file_path(path).map(Into::into).unwrap_or_default()
}

/// How a shell runs this program, for this state folder.
pub fn invocation(layout: &Layout) -> Result<String, Error> {
    let setting = match &layout.home {
        Some(home) => format!("env {HOME_VARIABLE}={} ", shlex::try_quote(home).map_err(Error::refused)?),
        None => String::new(),
    };
    Ok(setting + &shlex::try_quote(&layout.program).map_err(Error::refused)?)
}

/// It succeeds in silence even once the program is uninstalled, since a failed hook nags or blocks.
fn line(layout: &Layout) -> Result<String, Error> {
    let line = format!("{} hook {} 2>/dev/null || true", invocation(layout)?, layout.client.name);
    let is_grouped = matches!(layout.settings.hooks, Hooks::Entries { groups_line: true, .. });
    Ok(if is_grouped { format!("{{ {line}; }}") } else { line })
}

/// The program, if the line runs our hook for this client.
fn program_in(client: &Client, line: &str) -> Option<String> {
    let is_ours = |word: &str| {
        is_named_like_program(word) || env::current_exe().is_ok_and(|own| own == Path::new(word))
    };
    let words = shlex::split(line)?;
    words
        .windows(3)
        .find(|words| words[1..] == ["hook", client.name] && is_ours(&words[0]))
        .map(|words| words[0].clone())
}

/// `list` is one event's.
fn own(client: &Client, list: &Value) -> Vec<Hook> {
    let mut found = Vec::new();
    for (group, entry) in items(list).iter().enumerate() {
        let members = entry["hooks"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
        let is_narrowed =
            entry["matcher"].as_str().is_some_and(|matcher| !["", "*", ".*"].contains(&matcher));
        for (place, hook) in members.iter().enumerate() {
            if let Some(line) = hook["command"]
                .as_str()
                .or(hook["bash"].as_str())
                .filter(|line| program_in(client, line).is_some())
            {
                found.push(Hook {
                    group,
                    member: (members.len() > 1).then_some(place),
                    line: line.into(),
                    is_narrowed,
                });
            }
        }
    }
    found
}

/// Whether there were any.
fn remove_from(draft: &mut Draft, client: &Client, event: &str) -> bool {
    let hooks = own(client, &draft.get(&["hooks", event]));
    for Hook { group, member, .. } in hooks.iter().rev() {
        match member {
            Some(member) => draft.remove_item(&["hooks", event, &group.to_string(), "hooks"], *member),
            None => draft.remove_item(&["hooks", event], *group),
        }
    }
    !hooks.is_empty()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
