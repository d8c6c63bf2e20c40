//! Deletion: what it takes, what it leaves, and what a verifier makes of it.

mod authority;
mod erasures;
mod holds;
mod jobs;
mod lawful;
mod life;
mod restores;
mod routine;
mod runs;
mod unlawful;
mod waiting;

use std::time::Duration;

use countersign_proof::verify::{RecordCounts, Report};
use serde_json::{Value, json};

use crate::harness::{DAY, Fleet, Host, eventually};

const NO_WAITING: &str = "[retention]\nwaiting_period = '0s'\n";
const ONLY_ON_REQUEST: &str = "check_every = '3650d'\n";

async fn set_policy(fleet: &Fleet, keep: &str) -> Value {
    fleet
        .api
        .post("/v1/retention/policies", json!({ "keep": keep, "requirement": "A test", "owner": "ada" }))
        .await
}

async fn hold(fleet: &Fleet, mut terms: Value) -> String {
    terms["reason"] = "A lawsuit".into();
    fleet.api.post("/v1/holds", terms).await["id"].as_str().unwrap().into()
}

async fn release(fleet: &Fleet, hold: &str) -> Value {
    fleet.api.post(&format!("/v1/holds/{hold}/release"), json!({})).await
}

async fn erase(fleet: &Fleet, person: &str) -> Value {
    fleet.api.post("/v1/erasures", json!({ "person": person, "reason": "They asked" })).await
}

async fn expire(fleet: &Fleet) -> Value {
    fleet.api.post("/v1/retention/runs?wait=true", json!({})).await
}

fn pass(fleet: &Fleet, hosts: &[Host], span: Duration) {
    fleet.clock.advance(span);
    hosts.iter().for_each(|host| host.clock.advance(span));
}

/// Each day, each host ships two actions as one batch: four records, and on its first day two more.
async fn work_for(days: u32, fleet: &Fleet, hosts: &mut [Host]) {
    for _ in 0..days {
        for host in &mut *hosts {
            host.act(2).await;
            host.connect();
            host.acknowledged().await;
            host.disconnect();
        }
        pass(fleet, hosts, DAY);
    }
}

async fn actions(fleet: &Fleet) -> Vec<Value> {
    fleet.api.list("/v1/actions").await
}

async fn total(fleet: &Fleet) -> Value {
    fleet.api.get("/v1/stats").await["total"].take()
}

/// The server and a stranger both find nothing wrong. Returns the stranger's report.
async fn assert_all_verifies(fleet: &Fleet) -> Report {
    assert_eq!(fleet.api.verify().await.problems, []);
    let mut transaction = fleet.database.as_server().await.begin(1).await.unwrap();
    assert_eq!(countersign_store::leaves::mislisted_chains(&mut transaction).await.unwrap(), []);
    assert_eq!(fleet.api.verify_export(json!({ "proofs_only": true }), None).await.problems, []);
    let report = fleet.api.verify_export(json!({}), None).await;
    assert_eq!(report.problems, []);
    report
}
