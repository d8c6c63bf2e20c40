//! Finds the credentials that gh, Git, kubectl and AWS keep in plain text, for the broker. It changes no file.

mod aws;
mod forges;
mod kubeconfig;

use std::{
    env,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use countersign_ipc::{
    broker::BrokerTerms,
    vault::{CredentialData, Scheme},
};
use countersign_platform::{Error, files};
use countersign_record::grammar::NAME;
use encoding_rs_io::DecodeReaderBytesBuilder;
use zeroize::Zeroizing;

pub use aws::aws;
pub use forges::{gh, git};
pub use kubeconfig::kubeconfig;

use crate::vault::Credential;

const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Found {
    pub credentials: Vec<(String, CredentialData)>,
    /// Where they still are.
    pub copies: Vec<String>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

impl Found {
    fn add(&mut self, name: &str, scheme: Scheme, url: &str, secret: String, terms: BrokerTerms) {
        let mut name = NAME.fit(name);
        if self.credentials.iter().any(|(taken, _)| *taken == name) {
            name = format!("{}-{}", &name[..name.len().min(56)], self.credentials.len());
        }
        match Credential::new(scheme, url, secret.into(), Some(terms)) {
            Ok(credential) => self.credentials.push((name, credential.into())),
            Err(error) => self.leave_out(&name, &error.to_string()),
        }
    }

    fn leave_out(&mut self, name: &str, why: &str) {
        self.notes.push(format!("{name} is left out: {why}."));
    }

    fn copy_in(&mut self, place: impl ToString) {
        let place = place.to_string();
        if !self.copies.contains(&place) {
            self.copies.push(place);
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// What the variable names, or else that place below the home folder.
fn place(name: &str, usual: &str) -> PathBuf {
    variable(name).map_or_else(|| env::home_dir().unwrap_or_default().join(usual), Into::into)
}

/// Empty if there is no such file.
fn read(path: &Path) -> Result<Zeroizing<String>, Error> {
    let mut text = Zeroizing::new(String::new());
    let read = files::open_regular(path, File::options().read(true)).and_then(|file| {
        DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(file)
            .take(MAX_FILE_BYTES + 1)
            .read_to_string(&mut text)
    });
    match read {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::usage(format!("cannot read {}: {error}", path.display())))
        }
        _ if text.len() as u64 > MAX_FILE_BYTES => {
            Err(Error::usage(format!("{} is larger than 8 MiB", path.display())))
        }
        _ => Ok(text),
    }
}

/// A parser's own message may quote a secret.
fn read_yaml<T: Default + serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let parsed = serde_saphyr::from_str::<Option<T>>(&read(path)?).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line());
        Error::usage(format!("{} is not YAML of the usual form: see line {line}", path.display()))
    });
    Ok(parsed?.unwrap_or_default())
}

fn is_wanted(only: &[String], name: &str) -> bool {
    only.is_empty() || only.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
}
