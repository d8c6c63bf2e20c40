//! Webhooks and OTLP collectors.

use countersign_record::{Id, Time, schema::Severity};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub id: Id,
    /// Its URL's scheme, host and port. The rest may be a secret, and is never shown.
    pub origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub created_at: Time,
    /// `finding`, `alert` or both.
    pub kinds: Vec<String>,
    /// The lowest that it gets.
    #[schema(value_type = String)]
    pub severity: Severity,
    /// `standard`, `slack`, `splunk_hec` or `ocsf`.
    pub format: String,
    /// Messages that it has not yet taken.
    pub waiting: i64,
    #[serde(flatten)]
    pub health: OutletHealth,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewWebhook {
    #[serde(flatten)]
    pub webhook: Webhook,
    /// What its messages are signed with. It is shown only now.
    pub secret: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// The message's `webhook-id`.
    pub id: String,
    pub delivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CollectorView {
    #[serde(skip)]
    pub target: Id,
    pub name: String,
    /// Its scheme, host and port.
    pub origin: String,
    /// When the server took the oldest batch that has not been sent. Absent if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind_since: Option<Time>,
    /// Events that it has answered it will never take.
    pub rejected: i64,
    #[serde(flatten)]
    pub health: OutletHealth,
}

/// How an outlet has been answering.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct OutletHealth {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_delivery_at: Option<Time>,
    /// Attempts that have failed in a row.
    pub failures: i32,
    /// Why the last attempt failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
