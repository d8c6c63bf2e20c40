//! Giving, listing and revoking the approvals that cover calls yet to come.

use std::path::PathBuf;

use countersign_clock::Clock;
use countersign_gateway::{control, program};
use countersign_ipc::{
    approval::{GrantListing, GrantRequest, StandingTerms},
    client,
    home::Home,
};
use countersign_record::{Id, Period};

use super::{classify, vault, vault_home};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Allow {
    /// An executable or a script, by its path or by the name under which it runs now or is on PATH
    program: String,
    /// How long the approval stands, such as 8h or 30d; 365d at most
    #[arg(long = "for", value_name = "PERIOD")]
    period: Period,
    /// Cover only contracts with these effects [default: read,write]
    #[arg(long, value_delimiter = ',', value_parser = ["read", "write", "destructive"], ignore_case = true)]
    effect: Vec<String>,
    /// Cover only these contracts or brokered credentials [default: all that are installed now]
    #[arg(long, visible_alias = "credential", value_name = "NAME", value_delimiter = ',')]
    contract: Vec<String>,
    /// What runs the script [default: what runs it now, or its #! line]
    #[arg(long, value_name = "PATH")]
    interpreter: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub async fn allow(Allow { program, period, effect, contract, interpreter, format }: Allow) -> Outcome {
    let home = vault_home().await?;
    // With no gateway, nothing is running.
    let running = client::programs(&home).await.unwrap_or_default();
    let program = program::find(&program, interpreter.as_deref(), running).map_err(classify)?;
    let files: Vec<_> = program.script.iter().chain([&program.executable]).map(|file| &*file.path).collect();
    eprintln!("The program is {}.", output::visible(&files.join(", run by ")));
    let terms = StandingTerms { program, period, contracts: contract, effects: effect };
    for grant in ask(&home, GrantRequest::Allow(terms)).await? {
        format.show(&grant, || {
            output::line(format!("Allowed {}, until {}.", scope(&grant), grant.lapses_at))?;
            output::line(format!("End it with `countersign revoke {}`.", grant.id))
        })?;
    }
    Ok(())
}

pub async fn revoke(id: Id, format: Format) -> Outcome {
    for grant in ask(&vault_home().await?, GrantRequest::Revoke(id)).await? {
        format.show(&grant, || {
            output::line(format!("Revoked the {} approval of {}.", grant.kind, scope(&grant)))
        })?;
    }
    Ok(())
}

pub async fn list(format: Format) -> Outcome {
    let grants = ask(&vault_home().await?, GrantRequest::List).await?;
    format.show(&grants, || {
        if grants.is_empty() { output::line("No approval is in force.") } else { table(&grants) }
    })
}

/// So that nobody unlocks a vault without seeing what that lets run.
pub fn report_unlocked(in_force: &[GrantListing]) -> Outcome {
    if in_force.is_empty() {
        return output::line("The vault is unlocked.");
    }
    output::line("The vault is unlocked, and these approvals are in force:")?;
    table(in_force)
}

fn table(grants: &[GrantListing]) -> Outcome {
    let row = |grant: &GrantListing| {
        let effects = grant.effects.join(",");
        let contracts = grant.contracts.join(",");
        [
            grant.id.to_string(),
            grant.kind.clone(),
            holder(grant),
            grant.lapses_at.to_string(),
            effects,
            contracts,
        ]
    };
    output::table(["id", "kind", "program", "until", "effects", "contracts"], grants.iter().map(row))
}

async fn ask(home: &Home, request: GrantRequest) -> Outcome<Vec<GrantListing>> {
    control::grants(home, vault::passphrase().await?, request, Clock::system()).await.map_err(classify)
}

fn holder(grant: &GrantListing) -> String {
    grant.pid.map_or(grant.program.clone(), |pid| format!("{} (pid {pid})", grant.program))
}

fn scope(grant: &GrantListing) -> String {
    format!("{} to call {} ({})", holder(grant), grant.contracts.join(", "), grant.effects.join(", "))
}
