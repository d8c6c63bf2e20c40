//! The one evaluator, for hooks, `wrap`, contracts and the server's alerts and dry runs.

use std::cmp::Reverse;

use countersign_record::{
    Pattern,
    schema::{Action, Filters, Rule, Step},
};

/// All that is known of a call before it runs, with its texts in lower case.
pub struct Subject<'a> {
    steps: Vec<Step>,
    effect: i32,
    assurance: i32,
    name: String,
    credential: Option<String>,
    client: Option<&'a str>,
    permission_mode: Option<i32>,
    host_labels: &'a [String],
}

impl<'a> Subject<'a> {
    /// `action` may have more steps than a record holds.
    pub fn new(
        action: &Action,
        client: Option<&'a str>,
        permission_mode: Option<i32>,
        host_labels: &'a [String],
    ) -> Subject<'a> {
        let mut steps = action.searched_steps();
        for step in &mut steps {
            [&mut step.operation]
                .into_iter()
                .chain(&mut step.resource)
                .for_each(|text| text.make_ascii_lowercase());
        }
        Subject {
            steps,
            effect: action.effect,
            assurance: action.assurance,
            name: action.name.to_ascii_lowercase(),
            credential: action.credential.as_deref().map(str::to_ascii_lowercase),
            client,
            permission_mode,
            host_labels,
        }
    }

    pub fn matches(&self, rule: &Rule) -> bool {
        let Some(when) = rule.when.as_ref().filter(|when| self.meets(when)) else { return false };
        let unless = rule.unless.as_ref().filter(|unless| self.meets(unless));
        let asks_own_effect = asks_own_effect(when);
        self.steps.iter().any(|step| {
            step_meets(step, when)
                && (!asks_own_effect || step.effect == self.effect)
                && !unless.is_some_and(|unless| step_meets(step, unless))
        })
    }

    /// False if the rule matches this action under no client, mode or host.
    pub fn may_match(&self, rule: &Rule) -> bool {
        rule.when.as_ref().is_some_and(|when| {
            self.action_meets(when) && self.steps.iter().any(|step| step_meets(step, when))
        })
    }

    fn action_meets(&self, filters: &Filters) -> bool {
        any(&filters.name, |name| *name == self.name)
            && any(&filters.credential, |name| Some(name) == self.credential.as_ref())
            && any(&filters.assurance, |assurance| *assurance == self.assurance)
    }

    /// The filters that are about the call as a whole.
    fn meets(&self, filters: &Filters) -> bool {
        self.action_meets(filters)
            && any(&filters.client, |name| Some(name.as_str()) == self.client)
            && any(&filters.permission_mode, |mode| Some(*mode) == self.permission_mode)
            && any(&filters.host_label, |label| self.host_labels.contains(label))
    }
}

/// The strictest first, and otherwise as they were given.
pub fn matching<'r>(rules: &'r [Rule], subject: &Subject) -> Vec<&'r Rule> {
    let mut matched: Vec<_> = rules.iter().filter(|rule| subject.matches(rule)).collect();
    matched.sort_by_key(|rule| Reverse(rule.then));
    matched
}

/// As in a search, an effect with no other filter of steps is the action's own.
pub(crate) fn asks_own_effect(when: &Filters) -> bool {
    let names_steps =
        [&when.operation, &when.destination, &when.resource].iter().any(|list| !list.is_empty());
    !when.effect.is_empty() && !names_steps && when.signals.is_empty()
}

/// A value that is not known meets no filter, not even `*`.
fn step_meets(step: &Step, filters: &Filters) -> bool {
    let fits = |patterns, text: &str| {
        any(patterns, |pattern: &String| !text.is_empty() && Pattern::matches_in_lower_case(pattern, text))
    };
    filters.signals.iter().all(|signal| step.signals.contains(signal))
        && any(&filters.effect, |effect| *effect == step.effect)
        && fits(&filters.operation, &step.operation)
        && fits(&filters.destination, step.destination())
        && fits(&filters.resource, step.resource())
}

/// A filter that is not given holds.
fn any<T>(values: &[T], holds: impl Fn(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(holds)
}
