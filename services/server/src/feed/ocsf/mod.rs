//! An item of the feed as an OCSF event. It is made from the item's JSON, so it can hold nothing
//! that the item's view lacks.

mod detection;

use countersign_api::OcsfEvent;
use countersign_record::{Id, Time, schema::Severity};
pub(crate) use detection::{alert_to_ocsf, finding_to_ocsf};
use serde::Serialize;
use serde_json::{Value, json};

const OTHER: u32 = 99;
/// Besides the agent, only attributes that mean the same in all of these are used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OcsfVersion(&'static str);

impl OcsfVersion {
    pub const USUAL: OcsfVersion = OcsfVersion("1.8.0");
    const WITH_AGENT: OcsfVersion = OcsfVersion("1.9.0");
    pub const WORDS: [(&str, OcsfVersion); 3] =
        [("1.9.0", OcsfVersion::WITH_AGENT), ("1.8.0", OcsfVersion::USUAL), ("1.1.0", OcsfVersion("1.1.0"))];
}

struct Class<'a> {
    uid: u32,
    name: &'static str,
    activity: (u32, &'a str),
    status: (u32, &'static str),
    attributes: Value,
}

pub(crate) fn to_ocsf(item: &impl Serialize, tenant: Id, version: OcsfVersion) -> OcsfEvent {
    let mut item = json!(item);
    let sentence = item["sentence"].take();
    let Class { uid, name, activity, status, mut attributes } = match text(&item["kind"]) {
        "action_started" | "action_finished" => api_activity(&item),
        "session_started" => authentication(&item, (1, "Logon")),
        "session_ended" => authentication(&item, (2, "Logoff")),
        "authorization" => authorize_session(&item),
        _ => application_lifecycle(&item),
    };
    let severity = severity(super::severity(&item).max((status == FAILURE).then_some(Severity::Low)));
    let agent = agent(&item, version);
    let mut event = json!({
        "class_uid": uid,
        "class_name": name,
        "category_uid": uid / 1000,
        "category_name": if uid / 1000 == 3 { "Identity & Access Management" } else { "Application Activity" },
        "activity_id": activity.0,
        "activity_name": activity.1,
        "type_uid": uid * 100 + activity.0,
        "time": milliseconds(&item["occurred_at"]),
        "message": sentence,
        "severity_id": severity.0,
        "severity": severity.1,
        "status_id": status.0,
        "status": status.1,
        "metadata": {
            "version": version.0,
            "product": product(),
            "profiles": agent.as_ref().map(|_| ["ai_operation"]),
            "uid": item["id"],
            "event_code": item["kind"],
            "correlation_uid": item["action_id"],
            "tenant_uid": tenant,
            "logged_time": milliseconds(&item["received_at"]),
            "labels": labels(&item),
        },
        "ai_agent": agent,
    });
    if let Some((event, attributes)) = event.as_object_mut().zip(attributes.as_object_mut()) {
        event.append(attributes);
    }
    event["unmapped"] = json!({ "countersign": item });
    drop_absent(&mut event);
    OcsfEvent(event)
}

fn product() -> Value {
    json!({ "name": "Countersign", "vendor_name": "Countersign", "version": env!("CARGO_PKG_VERSION") })
}

fn severity(severity: Option<Severity>) -> (u32, &'static str) {
    match severity {
        None | Some(Severity::Unspecified) => (1, "Informational"),
        Some(Severity::Low) => (2, "Low"),
        Some(Severity::Medium) => (3, "Medium"),
        Some(Severity::High) => (4, "High"),
    }
}

fn labels(item: &Value) -> Option<Vec<String>> {
    let assurance = format!("assurance:{}", item["action"]["assurance"].as_str()?);
    let each = |name: &'static str, list: &Value| {
        Vec::from_iter(list.as_array().into_iter().flatten().map(|word| format!("{name}:{}", text(word))))
    };
    Some(
        [
            vec![assurance],
            each("signal", &item["action"]["signals"]),
            each("rule", &item["authorization"]["rules"]),
        ]
        .concat(),
    )
}

