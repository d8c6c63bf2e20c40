//! Finds a page of a search, newest first, in a time that does not grow with the table.
//!
//! A condition on a column goes by that column's index. One on actors or action_kinds stands for a set of
//! dictionary entries, each with rows of its own: the page comes from the few entries that have the
//! newest rows. A large set is first looked for among the newest rows of all.

use std::cmp::Reverse;

use sqlx::{Row, postgres::PgRow};

use super::{
    Page, Position,
    conditions::{Search, Sql, Subject},
};
use crate::{
    Result,
    database::{Planning, Transaction},
    leaves::sql,
};

/// More entries than this are a large set.
const FEW_ENTRIES: usize = 100;
/// How many of the newest rows are looked at for a large set. Up to as many of its entries are listed beforehand.
const GLANCED: usize = 10_000;
const PLACE: &str = "r.occurred_ms DESC, r.chain DESC, r.first_sequence DESC, r.sequence DESC";

/// With the column that refers to its entries.
type Dictionary = (Subject, &'static str);

/// Which rows one statement goes through.
#[derive(Clone, Copy)]
enum Path<'a> {
    Time,
    /// Only the newest, for the entries of a dictionary.
    Glance(Dictionary),
    /// Those that a column's index gives.
    Column,
    /// Those of some entries, in slots after `floor`.
    Entries {
        dictionary: Dictionary,
        ids: &'a [i64],
        floor: i64,
    },
}

impl Search {
    pub async fn fetch<T>(
        mut self,
        transaction: &mut Transaction,
        page: Page,
        view: fn(&PgRow) -> sqlx::Result<T>,
    ) -> Result<Vec<(Position, T)>> {
        if let Some([occurred_ms, ..]) = page.below {
            self.until_ms = self.until_ms.min(occurred_ms.saturating_add(1));
        }
        Planning::InOrder.apply(transaction).await?;
        let mut asked = Subject::DICTIONARIES.into_iter().filter(|(subject, _)| self.asks_of(*subject));
        let dictionary = if self.has_broad_actors { asked.next_back() } else { asked.next() };
        let rows = match dictionary.filter(|_| !self.asks_of(Subject::Key)) {
            Some(dictionary) => self.through(dictionary, page, transaction).await?,
            None if self.asks_of(Subject::Key) || self.asks_of(Subject::Class) => {
                self.read(Path::Column, page, transaction).await?
            }
            None => self.read(Path::Time, page, transaction).await?,
        };
        let placed = |row: &PgRow| {
            let [time, chain, first, last] =
                ["occurred_ms", "chain", "first_sequence", "sequence"].map(|name| row.try_get(name));
            Ok(([time?, chain?, first?, last?], view(row)?))
        };
        rows.iter().map(placed).collect()
    }

    async fn through(
        &self,
        dictionary: Dictionary,
        page: Page,
        transaction: &mut Transaction,
    ) -> Result<Vec<PgRow>> {
        let is_full = |rows: &[PgRow]| rows.len() as i64 >= page.most;
        let mut entries = self.newest_slots(dictionary, Some(FEW_ENTRIES + 1), transaction).await?;
        if entries.len() > FEW_ENTRIES {
            let rows = self.read(Path::Glance(dictionary), page, transaction).await?;
            if is_full(&rows) {
                return Ok(rows);
            }
            entries = self.newest_slots(dictionary, None, transaction).await?;
        }
        let mut entries: Vec<_> = entries.into_iter().filter_map(|(id, slot)| Some((id, slot?))).collect();
        entries.sort_unstable_by_key(|(_, slot)| Reverse(*slot));
        let (ids, slots): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let mut taken = 8;
        loop {
            // After the next entry's newest slot, only these have rows.
            let floor = slots.get(taken).copied().unwrap_or(-1);
            let ids = &ids[..slots.partition_point(|slot| *slot > floor)];
            let rows = match ids {
                [] => Vec::new(),
                _ => self.read(Path::Entries { dictionary, ids, floor }, page, transaction).await?,
            };
            if is_full(&rows) || taken >= slots.len() {
                return Ok(rows);
            }
            // At the rate so far, twice as many as would fill the page.
            taken = taken.saturating_mul(2 * page.most as usize / rows.len().max(4)).max(2 * taken);
        }
    }

    /// The entries that meet a dictionary's conditions, each with its newest slot of the period.
    async fn newest_slots(
        &self,
        (dictionary, column): Dictionary,
        most: Option<usize>,
        transaction: &mut Transaction,
    ) -> Result<Vec<(i64, Option<i64>)>> {
        let mut sql = self.statement(&format!(
            "SELECT e.id, (SELECT r.slot::bigint FROM ({}) r WHERE r.tenant = $1 AND {column} = e.id",
            self.table.rows
        ));
        self.push_slots(&mut sql);
        sql.push(" ORDER BY r.slot DESC LIMIT 1) FROM (");
        self.push_entries(&mut sql, dictionary);
        sql.push(" LIMIT ").push_bind(most.map(|most| most as i64)).push(") e");
        Ok(sql.build_query_as().persistent(false).fetch_all(&mut **transaction).await?)
    }

