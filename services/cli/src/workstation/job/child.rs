//! The job's own process: its environment and its status.

use std::{env, ffi::OsString, io};

use countersign_ipc::home::{Home, PRIVATE_VARIABLES};
use countersign_platform::signals::StopSignals;
use tokio::process::Command;
use zeroize::Zeroizing;

use crate::{exit::Outcome, workstation::secrets};

/// A shorter secret would be found in innocent variables.
const MIN_SOUGHT_BYTES: usize = 8;

/// The secrets that came from this process's environment.
#[derive(Default)]
pub struct Withheld(Vec<(String, Zeroizing<String>)>);

impl Withheld {
    pub fn take(&mut self, variable: &str, what: &str) -> Outcome<Zeroizing<String>> {
        let secret = secrets::from_variable(variable, what)?;
        self.0.push((variable.into(), secret.clone()));
        Ok(secret)
    }
}

/// `words` is the program, then its arguments.
pub fn command(words: &[OsString], home: &Home, Withheld(withheld): &Withheld) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    for name in PRIVATE_VARIABLES {
        command.env_remove(name);
    }
    for (name, value) in env::vars_os() {
        let holds =
            |secret: &str| secret.len() >= MIN_SOUGHT_BYTES && value.to_string_lossy().contains(secret);
        if withheld.iter().any(|(source, _)| name == **source) {
            command.env_remove(name);
        } else if withheld.iter().any(|(_, secret)| holds(secret)) {
            tracing::warn!("{name:?} holds a copy of a secret, so the command does not get it either");
            command.env_remove(name);
        }
    }
    command.env("COUNTERSIGN_HOME", home.path());
    command
}

/// Gives the status that a shell would.
pub async fn run(signals: &mut StopSignals, command: Command) -> i32 {
    signals.relay_to(command).await.map(countersign_platform::process::exit_code).unwrap_or_else(|error| {
        eprintln!("countersign: cannot run the job's command: {error}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    })
}
