//! `run`, `credential import`, and the options that open a credential to the broker.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::PathBuf,
    process::Command,
};

use countersign_clock::Clock;
use countersign_contract::openapi::Document;
use countersign_gateway::{control, environment::Environment, import};
use countersign_ipc::{
    broker::{Api, BrokerTerms},
    home::Home,
    vault::Edit,
};
use countersign_platform::process;
use countersign_record::grammar::LABEL;

use super::{classify, vault, vault_home};
use crate::{
    exit::{Failure, Outcome},
    output,
};

#[derive(clap::Args)]
#[command(next_help_heading = "For the broker")]
#[group(requires = "broker", conflicts_with_all = ["mcp", "env"])]
pub struct BrokerOptions {
    /// Let agents' commands use it through the gateway, at --url and below
    #[arg(long)]
    broker: bool,
    /// Give commands this variable with a placeholder, for a tool that wants a token; may be repeated
    #[arg(long, value_name = "VARIABLE")]
    placeholder: Vec<String>,
    /// Let it be used on routes that hand out new credentials
    #[arg(long)]
    allow_new_credentials: bool,
    /// Trust only these certificate authorities for the destination
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Record the templates of this OpenAPI document's routes
    #[arg(long, value_name = "FILE")]
    openapi: Option<PathBuf>,
    /// It is for a Kubernetes cluster, which commands know as this context
    #[arg(long, value_name = "CONTEXT", conflicts_with = "aws")]
    cluster: Option<String>,
    /// With --aws, the profile that commands know it as [default: default]
    #[arg(long, value_name = "NAME", requires = "aws")]
    profile: Option<String>,
}

#[derive(clap::Args)]
pub struct Import {
    #[arg(value_parser = ["gh", "git", "kubeconfig", "aws"], ignore_case = true)]
    tool: String,
    /// Only these hosts, contexts or profiles. For a host of Git, its credential helpers are asked
    only: Vec<String>,
}

impl BrokerOptions {
    pub fn terms(self, url: &str, is_aws: bool) -> Outcome<Option<BrokerTerms>> {
        let unreadable = |flag: &str, why: String| Failure::usage(format!("cannot use {flag}: {why}"));
        if !self.cluster.iter().chain(&self.profile).all(|name| LABEL.accepts(name)) {
            return Err(Failure::usage(format!("a context's or profile's name must be {}", LABEL.rule)));
        }
        let is_for_gh =
            self.placeholder.iter().any(|name| name.starts_with("GH_") || name.starts_with("GITHUB_"));
        let api = match self.cluster {
            Some(context) => Api::Kubernetes { context, namespace: None },
            None if is_aws => Api::Aws { profile: self.profile.unwrap_or("default".into()) },
            None if is_for_gh || url.trim().to_lowercase().starts_with("https://api.github.com") => {
                Api::Github
            }
            None => Api::Other,
        };
        let ca = self
            .ca
            .map(fs::read_to_string)
            .transpose()
            .map_err(|error| unreadable("--ca", error.to_string()))?;
        let templates = self.openapi.map(|file| Document::read(&file)?.paths()).transpose();
        let templates = templates.map_err(|why| unreadable("--openapi", why))?.unwrap_or_default().join("\n");
        let allows_new_credentials = self.allow_new_credentials;
        Ok(self.broker.then_some(BrokerTerms {
            api,
            placeholders: self.placeholder,
            ca,
            templates,
            allows_new_credentials,
        }))
    }
}

/// This process becomes the command, so that the command is the session.
pub async fn run(words: &[OsString]) -> Outcome {
    let environment = Environment::request(&Home::locate()?, false).await?;
    environment.warning.iter().for_each(|warning| eprintln!("countersign: {warning}"));
    let mut command = Command::new(&words[0]);
    environment.apply_to(command.args(&words[1..]));
    let error = process::become_command(&mut command);
    eprintln!("countersign: cannot run the command: {error}");
    std::process::exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

pub async fn print() -> Outcome {
    let requested = Environment::request(&Home::locate()?, true).await;
    let script = requested.as_ref().map_or_else(|_| Environment::closed().script(), Environment::script)?;
    io::stdout().write_all(script.as_bytes())?;
    requested
        .map(drop)
        .map_err(|error| Failure::refused(format!("commands cannot use HTTPS or SSH keys, since {error}")))
}

/// Agents that run now must trust the broker for a new host too. With no gateway, none does.
pub async fn refresh_files() {
    if let Ok(home) = Home::locate() {
        Environment::request(&home, false).await.ok();
    }
}

pub async fn import(Import { tool, only }: Import) -> Outcome {
    let home = vault_home().await?;
    let find = match tool.to_lowercase().as_str() {
        "gh" => import::gh,
        "git" => import::git,
        "aws" => import::aws,
        _ => import::kubeconfig,
    };
    let found = find(&only).map_err(classify)?;
    found.notes.iter().try_for_each(output::line)?;
    if found.credentials.is_empty() {
        return Err(Failure::refused(format!(
            "no credential of {tool} was found; see `countersign credential import --help`"
        )));
    }
    let passphrase = vault::passphrase().await?;
    for (name, credential) in found.credentials {
        let stored = format!("Stored {name}, for {} only.", credential.url);
        let edit = Some(Edit::SetCredential { name, credential });
        control::revise(&home, passphrase.clone(), edit, Clock::system()).await.map_err(classify)?;
        output::line(stored)?;
    }
    refresh_files().await;
    output::line(
        "Commands use them under `countersign run`, and an agent's do after `countersign setup CLIENT --broker`.",
    )?;
    output::line("Nothing was deleted. An agent can still take a copy from:")?;
    found.copies.iter().try_for_each(|copy| output::line(format!("  {copy}")))
}
