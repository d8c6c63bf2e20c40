//! Contracts that gateways are offered. One becomes a tool only when the owner of its credential accepts it.

use countersign_api::PublishedContract;
use countersign_contract::Contract;
use countersign_record::{
    Time, limits,
    schema::{ContractPublished, act},
};
use countersign_store::{self as store, Transaction};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    orders,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// These keep a host's list within one message.
const MAX_CONTRACTS: usize = 200;
const MAX_BYTES: usize = 256 * 1024;

/// Publishing what is in force changes nothing.
pub(crate) async fn publish_contract(
    caller: &Caller,
    text: &str,
    host_labels: Vec<String>,
    reason: Option<&str>,
) -> Result<PublishedContract> {
    let contract = Contract::parse(text)
        .map_err(|mistakes| Error::Invalid(format!("the contract has mistakes: {mistakes}")))?;
    if contract.text.len() > limits::PUBLISHED_CONTRACT_BYTES {
        return Err(Error::TooLarge("a published contract may have 30 KiB at most"));
    }
    let Contract { name, text, digest, .. } = contract;
    change(
        caller,
        ContractPublished {
            name,
            version: 0,
            text: text.into(),
            contract_digest: Some(digest.into()),
            host_labels,
        },
        reason,
    )
    .await
}

/// Copies that people have accepted stop working. It is safe to repeat.
pub(crate) async fn withdraw_contract(
    caller: &Caller,
    name: String,
    reason: Option<&str>,
) -> Result<PublishedContract> {
    change(caller, ContractPublished { name, ..ContractPublished::default() }, reason).await
}

/// Those in force, by name.
pub(crate) async fn list_contracts(tenant: &Tenant) -> Result<Vec<PublishedContract>> {
    let mut contracts = newest(tenant, &mut tenant.begin().await?).await?;
    contracts.retain(|contract| contract.text.is_some());
    contracts.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(contracts)
}

async fn change(caller: &Caller, new: ContractPublished, reason: Option<&str>) -> Result<PublishedContract> {
    let tenant = caller.with(Permission::Administer)?;
    let mut append = service_log::begin(tenant).await?;
    let (mut own, others): (Vec<_>, Vec<_>) =
        newest(tenant, &mut append.transaction).await?.into_iter().partition(|old| old.name == new.name);
    let sizes = Vec::from_iter(others.iter().filter_map(|other| Some(other.text.as_ref()?.len())));
    let is_same = |old: &PublishedContract| {
        old.digest == new.contract_digest.as_ref().map(hex::encode) && old.host_labels == new.host_labels
    };
    let contract = match own.pop() {
        Some(old) if is_same(&old) => old,
        None if new.text.is_empty() => return Err(Error::NotFound("published contract")),
        _ if !new.text.is_empty()
            && (sizes.len() >= MAX_CONTRACTS || sizes.iter().sum::<usize>() + new.text.len() > MAX_BYTES) =>
        {
            return Err(Error::Conflict(
                "200 contracts may be published at most, with 256 KiB of text; withdraw one first",
            ));
        }
        old => {
            let new = ContractPublished { version: old.map_or(1, |old| old.version + 1), ..new };
            service_log::write(
                &mut append,
                [Entry::act(&caller.person, act::Kind::ContractPublished(new.clone())).because(reason)],
            )
            .await?;
            view(new, append.time(), caller.person.clone(), reason.map(Into::into))
        }
    };
    service_log::commit(append).await?;
    orders::wake(tenant);
    Ok(contract)
}

/// Of each name, withdrawals too.
async fn newest(tenant: &Tenant, transaction: &mut Transaction) -> Result<Vec<PublishedContract>> {
    let mut contracts = Vec::new();
    for row in orders::newest_contracts(store::published::contracts(transaction).await?).0 {
        let (act, published) = orders::contract_at(tenant, transaction, row.record).await?;
        contracts.push(view(published, Time::from_ms(act.at_ms), act.by, act.reason));
    }
    Ok(contracts)
}

fn view(
    published: ContractPublished,
    published_at: Time,
    published_by: String,
    reason: Option<String>,
) -> PublishedContract {
    let ContractPublished { name, version, text, contract_digest, host_labels } = published;
    let text = String::from_utf8(text).ok().filter(|text| !text.is_empty());
    PublishedContract {
        name,
        version,
        digest: contract_digest.map(hex::encode),
        text,
        host_labels,
        published_at,
        published_by,
        reason,
    }
}
