//! A port on loopback, to which a browser on this machine brings the answer to a sign-in.

use std::{ffi::OsStr, time::Duration};

use axum::{Router, extract::RawQuery, response::Html, routing::get};
use countersign_platform::desktop;
use tokio::{net::TcpListener, sync::mpsc};

use crate::{
    exit::{Failure, Outcome},
    output::visible,
};

/// The server's ticket lasts no longer.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Redirect {
    listener: TcpListener,
    pub port: u16,
}

impl Redirect {
    /// With port 0, any free one will do.
    pub async fn listen(port: u16) -> Outcome<Redirect> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        Ok(Redirect { port: listener.local_addr()?.port(), listener })
    }

    /// Has the person open `url`, and gives the query with which the browser comes back.
    pub async fn visit(self, url: &str, browser: Option<&OsStr>, without_browser: &str) -> Outcome<String> {
        // Anything else would be a file or a program to the opener.
        let is_address = ["https://", "http://"].iter().any(|scheme| url.starts_with(scheme));
        let state = url.split(['?', '&']).find(|part| is_address && part.starts_with("state="));
        let state =
            state.ok_or_else(|| Failure::refused("the server gave no address to sign in at"))?.to_owned();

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
        tokio::spawn(axum::serve(self.listener, Router::new().route("/", get(take))).into_future());

        eprintln!(
            "Open {}\nin a browser that reaches port {} of this machine. Waiting…",
            visible(url),
            self.port
        );
        if browser.is_some_and(|browser| desktop::open(browser, url).is_err()) {
            eprintln!("No browser could be started. {without_browser}");
        }
        let answer = tokio::time::timeout(PATIENCE, answers.recv()).await.ok().flatten();
        answer.ok_or_else(|| Failure::refused("the sign-in took more than 10 minutes; begin again"))
    }
}
