//! A client's configuration file, edited so that its comments, order and spacing stay.

mod json;
mod script;
mod toml;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use countersign_platform::{Error, files};
use serde_json::Value;

/// The path of a script's text.
pub const SCRIPT: &[&str] = &["script's text"];
const MAX_BYTES: u64 = 32 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// One format's syntax tree. A path is keys, and in JSON places in arrays too. An edit gives `None` where
/// the path leads through something else.
pub trait Tree {
    fn get(&self, path: &[&str]) -> Option<Value>;
    /// The parent must exist.
    fn set(&mut self, path: &[&str], value: &Value) -> Option<()>;
    fn remove(&mut self, path: &[&str]) -> Option<()>;
    fn insert_item(&mut self, array: &[&str], at: usize, value: &Value) -> Option<()>;
    fn remove_item(&mut self, array: &[&str], at: usize) -> Option<()>;
    fn text(&self) -> String;
}

pub struct Document {
    pub path: PathBuf,
    pub tree: Box<dyn Tree>,
    /// Absent if there was no file.
    original: Option<String>,
}

impl Document {
    pub fn open(path: &Path) -> Result<Document, Error> {
        let unusable = |why: String| Error::usage(format!("{} {why}", path.display()));
        let original = read(path).map_err(|error| unusable(format!("cannot be read ({error})")))?;
        let tree = parse(path, original.as_deref().unwrap_or_default()).map_err(unusable)?;
        Ok(Document { path: path.into(), tree, original })
    }

    pub fn existed(&self) -> bool {
        self.original.is_some()
    }

    /// Replaces the file at once, through any link, keeping its mode.
    pub fn save(&self, is_public: bool) -> Result<(), Error> {
        self.require_untouched()?;
        let has_mark = self.original.as_ref().is_some_and(|text| text.starts_with(BYTE_ORDER_MARK));
        let text = [if has_mark { BYTE_ORDER_MARK } else { "" }, &self.tree.text()].concat();
        replace(&self.path, text.as_bytes(), is_public)
    }

    pub fn delete(&self) -> Result<(), Error> {
        self.require_untouched()?;
        fs::remove_file(&self.path).map_err(|error| unwritable(&self.path, &error))
    }

    /// A running client rewrites its own files.
    fn require_untouched(&self) -> Result<(), Error> {
        if read(&self.path)? == self.original {
            return Ok(());
        }
        Err(Error::refused(format!(
            "{} changed meanwhile; close the agent, and run this again",
            self.path.display()
        )))
    }
}

/// The error says what the text is not. A parser's own message may quote a token.
pub fn parse(path: &Path, text: &str) -> Result<Box<dyn Tree>, String> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let (format, tree) = match path.extension().and_then(|extension| extension.to_str()) {
        Some("js") => return Ok(Box::new(script::Script(text.into()))),
        Some("toml") => ("TOML", toml::parse(text)),
        _ => ("a JSON object", json::parse(text)),
    };
    tree.map_err(|line| format!("is not {format}: see line {line}"))
}

/// A new file is private unless it `is_public`, whatever the umask says.
pub fn replace(path: &Path, bytes: &[u8], is_public: bool) -> Result<(), Error> {
    let create_public = || {
        let missing = Vec::from_iter(path.ancestors().skip(1).take_while(|folder| !folder.exists()));
        missing.into_iter().rev().try_for_each(files::create_readable_folder)?;
        files::write_readable(path, bytes)
    };
    let written =
        if is_public && !path.exists() { create_public() } else { files::replace_keeping_mode(path, bytes) };
    written.map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::refused(format!("cannot write {}: {error}; mend that, and run this again", path.display()))
}

fn read(path: &Path) -> io::Result<Option<String>> {
    let file = match files::open_regular(path, File::options().read(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    if file.metadata()?.len() > MAX_BYTES {
        return Err(io::Error::other("it is larger than 32 MiB"));
    }
    io::read_to_string(file.take(MAX_BYTES)).map(Some)
}
