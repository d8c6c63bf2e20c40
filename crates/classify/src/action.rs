//! A call's steps, cut to what one record holds.

use std::cmp::Reverse;

use countersign_record::{Signals, limits};
use serde::{Deserialize, Serialize};

use crate::{Step, gravity};

/// No file, branch or package has a longer name.
const MAX_TARGET_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// In the call's order.
    pub steps: Vec<Step>,
    /// Those of all steps, the dropped ones too.
    pub signals: Signals,
    #[serde(default)]
    pub steps_dropped: u32,
    /// Those steps, with no targets. They are for rules, and no report holds them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<Step>,
}

/// Keeps the gravest steps, and at least one.
pub fn action(mut steps: Vec<Step>) -> Action {
    if steps.is_empty() {
        steps.push(Step::opaque());
    }
    let signals = steps.iter().fold(Signals::NONE, |all, step| all | step.signals);
    let steps_dropped = steps.len().saturating_sub(limits::STEPS).try_into().unwrap_or(u32::MAX);
    let mut placed: Vec<_> = steps.into_iter().enumerate().collect();
    placed.sort_by_cached_key(|(_, step)| Reverse(gravity(step)));
    let dropped = placed
        .drain(placed.len().min(limits::STEPS)..)
        .map(|(_, step)| Step { targets: Vec::new(), ..step })
        .collect();
    placed.sort_by_key(|(place, _)| *place);
    let mut steps: Vec<_> = placed.into_iter().map(|(_, step)| step).collect();
    for step in &mut steps {
        step.targets.retain(|target| target.len() <= MAX_TARGET_BYTES);
        step.targets.truncate(limits::TARGETS_OF_STEP);
    }
    Action { steps, signals, steps_dropped, dropped }
}

impl Action {
    /// The step whose class, effect, destination and resource are the action's own.
    pub fn gravest(&self) -> Step {
        let gravest = self.steps.iter().min_by_key(|step| Reverse(gravity(step)));
        gravest.cloned().unwrap_or_else(Step::opaque)
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::schema::{Effect, Signal};

    use super::*;

    #[test]
    fn a_long_call_keeps_its_gravest_steps_in_order_and_all_its_signals() {
        let step = |number: usize, effect| Step {
            effect,
            destination: Some(format!("h{number}")),
            signals: Signals::NONE,
            ..Step::opaque()
        };
        let mut steps: Vec<_> = (0..20).map(|number| step(number, Effect::Write)).collect();
        steps[0] = Step { signals: Signals::of(&[Signal::CredentialRead]), ..step(0, Effect::Read) };
        steps[19] = step(19, Effect::Destructive);
        let action = action(steps.clone());
        assert_eq!(action.steps, [&steps[1..16], &steps[19..]].concat());
        assert_eq!((action.steps_dropped, action.gravest()), (4, steps[19].clone()));
        assert!(action.signals.has(Signal::CredentialRead));
    }
}
