//! What a report says of the tenant's rules, in sentences.

use countersign_proof::verify::{Report, RulesVersion};
use countersign_record::Time;
use serde_json::Value;

/// When each version came into force.
pub fn versions(report: &Report) -> impl Iterator<Item = (Time, String)> {
    let before = [None].into_iter().chain(report.rules.iter().map(Some));
    report.rules.iter().zip(before).map(|(rules, before)| {
        let replaced =
            before.map(|before| format!(", in place of version {}", before.version)).unwrap_or_default();
        (rules.published_at, format!("Version {} of the rules came into force{replaced}.", rules.version))
    })
}

/// One line for each rule whose text the bundle discloses.
pub fn disclosed(report: &Report) -> Vec<String> {
    let lines = |RulesVersion { version, text, .. }: &RulesVersion| {
        let rules =
            text.iter().flatten().filter_map(|act| act["rules_written"]["rules"].as_array()).flatten();
        Vec::from_iter(rules.map(|rule| format!("Version {version}: {}.", words(rule))))
    };
    report.rules.iter().flat_map(lines).collect()
}

/// Fields that say nothing are left out.
fn words(value: &Value) -> String {
    let says_something = |value: &Value| {
        *value != false && !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
    };
    match value {
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match value {
                Value::Object(_) => format!("{key} ({})", words(value)),
                _ => format!("{key} {}", words(value)),
            };
            Vec::from_iter(fields.iter().filter(|(_, value)| says_something(value)).map(field)).join("; ")
        }
        Value::Array(values) => Vec::from_iter(values.iter().map(words)).join(", "),
        Value::String(text) => text.trim_end_matches('.').into(),
        other => other.to_string(),
    }
}
