//! `contract accept`: makes tools of the published contracts, once their credentials' owner has seen them.

use std::io::{self, IsTerminal};

use countersign_clock::Clock;
use countersign_contract::Contract;
use countersign_gateway::control;
use countersign_ipc::{
    restrictions::Files,
    vault::{Edit, Inventory},
};

use super::{classify, contract::show_fields, vault, vault_home};
use crate::{
    exit::{Failure, Outcome},
    output,
};

/// With no `names`, it takes all that are new or changed.
pub async fn run(names: &[String], is_confirmed: bool) -> Outcome {
    let home = vault_home().await?;
    let lost = "the list of published contracts is missing or damaged; look at `countersign status`";
    let list = Files::find(&home).found().ok_or_else(|| Failure::refused(lost))?;
    if names.iter().any(|name| list.contracts().iter().all(|offer| offer.name != *name)) {
        return Err(Failure::refused("no contract of that name is published for this host"));
    }
    let passphrase = vault::passphrase().await?;
    let revise = async |edit| {
        control::revise(&home, passphrase.clone(), edit, Clock::system()).await.map_err(classify)
    };
    let vault = revise(None).await?;
    let mut offers = Vec::from_iter(
        list.contracts().iter().filter(|offer| names.is_empty() || names.contains(&offer.name)),
    );
    offers.retain(|offer| vault.contracts.iter().all(|own| own.digest != hex::encode(&offer.digest)));
    if offers.is_empty() {
        return output::line("No published contract is new or changed.");
    }
    for offer in &offers {
        let contract = Contract::parse(&offer.text)
            .map_err(|_| Failure::refused("a published contract needs a later release of this program"))?;
        show(&contract, offer.version, &vault)?;
    }
    let count = output::counted(offers.len() as u64, "contract");
    if !is_confirmed {
        confirm(&count)?;
    }
    for offer in offers {
        revise(Some(Edit::SetContract { text: offer.text.clone() })).await?;
        output::line(format!("Installed {}.", offer.name))?;
    }
    Ok(())
}

fn show(contract: &Contract, version: u32, vault: &Inventory) -> Outcome {
    let listing = contract.listing();
    let state = if vault.contracts.iter().any(|own| own.name == listing.name) { "changed" } else { "new" };
    let row = |label: &str, text: String| output::line(format!("  {label:<22}{text}"));
    output::line(format!("{}, version {version} ({state}): {}", listing.name, listing.operation))?;
    row("effect", listing.effect.clone())?;
    row("approval", format!("{}, by {}", listing.approval, listing.approver))?;
    for name in &listing.credentials {
        let stored = vault.credentials.iter().find(|stored| stored.name == *name);
        row(
            "uses",
            stored.map_or(format!("{name}, which you have not added"), |stored| {
                format!("{name}, only at {}", stored.url)
            }),
        )?;
    }
    show_fields(&listing)
}

fn confirm(count: &str) -> Outcome {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        eprint!("Let agents ask for {count}? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::refused("nothing was accepted; without a terminal, give --yes")),
    }
}
