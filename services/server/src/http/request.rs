use std::{str::FromStr, time::Duration};

use axum::{
    RequestPartsExt,
    body::{Body, Bytes, HttpBody},
    extract::{self, Path},
    http::HeaderMap,
};
use countersign_record::{grammar::REASON, limits};

use super::Fields;
use crate::{
    access::ForensicReason,
    error::{Error, Result},
};

const MAX_BODY_BYTES: usize = 64 * 1024;
/// These take a whole file of rules, or a contract, and only from people who are signed in.
const LARGE_BODIES: [&str; 2] = ["POST /v1/rules", "POST /v1/contracts"];
const MAX_LARGE_BODY_BYTES: usize = 2 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(15);

/// What a handler may read.
pub(crate) struct Request {
    pub query: Fields,
    /// A JSON object, whatever the content type says.
    pub body: Fields,
    route: &'static str,
    id: String,
    given: Vec<String>,
    headers: HeaderMap,
    /// Whether the handler asked for `Audit-Reason`, and whether it must be there.
    pub(super) reason_is_required: Option<bool>,
}

pub(crate) async fn receive_body(body: Body) -> Result<Bytes> {
    receive_up_to(body, MAX_BODY_BYTES, "the body must be at most 64 KiB, and arrive within 15 seconds").await
}

impl Request {
    pub(super) async fn receive(route: &'static str, request: extract::Request) -> Result<Request> {
        let (mut parts, body) = request.into_parts();
        let id = parts.extract::<Path<String>>().await.map(|Path(id)| id).unwrap_or_default();
        let query = Fields::from_pairs(parts.uri.query().unwrap_or_default().as_bytes())?;
        let body = Fields::from_json(&match LARGE_BODIES.contains(&route) {
            true => {
                receive_up_to(
                    body,
                    MAX_LARGE_BODY_BYTES,
                    "the body must be at most 2 MiB, and arrive within 15 seconds",
                )
                .await?
            }
            false => receive_body(body).await?,
        })?;
        Ok(Request {
            given: query.names(),
            query,
            body,
            route,
            id,
            headers: parts.headers,
            reason_is_required: None,
        })
    }

    pub(super) fn describing(route: &'static str) -> Request {
        let (query, body) = (Fields::describing(), Fields::describing());
        Request {
            query,
            body,
            route,
            id: String::new(),
            given: Vec::new(),
            headers: HeaderMap::new(),
            reason_is_required: None,
        }
    }

    pub(super) fn read_with<W>(mut self, handler: fn(&mut Request) -> Result<W>) -> Result<W> {
        let work = handler(&mut self)?;
        self.query.finish().and(self.body.finish()).map(|()| work)
    }

    /// The route's `{id}`. One that cannot be read is as unknown as any other.
    pub fn id<T: FromStr + Default>(&self, what: &'static str) -> Result<T> {
        if self.is_describing() {
            Ok(T::default())
        } else {
            self.id.parse().map_err(|_| Error::NotFound(what))
        }
    }

    /// Why the caller wants forensic data, and how they chose it: by ids and filter names, never values.
    pub fn forensic_reason(
        &mut self,
        ids: impl IntoIterator<Item = impl ToString>,
    ) -> Result<ForensicReason> {
        let forensic_reason = self.optional_forensic_reason(ids)?;
        self.reason_is_required = Some(true);
        forensic_reason
            .or(self.is_describing().then(ForensicReason::default))
            .ok_or_else(ForensicReason::lacks_reason)
    }

    pub fn optional_forensic_reason(
        &mut self,
        ids: impl IntoIterator<Item = impl ToString>,
    ) -> Result<Option<ForensicReason>> {
        self.reason_is_required = Some(false);
        let Some(reason) = self.headers.get("audit-reason") else { return Ok(None) };
        let reason =
            str::from_utf8(reason.as_bytes()).ok().map(str::trim).filter(|reason| REASON.accepts(reason));
        let selectors = ids
            .into_iter()
            .map(|id| id.to_string())
            .chain(self.given.iter().cloned())
            .take(limits::SELECTORS)
            .collect();
        Ok(Some(ForensicReason {
            reason: reason.ok_or_else(ForensicReason::lacks_reason)?.into(),
            route: self.route,
            selectors,
        }))
    }

    fn is_describing(&self) -> bool {
        self.query.asked.is_some()
    }
}

async fn receive_up_to(body: Body, most: usize, refusal: &'static str) -> Result<Bytes> {
    if body.size_hint().lower() > most as u64 {
        return Err(Error::TooLarge(refusal));
    }
    let received = tokio::time::timeout(BODY_WITHIN, axum::body::to_bytes(body, most)).await;
    received.ok().and_then(Result::ok).ok_or(Error::TooLarge(refusal))
}
