//! Which alerts one attempt belongs to. The server judges it again, and does not take the gateway's word.

use std::{collections::HashMap, sync::Arc, time::Duration};

use countersign_api::BuiltIn;
use countersign_record::schema::{Assurance, Category, Consequence, Decision, Rule};
use countersign_rules::Subject;
use countersign_store::{
    alerts::{Cause, Match},
    search::{ArrivedAttempt, ArrivedKind},
};

use crate::orders::RuleSet;

/// Longer than a restart or an upgrade of a gateway takes.
pub(super) const TOLERATED_DELAY_SECONDS: u32 = 600;
/// A call that was judged just before a new version came may be recorded this much later.
const UNDER_WAY: Duration = Duration::from_secs(60);

pub(super) type Versions = HashMap<u32, Arc<RuleSet>>;

pub(super) fn has_consequence(rule: &Rule) -> bool {
    !rule.quiet || rule.then() > Consequence::Alert
}

pub(super) fn matches(
    attempt: &ArrivedAttempt,
    kind: &ArrivedKind,
    in_force: u32,
    versions: &Versions,
) -> Vec<Match> {
    let mode = attempt.permission_mode.map(Into::into);
    let subject = Subject::new(&kind.action, attempt.client.as_deref(), mode, &attempt.host_labels);
    let rules = |version| versions.get(&version).into_iter().flat_map(|set| &set.rules);
    // Only the gateway saw the steps that the record had no room for.
    let is_whole = kind.action.steps_dropped == 0;
    let is_named = |rule: &Rule| kind.rules.contains(&rule.name);
    let matched =
        rules(in_force).filter(|rule| !rule.quiet && (subject.matches(rule) || !is_whole && is_named(rule)));
    let mut causes = Vec::from_iter(matched.map(|rule| {
        let (name, severity) = (rule.name.clone(), rule.severity());
        (
            Cause { rule: name, rules_version: Some(in_force), broken_rule: None, severity },
            Some(attempt.scope),
        )
    }));

    let margin = if attempt.rules_version.is_some() { UNDER_WAY } else { Duration::ZERO };
    let is_settled = attempt.occurred_at >= attempt.held_at + margin;
    let acknowledged = attempt.rules_version.max(attempt.rules_held.filter(|_| is_settled));
    let is_certain = |rule: &Rule| {
        let names_labels = rule.when.iter().chain(&rule.unless).any(|filters| !filters.host_label.is_empty());
        is_named(rule)
            || (is_whole || rule.unless.is_none()) && (!names_labels || is_settled && attempt.holds_labels)
    };
    let broken = rules(acknowledged.unwrap_or(0))
        .filter(|rule| forbids(rule, attempt) && subject.matches(rule) && is_certain(rule))
        .max_by_key(|rule| rule.then);
    if let Some(rule) = broken.filter(|_| was_let_through(attempt, kind)) {
        let cause = Cause { broken_rule: Some(rule.name.clone()), ..BuiltIn::RAN_AGAINST_RULE.into() };
        causes.push((cause, Some(attempt.scope)));
    }
    if attempt.delayed_seconds > Some(TOLERATED_DELAY_SECONDS) {
        causes.push((BuiltIn::GATEWAY_STOPPED.into(), None));
    }
    let ArrivedAttempt { host, chain, first_sequence, sequence, call, .. } = *attempt;
    let account = || attempt.account.clone();
    let to_match = |(cause, scope)| Match {
        cause,
        host,
        account: account(),
        scope,
        chain,
        first_sequence,
        sequence,
        call: Some(call),
    };
    causes.into_iter().map(to_match).collect()
}

fn forbids(rule: &Rule, attempt: &ArrivedAttempt) -> bool {
    let decision = Decision::try_from(i32::from(attempt.decision)).unwrap_or_default();
    match rule.then() {
        Consequence::Deny => true,
        Consequence::SecondPerson => decision != Decision::Approved,
        Consequence::Ask => !matches!(decision, Decision::Approved | Decision::LeftToClient),
        Consequence::Alert | Consequence::Unspecified => false,
    }
}

/// A call that the gateway itself refuses has a finish and no start. A hook may report an end alone.
fn was_let_through(attempt: &ArrivedAttempt, kind: &ArrivedKind) -> bool {
    let category = Category::try_from(i32::from(attempt.category)).unwrap_or_default();
    let has_start = attempt.first_sequence < attempt.sequence
        || matches!(category, Category::Unspecified | Category::Interrupted);
    category != Category::AuthorizationDenied && (has_start || kind.action.assurance() == Assurance::Reported)
}
