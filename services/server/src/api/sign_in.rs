//! What `login` and `logout` call.

use std::sync::Arc;

use axum::Json;
use countersign_api::{AccountMapping, ActionView, BrowserFlow, DeviceFlow, DeviceProgress, SignedIn};
use countersign_record::{
    Id,
    grammar::{LABEL, NAME},
};
use serde_json::json;

use crate::{
    access::{self, Permission::SeeSelf},
    error::Result,
    fleet,
    http::{
        Created, Fields, Handled, HandledOpenly, Listing, Request, Routes, Shape, Started, filters, then,
        then_openly,
    },
    search,
    tenant::Tenants,
};

pub(super) fn add(routes: &mut Routes) {
    routes.add_open("POST /v1/sign-ins", "Begin a sign-in from a terminal", begin);
    routes.add_open(
        "POST /v1/sign-ins/finish",
        "Get its token, once the person has confirmed the code",
        finish,
    );
    routes.add_open(
        "POST /v1/sign-ins/browser",
        "Begin a sign-in in a browser on the terminal's machine",
        begin_in_browser,
    );
    routes.add_open(
        "POST /v1/sign-ins/browser/finish",
        "Get its token, for the provider's answer",
        finish_in_browser,
    );
    routes.add(
        "GET /v1/me/actions",
        SeeSelf,
        "One's own agents' actions, from one's workstation and with no role",
        own_actions,
    );
    routes.add("GET /v1/me", SeeSelf, "Whom the token speaks for, even with no role", |_| {
        then(async |_, caller| Ok(Json(caller.me())))
    });
    routes.add("POST /v1/me/accounts", SeeSelf, "Claim a local account that is nobody's", claim);
    routes.add("POST /v1/me/sign-out", SeeSelf, "End this sign-in", |_| {
        then(async |_, caller| caller.sign_out().await.map(|()| Json(caller.me())))
    });
}

fn begin(request: &mut Request) -> HandledOpenly<Created<DeviceFlow>> {
    let tenant = request.body.required("tenant", |it, name| it.text(name, "Its name", NAME))?;
    then_openly(async move |tenants: Arc<Tenants>| {
        access::begin_device_flow(&tenants, &tenant).await.map(Created)
    })
}

fn finish(request: &mut Request) -> HandledOpenly<Started<DeviceProgress>> {
    let ticket: String =
        request.body.required("id", |it, name| it.parsed(name, "From `POST /v1/sign-ins`"))?;
    then_openly(async move |tenants: Arc<Tenants>| {
        let progress = access::poll_device_flow(&tenants, &ticket).await?;
        Ok(Started { finished: progress.signed_in.is_some(), work: progress })
    })
}

fn begin_in_browser(request: &mut Request) -> HandledOpenly<Created<BrowserFlow>> {
    let tenant = request.body.required("tenant", |body, name| body.text(name, "Its name", NAME))?;
    let about = "The port of 127.0.0.1 to which the browser is to bring the provider's answer";
    let port = request.body.required("port", |body, name| body.number(name, about, 1024..=65_535))?;
    then_openly(async move |tenants: Arc<Tenants>| {
        access::begin_terminal_flow(&tenants, &tenant, port as u16).await.map(Created)
    })
}

fn finish_in_browser(request: &mut Request) -> HandledOpenly<Json<SignedIn>> {
    let ticket: String =
        request.body.required("id", |body, name| body.parsed(name, "From `POST /v1/sign-ins/browser`"))?;
    let answer: String = request
        .body
        .required("answer", |body, name| body.parsed(name, "The query that the browser brought"))?;
    then_openly(async move |tenants: Arc<Tenants>| {
        access::finish_code_flow(&tenants, &ticket, &answer).await.map(Json)
    })
}

/// A gateway's word that a local account holds this sign-in. `names` are those of the host, the account and the signature.
fn voucher(fields: &mut Fields, names: [&'static str; 3]) -> Result<(Id, String, Vec<u8>)> {
    let host = fields.required(names[0], |fields, name| fields.id(name, "The workstation"))?;
    let account = fields.required(names[1], |fields, name| fields.text(name, "The local account", LABEL))?;
    let signature = fields.required(names[2], |fields, name| {
        let schema = || json!({ "type": "string", "pattern": "^[0-9a-f]{128}$" });
        fields.read(name, "From its gateway", schema, |text| {
            hex::decode(text).map_err(|_| "it must be hex digits")
        })
    })?;
    Ok((host, account, signature))
}

fn claim(request: &mut Request) -> Handled<Json<AccountMapping>> {
    let (host, account, signature) = voucher(&mut request.body, ["host", "account", "signature"])?;
    then(async move |_, caller| fleet::claim_account(&caller, host, &account, &signature).await.map(Json))
}

fn own_actions(request: &mut Request) -> Handled<Listing<ActionView>> {
    let (host, account, signature) = voucher(&mut request.query, ["from_host", "from_account", "signature"])?;
    let (filter, shape) = (filters::action(&mut request.query)?, Shape::read("actions", &mut request.query)?);
    then(async move |tenant, caller| {
        let search = (fleet::own_records(&caller, host, &account, &signature).await?, filter);
        let fetch = move |page| {
            let (viewer, filter) = search.clone();
            async move { search::list_actions(&viewer, &filter, page).await }
        };
        shape.list(&tenant, &caller.person, fetch).await
    })
}