    async fn read(&self, path: Path<'_>, page: Page, transaction: &mut Transaction) -> Result<Vec<PgRow>> {
        let shape = if self.table.has_action_kinds { ", s.*" } else { "" };
        let received = sql::value_at("time_ms", &sql::holding("c.chain_id", "r.sequence"));
        let mut sql = self.statement(&format!(
            "SELECT r.*, c.chain_id, coalesce({received}, 0) AS received_ms, a.*{shape} FROM ("
        ));
        if let Path::Entries { ids, .. } = path {
            sql.push("SELECT r.* FROM unnest(").push_bind(ids).push(") AS e (id), LATERAL (");
            self.push_rows(&mut sql, path, page);
            sql.push(format_args!(") r ORDER BY {PLACE} LIMIT ")).push_bind(page.most);
        } else {
            self.push_rows(&mut sql, path, page);
        }
        // `OFFSET 0` keeps each of these a lookup for one row.
        sql.push(
            ") r, LATERAL (SELECT id AS chain_id FROM chains WHERE tenant = $1 AND number = r.chain OFFSET 0) c,
             LATERAL (SELECT a.host, a.account, a.program, a.client, a.subagent, a.permission_mode, h.name AS host_name,
                          (SELECT person FROM accounts WHERE tenant = $1 AND host = a.host AND account = a.account
                           AND r.occurred_ms >= since_ms AND r.occurred_ms < until_ms LIMIT 1)
                      FROM actors a, LATERAL (SELECT name FROM hosts WHERE tenant = $1 AND id = a.host OFFSET 0) h
                      WHERE a.tenant = $1 AND a.id = r.actor OFFSET 0) a",
        );
        if self.table.has_action_kinds {
            sql.push(
                ", LATERAL (SELECT name, summary, assurance, channel, destination, port, operation, credential,
                     remote_account, accepted_fields, max_attempts, steps, rules FROM action_kinds WHERE tenant = $1 AND id = r.shape OFFSET 0) s",
            );
        }
        sql.push(format_args!(" ORDER BY {PLACE}"));
        // The best index depends on how rare the values are, so no plan is kept.
        Ok(sql.build().persistent(false).fetch_all(&mut **transaction).await?)
    }

    fn push_rows(&self, sql: &mut Sql, path: Path<'_>, page: Page) {
        match path {
            Path::Glance(dictionary) => self.push_glance(sql, dictionary),
            _ => self.push_period(sql.push("SELECT r.*")),
        }
        let is_by_slot = matches!(path, Path::Column | Path::Entries { .. });
        if is_by_slot {
            self.push_slots(sql);
        }
        if let Path::Entries { dictionary: (_, column), floor, .. } = path {
            sql.push(format_args!(" AND {column} = e.id AND r.slot > ")).push_bind(floor);
        }
        let known = match path {
            Path::Glance((subject, _)) | Path::Entries { dictionary: (subject, _), .. } => Some(subject),
            Path::Time | Path::Column => None,
        };
        Subject::COLUMNS.into_iter().for_each(|subject| self.push_conditions(sql, subject));
        for (dictionary, column) in Subject::DICTIONARIES {
            if self.asks_of(dictionary) && known != Some(dictionary) {
                self.push_lookup(sql.push(" AND "), (dictionary, column));
            }
        }
        if let Some(below) = page.below {
            let mut values =
                sql.push(" AND (r.occurred_ms, r.chain, r.first_sequence, r.sequence) < (").separated(", ");
            below.into_iter().for_each(|value| _ = values.push_bind(value));
            sql.push(")");
        }
        let slot = if is_by_slot { "r.slot DESC, " } else { "" };
        sql.push(format_args!(" ORDER BY {slot}{PLACE} LIMIT ")).push_bind(page.most);
    }

    /// `SELECT … WHERE …` for those of the newest rows whose entry meets its dictionary's conditions.
    fn push_glance(&self, sql: &mut Sql, (dictionary, column): Dictionary) {
        self.push_entries(sql.push("WITH listed AS MATERIALIZED ("), dictionary);
        self.push_period(sql.push(format_args!(" LIMIT {GLANCED}) SELECT r.* FROM (SELECT r.*")));
        // The list is hashed, which is far quicker than a lookup for each row. It may have been cut short.
        sql.push(format_args!(
            " ORDER BY r.occurred_ms DESC FETCH FIRST {GLANCED} ROWS WITH TIES) r
             WHERE ({column} IN (TABLE listed) OR (SELECT count(*) FROM listed) = {GLANCED} AND "
        ));
        self.push_lookup(sql, (dictionary, column));
        sql.push(")");
    }

    /// Whether the row's entry meets its dictionary's conditions.
    fn push_lookup(&self, sql: &mut Sql, (dictionary, column): Dictionary) {
        self.push_entries(sql.push("EXISTS ("), dictionary);
        sql.push(format_args!(" AND id = {column} OFFSET 0)"));
    }
}
