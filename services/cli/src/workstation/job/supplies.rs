//! What a job is given: credentials, contracts and standing approvals. Reading them spends no token.

use std::{path::PathBuf, time::Duration};

use clap::Parser;
use countersign_gateway::{job::Job, program};
use countersign_ipc::{approval::StandingTerms, vault::Edit};
use countersign_record::Period;

use super::child::Withheld;
use crate::{
    exit::{Failure, Outcome},
    workstation::{classify, contract, credential::Addition},
};

/// An approval needs a date, though it ends with its job.
const LONGEST_JOB: Period = Period(Duration::from_secs(7 * 86_400));

#[derive(clap::Args)]
#[group(requires = "ephemeral")]
pub struct Supplies {
    /// The arguments of `credential add` in one string, with `--from-env VARIABLE` for the secret; may be
    /// repeated
    #[arg(long, value_name = "ARGUMENTS")]
    credential: Vec<String>,
    /// Contracts to install
    #[arg(long, value_name = "FILE", num_args = 1..)]
    contract: Vec<PathBuf>,
    /// The agent's executable or script, which gets a standing approval for the contracts and the brokered
    /// credentials; may be repeated
    #[arg(long, value_name = "PROGRAM")]
    allow: Vec<String>,
    /// With --allow, cover only contracts with these effects [default: read,write]
    #[arg(long, value_delimiter = ',', value_parser = ["read", "write", "destructive"], ignore_case = true, requires = "allow")]
    effect: Vec<String>,
    /// With --allow, what runs the script [default: its #! line]
    #[arg(long, value_name = "PATH", requires = "allow")]
    interpreter: Option<PathBuf>,
}

#[derive(Parser)]
#[command(name = "--credential", no_binary_name = true, disable_help_flag = true)]
struct Sourced {
    #[command(flatten)]
    addition: Addition,
    #[arg(long, value_name = "VARIABLE")]
    from_env: String,
}

impl Supplies {
    pub async fn gather(self, withheld: &mut Withheld, server_wait: Duration) -> Outcome<Job> {
        let mut edits = Vec::new();
        let mut names = Vec::new();
        for arguments in &self.credential {
            let (name, edit) = credential(arguments, withheld).await?;
            if names.contains(&name) {
                return Err(Failure::usage(format!("two credentials are named {name}")));
            }
            names.push(name);
            edits.push(edit);
        }
        for file in &self.contract {
            let (listing, edit) = contract::load(file)?;
            if let Some(missing) = listing.credentials.iter().find(|name| !names.contains(name)) {
                return Err(Failure::usage(format!(
                    "{} uses the credential {missing}; give it with --credential",
                    listing.name
                )));
            }
            edits.push(edit);
        }
        let allowed = self.allow.iter().map(|name| {
            let program = program::find(name, self.interpreter.as_deref(), Vec::new()).map_err(classify)?;
            Ok(StandingTerms {
                program,
                period: LONGEST_JOB,
                contracts: Vec::new(),
                effects: self.effect.clone(),
            })
        });
        Ok(Job { edits, allowed: allowed.collect::<Outcome<_>>()?, server_wait })
    }
}

async fn credential(arguments: &str, withheld: &mut Withheld) -> Outcome<(String, Edit)> {
    let words =
        shlex::split(arguments).ok_or_else(|| Failure::usage("--credential has an unclosed quote"))?;
    let Sourced { addition, from_env } = Sourced::try_parse_from(words).map_err(|error| {
        Failure::usage(format!("in --credential: {}", error.to_string().trim_start_matches("error: ")))
    })?;
    if addition.needs_browser() {
        return Err(Failure::usage("a job has nobody to sign in; give it a token"));
    }
    if addition.takes_any_host_key() {
        return Err(Failure::usage("each job would trust whichever SSH host answers; give --host-key"));
    }
    let name = addition.name.clone();
    let what = format!("the variable of {name}, which --from-env names with no `$`");
    Ok((name, addition.into_edit(|| withheld.take(&from_env, &what)).await?))
}
