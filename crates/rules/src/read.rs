//! Reads rules as people type them, and says what is wrong without repeating it.

use std::collections::HashSet;

use countersign_record::{
    Pattern, Word,
    grammar::{Grammar, LABEL, NAME, OPERATION, REASON},
    limits,
    schema::{Assurance, Consequence, Effect, Filters, PermissionMode, Rule, Severity, Signal},
};
use prost::Message;
use serde_json::Value;

/// Of all rules together, once encoded. They travel to a gateway in one message.
pub const MAX_BYTES: usize = 512 * 1024;
pub const MAX_RULE_BYTES: usize = 16 * 1024;
/// The keys of `when` and `unless`.
pub const KEYS: [&str; 11] = [
    "operation",
    "effect",
    "destination",
    "resource",
    "signals",
    "name",
    "credential",
    "assurance",
    "client",
    "permission_mode",
    "host_label",
];
const RULE_KEYS: [&str; 7] = ["name", "when", "unless", "then", "why", "severity", "quiet"];
const MAX_MISTAKES: usize = 20;
/// A longer word is near to none of ours.
const MAX_COMPARED_CHARS: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Mistake {
    /// The rule's place in the list, from 0.
    pub rule: usize,
    /// The keys that lead from the rule to what is wrong, as they were typed.
    pub keys: Vec<String>,
    pub cause: String,
}

type Wrong = (Vec<String>, String);

/// `clients` are the names of the agent clients that exist.
pub fn read(given: &[Value], clients: &[&str]) -> Result<Vec<Rule>, Vec<Mistake>> {
    let (mut rules, mut mistakes, mut names, mut bytes) = (Vec::new(), Vec::new(), HashSet::new(), 0);
    for (place, value) in given.iter().enumerate() {
        let mut note = |(keys, cause)| mistakes.push(Mistake { rule: place, keys, cause });
        match rule(value, clients) {
            Ok(rule) if !names.insert(rule.name.clone()) => {
                note((vec!["name".into()], "an earlier rule has this name".into()))
            }
            Ok(rule) => {
                bytes += rule.encoded_len();
                rules.push(rule);
            }
            Err(wrong) => note(wrong),
        }
        if place == limits::RULES || bytes > MAX_BYTES {
            note((Vec::new(), "there may be 1,000 rules at most, with 512 KiB of text".into()));
            break;
        }
        if mistakes.len() >= MAX_MISTAKES {
            break;
        }
    }
    if mistakes.is_empty() { Ok(rules) } else { Err(mistakes) }
}

fn rule(value: &Value, clients: &[&str]) -> Result<Rule, Wrong> {
    let mut rule = Rule { severity: Severity::Medium.into(), ..Rule::default() };
    each_key(value, &[&RULE_KEYS[..], &["sentence"]].concat(), |key, value| {
        let whole = |cause| (Vec::new(), cause);
        match key {
            "name" => rule.name = text(value, NAME).map_err(whole)?.to_ascii_lowercase(),
            "when" => rule.when = Some(filters(value, clients)?),
            "unless" => rule.unless = Some(filters(value, clients)?),
            "then" => rule.then = word::<Consequence>(value, "consequence").map_err(whole)?,
            "severity" => rule.severity = word::<Severity>(value, "severity").map_err(whole)?,
            "why" => rule.why = Some(sentence(value).map_err(whole)?),
            "quiet" => rule.quiet = flag(value).map_err(whole)?,
            // The API adds it to each rule that it shows, and takes such a rule back.
            _ => {}
        }
        Ok(())
    })?;
    let lacks = [("name", rule.name.is_empty()), ("when", rule.when.is_none()), ("then", rule.then == 0)];
    if let Some((key, _)) = lacks.into_iter().find(|(_, is_lacking)| *is_lacking) {
        return Err((Vec::new(), format!("a rule needs `{key}`")));
    }
    if rule.then() == Consequence::SecondPerson && !rule.when.as_ref().is_some_and(is_narrow) {
        let cause = "`second_person` shows commands to others, so `when` must name a signal, or operations that begin with a word";
        return Err((vec!["when".into()], cause.into()));
    }
    if rule.encoded_len() > MAX_RULE_BYTES {
        return Err((Vec::new(), "a rule may have 16 KiB of text at most; split it".into()));
    }
    Ok(rule)
}

fn is_narrow(when: &Filters) -> bool {
    let begins_with_word = |pattern: &String| pattern.split('*').next().is_some_and(|start| start.len() > 1);
    !when.signals.is_empty() || !when.operation.is_empty() && when.operation.iter().all(begins_with_word)
}

