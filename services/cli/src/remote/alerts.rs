//! Listing, showing and closing alerts.

use countersign_api::{Alert, client::Answer};
use countersign_record::{Id, Word};
use serde::Serialize;
use serde_json::json;

use super::{Client, cell};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

/// List alerts, newest first; show or close one
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  countersign alerts --state open --severity high\n  countersign alerts ALERT_ID"
)]
pub struct Command {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Show this one
    id: Option<Id>,
    #[command(flatten)]
    filter: Filter,
    /// List at most this many
    #[arg(long, default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// open or closed
    #[arg(long)]
    state: Option<String>,
    /// low, medium or high
    #[arg(long)]
    severity: Option<String>,
    /// The name of a rule or of a built-in alert
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// A conversation's id
    #[arg(long, value_name = "ID")]
    conversation: Option<Id>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Say what an alert turned out to be; this is recorded
    #[command(
        after_help = "Example:\n  countersign alerts close ALERT_ID --resolution incident --reason INC-142"
    )]
    Close {
        id: Id,
        /// expected, incident or false_match
        #[arg(long)]
        resolution: String,
        /// Why
        #[arg(long)]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let alert: Answer<Alert> = match (self.verb, self.id) {
            (Some(Verb::Close { id, resolution, reason }), _) => {
                let body = json!({ "resolution": resolution.replace('-', "_"), "reason": reason });
                client.post(&["alerts", &id.to_string(), "close"], body).await?
            }
            (None, Some(id)) => client.get(&["alerts", &id.to_string()]).await?,
            (None, None) => {
                let mut alerts =
                    client.items(&["alerts"], &self.filter, self.limit.saturating_add(1)).await?;
                if alerts.len() > self.limit {
                    alerts.truncate(self.limit);
                    eprintln!("More match; raise --limit.");
                }
                return self.format.show(&alerts, || list(&alerts));
            }
        };
        self.format.show(&alert, || describe(&alert))
    }
}

fn list(alerts: &[Answer<Alert>]) -> Outcome {
    if alerts.is_empty() {
        return output::line("No alerts match.");
    }
    let rows = alerts.iter().map(|alert| {
        [
            alert.raised_at.to_string(),
            alert.severity.word().into(),
            alert.state.clone(),
            alert.rule.clone(),
            alert.count.to_string(),
            cell(&alert.actor.as_ref().map(|actor| format!("{}@{}", actor.local_account, actor.host))),
            alert.id.to_string(),
        ]
    });
    output::table(["raised", "severity", "state", "rule", "count", "account", "id"], rows)
}

fn describe(alert: &Alert) -> Outcome {
    output::line(&alert.sentence)?;
    let closed = alert.resolution.as_ref().map(|resolution| {
        format!("as {resolution}, by {} at {}", cell(&alert.closed_by), cell(&alert.closed_at))
    });
    let facts = [
        ("rule", Some(format!("{} ({})", alert.rule, alert.severity.word()))),
        ("why", alert.why.clone()),
        ("ran against", alert.broken_rule.clone()),
        ("raised", Some(alert.raised_at.to_string())),
        (
            "matches",
            alert
                .first_action
                .as_ref()
                .map(|_| format!("{}; see `countersign actions --alert {}`", alert.count, alert.id)),
        ),
        ("closed", closed),
        ("reason", alert.reason.clone()),
        ("page", Some(alert.url.clone())),
    ];
    facts
        .into_iter()
        .filter_map(|(label, value)| Some((label, value?)))
        .try_for_each(|(label, value)| output::fact(label, value))
}
