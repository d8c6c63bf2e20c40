//! The flags of `countersign demo`.

use std::path::PathBuf;

use countersign_devtools::demo;
use countersign_platform::signals;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tour the whole product on this machine, in a temporary folder
    #[command(after_help = "Example:\n  countersign demo --exit")]
    Demo {
        /// Stop after the tour, with status 0 only if everything verified
        #[arg(long)]
        exit: bool,
    },
    /// The demo's scripted agent
    #[command(hide = true, after_help = "Example:\n  countersign demo-agent /usr/local/bin/countersign")]
    DemoAgent {
        /// The binary to launch as the MCP server
        countersign: PathBuf,
        /// Launch it as a hook instead
        #[arg(long)]
        hooks: bool,
    },
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Demo { exit } => Ok(demo::run(exit, signals::stop()?).await?),
            Command::DemoAgent { countersign, hooks: true } => {
                Ok(demo::play_agent_with_hooks(&countersign).await?)
            }
            Command::DemoAgent { countersign, .. } => Ok(demo::play_agent(&countersign).await?),
        }
    }
}
