//! Where the server's operator lets it send.

use std::{collections::BTreeMap, fs, path::PathBuf};

use countersign_record::grammar::NAME;
use countersign_store::tenants::TenantListing;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::Config;
use crate::error::Result;

const MAX_FOR_A_TENANT: usize = 8;

/// An `[[otlp]]` table. It is not an administrator's to add, since that role sees no events.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Collector {
    /// Its place in the feed is kept under this.
    pub name: String,
    pub tenant: String,
    #[serde(deserialize_with = "destination")]
    pub url: Url,
    #[serde(default)]
    pub format: CollectorFormat,
    #[serde(default, deserialize_with = "headers")]
    headers: HeaderMap,
    /// More of them, as `Name: value` lines. It is read for each request, so a new token needs no restart.
    pub headers_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CollectorFormat {
    /// OTLP/HTTP, in either of its encodings.
    #[default]
    Json,
    Protobuf,
    SplunkHec,
}

/// A `[[webhook_destinations]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookDestination {
    #[serde(deserialize_with = "destination")]
    url: Url,
    /// Absent if every tenant may use it.
    tenant: Option<String>,
}

pub(super) fn check(config: &Config) -> Result<(), String> {
    for (at, collector) in config.otlp.iter().enumerate() {
        let earlier =
            || config.otlp[..at].iter().filter(|it| it.tenant.eq_ignore_ascii_case(&collector.tenant));
        let fault = if !NAME.accepts(&collector.name) {
            format!("`name` must be {}", NAME.rule)
        } else if earlier().any(|it| it.name == collector.name) {
            "its tenant already has one of that name".into()
        } else if earlier().count() == MAX_FOR_A_TENANT {
            format!("its tenant already has {MAX_FOR_A_TENANT}")
        } else {
            continue;
        };
        return Err(format!("`otlp` entry {}: {fault}", at + 1));
    }
    match config.webhook_destinations.iter().position(|it| it.url.query().is_some()) {
        Some(at) => Err(format!("`webhook_destinations` entry {}: `url` must have no query", at + 1)),
        None => Ok(()),
    }
}

/// Not an error: the tenant may be about to be made.
pub(crate) fn warn_of_unknown_tenants(config: &Config, tenants: &[TenantListing]) {
    let of_collectors = config.otlp.iter().map(|it| &it.tenant);
    for tenant in of_collectors.chain(config.webhook_destinations.iter().filter_map(|it| it.tenant.as_ref()))
    {
        if !tenants.iter().any(|known| known.name.eq_ignore_ascii_case(tenant)) {
            tracing::warn!(
                tenant = NAME.fit(tenant),
                "`otlp` or `webhook_destinations` names a tenant that does not exist yet"
            );
        }
    }
}

impl Collector {
    pub fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = self.headers.clone();
        let text = self.headers_file.as_ref().map(fs::read_to_string).transpose();
        let text = text.map_err(|error| format!("its `headers_file` cannot be read: {}", error.kind()))?;
        let lines = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}').lines();
        for line in lines.filter(|line| !line.trim().is_empty()) {
            let read = line.split_once(':').and_then(|(name, value)| header(name.trim(), value.trim()));
            let (name, value) = read.ok_or("each line of its `headers_file` must be `Name: value`")?;
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

impl WebhookDestination {
    pub fn is_for(&self, tenant: &str) -> bool {
        self.tenant.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(tenant))
    }

    /// The same scheme, host and port, and this path or one below it.
    pub fn covers(&self, url: &Url) -> bool {
        // A receiver might decode `%2f` or drop `;x`, and so find a `..` that leaves the path.
        let stays_below = |rest: &str| rest.is_empty() || rest.starts_with('/') && !rest.contains(['%', ';']);
        url.origin() == self.url.origin()
            && url.path().strip_prefix(self.url.path().trim_end_matches('/')).is_some_and(stays_below)
    }
}

/// The error holds no part of the text, where there may be a secret.
pub(crate) fn parse_destination(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| url.username().is_empty() && url.password().is_none() && url.fragment().is_none())
        .ok_or("it must be an https:// or http:// URL, with no user name, password or fragment")
}

fn destination<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    parse_destination(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(name).ok()?, value))
}

fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HeaderMap, D::Error> {
    let given = BTreeMap::<String, String>::deserialize(deserializer).ok();
    given.and_then(|given| given.iter().map(|(name, value)| header(name, value)).collect()).ok_or_else(|| {
        de::Error::custom(
            "`headers` must be a table of HTTP headers, such as { authorization = \"Bearer …\" }",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(allowed: &str, url: &str) -> bool {
        let allowed = WebhookDestination { url: allowed.parse().unwrap(), tenant: None };
        parse_destination(url).is_ok_and(|url| allowed.covers(&url))
    }

    #[test]
    fn a_destination_covers_its_path_and_what_is_below() {
        for allowed in ["https://soar.example/hooks", "https://soar.example/hooks/"] {
            for url in ["https://soar.example/hooks", "https://SOAR.example:443/hooks/a/b?key=%2f"] {
                assert!(allows(allowed, url), "{url}");
            }
            for url in [
                "http://soar.example/hooks/a",
                "https://soar.example:8443/hooks/a",
                "https://soar.example.other.example/hooks/a",
                "https://soar.example@other.example/hooks/a",
                "https://dana:secret@soar.example/hooks/a",
                "https://soar.example/hooks-admin",
                "https://soar.example/hooks/../admin",
                "https://soar.example/hooks/%2e%2e/admin",
                "https://soar.example/hooks/..%2fadmin",
                "https://soar.example/hooks/..;/admin",
                "https://soar.example/hooks\\..\\admin",
            ] {
                assert!(!allows(allowed, url), "{url}");
            }
        }
        assert!(allows("https://soar.example", "https://soar.example/anything"));
    }
}
