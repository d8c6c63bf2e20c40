use std::path::PathBuf;

use countersign_clock::Clock;
use countersign_gateway::{Daemon, Settings, control, keyring};
use countersign_ipc::{
    client,
    home::{Home, SYSTEM_SOCKET_FOLDER},
    restrictions::Files,
    status::{GatewayStatus, HostStatus},
};
use countersign_record::{
    Period,
    text::{counted, grouped},
};
use serde::Serialize;

use super::{approvals::notify, classify, secrets};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// How long a call waits for a decision; keep it under the agent's own timeout [default: 45s]
    #[arg(long, value_name = "PERIOD", env = "COUNTERSIGN_APPROVAL_WAIT")]
    approval_wait: Option<Period>,
    /// How often to look at this machine's agents and MCP servers; `never` keeps no inventory
    #[arg(long, value_name = "PERIOD", env = "COUNTERSIGN_INVENTORY_EVERY", default_value = "15s", value_parser = period_or_never)]
    inventory_every: std::option::Option<Period>,
    /// Serve all other local users, from an OS account of its own, or on macOS as root
    #[arg(long)]
    system: bool,
    /// Where those users find the socket
    #[arg(long, value_name = "DIR", requires = "system", default_value = SYSTEM_SOCKET_FOLDER)]
    socket_dir: PathBuf,
}

/// The field spells out the path of `Option`, or clap would take it to mean that the flag may be absent.
fn period_or_never(text: &str) -> Result<Option<Period>, <Period as std::str::FromStr>::Err> {
    (!text.eq_ignore_ascii_case("never")).then(|| text.parse()).transpose()
}

pub async fn run(Options { approval_wait, inventory_every, system, socket_dir }: Options) -> Outcome {
    countersign_identity::refuse_debuggers()?;
    let stop = countersign_platform::signals::stop()?;
    let home = Home::locate()?;
    let passphrase = if system { None } else { secrets::passphrase_from_file()? };
    let uses_keyring = !system && passphrase.is_none() && keyring::is_enabled(&home);
    let state = match (system, &passphrase) {
        (true, _) => "serves every account",
        (false, None) if !control::has_vault(&home).await? => "has no vault yet",
        (false, Some(_)) => "its vault is unlocked",
        (false, None) if uses_keyring => "asks the keyring to unlock its vault",
        (false, None) => "its vault is locked; run `countersign unlock`",
    };
    let settings = Settings {
        passphrase,
        public: system.then(|| Home::at(socket_dir)),
        approval_wait: approval_wait.map(|period| period.0),
        inventory_every: inventory_every.map(|period| period.0),
    };
    let daemon = Daemon::start_with(home.clone(), settings, Clock::system()).await.map_err(classify)?;
    tracing::info!("the gateway is up, and {state}");
    if uses_keyring {
        tokio::spawn(keyring::unlock_at_start(home.clone()));
    }
    if !system && notify::is_wanted() {
        tokio::spawn(notify::run(home));
    }
    daemon.serve(stop).await;
    Ok(())
}

pub async fn join() -> Outcome {
    let home = Home::locate()?;
    let gateway = client::status(&home).await?;
    if gateway.has_vault {
        return Err(Failure::refused(
            "you have a vault already; run `countersign unlock`. If you did not make it, tell your administrator",
        ));
    }
    client::join(&home, secrets::new_passphrase()?).await?;
    output::line("Your vault is ready and unlocked. Next, run `countersign credential add`.")
}

#[derive(Serialize)]
struct Status<'a> {
    running: bool,
    /// Of the saved list, by which hooks go even while the gateway is down.
    rules_version: Option<u32>,
    rules: usize,
    host_labels: &'a [String],
    published_contracts: Vec<&'a str>,
    #[serde(flatten)]
    host: HostStatus,
    #[serde(flatten)]
    gateway: Option<&'a GatewayStatus>,
}

pub async fn status(format: Format) -> Outcome {
    let home = Home::locate()?;
    let gateway = client::status(&home).await;
    let list = Files::find(&home).found();
    let status = Status {
        rules_version: list.as_ref().and_then(|list| list.rules_version()),
        rules: list.as_ref().map_or(0, |list| list.rules().len()),
        host_labels: list.as_ref().map(|list| list.host_labels()).unwrap_or_default(),
        published_contracts: list
            .iter()
            .flat_map(|list| list.contracts())
            .map(|offer| offer.name.as_str())
            .collect(),
        running: gateway.is_ok(),
        host: control::host(&home).await?,
        gateway: gateway.as_ref().ok(),
    };
    format.show(&status, || describe(&status))?;
    Ok(gateway.map(drop)?)
}

fn describe(status: &Status) -> Outcome {
    let row = |label: &str, text: &str| output::line(format!("{label:<10}{text}"));
    let HostStatus { host, tenant, server, backlog, .. } = &status.host;
    row("Host", &format!("{host} in {tenant}"))?;
    row(
        "Journal",
        &format!("{}, {} not yet shipped", counted(backlog.records, "record"), grouped(backlog.unshipped)),
    )?;
    if !status.host_labels.is_empty() {
        row("Labels", &status.host_labels.join(", "))?;
    }
    if let Some(version) = status.rules_version {
        row("Rules", &format!("version {version}, with {}", counted(status.rules as u64, "rule")))?;
    }
    if !status.published_contracts.is_empty() {
        row(
            "Published",
            &format!(
                "{}; `countersign contract accept` installs any that are new",
                status.published_contracts.join(", ")
            ),
        )?;
    }
    let Some(gateway) = status.gateway else { return row("Gateway", "not running") };
    let account = if gateway.own_account { "its own" } else { "your" };
    row(
        "Gateway",
        &format!("running as pid {} under {account} account; sessions: {}", gateway.pid, gateway.sessions),
    )?;
    let vault = match (gateway.has_vault, gateway.locked) {
        (false, _) => "none yet; it is made with the first credential",
        (true, true) => "locked; run `countersign unlock`",
        (true, false) => "unlocked",
    };
    row("Vault", vault)?;
    let elsewhere = match gateway.waiting_for_second_person {
        0 => String::new(),
        calls => format!(", and {calls} for a second person"),
    };
    row("Approvals", &format!("{} waiting{elsewhere}", gateway.waiting_approvals))?;
    match (gateway.blocks, gateway.blocked) {
        (0, false) => {}
        (0, true) => row(
            "Blocks",
            "their list is missing or damaged, so every call is refused until the server sends it",
        )?,
        (_, true) => row(
            "Blocks",
            "the security team has blocked this host or your account, so every call is refused",
        )?,
        (blocks, false) => {
            row("Blocks", &format!("{blocks} in force, on sessions, programs or credentials"))?
        }
    }
    gateway
        .stopped
        .iter()
        .try_for_each(|call| row("Stopped", &format!("{} at {}: {}", call.action, call.at, call.message)))?;
    gateway.captures.iter().try_for_each(|capture| row("Capture", &super::capture::summary(capture)))?;
    let link = &gateway.link;
    row("Server", &format!("{server}, {}", if link.connected { "connected" } else { "not connected" }))?;
    link.problem.iter().try_for_each(|problem| row("Problem", problem))?;
    link.alarm.iter().try_for_each(|alarm| row("ALARM", alarm))
}
