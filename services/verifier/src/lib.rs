//! Checks a bundle with no network and no secret, and reports the result to people and to programs.
//!
//! Auditors build this on any platform, so it uses no async runtime, TLS or SQL, and nothing that only Unix has.

mod check;
mod counts;
mod inputs;
mod page;
pub mod progress;
mod rules;
mod summary;

use std::io::{self, Write};

pub use check::{BundleCheck, fail_on_warnings};
use countersign_proof::verify::Report;
use countersign_record::text::visible_json;
pub use inputs::{FileError, earlier_checkpoint};

/// Prints a report to stdout, as JSON or for people.
pub fn print(report: &Report, as_json: bool) -> io::Result<()> {
    match as_json {
        true => writeln!(io::stdout(), "{}", visible_json(&serde_json::to_string_pretty(report)?)),
        false => summary::print(report),
    }
}
