//! Where a client keeps its configuration, and what it should be told to run.

use std::path::{self, Path, PathBuf};

use countersign_ipc::home::Home;
use countersign_platform::{Error, process};

use super::Layers;
use crate::{
    Client,
    environment::Environment,
    settings::{Files, Hooks, Settings},
};

pub const HOME_VARIABLE: &str = "COUNTERSIGN_HOME";

/// Whose settings are meant.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The machine's, and not the user's.
    pub is_managed: bool,
    /// What stands for `/` in the paths of machine-wide settings.
    pub root: &'a Path,
}

pub struct Layout {
    pub client: &'static Client,
    pub(crate) settings: &'static Settings,
    pub(crate) environment: Environment,
    pub is_managed: bool,
    /// For the machine's settings, which get no server, the file that has everything but a plugin.
    pub servers_file: PathBuf,
    pub hooks_file: PathBuf,
    /// A full path, since an editor's `PATH` is not the shell's.
    pub program: String,
    /// The state folder, unless any environment leads to it. Clients pass few variables on.
    pub home: Option<String>,
}

impl Layout {
    pub fn find(client: &'static Client, Scope { is_managed, root }: Scope) -> Result<Layout, Error> {
        let environment = Environment { root: path::absolute(root)?, ..Environment::of_process() };
        let lacks = |what| Error::usage(format!("{} has no {what} that `setup` could edit", client.name));
        let settings = client.settings.ok_or_else(|| lacks("settings"))?;
        let (program, mut home) = (process::own_path()?, None);
        let (Files { servers: servers_file, hooks: hooks_file }, environment) = if is_managed {
            let managed = settings.managed.as_ref().ok_or_else(|| lacks("machine-wide settings"))?;
            let folder = managed.folder(&environment.root);
            let listing = managed.other_files.first().filter(|_| matches!(settings.hooks, Hooks::Plugin(_)));
            let servers = folder.join(listing.unwrap_or(&managed.hooks_file));
            // Nothing of the administrator's own account is meant.
            let nobody =
                Environment { home: folder.join("nobody"), root: environment.root, ..Environment::default() };
            (Files { servers, hooks: folder.join(managed.hooks_file) }, nobody)
        } else if environment.home.as_os_str().is_empty() {
            return Err(Error::usage("cannot find your home folder; set HOME"));
        } else {
            let is_moved =
                environment.path(HOME_VARIABLE).or_else(|| environment.path("XDG_STATE_HOME")).is_some();
            home = is_moved.then(|| text(Home::locate()?.path())).transpose()?;
            ((settings.files)(&environment), environment)
        };
        // A program inside an image will be at the same place below `/`.
        let program =
            text(&Path::new("/").join(program.strip_prefix(&environment.root).unwrap_or(&program)))?;
        Ok(Layout { client, settings, environment, is_managed, servers_file, hooks_file, program, home })
    }

    /// Where `setup` notes what it has added.
    pub fn notes_folder(&self) -> Result<PathBuf, Error> {
        Ok(if self.is_managed {
            self.environment.root.join("etc/countersign")
        } else {
            Home::personal()?.path().into()
        })
    }

    /// The settings as they are on disk.
    pub(crate) fn layers(&self) -> Layers<'_> {
        Layers::read(self.client, self.settings, &self.environment)
    }

    /// Whether a configured command is this program, from wherever it was installed then.
    pub fn is_program(&self, command: &str) -> bool {
        command == self.program || is_named_like_program(command)
    }
}

pub fn is_named_like_program(command: &str) -> bool {
    Path::new(command).ends_with("countersign")
}

fn text(path: &Path) -> Result<String, Error> {
    let not_text = |_| Error::usage(format!("{} is not UTF-8, so no client can be given it", path.display()));
    path::absolute(path)?.into_os_string().into_string().map_err(not_text)
}
