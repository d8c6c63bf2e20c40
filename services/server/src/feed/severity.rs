//! How grave an event looks by itself, for a SIEM. An alert has the severity of its rule instead.

use countersign_record::{
    Word,
    schema::{Severity, Signal},
};
use serde_json::Value;

/// `item` is an item of the feed, in either view. An ordinary event has none.
pub(crate) fn severity(item: &Value) -> Option<Severity> {
    let (action, result) = (&item["action"], &item["result"]);
    let words = action["signals"].as_array().into_iter().flatten();
    let signals = Vec::from_iter(words.filter_map(|word| Signal::from_word(word.as_str()?)));
    let of_signal = |signal: &Signal| match signal {
        Signal::AfterCredentialRead if signals.contains(&Signal::SendsData) => Some(Severity::High),
        Signal::RecorderTouched if action["effect"] != "read" => Some(Severity::High),
        Signal::RetriedAfterDenial => Some(Severity::High),
        Signal::RunsDownload | Signal::Tunnel | Signal::Persistence => Some(Severity::Medium),
        Signal::Opaque | Signal::Recursive => None,
        _ => Some(Severity::Low),
    };
    let lifecycle = item["lifecycle"]["change"].as_str().unwrap_or_default();
    let is_grave = action["effect"] == "destructive"
        || ["reports_missed", "journal_damaged"].contains(&lifecycle)
        || item["lifecycle"]["cause"].is_string();
    let has_failed =
        result["category"].as_str().is_some_and(|word| !["running", "completed"].contains(&word));
    let others = [is_grave.then_some(Severity::Medium), has_failed.then_some(Severity::Low)];
    signals.iter().map(of_signal).chain(others).max().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_ordinary_action_has_no_severity() {
        for (effect, signals, category, expected) in [
            ("write", json!(["opaque"]), "completed", None),
            ("write", json!([]), "failed", Some(Severity::Low)),
            ("read", json!(["credential_read"]), "completed", Some(Severity::Low)),
            ("destructive", json!(["forced"]), "running", Some(Severity::Medium)),
            ("write", json!(["sends_data", "after_credential_read"]), "completed", Some(Severity::High)),
        ] {
            let item = json!({ "action": { "effect": effect, "signals": signals }, "result": { "category": category } });
            assert_eq!(severity(&item), expected, "{item}");
        }
    }
}
