//! Webhooks for findings and alerts, and the state of OTLP exports.

use countersign_api::{CollectorView, NewWebhook, Trial, Webhook};
use countersign_record::{Id, Word};
use serde_json::json;

use super::{Client, cell, words};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List, add, test or remove the webhooks that are told of new findings and alerts
    #[command(after_help = "Example:\n  countersign webhooks")]
    Webhooks {
        #[command(subcommand)]
        change: Option<Change>,
        #[command(flatten)]
        format: Format,
    },
    /// List the OTLP collectors that events are sent to, and how far behind each is
    #[command(after_help = "Example:\n  countersign collectors")]
    Collectors {
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// Add one, and print the secret that its messages are signed with
    #[command(
        after_help = "Examples:\n  countersign webhooks add https://soar.example.com/hooks/audit --name on-call\n  \
            countersign webhooks add https://hooks.slack.com/services/T0/B0/X --kinds alert --severity high --format slack"
    )]
    Add {
        /// Under a destination that the server's operator allows
        url: String,
        /// What it is for
        #[arg(long)]
        name: Option<String>,
        /// finding, alert or both. Alerts need the role analyst or investigator as well as admin
        #[arg(long, alias = "kind", value_delimiter = ',', default_value = "finding")]
        kinds: Vec<String>,
        /// The lowest that it gets: low, medium or high
        #[arg(long)]
        severity: Option<String>,
        /// standard, slack, splunk_hec or ocsf
        #[arg(long = "format", value_name = "FORMAT")]
        message_format: Option<String>,
        /// For splunk_hec: a file that holds the collector's token
        #[arg(long, value_name = "FILE")]
        token_file: Option<std::path::PathBuf>,
    },
    /// Send one a signed test message now
    #[command(after_help = "Example:\n  countersign webhooks test 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Test { id: Id },
    /// Send one nothing more
    #[command(after_help = "Example:\n  countersign webhooks remove 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Remove { id: Id },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::Webhooks { change: Some(change), format } => change.run(client, format).await,
            Command::Webhooks { change: None, format } => list_webhooks(client, format).await,
            Command::Collectors { format } => list_collectors(client, format).await,
        }
    }
}

impl Change {
    async fn run(self, client: &Client, format: Format) -> Outcome {
        match self {
            Change::Add { url, name, kinds, severity, message_format, token_file } => {
                let token = token_file
                    .map(std::fs::read_to_string)
                    .transpose()
                    .map_err(|error| Failure::usage(format!("cannot read --token-file: {error}")))?;
                let terms = json!({
                    "url": url, "name": name, "kinds": kinds, "severity": severity, "format": message_format, "token": token,
                });
                let made = client.post::<NewWebhook>(&["webhooks"], terms).await?;
                format.show(&made, || {
                    eprintln!("Added webhook {}. Its secret is shown only now:", made.webhook.id);
                    output::line(&made.secret)
                })
            }
            Change::Test { id } => {
                let trial = client.post::<Trial>(&["webhooks", &id.to_string(), "test"], json!({})).await?;
                format.show(&trial, || if trial.delivered { output::line("Delivered.") } else { Ok(()) })?;
                match trial.delivered {
                    true => Ok(()),
                    false => Err(Failure::refused(format!("not delivered: {}", cell(&trial.error)))),
                }
            }
            Change::Remove { id } => {
                let removed =
                    client.post::<Webhook>(&["webhooks", &id.to_string(), "remove"], json!({})).await?;
                format.show(&removed, || output::line(format!("Removed the webhook at {}.", removed.origin)))
            }
        }
    }
}

async fn list_webhooks(client: &Client, format: Format) -> Outcome {
    let webhooks = client.all::<Webhook>(&["webhooks"]).await?;
    let rows = webhooks.iter().map(|webhook| {
        let Webhook { id, name, origin, kinds, severity, format, waiting, health, .. } = &webhook.value;
        [
            id.to_string(),
            cell(name),
            origin.clone(),
            format!("{} from {}", words(kinds), severity.word()),
            format.clone(),
            waiting.to_string(),
            cell(&health.last_delivery_at),
            cell(&health.error),
        ]
    });
    format.show(&webhooks, || match webhooks.is_empty() {
        true => output::line("No webhooks; `countersign webhooks add URL` adds one."),
        false => output::table(
            ["id", "name", "origin", "gets", "format", "waiting", "last delivery", "error"],
            rows,
        ),
    })
}

async fn list_collectors(client: &Client, format: Format) -> Outcome {
    let collectors = client.all::<CollectorView>(&["collectors"]).await?;
    let rows = collectors.iter().map(|collector| {
        let CollectorView { name, origin, behind_since, rejected, health, .. } = &collector.value;
        [
            name.clone(),
            origin.clone(),
            cell(behind_since),
            cell(&health.last_delivery_at),
            rejected.to_string(),
            cell(&health.error),
        ]
    });
    format.show(&collectors, || match collectors.is_empty() {
        true => output::line("No collectors; `[[otlp]]` in the server's configuration adds one."),
        false => {
            output::table(["name", "origin", "behind since", "last delivery", "rejected", "error"], rows)
        }
    })
}
