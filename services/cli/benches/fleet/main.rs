//! A fleet on the real protocol, beside an audit table with a hash-chain trigger.
//!
//! With arguments it runs only those parts: `cargo bench --bench fleet -- trickle gateway`.
//! docs/performance.md has the method and the current figures.

mod alerts;
mod backlog;
mod baseline;
mod broker;
mod crowd;
mod evidence;
mod figures;
mod gateway;
mod hook;
mod host;
mod pass;
mod process;
mod queries;
mod reported;
mod rig;
mod trickle;
mod workload;

use std::{env, path::Path};

use anyhow::{Result, ensure};
use figures::Figures;
use rig::Rig;

const PARTS: [&str; 10] =
    ["baseline", "backlog", "trickle", "pass", "alerts", "gateway", "hook", "broker", "crowd", "year"];
const HOSTS: usize = 1000;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without that flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    ensure!(chosen.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {}", PARTS.join(", "));
    ensure!(cfg!(target_os = "linux"), "this benchmark reads /proc, and so runs on Linux only");
    _ = countersign_wire::tls::provider().install_default();
    process::allow_many_connections()?;
    // One thread, so that the fleet takes as little as it can from the server that it measures.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(run(|part| chosen.is_empty() || chosen.iter().any(|name| name == part)))
}

async fn run(wanted: impl Fn(&str) -> bool) -> Result<()> {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let receiver = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut rig = Rig::start(&format!("http://{}", receiver.local_addr()?)).await?;
    let mut figures = Figures::default();
    if wanted("baseline") {
        baseline::measure(&rig, &mut figures).await?;
    }
    let mut history = None;
    if wanted("backlog") || wanted("year") {
        history = Some(backlog::measure(&rig, &mut figures).await?);
    }
    let mut hosts = Vec::new();
    if wanted("trickle") || wanted("pass") {
        hosts = trickle::measure(&rig, &mut figures).await?;
    }
    if wanted("pass") {
        hosts = pass::measure(&mut rig, hosts, &mut figures).await?;
    }
    if wanted("alerts") {
        alerts::measure(&rig, receiver, &mut figures).await?;
    }
    if wanted("gateway") {
        gateway::measure(&rig, &mut figures).await?;
    }
    if wanted("hook") {
        hook::measure(&rig, &mut figures).await?;
    }
    if wanted("broker") {
        broker::measure(&rig, &mut figures).await?;
    }
    if wanted("crowd") {
        crowd::measure(&mut rig, hosts, &mut figures).await?;
    }
    if let Some(history) = history.filter(|_| wanted("year")) {
        history.grow_to_a_year(&mut rig, &mut figures).await?;
    }
    rig.stop().await?;
    figures.report(&scratch.with_file_name("fleet.json"))
}
