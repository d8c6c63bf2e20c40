//! One POST to a target, and what came of it.

use std::{error::Error as _, time::Duration};

use countersign_store as store;
use reqwest::{
    Client, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use tokio::sync::OnceCell;
use url::Url;

use crate::error::{Error, Result};

pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const JSON: &str = "application/json";
const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// Made at first use, since it reads the system's roots.
#[derive(Default)]
pub(crate) struct Outbound(OnceCell<Client>);

/// Why nothing was delivered. `cause` holds nothing of the URL's path or of the answer's body.
pub(super) struct Failure {
    pub cause: String,
    pub status: Option<StatusCode>,
    pub retry_after: Duration,
}

impl Outbound {
    /// Gives the first part of a successful answer's body.
    pub(super) async fn post(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        content_type: &'static str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        // A redirect would lead to a place that nobody allowed.
        let client = Client::builder().timeout(ANSWER_TIMEOUT).redirect(Policy::none());
        let client = client.user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")));
        let client = self.0.get_or_try_init(|| async { client.build() }).await?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let mut response = client.post(url.clone()).headers(headers).body(body).send().await?;
        let status = response.status();
        if !status.is_success() {
            let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            let retry_after = Duration::from_secs(seconds.unwrap_or(0));
            return Err(Failure {
                cause: format!("it answered {status}"),
                status: Some(status),
                retry_after,
            });
        }
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.extend(chunk);
        }
        Ok(answer)
    }
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Failure {
        Failure { cause: cause.into(), status: None, retry_after: Duration::ZERO }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            return Failure::new(format!("it did not answer within {} seconds", ANSWER_TIMEOUT.as_secs()));
        }
        let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
        Failure::new(
            innermost.map_or("it cannot be reached".into(), |it| format!("it cannot be reached: {it}")),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::new(error.for_caller().1)
    }
}

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Failure {
        Error::from(error).into()
    }
}
