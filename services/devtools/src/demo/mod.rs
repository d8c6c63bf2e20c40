//! `countersign demo`: the whole product on this machine, as real processes.

mod agent;
mod audit;
mod chat;
mod deploy_service;
mod expiry;
mod history;
mod narration;
mod process;
mod server;
mod shell;
mod tour;
mod workstation;

use anyhow::{Result, anyhow};

pub use self::agent::{play_agent, play_agent_with_hooks};
use self::process::Daemons;

/// Gives the tour. Unless `exit` is set, everything then stays up until `stop` completes.
///
/// The running program must be `countersign`, because the demo starts it again for each process.
pub async fn run(exit: bool, stop: impl Future<Output = ()>) -> Result<()> {
    let folder = countersign_platform::files::temporary_folder("countersign-")?;
    let mut daemons = Daemons::default();

    let show = async {
        let (server, alert) = tour::give(folder.path(), &mut daemons).await?;
        if !exit {
            tour::invite(&server, &alert).await?;
            daemons.watch().await?;
        }
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        // A terminal's Ctrl-C reaches the daemons too, and their exit is then no failure.
        biased;
        () = stop => if exit { Err(anyhow!("stopped before the end of the tour")) } else { Ok(()) },
        shown = show => shown,
    };
    daemons.stop().await;
    outcome
}
