//! People, their roles, and the local accounts that are theirs.

use std::collections::BTreeSet;

use axum::Json;
use countersign_api::{AccountMapping, Group, Person, Role};
use countersign_record::grammar::{LABEL, REASON};
use countersign_store as store;
use serde_json::json;

use crate::{
    access::{
        self,
        Permission::{Administer, SeePeople},
    },
    error::Result,
    fleet,
    http::{Created, Fields, Handled, List, Paging, Request, Routes, then},
};

pub(super) fn add(routes: &mut Routes) {
    routes.add("GET /v1/people", SeePeople, "People and their roles", people);
    routes.add("GET /v1/people/{id}", SeePeople, "One person", person);
    routes.add("POST /v1/people", Administer, "Add a person ahead of their first sign-in", add_person);
    routes.add("POST /v1/people/{id}/roles", Administer, "Replace the roles granted to a person", grant);
    routes.add("POST /v1/people/{id}/subject", Administer, "Say who a person is at the provider", link);
    routes.add(
        "POST /v1/people/{id}/disable",
        Administer,
        "End a person's access, and revoke their hosts",
        disable,
    );
    routes.add("POST /v1/people/{id}/enable", Administer, "Let a disabled person sign in again", enable);
    routes.add(
        "POST /v1/people/{id}/remove",
        Administer,
        "Take back a mistyped person, who has never signed in",
        remove,
    );
    routes.add("GET /v1/groups", SeePeople, "The provider's groups that give roles", groups);
    routes.add("POST /v1/groups", Administer, "Replace the roles that a group gives", map_group);
    routes.add(
        "GET /v1/hosts/{id}/accounts",
        SeePeople,
        "A host's local accounts, and whose they are",
        accounts,
    );
    routes.add("POST /v1/hosts/{id}/accounts", Administer, "Say whose a local account is", map_account);
}

pub(super) fn roles(body: &mut Fields, name: &'static str) -> Result<Option<Vec<Role>>> {
    let schema = json!({ "type": "array", "items": { "type": "string", "enum": Role::ALL } });
    let rule = "a list of operator, analyst, investigator, compliance, approver or admin";
    let roles = body.nested::<BTreeSet<Role>>(name, "All of them", schema, rule)?;
    Ok(roles.map(Vec::from_iter))
}

fn subject(body: &mut Fields) -> Result<Option<String>> {
    body.text("subject", "The `sub` of their ID tokens; without it they are nobody there", LABEL)
}

fn people(request: &mut Request) -> Handled<List<Person>> {
    let part =
        request.query.text("search", "A part of their name, in any letter case", LABEL)?.unwrap_or_default();
    let paging = Paging::read("people", &mut request.query)?;
    then(async move |tenant, _| {
        let after = paging.after::<String>(&tenant)?;
        let people = access::list_people(&tenant, &part, after.as_deref(), paging.wanted()).await?;
        Ok(paging.page(&tenant, people.into_iter().map(|it| (it.id.clone(), it))))
    })
}

fn person(request: &mut Request) -> Handled<Json<Person>> {
    let name: String = request.id("person")?;
    then(async move |tenant, _| access::find_person(&tenant, &name).await.map(Json))
}

fn add_person(request: &mut Request) -> Handled<Created<Person>> {
    let body = &mut request.body;
    let name = body.required("name", |it, name| it.text(name, "It becomes their id", LABEL))?;
    let (roles, subject) = (roles(body, "roles")?.unwrap_or_default(), subject(body)?);
    then(async move |tenant, caller| {
        access::add_person(&tenant, &caller.person, &name, &roles, subject.as_deref()).await.map(Created)
    })
}

fn grant(request: &mut Request) -> Handled<Json<Person>> {
    let (name, roles): (String, _) = (request.id("person")?, request.body.required("roles", roles)?);
    then(async move |tenant, caller| {
        access::grant_roles(&tenant, &caller.person, &name, &roles, None).await.map(Json)
    })
}

fn link(request: &mut Request) -> Handled<Json<Person>> {
    let (name, subject): (String, _) = (request.id("person")?, subject(&mut request.body)?);
    then(async move |tenant, caller| {
        access::link_subject(&tenant, &caller.person, &name, subject.as_deref()).await.map(Json)
    })
}

fn disable(request: &mut Request) -> Handled<Json<Person>> {
    let (name, reason): (String, _) =
        (request.id("person")?, request.body.text("reason", "Why; it is recorded", REASON)?);
    let about = "Also revoke the hosts on which they only have an account";
    let revokes_all = request.body.flag("revoke_hosts", about)?.unwrap_or(false);
    then(async move |tenant, caller| {
        fleet::disable_leaver(&tenant, &caller.person, reason.as_deref(), &name, revokes_all).await.map(Json)
    })
}

fn remove(request: &mut Request) -> Handled<Json<Person>> {
    let (name, reason): (String, _) =
        (request.id("person")?, request.body.text("reason", "Why; it is recorded", REASON)?);
    then(async move |tenant, caller| {
        fleet::remove_person(&tenant, &caller.person, reason.as_deref(), &name).await.map(Json)
    })
}

fn enable(request: &mut Request) -> Handled<Json<Person>> {
    let (name, reason): (String, _) =
        (request.id("person")?, request.body.text("reason", "Why; it is recorded", REASON)?);
    then(async move |tenant, caller| {
        access::enable_person(&tenant, &caller.person, reason.as_deref(), &name).await.map(Json)
    })
}

fn groups(request: &mut Request) -> Handled<List<Group>> {
    let paging = Paging::read("groups", &mut request.query)?;
    then(async move |tenant, _| {
        let after = paging.after::<String>(&tenant)?.unwrap_or_default();
        let groups = store::people::groups(&mut tenant.begin().await?).await?;
        Ok(paging.page(&tenant, groups.into_iter().filter(|it| it.id > after).map(|it| (it.id.clone(), it))))
    })
}

fn map_group(request: &mut Request) -> Handled<Json<Group>> {
    let name =
        request.body.required("name", |it, name| it.text(name, "As the provider's tokens have it", LABEL))?;
    let roles = request.body.required("roles", roles)?;
    then(async move |tenant, caller| {
        access::map_group(&tenant, &caller.person, &name, &roles).await.map(Json)
    })
}

fn accounts(request: &mut Request) -> Handled<List<AccountMapping>> {
    let (host, paging) = (request.id("host")?, Paging::read("accounts", &mut request.query)?);
    then(async move |tenant, _| {
        let after = paging.after::<String>(&tenant)?;
        let accounts = fleet::list_accounts(&tenant, host, after.as_deref(), paging.wanted()).await?;
        Ok(paging.page(&tenant, accounts.into_iter().map(|it| (it.id.clone(), it))))
    })
}

fn map_account(request: &mut Request) -> Handled<Json<AccountMapping>> {
    let host = request.id("host")?;
    let account = request.body.required("account", |it, name| it.text(name, "The local account", LABEL))?;
    let person = request.body.text("person", "Without it the account is nobody's", LABEL)?;
    let about =
        "The last mapping to someone else was wrong, so this takes its place. Otherwise it holds from now on";
    let is_correction = request.body.flag("correction", about)?.unwrap_or(false);
    then(async move |tenant, caller| {
        fleet::map_account(&tenant, &caller.person, host, &account, person.as_deref(), is_correction)
            .await
            .map(Json)
    })
}
