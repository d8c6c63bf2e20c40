//! The real hook, from the start of its process to its end, with this process as its agent.

use std::{fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use tokio::{io::AsyncWriteExt, time::Instant};

use crate::{
    figures::{Figures, percentile_ms},
    gateway::{BETWEEN_CALLS, Workstation},
    process::eventually,
    rig::Rig,
};

const CALLS: usize = 250;
const LINE: &str = "cargo test 2>&1 | tail -20 && git add -A && git commit -m \"$(cat <<'EOF'\nRound the total\nEOF\n)\" && git push";
const GIT_CONFIG: &str = "[remote \"origin\"]\n\turl = git@git.example.com:acme/shop.git\n";

pub async fn measure(rig: &Rig, figures: &mut Figures) -> Result<()> {
    eprintln!("Running hooks...");
    let station = Workstation::enroll(rig, "hooks").await?;
    let repository = rig.folder.path().join("shop");
    fs::create_dir_all(repository.join(".git"))?;
    fs::write(repository.join(".git/config"), GIT_CONFIG)?;
    fs::write(repository.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    let mut gateway = station.start().await?;
    figures.set("fsync_ms", station.time_syncs().await?);

    let mut answered = time_calls(&station, &repository, "answered", LINE, CALLS).await?;
    let with_starter_rules = median_of_starts(&answered);
    figures.set("hook_ms", percentile_ms(&mut answered, 50));
    figures.set("hook_p99_ms", percentile_ms(&mut answered, 99));
    gateway.signal(Signal::STOP)?;
    let stalled = time_calls(&station, &repository, "stalled", LINE, CALLS).await;
    gateway.signal(Signal::CONT)?;
    figures.set("hook_stalled_p99_ms", percentile_ms(&mut stalled?, 99));
    let has_all = async || {
        let stats: Json = rig
            .live()
            .get("analyst", "/v1/stats?resource=acme/shop&category=completed")
            .await?
            .json()
            .await?;
        Ok(stats["total"] == 2 * CALLS)
    };
    eventually("each call, with its repository", has_all).await?;

    for kilobytes in [10, 100, 1000] {
        let line = format!("{LINE}\n").repeat(kilobytes * 1000 / LINE.len());
        let mut long = time_calls(&station, &repository, &kilobytes.to_string(), &line, 5).await?;
        figures.set(&format!("hook_ms_{kilobytes}kb"), percentile_ms(&mut long, 50));
    }
    let rule = |number| {
        json!({
            "name": format!("rule-{number}"), "then": "deny", "why": "Open a pull request instead.",
            "when": { "operation": "git.*", "resource": [format!("*/team-{number}-*"), "*/vault"] },
            "unless": { "host_label": "release" },
        })
    };
    let published = rig
        .live()
        .post("admin", "/v1/rules", json!({ "rules": Vec::from_iter((0..1000).map(rule)) }))
        .await?;
    let (began, version) = (Instant::now(), published.json::<Json>().await?["version"].take());
    eventually("the rules", async || {
        Ok(serde_json::from_str::<Json>(&station.run(&["status", "--json"]).await?)?["rules_version"]
            == version)
    })
    .await?;
    figures.set("rules_in_force_ms", began.elapsed().as_secs_f64() * 1000.0);
    let judged = time_calls(&station, &repository, "rules", LINE, CALLS).await?;
    figures.set("hook_rules_added_ms", median_of_starts(&judged) - with_starter_rules);
    gateway.stop().await?;
    let by_file = time_calls(&station, &repository, "rules by file", LINE, CALLS).await?;
    figures.set("hook_rules_stopped_ms", median_of_starts(&by_file));
    Ok(())
}

/// Only the hook before a call judges it.
fn median_of_starts(samples: &[Duration]) -> f64 {
    percentile_ms(&mut Vec::from_iter(samples.iter().copied().step_by(2)), 50)
}

/// Each call has a hook before it and one after it.
async fn time_calls(
    station: &Workstation,
    repository: &Path,
    conversation: &str,
    line: &str,
    calls: usize,
) -> Result<Vec<Duration>> {
    let mut samples = Vec::new();
    for (number, event) in (0..calls).flat_map(|number| [(number, "PreToolUse"), (number, "PostToolUse")]) {
        let input = json!({
            "hook_event_name": event, "session_id": conversation, "cwd": repository, "permission_mode": "default",
            "tool_name": "Bash", "tool_use_id": number.to_string(), "tool_input": { "command": line },
        });
        let (input, began) = (input.to_string(), Instant::now());
        let mut hook = station.command(&["hook", "claude-code"]).stdin(Stdio::piped()).spawn()?;
        hook.stdin.take().context("the hook has no pipe")?.write_all(input.as_bytes()).await?;
        ensure!(hook.wait().await?.success(), "a hook failed");
        samples.push(began.elapsed());
        tokio::time::sleep(BETWEEN_CALLS).await;
    }
    Ok(samples)
}
