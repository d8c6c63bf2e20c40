//! `retention run` and `runs`.

use countersign_api::{Run, client::Answer};
use serde_json::json;

use super::{Client, DryRun, cell, records, wait_for};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

const RUNS: [&str; 2] = ["retention", "runs"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Delete what is due now, ahead of the schedule
    #[command(after_help = "Example:\n  countersign retention run --dry-run")]
    Run(DryRun),
    /// List the certificates of expiry, newest first
    #[command(after_help = "Example:\n  countersign retention runs --limit 10")]
    Runs {
        /// List at most this many
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Outcome {
        match self {
            Command::Run(dry_run) => {
                let run = dry_run.post::<Run>(client, &RUNS, json!({})).await?;
                let so_far = |run: &Run| (run.state == "running").then_some(run.expired);
                let run =
                    wait_for(client, &["retention", "runs", &cell(&run.id)], run, "expired", so_far).await?;
                format.show(&run, || announce(&run))
            }
            Command::Runs { limit } => {
                let runs = client.items(&RUNS, &(), limit).await?;
                format.show(&runs, || list(&runs))
            }
        }
    }
}

fn announce(run: &Run) -> Outcome {
    let expired = records(run.expired) + if run.routine { " of routine reads" } else { "" };
    let before = run.before;
    output::line(match run.state.as_str() {
        "dry_run" => format!(
            "Dry run: this would delete {expired}: those received before {before}, and any routine reads that are due."
        ),
        "nothing_due" => "Nothing is due.".into(),
        _ => format!("Deleted {expired} received before {before}, under certificate {}.", cell(&run.id)),
    })?;
    match run.held {
        0 => Ok(()),
        held => output::line(format!("Holds keep {} past the period.", records(held))),
    }
}

fn list(runs: &[Answer<Run>]) -> Outcome {
    if runs.is_empty() {
        return output::line("Nothing has expired yet.");
    }
    let rows = runs.iter().map(|run| {
        [
            cell(&run.id),
            cell(&run.certified_at),
            run.state.clone(),
            run.policy.to_string() + if run.routine { ", routine" } else { "" },
            run.before.to_string(),
            run.expired.to_string(),
            run.held.to_string(),
            run.witnesses.to_string(),
        ]
    });
    output::table(
        ["certificate", "made", "state", "policy", "received before", "expired", "held", "witnesses"],
        rows,
    )
}
