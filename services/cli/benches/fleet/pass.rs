//! What the scheduled full verification costs ingestion on the working day.

use anyhow::Result;
use countersign_clock::Clock;

use crate::{
    figures::Figures,
    host::{self, Batching, Host},
    process::eventually,
    rig::Rig,
};

/// A round lasts about as long as one step of a pass and its rest.
const RECORDS_A_ROUND: u64 = 150;

/// `hosts` have filled the log that the pass reads.
pub async fn measure(rig: &mut Rig, mut hosts: Vec<Host>, figures: &mut Figures) -> Result<Vec<Host>> {
    eprintln!("Trickling with and without a pass...");
    let mut seconds = [0.0; 2];
    // In this order, the tables' growth weighs on both alike.
    for is_on in [true, false, false, true] {
        host::prepare(&mut hosts, RECORDS_A_ROUND, Batching::Live)?;
        rig.settle().await?;
        schedule(rig, is_on).await?;
        let took;
        (hosts, took) = host::ship_all(hosts).await?;
        seconds[usize::from(is_on)] += took.as_secs_f64();
    }
    figures.set("pass_cost_percent", 100.0 * (1.0 - seconds[0] / seconds[1]));
    rig.restart_verifying(false).await.map(|()| hosts)
}

/// A server begins a pass if the last is a day old. It verifies new records either way.
async fn schedule(rig: &mut Rig, is_due: bool) -> Result<()> {
    let last = if is_due { 0 } else { Clock::system().now().ms() };
    let live = "tenant = (SELECT number FROM tenants WHERE name = 'globex')";
    rig.execute(&format!(
        "UPDATE logs SET pass = NULL, pass_claimed_ms = 0, verified_all_ms = {last}, verified_size = size WHERE {live}"
    ))
    .await?;
    rig.restart_verifying(true).await?;
    let begun = format!(
        "SELECT count(*)::float8 FROM logs WHERE {live} AND (pass IS NOT NULL OR pass_claimed_ms > 0)"
    );
    eventually("the pass to begin, or to stay away", async || Ok((rig.number(&begun).await? > 0.0) == is_due))
        .await
}
