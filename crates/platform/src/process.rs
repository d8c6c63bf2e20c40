//! Facts about this process and its machine, and about other processes.

use std::{
    env, fs, io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::PathBuf,
    process::ExitStatus,
};

use tokio::io::{Interest, unix::AsyncFd};

const CAP_DAC_READ_SEARCH: u64 = 1 << 2;
const CAP_SYS_PTRACE: u64 = 1 << 19;

pub fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// A package manager's link on the `PATH` outlives the versioned file behind it.
pub fn own_path() -> io::Result<PathBuf> {
    let file = fs::canonicalize(env::current_exe()?)?;
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut links = env::split_paths(&folders).map(|folder| folder.join("countersign"));
    let link =
        links.find(|link| link.is_absolute() && fs::canonicalize(link).is_ok_and(|target| target == file));
    Ok(link.unwrap_or(file))
}

/// Whether this process may identify the processes of other accounts. On macOS only root may.
pub fn can_inspect_other_accounts() -> bool {
    if cfg!(target_os = "macos") {
        return is_root();
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = effective.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok()).unwrap_or(0);
    let needed = CAP_SYS_PTRACE | CAP_DAC_READ_SEARCH;
    held & needed == needed
}

/// A child's status, as a shell would report it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// Waits on a descriptor that becomes readable when a process exits.
#[allow(unsafe_code, reason = "registers a descriptor with the OS's event queue")]
pub fn exited(signal: OwnedFd) -> io::Result<impl Future<Output = ()>> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` owns it.
    let signal = unsafe { AsyncFd::register_with_interest(signal, Interest::READABLE) }?;
    Ok(async move { drop(signal.readable().await) })
}

/// The usual soft limit is 1,024.
pub fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
}

/// Has this process run the command from now on. It returns only if that fails.
pub fn become_command(command: &mut std::process::Command) -> io::Error {
    command.exec()
}

/// Starts a shell that leads a new process group, and runs `script` once its stdin closes. The kernel closes that even
/// if this process is killed.
pub fn watchdog(script: &str) -> io::Result<std::process::Child> {
    use std::process::{Command, Stdio};
    Command::new("/bin/sh")
        .args(["-c", &format!("read -r _; {script}")])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// Another account than this process's own.
#[derive(Clone, Copy)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
}

/// Has the command run in that process group, and perhaps as another account.
pub fn confine(command: &mut std::process::Command, group: u32, account: Option<Account>) {
    command.process_group(group.cast_signed());
    if let Some(Account { uid, gid }) = account {
        command.uid(uid).gid(gid);
    }
}

/// Leaves `file` open in the command's process. The file must live until the command has been spawned.
pub fn pass_file(command: &mut std::process::Command, file: &fs::File) {
    use rustix::io::{FdFlags, fcntl_setfd};
    let descriptor = file.as_raw_fd();
    // SAFETY: `fcntl` is safe between `fork` and `exec`, and a descriptor that has been closed only makes it fail.
    #[allow(unsafe_code, reason = "changes a descriptor's flags in the child")]
    unsafe {
        command.pre_exec(move || Ok(fcntl_setfd(BorrowedFd::borrow_raw(descriptor), FdFlags::empty())?));
    }
}

/// Where a process on Linux finds a file that it has been passed.
pub fn path_of_passed(file: &fs::File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn give_file(file: &fs::File, Account { uid, gid }: Account) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(uid), Some(gid))
}
