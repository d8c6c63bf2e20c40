//! Alerts and findings as OCSF's Detection Finding.

use countersign_api::{Alert, FindingView, OcsfEvent};
use countersign_record::{Id, Time, schema::Severity};
use serde_json::{Value, json};

use super::{OcsfVersion, agent, api_activity, drop_absent, product, severity};

struct Detection {
    /// Its `finding_info`.
    info: Value,
    severity: Severity,
    raised_at: Time,
    closed_at: Option<Time>,
    reason: Option<String>,
    /// All that the operational view has.
    item: Value,
}

pub(crate) fn alert_to_ocsf(alert: &Alert, tenant: Id, version: OcsfVersion) -> OcsfEvent {
    let info = json!({
        "title": alert.rule,
        "desc": alert.why,
        "types": ["alert"],
        "src_url": alert.url,
        "analytic": { "name": alert.rule, "type_id": 1, "type": "Rule", "version": alert.rules_version.map(|number| number.to_string()) },
    });
    let Alert { severity, raised_at, closed_at, .. } = *alert;
    let detection =
        Detection { info, severity, raised_at, closed_at, reason: alert.reason.clone(), item: json!(alert) };
    let mut more = json!({ "message": alert.sentence, "count": alert.count });
    if let Some(action) = alert.first_action.as_ref().map(|action| json!(action)) {
        let mut parts = api_activity(&action).attributes;
        let mut evidence = json!({ "ai_agent": agent(&action, version) });
        for name in ["actor", "api", "src_endpoint", "dst_endpoint"] {
            evidence[name] = parts[name].take();
        }
        drop_absent(&mut evidence);
        (more["evidences"], more["resources"]) = (json!([evidence]), parts["resources"].take());
    }
    detection.into_ocsf(more, tenant, version)
}

pub(crate) fn finding_to_ocsf(finding: &FindingView, tenant: Id, version: OcsfVersion) -> OcsfEvent {
    let detection = Detection {
        info: json!({ "title": finding.kind.word(), "types": ["finding"] }),
        severity: finding.severity,
        raised_at: finding.found_at,
        closed_at: finding.resolved_at.or(finding.acknowledged_at),
        reason: finding.reason.clone(),
        item: json!(finding),
    };
    detection.into_ocsf(json!({ "message": finding.detail }), tenant, version)
}

impl Detection {
    fn into_ocsf(mut self, mut more: Value, tenant: Id, version: OcsfVersion) -> OcsfEvent {
        let (activity, status) = if self.closed_at.is_some() {
            ((3, "Close"), (4, "Resolved"))
        } else {
            ((1, "Create"), (1, "New"))
        };
        let severity = severity(Some(self.severity));
        (self.info["uid"], self.info["created_time"]) = (self.item["id"].clone(), self.raised_at.ms().into());
        let mut event = json!({
            "class_uid": 2004,
            "class_name": "Detection Finding",
            "category_uid": 2,
            "category_name": "Findings",
            "activity_id": activity.0,
            "activity_name": activity.1,
            "type_uid": 200_400 + activity.0,
            "time": self.closed_at.unwrap_or(self.raised_at).ms(),
            "severity_id": severity.0,
            "severity": severity.1,
            "status_id": status.0,
            "status": status.1,
            "comment": self.reason,
            "finding_info": self.info,
            "metadata": { "version": version.0, "product": product(), "correlation_uid": self.item["id"], "tenant_uid": tenant },
            "unmapped": { "countersign": self.item },
        });
        if let Some((event, more)) = event.as_object_mut().zip(more.as_object_mut()) {
            event.append(more);
        }
        drop_absent(&mut event);
        OcsfEvent(event)
    }
}
