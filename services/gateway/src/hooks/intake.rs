//! Takes one account's reports in order: first those in the spool, and then those from the socket.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use countersign_clock::pace::RateLimit;
use countersign_identity::{Claim, ProcessIdentity};
use countersign_ipc::{
    hook::{Event, Message},
    spool::Reader,
};
use countersign_platform::{Error, process};
use countersign_record::{
    Time,
    schema::{self, Actor, Transport, event::Kind},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    Parts,
    calls::{Calls, Heard, Occurred},
    commands::RunningCommands,
};
use crate::{
    account::Account,
    approval::actor_of,
    call::Asked,
    session::{ClientInfo, Session},
};

/// An account may send a whole spool at once, and earns one report back each `INTERVAL`.
const BURST: u32 = 50_000;
const INTERVAL: Duration = Duration::from_millis(100);
const MAX_BATCH: usize = 256;
const MAX_CLAIMED: usize = 256;

pub(super) type Answer = oneshot::Sender<Result<(), Error>>;

/// Absent where a hook could not find its agent.
type ProcessKey = Option<(u32, u64)>;

pub(super) enum Work {
    Report(Box<Live>),
    /// Files of this account's that hold something.
    Files(Vec<PathBuf>, Answer),
    /// It is answered once every earlier report is taken, and dropped if one cannot be.
    CatchUp(oneshot::Sender<RunningCommands>),
    SessionEnded,
}

/// A report from the socket.
pub(super) struct Live {
    pub message: Message,
    /// This dates its record. It may wait in the queue, and must not fall behind later reports from the spool.
    pub arrived: Time,
    /// Absent if the hook had gone before the kernel was asked.
    pub agent: Option<ProcessIdentity>,
    /// Present if a person was asked about its call.
    pub asked: Option<Asked>,
    pub answer: Answer,
}

pub(super) struct Intake {
    parts: Arc<Parts>,
    account: Arc<Account>,
    own_queue: mpsc::Sender<Work>,
    calls: Calls,
    limit: RateLimit,
    /// The file that is being read, and its report that the journal has not taken yet.
    reading: Option<(Reader, Option<Message>)>,
    sessions: Vec<Arc<Session>>,
    /// The sessions of processes that had exited before their reports were read, with the time of the last.
    claimed: HashMap<ProcessKey, (schema::Session, Time)>,
}

impl Intake {
    pub(super) fn new(parts: Arc<Parts>, account: Arc<Account>, own_queue: mpsc::Sender<Work>) -> Intake {
        Intake {
            calls: Calls::new(parts.clone(), account.clone()),
            limit: RateLimit::new(BURST, INTERVAL),
            reading: None,
            sessions: Vec::new(),
            claimed: HashMap::new(),
            parts,
            account,
            own_queue,
        }
    }

    /// Whatever is not taken when the gateway stops is, or will be, in the spool.
    pub(super) async fn run(mut self, mut queue: mpsc::Receiver<Work>) {
        let (stopping, mut batch) = (self.parts.runner.recorder.stopping.clone(), Vec::new());
        let mut has_failed = false;
        while stopping.run_until_cancelled(queue.recv_many(&mut batch, MAX_BATCH)).await.is_some() {
            let (mut live, mut files, mut answers) = (Vec::new(), Vec::new(), Vec::new());
            let mut waiting = Vec::new();
            for work in batch.drain(..) {
                match work {
                    Work::Report(report) => live.push(*report),
                    Work::Files(found, answer) => {
                        files = found;
                        answers.push(answer);
                    }
                    Work::CatchUp(answer) => waiting.push(answer),
                    Work::SessionEnded => {}
                }
            }
            let outcome = self.take_all(files, &mut live).await;
            answers.extend(live.into_iter().map(|live| live.answer));
            answers
                .into_iter()
                .for_each(|answer| drop(answer.send(outcome.as_ref().copied().map_err(Error::refused))));
            if outcome.is_ok() {
                waiting.into_iter().for_each(|answer| drop(answer.send(self.calls.running_commands())));
            }
            if let Err(error) = &outcome {
                self.parts.look_again.notify_one();
                if !has_failed && !stopping.is_cancelled() {
                    tracing::warn!("hooks' reports wait in the spool: {error}");
                }
            }
            has_failed = outcome.is_err();
        }
    }