fn agent(item: &Value, version: OcsfVersion) -> Option<Value> {
    let client = item["actor"]["client"].as_str().filter(|_| version == OcsfVersion::WITH_AGENT)?;
    Some(json!({ "name": client, "instance_uid": item["actor"]["conversation"] }))
}

/// Each resource that a step names, once.
fn resources(action: &Value) -> Option<Vec<Value>> {
    let mut resources = Vec::new();
    for step in action["steps"].as_array()?.iter().filter(|step| step["resource"].is_string()) {
        let resource =
            json!({ "name": step["resource"], "type": text(&step["operation"]).split('.').next() });
        if !resources.contains(&resource) {
            resources.push(resource);
        }
    }
    Some(resources).filter(|resources| !resources.is_empty())
}

const UNKNOWN: (u32, &str) = (0, "Unknown");
const SUCCESS: (u32, &str) = (1, "Success");
const FAILURE: (u32, &str) = (2, "Failure");
const RUNNING: (u32, &str) = (OTHER, "Running");

fn api_activity(item: &Value) -> Class<'_> {
    let (action, result) = (&item["action"], &item["result"]);
    let activity = match (text(&action["effect"]), text(&action["operation"]).split(' ').next()) {
        ("read", _) => (2, "Read"),
        ("destructive", _) => (4, "Delete"),
        ("write", Some("POST")) => (1, "Create"),
        ("write", _) => (3, "Update"),
        _ => UNKNOWN,
    };
    let status = match text(&result["category"]) {
        "running" => RUNNING,
        "completed" => SUCCESS,
        _ if result["uncertain"] == true => UNKNOWN,
        _ => FAILURE,
    };
    let code = result["status_code"].as_u64().or(result["exit_code"].as_u64());
    let destination = action["destination"].as_str();
    let mut actor = actor(item);
    actor["authorizations"] = json!([{ "decision": item["authorization"]["decision"] }]);
    let attributes = json!({
        "status_code": code.map(|code| code.to_string()),
        "status_detail": result["category"],
        "duration": result["duration_ms"],
        "actor": actor,
        "api": {
            // An agent's own tool has a name such as `Bash`, which says nothing of what it did.
            "operation": action[if action["assurance"] == "reported" { "operation" } else { "name" }],
            "service": { "name": destination },
            "request": { "uid": result["destination_request_id"] },
            "response": { "code": code },
        },
        "resources": resources(action),
        "src_endpoint": host(item),
        "dst_endpoint": destination.map(|name| endpoint(name, json!({ "port": action["port"] }))),
    });
    Class { uid: 6003, name: "API Activity", activity, status, attributes }
}

fn authentication<'a>(item: &Value, activity: (u32, &'a str)) -> Class<'a> {
    let attributes = json!({
        "user": user(item),
        "session": { "uid": item["actor"]["process_session"] },
        "actor": actor(item),
        "service": { "name": "Countersign gateway" },
        "dst_endpoint": host(item),
        "is_remote": false,
    });
    Class { uid: 3002, name: "Authentication", activity, status: SUCCESS, attributes }
}

fn authorize_session(item: &Value) -> Class<'_> {
    let decision = text(&item["authorization"]["decision"]);
    let (activity, status) = match decision {
        "approved" => ((1, "Assign Privileges"), SUCCESS),
        "revoked" => ((OTHER, "Revoke Privileges"), SUCCESS),
        _ => ((1, "Assign Privileges"), FAILURE),
    };
    let attributes = json!({
        "status_detail": decision,
        "user": user(item),
        "session": { "uid": item["actor"]["process_session"] },
        "privileges": item["authorization"]["actions"],
        "dst_endpoint": host(item),
    });
    Class { uid: 3003, name: "Authorize Session", activity, status, attributes }
}

