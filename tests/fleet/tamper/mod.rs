//! The tamper matrix: each way to falsify the record, and who notices it.

mod hosts;
mod index;
mod journals;
mod log;
mod passes;
mod records;
mod schedule;
mod tables;

use countersign_proof::verify::{Reason, Report};
use countersign_record::Id;
use serde_json::{Value, json};

use crate::harness::{Fleet, Host};

/// A problem's reason, host and first broken record.
type Located = (Reason, Option<Id>, Option<u64>);

fn problems(report: &Report) -> Vec<Located> {
    assert_eq!(report.ok, report.problems.is_empty());
    report.problems.iter().map(|it| (it.reason, it.host, it.sequence)).collect()
}

/// The same of a stored finding, with its kind.
fn located(finding: &Value) -> (&str, Located) {
    let evidence = &finding["evidence"];
    let reason = serde_json::from_value(evidence["reason"].clone()).unwrap();
    (finding["kind"].as_str().unwrap(), (reason, host_of(finding), evidence["sequence"].as_u64()))
}

fn host_of(finding: &Value) -> Option<Id> {
    finding["host"].as_str().map(|id| id.parse().unwrap())
}

/// The server stores exactly these findings, and no more on a second look.
async fn assert_server_finds(fleet: &Fleet, expected: &[(&str, Located)]) {
    for _ in 0..2 {
        assert!(!fleet.api.verify().await.ok);
        let findings = fleet.api.findings().await;
        let found: Vec<_> = findings.iter().map(located).collect();
        let same = found.len() == expected.len() && expected.iter().all(|it| found.contains(it));
        assert!(same, "expected {expected:#?}\nfound {findings:#?}");
    }
}

/// A stranger finds exactly these problems, whether or not the bundle carries the records.
async fn assert_stranger_finds(fleet: &Fleet, expected: &[Located]) {
    for proofs_only in [false, true] {
        let report = fleet.api.verify_export(json!({ "proofs_only": proofs_only }), None).await;
        assert_eq!(problems(&report), expected, "proofs only: {proofs_only}");
    }
}

/// Each host's next action becomes searchable.
async fn assert_ingestion_goes_on(fleet: &Fleet, hosts: &mut [Host]) {
    for host in hosts {
        host.connect();
        host.act(1).await;
        host.acknowledged().await;
        let found = fleet.api.list(&format!("/v1/actions?call={}", host.calls.last().unwrap())).await;
        assert_eq!(found.len(), 1);
        assert_eq!(host.status().alarm, None);
    }
}
