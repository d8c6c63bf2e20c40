//! Owns `acknowledgements`: the acts that closed alerts and acknowledged findings. They outlast what they name, so
//! that what a restore raises again is not open again.

use countersign_record::{Id, Time};

use crate::{Result, Transaction};

pub(crate) async fn add(
    transaction: &mut Transaction,
    id: Id,
    resolution: Option<&str>,
    record: u64,
    at: Time,
) -> Result<()> {
    let sql =
        "INSERT INTO @acknowledgements (tenant, id, record, at_ms, resolution) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (tenant, id) DO UPDATE SET record = $3, at_ms = $4, resolution = $5";
    transaction.change(sql, &[&id, &record, &at, &resolution]).await
}
