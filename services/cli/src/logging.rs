//! Logs go to stderr, at the level that `COUNTERSIGN_LOG` names, in the form that `COUNTERSIGN_LOG_FORMAT` does.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::exit::{Failure, Outcome};

pub fn install() -> Outcome {
    let level = match std::env::var("COUNTERSIGN_LOG").unwrap_or_default().trim() {
        "" => LevelFilter::INFO,
        name => name
            .parse()
            .map_err(|_| Failure::usage("set COUNTERSIGN_LOG to off, error, warn, info, debug or trace"))?,
    };
    // Libraries log whole messages, URLs and rows, some even as warnings, so only our crates are heard.
    let ours = Targets::new().with_target("countersign", level);
    let lines = fmt().with_writer(std::io::stderr).with_target(false).with_max_level(level);
    match std::env::var("COUNTERSIGN_LOG_FORMAT").unwrap_or_default().trim().to_lowercase().as_str() {
        "" | "text" => lines.finish().with(ours).init(),
        "json" => lines.json().flatten_event(true).finish().with(ours).init(),
        _ => return Err(Failure::usage("set COUNTERSIGN_LOG_FORMAT to text or json")),
    }
    Ok(())
}
