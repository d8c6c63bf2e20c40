//! Reads rules and contracts from the service chain. A row only says where to look, so no edit of one can forge them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use countersign_contract::Contract;
use countersign_record::{
    Time,
    schema::{Act, ContractPublished, Rule, act},
};
use countersign_store::{
    self as store, Transaction,
    published::{ContractRow, RulesRow},
};
use countersign_wire::rpc;
use parking_lot::Mutex;
use prost::Message;

use crate::{
    error::{Error, Result},
    service_log,
    tenant::Tenant,
};

/// A copy of a contract that ended before these can be installed by hand again.
const MAX_ENDED_CONTRACTS: usize = 1000;

/// One version of a tenant's rules.
#[derive(Default)]
pub(crate) struct RuleSet {
    pub version: u32,
    pub rules: Vec<Rule>,
    pub at: Time,
    pub by: String,
    pub reason: Option<String>,
}

/// All that is published, as gateways are sent it.
#[derive(Default)]
pub(super) struct Publications {
    /// The last service record that changed it.
    pub sequence: u64,
    pub rules_version: u32,
    pub rules: Vec<Vec<u8>>,
    /// Each with the labels of which a host must have one.
    pub contracts: Vec<(Vec<String>, rpc::PublishedContract)>,
    pub ended_contracts: Vec<Vec<u8>>,
}

pub(crate) async fn read_rules(
    tenant: &Tenant,
    transaction: &mut Transaction,
    row: RulesRow,
) -> Result<RuleSet> {
    const DAMAGED: Error = Error::Damaged("version of the rules");
    let first = row.record.checked_sub(row.parts.into()).filter(|_| row.parts > 0).ok_or(DAMAGED)?;
    let mut set = RuleSet { version: row.version, ..RuleSet::default() };
    for (part, sequence) in (1..).zip(first..row.record) {
        let Act { at_ms, by, reason, kind } = service_log::act_at(tenant, transaction, sequence).await?;
        match kind {
            Some(act::Kind::RulesWritten(text))
                if (text.version, text.part, text.parts) == (row.version, part, row.parts) =>
            {
                set.rules.extend(text.rules)
            }
            _ => return Err(DAMAGED),
        }
        (set.at, set.by, set.reason) = (Time::from_ms(at_ms), by, reason);
    }
    Ok(set)
}

/// By the service record that published each. A signed record never changes.
#[derive(Default)]
struct KnownRules(Mutex<BTreeMap<u64, Arc<RuleSet>>>);

/// Like [`read_rules`], for a caller that asks often and must go on without a damaged version.
pub(crate) async fn known_rules(
    tenant: &Tenant,
    transaction: &mut Transaction,
    row: RulesRow,
) -> Result<Option<Arc<RuleSet>>> {
    const MOST_KEPT: usize = 16;
    let known = &tenant.state::<KnownRules>().0;
    if let Some(set) = known.lock().get(&row.record) {
        return Ok(Some(set.clone()));
    }
    let set = match read_rules(tenant, transaction, row).await {
        Err(Error::Damaged(_)) => return Ok(None),
        read => Arc::new(read?),
    };
    let mut known = known.lock();
    if known.len() >= MOST_KEPT {
        known.pop_first();
    }
    known.insert(row.record, set.clone());
    Ok(Some(set))
}

/// The act, and apart from it what it published.
pub(crate) async fn contract_at(
    tenant: &Tenant,
    transaction: &mut Transaction,
    record: u64,
) -> Result<(Act, ContractPublished)> {
    let mut act = service_log::act_at(tenant, transaction, record).await?;
    match act.kind.take() {
        Some(act::Kind::ContractPublished(published)) => Ok((act, published)),
        _ => Err(Error::Damaged("published contract")),
    }
}

/// The newest row of each name, and then all the others. `rows` come newest first.
pub(crate) fn newest_contracts(rows: Vec<ContractRow>) -> (Vec<ContractRow>, Vec<ContractRow>) {
    let mut names = HashSet::new();
    rows.into_iter().partition(|row| names.insert(row.name.clone()))
}

impl Publications {
    pub async fn read(tenant: &Tenant, transaction: &mut Transaction) -> Result<Publications> {
        let mut all = Publications::default();
        if let Some(row) = store::published::rule_versions(transaction, u32::MAX, 1).await?.pop() {
            all.rules = read_rules(tenant, transaction, row)
                .await?
                .rules
                .iter()
                .map(Message::encode_to_vec)
                .collect();
            (all.sequence, all.rules_version) = (row.record, row.version);
        }
        let (newest, earlier) = newest_contracts(store::published::contracts(transaction).await?);
        for row in newest {
            let (_, ContractPublished { name, version, text, host_labels, .. }) =
                contract_at(tenant, transaction, row.record).await?;
            all.sequence = all.sequence.max(row.record);
            // A withdrawal has no text.
            let Some(contract) = str::from_utf8(&text).ok().and_then(|text| Contract::parse(text).ok())
            else {
                continue;
            };
            let (credential, operation) =
                (contract.step.credential().into(), contract.step.operation().into());
            let offer = rpc::PublishedContract {
                name,
                version,
                digest: contract.digest.into(),
                credential,
                operation,
                text: contract.text,
            };
            all.contracts.push((host_labels, offer));
        }
        all.ended_contracts =
            earlier.into_iter().filter_map(|row| row.digest).take(MAX_ENDED_CONTRACTS).collect();
        Ok(all)
    }
}
