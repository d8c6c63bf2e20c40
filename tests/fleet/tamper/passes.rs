//! The scheduled full verification, in steps of a few records.

use super::*;
use crate::harness::{DAY, MINUTE, eventually};

/// Each record has a leaf of its own, so that steps end between starts and their finishes, and within sessions.
async fn trickled() -> (Fleet, [Host; 2]) {
    let fleet = Fleet::configured("[integrity]\nverify_step = 3\nverify_share = 100").await;
    let mut hosts: [Host; 2] = fleet.enroll().await;
    for host in &mut hosts {
        host.connect();
        for is_interrupted in [false, true, false] {
            host.acknowledged().await;
            let started = host.begin_action().await;
            host.acknowledged().await;
            if is_interrupted {
                host.crash().await;
                host.start().await;
                host.connect();
            } else {
                host.finish(started).await;
            }
        }
        fleet.receipted(host).await;
        host.disconnect();
    }
    // So that the check of new records finds nothing first.
    fleet.database.change("UPDATE logs SET verified_size = size").await;
    (fleet, hosts)
}

async fn until_pass(fleet: &Fleet, condition: &str) {
    eventually(condition, async || {
        fleet.clock.advance(MINUTE / 4);
        (fleet.database.number(&format!("SELECT count(*) FROM logs WHERE {condition}")).await == 1)
            .then_some(())
    })
    .await;
}

async fn found_by_a_pass(fleet: &Fleet) -> Vec<Value> {
    fleet.clock.advance(DAY);
    until_pass(fleet, r#"pass LIKE '%"next":null%'"#).await;
    fleet.api.findings().await
}

#[tokio::test]
async fn an_honest_log_passes_wherever_the_steps_end() {
    assert_eq!(found_by_a_pass(&trickled().await.0).await, [] as [Value; 0]);
}

#[tokio::test]
async fn each_kind_of_step_finds_its_own_kind_of_change() {
    for (sql, detail) in [
        ("UPDATE attempts SET category = 3 WHERE sequence = 9", "attempts: 1 edited, 0 hidden"),
        (
            "UPDATE attempts SET category = 0, uncertain = false WHERE sequence = 5",
            "attempts: 1 edited, 0 hidden",
        ),
        ("DELETE FROM attempts WHERE sequence = 4", "attempts: 0 edited, 1 hidden"),
        ("UPDATE sessions SET ended_ms = NULL", "sessions: 1 edited"),
        (
            "CREATE TABLE forged AS SELECT * FROM attempts LIMIT 1; UPDATE forged SET chain = 9999; INSERT INTO attempts TABLE forged",
            "1 invented",
        ),
        ("UPDATE action_kinds SET destination = 'harmless.example.com'", "action_kinds: 1 edited"),
        (
            "DELETE FROM attempts WHERE sequence = 9; DELETE FROM chain_leaves WHERE chain IN (SELECT id FROM hosts)",
            "signed head",
        ),
        ("UPDATE hosts SET name = 'other'", "hosts: 2 edited"),
        ("UPDATE daily_counts SET kept = 0", "daily_counts"),
    ] {
        let (fleet, _hosts) = trickled().await;
        fleet.database.change(sql).await;
        let findings = found_by_a_pass(&fleet).await;
        assert!(
            findings.iter().any(|finding| finding["detail"].as_str().unwrap().contains(detail)),
            "{sql}: {findings:?}"
        );
    }
}

#[tokio::test]
async fn a_pass_goes_on_from_its_place_after_a_crash() {
    let (mut fleet, [host, _]) = trickled().await;
    let mut lock = fleet.database.pool.begin().await.unwrap();
    sqlx::raw_sql("LOCK TABLE decisions").execute(&mut *lock).await.unwrap();
    fleet.clock.advance(DAY);
    until_pass(&fleet, "pass LIKE '%Rows%' AND pass_claimed_ms > 0").await;
    fleet.crash_server().await;
    lock.rollback().await.unwrap();

    // The steps that would see this are done, and the one that was cut off sees only that the rows differ.
    fleet.owner().edit_records(host.id, 4, Vec::clear).await;
    fleet.start_server().await;
    until_pass(&fleet, r#"pass LIKE '%"next":null%'"#).await;
    let findings = fleet.api.findings().await;
    assert!(
        !findings.is_empty() && findings.iter().all(|finding| finding["kind"] == "index_mismatch"),
        "{findings:?}"
    );
}

#[tokio::test]
async fn a_place_that_was_moved_starts_the_pass_again() {
    let (fleet, [host, _]) = trickled().await;
    found_by_a_pass(&fleet).await;
    fleet.owner().edit_records(host.id, 4, Vec::clear).await;
    fleet.database.change(r#"UPDATE logs SET pass = replace(pass, '"size":0', '"size":1')"#).await;
    until_pass(&fleet, r#"pass LIKE '%"next":null%' AND pass LIKE '%"size":0%'"#).await;
    assert_eq!(
        located(&fleet.api.findings().await[0]),
        ("broken_chain", (Reason::RecordsMissing, Some(host.id), Some(4)))
    );
}
