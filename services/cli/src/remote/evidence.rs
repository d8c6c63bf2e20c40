//! What an auditor takes away: a bundle, the trust file, a checkpoint.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use countersign_api::{
    Checkpoint,
    client::{Method, send},
};
use countersign_proof::trust::Trust;
use countersign_record::Time;
use countersign_verifier::earlier_checkpoint;
use serde_json::json;

use super::{Client, download, download::unwritable, end, moment};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a bundle of evidence that verifies offline
    #[command(
        after_help = "Examples:\n  countersign export --out march.bundle --since 2026-03-01 --until 2026-03-31\n  \
                            countersign export --out case.bundle --disclose ACTION_ID --reason 'incident 4711'"
    )]
    Export(Export),
    /// Get the file that a verifier checks bundles against
    #[command(subcommand, after_help = "Example:\n  countersign trust export > acme.trust.toml")]
    Trust(TrustCommand),
    /// Print the log's signed checkpoint, to keep and compare later bundles with
    #[command(after_help = "Example:\n  countersign checkpoint > march.checkpoint")]
    Checkpoint(Format),
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// From this time on, by the server's clock: 2h, 2026-03-02 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Time>,
    /// Before this time, or through this date in UTC
    #[arg(long, value_name = "TIME", value_parser = end)]
    until: Option<Time>,
    /// Give each record's digest in place of the sealed record
    #[arg(long)]
    proofs_only: bool,
    /// Make a bundle with a range comparable with this earlier checkpoint or bundle
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Let the bundle's reader open this action's records; may be repeated
    #[arg(long, value_name = "ACTION_ID", requires = "reason", value_delimiter = ',')]
    disclose: Vec<String>,
    /// Let the bundle's reader open the text of this version of the rules; may be repeated
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    disclose_rules: Vec<u32>,
    /// Why records are disclosed; it is recorded
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
pub enum TrustCommand {
    /// Print the trust file: the log's key and its witnesses. It holds no secret
    #[command(after_help = "Example:\n  countersign trust export --quorum 2 --out acme.trust.toml")]
    Export {
        /// Write it here, not to stdout
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// How many of the witnesses must have cosigned [default: more than half]
        #[arg(long)]
        quorum: Option<usize>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::Export(export) => export.run(client).await,
            Command::Trust(TrustCommand::Export { out, quorum }) => {
                let mut trust = trust(client).await?;
                trust.quorum = quorum.unwrap_or(trust.quorum);
                if trust.quorum > trust.witnesses.len() {
                    return Err(Failure::usage(format!(
                        "--quorum is more than the server's {} witnesses",
                        trust.witnesses.len()
                    )));
                }
                match out {
                    Some(out) => {
                        std::fs::write(&out, trust.to_string()).map_err(|error| unwritable(&out, error))
                    }
                    None => Ok(write!(io::stdout(), "{trust}")?),
                }
            }
            Command::Checkpoint(format) => {
                let checkpoint = client.get::<Checkpoint>(&["checkpoint"]).await?;
                format.show(&checkpoint, || checkpoint.note.lines().try_for_each(output::line))
            }
        }
    }
}

impl Export {
    async fn run(self, client: &Client) -> Outcome {
        let compare_size = match &self.checkpoint {
            Some(file) => Some(earlier_checkpoint(file, &trust(client).await?).map_err(Failure::usage)?.size),
            None => None,
        };
        let request =
            client.because(self.reason.as_deref())?.request(Method::POST, &["exports"]).json(&json!({
                "since": self.since, "until": self.until, "proofs_only": self.proofs_only,
                "compare_size": compare_size, "disclose": self.disclose,
                "disclose_rules": self.disclose_rules,
            }));
        let bytes = download(request, &self.out).await?;
        let name = self.out.to_string_lossy();
        self.format.show(&json!({ "file": name, "bytes": bytes }), || {
            output::line(format!(
                "Wrote {name} ({bytes} bytes). Check it with `countersign verify {name} --trust FILE`."
            ))
        })
    }
}

async fn trust(client: &Client) -> Outcome<Trust> {
    Ok(Trust::parse(&send(client.request(Method::GET, &["trust"])).await?.text().await?)?)
}
