//! The processes that run on this machine, as far as this one may see them.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{command_line, file_name, is_interpreter, os, read_clock};

pub struct Running {
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub age: Duration,
    /// An interpreter's entry script, or else the executable.
    pub program: PathBuf,
    /// It is a shell that was given a line to run.
    pub runs_a_line: bool,
}

impl Running {
    pub fn all() -> Vec<Running> {
        let now = read_clock(os::LAUNCH_CLOCK);
        let describe = |pid| {
            let (executable, status) = (os::executable_path(pid)?, os::status(pid).ok()?);
            let name = file_name(&executable);
            let arguments = if is_interpreter(&executable) { os::arguments(pid) } else { Vec::new() };
            let script =
                command_line::entry_script(&name, &arguments).map(|script| os::resolve(pid, script).0);
            Some(Running {
                pid,
                parent_pid: status.parent_pid,
                uid: os::owner(pid).ok()?,
                age: now.saturating_sub(status.launched),
                program: script.unwrap_or(executable),
                runs_a_line: command_line::runs_a_line(&name, &arguments),
            })
        };
        os::pids().into_iter().filter_map(describe).collect()
    }

    pub fn folder(&self) -> PathBuf {
        os::resolve(self.pid, Path::new("")).0
    }

    /// Its long options, without their values.
    pub fn flags(&self) -> Vec<String> {
        let words = os::arguments(self.pid).into_iter().filter_map(|word| word.into_string().ok());
        words
            .take_while(|word| word != "--")
            .filter(|word| word.starts_with("--") && !word.contains([' ', '=']))
            .collect()
    }

    /// Those that it was started with. Some are secrets, so keep only what is needed.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let split = |setting: OsString| {
            let mut parts = setting
                .as_bytes()
                .splitn(2, |byte| *byte == b'=')
                .map(|part| OsStr::from_bytes(part).to_owned());
            parts.next().zip(parts.next())
        };
        os::environment(self.pid).into_iter().filter_map(split).collect()
    }
}

/// The uid under which a process runs.
pub fn owner(pid: u32) -> Option<u32> {
    os::owner(pid).ok()
}
