//! macOS tells of processes through `proc_pidinfo` and `sysctl`.

mod kernel;
mod signature;

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::BorrowedFd,
        unix::{ffi::OsStringExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use kernel::{Identifiers, Region};
pub(crate) use kernel::{exit_signal, pids, refuse_debuggers};
use libc::{c_char, proc_bsdinfo, proc_bsdshortinfo, proc_vnodepathinfo};
use rustix::time::ClockId;
pub(crate) use signature::Signers;

use crate::{Peer, Status, command_line, digest::open_regular};

/// The clock that launch times are on. A stored launch time stays as it is when the clock is set.
pub(crate) const LAUNCH_CLOCK: ClockId = ClockId::Realtime;

/// The executable is among the lowest mappings of a process.
const MAX_REGIONS: usize = 256;

/// What changes at `exec`: the kernel gives each program that a process runs a new version of its pid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Image(Option<(u64, i32)>);

pub(crate) fn peer(socket: BorrowedFd) -> io::Result<Peer> {
    let (pid, uid) = kernel::peer_pid_and_uid(socket)?;
    Ok(Peer { pid, uid, launched: status(pid).ok().map(|status| status.launched) })
}

/// Fails for a process that has exited, even if its parent has not yet noticed.
pub(crate) fn status(pid: u32) -> io::Result<Status> {
    let process = kernel::ask::<proc_bsdinfo>(pid, 0)?;
    if process.pbi_status == libc::SZOMB {
        return Err(io::ErrorKind::NotFound.into());
    }
    let launched =
        Duration::from_secs(process.pbi_start_tvsec) + Duration::from_micros(process.pbi_start_tvusec);
    Ok(Status { parent_pid: process.pbi_ppid, launched })
}

pub(crate) fn owner(pid: u32) -> io::Result<u32> {
    Ok(kernel::ask::<proc_bsdshortinfo>(pid, 0)?.pbsi_uid)
}

pub(crate) fn image(pid: u32) -> Image {
    Image(kernel::ask::<Identifiers>(pid, 0).ok().map(|process| (process.unique_id, process.pid_version)))
}

/// The start of the name that the process was run by.
pub(crate) fn name(pid: u32) -> Option<String> {
    Some(text(&kernel::ask::<proc_bsdshortinfo>(pid, 0).ok()?.pbsi_comm).to_string_lossy().into_owned())
}

/// A replaced executable cannot be opened here, so the file at its path counts only if the process has it mapped.
pub(crate) fn open_executable(pid: u32) -> Option<File> {
    let file = open_regular(&executable_path(pid)?)?;
    let on_disk = file.metadata().ok()?;
    let next = |region: &Region| kernel::ask(pid, region.address.checked_add(region.size)?).ok();
    let mut regions = std::iter::successors(kernel::ask(pid, 0).ok(), next).take(MAX_REGIONS);
    let is_mapped = regions.any(|region| {
        let mapped = region.file.vip_vi.vi_stat;
        (mapped.vst_ino, mapped.vst_size.unsigned_abs(), mapped.vst_mtime, mapped.vst_mtimensec)
            == (on_disk.ino(), on_disk.len(), on_disk.mtime(), on_disk.mtime_nsec())
    });
    is_mapped.then_some(file)
}

pub(crate) fn executable_path(pid: u32) -> Option<PathBuf> {
    Some(OsString::from_vec(kernel::executable_path(pid)?).into())
}

pub(crate) fn arguments(pid: u32) -> Vec<OsString> {
    let [arguments, _] = started_with(pid);
    arguments
}

pub(crate) fn environment(pid: u32) -> Vec<OsString> {
    let [_, environment] = started_with(pid);
    environment
}

fn started_with(pid: u32) -> [Vec<OsString>; 2] {
    kernel::argument_area(pid).and_then(|area| command_line::from_argument_area(&area)).unwrap_or_default()
}

/// A path that the process named: as it sees it, and where we can read it.
pub(crate) fn resolve(pid: u32, path: &Path) -> (PathBuf, PathBuf) {
    let folders = kernel::ask::<proc_vnodepathinfo>(pid, 0);
    let current = folders.map_or("/".into(), |folders| text(folders.pvi_cdir.vip_path.as_flattened()));
    let path: PathBuf = Path::new(&current).join(path).components().collect();
    (path.clone(), path)
}

fn text(letters: &[c_char]) -> OsString {
    OsString::from_vec(letters.iter().map(|letter| *letter as u8).take_while(|byte| *byte != 0).collect())
}