    /// It answers each report that it takes, and leaves the others in `live`.
    async fn take_all(&mut self, mut other_files: Vec<PathBuf>, live: &mut Vec<Live>) -> Result<(), Error> {
        loop {
            // These are noted first, since all that their hooks wrote is in the spool by now.
            let ended = self.sessions.iter().filter(|session| session.ended.is_cancelled());
            let ended: Vec<_> = ended.map(|session| session.id).collect();
            let exited: Vec<_> = self.claimed.keys().copied().collect();
            self.read_on(live).await?;
            for path in
                self.parts.spool.usual_files(self.account.uid).into_iter().chain(other_files.drain(..))
            {
                self.reading = Reader::open(&path, self.account.uid).map(|reader| (reader, None));
                self.read_on(live).await?;
            }
            while !live.is_empty() {
                self.take_live(live, 0).await?;
            }
            self.require_running()?;
            let now = Occurred { at: self.parts.runner.clock.now(), is_delayed: false };
            self.calls.give_up(|actor| ended.iter().any(|id| actor.session_id == id.as_bytes()), now).await?;
            self.sessions.retain(|session| !ended.contains(&session.id));
            for key in exited {
                self.end_claimed(key).await?;
            }
            if self.claimed.is_empty() {
                return Ok(());
            }
        }
    }

    /// Reads the current file to its end, and deletes it.
    async fn read_on(&mut self, live: &mut Vec<Live>) -> Result<(), Error> {
        let folder = self.parts.spool.folder().to_owned();
        let unreadable = |error| Error::file("read", &folder, &error);
        while let Some((reader, waiting)) = &mut self.reading {
            if waiting.is_none() {
                // A file that cannot be read on is begun again, since it may be another by now.
                let next = reader.next_report();
                *waiting = match next {
                    Ok(next) => next,
                    Err(error) => {
                        self.reading = None;
                        return Err(unreadable(error));
                    }
                };
            }
            let Some(message) = waiting.clone() else {
                for missed in reader.missed().map_err(unreadable)? {
                    let id = self.calls.keyed("missed", &[missed.id.as_bytes()]);
                    if !self.parts.runner.recorder.journal.has_report(id).await? {
                        self.calls
                            .record_missed(id, &missed.client, missed.count, missed.since, missed.until)
                            .await?;
                    }
                }
                self.reading.take().map_or(Ok(()), |(reader, _)| reader.delete().map_err(unreadable))?;
                // A system gateway cannot make a user's file, so there the next hook does.
                if self.account.uid == process::own_uid() {
                    self.parts.spool.reserve().ok();
                }
                return Ok(());
            };
            // A hook that gave up waiting has sent both copies, and the one from the socket says more.
            let is_copy = |live: &Live| {
                (live.message.report.id, live.message.report.at) == (message.report.id, message.report.at)
            };
            match live.iter().position(is_copy) {
                Some(place) => self.take_live(live, place).await?,
                None => self.take(&message, None).await?,
            }
            self.reading.iter_mut().for_each(|(_, waiting)| *waiting = None);
        }
        Ok(())
    }

    async fn take_live(&mut self, live: &mut Vec<Live>, place: usize) -> Result<(), Error> {
        self.take(&live[place].message, Some(&live[place])).await?;
        live.remove(place).answer.send(Ok(())).ok();
        Ok(())
    }

