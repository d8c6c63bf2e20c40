//! Events for Splunk's HTTP Event Collector.

use countersign_record::Time;
use serde_json::{Value, json};

use crate::tenant::Tenant;

/// A request's body is any number of these, one after another.
pub(super) fn event(tenant: &Tenant, kind: &str, at: Time, host: Option<&str>, event: Value) -> String {
    let mut envelope = json!({
        "time": at.ms() as f64 / 1000.0,
        "source": format!("countersign:{}", tenant.name),
        "sourcetype": format!("countersign:{kind}"),
        "event": event,
    });
    if let Some(host) = host {
        envelope["host"] = host.into();
    }
    format!("{envelope}\n")
}
