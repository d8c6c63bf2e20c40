//! The database's owner edits what the service chain has declared.

use countersign_proof::verify::Problem;

use super::*;
use crate::harness::{DAY, eventually};

/// The tables that are not derived from the service chain, and what vouches for each.
const NOT_DECLARED: [(&str, &str); 10] = [
    ("runs expired_leaf_hashes", "they are the log, which the verifier checks"),
    ("chain_leaves", "a full verification looks up each leaf in it"),
    ("cosignatures age_proofs", "witnesses have signed them"),
    (
        "actors action_kinds action_steps attempts other_targets sessions decisions missed_reports inventory",
        "they are derived from the hosts' records",
    ),
    ("alerts alert_matches alert_cursors", "they only point to records, and are no evidence themselves"),
    ("keyring", "it is encrypted, and the mirror has a copy"),
    ("approval_requests", "they are encrypted, and gateways send them again"),
    ("collectors webhook_outbox", "they note what has been sent"),
    ("verifications pinned_tree_sizes", "they note work that was done"),
    ("_sqlx_migrations", "a server compares it with its own"),
];

/// The columns of the other tables that the chain does not determine.
const PROGRESS: [(&str, &str); 9] = [
    ("hosts", "blocks_held rules_held held_ms"),
    ("chains", "sequence link contact_ms stopped caught_up_ms"),
    ("expiries", "swept_to swept expired held"),
    ("erasures", "deferred holds_ended"),
    ("daily_counts", "kept"),
    ("delivery_targets", "id holder due_ms delivered_ms failures error"),
    ("findings", "detail evidence found_ms recorded"),
    ("tenants", "number id name wrapped_keys"),
    (
        "logs",
        "size frontier time_ms checkpoint checkpoint_frontier halted_generation halted_size mirrored_sequence \
         job_sequence mirrored_job_sequence verified_size verified_all_ms pass pass_claimed_ms compacted_size",
    ),
];

/// An edit of one of these keeps the server from answering, or makes it sign what no verifier accepts.
const NOTICED_AT_ONCE: [&str; 3] = ["logs.generation", "logs.sealing_key", "tenants.suspended"];

/// Every table that the chain determines has a row.
async fn lived_in() -> Fleet {
    let mut fleet = Fleet::configured(
        "[retention]\nwaiting_period = '0s'\ncheck_every = '3650d'\n[integrity]\nverify_new_every = '3650d'\n\
         [[webhook_destinations]]\nurl = 'http://127.0.0.1:9'",
    )
    .await;
    let [mut host] = fleet.enroll_for(Some("erin")).await;
    fleet.stop_server().await;
    fleet.database.back_up().await;
    fleet.start_server().await;
    fleet.api.post("/v1/groups", json!({ "name": "security", "roles": ["analyst"] })).await;
    fleet.stop_server().await;
    fleet.database.restore().await;
    fleet.start_server().await;
    fleet.api.post("/v1/generations", json!({ "reason": "A test" })).await;

    fleet.ship_actions(&mut host, 1).await;
    fleet.clock.advance(DAY * 2);
    host.act(1).await;
    let journal = rusqlite::Connection::open(host.home.path().join("journal.db")).unwrap();
    journal.execute("UPDATE records SET record = x'00' WHERE sequence = 6", ()).unwrap();
    fleet.ship_actions(&mut host, 1).await;
    for (path, body) in [
        ("/v1/retention/policies", json!({ "keep": "1d", "requirement": "A test", "owner": "ada" })),
        ("/v1/retention/runs?wait=true", json!({})),
        ("/v1/erasures", json!({ "person": "erin", "reason": "A test" })),
        ("/v1/holds", json!({ "host": host.id, "reason": "A test" })),
        ("/v1/blocks", json!({ "credential": "deploy" })),
        (
            "/v1/contracts",
            json!({ "text": include_str!("../../../examples/contracts/start_deployment.toml") }),
        ),
        ("/v1/personal-data", json!({ "person": "erin", "reason": "A test" })),
        ("/v1/tokens", json!({ "name": "siem", "roles": ["analyst"] })),
        ("/v1/webhooks", json!({ "url": "http://127.0.0.1:9" })),
    ] {
        fleet.api.post(path, body).await;
    }
    let alert = fleet.api.list("/v1/alerts").await[0]["id"].as_str().unwrap().to_owned();
    fleet.api.post(&format!("/v1/alerts/{alert}/close"), json!({ "resolution": "expected" })).await;
    assert_eq!(fleet.api.verify().await.problems, []);
    fleet
}

/// A table's rows, without what only notes progress.
async fn contents(fleet: &Fleet, table: &str) -> Vec<String> {
    let progress =
        PROGRESS.iter().find(|(it, _)| *it == table).map_or("", |(_, columns)| columns).replace(' ', ",");
    let only = match table {
        "findings" => "WHERE kind = 'rejected_record'",
        "daily_counts" => "WHERE deleted <> 0 OR uncounted <> 0",
        _ => "",
    };
    fleet
        .database
        .texts(&format!(
            "SELECT (to_jsonb(t) - '{{{progress}}}'::text[])::text FROM {table} t {only} ORDER BY 1"
        ))
        .await
}

/// Makes all the edits, each in another table, since one verification finds them all.
async fn caught_and_mended(fleet: &Fleet, edits: &[(&str, String)]) {
    let mut honest = Vec::new();
    for (table, sql) in edits {
        honest.push(contents(fleet, table).await);
        fleet.database.change(sql).await;
    }
    let problems = fleet.api.verify().await.problems;
    fleet.api.post("/v1/index/rebuilds", json!({})).await;
    for ((table, sql), honest) in edits.iter().zip(honest) {
        let names_it =
            |it: &Problem| it.reason == Reason::TableDiffers && it.detail.starts_with(&format!("{table}: "));
        assert!(problems.iter().any(names_it), "{sql}: {problems:#?}");
        assert_eq!(contents(fleet, table).await, honest, "{sql}");
    }
}

