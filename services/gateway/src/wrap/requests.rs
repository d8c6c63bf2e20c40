//! The agent's requests that have no answer yet. No two share an id, so no answer is taken for another's.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::results::Told;

const MAX_OPEN_REQUESTS: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Requests(Arc<Mutex<HashMap<Value, Request>>>);

#[derive(Default)]
struct Request {
    over: CancellationToken,
    /// Present for a call, which stays open until it is recorded.
    cancelled: Option<CancellationToken>,
    /// Present once the call has started.
    outcome: Option<oneshot::Sender<Told>>,
}

/// Keeps a call open.
pub(super) struct OpenCall {
    requests: Requests,
    id: Value,
}

impl Requests {
    pub(super) fn open(&self, id: &Value) -> Result<(), &'static str> {
        self.insert(id, Request::default())
    }

    pub(super) fn open_call(
        &self,
        id: &Value,
        cancelled: CancellationToken,
    ) -> Result<OpenCall, &'static str> {
        self.insert(id, Request { cancelled: Some(cancelled), ..Request::default() })?;
        Ok(OpenCall { requests: self.clone(), id: id.clone() })
    }

    /// Cancelled once the request needs no answer any more.
    pub(super) fn over(&self, id: &Value) -> Option<CancellationToken> {
        self.lock().get(id).map(|request| request.over.clone())
    }

    pub(super) fn is_call(&self, id: &Value) -> bool {
        self.lock().get(id).is_some_and(|request| request.cancelled.is_some())
    }

    /// The open request's own id, for an answer that has the same in quotes or without them.
    pub(super) fn answered_by(&self, id: &Value) -> Option<Value> {
        let other = id
            .as_str()
            .map_or_else(|| Some(id.to_string().into()), |text| text.parse::<i64>().ok().map(Value::from));
        [id.clone()].into_iter().chain(other).find(|id| self.lock().contains_key(id))
    }

    /// For a call, returns once its outcome is recorded. False if the record says something else already.
    pub(super) async fn settle(&self, id: &Value, told: Told) -> bool {
        if !self.is_call(id) {
            return self.lock().remove(id).map(|request| request.over.cancel()).is_some();
        }
        let started =
            self.lock().get_mut(id).and_then(|request| Some((request.outcome.take()?, request.over.clone())));
        let Some((recorder, over)) = started else { return false };
        let is_taken = recorder.send(told).is_ok();
        over.cancelled().await;
        is_taken
    }

    pub(super) fn cancel(&self, id: &Value) {
        let call = self.lock().get(id).and_then(|request| request.cancelled.clone());
        call.map_or_else(|| self.close(id), |call| call.cancel());
    }

    fn insert(&self, id: &Value, request: Request) -> Result<(), &'static str> {
        let mut open = self.lock();
        if open.len() >= MAX_OPEN_REQUESTS {
            return Err("1024 requests are open already; wait for their answers.");
        }
        let Entry::Vacant(place) = open.entry(id.clone()) else {
            return Err("Another open request has this id.");
        };
        place.insert(request);
        Ok(())
    }

    fn close(&self, id: &Value) {
        if let Some(request) = self.lock().remove(id) {
            request.over.cancel();
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Value, Request>> {
        self.0.lock()
    }
}

impl OpenCall {
    /// Take this before the call leaves.
    pub(super) fn outcome(&self) -> oneshot::Receiver<Told> {
        let (sender, receiver) = oneshot::channel();
        if let Some(request) = self.requests.lock().get_mut(&self.id) {
            request.outcome = Some(sender);
        }
        receiver
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.requests.close(&self.id);
    }
}
