//! The filters of steps find the same actions in lists, in counts and in the feed, and their rows go with their records.

use countersign_proof::{DigestKey, conversation_key};
use countersign_record::{
    Id, Signals,
    schema::{Action, ActionStarted, Assurance, Effect, PermissionMode, Signal, Step},
};
use serde_json::{Value, json};

use crate::harness::{DAY, Fleet, events};

pub fn step(operation: &str, effect: Effect, place: Option<(&str, &str)>, signals: &[Signal]) -> Step {
    Step {
        operation: operation.into(),
        effect: effect.into(),
        destination: place.map(|(host, _)| host.into()),
        resource: place.map(|(_, resource)| resource.into()),
        signals: Signals::of(signals).to_numbers(),
        target_digests: Vec::new(),
    }
}

/// The last step is the gravest. The action's name is its conversation's too.
pub fn reported(key: &DigestKey, name: &str, mode: PermissionMode, steps: Vec<Step>) -> ActionStarted {
    let mut started = events::started(Id::random(), Id::random());
    let (actor, gravest) = (started.actor.as_mut().unwrap(), steps.last().unwrap().clone());
    actor.client = Some(if mode == PermissionMode::Bypass { "codex" } else { "gemini" }.into());
    actor.conversation = Some(key.conversation(conversation_key(name)).to_vec());
    started.authority.as_mut().unwrap().set_permission_mode(mode);
    started.action = Some(Action {
        name: name.into(),
        assurance: Assurance::Reported.into(),
        operation: gravest.operation,
        effect: gravest.effect,
        destination: gravest.destination,
        resource: gravest.resource,
        target_digest: gravest.target_digests.first().cloned(),
        signals: Signals::from_numbers(
            &steps.iter().flat_map(|step| step.signals.clone()).collect::<Vec<_>>(),
        )
        .to_numbers(),
        steps,
        ..started.action.unwrap()
    });
    started
}

async fn a_working_day() -> Fleet {
    use {Effect::*, PermissionMode::*, Signal::*};
    let fleet = Fleet::configured("[retention]\nwaiting_period = '0s'\ncheck_every = '3650d'").await;
    let [mut host] = fleet.enroll().await;
    let key = host.home.enrollment().unwrap().digest_key;
    let aimed = |step, targets: &[&str]| Step {
        target_digests: targets.iter().map(|name| key.target(name).into()).collect(),
        ..step
    };
    let (shop, cluster) = (Some(("git.example.com", "Acme/shop")), Some(("k8s.example.com", "prod_eu")));
    let push = vec![
        step("git.commit", Write, None, &[ChecksSkipped]),
        step("git.push", Destructive, shop, &[Forced, DefaultBranch]),
    ];
    let look = vec![
        aimed(step("kubectl.get", Read, cluster, &[]), &["web"]),
        aimed(step("file.write", Write, None, &[]), &["/w/a", "a"]),
    ];
    let mut long =
        reported(&key, "long", Ask, vec![aimed(step("file.delete", Destructive, None, &[]), &["a"])]);
    let action = long.action.as_mut().unwrap();
    (action.signals, action.steps_dropped) = (Signals::of(&[CredentialRead]).to_numbers(), 3);
    for started in [reported(&key, "push", Bypass, push), reported(&key, "look", Ask, look), long] {
        let started = host.begin(started).await;
        host.finish(started).await;
    }
    host.act(1).await;
    host.miss_reports(2).await;
    host.connect();
    host.acknowledged().await;
    fleet
}

fn names(items: &[Value]) -> String {
    let mut names: Vec<_> = items.iter().map(|item| item["action"]["name"].as_str().unwrap()).collect();
    names.sort();
    names.join(" ")
}

