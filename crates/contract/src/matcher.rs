//! Recognizes a secret in what a destination sends back.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use zeroize::Zeroizing;

/// A shorter piece of an encoded secret would match innocent values.
pub const MIN_FRAGMENT_BYTES: usize = 8;
const BEGINNING_CHARACTERS: usize = 12;

/// The forms in which a destination might echo a secret: as it is, in another letter case,
/// percent-encoded, escaped for JSON, in hex or in base64.
pub struct SecretMatcher(Zeroizing<Vec<String>>);

impl SecretMatcher {
    pub fn of(secrets: &[&str]) -> SecretMatcher {
        let spellings = SecretMatcher::spellings(secrets);
        // `withhold` folds ASCII letters alone, since that keeps every position in the text.
        let folded = spellings.iter().flat_map(|form| [form.to_ascii_lowercase(), form.to_lowercase()]);
        let mut forms = Zeroizing::new(Vec::from_iter(folded));
        forms.dedup();
        SecretMatcher(forms)
    }

    /// Each encoding of the secrets, in its own letter case.
    pub fn spellings(secrets: &[&str]) -> Zeroizing<Vec<String>> {
        let mut forms = Zeroizing::new(Vec::new());
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            // An answer often holds JSON inside a JSON string, so the secret may be escaped twice.
            let in_json = json_escaped(secret);
            forms.extend([json_escaped(&in_json), in_json.replace('/', r"\/"), in_json, secret.to_string()]);
            forms.push(hex::encode(secret));
            for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
                forms.push(engine.encode(secret));
                // Inside longer base64, the secret's whole groups of three bytes begin at one of three offsets.
                let tails = (0..3).filter_map(|offset| secret.as_bytes().get(offset..));
                let groups = tails.map(|tail| engine.encode(&tail[..tail.len() / 3 * 3]));
                forms.extend(groups.filter(|form| form.len() >= MIN_FRAGMENT_BYTES));
            }
        }
        forms
    }

    /// Also recognizes a secret that was cut short.
    pub fn beginnings(&self) -> SecretMatcher {
        let beginning = |form: &String| form.chars().take(BEGINNING_CHARACTERS).collect::<String>();
        SecretMatcher(Zeroizing::new(self.0.iter().map(beginning).collect()))
    }

    pub fn is_in(&self, text: &str) -> bool {
        // For ASCII, JSON's `\u00XX` is `%XX` by another name.
        let unescaped = text.replace(r"\/", "/").replace(r"\u00", "%");
        let [decoded, both] =
            [text, &unescaped].map(|reading| percent_decode_str(reading).decode_utf8_lossy());
        let readings = [text, &unescaped, &decoded, &both];
        let mut readings = Vec::from(readings.map(str::to_lowercase));
        readings.dedup();
        self.0.iter().any(|form| readings.iter().any(|reading| reading.contains(form.as_str())))
    }

    /// Gives `text` with `notice` in place of each form. It decodes nothing, so it misses percent-encoding.
    pub fn withhold(&self, text: &str, notice: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, form| {
            let mut kept = Vec::new();
            let mut from = 0;
            for (at, _) in text.to_ascii_lowercase().match_indices(form.as_str()) {
                kept.push(&text[from..at]);
                from = at + form.len();
            }
            kept.push(&text[from..]);
            kept.join(notice)
        })
    }

    pub fn is_in_json(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_in(text),
            Value::Number(number) => self.is_in(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.is_in_json(item)),
            Value::Object(members) => {
                members.iter().any(|(name, member)| self.is_in(name) || self.is_in_json(member))
            }
            Value::Null | Value::Bool(_) => false,
        }
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Zeroizing::new(Value::from(text).to_string());
    quoted[1..quoted.len() - 1].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn withholding_covers_each_encoding_and_leaves_the_rest() {
        let secret = "Sécret/0123456789";
        for echo in
            [secret.into(), secret.to_ascii_uppercase(), hex::encode(secret), STANDARD_NO_PAD.encode(secret)]
        {
            assert_eq!(SecretMatcher::of(&[secret]).withhold(&format!("İ {echo}, {echo}!"), "-"), "İ -, -!");
        }
    }
}
