//! The operator changes the log itself: by SQL, and then with the server's own signing key.

use countersign_proof::head::Leaf;

use super::*;

/// Leaves nothing on the server's side that remembers the true log.
async fn restart_on_a_false_log(fleet: &mut Fleet, keep: impl Fn(u64, &Leaf) -> bool) {
    fleet.stop_server().await;
    fleet.owner().rebuild_log(keep).await;
    fleet.owner().empty_mirror();
    fleet.start_server().await;
}

/// Removes a chain's leaves past that record.
async fn remove_leaves(fleet: &Fleet, chain: Id, past: u64) {
    fleet
        .database
        .edit_leaves(|leaves| {
            leaves.retain(|leaf| leaf.batch.chain != chain || leaf.batch.last_sequence <= past)
        })
        .await;
}

/// The gateway raises its alarm, and the server halts with one finding that names it as the witness.
async fn assert_gateway_halts_the_log(fleet: &Fleet, host: &mut Host, kind: &str) {
    host.act(1).await;
    host.connect();
    host.until("an alarm", |status| status.alarm.is_some()).await;
    assert_eq!(host.status().acknowledged, None, "it keeps its records");
    let findings = fleet.api.findings().await;
    let halts: Vec<_> = findings.iter().filter(|it| it["evidence"]["held_by"].is_string()).collect();
    let [halt] = halts[..] else { panic!("expected one halt: {findings:#?}") };
    assert_eq!((halt["kind"].as_str(), host_of(halt)), (Some(kind), Some(host.id)));
    assert!(
        halt["evidence"]["their_checkpoint"].is_string() && halt["evidence"]["our_checkpoint"].is_string()
    );
    assert!(!fleet.api.verify().await.ok);
    assert!(!countersign_gateway::journal::verify(&host.home).unwrap().ok, "the gateway keeps the evidence");
}

#[tokio::test]
async fn a_tail_cut_with_its_heads() {
    let (fleet, mut hosts) = Fleet::with_history().await;
    let victim = hosts[1].id;
    remove_leaves(&fleet, victim, 6).await;
    let gap = (Reason::LeavesMissing, None, None);
    assert_stranger_finds(&fleet, &[gap]).await;
    // The server also knows how far each chain had got.
    let tail = (Reason::RecordsMissing, Some(victim), Some(7));
    assert_server_finds(&fleet, &[("broken_log", gap), ("broken_chain", tail)]).await;
    assert_ingestion_goes_on(&fleet, &mut hosts).await;
}

#[tokio::test]
async fn a_whole_host_removed_from_every_table() {
    let (fleet, [first, victim, last]) = Fleet::with_history().await;
    let id = victim.id;
    remove_leaves(&fleet, id, 0).await;
    let sql = format!(
        "DELETE FROM attempts WHERE chain = (SELECT number FROM chains WHERE id = '{id}');
         DELETE FROM sessions WHERE chain = (SELECT number FROM chains WHERE id = '{id}');
         DELETE FROM actors WHERE host = '{id}'; DELETE FROM chains WHERE id = '{id}'; DELETE FROM hosts WHERE id = '{id}'"
    );
    fleet.database.change(&sql).await;
    let (gap, absent) = ((Reason::LeavesMissing, None, None), (Reason::LeavesMissing, Some(id), Some(1)));
    let table = ("index_mismatch", (Reason::TableDiffers, None, None));
    assert_server_finds(&fleet, &[("broken_log", gap), ("broken_log", absent), table, table]).await;
    assert_ingestion_goes_on(&fleet, &mut [first, last]).await;
    assert_stranger_finds(&fleet, &[gap, absent]).await;
}

#[tokio::test]
async fn a_leaf_given_another_time() {
    let (fleet, _hosts) = Fleet::with_history().await;
    fleet.clock.advance(crate::harness::MINUTE / 60);
    let later = "UPDATE runs SET times[cardinality(times)] = times[cardinality(times)] + 1";
    fleet.database.change(&format!("{later} WHERE last_index = (SELECT size - 1 FROM logs)")).await;
    let differs = (Reason::RootDiffers, None, None);
    assert_server_finds(&fleet, &[("broken_log", differs)]).await;
}

#[tokio::test]
async fn a_log_signed_again_without_a_host() {
    let (mut fleet, [mut first, victim, mut last]) = Fleet::with_history().await;
    // From here on the last host's head names a checkpoint that includes the victim's.
    fleet.ship_actions(&mut last, 1).await;
    let earlier = fleet.api.checkpoint().await;
    restart_on_a_false_log(&mut fleet, |_, leaf| leaf.head.claimed().host != victim.id).await;

    let by_others =
        [(Reason::BehindHost, Some(first.id), Some(10)), (Reason::BehindHost, Some(last.id), Some(12))];
    let found = problems(&fleet.api.verify_export(json!({}), None).await);
    assert!(found.len() == 2 && by_others.iter().all(|it| found.contains(it)), "{found:?}");
    assert_server_finds(&fleet, &by_others.map(|it| ("rollback", it))).await;

    // Each export has been recorded, so by now the false log is as long as the true one was.
    while fleet.api.checkpoint().await.size < earlier.size {
        fleet.api.verify_export(json!({}), None).await;
    }
    let compared = problems(&fleet.api.verify_export(json!({}), Some(&earlier)).await);
    assert!(compared.contains(&(Reason::DiffersFromCheckpoint, None, None)), "{compared:?}");
    assert_gateway_halts_the_log(&fleet, &mut first, "split_view").await;
}

#[tokio::test]
async fn a_log_rolled_back_and_signed_again() {
    let (mut fleet, [.., mut last]) = Fleet::with_history().await;
    let earlier = fleet.api.checkpoint().await;
    restart_on_a_false_log(&mut fleet, |index, _| index < earlier.size - 3).await;

    assert!(fleet.api.verify().await.ok, "a prefix of a true log is true to itself");
    let compared = fleet.api.verify_export(json!({}), Some(&earlier)).await;
    assert_eq!(problems(&compared), [(Reason::BehindCheckpoint, None, None)]);
    assert_gateway_halts_the_log(&fleet, &mut last, "rollback").await;
}

#[tokio::test]
async fn a_log_rolled_back_under_the_running_server() {
    let (fleet, _hosts) = Fleet::with_history().await;
    let size = fleet.api.checkpoint().await.size;
    fleet.owner().rebuild_log(|index, _| index < size - 1).await;
    assert!(!fleet.api.verify().await.ok);
    let findings = fleet.api.findings().await;
    assert!(
        findings.iter().any(|it| it["kind"] == "rollback" && it["evidence"]["held_by"] == "this server"),
        "{findings:#?}"
    );
}

#[tokio::test]
async fn two_histories() {
    let (mut fleet, [mut shown_first, mut shown_second, _]) = Fleet::with_history().await;
    let common = fleet.api.checkpoint().await;
    fleet.ship_actions(&mut shown_first, 1).await;
    let first = fleet.api.checkpoint().await;

    restart_on_a_false_log(&mut fleet, |index, _| index < common.size).await;
    fleet.ship_actions(&mut shown_second, 1).await;
    let second = fleet.api.checkpoint().await;
    assert!(first.size == second.size && first.root != second.root);

    assert_eq!(problems(&fleet.api.verify_export(json!({}), Some(&second)).await), []);
    let compared = fleet.api.verify_export(json!({}), Some(&first)).await;
    assert_eq!(problems(&compared), [(Reason::DiffersFromCheckpoint, None, None)]);
    assert_gateway_halts_the_log(&fleet, &mut shown_first, "split_view").await;
}
