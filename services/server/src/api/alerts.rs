//! Alerts, and their closing.

use axum::Json;
use countersign_api::{Alert, AlertItem};

use crate::{
    access::Permission::SeeAllEvents,
    alerts, feed,
    http::{Handled, List, Paging, Request, Routes, filters, terms, then},
};

pub(super) fn add(routes: &mut Routes) {
    routes.add("GET /v1/alerts", SeeAllEvents, "Alerts, newest first", list);
    routes.add("GET /v1/alerts/{id}", SeeAllEvents, "One alert", find);
    routes.add("POST /v1/alerts/{id}/close", SeeAllEvents, "Say what an alert turned out to be", close);
}

fn list(request: &mut Request) -> Handled<List<AlertItem>> {
    let (filter, paging) = (filters::alert(&mut request.query)?, Paging::read("alerts", &mut request.query)?);
    let ocsf = super::feed::Ocsf::read(&mut request.query)?;
    then(async move |tenant, caller| {
        let version = ocsf.version()?;
        let item = |alert: Alert| match version {
            Some(version) => AlertItem::Ocsf(feed::alert_to_ocsf(&alert, tenant.id, version)),
            None => AlertItem::Json(alert.into()),
        };
        let found = alerts::list_alerts(&caller, &filter, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, found.into_iter().map(|alert| ((alert.raised_at, alert.id), item(alert)))))
    })
}

fn find(request: &mut Request) -> Handled<Json<Alert>> {
    let id = request.id("alert")?;
    then(async move |_, caller| alerts::find_alert(&caller, id).await.map(Json))
}

fn close(request: &mut Request) -> Handled<Json<Alert>> {
    let (id, (resolution, reason)) = (request.id("alert")?, terms::closing_terms(&mut request.body)?);
    then(async move |_, caller| {
        alerts::close_alert(&caller, id, resolution, reason.as_deref()).await.map(Json)
    })
}
