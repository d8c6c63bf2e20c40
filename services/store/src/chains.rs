//! Owns `chains`: how far the service's chain and each of the hosts' have got.

use countersign_proof::{
    chain::Tip,
    head::{Fork, Head, Leaf},
};
use countersign_record::{
    Id, Time,
    schema::{ChainEnds, ForkDeclared},
};
use sqlx::postgres::PgRow;

use crate::{
    Error, Result, Transaction, id,
    leaves::sql,
    values::{Columns, column, from_row},
};

/// A chain's number is that of the record which declares it, with this added if the job chain has that record.
pub const JOB_NUMBERS: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct Chain {
    pub id: Id,
    pub number: i64,
    pub host: Id,
    pub fork: Option<Fork>,
    pub tip: Tip,
    /// How far expiry has got, and the last record that it or an erasure took.
    pub expired_sequence: u64,
    pub deleted_sequence: u64,
    /// When it last had no backlog, as far as erasures need to know.
    pub caught_up: Time,
}

from_row!(Chain {
    id, number, host, expired_sequence, deleted_sequence, caught_up = "caught_up_ms";
    |row| fork: fork(row)?, tip: Tip { sequence: row.read("sequence")?, link: row.read("link")? }
});

fn fork(row: &PgRow) -> sqlx::Result<Option<Fork>> {
    let Some(parent) = row.read("parent")? else { return Ok(None) };
    Ok(Some(Fork {
        parent,
        common: Tip { sequence: row.read("common_sequence")?, link: row.read("common_link")? },
    }))
}

impl Chain {
    /// Where it stood after one of its leaves, or before them all.
    pub fn tip_after(&self, tenant: Id, leaf: Option<&[u8]>) -> Result<Tip> {
        Ok(match leaf {
            Some(leaf) => Leaf::parse(leaf).map_err(|_| Error::Damaged("log"))?.head.claimed().tip,
            None => self.fork.map_or_else(|| Tip::genesis(tenant, self.host), |fork| fork.common),
        })
    }
}

pub async fn of_host(transaction: &mut Transaction, host: Id) -> Result<Vec<Chain>> {
    transaction.all("SELECT * FROM chains WHERE tenant = $1 AND host = $2", &[&host]).await
}

pub async fn service(transaction: &mut Transaction) -> Result<Chain> {
    of_host(transaction, Id::SERVICE).await?.pop().ok_or(Error::Damaged("service chain"))
}

pub async fn host_of(transaction: &mut Transaction, chain: Id) -> Result<Option<Id>> {
    transaction.optional("SELECT host FROM @chains WHERE tenant = $1 AND id = $2", &[&chain]).await
}

/// Each of these chains with its host and that host's name.
pub async fn writers(
    transaction: &mut Transaction,
    chains: &[Id],
) -> Result<Vec<(Id, Id, String, Vec<String>)>> {
    transaction
        .all(
            "SELECT c.id, c.host, h.name, h.labels FROM chains c JOIN hosts h ON h.tenant = $1 AND h.id = c.host
         WHERE c.tenant = $1 AND c.id = ANY($2)",
            &[&chains],
        )
        .await
}

/// A chain, and whether its host has a row.
pub struct Filed {
    pub chain: Chain,
    pub has_host: bool,
}

from_row!(Filed { has_host = "listed"; |row| chain: Chain::from_row(row)? });

