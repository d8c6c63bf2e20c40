//! Routine reads under a period of their own.

use countersign_record::Id;

use super::*;
use crate::harness::{HOUR, events};

async fn keep_routine(fleet: &Fleet, period: &str, query: &str) -> Value {
    let terms = json!({ "keep": "7y", "keep_routine": period, "requirement": "A test", "owner": "ada" });
    fleet.api.post(&format!("/v1/retention/policies{query}"), terms).await
}

/// Each start has a leaf of its own, so that a sweep's steps can fall between it and its finish.
async fn read(fleet: &Fleet, host: &mut Host, count: usize) {
    host.connect();
    for _ in 0..count {
        let started = host.begin(events::read(Id::default(), Id::random())).await;
        host.acknowledged().await;
        host.finish(started).await;
    }
    fleet.receipted(host).await;
    host.disconnect();
    let behind = "SELECT count(*) FROM logs JOIN alert_cursors USING (tenant) WHERE leaf < size";
    eventually("the alerts", async || (fleet.database.number(behind).await == 0).then_some(())).await;
}

async fn reads(fleet: &Fleet) -> usize {
    fleet.api.list("/v1/actions?effect=read").await.len()
}

#[tokio::test]
async fn only_routine_reads_go_early_and_not_while_they_are_held() {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let mut hosts: [Host; 2] = fleet.enroll().await;
    for host in &mut hosts {
        host.act(1).await;
        read(&fleet, host, 2).await;
    }
    // One that never finished stays.
    hosts[0].begin(events::read(Id::default(), Id::random())).await;
    read(&fleet, &mut hosts[0], 0).await;
    let held = hold(&fleet, json!({ "host": hosts[1].id })).await;
    pass(&fleet, &hosts, DAY * 3);
    read(&fleet, &mut hosts[0], 1).await;
    let stats = fleet.api.get("/v1/stats").await;

    assert_eq!(keep_routine(&fleet, "2d", "?dry_run=true").await["would_expire"], 5);
    assert_eq!(keep_routine(&fleet, "2d", "").await["keep_routine"], "2d");
    let run = expire(&fleet).await;
    assert_eq!((&run["routine"], &run["expired"], &run["held"]), (&json!(true), &json!(4), &json!(4)));
    assert_eq!((reads(&fleet).await, actions(&fleet).await.len()), (4, 6));
    assert_eq!(assert_all_verifies(&fleet).await.retention.policies[1].records.expired, 4);
    assert_eq!(expire(&fleet).await["state"], "nothing_due");

    pass(&fleet, &hosts, HOUR);
    release(&fleet, &held).await;
    assert_eq!(expire(&fleet).await["expired"], 4);
    assert_eq!((reads(&fleet).await, assert_all_verifies(&fleet).await.retention.records.expired), (2, 8));
    assert_eq!(fleet.api.get("/v1/stats").await, stats);

    // The full period then takes the rest, digests and all.
    pass(&fleet, &hosts, DAY * 3);
    set_policy(&fleet, "1d").await;
    expire(&fleet).await;
    assert_eq!((actions(&fleet).await.len(), assert_all_verifies(&fleet).await.present), (0, 0));
    assert_eq!(fleet.api.get("/v1/stats").await, stats);
}

#[tokio::test]
async fn it_waits_like_any_shorter_policy_then_runs_by_itself_and_spares_what_an_alert_names() {
    let fleet = Fleet::start().await;
    let mut hosts: [Host; 1] = fleet.enroll().await;
    read(&fleet, &mut hosts[0], 2).await;
    // The host has not heard of this rule, so it marks the read as routine.
    let rule = json!({ "name": "reads", "when": { "operation": "file.read" }, "then": "alert" });
    fleet.api.post("/v1/rules", json!({ "rules": [rule] })).await;
    read(&fleet, &mut hosts[0], 1).await;
    assert_eq!(keep_routine(&fleet, "1d", "").await["state"], "waiting");
    eventually("a sweep", async || {
        fleet.clock.advance(HOUR * 12);
        fleet.api.list("/v1/retention/runs").await.pop().filter(|run| run["state"] == "finished")
    })
    .await;
    assert_eq!((reads(&fleet).await, assert_all_verifies(&fleet).await.retention.records.expired), (1, 4));
}

#[tokio::test]
async fn a_finish_takes_its_start_from_an_earlier_sweep_along() {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let mut hosts: [Host; 1] = fleet.enroll().await;
    keep_routine(&fleet, "2d", "").await;
    let started = hosts[0].begin(events::read(Id::default(), Id::random())).await;
    read(&fleet, &mut hosts[0], 0).await;
    pass(&fleet, &hosts, DAY * 2);
    hosts[0].finish(started).await;
    read(&fleet, &mut hosts[0], 0).await;
    for (wait, left) in [(DAY, 1), (DAY * 2, 0)] {
        pass(&fleet, &hosts, wait);
        expire(&fleet).await;
        assert_eq!(
            (reads(&fleet).await, assert_all_verifies(&fleet).await.retention.records.expired),
            (left, 2 - 2 * left as u64)
        );
    }
}
