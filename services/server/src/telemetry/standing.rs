//! How each tenant stands, as the database has it. Every replica reports the same figures.

use std::sync::Arc;

use countersign_record::Time;

use super::{METER, ingest};
use crate::{error::Result, log::State, retention, tenant::Tenant};

pub(crate) async fn watch(tenant: Arc<Tenant>) {
    ingest::start_counting(&tenant);
    loop {
        let is_read = read(&tenant).await.is_ok();
        set(
            &tenant,
            "countersign.standing.stale",
            "1 if the gauges from the database could not be read",
            f64::from(!is_read),
        );
        tenant.shared.clock.sleep(tenant.shared.config.metrics.read_every.0).await;
    }
}

async fn read(tenant: &Tenant) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    let state = State::read(tenant, &mut transaction).await?;
    let signed = state.signed(tenant).ok().flatten().map_or(0, |it| it.checkpoint.size);
    let query = sqlx::query_as::<_, (Option<i64>, i64)>(
        "SELECT (SELECT time_ms FROM leaves WHERE tenant = $1 AND index >= $2 ORDER BY index LIMIT 1),
                (SELECT count(*) FROM findings WHERE tenant = $1 AND resolved_ms IS NULL)",
    );
    let (unsigned_ms, findings) =
        query.bind(tenant.number).bind(signed.cast_signed()).fetch_one(&mut *transaction).await?;
    drop(transaction);
    let age = unsigned_ms.map_or(0.0, |ms| tenant.now().since(Time::from_ms(ms)).as_secs_f64());
    let age_gauge = METER.f64_gauge("countersign.checkpoint.age").with_unit("s");
    age_gauge
        .with_description("Of the oldest leaf that no checkpoint covers")
        .build()
        .record(age, &tenant.label);
    set(
        tenant,
        "countersign.log.halted",
        "1 if the log takes and signs nothing",
        f64::from(state.halted.is_some()),
    );
    set(tenant, "countersign.findings.open", "Findings that are not resolved", findings as f64);
    let overdue = retention::overdue(tenant).await?;
    set(tenant, "countersign.retention.overdue", "Records that should have been deleted", overdue as f64);
    Ok(())
}

fn set(tenant: &Tenant, name: &'static str, description: &'static str, value: f64) {
    METER.f64_gauge(name).with_description(description).build().record(value, &tenant.label);
}
