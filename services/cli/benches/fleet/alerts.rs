//! What raising alerts costs ingestion, and how soon a webhook hears of one.

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, ensure};
use axum::{Json as Body, Router, routing::post};
use countersign_clock::Clock;
use countersign_record::Time;
use serde_json::{Value as Json, json};
use tokio::net::TcpListener;

use crate::{
    HOSTS,
    figures::{Figures, percentile_ms},
    host::{self, Batching, Host},
    process::eventually,
    rig::Rig,
    trickle,
};

const ROUNDS: usize = 4;

/// The tenant has the starter rules.
pub async fn measure(rig: &Rig, receiver: TcpListener, figures: &mut Figures) -> Result<()> {
    let mut hosts = trickle::enroll(rig, 20 * HOSTS..21 * HOSTS).await?;
    let mut trickle_rate = 0.0;
    for (name, batching, records) in [("backlog", Batching::Full, 200), ("trickle", Batching::Live, 30)] {
        eprintln!("Shipping a {name}, with and without alerts...");
        let mut seconds = [0.0; 2];
        // In the order on, off, off, on, so that the tables' growth weighs on both alike.
        for is_on in [true, false, false, true].into_iter().cycle().take(2 * ROUNDS) {
            let took;
            (hosts, took) = ship(rig, hosts, (records, batching), is_on).await?;
            seconds[usize::from(is_on)] += took;
        }
        figures.set(&format!("alerts_{name}_cost_percent"), 100.0 * (1.0 - seconds[0] / seconds[1]));
        trickle_rate = (ROUNDS * HOSTS) as f64 * records as f64 / seconds[1];
    }
    time_messages(rig, hosts, trickle_rate / 3.0, receiver, figures).await
}

/// Without the right to move its cursor, the server raises nothing, and only tries again once a second.
async fn ship(
    rig: &Rig,
    mut hosts: Vec<Host>,
    load: (u64, Batching),
    is_on: bool,
) -> Result<(Vec<Host>, f64)> {
    host::prepare(&mut hosts, load.0, load.1)?;
    rig.settle().await?;
    if !is_on {
        rig.execute("REVOKE UPDATE ON alert_cursors FROM countersign_service").await?;
    }
    let (hosts, took) = host::ship_all(hosts).await?;
    rig.execute("GRANT UPDATE ON alert_cursors TO countersign_service").await?;
    caught_up(rig).await?;
    Ok((hosts, took.as_secs_f64()))
}

async fn caught_up(rig: &Rig) -> Result<()> {
    let behind = "SELECT count(*)::float8 FROM logs JOIN alert_cursors USING (tenant) WHERE leaf < size";
    eventually("the alerts", async || Ok(rig.number(behind).await? == 0.0)).await
}

/// A rule on some pushes raises about ten alerts a second.
async fn time_messages(
    rig: &Rig,
    mut hosts: Vec<Host>,
    batches_per_s: f64,
    receiver: TcpListener,
    figures: &mut Figures,
) -> Result<()> {
    eprintln!("Sending alerts to a webhook...");
    let webhook = json!({ "url": format!("http://{}", receiver.local_addr()?), "kinds": ["alert"] });
    let (sender, messages) = mpsc::channel();
    let sender = Arc::new(sender);
    let take = async move |Body::<Json>(message)| drop(sender.send((Clock::system().now(), message)));
    tokio::spawn(axum::serve(receiver, Router::new().route("/", post(take))).into_future());

    let mut rules: Json = rig.live().get("admin", "/v1/rules").await?.json().await?;
    let mut rules: Vec<Json> = serde_json::from_value(rules["rules"].take())?;
    rules.push(json!({ "name": "push", "then": "alert", "when": { "resource": "acme/repository-1*" } }));
    rig.live().post("admin", "/v1/rules", json!({ "rules": rules })).await?;
    rig.live().post("admin", "/v1/people/admin/roles", json!({ "roles": ["admin", "analyst"] })).await?;
    rig.live().post("admin", "/v1/webhooks", webhook).await?;

    host::prepare(&mut hosts, 100, Batching::Live)?;
    trickle::at_rate(hosts, batches_per_s).await?;
    caught_up(rig).await?;
    let waiting = "SELECT count(*)::float8 FROM webhook_outbox";
    eventually("the messages", async || Ok(rig.number(waiting).await? == 0.0)).await?;

    let mut delays = Vec::new();
    for (arrived, message) in messages.try_iter() {
        let id = message["data"]["first_action"]["id"].as_str().context("an alert has no action")?;
        delays.push(arrived.since(first_received(rig, id).await?));
    }
    ensure!(delays.len() >= 100, "too few alerts for a percentile");
    figures.set("alert_messages", delays.len() as f64);
    figures.set("alert_ms", percentile_ms(&mut delays, 50));
    figures.set("alert_p99_ms", percentile_ms(&mut delays, 99));
    Ok(())
}

/// When the server took the start of an action. The action's own `received_at` moves on to its finish.
async fn first_received(rig: &Rig, action: &str) -> Result<Time> {
    let (chain, sequence) = action.split_once('.').context("an action's id has no dot")?;
    let sql = format!(
        "SELECT times[array_position(indexes, i)]::float8 FROM (
            SELECT tenant AS t, indexes[width_bucket({sequence}::bigint - 1, sequences) + 1] AS i FROM chain_leaves
            WHERE chain = '{chain}' AND {sequence} <= ANY(sequences) ORDER BY part LIMIT 1
        ) its, runs WHERE tenant = t AND last_index BETWEEN i AND (i | 63) AND i = ANY(indexes)"
    );
    Ok(Time::from_ms(rig.number(&sql).await? as i64))
}
