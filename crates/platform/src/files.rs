//! Files that only their owner may read, and writes that a crash cannot tear.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use countersign_record::Time;
use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use crate::process;

/// Options under which a file that is created is open to its owner alone.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// Opens a path that someone else chose. A named pipe or a device in the file's place is an error, and no wait.
pub fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Merely opening a device can have an effect.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let file = options.custom_flags((OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// When a file was last written, renamed or touched. Unlike the time of its last write, this cannot be set back.
pub fn changed_at(path: &Path) -> io::Result<Time> {
    let time = |found: fs::Metadata| {
        found.ctime().saturating_mul(1000).saturating_add(found.ctime_nsec() / 1_000_000)
    };
    // A link may have been pointed at an older file.
    Ok(Time::from_ms(time(fs::metadata(path)?).max(time(fs::symlink_metadata(path)?))))
}

/// Creates the folder and its parents, unless they exist.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Fails if the folder exists.
pub fn create_new_private_folder(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().mode(0o700).create(path)
}

/// Creates a folder to which every account may add files, but which only its owner may list.
pub fn create_drop_folder(path: &Path) -> io::Result<()> {
    create_private_folder(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o1733))
}

/// Creates a folder that every account may read, and only its owner may change.
pub fn create_readable_folder(path: &Path) -> io::Result<()> {
    create_private_folder(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Replaces a file at once with one that every account may read.
pub fn write_readable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let staged = NamedTempFile::new_in(folder_of(path))?;
    staged.as_file().set_permissions(Permissions::from_mode(0o644))?;
    commit(staged, path, bytes)?;
    sync_folder(folder_of(path))
}

/// Opens only a regular file of that account's. It follows no link, and does not wait for a pipe.
pub fn open_owned(options: &mut OpenOptions, path: &Path, uid: u32) -> io::Result<File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = options.custom_flags(flags).open(path)?;
    let found = file.metadata()?;
    if found.is_file() && found.uid() == uid { Ok(file) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub fn owner(file: &Metadata) -> u32 {
    file.uid()
}

/// Stays the same through a rename. A later file that gets the same inode has another.
pub fn identity(file: &Metadata) -> String {
    let made = file.created().or_else(|_| file.modified()).ok();
    format!("{} {made:?}", file.ino())
}

/// Whether `path` still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let place = |found: Metadata| (found.dev(), found.ino());
    matches!((file.metadata().map(place), path.symlink_metadata().map(place)), (Ok(open), Ok(named)) if open == named)
}

/// Makes sure that `needed` bytes can be appended even if the disk fills up, by taking `ahead` bytes when fewer are
/// left. False if the disk is full already. Only Linux can promise this, and not on every file system.
pub fn reserve(file: &File, needed: u64, ahead: u64) -> io::Result<bool> {
    let found = file.metadata()?;
    if found.blocks() * 512 >= found.len() + needed {
        return Ok(true);
    }
    Ok(allocate(file, found.len(), ahead) || allocate(file, found.len(), needed))
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, offset: u64, length: u64) -> bool {
    use rustix::{fs::FallocateFlags, io::Errno};
    let outcome = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, length);
    !matches!(outcome, Err(Errno::NOSPC | Errno::DQUOT))
}

#[cfg(not(target_os = "linux"))]
fn allocate(_: &File, _: u64, _: u64) -> bool {
    true
}

/// Creates a private folder under the system's temporary one.
pub fn temporary_folder(prefix: &str) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Replaces a private file so that a crash leaves the old bytes or the new.
///
/// The bytes are staged in `PATH.new`. That name is fixed so that the next write replaces what a crash left
/// there, which may be a secret. Two writers of one path must therefore take turns.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    let open = |staged: &Path| private().write(true).create(true).truncate(true).open(staged);
    let staged =
        tempfile::Builder::new().prefix(name).rand_bytes(0).suffix(".new").make_in(folder_of(path), open)?;
    commit(staged, path, bytes)?;
    sync_folder(folder_of(path))
}

/// Replaces another program's file at once, through any link, and keeps its mode. A new file is private.
pub fn replace_keeping_mode(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = if path.is_symlink() { fs::canonicalize(path)? } else { path.into() };
    fs::create_dir_all(folder_of(&target))?;
    let staged = NamedTempFile::new_in(folder_of(&target))?;
    if let Ok(found) = fs::metadata(&target) {
        staged.as_file().set_permissions(found.permissions())?;
    }
    commit(staged, &target, bytes)
}

/// The data is synced before the rename, or a power cut could leave the new name on an empty file.
fn commit(staged: NamedTempFile, path: &Path, bytes: &[u8]) -> io::Result<()> {
    staged.as_file().write_all(bytes)?;
    staged.as_file().sync_all()?;
    staged.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Makes the creation, renaming or deletion of the folder's files durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Overwrites the start of a file in one call.
pub fn write_at_start(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)
}

/// Whether this account owns `path`, and its mode has none of `forbidden_bits`.
pub fn is_own_and_closed(path: &Path, forbidden_bits: u32) -> io::Result<bool> {
    fs::metadata(path).map(|found| found.uid() == process::own_uid() && found.mode() & forbidden_bits == 0)
}

/// How much this account may still write to the disk that holds `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_write_replaces_the_file_and_what_a_crash_left() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vault");
        write_private(&path, b"old").unwrap();
        private()
            .write(true)
            .create(true)
            .open(folder.path().join("vault.new"))
            .unwrap()
            .write_all(b"torn bytes")
            .unwrap();
        write_private(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert!(is_own_and_closed(&path, 0o077).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