    async fn take(
        &mut self,
        Message { report, agent: claim }: &Message,
        live: Option<&Live>,
    ) -> Result<(), Error> {
        self.require_running()?;
        let id = self.calls.delivery_id(report);
        if self.parts.runner.recorder.journal.has_report(id).await? {
            return Ok(());
        }
        if !self.limit.admit(self.parts.runner.clock.uptime()) {
            return Err(Error::refused("this account has sent too many reports, and must wait"));
        }
        let is_own =
            |process: &ProcessIdentity| countersign_identity::owner(process.pid()) == Some(self.account.uid);
        let running =
            live.and_then(|live| live.agent.clone()).or_else(|| claim.as_ref()?.running().filter(is_own));
        let session = match running {
            Some(process) => {
                (self.parts.note_reporter)(process.pid());
                self.session_of(&process, &report.client).await?
            }
            None => None,
        };
        let occurred = match live.filter(|live| live.agent.is_some() && session.is_some()) {
            Some(live) => Occurred { at: live.arrived, is_delayed: false },
            None => Occurred { at: report.at.min(self.parts.runner.clock.now()), is_delayed: true },
        };
        let actor = match (session, &report.event) {
            (Some(session), _) => session.actor(),
            (None, Event::Missed(_)) => Actor::default(),
            (None, _) => self.claimed_actor(claim.as_ref(), &report.client, occurred.at).await?,
        };
        let asked = live.and_then(|live| live.asked.as_ref());
        Ok(self.calls.take(Heard { report, id, occurred, asked }, actor).await?)
    }

    /// None if the process has gone.
    async fn session_of(
        &mut self,
        process: &ProcessIdentity,
        client: &str,
    ) -> Result<Option<Arc<Session>>, Error> {
        let opened = self
            .parts
            .sessions
            .open(Transport::Hook, &self.account, process, Some(client_info(client)))
            .await;
        let session = match opened {
            Err(_) if !process.is_current() => return Ok(None),
            opened => opened?,
        };
        if !self.sessions.iter().any(|known| known.id == session.id) {
            self.sessions.push(session.clone());
            let (ended, queue) = (session.ended.clone(), self.own_queue.clone());
            tokio::spawn(async move {
                ended.cancelled().await;
                queue.send(Work::SessionEnded).await.ok();
            });
        }
        Ok(Some(session))
    }

    async fn claimed_actor(&mut self, claim: Option<&Claim>, client: &str, at: Time) -> Result<Actor, Error> {
        let key = claim.map(Claim::key);
        // A hook that ran just before its agent exited belongs to the session that the agent had.
        if let Some(known) = self.sessions.iter().find(|session| Some(session.process.key()) == key) {
            return Ok(known.actor());
        }
        if let Some((facts, last)) = self.claimed.get_mut(&key) {
            *last = at;
            return Ok(actor_of(facts));
        }
        let oldest = self.claimed.iter().min_by_key(|(_, (_, last))| *last).map(|(key, _)| *key);
        if let Some(oldest) = oldest.filter(|_| self.claimed.len() >= MAX_CLAIMED) {
            self.end_claimed(oldest).await?;
        }
        let facts = self.parts.sessions.claimed_facts(&self.account, claim, client_info(client), at);
        self.parts.runner.recorder.journal.append_at(Kind::SessionStarted(facts.clone()), at).await?;
        Ok(actor_of(&self.claimed.entry(key).or_insert((facts, at)).0))
    }

    async fn end_claimed(&mut self, key: ProcessKey) -> Result<(), Error> {
        if let Some((facts, last)) = self.claimed.get(&key).cloned() {
            let occurred = Occurred { at: last, is_delayed: true };
            self.calls.give_up(|actor| actor.session_id == facts.id, occurred).await?;
            self.parts.runner.recorder.journal.append_at(Kind::SessionEnded(facts), last).await?;
            self.claimed.remove(&key);
        }
        Ok(())
    }

    /// A call that is open when the gateway stops gets its finish from the next one.
    fn require_running(&self) -> Result<(), Error> {
        if self.parts.runner.recorder.stopping.is_cancelled() {
            Err(Error::refused("the gateway is stopping"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn client_info(client: &str) -> ClientInfo {
    ClientInfo { name: client.into(), version: String::new() }
}
