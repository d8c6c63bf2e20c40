//! Versions of a tenant's rules.

use countersign_agents::Client;
use countersign_api::{RulesInForce, RulesVersion};
use countersign_record::{
    Time,
    schema::{Rule, RulesPublished, RulesWritten, act, notice},
};
use countersign_rules::{MAX_RULE_BYTES, Mistake, STARTER};
use countersign_store as store;
use prost::Message;
use serde_json::Value;

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    orders::{self, RuleSet},
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

/// With its act around it, a part stays within the size of a record.
const PART_BYTES: usize = MAX_RULE_BYTES * 3 / 2;
const NAMED_HOSTS: i64 = 100;

/// Rules as a request gives them.
pub(crate) fn read_typed_rules(given: &[Value]) -> Result<Vec<Rule>> {
    let said = |Mistake { rule, cause, .. }: &Mistake| format!("rule {}: {cause}", rule + 1);
    countersign_rules::read(given, &Client::names())
        .map_err(|mistakes| Error::Invalid(Vec::from_iter(mistakes.iter().map(said)).join("; ")))
}

/// Publishing what is in force changes nothing, so it is safe to repeat. With `replaces`, it is refused if someone
/// has published since that version.
pub(crate) async fn publish_rules(
    caller: &Caller,
    rules: Vec<Rule>,
    reason: Option<&str>,
    replaces: Option<u32>,
) -> Result<()> {
    publish(caller.with(Permission::Administer)?, &caller.person, rules, reason, replaces).await
}

pub(crate) async fn publish_starter_rules(tenant: &Tenant) -> Result<()> {
    let rules = countersign_rules::file::parse(STARTER, &Client::names())
        .map_err(|_| Error::Damaged("starter rules"))?;
    publish(tenant, SERVER, rules, Some("The starter rules"), None).await
}

async fn publish(
    tenant: &Tenant,
    by: &str,
    rules: Vec<Rule>,
    reason: Option<&str>,
    replaces: Option<u32>,
) -> Result<()> {
    let mut append = service_log::begin(tenant).await?;
    let newest = store::published::rule_versions(&mut append.transaction, u32::MAX, 1).await?.pop();
    // A damaged version must not keep a new one out.
    let in_force = match newest {
        Some(row) => orders::read_rules(tenant, &mut append.transaction, row).await.ok(),
        None => None,
    };
    if in_force.as_ref().is_none_or(|set| set.rules != rules) {
        let last = newest.map_or(0, |row| row.version);
        if replaces.is_some_and(|version| version != last) {
            return Err(Error::Conflict("someone has published other rules meanwhile; look at those first"));
        }
        let is_weaker = in_force.map_or(last > 0, |set| countersign_rules::is_weaker(&set.rules, &rules));
        let texts = split(rules);
        let (version, parts) = (last + 1, texts.len() as u32);
        for (part, rules) in (1..).zip(texts) {
            let text = act::Kind::RulesWritten(RulesWritten {
                version,
                part,
                parts,
                rules,
                is_weaker: is_weaker && part == parts,
            });
            service_log::write(&mut append, [Entry::act(by, text).because(reason)]).await?;
        }
        service_log::write(
            &mut append,
            [Entry::Notice(notice::Kind::RulesPublished(RulesPublished { version, parts }))],
        )
        .await?;
    }
    service_log::commit(append).await?;
    orders::wake(tenant);
    Ok(())
}

/// There is always a first part.
fn split(rules: Vec<Rule>) -> Vec<Vec<Rule>> {
    let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), 0);
    for rule in rules {
        let size = rule.encoded_len() + 4;
        if bytes + size > PART_BYTES {
            parts.push(std::mem::take(&mut part));
            bytes = 0;
        }
        bytes += size;
        part.push(rule);
    }
    parts.push(part);
    parts
}

/// Version 0, with no rules, if none have been published.
pub(crate) async fn newest_rules(tenant: &Tenant) -> Result<RuleSet> {
    rules_up_to(tenant, u32::MAX).await
}

pub(crate) async fn find_rules(tenant: &Tenant, version: u32) -> Result<RuleSet> {
    Some(rules_up_to(tenant, version).await?)
        .filter(|set| set.version == version)
        .ok_or(Error::NotFound("version"))
}

async fn rules_up_to(tenant: &Tenant, version: u32) -> Result<RuleSet> {
    let mut transaction = tenant.begin().await?;
    match store::published::rule_versions(&mut transaction, version, 1).await?.pop() {
        Some(row) => orders::read_rules(tenant, &mut transaction, row).await,
        None => Ok(RuleSet::default()),
    }
}

/// Newest first, and without their rules.
pub(crate) async fn list_versions(
    tenant: &Tenant,
    below: Option<u32>,
    most: i64,
) -> Result<Vec<RulesVersion>> {
    let (mut transaction, mut versions) = (tenant.begin().await?, Vec::new());
    let from = below.map_or(u32::MAX, |version| version.saturating_sub(1));
    for row in store::published::rule_versions(&mut transaction, from, most).await? {
        let act = service_log::act_at(tenant, &mut transaction, row.record.saturating_sub(1)).await?;
        let (published_at, published_by) = (Some(Time::from_ms(act.at_ms)), Some(act.by));
        versions.push(RulesVersion {
            version: row.version,
            published_at,
            published_by,
            reason: act.reason,
            rules: None,
        });
    }
    Ok(versions)
}

pub(crate) fn describe(set: &RuleSet) -> RulesVersion {
    let with_sentence = |rule| {
        let mut json = countersign_rules::to_json(rule);
        json.insert("sentence".into(), countersign_rules::sentence(rule).into());
        json
    };
    RulesVersion {
        version: set.version,
        published_at: (set.version > 0).then_some(set.at),
        published_by: (set.version > 0).then(|| set.by.clone()),
        reason: set.reason.clone(),
        rules: Some(set.rules.iter().map(with_sentence).collect()),
    }
}

/// `set` is the newest.
pub(crate) async fn in_force(caller: &Caller, set: &RuleSet) -> Result<RulesInForce> {
    let mut transaction = caller.with(Permission::SeeRules)?.begin().await?;
    let (hosts, unacknowledged, too_old) =
        store::hosts::count_by_rules(&mut transaction, set.version).await?;
    let named = if caller.may(Permission::CheckIntegrity) { NAMED_HOSTS } else { 0 };
    let unacknowledged_hosts = store::hosts::lacking_rules(&mut transaction, set.version, named).await?;
    Ok(RulesInForce {
        version: describe(set),
        hosts,
        unacknowledged,
        too_old,
        unacknowledged_hosts,
        not_stopped: Client::not_stopped(),
    })
}

#[cfg(test)]
mod tests {
    use countersign_record::limits::RULE_PARTS;

    use super::*;

    #[test]
    fn the_largest_set_fits_its_parts_whatever_the_size_of_its_rules() {
        for size in [500, PART_BYTES / 3, PART_BYTES / 2, MAX_RULE_BYTES - 3] {
            let rule = Rule { name: "a".repeat(size), ..Rule::default() };
            let rules = vec![rule.clone(); countersign_rules::MAX_BYTES / rule.encoded_len()];
            let parts = split(rules.clone());
            assert!(parts.len() <= RULE_PARTS, "{size}");
            assert_eq!(parts.concat(), rules);
        }
    }
}
