//! Which process is at the other end of a socket, by the kernel's word and never its own.

mod account;
mod claim;
mod command_line;
mod digest;
mod inspector;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod os;
mod running;
#[cfg(test)]
mod tests;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    time::Duration,
};

pub use account::{account_home, account_name};
pub use claim::Claim;
pub use inspector::{Code, Inspector, Process};
pub use running::{Running, owner};
use rustix::time::{ClockId, clock_gettime};

/// How many launchers may stand between an agent and its shim.
const MAX_LAUNCHERS: usize = 16;

/// The process that connected a socket.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub pid: u32,
    pub uid: u32,
    /// Absent if it has exited already. The pid alone may by now be another's.
    launched: Option<Duration>,
}

impl Peer {
    pub fn of(socket: impl AsFd) -> io::Result<Peer> {
        os::peer(socket.as_fd())
    }

    /// The peer itself, and not an agent behind it.
    pub fn process(&self) -> Result<ProcessIdentity, IdentityError> {
        let process = ProcessIdentity::of(self.pid)?;
        (self.launched == Some(process.launched)).then_some(process).ok_or(IdentityError::Gone)
    }
}

/// One program in one process. A reused pid, or an `exec`, makes another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProcessIdentity {
    pid: u32,
    launched: Duration,
    image: os::Image,
}

impl ProcessIdentity {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Equal to the [`Claim::key`] of a claim about this process.
    pub fn key(&self) -> (u32, u64) {
        (self.pid, self.launched.as_micros().try_into().unwrap_or(u64::MAX))
    }

    /// What the process with that [key](ProcessIdentity::key) runs now, if it has not exited.
    pub fn with_key(key: (u32, u64)) -> Option<ProcessIdentity> {
        ProcessIdentity::of(key.0).ok().filter(|process| process.key() == key)
    }

    pub fn parent(&self) -> Option<ProcessIdentity> {
        // A younger process has only taken the parent's pid.
        ProcessIdentity::of(os::status(self.pid).ok()?.parent_pid)
            .ok()
            .filter(|it| it.launched <= self.launched)
    }

    /// How long ago the process was launched.
    pub fn age(&self) -> Duration {
        read_clock(os::LAUNCH_CLOCK).saturating_sub(self.launched)
    }

    /// False once the process has exited or called `exec`.
    pub fn is_current(&self) -> bool {
        ProcessIdentity::of(self.pid).is_ok_and(|now| now == *self)
    }

    /// What the same process runs now, if it has not exited.
    pub fn successor(&self) -> Option<ProcessIdentity> {
        ProcessIdentity::of(self.pid).ok().filter(|now| now.launched == self.launched)
    }

    /// A descriptor that becomes readable when the process exits.
    pub fn exit_signal(&self) -> Result<OwnedFd, IdentityError> {
        let signal = os::exit_signal(self.pid)?;
        // The pid could have been reused before it was opened.
        self.successor().map(|_| signal).ok_or(IdentityError::Gone)
    }

    fn of(pid: u32) -> io::Result<ProcessIdentity> {
        Ok(ProcessIdentity { pid, launched: os::status(pid)?.launched, image: os::image(pid) })
    }
}

struct Status {
    parent_pid: u32,
    /// On `os::LAUNCH_CLOCK`.
    launched: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("the process exited or changed its program while it was being identified")]
    Gone,
    #[error(
        "more than {MAX_LAUNCHERS} launchers stand before the agent; have it run `countersign mcp` directly"
    )]
    TooManyLaunchers,
    #[error("the process cannot be inspected ({0}); run the agent where the gateway can see its pid")]
    Unreadable(#[from] io::Error),
}

/// Finds the agent that a peer speaks for: the nearest ancestor of the shim that is no mere launcher.
/// A peer whose executable is not named `shim_name` speaks for itself.
pub fn agent_behind(peer: Peer, shim_name: &str) -> Result<ProcessIdentity, IdentityError> {
    let mut process = peer.process()?;
    // One that has just exited has no name any more, and must not pass for the agent.
    let still_there = |agent: ProcessIdentity| agent.is_current().then_some(agent).ok_or(IdentityError::Gone);
    if executable_name(peer.pid) != shim_name {
        return still_there(process);
    }
    for _ in 0..=MAX_LAUNCHERS {
        let parent_pid = os::status(process.pid)?.parent_pid;
        // The parent is in another pid namespace, as after `docker exec`.
        if parent_pid == 0 {
            return Ok(process);
        }
        let parent = ProcessIdentity::of(parent_pid)?;
        // Had the parent exited and its pid been reused meanwhile, the child would have another parent.
        if os::status(process.pid)?.parent_pid != parent_pid || !process.is_current() {
            return Err(IdentityError::Gone);
        }
        if !command_line::is_launcher(&executable_name(parent_pid), &os::arguments(parent_pid)) {
            return still_there(parent);
        }
        process = parent;
    }
    Err(IdentityError::TooManyLaunchers)
}

/// Keeps other processes of this account out of this one's memory, and its secrets out of core files.
pub fn refuse_debuggers() -> io::Result<()> {
    os::refuse_debuggers()
}

/// Empty when the kernel does not say.
fn executable_name(pid: u32) -> String {
    file_name(&os::executable_path(pid).unwrap_or_default())
}

/// The digest that a session running this file would have.
pub fn file_digest(path: &Path) -> Option<[u8; 32]> {
    digest::Digests::default().of(&digest::open_regular(path)?)
}

/// Whether a process that runs this executable is known by its entry script too.
pub fn is_interpreter(executable: &Path) -> bool {
    command_line::entry_script(&file_name(executable), &["".into(), "script".into()]).is_some()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn read_clock(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
