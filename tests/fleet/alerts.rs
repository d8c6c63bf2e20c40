//! Each alert is raised once, gathers its conversation's matches, and goes with its records.

use countersign_record::schema::{ActionStarted, Effect, PermissionMode, Signal};
use serde_json::{Value, json};

use crate::{
    harness::{DAY, Fleet, HOUR, Host, eventually},
    steps::{reported, step},
};

const ON_REQUEST: &str = "[retention]\nwaiting_period = '0s'\ncheck_every = '3650d'";

async fn under_a_rule(then: &str) -> (Fleet, Host) {
    let fleet = Fleet::configured(ON_REQUEST).await;
    let [host] = fleet.enroll_for(Some("erin")).await;
    publish(&fleet, then).await;
    // The starter rules are gone, which is an alert of its own.
    close(&fleet, &open(&fleet).await[0]).await;
    (fleet, host)
}

async fn publish(fleet: &Fleet, then: &str) {
    let rule =
        json!({ "name": "force-push", "when": { "signals": "forced" }, "then": then, "why": "Ask first." });
    fleet.api.post("/v1/rules", json!({ "rules": [rule] })).await;
}

fn push(host: &Host, conversation: &str) -> ActionStarted {
    let place = Some(("git.example.com", "acme/shop"));
    let steps = vec![step("git.push", Effect::Destructive, place, &[Signal::Forced])];
    let key = host.home.enrollment().unwrap().digest_key;
    let mut started = reported(&key, conversation, PermissionMode::Bypass, steps);
    started.actor.as_mut().unwrap().session_id = host.session.to_vec();
    started
}

async fn ship(fleet: &Fleet, host: &mut Host, started: ActionStarted) {
    let started = host.begin(started).await;
    host.finish(started).await;
    fleet.ship_actions(host, 0).await;
}

/// Once the whole log has been looked at.
async fn open(fleet: &Fleet) -> Vec<Value> {
    let size = fleet.database.number("SELECT size FROM logs").await;
    let reached = "SELECT coalesce(max(leaf), 0) FROM alert_cursors";
    eventually("the alerts", async || (fleet.database.number(reached).await >= size).then_some(())).await;
    fleet.api.list("/v1/alerts?state=open").await
}

/// Each open alert as `rule × count`, sorted.
async fn counts(fleet: &Fleet) -> Vec<String> {
    let alerts = open(fleet).await;
    let mut counts = Vec::from_iter(
        alerts.iter().map(|alert| format!("{} × {}", alert["rule"].as_str().unwrap(), alert["count"])),
    );
    counts.sort();
    counts
}

async fn close(fleet: &Fleet, alert: &Value) -> Value {
    let path = format!("/v1/alerts/{}/close", alert["id"].as_str().unwrap());
    fleet.api.post(&path, json!({ "resolution": "expected", "reason": "A test" })).await
}

#[tokio::test]
async fn ten_thousand_matches_in_one_conversation_are_one_alert() {
    let (fleet, mut host) = under_a_rule("alert").await;
    let first = push(&host, "one");
    let another = |_| {
        let mut started = first.clone();
        started.action.as_mut().unwrap().call_id = countersign_record::Id::random().to_vec();
        started
    };
    host.begin_all((0..10_000).map(another)).await;
    let other = push(&host, "two");
    ship(&fleet, &mut host, other).await;
    assert_eq!(counts(&fleet).await, ["force-push × 1", "force-push × 10000"]);
}