pub async fn all(transaction: &mut Transaction) -> Result<Vec<Filed>> {
    transaction.all("SELECT c.*, h.id IS NOT NULL AS listed FROM chains c LEFT JOIN hosts h ON h.tenant = $1 AND h.id = c.host
         WHERE c.tenant = $1", &[]).await
}

/// The chains of these hosts, or of all, that have records of their own, each with its last.
pub async fn ends(transaction: &mut Transaction, hosts: Option<Vec<Id>>) -> Result<Vec<(Id, u64)>> {
    transaction.all("SELECT id, sequence FROM chains WHERE tenant = $1 AND number > 0 AND sequence > coalesce(common_sequence, 0)
           AND ($2::uuid[] IS NULL OR host = ANY($2))", &[&hosts]).await
}

/// A chain that has got further than its leaves.
pub struct CutTail {
    pub host: Id,
    pub chain: Id,
    pub last_sequence: u64,
    pub last_leaf_at: Time,
    pub last_contact_at: Time,
}

from_row!(CutTail { host, chain = "id", last_sequence, last_leaf_at = "time_ms", last_contact_at = "contact_ms" });

pub async fn cut_tails(transaction: &mut Transaction) -> Result<Vec<CutTail>> {
    let sql = format!(
        "SELECT c.host, c.id, l.last_sequence, l.time_ms, c.contact_ms FROM chains c, LATERAL {} l
         WHERE c.tenant = $1 AND c.sequence > l.last_sequence",
        sql::leaf_at(&sql::newest("c.id"))
    );
    transaction.all(&sql, &[]).await
}

/// All that decides whether a chain may take a batch.
pub struct Admission {
    pub chain: Chain,
    pub is_revoked: bool,
    pub is_suspended: bool,
    /// How many erasures are in force.
    pub erasures: i64,
}

from_row!(Admission { is_revoked, is_suspended = "suspended", erasures; |row| chain: Chain::from_row(row)? });

pub async fn admissions(transaction: &mut Transaction, chains: &[Id], now: Time) -> Result<Vec<Admission>> {
    transaction.all("SELECT c.*, h.is_revoked, (SELECT suspended FROM tenants WHERE number = $1),
                (SELECT count(*) FROM erasures WHERE tenant = $1 AND cancelled_ms IS NULL AND effective_ms <= $3) AS erasures
         FROM unnest($2) AS asked (id),
         LATERAL (SELECT * FROM chains WHERE tenant = $1 AND id = asked.id OFFSET 0) c,
         LATERAL (SELECT revoked_ms IS NOT NULL AS is_revoked FROM hosts WHERE tenant = $1 AND id = c.host OFFSET 0) h", &[&chains, &now]).await
}

/// Moves each chain to the newest of its heads. With each head comes whether its gateway has stopped.
pub async fn advance(transaction: &mut Transaction, heads: &[(Head, bool)], now: Time) -> Result<()> {
    if heads.is_empty() {
        return Ok(());
    }
    let sql = "UPDATE chains SET sequence = new.sequence, link = new.link, stopped = new.stopped, contact_ms = $2
               FROM (SELECT DISTINCT ON (id) * FROM unnest($3, $4, $5, $6) AS new (id, sequence, link, stopped)
                     ORDER BY id, sequence DESC LIMIT cardinality($3)) AS new
               WHERE chains.tenant = $1 AND chains.id = new.id";
    let chains = column(heads, |(head, _)| head.chain);
    let sequences = column(heads, |(head, _)| head.tip.sequence);
    let links = column(heads, |(head, _)| head.tip.link);
    transaction
        .change(sql, &[&now, &chains, &sequences, &links, &column(heads, |(_, stopped)| *stopped)])
        .await
}

/// What a batch does to its chain, and what it takes for granted.
pub struct Move {
    pub chain: Id,
    pub from: Tip,
    pub to: Tip,
    pub has_stopped: bool,
    pub erasures_known: i64,
}

/// False unless each has a chain to itself, which stands where the move begins and is open.
pub async fn try_to_move(transaction: &mut Transaction, moves: &[Move], now: Time) -> Result<bool> {
    let sql = "UPDATE chains SET sequence = new.sequence, link = new.link, stopped = new.stopped, contact_ms = $2
         FROM (SELECT * FROM unnest($3, $4, $5, $6, $7) AS new (id, old_link, sequence, link, stopped)
               LIMIT cardinality($3)) AS new
         WHERE chains.tenant = $1 AND chains.id = new.id AND chains.link = new.old_link AND NOT chains.revoked
           AND NOT (SELECT suspended FROM tenants WHERE number = $1)
           AND (SELECT count(*) FROM erasures WHERE tenant = $1 AND cancelled_ms IS NULL AND effective_ms <= $2) = ALL($8)";
    let moved = transaction
        .run(
            sql,
            &[
                &now,
                &column(moves, |one| one.chain),
                &column(moves, |one| one.from.link),
                &column(moves, |one| one.to.sequence),
                &column(moves, |one| one.to.link),
                &column(moves, |one| one.has_stopped),
                &column(moves, |one| one.erasures_known),
            ],
        )
        .await?;
    Ok(moved == moves.len() as u64)
}

pub async fn note_contact(transaction: &mut Transaction, chain: Id, now: Time) -> Result<()> {
    transaction
        .change(
            "UPDATE chains SET contact_ms = greatest(contact_ms, $3) WHERE tenant = $1 AND id = $2",
            &[&chain, &now],
        )
        .await
}

pub async fn note_caught_up(transaction: &mut Transaction, chain: Id, now: Time) -> Result<()> {
    transaction
        .change("UPDATE chains SET caught_up_ms = $3 WHERE tenant = $1 AND id = $2", &[&chain, &now])
        .await
}

/// A host's first chain, which has its id.
pub(crate) async fn add(
    transaction: &mut Transaction,
    tenant: Id,
    host: Id,
    number: u64,
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO @chains (tenant, contact_ms, id, host, number, sequence, link) VALUES ($1, $2, $3, $3, $4, 0, $5)";
    transaction.change(sql, &[&at, &host, &number, &Tip::genesis(tenant, host).link]).await
}

pub(crate) async fn add_fork(
    transaction: &mut Transaction,
    fork: &ForkDeclared,
    number: u64,
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO @chains (tenant, contact_ms, id, host, number, parent, common_sequence, common_link, sequence, link)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $7, $8)";
    let [chain, host, parent] = [id(&fork.chain)?, id(&fork.host)?, id(&fork.parent)?];
    transaction
        .change(sql, &[&at, &chain, &host, &number, &parent, &fork.common_sequence, &fork.common_link])
        .await
}

pub(crate) async fn delete_those_of(transaction: &mut Transaction, hosts: &[Id]) -> Result<()> {
    transaction.change("DELETE FROM chains WHERE tenant = $1 AND host = ANY($2)", &[&hosts]).await
}

pub(crate) async fn close(transaction: &mut Transaction, host: Id) -> Result<()> {
    transaction.change("UPDATE @chains SET revoked = true WHERE tenant = $1 AND host = $2", &[&host]).await
}

pub(crate) async fn note_expired(transaction: &mut Transaction, expired: &ChainEnds) -> Result<()> {
    let sql = "UPDATE @chains c SET expired_sequence = greatest(expired_sequence, e.sequence), deleted_sequence = greatest(deleted_sequence, e.sequence)
                 FROM unnest($2, $3) AS e (id, sequence) WHERE c.tenant = $1 AND c.id = e.id";
    let chains = expired.ends.iter().map(|end| id(&end.chain)).collect::<Result<Vec<_>>>()?;
    transaction.change(sql, &[&chains, &column(&expired.ends, |end| end.sequence)]).await
}

/// Gives the chain's number.
pub(crate) async fn note_erased(transaction: &mut Transaction, chain: Id, last: u64) -> Result<i64> {
    let sql = "UPDATE @chains SET deleted_sequence = greatest(deleted_sequence, $3) WHERE tenant = $1 AND id = $2 RETURNING number";
    transaction.one(sql, &[&chain, &last]).await
}
