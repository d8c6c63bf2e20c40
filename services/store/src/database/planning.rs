//! Statistics lag behind a new tenant, a backlog or a mass deletion. Where a statement has one good
//! plan, the others are ruled out, since one that reads a whole table would stall its tenant.

use sqlx::AssertSqlSafe;

use super::Transaction;
use crate::Result;

const BY_KEY: &str = "SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; \
                      SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";
const IN_ORDER: &str =
    "SET LOCAL jit = off; SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0";
const PAGED: &str = "SET LOCAL enable_bitmapscan = off";
const COUNTING: &str = "SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off";

#[derive(Clone, Copy)]
pub enum Planning {
    /// Each row is looked up by its key, whatever the values.
    ByKey,
    /// Rows are read in an index's order, so that reading stops when a page is full.
    InOrder,
    /// A page is not found by gathering and sorting all that follows it. Other statements may still sort.
    Paged,
    /// A period's rows are counted in groups. No other rows are read, and the groups are not found by sorting.
    Counting,
}

impl Planning {
    /// Holds until the transaction ends.
    pub async fn apply(self, transaction: &mut Transaction) -> Result<()> {
        let settings = match self {
            // Citus has no plan until it knows the tenant.
            Planning::ByKey if transaction.is_citus => BY_KEY.into(),
            Planning::ByKey => format!("{BY_KEY}; SET LOCAL plan_cache_mode = force_generic_plan"),
            Planning::InOrder => IN_ORDER.into(),
            Planning::Paged => PAGED.into(),
            Planning::Counting => COUNTING.into(),
        };
        Ok(sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut **transaction).await.map(drop)?)
    }
}
