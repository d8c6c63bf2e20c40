//! Rules as a TOML file.

use countersign_record::{pasted, schema::Rule};
use serde::Serialize;
use serde_json::Value;
use toml_edit::{Document, Item};

use crate::{
    Mistake,
    read::{plain, read},
    to_json,
};

pub const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Serialize)]
pub struct LineMistake {
    pub line: usize,
    pub cause: String,
}

/// `clients` are the names of the agent clients that exist.
pub fn parse(text: &str, clients: &[&str]) -> Result<Vec<Rule>, Vec<LineMistake>> {
    let text = text.trim_start_matches('\u{feff}');
    let one = |line, cause: &str| vec![LineMistake { line, cause: cause.into() }];
    if text.len() > MAX_FILE_BYTES {
        return Err(one(1, "a file of rules may have 1 MiB at most"));
    }
    let table: serde_json::Map<String, Value> = toml::from_str(text).map_err(|error| {
        let line = pasted::line_at(text, error.span().map_or(0, |span| span.start));
        one(line, &format!("{}{}", error.message(), pasted::hint(text, line).unwrap_or_default()))
    })?;
    let document = Document::parse(text).ok();
    let line_of = |list: &str, rule: Option<usize>, keys: &[String]| {
        let list = document.as_ref().and_then(|document| document.get(list));
        let rule = list.zip(rule).and_then(|(list, rule)| list.get(rule)).or(list);
        let path = keys.iter().scan(rule, |item, key| {
            *item = child((*item)?, key);
            *item
        });
        let start = rule.into_iter().chain(path).filter_map(Item::span).last().map_or(0, |span| span.start);
        pasted::line_at(text, start)
    };

    let mut lists = table.iter();
    let Some((list, given)) = lists.next() else {
        return Err(one(1, "the file has no `[[rule]]`; to end all rules, write `rule = []`"));
    };
    let is_ours = |key: &str| ["rule", "rules"].contains(&plain(key).as_str());
    if let Some(other) = Some(list).filter(|list| !is_ours(list)).or(lists.next().map(|(key, _)| key)) {
        return Err(one(
            line_of(other, None, &[]),
            "each rule must begin with the line `[[rule]]`, spelt the same each time",
        ));
    }
    let given = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    let placed =
        |Mistake { rule, keys, cause }| LineMistake { line: line_of(list, Some(rule), &keys), cause };
    read(given, clients).map_err(|mistakes| mistakes.into_iter().map(placed).collect())
}

fn child<'a>(table: &'a Item, key: &str) -> Option<&'a Item> {
    table.as_table_like()?.iter().find(|(typed, _)| plain(typed) == plain(key)).map(|(_, item)| item)
}

/// A file that [`parse`] reads as the same rules.
pub fn write(rules: &[Rule]) -> String {
    fn value(json: &Value) -> toml_edit::Value {
        match json {
            Value::Array(only) if only.len() == 1 => value(&only[0]),
            Value::Array(items) => items.iter().map(value).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key, value(field))).collect(),
            Value::Bool(flag) => (*flag).into(),
            other => other.as_str().unwrap_or_default().into(),
        }
    }
    let lines = |rule| {
        to_json(rule).iter().map(|(key, field)| format!("{key} = {}\n", value(field))).collect::<String>()
    };
    let rules: Vec<_> = rules.iter().map(|rule| format!("[[rule]]\n{}", lines(rule))).collect();
    if rules.is_empty() { "rule = []\n".into() } else { rules.join("\n") }
}
