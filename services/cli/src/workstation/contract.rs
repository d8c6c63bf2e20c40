use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use countersign_contract::{Contract, ContractListing, MAX_CONTRACT_BYTES, Mistakes};
use countersign_ipc::{home::Home, restrictions::Files, vault::Edit};
use serde_json::json;

use super::{import::Import, revise_vault};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
    remote,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install a contract as a tool, replacing any of its name
    #[command(after_help = "Example:\n  countersign contract add start_deployment.toml")]
    Add { file: PathBuf },
    /// Find a contract's mistakes, and show where its fields go; needs no vault
    #[command(after_help = "Example:\n  countersign contract check start_deployment.toml")]
    Check {
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Draft contracts from chosen operations of an OpenAPI 3 document; needs no vault
    #[command(after_help = "Example:\n  countersign contract import api.github.com.json\n  \
        countersign contract import api.github.com.json --operation issues/create --input body --output number")]
    Import(Import),
    /// List the installed contracts
    #[command(after_help = "Example:\n  countersign contract list --json")]
    List(Format),
    /// Uninstall a contract
    #[command(after_help = "Example:\n  countersign contract remove start_deployment")]
    Remove { name: String },
    /// Install the published contracts that are new or changed, after seeing what they do
    #[command(after_help = "Example:\n  countersign contract accept")]
    Accept {
        /// Only these
        names: Vec<String>,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Offer contracts to the fleet, in place of any of their names
    #[command(
        after_help = "Example:\n  countersign contract publish start_deployment.toml --host-label release"
    )]
    Publish {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Only for hosts with this label, or another that is given
        #[arg(long = "host-label", value_name = "LABEL", value_delimiter = ',')]
        host_labels: Vec<String>,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List the contracts that the fleet is offered
    #[command(after_help = "Example:\n  countersign contract published")]
    Published(Format),
    /// End a published contract on every host
    #[command(after_help = "Example:\n  countersign contract withdraw start_deployment")]
    Withdraw {
        name: String,
        /// Why; it is recorded
        #[arg(long)]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Add { file } => add(&file).await,
            Command::Check { file, format } => check(&file, format),
            Command::Accept { names, yes } => super::accept::run(&names, yes).await,
            Command::Publish { files, host_labels, reason, format } => {
                let texts = files.iter().map(|file| Ok(parse(file)?.text)).collect::<Outcome<_>>()?;
                remote::contracts::publish(texts, &host_labels, reason, format).await
            }
            Command::Published(format) => remote::contracts::list(format).await,
            Command::Withdraw { name, reason } => remote::contracts::withdraw(&name, reason).await,
            Command::Import(import) => import.run(),
            Command::List(format) => {
                let contracts = revise_vault(None).await?.contracts;
                let row = |contract: &ContractListing| {
                    [
                        &contract.name,
                        &contract.effect,
                        &contract.approval,
                        &contract.credentials.join(", "),
                        &contract.operation,
                    ]
                    .map(String::clone)
                };
                let headings = ["name", "effect", "approval", "credentials", "operation"];
                format.show(&contracts, || output::table(headings, contracts.iter().map(row)))
            }
            Command::Remove { name } => {
                revise_vault(Some(Edit::RemoveContract { name: name.clone() })).await?;
                output::line(format!("Removed {name}."))
            }
        }
    }
}

/// What the file declares, and the change that installs it.
pub fn load(file: &Path) -> Outcome<(ContractListing, Edit)> {
    let contract = parse(file)?;
    Ok((contract.listing(), Edit::SetContract { text: contract.text }))
}

fn parse(file: &Path) -> Outcome<Contract> {
    Contract::parse(&read(file)?).map_err(|mistakes| refusal(file, &mistakes))
}

async fn add(file: &Path) -> Outcome {
    let contract = parse(file)?;
    // The gateway would refuse its calls.
    if let Some(why) = Files::find(&Home::locate()?).found().and_then(|list| list.objection_to(&contract)) {
        return Err(Failure::refused(why));
    }
    let ContractListing { name, credentials, .. } = contract.listing();
    let inventory = revise_vault(Some(Edit::SetContract { text: contract.text })).await?;
    for credential in credentials {
        if inventory.credentials.iter().all(|stored| stored.name != credential) {
            eprintln!("A credential that it uses is missing; run `countersign credential add {credential}`.");
        }
    }
    output::line(format!("Installed {name}."))
}

fn check(file: &Path, format: Format) -> Outcome {
    match Contract::parse(&read(file)?).map(|contract| contract.listing()) {
        Ok(contract) => format.show(&json!({ "ok": true, "contract": contract, "mistakes": [] }), || {
            output::line(format!("{} has no mistakes: {}", contract.name, contract.operation))?;
            show_fields(&contract)
        }),
        Err(mistakes) => {
            format.show(&json!({ "ok": false, "mistakes": mistakes }), || Ok(()))?;
            Err(refusal(file, &mistakes))
        }
    }
}

/// Where each field goes, for the author to compare with what they meant.
pub fn show_fields(contract: &ContractListing) -> Outcome {
    let digest = contract.target.iter().map(|name| format!("the digest of {name}"));
    let kept: Vec<_> = digest.chain(contract.recorded.iter().cloned()).collect();
    for (label, names) in [
        ("the agent sends", &contract.inputs),
        ("the gateway looks up", &contract.looked_up),
        ("the agent gets", &contract.outputs),
        ("the record keeps", &kept),
    ] {
        let names = if names.is_empty() { "no field".into() } else { names.join(", ") };
        output::line(format!("  {label:<22}{names}"))?;
    }
    Ok(())
}

fn refusal(file: &Path, mistakes: &Mistakes) -> Failure {
    let lines =
        mistakes.0.iter().map(|mistake| format!("\n{}:{}: {}", file.display(), mistake.line, mistake.cause));
    Failure::refused(format!("correct these lines and try again:{}", lines.collect::<String>()))
}

fn read(file: &Path) -> Outcome<String> {
    let mut text = String::new();
    let limit = MAX_CONTRACT_BYTES as u64 + 1;
    File::open(file).and_then(|file| file.take(limit).read_to_string(&mut text)).map_err(|error| {
        Failure::usage(format!(
            "cannot read {}: {error}; a contract is a UTF-8 file of at most 64 KiB",
            file.display()
        ))
    })?;
    Ok(text)
}
