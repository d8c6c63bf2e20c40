//! A rule matches exactly what the same filters find in a search.

use countersign_record::{
    Id, Signals, Word,
    schema::{Action, ActionStarted, Assurance, Effect, PermissionMode, Signal, Step},
};
use countersign_rules::Subject;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::harness::{Fleet, events};

const SIGNALS: [Signal; 3] = [Signal::Forced, Signal::Recursive, Signal::SendsData];
const FILTERS: [(&str, &[&str]); 11] = [
    ("operation", &["git.push", "GIT.*", "*", "*.delete", "file.read"]),
    ("effect", &["read", "write", "destructive"]),
    ("destination", &["a.example", "*.example", "*"]),
    ("resource", &["acme/shop", "*prod*", "prod_e*", "*"]),
    ("signals", &["forced", "forced,recursive", "sends_data"]),
    ("name", &["bash", "Read"]),
    ("credential", &["deploy-production", "other"]),
    ("assurance", &["reported", "enforced"]),
    ("client", &["codex", "gemini"]),
    ("permission_mode", &["ask", "bypass"]),
    ("host_label", &["ci", "laptop"]),
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn any_step(rng: &mut Rng) -> Step {
    Step {
        operation: pick(rng, &["git.push", "git.fetch", "file.delete", "file.read"]).into(),
        effect: pick(rng, Effect::ALL).into(),
        destination: pick(rng, &[None, Some("a.example"), Some("b.example"), Some("c.test")]).map(Into::into),
        resource: pick(rng, &[None, Some("Acme/Shop"), Some("prod_eu"), Some("prod-eu")]).map(Into::into),
        signals: Signals::of(&Vec::from_iter(SIGNALS.into_iter().filter(|_| rng.u8(..3) == 0))).to_numbers(),
        target_digests: Vec::new(),
    }
}

/// One in five is a contract's.
fn any_call(rng: &mut Rng) -> ActionStarted {
    let mut started = events::started(Id::random(), Id::random());
    if rng.u8(..5) == 0 {
        return started;
    }
    let steps = Vec::from_iter((0..rng.usize(1..4)).map(|_| any_step(rng)));
    let gravest = steps.iter().max_by_key(|step| step.effect).unwrap().clone();
    started.actor.as_mut().unwrap().client = Some(pick(rng, &["codex", "gemini"]).into());
    started.authority.as_mut().unwrap().permission_mode =
        pick(rng, &[None, Some(PermissionMode::Ask), Some(PermissionMode::Bypass)]).map(Into::into);
    started.action = Some(Action {
        name: pick(rng, &["Bash", "Read"]).into(),
        assurance: Assurance::Reported.into(),
        credential: None,
        operation: gravest.operation,
        effect: gravest.effect,
        destination: gravest.destination,
        resource: gravest.resource,
        signals: Signals::from_numbers(&Vec::from_iter(steps.iter().flat_map(|step| step.signals.clone())))
            .to_numbers(),
        steps,
        ..started.action.unwrap()
    });
    started
}

#[tokio::test]
async fn a_rule_matches_what_its_filters_find() {
    let (fleet, mut rng, mut calls) = (Fleet::configured("").await, Rng::with_seed(1), Vec::new());
    let hosts: [_; 2] = fleet.enroll().await;
    for (mut host, label) in hosts.into_iter().zip(["ci", "laptop"]) {
        fleet.api.post(&format!("/v1/hosts/{}/labels", host.id), json!({ "labels": [label] })).await;
        for _ in 0..40 {
            let call = any_call(&mut rng);
            host.begin(call.clone()).await;
            calls.push((call, [label.to_owned()]));
        }
        host.connect();
        host.acknowledged().await;
    }
    let (mut rules, mut counts) = (Vec::new(), Map::new());
    for number in 0..150 {
        let filter = |rng: &mut Rng| {
            let (key, values) = pick(rng, &FILTERS);
            (key.to_owned(), json!(pick(rng, values)))
        };
        let when: Map<_, _> = (0..rng.usize(1..4)).map(|_| filter(&mut rng)).collect();
        let query =
            Vec::from_iter(when.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap())))
                .join("&");
        let typed = json!({ "name": format!("rule-{number}"), "then": "alert", "when": when });
        let rule =
            countersign_rules::read(std::slice::from_ref(&typed), &["codex", "gemini"]).unwrap().remove(0);

        let matches = |(call, labels): &&(ActionStarted, [String; 1])| {
            let (client, mode) = (
                call.actor.as_ref().unwrap().client.as_deref(),
                call.authority.as_ref().unwrap().permission_mode,
            );
            Subject::new(call.action.as_ref().unwrap(), client, mode, labels).matches(&rule)
        };
        let id = |(call, _): &(ActionStarted, _)| {
            Id::from_slice(&call.action.as_ref().unwrap().call_id).unwrap().to_string()
        };
        let mut matched = Vec::from_iter(calls.iter().filter(matches).map(id));
        let listed = fleet.api.list(&format!("/v1/actions?{query}")).await;
        let mut found = Vec::from_iter(listed.iter().map(|item| item["action"]["call_id"].as_str().unwrap()));
        matched.sort();
        found.sort();
        assert_eq!(matched, found, "{query}");
        counts.insert(rule.name, found.len().into());
        rules.push(typed);
        // The tenant's limit of requests goes by this clock.
        fleet.clock.advance(std::time::Duration::from_secs(1));
    }
    assert!(counts.values().filter(|count| (1..80).contains(&count.as_u64().unwrap())).count() > 100);
    assert_eq!(
        fleet.api.post("/v1/rules?dry_run=true", json!({ "rules": rules })).await["matches"],
        Value::from(counts)
    );
}
