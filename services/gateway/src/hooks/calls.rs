//! Pairs one account's reports into calls, and records each report once.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use countersign_agents::Client;
use countersign_ipc::hook::{Call, CallResult, Ending, Event, Report};
use countersign_proof::Keyed;
use countersign_record::{
    Id, Time,
    grammar::NAME,
    schema::{Action, ActionFinished, ActionStarted, Actor, Change, Lifecycle, Outcome, event::Kind},
};

use super::{Parts, commands::RunningCommands, record};
use crate::{
    account::Account,
    call::Asked,
    journal::{JournalError, ReportNote, lifecycle},
};

/// A client may never tell a call's end. Past this many, the oldest is given up.
const MAX_OPEN: usize = 1024;
const MAX_REMEMBERED: usize = 256;
/// Two hooks that hear of one event run within this. A client may use a call's id again later.
const REPEAT_WITHIN: Duration = Duration::from_secs(5);
/// How long before its end an MCP call may have begun, if its start was not reported.
const UNTOLD_START: Duration = Duration::from_secs(600);
const UNTOLD: CallResult = CallResult { ending: Ending::Untold, duration_ms: None, exit_code: None };

pub(super) struct Calls {
    parts: Arc<Parts>,
    account: Arc<Account>,
    open: VecDeque<Open>,
    /// The id and the time of the latest finishes' reports.
    finished: VecDeque<(Id, Time)>,
    /// The keys of the latest calls that a hook stopped. Some clients go on to report those as failed.
    stopped: VecDeque<Keyed>,
}

/// A report, with what the gateway has found out about it.
pub(super) struct Heard<'a> {
    pub report: &'a Report,
    /// From [`Calls::delivery_id`].
    pub id: Keyed,
    pub occurred: Occurred,
    pub asked: Option<&'a Asked>,
}

#[derive(Clone, Copy)]
pub(super) struct Occurred {
    pub at: Time,
    /// The time is the hook's word, and not the gateway's.
    pub is_delayed: bool,
}

#[derive(Clone)]
struct Open {
    key: Keyed,
    /// The delivery id of its start's report.
    start: Keyed,
    /// That report's own id and time, if this gateway heard it.
    reported: Option<(Id, Time)>,
    sequence: Option<u64>,
    gateway_tool: Option<String>,
    facts: ActionStarted,
}

impl Open {
    fn is_of(&self, is_wanted: impl Fn(&Actor) -> bool) -> bool {
        self.facts.actor.as_ref().is_some_and(is_wanted)
    }
}

impl Calls {
    pub(super) fn new(parts: Arc<Parts>, account: Arc<Account>) -> Calls {
        Calls { parts, account, open: VecDeque::new(), finished: VecDeque::new(), stopped: VecDeque::new() }
    }

    /// The same for the copy on the socket and the one in the spool.
    pub(super) fn delivery_id(&self, report: &Report) -> Keyed {
        self.keyed("report", &[report.id.as_bytes(), &report.at.ms().to_be_bytes()])
    }

    /// If this fails, the report may be taken again.
    pub(super) async fn take(&mut self, heard: Heard<'_>, process: Actor) -> Result<(), JournalError> {
        let conversation =
            heard.report.conversation.map(|key| self.parts.runner.digest_key.conversation(key).to_vec());
        let actor = Actor { client: Some(NAME.fit(&heard.report.client)), conversation, ..process };
        for (key, result) in heard.report.late_results.iter().take(MAX_OPEN) {
            self.finish_late(&heard, *key, *result).await?;
        }
        match &heard.report.event {
            Event::Started(call) => self.start(&heard, call, actor).await,
            Event::Finished { call, result } => self.finish(&heard, call, *result, actor).await,
            Event::TurnEnded | Event::Closed => {
                let is_over = |open: &Actor| match actor.conversation {
                    Some(_) => open.conversation == actor.conversation,
                    None => open.session_id == actor.session_id,
                };
                // A sub-agent may go on working in the background after its parent's turn.
                let is_closed = heard.report.event == Event::Closed;
                self.give_up(|open| is_over(open) && (is_closed || !open.subagent), heard.occurred).await
            }
            Event::Missed(count) => {
                self.record_missed(heard.id, &heard.report.client, *count, None, heard.report.at).await
            }
            Event::Opened | Event::Nothing => Ok(()),
        }
    }

    pub(super) fn running_commands(&self) -> RunningCommands {
        let command = |open: &Open| {
            let (actor, action) = open.facts.actor.as_ref().zip(open.facts.action.as_ref())?;
            Client::named(actor.client())?
                .runs_commands(&action.name)
                .then(|| (action.call_id.clone(), actor.clone()))
        };
        RunningCommands(self.open.iter().filter_map(command).collect())
    }

