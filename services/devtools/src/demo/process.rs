//! Runs this same binary as the demo's other processes.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

/// Any one step may take this long on a slow and busy machine.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(120);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const QUOTED_LOG_LINES: usize = 10;

/// This binary, blind to the user's own workstation and sign-in.
pub fn countersign(arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("COUNTERSIGN_") && name != "COUNTERSIGN_POSTGRES_BIN" {
            command.env_remove(name);
        }
    }
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    Ok(command)
}

pub async fn succeed(command: &mut Command) -> Result<()> {
    printed_by(command).await.map(drop)
}

pub async fn printed_by(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    ensure!(output.status.success(), complaint(&output));
    Ok(String::from_utf8(output.stdout)?)
}

fn complaint(output: &Output) -> String {
    format!("a step failed ({}):\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end())
}

/// What a command prints with `--json`, whether its check passed or not.
pub async fn report(command: &mut Command) -> Result<serde_json::Value> {
    let output = command.arg("--json").output().await?;
    serde_json::from_slice(&output.stdout).with_context(|| complaint(&output))
}

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let asking = async {
        loop {
            match ask().await? {
                Some(answer) => return Ok(answer),
                None => sleep(POLL_INTERVAL).await,
            }
        }
    };
    timeout(STEP_TIMEOUT, asking).await.with_context(|| format!("gave up waiting for {what}"))?
}

/// The long-running processes, in the order of their start.
#[derive(Default)]
pub struct Daemons(Vec<Daemon>);

struct Daemon {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Daemons {
    /// Returns once `ready` says so.
    pub async fn start(
        &mut self,
        name: &str,
        command: &mut Command,
        log: PathBuf,
        ready: impl AsyncFn() -> Result<bool>,
    ) -> Result<()> {
        let file = File::create(&log)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn()?;
        self.0.push(Daemon { name: name.into(), child, log });
        eventually(name, async || {
            self.check()?;
            Ok(ready().await?.then_some(()))
        })
        .await
    }

    /// Returns only if one of them exits.
    pub async fn watch(&mut self) -> Result<()> {
        loop {
            self.check()?;
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The last goes first, so that gateways can still ship.
    pub async fn stop(self) {
        for Daemon { mut child, .. } in self.0.into_iter().rev() {
            countersign_platform::signals::terminate(&child);
            if timeout(SHUTDOWN_LIMIT, child.wait()).await.is_err() {
                let _ = child.kill().await;
            }
        }
    }

    fn check(&mut self) -> Result<()> {
        for Daemon { name, child, log } in &mut self.0 {
            if let Some(status) = child.try_wait()? {
                let log = fs::read_to_string(log)?;
                let lines: Vec<_> = log.lines().collect();
                let last_words = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
                bail!("{name} stopped ({status}):\n{last_words}");
            }
        }
        Ok(())
    }
}
