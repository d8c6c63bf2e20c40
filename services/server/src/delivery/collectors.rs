//! Sends the feed to collectors, and keeps each one's place in it.

use countersign_api::{CollectorView, EventView, FindingKind};
use countersign_record::{Id, grammar::LABEL};
use countersign_store::{self as store, Transaction, findings::Finding};
use reqwest::StatusCode;

use super::{
    lease::Lease,
    otlp,
    outbound::{Failure, JSON, Outbound},
    splunk,
};
use crate::{
    config::{Collector, CollectorFormat},
    error::{Error, Result},
    feed::{self, FeedPosition},
    findings,
    service_log::{self, Entry, SERVER},
    tenant::Tenant,
};

const EVENTS_IN_A_REQUEST: usize = 256;

/// Puts an export in the service chain before it begins. Only a process that `has_just_started`
/// records a change of address, or two replicas with different files would take turns at it.
pub(super) async fn register(tenant: &Tenant, has_just_started: bool) -> Result<()> {
    for (id, collector) in tenant.collectors() {
        let origin = collector.url.origin().ascii_serialization();
        let is_recorded =
            |known: Option<String>| known.is_some_and(|known| known == origin || !has_just_started);
        if is_recorded(known_origin(&mut tenant.begin().await?, id).await?) {
            continue;
        }
        let mut append = service_log::begin(tenant).await?;
        if is_recorded(known_origin(&mut append.transaction, id).await?) {
            continue;
        }
        let subject = LABEL.fit(&format!("{} at {origin}", collector.name));
        service_log::write(&mut append, [Entry::operation(SERVER, "otlp.export", Some(&subject))]).await?;
        store::delivery::register_collector(&mut append.transaction, id, &origin).await?;
        service_log::commit(append).await?;
    }
    Ok(())
}

async fn known_origin(transaction: &mut Transaction, id: Id) -> Result<Option<String>> {
    Ok(store::delivery::collector(transaction, id).await?.map(|known| known.origin))
}

pub(super) async fn catch_up(lease: &Lease, collector: &Collector) -> Result<(), Failure> {
    let tenant = &*lease.tenant;
    let stored = store::delivery::collector(&mut tenant.begin().await?, lease.target)
        .await?
        .ok_or(Error::NotFound("collector"))?;
    if stored.origin != collector.url.origin().ascii_serialization() {
        return Err(Failure::new(
            "this replica has another address for it than the history; restart the replicas",
        ));
    }
    let mut place = FeedPosition::from(stored.place);
    let mut most = EVENTS_IN_A_REQUEST;
    loop {
        let page = feed::read_for_export(tenant, place, most).await?;
        let mut rejected = 0;
        if !page.events.is_empty() {
            match send(tenant, collector, &page.events).await {
                Ok(count) => rejected = count.min(page.events.len() as u64),
                Err(failure)
                    if failure.status == Some(StatusCode::PAYLOAD_TOO_LARGE) && page.events.len() > 1 =>
                {
                    most = page.events.len() / 2;
                    lease.go_on(false).await?.commit().await?;
                    continue;
                }
                // OTLP lets a client drop what got a 400 or a 401. An audit trail waits for the fix.
                Err(failure) => return Err(failure),
            }
        }
        place = page.next;
        let mut transaction = lease.go_on(!page.events.is_empty()).await?;
        if rejected > 0 {
            findings::raise_in(tenant, &mut transaction, refusal(lease.target, collector)).await?;
        }
        store::delivery::move_collector(&mut transaction, lease.target, place.into(), rejected).await?;
        transaction.commit().await?;
        if !page.more {
            return Ok(());
        }
    }
}

/// Gives the number of events that it has refused for good.
async fn send(tenant: &Tenant, collector: &Collector, events: &[EventView]) -> Result<u64, Failure> {
    let headers = collector.headers().map_err(Failure::new)?;
    let post = |content_type, body| {
        tenant.shared.state::<Outbound>().post(&collector.url, headers, content_type, body)
    };
    match collector.format {
        CollectorFormat::Json => Ok(otlp::rejected(&post(JSON, otlp::request(tenant, events).into()).await?)),
        CollectorFormat::Protobuf => {
            let request = otlp::to_protobuf(&otlp::request(tenant, events));
            let request =
                request.map_err(|_| Failure::new("its events cannot be encoded; please report this"))?;
            Ok(otlp::rejected_in_protobuf(&post("application/x-protobuf", request).await?))
        }
        CollectorFormat::SplunkHec => {
            let one = |event: &EventView| {
                splunk::event(
                    tenant,
                    "event",
                    event.summary.occurred_at,
                    Some(&event.actor.host),
                    serde_json::json!(event),
                )
            };
            post(JSON, String::from_iter(events.iter().map(one)).into()).await.map(|_| 0)
        }
    }
}

fn refusal(target: Id, collector: &Collector) -> Finding {
    Finding {
        kind: FindingKind::Undelivered,
        about: target.to_string(),
        host: None,
        detail: format!(
            "the collector {} has refused events for good; `GET /v1/collectors` counts them",
            collector.name
        ),
        evidence: serde_json::json!({ "collector": collector.name }),
    }
}

pub(crate) async fn list_collectors(tenant: &Tenant) -> Result<Vec<CollectorView>> {
    let (mut transaction, mut views) = (tenant.begin().await?, Vec::new());
    for (id, collector) in tenant.collectors() {
        let progress = store::delivery::collector_progress(&mut transaction, id).await?;
        views.push(CollectorView {
            target: id,
            name: collector.name.clone(),
            origin: collector.url.origin().ascii_serialization(),
            behind_since: progress.behind_since,
            rejected: progress.rejected,
            health: progress.health,
        });
    }
    Ok(views)
}
