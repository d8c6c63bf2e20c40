//! A verification as one printable page, for a reader who is no engineer.

mod timeline;
mod words;

use countersign_proof::{
    trust::Trust,
    verify::{Ages, Problem, RecordCounts, Report, RetentionSummary},
};
use countersign_record::{
    Period, Time,
    text::{counted, grouped, visible},
};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use self::words::{period, when};
use crate::counts::{self, COLUMNS};

const STYLE: &str = include_str!("page.css");

/// What was checked, and how.
pub struct Check<'a> {
    pub report: &'a Report,
    pub trust: &'a Trust,
    pub bundle_name: String,
    pub bundle_sha256: String,
    /// It repeats the check, in a folder that has the same files.
    pub command: String,
    pub at: Time,
}

pub fn render(check: &Check) -> String {
    let report = check.report;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Verification report: " (visible(&check.bundle_name)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "Verification report" }
                    p.muted { "On " b { (visible(&check.bundle_name)) } ", a file of evidence about what AI agents did. Checked on " (when(check.at)) "." }
                }
                p {
                    "This is the log of "
                    @if let Some(name) = &check.trust.name { b { (visible(name)) } ", as the trust file calls " }
                    "the tenant " code { (check.trust.tenant) } "."
                }
                (verdict(report))
                // What a failed bundle says of itself is not worth repeating.
                @if report.problems.is_empty() {
                    (counts(&report.retention))
                    (section("Timeline", timeline::render(report)))
                    (points("Records disclosed to you", report.disclosed.iter().map(|record| &record.sentence)))
                    (points("Rules disclosed to you", &crate::rules::disclosed(report)))
                    (points("What is proved", &report.proved))
                    (points("What is not proved", &report.not_proved))
                } @else {
                    (problems(report))
                }
                (again(check))
                (terms())
            }
        }
    };
    page.into_string()
}

fn verdict(report: &Report) -> Markup {
    let RecordCounts { expired, erased, .. } = report.retention.records;
    let (tone, title) = match (report.ok, report.warnings.is_empty()) {
        _ if !report.problems.is_empty() => ("bad", "Failed: do not rely on this evidence"),
        (false, _) => ("bad", "Failed: records were kept too long"),
        (true, false) => ("warning", "Verified, with a warning"),
        (true, true) if !report.forks.is_empty() => ("warning", "Verified, with a copied host"),
        (true, true) => ("good", "Verified"),
    };
    html! {
        section.verdict.(tone) aria-label="Verdict" {
            h2 { (title) }
            @if report.problems.is_empty() {
                p {
                    "The file accounts for " (counted(report.records, "record"))
                    @if let Some((since, until)) = report.since.zip(report.until) {
                        ", in the log from " (when(since)) " to " (when(until))
                    }
                    ". None was changed or added. "
                    @if expired + erased > 0 { "Every deletion followed the rules that the log itself declares. " }
                    @match report.rejected + report.resent {
                        0 => {}
                        refused => { "The server declares that it turned away " (counted(refused, "record")) ". " }
                    }
                    @if report.seams.is_empty() { "Within that time, nothing is missing without explanation." }
                    @else { b { "The server was restored from a backup, and records may have been lost then." } }
                }
                @if !report.forks.is_empty() {
                    p { b { "The log declares " (counted(report.forks.len() as u64, "fork")) "." } " A host was copied or "
                        "restored, or its key was stolen, so two histories bear its name. The timeline says which, and when." }
                }
                @if let Some(ages) = report.retention.ages.filter(|_| expired > 0) { p { (whose_word(ages)) } }
                @for warning in &report.warnings { p { b { (warning) } } }
            } @else {
                p {
                    "The check found " (counted(report.problems.len() as u64 + report.problems_not_listed, "problem")) ". "
                    "Keep the file as it is, and pass this report to whoever answers for the system's security."
                }
            }
        }
    }
}

fn whose_word(ages: Ages) -> &'static str {
    match ages {
        Ages::Witnessed => "Witnesses confirm that the expired records had been kept for their full period.",
        Ages::PartlyWitnessed => {
            "Witnesses confirm the age of some expired records. For the rest, there is only the server's own clock."
        }
        Ages::Claimed => {
            "That the expired records were old enough rests on the server's own clock: no witness confirms it."
        }
    }
}

