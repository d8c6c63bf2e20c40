//! All that is held about one person. Compliance asks for it, and never sees it: that role sees no events.

mod file;

use std::time::Duration;

use axum::body::Body;
use countersign_api::DataRequest;
use countersign_record::{
    Id, Time,
    schema::{Act, PersonalDataRequested, act},
};
use countersign_store as store;

use crate::{
    access::{self, Caller, Permission},
    error::{Error, Result},
    log,
    service_log::{self, Entry},
};

const LIFETIME: Duration = Duration::from_secs(30 * 86_400);
const UNKNOWN: Error = Error::NotFound("request for personal data");

/// Asked again with the same `request`, it gives the one that it made then.
pub(crate) async fn request(caller: &Caller, person: &str, reason: &str, request: Id) -> Result<DataRequest> {
    let tenant = caller.with(Permission::ManageRetention)?;
    let (id, mut append) = (tenant.id_for("personal data", request), service_log::begin(tenant).await?);
    let person = store::people::namesake(&mut append.transaction, person)
        .await?
        .ok_or(Error::NotFound("person"))?
        .name;
    if store::data_requests::list(&mut append.transaction, Some(id), None, None, 1).await?.is_empty() {
        let requested = act::Kind::PersonalDataRequested(PersonalDataRequested { id: id.to_vec(), person });
        service_log::write(&mut append, [Entry::act(&caller.person, requested).because(Some(reason))])
            .await?;
    }
    service_log::commit(append).await?;
    find(caller, id).await
}

/// Newest first, each with its place. Only compliance and investigators see those for other people.
pub(crate) async fn list(
    caller: &Caller,
    id: Option<Id>,
    below: Option<u64>,
    most: i64,
) -> Result<Vec<(u64, DataRequest)>> {
    let tenant = caller.with(Permission::SeeSelf)?;
    let only = (!caller.may(Permission::ExportEvidence)).then_some(&*caller.person);
    let (mut transaction, mut requests) = (tenant.begin().await?, Vec::new());
    for record in store::data_requests::list(&mut transaction, id, only, below, most).await? {
        // The row only says where to look, so no edit of it hands one person's records to another.
        let Act { at_ms, by, reason, kind } = service_log::act_at(tenant, &mut transaction, record).await?;
        let request = match kind {
            Some(act::Kind::PersonalDataRequested(asked)) if only.is_none_or(|only| only == asked.person) => {
                asked
            }
            _ => return Err(Error::Damaged("request for personal data")),
        };
        let requested_at = Time::from_ms(at_ms);
        let is_allowed = request.person == caller.person || caller.may(Permission::SeeForensics);
        let request = DataRequest {
            id: Id::from_slice(&request.id).unwrap_or_default(),
            person: request.person,
            reason: reason.unwrap_or_default(),
            requested_by: by,
            requested_at,
            expires_at: requested_at + LIFETIME,
            may_fetch: is_allowed && tenant.now() < requested_at + LIFETIME,
        };
        requests.push((record, request));
    }
    Ok(requests)
}

/// Records the read, and then streams the file.
pub(crate) async fn fetch(caller: &Caller, id: Id) -> Result<Body> {
    let (tenant, request) = (caller.with(Permission::SeeSelf)?, find(caller, id).await?);
    if tenant.now() >= request.expires_at {
        return Err(Error::Conflict("that request is over 30 days old; ask compliance for a new one"));
    }
    if !request.may_fetch {
        return Err(Error::Forbidden("only that person, or an investigator, fetches the file".into()));
    }
    log::check_deletions_are_replayed(tenant)?;
    let place = access::long_read(tenant)?;
    let read = Entry::operation(&caller.person, "personal_data.read", Some(&request.person));
    service_log::record(tenant, [read.because(Some(&request.reason))]).await?;
    file::stream(tenant.clone(), request, place).await
}

async fn find(caller: &Caller, id: Id) -> Result<DataRequest> {
    list(caller, Some(id), None, 1).await?.pop().map(|(_, request)| request).ok_or(UNKNOWN)
}
