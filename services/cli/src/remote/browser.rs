//! Sign-in in a browser on this machine.

use std::ffi::OsStr;

use countersign_api::{BrowserFlow, SignedIn};
use serde_json::json;

use super::Client;
use crate::{exit::Outcome, redirect::Redirect};

pub async fn sign_in(client: &Client, tenant: &str, browser: Option<&OsStr>) -> Outcome<SignedIn> {
    let redirect = Redirect::listen(0).await?;
    let terms = json!({ "tenant": tenant, "port": redirect.port });
    let begun = client.post::<BrowserFlow>(&["sign-ins", "browser"], terms).await?;
    let answer =
        redirect.visit(&begun.url, browser, "With --device, you sign in on any other machine.").await?;
    let finished =
        client.post(&["sign-ins", "browser", "finish"], json!({ "id": begun.id, "answer": answer })).await?;
    Ok(finished.value)
}
