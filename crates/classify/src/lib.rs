//! Reads what an agent's tool call does into steps. It does no I/O: it asks a [`Workstation`] for what it must know.
//!
//! A module imports only those on earlier lines:
//!
//! 1. limits, step, text, workstation
//! 2. class, host, path, shell
//! 3. action, files, scope, table
//! 4. arguments, config
//! 5. command
//! 6. patch
//! 7. programs
//! 8. line
//! 9. call

mod action;
mod arguments;
mod call;
mod class;
mod command;
mod config;
mod files;
mod host;
pub mod limits;
mod line;
mod patch;
mod path;
mod programs;
mod scope;
mod shell;
mod step;
mod table;
mod text;
mod workstation;

pub use action::{Action, action};
pub use call::{Call, note_remotes, steps, steps_and_work};
pub use class::{classes, gravity, is_class, summary};
pub use config::ini::settings as ini_settings;
pub use step::{Step, merged};
pub use workstation::{Places, Workstation};
