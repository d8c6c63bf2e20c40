//! Answers one connection, as the account that the kernel says made it.

use std::sync::Arc;

use countersign_identity::{Peer, ProcessIdentity, account_name, agent_behind};
use countersign_ipc::{
    Connection, Request,
    approval::WaitingRequest,
    status::{GatewayStatus, RunningProgram, Voucher},
    wrap::WrapRequest,
};
use countersign_platform::{Error, socket::Stream};
use countersign_record::{Id, grammar::LABEL, schema::Decision};
use countersign_wire::AccountClaim;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Gateway, approver, captures, job};
use crate::{account::Account, control, mcp, session::Session, wrap};

/// What becomes of a connection after its first request.
enum Upgrade {
    Reply(Value),
    Mcp(Arc<Account>, ProcessIdentity),
    Wrap(Arc<Account>, ProcessIdentity, Box<WrapRequest>),
    WrappedServer(oneshot::Sender<Connection>),
    Approver(Arc<Account>),
    Announcements(Arc<Account>),
}

pub(super) async fn serve(gateway: Arc<Gateway>, stream: Stream) {
    let Ok(peer) = Peer::of(&stream) else { return };
    let mut connection = Connection::from(stream);
    // A client that has left needs no answer, so no write is checked.
    let _share = match gateway.accounts.admit(peer.uid) {
        Ok(share) => share,
        Err(error) => return drop(connection.write(&Err::<(), _>(error)).await),
    };
    let upgrade = match connection.request().await {
        Some(request) => gateway.recorder.tasks.track_future(answer(&gateway, peer, request)).await,
        None => Err(Error::refused("the gateway did not understand; if you upgraded, restart it")),
    };
    let reply =
        upgrade.as_ref().map(|upgrade| if let Upgrade::Reply(reply) = upgrade { Some(reply) } else { None });
    connection.write(&reply).await.ok();
    match upgrade {
        Ok(Upgrade::Mcp(account, agent)) => {
            mcp::serve(
                gateway.runner.clone(),
                gateway.sessions.clone(),
                account,
                agent,
                connection.reader,
                connection.writer,
            )
            .await
        }
        Ok(Upgrade::Wrap(account, agent, terms)) => {
            wrap::serve(
                gateway.runner.clone(),
                gateway.sessions.clone(),
                &gateway.launches,
                account,
                agent,
                *terms,
                connection,
            )
            .await
        }
        Ok(Upgrade::WrappedServer(relay)) => drop(relay.send(connection)),
        Ok(Upgrade::Approver(account)) => approver::serve(&gateway, &account, connection).await,
        Ok(Upgrade::Announcements(account)) => approver::announce(&gateway, &account, connection).await,
        Ok(Upgrade::Reply(_)) | Err(_) => {}
    }
}

