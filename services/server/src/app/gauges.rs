//! How each tenant stands, as the database has it. Every replica reports the same figures.

use std::sync::Arc;

use countersign_record::Time;
use countersign_store as store;

use crate::{
    delivery,
    error::Result,
    integrity,
    log::State,
    retention,
    telemetry::{self, METER},
    tenant::Tenant,
};

pub(crate) async fn watch(tenant: Arc<Tenant>) {
    telemetry::start_counting(&tenant.label);
    loop {
        telemetry::set_stale(tenant.id, read(&tenant).await.is_err());
        tenant.shared.clock.sleep(tenant.shared.config.metrics.read_every.0).await;
    }
}

async fn read(tenant: &Tenant) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    let state = State::read(tenant, &mut transaction).await?;
    let signed = state.signed(tenant).ok().flatten().map_or(0, |it| it.checkpoint.size);
    let verified = store::logs::read(&mut transaction).await?.verified_size;
    let oldest_unsigned = store::leaves::time_from(&mut transaction, signed).await?;
    let oldest_unverified = store::leaves::time_from(&mut transaction, verified).await?;
    let made = store::leaves::time_from(&mut transaction, 0).await?;
    let findings = store::findings::count_open(&mut transaction).await?;
    let unjudged = store::alerts::cursor(&mut transaction).await?;
    let oldest_unjudged = store::leaves::time_from(&mut transaction, unjudged).await?;
    let alerts: i64 = store::alerts::count_open(&mut transaction).await?.iter().map(|(_, count)| count).sum();
    drop(transaction);
    let set = |name: &'static str, description: &'static str, value: f64| {
        METER.f64_gauge(name).with_description(description).build().record(value, &tenant.label);
    };
    let set_age = |name: &'static str, description: &'static str, since: Option<Time>| {
        let age = since.map_or(0.0, |since| tenant.now().since(since).as_secs_f64());
        METER.f64_gauge(name).with_unit("s").with_description(description).build().record(age, &tenant.label);
    };
    set_age("countersign.checkpoint.age", "Of the oldest leaf that no checkpoint covers", oldest_unsigned);
    set_age(
        "countersign.verification.lag",
        "The age of the oldest leaf that is not verified",
        oldest_unverified,
    );
    set("countersign.log.halted", "1 if the log takes and signs nothing", f64::from(state.halted.is_some()));
    set("countersign.findings.open", "Findings that are neither resolved nor acknowledged", findings as f64);
    set("countersign.alerts.open", "Alerts that nobody has closed", alerts as f64);
    set_age(
        "countersign.alerts.lag",
        "The age of the oldest leaf that has not been looked at for alerts",
        oldest_unjudged,
    );
    let coverage = integrity::pass_coverage(tenant).await?;
    set_age(
        "countersign.verification.pass_age",
        "The time since the last complete pass began, or else since the tenant was made",
        coverage.last_complete.or(made),
    );
    set(
        "countersign.verification.pass_progress",
        "How far the pass has got that is under way, from 0 to 1. It is 1 if none is",
        coverage.progress.unwrap_or(1.0),
    );
    let overdue = retention::overdue(tenant).await?;
    set("countersign.retention.overdue", "Records that should have been deleted", overdue as f64);
    let outlets = delivery::backlogs(tenant).await?;
    let failing = outlets.iter().filter(|it| it.error.is_some()).count();
    set("countersign.delivery.failing", "Collectors and webhooks whose last attempt failed", failing as f64);
    let oldest = outlets.iter().filter_map(|it| it.since).min();
    set_age(
        "countersign.delivery.lag",
        "The age of the oldest event, finding or alert that waits to be sent",
        oldest,
    );
    Ok(())
}
