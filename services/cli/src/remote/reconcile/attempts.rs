//! Fetches from the server the attempts that a log is compared with.

use std::{ops::Range, time::Duration};

use countersign_api::{
    ActionView,
    client::{Client, Method, send},
};
use countersign_reconcile::Attempt;
use countersign_record::Time;

use super::ScopeFlags;
use crate::{
    exit::{Failure, Outcome},
    progress::Progress,
};

/// How far beyond the period ids are still looked for. A log read in the wrong zone is off by less.
const CLOCKS_DIFFER_AT_MOST: Duration = Duration::from_secs(26 * 3600);
const MAX_ATTEMPTS: usize = 2_000_000;
const MAX_ITEM_BYTES: usize = 1 << 20;

/// Those that were sent under a contract or through the broker.
pub async fn fetch(client: &Client, scope: &ScopeFlags, period: &Range<Time>) -> Outcome<Vec<Attempt>> {
    let mut attempts = fetch_kind(client, scope, period, &[("assurance", "enforced")]).await?;
    attempts
        .extend(fetch_kind(client, scope, period, &[("assurance", "observed"), ("name", "broker")]).await?);
    Ok(attempts)
}

/// Only what the user typed goes into the query: not even the file's period does. The list comes
/// newest first, so it is read until it has gone past that period.
async fn fetch_kind(
    client: &Client,
    scope: &ScopeFlags,
    period: &Range<Time>,
    kind: &[(&str, &str)],
) -> Outcome<Vec<Attempt>> {
    let wanted = period.start - CLOCKS_DIFFER_AT_MOST..period.end + CLOCKS_DIFFER_AT_MOST;
    let request = client
        .request(Method::GET, &["actions"])
        .query(&[("format", "ndjson")])
        .query(kind)
        .query(&[("destination", &scope.destination), ("credential", &scope.credential)])
        .query(&[
            ("since", scope.since.and(Some(wanted.start))),
            ("until", scope.until.and(Some(wanted.end))),
        ]);
    let mut response = send(request).await?;
    let broke_off = || Failure::refused("the list of actions broke off; try again");
    let mut attempts = Vec::new();
    let mut unread = Vec::new();
    let mut progress = Progress::start();
    while let Some(chunk) = response.chunk().await.map_err(|_| broke_off())? {
        unread.extend_from_slice(&chunk);
        let whole_lines = unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        for item in serde_json::Deserializer::from_slice(&unread[..whole_lines]).into_iter() {
            let item: ActionView =
                item.map_err(|_| Failure::refused("the server's answer is no list of actions"))?;
            if item.occurred_at < wanted.start {
                return Ok(attempts);
            }
            progress.show(|| format!("Reading actions, back to {}", item.occurred_at));
            if item.occurred_at < wanted.end {
                attempts.extend(Attempt::if_sent(item));
            }
        }
        unread.drain(..whole_lines);
        if unread.len() > MAX_ITEM_BYTES {
            return Err(broke_off());
        }
        if attempts.len() > MAX_ATTEMPTS {
            return Err(Failure::usage(format!(
                "more than {MAX_ATTEMPTS} actions are in question; give --destination, or a shorter period"
            )));
        }
    }
    if unread.is_empty() { Ok(attempts) } else { Err(broke_off()) }
}
