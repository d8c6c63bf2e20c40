//! Tries rules on the past, with the evaluator that gateways use.

use std::time::Duration;

use countersign_api::RuleMatches;
use countersign_record::schema::Rule;
use countersign_rules::Subject;
use countersign_store as store;

use crate::{
    access::{self, Caller, Permission},
    error::Result,
};

const PERIOD: Duration = Duration::from_secs(30 * 86_400);

/// A host counts with the labels that it has now.
pub(crate) async fn count_matches(caller: &Caller, rules: &[Rule]) -> Result<RuleMatches> {
    caller.with(Permission::SeeAllEvents)?;
    let viewer = caller.viewer()?;
    let _place = access::long_read(viewer.tenant())?;
    let (since, mut attempts, mut counts) = (viewer.tenant().now() - PERIOD, 0, vec![0; rules.len()]);
    store::search::each_group(&mut viewer.tenant().begin().await?, since, |group| {
        let subject =
            Subject::new(&group.action, group.client.as_deref(), group.permission_mode, &group.host_labels);
        attempts += group.attempts;
        for (_, count) in rules.iter().zip(&mut counts).filter(|(rule, _)| subject.matches(rule)) {
            *count += group.attempts;
        }
    })
    .await?;
    Ok(RuleMatches {
        since,
        attempts,
        matches: rules.iter().map(|rule| rule.name.clone()).zip(counts).collect(),
    })
}
