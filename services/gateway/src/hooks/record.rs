//! What the record says of a reported call.

use std::time::Duration;

use countersign_classify::{self as classify, Step};
use countersign_ipc::{
    hook::{Call, CallResult, Decided, Ending},
    restrictions::{Demand, Judgement, Stop},
};
use countersign_proof::DigestKey;
use countersign_record::{
    Id,
    grammar::{HOST_NAME, NAME, RESOURCE},
    limits,
    schema::{self, Action, Assurance, Authority, Category, Cause, Channel, Decision, Mode, Outcome},
};

use crate::call::Asked;

const MAX_NUMBER: u32 = i32::MAX.cast_unsigned();

/// Any process can write to the socket or the spool, so the hook's cutting is done again.
pub(super) fn action(call: &Call, call_id: Id, delay: Option<Duration>, key: &DigestKey) -> Action {
    let told = &call.action;
    let kept = classify::action(told.steps.iter().map(within_grammar).collect());
    let gravest = kept.gravest();
    let digests =
        |step: &Step| step.targets.iter().map(|target| key.target(target).to_vec()).collect::<Vec<_>>();
    let step = |step: &Step| schema::Step {
        operation: step.operation.clone(),
        effect: step.effect.into(),
        destination: step.destination.clone(),
        resource: step.resource.clone(),
        signals: step.signals.to_numbers(),
        target_digests: digests(step),
    };
    Action {
        call_id: call_id.to_vec(),
        attempt: 1,
        max_attempts: 1,
        name: if NAME.accepts(&call.tool) { call.tool.clone() } else { "unknown_tool".into() },
        summary: classify::summary(&gravest).into(),
        effect: gravest.effect.into(),
        assurance: Assurance::Reported.into(),
        channel: Channel::Agent.into(),
        target_digest: digests(&gravest).into_iter().next(),
        operation: gravest.operation,
        destination: gravest.destination,
        resource: gravest.resource,
        signals: (kept.signals | told.signals).to_numbers(),
        steps: kept.steps.iter().map(step).collect(),
        steps_dropped: kept.steps_dropped.saturating_add(told.steps_dropped).min(MAX_NUMBER),
        delayed: delay.is_some(),
        delayed_seconds: delay.unwrap_or_default().as_secs().min(MAX_NUMBER.into()) as u32,
        ..Action::default()
    }
}

/// A class that this gateway does not know may come from a newer hook. The step's other facts still count.
fn within_grammar(told: &Step) -> Step {
    let mut step = told.clone();
    if !classify::is_class(&step.operation) {
        let opaque = Step::opaque();
        step =
            Step { effect: step.effect.max(opaque.effect), signals: step.signals | opaque.signals, ..step };
        step.operation = opaque.operation;
    }
    step.destination.take_if(|host| !HOST_NAME.accepts(host));
    step.resource.take_if(|resource| !RESOURCE.accepts(resource));
    step
}

/// The gateway vouches for what a person decided through it. The rest is the hook's word.
pub(super) fn authority(call: &Call, asked: Option<&Asked>) -> Authority {
    let Judgement { rules_version, rules, demand } = &call.judgement;
    let (mode, decision) = match demand {
        None => (Mode::None, Decision::NotAsked),
        Some(Demand::Stop(Stop::Rule(_))) => (Mode::None, Decision::Denied),
        Some(Demand::Stop(_)) => (Mode::None, Decision::Blocked),
        Some(_) if call.is_left_to_client => (Mode::Call, Decision::LeftToClient),
        Some(_) => (Mode::Call, Decision::Pending),
    };
    let told = || Authority {
        mode: mode.into(),
        decision: decision.into(),
        rules_version: rules_version.filter(|version| *version <= MAX_NUMBER),
        rules: rules.iter().filter(|name| NAME.accepts(name)).take(limits::MATCHED_RULES).cloned().collect(),
        ..Authority::default()
    };
    Authority {
        permission_mode: call.permission_mode.map(Into::into),
        ..asked.map_or_else(told, |asked| asked.authority.clone())
    }
}

/// `measured` is the time between the two reports, for a client that gives no duration.
pub(super) fn outcome(result: CallResult, measured: Duration) -> Outcome {
    let (category, uncertain) = match result.ending {
        Ending::Returned => (Category::Completed, false),
        Ending::Failed => (Category::Failed, false),
        Ending::Denied => (Category::AuthorizationDenied, false),
        Ending::InBackground => (Category::InBackground, true),
        Ending::TimedOut => (Category::DestinationTimeout, true),
        Ending::Untold => (Category::Interrupted, true),
    };
    let has_run = !matches!(result.ending, Ending::Denied | Ending::Untold);
    let measured = has_run.then(|| measured.as_millis().try_into().unwrap_or(MAX_NUMBER));
    Outcome {
        category: category.into(),
        uncertain,
        transport_completed: has_run && !uncertain,
        exit_code: result.exit_code.filter(|code| *code <= MAX_NUMBER),
        duration_ms: result.duration_ms.or(measured).unwrap_or(0).min(MAX_NUMBER),
        ..Outcome::default()
    }
}

/// The result of a call whose hook told the client not to run it.
pub(super) fn refusal(call: &Call, asked: Option<&Asked>) -> Option<Outcome> {
    let cause = match (asked, &call.judgement.demand) {
        (Some(Asked { decided: Decided::Approved, .. }), _) | (None, None) => return None,
        (Some(asked), _) => asked.cause,
        (None, Some(Demand::Stop(stop))) => matches!(stop, Stop::Rule(_)).then_some(Cause::Rule),
        (None, Some(_)) if call.is_left_to_client => return None,
        (None, Some(_)) => Some(Cause::NoApprover),
    };
    Some(Outcome {
        category: Category::AuthorizationDenied.into(),
        cause: cause.map(Into::into),
        ..Outcome::default()
    })
}
