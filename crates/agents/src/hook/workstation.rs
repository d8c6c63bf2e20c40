//! Answers the classifier's questions about this machine, without running or waiting for anything.

use std::{
    cell::Cell,
    env,
    fs::File,
    io::Read,
    path::{Component, Path, PathBuf},
};

use countersign_classify::{Call, Places, Step, Workstation};
use countersign_ipc::home::{Home, SYSTEM_SOCKET_FOLDER};
use countersign_platform::files;
use countersign_record::Id;

use super::{conversation::Conversation, input::as_text};
use crate::{Client, environment::Environment};

/// A kubeconfig that holds the certificates of a hundred clusters fits.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// For one call.
const MAX_TOTAL_BYTES: u64 = 4 << 20;
const MAX_LOOKUPS: u32 = 512;
/// macOS has the last two.
const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp"];

pub(super) struct ThisMachine<'a> {
    places: Places,
    environment: &'a Environment,
    conversation: &'a Conversation,
    /// The key of the call that is being read.
    call: Id,
    bytes_left: Cell<u64>,
    lookups_left: Cell<u32>,
}

/// The steps of a command line that would run in the current folder, at the start of a conversation.
pub fn explain(line: &str) -> Vec<Step> {
    let (environment, conversation) = (Environment::of_process(), Conversation::default());
    let here = &environment.current_folder;
    let machine = ThisMachine::new(&environment, &conversation, Id::default(), here, here);
    countersign_classify::steps(Call::Line(line), &machine)
}

impl<'a> ThisMachine<'a> {
    pub fn new(
        environment: &'a Environment,
        conversation: &'a Conversation,
        call: Id,
        current: &Path,
        workspace: &Path,
    ) -> ThisMachine<'a> {
        let text =
            |path: PathBuf| resolved(&environment.current_folder, &path).to_string_lossy().into_owned();
        let temporary = TEMPORARY_FOLDERS.map(PathBuf::from).into_iter().chain(environment.path("TMPDIR"));
        let state = environment.state.iter().cloned().chain(Home::usual()).map(|home| home.path().to_owned());
        let recorder = state.chain([SYSTEM_SOCKET_FOLDER.into()]).chain(env::current_exe());
        let places = Places {
            current: text(current.into()),
            workspace: text(workspace.into()),
            home: text(Path::new("/").join(&environment.home)),
            temporary: temporary.map(text).collect(),
            recorder: recorder.map(text).collect(),
            agent_settings: moved_settings(environment).map(text).collect(),
        };
        let (bytes_left, lookups_left) = (MAX_TOTAL_BYTES.into(), MAX_LOOKUPS.into());
        ThisMachine { places, environment, conversation, call, bytes_left, lookups_left }
    }
}

impl Workstation for ThisMachine<'_> {
    fn places(&self) -> &Places {
        &self.places
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.environment.variable(name)
    }

    fn read(&self, path: &str) -> Option<String> {
        self.lookups_left.set(self.lookups_left.get().checked_sub(1)?);
        let text = read_text(Path::new(path), MAX_FILE_BYTES.min(self.bytes_left.get()))?;
        self.bytes_left.update(|left| left - text.len() as u64);
        Some(text)
    }

    fn is_known(&self, file: &str, url: &str) -> bool {
        self.conversation.is_known(file, url)
    }

    fn has_read_credentials(&self) -> bool {
        self.conversation.has_read_credentials(self.call)
    }
}

/// None unless it is a regular file within the limit.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Option<String> {
    let file = files::open_regular(path, File::options().read(true)).ok()?;
    let length = Some(file.metadata().ok()?.len()).filter(|length| *length <= max_bytes)?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8(bytes).unwrap_or_else(|error| as_text(error.as_bytes()).into()))
}

/// The absolute path, with no `.` or `..` in it. Links are not followed.
pub(super) fn resolved(folder: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::from("/");
    for part in folder.join(path).components() {
        match part {
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir => drop(resolved.pop()),
            _ => {}
        }
    }
    resolved
}

fn moved_settings(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let usual = Environment { home: environment.home.clone(), ..Environment::default() };
    Client::all().filter_map(move |client| {
        let files = client.settings?.files;
        let hooks = files(environment).hooks;
        hooks.parent().filter(|_| hooks != files(&usual).hooks).map(Into::into)
    })
}
