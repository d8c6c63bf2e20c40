//! What a search asks of rows `r`, their actors `a` and their kinds `s` with the steps `t`. Values go in as parameters only.

use countersign_record::{Id, Pattern, Time};
use sqlx::{Postgres, QueryBuilder};

use super::{ActorFilter, Scope};
use crate::Transaction;

pub(super) type Sql = QueryBuilder<Postgres>;

/// A search table, as all searches see it.
pub(super) struct Table {
    /// With `session`, `first_sequence` and `slot` among the columns.
    pub rows: &'static str,
    pub slot_ms: i64,
    pub has_action_kinds: bool,
}

pub(super) struct Search {
    tenant: i32,
    pub table: &'static Table,
    pub since_ms: i64,
    pub until_ms: i64,
    /// Whether the conditions on actors are only such as very many rows meet.
    pub has_broad_actors: bool,
    conditions: Vec<(Subject, &'static str, Value)>,
}

/// What a condition is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    /// A column that has few rows for each value, and an index.
    Key,
    /// A column that has an index, and may have many.
    Class,
    /// A column's usual value, for which no index helps.
    Usual,
    Actor,
    ActionKind,
    /// One step of the kind must meet all of these.
    Step,
}

#[derive(Clone)]
pub(super) enum Value {
    Number(i64),
    Flag(bool),
    Text(String),
    Id(Id),
    Ids(Vec<Id>),
}

