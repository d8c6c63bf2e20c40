//! The steps of an action, and the filters that one step must meet together.

use crate::{
    Signals,
    schema::{Action, Effect, Step},
};

/// Any text, in which `*` stands for any text. It matches either case of an ASCII letter.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepFilter {
    pub operation: Option<Pattern>,
    /// With no other filter here, it asks about the action's own effect.
    pub effect: Option<Effect>,
    pub destination: Option<Pattern>,
    pub resource: Option<Pattern>,
    /// A step must have them all.
    pub signals: Signals,
}

impl Action {
    /// An action that lists no steps is its own single step.
    pub fn listed_steps(&self) -> Vec<Step> {
        let own = || Step {
            operation: self.operation.clone(),
            effect: self.effect,
            destination: self.destination.clone(),
            resource: self.resource.clone(),
            signals: self.signals.clone(),
            target_digests: Vec::new(),
        };
        if self.steps.is_empty() { vec![own()] } else { self.steps.clone() }
    }

    /// The listed steps and, for each signal that only a dropped step had, a step with nothing but that signal. So a
    /// long line cannot hide a signal from a search.
    pub fn searched_steps(&self) -> Vec<Step> {
        let mut steps = self.listed_steps();
        let is_listed = |signal: &&i32| steps.iter().any(|step| step.signals.contains(signal));
        let others: Vec<_> = self.signals.iter().filter(|signal| !is_listed(signal)).collect();
        steps.extend(others.into_iter().map(|signal| Step { signals: vec![*signal], ..Step::default() }));
        steps
    }

    /// The keyed digests of all its targets, its main one first. Some may repeat.
    pub fn target_digests(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.target_digest.iter().chain(self.steps.iter().flat_map(|step| &step.target_digests))
    }
}

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        Pattern(text.to_ascii_lowercase())
    }

    /// The texts before, between and after its stars, in lower case. There is at least one.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('*')
    }

    pub fn matches(&self, text: &str) -> bool {
        Pattern::matches_in_lower_case(&self.0, &text.to_ascii_lowercase())
    }

    /// For a caller that has put both in lower case already.
    pub fn matches_in_lower_case(pattern: &str, text: &str) -> bool {
        let mut parts = pattern.split('*');
        let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let rest = parts.try_fold(rest, |rest, part| rest.split_once(part).map(|(_, after)| after));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

impl StepFilter {
    /// False if it asks nothing, or only about the action's own effect.
    pub fn asks_of_steps(&self) -> bool {
        *self != StepFilter { effect: self.effect, ..StepFilter::default() }
    }

    pub fn matches(&self, action: &Action) -> bool {
        match self.asks_of_steps() {
            true => action.searched_steps().iter().any(|step| self.matches_step(step)),
            false => self.effect.is_none_or(|effect| effect == action.effect()),
        }
    }

    fn matches_step(&self, step: &Step) -> bool {
        let meets = |pattern: &Option<Pattern>, text: &str| {
            pattern.as_ref().is_none_or(|pattern| !text.is_empty() && pattern.matches(text))
        };
        meets(&self.operation, &step.operation)
            && meets(&self.destination, step.destination())
            && meets(&self.resource, step.resource())
            && self.effect.is_none_or(|effect| effect == step.effect())
            && Signals::from_numbers(&step.signals).has_all(self.signals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_is_special() {
        for (pattern, text, expected) in [
            ("Acme/*", "acme/Shop", true),
            ("*prod*", "prod", true),
            ("a*b*b", "abb", true),
            ("a*b*b", "ab", false),
            ("a*a", "a", false),
            ("git.push", "git.pushed", false),
            ("git_push", "git.push", false),
        ] {
            assert_eq!(Pattern::new(pattern).matches(text), expected, "{pattern} {text}");
        }
    }
}
