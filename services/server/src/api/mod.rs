//! The HTTP API. Handlers parse and authorize; the work is elsewhere.

mod alerts;
mod blocks;
mod delivery;
mod events;
mod evidence;
mod feed;
mod fleet;
mod forensic;
mod history;
mod integrity;
mod people;
mod personal_data;
mod retention;
mod rules;
mod sign_in;
mod tokens;

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use countersign_store::database;

use crate::{
    error::Error,
    http::{Download, Routes, then_openly},
    tenant::Tenants,
};

pub(crate) fn router() -> Router<Arc<Tenants>> {
    let mut routes = Routes::default();
    events::add(&mut routes);
    forensic::add(&mut routes);
    alerts::add(&mut routes);
    blocks::add(&mut routes);
    rules::add(&mut routes);
    feed::add(&mut routes);
    delivery::add(&mut routes);
    fleet::add(&mut routes);
    integrity::add(&mut routes);
    evidence::add(&mut routes);
    history::add(&mut routes);
    retention::add(&mut routes);
    personal_data::add(&mut routes);
    people::add(&mut routes);
    tokens::add(&mut routes);
    sign_in::add(&mut routes);
    routes.add_open("GET /healthz", "The process is up", |_| then_openly(async |_| Ok(ok())));
    routes.add_open(
        "GET /readyz",
        "It can write to its database, has the newest keys, and is not draining",
        |_| {
            then_openly(async |tenants: Arc<Tenants>| {
                let shared = &tenants.shared;
                if shared.draining.is_cancelled() {
                    return Err(Error::Draining);
                }
                let mut transaction = database::reserved(shared.database.directory()).await?;
                shared.keys.refresh(&mut transaction).await.map(|_| ok())
            })
        },
    );
    let (router, description) = routes.finish();
    router.route("/openapi.json", get(async move || Json(description.clone())))
}

fn ok() -> Download {
    Download { content_type: "text/plain", body: "ok\n".into() }
}
