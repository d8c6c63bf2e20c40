//! Making the vault when it is first needed, and `vault reset` for a forgotten passphrase.

use std::io::{self, IsTerminal};

use countersign_clock::Clock;
use countersign_gateway::{control, keyring};
use countersign_ipc::home::Home;

use super::{classify, secrets};
use crate::{
    exit::{Failure, Outcome},
    output,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start again with an empty vault and a new passphrase; the enrolment and the records stay
    #[command(after_help = "Example:\n  countersign vault reset")]
    Reset {
        /// As a system gateway's own account, with it stopped: remove this user's vault, so that they can `join`
        #[arg(long)]
        uid: Option<u32>,
        /// Don't ask first
        #[arg(long, short)]
        yes: bool,
    },
}

impl Command {
    pub async fn run(self) -> Outcome {
        let Command::Reset { uid, yes } = self;
        let home = Home::locate()?;
        home.enrollment()?;
        if !yes {
            confirm()?;
        }
        let (old, next) = match uid {
            Some(uid) => (
                control::remove_vault(&home, uid, Clock::system()).await.map_err(classify)?,
                "Start the gateway, and have its user run `countersign join`.",
            ),
            None => {
                let old = control::reset_vault(&home, secrets::new_passphrase()?, Clock::system()).await?;
                keyring::forget(&home).await;
                (old, "Add your credentials and contracts again, then run `countersign unlock`.")
            }
        };
        output::line(format!("The vault is reset, and that is recorded. {next}"))?;
        old.iter().try_for_each(|file| {
            output::line(format!("The old one, which its passphrase still opens, is {}.", file.display()))
        })
    }
}

/// Asks for the passphrase. If there is no vault yet, it has one chosen, and makes the vault.
pub async fn passphrase() -> Outcome<countersign_ipc::vault::Passphrase> {
    let home = Home::locate()?;
    if control::has_vault(&home).await? {
        return secrets::passphrase();
    }
    let passphrase = secrets::new_passphrase()?;
    control::create_vault(&home, passphrase.clone(), Clock::system()).await.map_err(classify)?;
    Ok(passphrase)
}

fn confirm() -> Outcome {
    const LOSS: &str = "A reset takes away the vault's credentials, contracts and approvals";
    if !io::stdin().is_terminal() {
        return Err(Failure::usage(format!("{LOSS}; run it in a terminal, or give --yes")));
    }
    eprint!("{LOSS}. Type `reset` to go on: ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().eq_ignore_ascii_case("reset") {
        true => Ok(()),
        false => Err(Failure::refused("nothing was changed")),
    }
}
