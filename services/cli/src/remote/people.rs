//! People, groups and their roles.

use std::slice;

use countersign_api::{Group, Person, Role, client::Answer};
use serde_json::json;

use super::{Client, cell, words};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List people, change their roles, or disable one
    #[command(after_help = "Example:\n  countersign people")]
    People {
        #[command(subcommand)]
        change: Option<Change>,
        #[command(flatten)]
        format: Format,
    },
    /// List the provider's groups that give roles, or change one
    #[command(after_help = "Example:\n  countersign groups")]
    Groups {
        #[command(subcommand)]
        change: Option<GroupChange>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// Add a person ahead of their first sign-in
    #[command(after_help = "Example:\n  countersign people add dana --subject 00u1a2b3c --role approver")]
    Add {
        name: String,
        /// The `sub` of their ID tokens
        #[arg(long)]
        subject: Option<String>,
        #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<Role>,
    },
    /// Replace the roles granted to a person; those of their groups stay
    #[command(after_help = "Example:\n  countersign people roles dana analyst,approver")]
    Roles(Roles),
    /// Say who a person is at the provider; it ends their current sign-ins
    #[command(after_help = "Example:\n  countersign people link dana 00u1a2b3c")]
    Link { name: String, subject: String },
    /// Make a person nobody at the provider; it ends their current sign-ins
    #[command(after_help = "Example:\n  countersign people unlink dana")]
    Unlink { name: String },
    /// End a person's access, and revoke for good their hosts and the tokens that they hold or issued
    #[command(after_help = "Example:\n  countersign people disable dana --reason \"left the company\"")]
    Disable {
        #[command(flatten)]
        change: AccessChange,
        /// Also revoke the hosts on which they only have an account
        #[arg(long)]
        revoke_hosts: bool,
    },
    /// Take back a mistyped person, who has never signed in; their accounts become nobody's
    #[command(after_help = "Example:\n  countersign people remove dnaa")]
    Remove(AccessChange),
    /// Let a disabled person sign in and enrol again
    #[command(after_help = "Example:\n  countersign people enable dana")]
    Enable(AccessChange),
}

#[derive(clap::Subcommand)]
pub enum GroupChange {
    /// Replace the roles that a group gives
    #[command(after_help = "Example:\n  countersign groups roles security analyst,investigator")]
    Roles(Roles),
}

#[derive(clap::Args)]
pub struct Roles {
    name: String,
    /// operator, analyst, investigator, compliance, approver or admin
    #[arg(value_name = "ROLE", value_delimiter = ',', required_unless_present = "none")]
    roles: Vec<Role>,
    /// Take them all away
    #[arg(long, conflicts_with = "roles")]
    none: bool,
}

#[derive(clap::Args)]
pub struct AccessChange {
    name: String,
    /// Why; it is recorded
    #[arg(long)]
    reason: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::People { change: None, format } => {
                let people = client.all(&["people"]).await?;
                format.show(&people, || show_people(&people))
            }
            Command::People { change: Some(change), format } => {
                let (disables, removes) =
                    (matches!(change, Change::Disable { .. }), matches!(change, Change::Remove(_)));
                let person = change.make(client).await?;
                if removes {
                    return format.show(&person, || output::line(format!("Removed {}.", person.id)));
                }
                if disables && !person.account_hosts.is_empty() {
                    let hosts = client.all::<countersign_api::Host>(&["hosts"]).await?;
                    let names = hosts
                        .iter()
                        .filter(|host| person.account_hosts.contains(&host.id))
                        .map(|host| output::visible(&host.name));
                    eprintln!(
                        "They have accounts on hosts that still ship: {}. To revoke those, run this again with --revoke-hosts.",
                        words(&Vec::from_iter(names))
                    );
                }
                if disables && !person.service_tokens.is_empty() {
                    eprintln!(
                        "The tokens that they issued have ended, so issue new ones for: {}.",
                        words(&person.service_tokens)
                    );
                }
                format.show(&person, || show_people(slice::from_ref(&person)))
            }
            Command::Groups { change: None, format } => {
                let groups = client.all(&["groups"]).await?;
                format.show(&groups, || show_groups(&groups))
            }
            Command::Groups { change: Some(GroupChange::Roles(Roles { name, roles, .. })), format } => {
                let group = client.post(&["groups"], json!({ "name": name, "roles": roles })).await?;
                format.show(&group, || show_groups(slice::from_ref(&group)))
            }
        }
    }
}

impl Change {
    async fn make(self, client: &Client) -> Outcome<Answer<Person>> {
        let (name, route, body) = match self {
            Change::Add { name, subject, roles } => {
                let body = json!({ "name": name, "subject": subject, "roles": roles });
                return Ok(client.post(&["people"], body).await?);
            }
            Change::Roles(Roles { name, roles, .. }) => (name, "roles", json!({ "roles": roles })),
            Change::Link { name, subject } => (name, "subject", json!({ "subject": subject })),
            Change::Unlink { name } => (name, "subject", json!({})),
            Change::Disable { change: AccessChange { name, reason }, revoke_hosts } => {
                (name, "disable", json!({ "reason": reason, "revoke_hosts": revoke_hosts }))
            }
            Change::Remove(AccessChange { name, reason }) => (name, "remove", json!({ "reason": reason })),
            Change::Enable(AccessChange { name, reason }) => (name, "enable", json!({ "reason": reason })),
        };
        Ok(client.post(&["people", name.trim(), route], body).await?)
    }
}

fn show_people(people: &[Answer<Person>]) -> Outcome {
    let rows = people.iter().map(|person| {
        let state = match (person.disabled_at, &person.subject) {
            (Some(_), _) => "disabled",
            (None, None) => "not linked",
            (None, Some(_)) => "active",
        };
        [
            person.id.clone(),
            state.into(),
            words(&person.roles),
            words(&person.groups),
            person.hosts.to_string(),
            cell(&person.signed_in_at),
            words(&person.service_tokens),
        ]
    });
    output::table(["name", "state", "roles", "groups", "hosts", "last sign-in", "tokens issued for"], rows)
}

fn show_groups(groups: &[Answer<Group>]) -> Outcome {
    output::table(["group", "roles"], groups.iter().map(|group| [group.id.clone(), words(&group.roles)]))
}
