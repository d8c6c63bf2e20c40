use countersign_proof::{pack, verify::Ages};
use countersign_record::Id;

use super::*;
use crate::harness::{HOUR, MINUTE};

/// Every stored record of a host, as it would stand in a dump.
async fn sealed_records(fleet: &Fleet, host: Id) -> Vec<String> {
    let batches = fleet.database.batches().await;
    let entries =
        batches.iter().filter(|batch| batch.chain == host).flat_map(|batch| pack::entries(&batch.pack));
    entries
        .filter_map(|entry| {
            if let Ok(pack::Entry::Present(record)) = entry { Some(hex::encode(record)) } else { None }
        })
        .collect()
}

#[tokio::test]
async fn expiry_around_a_hold_and_an_erasure_leaves_digests_counts_and_certificates() {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let ([plain, held], [erased]) = (fleet.enroll().await, fleet.enroll_for(Some("erin")).await);
    let (mut hosts, start) = ([plain, held, erased], fleet.clock.now());
    work_for(8, &fleet, &mut hosts).await;
    let mut records = Vec::new();
    for host in &hosts {
        records.push(sealed_records(&fleet, host.id).await);
    }
    let stats = fleet.api.get("/v1/stats").await;
    assert_eq!(stats["total"], 48);

    // Days 0 to 5 expire, but for days 2 and 3 of one host.
    hold(&fleet, json!({ "host": hosts[1].id, "since": start + DAY * 2, "until": start + DAY * 4 })).await;
    set_policy(&fleet, "2d").await;
    let foreseen = fleet.api.post("/v1/retention/runs?dry_run=true", json!({})).await;
    assert_eq!(sealed_records(&fleet, hosts[0].id).await, records[0]);
    for run in [foreseen, expire(&fleet).await] {
        assert_eq!((&run["expired"], &run["held"]), (&json!(3 * 26 - 8), &json!(8)));
    }
    let foreseen =
        fleet.api.post("/v1/erasures?dry_run=true", json!({ "person": "erin", "reason": "To see" })).await;
    for erasure in [foreseen, erase(&fleet, "erin").await] {
        assert_eq!((&erasure["erased"], &erasure["deferred"]), (&json!(8), &json!(0)));
    }

    let summary = assert_all_verifies(&fleet).await.retention;
    assert_eq!(
        summary.records,
        RecordCounts { kept: 24, expired: 70, erased: 8, held: 8, ..RecordCounts::default() }
    );
    assert_eq!((summary.policies[1].records, summary.ages), (summary.records, Some(Ages::Claimed)));
    assert_eq!(fleet.api.get("/v1/stats").await, stats);
    assert_eq!(expire(&fleet).await["state"], "nothing_due");

    let dump = fleet.database.dump().await;
    let in_dump = |texts: &[String]| {
        (1..).zip(texts).filter(|(_, it)| dump.contains(*it)).map(|(at, _)| at).collect::<Vec<u64>>()
    };
    assert_eq!(in_dump(&records[0]), Vec::from_iter(27..=34));
    assert_eq!(in_dump(&records[1]), Vec::from_iter((11..=18).chain(27..=34)));
    assert_eq!(in_dump(&records[2]), [0; 0]);
    let calls = |host: &Host| in_dump(&host.calls.iter().map(Id::to_string).collect::<Vec<_>>());
    assert_eq!(hosts.each_ref().map(calls), [vec![13, 14, 15, 16], vec![5, 6, 7, 8, 13, 14, 15, 16], vec![]]);
    assert_eq!(fleet.database.number("SELECT count(*) FROM sessions").await, 0);
    assert_eq!(
        fleet.database.number(&format!("SELECT count(*) FROM actors WHERE host = '{}'", hosts[2].id)).await,
        0
    );
    assert!(!dump.contains("A lawsuit") && !dump.contains("They asked"));

    let action = format!("{}.11", hosts[1].id);
    let opened = fleet.api.get(&format!("/v1/forensic/actions/{action}")).await;
    assert_eq!((&opened["actor"]["pid"], opened["integrity"]["proof"].is_object()), (&json!(4242), true));
    assert_eq!(fleet.api.verify_export(json!({ "disclose": [action] }), None).await.disclosed.len(), 2);
    for period in
        [json!({ "since": start + DAY * 7 }), json!({ "since": start + DAY * 3, "until": start + DAY * 4 })]
    {
        assert_eq!(fleet.api.verify_export(period, None).await.problems, []);
    }
    assert_eq!(fleet.api.findings().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_hold_defers_an_erasure_until_it_ends_and_follows_its_person() {
    let fleet = Fleet::configured(NO_WAITING).await;
    let person = hold(&fleet, json!({ "person": "erin" })).await;
    let mut hosts: [Host; 1] = fleet.enroll_for(Some("erin")).await;
    work_for(1, &fleet, &mut hosts).await;
    let first_day = hold(&fleet, json!({ "until": fleet.clock.now() })).await;
    work_for(1, &fleet, &mut hosts).await;

    let erasure = erase(&fleet, "erin").await;
    let counts = |it: &Value| {
        (
            it["state"].as_str().unwrap().to_owned(),
            it["erased"].as_u64().unwrap(),
            it["deferred"].as_u64().unwrap(),
        )
    };
    assert_eq!(counts(&erasure), ("deferred".into(), 0, 9));
    pass(&fleet, &hosts, MINUTE);
    work_for(1, &fleet, &mut hosts).await;
    for (hold, expected) in [(person, ("deferred".into(), 4, 5)), (first_day, ("finished".into(), 9, 0))] {
        release(&fleet, &hold).await;
        eventually("the erasure", async || {
            fleet.clock.advance(MINUTE);
            (counts(&fleet.api.get(&format!("/v1/erasures/{}", erasure["id"].as_str().unwrap())).await)
                == expected)
                .then_some(())
        })
        .await;
        assert_eq!(assert_all_verifies(&fleet).await.retention.records.erased, expected.1);
    }
    // What came after the request stays.
    assert_eq!(fleet.api.list("/v1/actions").await.len(), 2);
}

#[tokio::test]
async fn expiry_runs_by_itself_and_reports_what_is_overdue() {
    let mut fleet = Fleet::configured(&format!("{NO_WAITING}check_every = '5d'")).await;
    let mut hosts: [Host; 1] = fleet.enroll().await;
    set_policy(&fleet, "1d").await;
    work_for(1, &fleet, &mut hosts).await;
    pass(&fleet, &hosts, DAY);
    assert_eq!(fleet.api.get("/v1/retention").await["overdue"], 6);
    assert_eq!(assert_all_verifies(&fleet).await.retention.records.overdue, 6);

    fleet.crash_server().await;
    fleet.start_server().await;
    eventually("an expiry", async || {
        fleet.clock.advance(HOUR * 6);
        fleet.api.list("/v1/retention/runs").await.pop().filter(|run| run["state"] == "finished")
    })
    .await;
    assert_eq!(
        assert_all_verifies(&fleet).await.retention.records,
        RecordCounts { expired: 6, ..RecordCounts::default() }
    );
    assert_eq!(
        fleet
            .database
            .number("SELECT (SELECT count(*) FROM actors) + (SELECT count(*) FROM action_kinds)")
            .await,
        0
    );
}

#[tokio::test]
async fn an_auditor_and_a_laptop_both_go_on_from_checkpoints_that_have_expired() {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let mut hosts: [Host; 2] = fleet.enroll().await;
    work_for(1, &fleet, &mut hosts).await;
    work_for(7, &fleet, &mut hosts[..1]).await;
    // Its checkpoint ends with the other host's leaf, which nothing will keep.
    hosts[1].clock.advance(DAY * 7);
    hosts[1].connect();
    let size = fleet.api.checkpoint().await.size;
    hosts[1].until("a receipt", |it| it.checkpoint_size == Some(size)).await;
    hosts[1].disconnect();
    work_for(7, &fleet, &mut hosts[..1]).await;
    let exported = fleet.api.verify_export(json!({}), None).await.checkpoint.unwrap().note;
    let exported = fleet.api.trust().await.log.open(&exported).unwrap();
    work_for(7, &fleet, &mut hosts[..1]).await;
    set_policy(&fleet, "1d").await;
    expire(&fleet).await;
    assert!(fleet.database.batches().await.iter().filter(|batch| batch.chain != Id::SERVICE).count() <= 4);
    let listed = fleet.database.number("SELECT sum(cardinality(indexes)) FROM chain_leaves").await;
    assert_eq!(listed, fleet.database.number("SELECT sum(cardinality(indexes)) FROM runs").await);

    hosts[1].clock.advance(DAY * 14);
    fleet.ship_actions(&mut hosts[1], 1).await;
    assert_all_verifies(&fleet).await;
    let report = fleet.api.verify_export(json!({ "compare_size": exported.size }), Some(&exported)).await;
    assert_eq!(report.problems, []);
}

#[tokio::test]
async fn a_copy_from_before_an_expiry_forks_and_brings_nothing_back() {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let mut hosts: [Host; 1] = fleet.enroll().await;
    work_for(2, &fleet, &mut hosts).await;
    fleet.ship_actions(&mut hosts[0], 1).await;
    hosts[0].crash().await;
    let mut copy = hosts[0].copy().await;
    hosts[0].start().await;
    work_for(4, &fleet, &mut hosts).await;
    set_policy(&fleet, "1d").await;
    expire(&fleet).await;

    copy.clock.advance(DAY * 4);
    copy.act(1).await;
    copy.connect();
    copy.acknowledged().await;
    let report = assert_all_verifies(&fleet).await;
    assert_eq!((report.forks[0].common_sequence, report.retention.records.kept), (12, 8));
}