#[tokio::test]
async fn an_alert_is_raised_once_across_replicas_crashes_and_a_second_look() {
    let (mut fleet, mut host) = under_a_rule("alert").await;
    let replica = fleet.start_replica().await;
    for round in 0..3 {
        // The start and the finish come in batches of their own.
        let started = host.begin(push(&host, "one")).await;
        fleet.ship_actions(&mut host, 0).await;
        if round == 1 {
            fleet.crash_server().await;
            fleet.start_server().await;
        }
        host.finish(started).await;
        fleet.ship_actions(&mut host, 1).await;
    }
    let before = open(&fleet).await;
    assert_eq!(counts(&fleet).await, ["force-push × 3"]);
    replica.stop().await;

    fleet.stop_server().await;
    fleet.database.change("DELETE FROM alert_cursors").await;
    fleet.start_server().await;
    assert_eq!(counts(&fleet).await, ["force-push × 3"]);
    assert_eq!(open(&fleet).await[0]["id"], before[0]["id"]);
    let matches = format!("/v1/actions?alert={}", before[0]["id"].as_str().unwrap());
    assert_eq!(fleet.api.list(&matches).await, fleet.api.list("/v1/actions?signals=forced").await);
}

#[tokio::test]
async fn a_late_backlog_joins_an_open_alert_and_a_closed_one_stays_closed() {
    let (fleet, mut host) = under_a_rule("alert").await;
    let [first, late, later] = ["one"; 3].map(|name| push(&host, name));
    ship(&fleet, &mut host, first).await;
    fleet.clock.advance(DAY * 9);
    ship(&fleet, &mut host, late).await;
    assert_eq!(counts(&fleet).await, ["force-push × 2"]);

    let closed = close(&fleet, &open(&fleet).await[0]).await;
    assert_eq!((&closed["state"], &closed["closed_by"]), (&json!("closed"), &json!("ada")));
    assert_eq!(close(&fleet, &closed).await, closed);
    let path = format!("/v1/alerts/{}", closed["id"].as_str().unwrap());
    assert_eq!(
        fleet.api.status_of(&format!("{path}/close"), Some(json!({ "resolution": "incident" }))).await,
        409
    );
    ship(&fleet, &mut host, later).await;
    assert_eq!(counts(&fleet).await, ["force-push × 1"]);
    assert_eq!(fleet.api.get(&path).await, closed);
    assert_eq!(fleet.api.verify().await.problems, []);
}

#[tokio::test]
async fn only_a_host_that_knew_the_rule_has_run_against_it() {
    let (fleet, mut host) = under_a_rule("deny").await;
    let before_it_knew = host.begin(push(&host, "one")).await;
    host.finish(before_it_knew).await;
    host.clock.advance(HOUR);
    fleet.ship_actions(&mut host, 0).await;
    assert_eq!(counts(&fleet).await, ["force-push × 1"]);

    let mut knowing = push(&host, "one");
    let version = fleet.api.get("/v1/rules").await["version"].as_u64().unwrap();
    knowing.authority.as_mut().unwrap().rules_version = Some(version as u32);
    ship(&fleet, &mut host, knowing).await;
    assert_eq!(counts(&fleet).await, ["force-push × 2", "ran-against-rule × 1"]);

    // A gateway that leaves the version out of its record has still acknowledged it.
    host.clock.advance(HOUR);
    let silent = push(&host, "one");
    ship(&fleet, &mut host, silent).await;
    let [alert] = &fleet.api.list("/v1/alerts?rule=ran-against-rule").await[..] else {
        panic!("expected one")
    };
    assert_eq!((&alert["broken_rule"], &alert["severity"]), (&json!("force-push"), &json!("high")));
    assert_eq!(counts(&fleet).await, ["force-push × 3", "ran-against-rule × 2"]);
}

#[tokio::test]
async fn missed_reports_and_a_gateway_that_stayed_away_are_alerts() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    let late = |host: &Host, seconds| {
        let mut started = push(host, "one");
        let action = started.action.as_mut().unwrap();
        (action.delayed, action.delayed_seconds) = (true, seconds);
        started
    };
    let [restart, away, still_away] = [600, 601, 5000].map(|seconds| late(&host, seconds));
    ship(&fleet, &mut host, restart).await;
    assert_eq!(counts(&fleet).await, [""; 0]);
    ship(&fleet, &mut host, away).await;
    host.miss_reports(7).await;
    ship(&fleet, &mut host, still_away).await;
    assert_eq!(counts(&fleet).await, ["gateway-stopped × 2", "reports-missed × 1"]);
    let missed = fleet.api.list("/v1/alerts?rule=reports-missed").await.remove(0);
    assert!(missed["sentence"].as_str().unwrap().contains('7'), "{missed}");
}

