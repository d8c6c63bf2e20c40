//! The API, for people.

mod alerts;
mod blocks;
mod browser;
mod connection;
pub mod contracts;
mod delivery;
mod download;
mod events;
mod evidence;
mod fleet;
mod follow;
mod history;
mod integrity;
mod inventory;
mod people;
mod personal_data;
mod reconcile;
mod retention;
mod rules;
mod second_person;
mod sign_in;
mod tokens;

use std::fmt::Display;

pub use connection::connect;
use countersign_api::client::Client;
use countersign_clock::Clock;
use countersign_record::{Period, Time};
use download::download;
pub use rules::Command as RulesCommand;
pub use sign_in::{Command as SignInCommand, enrollment_token};

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Events(events::Command),
    Alerts(alerts::Command),
    #[command(flatten)]
    History(history::Command),
    #[command(flatten)]
    Fleet(fleet::Command),
    Inventory(inventory::Command),
    Block(blocks::Command),
    Review(second_person::Command),
    #[command(flatten)]
    Integrity(integrity::Command),
    #[command(flatten)]
    Delivery(delivery::Command),
    #[command(flatten)]
    Evidence(evidence::Command),
    #[command(flatten)]
    People(people::Command),
    #[command(flatten)]
    Tokens(tokens::Command),
    Reconcile(Box<reconcile::Command>),
    #[command(flatten)]
    Retention(retention::Command),
    PersonalData(personal_data::Command),
}

impl Command {
    pub async fn run(self) -> Outcome {
        let client = connect()?;
        match self {
            Command::Events(command) => command.run(&client).await,
            Command::Alerts(command) => command.run(&client).await,
            Command::PersonalData(command) => command.run(&client).await,
            Command::History(command) => command.run(&client).await,
            Command::Fleet(command) => command.run(&client).await,
            Command::Inventory(command) => command.run(&client).await,
            Command::Block(command) => command.run(&client).await,
            Command::Review(command) => command.run(&client).await,
            Command::Integrity(command) => command.run(&client).await,
            Command::Delivery(command) => command.run(&client).await,
            Command::Evidence(command) => command.run(&client).await,
            Command::People(command) => command.run(&client).await,
            Command::Tokens(command) => command.run(&client).await,
            Command::Reconcile(command) => command.run(&client).await,
            Command::Retention(command) => command.run(&client).await,
        }
    }
}

/// A time as people type it. A period means that long ago.
fn moment(text: &str) -> Result<Time, &'static str> {
    let ago =
        || text.trim().trim_end_matches("ago").parse().ok().map(|Period(ago)| Clock::system().now() - ago);
    text.parse()
        .ok()
        .or_else(ago)
        .ok_or("use a period such as 2h, a date such as 2026-03-02, or RFC 3339 with its offset")
}

/// The end of a period. A date is part of it.
fn end(text: &str) -> Result<Time, &'static str> {
    Time::parse_end(text).or_else(|_| moment(text))
}

/// A value that may be absent, in a table's cell.
fn cell(value: &Option<impl Display>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}

/// A list of words in a table's cell.
fn words(list: &[impl Display]) -> String {
    if list.is_empty() {
        "-".into()
    } else {
        list.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// A value that the API gives no type, in a table's cell.
fn json_cell(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => "-".into(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
