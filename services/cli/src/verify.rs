//! `countersign verify`: a bundle, this workstation's journal, or the server's own check.

use std::{path::PathBuf, time::Duration};

use countersign_api::{Verification, client::Client};
use countersign_clock::Clock;
use countersign_gateway::journal;
use countersign_ipc::home::Home;
use countersign_proof::verify::Report;
use countersign_verifier::{BundleCheck, fail_on_warnings};
use serde_json::json;

use crate::{
    exit::{Failure, Outcome},
    output::Format,
    progress::{self, Progress},
    remote,
};

const POLL: Duration = Duration::from_millis(250);

/// Check a bundle, or this workstation's journal, with no network and no secret
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  countersign verify\n  countersign verify april.bundle --trust acme.trust.toml --checkpoint march.bundle\n  \
                  countersign verify april.bundle --trust acme.trust.toml --strict --report april.html"
)]
pub struct Command {
    /// From `countersign export`; without it, this workstation's journal is checked
    #[arg(requires = "trust")]
    bundle: Option<PathBuf>,
    /// The trust file, which you got apart from the bundle
    #[arg(long, value_name = "FILE", requires = "bundle")]
    trust: Option<PathBuf>,
    /// An earlier checkpoint or bundle, which this log must extend
    #[arg(long, value_name = "FILE", requires = "bundle")]
    checkpoint: Option<PathBuf>,
    /// Also write a printable HTML page about the result, for readers who are no engineers
    #[arg(long, value_name = "FILE", requires = "bundle")]
    report: Option<PathBuf>,
    /// Fail if any record is overdue for deletion; otherwise that is a warning
    #[arg(long)]
    strict: bool,
    /// Also check the signatures whose records a later one covers, which is many times slower
    #[arg(long, requires = "bundle")]
    all_signatures: bool,
    /// Ask the server to verify all that it holds, search rows included
    #[arg(long, conflicts_with = "bundle")]
    server: bool,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub async fn run(self) -> Outcome {
        let report = match self.bundle.as_deref().zip(self.trust.as_deref()) {
            Some((bundle, trust)) => {
                let check = BundleCheck {
                    bundle,
                    trust,
                    earlier: self.checkpoint.as_deref(),
                    strict: self.strict,
                    all_signatures: self.all_signatures,
                    page: self.report.as_deref(),
                    program: "countersign verify",
                    now: Clock::system().now(),
                };
                check.run().map_err(Failure::usage)?
            }
            None if self.server => fail_on_warnings(on_the_server(&remote::connect()?).await?, self.strict),
            None => journal::verify(&Home::locate()?).map_err(Failure::usage)?,
        };
        countersign_verifier::print(&report, self.format.json)?;
        if report.ok { Ok(()) } else { Err(Failure::refused("verification failed")) }
    }
}

async fn on_the_server(client: &Client) -> Outcome<Report> {
    let mut run = client.post::<Verification>(&["verifications"], json!({})).await?.value;
    let mut progress = Progress::start();
    while run.state == "running" {
        progress.show(|| progress::verifying(run.done.unsigned_abs(), run.total.unsigned_abs()));
        tokio::time::sleep(POLL).await;
        run = client.get(&["verifications", &run.id.to_string()]).await?.value;
    }
    serde_json::from_value(run.report.into())
        .map_err(|_| Failure::refused("the server could not finish the verification; try again"))
}
