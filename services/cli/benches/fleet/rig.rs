//! One server process on one PostgreSQL, which the baseline uses too.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value as Json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use crate::process::{Process, countersign, eventually};

/// All else is PostgreSQL's default, `fsync` and `synchronous_commit` included.
const SETTINGS: [&str; 2] = ["shared_buffers = '2GB'", "max_wal_size = '8GB'"];
/// Verification and expiry are measured apart, as the baseline's check is.
const SCHEDULE: &str = "check_every = '3650d'\n[integrity]\nverify_new_every = '3650d'";

pub struct Rig {
    pub server: Process,
    pub folder: TempDir,
    description: Json,
    client: Client,
}

/// The API, as one tenant's people.
#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    pub rig: &'a Rig,
    name: &'static str,
}

impl Rig {
    pub async fn start(webhook_url: &str) -> Result<Rig> {
        let folder = TempDir::with_prefix("countersign-fleet-")?;
        let (server, description) = serve(folder.path().join("server")).await?;
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let mut rig = Rig { server, folder, description, client };
        for setting in SETTINGS {
            rig.execute(&format!("ALTER SYSTEM SET {setting}")).await?;
        }
        let file = rig.folder.path().join("server/server.toml");
        let config = fs::read_to_string(&file)?;
        let (kept, _) = config.split_once("check_every").context("the configuration has no schedule")?;
        fs::write(file, format!("{kept}{SCHEDULE}\n[[webhook_destinations]]\nurl = '{webhook_url}'"))?;
        rig.restart().await?;
        Ok(rig)
    }

    /// So that what the server has used before does not count in its memory.
    pub async fn restart(&mut self) -> Result<()> {
        self.server.stop().await?;
        (self.server, self.description) = serve(self.folder.path().join("server")).await?;
        Ok(())
    }

    /// With it on, the server looks every five seconds for new records to verify, and for a pass that is due.
    pub async fn restart_verifying(&mut self, is_on: bool) -> Result<()> {
        let [off, on] = ["verify_new_every = '3650d'", "verify_new_every = '5s'"];
        let (from, to) = if is_on { (off, on) } else { (on, off) };
        let file = self.folder.path().join("server/server.toml");
        fs::write(&file, fs::read_to_string(&file)?.replace(from, to))?;
        self.restart().await
    }

    pub async fn stop(mut self) -> Result<()> {
        self.server.stop().await
    }

    /// Where backlogs go, and searches look.
    pub fn history(&self) -> Tenant<'_> {
        Tenant { rig: self, name: "acme" }
    }

    /// Where records trickle in.
    pub fn live(&self) -> Tenant<'_> {
        Tenant { rig: self, name: "globex" }
    }

    pub fn database_url(&self) -> Result<&str> {
        text(&self.description["database_url"])
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        let mut connection = PgConnection::connect(self.database_url()?).await?;
        Ok(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.map(drop)?)
    }

    /// Brings the database to rest, and gives the size of all its tables with their indexes.
    pub async fn settle(&self) -> Result<f64> {
        let uncompacted = "SELECT count(*)::float8 FROM logs WHERE compacted_size + 64 <= size";
        eventually("compaction", async || Ok(self.number(uncompacted).await? == 0.0)).await?;
        self.execute("VACUUM ANALYZE").await?;
        self.execute("CHECKPOINT").await?;
        self.number("SELECT sum(pg_total_relation_size(relid))::float8 FROM pg_stat_user_tables").await
    }

    pub async fn number(&self, sql: &str) -> Result<f64> {
        let mut connection = PgConnection::connect(self.database_url()?).await?;
        Ok(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut connection).await?)
    }
}

impl<'a> Tenant<'a> {
    pub fn trust_file(&self) -> Result<&'a str> {
        text(&self.rig.description["tenants"][self.name]["trust_file"])
    }

    pub async fn get(&self, role: &str, path: &str) -> Result<Response> {
        succeed(self.request(role, Method::GET, path)?).await
    }

    pub async fn post(&self, role: &str, path: &str, body: Json) -> Result<Response> {
        succeed(self.request(role, Method::POST, path)?.json(&body)).await
    }

    pub async fn enrollment(&self, terms: Json) -> Result<String> {
        let issued: Json = self.post("admin", "/v1/enrollments", terms).await?.json().await?;
        Ok(text(&issued["token"])?.into())
    }

    /// How many attempts the server counts.
    pub async fn attempts(&self) -> Result<u64> {
        let stats: Json = self.get("analyst", "/v1/stats").await?.json().await?;
        stats["total"].as_u64().context("the stats have no total")
    }

    fn request(&self, role: &str, method: Method, path: &str) -> Result<RequestBuilder> {
        let Rig { description, client, .. } = self.rig;
        let request = client.request(method, format!("{}{path}", text(&description["url"])?));
        let token = text(&description["tenants"][self.name]["tokens"][role])?;
        Ok(request.bearer_auth(token).header("audit-reason", "A benchmark"))
    }
}

pub fn text(value: &Json) -> Result<&str> {
    value.as_str().context("the server's answer lacks a field")
}

async fn succeed(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let (status, path) = (response.status(), response.url().path().to_owned());
    ensure!(status.is_success(), "{path} answered {status}: {}", response.text().await?);
    Ok(response)
}

async fn serve(folder: PathBuf) -> Result<(Process, Json)> {
    let ready = folder.join("dev.json");
    _ = fs::remove_file(&ready);
    let server =
        Process::spawn(countersign(&["server", "--dev"]).arg(folder).env("COUNTERSIGN_LOG", "warn"))?;
    eventually("the server", async || {
        server.resident_mib().context("the server stopped").map(|_| ready.exists())
    })
    .await?;
    Ok((server, serde_json::from_slice(&fs::read(ready)?)?))
}
