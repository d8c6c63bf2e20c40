//! The part of the story in which an outsider checks the server.

use std::path::Path;

use anyhow::Result;
use serde_json::Value as Json;
use sqlx::{Connection, PgConnection, types::Uuid};

use super::{
    narration::{chapter, confirm, paragraph},
    process::{countersign, report, succeed},
    server::Server,
};
use crate::tampering::edit_leaves;

pub async fn catch_a_removed_host(folder: &Path, server: &Server, host_name: &str) -> Result<()> {
    chapter("6. Nor can the server's owner remove a host")?;
    let whole = export_and_verify(folder, server).await?;
    confirm(
        whole["ok"] == true,
        &format!("An auditor verifies an export offline: {} records.", whole["records"]),
    )?;

    paragraph(&format!(
        "The database's owner deletes every record of {host_name}, and its heads in the log."
    ))?;
    let mut database = PgConnection::connect(&server.database_url).await?;
    let (tenant, host): (i32, Uuid) = sqlx::query_as("SELECT tenant, id FROM hosts WHERE name = $1")
        .bind(host_name)
        .fetch_one(&mut database)
        .await?;
    let hidden = edit_leaves(&server.database_url, tenant, |leaves| {
        Vec::from_iter(leaves.extract_if(.., |leaf| leaf.batch.chain.0 == host))
    })
    .await?;
    let cut = export_and_verify(folder, server).await?;
    let named =
        cut["problems"].as_array().into_iter().flatten().any(|problem| problem["host"] == host.to_string());
    confirm(
        cut["ok"] == false && named,
        &format!("The next export fails, and `countersign verify` names the host: {host}."),
    )?;

    edit_leaves(&server.database_url, tenant, |leaves| leaves.extend(hidden)).await?;
    confirm(
        export_and_verify(folder, server).await?["ok"] == true,
        "With the rows put back, it verifies again.",
    )
}

pub async fn export_and_verify(folder: &Path, server: &Server) -> Result<Json> {
    let bundle = folder.join("evidence.bundle");
    succeed(server.command("compliance", &["export", "--out"])?.arg(&bundle)).await?;
    report(countersign(&["verify"])?.arg(&bundle).arg("--trust").arg(&server.trust_file)).await
}
