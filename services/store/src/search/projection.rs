//! Derives search rows from events. Ingestion and the index audit both come through here.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

use countersign_record::{
    Checked, Id,
    schema::{Action, Actor, Authority, Change, Event, Outcome, Session, Step, event::Kind},
};
use prost::Message;

use crate::RowKeys;

/// Rises when the same record would give another row.
pub(super) const VERSION: i16 = 1;
/// The width of `attempts.slot`.
pub(super) const SLOT_MS: i64 = 600_000;

/// What one batch changes in the search tables.
#[derive(Default)]
pub struct BatchRows {
    host: Id,
    /// The chain's number.
    chain: i64,
    pub(super) actors: BTreeMap<i64, ActorRow>,
    pub(super) action_kinds: BTreeMap<i64, KindRow>,
    pub(super) attempts: Vec<AttemptRow>,
    /// Finished attempts whose starts came in an earlier batch.
    pub(super) superseded: Vec<Start>,
    pub(super) other_targets: Vec<(Origin, i64)>,
    pub(super) missed_reports: Vec<MissedRow>,
    pub(super) inventory: Vec<(Origin, Id, countersign_record::schema::Lifecycle)>,
    pub(super) sessions: Vec<(Origin, i64, Session)>,
    pub(super) decisions: Vec<DecisionRow>,
    pub(super) ended_sessions: Vec<(Origin, Id)>,
    /// Gateways that started or stopped, which ends all that they had open.
    pub(super) restarts: Vec<Origin>,
}

/// The record that a row derives from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub chain: i64,
    pub sequence: i64,
    pub occurred_ms: i64,
}

pub(super) struct ActorRow {
    pub host: Id,
    pub account: String,
    pub program: String,
    pub executable_key: Option<i64>,
    pub script_key: Option<i64>,
    pub signer_key: Option<i64>,
    pub client: Option<String>,
    pub subagent: bool,
    pub permission_mode: Option<i32>,
}

pub(super) struct KindRow {
    /// With all that differs between attempts cleared.
    pub action: Action,
    pub rules: Vec<String>,
}

pub(super) struct MissedRow {
    pub origin: Origin,
    pub since_ms: i64,
    pub actor: i64,
    pub count: u32,
}

pub(super) struct DecisionRow {
    pub origin: Origin,
    pub actor: i64,
    pub session: Id,
    pub authority: Authority,
    pub actions: String,
}

/// What a finish must repeat of its start, so that it cannot hide some other attempt's row.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Start {
    pub chain: i64,
    pub sequence: i64,
    pub call: Id,
    pub shape: i64,
    pub actor: i64,
}

pub(super) struct AttemptRow {
    pub origin: Origin,
    pub start: Start,
    pub session: Id,
    pub conversation: Option<Id>,
    pub is_delayed: bool,
    pub delayed_seconds: u32,
    pub rules_version: Option<u32>,
    pub attempt: i16,
    pub mode: i16,
    pub decision: i16,
    pub effect: i16,
    pub category: i16,
    pub uncertain: bool,
    pub approver_key: Option<i64>,
    pub target_key: Option<i64>,
    pub request_id: Option<String>,
    pub ssh_host_key: Option<String>,
    pub result: Option<Vec<u8>>,
}

