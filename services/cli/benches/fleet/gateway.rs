//! A real gateway, shipping as usual, with this process as its agent.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Json as Body, Router, routing::post};
use countersign_clock::Clock;
use countersign_gateway::journal::Journal;
use countersign_ipc::home::Home;
use countersign_proof::seal::SEALER_LIFETIME;
use countersign_record::Id;
use serde_json::{Value as Json, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    process::Command,
    time::Instant,
};

use crate::{
    figures::{Figures, percentile_ms},
    process::{Process, countersign, eventually, stdout_of},
    rig::Rig,
    workload::Workload,
};

const CONTRACT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/contracts/start_deployment.toml");
const CALLS: usize = 300;
/// An agent's calls are seconds apart, so none waits for the shipping of the last.
pub const BETWEEN_CALLS: Duration = Duration::from_millis(20);
const WATCHED_IDLE: Duration = Duration::from_secs(20);

pub struct Workstation(PathBuf);

pub async fn measure(rig: &Rig, figures: &mut Figures) -> Result<()> {
    eprintln!("Calling through a gateway...");
    let station = Workstation::enroll(rig, "workstation").await?;
    let url = destination().await?;
    let mut gateway = station.start().await?;
    station.equip(&url).await?;
    let (sync, direct, through) =
        (station.time_syncs().await?, time_direct(&url).await?, station.time_calls().await?);
    figures.set("fsync_ms", sync);
    figures.set("gateway_overhead_ms", through - direct);

    eprintln!("Leaving it idle...");
    tokio::time::sleep(SEALER_LIFETIME + Duration::from_secs(5)).await;
    let sleeps = gateway.sleeps()?;
    tokio::time::sleep(WATCHED_IDLE).await;
    figures.set("gateway_idle_wakeups_per_s", (gateway.sleeps()? - sleeps) / WATCHED_IDLE.as_secs_f64());
    figures.set("gateway_rss_mib", gateway.resident_mib()?);
    gateway.stop().await?;

    for (records, size) in [(5000, "5k"), (50_000, "50k")] {
        eprintln!("Having it catch up on {records} records...");
        figures.set(&format!("catch_up_gateway_mib_{size}"), station.catch_up(records).await?);
    }
    Ok(())
}

async fn destination() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let deploy = async |_: String| {
        ([("x-request-id", "req_51ab")], Body(json!({ "id": "dep_9k2m", "state": "queued" })))
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/projects/{project}/deployments", post(deploy)))
            .into_future(),
    );
    Ok(url)
}

async fn median_ms(mut work: impl AsyncFnMut(usize) -> Result<()>) -> Result<f64> {
    let mut samples = Vec::new();
    for number in 1..=CALLS {
        let began = Instant::now();
        work(number).await?;
        samples.push(began.elapsed());
        tokio::time::sleep(BETWEEN_CALLS).await;
    }
    Ok(percentile_ms(&mut samples, 50))
}

async fn time_direct(url: &str) -> Result<f64> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    median_ms(async |_| {
        let request = client
            .post(format!("{url}/v1/projects/shop/deployments"))
            .json(&json!({ "environment": "staging" }));
        Ok(request.send().await?.error_for_status()?.bytes().await.map(drop)?)
    })
    .await
}

impl Workstation {
    pub async fn enroll(rig: &Rig, folder: &str) -> Result<Workstation> {
        let station = Workstation(rig.folder.path().join(folder));
        fs::create_dir(&station.0)?;
        fs::write(station.0.join("passphrase"), Id::random().to_string())?;
        station.run(&["enroll", &rig.live().enrollment(json!({})).await?]).await?;
        Ok(station)
    }

    pub async fn start(&self) -> Result<Process> {
        let gateway = Process::spawn(self.command(&["gateway"]).stdout(Stdio::null()))?;
        eventually("the gateway", async || Ok(self.run(&["status"]).await.is_ok())).await?;
        Ok(gateway)
    }

    async fn equip(&self, url: &str) -> Result<()> {
        let mut add = self.command(&["credential", "add", "deploy-production", "--bearer", "--url", url]);
        fs::write(self.0.join("key"), Id::random().to_string())?;
        stdout_of(add.stdin(File::open(self.0.join("key"))?).output().await?)?;
        self.run(&["contract", "add", CONTRACT]).await?;
        self.run(&["allow", &env::current_exe()?.to_string_lossy(), "--for", "1h"]).await.map(drop)
    }

    /// One page written in place, as the journal's write-ahead log is.
    pub async fn time_syncs(&self) -> Result<f64> {
        let file = File::create(self.0.join("synced"))?;
        median_ms(async |number| {
            Ok(file.write_all_at(&[number as u8; 4096], 0).and_then(|()| file.sync_all())?)
        })
        .await
    }

    async fn time_calls(&self) -> Result<f64> {
        let mut shim = self.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) =
            shim.stdin.take().zip(shim.stdout.take()).context("the shim has no pipes")?;
        let mut output = BufReader::new(output).lines();
        let mut ask = async |id: usize, method: &str, params: Json| {
            let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
            input.write_all(format!("{request}\n").as_bytes()).await?;
            anyhow::Ok(serde_json::from_str::<Json>(
                &output.next_line().await?.context("the shim has ended")?,
            )?)
        };
        let client = json!({ "name": "benchmark", "version": "1" });
        ask(
            0,
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        )
        .await?;
        let call = json!({ "name": "start_deployment", "arguments": { "project": "shop", "environment": "staging" } });
        median_ms(async |id| {
            let answer = ask(id, "tools/call", call.clone()).await?;
            ensure!(answer["result"]["structuredContent"]["state"] == "queued", "a call failed: {answer}");
            Ok(())
        })
        .await
    }

    /// The gateway's memory once it has shipped that many records, which were written while it was stopped.
    async fn catch_up(&self, records: usize) -> Result<f64> {
        let home = Home::at(self.0.join("home"));
        let enrollment = home.enrollment()?;
        let journal = Journal::open(&home, &enrollment, Clock::system())?;
        let mut workload = Workload::new(0, records as u64, enrollment.digest_key);
        for _ in 0..records {
            journal.append(workload.next_event().kind.context("an event is empty")?).await?;
        }
        drop(journal);
        // Locked, since unlocking takes more memory than all else.
        let mut gateway =
            Process::spawn(self.command(&["gateway"]).env_remove("COUNTERSIGN_PASSPHRASE_FILE"))?;
        let has_shipped = async || {
            let status = self.run(&["status", "--json"]).await.unwrap_or_default();
            Ok(serde_json::from_str::<Json>(&status).is_ok_and(|status| status["unshipped"] == 0))
        };
        let ((), peak) = gateway.peak_mib(eventually("the backlog", has_shipped)).await?;
        gateway.stop().await.map(|()| peak)
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        stdout_of(self.command(arguments).output().await?)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = countersign(arguments);
        command
            .env("COUNTERSIGN_HOME", self.0.join("home"))
            .env("COUNTERSIGN_PASSPHRASE_FILE", self.0.join("passphrase"));
        command.env("COUNTERSIGN_NOTIFY", "off").env("COUNTERSIGN_LOG", "warn");
        command
    }
}
