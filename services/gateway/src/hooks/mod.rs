//! Records what agents' hooks report, from the socket or from the spool. Each account has a task of its own, so that
//! its reports stay in order and hold up nobody else's.

mod calls;
mod commands;
mod intake;
mod judging;
mod open_calls;
mod record;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use commands::RunningCommands;
use countersign_identity::ProcessIdentity;
use countersign_ipc::{hook::Message, spool::Spool};
use countersign_platform::Error;
use intake::{Intake, Live, Work};
pub(crate) use open_calls::OpenCallFiles;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    account::Account,
    call::{Asked, Runner},
    session::Sessions,
};

/// A report that finds the queue full goes to the spool.
const MAX_QUEUED: usize = 256;
/// A long spool takes minutes, and must not hold up a request for that long.
const CATCH_UP_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Hooks {
    pub parts: Arc<Parts>,
    queues: Mutex<HashMap<u32, mpsc::Sender<Work>>>,
}

/// What the accounts' tasks share.
pub(crate) struct Parts {
    pub spool: Spool,
    /// It is given the pid of each agent that reports.
    pub note_reporter: Box<dyn Fn(u32) + Send + Sync>,
    /// Told whenever the spool may soon hold something.
    pub look_again: Notify,
    pub open_calls: OpenCallFiles,
    pub sessions: Arc<Sessions>,
    pub runner: Arc<Runner>,
}

impl Hooks {
    pub(crate) fn new(parts: Parts) -> Hooks {
        Hooks { parts: Arc::new(parts), queues: Mutex::default() }
    }

    /// Succeeds once the report is in the journal. Otherwise the hook puts it in the spool.
    pub(crate) async fn take_report(
        &self,
        account: &Arc<Account>,
        agent: Option<ProcessIdentity>,
        message: Message,
        asked: Option<Asked>,
    ) -> Result<(), Error> {
        self.parts.look_again.notify_one();
        let (answer, answered) = oneshot::channel();
        let live = Live { message, arrived: self.parts.runner.clock.now(), agent, asked, answer };
        self.queue(account).try_send(Work::Report(Box::new(live))).ok();
        answered.await.map_err(|_| busy())?
    }

    /// Begins to take those files in. The future tells when that is done, and need not be awaited.
    pub(crate) fn take_files(
        &self,
        account: &Arc<Account>,
        files: Vec<PathBuf>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (answer, answered) = oneshot::channel();
        self.queue(account).try_send(Work::Files(files, answer)).ok();
        async { answered.await.map_err(|_| busy())? }
    }

    /// A hook does not wait for a slow gateway, so its report may still be in the queue or the spool when its command
    /// runs. This waits for those reports. If they are not taken in time, no command is known to run.
    pub(crate) async fn catch_up(&self, account: &Arc<Account>) -> RunningCommands {
        let (answer, answered) = oneshot::channel();
        self.queue(account).try_send(Work::CatchUp(answer)).ok();
        tokio::select! {
            commands = answered => commands.unwrap_or_default(),
            () = self.parts.runner.clock.sleep(CATCH_UP_WAIT) => RunningCommands::default(),
        }
    }

    fn queue(&self, account: &Arc<Account>) -> mpsc::Sender<Work> {
        let start = || {
            let (queue, arrivals) = mpsc::channel(MAX_QUEUED);
            let intake = Intake::new(self.parts.clone(), account.clone(), queue.clone());
            self.parts.runner.recorder.tasks.spawn(intake.run(arrivals));
            queue
        };
        self.queues.lock().entry(account.uid).or_insert_with(start).clone()
    }
}

fn busy() -> Error {
    Error::refused("the gateway takes no more reports for now")
}
