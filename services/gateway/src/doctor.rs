//! Names what is wrong with this workstation, and the fix: its gateway, its link and its agents' settings.

use countersign_agents::{
    Client,
    inventory::credential_files,
    setup::{self, Health},
};
use countersign_clock::Clock;
use countersign_ipc::{
    client,
    home::Home,
    status::{Backlog, Check, Checkup, GatewayStatus, State},
};
use countersign_platform::Error;
use countersign_record::text::counted;
use serde::Serialize;

use crate::{checkup, control, keyring, service};

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub running: bool,
    #[serde(flatten)]
    pub backlog: Option<Backlog>,
    pub checks: Vec<Check>,
}

pub async fn examine(home: &Home) -> Report {
    let gateway = client::status(home).await;
    let running = gateway.is_ok();
    let mut checks = match (home.enrollment(), gateway) {
        (_, Ok(_)) => through_gateway(home)
            .await
            .unwrap_or_else(|failure| vec![Check::new("gateway", State::Fault, failure)]),
        (Err(error), _) if !home.is_system() => vec![Check::new("enrolment", State::Fault, error)],
        (_, Err(error)) => without_gateway(home, &error).await,
    };
    checks.extend(Client::configurable().map(client));
    checks.push(credential_files());
    Report {
        ok: checks.iter().all(|check| check.state != State::Fault),
        running,
        backlog: control::host(home).await.ok().map(|host| host.backlog),
        checks,
    }
}

async fn without_gateway(home: &Home, error: &Error) -> Vec<Check> {
    let fault = match service::log_if_installed(home) {
        Some(log) => format!(
            "its service is installed, but does not answer; see {log}, then run `countersign service install`"
        ),
        None => error.to_string(),
    };
    let mut checks = vec![Check::new("gateway", State::Fault, fault)];
    // The state of a system gateway is out of this account's reach.
    checks.extend(
        checkup::examine(home, &Clock::system()).await.into_iter().flat_map(|checkup| checkup.checks),
    );
    checks
}

async fn through_gateway(home: &Home) -> Result<Vec<Check>, Error> {
    let Checkup { checks: own, has_reached_server } = client::examine(home).await?;
    let gateway = client::status(home).await?;
    let mut checks = vec![
        Check::new("gateway", State::Ok, format!("running as pid {}", gateway.pid)),
        vault(home, &gateway),
    ];
    checks.extend(own);
    if has_reached_server {
        checks.push(shipping(&gateway));
    } else if !gateway.own_account
        && checkup::examine(home, &Clock::system()).await.is_ok_and(|checkup| checkup.has_reached_server)
    {
        checks.push(Check::new(
            "settings",
            State::Fault,
            "this shell reaches the server, but the gateway was started with other proxy settings; run \
             `countersign service install` here, or start it again from here",
        ));
    }
    checks.extend(gateway.link.alarm.iter().map(|alarm| Check::new("log", State::Fault, alarm)));
    checks.extend(blocks(&gateway));
    Ok(checks)
}

fn vault(home: &Home, gateway: &GatewayStatus) -> Check {
    const WAITING: &str = "locked, so contracts and stored secrets wait; run `countersign unlock`";
    let (state, message) = match (gateway.has_vault, gateway.locked) {
        (false, _) => (State::Skipped, "none yet; it is made with the first credential".into()),
        (true, true) if keyring::is_enabled(home) => {
            (State::Warning, format!("{WAITING}, with --keyring once the keyring is open"))
        }
        (true, true) => (State::Warning, WAITING.into()),
        (true, false) => (State::Ok, "unlocked".into()),
    };
    Check::new("vault", state, message)
}

fn shipping(gateway: &GatewayStatus) -> Check {
    match &gateway.link.problem {
        Some(problem) => Check::new(
            "shipping",
            State::Fault,
            format!(
                "{problem}; the gateway tries again within 30s, and if that fails too, tell the server's administrator"
            ),
        ),
        None if gateway.link.connected => Check::new("shipping", State::Ok, "connected"),
        None => Check::new("shipping", State::Ok, "connecting"),
    }
}

fn blocks(gateway: &GatewayStatus) -> Option<Check> {
    let (state, message) = match (gateway.blocks, gateway.blocked) {
        (0, false) => return None,
        (0, true) => (
            State::Fault,
            "their list is missing or damaged, so every call is refused; connect to the server, which sends it again",
        ),
        (_, true) => {
            (State::Fault, "every call is refused; ask the security team, which has blocked this host")
        }
        (_, false) => {
            (State::Warning, "some sessions, programs or credentials are blocked; ask the security team")
        }
    };
    Some(Check::new("blocks", state, message))
}

fn credential_files() -> Check {
    let found = std::env::home_dir().map(|home| credential_files::in_home(&home)).unwrap_or_default();
    if found.is_empty() {
        return Check::new("secrets", State::Ok, "no well-known file holds a credential in plain text");
    }
    let message = format!(
        "an agent can read credentials in {}: ~/{}; `countersign credential import` moves some kinds to the vault",
        counted(found.len() as u64, "file"),
        found.join(", ~/")
    );
    Check::new("secrets", State::Warning, message)
}

fn client(client: &'static Client) -> Check {
    let name = client.name;
    match setup::check(client, setup::Scope { is_managed: false, root: "/".as_ref() }) {
        Health::Sound => Check::new(name, State::Ok, "set up"),
        Health::NotSetUp if countersign_agents::inventory::is_installed(client) => Check::new(
            name,
            State::Warning,
            format!("installed, and not recorded; run `countersign setup {name}`"),
        ),
        Health::NotSetUp => Check::new(
            name,
            State::Skipped,
            format!("not set up; if you use it, run `countersign setup {name}`"),
        ),
        Health::Faulty { problem, fix } => Check::new(name, State::Fault, format!("{problem}; {fix}")),
    }
}
