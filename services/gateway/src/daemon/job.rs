//! The gateway of one CI job. Nobody attends it, and its disk may be gone the moment that the job is.

use std::time::Duration;

use countersign_clock::Clock;
use countersign_ipc::{Request, approval::StandingTerms, home::Home, vault::Edit};
use countersign_platform::Error;
use countersign_record::schema::{Change, Lifecycle, event::Kind};

use super::Settings;
use crate::{
    control::lock::{self, Claim},
    daemon::Daemon,
    journal::{Journal, lifecycle},
    link,
};

/// All that a job's gateway will ever hold.
pub struct Job {
    pub edits: Vec<Edit>,
    pub allowed: Vec<StandingTerms>,
    /// How long a write, and the end of the job, wait for the server.
    pub server_wait: Duration,
}

/// A job's gateway that is ready to serve.
pub struct Started {
    daemon: Daemon,
    server_wait: Duration,
}

/// `home` is enrolled as an ephemeral host. If this fails, the host is still to be [`retire`]d.
pub async fn start(home: Home, job: Job, clock: Clock) -> Result<Started, Error> {
    let server_wait = job.server_wait;
    Ok(Started { daemon: Daemon::launch(home, Settings::default(), Some(job), clock).await?, server_wait })
}

impl Started {
    /// Serves while `work` runs. Once this succeeds, the server has every record and has retired the host.
    pub async fn serve(self, work: impl Future<Output = ()>) -> Result<(), Error> {
        let gateway = self.daemon.gateway.clone();
        let work_once_connected = async {
            // A new host knows of no block until it has connected.
            match gateway.runner.deliver_if_job(0).await {
                Ok(()) => work.await,
                Err(why) => tracing::error!("the job did not start: {why}"),
            }
            if let Err(error) = super::spool::empty(&gateway).await {
                tracing::error!("some of the hooks' reports were not recorded: {error}");
            }
        };
        self.daemon.serve(work_once_connected).await;
        link::retire(&gateway.home, gateway.recorder.journal.clone(), self.server_wait, &gateway.clock).await
    }
}

/// Finishes for a job whose gateway was killed, or could not reach the server.
pub async fn retire(home: &Home, server_wait: Duration, clock: Clock) -> Result<(), Error> {
    let enrollment = home.enrollment()?;
    if !enrollment.is_ephemeral {
        return Err(Error::usage(
            "that is a workstation's folder, not a job's; an administrator ends it with `countersign hosts revoke`",
        ));
    }
    let Claim::Held(_lock) = lock::claim(home, &clock).await? else {
        return Err(Error::refused("that job is still running, and retires its host when it ends"));
    };
    let journal = Journal::open(home, &enrollment, clock.clone())?;
    if lock::is_left_behind(home) {
        // A start is what tells the server that the calls under way were interrupted.
        let version = Some(env!("CARGO_PKG_VERSION").into());
        journal.append(Kind::Lifecycle(Lifecycle { version, ..lifecycle(Change::Started) })).await?;
        journal.append(Kind::Lifecycle(lifecycle(Change::Stopped))).await?;
        lock::remove(home);
    }
    link::retire(home, journal, server_wait, &clock).await
}

/// Whatever reaches a job's socket is the job itself, which may use the gateway and change nothing.
pub(super) fn admit_request(request: &Request) -> Result<(), Error> {
    use Request::{
        Approvals, Ask, Broker, Examine, Hook, Host, Judge, Mcp, Programs, Status, Wrap, WrappedServer,
    };
    let is_use = matches!(
        request,
        Mcp | Wrap(_) | WrappedServer { .. } | Broker { .. } | Hook(_) | Judge(_) | Ask { .. }
    );
    if !is_use && !matches!(request, Host | Status | Examine | Programs | Approvals) {
        return Err(Error::refused(
            "a job's vault and approvals are fixed when it starts; see `countersign run --help`",
        ));
    }
    Ok(())
}
