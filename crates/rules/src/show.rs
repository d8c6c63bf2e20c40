//! Rules for people and for the API.

use countersign_record::{
    Word,
    schema::{Consequence, Filters, Rule},
};
use serde_json::{Map, Value, json};

use crate::KEYS;

/// How one version differs from another, by the rules' names.
#[derive(Debug, Default, PartialEq)]
pub struct Changes<'a> {
    pub added: Vec<&'a Rule>,
    /// Each as it was, and as it is.
    pub changed: Vec<(&'a Rule, &'a Rule)>,
    pub removed: Vec<&'a Rule>,
}

impl<'a> Changes<'a> {
    pub fn between(before: &'a [Rule], after: &'a [Rule]) -> Changes<'a> {
        let namesake = |rules: &'a [Rule], rule: &Rule| rules.iter().find(|other| other.name == rule.name);
        Changes {
            added: after.iter().filter(|rule| namesake(before, rule).is_none()).collect(),
            changed: after
                .iter()
                .filter_map(|new| Some((namesake(before, new).filter(|old| *old != new)?, new)))
                .collect(),
            removed: before.iter().filter(|rule| namesake(after, rule).is_none()).collect(),
        }
    }
}

/// In the form that [`read`](crate::read) takes.
pub fn to_json(rule: &Rule) -> Map<String, Value> {
    let table = |filters: &Option<Filters>| {
        filters.as_ref().map(|filters| {
            given(filters).map(|(key, values)| (key.into(), json!(values))).collect::<Map<_, _>>()
        })
    };
    let fields = [
        ("name", json!(rule.name)),
        ("when", json!(table(&rule.when))),
        ("unless", json!(table(&rule.unless))),
        ("then", json!(rule.then().word())),
        ("why", json!(rule.why)),
        ("severity", json!(rule.severity().word())),
        ("quiet", json!(rule.quiet.then_some(true))),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)).collect()
}

/// Such as "Deny a call when its operation is git.push and it has the signal forced."
pub fn sentence(rule: &Rule) -> String {
    let verb = match rule.then() {
        Consequence::Deny => "Deny a call",
        Consequence::SecondPerson => "Have a second person decide a call",
        Consequence::Ask => "Ask the user about a call",
        _ if rule.quiet => "Mark a call",
        _ => "Alert on a call",
    };
    let clause = |word: &str, filters: &Option<Filters>| {
        let conditions = filters.as_ref().map(|filters| given(filters).map(condition).collect::<Vec<_>>());
        conditions.map(|conditions| format!("{word} {}", conditions.join(" and "))).unwrap_or_default()
    };
    format!("{verb}{}{}.", clause(" when", &rule.when), clause(", unless", &rule.unless))
}

fn condition((key, values): (&str, Vec<&str>)) -> String {
    match (key, values.len()) {
        ("signals", 1) => format!("it has the signal {}", values.concat()),
        ("signals", _) => format!("it has the signals {}", values.join(" and ")),
        ("host_label", _) => format!("its host has the label {}", values.join(" or ")),
        _ => format!("its {} is {}", key.replace('_', " "), values.join(" or ")),
    }
}

/// Each key that has values, with their words.
pub(crate) fn given(filters: &Filters) -> impl Iterator<Item = (&'static str, Vec<&str>)> {
    fn texts(list: &[String]) -> Vec<&str> {
        list.iter().map(String::as_str).collect()
    }
    let values = [
        texts(&filters.operation),
        filters.effect().map(Word::word).collect(),
        texts(&filters.destination),
        texts(&filters.resource),
        filters.signals().map(Word::word).collect(),
        texts(&filters.name),
        texts(&filters.credential),
        filters.assurance().map(Word::word).collect(),
        texts(&filters.client),
        filters.permission_mode().map(Word::word).collect(),
        texts(&filters.host_label),
    ];
    KEYS.into_iter().zip(values).filter(|(_, values)| !values.is_empty())
}