    /// Ends the open calls whose end will never be told.
    pub(super) async fn give_up(
        &mut self,
        is_over: impl Fn(&Actor) -> bool,
        occurred: Occurred,
    ) -> Result<(), JournalError> {
        while let Some(place) = self.open.iter().position(|open| open.is_of(&is_over)) {
            self.give_up_one(place, occurred).await?;
        }
        Ok(())
    }

    pub(super) async fn record_missed(
        &self,
        id: Keyed,
        client: &str,
        count: u32,
        since: Option<Time>,
        until: Time,
    ) -> Result<(), JournalError> {
        let until = until.min(self.parts.runner.clock.now());
        let event = Lifecycle {
            local_account: Some(self.account.name.clone()),
            subject: Some(NAME.fit(client)),
            missed_reports: Some(count.min(i32::MAX.cast_unsigned())),
            missed_since_at_ms: Some(since.unwrap_or(until).min(until).ms()),
            ..lifecycle(Change::ReportsMissed)
        };
        self.parts
            .runner
            .recorder
            .journal
            .record_report(plain(id), Kind::Lifecycle(event), until)
            .await
            .map(drop)
    }

    async fn start(&mut self, heard: &Heard<'_>, call: &Call, actor: Actor) -> Result<(), JournalError> {
        let journal = self.parts.runner.recorder.journal.clone();
        if self.open.iter().filter_map(|open| open.reported).any(|earlier| repeats(heard.report, earlier)) {
            return journal.note_report(plain(heard.id)).await;
        }
        if let Some(refusal) = record::refusal(call, heard.asked) {
            return self.record_stopped(heard, call, actor, refusal).await;
        }
        if self.open.len() >= MAX_OPEN {
            self.give_up_one(0, heard.occurred).await?;
        }
        let mut open = self.describe(heard, call, actor, heard.id);
        open.reported = Some((heard.report.id, heard.report.at));
        if call.gateway_tool.is_some() {
            // Only its end tells whether the gateway has recorded this call itself.
            journal.note_report(plain(heard.id)).await?;
        } else {
            self.parts.open_calls.write(heard.id, &open.facts)?;
            let started = open.facts.clone();
            let note = ReportNote { opens: Some(open.key), ..plain(heard.id) };
            open.sequence =
                Some(journal.record_report(note, Kind::ActionStarted(started), heard.occurred.at).await?);
        }
        self.open.push_back(open);
        Ok(())
    }

    async fn finish(
        &mut self,
        heard: &Heard<'_>,
        call: &Call,
        result: CallResult,
        actor: Actor,
    ) -> Result<(), JournalError> {
        let journal = self.parts.runner.recorder.journal.clone();
        let key = self.call_key(heard.report, call.key);
        // A call with no id goes with the latest start that is like it: an earlier one may have been denied.
        let place = self.open.iter().rposition(|open| open.key == key);
        let open = match place {
            Some(place) => self.open[place].clone(),
            None => match journal.open_call(key).await? {
                Some((start, sequence)) => {
                    let told = self.describe(heard, call, actor, start);
                    let facts = self.parts.open_calls.read(start).unwrap_or(told.facts);
                    Open { sequence: Some(sequence), facts, ..told }
                }
                None if self.finished.iter().any(|earlier| repeats(heard.report, *earlier))
                    || result.ending == Ending::Denied && self.stopped.contains(&key) =>
                {
                    return journal.note_report(plain(heard.id)).await;
                }
                None => self.describe(heard, call, actor, heard.id),
            },
        };
        let began = open.reported.map(|(_, at)| at);
        if open.sequence.is_none()
            && self.is_gateways_own(
                call.gateway_tool.as_deref(),
                began.unwrap_or(heard.report.at - UNTOLD_START),
            )
        {
            journal.note_report(plain(heard.id)).await?;
        } else {
            let measured = began.map(|began| heard.report.at.since(began)).unwrap_or_default();
            self.record_finish(heard.id, open, record::outcome(result, measured), heard.occurred).await?;
        }
        place.and_then(|place| self.open.remove(place));
        self.finished.push_front((heard.report.id, heard.report.at));
        self.finished.truncate(MAX_REMEMBERED);
        Ok(())
    }

    /// A call that never ran has a finish and no start.
    async fn record_stopped(
        &mut self,
        heard: &Heard<'_>,
        call: &Call,
        actor: Actor,
        refusal: Outcome,
    ) -> Result<(), JournalError> {
        if self.finished.iter().any(|earlier| repeats(heard.report, *earlier)) && heard.asked.is_none() {
            return self.parts.runner.recorder.journal.note_report(plain(heard.id)).await;
        }
        let open = self.describe(heard, call, actor, heard.id);
        let key = open.key;
        self.record_finish(heard.id, open, refusal, heard.occurred).await?;
        if let Some(demand) = &call.judgement.demand {
            self.parts.runner.stopped.of(&self.account).note(heard.report.at, &call.tool, demand);
        }
        self.finished.push_front((heard.report.id, heard.report.at));
        self.finished.truncate(MAX_REMEMBERED);
        self.stopped.push_front(key);
        self.stopped.truncate(MAX_REMEMBERED);
        Ok(())
    }

