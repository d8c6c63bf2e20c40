//! Whoever can write to the database, and has no key, cannot have the server delete for them.

use super::*;

/// A host of Erin's has worked for five days, under a policy of seven years.
async fn five_days(settings: &str) -> (Fleet, [Host; 1]) {
    let fleet = Fleet::configured(&format!("{settings}{ONLY_ON_REQUEST}")).await;
    let mut hosts = fleet.enroll_for(Some("erin")).await;
    work_for(5, &fleet, &mut hosts).await;
    (fleet, hosts)
}

/// The run may be refused. Either way, all ten actions must still be there, with their records.
async fn assert_nothing_is_deleted(fleet: &mut Fleet, sql: &str) {
    let records = "SELECT sum(l.kept) FROM runs, unnest(chains, kept) AS l (chain, kept) WHERE chain IN (SELECT id FROM hosts)";
    fleet.stop_server().await;
    fleet.database.change(sql).await;
    fleet.start_server().await;
    fleet.api.status_of("/v1/retention/runs?wait=true", Some(json!({}))).await;
    assert_eq!((actions(fleet).await.len(), fleet.database.number(records).await), (10, 22), "{sql}");
}

#[tokio::test]
async fn a_hold_binds_whatever_the_tables_say() {
    let (mut fleet, hosts) = five_days(NO_WAITING).await;
    let since = fleet.clock.now() - DAY * 6;
    hold(&fleet, json!({ "host": hosts[0].id, "since": since, "until": since + DAY * 7 })).await;
    set_policy(&fleet, "1d").await;
    erase(&fleet, "erin").await;
    pass(&fleet, &hosts, DAY * 3);
    for sql in [
        "UPDATE runs SET times[array_position(first_sequences, 1::bigint)] = 1 WHERE 1 = ANY(first_sequences) AND last_index > 2;
         UPDATE erasures SET deferred = NULL",
        "UPDATE holds SET ends_ms = 1; UPDATE erasures SET deferred = NULL",
        "DELETE FROM holds; UPDATE erasures SET deferred = NULL",
    ] {
        assert_nothing_is_deleted(&mut fleet, sql).await;
    }
}

#[tokio::test]
async fn no_edit_makes_records_old_enough() {
    for sql in [
        "UPDATE policies SET keep_months = 0, keep_ms = 1",
        "UPDATE logs SET time_ms = time_ms * 2",
        "UPDATE runs SET times = array_fill(1, ARRAY[cardinality(times)])",
        "INSERT INTO expiries (tenant, record, policy, before_ms, certified_ms, witnesses, size, swept_to)
         SELECT tenant, 1, 1, time_ms, time_ms, 0, size, size FROM logs",
    ] {
        let (mut fleet, _hosts) = five_days(NO_WAITING).await;
        assert_nothing_is_deleted(&mut fleet, sql).await;
    }
}

#[tokio::test]
async fn no_edit_cuts_a_waiting_period_short_or_undoes_a_cancellation() {
    let (mut fleet, hosts) = five_days("[retention]\n").await;
    set_policy(&fleet, "1d").await;
    let erasure = erase(&fleet, "erin").await["id"].as_str().unwrap().to_owned();
    assert_nothing_is_deleted(
        &mut fleet,
        "UPDATE policies SET effective_ms = 1; UPDATE erasures SET effective_ms = requested_ms",
    )
    .await;
    fleet.api.post("/v1/index/rebuilds", json!({})).await;
    for path in ["/v1/retention/policies/2/cancel", &format!("/v1/erasures/{erasure}/cancel")] {
        fleet.api.post(path, json!({})).await;
    }
    pass(&fleet, &hosts, DAY * 8);
    assert_nothing_is_deleted(
        &mut fleet,
        "UPDATE policies SET cancelled_ms = NULL; UPDATE erasures SET cancelled_ms = NULL",
    )
    .await;
}

#[tokio::test]
async fn an_erasure_takes_no_account_that_only_the_table_gives_its_person() {
    let (fleet, _hosts) = five_days(NO_WAITING).await;
    fleet.database.change("UPDATE accounts SET person = 'lee'").await;
    assert_eq!((&erase(&fleet, "lee").await["erased"], actions(&fleet).await.len()), (&json!(0), 10));
}

#[tokio::test]
async fn a_count_that_was_put_there_by_hand_is_never_signed() {
    let (fleet, _hosts) = five_days(NO_WAITING).await;
    fleet.database.change("UPDATE daily_counts SET uncounted = 100").await;
    set_policy(&fleet, "2d").await;
    expire(&fleet).await;
    assert_eq!(total(&fleet).await, 10);
    assert_all_verifies(&fleet).await;
}
