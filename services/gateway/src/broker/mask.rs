//! Puts stars in place of an echoed secret. Lengths stay as they are, so that frames and packet lines stay whole.

use std::{cmp::Reverse, sync::Arc};

use bytes::Bytes;
use countersign_contract::{MIN_FRAGMENT_BYTES, SecretMatcher};
use hyper::{HeaderMap, header::HeaderValue};
use parking_lot::Mutex;
use regex::bytes::{Regex, RegexBuilder};
use url::form_urlencoded::byte_serialize;
use zeroize::Zeroizing;

use crate::vault::Credential;

/// So many bytes that might begin a secret are passed on at once, or a terminal would wait after some letters.
const PASSED_EARLY: usize = 3;

/// The forms in which a destination might echo some secrets.
pub(super) struct Secrets {
    plain: Zeroizing<Vec<String>>,
    forms: Zeroizing<Vec<String>>,
    finder: Option<Regex>,
}

/// One connection's, since building them costs more than a small request does.
#[derive(Default)]
pub(super) struct SecretsCache(Mutex<Option<Arc<Secrets>>>);

pub(super) struct Mask {
    secrets: Arc<Secrets>,
    /// The end of what has come, which may be the start of a secret.
    tail: Vec<u8>,
    /// How much of the tail has been passed on.
    passed: usize,
}

impl SecretsCache {
    pub(super) fn of<'a>(&self, credentials: impl IntoIterator<Item = &'a Credential>) -> Arc<Secrets> {
        let mut plain = Zeroizing::new(Vec::new());
        credentials.into_iter().for_each(|credential| plain.extend_from_slice(&credential.secrets()));
        plain.sort();
        plain.dedup();
        let mut cached = self.0.lock();
        cached.take_if(|secrets| secrets.plain != plain);
        cached.get_or_insert_with(|| Arc::new(Secrets::new(plain))).clone()
    }
}

impl Secrets {
    fn new(plain: Zeroizing<Vec<String>>) -> Secrets {
        // A shorter one would be found in innocent text.
        let telling =
            Vec::from_iter(plain.iter().map(String::as_str).filter(|it| it.len() >= MIN_FRAGMENT_BYTES));
        let mut forms = SecretMatcher::spellings(&telling);
        for secret in telling {
            let in_url: String = byte_serialize(secret.as_bytes()).collect();
            forms.extend([secret.to_lowercase(), secret.to_uppercase(), hex::encode_upper(secret), in_url]);
        }
        forms.sort();
        forms.dedup();
        // Of two forms that begin at one place, the first in the pattern is found.
        forms.sort_by_key(|form| Reverse(form.len()));
        let pattern = Zeroizing::new(Vec::from_iter(forms.iter().map(|form| regex::escape(form))).join("|"));
        let build = || RegexBuilder::new(&pattern).size_limit(usize::MAX).build();
        let finder = (!forms.is_empty()).then(|| build().expect("escaped text of any size is a pattern"));
        Secrets { finder, plain, forms }
    }

    /// Where the longest ending of `bytes` begins that more bytes could make into a form.
    fn open_ending(&self, bytes: &[u8]) -> usize {
        let start_of = |form: &String| {
            let mut starts = bytes.len().saturating_sub(form.len() - 1)..bytes.len();
            starts.find(|&at| bytes[at] == form.as_bytes()[0] && form.as_bytes().starts_with(&bytes[at..]))
        };
        self.forms.iter().filter_map(start_of).min().unwrap_or(bytes.len())
    }

    /// Masks the forms that begin before `limit`. Also gives where the last of them ends.
    fn masked(&self, bytes: Bytes, limit: usize) -> (Bytes, usize) {
        let found = self.finder.iter().flat_map(|finder| finder.find_iter(&bytes[..]));
        let found = Vec::from_iter(found.map(|found| found.range()).take_while(|found| found.start < limit));
        let Some(end) = found.last().map(|last| last.end) else { return (bytes, 0) };
        let mut masked = Vec::from(bytes);
        found.into_iter().for_each(|found| masked[found].fill(b'*'));
        (masked.into(), end)
    }
}

