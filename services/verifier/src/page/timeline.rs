//! Policies, rules, deletions, holds and restores, in the order in which they happened.

use countersign_proof::verify::{ErasureSummary, ExpirySummary, HoldSummary, PolicySummary, Report};
use countersign_record::{Time, text::counted};
use maud::{Markup, html};

use super::words::{period, when};

struct Entry {
    at: Time,
    kind: &'static str,
    text: String,
}

pub fn render(report: &Report) -> Markup {
    html! {
        table.timeline {
            tbody {
                @for entry in entries(report) {
                    tr { td { (when(entry.at)) } td { span.kind.(entry.kind) { (entry.kind) } } td { (entry.text) } }
                }
            }
        }
        p.small.muted {
            "The timeline is of the whole log, by the server's clock. Names, reasons and each policy's requirement are "
            "encrypted in the file: ask the compliance officer for them."
        }
    }
}

fn entries(report: &Report) -> Vec<Entry> {
    let retention = &report.retention;
    let mut entries: Vec<_> = retention.policies.iter().flat_map(policy).collect();
    entries.extend((1..).zip(&retention.holds).flat_map(|(number, summary)| hold(number, summary)));
    entries.extend(
        (1..).zip(&retention.erasures).flat_map(|(number, summary)| erasure(number, summary, report)),
    );
    entries.extend(crate::rules::versions(report).map(|(at, text)| Entry { at, kind: "rules", text }));
    entries.extend(report.seams.iter().map(|seam| Entry {
        at: seam.started_at,
        kind: "restore",
        text: format!(
            "The server went on from a backup, which lacked {} of the log's entries.",
            seam.lost_leaves
        ),
    }));
    entries.extend(report.forks.iter().map(|fork| Entry {
        at: fork.declared_at,
        kind: "copy",
        text: format!("Host {} was copied or restored. The records of both copies are kept.", fork.host),
    }));
    entries.sort_by_key(|entry| entry.at);

    // Expiry runs daily, so those with nothing between them share a line.
    let position = |expiry: &ExpirySummary| entries.partition_point(|entry| entry.at <= expiry.certified_at);
    let likeness = |expiry: &ExpirySummary| (expiry.policy, expiry.witnessed, position(expiry));
    let kinds: [Vec<_>; 2] = [false, true].map(|routine| {
        retention.expiries.iter().filter(|expiry| expiry.routine == routine).cloned().collect()
    });
    let expiries: Vec<_> = kinds
        .iter()
        .flat_map(|kind| kind.chunk_by(|a, b| likeness(a) == likeness(b)))
        .filter_map(expiry)
        .collect();
    entries.extend(expiries);
    entries.sort_by_key(|entry| entry.at);
    entries
}

fn policy(policy: &PolicySummary) -> Vec<Entry> {
    let entry = |at, text| Entry { at, kind: "policy", text };
    let routine =
        policy.keep_routine.as_ref().map(|keep| format!(", and routine reads for {}", period(keep)));
    let (version, keep) = (policy.version, period(&policy.keep) + &routine.unwrap_or_default());
    let set = match policy.effective_at > policy.set_at {
        true => format!(
            "Version {version} was announced: keep records for {keep}, from {} on.",
            when(policy.effective_at)
        ),
        false => format!("Version {version} took effect: keep records for {keep}."),
    };
    let cancelled = policy
        .cancelled_at
        .map(|at| entry(at, format!("Version {version} was cancelled before it took effect.")));
    [entry(policy.set_at, set)].into_iter().chain(cancelled).collect()
}

fn hold(number: u32, hold: &HoldSummary) -> Vec<Entry> {
    let entry = |at, text| Entry { at, kind: "hold", text };
    let hosts = hold.hosts.as_ref().map_or("every host".into(), |hosts| counted(hosts.len() as u64, "host"));
    let times = match (hold.since.map(when), hold.until.map(when)) {
        (None, None) => String::new(),
        (Some(since), None) => format!(" received from {since} on"),
        (None, Some(until)) => format!(" received before {until}"),
        (Some(since), Some(until)) => format!(" received from {since} to {until}"),
    };
    let placed = entry(hold.placed_at, format!("Hold {number} was placed on all records of {hosts}{times}."));
    let ended = hold.ends_at.map(|at| entry(at, format!("The release of hold {number} takes effect.")));
    [placed].into_iter().chain(ended).collect()
}

fn erasure(number: u32, erasure: &ErasureSummary, report: &Report) -> Vec<Entry> {
    let entry = |at, text| Entry { at, kind: "erasure", text };
    let mut text = format!("Erasure {number}, of one person's records, was requested");
    if erasure.effective_at > erasure.requested_at {
        text += &format!(", for {}", when(erasure.effective_at));
    }
    let is_waiting = report.until.is_some_and(|until| until < erasure.effective_at);
    text += &match (erasure.certified, erasure.records) {
        _ if erasure.cancelled_at.is_some() => ", and was cancelled. It erased nothing.".into(),
        (0, _) if is_waiting => ". It had not taken effect when this file's period ended.".into(),
        (0, _) => ". It has erased nothing: that person had no records, or holds keep them.".into(),
        (all, here) if all == here => format!(". It erased {}.", counted(all, "record")),
        (all, here) => format!(
            ". It erased {}. The table above counts {here} of them as erased: the others have reached the end of their \
             period since, and count as expired, or lie outside this file's period.",
            counted(all, "record")
        ),
    };
    let cancelled = erasure
        .cancelled_at
        .map(|at| entry(at, format!("Erasure {number} was cancelled before it took effect.")));
    [entry(erasure.requested_at, text)].into_iter().chain(cancelled).collect()
}

fn expiry(alike: &[ExpirySummary]) -> Option<Entry> {
    let (first, last) = (alike.first()?, alike.last()?);
    let how = match alike.len() {
        1 => String::new(),
        runs => format!(", in {} up to {}", counted(runs as u64, "run"), when(last.certified_at)),
    };
    let text = format!(
        "{} received before {} were deleted under version {}{how}, except any on hold. Their age is {}.",
        if first.routine { "Routine reads" } else { "Records" },
        when(alike.iter().map(|expiry| expiry.before).max()?),
        first.policy,
        if first.witnessed { "witnessed" } else { "the server's claim" },
    );
    Some(Entry { at: first.certified_at, kind: "expiry", text })
}

#[cfg(test)]
mod tests {
    use countersign_record::Id;

    use super::*;

    #[test]
    fn a_year_of_expiries_is_split_only_where_something_changed() {
        let day = |number: i64| Time::from_ms(number * 86_400_000);
        let mut report = Report::default();
        report.retention.expiries = (30..395)
            .map(|at| ExpirySummary {
                certified_at: day(at),
                policy: 1,
                before: day(at - 30),
                witnessed: at != 200,
                routine: false,
            })
            .collect();
        let placed_at = day(100);
        report.retention.holds = vec![HoldSummary {
            id: Id::random(),
            placed_at,
            hosts: None,
            since: None,
            until: None,
            ends_at: None,
        }];
        let entries = entries(&report);
        let lines: Vec<_> =
            entries.iter().map(|entry| (entry.at, entry.kind, entry.text.contains("claim"))).collect();
        let expected = [
            (30, "expiry", false),
            (100, "hold", false),
            (100, "expiry", false),
            (200, "expiry", true),
            (201, "expiry", false),
        ];
        assert_eq!(lines, expected.map(|(at, kind, claimed)| (day(at), kind, claimed)));
        assert!(entries[0].text.contains("before 11 Mar 1970") && entries[0].text.contains("in 70 runs"));
    }
}