    /// Does nothing unless the call is open, since a late result says too little to stand alone.
    async fn finish_late(
        &mut self,
        heard: &Heard<'_>,
        key: Id,
        result: CallResult,
    ) -> Result<(), JournalError> {
        let key = self.call_key(heard.report, key);
        let place = self.open.iter().rposition(|open| open.key == key);
        let open = match place {
            Some(place) => self.open[place].clone(),
            None => {
                let Some((start, sequence)) = self.parts.runner.recorder.journal.open_call(key).await? else {
                    return Ok(());
                };
                let Some(facts) = self.parts.open_calls.read(start) else { return Ok(()) };
                Open { key, start, reported: None, sequence: Some(sequence), gateway_tool: None, facts }
            }
        };
        let may_have_been_sent = open.reported.filter(|_| result.ending != Ending::Denied);
        if !may_have_been_sent
            .is_some_and(|(_, began)| self.is_gateways_own(open.gateway_tool.as_deref(), began))
        {
            self.record_finish(
                *Id::random().as_bytes(),
                open,
                record::outcome(result, Duration::ZERO),
                heard.occurred,
            )
            .await?;
        }
        place.and_then(|place| self.open.remove(place));
        Ok(())
    }

    async fn give_up_one(&mut self, place: usize, occurred: Occurred) -> Result<(), JournalError> {
        self.record_finish(
            *Id::random().as_bytes(),
            self.open[place].clone(),
            record::outcome(UNTOLD, Duration::ZERO),
            occurred,
        )
        .await?;
        self.open.remove(place);
        Ok(())
    }

    async fn record_finish(
        &self,
        id: Keyed,
        open: Open,
        outcome: Outcome,
        Occurred { at, is_delayed }: Occurred,
    ) -> Result<(), JournalError> {
        let ActionStarted { actor, authority, action, .. } = open.facts;
        let finished = ActionFinished {
            actor,
            authority,
            action: action.map(|action| Action { delayed: action.delayed || is_delayed, ..action }),
            result: Some(outcome),
            started_sequence: open.sequence,
            started_at_ms: None,
        };
        let note = ReportNote { closes: Some(open.start), ..plain(id) };
        self.parts.runner.recorder.journal.record_report(note, Kind::ActionFinished(finished), at).await?;
        self.parts.open_calls.delete(open.start);
        Ok(())
    }

    /// The call's id follows from its start's report, so that a finish after a restart has the same.
    fn describe(&self, heard: &Heard<'_>, call: &Call, actor: Actor, start: Keyed) -> Open {
        let call_id = heard.asked.map_or(Id::from_bytes(self.keyed("call", &[&start])), |asked| asked.call);
        let waited =
            heard.occurred.is_delayed.then(|| self.parts.runner.clock.now().since(heard.occurred.at));
        Open {
            key: self.call_key(heard.report, call.key),
            start,
            reported: None,
            sequence: None,
            gateway_tool: call.gateway_tool.clone(),
            facts: ActionStarted {
                actor: Some(Actor { subagent: call.is_subagent, ..actor }),
                authority: Some(record::authority(call, heard.asked)),
                action: Some(record::action(call, call_id, waited, &self.parts.runner.digest_key)),
                checkpoint: None,
            },
        }
    }

    fn is_gateways_own(&self, tool: Option<&str>, began: Time) -> bool {
        let clock = &self.parts.runner.clock;
        let since = clock.uptime().saturating_sub(clock.now().since(began));
        tool.is_some_and(|tool| self.parts.runner.recent.of(&self.account).claim(tool, since))
    }

    fn call_key(&self, report: &Report, key: Id) -> Keyed {
        self.keyed("call-key", &[report.conversation.unwrap_or_default().as_bytes(), key.as_bytes()])
    }

    /// With the account in it, one user's report cannot pass for another's.
    pub(super) fn keyed(&self, purpose: &'static str, parts: &[&[u8]]) -> Keyed {
        self.parts
            .runner
            .digest_key
            .digest(purpose, &[&self.account.uid.to_be_bytes()[..], &parts.concat()].concat())
    }
}

fn plain(id: Keyed) -> ReportNote {
    ReportNote { id, opens: None, closes: None }
}

fn repeats(report: &Report, (id, at): (Id, Time)) -> bool {
    report.id == id && report.at.since(at).max(at.since(report.at)) <= REPEAT_WITHIN
}
