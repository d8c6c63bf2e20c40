//! Where reports wait while the gateway is away or slow: a file for each account, with a line for each report.
//!
//! Nobody takes a lock, so a stalled gateway cannot hold up a hook. A hook appends, syncs, and then checks that the
//! file still has its name. The gateway renames a file before it reads it for the last time. So a line is either read
//! or written again, and the gateway knows a repeat.

mod reader;
#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use countersign_platform::{files, process};
use countersign_record::Id;
pub use reader::{Missed, Reader};

use crate::{
    home::{Home, SYSTEM_SOCKET_FOLDER},
    hook::{Event, Message},
};

/// The service's unit makes this folder, because the socket's folder does not outlast a reboot.
const SYSTEM_FOLDER: &str = "/var/spool/countersign";
/// Past this, a report leaves only a mark that it was missed.
const MAX_BYTES: u64 = 16 << 20;
/// Past this, not even that.
const MAX_BYTES_WITH_MARKS: u64 = 2 * MAX_BYTES;
/// Disk space is taken this far ahead, so that reports outlast a full disk.
const RESERVE_BYTES: u64 = 1 << 20;
/// The end of the reserve is kept for marks.
const MARKS_BYTES: u64 = 128 << 10;
const MARK: &str = "!";
/// The ending of a file that the gateway has renamed.
const TAKEN: &str = "taken";
/// Any account can fill a system gateway's folder, so a listing stops here.
const MAX_FILES: usize = 10_000;
const MAX_TRIES: usize = 8;

#[derive(Clone)]
pub struct Spool {
    folder: PathBuf,
}

impl Spool {
    /// The spool of the gateway whose socket is in `home`.
    pub fn of(home: &Home) -> Spool {
        match home.path() == Path::new(SYSTEM_SOCKET_FOLDER) && Path::new(SYSTEM_FOLDER).is_dir() {
            true => Spool { folder: SYSTEM_FOLDER.into() },
            false => Spool { folder: home.path().join("spool") },
        }
    }

    /// The spool that a hook writes to. None on a machine that is not enrolled, where nothing is recorded.
    pub fn locate(home: &Home) -> Option<Spool> {
        if home.is_system() || home.enrollment_file().exists() {
            return Some(Spool::of(home));
        }
        // After a reboot, the socket's folder is missing until the service has started.
        Some(Spool { folder: SYSTEM_FOLDER.into() }).filter(|spool| spool.folder.is_dir())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Lets every account add a file, and none but the gateway's list or remove another's.
    pub fn open_to_all(&self) -> io::Result<()> {
        files::create_drop_folder(&self.folder)
    }

    /// Takes disk space for this account's reports before it is needed.
    pub fn reserve(&self) -> io::Result<()> {
        let file = self.open(&self.file_of(process::own_uid()))?;
        files::reserve(&file, MARKS_BYTES, RESERVE_BYTES).map(drop)
    }

    /// Returns once the report, or else a mark that it was missed, is synced to disk.
    pub fn add(&self, mut message: Message) -> io::Result<()> {
        if let Event::Started(call) | Event::Finished { call, .. } = &mut message.report.event {
            call.action.steps.iter_mut().for_each(|step| step.targets.clear());
        }
        // The first line break ends whatever a crash has torn.
        let line = format!("\n{}\n", serde_json::to_string(&message)?);
        let mark = format!("\n{MARK}{}\n", message.report.client);
        let mut path = self.file_of(process::own_uid());
        for _ in 0..MAX_TRIES {
            let Ok(mut file) = self.open(&path) else {
                // Another account has taken the name. The gateway goes by a file's owner.
                path.set_extension(Id::random().to_string());
                continue;
            };
            let (length, needed) = (file.metadata()?.len(), line.len() as u64);
            if length >= MAX_BYTES_WITH_MARKS {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let fits =
                length + needed <= MAX_BYTES && files::reserve(&file, needed + MARKS_BYTES, RESERVE_BYTES)?;
            file.write_all(if fits { &line } else { &mark }.as_bytes())?;
            // A gateway that takes the file away after this look will read the line.
            if files::is_at(&file, &path) {
                file.sync_data()?;
                if length == 0 {
                    // In a folder that it may not list, a hook relies on the file's own sync.
                    files::sync_folder(&self.folder).ok();
                }
                return Ok(());
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    /// Where that account's hooks write, after the file that the gateway may have left half read.
    pub fn usual_files(&self, uid: u32) -> [PathBuf; 2] {
        [self.file_of(uid).with_extension(TAKEN), self.file_of(uid)]
    }

    /// Each file that holds something, with its owner, oldest first.
    pub fn waiting_files(&self) -> Vec<(u32, PathBuf)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten().take(MAX_FILES);
        let mut found: Vec<_> = entries
            .filter_map(|entry| {
                let file = entry.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
                Some((file.modified().ok()?, files::owner(&file), entry.path()))
            })
            .collect();
        found.sort();
        found.into_iter().map(|(_, owner, path)| (owner, path)).collect()
    }

    fn file_of(&self, uid: u32) -> PathBuf {
        self.folder.join(uid.to_string())
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let open = || files::open_owned(files::private().create(true).append(true), path, process::own_uid());
        open().or_else(|_| files::create_private_folder(&self.folder).and_then(|()| open()))
    }
}
