//! What a server can delete under a policy's shorter period, with nobody but a keyless verifier to stop it.

use countersign_record::{
    Time,
    schema::{HoldPlaced, PolicySet, Retention, RoutineExpired, notice, retention::Kind},
};

use super::*;
use crate::{
    chain::plain_digest,
    pack::{self, Entry},
};

/// Each notice takes a second, and routine records are kept for two.
const POLICY: PolicySet = PolicySet {
    version: 1,
    keep_months: 12,
    keep_ms: 0,
    wait_ms: 0,
    keep_routine_months: 0,
    keep_routine_ms: 2000,
};
const SHIPPED_MS: i64 = 7000;

/// Leaf 6 has a routine record and another. `delete` chooses what stands for each.
fn after(policy: PolicySet, notices: &[Kind], delete: fn(Entry<'_>) -> Entry<'_>) -> Report {
    let mut world = World::small();
    let declare =
        |world: &mut World, kind| world.notice(notice::Kind::Retention(Retention { kind: Some(kind) }));
    declare(&mut world, Kind::PolicySet(policy));
    world.append(ANNA, &[vec![3, 1], vec![1, 1]]);
    world.now_ms += 2000;
    notices.iter().for_each(|kind| declare(&mut world, kind.clone()));
    world.log[6].pack = pack::rewrite(&world.log[6].pack, |_, entry| delete(entry)).unwrap();
    check(&world.bundle())
}

fn certificate(before_at_ms: i64) -> Kind {
    Kind::RoutineExpired(RoutineExpired { policy: 1, before_at_ms })
}

fn routine(entry: Entry<'_>) -> Entry<'_> {
    entry.without_routine()
}

#[test]
fn a_routine_record_may_go_only_under_a_certificate_that_its_policy_allows() {
    let report = after(POLICY, &[certificate(SHIPPED_MS + 1)], routine);
    assert_eq!(
        (reasons(&report), report.retention.policies[0].records.expired, report.present),
        (vec![], 1, 5)
    );

    let none = PolicySet { keep_routine_ms: 0, ..POLICY };
    let hold = Kind::HoldPlaced(HoldPlaced {
        id: vec![1; 16],
        all_hosts: true,
        until_at_ms: Time::MAX.ms(),
        ..Default::default()
    });
    for (policy, notices, reason) in [
        (POLICY, vec![], Reason::RecordUncertified),
        (POLICY, vec![certificate(SHIPPED_MS)], Reason::RecordUncertified),
        (POLICY, vec![certificate(SHIPPED_MS + 1001)], Reason::DeletedTooYoung),
        (none, vec![certificate(SHIPPED_MS + 1)], Reason::DeletedTooYoung),
        (POLICY, vec![hold, certificate(SHIPPED_MS + 1)], Reason::DeletedUnderHold),
    ] {
        assert_eq!(reasons(&after(policy, &notices, routine)), [reason]);
    }
}

#[test]
fn no_other_record_can_pass_for_a_routine_one() {
    let notices = [certificate(SHIPPED_MS + 1)];
    assert_eq!(
        reasons(&after(POLICY, &notices, |entry| Entry::Removed(entry.digest()))),
        [Reason::RecordUncertified]
    );
    let disguised = after(POLICY, &notices, |entry| match entry {
        Entry::Present(record) => Entry::RemovedRoutine(plain_digest(record)),
        other => other,
    });
    assert_eq!(reasons(&disguised), [Reason::RecordDiffers]);
}
