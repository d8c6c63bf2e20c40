//! Sign-in in a browser on this machine, which brings the provider's answer to a port on loopback.

use std::{ffi::OsStr, time::Duration};

use axum::{Router, extract::RawQuery, response::Html, routing::get};
use countersign_api::{BrowserFlow, SignedIn};
use countersign_platform::desktop;
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};

use super::Client;
use crate::{
    exit::{Failure, Outcome},
    output::visible,
};

/// The server's ticket lasts no longer.
const PATIENCE: Duration = Duration::from_secs(600);

pub async fn sign_in(client: &Client, tenant: &str, browser: Option<&OsStr>) -> Outcome<SignedIn> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let begun = client
        .post::<BrowserFlow>(&["sign-ins", "browser"], json!({ "tenant": tenant, "port": port }))
        .await?;
    // Anything else would be a file or a program to the opener.
    let is_address = ["https://", "http://"].iter().any(|scheme| begun.url.starts_with(scheme));
    let state = begun.url.split(['?', '&']).find(|part| is_address && part.starts_with("state="));
    let state = state.ok_or_else(|| Failure::refused("the server gave no address to sign in at"))?.to_owned();

    let (sender, mut answers) = mpsc::channel(1);
    let take = async move |RawQuery(query): RawQuery| {
        // Any page can make a browser call this port.
        let words = match query.filter(|query| query.split('&').any(|part| part == state)) {
            Some(query) => sender
                .try_send(query)
                .map_or("", |()| "You can close this page. Your terminal says how it went."),
            None => "This is not the sign-in that your terminal waits for.",
        };
        // With no icon named, the browser would ask for one after this port has closed.
        Html(format!("<!doctype html><title>Countersign</title><link rel=icon href=data:,><p>{words}"))
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(take))).into_future());

    eprintln!(
        "Open {}\nin a browser that reaches port {port} of this machine. Waiting…",
        visible(&begun.url)
    );
    if browser.is_some_and(|browser| desktop::open(browser, &begun.url).is_err()) {
        eprintln!("No browser could be started. With --device, you sign in on any other machine.");
    }
    let answer = tokio::time::timeout(PATIENCE, answers.recv()).await.ok().flatten();
    let answer =
        answer.ok_or_else(|| Failure::refused("the sign-in took more than 10 minutes; begin again"))?;
    let finished =
        client.post(&["sign-ins", "browser", "finish"], json!({ "id": begun.id, "answer": answer })).await?;
    Ok(finished.value)
}
