//! The terminal view: the passphrase once, then one card at a time and one key for each.

use std::{
    collections::HashSet,
    io::{self, Read, Write},
    time::Duration,
};

use countersign_ipc::{
    approval::WaitingRequest,
    client::{self, ApproverConnection},
};
use countersign_platform::{signals, terminal::SingleKeys};
use countersign_record::Id;
use tokio::{sync::mpsc, time::timeout};

use super::{card, heading};
use crate::{
    exit::Outcome,
    output,
    workstation::{grants, running_home, vault},
};

const REFRESH: Duration = Duration::from_millis(200);
/// A key that comes sooner than this was meant for an earlier card.
const TIME_TO_SEE: Duration = Duration::from_millis(600);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
const BELL: &[u8] = b"\x07";

pub async fn run() -> Outcome {
    countersign_identity::refuse_debuggers()?;
    let home = running_home().await?;
    let was_locked = client::status(&home).await?.locked;
    let mut approver = ApproverConnection::open(&home, vault::passphrase().await?).await?;
    if was_locked {
        grants::report_unlocked(&approver.grants().await?)?;
    }
    let stop = signals::stop()?;
    let _restore = SingleKeys::enter()?;
    let (keys, quit) = read_keys();
    let mut view = View { approver, keys, skipped: HashSet::new() };
    tokio::select! {
        () = stop => Ok(()),
        () = quit => Ok(()),
        outcome = view.run() => {
            // If the gateway has stopped, this says so, and how to start it.
            client::status(&home).await?;
            outcome
        }
    }
}

struct View {
    approver: ApproverConnection,
    keys: mpsc::Receiver<u8>,
    skipped: HashSet<Id>,
}

impl View {
    async fn run(&mut self) -> Outcome {
        loop {
            let (request, others) = self.next_request().await?;
            io::stdout().write_all(BELL)?;
            card(&request)?;
            tokio::time::sleep(TIME_TO_SEE).await;
            while self.keys.try_recv().is_ok() {}
            let skip = if others > 0 { format!("s: skip ({others} more)  ") } else { String::new() };
            output::line(format!("Approve {}?", heading(&request)))?;
            output::line(format!("y: approve  n: deny  {skip}q: quit"))?;
            output::line(self.decide(request.id).await?)?;
            output::line("")?;
        }
    }

    /// The oldest that was not skipped, and how many others wait.
    async fn next_request(&mut self) -> Outcome<(WaitingRequest, usize)> {
        let mut is_idle = false;
        loop {
            let waiting = self.approver.waiting().await?;
            if waiting.iter().all(|id| self.skipped.contains(id)) {
                self.skipped.clear();
            }
            if let Some(id) = waiting.iter().find(|id| !self.skipped.contains(id))
                && let Some(request) = self.approver.card(*id).await?
            {
                return Ok((request, waiting.len() - 1));
            }
            if !std::mem::replace(&mut is_idle, true) {
                output::line("Waiting for requests. q: quit")?;
            }
            tokio::time::sleep(REFRESH).await;
        }
    }

    /// Says what came of the request.
    async fn decide(&mut self, id: Id) -> Outcome<String> {
        while self.approver.waiting().await?.contains(&id) {
            let decided = match timeout(REFRESH, self.keys.recv()).await {
                Ok(Some(b'y')) => self.approver.approve(id).await.map(|_| "Approved."),
                Ok(Some(b'n')) => self.approver.deny(id).await.map(|_| "Denied."),
                Ok(Some(b's')) => {
                    self.skipped.insert(id);
                    Ok("Skipped.")
                }
                _ => continue,
            };
            return Ok(decided.map_or_else(|error| format!("Not decided: {error}"), String::from));
        }
        Ok("Withdrawn: its agent gave up, or it was decided elsewhere.".into())
    }
}

/// The keys, in lower case, and what ends when one of them says to quit.
fn read_keys() -> (mpsc::Receiver<u8>, impl Future<Output = ()>) {
    let (sender, keys) = mpsc::channel(16);
    let reading = tokio::task::spawn_blocking(move || {
        let typed = io::stdin().lock().bytes().map_while(Result::ok).map(|key| key.to_ascii_lowercase());
        for key in typed.take_while(|key| ![b'q', CTRL_C, CTRL_D].contains(key)) {
            sender.try_send(key).ok();
        }
    });
    (keys, async { drop(reading.await) })
}