impl Mask {
    pub(super) fn new(secrets: Arc<Secrets>) -> Mask {
        Mask { secrets, tail: Vec::new(), passed: 0 }
    }

    /// What may be passed on now.
    pub(super) fn apply(&mut self, chunk: Bytes) -> Bytes {
        let bytes = if self.tail.is_empty() { chunk } else { [&self.tail[..], &chunk].concat().into() };
        let open = self.secrets.open_ending(&bytes);
        let (bytes, masked_to) = self.secrets.masked(bytes, open);
        let kept_from = open.max(masked_to);
        let (start, end) = (self.passed, bytes.len().min(kept_from + PASSED_EARLY).max(self.passed));
        (self.tail, self.passed) = (bytes[kept_from..].into(), end - kept_from);
        bytes.slice(start..end)
    }

    /// What was held back, once nothing more can come.
    pub(super) fn end(&mut self) -> Bytes {
        let (bytes, _) = self.secrets.masked(std::mem::take(&mut self.tail).into(), usize::MAX);
        bytes.slice(std::mem::take(&mut self.passed)..)
    }

    pub(super) fn apply_to_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if let (masked, 1..) = self.secrets.masked(Bytes::copy_from_slice(value.as_bytes()), usize::MAX) {
                *value = HeaderValue::from_maybe_shared(masked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use countersign_ipc::vault::MAX_SECRET_BYTES;

    use super::*;

    const SECRET: &str = "tok/Secret+0123456789";

    fn mask() -> Mask {
        Mask::new(Arc::new(Secrets::new(vec![SECRET.to_owned()].into())))
    }

    #[test]
    fn an_echo_is_masked_wherever_the_chunks_end_and_nothing_else_changes() {
        for echo in [
            SECRET.into(),
            SECRET.to_uppercase(),
            STANDARD.encode(SECRET),
            "tok%2FSecret%2B0123456789".into(),
        ] {
            let text = format!("tok/Sec, tok{echo}{echo} tok/Secret");
            for size in 1..=text.len() {
                let mut mask = mask();
                let mut told = Vec::from_iter(
                    text.as_bytes().chunks(size).flat_map(|it| mask.apply(it.to_vec().into())),
                );
                told.extend(mask.end());
                let told = String::from_utf8(told).unwrap();
                let parts = told
                    .strip_prefix("tok/Sec, tok")
                    .and_then(|rest| rest.strip_suffix(" tok/Secret"))
                    .unwrap();
                let stars = "*".repeat(echo.len() - PASSED_EARLY);
                assert_eq!(
                    [&parts[PASSED_EARLY..echo.len()], &parts[echo.len() + PASSED_EARLY..]],
                    [&stars; 2],
                    "{size}"
                );
            }
        }
    }

    #[test]
    fn a_secret_is_masked_whole_whatever_its_length_its_characters_and_its_neighbours() {
        let secrets = [
            SECRET.into(),
            format!("{SECRET}-longer"),
            r"(a|b)*[\é$]{2}.".into(),
            "eyJ0".repeat(MAX_SECRET_BYTES / 4),
        ];
        let mut mask = Mask::new(Arc::new(Secrets::new(secrets.to_vec().into())));
        for secret in secrets {
            assert!(
                mask.apply(format!("<{secret}>\n").into()) == format!("<{}>\n", "*".repeat(secret.len()))
            );
        }
    }

    #[test]
    fn a_line_and_a_few_typed_letters_are_not_held_back() {
        let mut mask = mask();
        for chunk in ["{\"event\": 1}\n", "t", "o", "k", "en"] {
            assert_eq!(mask.apply(chunk.into()), chunk);
        }
    }
}
