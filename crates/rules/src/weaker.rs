//! Whether one set of rules may miss what another catches.

use countersign_record::schema::{Consequence, Filters, Rule};

use crate::{evaluate::asks_own_effect, show::given};

/// True unless each earlier rule that had any consequence is plainly covered by a later one, whatever its name.
pub fn is_weaker(before: &[Rule], after: &[Rule]) -> bool {
    let only_marks = |rule: &Rule| rule.quiet && rule.then() == Consequence::Alert;
    before.iter().any(|old| !only_marks(old) && !after.iter().any(|new| covers(new, old)))
}

fn covers(new: &Rule, old: &Rule) -> bool {
    let Some((wide, narrow)) = new.when.as_ref().zip(old.when.as_ref()) else { return false };
    new.then >= old.then
        && (old.quiet || !new.quiet && new.severity >= old.severity)
        && includes(wide, narrow)
        && (!asks_own_effect(wide) || asks_own_effect(narrow))
        && new.unless.as_ref().is_none_or(|new| old.unless.as_ref().is_some_and(|old| includes(old, new)))
}

/// Whatever meets `narrow` meets `wide` too. Patterns are compared as texts.
fn includes(wide: &Filters, narrow: &Filters) -> bool {
    given(wide).all(|(key, values)| {
        given(narrow).find(|(other, _)| *other == key).is_some_and(|(_, others)| match key {
            "signals" => values.iter().all(|signal| others.contains(signal)),
            _ => others.iter().all(|value| values.contains(value)),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_may_miss_something_is_weaker() {
        const OLD: &str = "name = 'a'\nthen = 'ask'\nwhen = { operation = 'git.push', signals = 'forced' }";
        let rules = |text: &str| crate::file::parse(&format!("[[rule]]\n{text}"), &[]).unwrap();
        for (from, to, expected) in [
            ("'a'", "'b'", false),
            ("'ask'", "'deny'", false),
            ("'git.push'", "['git.push', 'gh']", false),
            (", signals = 'forced'", "", false),
            ("'ask'", "'alert'", true),
            ("'git.push'", "'gh'", true),
            ("'forced'", "['forced', 'default_branch']", true),
            ("'forced'", "'forced', resource = 'acme/*'", true),
            ("'ask'", "'ask'\nunless = { resource = 'acme/*' }", true),
            ("'ask'", "'ask'\nquiet = true", true),
            ("'ask'", "'ask'\nseverity = 'low'", true),
        ] {
            assert_eq!(is_weaker(&rules(OLD), &rules(&OLD.replace(from, to))), expected, "{to}");
        }
        assert!(is_weaker(&rules(OLD), &[]));
        assert!(!is_weaker(&rules(&OLD.replace("'ask'", "'alert'\nquiet = true")), &[]));
    }
}
