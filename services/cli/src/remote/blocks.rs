//! Stopping a host, session, program, credential or person.

use std::time::Duration;

use countersign_api::{Block, LaggingHost, client::Answer};
use countersign_clock::Clock;
use countersign_record::{Id, Period};
use serde_json::{Value as Json, json};

use super::{Client, cell};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

const POLL: Duration = Duration::from_millis(200);

/// Stop a host, session, program, credential or person; list and lift blocks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  countersign block host laptop-7 --reason \"INC-142\"")]
pub struct Command {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Stop every call from one host; it still ships its records
    #[command(after_help = "Example:\n  countersign block host laptop-7 --reason \"INC-142\"")]
    Host {
        /// Its name or id
        host: String,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Stop one agent process
    #[command(after_help = "Example:\n  countersign block session 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Session {
        id: Id,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Stop a program on every host
    #[command(after_help = "Example:\n  countersign block program $(sha256sum < coder | cut -c-64)")]
    Program {
        /// SHA-256 of its executable or, for an interpreter, its entry script, as `actions --reason` shows it
        digest: String,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Stop the use of a credential on every host
    #[command(after_help = "Example:\n  countersign block credential deploy-production")]
    Credential {
        name: String,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Stop every call from a person's local accounts, on every host
    #[command(after_help = "Example:\n  countersign block person dana --reason \"INC-142\"")]
    Person {
        name: String,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// List the blocks in force
    #[command(after_help = "Example:\n  countersign block list --all")]
    List {
        /// Also those that were lifted
        #[arg(long)]
        all: bool,
    },
    /// Show a block, and every host that has not acknowledged it
    #[command(after_help = "Example:\n  countersign block show 7d1c2f0a-93b4-4e57-8a61-0c5e9b3d2f18")]
    Show { id: Id },
    /// End a block
    #[command(after_help = "Example:\n  countersign block lift 7d1c2f0a-93b4-4e57-8a61-0c5e9b3d2f18")]
    Lift {
        id: Id,
        #[command(flatten)]
        options: ChangeOptions,
    },
}

#[derive(clap::Args)]
struct ChangeOptions {
    /// Why; it is recorded
    #[arg(long)]
    reason: Option<String>,
    /// How long to wait for hosts to acknowledge
    #[arg(long, value_name = "PERIOD", default_value = "3s")]
    wait: Period,
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        let place = async |kind: &str, subject: String, options: ChangeOptions| {
            change(client, &["blocks"], json!({ kind: subject }), options).await
        };
        let block = match self.verb {
            Verb::Host { host, options } => place("host", host, options).await?,
            Verb::Session { id, options } => place("session", id.to_string(), options).await?,
            Verb::Program { digest, options } => place("executable_digest", digest, options).await?,
            Verb::Credential { name, options } => place("credential", name, options).await?,
            Verb::Person { name, options } => place("person", name, options).await?,
            Verb::Lift { id, options } => {
                change(client, &["blocks", &id.to_string(), "lift"], json!({}), options).await?
            }
            Verb::Show { id } => {
                let id = id.to_string();
                let mut block = client.get::<Block>(&["blocks", &id]).await?;
                let lagging = client.all::<LaggingHost>(&["blocks", &id, "unacknowledged"]).await?;
                if let Some(fields) = block.json.as_object_mut() {
                    fields.insert("unacknowledged_hosts".into(), json!(lagging));
                }
                block.value.unacknowledged_hosts = lagging.into_iter().map(|host| host.value).collect();
                block
            }
            Verb::List { all } => return list(client, all, self.format).await,
        };
        self.format.show(&block, || describe(&block))
    }
}

/// Gives the block once every host has acknowledged the change, or the wait is over.
async fn change(
    client: &Client,
    path: &[&str],
    mut body: Json,
    options: ChangeOptions,
) -> Outcome<Answer<Block>> {
    body["reason"] = options.reason.into();
    let mut block = client.post::<Block>(path, body).await?;
    if block.repeated {
        eprintln!(
            "This block was in force already, so no other was placed and your reason was not recorded."
        );
    }
    let clock = Clock::system();
    let deadline = clock.deadline(options.wait.0);
    while block.unacknowledged != 0 && !clock.has_passed(deadline) {
        clock.sleep(POLL).await;
        // The change is made, so a failed look must not be reported as a failed block.
        block = client.get(&["blocks", &block.id.to_string()]).await.unwrap_or(block);
    }
    Ok(block)
}

async fn list(client: &Client, all: bool, format: Format) -> Outcome {
    let filter = [("state", (!all).then_some("in_force"))];
    let blocks = client.items::<Block>(&["blocks"], &filter, usize::MAX).await?;
    let rows = blocks.iter().map(|block| {
        [
            block.id.to_string(),
            block.state.clone(),
            subject(block),
            block.placed_by.clone(),
            block.placed_at.to_string(),
            reach(block),
            cell(&block.reason),
        ]
    });
    format.show(&blocks, || match blocks.is_empty() {
        true => output::line("No block is in force."),
        false => output::table(["id", "state", "stops", "by", "since", "acknowledged", "reason"], rows),
    })
}

fn describe(block: &Block) -> Outcome {
    let row = |label: &str, text: String| output::line(format!("{label:<14}{text}"));
    let act = |label, by: &str, at: String, reason: &Option<String>| {
        let reason = reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        row(label, format!("by {by} at {at}{reason}"))
    };
    if block.matches_nothing && block.state == "in_force" {
        eprintln!(
            "No record or account has this subject so far. If you expected one, check its spelling and letter case."
        );
    }
    row("Block", block.id.to_string())?;
    row("Subject", subject(block))?;
    act("Placed", &block.placed_by, block.placed_at.to_string(), &block.reason)?;
    if block.state == "lifted" {
        act("Lifted", &cell(&block.lifted_by), cell(&block.lifted_at), &block.lift_reason)?;
    }
    row("Acknowledged", format!("{} hosts", reach(block)))?;
    if block.state == "in_force" && block.kind != "credential" {
        if block.too_old > 0 {
            row(
                "Too old",
                format!(
                    "{} of them may not stop a person, or an agent's own tools; see `countersign rules show`",
                    block.too_old
                ),
            )?;
        }
        row("Limits", block.not_stopped.clone())?;
    }
    if !block.unacknowledged_hosts.is_empty() {
        output::line("")?;
        let row =
            |host: &LaggingHost| [host.name.clone(), host.last_contact_at.to_string(), host.id.to_string()];
        output::table(["not yet reached", "last contact", "id"], block.unacknowledged_hosts.iter().map(row))?;
        output::line(format!("Each gets it when it connects; see `countersign block show {}`.", block.id))?;
    }
    Ok(())
}

fn subject(block: &Block) -> String {
    let Block { subject, host_name, program, .. } = block;
    let subject = program.as_ref().map_or(subject.clone(), |name| format!("{subject} ({name})"));
    match block.kind.as_str() {
        "host" => format!("host {}", cell(host_name)),
        "session" => format!("session {subject} on {}", cell(host_name)),
        kind @ ("credential" | "person") => format!("{kind} {subject}"),
        _ => format!("program {subject}"),
    }
}

fn reach(block: &Block) -> String {
    format!("{} of {}", block.hosts.saturating_sub(block.unacknowledged), block.hosts)
}
