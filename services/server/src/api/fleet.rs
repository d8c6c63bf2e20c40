//! Enrolments and hosts.

use axum::Json;
use countersign_api::{Enrollment, Host, InventoryAgent, InventoryServer, TokenKind};
use countersign_record::{Id, grammar::REASON};

use crate::{
    access::Permission::{Administer, CheckIntegrity, EnrollOwnHost},
    error::Error,
    fleet,
    http::{Created, Handled, List, Paging, Request, Routes, filters, terms, then},
};

pub(super) fn add(routes: &mut Routes) {
    routes.add(
        "POST /v1/enrollments",
        Administer,
        "Make a token for `countersign enroll`",
        create_enrollment,
    );
    routes.add("GET /v1/enrollments", Administer, "The enrolment tokens that still work", enrollments);
    routes.add("POST /v1/enrollments/{id}/withdraw", Administer, "End a token; its hosts go on", withdraw);
    routes.add(
        "POST /v1/me/enrollments",
        EnrollOwnHost,
        "Make a token for a workstation of one's own",
        own_enrollment,
    );
    routes.add("GET /v1/hosts", CheckIntegrity, "The fleet", hosts);
    routes.add("GET /v1/hosts/{id}", CheckIntegrity, "One host", host);
    routes.add(
        "GET /v1/inventory/agents",
        CheckIntegrity,
        "Each account's agents, and whether they are recorded",
        agents,
    );
    routes.add(
        "GET /v1/inventory/servers",
        CheckIntegrity,
        "The MCP servers in those agents' settings",
        servers,
    );
    routes.add("POST /v1/hosts/{id}/labels", Administer, "Replace a host's labels", label);
    routes.add("POST /v1/hosts/{id}/revoke", Administer, "End a host's shipping for good", revoke);
}

fn create_enrollment(request: &mut Request) -> Handled<Created<Enrollment>> {
    let terms = terms::enrollment_terms(&mut request.body)?;
    then(async move |tenant, caller| {
        fleet::issue_enrollment(&tenant, &caller.person, terms, Id::random()).await.map(Created)
    })
}

fn own_enrollment(_: &mut Request) -> Handled<Created<Enrollment>> {
    then(async |tenant, caller| {
        if caller.me().kind != TokenKind::SignIn {
            return Err(Error::Conflict("only a sign-in enrols its own workstation; use `hosts invite`"));
        }
        fleet::issue_own_enrollment(&tenant, &caller.person).await.map(Created)
    })
}

fn enrollments(request: &mut Request) -> Handled<List<Enrollment>> {
    let paging = Paging::read("enrollments", &mut request.query)?;
    then(async move |tenant, _| {
        let tokens = fleet::list_enrollments(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, tokens.into_iter().map(|it| (it.id, it))))
    })
}

fn withdraw(request: &mut Request) -> Handled<Json<Enrollment>> {
    let id = request.id("enrolment token")?;
    let reason = request.body.text("reason", "Why; it is recorded", REASON)?;
    then(async move |tenant, caller| {
        fleet::withdraw_enrollment(&tenant, &caller.person, reason.as_deref(), id).await.map(Json)
    })
}

fn hosts(request: &mut Request) -> Handled<List<Host>> {
    let paging = Paging::read("hosts", &mut request.query)?;
    then(async move |tenant, _| {
        let after = paging.after::<Id>(&tenant)?;
        let hosts = fleet::list_hosts(&tenant, after.unwrap_or_default(), paging.wanted() + 1).await?;
        Ok(paging.page(
            &tenant,
            hosts.into_iter().filter(|host| Some(host.id) != after).map(|host| (host.id, host)),
        ))
    })
}

fn agents(request: &mut Request) -> Handled<List<InventoryAgent>> {
    let (filter, paging) =
        (filters::inventory(&mut request.query)?, Paging::read("agents", &mut request.query)?);
    then(async move |tenant, _| {
        Ok(paging.page(
            &tenant,
            fleet::list_agents(&tenant, &filter, paging.after(&tenant)?, paging.wanted()).await?,
        ))
    })
}

fn servers(request: &mut Request) -> Handled<List<InventoryServer>> {
    let (filter, paging) =
        (filters::inventory(&mut request.query)?, Paging::read("servers", &mut request.query)?);
    then(async move |tenant, _| {
        Ok(paging.page(
            &tenant,
            fleet::list_servers(&tenant, filter, paging.after(&tenant)?, paging.wanted()).await?,
        ))
    })
}

fn host(request: &mut Request) -> Handled<Json<Host>> {
    let id = request.id("host")?;
    then(async move |tenant, _| fleet::find_host(&tenant, id).await.map(Json))
}

fn revoke(request: &mut Request) -> Handled<Json<Host>> {
    let (id, reason) = (request.id("host")?, request.body.text("reason", "Why; it is recorded", REASON)?);
    then(async move |tenant, caller| {
        fleet::revoke(&tenant, &caller.person, reason.as_deref(), id).await.map(Json)
    })
}

fn label(request: &mut Request) -> Handled<Json<Host>> {
    let (id, labels) =
        (request.id("host")?, terms::labels(&mut request.body, "labels", "All that it is to have")?);
    let reason = request.body.text("reason", "Why; it is recorded", REASON)?;
    then(async move |tenant, caller| {
        fleet::label_host(&tenant, &caller.person, reason.as_deref(), id, labels).await.map(Json)
    })
}
