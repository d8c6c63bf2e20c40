//! Changes a stored log as the database's owner could, to show that it is noticed.

use anyhow::Result;
use countersign_store::{self as store, Database, database::Settings, leaves::StoredLeaf};

/// Writes all of a tenant's leaves again, as `edit` leaves them. `database_url` is the owner's.
pub async fn edit_leaves<T>(
    database_url: &str,
    tenant: i32,
    edit: impl FnOnce(&mut Vec<StoredLeaf>) -> T,
) -> Result<T> {
    let database = Database::connect(Settings { database_url, prepared_statements: true }).await?;
    let mut transaction = database.begin(tenant).await?;
    store::logs::lock(&mut transaction).await?;
    let mut leaves = store::leaves::take(&mut transaction, 0..i64::MAX.unsigned_abs()).await?;
    sqlx::raw_sql("DELETE FROM chain_leaves").execute(&mut *transaction).await?;
    let outcome = edit(&mut leaves);
    leaves.sort_by_key(|leaf| leaf.batch.index);
    store::leaves::insert(&mut transaction, &leaves).await?;
    transaction.commit().await?;
    database.close().await;
    Ok(outcome)
}
