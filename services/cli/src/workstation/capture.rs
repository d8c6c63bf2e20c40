use std::{
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use countersign_clock::Clock;
use countersign_gateway::capture::{self, Entry, Opened, Part};
use countersign_ipc::{
    capture::{CaptureListing, Proposal, ReaderKey, ReaderSecret, When},
    client,
    home::Home,
};
use countersign_platform::files;
use countersign_record::Id;
use serde_json::json;

use super::{classify, running_home, secrets, vault};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a reader's key: the secret in FILE, and the public key in FILE.pub
    #[command(after_help = "Example:\n  countersign capture keygen --out reader.key")]
    Keygen {
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Keep one contract's requests and answers for a while, sealed to one reader
    #[command(after_help = "Example:
  countersign capture start start_deployment --owner dana --reason 'OPS-412: deployments answer 422' \\
      --reader reader.key.pub --expires 1h --delete 7d")]
    Start(Start),
    /// List the captures that run or are kept
    #[command(after_help = "Example:\n  countersign capture list --json")]
    List(Format),
    /// Open a capture with its reader's secret key
    #[command(after_help = "Example:\n  countersign capture read ops-412.capture --key reader.key")]
    Read {
        /// The id of a capture on this workstation, or a file from `capture export`
        #[arg(value_name = "ID|FILE")]
        capture: String,
        /// The file that `capture keygen` wrote
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Copy a capture, still sealed, for a reader on another machine
    #[command(after_help = "Example:\n  countersign capture export \"$ID\" --out ops-412.capture")]
    Export {
        id: Id,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// End a capture before it expires
    #[command(after_help = "Example:\n  countersign capture stop \"$ID\"")]
    Stop {
        id: Id,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a capture before its date
    #[command(after_help = "Example:\n  countersign capture delete \"$ID\"")]
    Delete { id: Id },
}

#[derive(clap::Args)]
pub struct Start {
    /// An installed contract's name
    contract: String,
    /// Who answers for this capture
    #[arg(long, value_name = "PERSON")]
    owner: String,
    /// Why it is needed; this goes into the record
    #[arg(long)]
    reason: String,
    /// The reader's public key, or a file that holds it
    #[arg(long, value_name = "KEY|FILE")]
    reader: String,
    /// When it ends, within a day: a period from now (30m), or a time
    #[arg(long, value_name = "WHEN")]
    expires: When,
    /// When it is deleted, within 30 days: a period from now (7d), a date or a time
    #[arg(long, value_name = "WHEN")]
    delete: When,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Keygen { out, format } => keygen(&out, format),
            Command::Start(start) => start.run().await,
            Command::List(format) => {
                let captures = client::status(&Home::locate()?).await?.captures;
                let headings = ["id", "contract", "state", "deleted at", "owner", "reason"];
                format.show(&captures, || output::table(headings, captures.iter().map(row)))
            }
            Command::Read { capture, key, format } => read(&capture, &key, format).await,
            Command::Export { id, out } => {
                write_new(&out, &client::export_capture(&Home::locate()?, id).await?)?;
                output::line(format!("Wrote {}. This copy does not delete itself.", out.display()))
            }
            Command::Stop { id, format } => {
                let listing =
                    client::stop_capture(&running_home().await?, vault::passphrase().await?, id).await?;
                format.show(&listing, || output::line(summary(&listing)))
            }
            Command::Delete { id } => {
                client::delete_capture(&running_home().await?, vault::passphrase().await?, id).await?;
                output::line(format!("Deleted {id}."))
            }
        }
    }
}

impl Start {
    async fn run(self) -> Outcome {
        let Start { contract, owner, reason, reader, expires, delete, format } = self;
        // A secret key given by mistake must not be repeated as a missing file's name.
        let reader = match reader.contains(ReaderKey::PREFIX.trim_end_matches(':')) && reader.contains(':') {
            true => reader.parse(),
            false => secrets::from_file(Path::new(&reader), "--reader")?.parse(),
        };
        let proposal =
            Proposal { contract, owner, reason, reader: reader.map_err(classify)?, expires, delete };
        proposal.check(Clock::system().now()).map_err(classify)?;
        let listing = client::start_capture(&running_home().await?, vault::passphrase().await?, proposal)
            .await
            .map_err(classify)?;
        format.show(&listing, || output::line(summary(&listing)))
    }
}

pub fn summary(listing: &CaptureListing) -> String {
    let terms = &listing.terms;
    format!(
        "{} of {}, for {}: {}; to be deleted at {}",
        terms.id,
        terms.contract,
        terms.owner,
        state(listing),
        terms.delete_at
    )
}

fn state(listing: &CaptureListing) -> String {
    if listing.running { format!("running until {}", listing.terms.expires_at) } else { "ended".into() }
}

fn row(listing: &CaptureListing) -> [String; 6] {
    let terms = listing.terms.clone();
    [
        terms.id.to_string(),
        terms.contract,
        state(listing),
        terms.delete_at.to_string(),
        terms.owner,
        terms.reason,
    ]
}

fn keygen(out: &Path, format: Format) -> Outcome {
    let secret = ReaderSecret::generate();
    let public_file = out.with_added_extension("pub");
    let public = secret.public();
    write_new(out, format!("{}\n", *secret.to_text()).as_bytes())?;
    write_new(&public_file, format!("{public}\n").as_bytes())
        .inspect_err(|_| _ = std::fs::remove_file(out))?;
    format.show(&json!({ "reader": public }), || {
        output::line(format!("Keep {} secret, and out of agents' reach.", out.display()))?;
        output::line(format!("Its public key, also in {}, is {public}", public_file.display()))
    })
}

async fn read(source: &str, key: &Path, format: Format) -> Outcome {
    let secret: ReaderSecret = secrets::from_file(key, "--key")?.parse().map_err(classify)?;
    let file = match source.parse() {
        Ok(id) => client::export_capture(&Home::locate()?, id).await?,
        Err(_) => {
            // Twice the limit, for a file whose line ends have changed on the way.
            let limit = 2 * capture::MAX_FILE_BYTES;
            let mut bytes = Vec::new();
            let read = File::open(source).and_then(|file| file.take(limit).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(|error| Failure::usage(format!("cannot read {source}: {error}")))?
        }
    };
    let opened = capture::open(&file, &secret, Clock::system().now()).map_err(classify)?;
    format.show(&opened, || describe(&opened))?;
    match opened.damaged {
        0 => Ok(()),
        count => Err(Failure::refused(format!("entries that did not open, being torn or altered: {count}"))),
    }
}

fn describe(Opened { terms, entries, .. }: &Opened) -> Outcome {
    output::line(format!("Capture of {}, for {}: {}", terms.contract, terms.owner, terms.reason))?;
    output::line(format!("Attempts: {}. To be deleted at {}.", entries.len(), terms.delete_at))?;
    for entry in entries {
        let Entry { at, action, attempt, call_id, category, .. } = entry;
        let code = entry.status_code.or(entry.exit_code).map(|code| format!(" ({code})")).unwrap_or_default();
        output::line("")?;
        output::line(format!("{at} {action}, attempt {attempt} of call {call_id}: {category}{code}"))?;
        entry.request.iter().try_for_each(|part| describe_part('>', part))?;
        entry.response.iter().try_for_each(|part| describe_part('<', part))?;
    }
    Ok(())
}

fn describe_part(arrow: char, part: &Part) -> Outcome {
    let name = part.name.strip_prefix("header:").unwrap_or(&part.name);
    let withheld = || format!("[withheld: {}]", part.withheld.as_deref().unwrap_or_default());
    let text = part.text.clone().unwrap_or_else(withheld);
    let mut lines = text.lines();
    output::line(format!("{arrow} {name}: {}", lines.next().unwrap_or_default()))?;
    lines.try_for_each(|line| output::line(format!("{arrow}   {line}")))?;
    if part.cut {
        output::line(format!("{arrow}   [cut, of {} bytes]", part.bytes))?;
    }
    Ok(())
}

/// Never overwrites: the file may be the only key to an earlier capture.
fn write_new(path: &Path, bytes: &[u8]) -> Outcome {
    let file = files::private().write(true).create_new(true).open(path);
    let written = file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    written.map_err(|error| Failure::usage(format!("cannot create {}: {error}", path.display())))
}
