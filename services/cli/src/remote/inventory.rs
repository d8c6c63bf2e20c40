//! The fleet's agents and MCP servers.

use countersign_api::{InventoryAgent, InventoryServer};
use serde::Serialize;

use super::{Client, cell};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

/// List each account's agents and whether they are recorded, or their MCP servers
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  countersign inventory --recorded false\n  countersign inventory servers --host laptop-7"
)]
pub struct Command {
    #[arg(value_parser = ["agents", "servers"], default_value = "agents")]
    list: String,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// A host's name or id
    #[arg(long)]
    host: Option<String>,
    /// An agent client, such as codex
    #[arg(long)]
    client: Option<String>,
    /// Whether the agent is recorded
    #[arg(long)]
    recorded: Option<bool>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let path = ["inventory", &self.list];
        if self.list == "servers" {
            let mut servers = client.items::<InventoryServer>(&path, &self.filter, usize::MAX).await?;
            servers.sort_by_key(|found| (found.server.name.clone(), found.place.host.clone()));
            let rows = servers.iter().map(|found| {
                let InventoryServer { place, server } = &found.value;
                let wrapped = if server.wrapped { "yes" } else { "no" };
                [
                    &server.name,
                    &server.transport,
                    &cell(&server.destination),
                    wrapped,
                    &place.host,
                    &place.account,
                    &place.client,
                ]
                .map(String::from)
            });
            let titles = ["server", "transport", "its host", "wrapped", "host", "account", "agent"];
            return self.format.show(&servers, || output::table(titles, rows));
        }
        let mut agents = client.items::<InventoryAgent>(&path, &self.filter, usize::MAX).await?;
        agents.sort_by_key(|agent| (agent.recorded, agent.place.host.clone()));
        let rows = agents.iter().map(|agent| {
            let InventoryAgent { place, version, cause, credential_files, .. } = &agent.value;
            let files = credential_files.to_string();
            let recorded = cause.as_ref().map_or("yes".into(), |cause| format!("no: {cause}"));
            [
                &place.host,
                &place.account,
                &cell(&place.person),
                &place.client,
                &cell(version),
                &recorded,
                &files,
            ]
            .map(String::from)
        });
        self.format.show(&agents, || {
            output::table(
                ["host", "account", "person", "agent", "version", "recorded", "credential files"],
                rows,
            )
        })
    }
}
