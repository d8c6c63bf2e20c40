//! The commands that act on this workstation.

mod accept;
mod approvals;
mod broker;
mod capture;
mod contract;
mod credential;
mod doctor;
mod enroll;
mod gateway;
mod grants;
mod import;
mod job;
mod keyring;

pub mod secrets;
pub mod service;

pub mod vault;
mod wrap;

use std::time::Duration;

use countersign_clock::Clock;
use countersign_gateway::control;
use countersign_ipc::{
    Request, client,
    home::Home,
    vault::{Edit, Inventory},
};
use countersign_platform::Error;
use countersign_record::Id;

use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
    progress::Progress,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Join this workstation to a server; running it again changes nothing
    #[command(after_help = "Examples:
  countersign enroll \"$TOKEN\" --name laptop-7
  countersign enroll --token-file token.txt --owner dana
  countersign enroll --sign-in https://audit.example.com --tenant acme")]
    Enroll(enroll::Options),
    /// Create your vault now, and not with the first credential
    #[command(after_help = "Example:\n  countersign join")]
    Join,
    /// Run the workstation's daemon in the foreground
    #[command(
        after_help = "It starts locked unless the keyring is enabled or COUNTERSIGN_PASSPHRASE_FILE is set.\n\nExample:\n  countersign gateway"
    )]
    Gateway(gateway::Options),
    /// Have systemd or launchd keep the gateway running
    #[command(after_help = "Example:\n  countersign service install")]
    Service(service::Options),
    /// Show the gateway's state; exits 0 if it is up
    #[command(after_help = "Example:\n  countersign status --json")]
    Status(Format),
    /// Name what is wrong with this workstation, and the fix; exits 0 if nothing is
    #[command(after_help = "Example:\n  countersign doctor")]
    Doctor(Format),
    /// Keep secrets in the vault, each bound to one destination
    #[command(subcommand, after_help = "Example:\n  countersign credential list")]
    Credential(credential::Command),
    /// Check, install and publish the actions that agents may ask for
    #[command(subcommand, after_help = "Example:\n  countersign contract add start_deployment.toml")]
    Contract(contract::Command),
    /// Keep one contract's requests and answers for a while, to find a fault
    #[command(subcommand, after_help = "Example:\n  countersign capture list")]
    Capture(capture::Command),
    /// Serve MCP on stdin and stdout; an agent launches this
    #[command(
        after_help = "Example, in an agent's list of MCP servers:\n  {\"command\": \"countersign\", \"args\": [\"mcp\"]}"
    )]
    Mcp,
    /// Stand in front of another MCP server, and record its tool calls; an agent launches this
    #[command(after_help = "Examples:
  countersign wrap files -- npx -y @modelcontextprotocol/server-filesystem .
  countersign wrap tracker --credential tracker-token --ask 'delete_*' \\
      --url https://mcp.example.com/mcp")]
    Wrap(wrap::Options),
    /// Run a command whose credentials the gateway adds, or with --ephemeral a CI job as a short-lived host
    #[command(after_help = "A job enrols with the token in COUNTERSIGN_ENROLLMENT_TOKEN.

Examples:
  countersign run -- git push
  countersign run --ephemeral --contract start_deployment.toml --allow coder \\
      --credential 'deploy-production --bearer --url https://deploy.example.com --from-env DEPLOY_TOKEN' \\
      -- coder 'Release the storefront'")]
    Run(Box<job::Options>),
    /// Ship what a CI job left in its folder, retire its host, and delete the folder
    #[command(after_help = "Example:\n  countersign retire /tmp/countersign-job-a1B2c3")]
    Retire(job::Leftovers),
    /// Decide requests as they come, one key each; with --json or no terminal, list them
    #[command(after_help = "Example:\n  countersign approvals")]
    Approvals {
        /// Only announce requests on the desktop, which a system gateway cannot do itself
        #[arg(long, conflicts_with = "json")]
        notify: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Approve a waiting request
    #[command(after_help = "Example:\n  countersign approve 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Approve(Decision),
    /// Deny a waiting request
    #[command(after_help = "Example:\n  countersign deny 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Deny(Decision),
    /// Give a program a standing approval
    #[command(after_help = "Example:\n  countersign allow /usr/local/bin/coder --for 30d --effect read")]
    Allow(grants::Allow),
    /// List the standing and session approvals in force
    #[command(after_help = "Example:\n  countersign grants --json")]
    Grants(Format),
    /// End a standing or session approval
    #[command(after_help = "Example:\n  countersign revoke 0b6f8c1e-5a0d-4c53-9d57-3f1f6e2a7c44")]
    Revoke {
        /// The approval's id, from `countersign grants`
        id: Id,
        #[command(flatten)]
        format: Format,
    },
    /// Let the running gateway use the vault
    #[command(after_help = "Example:\n  countersign unlock")]
    Unlock {
        /// Take the key from the OS keyring, and ask for no passphrase
        #[arg(long)]
        keyring: bool,
        /// Have a system gateway keep the vault open across its restarts, until `lock`
        #[arg(long, conflicts_with = "keyring")]
        keep: bool,
    },
    /// Make the running gateway forget its secrets until `unlock`
    #[command(after_help = "Example:\n  countersign lock")]
    Lock,
    /// Let the OS keyring unlock the vault
    #[command(subcommand, after_help = "Example:\n  countersign keyring enable")]
    Keyring(keyring::Command),
    /// Recover from a forgotten passphrase
    #[command(subcommand, after_help = "Example:\n  countersign vault reset")]
    Vault(vault::Command),
}

