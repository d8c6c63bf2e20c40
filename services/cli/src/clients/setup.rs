//! `setup`: shows its plan, asks if someone is there, and carries it out.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use countersign_agents::{
    Client, inventory,
    setup::{Change, Goal, Health, Scope, Setup, check},
};
use countersign_clock::Clock;
use countersign_gateway::control;
use countersign_ipc::{
    Request, client,
    home::Home,
    vault::{Edit, ServerSecret},
};
use serde::Serialize;

use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
    workstation::{classify, service, vault},
};

const NO_AGENT: &str = "No agent was found. Name one to set it up before it is installed.";

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = super::client(), required_unless_present_any = ["all", "managed"])]
    client: Option<&'static Client>,
    /// Every agent that this account has used, or has on its PATH
    #[arg(long, conflicts_with = "client")]
    all: bool,
    /// Edit the machine-wide settings, of every agent that has any unless one is named
    #[arg(long, conflicts_with_all = ["wrap", "move_tokens"])]
    managed: bool,
    /// Look for machine-wide settings under this folder, in place of /
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Also put the gateway in front of the MCP servers that the agent has
    #[arg(long)]
    wrap: bool,
    /// Wrap them, and move their plaintext tokens into the vault, which never gives them back
    #[arg(long)]
    move_tokens: bool,
    /// Also send the agent's commands through the broker, which adds their credentials
    #[arg(long, conflicts_with_all = ["managed", "undo", "check"])]
    broker: bool,
    /// Take out what `setup` put in
    #[arg(long, conflicts_with_all = ["wrap", "move_tokens"])]
    undo: bool,
    /// Change nothing, and exit 0 only if the agent is recorded in this folder
    #[arg(long, conflicts_with_all = ["wrap", "move_tokens", "undo", "dry_run"])]
    check: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Don't ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    client: &'static str,
    changes: Vec<Change>,
    applied: bool,
    gateway_running: bool,
    notes: Vec<String>,
}

impl Options {
    fn scope(&self) -> Scope<'_> {
        Scope { is_managed: self.managed, root: &self.root }
    }

    /// An agent that is installed later must find the machine-wide hooks there already.
    fn clients(&self) -> Vec<&'static Client> {
        let is_meant = |client: &&Client| {
            if self.managed { client.has_managed_settings() } else { inventory::is_installed(client) }
        };
        self.client.map_or_else(|| Client::configurable().filter(is_meant).collect(), |client| vec![client])
    }

    /// One named client gives one object, and several a list.
    fn print_json(&self, each: &[impl Serialize]) -> Outcome {
        if self.client.is_some() { output::json(&each[0]) } else { output::json(&each) }
    }
}

pub async fn run(options: Options) -> Outcome {
    let home = Home::locate()?;
    if !options.undo && !options.dry_run && !options.managed && !home.is_system() {
        home.enrollment()?;
    }
    let mut gateway_running = client::status(&home).await.is_ok();
    if options.check {
        return show_health(&options, gateway_running);
    }
    let goal = match options.undo {
        true => Goal::Undo,
        false => {
            Goal::Install { wrap: options.wrap, move_tokens: options.move_tokens, broker: options.broker }
        }
    };
    // One agent's broken file must not leave the others unrecorded.
    let (mut reports, mut work, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for client in options.clients() {
        match Setup::prepare(client, options.scope(), goal) {
            Ok(Setup { edits, changes, notes, secrets }) => {
                let applied = !changes.is_empty() && !options.dry_run;
                reports.push(Report { client: client.name, changes, applied, gateway_running, notes });
                work.push((edits, secrets));
            }
            Err(error) if options.client.is_some() => return Err(classify(error)),
            Err(error) => failures.push(format!("{}: {error}", client.name)),
        }
    }
    let lacks_gateway = !gateway_running && !options.undo && !options.managed;
    if !options.format.json {
        show(&reports, lacks_gateway && !home.is_system())?;
    }
    let mut told = None;
    if !options.dry_run && (lacks_gateway || reports.iter().any(|report| report.applied)) {
        confirm(&options)?;
        for (edits, secrets) in work {
            store(&home, secrets).await?;
            edits.write()?;
        }
        // The inventory then shows the change at once, and otherwise with the gateway's next look.
        client::ask::<()>(&home, Request::SettingsChanged).await.ok();
        if lacks_gateway {
            (gateway_running, told) = start_gateway(&home).await;
        }
    }
    if options.format.json {
        for report in &mut reports {
            report.gateway_running = gateway_running;
            report.notes.extend(told.clone());
        }
        options.print_json(&reports)?;
    } else {
        told.iter().try_for_each(output::line)?;
        output::line(conclusion(&options, &reports, gateway_running))?;
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::refused(failures.join("; "))) }
}

