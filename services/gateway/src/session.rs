//! A session is one program in one process. It ends when that process exits or execs.

use std::{collections::HashMap, io, os::fd::OwnedFd, sync::Arc, time::Duration};

use countersign_identity::{Incarnation, Process};
use countersign_record::{
    Id,
    grammar::{CLIENT_TEXT, LABEL, PATH},
    schema::{self, Actor, Code, Transport, event::Kind},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::{Mutex, Notify},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    account::Account,
    call::{Handles, Place},
    daemon::Gateway,
};

/// Each call looks for an `exec` too. This ends the session of a process that makes no further call.
const EXEC_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// After so many with no request, the gateway rests, and looks again only when it is asked something.
const EXEC_CHECKS: u32 = 15;

pub(crate) struct Session {
    pub id: Id,
    pub account: Arc<Account>,
    pub facts: schema::Session,
    pub ended: CancellationToken,
    pub handles: Handles,
    pub place: Place,
    process: Incarnation,
    requested: Notify,
}

/// What an MCP client says of itself.
pub(crate) struct ClientInfo {
    pub name: String,
    pub version: String,
}

impl Session {
    /// Nothing announces an `exec`, so this looks, and ends the session if there was one.
    pub(crate) fn is_live(&self) -> bool {
        if !self.process.is_current() {
            self.ended.cancel();
        }
        !self.ended.is_cancelled()
    }

    pub(crate) fn actor(&self) -> Actor {
        let facts = &self.facts;
        let executable = facts.executable.clone().unwrap_or_default();
        Actor {
            session_id: facts.id.clone(),
            local_account: facts.local_account.clone(),
            program: facts.program.clone(),
            pid: facts.pid,
            parent_pid: facts.parent_pid,
            executable_digest: executable.digest,
            signing_authority: executable.signing_authority,
            script_digest: facts.script.as_ref().and_then(|script| script.digest.clone()),
        }
    }
}

/// The live sessions, by account too: the shims of two accounts may have one ancestor, such as `init`.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<(String, Incarnation), Arc<Session>>>);

impl Sessions {
    pub(crate) async fn of(&self, account: &Arc<Account>) -> Vec<Arc<Session>> {
        self.0
            .lock()
            .await
            .values()
            .filter(|it| Arc::ptr_eq(&it.account, account) && it.is_live())
            .cloned()
            .collect()
    }
}

impl Gateway {
    /// The session of what `agent`'s process runs now. A new one is recorded before it is returned.
    pub(crate) async fn session(
        self: &Arc<Self>,
        account: &Arc<Account>,
        agent: &Incarnation,
        client: Option<ClientInfo>,
    ) -> Result<Arc<Session>, Error> {
        self.session_over(Transport::McpStdio, account, agent, client).await
    }

    /// A session keeps the transport by which it came first.
    pub(crate) async fn session_over(
        self: &Arc<Self>,
        transport: Transport,
        account: &Arc<Account>,
        agent: &Incarnation,
        client: Option<ClientInfo>,
    ) -> Result<Arc<Session>, Error> {
        let process = agent.successor().ok_or_else(|| Error::refused("the agent's process has exited"))?;
        let key = (account.name.clone(), process.clone());
        if let Some(known) = self.sessions.0.lock().await.get(&key) {
            known.requested.notify_one();
            return Ok(known.clone());
        }
        let exit = watch(process.exit_signal().map_err(Error::refused)?).map_err(Error::refused)?;
        let (gateway, subject) = (self.clone(), process.clone());
        let described = tokio::task::spawn_blocking(move || gateway.inspector.describe(&subject)).await;
        let described = described.map_err(Error::refused)?.map_err(Error::refused)?;

        let mut sessions = self.sessions.0.lock().await;
        if let Some(known) = sessions.get(&key) {
            return Ok(known.clone());
        }
        // If this process had a session before an exec, that one ends here.
        let is_replaced = |it: &&Arc<Session>| it.process.pid() == process.pid() && !it.process.is_current();
        for earlier in sessions.values().filter(is_replaced) {
            earlier.ended.cancel();
        }
        let id = Id::random();
        let mut facts = self.facts(id, account, &process, &described, client);
        facts.set_transport(transport);
        self.journal.append(Kind::SessionStarted(facts.clone())).await?;
        tracing::info!(session = %id, program = facts.program, pid = facts.pid, "session started");
        let ended = self.stopping.child_token();
        let session = Arc::new(Session {
            id,
            account: account.clone(),
            facts,
            ended,
            handles: Handles::default(),
            place: Place::default(),
            process: process.clone(),
            requested: Notify::new(),
        });
        sessions.insert(key, session.clone());

        let (gateway, watched) = (self.clone(), session.clone());
        self.tasks.spawn(async move {
            let mut checks_left = EXEC_CHECKS;
            while checks_left == EXEC_CHECKS || watched.is_live() {
                tokio::select! {
                    _ = exit.readable() => break,
                    () = watched.ended.cancelled() => break,
                    () = watched.requested.notified() => checks_left = EXEC_CHECKS,
                    () = gateway.clock.sleep(EXEC_CHECK_INTERVAL), if checks_left > 0 => checks_left -= 1,
                }
            }
            gateway.end(&watched).await;
        });
        Ok(session)
    }

    async fn end(&self, session: &Session) {
        session.ended.cancel();
        session.account.approvals.forget(session.id);
        self.sessions.0.lock().await.remove(&(session.account.name.clone(), session.process.clone()));
        self.record(Kind::SessionEnded(session.facts.clone())).await;
        tracing::info!(session = %session.id, "session ended");
    }

    fn facts(
        &self,
        id: Id,
        account: &Account,
        process: &Incarnation,
        described: &Process,
        client: Option<ClientInfo>,
    ) -> schema::Session {
        schema::Session {
            id: id.to_vec(),
            host: LABEL.fit(&self.enrollment.host_name),
            local_account: account.name.clone(),
            program: LABEL.fit(&described.program()),
            pid: process.pid(),
            launched_at_ms: (self.clock.now() - process.age()).ms(),
            transport: Transport::Unspecified.into(),
            client_name: client.as_ref().map(|client| CLIENT_TEXT.fit(&client.name)),
            client_version: client
                .as_ref()
                .filter(|it| !it.version.is_empty())
                .map(|client| CLIENT_TEXT.fit(&client.version)),
            executable: Some(code(&described.executable)),
            parent_pid: described.parent_pid,
            parent: described.parent.as_ref().map(code),
            script: described.script.as_ref().map(code),
        }
    }
}

#[allow(unsafe_code, reason = "registers a descriptor with the OS's event queue")]
fn watch(signal: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(signal, Interest::READABLE) }?)
}

fn code(file: &countersign_identity::Code) -> Code {
    Code {
        path: PATH.fit(&file.path.to_string_lossy()),
        digest: file.digest.map(Vec::from),
        signing_authority: file.signing_authority.as_deref().map(|signer| LABEL.fit(signer)),
    }
}
