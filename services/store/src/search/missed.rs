//! Reports of hooks that the record lacks.

use countersign_api::ActorView;
use countersign_record::{Id, Time};

use super::{
    ActorFilter, Page, Position, Scope,
    conditions::{Search, Subject, Table},
};
use crate::{Result, Transaction, values::from_row};

const ROWS: &Table = &Table {
    rows: "SELECT *, '00000000-0000-0000-0000-000000000000'::uuid AS session, sequence AS first_sequence, occurred_ms AS slot
           FROM missed_reports",
    slot_ms: 1,
    has_action_kinds: false,
};

pub struct MissedReports {
    pub count: u32,
    pub occurred_at: Time,
    /// Its program is the client, and it has no session.
    pub actor: ActorView,
}

from_row!(MissedReports { count, occurred_at = "occurred_ms"; |row| actor: ActorView::from_row(row)? });

/// Those of one account that may have been missed within a period, newest first.
pub async fn missed_reports(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    actor: &ActorView,
    (since, until): (Time, Option<Time>),
    page: Page,
) -> Result<Vec<(Position, MissedReports)>> {
    let (host, account) = (Some(actor.host_id.to_string()), Some(actor.local_account.clone()));
    let filter = ActorFilter { since: Some(since), host, account, ..ActorFilter::default() };
    let search = Search::new(transaction, scope, ROWS, &filter).and(
        Subject::Usual,
        "r.since_ms <= ?",
        until.map(Time::ms),
    );
    search.fetch(transaction, page, crate::values::FromRow::from_row).await
}

/// `chain` is its number.
pub async fn missed_in_record(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    chain: i64,
    sequence: i64,
) -> Result<Option<MissedReports>> {
    let search = Search::new(transaction, scope, ROWS, &ActorFilter::default())
        .and(Subject::Key, "r.chain = ?", Some(chain))
        .and(Subject::Key, "r.sequence = ?", Some(sequence));
    Ok(search
        .fetch(transaction, Page::FIRST, crate::values::FromRow::from_row)
        .await?
        .pop()
        .map(|(_, missed)| missed))
}

/// How many in all, and when the last was missed.
pub async fn missed_on_host(transaction: &mut Transaction, host: Id) -> Result<Option<(i64, Time)>> {
    let sql = "SELECT sum(count)::bigint, max(occurred_ms) FROM missed_reports
               WHERE tenant = $1 AND actor IN (SELECT id FROM actors WHERE tenant = $1 AND host = $2) HAVING count(*) > 0";
    transaction.optional(sql, &[&host]).await
}
