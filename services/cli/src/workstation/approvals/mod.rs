//! Showing and deciding the requests that wait.

mod live;
pub mod notify;

use std::io::{self, IsTerminal};

use countersign_ipc::{approval::WaitingRequest, client, home::Home};

use super::{Decision, running_home, vault};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

pub async fn show(format: Format) -> Outcome {
    if !format.json && io::stdin().is_terminal() && io::stdout().is_terminal() {
        return live::run().await;
    }
    let waiting = client::approvals(&Home::locate()?).await?;
    format.show(&waiting, || {
        waiting.iter().try_for_each(card)?;
        output::line(match waiting.len() {
            0 => "Nothing is waiting.",
            _ => "Decide with `countersign approve ID` or `countersign deny ID`.",
        })
    })
}

pub async fn approve(Decision { id, format }: Decision) -> Outcome {
    let request = client::approve(&running_home().await?, id, vault::passphrase().await?).await?;
    format.show(&request, || output::line(format!("Approved {}.", heading(&request))))
}

pub async fn deny(Decision { id, format }: Decision) -> Outcome {
    let request = client::deny(&running_home().await?, id, vault::passphrase().await?).await?;
    format.show(&request, || output::line(format!("Denied {}.", heading(&request))))
}

fn heading(request: &WaitingRequest) -> String {
    let WaitingRequest { action, destination, program, pid, kind, .. } = request;
    format!("{action} at {destination} for {program} (pid {pid}), for this {kind}")
}

/// The values come first, so that no length of theirs can push the rest off the screen.
fn card(request: &WaitingRequest) -> Outcome {
    let row = |label: &str, text: &str| output::line(format!("  {label:<13}{text}"));
    let file = |label: &str, path: &Option<String>, signer: &Option<String>| match (path, signer) {
        (Some(path), Some(signer)) => row(label, &format!("{path}, signed by {signer}")),
        (Some(path), None) => row(label, path),
        (None, _) => Ok(()),
    };
    let WaitingRequest { action, summary, effect, destination, port, program, pid, .. } = request;
    output::line(format!("Request {}", request.id))?;
    request.values.iter().try_for_each(|(name, value)| row("input", &format!("{name} = {value}")))?;
    row("action", &format!("{action}: {summary} ({effect})"))?;
    row("operation", &request.operation)?;
    let port = if *port == 0 { String::new() } else { format!(":{port}") };
    let means = if request.credentials.is_empty() { "" } else { ", with " };
    row("destination", &format!("{destination}{port}{means}{}", request.credentials.join(", ")))?;
    row("program", &format!("{program} (pid {pid})"))?;
    row("executable", &request.executable)?;
    row("signer", request.signer.as_deref().unwrap_or("none"))?;
    file("script", &request.script, &request.script_signer)?;
    file("parent", &request.parent, &request.parent_signer)?;
    let covers = match request.kind.as_str() {
        "call" => "this one call".into(),
        _ if request.brokered => {
            format!("any {effect} request with this credential, for this process, for up to 8 hours")
        }
        _ => "this action with any input, for this process, for up to 8 hours".into(),
    };
    row("covers", &covers)?;
    output::line("")
}
