//! Hosts, and the tokens that enrol them.

use countersign_api::{AccountMapping, Enrollment, Host};
use countersign_record::{Id, Period};
use serde_json::json;

use super::{Client, cell, words};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the fleet, invite a workstation, revoke one, or say whose its accounts are
    #[command(after_help = "Example:\n  countersign hosts")]
    Hosts {
        #[command(subcommand)]
        change: Option<Change>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// Make a token for `countersign enroll`
    #[command(
        after_help = "Example:\n  countersign hosts invite --owner dana\n  countersign hosts invite --uses 300 --for 30d --label rollout"
    )]
    Invite {
        /// Another label for its hosts, by which rules and published contracts can choose them
        #[arg(long = "host-label", value_name = "LABEL", value_delimiter = ',')]
        host_labels: Vec<String>,
        /// What it is for, as `hosts invitations` will show; its hosts get that as a label
        #[arg(long)]
        label: Option<String>,
        /// The person whose workstation it is
        #[arg(long, value_name = "PERSON")]
        owner: Option<String>,
        /// Map each local account to the person of this name, such as '{account}@example.com'
        #[arg(long, value_name = "PATTERN")]
        accounts: Option<String>,
        /// How many workstations it may enrol
        #[arg(long, default_value_t = 1)]
        uses: u32,
        /// How long it lasts
        #[arg(long = "for", value_name = "PERIOD", default_value = "7d")]
        lifetime: Period,
    },
    /// List the enrolment tokens that still work
    #[command(after_help = "Example:\n  countersign hosts invitations")]
    Invitations,
    /// End an enrolment token; the hosts that it has enrolled go on
    #[command(
        after_help = "Example:\n  countersign hosts withdraw 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44 --reason leaked"
    )]
    Withdraw {
        /// The token's id, from `hosts invitations`
        id: Id,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
    },
    /// End a host's shipping for good; its records stay
    #[command(after_help = "Example:\n  countersign hosts revoke laptop-7 --reason stolen")]
    Revoke {
        /// Its name or id
        host: String,
        #[arg(long)]
        reason: Option<String>,
    },
    /// Replace a host's labels
    #[command(after_help = "Example:\n  countersign hosts label laptop-7 ci production")]
    Label {
        /// Its name or id
        host: String,
        /// All that it is to have
        #[arg(value_delimiter = ',')]
        labels: Vec<String>,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
    },
    /// List a host's local accounts, and whose they are
    #[command(after_help = "Example:\n  countersign hosts accounts laptop-7")]
    Accounts {
        /// Its name or id
        host: String,
    },
    /// Say whose a local account is; that covers what it did earlier too
    #[command(after_help = "Example:\n  countersign hosts map laptop-7 admin --person dana")]
    Map {
        /// Its name or id
        host: String,
        account: String,
        #[arg(long, required_unless_present = "nobody")]
        person: Option<String>,
        /// Make it nobody's
        #[arg(long, conflicts_with = "person")]
        nobody: bool,
        /// The last mapping to someone else was wrong, so give them what the account did under that too
        #[arg(long)]
        correction: bool,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let Command::Hosts { change, format } = self;
        match change {
            None => list_hosts(client, format).await,
            Some(Change::Label { host, labels, reason }) => {
                let id = host_id(client, &host).await?;
                let host = client
                    .post::<Host>(
                        &["hosts", &id.to_string(), "labels"],
                        json!({ "labels": labels, "reason": reason }),
                    )
                    .await?;
                format.show(&host, || {
                    output::line(format!("The labels of {} are: {}", host.name, words(&host.labels)))
                })
            }
            Some(Change::Invite { label, host_labels, owner, accounts, uses, lifetime }) => {
                let body = json!({ "label": label, "host_labels": host_labels, "owner": owner, "account_pattern": accounts, "uses": uses, "expires_in": lifetime });
                let made = client.post::<Enrollment>(&["enrollments"], body).await?;
                format.show(&made, || output::line(cell(&made.token)))
            }
            Some(Change::Invitations) => list_invitations(client, format).await,
            Some(Change::Withdraw { id, reason }) => {
                let path = ["enrollments", &id.to_string(), "withdraw"];
                let token = client.post::<Enrollment>(&path, json!({ "reason": reason })).await?;
                let used = token.uses.saturating_sub(token.uses_left).try_into().unwrap_or(0);
                let enrolled = output::counted(used, "host");
                format.show(&token, || {
                    output::line(format!("Withdrew the token, which has enrolled {enrolled}."))
                })
            }
            Some(Change::Accounts { host }) => {
                let id = host_id(client, &host).await?;
                let accounts = client.all::<AccountMapping>(&["hosts", &id.to_string(), "accounts"]).await?;
                let rows = accounts
                    .iter()
                    .map(|account| [account.id.clone(), cell(&account.person), cell(&account.since)]);
                format.show(&accounts, || output::table(["account", "person", "since"], rows))
            }
            Some(Change::Map { host, account, person, correction, .. }) => {
                let id = host_id(client, &host).await?;
                let body = json!({ "account": account, "person": person, "correction": correction });
                let mapped =
                    client.post::<AccountMapping>(&["hosts", &id.to_string(), "accounts"], body).await?;
                let whose = person.as_deref().unwrap_or("nobody");
                let since = mapped.since.map(|since| format!(" from {since} on")).unwrap_or_default();
                format.show(&mapped, || output::line(format!("The account {account} is {whose}'s{since}.")))
            }
            Some(Change::Revoke { host, reason }) => {
                let id = host_id(client, &host).await?;
                let path = ["hosts", &id.to_string(), "revoke"];
                let host = client.post::<Host>(&path, json!({ "reason": reason })).await?;
                format.show(&host, || output::line(format!("Revoked {}.", host.name)))
            }
        }
    }
}

