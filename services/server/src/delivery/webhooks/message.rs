//! What a webhook is told, in each format. All of it is made from the operational view.

use countersign_api::{Alert, FindingView};
use countersign_record::{Word, text::counted};
use serde_json::{Value, json};

use crate::{
    delivery::splunk,
    feed::{self, OcsfVersion},
    tenant::Tenant,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WebhookFormat {
    Standard,
    Slack,
    SplunkHec,
    Ocsf,
}

impl WebhookFormat {
    pub const WORDS: [(&str, WebhookFormat); 4] = [
        ("standard", WebhookFormat::Standard),
        ("slack", WebhookFormat::Slack),
        ("splunk_hec", WebhookFormat::SplunkHec),
        ("ocsf", WebhookFormat::Ocsf),
    ];

    pub fn word(self) -> &'static str {
        WebhookFormat::WORDS.iter().find(|(_, format)| *format == self).map_or("", |(word, _)| word)
    }
}

pub(super) enum Message {
    Test,
    Finding(Box<FindingView>),
    Alert(Box<Alert>),
}

impl Message {
    pub fn body(&self, tenant: &Tenant, format: WebhookFormat) -> String {
        let (kind, at, host, data) = match self {
            Message::Test => ("webhook.test", tenant.now(), None, json!({})),
            Message::Finding(finding) => {
                ("finding.raised", finding.found_at, finding.host_name.as_deref(), json!(finding))
            }
            Message::Alert(alert) => (
                "alert.raised",
                alert.raised_at,
                alert.actor.as_ref().map(|actor| &*actor.host),
                json!(alert),
            ),
        };
        let standard = json!({ "type": kind, "timestamp": at, "tenant": { "id": tenant.id, "name": tenant.name }, "data": data });
        match (format, self) {
            (WebhookFormat::Standard, _) | (WebhookFormat::Ocsf, Message::Test) => standard.to_string(),
            (WebhookFormat::Ocsf, Message::Finding(finding)) => {
                feed::finding_to_ocsf(finding, tenant.id, OcsfVersion::USUAL).0.to_string()
            }
            (WebhookFormat::Ocsf, Message::Alert(alert)) => {
                feed::alert_to_ocsf(alert, tenant.id, OcsfVersion::USUAL).0.to_string()
            }
            (WebhookFormat::SplunkHec, _) => {
                splunk::event(tenant, kind.trim_end_matches(".raised"), at, host, standard)
            }
            (WebhookFormat::Slack, _) => self.for_slack(tenant).to_string(),
        }
    }

    fn for_slack(&self, tenant: &Tenant) -> Value {
        let console = tenant.shared.config.api.public_url();
        match self {
            Message::Test => slack(&format!("A test message for {}", tenant.name), &[], &console),
            Message::Finding(finding) => {
                let title = format!(
                    "Finding in {}: {} ({})",
                    tenant.name,
                    finding.kind.word(),
                    finding.severity.word()
                );
                let host = finding.host_name.as_ref().map(|name| format!("On {name}: ")).unwrap_or_default();
                slack(
                    &title,
                    &[format!("{host}{}", finding.detail)],
                    &format!("{console}/findings?id={}", finding.id),
                )
            }
            Message::Alert(alert) => {
                let title = format!("Alert in {}: {} ({})", tenant.name, alert.rule, alert.severity.word());
                let more = (alert.count > 1)
                    .then(|| format!("{} so far.", counted(alert.count.unsigned_abs(), "time")));
                slack(
                    &title,
                    &Vec::from_iter(
                        [Some(alert.sentence.clone()), alert.why.clone(), more].into_iter().flatten(),
                    ),
                    &alert.url,
                )
            }
        }
    }
}

/// Only the link is markup. So no name that an agent chose can mention people, format text or become a link.
fn slack(title: &str, lines: &[String], link: &str) -> Value {
    // A section takes 3,000 characters, and escaping makes five of one at most.
    let escaped = |text: &str| {
        String::from_iter(text.chars().take(600))
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    };
    let plain = |text: &str| json!({ "type": "section", "text": { "type": "plain_text", "text": escaped(text), "emoji": false } });
    let mut blocks = vec![plain(title)];
    blocks.extend(lines.iter().map(|line| plain(line)));
    blocks.push(json!({ "type": "section", "text": { "type": "mrkdwn", "text": format!("<{link}|Open in Countersign>"), "verbatim": true } }));
    json!({ "text": escaped(title), "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
}