#[tokio::test]
async fn one_step_must_meet_all_the_filters_of_steps() {
    let fleet = a_working_day().await;
    let conversation = fleet.api.list("/v1/actions?name=look").await[0]["actor"]["conversation"].take();
    let by_our_id = format!("conversation={}", conversation.as_str().unwrap());
    for (query, expected) in [
        ("operation=git.commit", "push"),
        ("operation=Git.*&signals=forced,default_branch", "push"),
        ("operation=git.commit&signals=forced", ""),
        ("signals=forced,checks_skipped", ""),
        ("operation=POST /v1/projects/*", "start_deployment"),
        ("resource=acme/shop", "push"),
        ("resource=*", "look push"),
        ("resource=*d_e*", "look"),
        ("resource=*o_d*", ""),
        ("resource=pro__eu*", ""),
        ("destination=*.example.com", "look push start_deployment"),
        ("destination=k8s.example.com&effect=read", "look"),
        ("destination=k8s.example.com&effect=write", ""),
        ("effect=read", ""),
        ("effect=write", "look start_deployment"),
        ("signals=credential_read", "long"),
        ("signals=credential_read&operation=*", ""),
        ("conversation=look", "look"),
        (&by_our_id, "look"),
        ("client=Codex", "push"),
        ("permission_mode=ask&effect=destructive", "long"),
    ] {
        let listed = fleet.api.list(&format!("/v1/actions?limit=1&{query}")).await;
        let feed = fleet.api.get(&format!("/v1/feed?kind=action_finished&{query}")).await;
        let counted = fleet.api.get(&format!("/v1/stats?{query}")).await;
        assert_eq!([names(&listed), names(feed["items"].as_array().unwrap())], [expected; 2], "{query}");
        assert_eq!(counted["total"], listed.len(), "{query}");
    }
    for (target, expected) in [("a", "long look"), ("/w/a", "look"), ("web", "look"), ("b", "")] {
        let listed = fleet.api.list(&format!("/v1/forensic/actions?limit=1&target={target}")).await;
        let feed = fleet.api.get(&format!("/v1/forensic/feed?kind=action_finished&target={target}")).await;
        assert_eq!([names(&listed), names(feed["items"].as_array().unwrap())], [expected; 2], "{target}");
    }
    assert_eq!(fleet.api.status_of("/v1/actions?signals=forced,nonsense", None).await, 400);
}

#[tokio::test]
async fn a_list_shows_an_action_as_the_feed_does() {
    let fleet = a_working_day().await;
    let listed = fleet.api.list("/v1/actions?name=push").await.remove(0);
    let fed = fleet.api.get("/v1/feed?kind=action_finished&name=push").await["items"][0].take();
    for part in ["sentence", "actor", "authorization", "action", "result"] {
        assert_eq!(listed[part], fed[part], "{part}");
    }
    let commit = json!({ "operation": "git.commit", "effect": "write", "signals": ["checks_skipped"] });
    assert_eq!(
        (&listed["action"]["steps"][0], &listed["action"]["resource"]),
        (&commit, &json!("Acme/shop"))
    );
    assert_eq!(
        (&listed["actor"]["subagent"], &listed["authorization"]["permission_mode"]),
        (&json!(false), &json!("bypass"))
    );
}

#[tokio::test]
async fn their_rows_are_audited_mended_and_expired() {
    const TABLES: [&str; 3] = ["action_steps", "other_targets", "missed_reports"];
    let fleet = a_working_day().await;
    let rows = async |table| fleet.database.number(&format!("SELECT count(*) FROM {table}")).await;
    assert!(fleet.api.verify().await.ok);
    for table in TABLES {
        let honest = rows(table).await;
        fleet.database.change(&format!("DELETE FROM {table}")).await;
        assert!(!fleet.api.verify().await.ok, "{table}");
        fleet.api.post("/v1/index/rebuilds", json!({})).await;
        assert_eq!(rows(table).await, honest, "{table}");
    }

    fleet
        .api
        .post("/v1/retention/policies", json!({ "keep": "1d", "requirement": "A test", "owner": "ada" }))
        .await;
    fleet.clock.advance(DAY * 2);
    fleet.api.post("/v1/retention/runs?wait=true", json!({})).await;
    for table in TABLES.into_iter().chain(["actors", "action_kinds"]) {
        assert_eq!(rows(table).await, 0, "{table}");
    }
    assert!(fleet.api.verify().await.ok);
}