impl Search {
    pub fn new(
        transaction: &Transaction,
        scope: Scope,
        table: &'static Table,
        filter: &ActorFilter,
    ) -> Search {
        const OF_PERSON: &str = "(a.host, a.account) IN (SELECT host, account FROM accounts WHERE tenant = $1
            AND person IN (SELECT name FROM people WHERE tenant = $1 AND lower(name) = lower(?)))";
        // The first finds the actors that were ever theirs, and this the rows of the time when they were.
        const WHILE_THEIRS: &str = "EXISTS (SELECT FROM actors o JOIN accounts p ON p.tenant = $1 AND (p.host, p.account) = (o.host, o.account)
            WHERE o.tenant = $1 AND o.id = r.actor AND lower(p.person) = lower(?)
              AND r.occurred_ms >= p.since_ms AND r.occurred_ms < p.until_ms OFFSET 0)";
        const ON_HOST: &str = "a.host IN (SELECT id FROM hosts WHERE tenant = $1 AND lower(name) = ?)";
        let host_id = filter.host.as_ref().and_then(|host| host.parse::<Id>().ok());
        let host_name = filter.host.as_ref().filter(|_| host_id.is_none()).map(|name| name.to_lowercase());
        let (since_ms, until_ms) =
            (filter.since.map_or(0, Time::ms), filter.until.map_or(Time::MAX.ms() + 1, Time::ms));
        Search {
            tenant: transaction.tenant,
            table,
            since_ms,
            until_ms,
            has_broad_actors: false,
            conditions: Vec::new(),
        }
        .and(Subject::Actor, OF_PERSON, scope.only)
        .and(Subject::Actor, OF_PERSON, filter.person.as_deref())
        .and(Subject::Usual, WHILE_THEIRS, scope.only)
        .and(Subject::Usual, WHILE_THEIRS, filter.person.as_deref())
        .and(Subject::Actor, "a.host = ?", host_id)
        .and(Subject::Actor, ON_HOST, host_name.as_deref())
        .and(Subject::Actor, "a.account = ?", filter.account.as_deref())
        .and(
            Subject::Actor,
            "a.lower_program = ?",
            filter.program.as_deref().map(str::to_ascii_lowercase).as_deref(),
        )
        .and(Subject::Key, "r.session = ?", filter.session)
    }

    /// `sql` has `?` where the value goes, and may have `$1` for the tenant.
    pub fn and(mut self, subject: Subject, sql: &'static str, value: Option<impl Into<Value>>) -> Search {
        self.conditions.extend(value.map(|value| (subject, sql, value.into())));
        self
    }

    /// `equal` and `like` are the same condition with either operator. Under row-level security, only the first can go
    /// straight to its place in an index.
    pub fn and_pattern(self, [equal, like]: [&'static str; 2], pattern: Option<&Pattern>) -> Search {
        let escaped = |part: &str| part.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        match pattern.map(|pattern| pattern.parts().collect::<Vec<_>>()).as_deref() {
            None => self,
            Some([whole]) => self.and(Subject::Step, equal, Some(*whole)),
            Some(parts) => {
                let parts: Vec<_> = parts.iter().copied().map(escaped).collect();
                self.and(Subject::Step, like, Some(&*parts.join("%")))
            }
        }
    }

    pub fn asks_of(&self, subject: Subject) -> bool {
        let is_about = |about| about == subject || (about, subject) == (Subject::Step, Subject::ActionKind);
        self.conditions.iter().any(|(about, ..)| is_about(*about))
    }

    /// A statement that begins with `start`, and has the tenant as `$1`.
    pub fn statement(&self, start: &str) -> Sql {
        let mut sql = Sql::new("WITH asker AS (SELECT ");
        sql.push_bind(self.tenant).push(") ").push(start);
        sql
    }

    /// `FROM … WHERE …` for the rows of the period, whatever else is asked of them.
    pub fn push_period(&self, sql: &mut Sql) {
        sql.push(format_args!(" FROM ({}) r WHERE r.tenant = $1", self.table.rows));
        sql.push(" AND r.occurred_ms >= ").push_bind(self.since_ms);
        sql.push(" AND r.occurred_ms < ").push_bind(self.until_ms);
    }

    /// `FROM … WHERE …` for all the rows that are asked for, in no order.
    pub fn push_all(&self, sql: &mut Sql) {
        self.push_period(sql);
        self.push_slots(sql);
        Subject::COLUMNS.into_iter().for_each(|subject| self.push_conditions(sql, subject));
        for (dictionary, column) in
            Subject::DICTIONARIES.into_iter().filter(|(subject, _)| self.asks_of(*subject))
        {
            self.push_entries(sql.push(format_args!(" AND {column} IN (")), dictionary);
            sql.push(")");
        }
    }

    /// The period again, for the indexes that have slots.
    pub fn push_slots(&self, sql: &mut Sql) {
        sql.push(" AND r.slot >= ").push_bind(self.since_ms / self.table.slot_ms);
        sql.push(" AND r.slot <= ").push_bind(self.until_ms / self.table.slot_ms);
    }

    /// ` AND …` for each condition about `subject`.
    pub fn push_conditions(&self, sql: &mut Sql, subject: Subject) {
        for (_, condition, value) in self.conditions.iter().filter(|(about, ..)| *about == subject) {
            let (before, after) = condition.split_once('?').unwrap_or((condition, ""));
            sql.push(" AND ").push(before);
            match value {
                Value::Number(number) => sql.push_bind(number),
                Value::Flag(flag) => sql.push_bind(flag),
                Value::Text(text) => sql.push_bind(text),
                Value::Id(id) => sql.push_bind(id.0),
                Value::Ids(ids) => sql.push_bind(Vec::from_iter(ids.iter().map(|id| id.0))),
            };
            sql.push(after);
        }
    }

    /// `SELECT id FROM … WHERE …` for the entries of a dictionary that meet its conditions.
    pub fn push_entries(&self, sql: &mut Sql, dictionary: Subject) {
        sql.push(match dictionary {
            Subject::Actor => "SELECT id FROM actors a WHERE a.tenant = $1",
            _ => "SELECT id FROM action_kinds s WHERE s.tenant = $1",
        });
        self.push_conditions(sql, dictionary);
        if dictionary == Subject::ActionKind && self.asks_of(Subject::Step) {
            sql.push(" AND EXISTS (SELECT FROM action_steps t WHERE t.tenant = $1 AND t.kind = s.id");
            self.push_conditions(sql, Subject::Step);
            sql.push(")");
        }
    }
}

impl Subject {
    pub const COLUMNS: [Subject; 3] = [Subject::Key, Subject::Class, Subject::Usual];
    /// Each with the column that refers to it.
    pub const DICTIONARIES: [(Subject, &str); 2] =
        [(Subject::Actor, "r.actor"), (Subject::ActionKind, "r.shape")];
}

impl From<i64> for Value {
    fn from(number: i64) -> Value {
        Value::Number(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::Flag(flag)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl From<Id> for Value {
    fn from(id: Id) -> Value {
        Value::Id(id)
    }
}

impl From<Vec<Id>> for Value {
    fn from(ids: Vec<Id>) -> Value {
        Value::Ids(ids)
    }
}
