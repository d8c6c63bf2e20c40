//! Compaction, and deletions from runs that many hosts share.

use super::*;
use crate::harness::MINUTE;

const ROUNDS: usize = 14;

#[tokio::test]
async fn only_the_lock_of_deletions_is_waited_for_without_limit() {
    let fleet = Fleet::start().await;
    let transaction = fleet.database.as_server().await.begin(1).await.unwrap();
    let mut transaction = countersign_store::expiries::keep_out_exports(transaction).await.unwrap();
    let limit: String = sqlx::query_scalar("SHOW lock_timeout").fetch_one(&mut *transaction).await.unwrap();
    assert_eq!(limit, "30s");
}

/// On each of three days, two people's hosts take turns to ship one action.
async fn compacted() -> (Fleet, [Host; 2]) {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let ([erin], [lee]) = (fleet.enroll_for(Some("erin")).await, fleet.enroll_for(Some("lee")).await);
    let mut hosts = [erin, lee];
    for _ in 0..3 {
        for _ in 0..ROUNDS {
            for host in &mut hosts {
                host.act(1).await;
                host.connect();
                host.acknowledged().await;
                host.disconnect();
            }
        }
        pass(&fleet, &hosts, DAY);
    }
    let before = fleet.database.batches().await;
    eventually("compaction", async || {
        pass(&fleet, &hosts, MINUTE / 6);
        (fleet.database.number("SELECT count(*) FROM runs WHERE last_index < 64").await == 1).then_some(())
    })
    .await;
    assert!(before.len() > 64 && fleet.database.batches().await.starts_with(&before));
    (fleet, hosts)
}

#[tokio::test]
async fn a_hold_an_erasure_and_an_expiry_each_take_their_own_part_of_a_run() {
    let (fleet, mut hosts) = compacted().await;
    assert_all_verifies(&fleet).await;
    let since = fleet.clock.now() - DAY * 5 / 2;
    let held = hold(&fleet, json!({ "host": hosts[0].id, "since": since, "until": since + DAY })).await;
    erase(&fleet, "lee").await;
    assert_eq!(actions(&fleet).await.len(), 3 * ROUNDS);
    assert_all_verifies(&fleet).await;

    set_policy(&fleet, "36h").await;
    expire(&fleet).await;
    assert_eq!(actions(&fleet).await.len(), 2 * ROUNDS);
    assert_all_verifies(&fleet).await;

    release(&fleet, &held).await;
    expire(&fleet).await;
    fleet.ship_actions(&mut hosts[0], 1).await;
    assert_eq!(actions(&fleet).await.len(), ROUNDS + 1);
    assert_all_verifies(&fleet).await;
}

#[tokio::test]
async fn no_column_of_a_run_can_be_changed_unnoticed() {
    let (fleet, _hosts) = compacted().await;
    fleet
        .database
        .change("CREATE SCHEMA saved; CREATE TABLE saved.run AS SELECT * FROM runs WHERE last_index = 63")
        .await;
    for change in [
        "last_index = 40",
        "indexes[30] = 30",
        "chains[30] = chains[31]",
        "first_sequences[30] = 1",
        "last_sequences[30] = last_sequences[30] + 1",
        "times[30] = times[30] + 1",
        "head_ends[30] = 0",
        "pack_ends[30] = pack_ends[30] - 1",
        "tenant_id = ''",
        "heads = set_byte(heads, 3000, get_byte(heads, 3000) # 1)",
        "packs = set_byte(packs, 20000, get_byte(packs, 20000) # 1)",
    ] {
        fleet.database.change(&format!("UPDATE runs SET {change} WHERE last_index = 63")).await;
        assert!(!fleet.api.verify().await.ok, "{change}");
        fleet
            .database
            .change("DELETE FROM runs WHERE last_index < 64; INSERT INTO runs TABLE saved.run")
            .await;
    }
    assert_all_verifies(&fleet).await;
}
