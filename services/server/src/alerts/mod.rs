//! Tells the security team of what matches a rule, and lets them close the case.

mod matching;
mod view;
mod watch;

use countersign_api::Alert;
use countersign_record::{
    Id, Time,
    schema::{AlertClosed, Severity, act},
};
use countersign_store::{self as store, alerts::AlertFilter};
pub(crate) use view::find_for_webhook;
pub(crate) use watch::{raised, watch};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    service_log::{self, Entry},
};

const UNKNOWN: Error = Error::NotFound("alert; one goes when the last of its records is deleted");

/// Newest first, from just below an alert's time and id.
pub(crate) async fn list_alerts(
    caller: &Caller,
    filter: &AlertFilter,
    below: Option<(Time, Id)>,
    most: i64,
) -> Result<Vec<Alert>> {
    view::select(caller.with(Permission::SeeAllEvents)?, filter, below, most).await
}

pub(crate) async fn find_alert(caller: &Caller, id: Id) -> Result<Alert> {
    view::find_for_webhook(caller.with(Permission::SeeAllEvents)?, id).await?.ok_or(UNKNOWN)
}

/// For each severity that has any, the highest first.
pub(crate) async fn count_open(caller: &Caller) -> Result<Vec<(Severity, i64)>> {
    Ok(store::alerts::count_open(&mut caller.with(Permission::SeeAllEvents)?.begin().await?).await?)
}

/// It is safe to repeat. A later match in the same conversation raises a new alert.
pub(crate) async fn close_alert(
    caller: &Caller,
    id: Id,
    resolution: &str,
    reason: Option<&str>,
) -> Result<Alert> {
    let tenant = caller.with(Permission::SeeAllEvents)?;
    let mut append = service_log::begin(tenant).await?;
    let only = AlertFilter { id: Some(id), ..AlertFilter::default() };
    match store::alerts::list(&mut append.transaction, &only, None, 1).await?.pop().ok_or(UNKNOWN)?.resolution
    {
        Some(earlier) if earlier == resolution => {}
        Some(_) => {
            return Err(Error::Conflict("that alert has been closed already, with another resolution"));
        }
        None => {
            let closed =
                act::Kind::AlertClosed(AlertClosed { alert: id.to_vec(), resolution: resolution.into() });
            service_log::write(&mut append, [Entry::act(&caller.person, closed).because(reason)]).await?;
        }
    }
    service_log::commit(append).await?;
    find_alert(caller, id).await
}
