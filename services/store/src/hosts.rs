//! Owns `hosts`.

use countersign_api::{FindingKind, Host, LaggingHost};
use countersign_record::{
    Id, Time,
    schema::{HostEnrolled, HostLabelled, HostNamed, HostRetired},
};

use crate::{Result, Transaction, findings::WITH_ACKNOWLEDGEMENTS, id, values::from_row};

from_row!(Host { id, name, owner, labels, rules_version = "rules_held", lacks_contracts, state, ephemeral, enrollment, enrolled_at = "enrolled_ms", last_contact_at = "contact_ms",
    last_sequence, chains, open_findings, acknowledged_findings, revoked_at = "revoked_ms"; |_row| inventory: None });

/// Which hosts a list takes, if there are too many.
#[derive(Clone, Copy)]
pub enum Choice {
    From(Id),
    /// The oldest finished CI jobs are the first to be left out.
    MostRelevant,
}

/// By id. A host that was last heard before `silent_before` is silent.
pub async fn list(
    transaction: &mut Transaction,
    choice: Choice,
    most: i64,
    silent_before: Time,
) -> Result<Vec<Host>> {
    let (first, order) = match choice {
        Choice::From(first) => (first, "id"),
        Choice::MostRelevant => (Id::default(), "ending IS NOT NULL, enrolled_ms DESC"),
    };
    transaction.all(&format!("SELECT h.*, c.*, f.*,
               h.blocks_held < (SELECT coalesce(max(record), 0) FROM published_contracts WHERE tenant = $1) AS lacks_contracts,
                CASE WHEN h.revoked_ms IS NOT NULL THEN coalesce(h.ending, 'revoked') WHEN c.stopped THEN 'stopped'
                     WHEN c.contact_ms < $4 AND NOT h.ephemeral THEN 'silent' ELSE 'active' END AS state
         FROM (SELECT * FROM hosts WHERE tenant = $1 AND id >= $2 ORDER BY {order} LIMIT $3) h, LATERAL (
             SELECT coalesce(max(contact_ms), 0) AS contact_ms, coalesce(max(sequence), 0) AS last_sequence, count(*) AS chains,
                    (array_agg(stopped ORDER BY contact_ms DESC))[1] AS stopped
             FROM chains WHERE tenant = $1 AND host = h.id
         ) c, LATERAL (
            SELECT count(*) - count(a.id) AS open_findings, count(a.id) AS acknowledged_findings
            FROM {WITH_ACKNOWLEDGEMENTS} WHERE f.tenant = $1 AND f.host = h.id AND f.resolved_ms IS NULL
        ) f ORDER BY h.id"), &[&first, &most, &silent_before]).await
}

pub struct HostKey {
    pub id: Id,
    pub signing_key: Vec<u8>,
    pub is_revoked: bool,
}

from_row!(HostKey { id, signing_key, is_revoked });

const KEYS: &str =
    "SELECT id, signing_key, revoked_ms IS NOT NULL AS is_revoked FROM hosts WHERE tenant = $1";

pub async fn key(transaction: &mut Transaction, host: Id) -> Result<Option<HostKey>> {
    transaction.optional(&format!("{KEYS} AND id = $2"), &[&host]).await
}

/// It leaves out the CI jobs that are old enough to expire.
pub async fn revoked(transaction: &mut Transaction) -> Result<Vec<HostKey>> {
    let cutoff = "(SELECT coalesce(max(before_ms), 0) FROM expiries WHERE tenant = $1 AND NOT routine)";
    transaction
        .all(&format!("{KEYS} AND revoked_ms IS NOT NULL AND NOT (ephemeral AND revoked_ms < {cutoff})"), &[])
        .await
}

pub async fn owned_by(transaction: &mut Transaction, person: &str) -> Result<Vec<HostKey>> {
    transaction.all(&format!("{KEYS} AND owner = $2"), &[&person]).await
}

pub async fn names(transaction: &mut Transaction, ids: &[Id]) -> Result<Vec<(Id, String)>> {
    transaction.all("SELECT id, name FROM hosts WHERE tenant = $1 AND id = ANY($2)", &[&ids]).await
}

/// Up to two with that id or name, each with whether it is revoked. Those that are not come first.
pub async fn called(transaction: &mut Transaction, name: &str) -> Result<Vec<(Id, bool)>> {
    transaction
        .all(
            "SELECT id, revoked_ms IS NOT NULL AS revoked FROM hosts
         WHERE tenant = $1 AND (id = $2 OR $2 IS NULL AND lower(name) = lower($3)) ORDER BY revoked LIMIT 2",
            &[&name.parse::<Id>().ok(), &name],
        )
        .await
}

/// Of a host that is not revoked: its name, its owner, and whose that account is now.
pub async fn people_on(
    transaction: &mut Transaction,
    host: Id,
    account: &str,
) -> Result<Option<(String, Option<String>, Option<String>)>> {
    transaction.optional("SELECT name, owner, (SELECT person FROM accounts WHERE tenant = $1 AND host = $2 AND account = $3 AND until_ms > $4 LIMIT 1)
         FROM hosts WHERE tenant = $1 AND id = $2 AND revoked_ms IS NULL", &[&host, &account, &Time::MAX]).await
}

/// Those that disappeared before that time and have no finding for it yet, each with its last contact and record.
pub async fn newly_silent(transaction: &mut Transaction, before: Time) -> Result<Vec<(Id, Time, u64)>> {
    transaction.all("SELECT host, contact_ms, sequence FROM (
             SELECT DISTINCT ON (c.host) c.* FROM chains c JOIN hosts h ON h.tenant = $1 AND h.id = c.host
             WHERE c.tenant = $1 AND h.revoked_ms IS NULL AND NOT h.ephemeral ORDER BY c.host, c.contact_ms DESC
         ) newest
         WHERE NOT stopped AND contact_ms < $2 AND NOT EXISTS (
             SELECT FROM findings f WHERE f.tenant = $1 AND f.host = newest.host AND f.kind = $3 AND f.resolved_ms IS NULL)", &[&before, &FindingKind::SilentHost]).await
}

/// CI jobs that were last heard before that time, each with whether it had said that it was stopping.
pub async fn vanished_jobs(
    transaction: &mut Transaction,
    before: Time,
    most: i64,
) -> Result<Vec<(Id, bool)>> {
    transaction
        .all(
            "SELECT h.id, bool_and(c.stopped) FROM hosts h JOIN chains c ON c.tenant = $1 AND c.host = h.id
         WHERE h.tenant = $1 AND h.ephemeral AND h.revoked_ms IS NULL
         GROUP BY h.id HAVING max(c.contact_ms) < $2 LIMIT $3",
            &[&before, &most],
        )
        .await
}

/// For CI jobs whose records and declarations have expired.
pub async fn delete_jobs(transaction: &mut Transaction, hosts: &[Id]) -> Result<()> {
    crate::chains::delete_those_of(transaction, hosts).await?;
    crate::accounts::delete_those_of(transaction, hosts).await?;
    transaction.change("DELETE FROM hosts WHERE tenant = $1 AND id = ANY($2)", &[&hosts]).await
}

/// `rules` is absent for a gateway that cannot enforce any. `at` is by the host's clock.
pub async fn note_blocks_held(
    transaction: &mut Transaction,
    host: Id,
    sequence: u64,
    rules: Option<u32>,
    at: Time,
) -> Result<()> {
    let sql = "UPDATE hosts SET blocks_held = greatest(blocks_held, $3), rules_held = $4, held_ms = $5
        WHERE tenant = $1 AND id = $2 AND (blocks_held < $3 OR rules_held IS DISTINCT FROM $4)";
    transaction.change(sql, &[&host, &sequence, &rules, &at]).await
}

pub(crate) async fn add(
    transaction: &mut Transaction,
    enrolled: &HostEnrolled,
    labels: &[String],
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO @hosts (tenant, enrolled_ms, id, signing_key, enrollment, labels) VALUES ($1, $2, $3, $4, $5, $6)";
    transaction
        .change(sql, &[&at, &id(&enrolled.host)?, &enrolled.signing_key, &id(&enrolled.enrollment)?, &labels])
        .await
}

pub(crate) async fn name(transaction: &mut Transaction, named: &HostNamed) -> Result<()> {
    let sql = "UPDATE @hosts SET name = $3, owner = $4, ephemeral = $5, account_pattern = $6 WHERE tenant = $1 AND id = $2";
    transaction
        .change(
            sql,
            &[&id(&named.host)?, &named.name, &named.owner, &named.ephemeral, &named.account_pattern],
        )
        .await
}

/// Each account that has shown up on a host with a pattern and has never been mapped: the host, its name and the pattern.
pub async fn unmapped_accounts(
    transaction: &mut Transaction,
    most: i64,
) -> Result<Vec<(Id, String, String)>> {
    // The systems' own accounts are nobody's.
    let sql = r"SELECT h.id, a.account, h.account_pattern FROM hosts h, LATERAL (
            SELECT account FROM actors WHERE tenant = $1 AND host = h.id
            UNION SELECT account FROM inventory, (
                SELECT chain AS newest, sequence AS first FROM inventory WHERE tenant = $1 AND host = h.id AND client IS NULL
                ORDER BY chain DESC, sequence DESC LIMIT 1
            ) b WHERE tenant = $1 AND chain = b.newest AND sequence > b.first
        ) a
        WHERE h.tenant = $1 AND h.account_pattern IS NOT NULL AND h.revoked_ms IS NULL AND NOT h.ephemeral AND a.account <> ALL(h.accounts_mapped)
            AND cardinality(h.accounts_mapped) < 256 AND a.account !~ '^(root$|_|\d*$)'
            AND NOT EXISTS (SELECT FROM accounts WHERE tenant = $1 AND host = h.id AND account = a.account)
        LIMIT $2";
    transaction.all(sql, &[&most]).await
}

pub(crate) async fn note_mapped_by_pattern(
    transaction: &mut Transaction,
    host: Id,
    account: &str,
) -> Result<()> {
    let sql =
        "UPDATE @hosts SET accounts_mapped = array_append(accounts_mapped, $3) WHERE tenant = $1 AND id = $2";
    transaction.change(sql, &[&host, &account]).await
}

/// `sequence` is the service record that removes the person.
pub(crate) async fn forget_person(transaction: &mut Transaction, person: &str, sequence: u64) -> Result<()> {
    let sql = "UPDATE @hosts h SET owner = nullif(owner, $2), account_pattern = nullif(account_pattern, $2), changed_sequence = $3
        WHERE tenant = $1 AND (owner = $2 OR EXISTS (SELECT FROM @accounts WHERE tenant = $1 AND host = h.id AND person = $2))";
    transaction.change(sql, &[&person, &sequence]).await
}

pub(crate) async fn revoke(transaction: &mut Transaction, host: Id, at: Time) -> Result<()> {
    let sql = "UPDATE @hosts SET revoked_ms = coalesce(revoked_ms, $3) WHERE tenant = $1 AND id = $2";
    transaction.change(sql, &[&host, &at]).await
}

pub(crate) async fn retire(transaction: &mut Transaction, retired: &HostRetired) -> Result<()> {
    let ending = if retired.abandoned { "abandoned" } else { "retired" };
    transaction
        .change(
            "UPDATE @hosts SET ending = $3 WHERE tenant = $1 AND id = $2",
            &[&id(&retired.host)?, &ending],
        )
        .await
}

/// What a host's list of blocks and rules depends on.
#[derive(PartialEq)]
pub struct Traits {
    pub id: Id,
    pub changed_sequence: u64,
    pub labels: Vec<String>,
    /// Those that are someone's now, and in the same order whose they are.
    pub accounts: Vec<String>,
    pub people: Vec<String>,
}

from_row!(Traits { id, changed_sequence, labels, accounts, people });

/// Of the hosts that may still write, and are CI jobs or were changed from the service record `first` on.
pub async fn traits_from(transaction: &mut Transaction, first: u64) -> Result<Vec<Traits>> {
    let sql = "SELECT h.id, h.changed_sequence, h.labels, a.* FROM hosts h, LATERAL (
                   SELECT coalesce(array_agg(account ORDER BY account), '{}') AS accounts,
                          coalesce(array_agg(person ORDER BY account), '{}') AS people
                   FROM accounts WHERE tenant = $1 AND host = h.id AND until_ms > $3) a
               WHERE h.tenant = $1 AND (h.changed_sequence >= $2 OR h.ephemeral) AND h.revoked_ms IS NULL";
    transaction.all(sql, &[&first, &Time::MAX]).await
}

/// How many may still write, how many of those have acknowledged an earlier version of the rules, and how many are
/// not known to enforce any.
pub async fn count_by_rules(transaction: &mut Transaction, version: u32) -> Result<(i64, i64, i64)> {
    let sql =
        "SELECT count(*), count(*) FILTER (WHERE rules_held < $2), count(*) FILTER (WHERE rules_held IS NULL)
               FROM hosts WHERE tenant = $1 AND revoked_ms IS NULL";
    transaction.one(sql, &[&version]).await
}

/// By name.
pub async fn lacking_rules(
    transaction: &mut Transaction,
    version: u32,
    most: i64,
) -> Result<Vec<LaggingHost>> {
    let sql = "SELECT id, name, (SELECT coalesce(max(contact_ms), 0) FROM chains WHERE tenant = $1 AND host = h.id),
                      rules_held IS NULL AS too_old
               FROM hosts h WHERE tenant = $1 AND revoked_ms IS NULL AND coalesce(rules_held < $2, true) ORDER BY name, id LIMIT $3";
    transaction.all(sql, &[&version, &most]).await
}

pub(crate) async fn label(transaction: &mut Transaction, labelled: &HostLabelled) -> Result<()> {
    let sql = "UPDATE @hosts SET labels = $3 WHERE tenant = $1 AND id = $2";
    transaction.change(sql, &[&id(&labelled.host)?, &labelled.labels]).await
}

pub(crate) async fn note_changed(transaction: &mut Transaction, host: Id, sequence: u64) -> Result<()> {
    transaction
        .change("UPDATE @hosts SET changed_sequence = $3 WHERE tenant = $1 AND id = $2", &[&host, &sequence])
        .await
}
