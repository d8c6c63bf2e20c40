//! Hands a tool's arguments to the classifier.

use countersign_classify::{Call, Step, Workstation, merged};

use super::{json::Json, mcp::McpCall};
use crate::client::Tool;

pub(super) fn steps(tool: Tool, arguments: Json, mcp: &McpCall, workstation: &dyn Workstation) -> Vec<Step> {
    let classify = |call: Call| countersign_classify::steps(call, workstation);
    // What a tool does is known even when what it does it to is not.
    let in_doubt = |call: Call| merged(classify(call).into_iter().chain([Step::opaque()]));
    let change = |names, call: fn(&[String]) -> Call| match paths(arguments, names) {
        Some(paths) if !paths.is_empty() => classify(call(&paths)),
        _ => classify(call(&[])).into_iter().map(opaque).collect(),
    };
    match tool {
        Tool::Shell { .. } => {
            let command = arguments.get("command");
            match (command.text(), command.texts()) {
                (Some(line), _) => classify(Call::Line(&line)),
                (_, Some(words)) => classify(Call::Words(&words)),
                _ => classify(Call::Unreadable),
            }
        }
        Tool::OtherShell => classify(Call::Unreadable),
        Tool::Read(names) => match paths(arguments, names) {
            Some(paths) => classify(Call::ReadFiles(&paths)),
            None => in_doubt(Call::ReadFiles(&[])),
        },
        Tool::List(names) => {
            let folders = paths(arguments, names).unwrap_or_default();
            classify(Call::Words(&[vec!["ls".into(), "--".into()], folders].concat()))
        }
        // Copilot CLI gives its tool for patches the name of the one for edits.
        Tool::Write(_) if arguments.beginning().starts_with("*** Begin Patch") => {
            classify(Call::Patch(&arguments.text().unwrap_or_default()))
        }
        Tool::Write(names) => change(names, |paths| Call::WriteFiles(paths)),
        Tool::Delete(names) => change(names, |paths| Call::DeleteFiles(paths)),
        Tool::Patch(name) => match arguments.get(name).text() {
            Some(patch) => classify(Call::Patch(&patch)),
            None => classify(Call::Unreadable),
        },
        Tool::Fetch(names) => match names.iter().find_map(|name| text_or_list(arguments.get(name))) {
            Some(text) => classify(Call::Fetch(&text)),
            None => in_doubt(Call::Fetch("")),
        },
        Tool::WebSearch => classify(Call::WebSearch),
        Tool::Plan => classify(Call::Plan),
        Tool::Delegate => classify(Call::Delegate),
        Tool::Mcp => classify(Call::Mcp { server: mcp.server.as_deref(), host: mcp.host.as_deref() }),
        Tool::Other => classify(Call::OtherTool),
    }
}

fn text_or_list(value: Json) -> Option<String> {
    value.text().map(Into::into).or_else(|| Some(value.texts()?.join(" ")))
}

fn opaque(step: Step) -> Step {
    Step { signals: step.signals | Step::opaque().signals, ..step }
}

/// Each of these arguments is a path or a list of paths, or is left out. None if one is anything else.
fn paths(arguments: Json, names: &[&str]) -> Option<Vec<String>> {
    let mut paths = Vec::new();
    for value in
        names.iter().map(|name| arguments.get(name)).filter(|value| value.is_present() && !value.is(""))
    {
        paths.extend(value.name().map(|path| vec![path]).or_else(|| value.texts())?);
    }
    Some(paths).filter(|_| arguments.raw().starts_with('{') || !arguments.is_present())
}
