//! `retention set`, `cancel` and `policies`.

use countersign_api::Policy;
use countersign_record::Keep;
use serde_json::json;

use super::{Client, DryRun, records};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set a new version of the policy; a shorter one waits, and can be cancelled meanwhile
    #[command(
        after_help = "Example:\n  countersign retention set --keep 400d --requirement 'PCI DSS 4.0, 10.5.1' --owner dana --dry-run"
    )]
    Set {
        /// How long records are kept, such as 400d, 12mo or 7y
        #[arg(long, value_name = "PERIOD")]
        keep: Keep,
        /// A shorter period for routine reads: those with no destination, signal or matching rule
        #[arg(long, value_name = "PERIOD")]
        keep_routine: Option<Keep>,
        /// The law, standard or contract behind the policy
        #[arg(long)]
        requirement: String,
        /// Who answers for the policy
        #[arg(long, value_name = "PERSON")]
        owner: String,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Cancel a policy that is waiting
    #[command(after_help = "Example:\n  countersign retention cancel 3 --reason 'set by mistake'")]
    Cancel {
        version: u32,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
    },
    /// List every version of the policy, newest first
    #[command(after_help = "Example:\n  countersign retention policies")]
    Policies,
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Outcome {
        let policy = match self {
            Command::Set { keep, keep_routine, requirement, owner, dry_run } => {
                let keep_routine = keep_routine.map(|keep| keep.to_string());
                let body = json!({ "keep": keep.to_string(), "keep_routine": keep_routine, "requirement": requirement, "owner": owner });
                dry_run.post::<Policy>(client, &["retention", "policies"], body).await?
            }
            Command::Cancel { version, reason } => {
                let path = ["retention", "policies", &version.to_string(), "cancel"];
                client.post(&path, json!({ "reason": reason })).await?
            }
            Command::Policies => {
                let policies = client.all::<Policy>(&["retention", "policies"]).await?;
                let headings = ["version", "state", "keep", "from", "owner", "set by", "requirement"];
                let rows = policies.iter().map(|policy| {
                    [
                        policy.version.to_string(),
                        policy.state.clone(),
                        policy.periods(),
                        policy.effective_at.to_string(),
                        policy.owner.clone(),
                        policy.set_by.clone(),
                        policy.requirement.clone(),
                    ]
                });
                return format.show(&policies, || output::table(headings, rows));
            }
        };
        format.show(&policy, || announce(&policy))
    }
}

pub fn announce(policy: &Policy) -> Outcome {
    let (Policy { version, effective_at: from, .. }, keep) = (policy, policy.periods());
    output::line(match policy.state.as_str() {
        "dry_run" => format!(
            "Dry run: keeping records for {keep} would take effect at {from}, and {} would then expire.",
            records(policy.would_expire.unwrap_or(0))
        ),
        "waiting" => format!(
            "Version {version} shortens the period to {keep}, and waits until {from}. To stop it: countersign retention cancel {version}"
        ),
        "cancelled" => format!("Version {version} is cancelled, and never takes effect."),
        _ => format!("Version {version} is in force: records are kept for {keep}."),
    })
}
