//! Webhooks for findings and alerts, and the state of OTLP exports.

use axum::Json;
use countersign_api::{CollectorView, NewWebhook, Trial, Webhook};
use countersign_record::{
    Id,
    grammar::{LABEL, PATH, TOKEN},
};
use serde_json::json;

use crate::{
    access::Permission::{Administer, CheckIntegrity},
    config,
    delivery::{self, WebhookFormat, WebhookTerms},
    error::Error,
    http::{Created, Handled, List, Paging, Request, Routes, then},
};

pub(super) fn add(routes: &mut Routes) {
    routes.add(
        "POST /v1/webhooks",
        Administer,
        "Have new findings or alerts sent to a URL, signed. Alerts need analyst or investigator as well",
        add_webhook,
    );
    routes.add("GET /v1/webhooks", Administer, "Webhooks, and how each has been answering", webhooks);
    routes.add("POST /v1/webhooks/{id}/test", Administer, "Send it a signed test message now", test_webhook);
    routes.add("POST /v1/webhooks/{id}/remove", Administer, "Send it nothing more", remove_webhook);
    routes.add(
        "GET /v1/collectors",
        CheckIntegrity,
        "OTLP collectors, and how far behind each is",
        collectors,
    );
}

fn add_webhook(request: &mut Request) -> Handled<Created<NewWebhook>> {
    let url = request.body.required("url", |body, name| {
        let schema = || json!({ "type": "string", "maxLength": PATH.max_bytes });
        body.read(name, "Under a destination that the server's operator allows", schema, |text| {
            let url = config::parse_destination(text)?;
            if PATH.accepts(url.as_str()) { Ok(Some(url)) } else { Err("it must be at most 1,024 bytes") }
        })
    })?;
    let name = request.body.text("name", "What it is for", LABEL)?;
    let body = &mut request.body;
    let schema = json!({ "type": "array", "items": { "type": "string", "enum": ["finding", "alert"] }, "minItems": 1 });
    let kinds: Option<Vec<String>> = body.nested("kinds", "Findings alone unless given", schema, "a list")?;
    let severity = body.word("severity", "The lowest that it gets; `low` unless given")?;
    let format = body
        .choice("format", "`standard` unless given", &WebhookFormat::WORDS)?
        .unwrap_or(WebhookFormat::Standard);
    let token = body.text("token", "For `splunk_hec`: the collector's token", TOKEN)?;
    then(async move |_, caller| {
        let url = url.ok_or_else(|| Error::Invalid("property `url`: it is required".into()))?;
        let kinds = kinds.unwrap_or(vec!["finding".into()]);
        let count = |wanted| {
            kinds.iter().filter(|kind| kind.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(wanted)).count()
        };
        if kinds.is_empty() || count("finding") + count("alert") < kinds.len() {
            return Err(Error::Invalid("property `kinds`: it must list `finding`, `alert` or both".into()));
        }
        let (takes_findings, takes_alerts) = (count("finding") > 0, count("alert") > 0);
        let terms = WebhookTerms { url, name, takes_findings, takes_alerts, severity, format, token };
        delivery::add_webhook(&caller, terms).await.map(Created)
    })
}

fn webhooks(request: &mut Request) -> Handled<List<Webhook>> {
    let paging = Paging::read("webhooks", &mut request.query)?;
    then(async move |tenant, _| {
        let after = paging.after::<Id>(&tenant)?;
        let all = delivery::list_webhooks(&tenant).await?.into_iter();
        Ok(paging.page(&tenant, all.filter(|it| Some(it.id) > after).map(|it| (it.id, it))))
    })
}

fn test_webhook(request: &mut Request) -> Handled<Json<Trial>> {
    let id = request.id("webhook")?;
    then(async move |tenant, _| delivery::test_webhook(&tenant, id).await.map(Json))
}

fn remove_webhook(request: &mut Request) -> Handled<Json<Webhook>> {
    let id = request.id("webhook")?;
    then(async move |tenant, caller| delivery::remove_webhook(&tenant, &caller.person, id).await.map(Json))
}

fn collectors(request: &mut Request) -> Handled<List<CollectorView>> {
    let paging = Paging::read("collectors", &mut request.query)?;
    then(async move |tenant, _| {
        let shown = paging.after(&tenant)?.unwrap_or(0);
        Ok(paging.page(&tenant, (1usize..).zip(delivery::list_collectors(&tenant).await?).skip(shown)))
    })
}
