//! CI jobs expire whole, so that what remains does not grow with their number.

use countersign_proof::verify::Reason;
use countersign_record::Id;

use super::*;
use crate::harness::HOUR;

async fn with_token() -> (Fleet, String) {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    set_policy(&fleet, "2d").await;
    let enrollment = fleet.api.post("/v1/enrollments", json!({ "uses": 100, "expires_in": "300d" })).await;
    (fleet, enrollment["token"].as_str().unwrap().into())
}

async fn run_jobs(count: usize, fleet: &Fleet, token: &str, name: &str) {
    for _ in 0..count {
        let mut job = fleet.enroll_job(token, name).await;
        job.act(2).await;
        job.retire().await;
    }
}

async fn host_names(fleet: &Fleet) -> Vec<String> {
    fleet.database.texts("SELECT name FROM hosts ORDER BY name").await
}

#[tokio::test]
async fn nothing_that_remains_grows_with_the_number_of_past_jobs() {
    let mut remains = Vec::new();
    for count in [2, 20] {
        let (fleet, token) = with_token().await;
        run_jobs(count, &fleet, &token, "old").await;
        assert_all_verifies(&fleet).await;
        fleet.clock.advance(DAY * 3);
        run_jobs(1, &fleet, &token, "new").await;
        expire(&fleet).await;
        assert_eq!(host_names(&fleet).await, ["new"]);
        assert_eq!(assert_all_verifies(&fleet).await.retention.records.kept, 8);
        assert_eq!(total(&fleet).await, 2 * count + 2);
        assert_eq!(fleet.api.list("/v1/enrollments").await[0]["uses_left"], 99 - count);
        assert_eq!(fleet.api.get("/v1/feed").await["items"].as_array().unwrap().len(), 8);
        assert_eq!(fleet.api.findings().await, [] as [Value; 0]);
        let today = json!({ "since": fleet.clock.now() - HOUR });
        assert_eq!(fleet.api.verify_export(today.clone(), None).await.problems, []);
        let files = fleet.mirrored_files(&["service", "jobs", "revoked"]);
        remains.push((files, fleet.database.row_bytes().await, fleet.api.export(today).await.len()));
    }
    // A deeper tree takes a few more hashes. One job used to leave 2,000 and 815 bytes.
    let (few, many) = (remains[0], remains[1]);
    assert!(many.0 == few.0 && many.1 < few.1 + 2000 && many.2 < few.2 + 815, "{remains:?}");
}

#[tokio::test]
async fn a_job_that_spans_the_cutoff_or_was_killed_goes_in_two_steps() {
    let (fleet, token) = with_token().await;
    let (mut long, mut killed) =
        (fleet.enroll_job(&token, "long").await, fleet.enroll_job(&token, "killed").await);
    fleet.ship_actions(&mut killed, 1).await;
    let started = long.begin_action().await;
    fleet.ship_actions(&mut long, 0).await;
    fleet.clock.advance(DAY);
    long.clock.advance(DAY);
    long.finish(started).await;
    long.retire().await;
    fleet.clock.advance(DAY + HOUR);
    assert_eq!(expire(&fleet).await["expired"], 7);
    assert_eq!(host_names(&fleet).await, ["killed", "long"]);
    assert_all_verifies(&fleet).await;

    fleet.clock.advance(DAY * 31);
    eventually("the killed job's end", async || {
        fleet.clock.advance(HOUR);
        (fleet.database.number("SELECT count(*) FROM hosts WHERE revoked_ms IS NULL").await == 0)
            .then_some(())
    })
    .await;
    fleet.clock.advance(DAY * 3);
    expire(&fleet).await;
    assert_eq!((host_names(&fleet).await.len(), fleet.mirrored_files(&["jobs", "revoked"])), (0, 0));
    assert_all_verifies(&fleet).await;
    assert_eq!(expire(&fleet).await["state"], "nothing_due");
}

