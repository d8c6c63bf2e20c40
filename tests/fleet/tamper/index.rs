//! The database's owner changes what searches show, and leaves the records alone.

use countersign_store::leaves::{self, StoredBatch, StoredLeaf};

use super::*;

/// `sql` may say `$HOST`, and `$ROWS` for that host's search rows.
async fn tampered(sql: &str) -> (Fleet, [Host; 3], Vec<Value>) {
    let (fleet, hosts) = Fleet::with_history().await;
    let honest = shown(&fleet).await;
    let sql = sql.replace("$ROWS", "chain = (SELECT number FROM chains WHERE id = $HOST)");
    fleet.database.change(&sql.replace("$HOST", &format!("'{}'", hosts[1].id))).await;
    assert_ne!(shown(&fleet).await, honest);
    (fleet, hosts, honest)
}

async fn shown(fleet: &Fleet) -> Vec<Value> {
    [fleet.api.list("/v1/actions").await, fleet.api.list("/v1/sessions").await].concat()
}

async fn rebuild(fleet: &Fleet) {
    fleet.api.post("/v1/index/rebuilds", json!({})).await;
}

/// A row that no one record gives has no sequence number and no host.
async fn caught_and_mended(sql: &str, sequence: Option<u64>, detail: &str) {
    let (fleet, mut hosts, honest) = tampered(sql).await;
    let problem = (Reason::RowsDiffer, sequence.and(Some(hosts[1].id)), sequence);
    assert_server_finds(&fleet, &[("index_mismatch", problem)]).await;
    let finding = fleet.api.findings().await.remove(0);
    assert!(finding["detail"].as_str().unwrap().contains(detail), "{finding}");
    assert_stranger_finds(&fleet, &[]).await;

    rebuild(&fleet).await;
    assert_eq!(shown(&fleet).await, honest);
    assert_ingestion_goes_on(&fleet, &mut hosts).await;
    assert!(fleet.api.verify().await.ok);
    assert!(fleet.api.findings().await[0]["resolved_at"].is_string());
}

#[tokio::test]
async fn an_edited_row() {
    let sql = "UPDATE attempts SET category = 3 WHERE $ROWS AND sequence = 8";
    caught_and_mended(sql, Some(8), "attempts: 1 edited, 0 hidden, 0 invented").await;
}

#[tokio::test]
async fn hidden_rows() {
    let sql = "DELETE FROM attempts WHERE $ROWS AND sequence > 4";
    caught_and_mended(sql, Some(6), "attempts: 0 edited, 3 hidden, 0 invented").await;
}

#[tokio::test]
async fn an_invented_row() {
    let sql = "CREATE TABLE forged AS SELECT * FROM attempts WHERE $ROWS AND sequence = 8;
               UPDATE forged SET first_sequence = 5, sequence = 5; INSERT INTO attempts SELECT * FROM forged";
    caught_and_mended(sql, Some(5), "attempts: 0 edited, 0 hidden, 1 invented").await;
}

#[tokio::test]
async fn a_hidden_session() {
    caught_and_mended("DELETE FROM sessions WHERE $ROWS", Some(2), "sessions: 0 edited, 1 hidden").await;
}

#[tokio::test]
async fn an_edited_destination_that_many_rows_share() {
    caught_and_mended(
        "UPDATE action_kinds SET destination = 'harmless.example.com'",
        None,
        "action_kinds: 1 edited",
    )
    .await;
}

#[tokio::test]
async fn edited_counts() {
    let (fleet, _hosts) = Fleet::with_history().await;
    let honest = fleet.api.get("/v1/stats").await;
    fleet.database.change("UPDATE daily_counts SET kept = 0").await;
    assert_eq!(fleet.api.get("/v1/stats").await["total"], 0);
    assert_server_finds(&fleet, &[("index_mismatch", (Reason::RowsDiffer, None, None))]).await;
    rebuild(&fleet).await;
    assert_eq!(fleet.api.get("/v1/stats").await, honest);
    assert!(fleet.api.verify().await.ok);
}

