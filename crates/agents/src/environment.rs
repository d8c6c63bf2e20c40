//! What a process inherits from whoever started it, gathered so that a test can give its own.

use std::{collections::HashMap, env, ffi::OsString, path::PathBuf};

use countersign_ipc::home::Home;

/// A folder that cannot be found is the empty path.
#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub variables: HashMap<OsString, OsString>,
    pub home: PathBuf,
    pub current_folder: PathBuf,
    /// The user's own state folder.
    pub state: Option<Home>,
    /// Where the machine-wide settings are. It is `/`, except while an image is built.
    pub root: PathBuf,
    /// The flags of a running agent, if this is one's environment.
    pub flags: Vec<String>,
}

impl Environment {
    pub fn of_process() -> Environment {
        Environment {
            variables: env::vars_os().collect(),
            home: env::home_dir().unwrap_or_default(),
            current_folder: env::current_dir().unwrap_or_default(),
            state: Home::personal().ok(),
            root: "/".into(),
            flags: Vec::new(),
        }
    }

    /// The path in a variable. An empty one counts as unset.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.variables.get(&OsString::from(name)).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(&OsString::from(name))?.to_str().map(Into::into)
    }
}
