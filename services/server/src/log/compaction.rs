//! Joins the short runs that commits leave into long ones, which take less disk.

use std::{sync::Arc, time::Duration};

use countersign_store as store;

use crate::{
    error::Result,
    tenant::{Tenant, jobs},
};

const EVERY: Duration = Duration::from_secs(10);

pub(crate) async fn keep_compacting(tenant: Arc<Tenant>) {
    jobs::repeat(&tenant, "compaction", EVERY, || compact(&tenant)).await;
}

/// Any number of replicas may be at it together. Ingestion waits for one step at most.
async fn compact(tenant: &Tenant) -> Result<()> {
    loop {
        let mut transaction = tenant.begin().await?;
        if store::leaves::uncompacted(&mut transaction).await?.is_empty() {
            return Ok(());
        }
        store::logs::lock(&mut transaction).await?;
        store::leaves::compact(&mut transaction).await?;
        transaction.commit().await?;
    }
}