/// A host that has ended counts only if no other has that name.
pub(super) async fn host_id(client: &Client, name: &str) -> Outcome<Id> {
    if let Ok(id) = name.parse() {
        return Ok(id);
    }
    let mut hosts = client.all::<Host>(&["hosts"]).await?;
    hosts.retain(|host| host.name.to_lowercase() == name.trim().to_lowercase());
    if hosts.iter().any(|host| !host.has_ended()) {
        hosts.retain(|host| !host.has_ended());
    }
    match &hosts[..] {
        [only] => Ok(only.id),
        [] => Err(Failure::refused("no host has that name; `countersign hosts` lists them")),
        _ => Err(Failure::refused(
            "several hosts have that name; give the id of one, from `countersign hosts`",
        )),
    }
}

async fn list_hosts(client: &Client, format: Format) -> Outcome {
    let mut hosts = client.all::<Host>(&["hosts"]).await?;
    hosts.sort_by(|one, other| one.name.cmp(&other.name));
    let (retired, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| host.state == "retired");
    let rows = others.iter().map(|host| {
        [
            host.name.clone(),
            host.state.clone(),
            cell(&host.owner),
            cell(
                &host
                    .inventory
                    .as_ref()
                    .map(|found| format!("{} of {}", found.agents - found.unrecorded_agents, found.agents)),
            ),
            cell(&host.inventory.as_ref().map(|found| &found.gateway_version)),
            host.last_contact_at.to_string(),
            host.last_sequence.to_string(),
            host.open_findings.to_string(),
            cell(&host.rules_version),
            words(&host.labels),
            host.id.to_string(),
        ]
    });
    format.show(&hosts, || {
        output::table(
            [
                "name",
                "state",
                "owner",
                "agents recorded",
                "gateway",
                "last contact",
                "records",
                "findings",
                "rules",
                "labels",
                "id",
            ],
            rows,
        )?;
        if retired.is_empty() {
            return Ok(());
        }
        let jobs = output::counted(retired.len() as u64, "retired CI host");
        output::line(format!("Left out: {jobs}, which --json lists."))
    })
}

async fn list_invitations(client: &Client, format: Format) -> Outcome {
    let mut tokens = client.all::<Enrollment>(&["enrollments"]).await?;
    tokens.sort_by_key(|token| token.expires_at);
    let rows = tokens.iter().map(|token| {
        let Enrollment { id, label, owner, uses, uses_left, issued_by, expires_at, .. } = &token.value;
        let left = format!("{uses_left} of {uses}");
        [cell(label), cell(owner), left, issued_by.clone(), expires_at.to_string(), id.to_string()]
    });
    format.show(&tokens, || output::table(["for", "owner", "uses left", "issued by", "expires", "id"], rows))
}
