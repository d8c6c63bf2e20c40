//! An alert as people and webhooks see it. All that it says of an action is read from that action, each time.

use countersign_api::{ActorView, Alert, BuiltIn, InventoryAgent};
use countersign_record::{Id, Time, Word, sentence};
use countersign_store::{
    self as store, Transaction,
    alerts::{AlertFilter, AlertRow},
    search::Scope,
};

use crate::{error::Result, log, orders, service_log, tenant::Tenant};

/// A webhook needs no viewer, since whoever subscribed it could see all events.
pub(crate) async fn find_for_webhook(tenant: &Tenant, id: Id) -> Result<Option<Alert>> {
    Ok(select(tenant, &AlertFilter { id: Some(id), ..AlertFilter::default() }, None, 1).await?.pop())
}

pub(super) async fn select(
    tenant: &Tenant,
    filter: &AlertFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<Alert>> {
    log::check_deletions_are_replayed(tenant)?;
    let (mut transaction, mut alerts) = (tenant.begin().await?, Vec::new());
    for row in store::alerts::list(&mut transaction, filter, below, most).await? {
        alerts.push(view(tenant, &mut transaction, row).await?);
    }
    Ok(alerts)
}

async fn view(tenant: &Tenant, transaction: &mut Transaction, row: AlertRow) -> Result<Alert> {
    let built_in = BuiltIn::ALL.into_iter().find(|kind| row.rules_version.is_none() && kind.name == row.rule);
    let why = match row.rules_version {
        Some(version) => why(tenant, transaction, version, &row.rule).await?,
        None => built_in.map(|kind| kind.meaning.into()),
    };
    let closing = service_log::intact_act_at(tenant, transaction, row.closing).await?;
    let mut alert = Alert {
        id: row.id,
        built_in: row.rules_version.is_none(),
        rule: row.rule,
        severity: row.severity,
        state: if row.closing.is_some() { "closed" } else { "open" }.into(),
        count: row.count,
        raised_at: row.raised_at,
        sentence: "The record of its first match is missing.".into(),
        why,
        url: format!("{}/alerts/{}", tenant.shared.config.api.public_url(), row.id),
        rules_version: row.rules_version,
        broken_rule: row.broken_rule,
        actor: None,
        first_action: None,
        history_id: row.record,
        resolution: row.resolution,
        closed_at: row.closed_at,
        closed_by: closing.as_ref().map(|act| act.by.clone()),
        reason: closing.and_then(|act| act.reason),
    };
    let scope = Scope { keys: tenant.row_keys(), only: None };
    match row.first.zip(row.chain) {
        None if row.record.is_some() => alert.sentence = alert.why.take().unwrap_or_default(),
        None => {}
        Some((first, chain)) if built_in == Some(BuiltIn::REPORTS_MISSED) => {
            if let Some(missed) =
                store::search::missed_in_record(transaction, scope, chain, first.sequence).await?
            {
                alert.sentence = sentence::missed_reports(missed.count, &missed.actor.in_a_sentence());
                alert.actor = Some(missed.actor);
            }
        }
        Some((first, chain))
            if [BuiltIn::AGENT_UNRECORDED, BuiltIn::NEW_MCP_SERVER].map(Some).contains(&built_in) =>
        {
            if let Some(agent) = store::search::agent_in_record(transaction, chain, first.sequence).await? {
                describe_agent(&mut alert, agent);
            }
        }
        Some((first, _)) => {
            if let Some((_, action)) = store::search::find_action(transaction, scope, first).await? {
                (alert.sentence, alert.actor) = (action.sentence.clone(), Some(action.actor.clone()));
                alert.first_action = Some(action);
            }
        }
    }
    Ok(alert)
}

fn describe_agent(alert: &mut Alert, InventoryAgent { place, cause, servers, .. }: InventoryAgent) {
    let actor = ActorView {
        host: place.host,
        host_id: place.host_id,
        local_account: place.account,
        person: place.person,
        process_session: Id::default(),
        program: place.client,
        context: Default::default(),
    };
    let names = servers.iter().map(|server| {
        format!("{} ({})", server.name, server.destination.as_ref().unwrap_or(&server.transport))
    });
    alert.sentence = match alert.rule == BuiltIn::AGENT_UNRECORDED.name {
        true => sentence::found_agent(cause.as_deref().and_then(Word::from_word), &actor.in_a_sentence()),
        false => format!(
            "The agent {} has a new MCP server: {}.",
            actor.in_a_sentence(),
            Vec::from_iter(names).join(", ")
        ),
    };
    alert.actor = Some(actor);
}

async fn why(
    tenant: &Tenant,
    transaction: &mut Transaction,
    version: u32,
    name: &str,
) -> Result<Option<String>> {
    let Some(row) = store::published::rule_versions(transaction, version, 1).await?.pop() else {
        return Ok(None);
    };
    let set = orders::known_rules(tenant, transaction, row).await?;
    Ok(set.and_then(|set| set.rules.iter().find(|rule| rule.name == name)?.why.clone()))
}
