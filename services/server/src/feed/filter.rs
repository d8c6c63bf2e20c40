//! The filters of actions, applied to events as they are opened.

use countersign_api::EventView;
use countersign_record::{
    Id, StepFilter, Word,
    schema::{Action, Authority, Category, Event},
};
use countersign_store::search::{ActionFilter, ActorFilter, CodeFilter, ForensicFilter};

use super::view::Parts;
use crate::tenant::Tenant;

/// `action` and `session` each stand for the two kinds that begin with them.
pub(crate) const KINDS: [&str; 8] = [
    "action",
    "action_started",
    "action_finished",
    "session",
    "session_started",
    "session_ended",
    "authorization",
    "lifecycle",
];

/// An event that lacks what a filter asks about does not match it.
#[derive(Default)]
pub(crate) struct Filter {
    pub kind: Option<&'static str>,
    pub actions: ActionFilter,
}

fn is<T: PartialEq>(wanted: Option<T>, found: Option<T>) -> bool {
    wanted.is_none() || wanted == found
}

impl Filter {
    pub(super) fn takes(
        &self,
        tenant: &Tenant,
        host_labels: &[String],
        event: &EventView,
        record: &Event,
    ) -> bool {
        // Taken apart, so that a new filter cannot be forgotten here.
        let ActionFilter {
            actor: ActorFilter { since, until, host, account, person, program, session },
            steps,
            conversation: _,
            client,
            permission_mode,
            rule,
            host_label,
            credential,
            name,
            assurance,
            category,
            uncertain,
            call,
            request_id,
            // The feed's routes do not take it.
            alert: _,
        } = &self.actions;
        let (actor, action, result) = (&event.actor, event.action.as_ref(), event.summary.result.as_ref());
        let (parts, conversations) = (Parts::of(record), self.actions.conversation_ids(&tenant.keys.digest));
        let category = category.map(|it| if it == Category::Unspecified { "running" } else { it.word() });
        let is_host = |host: &String| match host.parse::<Id>() {
            Ok(id) => id == actor.host_id,
            Err(_) => host.to_lowercase() == actor.host.to_lowercase(),
        };
        self.kind.is_none_or(|kind| event.summary.kind.starts_with(kind))
            && since.is_none_or(|since| event.summary.occurred_at >= since)
            && until.is_none_or(|until| event.summary.occurred_at < until)
            && host.as_ref().is_none_or(is_host)
            && is(account.as_ref(), actor.local_account.as_ref())
            && is(person.as_deref().map(str::to_lowercase), actor.person.as_deref().map(str::to_lowercase))
            && is(
                program.as_deref().map(str::to_ascii_lowercase),
                actor.program.as_deref().map(str::to_ascii_lowercase),
            )
            && is(*session, actor.process_session)
            && (*steps == StepFilter::default() || parts.action.is_some_and(|action| steps.matches(action)))
            && conversations.is_none_or(|ids| actor.context.conversation.is_some_and(|id| ids.contains(&id)))
            && is(client.as_ref(), actor.context.client.as_ref())
            && is(*permission_mode, parts.authority.map(Authority::permission_mode))
            && rule
                .as_ref()
                .is_none_or(|rule| parts.authority.is_some_and(|authority| authority.rules.contains(rule)))
            && host_label.as_ref().is_none_or(|label| host_labels.contains(label))
            && is(
                credential.clone(),
                action.and_then(|it| it.credential_ref.as_deref()).map(str::to_ascii_lowercase),
            )
            && is(name.clone(), action.map(|it| it.name.to_ascii_lowercase()))
            && is(assurance.map(Word::word), action.map(|it| &*it.assurance))
            && is(*call, action.map(|it| it.call_id))
            && is(category, result.map(|it| &*it.category))
            && is(*uncertain, result.map(|it| it.uncertain))
            && is(request_id.as_ref(), result.and_then(|it| it.destination_request_id.as_ref()))
    }
}

pub(super) fn forensic_takes(tenant: &Tenant, filter: &ForensicFilter, event: &Event) -> bool {
    let ForensicFilter {
        code: CodeFilter { executable_digest, script_digest, signing_authority },
        approver,
        target,
    } = filter;
    let Parts { actor, authority, action } = Parts::of(event);
    let target = target.as_ref().map(|value| tenant.keys.digest.target(value).to_vec());
    is(executable_digest.map(Vec::from), actor.executable_digest)
        && is(script_digest.map(Vec::from), actor.script_digest)
        && is(signing_authority.as_ref(), actor.signing_authority.as_ref())
        && is(approver.as_ref(), authority.and_then(|it| it.approver.as_ref()))
        && target.is_none_or(|target| {
            action.into_iter().flat_map(Action::target_digests).any(|digest| *digest == target)
        })
}