#[derive(Serialize)]
struct Checked {
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'static str>,
    #[serde(flatten)]
    health: Health,
}

fn show_health(options: &Options, gateway_running: bool) -> Outcome {
    let (mut each, mut problems) = (Vec::new(), Vec::new());
    for client in options.clients() {
        let (health, name) = (check(client, options.scope()), client.name);
        let flag = if options.managed { " --managed" } else { "" };
        match &health {
            Health::Sound if options.format.json => {}
            Health::Sound => output::line(format!("{name} is set up."))?,
            Health::NotSetUp => {
                problems.push(format!("{name} is not set up; run `countersign setup {name}{flag}`"))
            }
            Health::Faulty { problem, fix } => problems.push(format!("{problem}; {fix}")),
        }
        each.push(Checked { client: options.client.is_none().then_some(name), health });
    }
    if options.format.json {
        options.print_json(&each)?;
    } else if each.is_empty() {
        output::line(NO_AGENT)?;
    }
    if !gateway_running && !options.managed {
        eprintln!("Warning: no gateway runs. Until one does, reports wait on this machine.");
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure::refused(problems.join(". "))) }
}

fn show(reports: &[Report], starts_service: bool) -> Outcome {
    for changes in reports.iter().flat_map(|report| report.changes.chunk_by(|a, b| a.file == b.file)) {
        output::line(changes[0].file.to_string_lossy())?;
        changes.iter().try_for_each(|change| output::line(format!("  {}", change.change)))?;
    }
    if starts_service {
        output::line("The gateway's service")?;
        output::line("  install and start it, since no gateway runs")?;
    }
    reports.iter().flat_map(|report| &report.notes).try_for_each(output::line)
}

fn confirm(options: &Options) -> Outcome {
    if options.yes || options.format.json || !io::stdin().is_terminal() {
        return Ok(());
    }
    write!(io::stderr(), "Make these changes? [Y/n] ")?;
    let mut answer = String::new();
    match (io::stdin().read_line(&mut answer)?, answer.trim().to_lowercase().as_str()) {
        (1.., "" | "y" | "yes") => Ok(()),
        _ => Err(Failure::refused("nothing was changed")),
    }
}

/// This comes before the file is written, so that a token is never in neither place.
async fn store(home: &Home, tokens: Vec<(String, ServerSecret)>) -> Outcome {
    if tokens.is_empty() {
        return Ok(());
    }
    let passphrase = vault::passphrase().await?;
    for (name, secret) in tokens {
        let edit = Edit::SetServerSecret { name, secret };
        control::revise(home, passphrase.clone(), Some(edit), Clock::system()).await?;
    }
    Ok(())
}

/// A failure is only told: an image is built with no service manager, and its configuration is still right.
async fn start_gateway(home: &Home) -> (bool, Option<String>) {
    match service::ensure_running(home).await {
        Ok(told) => (true, told),
        Err(failure) => (false, Some(format!("Warning: {failure}."))),
    }
}

fn conclusion(options: &Options, reports: &[Report], gateway_running: bool) -> String {
    let changed = Vec::from_iter(
        reports.iter().filter(|report| !report.changes.is_empty()).map(|report| report.client),
    );
    let steps = changed
        .iter()
        .filter(|_| !options.undo && !options.managed)
        .filter_map(|name| Client::named(name)?.after_setup());
    let done = match (&changed[..], &Vec::from_iter(steps)[..]) {
        _ if reports.is_empty() => NO_AGENT.into(),
        ([], _) => format!(
            "Nothing needs changing for {}.",
            Vec::from_iter(reports.iter().map(|report| report.client)).join(", ")
        ),
        _ if options.dry_run => "Nothing was changed, since this is a dry run.".into(),
        ([_], [step]) => format!("Done. {step}"),
        (_, steps) => {
            format!("Done. Restart {} for this to take effect. {}", changed.join(", "), steps.join(" "))
                .trim_end()
                .into()
        }
    };
    let caveat = match (options.undo, gateway_running) {
        _ if options.managed || options.dry_run => "",
        (true, true) if !changed.is_empty() => {
            " The gateway still runs, for other agents; `countersign service uninstall` removes its service."
        }
        (false, false) => {
            " Until a gateway runs, reports wait on this machine and wrapped servers wait for it."
        }
        _ => "",
    };
    done + caveat
}
