//! How the product's types go into a statement and come out of a row, so that no query converts them by hand.

use std::time::Duration;

use countersign_api::{FindingKind, Role, TokenKind};
use countersign_record::{Id, Time, schema::Severity};
use serde_json::Value;
use sqlx::{
    Arguments, ColumnIndex, Decode, Encode, Postgres, Row, Type,
    error::BoxDynError,
    postgres::{PgArguments, PgHasArrayType, PgRow},
    types::Uuid,
};

pub(crate) trait ToSql {
    type Sql: for<'q> Encode<'q, Postgres> + Type<Postgres> + 'static;
    fn to_sql(&self) -> Self::Sql;
}

pub(crate) trait FromSql: Sized {
    type Sql: for<'r> Decode<'r, Postgres> + Type<Postgres>;
    fn from_sql(value: Self::Sql) -> Option<Self>;
}

macro_rules! convert {
    ($($ours:ty as $sql:ty: $to:expr, $from:expr;)*) => {$(
        impl ToSql for $ours {
            type Sql = $sql;
            fn to_sql(&self) -> $sql {
                let to: fn(&$ours) -> $sql = $to;
                to(self)
            }
        }

        impl FromSql for $ours {
            type Sql = $sql;
            fn from_sql(value: $sql) -> Option<$ours> {
                let from: fn($sql) -> Option<$ours> = $from;
                from(value)
            }
        }
    )*};
}

convert! {
    bool as bool: Clone::clone, Some;
    i16 as i16: Clone::clone, Some;
    i32 as i32: Clone::clone, Some;
    i64 as i64: Clone::clone, Some;
    String as String: Clone::clone, Some;
    Vec<u8> as Vec<u8>: Clone::clone, Some;
    Value as Value: Clone::clone, Some;
    Uuid as Uuid: Clone::clone, Some;
    // No honest row has a negative one, and an edited row must not keep a verification from reading it.
    u32 as i32: |number| number.cast_signed(), |number| Some(number.unsigned_abs());
    u64 as i64: |number| number.cast_signed(), |number| Some(number.unsigned_abs());
    Id as Uuid: |id| id.0, |id| Some(Id(id));
    Time as i64: |time| time.ms(), |ms| Some(Time::from_ms(ms));
    Duration as i64: |period| period.as_millis() as i64, |ms| Some(Duration::from_millis(ms.unsigned_abs()));
    [u8; 32] as Vec<u8>: |bytes| bytes.into(), |bytes| bytes.try_into().ok();
    Severity as i16: |severity| *severity as i16, |number| Some(i32::from(number).try_into().unwrap_or(Severity::High));
    FindingKind as String: |kind| kind.word().into(), |word| serde_json::from_value(word.into()).ok();
}

impl ToSql for str {
    type Sql = String;
    fn to_sql(&self) -> String {
        self.into()
    }
}

impl ToSql for [u8] {
    type Sql = Vec<u8>;
    fn to_sql(&self) -> Vec<u8> {
        self.into()
    }
}

impl<T: ToSql + ?Sized> ToSql for &T {
    type Sql = T::Sql;
    fn to_sql(&self) -> T::Sql {
        T::to_sql(self)
    }
}

impl<T: ToSql> ToSql for Option<T> {
    type Sql = Option<T::Sql>;
    fn to_sql(&self) -> Self::Sql {
        self.as_ref().map(T::to_sql)
    }
}

impl<T: ToSql<Sql: PgHasArrayType>> ToSql for [T] {
    type Sql = Vec<T::Sql>;
    fn to_sql(&self) -> Self::Sql {
        self.iter().map(T::to_sql).collect()
    }
}

impl<T: ToSql<Sql: PgHasArrayType>> ToSql for Vec<T> {
    type Sql = Vec<T::Sql>;
    fn to_sql(&self) -> Self::Sql {
        self[..].to_sql()
    }
}

impl<T: FromSql> FromSql for Option<T> {
    type Sql = Option<T::Sql>;
    fn from_sql(value: Self::Sql) -> Option<Self> {
        value.map_or(Some(None), |value| T::from_sql(value).map(Some))
    }
}

impl<T: FromSql<Sql: PgHasArrayType>> FromSql for Vec<T> {
    type Sql = Vec<T::Sql>;
    fn from_sql(values: Self::Sql) -> Option<Self> {
        values.into_iter().map(T::from_sql).collect()
    }
}

/// Each once, in order. A name that is no role's gives none.
impl FromSql for Vec<Role> {
    type Sql = Vec<String>;
    fn from_sql(names: Vec<String>) -> Option<Self> {
        Some(Role::ALL.into_iter().filter(|role| names.iter().any(|name| name == role.name())).collect())
    }
}

impl FromSql for TokenKind {
    type Sql = String;
    fn from_sql(word: String) -> Option<Self> {
        serde_json::from_value(word.into()).ok()
    }
}

pub(crate) trait Parameter: Sync {
    fn add_to(&self, arguments: &mut PgArguments) -> Result<(), BoxDynError>;
}

impl<T: ToSql + Sync> Parameter for T {
    fn add_to(&self, arguments: &mut PgArguments) -> Result<(), BoxDynError> {
        arguments.add(self.to_sql())
    }
}

/// One array for a statement's `unnest`.
pub(crate) fn column<R, T>(rows: &[R], value: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}

pub(crate) trait Columns {
    fn read<T: FromSql>(&self, column: impl ColumnIndex<PgRow>) -> sqlx::Result<T>;
}

impl Columns for PgRow {
    fn read<T: FromSql>(&self, column: impl ColumnIndex<PgRow>) -> sqlx::Result<T> {
        T::from_sql(self.try_get(column)?)
            .ok_or_else(|| sqlx::Error::Decode("a stored value is malformed".into()))
    }
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: &PgRow) -> sqlx::Result<Self>;
}

impl<T: FromSql> FromRow for T {
    fn from_row(row: &PgRow) -> sqlx::Result<T> {
        row.read(0)
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: FromSql),*> FromRow for ($($part,)*) {
            fn from_row(row: &PgRow) -> sqlx::Result<Self> {
                Ok(($(row.read($at as usize)?,)*))
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

/// Reads each field from the column of its name, or of the name after `=`. What follows `;` may use the row.
macro_rules! from_row {
    ($type:ident { $($field:ident $(= $column:literal)?),* $(; |$row:ident| $($other:ident: $value:expr),*)? }) => {
        impl $crate::values::FromRow for $type {
            fn from_row(row: &sqlx::postgres::PgRow) -> sqlx::Result<$type> {
                use $crate::values::Columns;
                $(let $row = row;)?
                Ok($type {
                    $($field: row.read([$($column,)? stringify!($field)][0])?,)*
                    $($($other: $value),*)?
                })
            }
        }
    };
}

pub(crate) use from_row;
