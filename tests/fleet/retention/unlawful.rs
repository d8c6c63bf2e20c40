//! Whoever owns the database and the log's key deletes against the rules.

use countersign_record::Id;
use std::collections::HashSet;

use countersign_proof::verify::Reason;
use countersign_record::{
    Time,
    schema::{RecordsExpired, Retention, notice, retention::Kind},
};

use super::*;

/// Two hosts have worked for six days, under a policy of three.
async fn six_days() -> (Fleet, [Host; 2]) {
    let fleet = Fleet::configured(&format!("{NO_WAITING}{ONLY_ON_REQUEST}")).await;
    let mut hosts = fleet.enroll().await;
    set_policy(&fleet, "3d").await;
    work_for(6, &fleet, &mut hosts).await;
    (fleet, hosts)
}

async fn leaves_before(fleet: &Fleet, time: Time) -> u64 {
    fleet.database.batches().await.iter().rfind(|batch| batch.time < time).unwrap().index + 1
}

/// Signs a certificate that says one age, and deletes all of another, whatever holds there are.
async fn certify_and_delete(fleet: &Fleet, stated_days: u32, deleted_days: u32) {
    let now = fleet.clock.now();
    let size = leaves_before(fleet, now - DAY * deleted_days).await;
    let certificate =
        RecordsExpired { policy: 2, before_at_ms: (now - DAY * stated_days).ms(), size, ages: vec![] };
    fleet
        .owner()
        .append_notice(
            now,
            notice::Kind::Retention(Retention { kind: Some(Kind::RecordsExpired(certificate)) }),
        )
        .await;
    fleet
        .database
        .change(&format!(
            "UPDATE logs SET expired_size = {size}; INSERT INTO pinned_tree_sizes SELECT tenant, {size} FROM logs")).await;
    fleet.database.drop_packs(|batch| batch.chain != Id::SERVICE && batch.index < size).await;
}

/// A stranger and the server find these reasons and no other, and the server stores a finding of that kind.
async fn assert_fails(fleet: &Fleet, kind: &str, expected: &[Reason]) {
    let reasons =
        |report: Report| report.problems.iter().map(|it| format!("{:?}", it.reason)).collect::<HashSet<_>>();
    let expected: HashSet<_> = expected.iter().map(|it| format!("{it:?}")).collect();
    assert_eq!(reasons(fleet.api.verify_export(json!({}), None).await), expected);
    assert!(reasons(fleet.api.verify().await).is_superset(&expected));
    assert!(fleet.api.findings().await.iter().any(|finding| finding["kind"] == kind));
}

/// The other tests differ from this one in a single respect each.
#[tokio::test]
async fn a_forged_certificate_that_keeps_the_rules_passes() {
    let (fleet, _) = six_days().await;
    certify_and_delete(&fleet, 3, 3).await;
    assert_eq!(fleet.api.verify_export(json!({}), None).await.problems, []);
}

#[tokio::test]
async fn the_oldest_record_deleted_by_sql() {
    let (fleet, _) = six_days().await;
    expire(&fleet).await;
    let batches = fleet.database.batches().await;
    let oldest = batches.iter().find(|batch| batch.chain != Id::SERVICE && !batch.pack.is_empty()).unwrap();
    fleet.database.drop_packs(|batch| batch == oldest).await;
    assert_fails(&fleet, "broken_chain", &[Reason::RecordsMissing]).await;
}

#[tokio::test]
async fn a_certificate_for_records_too_young() {
    let (fleet, _) = six_days().await;
    certify_and_delete(&fleet, 1, 1).await;
    assert_fails(&fleet, "unlawful_deletion", &[Reason::DeletedTooYoung]).await;
}

#[tokio::test]
async fn a_certificate_that_covers_held_records() {
    for is_for_one_host in [true, false] {
        let (fleet, hosts) = six_days().await;
        let (since, host) = (fleet.clock.now() - DAY * 5, is_for_one_host.then_some(hosts[0].id));
        hold(&fleet, json!({ "host": host, "since": since, "until": since + DAY })).await;
        certify_and_delete(&fleet, 3, 3).await;
        assert_fails(&fleet, "unlawful_deletion", &[Reason::DeletedUnderHold]).await;
    }
}

#[tokio::test]
async fn a_certificate_whose_range_was_widened() {
    let (fleet, _) = six_days().await;
    certify_and_delete(&fleet, 3, 1).await;
    assert_fails(&fleet, "unlawful_deletion", &[Reason::BeyondCertificate, Reason::RecordsMissing]).await;
}

#[tokio::test]
async fn a_removed_certificate() {
    let (fleet, _) = six_days().await;
    let record = expire(&fleet).await["id"].clone();
    fleet.database.drop_packs(|batch| batch.chain == Id::SERVICE && record == batch.first_sequence).await;
    let report = fleet.api.verify_export(json!({}), None).await;
    assert!(report.problems.iter().any(|it| it.reason == Reason::DeletionUncertified), "{report:#?}");
    assert!(!fleet.api.verify().await.ok);
}
