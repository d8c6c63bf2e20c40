//! The list of people, and adding one.

use axum::response::Response;
use countersign_record::grammar::LABEL;
use maud::html;

use super::person::{address, roles, state};
use crate::{
    access::{
        self,
        Permission::{Administer, SeePeople},
    },
    console::{
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{ago, empty, heading, nothing_matches, pager, table},
            forms::{self, Field, Filter},
        },
    },
    error::Result,
    http::{Fields, Paging},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /people", SeePeople, people);
    pages.add("POST /people", Administer, add_person);
}

async fn people(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (tenant, here, paging) = (&request.tenant, &request.here, Paging::read("people", &mut fields)?);
    let part = fields.text("search", "", LABEL)?.unwrap_or_default();
    fields.finish()?;
    let people =
        access::list_people(tenant, &part, paging.after::<String>(tenant)?.as_deref(), paging.wanted())
            .await?;
    let list = paging.page(tenant, people.into_iter().map(|person| (person.id.clone(), person)));
    let adding = html! {
        p { "Ahead of their first sign-in. You can give them roles next." }
        div.fields {
            (Field::required(&request, "name", "Name"))
            (Field::optional(&request, "subject", "Subject (optional)").example("The sub of their ID tokens").wide())
            button.primary { "Add" }
        }
    };
    let content = html! {
        (heading("People", "Roles come from the provider's groups, and from an administrator's grants.", html! {
            @if request.may(Administer) { (request.popup("Add a person", "/people", adding)) }
        }))
        (forms::filters(here, &[Filter::text("search", "Part of a name", "")], &[]))
        @if list.items.is_empty() && here.is_filtered() {
            (nothing_matches(here))
        } @else if list.items.is_empty() {
            (empty("Nobody has signed in", "People appear here at their first sign-in with the tenant's provider."))
        } @else {
            (table(&["Person", "Roles", "Hosts", "Last sign-in", "Access"], html! {
                @for person in &list.items {
                    tr {
                        td.text { a.row href=(address(&person.id)) { b { (person.id) } } }
                        td { (roles(person)) }
                        td { (person.hosts) }
                        td { @if let Some(time) = person.signed_in_at { (ago(time, tenant.now())) } @else { span.muted { "Never" } } }
                        td { (state(person)) }
                    }
                }
            }))
            (pager(here, list.next_cursor.as_deref()))
        }
    };
    Ok(request.page("People", content))
}

async fn add_person(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let name = fields.required("name", |fields, name| fields.text(name, "", LABEL))?;
    let subject = fields.text("subject", "", LABEL)?;
    fields.finish()?;
    access::add_person(&request.tenant, &request.caller.person, &name, &[], subject.as_deref()).await?;
    Ok(see_other(address(&name)))
}