/// The audit must not lean on any column that no signature covers.
#[tokio::test]
async fn rows_hidden_with_the_columns_that_lead_to_their_records() {
    let changes: [fn(&mut StoredBatch); 2] =
        [|batch| batch.chain = Id::random(), |batch| batch.first_sequence = 99];
    for change in changes {
        let (fleet, [_, host, _], honest) =
            tampered("DELETE FROM attempts WHERE $ROWS AND sequence > 6").await;
        let newest = |leaves: &mut Vec<StoredLeaf>| {
            change(&mut leaves.iter_mut().rfind(|leaf| leaf.batch.chain == host.id).unwrap().batch)
        };
        fleet.database.edit_leaves(newest).await;
        assert_server_finds(&fleet, &[("index_mismatch", (Reason::RowsDiffer, Some(host.id), Some(7)))])
            .await;
        rebuild(&fleet).await;
        // When a record was received is its leaf's row's to say.
        let undated = |mut items: Vec<Value>| {
            items.iter_mut().for_each(|it| _ = it["received_at"].take());
            items
        };
        assert_eq!(undated(shown(&fleet).await), undated(honest));
        assert!(fleet.api.findings().await[0]["resolved_at"].is_null(), "the leaf's row is still false");
    }
}

#[tokio::test]
async fn a_batch_taken_off_its_chains_list() {
    for change in [
        "sequences = trim_array(sequences, 1)",
        "sequences[cardinality(sequences)] = 9",
        "indexes = 0::bigint || indexes",
    ] {
        let (fleet, mut hosts) = Fleet::with_history().await;
        let (host, honest) = (hosts[1].id, shown(&fleet).await);
        fleet.database.change(&format!("UPDATE chain_leaves SET {change} WHERE chain = '{host}'")).await;
        let found = problems(&fleet.api.verify().await);
        assert!(
            found.iter().any(|it| (it.0, it.1) == (Reason::RowsDiffer, Some(host))),
            "{change}: {found:?}"
        );

        rebuild(&fleet).await;
        assert!(fleet.api.findings().await[0]["resolved_at"].is_string(), "{change}");
        assert_eq!(shown(&fleet).await, honest);
        assert_ingestion_goes_on(&fleet, &mut hosts).await;
        assert!(fleet.api.verify().await.ok);
    }
}

#[tokio::test]
async fn the_lists_of_all_chains_gone() {
    let (fleet, mut hosts, honest) = tampered("DELETE FROM chain_leaves").await;
    rebuild(&fleet).await;
    assert_eq!(shown(&fleet).await, honest);
    assert_ingestion_goes_on(&fleet, &mut hosts).await;
    assert!(fleet.api.verify().await.ok);
}

#[tokio::test]
async fn a_batch_that_the_keys_of_the_runs_lead_past() {
    let lower_key = "UPDATE runs SET last_index = last_index - 2";
    let empty_run = "INSERT INTO runs SELECT tenant, 3, '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '', '', '' FROM runs";
    for change in [lower_key, empty_run] {
        let (fleet, _hosts) = Fleet::with_history().await;
        let (batches, database) = (fleet.database.batches().await, fleet.database.as_server().await);
        let indexes = Vec::from_iter(batches.iter().map(|batch| batch.index));
        // Written again, the leaves are in one run.
        countersign_devtools::tampering::edit_leaves(&fleet.database.url, 1, |_| {}).await.unwrap();
        fleet.database.change(change).await;

        let mut transaction = database.begin(1).await.unwrap();
        let found = leaves::at(&mut transaction, &indexes).await.unwrap();
        let lost = Vec::from_iter(indexes.into_iter().filter(|index| found.iter().all(|it| it.0 != *index)));
        let mut unlisted = leaves::unlisted(&mut transaction, &batches).await.unwrap();
        unlisted.sort_unstable();
        assert!(!lost.is_empty(), "{change}");
        assert_eq!(unlisted, lost, "{change}");
    }
}

#[tokio::test]
async fn a_host_hidden_by_removing_it_from_the_lists() {
    for sql in [
        "DELETE FROM hosts WHERE id = $HOST",
        "DELETE FROM attempts WHERE $ROWS; DELETE FROM sessions WHERE $ROWS;
         DELETE FROM actors WHERE host = $HOST; DELETE FROM chains WHERE id = $HOST",
    ] {
        let (fleet, mut hosts, honest) = tampered(sql).await;
        let found = [(Reason::RowsDiffer, Some(hosts[1].id), Some(1)), (Reason::TableDiffers, None, None)];
        assert_server_finds(&fleet, &found.map(|it| ("index_mismatch", it))).await;
        rebuild(&fleet).await;
        assert_eq!(shown(&fleet).await, honest);
        assert_ingestion_goes_on(&fleet, &mut hosts).await;
    }
}

/// The rows may be all that is left of what the records said.
#[tokio::test]
async fn a_rebuild_leaves_the_rows_of_a_broken_chain_alone() {
    let (fleet, [_, host, _]) = Fleet::with_history().await;
    let honest = shown(&fleet).await;
    fleet.owner().edit_records(host.id, 7, Vec::clear).await;
    rebuild(&fleet).await;
    assert_eq!(shown(&fleet).await, honest);
}
