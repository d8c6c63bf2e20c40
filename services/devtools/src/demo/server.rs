//! The demo's development server, used as its users would.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use countersign_api::Role;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::process::{Daemons, STEP_TIMEOUT, countersign, report};

pub struct Server {
    pub url: String,
    pub description_file: PathBuf,
    pub trust_file: PathBuf,
    pub database_url: String,
    tokens: Json,
    client: Client,
}

impl Server {
    pub async fn start(folder: &Path, daemons: &mut Daemons, webhook_url: &str) -> Result<Server> {
        let dir = folder.join("server");
        let description_file = dir.join("dev.json");
        let ready = async || Ok(description_file.exists());
        let mut command = countersign(&["server", "--dev"])?;
        command.env("COUNTERSIGN__WEBHOOK_DESTINATIONS", format!("[{{ url = '{webhook_url}' }}]"));
        daemons.start("the server", command.arg(&dir), folder.join("server.log"), ready).await?;

        let description: Json = serde_json::from_slice(&fs::read(&description_file)?)?;
        Ok(Server {
            url: text(&description, "url")?.into(),
            description_file,
            trust_file: text(&description["tenants"]["acme"], "trust_file")?.into(),
            database_url: text(&description, "database_url")?.into(),
            tokens: description["tenants"]["acme"]["tokens"].clone(),
            // Plain HTTP on loopback needs no roots, and a bare machine has none.
            client: Client::builder().no_proxy().tls_certs_only([]).timeout(STEP_TIMEOUT).build()?,
        })
    }

    pub async fn enrollment_token(&self, owner: &str) -> Result<String> {
        let request = self.request("admin", Method::POST, "/v1/enrollments")?;
        Ok(text(&answer(request.json(&json!({"owner": owner}))).await?, "token")?.into())
    }

    pub async fn actions(&self) -> Result<Vec<Json>> {
        let mut page = answer(self.request("analyst", Method::GET, "/v1/actions")?).await?;
        Ok(serde_json::from_value(page["items"].take())?)
    }

    pub async fn forensic_view(&self, action: &Json) -> Result<Json> {
        let path = format!("/v1/forensic/actions/{}", text(action, "id")?);
        answer(self.request("investigator", Method::GET, &path)?.header("Audit-Reason", "the demo")).await
    }

    pub async fn verify(&self) -> Result<Json> {
        answer(self.request("admin", Method::POST, "/v1/verifications?wait=true")?).await
    }

    /// A `countersign` command, signed in with this role.
    pub fn command(&self, role: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = countersign(arguments)?;
        command.env("COUNTERSIGN_URL", &self.url).env("COUNTERSIGN_TOKEN", text(&self.tokens, role)?);
        Ok(command)
    }

    /// Alerts carry events, so no one role may subscribe to them.
    pub async fn add_webhook(&self, terms: &Json) -> Result<()> {
        let request = self.client.post(format!("{}/v1/webhooks", self.url));
        answer(request.bearer_auth(self.token_with_every_role().await?).json(terms)).await.map(drop)
    }

    pub async fn console_link(&self) -> Result<String> {
        Ok(format!("{}/sign-in?token={}", self.url, self.token_with_every_role().await?))
    }

    async fn token_with_every_role(&self) -> Result<String> {
        let roles = Role::ALL.map(Role::name).join(",");
        let mut command =
            countersign(&["tenant", "token", "acme", "--person", "you", "--role", &roles, "--config"])?;
        let issued = report(command.arg(self.description_file.with_file_name("server.toml"))).await?;
        Ok(text(&issued, "token")?.into())
    }

    /// The token goes into a file, which keeps the line short enough to read.
    pub fn curl_line(&self, role: &str, path: &str) -> Result<String> {
        let header_file = self.description_file.with_file_name(format!("{role}.header"));
        fs::write(&header_file, format!("Authorization: Bearer {}\n", text(&self.tokens, role)?))?;
        let quoted = header_file.to_string_lossy().replace('\'', r"'\''");
        Ok(format!("curl -s -H '@{quoted}' {}{path}", self.url))
    }

    fn request(&self, role: &str, method: Method, path: &str) -> Result<RequestBuilder> {
        Ok(self.client.request(method, format!("{}{path}", self.url)).bearer_auth(text(&self.tokens, role)?))
    }
}

async fn answer(request: RequestBuilder) -> Result<Json> {
    let response = request.send().await?;
    let (status, path) = (response.status(), response.url().path().to_owned());
    let body = response.text().await?;
    ensure!(status.is_success(), "{path} answered {status}: {body}");
    Ok(serde_json::from_str(&body)?)
}

fn text<'a>(object: &'a Json, name: &str) -> Result<&'a str> {
    object[name].as_str().with_context(|| format!("the server gave no `{name}`"))
}
