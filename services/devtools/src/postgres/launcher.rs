//! Starts PostgreSQL's programs so that none runs as root, and none outlives this process.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use countersign_platform::process::{self, Account};

use super::{PostgresError, at, private_file};

const QUOTED_LOG_LINES: usize = 5;

pub(super) struct Launcher {
    binaries: PathBuf,
    /// PostgreSQL's folder, locked. Every program inherits it, so the lock ends with the last of them.
    home: File,
    /// How the programs name that folder.
    home_path: PathBuf,
    account: Option<Account>,
    log: File,
    log_path: PathBuf,
    /// Leads the programs' process group, which a terminal's Ctrl-C therefore misses, and interrupts
    /// that group when its stdin closes. The kernel closes it even if this process is killed.
    watchdog: Child,
}

impl Launcher {
    pub(super) fn new(
        binaries: PathBuf,
        home_path: &Path,
        home: File,
        log_path: PathBuf,
    ) -> Result<Self, PostgresError> {
        let account = process::is_root().then(unprivileged_account).transpose()?;
        let home_path = if account.is_some() && cfg!(target_os = "linux") {
            // That account may be unable to enter the folders above, so it goes by the open handle.
            process::path_of_passed(&home)
        } else {
            fs::canonicalize(home_path).map_err(at(home_path))?
        };
        let log = private_file(&log_path)?;
        let watchdog = process::watchdog("kill -INT 0").map_err(at(Path::new("/bin/sh")))?;
        let launcher = Self { binaries, home, home_path, account, log, log_path, watchdog };
        launcher.hand_over(&launcher.home).map_err(at(&launcher.home_path))?;
        Ok(launcher)
    }

    pub(super) fn command(&self, program: &str) -> Result<Command, PostgresError> {
        let log = || self.log.try_clone().map_err(at(&self.log_path));
        let mut command = Command::new(self.binaries.join(program));
        command.env_clear().env("LC_ALL", "C").env("PATH", "/usr/bin:/bin").current_dir("/");
        command.stdin(Stdio::null()).stdout(log()?).stderr(log()?);
        process::confine(&mut command, self.watchdog.id(), self.account);
        process::pass_file(&mut command, &self.home);
        Ok(command)
    }

    /// A file in PostgreSQL's folder, as the programs must name it.
    pub(super) fn path_to(&self, name: &str) -> PathBuf {
        self.home_path.join(name)
    }

    /// Gives a file to the account that runs the programs.
    pub(super) fn hand_over(&self, file: &File) -> io::Result<()> {
        self.account.map_or(Ok(()), |account| process::give_file(file, account))
    }

    /// The error for a step that failed, in PostgreSQL's own last words.
    pub(super) fn failure(&self, step: &'static str) -> PostgresError {
        let log = fs::read_to_string(&self.log_path).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let cause = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
        PostgresError::Failed { step, cause, log: self.log_path.clone() }
    }

    /// To PostgreSQL, an interrupt means a fast, clean shutdown.
    pub(super) fn interrupt_all(&mut self) {
        // Waiting closes stdin first.
        let _ = self.watchdog.wait();
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.interrupt_all();
    }
}

/// PostgreSQL refuses to run as root.
fn unprivileged_account() -> Result<Account, PostgresError> {
    let id = |flag, name| {
        let output = Command::new("/usr/bin/id").args([flag, name]).output().ok()?;
        str::from_utf8(&output.stdout).ok()?.trim().parse().ok()
    };
    let named = |name| Some(Account { uid: id("-u", name)?, gid: id("-g", name)? });
    ["postgres", "nobody"].into_iter().find_map(named).ok_or(PostgresError::NoAccount)
}