fn application_lifecycle(item: &Value) -> Class<'_> {
    let activity = match text(&item["lifecycle"]["change"]) {
        "started" => (3, "Start"),
        "stopped" => (4, "Stop"),
        change => (OTHER, change),
    };
    let attributes = json!({
        "app": {
            "name": "Countersign gateway",
            "vendor_name": "Countersign",
            "uid": item["actor"]["host_id"],
            "version": item["lifecycle"]["version"],
        },
    });
    Class { uid: 6002, name: "Application Lifecycle", activity, status: SUCCESS, attributes }
}

fn actor(item: &Value) -> Value {
    let actor = &item["actor"];
    let file = actor["executable_digest"].as_str().map(|digest| {
        let hashes = json!([{ "algorithm_id": 3, "algorithm": "SHA-256", "value": digest }]);
        json!({ "name": actor["program"], "type_id": 1, "hashes": hashes })
    });
    json!({
        "user": user(item),
        "session": { "uid": actor["process_session"] },
        "process": {
            "uid": actor["process_session"],
            "name": actor["program"],
            "pid": actor["pid"],
            "parent_process": { "pid": actor["parent_pid"] },
            "file": file,
        },
    })
}

fn user(item: &Value) -> Value {
    json!({ "name": item["actor"]["local_account"], "uid_alt": item["actor"]["person"] })
}

fn host(item: &Value) -> Value {
    endpoint(text(&item["actor"]["host"]), json!({ "uid": item["actor"]["host_id"] }))
}

/// OCSF holds `ip` and `hostname` to grammars that a workstation's name need not follow.
fn endpoint(name: &str, mut endpoint: Value) -> Value {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    endpoint["name"] = name.into();
    match name.trim_matches(['[', ']']).parse::<std::net::IpAddr>() {
        Ok(address) => endpoint["ip"] = address.to_string().into(),
        Err(_) if name.split('.').all(is_label) => endpoint["hostname"] = name.into(),
        Err(_) => {}
    }
    endpoint
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn milliseconds(time: &Value) -> Option<i64> {
    text(time).parse().ok().map(Time::ms)
}

/// OCSF has no null, and an object must have something in it.
fn drop_absent(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| {
            drop_absent(field);
            !field.is_null() && field.as_object().is_none_or(|it| !it.is_empty())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(effect: &str, operation: &str, result: Value) -> (u64, u64) {
        let item = json!({ "kind": "action_finished", "action": { "effect": effect, "operation": operation }, "result": result });
        let OcsfEvent(event) = to_ocsf(&item, Id::default(), OcsfVersion::USUAL);
        (event["type_uid"].as_u64().unwrap(), event["status_id"].as_u64().unwrap())
    }

    #[test]
    fn the_effect_gives_the_activity_and_doubt_is_no_failure() {
        let result = |category, uncertain| json!({ "category": category, "uncertain": uncertain });
        assert_eq!(mapped("read", "POST /graphql", result("completed", false)), (600302, 1));
        assert_eq!(mapped("write", "POST /a", result("destination_rejected", false)), (600301, 2));
        assert_eq!(mapped("write", "systemctl restart", result("destination_timeout", true)), (600303, 0));
        assert_eq!(mapped("destructive", "POST /purge", result("running", false)), (600304, 99));
    }

    #[test]
    fn a_name_is_a_hostname_only_if_dns_would_take_it() {
        assert_eq!(
            endpoint("a-1.example", json!({})),
            json!({ "name": "a-1.example", "hostname": "a-1.example" })
        );
        assert_eq!(endpoint("[::1]", json!({})), json!({ "name": "[::1]", "ip": "::1" }));
        for name in ["Dana's laptop", "a_b", "-a", "a..b"] {
            assert_eq!(endpoint(name, json!({})), json!({ "name": name }));
        }
    }
}
