//! The operational view of any event.

use countersign_api::{
    ActionId, AgentContext, AttemptView, AuthorizationView, Client, DamageView, EventActor,
    EventAuthorization, EventSummary, EventView, LifecycleFacts, ResultView, SessionFacts,
};
use countersign_record::{
    Id, Time, Word,
    schema::{Action, Actor, Authority, Change, Event, event::Kind},
    sentence,
};
use countersign_store::accounts::Span;

/// The host behind a chain.
pub(super) struct Writer {
    pub labels: Vec<String>,
    pub host: Id,
    pub name: String,
    pub spans: Vec<Span>,
}

/// The parts that several kinds of event share, wherever each kind keeps them.
#[derive(Default)]
pub(super) struct Parts<'a> {
    /// What the event does not say of its actor is empty or zero.
    pub actor: Actor,
    pub authority: Option<&'a Authority>,
    pub action: Option<&'a Action>,
}

impl Parts<'_> {
    pub fn of(event: &Event) -> Parts<'_> {
        let (actor, authority, action) = match &event.kind {
            Some(Kind::SessionStarted(it) | Kind::SessionEnded(it)) => {
                let code = it.executable.clone().unwrap_or_default();
                let actor = Actor {
                    session_id: it.id.clone(),
                    local_account: it.local_account.clone(),
                    program: it.program.clone(),
                    pid: it.pid,
                    parent_pid: it.parent_pid,
                    executable_digest: code.digest,
                    signing_authority: code.signing_authority,
                    script_digest: it.script.as_ref().and_then(|script| script.digest.clone()),
                    ..Actor::default()
                };
                (Some(actor), None, None)
            }
            Some(Kind::Authorization(it)) => {
                let program = it.program.clone().map(|it| Actor {
                    local_account: it.local_account,
                    program: it.program,
                    executable_digest: Some(it.executable_digest),
                    script_digest: it.script_digest,
                    ..Actor::default()
                });
                (it.actor.clone().or(program), it.authority.as_ref(), None)
            }
            Some(Kind::ActionStarted(it)) => (it.actor.clone(), it.authority.as_ref(), it.action.as_ref()),
            Some(Kind::ActionFinished(it)) => (it.actor.clone(), it.authority.as_ref(), it.action.as_ref()),
            Some(Kind::Lifecycle(it)) => {
                (Some(Actor { local_account: it.local_account().into(), ..Actor::default() }), None, None)
            }
            None => (None, None, None),
        };
        Parts { actor: actor.unwrap_or_default(), authority, action }
    }
}

pub(super) fn of(id: ActionId, received_at: Time, writer: &Writer, event: &Event) -> EventView {
    let Parts { actor, authority, action } = Parts::of(event);
    let said = |text: String| Some(text).filter(|text| !text.is_empty());
    let mut view = EventView {
        summary: EventSummary {
            id,
            kind: String::new(),
            occurred_at: Time::from_ms(event.occurred_at_ms),
            received_at,
            sentence: sentence::event(event, &writer.name),
            action_id: action.map(|_| id),
            result: None,
            session: None,
            lifecycle: None,
        },
        actor: EventActor {
            host: writer.name.clone(),
            host_id: writer.host,
            person: writer.spans.iter().find(|span| span.covers(event)).map(|span| span.person.clone()),
            context: AgentContext::of(&actor),
            local_account: said(actor.local_account),
            process_session: Id::from_slice(&actor.session_id),
            program: said(actor.program),
        },
        authorization: authority.map(|it| EventAuthorization {
            authority: AuthorizationView::of(it),
            actions: None,
            lapses_at: None,
        }),
        action: action.cloned().map(AttemptView::of),
    };
    if let Some(kind) = &event.kind {
        view.summary.kind = add(&mut view, kind).into();
    }
    view
}

/// Fills in what only this kind has, and gives its word.
fn add(view: &mut EventView, kind: &Kind) -> &'static str {
    let summary = &mut view.summary;
    match kind {
        Kind::SessionStarted(it) | Kind::SessionEnded(it) => {
            let client =
                it.client_name.clone().map(|name| Client { name, version: it.client_version.clone() });
            summary.session = Some(SessionFacts { transport: it.transport().word().into(), client });
            if matches!(kind, Kind::SessionStarted(_)) { "session_started" } else { "session_ended" }
        }
        Kind::Authorization(it) => {
            if let Some(authorization) = &mut view.authorization {
                authorization.actions = Some(it.scopes.iter().map(|scope| scope.action.clone()).collect());
                authorization.lapses_at = it.lapses_at_ms.map(Time::from_ms);
            }
            "authorization"
        }
        Kind::ActionStarted(_) => {
            summary.result = Some(ResultView::running());
            "action_started"
        }
        Kind::ActionFinished(it) => {
            let started = it.started_sequence.map_or(i64::MAX, u64::cast_signed);
            summary.action_id = Some(ActionId { sequence: started.min(summary.id.sequence), ..summary.id });
            summary.result = it.result.clone().map(ResultView::of);
            "action_finished"
        }
        Kind::Lifecycle(it) => {
            summary.lifecycle = Some(LifecycleFacts {
                change: it.change().word().into(),
                subject: it.subject.clone(),
                destination: it.destination.clone(),
                own_account: (it.change() == Change::Started).then_some(it.own_account),
                missed_reports: it.missed_reports,
                damage: it.damage.map(|damage| DamageView {
                    first_sequence: damage.first_sequence,
                    last_sequence: damage.last_sequence,
                    lost: damage.lost,
                }),
                cause: it.agent.as_ref().and_then(|agent| agent.cause.map(|_| agent.cause().word().into())),
                servers: it.agent.as_ref().map(|agent| agent.servers.iter().map(Into::into).collect()),
                version: it.agent.as_ref().map_or(&it.version, |agent| &agent.version).clone(),
            });
            "lifecycle"
        }
    }
}