#[tokio::test]
async fn holds_keep_their_jobs_and_no_others() {
    let (fleet, token) = with_token().await;
    let start = fleet.clock.now();
    hold(&fleet, json!({ "since": start + HOUR, "until": start + HOUR * 3 })).await;
    for name in ["before", "during", "after", "named"] {
        run_jobs(2, &fleet, &token, name).await;
        fleet.clock.advance(HOUR * 2);
    }
    hold(&fleet, json!({ "host": "named" })).await;
    run_jobs(1, &fleet, &token, "named").await;
    fleet.clock.advance(DAY * 3);
    expire(&fleet).await;
    assert_eq!(host_names(&fleet).await, ["during", "during", "named", "named", "named"]);
    assert_eq!(assert_all_verifies(&fleet).await.retention.records.held, 40);

    // Whoever owns the database cannot pass a held job off as one that has expired.
    let held = fleet.database.texts("SELECT id::text FROM hosts WHERE name = 'named'").await;
    let is_held = |chain: Id| chain == Id::JOBS || held.contains(&chain.to_string());
    fleet.database.drop_packs(|batch| is_held(batch.chain)).await;
    let problems = fleet.api.verify_export(json!({}), None).await.problems;
    assert!(problems.iter().any(|problem| problem.reason == Reason::RecordInvalid), "{problems:?}");
}

#[tokio::test]
async fn an_edited_counter_neither_hides_a_job_nor_stops_the_next() {
    let (fleet, token) = with_token().await;
    run_jobs(1, &fleet, &token, "first").await;
    for (counter, name) in [(0, "lowered"), (500, "raised")] {
        fleet.database.change(&format!("UPDATE logs SET job_sequence = {counter}")).await;
        fleet.api.post("/v1/index/rebuilds", json!({})).await;
        run_jobs(1, &fleet, &token, name).await;
        assert_all_verifies(&fleet).await;
    }
    assert_eq!(host_names(&fleet).await, ["first", "lowered", "raised"]);
}

#[tokio::test]
async fn a_young_job_cannot_be_passed_off_as_expired() {
    let (fleet, token) = with_token().await;
    run_jobs(1, &fleet, &token, "old").await;
    fleet.clock.advance(DAY * 3);
    run_jobs(1, &fleet, &token, "new").await;
    expire(&fleet).await;
    fleet.database.drop_packs(|batch| batch.chain != Id::SERVICE).await;
    let problems = fleet.api.verify_export(json!({}), None).await.problems;
    let reasons = Vec::from_iter(problems.iter().map(|problem| problem.reason));
    assert_eq!(reasons, [Reason::RecordsMissing, Reason::ChainUnknown]);
}

#[tokio::test]
async fn a_restore_brings_back_the_jobs_that_have_not_expired() {
    let (mut fleet, token) = with_token().await;
    run_jobs(1, &fleet, &token, "backed-up").await;
    fleet.api.checkpoint().await;
    fleet.stop_server().await;
    fleet.database.back_up().await;
    fleet.start_server().await;
    let later = fleet.api.post("/v1/enrollments", json!({ "uses": 10, "expires_in": "300d" })).await;
    let token = later["token"].as_str().unwrap();
    run_jobs(2, &fleet, token, "expired").await;
    fleet.clock.advance(DAY * 3);
    expire(&fleet).await;
    run_jobs(1, &fleet, token, "lost").await;
    let mut running = fleet.enroll_job(token, "running").await;
    fleet.ship_actions(&mut running, 1).await;
    fleet.stop_server().await;
    fleet.database.restore().await;
    fleet.start_server().await;
    fleet.api.post("/v1/generations", json!({ "reason": "A drill" })).await;

    running.retire().await;
    assert_eq!(host_names(&fleet).await, ["lost", "running"]);
    let report = assert_all_verifies(&fleet).await;
    assert_eq!((report.lost.len(), report.retention.records.kept), (1, 6));
    assert_eq!(fleet.database.number("SELECT min(uses_left)::bigint FROM enrollments").await, 6);
}
