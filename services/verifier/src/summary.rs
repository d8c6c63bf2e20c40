//! A verifier's report, for people.

use std::io::{self, Write};

use countersign_proof::verify::{Ages, Problem, Reason, RecordCounts, Report, RetentionSummary};
use countersign_record::text::{self, counted, visible};

use crate::counts::{self, COLUMNS};

pub fn print(report: &Report) -> io::Result<()> {
    line(match report.ok {
        true => format!("Verified: {}.", counted(report.records, "record")),
        false => "FAILED.".into(),
    })?;
    scope(report)?;
    if report.problems.is_empty() {
        retention(&report.retention)?;
    }
    section("Warning", report.warnings.iter().cloned())?;
    report.problems.iter().try_for_each(problem)?;
    if report.problems_not_listed > 0 {
        line(format!("... and {}.", counted(report.problems_not_listed, "more problem")))?;
    }
    let forks = report.forks.iter().map(|fork| {
        format!(
            "Host {} was cloned or restored after record {}; both branches are kept.",
            fork.host, fork.common_sequence
        )
    });
    let seams = report.seams.iter().map(|seam| {
        format!(
            "Generation {} began at {}, after a restore that lost {}.",
            seam.generation,
            seam.started_at,
            counted(seam.lost_leaves, "head")
        )
    });
    let lost = report.lost.iter().map(|range| {
        format!(
            "Records {} to {} of chain {} could not be recovered.",
            range.first_sequence, range.last_sequence, range.chain
        )
    });
    section("Declared, and not tampering", forks.chain(seams).chain(lost))?;
    section(
        "Disclosed",
        report.disclosed.iter().map(|record| format!("Record {}: {}", record.sequence, record.sentence)),
    )?;
    section("Rules", crate::rules::versions(report).map(|(at, text)| format!("{at}: {text}")))?;
    section("Rules disclosed", crate::rules::disclosed(report).into_iter())?;
    section("Proved", report.proved.iter().cloned())?;
    section("Not proved", report.not_proved.iter().cloned())?;
    if report.problems.iter().any(|problem| problem.reason != Reason::Unreadable) {
        line("")?;
        line(
            "Preserve the storage as it is, and regenerate nothing: copy the database, the mirror and the host's state folder.",
        )?;
        line(
            "Do not rely on the interval, and compare it with the destinations' own logs, using `countersign reconcile`.",
        )?;
    } else if !report.problems.is_empty() {
        line("")?;
        line(
            "A bundle that cannot be read says nothing about the log. Keep it, and verify a fresh copy or export.",
        )?;
    }
    Ok(())
}

fn scope(report: &Report) -> io::Result<()> {
    let Some(checkpoint) = &report.checkpoint else { return Ok(()) };
    fact("log", Some(&checkpoint.origin))?;
    fact("checkpoint", Some(format!("size {}, root {}", checkpoint.size, checkpoint.root)))?;
    fact("received", report.since.zip(report.until).map(|(since, until)| format!("{since} to {until}")))?;
    let Report { present, withheld, rejected, .. } = report;
    let RecordCounts { expired, erased, .. } = report.retention.records;
    let resent = if report.resent > 0 {
        format!(", {} resent after their deletion", report.resent)
    } else {
        String::new()
    };
    let records = format!(
        "{present} present, {withheld} withheld, {expired} expired, {erased} erased, {rejected} rejected{resent}"
    );
    fact("records", Some(records))?;
    let ages = report.retention.ages.filter(|_| report.problems.is_empty()).map(|ages| match ages {
        Ages::Witnessed => "witnessed",
        Ages::PartlyWitnessed => "partly witnessed, and otherwise claimed by the server",
        Ages::Claimed => "claimed by the server, and not witnessed",
    });
    fact("ages", ages)
}

fn retention(summary: &RetentionSummary) -> io::Result<()> {
    if summary.policies.is_empty() {
        return Ok(());
    }
    let rows = summary.policies.iter().map(|policy| {
        let from =
            if policy.cancelled_at.is_some() { "cancelled".into() } else { policy.effective_at.to_string() };
        let routine = policy.keep_routine.as_ref().map(|keep| format!(" (routine {keep})"));
        joined(
            [policy.version.to_string(), policy.keep.clone() + &routine.unwrap_or_default(), from],
            counts::values(policy.records).map(|count| count.to_string()),
        )
    });
    line("")?;
    let headings = joined(["policy", "keep", "from"], COLUMNS.map(|(name, _)| name));
    text::table(headings, rows).iter().try_for_each(line)
}

fn joined<T>([a, b, c]: [T; 3], [d, e, f, g, h, i]: [T; 6]) -> [T; 9] {
    [a, b, c, d, e, f, g, h, i]
}

fn problem(problem: &Problem) -> io::Result<()> {
    line("")?;
    line(format!("Problem: {}", problem.detail))?;
    fact(
        "host",
        problem
            .host
            .map(|host| if host.is_servers() { "the server itself".into() } else { host.to_string() }),
    )?;
    fact("fork", problem.chain.filter(|chain| Some(*chain) != problem.host))?;
    fact("first broken", problem.sequence.map(|sequence| format!("record {sequence}")))?;
    fact(
        "last proved",
        problem.last_proved_sequence.filter(|last| *last > 0).map(|last| format!("record {last}")),
    )?;
    fact("leaf", problem.leaf)?;
    let interval = match (problem.since, problem.until) {
        (None, None) => None,
        (Some(since), None) => Some(format!("from {since} on")),
        (None, Some(until)) => Some(format!("up to {until}")),
        (Some(since), Some(until)) => Some(format!("{since} to {until}")),
    };
    fact("interval", interval)
}

fn fact(label: &str, value: Option<impl std::fmt::Display>) -> io::Result<()> {
    value.map_or(Ok(()), |value| line(text::fact(label, value)))
}

fn section(heading: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    for (position, item) in items.enumerate() {
        if position == 0 {
            line("")?;
            line(format!("{heading}:"))?;
        }
        line(format!("  - {item}"))?;
    }
    Ok(())
}

fn line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", visible(text.as_ref()))
}
