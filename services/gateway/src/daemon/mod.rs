//! The gateway's process: it starts, serves its socket, and stops with everything recorded.

mod approver;
mod captures;
pub mod job;
mod requests;
mod spool;
#[cfg(test)]
mod tests;

use std::{fs::File, sync::Arc, time::Duration};

use countersign_agents::{Client, hook::carry_over_counts};
use countersign_clock::Clock;
use countersign_ipc::{
    home::{Enrollment, Home},
    restrictions::Files,
    spool::Spool,
    vault::Passphrase,
};
use countersign_platform::{Error, process, socket::Listener};
use countersign_record::{
    Period,
    schema::{Change, Lifecycle, event::Kind},
};
use job::Job;
use tokio::task::JoinSet;

use crate::{
    account::Accounts,
    approval::{APPROVAL_WAIT, REQUEST_LIFE},
    broker::Broker,
    call::Runner,
    capture::Captures,
    channel::HttpChannel,
    control::lock::{self, Claim},
    hooks::{self, Hooks},
    inventory::{Inventory, News},
    journal::{Journal, Recorder, lifecycle},
    link::Shipper,
    session::Sessions,
    wrap::Launches,
};

/// Further connections wait in the socket's queue.
const MAX_CONNECTIONS: usize = 400;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A gateway that has started and is ready to serve.
pub struct Daemon {
    gateway: Arc<Gateway>,
    listener: Listener,
    shipper: Shipper,
    _lock: File,
}

#[derive(Default)]
pub struct Settings {
    /// Unlocks the vault of the account that runs the gateway.
    pub passphrase: Option<Passphrase>,
    /// Makes it a system gateway, which serves every other account through a socket in this folder.
    pub public: Option<Home>,
    /// How long a call waits for a decision, if not for the usual time.
    pub approval_wait: Option<Duration>,
    /// How often it looks at the machine's agents. Without this, it keeps no inventory.
    pub inventory_every: Option<Duration>,
}

/// The parts that a connection is handed on to. No module outside `daemon` sees this.
struct Gateway {
    home: Home,
    enrollment: Enrollment,
    recorder: Recorder,
    clock: Clock,
    accounts: Arc<Accounts>,
    broker: Arc<Broker>,
    sessions: Arc<Sessions>,
    runner: Arc<Runner>,
    launches: Launches,
    hooks: Arc<Hooks>,
    news: Arc<News>,
}

impl Daemon {
    /// Serves the account that runs it. Starts locked unless there is a passphrase.
    pub async fn start(home: Home, passphrase: Option<Passphrase>, clock: Clock) -> Result<Daemon, Error> {
        Daemon::start_with(home, Settings { passphrase, ..Settings::default() }, clock).await
    }

    pub async fn start_with(home: Home, settings: Settings, clock: Clock) -> Result<Daemon, Error> {
        Daemon::launch(home, settings, None, clock).await
    }

