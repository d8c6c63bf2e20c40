//! Searches, within what the viewer may see. The store has the rows and the statements.

mod forensic;

use countersign_api::{
    ActionId, ActionView, ActorView, Bucket, Conversation, DecisionView, SessionView, Stats,
};
use countersign_record::{Id, Time};
use countersign_store::{
    self as store, Transaction,
    search::{
        ActionFilter, ActorFilter, CodeFilter, ForensicFilter, MissedReports, Page, Place, Position, Scope,
    },
};
pub(crate) use forensic::{
    Wanted, count_forensic_actions, forensic_action, forensic_actions, forensic_session, forensic_sessions,
    open_records,
};

use crate::{
    access::{self, Caller, Permission, Viewer},
    error::{Error, Result},
    tenant::Tenant,
};

/// Newest first.
pub(crate) async fn list_actions(
    viewer: &Viewer,
    filter: &ActionFilter,
    page: Page,
) -> Result<Vec<(Position, ActionView)>> {
    Ok(store::search::actions(
        &mut begin(viewer).await?,
        scope(viewer),
        filter,
        &ForensicFilter::default(),
        page,
    )
    .await?)
}

/// Also gives the sequence number of the record that the action's row derives from.
pub(crate) async fn find_action(viewer: &Viewer, id: ActionId) -> Result<(u64, ActionView)> {
    store::search::find_action(&mut begin(viewer).await?, scope(viewer), id)
        .await?
        .ok_or(Error::NotFound("action"))
}

/// Newest first.
pub(crate) async fn list_sessions(
    viewer: &Viewer,
    filter: &ActorFilter,
    page: Page,
) -> Result<Vec<(Position, SessionView)>> {
    let rows = store::search::sessions(
        &mut begin(viewer).await?,
        scope(viewer),
        filter,
        &CodeFilter::default(),
        page,
    )
    .await?;
    Ok(rows.into_iter().map(|(position, (_, session))| (position, session)).collect())
}

pub(crate) async fn find_session(viewer: &Viewer, id: Id) -> Result<SessionView> {
    let found = list_sessions(viewer, &ActorFilter::session(id), Page::FIRST).await?.pop();
    found.map(|(_, session)| session).ok_or(Error::NotFound("session"))
}

/// Newest first.
pub(crate) async fn list_conversations(
    viewer: &Viewer,
    filter: &ActionFilter,
    page: Page,
) -> Result<Vec<(Position, Conversation)>> {
    Ok(store::search::conversations(&mut begin(viewer).await?, scope(viewer), filter, page).await?)
}

/// `id` is the record's, or the client's own.
pub(crate) async fn find_conversation(viewer: &Viewer, id: &str) -> Result<Conversation> {
    let filter = ActionFilter { conversation: Some(id.into()), ..ActionFilter::default() };
    let found = list_conversations(viewer, &filter, Page::FIRST).await?.pop();
    found.map(|(_, conversation)| conversation).ok_or(Error::NotFound("conversation"))
}

/// Up to `most` of each kind.
pub(crate) async fn busiest_places(caller: &Caller, since: Time, most: i64) -> Result<Vec<Place>> {
    let tenant = caller.with(Permission::SeeAllEvents)?;
    let _place = access::long_read(tenant)?;
    Ok(store::search::busiest_places(&mut begin(&caller.viewer()?).await?, since, most).await?)
}

pub(crate) async fn list_decisions(
    viewer: &Viewer,
    session: Id,
    page: Page,
) -> Result<Vec<(Position, DecisionView)>> {
    Ok(store::search::decisions(&mut begin(viewer).await?, scope(viewer), session, page).await?)
}

/// The reports of an actor's account that may have been missed within a period.
pub(crate) async fn list_missed_reports(
    viewer: &Viewer,
    actor: &ActorView,
    period: (Time, Option<Time>),
    page: Page,
) -> Result<Vec<(Position, MissedReports)>> {
    Ok(store::search::missed_reports(&mut begin(viewer).await?, scope(viewer), actor, period, page).await?)
}

/// It names no account, so whoever may see the host may see this.
pub(crate) async fn missed_on_host(tenant: &Tenant, host: Id) -> Result<Option<(i64, Time)>> {
    Ok(store::search::missed_on_host(&mut tenant.begin().await?, host).await?)
}

pub(crate) async fn stats(
    viewer: &Viewer,
    filter: &ActionFilter,
    bucket: Bucket,
    with_deleted: bool,
) -> Result<Stats> {
    let stats =
        store::search::stats(&mut begin(viewer).await?, scope(viewer), filter, bucket, with_deleted).await?;
    stats.ok_or_else(|| {
        Error::Invalid("that is more than 50,000 counts; choose a larger `bucket` or a shorter time".into())
    })
}

/// How many different scripts have been seen to run under an executable, which is then an interpreter.
pub(crate) async fn scripts_run_by(viewer: &Viewer, executable: &[u8; 32]) -> Result<i64> {
    Ok(store::search::scripts_run_by(&mut begin(viewer).await?, viewer.tenant().row_keys(), executable)
        .await?)
}

async fn begin(viewer: &Viewer) -> Result<Transaction> {
    viewer.tenant().begin().await
}

fn scope(viewer: &Viewer) -> Scope<'_> {
    Scope { keys: viewer.tenant().row_keys(), only: viewer.only() }
}
