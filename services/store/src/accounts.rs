//! Owns `accounts`: whose a local account was, and when. A login is handed on, and what it did before stays the earlier person's.

use countersign_api::AccountMapping;
use countersign_record::{
    Id, Time,
    schema::{Event, event::Kind},
};

use crate::{Result, Transaction, values::from_row};

/// A row of `accounts`. Its times are by its host's clock.
#[derive(Clone)]
pub struct Span {
    pub host: Id,
    pub account: String,
    pub person: String,
    pub since: Time,
    /// Absent while it is still theirs.
    pub until: Option<Time>,
}

impl Span {
    /// For an event of its host.
    pub fn covers(&self, event: &Event) -> bool {
        let began = began(event);
        account_of(event) == Some(&self.account)
            && self.since <= began
            && self.until.is_none_or(|until| began < until)
    }
}

/// A finish goes with its start.
pub fn began(event: &Event) -> Time {
    let started = match &event.kind {
        Some(Kind::ActionFinished(it)) => it.started_at_ms,
        _ => None,
    };
    Time::from_ms(started.unwrap_or(event.occurred_at_ms))
}

/// The account whose record it is. Its approver may be someone else.
fn account_of(event: &Event) -> Option<&String> {
    Some(match event.kind.as_ref()? {
        Kind::SessionStarted(it) | Kind::SessionEnded(it) => &it.local_account,
        Kind::ActionStarted(it) => &it.actor.as_ref()?.local_account,
        Kind::ActionFinished(it) => &it.actor.as_ref()?.local_account,
        Kind::Authorization(it) => match &it.actor {
            Some(actor) => &actor.local_account,
            None => &it.program.as_ref()?.local_account,
        },
        Kind::Lifecycle(it) => it.local_account.as_ref()?,
    })
}

from_row!(Span {
    host, account, person, since = "since_ms";
    |row| until: Some(row.read::<i64>("until_ms")?).filter(|ms| *ms < i64::MAX).map(Time::from_ms)
});
from_row!(AccountMapping { ; |row| id: row.read(0)?, person: row.read(1)?, since: row.read(2)? });

/// Oldest first.
pub async fn spans_on(transaction: &mut Transaction, hosts: &[Id]) -> Result<Vec<Span>> {
    transaction
        .all("SELECT * FROM accounts WHERE tenant = $1 AND host = ANY($2) ORDER BY since_ms", &[&hosts])
        .await
}

/// Those of a host that are mapped or have run an agent, by name.
pub async fn list(
    transaction: &mut Transaction,
    host: Id,
    after: &str,
    most: i64,
) -> Result<Vec<AccountMapping>> {
    transaction
        .all(
            "SELECT account, max(person), nullif(max(since_ms), 0) FROM (
             SELECT account, person, since_ms FROM accounts WHERE tenant = $1 AND host = $2 AND until_ms > $5
             UNION ALL SELECT account, NULL, NULL FROM actors WHERE tenant = $1 AND host = $2
         ) known WHERE account > $3 GROUP BY account ORDER BY account LIMIT $4",
            &[&host, &after, &most, &Time::MAX],
        )
        .await
}

/// All that are or were the person's, each with its host's name.
pub async fn spans_of(transaction: &mut Transaction, person: &str) -> Result<Vec<NamedSpan>> {
    let sql = "SELECT a.*, h.name FROM accounts a JOIN hosts h ON h.tenant = $1 AND h.id = a.host
        WHERE a.tenant = $1 AND a.person = $2 ORDER BY h.name, a.account, a.since_ms";
    transaction.all(sql, &[&person]).await
}

pub struct NamedSpan {
    pub host_name: String,
    pub span: Span,
}

from_row!(NamedSpan { host_name = "name"; |row| span: Span::from_row(row)? });

/// How many are or were the person's.
pub async fn count_of(transaction: &mut Transaction, person: &str) -> Result<u64> {
    transaction
        .one(
            "SELECT count(DISTINCT (host, account)) FROM accounts WHERE tenant = $1 AND person = $2",
            &[&person],
        )
        .await
}

/// From `since` on, the account is that person's, or nobody's.
pub(crate) async fn map(
    transaction: &mut Transaction,
    host: Id,
    account: &str,
    person: Option<&str>,
    since: Time,
) -> Result<()> {
    transaction.change("WITH later AS (DELETE FROM @accounts WHERE tenant = $1 AND host = $2 AND account = $3 AND since_ms >= $4)
                 UPDATE @accounts SET until_ms = $4
                 WHERE tenant = $1 AND host = $2 AND account = $3 AND since_ms < $4 AND until_ms > $4", &[&host, &account, &since]).await?;
    let Some(person) = person else { return Ok(()) };
    transaction
        .change(
            "INSERT INTO @accounts (tenant, host, account, since_ms, person) VALUES ($1, $2, $3, $4, $5)",
            &[&host, &account, &since, &person],
        )
        .await
}

pub(crate) async fn forget_person(transaction: &mut Transaction, person: &str) -> Result<()> {
    transaction.change("DELETE FROM @accounts WHERE tenant = $1 AND person = $2", &[&person]).await
}

pub(crate) async fn delete_those_of(transaction: &mut Transaction, hosts: &[Id]) -> Result<()> {
    transaction.change("DELETE FROM accounts WHERE tenant = $1 AND host = ANY($2)", &[&hosts]).await
}
