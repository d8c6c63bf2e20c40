//! Edits that are made in memory and described, and only then written.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use countersign_platform::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    document::{self, Document},
    layout::Layout,
};

/// Says what it does in words of its own, never in the file's lines, which may hold tokens.
#[derive(Serialize)]
pub struct Change {
    pub file: PathBuf,
    pub change: String,
}

pub struct Plan {
    servers: Draft,
    /// Absent where one file has both.
    hooks: Option<Draft>,
    footprint_file: PathBuf,
    /// Every account must be able to read the machine's settings.
    is_public: bool,
    saved: BTreeMap<PathBuf, Footprint>,
    /// Files of our own that the settings name, each with its text.
    pub(super) scripts: Vec<(PathBuf, String)>,
}

/// One file, with its edits.
pub struct Draft {
    document: Document,
    changes: Vec<String>,
    footprint: Footprint,
}

/// What `setup` did to a file that the file does not show, kept so that `--undo` leaves the user's own work.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Footprint {
    /// What it had to create to hold its entries, the file itself being the empty path.
    created: BTreeSet<Vec<String>>,
    wrapped: BTreeSet<Vec<String>>,
    /// Each wrapped server that was a URL, with the keys that its entry had for that.
    #[serde(default)]
    remote: Vec<(Vec<String>, Value)>,
}

impl Plan {
    pub(super) fn new(layout: &Layout, state_folder: &Path) -> Result<Plan, Error> {
        let footprint_file = state_folder.join(format!("setup-{}.json", layout.client.name));
        let saved = fs::read(&footprint_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let saved: BTreeMap<PathBuf, Footprint> = saved.unwrap_or_default();
        let draft = |path: &PathBuf| -> Result<Draft, Error> {
            let document = Document::open(path)?;
            let mut footprint = saved.get(path).cloned().unwrap_or_default();
            footprint.created.extend((!document.existed()).then(Vec::new));
            Ok(Draft { document, changes: Vec::new(), footprint })
        };
        let hooks = (layout.hooks_file != layout.servers_file).then(|| draft(&layout.hooks_file));
        let servers = draft(&layout.servers_file)?;
        let hooks = hooks.transpose()?;
        Ok(Plan { servers, hooks, footprint_file, is_public: layout.is_managed, saved, scripts: Vec::new() })
    }

    pub(super) fn servers(&mut self) -> &mut Draft {
        &mut self.servers
    }

    pub(super) fn hooks(&mut self) -> &mut Draft {
        self.hooks.as_mut().unwrap_or(&mut self.servers)
    }

    pub fn changes(&self) -> Vec<Change> {
        let changes = self.drafts().flat_map(|draft| draft.changes.iter().map(move |change| (draft, change)));
        changes
            .map(|(draft, change)| Change { file: draft.document.path.clone(), change: change.clone() })
            .collect()
    }

    pub fn write(&self) -> Result<(), Error> {
        self.scripts.iter().try_for_each(|(path, text)| document::replace(path, text.as_bytes(), false))?;
        let mut saved = self.saved.clone();
        for draft in self.drafts().filter(|draft| !draft.changes.is_empty()) {
            let is_ours = draft.document.path.file_stem().is_some_and(|name| name == super::SERVER);
            if (is_ours || draft.footprint.created.contains(&Vec::new())) && draft.is_blank() {
                draft.document.delete()?;
                saved.remove(&draft.document.path);
            } else {
                draft.document.save(self.is_public)?;
                saved.insert(draft.document.path.clone(), draft.footprint.clone());
            }
            // After each file, since the next may be refused.
            let notes = serde_json::to_vec(&saved).map_err(Error::refused)?;
            document::replace(&self.footprint_file, &notes, self.is_public)?;
            if saved.is_empty() {
                fs::remove_file(&self.footprint_file)?;
            }
        }
        Ok(())
    }

    fn drafts(&self) -> impl Iterator<Item = &Draft> {
        [&self.servers].into_iter().chain(&self.hooks)
    }
}

impl Draft {
    pub fn get(&self, path: &[&str]) -> Value {
        self.document.tree.get(path).unwrap_or_default()
    }

    pub fn describe(&mut self, change: String) {
        self.changes.push(change);
    }

    /// Creates what leads to it.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) -> Result<(), Error> {
        self.provide(&path[..path.len() - 1], json!({}))?;
        self.document.tree.set(path, &value.into()).ok_or_else(|| self.misshapen(&path[..path.len() - 1]))
    }

    /// Sets it only if it is missing.
    pub fn provide(&mut self, path: &[&str], value: Value) -> Result<(), Error> {
        if self.document.tree.get(path).is_none() {
            self.set(path, value)?;
            self.footprint.created.insert(owned(path));
        }
        Ok(())
    }

    pub fn insert_item(&mut self, array: &[&str], at: usize, value: impl Into<Value>) -> Result<(), Error> {
        self.provide(array, json!([]))?;
        self.document.tree.insert_item(array, at, &value.into()).ok_or_else(|| self.misshapen(array))
    }

    pub fn remove(&mut self, path: &[&str]) {
        self.document.tree.remove(path);
        self.prune(&path[..path.len() - 1]);
    }

    pub fn remove_item(&mut self, array: &[&str], at: usize) {
        self.document.tree.remove_item(array, at);
        self.prune(array);
    }

    /// Removes it only if `provide` made it, and tells whether it did.
    pub fn withdraw(&mut self, path: &[&str]) -> bool {
        let was_made = self.footprint.created.remove(&owned(path));
        if was_made {
            self.remove(path);
        }
        was_made
    }

    pub fn note_wrapped(&mut self, server: &[&str]) {
        self.footprint.wrapped.insert(owned(server));
    }

    pub fn note_remote(&mut self, server: &[&str], keys: Value) {
        self.footprint.remote.push((owned(server), keys));
    }

    pub fn remote_keys(&self, server: &[&str]) -> Option<Value> {
        self.footprint.remote.iter().rfind(|(path, _)| path == server).map(|(_, keys)| keys.clone())
    }

    pub fn note_unwrapped(&mut self, server: &[&str]) {
        self.footprint.remote.retain(|(path, _)| path != server);
        self.footprint.wrapped.remove(&owned(server));
    }

    /// Whether `setup` wrapped it, and not the user.
    pub fn has_wrapped(&self, server: &[&str]) -> bool {
        self.footprint.wrapped.contains(&owned(server))
    }

    fn prune(&mut self, path: &[&str]) {
        if !path.is_empty() && [json!({}), json!([])].contains(&self.get(path)) {
            self.withdraw(path);
        }
    }

    fn is_blank(&self) -> bool {
        self.document.tree.text().chars().all(|c| c.is_whitespace() || "{}".contains(c))
    }

    fn misshapen(&self, path: &[&str]) -> Error {
        Error::usage(format!(
            "in {}, `{}` is not of the type that the agent expects",
            self.document.path.display(),
            path.join(".")
        ))
    }
}

fn owned(path: &[&str]) -> Vec<String> {
    path.iter().map(|key| (*key).into()).collect()
}
