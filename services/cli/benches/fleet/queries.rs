//! The first page of each filter, as the API serves it: 100 items, over HTTP, with a token.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use countersign_record::Time;
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::{
    figures::{Figures, percentile_ms},
    rig::{Tenant, text},
    workload::{self, ODD, ODD_HOST, TARGETS},
};

/// For each filter, taking its values in turn.
const REQUESTS: usize = 60;
const DAY: Duration = Duration::from_secs(86_400);

/// Each filter's p95, in milliseconds.
pub struct Timings(Vec<(&'static str, f64)>);

struct Filter {
    name: &'static str,
    is_forensic: bool,
    /// Common, rare and long unused ones. Each must find something.
    values: Vec<String>,
    /// One that finds nothing.
    absent: Option<String>,
}

pub async fn time_filters(tenant: Tenant<'_>, start: Time) -> Result<Timings> {
    eprintln!("Searching...");
    let mut timings = Vec::new();
    for Filter { name, is_forensic, values, absent } in filters(tenant, start).await? {
        let (role, route) =
            if is_forensic { ("investigator", "/v1/forensic/actions") } else { ("analyst", "/v1/actions") };
        let values =
            values.iter().map(|value| (value, true)).chain(absent.iter().map(|value| (value, false)));
        let mut samples = Vec::new();
        for (value, is_present) in values.cycle().take(REQUESTS) {
            let (page, took) = timed(tenant, role, &format!("{route}?{name}={value}")).await?;
            ensure!(page["items"][0].is_object() == is_present, "{name}={value} gives the wrong page");
            samples.push(took);
        }
        timings.push((name, percentile_ms(&mut samples, 95)));
    }
    Ok(Timings(timings))
}

impl Timings {
    pub fn note(&self, size: &str, figures: &mut Figures) {
        self.0.iter().for_each(|(name, ms)| figures.set(&format!("query_{name}_p95_ms_{size}"), *ms));
    }
}

pub fn compare(small: &Timings, large: &Timings, figures: &mut Figures) {
    let pairs = || small.0.iter().zip(&large.0).map(|((name, small), (_, large))| (name, *small, *large));
    large.note("10m", figures);
    figures.set("query_p95_ms", pairs().map(|(.., large)| large).fold(0.0, f64::max));
    figures.set("query_growth", pairs().map(|(_, small, large)| large / small).fold(0.0, f64::max));
}

/// For a year that begins and ends in the middle of a day.
pub async fn time_stats(tenant: Tenant<'_>, start: Time) -> Result<f64> {
    let mut samples = Vec::new();
    for hours in 0..REQUESTS as u32 {
        let since = start + DAY / 24 * hours;
        let (stats, took) =
            timed(tenant, "analyst", &format!("/v1/stats?since={since}&until={}", since + DAY * 360)).await?;
        ensure!(stats["total"].as_u64() > Some(4_000_000), "a year's stats lack attempts");
        samples.push(took);
    }
    Ok(percentile_ms(&mut samples, 95))
}

/// Of each operational filter over 30 days, taking its values in turn.
pub async fn time_filtered_stats(tenant: Tenant<'_>, start: Time, figures: &mut Figures) -> Result<()> {
    let (mut slowest, period) = (0.0, format!("since={}&until={}", start + DAY * 2, start + DAY * 32));
    for Filter { name, is_forensic, values, .. } in filters(tenant, start).await? {
        if is_forensic || ["since", "until"].contains(&name) {
            continue;
        }
        let mut samples = Vec::new();
        for value in values.iter().cycle().take(REQUESTS / 3) {
            samples.push(timed(tenant, "analyst", &format!("/v1/stats?{period}&{name}={value}")).await?.1);
        }
        let ms = percentile_ms(&mut samples, 95);
        figures.set(&format!("stats_{name}_p95_ms"), ms);
        slowest = ms.max(slowest);
    }
    figures.set("filtered_stats_p95_ms", slowest);
    Ok(())
}

async fn timed(tenant: Tenant<'_>, role: &str, path: &str) -> Result<(Json, Duration)> {
    let began = Instant::now();
    let body = tenant.get(role, path).await?.bytes().await?;
    let took = began.elapsed();
    Ok((serde_json::from_slice(&body)?, took))
}

async fn filters(tenant: Tenant<'_>, start: Time) -> Result<Vec<Filter>> {
    let (early, _) =
        timed(tenant, "analyst", &format!("/v1/actions?assurance=enforced&until={}", start + DAY * 9))
            .await?;
    let early = early["items"].as_array().context("a list has no items")?;
    let sampled = |pointer: &str| -> Result<Vec<String>> {
        early
            .iter()
            .step_by(10)
            .map(|item| Ok(text(item.pointer(pointer).unwrap_or_default())?.into()))
            .collect()
    };
    let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
    let of_hosts =
        |name: fn(usize) -> String| [ODD_HOST, 100, 250, 400, 550, 700, 850, 999].map(name).to_vec();
    let digests = |digest: fn(&str, usize) -> Vec<u8>, program| {
        vec![hex::encode(digest(program, 0)), hex::encode(digest(ODD, 0))]
    };
    let times = || [1, 10, 20].map(|days| (start + DAY * days).to_string()).to_vec();
    let (no_id, no_digest) = (countersign_record::Id::random().to_string(), "0".repeat(64));
    let nobody = Some("nobody");
    let operational = [
        ("since", times(), Some("2999-01-01")),
        ("until", times(), Some("2001-01-01")),
        ("host", of_hosts(workload::host_name), nobody),
        ("account", of_hosts(workload::account), nobody),
        ("person", of_hosts(|host| format!("person{host}")), nobody),
        ("program", words(&["claude", "gemini", ODD]), nobody),
        ("session", sampled("/actor/process_session")?, Some(&no_id)),
        (
            "destination",
            words(&["api0.example.com", "api199.example.com", "server-0", "docs299.example.org", ODD]),
            nobody,
        ),
        ("credential", words(&["cred-0", "cred-199", ODD]), nobody),
        ("name", words(&["Read", "WebFetch", "update_resource_499", ODD]), nobody),
        ("effect", words(&["read", "write", "destructive"]), None),
        ("assurance", words(&["enforced", "observed", "reported"]), None),
        ("category", words(&["completed", "destination_rejected", "local_failure"]), Some("network_failure")),
        ("uncertain", words(&["true", "false"]), None),
        ("call", sampled("/action/call_id")?, Some(&no_id)),
        ("operation", words(&["file.read", "git.push", "kubectl.*", "GET*resource498*"]), nobody),
        (
            "resource",
            words(&["acme/repository-0", "acme/repository-399", "acme/*", "*production*"]),
            Some("*nobody*"),
        ),
        ("signals", words(&["forced", "forced,default_branch"]), Some("tunnel")),
        ("conversation", sampled("/actor/process_session")?, Some(&no_id)),
        ("client", words(&["claude", "gemini"]), nobody),
        ("permission_mode", words(&["ask", "bypass"]), Some("plan")),
        ("request_id", sampled("/result/destination_request_id")?, nobody),
    ];
    let forensic = [
        ("executable_digest", digests(workload::program_digest, "claude"), Some(no_digest.as_str())),
        ("script_digest", digests(workload::script_digest, "gemini"), Some(&no_digest)),
        ("signing_authority", words(&["dpkg:nodejs", ODD]), nobody),
        ("approver", of_hosts(workload::account), nobody),
        (
            "target",
            vec![
                "res_0".into(),
                "src/file0.rs".into(),
                "src/file900.rs".into(),
                format!("res_{}", TARGETS / 100),
                ODD.into(),
            ],
            nobody,
        ),
    ];
    let all = operational
        .into_iter()
        .map(|query| (query, false))
        .chain(forensic.into_iter().map(|query| (query, true)));
    let filter = |((name, values, absent), is_forensic): ((_, _, Option<&str>), _)| Filter {
        name,
        is_forensic,
        values,
        absent: absent.map(Into::into),
    };
    Ok(all.map(filter).collect())
}
