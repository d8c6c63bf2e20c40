//! All that is held about a person.

use std::path::PathBuf;

use countersign_api::{DataRequest, client::Method};
use countersign_record::Id;
use serde_json::json;

use super::{Client, download};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

/// Ask for, list or fetch the file of all that is held about a person
#[derive(clap::Args)]
#[command(after_help = "Example:\n  countersign personal-data fetch --out mine.html")]
pub struct Command {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// As compliance, let a person or an investigator fetch the file for 30 days
    #[command(
        after_help = "Example:\n  countersign personal-data request --person dana --reason 'request 88'"
    )]
    Request {
        #[arg(long)]
        person: String,
        /// Why; it is recorded, and the person sees it
        #[arg(long)]
        reason: String,
    },
    /// List the requests, newest first
    #[command(after_help = "Example:\n  countersign personal-data list")]
    List,
    /// Write the file, which is a web page; the read is recorded
    #[command(after_help = "Example:\n  countersign personal-data fetch --out mine.html")]
    Fetch {
        /// The request's id [default: the newest for yourself]
        id: Option<Id>,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self.verb {
            Verb::Request { person, reason } => {
                let made = client
                    .post::<DataRequest>(&["personal-data"], json!({ "person": person, "reason": reason }))
                    .await?;
                self.format.show(&made, || {
                    output::line(format!(
                        "Until {}, {} or an investigator can run:",
                        made.expires_at, made.person
                    ))?;
                    output::line(format!("  countersign personal-data fetch {} --out FILE.html", made.id))
                })
            }
            Verb::List => {
                let requests = client.all::<DataRequest>(&["personal-data"]).await?;
                let rows = requests.iter().map(|one| {
                    [
                        one.id.to_string(),
                        one.person.clone(),
                        one.requested_by.clone(),
                        one.expires_at.to_string(),
                        one.reason.clone(),
                    ]
                });
                self.format.show(&requests, || {
                    output::table(["id", "person", "requested by", "expires", "reason"], rows)
                })
            }
            Verb::Fetch { id, out } => {
                let id = match id {
                    Some(id) => id,
                    None => own_request(client).await?,
                };
                let bytes =
                    download(client.request(Method::POST, &["personal-data", &id.to_string(), "file"]), &out)
                        .await?;
                let name = out.to_string_lossy();
                self.format.show(&json!({ "file": name, "bytes": bytes }), || {
                    output::line(format!("Wrote {name} ({bytes} bytes). Open it in a browser."))
                })
            }
        }
    }
}

async fn own_request(client: &Client) -> Outcome<Id> {
    let me = client.get::<countersign_api::Me>(&["me"]).await?;
    let requests = client.all::<DataRequest>(&["personal-data"]).await?;
    let own = requests.iter().find(|request| request.may_fetch && request.person == me.person);
    own.map(|request| request.id).ok_or_else(|| Failure::refused("compliance has not asked for your file in the last 30 days; for another person's, give the request's id"))
}
