//! `countersign-verify`: what `countersign verify BUNDLE` does, as a small program for auditors.

use std::{io, path::PathBuf, process::ExitCode, time::SystemTime};

use clap::Parser;
use countersign_record::{Time, text::visible};
use countersign_verifier::BundleCheck;

const PROGRAM: &str = "countersign-verify";

/// Check a bundle of Countersign evidence, with no network and no secret
///
/// Exits 0 if the bundle verifies, 1 if it does not, and 2 if a file cannot be used.
#[derive(Parser)]
#[command(
    name = PROGRAM,
    version,
    after_help = "Examples:\n  countersign-verify april.bundle --trust acme.trust.toml --checkpoint march.bundle\n  \
                  countersign-verify april.bundle --trust acme.trust.toml --strict --report april.html"
)]
struct Arguments {
    /// From `countersign export`
    bundle: PathBuf,
    /// The trust file, which you got apart from the bundle
    #[arg(long, value_name = "FILE")]
    trust: PathBuf,
    /// An earlier checkpoint or bundle, which this log must extend
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Also write a printable HTML page about the result, for readers who are no engineers
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Fail if any record is overdue for deletion; otherwise that is a warning
    #[arg(long)]
    strict: bool,
    /// Also check the signatures whose records a later one covers, which is many times slower
    #[arg(long)]
    all_signatures: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let check = BundleCheck {
        bundle: &arguments.bundle,
        trust: &arguments.trust,
        earlier: arguments.checkpoint.as_deref(),
        strict: arguments.strict,
        all_signatures: arguments.all_signatures,
        page: arguments.report.as_deref(),
        program: PROGRAM,
        now: now(),
    };
    let report = match check.run() {
        Ok(report) => report,
        Err(error) => return fail(2, error),
    };
    match countersign_verifier::print(&report, arguments.json) {
        Ok(()) if report.ok => ExitCode::SUCCESS,
        Ok(()) => fail(1, "verification failed"),
        // A reader such as `head` that has seen enough needs no message.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::from(1),
        Err(error) => fail(1, error),
    }
}

fn fail(status: u8, cause: impl ToString) -> ExitCode {
    let lines: Vec<_> = cause.to_string().lines().map(visible).collect();
    eprintln!("countersign: {}", lines.join("\n"));
    ExitCode::from(status)
}

#[allow(
    clippy::disallowed_methods,
    reason = "the clock crate needs tokio and Unix, and this time only dates the page"
)]
fn now() -> Time {
    Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