async fn answer(gateway: &Arc<Gateway>, peer: Peer, request: Request) -> Result<Upgrade, Error> {
    if gateway.runner.is_job() {
        job::admit_request(&request)?;
    }
    let account = gateway.accounts.get(peer.uid).await;
    let any_account = gateway.accounts.for_recording(peer.uid);
    let decide = async |account: Arc<Account>, id, passphrase, decision| {
        account.prove(passphrase).await?;
        account.approvals.decide(id, decision, &account.name).await
    };
    Ok(Upgrade::Reply(match request {
        Request::Mcp => return Ok(Upgrade::Mcp(any_account.await?, identify(gateway, peer)?)),
        Request::Wrap(terms) => {
            return Ok(Upgrade::Wrap(any_account.await?, identify(gateway, peer)?, terms.into()));
        }
        Request::WrappedServer { ticket } => {
            return gateway.launches.redeem(ticket).map(Upgrade::WrappedServer);
        }
        Request::Announcements => return Ok(Upgrade::Announcements(any_account.await?)),
        Request::Approver { passphrase } => {
            let account = account?;
            return account.unlock(passphrase).await.map(|()| Upgrade::Approver(account));
        }
        Request::Host => json!(control::read_host(&gateway.home)?),
        Request::Status => json!(status(gateway, gateway.accounts.for_recording(peer.uid).await.ok()).await?),
        Request::Examine => json!(crate::checkup::examine(&gateway.home, &gateway.clock).await?),
        Request::SettingsChanged => json!(gateway.news.settings_changed.notify_one()),
        Request::Join { passphrase } => json!(gateway.accounts.join(peer.uid, passphrase).await?),
        Request::Programs => {
            json!(
                gateway
                    .sessions
                    .of(&any_account.await?)
                    .await
                    .iter()
                    .map(|session| program(session))
                    .collect::<Vec<_>>()
            )
        }
        Request::Approvals => json!(any_account.await?.approvals.waiting(WaitingRequest::clone)),
        Request::Approve { id, passphrase } => {
            json!(decide(account?, id, passphrase, Decision::Approved).await?)
        }
        Request::Deny { id, passphrase } => json!(decide(account?, id, passphrase, Decision::Denied).await?),
        Request::Unlock { passphrase } => {
            let account = account?;
            account.unlock(passphrase).await?;
            json!(account.approvals.grants())
        }
        Request::KeepOpen { .. } if !gateway.accounts.is_system => {
            return Err(Error::refused(
                "this gateway runs under your account, where an agent could read a kept key; see `countersign keyring`",
            ));
        }
        Request::KeepOpen { passphrase } => {
            let account = account?;
            account.keep_open(passphrase).await?;
            json!(account.approvals.grants())
        }
        Request::Broker { is_for_agent } => {
            let process = if is_for_agent {
                identify(gateway, peer)?
            } else {
                peer.process().map_err(Error::refused)?
            };
            json!(gateway.broker.admit(&*any_account.await?, &process).await?)
        }
        Request::Grants { passphrase, request } => json!(account?.grants(passphrase, request).await?),
        Request::Vouch { token } => json!(vouch(gateway, peer, token)),
        Request::Hook(message) => {
            let account = gateway.accounts.for_recording(peer.uid).await?;
            json!(gateway.hooks.take_report(&account, identify(gateway, peer).ok(), *message, None).await?)
        }
        Request::Judge(message) => {
            let account = gateway.accounts.for_recording(peer.uid).await?;
            json!(gateway.hooks.judge(&account, || identify(gateway, peer), &message).await?)
        }
        Request::Ask { message, values } => {
            let account = gateway.accounts.for_recording(peer.uid).await?;
            json!(gateway.hooks.ask(&account, identify(gateway, peer)?, *message, values).await?)
        }
        Request::Lock => json!(any_account.await?.lock().await?),
        Request::ReleaseKey { passphrase } => json!(account?.release_key(passphrase).await?),
        Request::RetireKey { passphrase } => json!(account?.retire_key(passphrase).await?),
        Request::UnlockWithKey { key } => {
            let account = account?;
            account.unlock_with_key(key).await?;
            json!(account.approvals.grants())
        }
        // It takes no proof, so an agent could choose the passphrase that approves it.
        Request::ResetVault { .. } if gateway.accounts.is_system => {
            return Err(Error::refused(
                "here the administrator resets a vault, with the gateway stopped and `vault reset --uid`",
            ));
        }
        Request::ResetVault { passphrase } => {
            json!(account?.reset(&gateway.home, passphrase).await?.map(|old| old.display().to_string()))
        }
        Request::Revise { passphrase, edit } => json!(account?.revise(passphrase, edit).await?),
        Request::Capture(request) => captures::answer(request, &gateway.runner.captures, &*account?).await?,
    }))
}

fn identify(gateway: &Gateway, peer: Peer) -> Result<ProcessIdentity, Error> {
    // The shim is this same program, whatever it was installed as.
    let own_path = std::env::current_exe().unwrap_or_default();
    let own_name = own_path.file_name().unwrap_or_default().to_string_lossy();
    let agent = agent_behind(peer, own_name.trim_end_matches(" (deleted)"))
        .map_err(|error| Error::refused(format!("cannot identify the agent: {error}")))?;
    gateway.accounts.require_owner(peer.uid, agent.pid()).map(|()| agent)
}

/// With no digests: a system gateway can read files that the user cannot.
fn program(session: &Session) -> RunningProgram {
    let facts = &session.facts;
    RunningProgram {
        program: facts.program.clone(),
        executable: facts.executable.as_ref().map(|code| code.path.clone()).unwrap_or_default(),
        script: facts.script.as_ref().map(|code| code.path.clone()),
    }
}

/// Needs no vault, so that a person can sign in before they join.
fn vouch(gateway: &Gateway, peer: Peer, token: Id) -> Voucher {
    let host = gateway.enrollment.host;
    let account = LABEL.fit(&account_name(peer.uid));
    let signature = AccountClaim { host, token, account: &account }.sign(&gateway.enrollment.signing_key);
    Voucher { host, account, signature: hex::encode(signature) }
}

async fn status(gateway: &Gateway, account: Option<Arc<Account>>) -> Result<GatewayStatus, Error> {
    let (sessions, captures) = match &account {
        Some(account) => {
            // A call that a hook has just stopped belongs in the answer.
            gateway.hooks.catch_up(account).await;
            (gateway.sessions.of(account).await, gateway.runner.captures.list(&account.name).await)
        }
        None => (Vec::new(), Vec::new()),
    };
    let (blocks, blocked) =
        gateway.runner.orders.blocks.summary(account.as_ref().map_or("", |account| &account.name));
    Ok(GatewayStatus {
        pid: std::process::id(),
        own_account: gateway.accounts.is_system,
        has_vault: account.as_ref().is_some_and(|account| account.has_vault()),
        stopped: account
            .as_ref()
            .map(|account| gateway.runner.stopped.of(account).newest_first())
            .unwrap_or_default(),
        locked: account.as_ref().is_none_or(|account| account.is_locked()),
        sessions: sessions.len(),
        blocks,
        blocked,
        waiting_for_second_person: gateway
            .runner
            .orders
            .approval_requests
            .waiting(&sessions.iter().map(|session| session.id).collect::<Vec<_>>()),
        waiting_approvals: account.as_ref().map_or(0, |account| account.approvals.waiting(|_| ()).len()),
        captures,
        link: gateway.runner.link.status(),
    })
}
