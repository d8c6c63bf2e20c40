//! A stand-in for the security team's chat channel. It takes messages in Slack's format.

use std::{io, sync::Arc};

use axum::{Json, Router, routing::post};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

pub struct Chat {
    pub url: String,
    messages: Arc<Mutex<Vec<Value>>>,
}

impl Chat {
    pub async fn start() -> io::Result<Chat> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let chat =
            Chat { url: format!("http://{}/security", listener.local_addr()?), messages: Arc::default() };
        let messages = chat.messages.clone();
        let take = async move |Json(message)| messages.lock().push(message);
        tokio::spawn(axum::serve(listener, Router::new().route("/security", post(take))).into_future());
        Ok(chat)
    }

    /// The lines of each message.
    pub fn messages(&self) -> Vec<Vec<String>> {
        let lines = |message: &Value| {
            let blocks = message["blocks"].as_array().into_iter().flatten();
            blocks.filter_map(|block| block["text"]["text"].as_str().map(Into::into)).collect()
        };
        self.messages.lock().iter().map(lines).collect()
    }
}
