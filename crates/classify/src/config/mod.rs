//! Finds boundaries in the workstation's own configuration.

pub mod cloud;
pub mod git;
pub mod ini;
pub mod kube;
pub mod ssh;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    rc::Rc,
};

use crate::{
    limits,
    scope::Scope,
    workstation::{Places, Workstation},
};

/// The workstation as one call sees it, with what the call has changed so far.
pub struct Machine<'a> {
    pub workstation: &'a dyn Workstation,
    files: RefCell<HashMap<String, Option<Rc<str>>>>,
    /// A kubeconfig is often large, and YAML is slow to parse.
    kubeconfigs: RefCell<HashMap<String, Option<Rc<kube::File>>>>,
    /// A file counts each time that it is asked for, as it is then searched again.
    bytes_read: Cell<usize>,
    /// Whether a file was left unread because of the limits.
    pub is_exhausted: Cell<bool>,
    /// Settings that the line changed, by their file or tool and their key.
    changes: RefCell<HashMap<(String, String), String>>,
    /// The files that the line downloaded.
    pub downloads: RefCell<HashSet<String>>,
}

impl<'a> Machine<'a> {
    pub fn new(workstation: &'a dyn Workstation) -> Machine<'a> {
        Machine {
            workstation,
            files: RefCell::default(),
            kubeconfigs: RefCell::default(),
            bytes_read: Cell::new(0),
            is_exhausted: Cell::new(false),
            changes: RefCell::default(),
            downloads: RefCell::default(),
        }
    }
}

/// The configuration as one command sees it. On another machine there is none.
#[derive(Clone, Copy)]
pub struct Config<'a> {
    pub machine: &'a Machine<'a>,
    pub scope: &'a Scope,
}

impl<'a> Config<'a> {
    pub fn places(self) -> Option<&'a Places> {
        self.scope.elsewhere.is_none().then(|| self.machine.workstation.places())
    }

    /// From the line, or else from the agent's environment. An empty one counts as absent.
    pub fn variable(self, name: &str) -> Option<String> {
        let inherited = || self.places().and_then(|_| self.machine.workstation.variable(name));
        self.set_by_line(name).or_else(inherited).filter(|value| !value.is_empty())
    }

    pub fn set_by_line(self, name: &str) -> Option<String> {
        self.scope.variable(name).map(short_or_unknown)
    }

    /// The path that a variable gives, or else the usual one in the home folder.
    fn path(self, variable: &str, in_home: &str) -> String {
        self.variable(variable).unwrap_or_else(|| self.in_home(in_home))
    }

    fn in_home(self, path: &str) -> String {
        let home = self.scope.variable("HOME").unwrap_or(&self.machine.workstation.places().home);
        format!("{}/{path}", short_or_unknown(home))
    }

    fn read(self, path: &str) -> Option<Rc<str>> {
        self.places()?;
        let path = self.scope.resolve(path).filter(|path| crate::text::is_exact(path))?;
        let Machine { workstation, files, bytes_read, .. } = self.machine;
        let mut files = files.borrow_mut();
        if files.len() >= limits::CONFIGURATION_FILES && !files.contains_key(&path)
            || bytes_read.get() > limits::CONFIGURATION_BYTES
        {
            self.machine.is_exhausted.set(true);
            return None;
        }
        let text =
            files.entry(path).or_insert_with_key(|path| workstation.read(path).map(Rc::from)).clone()?;
        bytes_read.set(bytes_read.get() + text.len());
        Some(text)
    }

    /// Notes a setting that the line changes, for the commands after this one.
    pub fn change(self, owner: &str, key: &str, value: &str) {
        if self.places().is_some() {
            let value = short_or_unknown(value);
            self.machine.changes.borrow_mut().insert((owner.into(), key.into()), value);
        }
    }

    fn changed(self, owner: &str, key: &str) -> Option<String> {
        self.places()?;
        self.machine.changes.borrow().get(&(owner.into(), key.into())).cloned()
    }
}

/// A value is copied for each command that uses it, so a long one would multiply.
fn short_or_unknown(value: &str) -> String {
    if value.len() <= limits::PATH_BYTES { value.into() } else { crate::text::UNKNOWN.into() }
}

/// Where a command goes.
#[derive(Clone, Default)]
pub struct Boundary {
    pub destination: Option<String>,
    /// A name that the configuration has.
    pub resource: Option<String>,
    /// A name that it does not have.
    pub target: Option<String>,
}

impl Boundary {
    fn named(name: String, is_configured: bool) -> Boundary {
        if is_configured && countersign_record::grammar::RESOURCE.accepts(&name) {
            Boundary { resource: Some(name), ..Boundary::default() }
        } else {
            Boundary { target: Some(name), ..Boundary::default() }
        }
    }
}
