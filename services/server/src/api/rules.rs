//! Rules and published contracts.

use axum::Json;
use countersign_api::{PublishedContract, PublishedOrTried, RulesInForce, RulesVersion};
use countersign_record::{grammar::REASON, limits};
use serde_json::{Value, json};

use crate::{
    access::Permission::{Administer, PublishOrTryRules, SeeAllEvents, SeeRules},
    http::{Created, Handled, List, Paging, Request, Routes, terms, then},
    publishing,
};

pub(super) fn add(routes: &mut Routes) {
    let about =
        "Publish the whole set, as an admin; or, as an analyst or investigator, count its past matches";
    routes.add("POST /v1/rules", PublishOrTryRules, about, publish);
    routes.add("GET /v1/rules", SeeRules, "The rules in force, with the hosts that lack them", in_force);
    routes.add(
        "GET /v1/rules/versions",
        SeeRules,
        "Who published each version and why, newest first",
        versions,
    );
    routes.add("GET /v1/rules/versions/{id}", SeeRules, "One version, with its rules", version);
    routes.add(
        "POST /v1/contracts",
        Administer,
        "Offer a contract to gateways, in place of any of its name",
        publish_contract,
    );
    routes.add("GET /v1/contracts", Administer, "The published contracts, by name", contracts);
    routes.add(
        "POST /v1/contracts/{id}/withdraw",
        Administer,
        "End the contract of this name on every host",
        withdraw,
    );
}

fn publish(request: &mut Request) -> Handled<Json<PublishedOrTried>> {
    let is_dry_run =
        request.query.flag("dry_run", "Only count each rule's matches of the last 30 days")?.unwrap_or(false);
    let schema = json!({ "type": "array", "items": { "type": "object" }, "maxItems": limits::RULES });
    let given: Vec<Value> = request.body.required("rules", |body, name| {
        body.nested(name, "Each as in a file of rules", schema, "a list of rules")
    })?;
    let reason = request.body.text("reason", "Why; it is recorded", REASON)?;
    let replaces = request.body.number(
        "replaces",
        "Refuse unless this version is the one in force",
        0..=i32::MAX.into(),
    )?;
    then(async move |tenant, caller| {
        caller.with(if is_dry_run { SeeAllEvents } else { Administer })?;
        let rules = publishing::read_typed_rules(&given)?;
        if is_dry_run {
            return publishing::count_matches(&caller, &rules).await.map(PublishedOrTried::Tried).map(Json);
        }
        publishing::publish_rules(&caller, rules, reason.as_deref(), replaces.map(|version| version as u32))
            .await?;
        publishing::in_force(&caller, &publishing::newest_rules(&tenant).await?)
            .await
            .map(PublishedOrTried::Published)
            .map(Json)
    })
}

fn in_force(_: &mut Request) -> Handled<Json<RulesInForce>> {
    then(async |tenant, caller| {
        publishing::in_force(&caller, &publishing::newest_rules(&tenant).await?).await.map(Json)
    })
}

fn versions(request: &mut Request) -> Handled<List<RulesVersion>> {
    let paging = Paging::read("rule versions", &mut request.query)?;
    then(async move |tenant, _| {
        let versions = publishing::list_versions(&tenant, paging.after(&tenant)?, paging.wanted()).await?;
        Ok(paging.page(&tenant, versions.into_iter().map(|version| (version.version, version))))
    })
}

fn version(request: &mut Request) -> Handled<Json<RulesVersion>> {
    let version = request.id("version")?;
    then(async move |tenant, _| {
        Ok(Json(publishing::describe(&publishing::find_rules(&tenant, version).await?)))
    })
}

fn publish_contract(request: &mut Request) -> Handled<Created<PublishedContract>> {
    let text: String = request.body.required("text", |body, name| {
        body.nested(name, "The contract's file", json!({ "type": "string" }), "text")
    })?;
    let labels = terms::labels(&mut request.body, "host_labels", "Only for hosts that have one of these")?;
    let reason = request.body.text("reason", "Why; it is recorded", REASON)?;
    then(async move |_, caller| {
        publishing::publish_contract(&caller, &text, labels, reason.as_deref()).await.map(Created)
    })
}

fn contracts(request: &mut Request) -> Handled<List<PublishedContract>> {
    let paging = Paging::read("contracts", &mut request.query)?;
    then(async move |tenant, _| {
        let after = paging.after::<String>(&tenant)?.unwrap_or_default();
        let contracts =
            publishing::list_contracts(&tenant).await?.into_iter().filter(|contract| contract.name > after);
        Ok(paging.page(&tenant, contracts.map(|contract| (contract.name.clone(), contract))))
    })
}

fn withdraw(request: &mut Request) -> Handled<Json<PublishedContract>> {
    let (name, reason) =
        (request.id("published contract")?, request.body.text("reason", "Why; it is recorded", REASON)?);
    then(async move |_, caller| {
        publishing::withdraw_contract(&caller, name, reason.as_deref()).await.map(Json)
    })
}
