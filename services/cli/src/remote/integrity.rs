//! Findings, and the two repairs that an administrator may make.

use countersign_api::{FindingView, Generation, Rebuild, client::Answer};
use countersign_record::Id;
use serde_json::json;

use super::{Client, cell, json_cell};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the integrity problems that the server has found, newest first
    #[command(args_conflicts_with_subcommands = true, after_help = "Example:\n  countersign findings --open")]
    Findings {
        #[command(subcommand)]
        verb: Option<FindingCommand>,
        /// Such as broken_chain, fork or silent_host
        #[arg(long)]
        kind: Option<String>,
        /// A host's name or id
        #[arg(long)]
        host: Option<String>,
        /// Leave out those that are resolved or acknowledged
        #[arg(long)]
        open: bool,
        /// Show at most this many
        #[arg(long, default_value_t = 1000)]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Let the log go on after a restore
    #[command(
        subcommand,
        after_help = "Example:\n  countersign generation start --reason 'restored from the dump of 2 March'"
    )]
    Generation(GenerationCommand),
    /// Mend the tables that derive from the records
    #[command(subcommand, after_help = "Example:\n  countersign index rebuild")]
    Index(Index),
}

#[derive(clap::Subcommand)]
pub enum FindingCommand {
    /// Say that a finding has been dealt with; this is recorded, and verifiers still see what was found
    #[command(
        after_help = "Example:\n  countersign findings acknowledge FINDING_ID --reason 'the laptop was restored'"
    )]
    Acknowledge {
        id: Id,
        /// What was found out, or done
        #[arg(long)]
        reason: String,
    },
}

#[derive(clap::Subcommand)]
pub enum GenerationCommand {
    /// Replay the mirror, and sign again under a new origin; every later report shows the seam
    #[command(
        after_help = "Example:\n  countersign generation start --reason 'restored from the dump of 2 March'"
    )]
    Start {
        /// Why the log is behind; it is recorded
        #[arg(long)]
        reason: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
pub enum Index {
    /// Derive the search rows, hosts, people, holds and the rest again, and replace the rows that differ
    #[command(after_help = "Example:\n  countersign index rebuild")]
    Rebuild(Format),
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::Findings { verb: Some(FindingCommand::Acknowledge { id, reason }), format, .. } => {
                let finding = client
                    .post::<FindingView>(
                        &["findings", &id.to_string(), "acknowledge"],
                        json!({ "reason": reason }),
                    )
                    .await?;
                format.show(&finding, || {
                    output::line(format!(
                        "Acknowledged by {}. Verification still reports whatever it finds.",
                        cell(&finding.acknowledged_by)
                    ))
                })
            }
            Command::Findings { verb: None, kind, host, open, limit, format } => {
                let host = match host {
                    Some(name) => Some(super::fleet::host_id(client, &name).await?),
                    None => None,
                };
                let filters = [
                    ("kind", kind),
                    ("host", host.map(|id| id.to_string())),
                    ("open", open.then(|| "true".into())),
                ];
                let findings = client.items(&["findings"], &filters, limit).await?;
                format.show(&findings, || describe(&findings))
            }
            Command::Generation(GenerationCommand::Start { reason, format }) => {
                let begun = client.post::<Generation>(&["generations"], json!({ "reason": reason })).await?;
                format.show(&begun, || {
        output::line(format!(
            "Generation {} has begun. Leaves kept: {}; lost: {}. Service records replayed from the mirror: {}.",
            begun.id, begun.kept_leaves, begun.lost_leaves, begun.replayed_service_records,
        ))?;
        output::line("Gateways resend what was lost as they connect.")
    })
            }
            Command::Index(Index::Rebuild(format)) => {
                eprintln!("Opening every record; ingestion goes on meanwhile...");
                let rebuild = client.post::<Rebuild>(&["index", "rebuilds"], json!({})).await?;
                let Rebuild { rows_removed, rows_added, .. } = rebuild.value;
                format.show(&rebuild, || {
                    output::line(format!("Rows removed: {rows_removed}; added: {rows_added}."))
                })
            }
        }
    }
}

fn describe(findings: &[Answer<FindingView>]) -> Outcome {
    if findings.is_empty() {
        return output::line("No findings.");
    }
    let rows = findings.iter().map(|finding| {
        let state = match (finding.resolved_at, finding.acknowledged_at) {
            (Some(_), _) => "resolved",
            (None, Some(_)) => "acknowledged",
            (None, None) => "open",
        };
        [
            finding.found_at.to_string(),
            finding.kind.word().into(),
            state.into(),
            cell(&finding.host_name),
            json_cell(&finding.evidence["sequence"]),
            finding.id.to_string(),
            finding.detail.clone(),
        ]
    });
    output::table(["found", "kind", "state", "host", "record", "id", "detail"], rows)?;
    output::line("")?;
    output::line(
        "--json gives the evidence and the intervals. Copy the database and the mirror before you mend anything.",
    )
}
