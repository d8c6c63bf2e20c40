//! Owns `data_requests`: requests for all that is held about a person.

use countersign_record::{Id, schema::PersonalDataRequested};

use crate::{Result, Transaction, id};

/// The service records that hold them, newest first.
pub async fn list(
    transaction: &mut Transaction,
    id: Option<Id>,
    person: Option<&str>,
    below: Option<u64>,
    most: i64,
) -> Result<Vec<u64>> {
    let sql = "SELECT record FROM data_requests WHERE tenant = $1 AND ($2 IS NULL OR id = $2)
        AND ($3 IS NULL OR person = $3) AND ($4 IS NULL OR record < $4) ORDER BY record DESC LIMIT $5";
    transaction.all(sql, &[&id, &person, &below, &most]).await
}

pub(crate) async fn add(
    transaction: &mut Transaction,
    request: &PersonalDataRequested,
    record: u64,
) -> Result<()> {
    let sql = "INSERT INTO @data_requests (tenant, id, record, person) VALUES ($1, $2, $3, $4)";
    transaction.change(sql, &[&id(&request.id)?, &record, &request.person]).await
}
