//! `keyring enable` and `keyring disable`.

use countersign_clock::Clock;
use countersign_gateway::{control, keyring};
use countersign_ipc::home::Home;

use super::{vault, vault_home};
use crate::{exit::Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep the vault's key in the OS keyring, so that the gateway starts unlocked
    #[command(after_help = "Any program of your account can read the keyring, an agent with a shell too.

Example:
  countersign keyring enable")]
    Enable,
    /// Take the key out of the keyring, and give the vault a new one
    #[command(after_help = "Example:\n  countersign keyring disable")]
    Disable,
}

impl Command {
    pub async fn run(self) -> Outcome {
        countersign_identity::refuse_debuggers()?;
        let home = vault_home().await?;
        match self {
            Command::Enable => enable(&home).await,
            Command::Disable => {
                control::retire_key(&home, vault::passphrase().await?, Clock::system()).await?;
                keyring::forget(&home).await;
                output::line("The vault has a new key, and only its passphrase unlocks it.")
            }
        }
    }
}

async fn enable(home: &Home) -> Outcome {
    keyring::check(home).await?;
    if !home.is_system() {
        eprintln!(
            "While the keyring is open, any program of your account can take the key from it, and with that \
             the vault's credentials. That includes an agent with a shell."
        );
    }
    keyring::enable(home, vault::passphrase().await?).await?;
    if home.is_system() {
        return output::line("The key is in the keyring. Have `countersign unlock --keyring` run at login.");
    }

    output::line("The gateway will start unlocked. Approving still takes the passphrase.")
}
