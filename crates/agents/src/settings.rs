//! Where a client keeps its settings, and what in them matters to us.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    environment::Environment,
    setup::{Layers, Obstacle, Setting},
};

pub(crate) struct Settings {
    pub files: fn(&Environment) -> Files,
    /// The user's files that may switch hooks off, besides the one that has the hooks.
    pub more_user_files: fn(&Files) -> Vec<PathBuf>,
    /// Those of a project, of which the first counts most.
    pub project_files: &'static [&'static str],
    /// The file in a project that lists MCP servers.
    pub project_servers_file: &'static str,
    /// The key under which its settings list MCP servers.
    pub servers_key: &'static str,
    /// Whether a server's `command` is one list of the program and its arguments.
    pub has_one_command_list: bool,
    pub hooks: Hooks,
    /// Absent if it has no machine-wide hooks.
    pub managed: Option<Managed>,
    /// What keeps it from running our hooks, although its files have them.
    pub obstacle: fn(&Layers) -> Option<Obstacle>,
    /// A setting under which it ignores our MCP server.
    pub server_switch: fn(&Layers) -> Option<Setting>,
    /// A setting that allows or denies servers by their commands or URLs, which wrapping would change.
    pub pinned_servers: fn(&Layers) -> Option<Setting>,
    pub signs: Signs,
    /// Absent if no setting has its commands alone read a file first.
    pub command_start: Option<CommandStart>,
    /// What the user must do after `setup`, if restarting the client is not enough.
    pub after_setup: Option<&'static str>,
}

/// The variables by which its shell reads a file before each command, and where they are set.
pub(crate) struct CommandStart {
    /// Otherwise they are in the file that has the servers.
    pub is_with_hooks: bool,
    pub table: &'static [&'static str],
    pub variables: &'static [&'static str],
}

/// The two may be the same file.
pub(crate) struct Files {
    pub servers: PathBuf,
    pub hooks: PathBuf,
}

pub(crate) enum Hooks {
    /// A list for each event, under `hooks`.
    Entries {
        /// What is added to such a list, given the shell line that runs our hook.
        entry: fn(&str) -> Value,
        /// Whether that line goes in braces, so that input which is appended to it reaches the whole line.
        groups_line: bool,
        /// The `version` that the file must state, if any.
        version: Option<u32>,
    },
    /// A script of ours, in which `"HOOK_LINE"` stands for that line.
    Plugin(&'static str),
}

/// Its machine-wide settings. The folders are below the root, and the files in those.
pub(crate) struct Managed {
    pub linux: &'static str,
    pub macos: &'static str,
    pub hooks_file: &'static str,
    /// The first counts most. A plugin is listed in the first.
    pub other_files: &'static [&'static str],
    /// What is set beside the hooks, so that no user's setting switches them off.
    pub switches: &'static [(&'static [&'static str], bool)],
}

/// How to tell that an account has the client, and which processes are its.
pub(crate) struct Signs {
    pub commands: &'static [&'static str],
    /// Parts of the path of its program or script.
    pub in_path: &'static [&'static str],
    /// What it leaves in the home folder once it has been used.
    pub in_home: &'static [&'static str],
}

impl Managed {
    pub fn folder(&self, root: &Path) -> PathBuf {
        root.join(if cfg!(target_os = "macos") { self.macos } else { self.linux })
    }
}
