//! Hosts catch up in full batches: first on a tenth of a year, and then on the rest.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use countersign_clock::Clock;
use countersign_record::Time;
use serde_json::{Value as Json, json};

use crate::{
    HOSTS, evidence,
    figures::Figures,
    host::{self, Batching, Host, Totals},
    queries::{self, Timings},
    rig::Rig,
    workload::TimeSpan,
};

const ERAS: usize = 10;
const RECORDS_AN_ERA: u64 = 1000;
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub struct History {
    hosts: Vec<Host>,
    start: Time,
    /// By the server's clock.
    first_era_received: Time,
    at_a_million: Timings,
}

pub async fn measure(rig: &Rig, figures: &mut Figures) -> Result<History> {
    let start = Clock::system().now() - YEAR;
    let hosts = host::enroll(rig.history(), 0..HOSTS, true).await?;
    rig.settle().await?;
    let ((hosts, totals, took), peak) = rig.server.peak_mib(catch_up(rig, hosts, start, 0)).await?;
    let records = totals.records as f64;
    figures.set("backlog_records_per_s", records / took.as_secs_f64());
    figures.set("backlog_bytes_per_record", rig.settle().await? / records);
    figures.set("sealed_bytes_per_record", totals.record_bytes as f64 / records);
    figures.set("records_per_action", records / totals.attempts as f64);
    figures.set("catch_up_server_mib_1m", peak);

    let checked = evidence::export_and_verify(rig.history(), totals.records).await?;
    figures.set("backlog_verify_records_per_s", checked.records_per_s);
    figures.set("verify_mib_1m", checked.verifier_mib);
    let at_a_million = queries::time_filters(rig.history(), start).await?;
    at_a_million.note("1m", figures);
    Ok(History { hosts, start, first_era_received: Clock::system().now(), at_a_million })
}

impl History {
    pub async fn grow_to_a_year(self, rig: &mut Rig, figures: &mut Figures) -> Result<()> {
        let History { mut hosts, start, first_era_received, at_a_million } = self;
        rig.restart().await?;
        let first_records = HOSTS as u64 * RECORDS_AN_ERA;
        figures.set(
            "export_server_mib_1m",
            evidence::export_and_verify(rig.history(), first_records).await?.server_mib,
        );
        audit(rig, first_records, "1m", figures).await?;
        let grow = async {
            for span in 1..ERAS - 1 {
                (hosts, ..) = catch_up(rig, hosts, start, span).await?;
            }
            catch_up(rig, hosts, start, ERAS - 1).await
        };
        let ((_, totals, took), peak) = rig.server.peak_mib(grow).await?;
        figures.set("backlog_records_per_s_10m", first_records as f64 / took.as_secs_f64());
        figures.set("catch_up_server_mib_10m", peak);
        rig.settle().await?;
        queries::compare(&at_a_million, &queries::time_filters(rig.history(), start).await?, figures);
        figures.set("stats_p95_ms", queries::time_stats(rig.history(), start).await?);
        queries::time_filtered_stats(rig.history(), start, figures).await?;

        rig.restart().await?;
        let checked = evidence::export_and_verify(rig.history(), totals.records).await?;
        figures.set("export_server_mib_10m", checked.server_mib);
        figures.set("backlog_verify_records_per_s_10m", checked.records_per_s);
        figures.set("verify_mib_10m", checked.verifier_mib);
        audit(rig, totals.records, "10m", figures).await?;

        rig.restart().await?;
        let since_first_era = Clock::system().now().since(first_era_received);
        expire(rig, since_first_era, "1m", figures).await?;
        expire(rig, Duration::from_secs(1), "9m", figures).await
    }
}

async fn catch_up(
    rig: &Rig,
    mut hosts: Vec<Host>,
    start: Time,
    number: usize,
) -> Result<(Vec<Host>, Totals, Duration)> {
    eprintln!("Shipping backlog {} of {ERAS}...", number + 1);
    // A host has about ten sessions in an span, which these pauses spread over most of it.
    let era_ms = YEAR.as_millis() as i64 / ERAS as i64;
    let span = TimeSpan { number, start_ms: start.ms() + era_ms * number as i64, pause_ms: era_ms / 6 };
    hosts.iter_mut().for_each(|host| host.workload.enter(span));
    let totals = host::prepare(&mut hosts, RECORDS_AN_ERA, Batching::Full)?;
    let (hosts, took) = host::ship_all(hosts).await?;
    ensure!(
        rig.history().attempts().await? == totals.attempts,
        "the server counts other attempts than were sent"
    );
    Ok((hosts, totals, took))
}

async fn audit(rig: &Rig, records: u64, size: &str, figures: &mut Figures) -> Result<()> {
    let (records_per_s, mib) = evidence::audit(rig.history(), records).await?;
    figures.set(&format!("audit_records_per_s_{size}"), records_per_s);
    figures.set(&format!("audit_server_mib_{size}"), mib);
    Ok(())
}

async fn expire(rig: &Rig, keep: Duration, size: &str, figures: &mut Figures) -> Result<()> {
    eprintln!("Expiring...");
    let policy = json!({ "keep": format!("{}s", keep.as_secs()), "requirement": "A benchmark", "owner": "compliance" });
    rig.history().post("compliance", "/v1/retention/policies", policy).await?;
    let began = tokio::time::Instant::now();
    let history = rig.history();
    let run = history.post("compliance", "/v1/retention/runs?wait=true", json!({}));
    let (run, peak) = rig.server.peak_mib(run).await?;
    let expired = run.json::<Json>().await?["expired"].as_f64().context("the run has no count")?;
    figures.set(&format!("expired_records_{size}"), expired);
    figures.set(&format!("expiry_records_per_s_{size}"), expired / began.elapsed().as_secs_f64());
    figures.set(&format!("expiry_server_mib_{size}"), peak);
    Ok(())
}