#[derive(clap::Args)]
pub struct Decision {
    /// The request's id, from `countersign approvals`
    id: Id,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Enroll(options) => enroll::run(options).await,
            Command::Join => gateway::join().await,
            Command::Gateway(options) => gateway::run(options).await,
            Command::Service(options) => service::run(options).await,
            Command::Status(format) => gateway::status(format).await,
            Command::Doctor(format) => doctor::run(format).await,
            Command::Credential(command) => command.run().await,
            Command::Contract(command) => command.run().await,
            Command::Capture(command) => command.run().await,
            Command::Mcp => Ok(client::relay_mcp(&Home::locate()?).await?),
            Command::Wrap(options) => wrap::run(options).await,
            Command::Run(options) => job::run(*options).await,
            Command::Retire(leftovers) => job::retire(leftovers).await,
            Command::Approvals { notify: true, .. } => approvals::notify::run(Home::locate()?).await,
            Command::Approvals { format, .. } => approvals::show(format).await,
            Command::Approve(decision) => approvals::approve(decision).await,
            Command::Deny(decision) => approvals::deny(decision).await,
            Command::Allow(terms) => grants::allow(terms).await,
            Command::Grants(format) => grants::list(format).await,
            Command::Revoke { id, format } => grants::revoke(id, format).await,
            Command::Keyring(command) => command.run().await,
            Command::Vault(command) => command.run().await,
            Command::Unlock { keep: true, .. } => {
                let (home, passphrase) = (running_home().await?, vault::passphrase().await?);
                grants::report_unlocked(
                    &client::ask::<Vec<_>>(&home, Request::KeepOpen { passphrase }).await?,
                )
            }
            Command::Unlock { keyring: true, .. } => {
                grants::report_unlocked(&countersign_gateway::keyring::unlock(&running_home().await?).await?)
            }
            Command::Unlock { .. } => grants::report_unlocked(
                &client::unlock(&running_home().await?, vault::passphrase().await?).await?,
            ),
            Command::Lock => {
                client::lock(&Home::locate()?).await?;
                output::line("The vault is locked.")
            }
        }
    }
}

/// Fails before anyone is asked for a passphrase in vain.
async fn running_home() -> Outcome<Home> {
    let home = Home::locate()?;
    client::status(&home).await?;
    Ok(home)
}

/// Likewise, for commands that can use the vault with no gateway running.
async fn vault_home() -> Outcome<Home> {
    let home = Home::locate()?;
    if home.is_system() {
        return running_home().await;
    }
    home.enrollment()?;
    Ok(home)
}

async fn revise_vault(edit: Option<Edit>) -> Outcome<Inventory> {
    let home = vault_home().await?;
    if edit.is_none() && !control::has_vault(&home).await? {
        return Ok(Inventory::default());
    }
    control::revise(&home, vault::passphrase().await?, edit, Clock::system()).await.map_err(classify)
}

/// Gives the failure the exit status that the error calls for.
pub fn classify(error: Error) -> Failure {
    if error.is_usage() { Failure::usage(error) } else { error.into() }
}

/// Shows `text` on stderr if the work takes long.
pub async fn with_progress<T>(text: &str, work: impl Future<Output = T>) -> T {
    let mut progress = Progress::start();
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut work).await {
            Ok(result) => return result,
            Err(_) => progress.show(|| text.into()),
        }
    }
}
