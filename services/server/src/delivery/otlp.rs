//! Events as OTLP/HTTP logs. They are made in the JSON encoding, where 64-bit integers are strings.

use countersign_api::EventView;
use countersign_record::{Time, schema::Severity};
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use prost::Message;
use serde_json::{Value, json};

use crate::{feed, tenant::Tenant};

/// OpenTelemetry's own names for some of an event's fields. Each field also stands under `countersign.`.
const CONVENTIONS: [(&str, &str); 11] = [
    ("log.record.uid", "/id"),
    ("host.name", "/actor/host"),
    ("host.id", "/actor/host_id"),
    ("user.name", "/actor/local_account"),
    ("session.id", "/actor/process_session"),
    ("gen_ai.agent.name", "/actor/client"),
    ("gen_ai.conversation.id", "/actor/conversation"),
    ("gen_ai.tool.name", "/action/name"),
    ("server.address", "/action/destination"),
    ("server.port", "/action/port"),
    ("http.response.status_code", "/result/status_code"),
];

/// An `ExportLogsServiceRequest`.
pub(super) fn request(tenant: &Tenant, events: &[EventView]) -> String {
    let resource = [
        attribute("service.name", &"countersign".into()),
        attribute("countersign.tenant.name", &tenant.name.as_str().into()),
        attribute("countersign.tenant.id", &json!(tenant.id)),
    ];
    let scope = json!({ "name": "countersign", "version": env!("CARGO_PKG_VERSION") });
    let records: Vec<_> = events.iter().map(log_record).collect();
    json!({ "resourceLogs": [{ "resource": { "attributes": resource }, "scopeLogs": [{ "scope": scope, "logRecords": records }] }] })
        .to_string()
}

/// The same request in the binary encoding.
pub(super) fn to_protobuf(request: &str) -> serde_json::Result<Vec<u8>> {
    serde_json::from_str::<ExportLogsServiceRequest>(request).map(|request| request.encode_to_vec())
}

pub(super) fn rejected_in_protobuf(answer: &[u8]) -> u64 {
    let partial = ExportLogsServiceResponse::decode(answer).unwrap_or_default().partial_success;
    partial.map_or(0, |partial| partial.rejected_log_records.unsigned_abs())
}

/// How many records an `ExportLogsServiceResponse` refuses. OTLP forbids sending them again.
pub(super) fn rejected(answer: &[u8]) -> u64 {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let count = &answer["partialSuccess"]["rejectedLogRecords"];
    count.as_u64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0)
}

fn log_record(event: &EventView) -> Value {
    let (summary, fields) = (&event.summary, json!(event));
    let has_failed =
        summary.result.as_ref().is_some_and(|result| !["running", "completed"].contains(&&*result.category));
    let is_notable = has_failed || feed::severity(&fields) >= Some(Severity::Medium);
    let (severity, severity_text) = if is_notable { (13, "WARN") } else { (9, "INFO") };
    let conventional =
        CONVENTIONS.iter().filter_map(|(key, path)| Some(attribute(key, fields.pointer(path)?)));
    let mut attributes = conventional.collect();
    flatten("countersign", &fields, &mut attributes);
    json!({
        "timeUnixNano": nanoseconds(summary.occurred_at),
        "observedTimeUnixNano": nanoseconds(summary.received_at),
        "eventName": format!("countersign.{}", summary.kind),
        "severityNumber": severity,
        "severityText": severity_text,
        "body": { "stringValue": summary.sentence },
        "attributes": attributes,
    })
}

fn flatten(key: &str, value: &Value, attributes: &mut Vec<Value>) {
    match value {
        _ if key == "countersign.sentence" => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, attributes))
        }
        _ => attributes.push(attribute(key, value)),
    }
}

fn attribute(key: &str, value: &Value) -> Value {
    json!({ "key": key, "value": any_value(value) })
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Bool(flag) => json!({ "boolValue": flag }),
        Value::Number(number) => json!({ "intValue": number.to_string() }),
        Value::String(text) => json!({ "stringValue": text }),
        Value::Array(items) => {
            json!({ "arrayValue": { "values": items.iter().map(any_value).collect::<Vec<_>>() } })
        }
        Value::Object(fields) => {
            json!({ "kvlistValue": { "values": Vec::from_iter(fields.iter().map(|(key, value)| attribute(key, value))) } })
        }
        Value::Null => json!({ "stringValue": "" }),
    }
}

/// A host's clock may claim a time that does not fit, and a collector would refuse the whole
/// request for it. Zero means unknown.
fn nanoseconds(time: Time) -> String {
    time.ms().checked_mul(1_000_000).unwrap_or(0).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_does_not_fit_is_unknown() {
        assert_eq!(nanoseconds(Time::from_ms(1_800_000_000_123)), "1800000000123000000");
        assert_eq!(nanoseconds(Time::MAX), "0");
    }

    #[test]
    fn a_count_of_rejected_records_may_be_a_string_or_a_number() {
        let count = |count| {
            rejected(json!({ "partialSuccess": { "rejectedLogRecords": count } }).to_string().as_bytes())
        };
        assert_eq!([count(json!("3")), count(json!(3)), rejected(b"{}"), rejected(b"")], [3, 3, 0, 0]);
    }
}
