//! Stands between an agent and another MCP server, and records its tool calls as `observed`.
//!
//! The shim launches a command, so that it runs under the user's account, in the agent's folder and
//! environment. The gateway connects to a URL itself, so that those secrets never leave it.

mod calls;
mod catalog;
mod http;
mod listing;
mod mask;
mod message;
mod relay;
mod requests;

mod results;
mod stdio;

use std::{sync::Arc, time::Duration};

use countersign_identity::ProcessIdentity;
use countersign_ipc::{
    Connection,
    vault::ServerSecret,
    wrap::{Launch, Start, Target, WrapRequest},
};
use countersign_platform::Error;
use countersign_record::schema::Actor;
use mask::Mask;
use relay::Relay;
use tokio::sync::mpsc;

use crate::{
    account::{Account, SecretUnavailable},
    call::Runner,
    session::Sessions,
};

pub(crate) use stdio::Launches;

/// How long calls that have left may go on once the gateway is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Serves one agent until its server ends.
pub(crate) async fn serve(
    runner: Arc<Runner>,
    sessions: Arc<Sessions>,
    launches: &Launches,
    account: Arc<Account>,
    agent: ProcessIdentity,
    mut terms: WrapRequest,
    mut connection: Connection,
) {
    let mut resets = account.resets();
    if terms.credentials.is_empty() {
        let outline = account.outline().await;
        let sign_in = outline.sign_ins.iter().find(|(_, target)| **target == terms.target);
        terms.credentials.extend(sign_in.map(|(name, _)| name.clone()));
    }
    let secrets = match release_secrets(&runner, &sessions, &account, &agent, &terms).await {
        Ok(Ok(secrets)) => secrets,
        refused => {
            return drop(
                connection.write(&refused.map(|wait| Start::Wait(wait.err().unwrap_or_default()))).await,
            );
        }
    };
    let (ticket, launched) = launches.expect();
    let variables = secrets.iter().filter_map(ServerSecret::as_variable).collect();
    connection.write(&Ok::<_, Error>(Start::Launch(Launch { ticket, variables }))).await.ok();

    let relay = Arc::new(Relay::new(runner.clone(), sessions, account, agent, terms, connection.writer));
    let _on_leaving = (relay.closed.clone().drop_guard(), relay.hung_up.clone().drop_guard());
    let (to_server, outgoing) = mpsc::channel(1);
    let server = async {
        match &relay.terms.target {
            Target::Command(_) => {
                let mask = Mask::of(&{ secrets });
                stdio::carry(&relay, launched, outgoing, mask).await
            }
            Target::Url(url) => {
                drop((secrets, launched));
                http::carry(&relay, url, outgoing).await
            }
        }
    };
    let agent = async {
        relay.listen_to_agent(connection.reader, to_server).await;
        std::future::pending().await
    };
    let stopped = async {
        runner.recorder.stopping.cancelled().await;
        runner.clock.sleep(STOP_GRACE).await;
    };
    tokio::select! {
        () = server => {}
        () = agent => {}
        () = stopped => {}
        // The server still has the old vault's secrets, and the new passphrase must not approve their use.
        _ = resets.changed(), if !relay.terms.credentials.is_empty() => {}
    }
}

/// No secret goes to a server on behalf of whatever is blocked. The inner error is one that may pass.
async fn release_secrets(
    runner: &Runner,
    sessions: &Arc<Sessions>,
    account: &Arc<Account>,
    agent: &ProcessIdentity,
    terms: &WrapRequest,
) -> Result<Result<Vec<ServerSecret>, String>, Error> {
    terms.check()?;
    let secrets = match account.server_secrets(terms) {
        Err(SecretUnavailable::Locked) => {
            return Ok(Err("The vault is locked. Ask the user to run `countersign unlock`.".into()));
        }
        secrets => secrets.map_err(Error::refused)?,
    };
    if secrets.is_empty() {
        return Ok(Ok(secrets));
    }
    // A new session would lack the client's name, which comes with its first message.
    let actor = match sessions.of(account).await.iter().find(|session| session.facts.pid == agent.pid()) {
        Some(session) => session.actor(),
        None => {
            let process = sessions.describe(agent).await?;
            Actor {
                local_account: account.name.clone(),
                executable_digest: process.executable.digest.map(Vec::from),
                script_digest: process.script.and_then(|script| script.digest).map(Vec::from),
                ..Actor::default()
            }
        }
    };
    Ok(runner
        .orders
        .blocks
        .stop_for(&actor, &terms.credentials)
        .map_or(Ok(secrets), |stop| Err(stop.to_string())))
}
