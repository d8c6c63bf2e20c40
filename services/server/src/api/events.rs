//! The operational view: actions, conversations, sessions and counts.

use axum::Json;
use countersign_api::{ActionView, Bucket, Conversation, DecisionView, SessionView, Stats};
use countersign_store::search::Page;

use crate::{
    access::Permission::{SeeCounts, SeeOwnEvents},
    http::{Handled, List, Listing, Paging, Request, Routes, Shape, Tabular, filters, then},
    search,
};

pub(super) fn add(routes: &mut Routes) {
    routes.add("GET /v1/actions", SeeOwnEvents, "Attempts, newest first", actions);
    routes.add("GET /v1/actions/{id}", SeeOwnEvents, "One attempt", action);
    routes.add(
        "GET /v1/conversations",
        SeeOwnEvents,
        "Agents' conversations with an action in the period, newest first",
        conversations,
    );
    routes.add(
        "GET /v1/conversations/{id}",
        SeeOwnEvents,
        "One conversation, by its id or by the client's own",
        conversation,
    );
    routes.add("GET /v1/sessions", SeeOwnEvents, "Processes that used a gateway, newest first", sessions);
    routes.add("GET /v1/sessions/{id}", SeeOwnEvents, "One session", session);
    routes.add(
        "GET /v1/sessions/{id}/decisions",
        SeeOwnEvents,
        "Its approvals, denials and revocations",
        decisions,
    );
    routes.add("GET /v1/stats", SeeCounts, "Counts of attempts over time", stats);
}

fn actions(request: &mut Request) -> Handled<Listing<ActionView>> {
    let (filter, shape) = (filters::action(&mut request.query)?, Shape::read("actions", &mut request.query)?);
    then(async move |tenant, caller| {
        let search = (caller.viewer()?, filter);
        let fetch = move |page| {
            let (viewer, filter) = search.clone();
            async move { search::list_actions(&viewer, &filter, page).await }
        };
        shape.list(&tenant, &caller.person, fetch).await
    })
}

fn action(request: &mut Request) -> Handled<Json<ActionView>> {
    let id = request.id("action")?;
    then(async move |_, caller| Ok(Json(search::find_action(&caller.viewer()?, id).await?.1)))
}

fn conversations(request: &mut Request) -> Handled<Listing<Conversation>> {
    let (filter, shape) =
        (filters::conversation(&mut request.query)?, Shape::read("conversations", &mut request.query)?);
    then(async move |tenant, caller| {
        let search = (caller.viewer()?, filter);
        let fetch = move |page| {
            let (viewer, filter) = search.clone();
            async move { search::list_conversations(&viewer, &filter, page).await }
        };
        shape.list(&tenant, &caller.person, fetch).await
    })
}

fn conversation(request: &mut Request) -> Handled<Json<Conversation>> {
    let id: String = request.id("conversation")?;
    then(async move |_, caller| search::find_conversation(&caller.viewer()?, &id).await.map(Json))
}

fn sessions(request: &mut Request) -> Handled<Listing<SessionView>> {
    let (filter, shape) = (filters::actor(&mut request.query)?, Shape::read("sessions", &mut request.query)?);
    then(async move |tenant, caller| {
        let search = (caller.viewer()?, filter);
        let fetch = move |page| {
            let (viewer, filter) = search.clone();
            async move { search::list_sessions(&viewer, &filter, page).await }
        };
        shape.list(&tenant, &caller.person, fetch).await
    })
}

fn session(request: &mut Request) -> Handled<Json<SessionView>> {
    let id = request.id("session")?;
    then(async move |_, caller| search::find_session(&caller.viewer()?, id).await.map(Json))
}

fn decisions(request: &mut Request) -> Handled<List<DecisionView>> {
    let (id, paging) = (request.id("session")?, Paging::read("decisions", &mut request.query)?);
    then(async move |tenant, caller| {
        let (viewer, page) =
            (caller.viewer()?, Page { below: paging.after(&tenant)?, most: paging.wanted() });
        search::find_session(&viewer, id).await?;
        Ok(paging.page(&tenant, search::list_decisions(&viewer, id, page).await?))
    })
}

fn stats(request: &mut Request) -> Handled<Json<Stats>> {
    let bucket = request.query.choice("bucket", "`day` unless given", &Bucket::WORDS)?.unwrap_or(Bucket::Day);
    let (names, filter) = (request.query.names(), filters::action(&mut request.query)?);
    then(async move |_, caller| {
        search::stats(&caller.viewer_of_counts(&names)?, &filter, bucket, true).await.map(Json)
    })
}

/// A program may read columns by their place, so these stay first in each view.
pub(super) const FIRST_ACTION_COLUMNS: &str = "id occurred_at received_at sentence actor.host actor.host_id actor.local_account \
    actor.person actor.program actor.process_session authorization.mode authorization.decision action.name action.effect \
    action.assurance action.channel action.destination action.port action.operation action.ssh_host_key \
    action.remote_account action.credential_ref action.accepted_fields action.call_id action.attempt \
    action.max_attempts result.category result.uncertain result.cause result.status_code result.exit_code \
    result.duration_ms result.destination_request_id result.fields";
pub(super) const LAST_ACTION_COLUMNS: &str = "action.resource action.signals action.steps action.steps_dropped action.delayed \
    actor.client actor.conversation actor.subagent authorization.permission_mode authorization.rules_version authorization.rules \
    action.route";

impl Tabular for ActionView {
    fn columns() -> Vec<&'static str> {
        [FIRST_ACTION_COLUMNS, LAST_ACTION_COLUMNS].into_iter().flat_map(str::split_whitespace).collect()
    }
}

impl Tabular for SessionView {
    fn columns() -> Vec<&'static str> {
        let columns = "id started_at ended_at received_at sentence actor.host actor.host_id actor.local_account \
            actor.person actor.program transport client.name client.version";
        columns.split(' ').collect()
    }
}

impl Tabular for Conversation {
    fn columns() -> Vec<&'static str> {
        let columns = "id started_at last_action_at sentence actor.host actor.host_id actor.local_account actor.person \
            actor.program actor.client actions destructive denied";
        columns.split(' ').collect()
    }
}
