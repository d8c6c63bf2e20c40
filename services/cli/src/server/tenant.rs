//! `tenant` and its subcommands.

use countersign_api::Role;
use countersign_record::{Keep, Period};
use countersign_server::{Deployment, PolicyTerms};
use serde_json::json;

use super::{Common, provider};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a tenant, with its own keys, log and retention policy
    #[command(
        after_help = "Example:\n  countersign tenant create acme --keep 12mo --requirement \"PCI DSS 4.0, 10.5.1\" --owner dana --config server.toml"
    )]
    Create {
        name: String,
        /// How long its records are kept, such as 400d, 12mo or 7y
        #[arg(long, value_name = "PERIOD")]
        keep: Keep,
        /// The law, standard or contract behind that period
        #[arg(long)]
        requirement: String,
        /// Who answers for the retention policy
        #[arg(long, value_name = "PERSON")]
        owner: String,
        #[command(flatten)]
        common: Common,
    },
    /// List the tenants
    #[command(after_help = "Example:\n  countersign tenant list --config server.toml")]
    List(Common),
    /// Turn a tenant's people and gateways away; its evidence stays, and gateways keep their records
    #[command(
        after_help = "Example:\n  countersign tenant suspend acme --reason \"contract ended\" --config server.toml"
    )]
    Suspend(Suspension),
    /// End a suspension
    #[command(after_help = "Example:\n  countersign tenant resume acme --config server.toml")]
    Resume(Suspension),
    /// Set, show or remove a tenant's OpenID Connect provider
    #[command(
        subcommand,
        after_help = "Example:\n  countersign tenant provider show acme --config server.toml"
    )]
    Provider(provider::Command),
    /// Break the glass: issue an API token with no sign-in; the tenant's history records it
    #[command(
        after_help = "Example:\n  countersign tenant token acme --person dana --role admin --reason \"the provider is down\" --config server.toml"
    )]
    Token {
        tenant: String,
        /// Whom the token speaks for
        #[arg(long)]
        person: String,
        /// operator, analyst, investigator, compliance, approver or admin; may be repeated
        #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',')]
        roles: Vec<Role>,
        /// How long it lasts
        #[arg(long = "for", value_name = "PERIOD", default_value = "12h")]
        lifetime: Period,
        /// Why; needed once the tenant has a provider
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Suspension {
    tenant: String,
    /// Why; it is recorded
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Command {
    pub async fn run(self) -> Outcome {
        let common = match &self {
            Command::Create { common, .. } | Command::List(common) | Command::Token { common, .. } => common,
            Command::Suspend(suspension) | Command::Resume(suspension) => &suspension.common,
            Command::Provider(command) => command.common(),
        };
        common.administer(async |deployment, format| self.on(deployment, format).await).await
    }

    async fn on(&self, deployment: &Deployment, format: Format) -> Outcome {
        match self {
            Command::Create { name, keep, requirement, owner, .. } => {
                let policy = PolicyTerms {
                    keep: *keep,
                    keep_routine: None,
                    requirement: requirement.clone(),
                    owner: owner.clone(),
                };
                let id = deployment.create_tenant(name, policy).await?;
                format.show(&json!({ "id": id, "name": name.to_lowercase(), "suspended": false }), || {
                    output::line(format!(
                        "Created {name}. `countersign tenant provider set` lets its people sign in."
                    ))
                })
            }
            Command::List(_) => {
                let tenants = deployment.tenants().await?;
                let rows = tenants.iter().map(|tenant| {
                    [tenant.name.clone(), state(tenant.suspended).into(), tenant.id.to_string()]
                });
                format.show(&tenants, || output::table(["name", "state", "id"], rows))
            }
            Command::Suspend(Suspension { tenant, reason, .. })
            | Command::Resume(Suspension { tenant, reason, .. }) => {
                let suspended = matches!(self, Command::Suspend(_));
                deployment.set_suspended(tenant, suspended, reason.as_deref()).await?;
                format.show(&json!({ "name": tenant.to_lowercase(), "suspended": suspended }), || {
                    output::line(format!("{tenant} is {}.", state(suspended)))
                })
            }
            Command::Provider(command) => command.on(deployment, format).await,
            Command::Token { tenant, person, roles, lifetime, reason, .. } => {
                let token =
                    deployment.issue_token(tenant, person, roles, lifetime.0, reason.as_deref()).await?;
                format.show(&json!({ "token": token }), || output::line(&token))
            }
        }
    }
}

fn state(suspended: bool) -> &'static str {
    if suspended { "suspended" } else { "active" }
}
