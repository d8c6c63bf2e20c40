//! The destination's answer on its way to the command, masked, and in bounded memory.

use std::{io, sync::Arc};

use bytes::Bytes;
use countersign_record::{
    grammar::TOKEN,
    schema::{Category, Cause, Outcome},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::{
    HeaderMap, Response, StatusCode,
    body::{Body as _, Frame},
    header::{CONTENT_ENCODING, SET_COOKIE},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{mpsc, oneshot},
};
use tokio_stream::wrappers::ReceiverStream;

use super::{
    mask::{Mask, Secrets},
    refusal::plain,
    upstream::remove_hop_by_hop,
};
use crate::channel::outcome;

const REQUEST_ID_HEADERS: [&str; 5] =
    ["x-github-request-id", "audit-id", "x-amz-request-id", "x-amzn-requestid", "x-request-id"];
const QUEUED_CHUNKS: usize = 16;

pub(super) type Body = BoxBody<Bytes, io::Error>;
type Chunk = io::Result<Frame<Bytes>>;

pub(super) fn whole(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(|never| match never {}).boxed()
}

pub(super) struct Answer {
    /// What is known so far.
    pub outcome: Outcome,
    response: Option<reqwest::Response>,
    upgrade: Option<OnUpgrade>,
    mask: Mask,
    failure_mark: Option<&'static [u8]>,
    to_command: Option<mpsc::Sender<Chunk>>,
}

/// The end of an answer, which the command gets only once the outcome is recorded.
pub(super) enum Rest {
    Nothing,
    Head(oneshot::Sender<Response<Body>>, Box<Response<Body>>),
    Chunks(mpsc::Sender<Chunk>, Vec<Chunk>),
}

impl Answer {
    /// `asked` are the request's headers.
    pub(super) fn new(
        mut response: reqwest::Response,
        upgrade: Option<OnUpgrade>,
        secrets: Arc<Secrets>,
        failure_mark: Option<&'static [u8]>,
        asked: &HeaderMap,
    ) -> Answer {
        let mask = Mask::new(secrets);
        mask.apply_to_headers(response.headers_mut());
        let id = REQUEST_ID_HEADERS.iter().find_map(|name| response.headers().get(*name)?.to_str().ok());
        // Some servers repeat an id that the client chose, which would be the agent's text.
        let is_echo =
            |id: &str| asked.values().any(|value| value.to_str().is_ok_and(|value| value.contains(id)));
        let status = response.status().as_u16();
        let outcome = Outcome {
            status_code: Some(status.into()),
            destination_request_id: id.filter(|id| TOKEN.accepts(id) && !is_echo(id)).map(Into::into),
            ..outcome(if status < 400 { Category::Completed } else { Category::DestinationRejected })
        };
        Answer { outcome, response: Some(response), upgrade, mask, failure_mark, to_command: None }
    }

    /// Relays all but the end. An answer that `is_raw` may be in any encoding, and may set cookies.
    pub(super) async fn relay(&mut self, reply: oneshot::Sender<Response<Body>>, is_raw: bool) -> Rest {
        let Some(response) = self.response.take() else { return Rest::Nothing };
        let mut head = Response::new(whole(""));
        (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
        if !is_raw {
            // A session's cookie would work in place of the credential, without the gateway.
            head.headers_mut().remove(SET_COOKIE);
        }
        if let Some(upgrade) =
            self.upgrade.take().filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            reply.send(head).ok();
            self.outcome.transport_completed = self.relay_upgraded(upgrade, response).await.is_some();
            return Rest::Nothing;
        }
        remove_hop_by_hop(head.headers_mut());
        let mut body = Response::from(response).into_body();
        let length = body.size_hint().exact();
        if length == Some(0) {
            self.outcome.transport_completed = true;
            return Rest::Head(reply, head.into());
        }
        if !is_raw && head.headers().get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
            let why =
                "the answer is in an encoding that was not asked for, and in which no secret could be masked";
            return Rest::Head(reply, plain(StatusCode::BAD_GATEWAY, why).into());
        }
        let (to_command, chunks) = mpsc::channel(QUEUED_CHUNKS);
        self.to_command = Some(to_command.clone());
        reply.send(head.map(|_| StreamBody::new(ReceiverStream::new(chunks)).boxed())).ok();
        let mut end = Vec::new();
        while Some(self.outcome.response_bytes) != length {
            let frame = tokio::select! {
                biased;
                frame = body.frame() => frame,
                () = to_command.closed() => return Rest::Nothing,
            };
            match frame.map(|frame| frame.map(Frame::into_data)) {
                None => break,
                Some(Err(_)) => return self.break_off(Category::NetworkFailure),
                Some(Ok(Ok(data))) => {
                    let data = self.take(data);
                    if Some(self.outcome.response_bytes) == length {
                        end.push(Ok(Frame::data(data)));
                    } else if !data.is_empty() && to_command.send(Ok(Frame::data(data))).await.is_err() {
                        return Rest::Nothing;
                    }
                }
                Some(Ok(Err(mut trailers))) => {
                    trailers
                        .trailers_mut()
                        .into_iter()
                        .for_each(|headers| self.mask.apply_to_headers(headers));
                    end.extend([Ok(Frame::data(self.mask.end())), Ok(trailers)]);
                    break;
                }
            }
        }
        end.push(Ok(Frame::data(self.mask.end())));
        end.retain(|chunk| !chunk.as_ref().is_ok_and(|frame| frame.data_ref().is_some_and(Bytes::is_empty)));
        self.outcome.transport_completed = true;
        Rest::Chunks(to_command, end)
    }

    /// For a block, or a gateway that stops.
    pub(super) fn cut_off(&mut self) -> Rest {
        self.break_off(Category::Interrupted)
    }

    /// The command gets an error, so that it does not take a part for the whole.
    fn break_off(&mut self, category: Category) -> Rest {
        self.outcome.set_category(category);
        self.outcome.uncertain = true;
        let broken = vec![Err(io::ErrorKind::UnexpectedEof.into())];
        self.to_command.take().map_or(Rest::Nothing, |to_command| Rest::Chunks(to_command, broken))
    }

    fn take(&mut self, data: Bytes) -> Bytes {
        self.outcome.response_bytes += data.len() as u64;
        if self.failure_mark.take_if(|mark| data.windows(mark.len()).any(|window| window == *mark)).is_some()
        {
            self.outcome.set_category(Category::DestinationRejected);
            self.outcome.set_cause(Cause::NotASuccess);
            // Other refs or fields of the same request may have succeeded.
            self.outcome.uncertain = true;
        }
        self.mask.apply(data)
    }

    async fn relay_upgraded(&mut self, upgrade: OnUpgrade, response: reqwest::Response) -> Option<()> {
        let (mut from_far, mut to_far) = tokio::io::split(response.upgrade().await.ok()?);
        let (mut from_command, mut to_command) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
        let outwards = async {
            tokio::io::copy(&mut from_command, &mut to_far).await.ok()?;
            to_far.shutdown().await.ok()?;
            std::future::pending().await
        };
        let inwards = async {
            let mut buffer = vec![0; 32 << 10];
            while let Ok(length @ 1..) = from_far.read(&mut buffer).await {
                to_command.write_all(&self.take(Bytes::copy_from_slice(&buffer[..length]))).await.ok()?;
                to_command.flush().await.ok()?;
            }
            to_command.write_all(&self.mask.end()).await.ok()?;
            to_command.shutdown().await.ok();
            Some(())
        };
        tokio::select! {
            ended = outwards => ended,
            ended = inwards => ended,
        }
    }
}

impl Rest {
    pub(super) async fn send(self) {
        match self {
            Rest::Nothing => {}
            Rest::Head(reply, head) => drop(reply.send(*head)),
            Rest::Chunks(to_command, chunks) => {
                for chunk in chunks {
                    to_command.send(chunk).await.ok();
                }
            }
        }
    }
}