#[tokio::test]
async fn an_act_that_weakens_the_record_is_an_alert_and_its_opposite_is_not() {
    let (fleet, _host) = under_a_rule("alert").await;
    let policy = |keep| json!({ "keep": keep, "requirement": "A test", "owner": "ada" });
    publish(&fleet, "deny").await;
    fleet.api.post("/v1/retention/policies", policy("8y")).await;
    let hold = fleet.api.post("/v1/holds", json!({ "reason": "A lawsuit" })).await;
    fleet.api.post("/v1/people", json!({ "name": "lee", "roles": ["analyst"] })).await;
    assert_eq!(counts(&fleet).await, [""; 0]);

    publish(&fleet, "ask").await;
    for (path, body) in [
        ("/v1/retention/policies", policy("1y")),
        (&format!("/v1/holds/{}/release", hold["id"].as_str().unwrap()), json!({})),
        ("/v1/erasures", json!({ "person": "erin", "reason": "They asked" })),
        ("/v1/people/lee/roles", json!({ "roles": ["admin"] })),
        ("/v1/people/lee/roles", json!({ "roles": ["admin", "analyst"] })),
    ] {
        fleet.api.post(path, body).await;
    }
    let raised =
        ["erasure-requested", "hold-released", "new-administrator", "retention-shortened", "rules-weakened"];
    assert_eq!(counts(&fleet).await, raised.map(|rule| format!("{rule} × 1")));

    // Rebuilding replays those acts, which is no news.
    let before = fleet.api.list("/v1/alerts").await;
    fleet.api.post("/v1/index/rebuilds", json!({})).await;
    assert_eq!(fleet.api.verify().await.problems, []);
    assert_eq!(fleet.api.list("/v1/alerts").await, before);
}

#[tokio::test]
async fn an_erasure_leaves_nothing_of_the_person_in_alerts() {
    let (fleet, mut host) = under_a_rule("alert").await;
    let [first, second] = ["one", "two"].map(|name| push(&host, name));
    ship(&fleet, &mut host, first).await;
    close(&fleet, &open(&fleet).await[0]).await;
    host.miss_reports(1).await;
    ship(&fleet, &mut host, second).await;
    open(&fleet).await;
    let shown = async || json!(fleet.api.list("/v1/alerts").await).to_string();
    let traces = ["erin", "dana", "laptop-1", "acme/shop"];
    let before = shown().await;
    assert_eq!(traces.map(|trace| before.contains(trace)), [true; 4]);

    fleet.clock.advance(HOUR);
    fleet.api.post("/v1/erasures", json!({ "person": "erin", "reason": "They asked" })).await;
    let after = shown().await;
    assert_eq!(traces.map(|trace| after.contains(trace)), [false; 4]);
    let left = "SELECT (SELECT count(*) FROM alert_matches) + count(*) FROM alerts WHERE record IS NULL";
    assert_eq!(fleet.database.number(left).await, 0);
    assert_eq!(fleet.api.verify().await.problems, []);
}

#[tokio::test]
async fn an_alert_shrinks_and_goes_as_its_records_expire() {
    let (fleet, mut host) = under_a_rule("alert").await;
    fleet
        .api
        .post("/v1/retention/policies", json!({ "keep": "3d", "requirement": "A test", "owner": "ada" }))
        .await;
    close(&fleet, &open(&fleet).await[0]).await;
    for _ in 0..2 {
        let started = push(&host, "one");
        ship(&fleet, &mut host, started).await;
        open(&fleet).await;
        fleet.clock.advance(DAY * 2);
    }
    for left in [&["force-push × 1"][..], &[]] {
        fleet.api.post("/v1/retention/runs?wait=true", json!({})).await;
        assert_eq!(counts(&fleet).await, left);
        fleet.clock.advance(DAY * 2);
    }
}
