//! Checkpoints, verifications, findings, and the two repairs.

use axum::Json;
use countersign_api::{Checkpoint, FindingView, Generation, Rebuild, Verification};
use countersign_record::grammar::REASON;

use crate::{
    access::{
        self,
        Permission::{AcknowledgeFindings, Administer, CheckIntegrity},
    },
    error::Error,
    http::{Created, Handled, List, Paging, Request, Routes, Started, filters, terms, then},
    integrity, log, restore,
};

pub(super) fn add(routes: &mut Routes) {
    routes.add(
        "GET /v1/checkpoint",
        CheckIntegrity,
        "The signed checkpoint, with its cosignatures",
        checkpoint,
    );
    routes.add(
        "POST /v1/verifications",
        CheckIntegrity,
        "Verify every record and search row",
        start_verification,
    );
    routes.add("GET /v1/verifications/{id}", CheckIntegrity, "Its progress, or its report", verification);
    routes.add("GET /v1/findings", CheckIntegrity, "Integrity problems, newest first", findings);
    routes.add(
        "POST /v1/findings/{id}/acknowledge",
        AcknowledgeFindings,
        "Say that a finding has been dealt with; verifiers still see it",
        acknowledge,
    );
    routes.add(
        "POST /v1/index/rebuilds",
        Administer,
        "Derive the search rows again, and mend them",
        rebuild_index,
    );
    routes.add(
        "POST /v1/generations",
        Administer,
        "Let a halted log go on after a restore",
        start_generation,
    );
}

fn checkpoint(_: &mut Request) -> Handled<Json<Checkpoint>> {
    then(async |tenant, _| {
        let checkpoint = log::cosigned(&tenant, log::checkpoint(&tenant).await?).await?;
        Ok(Json(Checkpoint {
            origin: tenant.log.named_key(checkpoint.generation).name().into(),
            generation: checkpoint.generation,
            size: checkpoint.size,
            root: hex::encode(checkpoint.root),
            cosignatures: log::trust(&tenant)
                .await?
                .cosignatures(&checkpoint)
                .map_err(|_| Error::Damaged("cosignature"))?,
            note: checkpoint.note().into(),
        }))
    })
}

fn start_verification(request: &mut Request) -> Handled<Started<Verification>> {
    let wait = request.query.flag("wait", "Answer with the finished report")?.unwrap_or(false);
    then(async move |tenant, _| {
        let (id, ended) = integrity::start_verification(&tenant).await?;
        if wait {
            ended.await.unwrap_or(Err(Error::Busy("the server is stopping")))?;
        }
        Ok(Started { finished: wait, work: integrity::find_verification(&tenant, id).await? })
    })
}

fn verification(request: &mut Request) -> Handled<Json<Verification>> {
    let id = request.id("verification")?;
    then(async move |tenant, _| integrity::find_verification(&tenant, id).await.map(Json))
}

fn findings(request: &mut Request) -> Handled<List<FindingView>> {
    let query = &mut request.query;
    let filter = filters::finding(query)?;
    let paging = Paging::read("findings", query)?;
    then(async move |tenant, _| {
        let findings =
            integrity::list_findings(&tenant, &filter, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, findings.into_iter().map(|it| ((it.found_at, it.id), it))))
    })
}

fn acknowledge(request: &mut Request) -> Handled<Json<FindingView>> {
    let (id, reason) = (request.id("finding")?, terms::required_reason(&mut request.body)?);
    then(async move |_, caller| integrity::acknowledge(&caller, id, &reason).await.map(Json))
}

fn rebuild_index(_: &mut Request) -> Handled<Json<Rebuild>> {
    then(async |tenant, caller| {
        let _place = access::long_read(&tenant)?;
        integrity::rebuild(&tenant, &caller.person).await.map(Json)
    })
}

fn start_generation(request: &mut Request) -> Handled<Created<Generation>> {
    let reason =
        request.body.required("reason", |it, name| it.text(name, "Why the log is behind", REASON))?;
    then(async move |tenant, caller| {
        restore::start_generation(&tenant, &caller.person, &reason).await.map(Created)
    })
}