    async fn launch(home: Home, settings: Settings, job: Option<Job>, clock: Clock) -> Result<Daemon, Error> {
        let Settings { passphrase, public, approval_wait, inventory_every } = settings;
        let approval_wait = approval_wait.unwrap_or(APPROVAL_WAIT);
        if approval_wait > REQUEST_LIFE {
            return Err(Error::usage(format!("--approval-wait is {} at most", Period(REQUEST_LIFE))));
        }
        if public.is_some() {
            require_own_account()?;
        }
        let enrollment = home.enrollment()?;
        let Claim::Held(lock) = lock::claim(&home, &clock).await? else {
            let folder = home.path().display();
            return Err(Error::refused(format!(
                "a gateway is already running for {folder}; see `countersign status`"
            )));
        };
        let journal = Journal::open(&home, &enrollment, clock.clone())?;
        let uid = process::own_uid();
        let own_account = public.is_some();
        let accounts = Arc::new(Accounts::load(&home, own_account, job.is_some(), &journal, &clock)?);
        // These come first, so that a wrong passphrase or folder does not leave a start with no stop.
        if let Some(passphrase) = &passphrase {
            let account = accounts.for_recording(uid).await?;
            match account.has_vault() {
                true => account.prove(passphrase.clone()).await?,
                false => account.create_vault(&home, passphrase.clone()).await?,
            }
        }
        let listener = match &public {
            Some(public) => lock::listen_for_all(&home, public)?,
            None => lock::listen(&home)?,
        };
        let spool = Spool::of(public.as_ref().unwrap_or(&home));
        if own_account {
            spool.open_to_all().map_err(|error| Error::file("create", spool.folder(), &error))?;
        } else {
            carry_over_counts(&home, &spool, Client::all(), &clock);
            spool.reserve().ok();
        }
        let version = Some(env!("CARGO_PKG_VERSION").into());
        journal
            .append(Kind::Lifecycle(Lifecycle { version, own_account, ..lifecycle(Change::Started) }))
            .await?;
        if let Some(passphrase) = passphrase {
            accounts.get(uid).await?.unlock(passphrase).await?;
        }
        accounts.open_kept_vaults().await;
        let server_wait = job.as_ref().map(|job| job.server_wait);
        if let Some(Job { edits, allowed, .. }) = job {
            accounts.get(uid).await?.provision(edits, allowed).await?;
        }
        let captures = Captures::load(&home, journal.clone(), clock.clone()).await;
        let shipper = Shipper::spawn(home.clone(), enrollment.clone(), journal.clone(), clock.clone());
        if own_account {
            shipper.orders().blocks.share(Files::shared(&spool));
        }
        let recorder = Recorder::new(journal);
        let sessions = Arc::new(Sessions::new(&enrollment.host_name, recorder.clone(), clock.clone()));
        let runner = Arc::new(Runner {
            recorder: recorder.clone(),
            clock: clock.clone(),
            digest_key: enrollment.digest_key.clone(),
            http: HttpChannel::new(clock.clone()),
            captures,
            orders: shipper.orders(),
            link: shipper.watch(),
            approval_wait,
            server_wait,
            refusals: Default::default(),
            recent: Default::default(),
            stopped: Default::default(),
        });
        let news = Arc::<News>::default();
        let reporters = news.clone();
        let hooks = Arc::new(Hooks::new(hooks::Parts {
            note_reporter: Box::new(move |pid| {
                _ = inventory_every.map(|_| reporters.reporters.lock().insert(pid))
            }),
            spool,
            look_again: Default::default(),
            open_calls: hooks::OpenCallFiles::of(&home),
            sessions: sessions.clone(),
            runner: runner.clone(),
        }));
        if let Some(every) = inventory_every {
            let inventory =
                Inventory::new(own_account, news.clone(), recorder.journal.clone(), clock.clone());
            recorder.tasks.spawn(inventory.keep(
                every,
                news.clone(),
                recorder.stopping.clone().cancelled_owned(),
            ));
        }
        let broker = Broker::resume(
            &home,
            public.as_ref(),
            runner.clone(),
            hooks.clone(),
            sessions.clone(),
            accounts.clone(),
        )
        .await;
        let gateway = Gateway {
            broker,
            news,
            home,
            enrollment,
            recorder,
            clock,
            accounts,
            sessions,
            runner,
            launches: Launches::default(),
            hooks,
        };
        Ok(Daemon { gateway: Arc::new(gateway), listener, shipper, _lock: lock })
    }

    /// Serves until `stop`, then lets calls finish, ends each session, and ships what it can.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Daemon { gateway, listener, shipper, _lock } = self;
        let mut connections = JoinSet::new();
        connections.spawn(spool::watch(gateway.clone()));
        connections.spawn(gateway.hooks.parts.open_calls.clone().delete_old(gateway.clock.clone()));
        tokio::pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(requests::serve(gateway.clone(), stream))),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        gateway.clock.sleep(ACCEPT_RETRY).await;
                    }
                },
            }
        }
        lock::remove(&gateway.home);
        drop(listener);
        gateway.recorder.drain().await;
        gateway.runner.captures.close().await;
        gateway.recorder.record(Kind::Lifecycle(lifecycle(Change::Stopped))).await;
        shipper.stop().await;
        connections.shutdown().await;
    }
}

/// Whether this process can be a system gateway, of which the record says that it has its own account.
fn require_own_account() -> Result<(), Error> {
    // macOS has no capabilities, so nothing less than root can identify other users' processes there.
    if cfg!(target_os = "macos") {
        let refusal = || Error::refused("on macOS, --system runs as root");
        return process::can_inspect_other_accounts().then_some(()).ok_or_else(refusal);
    }
    if process::is_root() {
        return Err(Error::refused("--system runs under an account made for it, not as root"));
    }
    if !process::can_inspect_other_accounts() {
        return Err(Error::refused(
            "--system needs Linux's CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH to identify other users' \
             processes; give them with AmbientCapabilities= in the service's unit",
        ));
    }
    Ok(())
}