/// Eight bytes of a keyed digest: nobody without the key can aim at a collision.
pub(super) fn key(keys: RowKeys, purpose: &'static str, value: &[u8]) -> i64 {
    let digest = keys.search.digest(purpose, value);
    i64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

fn id(checked: &[u8]) -> Id {
    Id::from_slice(checked).unwrap_or_default()
}

impl BatchRows {
    pub fn new(host: Id, chain: i64) -> BatchRows {
        BatchRows { host, chain, ..BatchRows::default() }
    }

    /// For the first batch of a fork, whose chain had no number when the batch was opened.
    pub fn move_to(&mut self, chain: i64) {
        let origins = (self.attempts.iter_mut().map(|it| &mut it.origin))
            .chain(self.sessions.iter_mut().map(|(origin, ..)| origin))
            .chain(self.decisions.iter_mut().map(|it| &mut it.origin))
            .chain(self.ended_sessions.iter_mut().map(|(origin, _)| origin))
            .chain(self.other_targets.iter_mut().map(|(origin, _)| origin))
            .chain(self.missed_reports.iter_mut().map(|row| &mut row.origin))
            .chain(self.inventory.iter_mut().map(|(origin, ..)| origin))
            .chain(&mut self.restarts);
        origins.for_each(|origin| origin.chain = chain);
        self.superseded.iter_mut().for_each(|start| start.chain = chain);
    }

    /// Events come in order.
    pub fn add(&mut self, keys: RowKeys, sequence: u64, event: Checked<Event>) {
        let Event { occurred_at_ms: occurred_ms, kind } = event.into_inner();
        let origin = Origin { chain: self.chain, sequence: sequence.cast_signed(), occurred_ms };
        match kind {
            Some(Kind::SessionStarted(session)) => {
                let actor = self.actor(keys, actor_of(&session), None);
                self.sessions.push((origin, actor, session));
            }
            Some(Kind::SessionEnded(session)) => self.ended_sessions.push((origin, id(&session.id))),
            Some(Kind::ActionStarted(it)) => {
                if let (Some(actor), Some(authority), Some(action)) = (it.actor, it.authority, it.action) {
                    self.add_other_targets(keys, origin, &action);
                    let row = self.attempt(keys, origin, actor, authority, action);
                    self.attempts.push(row);
                }
            }
            Some(Kind::ActionFinished(it)) => {
                if let (Some(actor), Some(authority), Some(action), Some(result)) =
                    (it.actor, it.authority, it.action, it.result)
                {
                    // It keeps its start's place in every list, so that paging meets it once.
                    let origin = Origin { occurred_ms: it.started_at_ms.unwrap_or(occurred_ms), ..origin };
                    if it.started_sequence.is_none() {
                        self.add_other_targets(keys, origin, &action);
                    }
                    let row = self.attempt(keys, origin, actor, authority, action);
                    self.finish(row, it.started_sequence, result);
                }
            }
            Some(Kind::Lifecycle(it)) if matches!(it.change(), Change::Started | Change::Stopped) => {
                self.restarts.push(origin)
            }
            Some(Kind::Authorization(it)) => {
                if let (Some(actor), Some(authority)) = (it.actor, it.authority) {
                    let actions = it.scopes.iter().map(|it| it.action.as_str()).collect::<Vec<_>>().join(" ");
                    let (session, actor) = (id(&actor.session_id), self.actor(keys, actor, None));
                    self.decisions.push(DecisionRow { origin, actor, session, authority, actions });
                }
            }
            Some(Kind::Lifecycle(event)) if event.change() == Change::InventoryBegun => {
                self.inventory.push((
                    origin,
                    self.host,
                    countersign_record::schema::Lifecycle { version: event.version, ..Default::default() },
                ));
            }
            Some(Kind::Lifecycle(event)) if event.change() == Change::AgentFound => {
                let is_whole =
                    event.local_account.is_some() && event.subject.is_some() && event.agent.is_some();
                self.inventory.extend(is_whole.then_some((origin, self.host, event)));
            }
            Some(Kind::Lifecycle(event)) => {
                // Release 0.1.0 gave no period, and made no row.
                if let Some((since_ms, count)) = event.missed_since_at_ms.zip(event.missed_reports) {
                    let (local_account, program) = (event.local_account().into(), event.subject().into());
                    let actor = self.actor(keys, Actor { local_account, program, ..Actor::default() }, None);
                    self.missed_reports.push(MissedRow { origin, since_ms, actor, count });
                }
            }
            None => {}
        }
    }

    fn add_other_targets(&mut self, keys: RowKeys, origin: Origin, action: &Action) {
        let others = action.target_digests().filter(|digest| Some(*digest) != action.target_digest.as_ref());
        let others: BTreeSet<_> = others.map(|digest| key(keys, "target", digest)).collect();
        self.other_targets.extend(others.into_iter().map(|key| (origin, key)));
    }

    fn finish(&mut self, mut row: AttemptRow, started: Option<u64>, mut result: Outcome) {
        let attempts = &mut self.attempts;
        if let Some(started) = started.map(u64::cast_signed).filter(|started| *started < row.origin.sequence)
        {
            row.start.sequence = started;
            match attempts.binary_search_by_key(&started, |it| it.origin.sequence) {
                Ok(at) if attempts[at].result.is_none() && attempts[at].start == row.start => {
                    _ = attempts.remove(at)
                }
                _ => self.superseded.push(row.start),
            }
        }
        row.category = take(&mut result.category) as i16;
        row.uncertain = take(&mut result.uncertain);
        row.request_id = result.destination_request_id.take();
        row.result = Some(result.encode_to_vec());
        attempts.push(row);
    }

    fn attempt(
        &mut self,
        keys: RowKeys,
        origin: Origin,
        actor: Actor,
        authority: Authority,
        mut action: Action,
    ) -> AttemptRow {
        let (Origin { chain, sequence, .. }, call) = (origin, id(&action.call_id));
        AttemptRow {
            origin,
            session: id(&actor.session_id),
            conversation: actor.conversation.as_deref().map(id),
            is_delayed: action.delayed,
            delayed_seconds: action.delayed_seconds,
            rules_version: authority.rules_version,
            attempt: action.attempt as i16,
            mode: authority.mode as i16,
            decision: authority.decision as i16,
            effect: action.effect as i16,
            category: 0,
            uncertain: false,
            approver_key: authority.approver.map(|it| key(keys, "approver", it.as_bytes())),
            target_key: action.target_digest.as_ref().map(|it| key(keys, "target", it)),
            request_id: None,
            ssh_host_key: action.ssh_host_key.take(),
            result: None,
            start: Start {
                chain,
                sequence,
                call,
                shape: self.shape(keys, action, authority.rules),
                actor: self.actor(keys, actor, authority.permission_mode),
            },
        }
    }

    /// A dictionary entry's id is a digest of its content, so replicas agree on it without asking.
    fn actor(&mut self, keys: RowKeys, actor: Actor, permission_mode: Option<i32>) -> i64 {
        let host = self.host;
        let lasting =
            Actor { session_id: host.to_vec(), pid: 0, parent_pid: None, conversation: None, ..actor };
        let mode = Authority { permission_mode, ..Authority::default() };
        let id = key(keys, "actor", &[lasting.encode_to_vec(), mode.encode_to_vec()].concat());
        self.actors.entry(id).or_insert_with(|| ActorRow {
            host,
            account: lasting.local_account,
            program: lasting.program,
            client: lasting.client,
            subagent: lasting.subagent,
            permission_mode,
            executable_key: lasting.executable_digest.map(|it| key(keys, "executable", &it)),
            script_key: lasting.script_digest.map(|it| key(keys, "script", &it)),
            signer_key: lasting.signing_authority.map(|it| key(keys, "signer", it.as_bytes())),
        });
        id
    }

    fn shape(&mut self, keys: RowKeys, action: Action, rules: Vec<String>) -> i64 {
        // Each field is named, so that a new one cannot slip into the entry's id unnoticed.
        let shape = Action {
            name: action.name,
            summary: action.summary,
            effect: action.effect,
            assurance: action.assurance,
            channel: action.channel,
            destination: action.destination,
            port: action.port,
            operation: action.operation,
            credential: action.credential,
            remote_account: action.remote_account,
            accepted_fields: action.accepted_fields,
            max_attempts: action.max_attempts,
            resource: action.resource,
            signals: action.signals,
            steps: action.steps.into_iter().map(|step| Step { target_digests: Vec::new(), ..step }).collect(),
            steps_dropped: action.steps_dropped,
            route: action.route,
            ..Action::default()
        };
        // No encoded field begins with a zero, and a kind that matched no rule keeps the id that 0.1.0 gave it.
        let names = rules.iter().flat_map(|name| [0].into_iter().chain(name.bytes()));
        let id = key(keys, "shape", &Vec::from_iter(shape.encode_to_vec().into_iter().chain(names)));
        self.action_kinds.entry(id).or_insert(KindRow { action: shape, rules });
        id
    }
}

fn actor_of(session: &Session) -> Actor {
    let executable = session.executable.clone().unwrap_or_default();
    Actor {
        local_account: session.local_account.clone(),
        program: session.program.clone(),
        executable_digest: executable.digest,
        signing_authority: executable.signing_authority,
        script_digest: session.script.as_ref().and_then(|script| script.digest.clone()),
        ..Actor::default()
    }
}
