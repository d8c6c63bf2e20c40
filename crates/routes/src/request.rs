//! A request, with its path as a lenient server would read it.

use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::Url;

/// How much of a body is read for its route. A push lists 10,000 refs in this.
pub const MAX_READ_BYTES: usize = 1 << 20;

pub struct Request<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    pub has_body: bool,
    /// As much of the body as has been read.
    pub body: &'a [u8],
}

impl Request<'_> {
    /// Whether a server that decodes the path might leave the folder that it seems to be in.
    pub fn hides_dot_segments(&self) -> bool {
        let path = percent_decode_str(self.url.path()).decode_utf8_lossy();
        let twice = percent_decode_str(&path).decode_utf8_lossy();
        twice.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
    }

    /// Decoded, without the empty ones, and without the parameters that some servers take after a `;`.
    pub(crate) fn segments(&self) -> Vec<String> {
        let path = percent_decode_str(self.url.path()).decode_utf8_lossy();
        let segments = path.split('/').filter_map(|segment| segment.split(';').next());
        segments.filter(|segment| !segment.is_empty()).map(Into::into).collect()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub(crate) fn has_parameter(&self, name: &str) -> bool {
        self.url.query_pairs().any(|(key, _)| key == name)
    }

    /// Empty if it is compressed, so that no bytes pass for what they are not.
    pub(crate) fn plain_body(&self) -> &[u8] {
        if self.headers.contains_key("content-encoding") { &[] } else { self.body }
    }
}
