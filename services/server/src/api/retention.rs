//! Policies, expiry, holds and erasures.

use axum::Json;
use countersign_api::{Erasure, Hold, Policy, Run, Status};
use countersign_record::{Id, grammar::REASON};

use crate::{
    access::Permission::ManageRetention,
    error::Result,
    http::{Created, Handled, List, Paging, Request, Routes, Started, terms, then},
    retention::{self, Mode},
};

pub(super) fn add(routes: &mut Routes) {
    routes.add("GET /v1/retention", ManageRetention, "The policy in force, and what is due", status);
    routes.add("GET /v1/retention/policies", ManageRetention, "Every version, newest first", policies);
    routes.add(
        "POST /v1/retention/policies",
        ManageRetention,
        "Set a policy; a shorter one waits",
        set_policy,
    );
    routes.add(
        "POST /v1/retention/policies/{id}/cancel",
        ManageRetention,
        "Cancel a policy that is waiting",
        cancel_policy,
    );
    routes.add("GET /v1/retention/runs", ManageRetention, "Certificates of expiry, newest first", runs);
    routes.add("POST /v1/retention/runs", ManageRetention, "Delete what is due now", run_now);
    routes.add("GET /v1/retention/runs/{id}", ManageRetention, "One run, with its progress", run);
    routes.add("GET /v1/holds", ManageRetention, "Holds, newest first", holds);
    routes.add("POST /v1/holds", ManageRetention, "Keep records from expiry and erasure", place_hold);
    routes.add("GET /v1/holds/{id}", ManageRetention, "One hold", hold);
    routes.add(
        "POST /v1/holds/{id}/release",
        ManageRetention,
        "End a hold, after the waiting period",
        release_hold,
    );
    routes.add("GET /v1/erasures", ManageRetention, "Erasures, newest first", erasures);
    routes.add(
        "POST /v1/erasures",
        ManageRetention,
        "Erase a person's records, after the waiting period",
        erase,
    );
    routes.add("GET /v1/erasures/{id}", ManageRetention, "One erasure, with its counts", erasure);
    routes.add(
        "POST /v1/erasures/{id}/cancel",
        ManageRetention,
        "Cancel an erasure that is waiting",
        cancel_erasure,
    );
}

fn reason(request: &mut Request) -> Result<Option<String>> {
    request.body.text("reason", "Why; it is recorded, sealed", REASON)
}

fn dry_run(request: &mut Request) -> Result<bool> {
    Ok(request
        .query
        .flag("dry_run", "Count what this would delete or hold, and do nothing")?
        .unwrap_or(false))
}

fn status(_: &mut Request) -> Handled<Json<Status>> {
    then(async |tenant, _| retention::status(&tenant).await.map(Json))
}

fn policies(request: &mut Request) -> Handled<List<Policy>> {
    let paging = Paging::read("policies", &mut request.query)?;
    then(async move |tenant, _| {
        let policies = retention::list_policies(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, policies.into_iter().map(|it| (it.version - 1, it))))
    })
}

fn set_policy(request: &mut Request) -> Handled<Created<Policy>> {
    let (terms, dry_run) = (terms::policy_terms(&mut request.body)?, dry_run(request)?);
    then(async move |tenant, caller| {
        retention::set_policy(&tenant, &caller.person, terms, if dry_run { Mode::DryRun } else { Mode::Set })
            .await
            .map(Created)
    })
}

fn cancel_policy(request: &mut Request) -> Handled<Json<Policy>> {
    let (version, reason) = (request.id("policy")?, reason(request)?);
    then(async move |tenant, caller| {
        retention::cancel_policy(&tenant, &caller.person, reason.as_deref(), version).await.map(Json)
    })
}

fn runs(request: &mut Request) -> Handled<List<Run>> {
    let paging = Paging::read("runs", &mut request.query)?;
    then(async move |tenant, _| {
        let runs = retention::list_runs(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, runs.into_iter().map(|it| (it.id.map(|id| id - 1), it))))
    })
}

fn run_now(request: &mut Request) -> Handled<Started<Run>> {
    let (wait, dry_run) =
        (request.query.flag("wait", "Answer once all is deleted")?.unwrap_or(false), dry_run(request)?);
    then(async move |tenant, caller| {
        let run = retention::expire_now(&tenant, &caller.person, wait, dry_run).await?;
        Ok(Started { finished: run.state != "running", work: run })
    })
}

fn run(request: &mut Request) -> Handled<Json<Run>> {
    let id = request.id("run")?;
    then(async move |tenant, _| retention::find_run(&tenant, id).await.map(Json))
}

fn holds(request: &mut Request) -> Handled<List<Hold>> {
    let paging = Paging::read("holds", &mut request.query)?;
    then(async move |tenant, _| {
        let holds = retention::list_holds(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, holds.into_iter().map(|it| (it.record, it))))
    })
}

fn place_hold(request: &mut Request) -> Handled<Created<Hold>> {
    let (terms, dry_run) = (terms::hold_terms(&mut request.body)?, dry_run(request)?);
    then(async move |tenant, caller| {
        retention::place_hold(&tenant, &caller.person, terms, Id::random(), dry_run).await.map(Created)
    })
}

fn hold(request: &mut Request) -> Handled<Json<Hold>> {
    let id = request.id("hold")?;
    then(async move |tenant, _| retention::find_hold(&tenant, id).await.map(Json))
}

fn release_hold(request: &mut Request) -> Handled<Json<Hold>> {
    let (id, reason, dry_run) = (request.id("hold")?, reason(request)?, dry_run(request)?);
    then(async move |tenant, caller| {
        retention::release_hold(&tenant, &caller.person, reason.as_deref(), id, dry_run).await.map(Json)
    })
}

fn erasures(request: &mut Request) -> Handled<List<Erasure>> {
    let paging = Paging::read("erasures", &mut request.query)?;
    then(async move |tenant, _| {
        let erasures = retention::list_erasures(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, erasures.into_iter().map(|it| (it.record, it))))
    })
}

fn erase(request: &mut Request) -> Handled<Created<Erasure>> {
    let ((person, reason), dry_run) = (terms::person_and_reason(&mut request.body)?, dry_run(request)?);
    then(async move |tenant, caller| {
        retention::erase(&tenant, &caller.person, person, reason, Id::random(), dry_run).await.map(Created)
    })
}

fn erasure(request: &mut Request) -> Handled<Json<Erasure>> {
    let id = request.id("erasure")?;
    then(async move |tenant, _| retention::find_erasure(&tenant, id).await.map(Json))
}

fn cancel_erasure(request: &mut Request) -> Handled<Json<Erasure>> {
    let (id, reason) = (request.id("erasure")?, reason(request)?);
    then(async move |tenant, caller| {
        retention::cancel_erasure(&tenant, &caller.person, reason.as_deref(), id).await.map(Json)
    })
}