/// A new table or column fails this until the audit has it, or it is listed above.
#[tokio::test]
async fn an_edit_of_any_column_of_any_table_is_caught_and_mended() {
    let fleet = lived_in().await;
    let tables =
        fleet.database.texts("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'").await;
    let is_listed = |list: &str, name: &str| list.split(' ').any(|it| it == name);
    let mut by_table = Vec::new();
    for table in tables.iter().filter(|table| !NOT_DECLARED.iter().any(|(list, _)| is_listed(list, table))) {
        if table == "providers" {
            by_table.push((
                table.as_str(),
                vec!["INSERT INTO providers SELECT tenant, 'https://id.test', '' FROM logs".into()],
            ));
            continue;
        }
        let columns = format!(
            "SELECT column_name || ' ' || udt_name FROM information_schema.columns
             WHERE table_schema = 'public' AND table_name = '{table}' AND column_name <> 'tenant'"
        );
        // One row of each, which the server does not need in order to answer.
        let row = match table.as_str() {
            "people" => "name = 'erin'",
            "tokens" => "kind = 'service'",
            "chains" => "number > 0",
            "daily_counts" => "deleted > 0",
            "findings" => "kind = 'rejected_record'",
            _ => "true",
        };
        let one = format!("ctid = (SELECT max(ctid) FROM {table} WHERE {row})");
        let mut edits = Vec::new();
        for column in fleet.database.texts(&columns).await {
            let (column, kind) = column.split_once(' ').unwrap();
            let is_progress = PROGRESS.iter().any(|(it, columns)| it == table && is_listed(columns, column));
            if is_progress || NOTICED_AT_ONCE.contains(&&*format!("{table}.{column}")) {
                continue;
            }
            let other = match kind {
                "int2" | "int4" | "int8" => format!("coalesce({column}, 0) # 64"),
                "bool" => format!("NOT {column}"),
                "uuid" => "gen_random_uuid()".into(),
                "text" if table == "findings" => "'fork'".into(),
                "text" => format!("concat({column}, 'x')"),
                "bytea" => "sha256('x')".into(),
                "_text" => "'{admin}'".into(),
                "_uuid" => "'{}'".into(),
                _ => panic!("no edit for the type of {table}.{column}"),
            };
            edits.push(format!("UPDATE {table} SET {column} = {other} WHERE {one}"));
        }
        if !["logs", "tenants"].contains(&table.as_str()) {
            edits.push(format!("DELETE FROM {table} WHERE {one}"));
        }
        by_table.push((table, edits));
    }
    while by_table.iter().any(|(_, edits)| !edits.is_empty()) {
        let round: Vec<_> =
            by_table.iter_mut().filter_map(|(table, edits)| Some((*table, edits.pop()?))).collect();
        caught_and_mended(&fleet, &round).await;
    }
    assert_eq!(fleet.api.verify().await.problems, []);
}

#[tokio::test]
async fn an_edited_table_is_found_even_beside_a_broken_chain() {
    let (fleet, [host, ..]) = Fleet::with_history().await;
    fleet.owner().edit_records(host.id, 7, Vec::clear).await;
    fleet.database.change("UPDATE hosts SET name = 'innocent'").await;
    let reasons: Vec<_> =
        problems(&fleet.api.verify().await).into_iter().map(|(reason, ..)| reason).collect();
    assert_eq!(reasons, [Reason::RecordsMissing, Reason::TableDiffers]);
}

#[tokio::test]
async fn a_finding_of_the_servers_own_cannot_be_deleted_unnoticed() {
    let (fleet, _hosts) = Fleet::with_history().await;
    fleet.database.change("DELETE FROM sessions").await;
    fleet.api.verify().await;
    fleet.api.post("/v1/index/rebuilds", json!({})).await;
    fleet.database.change("DELETE FROM findings").await;
    let [problem] = &fleet.api.verify().await.problems[..] else { panic!("expected one problem") };
    assert!(problem.detail.contains("findings: 0 edited, 3 hidden"), "{problem:?}");
}

#[tokio::test]
async fn no_column_excuses_a_hidden_row() {
    let (fleet, [mut host, ..]) = Fleet::with_history().await;
    host.begin_action().await;
    fleet.ship_actions(&mut host, 1).await;
    let hide =
        "DELETE FROM attempts WHERE sequence = 11; UPDATE daily_counts SET kept = 0 WHERE category = 0;
                UPDATE chains SET deleted_sequence = 99";
    fleet.database.change(hide).await;
    assert!(problems(&fleet.api.verify().await).contains(&(Reason::RowsDiffer, Some(host.id), Some(11))));
}

#[tokio::test]
async fn no_edit_of_its_row_lifts_a_block() {
    let (mut fleet, [mut host, ..]) = Fleet::with_history().await;
    fleet.api.post("/v1/blocks", json!({ "credential": "deploy" })).await;
    fleet.stop_server().await;
    fleet.database.change("UPDATE blocks SET lifted = placed, changed_sequence = 9999").await;
    fleet.start_server().await;
    host.connect();
    let held = format!("SELECT blocks_held FROM hosts WHERE id = '{}'", host.id);
    let placed = fleet.database.number("SELECT placed_sequence FROM blocks").await;
    let held = eventually("the list", async || {
        Some(fleet.database.number(&held).await).filter(|held| *held >= placed)
    })
    .await;
    assert_eq!(held, placed);
}
