//! Has a tenant's record checked: its bundle by `countersign verify`, and its tables by the server.

use std::{fs::File, io::Write, process::Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use crate::{
    process::{Process, countersign},
    rig::Tenant,
};

const RUNS: usize = 3;

pub struct Checked {
    /// From the start of the process to its end, in the median run.
    pub records_per_s: f64,
    pub server_mib: f64,
    pub verifier_mib: f64,
}

pub async fn export_and_verify(tenant: Tenant<'_>, records: u64) -> Result<Checked> {
    eprintln!("Exporting and verifying {records} records...");
    let bundle = tempfile::NamedTempFile::new_in(tenant.rig.folder.path())?;
    let ((), server_mib) = tenant.rig.server.peak_mib(export(tenant, bundle.as_file())).await?;
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let mut command = countersign(&["verify", "--json", "--trust", tenant.trust_file()?]);
        let began = Instant::now();
        let (printed, mib) =
            Process::spawn(command.arg(bundle.path()).stdout(Stdio::piped()))?.finish().await?;
        runs.push((began.elapsed(), mib));
        let report = serde_json::from_str::<Json>(&printed)?;
        ensure!(
            report["ok"] == true && report["present"] == records,
            "the bundle does not prove what was sent"
        );
    }
    runs.sort_by_key(|(took, _)| *took);
    let (took, verifier_mib) = runs[RUNS / 2];
    Ok(Checked { records_per_s: records as f64 / took.as_secs_f64(), server_mib, verifier_mib })
}

/// Records a second, and the server's memory, in the full verification that includes the search rows.
pub async fn audit(tenant: Tenant<'_>, records: u64) -> Result<(f64, f64)> {
    eprintln!("Having the server verify {records} records and their search rows...");
    let began = Instant::now();
    let verification = tenant.post("compliance", "/v1/verifications?wait=true", json!({}));
    let (answer, mib) = tenant.rig.server.peak_mib(verification).await?;
    let report = answer.json::<Json>().await?;
    ensure!(report["ok"] == true && report["present"] == records, "the server does not prove what was sent");
    Ok((records as f64 / began.elapsed().as_secs_f64(), mib))
}

async fn export(tenant: Tenant<'_>, mut file: &File) -> Result<()> {
    let mut response = tenant.post("compliance", "/v1/exports", json!({})).await?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
    }
    // So that writing it back does not fall into the next measurement.
    Ok(file.sync_all()?)
}
