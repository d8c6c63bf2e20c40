//! All the settings that a client goes by, read only, and what in them keeps it from being recorded.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use countersign_record::schema::Unrecorded;
use serde_json::Value;

use super::{document, hooks};
use crate::{
    Client,
    environment::Environment,
    hook::read_text,
    settings::{Hooks, Settings},
};

/// The gateway reads these often, and every account can write its own.
const MAX_BYTES: u64 = 1 << 20;
const MAX_FOLDERS: usize = 12;
const MAX_DROP_INS: usize = 100;

pub(crate) struct Layers<'a> {
    /// The first counts most.
    files: Vec<Layer>,
    environment: &'a Environment,
    pub has_managed_hooks: bool,
    has_user_hooks: bool,
    /// The shell line of our hook, in the machine's settings or else in the user's.
    pub hook_line: Option<String>,
}

struct Layer {
    file: PathBuf,
    level: Level,
    /// Absent if the file is there and cannot be read.
    value: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Managed,
    Project,
    User,
}

/// Where something is set.
pub(crate) struct Setting {
    name: String,
    file: PathBuf,
    pub is_managed: bool,
    is_in_project: bool,
}

/// What keeps a client from being recorded. Only the cause leaves the machine.
#[derive(Clone)]
pub(crate) struct Obstacle {
    pub cause: Unrecorded,
    pub problem: String,
    pub fix: String,
}

