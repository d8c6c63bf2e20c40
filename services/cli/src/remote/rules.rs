//! Showing, checking, trying and publishing rules.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use countersign_api::{
    LaggingHost, RuleMatches, RulesInForce, RulesVersion,
    client::{Method, fetch},
};
use countersign_clock::Clock;
use countersign_record::{Period, Word, schema::Rule};
use countersign_rules::file::{self, MAX_FILE_BYTES};
use serde_json::{Value, json};

use super::{Client, cell, connect};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format, counted, grouped},
    workstation::with_progress,
};

const POLL: Duration = Duration::from_millis(200);

/// Show, check, try and publish the rules that every gateway enforces
#[derive(clap::Args)]
#[command(after_help = "Example:\n  countersign rules show")]
pub struct Command {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show the rules in force, and the hosts that lack them
    #[command(
        after_help = "Examples:\n  countersign rules show\n  countersign rules show --toml > rules.toml"
    )]
    Show {
        /// Show this version instead
        #[arg(long)]
        version: Option<u32>,
        /// Print them as a file that can be edited and published
        #[arg(long, conflicts_with = "json")]
        toml: bool,
    },
    /// List who published each version, and why
    #[command(after_help = "Example:\n  countersign rules versions")]
    Versions,
    /// Find a file's mistakes; needs no server
    #[command(after_help = "Example:\n  countersign rules check rules.toml")]
    Check { file: PathBuf },
    /// Count what each rule of a file would have matched in the last 30 days
    #[command(after_help = "Example:\n  countersign rules test rules.toml")]
    Test { file: PathBuf },
    /// Replace all rules with a file's, or with those of an earlier version
    #[command(
        after_help = "Examples:\n  countersign rules publish rules.toml --reason 'No forced pushes'\n  countersign rules publish --version 3"
    )]
    Publish {
        #[arg(required_unless_present = "version")]
        file: Option<PathBuf>,
        /// Go back to this version's rules
        #[arg(long, conflicts_with = "file")]
        version: Option<u32>,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
        /// How long to wait for hosts to acknowledge
        #[arg(long, value_name = "PERIOD", default_value = "3s")]
        wait: Period,
    },
}

impl Command {
    pub async fn run(self) -> Outcome {
        let format = self.format;
        match self.verb {
            Verb::Check { file } => {
                let rules = load(&file, format)?;
                format.show(&json!({ "ok": true, "rules": as_json(&rules), "mistakes": [] }), || {
                    rules.iter().try_for_each(show_rule)?;
                    output::line(format!("No mistakes in {}.", counted(rules.len() as u64, "rule")))
                })
            }
            Verb::Test { file } => test(&load(&file, format)?, format).await,
            Verb::Show { version, toml } => show(&connect()?, version, toml, format).await,
            Verb::Versions => {
                let versions = connect()?.all::<RulesVersion>(&["rules", "versions"]).await?;
                let rows = versions.iter().map(|one| {
                    [
                        one.version.to_string(),
                        cell(&one.published_at),
                        cell(&one.published_by),
                        cell(&one.reason),
                    ]
                });
                format.show(&versions, || output::table(["version", "published", "by", "reason"], rows))
            }
            Verb::Publish { file, version, reason, wait } => {
                let rules = match file {
                    Some(file) => load(&file, format)?,
                    None => rules_of(&connect()?.get(&["rules", "versions", &cell(&version)]).await?.value)?,
                };
                let reason = reason.or(version.map(|version| format!("Back to version {version}")));
                publish(&connect()?, &rules, reason, wait, format).await
            }
        }
    }
}

async fn show(client: &Client, version: Option<u32>, as_toml: bool, format: Format) -> Outcome {
    let print = |version: &RulesVersion| match as_toml {
        true => file::write(&rules_of(version)?).lines().try_for_each(output::line),
        false => rules_of(version)?.iter().try_for_each(show_rule).and_then(|()| heading(version)),
    };
    if let Some(version) = version {
        let version = client.get::<RulesVersion>(&["rules", "versions", &version.to_string()]).await?;
        return format.show(&version, || print(&version));
    }
    let in_force = client.get::<RulesInForce>(&["rules"]).await?;
    format.show(&in_force, || {
        print(&in_force.version).and_then(|()| if as_toml { Ok(()) } else { show_hosts(&in_force) })
    })
}

