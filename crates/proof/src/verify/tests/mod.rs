mod bundles;
mod chains;
mod log;
mod routine;
mod signatures;

use countersign_record::Id;

use super::{Reason, Report};
use crate::{
    bundle::{Frame, Header},
    testing::*,
};

fn reasons(report: &Report) -> Vec<Reason> {
    assert_eq!(report.ok, report.problems.is_empty());
    assert_eq!(report.ok, !report.proved.is_empty());
    report.problems.iter().map(|problem| problem.reason).collect()
}

fn reasons_of(bundle: &[u8]) -> Vec<Reason> {
    reasons(&check(bundle))
}

/// Each problem of the whole log, with its chain and first broken record.
fn faults(world: &World) -> Vec<(Reason, Id, u64)> {
    let problems = check(&world.bundle()).problems;
    problems
        .iter()
        .map(|problem| (problem.reason, problem.chain.unwrap(), problem.sequence.unwrap()))
        .collect()
}

fn admits(report: &Report, words: &str) -> bool {
    report.not_proved.iter().any(|line| line.contains(words))
}
