//! Blocks, and calls that wait for a second person.

use axum::Json;
use countersign_api::{Block, DecidedCall, LaggingHost, WaitingCall};
use countersign_record::{Id, grammar::REASON};

use crate::{
    access::Permission::{self, DecideCalls},
    approvals,
    blocks::{self, Subject},
    error::Result,
    http::{Created, Handled, List, Paging, Request, Routes, terms, then},
};

pub(super) fn add(routes: &mut Routes) {
    let block = Permission::Block;
    routes.add("POST /v1/blocks", block, "Stop one host, session, program, credential or person", place);
    routes.add("GET /v1/blocks", block, "Blocks, newest first", blocks);
    routes.add("GET /v1/blocks/{id}", block, "One block", find);
    routes.add("GET /v1/blocks/{id}/unacknowledged", block, "The hosts that it has not reached", lagging);
    routes.add("POST /v1/blocks/{id}/lift", block, "End a block", lift);
    routes.add(
        "GET /v1/approvals",
        DecideCalls,
        "Calls that wait for a second person, oldest first",
        waiting,
    );
    routes.add("POST /v1/approvals/{id}", DecideCalls, "Decide a call as the second person", decide);
}

/// An investigator's client may send `Audit-Reason` with every request, and that serves too.
fn reason(request: &mut Request) -> Result<Option<String>> {
    let stated = request.optional_forensic_reason(None::<Id>)?.map(|forensic_reason| forensic_reason.reason);
    Ok(request.body.text("reason", "Why; it is recorded", REASON)?.or(stated))
}

fn place(request: &mut Request) -> Handled<Created<Block>> {
    let (subjects, reason) = (terms::block_subjects(&mut request.body)?, reason(request)?);
    then(async move |_, caller| {
        blocks::place_block(&caller, Subject::only(subjects)?, reason).await.map(Created)
    })
}

fn blocks(request: &mut Request) -> Handled<List<Block>> {
    let lifted =
        request.query.choice("state", "Both unless given", &[("in_force", false), ("lifted", true)])?;
    let paging = Paging::read("blocks", &mut request.query)?;
    then(async move |tenant, caller| {
        let blocks = blocks::list_blocks(&caller, lifted, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, blocks))
    })
}

fn find(request: &mut Request) -> Handled<Json<Block>> {
    let id = request.id("block")?;
    then(async move |_, caller| blocks::find_block(&caller, id).await.map(Json))
}

fn lagging(request: &mut Request) -> Handled<List<LaggingHost>> {
    let (id, paging) = (request.id("block")?, Paging::read("unacknowledged", &mut request.query)?);
    then(async move |tenant, caller| {
        let hosts = blocks::lagging_hosts(&caller, id, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, hosts.into_iter().map(|host| (host.id, host))))
    })
}

fn lift(request: &mut Request) -> Handled<Json<Block>> {
    let (id, reason) = (request.id("block")?, reason(request)?);
    then(async move |_, caller| blocks::lift_block(&caller, id, reason).await.map(Json))
}

fn waiting(request: &mut Request) -> Handled<List<WaitingCall>> {
    let paging = Paging::read("approvals", &mut request.query)?;
    then(async move |tenant, caller| {
        let calls = approvals::list_waiting_calls(&caller, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, calls))
    })
}

fn decide(request: &mut Request) -> Handled<Json<DecidedCall>> {
    let id = request.id("waiting call")?;
    let decisions = [("approve", true), ("deny", false), ("approved", true), ("denied", false)];
    let approve =
        request.body.required("decision", |it, name| it.choice(name, "For this one call", &decisions))?;
    let reason = reason(request)?;
    then(async move |_, caller| approvals::decide_call(&caller, id, approve, reason).await.map(Json))
}