async fn test(rules: &[Rule], format: Format) -> Outcome {
    let request = connect()?
        .request(Method::POST, &["rules"])
        .query(&[("dry_run", true)])
        .json(&json!({ "rules": as_json(rules) }));
    let tried: RuleMatches = with_progress("Counting…", fetch(request)).await?;
    let row = |rule: &Rule| {
        [
            rule.name.clone(),
            rule.then().word().into(),
            cell(&tried.matches.get(&rule.name).copied().map(grouped)),
        ]
    };
    format.show(&tried, || {
        output::table(["rule", "then", "matches"], rules.iter().map(row))?;
        output::line(format!(
            "Tried on {} of the last 30 days. Nothing was published.",
            counted(tried.attempts, "attempt")
        ))
    })
}

async fn publish(
    client: &Client,
    rules: &[Rule],
    reason: Option<String>,
    wait: Period,
    format: Format,
) -> Outcome {
    let mut in_force =
        client.post::<RulesInForce>(&["rules"], json!({ "rules": as_json(rules), "reason": reason })).await?;
    let clock = Clock::system();
    let deadline = clock.deadline(wait.0);
    while in_force.unacknowledged != 0 && !clock.has_passed(deadline) {
        clock.sleep(POLL).await;
        // They are published, so a failed look must not be reported as a failure.
        in_force = client.get(&["rules"]).await.unwrap_or(in_force);
    }
    format.show(&in_force, || heading(&in_force.version).and_then(|()| show_hosts(&in_force)))
}

fn heading(version: &RulesVersion) -> Outcome {
    let RulesVersion { version: number @ 1.., published_at, published_by, reason, rules } = version else {
        return output::line("No rules have been published.");
    };
    let count = counted(rules.as_ref().map_or(0, Vec::len) as u64, "rule");
    let reason = reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    output::line(format!(
        "Version {number} has {count}, published by {} at {}{reason}",
        cell(published_by),
        cell(published_at)
    ))
}

fn show_rule(rule: &Rule) -> Outcome {
    output::line(format!("{} ({})", rule.name, rule.severity().word()))?;
    [Some(countersign_rules::sentence(rule)), rule.why.clone()]
        .into_iter()
        .flatten()
        .try_for_each(|line| output::line(format!("  {line}")))
}

fn show_hosts(rules: &RulesInForce) -> Outcome {
    output::line(format!(
        "Acknowledged by {} of {} hosts.",
        rules.hosts - rules.unacknowledged - rules.too_old,
        rules.hosts
    ))?;
    let row = |host: &LaggingHost| {
        let why = if host.too_old { "too old to enforce rules" } else { "not yet reached" };
        [host.name.clone(), why.into(), host.last_contact_at.to_string(), host.id.to_string()]
    };
    if !rules.unacknowledged_hosts.is_empty() {
        output::table(["host", "why", "last contact", "id"], rules.unacknowledged_hosts.iter().map(row))?;
    }
    output::line(&rules.not_stopped)
}

fn as_json(rules: &[Rule]) -> Vec<Value> {
    rules.iter().map(|rule| countersign_rules::to_json(rule).into()).collect()
}

fn rules_of(version: &RulesVersion) -> Outcome<Vec<Rule>> {
    let given = Vec::from_iter(version.rules.iter().flatten().cloned().map(Value::from));
    countersign_rules::read(&given, &countersign_agents::Client::names()).map_err(|_| {
        Failure::refused(
            "the server's rules use words that this release does not know; upgrade it, or use --json",
        )
    })
}

fn load(path: &Path, format: Format) -> Outcome<Vec<Rule>> {
    let mut text = String::new();
    File::open(path)
        .and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 4).read_to_string(&mut text))
        .map_err(|error| {
            Failure::usage(format!(
                "cannot read {}: {error}; rules are a UTF-8 file of at most 1 MiB",
                path.display()
            ))
        })?;
    file::parse(&text, &countersign_agents::Client::names()).or_else(|mistakes| {
        format.show(&json!({ "ok": false, "mistakes": mistakes }), || Ok(()))?;
        let lines = mistakes
            .iter()
            .map(|mistake| format!("\n{}:{}: {}", path.display(), mistake.line, mistake.cause));
        Err(Failure::refused(format!("correct these lines and try again:{}", lines.collect::<String>())))
    })
}
