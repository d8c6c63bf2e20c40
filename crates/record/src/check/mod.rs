//! The rules that protobuf cannot express. Each message's rules name all of its fields, so a
//! field added without a rule does not compile.

use crate::{Time, Violation, Word, grammar::Grammar};

/// How many of a thing one record may hold.
pub mod limits {
    pub const MESSAGE_BYTES: usize = 32 * 1024;
    pub const ACCEPTED_FIELDS: usize = 64;
    pub const RECORDED_FIELDS: usize = 8;
    pub const MCP_SERVERS: usize = 64;
    pub const STEPS: usize = 16;
    pub const TARGETS_OF_STEP: usize = 8;
    pub const RULES: usize = 1000;
    pub const RULE_PARTS: usize = 64;
    pub const VALUES_OF_FILTER: usize = 200;
    /// Of the rules that one action matched.
    pub const MATCHED_RULES: usize = 32;
    pub const HOST_LABELS: usize = 16;
    pub const PUBLISHED_CONTRACT_BYTES: usize = 30 * 1024;
    pub const SCOPES: usize = 64;
    pub const CREDENTIALS_IN_SCOPE: usize = 5;
    pub const ATTEMPTS: u32 = 10;
    pub const GROUPS: usize = 100;
    pub const SELECTORS: usize = 100;
    pub const REJECTED_SEQUENCES: usize = 1024;
    /// Hosts, chains or ranges in one notice about retention.
    pub const IDS: usize = 1000;
    pub const WITNESSED_AGES: usize = 8;
    pub const NOTE_BYTES: usize = 1024;
}

pub trait Check {
    fn check(&self) -> Result<(), Violation>;
}

/// Each rule yields `Err` with its own words when a value breaks it.
type Verdict = Result<(), &'static str>;

macro_rules! rules {
    ($($message:ident { $($field:ident: $rule:expr,)* } $(=> $whole:expr;)?)*) => {$(
        impl Check for $message {
            fn check(&self) -> Result<(), Violation> {
                let $message { $($field),* } = self;
                $($crate::check::Rule::apply(&$rule, stringify!($field), $field)?;)*
                $(let whole: fn(&Self) -> Verdict = $whole;
                whole(self).map_err(|rule| Violation { field: stringify!($message), rule })?;)?
                Ok(())
            }
        }
    )*};
}

mod event;
mod retention;
mod rules;
mod service;

trait Rule<T> {
    fn apply(&self, field: &'static str, value: &T) -> Result<(), Violation>;
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn hold(holds: bool, field: &'static str, rule: &'static str) -> Result<(), Violation> {
    require(holds, rule).map_err(|rule| Violation { field, rule })
}

impl Rule<String> for Grammar {
    fn apply(&self, field: &'static str, value: &String) -> Result<(), Violation> {
        hold(self.accepts(value), field, self.rule)
    }
}

struct Bytes(usize, &'static str);
const ID: Bytes = Bytes(16, "an id of 16 bytes");
const KEYED: Bytes = Bytes(16, "a keyed digest of 16 bytes");
const DIGEST: Bytes = Bytes(32, "a digest of 32 bytes");
const KEY: Bytes = Bytes(32, "a public key of 32 bytes");

impl Rule<Vec<u8>> for Bytes {
    fn apply(&self, field: &'static str, value: &Vec<u8>) -> Result<(), Violation> {
        hold(value.len() == self.0, field, self.1)
    }
}

/// Numbers stop at what PostgreSQL's signed columns hold, so that none can wedge a batch.
struct Within(u64, u64);
const COUNT: Within = Within(0, i64::MAX as u64);
const SEQUENCE: Within = Within(1, i64::MAX as u64);
const SMALL: Within = Within(0, i32::MAX as u64);

impl<T: Copy + Into<u64>> Rule<T> for Within {
    fn apply(&self, field: &'static str, value: &T) -> Result<(), Violation> {
        hold((self.0..=self.1).contains(&(*value).into()), field, "within its range")
    }
}

struct Timestamp;

impl Rule<i64> for Timestamp {
    fn apply(&self, field: &'static str, value: &i64) -> Result<(), Violation> {
        hold(Time::from_ms(*value).ms() == *value, field, "a time between 1970 and 9000")
    }
}

struct OneOf<W: 'static>(&'static [W]);

impl<W: Word> Rule<i32> for OneOf<W> {
    fn apply(&self, field: &'static str, value: &i32) -> Result<(), Violation> {
        hold(self.0.iter().any(|&known| known.into() == *value), field, "one of its known values")
    }
}

/// The order leaves a set with one encoding, so that nothing can hide in it.
struct SetOf<W: 'static>(&'static [W]);

impl<W: Word> Rule<Vec<i32>> for SetOf<W> {
    fn apply(&self, field: &'static str, values: &Vec<i32>) -> Result<(), Violation> {
        hold(values.is_sorted_by(|a, b| a < b), field, "in ascending order, with no repeat")?;
        values.iter().try_for_each(|value| OneOf(self.0).apply(field, value))
    }
}

struct Flag;

impl Rule<bool> for Flag {
    fn apply(&self, _: &'static str, _: &bool) -> Result<(), Violation> {
        Ok(())
    }
}

struct Nested;

impl<T: Check> Rule<T> for Nested {
    fn apply(&self, _: &'static str, value: &T) -> Result<(), Violation> {
        value.check()
    }
}

struct Required;

impl<T: Check> Rule<Option<T>> for Required {
    fn apply(&self, field: &'static str, value: &Option<T>) -> Result<(), Violation> {
        value.as_ref().ok_or(Violation { field, rule: "present" })?.check()
    }
}

struct OrEmpty(Grammar);

impl Rule<String> for OrEmpty {
    fn apply(&self, field: &'static str, value: &String) -> Result<(), Violation> {
        if value.is_empty() { Ok(()) } else { self.0.apply(field, value) }
    }
}

struct Maybe<R>(R);

impl<T, R: Rule<T>> Rule<Option<T>> for Maybe<R> {
    fn apply(&self, field: &'static str, value: &Option<T>) -> Result<(), Violation> {
        value.iter().try_for_each(|value| self.0.apply(field, value))
    }
}

struct UpTo<R>(usize, R);

impl<T, R: Rule<T>> Rule<Vec<T>> for UpTo<R> {
    fn apply(&self, field: &'static str, values: &Vec<T>) -> Result<(), Violation> {
        hold(values.len() <= self.0, field, "a shorter list")?;
        values.iter().try_for_each(|value| self.1.apply(field, value))
    }
}