impl<'a> Layers<'a> {
    pub fn read(client: &Client, settings: &Settings, environment: &'a Environment) -> Layers<'a> {
        let (user, mut paths) = ((settings.files)(environment), Vec::new());
        let managed = settings.managed.as_ref().map(|managed| (managed, managed.folder(&environment.root)));
        let managed_hooks = managed.as_ref().map(|(managed, folder)| folder.join(managed.hooks_file));
        paths.extend(managed_hooks.clone().map(|file| (file, Level::Managed)));
        if let Some((managed, folder)) = &managed {
            let files = managed.other_files.iter().flat_map(|name| expanded(&folder.join(name)));
            paths.extend(files.map(|file| (file, Level::Managed)));
        }
        paths.extend(project_files(settings, environment).into_iter().map(|file| (file, Level::Project)));
        let users = [user.hooks.clone()].into_iter().chain((settings.more_user_files)(&user));
        paths.extend(users.map(|file| (file, Level::User)));

        let present = paths.into_iter().filter(|(file, _)| file.exists());
        let files =
            Vec::from_iter(present.map(|(file, level)| Layer { value: value_of(&file), file, level }));
        let line_in = |wanted: &PathBuf| {
            let layer = files.iter().find(|layer| layer.file == *wanted)?;
            hooks::working_line(client, settings, layer.value.as_ref()?)
        };
        let is_listed = |file: &PathBuf| {
            let url = Value::from(hooks::plugin_url(file, &environment.root));
            let lists = files.iter().filter_map(|layer| layer.value.as_ref()?["plugin"].as_array());
            !matches!(settings.hooks, Hooks::Plugin(_)) || lists.flatten().any(|plugin| *plugin == url)
        };
        let (managed_line, user_line) =
            (managed_hooks.filter(is_listed).as_ref().and_then(line_in), line_in(&user.hooks));
        let (has_managed_hooks, has_user_hooks) = (managed_line.is_some(), user_line.is_some());
        Layers {
            files,
            environment,
            has_managed_hooks,
            has_user_hooks,
            hook_line: managed_line.or(user_line),
        }
    }

    /// None if nothing in these settings keeps the client from running our hooks.
    pub fn obstacle(&self, client: &Client, settings: &Settings) -> Option<Obstacle> {
        if self.hook_line.is_some() {
            return (settings.obstacle)(self);
        }
        let fix = format!("run `countersign setup {}`", client.name);
        Some(match self.files.iter().find(|layer| layer.value.is_none() && layer.level == Level::User) {
            Some(Layer { file, .. }) => Obstacle {
                cause: Unrecorded::UnreadableSettings,
                problem: format!("{} cannot be read, or is larger than 1 MiB", file.display()),
                fix: format!("mend that, and {fix}"),
            },
            None => Obstacle {
                cause: Unrecorded::NotSetUp,
                problem: format!("{} is not set up", client.name),
                fix,
            },
        })
    }

    /// The setting, if the file that counts most among those that have it gives it this value.
    pub fn effective(&self, path: &[&str], wanted: bool) -> Option<Setting> {
        self.values(path).next().filter(|(_, value)| **value == wanted).map(|(layer, _)| layer.setting(path))
    }

    /// For a setting whose values in all files count together.
    pub fn any(&self, path: &[&str], holds: impl Fn(&Value) -> bool) -> Option<Setting> {
        self.values(path).find(|(_, value)| holds(value)).map(|(layer, _)| layer.setting(path))
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.environment.flags.iter().any(|given| given == flag)
    }

    /// For a flag, and a variable that does the same, with which the client leaves hooks out.
    pub fn started_with(&self, flag: &str, variable: &str) -> Option<Obstacle> {
        let is_set =
            self.environment.variable(variable).is_some_and(|value| !["", "0", "false"].contains(&&*value));
        [(self.has_flag(flag), flag), (is_set, variable)]
            .iter()
            .find(|(is_given, _)| *is_given)
            .map(|(_, name)| started(name))
    }

    /// For a variable with which the client looks for its machine-wide settings elsewhere.
    pub fn moved_by(&self, variable: &str) -> Option<Obstacle> {
        (!self.has_user_hooks && self.environment.path(variable).is_some()).then(|| started(variable))
    }

    fn values(&self, path: &[&str]) -> impl Iterator<Item = (&Layer, &Value)> {
        self.files.iter().filter_map(move |layer| {
            Some((layer, path.iter().try_fold(layer.value.as_ref()?, |value, key| value.get(key))?))
        })
    }
}

impl Layer {
    fn setting(&self, path: &[&str]) -> Setting {
        let (is_managed, is_in_project) = (self.level == Level::Managed, self.level == Level::Project);
        Setting { name: path.join("."), file: self.file.clone(), is_managed, is_in_project }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` in {}", self.name, self.file.display())
    }
}

impl Obstacle {
    pub fn switched_off(setting: Setting) -> Obstacle {
        Obstacle {
            cause: if setting.is_in_project {
                Unrecorded::SwitchedOffInProject
            } else {
                Unrecorded::SwitchedOff
            },
            problem: format!("{setting} switches off Countersign's hooks"),
            fix: "change that setting".into(),
        }
    }

    pub fn managed_only(setting: Setting) -> Obstacle {
        Obstacle {
            cause: Unrecorded::ManagedHooksOnly,
            problem: format!("{setting} lets only machine-wide hooks run"),
            fix: "have an administrator run `countersign setup --managed`".into(),
        }
    }
}

fn started(with: &str) -> Obstacle {
    Obstacle {
        cause: Unrecorded::StartedWithoutHooks,
        problem: format!("with `{with}`, the agent runs without Countersign's hooks"),
        fix: "start it without that".into(),
    }
}

/// Those of the current folder and above it, up to the top of its repository. The home folder is no project.
fn project_files(settings: &Settings, environment: &Environment) -> Vec<PathBuf> {
    let current = &environment.current_folder;
    let top =
        current.ancestors().take(MAX_FOLDERS).position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let folders = current
        .ancestors()
        .take(top + 1)
        .filter(|folder| folder.is_absolute() && *folder != environment.home);
    folders.flat_map(|folder| settings.project_files.iter().map(|name| folder.join(name))).collect()
}

/// Of the files that `*.json` stands for, the last by name counts most.
fn expanded(pattern: &Path) -> Vec<PathBuf> {
    if !pattern.ends_with("*.json") {
        return vec![pattern.into()];
    }
    let entries = fs::read_dir(pattern.with_file_name("")).into_iter().flatten().flatten().take(MAX_DROP_INS);
    let mut files = Vec::from_iter(
        entries.map(|entry| entry.path()).filter(|file| file.extension() == pattern.extension()),
    );
    files.sort_by(|one, other| other.cmp(one));
    files
}

fn value_of(file: &Path) -> Option<Value> {
    document::parse(file, &read_text(file, MAX_BYTES)?).ok()?.get(&[])
}
