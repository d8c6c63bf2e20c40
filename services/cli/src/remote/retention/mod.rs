//! How long records are kept, what is held, and who is erased.

mod erasures;
mod holds;
mod policies;
mod runs;

use std::time::Duration;

use countersign_api::{
    Status,
    client::{Answer, Method, fetch},
};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Client, cell};
use crate::{
    exit::Outcome,
    output::{self, Format, counted},
    progress::Progress,
};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show or change how long records are kept, and delete those that are due
    #[command(after_help = "Example:\n  countersign retention")]
    Retention {
        #[command(subcommand)]
        command: Option<Retention>,
        #[command(flatten)]
        format: Format,
    },
    /// Keep records from expiry and erasure
    #[command(after_help = "Example:\n  countersign hold place --person dana --reason 'case 2026-17'")]
    Hold {
        #[command(subcommand)]
        command: Option<holds::Command>,
        #[command(flatten)]
        format: Format,
    },
    /// Erase a person's records
    #[command(
        after_help = "Example:\n  countersign erase request --person dana --reason 'request 88' --dry-run"
    )]
    Erase {
        #[command(subcommand)]
        command: Option<erasures::Command>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
pub enum Retention {
    /// Show the policy in force, those that wait, and what is due
    #[command(after_help = "Example:\n  countersign retention status")]
    Status,
    #[command(flatten)]
    Policies(policies::Command),
    #[command(flatten)]
    Runs(runs::Command),
}

#[derive(clap::Args, Clone, Copy)]
pub struct DryRun {
    /// Count what this would delete or hold, and do nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::Retention { command, format } => match command.unwrap_or(Retention::Status) {
                Retention::Status => {
                    let status = client.get::<Status>(&["retention"]).await?;
                    format.show(&status, || describe(&status))
                }
                Retention::Policies(command) => command.run(client, format).await,
                Retention::Runs(command) => command.run(client, format).await,
            },
            Command::Hold { command, format } => {
                command.unwrap_or(holds::Command::List).run(client, format).await
            }
            Command::Erase { command, format } => {
                command.unwrap_or(erasures::Command::List).run(client, format).await
            }
        }
    }
}

impl DryRun {
    async fn post<T: DeserializeOwned>(
        self,
        client: &Client,
        path: &[&str],
        body: Json,
    ) -> Outcome<Answer<T>> {
        let request = client.request(Method::POST, path).query(&[("dry_run", self.dry_run)]);
        Ok(fetch(request.json(&body)).await?)
    }
}

fn describe(status: &Status) -> Outcome {
    let policy = &status.policy;
    output::line(format!("Records are kept for {}.", policy.periods()))?;
    output::fact("policy", format!("version {}, in force since {}", policy.version, policy.effective_at))?;
    output::fact("requirement", &policy.requirement)?;
    output::fact("owner", &policy.owner)?;
    output::fact("due", format!("{}, {} of them overdue", records(status.due), status.overdue))?;
    output::fact("held", format!("{} past the period", records(status.held)))?;
    let last = status
        .last_run
        .as_ref()
        .map(|run| format!("{}, {}: {}", cell(&run.certified_at), run.state, records(run.expired)));
    output::fact("last expiry", last.unwrap_or("none yet".into()))?;
    output::fact("waiting time", &status.waiting_period)?;
    status.waiting.iter().try_for_each(|policy| {
        output::line("")?;
        policies::announce(policy)
    })
}

/// Fetches the work at `path` again until it has ended. While it runs, `deleted_so_far` gives its count of records.
async fn wait_for<T: DeserializeOwned>(
    client: &Client,
    path: &[&str],
    mut work: Answer<T>,
    verb: &str,
    deleted_so_far: fn(&T) -> Option<u64>,
) -> Outcome<Answer<T>> {
    let mut progress = Progress::start();
    while let Some(count) = deleted_so_far(&work) {
        progress.show(|| format!("{verb} {} so far; the server goes on if you stop this", records(count)));
        tokio::time::sleep(POLL).await;
        work = client.get(path).await?;
    }
    Ok(work)
}

/// A name with no account is most likely misspelt, and the request would then do nothing.
fn warn_of_an_unknown_person(accounts: Option<u64>) {
    if accounts == Some(0) {
        eprintln!(
            "Warning: this person has no account on any host, so no record is theirs. Check the spelling and \
             the letter case against `countersign hosts`."
        );
    }
}

fn records(count: u64) -> String {
    counted(count, "record")
}
