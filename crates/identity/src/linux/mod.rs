//! Linux tells of processes in `/proc`.

mod packages;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStringExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use packages::Signers;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{DumpableBehavior, Pid, PidfdFlags, pidfd_open, set_dumpable_behavior},
    time::ClockId,
};

use crate::{Peer, Status, digest::open_regular};

/// The clock that launch times are on.
pub(crate) const LAUNCH_CLOCK: ClockId = ClockId::Boottime;

/// An interpreter's own options and its script come first, so the rest is not needed.
const MAX_ARGUMENT_BYTES: u64 = 64 * 1024;

/// `/proc` counts in `USER_HZ`, which the kernel fixes at 100.
const MS_PER_TICK: u64 = 10;

/// What changes at `exec`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Image {
    /// The auxiliary vector holds addresses that each `exec` draws afresh, so it tells two runs of one
    /// interpreter apart.
    Open { device: u64, inode: u64, auxiliary_vector: Option<Vec<u8>> },
    /// A process that may not be traced shows nothing else that changes.
    Closed { name: Option<String> },
}

pub(crate) fn peer(socket: BorrowedFd) -> io::Result<Peer> {
    let credentials = rustix::net::sockopt::socket_peercred(socket)?;
    let pid = Pid::as_raw(Some(credentials.pid)).unsigned_abs();
    // In this order: if the one that connected lives after the reading, the pid was still its own.
    let launched = status(pid).ok().map(|status| status.launched).filter(|_| !peer_has_exited(socket));
    Ok(Peer { pid, uid: credentials.uid.as_raw(), launched })
}

/// A socket outlives the process that connected it, and goes on naming that pid. Before 6.5, Linux cannot tell.
#[allow(unsafe_code, reason = "rustix has no call for SO_PEERPIDFD")]
fn peer_has_exited(socket: BorrowedFd) -> bool {
    let (mut number, mut size) = (-1, size_of::<libc::c_int>() as libc::socklen_t);
    let value = (&raw mut number).cast();
    // SAFETY: `value` points to `size` bytes of live memory.
    if unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERPIDFD, value, &mut size) }
        != 0
    {
        return io::Error::last_os_error().raw_os_error() != Some(libc::ENOPROTOOPT);
    }
    // SAFETY: the call has just opened this descriptor for us.
    let process = unsafe { OwnedFd::from_raw_fd(number) };
    poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// Fails for a process that has exited, even if its parent has not yet noticed.
pub(crate) fn status(pid: u32) -> io::Result<Status> {
    parse_status(&String::from_utf8_lossy(&fs::read(entry(pid, "stat"))?))
        .ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn parse_status(stat: &str) -> Option<Status> {
    // The process chooses its name, which may itself hold spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    // An exiting process loses its executable's name before it becomes a zombie.
    const PF_EXITING: u64 = 4;
    if matches!(*fields.first()?, "Z" | "X") || fields.get(6)?.parse::<u64>().ok()? & PF_EXITING != 0 {
        return None;
    }
    let ticks: u64 = fields.get(19)?.parse().ok()?;
    Some(Status {
        parent_pid: fields.get(1)?.parse().ok()?,
        launched: Duration::from_millis(ticks.saturating_mul(MS_PER_TICK)),
    })
}

pub(crate) fn owner(pid: u32) -> io::Result<u32> {
    Ok(fs::metadata(entry(pid, ""))?.uid())
}

pub(crate) fn image(pid: u32) -> Image {
    match fs::metadata(entry(pid, "exe")) {
        Ok(file) => Image::Open {
            device: file.dev(),
            inode: file.ino(),
            auxiliary_vector: fs::read(entry(pid, "auxv")).ok(),
        },
        Err(_) => Image::Closed { name: name(pid) },
    }
}

/// The start of the name that the process was run by, unless it has chosen another since.
pub(crate) fn name(pid: u32) -> Option<String> {
    Some(String::from_utf8_lossy(fs::read(entry(pid, "comm")).ok()?.trim_ascii_end()).into_owned())
}

/// The bytes that the process runs, even after they were replaced on disk.
pub(crate) fn open_executable(pid: u32) -> Option<File> {
    open_regular(&entry(pid, "exe"))
}

pub(crate) fn executable_path(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(entry(pid, "exe")).ok()?.into_os_string().into_vec();
    Some(OsString::from_vec(path.strip_suffix(b" (deleted)").unwrap_or(&path).to_vec()).into())
}

pub(crate) fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn arguments(pid: u32) -> Vec<OsString> {
    words(pid, "cmdline")
}

pub(crate) fn environment(pid: u32) -> Vec<OsString> {
    words(pid, "environ")
}

fn words(pid: u32, name: &str) -> Vec<OsString> {
    let mut bytes = Vec::new();
    let read = |file: File| file.take(MAX_ARGUMENT_BYTES).read_to_end(&mut bytes);
    if File::open(entry(pid, name)).and_then(read).is_err() {
        return Vec::new();
    }
    bytes.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// A path that the process named: as it sees it, and where we can read it.
pub(crate) fn resolve(pid: u32, path: &Path) -> (PathBuf, PathBuf) {
    let seen = fs::read_link(entry(pid, "cwd")).unwrap_or_default().join(path).components().collect();
    let readable_at = match path.strip_prefix("/") {
        Ok(below_root) => entry(pid, "root").join(below_root),
        Err(_) => entry(pid, "cwd").join(path),
    };
    (seen, readable_at)
}

pub(crate) fn exit_signal(pid: u32) -> io::Result<OwnedFd> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
    Ok(pidfd_open(pid, PidfdFlags::empty())?)
}

pub(crate) fn refuse_debuggers() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn entry(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_forge_its_parent_through_its_name() {
        let stat = format!("7 (a) S 1 (b) S 42 {}500 0", "0 ".repeat(17));
        assert_eq!(parse_status(&stat).unwrap().parent_pid, 42);
        assert!(parse_status(&stat.replace("S 42", "Z 42")).is_none());
    }

    #[test]
    fn a_process_that_is_exiting_is_gone() {
        let stat = |flags: u64| format!("7 (hook) R 42 7 7 0 -1 {flags} {}500 0", "0 ".repeat(12));
        assert!(parse_status(&stat(0x40_0000)).is_some());
        assert!(parse_status(&stat(0x40_0004)).is_none());
    }
}
