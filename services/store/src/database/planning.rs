//! Statistics lag behind a new tenant, a backlog or a mass deletion. Where a statement has one good
//! plan, the others are ruled out, since one that reads a whole table would stall its tenant.

use sqlx::AssertSqlSafe;

use super::Transaction;
use crate::Result;

const BY_KEY: &str = "SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; \
                      SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";
/// Any plan is as good as the next for tables that were analyzed while empty, and one that reads them whole would be kept
/// while a fleet fills them. So none is kept until they have about a thousand rows.
const KEEP_PLANS: &str = "SELECT set_config('plan_cache_mode',
    CASE WHEN pg_relation_size('attempts') > 262144 THEN 'force_generic_plan' ELSE 'force_custom_plan' END, true)";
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
            Planning::ByKey => format!("{BY_KEY}; {KEEP_PLANS}"),
            Planning::InOrder => IN_ORDER.into(),
            Planning::Paged => PAGED.into(),
            Planning::Counting => COUNTING.into(),
        };
        Ok(sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut **transaction).await.map(drop)?)
    }
}
