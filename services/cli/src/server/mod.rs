//! The commands of whoever operates the server.

mod key;
mod provider;
mod tenant;

use std::path::{Path, PathBuf};

use countersign_clock::Clock;
use countersign_devtools::DevServer;
use countersign_platform::signals;
use countersign_server::{Config, Deployment, Server};

use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the server in the foreground
    #[command(
        after_help = "Examples:\n  countersign server --dev ./dev\n  countersign server --config server.toml"
    )]
    Server(Mode),
    /// Bring the database's schema up to this release
    #[command(after_help = "Example:\n  countersign migrate --config server.toml")]
    Migrate {
        #[command(flatten)]
        file: ConfigFile,
        /// Also distribute every table by tenant, on a Citus coordinator that has its workers
        #[arg(long)]
        citus: bool,
    },
    /// Show and rotate the server's keys, while it runs
    #[command(subcommand, after_help = "Example:\n  countersign key show --config server.toml")]
    Key(key::Command),
    /// Create, list and suspend tenants, set their sign-in, and break the glass
    #[command(subcommand, after_help = "Example:\n  countersign tenant list --config server.toml")]
    Tenant(tenant::Command),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Mode {
    /// Keep everything in DIR, with a PostgreSQL of its own and two tenants; writes DIR/dev.json once ready
    #[arg(long, value_name = "DIR")]
    dev: Option<PathBuf>,
    /// The server's configuration, in TOML; --dev writes an example to DIR/server.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ConfigFile {
    /// The server's configuration
    #[arg(long, value_name = "FILE", env = "COUNTERSIGN_CONFIG")]
    config: PathBuf,
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

impl Common {
    async fn administer(&self, work: impl AsyncFnOnce(&Deployment, Format) -> Outcome) -> Outcome {
        let deployment = Deployment::open(load(&self.file.config)?, Clock::system()).await?;
        let outcome = work(&deployment, self.format).await;
        deployment.close().await;
        outcome
    }
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Server(Mode { dev: Some(dir), .. }) => develop(&dir).await,
            Command::Server(Mode { config, .. }) => serve(load(&config.unwrap_or_default())?).await,
            Command::Migrate { file, citus } => {
                let config = load(&file.config)?;
                let mut progress = crate::progress::Progress::start();
                let show = move |done, all| progress.show(|| format!("moved {done} of {all} log entries"));
                countersign_server::migrate(&config, show).await?;
                if citus {
                    countersign_server::distribute(&config).await?;
                }
                output::line(if citus {
                    "The schema is up to date, and distributed."
                } else {
                    "The schema is up to date."
                })
            }
            Command::Key(command) => command.run().await,
            Command::Tenant(command) => command.run().await,
        }
    }
}

fn load(path: &Path) -> Outcome<Config> {
    Config::load(path).map_err(Failure::usage)
}

async fn serve(config: Config) -> Outcome {
    let stop = signals::stop()?;
    // Each gateway takes a file descriptor.
    countersign_platform::process::allow_many_open_files();
    let server = Server::start(config, Clock::system()).await?;
    stop.await;
    // A second signal means now.
    let again = signals::stop()?;
    tokio::select! {
        () = server.drain() => {}
        () = again => {}
    }
    server.stop().await;
    Ok(())
}

async fn develop(dir: &Path) -> Outcome {
    let stop = signals::stop()?;
    // Each gateway takes a file descriptor.
    countersign_platform::process::allow_many_open_files();
    let server = DevServer::start(dir, Clock::system()).await?;
    tracing::info!(
        "the API is at {}, and its tokens are in {}",
        server.api_url(),
        server.description().display()
    );
    stop.await;
    server.stop().await;
    Ok(())
}
