//! Most records are routine: reported reads that reached no host, bear no signal and matched no rule.

use crate::schema::{Assurance, Category, Decision, Effect, Event, event::Kind};

pub(crate) fn is_routine(event: &Event) -> bool {
    let (authority, action, result) = match &event.kind {
        Some(Kind::ActionStarted(started)) => (&started.authority, &started.action, None),
        Some(Kind::ActionFinished(finished)) => {
            (&finished.authority, &finished.action, finished.result.as_ref())
        }
        _ => return false,
    };
    let (Some(authority), Some(action)) = (authority, action) else { return false };
    let steps = action.steps.iter().map(|step| (step.effect(), &step.destination, &step.signals));
    let mut parts = steps.chain([(action.effect(), &action.destination, &action.signals)]);
    action.assurance() == Assurance::Reported
        && action.steps_dropped == 0
        && parts.all(|(effect, destination, signals)| {
            effect == Effect::Read && destination.is_none() && signals.is_empty()
        })
        && authority.rules.is_empty()
        && authority.decision() == Decision::NotAsked
        && result.is_none_or(|result| result.category() != Category::AuthorizationDenied)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{Action, ActionFinished, Authority, Outcome, Signal, Step};

    #[test]
    fn any_one_thing_of_note_makes_a_read_not_routine() {
        let changes: [fn(&mut Action, &mut Authority, &mut Outcome); 9] = [
            |_, _, _| {},
            |action, _, _| action.set_assurance(Assurance::Observed),
            |action, _, _| action.steps_dropped = 1,
            |action, _, _| action.steps[0].set_effect(Effect::Write),
            |action, _, _| action.steps[0].destination = Some("example.com".into()),
            |action, _, _| action.steps[0].push_signals(Signal::CredentialRead),
            |_, authority, _| authority.rules.push("secrets".into()),
            |_, authority, _| authority.set_decision(Decision::Blocked),
            |_, _, result| result.set_category(Category::AuthorizationDenied),
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let (effect, assurance) = (Effect::Read.into(), Assurance::Reported.into());
            let mut action = Action {
                effect,
                assurance,
                steps: vec![Step { effect, ..Step::default() }],
                ..Action::default()
            };
            let mut authority = Authority { decision: Decision::NotAsked.into(), ..Authority::default() };
            let mut result = Outcome::default();
            change(&mut action, &mut authority, &mut result);
            let (action, authority, result) = (Some(action), Some(authority), Some(result));
            let kind =
                Kind::ActionFinished(ActionFinished { action, authority, result, ..Default::default() });
            assert_eq!(is_routine(&Event { kind: Some(kind), ..Event::default() }), number == 0, "{number}");
        }
    }
}