fn counts(retention: &RetentionSummary) -> Markup {
    let numbers =
        |records| html! { @for count in counts::values(records) { td.number { (grouped(count)) } } };
    let content = html! {
        table {
            thead { tr { th { "Policy" } th { "Keeps records for" } @for (name, _) in COLUMNS { th.number { (name) } } } }
            tbody {
                @for policy in retention.policies.iter().filter(|policy| policy.cancelled_at.is_none()) {
                    tr { td { "Version " (policy.version) } td { (period(&policy.keep)) @if let Some(keep) = &policy.keep_routine { ", routine reads " (period(keep)) } } (numbers(policy.records)) }
                }
            }
            tfoot { tr { th colspan="2" { "All" } (numbers(retention.records)) } }
        }
        dl.small { @for (name, meaning) in COLUMNS { dt { (name) } dd { (meaning) } } }
        p.small.muted { "A deleted record counts under the policy in force at its deletion, and any other under the policy in force at the export."
        }
        p.small.muted {
            "The console may show other figures. Its Activity counts attempts, and an attempt has up to two records, a start "
            "and a finish; sessions and approvals have records too. It also covers the whole log as it is now, and counts an "
            "erased record as erased for ever, where this table counts it as expired once its period is over."
        }
    };
    section("What became of the records", content)
}

fn problems(report: &Report) -> Markup {
    let place = |problem: &Problem| {
        html! {
            @match problem.host {
                Some(host) if host.is_servers() => "The server's own records",
                Some(host) => { "Host " code { (host) } }
                None => "The file as a whole",
            }
            @if let Some(sequence) = problem.sequence { ", from record " (sequence) }
            @if let Some(since) = problem.since { br; "From " (when(since)) }
            @if let Some(until) = problem.until { br; "Up to " (when(until)) }
        }
    };
    let content = html! {
        table {
            thead { tr { th { "What is wrong" } th { "Where" } } }
            tbody { @for problem in &report.problems { tr { td.sentence { (visible(&problem.detail)) "." } td { (place(problem)) } } } }
        }
        @if report.problems_not_listed > 0 { p { (grouped(report.problems_not_listed)) " more are not listed." } }
    };
    section("Problems", content)
}

fn again(check: &Check) -> Markup {
    let trust = check.trust;
    let witnesses = html! {
        @if trust.witnesses.is_empty() { "None" } @else {
            @for witness in &trust.witnesses { code { (visible(&witness.to_string())) } br; }
            (trust.quorum) " had to sign"
        }
    };
    let content = html! {
        p {
            "Anyone can edit a page such as this one, so it is no proof by itself. To repeat the check, get the evidence "
            "file, get the trust file by another way, and run this. It needs no network and no password."
        }
        pre { (visible(&check.command)) }
        dl.small {
            (fact("File's SHA-256", html! { code { (check.bundle_sha256) } }))
            (fact("Trusted key", html! { code { (trust.log.named_key(trust.generation)) } }))
            (fact("Trusted witnesses", witnesses))
            (fact("Waiting period", match trust.waiting_period.is_zero() {
                true => "None was demanded".into(),
                false => format!("At least {} was demanded", period(&Period(trust.waiting_period).to_string())),
            }))
            @if let Some(checkpoint) = &check.report.checkpoint {
                (fact("Checkpoint", html! { "Size " (checkpoint.size) ", root " code { (checkpoint.root) } }))
            }
            (fact("Checked by", concat!("countersign ", env!("CARGO_PKG_VERSION"))))
        }
    };
    section("Check it again", content)
}

fn terms() -> Markup {
    let content = html! {
        dl.small {
            (fact("Record", "One encrypted note of an event, such as an agent's action or a person's approval."))
            (fact("Host, chain", "A computer on which agents run, and its records in order, which it signs."))
            (fact("Log, leaf", "The server's list of all deliveries of records, and one entry of that list."))
            (fact("Checkpoint", "The server's signature on the whole log up to some point."))
            (fact("Certificate", "An entry of the log that says which records were deleted, and under which rule."))
            (fact("Hold", "An order not to delete certain records, whatever their age."))
            (fact("Witness", "Another party's server, which signs and dates checkpoints."))
        }
    };
    section("Terms", content)
}

fn points<'a>(title: &str, points: impl IntoIterator<Item = &'a String>) -> Markup {
    let points: Vec<_> = points.into_iter().collect();
    html! { @if !points.is_empty() { (section(title, html! { ul { @for point in points { li { (visible(point)) } } } })) } }
}

fn section(title: &str, content: Markup) -> Markup {
    html! { section aria-label=(title) { h2 { (title) } (content) } }
}

fn fact(name: &str, value: impl Render) -> Markup {
    html! { dt { (name) } dd { (value) } }
}
