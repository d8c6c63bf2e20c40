//! The `countersign` command: arguments, output and wiring.

mod clients;
mod demo;
mod exit;
mod logging;
pub mod output;
mod redirect;
mod remote;
mod server;
mod telemetry;
mod verify;
mod witness;
mod workstation;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use countersign_verifier::progress;
use telemetry::{Daemon, Telemetry};

/// Records what AI agents do to outside systems: the action, never the conversation.
#[derive(Parser)]
#[command(name = "countersign", version, after_help = "Example:\n  countersign demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Demo(demo::Command),
    #[command(flatten)]
    Workstation(workstation::Command),
    #[command(flatten)]
    Clients(clients::Command),
    #[command(flatten)]
    Server(server::Command),
    Rules(remote::RulesCommand),
    Verify(verify::Command),
    Witness(witness::Command),
    #[command(flatten)]
    SignIn(remote::SignInCommand),
    #[command(flatten)]
    Remote(remote::Command),
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = "Example:\n  source <(countersign completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn daemon(&self) -> Option<Daemon> {
        use workstation::Command::{Gateway, Run};
        match self {
            Command::Server(server::Command::Server(_)) => Some(Daemon::Server),
            Command::Workstation(Gateway(_)) => Some(Daemon::Gateway),
            Command::Workstation(Run(options)) if options.ephemeral => Some(Daemon::Gateway),
            _ => None,
        }
    }

    async fn run(self) -> exit::Outcome {
        match self {
            Command::Demo(command) => command.run().await,
            Command::Workstation(command) => command.run().await,
            Command::Clients(command) => command.run().await,
            Command::Server(command) => command.run().await,
            Command::SignIn(command) => command.run().await,
            Command::Remote(command) => command.run().await,
            Command::Rules(command) => command.run().await,
            Command::Verify(command) => command.run().await,
            Command::Witness(command) => command.run().await,
            Command::Completions { shell } => {
                // The generator panics if its reader has gone.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "countersign", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}

fn main() -> ExitCode {
    if clients::run_as_hook() {
        return ExitCode::SUCCESS;
    }
    let arguments = Arguments::parse();
    exit::status(start(arguments.command))
}

fn start(command: Command) -> exit::Outcome {
    logging::install()?;
    // This fails only if a provider is installed already.
    countersign_wire::tls::provider().install_default().ok();
    let _telemetry = command.daemon().map(Telemetry::install).transpose()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run());
    // A thread that is reading stdin would hold up an orderly shutdown for ever.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lacking_examples(command: &clap::Command) -> Vec<String> {
        let has_one = command.get_after_help().is_some_and(|help| help.to_string().contains("countersign"));
        let own = (!has_one && !command.is_hide_set()).then(|| command.get_name().to_owned());
        own.into_iter().chain(command.get_subcommands().flat_map(lacking_examples)).collect()
    }

    #[test]
    fn every_command_is_consistent_and_has_an_example() {
        Arguments::command().debug_assert();
        assert_eq!(lacking_examples(&Arguments::command()), [""; 0]);
    }
}