fn filters(value: &Value, clients: &[&str]) -> Result<Filters, Wrong> {
    let mut filters = Filters::default();
    each_key(value, &KEYS, |key, value| {
        set_filter(&mut filters, key, value, clients).map_err(|cause| (Vec::new(), cause))
    })?;
    if filters == Filters::default() {
        return Err((Vec::new(), "it is empty, and so would match every call; give it a filter".into()));
    }
    // A contract's operation is a route, or any command of its author's.
    let is_of_contracts =
        !filters.credential.is_empty() || filters.assurance == [i32::from(Assurance::Enforced)];
    let is_class = |pattern: &String| {
        countersign_classify::classes().any(|class| Pattern::matches_in_lower_case(pattern, class))
    };
    match filters
        .operation
        .iter()
        .find(|pattern| !is_of_contracts && !pattern.contains([' ', '/']) && !is_class(pattern))
    {
        Some(pattern) => {
            Err((vec!["operation".into()], unknown("class", pattern, countersign_classify::classes())))
        }
        None => Ok(filters),
    }
}

fn set_filter(filters: &mut Filters, key: &str, value: &Value, clients: &[&str]) -> Result<(), String> {
    let values = match value {
        Value::Array(values) => values.clone(),
        // As a search takes them.
        Value::String(words) if key == "signals" => words.split(',').map(Into::into).collect(),
        one => vec![one.clone()],
    };
    if !(1..=limits::VALUES_OF_FILTER).contains(&values.len()) {
        return Err("a list must have 1 to 200 values".into());
    }
    let texts = |grammar| {
        values
            .iter()
            .map(|value| Ok(text(value, grammar)?.to_ascii_lowercase()))
            .collect::<Result<Vec<_>, String>>()
    };
    match key {
        "operation" => filters.operation = texts(OPERATION)?,
        "destination" => filters.destination = texts(LABEL)?,
        "resource" => filters.resource = texts(LABEL)?,
        "name" => filters.name = texts(NAME)?,
        "credential" => filters.credential = texts(NAME)?,
        "host_label" => filters.host_label = texts(LABEL)?,
        "client" => filters.client = texts(NAME)?,
        "effect" => filters.effect = words::<Effect>(&values, "effect")?,
        "signals" => filters.signals = words::<Signal>(&values, "signal")?,
        "assurance" => filters.assurance = words::<Assurance>(&values, "assurance")?,
        _ => filters.permission_mode = words::<PermissionMode>(&values, "permission mode")?,
    }
    if filters.destination.iter().any(|host| host.contains(['/', '@', ' ']) || host.matches(':').count() == 1)
    {
        return Err("a destination is a host's name alone, with no scheme, port or path".into());
    }
    match filters.client.iter().find(|client| !clients.contains(&client.as_str())) {
        Some(client) => Err(unknown("client", client, clients.iter().copied())),
        None => Ok(()),
    }
}

/// Hands `visit` each key in our spelling, and puts the key before the path of whatever is wrong below it.
fn each_key(
    table: &Value,
    known: &[&str],
    mut visit: impl FnMut(&str, &Value) -> Result<(), Wrong>,
) -> Result<(), Wrong> {
    let table = table
        .as_object()
        .ok_or_else(|| (Vec::new(), "it must be a table, such as { operation = \"git.push\" }".into()))?;
    let mut seen = HashSet::new();
    for (typed, value) in table.iter().filter(|(_, value)| !value.is_null()) {
        let key = plain(typed);
        let visited = match known.contains(&key.as_str()) {
            false => Err((Vec::new(), unknown("key", &key, known.iter().copied()))),
            true if !seen.insert(key.clone()) => Err((Vec::new(), "this key is given twice".into())),
            true => visit(&key, value),
        };
        visited.map_err(|(below, cause)| ([vec![typed.clone()], below].concat(), cause))?;
    }
    Ok(())
}

fn words<W: Word>(values: &[Value], what: &str) -> Result<Vec<i32>, String> {
    let mut numbers = values.iter().map(|value| word::<W>(value, what)).collect::<Result<Vec<_>, _>>()?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

fn word<W: Word>(value: &Value, what: &str) -> Result<i32, String> {
    let typed = plain(value.as_str().ok_or("it must be a word in quotes")?);
    W::from_word(&typed)
        .map(Into::into)
        .ok_or_else(|| unknown(what, &typed, W::ALL.iter().map(|known| known.word())))
}

fn text(value: &Value, grammar: Grammar) -> Result<&str, String> {
    let text = value.as_str().ok_or("it must be text in quotes")?.trim();
    if grammar.accepts(text) { Ok(text) } else { Err(format!("it must be {}", grammar.rule)) }
}

/// A reason may be typed over several lines.
fn sentence(value: &Value) -> Result<String, String> {
    let joined = value.as_str().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    text(&joined.into(), REASON).map(Into::into)
}

fn flag(value: &Value) -> Result<bool, String> {
    value
        .as_bool()
        .or_else(|| plain(value.as_str()?).parse().ok())
        .ok_or_else(|| "it must be true or false".into())
}

pub(crate) fn plain(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}

fn unknown<'a>(what: &str, typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(MAX_COMPARED_CHARS).collect();
    let nearest =
        known.max_by(|a, b| strsim::jaro_winkler(a, &typed).total_cmp(&strsim::jaro_winkler(b, &typed)));
    format!("there is no such {what}; the nearest is `{}`", nearest.unwrap_or_default())
}
