//! Downloading a bundle of evidence, and the trust file that checks it.

use axum::{
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use maud::html;

use crate::{
    access::Permission::ExportEvidence,
    console::{
        request::SignedInRequest,
        routing::Pages,
        times,
        view::{
            components::{heading, panel},
            forms::Field,
        },
    },
    error::Result,
    http::{Fields, export::Export},
    log,
};

const BUNDLE: &str = "evidence.bundle";
const TRUST: &str = "trust.toml";

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /exports", ExportEvidence, offer);
    pages.add("POST /exports", ExportEvidence, bundle);
    pages.add("GET /exports/trust", ExportEvidence, trust);
}

async fn offer(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let form = html! {
        div.fields {
            (Field::optional(&request, "since", "Received from (UTC)").example("The start"))
            (Field::optional(&request, "until", "To (UTC)").example("Now, or a last day"))
        }
        label { input type="checkbox" name="proofs_only" value="true"; " Proofs only: a digest stands in for each record" }
        p.muted { "If the period overlaps any expired record, the bundle covers the whole expired part of the log. The export is recorded." }
        div.buttons { button.primary { "Download the bundle" } }
    };
    let earlier = html! { a.button href="/history?kind=evidence.export" { "Earlier exports" } };
    let content = html! {
        (heading("Exports", "One file shows an outsider that nothing is missing. They cannot read the records in it.", earlier))
        (panel("1. Export a period", request.form("/exports", form)))
        (panel("2. Hand over the trust file", html! {
            p { "It holds the log's key, and no secret. Give it out once, by another way than the bundles." }
            div.buttons { a.button href="/exports/trust" { "Download the trust file" } }
        }))
        (panel("3. Have it checked", html! {
            p { "This runs offline, and writes a printable report of the policies, deletions and holds." }
            pre.copy { "countersign verify " (BUNDLE) " --trust " (TRUST) " --report report.html" }
        }))
    };
    Ok(request.page("Exports", content))
}

async fn bundle(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (since, until) = times::read_range(&mut fields, request.tenant.now())?;
    let export = Export::of_period(since, until, fields.flag("proofs_only", "")?.unwrap_or(false));
    fields.finish()?;
    Ok(saved_as(BUNDLE, export.start(&request.caller, None).await?))
}

async fn trust(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    Ok(saved_as(
        TRUST,
        ([(CONTENT_TYPE, "application/toml")], log::trust(&request.tenant).await?.to_string()),
    ))
}

fn saved_as(name: &str, content: impl IntoResponse) -> Response {
    ([(CONTENT_DISPOSITION, format!("attachment; filename={name}"))], content).into_response()
}
