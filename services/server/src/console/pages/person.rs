//! One person: their roles, who they are at the provider, and which local accounts are theirs.

use axum::response::Response;
use countersign_api::{Person, Role};
use countersign_record::grammar::{LABEL, REASON};
use maud::{Markup, html};

use crate::{
    access::{
        self,
        Permission::{Administer, ManageRetention, SeePeople},
    },
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{Tone, fact, fact_if, heading, moment, panel, status, tag},
            forms::{Field, confirmation, hidden},
        },
    },
    error::Result,
    fleet,
    http::Fields,
};

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /people/{id}", SeePeople, person);
    pages.add("POST /people/{id}/roles", Administer, grant);
    pages.add("POST /people/{id}/subject", Administer, link);
    pages.add("POST /people/{id}/accounts", Administer, map_account);
    pages.add("POST /people/{id}/disable", Administer, disable);
    pages.add("POST /people/{id}/remove", Administer, remove);
    pages.add("POST /people/{id}/enable", Administer, enable);
}

async fn person(request: SignedInRequest, fields: Fields) -> Result<Response> {
    fields.finish()?;
    let person = access::find_person(&request.tenant, &request.id).await?;
    let to = |act| format!("{}/{act}", address(&person.id));
    let accounts =
        countersign_store::accounts::spans_of(&mut request.tenant.begin().await?, &person.id).await?;
    let linking = html! {
        p { "Whoever has this subject at the provider signs in as this person. Their current sign-ins end. Leave it empty to unlink them." }
        div.fields {
            (Field::optional(&request, "subject", "Subject").value(person.subject.as_deref().unwrap_or_default()).wide())
            button.primary { "Save the subject" }
        }
    };
    let mapping = html! {
        p { "If the account has never been anyone's, all that it did becomes theirs. Otherwise it is theirs from now on." }
        div.fields {
            (Field::required(&request, "host", "Host").example("A name or an id"))
            (Field::required(&request, "account", "Local account"))
            button.primary { "Map the account" }
        }
    };
    let buttons = html! {
        @if request.may(ManageRetention) { (request.popup("All that is held", "/personal-data", super::personal_data::form(&request, &person.id))) }
        a.button href=(Link::to("/history").with("by", &person.id)) { "History" }
        @if request.may(Administer) {
            (request.popup("Link", to("subject"), linking))
            (request.popup("Map an account", to("accounts"), mapping))
            @if person.signed_in_at.is_none() && person.break_glass_roles.is_empty() {
                (confirmation(&request, to("remove"), "Remove", "This is for a mistyped name. Their accounts become nobody's, and their hosts lose their owner."))
            }
            @if person.disabled_at.is_none() {
                (confirmation(&request, to("disable"), "Disable", &what_ends(&person)))
            } @else {
                (confirmation(&request, to("enable"), "Enable", "They can sign in again. Their hosts must enrol anew."))
            }
        }
    };
    let grants = html! {
        (hidden("seen", format!("[{}]", person.granted_roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(" "))))
        @for role in Role::ALL {
            label.choice {
                input type="checkbox" name=(role.name()) value="true" checked[person.granted_roles.contains(&role)];
                b { (role.name()) } span.muted { (allows(role)) }
            }
        }
        div.buttons { button.primary { "Save roles" } span.muted { "Roles from groups are kept, whatever is ticked here." } }
    };
    let content = html! {
        (heading(&person.id, "", buttons))
        (panel("Person", html! {
            dl.facts {
                (fact("Access", state(&person)))
                (fact("Roles", roles(&person)))
                (fact_if("Groups", Some(person.groups.join(", ")).filter(|groups| !groups.is_empty())))
                (fact("Hosts", html! { a href=(Link::to("/hosts").with("search", &person.id)) { (person.hosts) } }))
                @if !accounts.is_empty() {
                    (fact("Accounts", html! {
                        @for account in &accounts {
                            div {
                                bdi { (account.span.account) } " on " a href={ "/hosts/" (account.span.host) } { bdi { (account.host_name) } }
                                @if let Some(until) = account.span.until { span.muted { ", until " (moment(until)) } }
                            }
                        }
                    }))
                }
                (fact_if("Tokens issued for", Some(person.service_tokens.join(", ")).filter(|names| !names.is_empty())))
                (fact_if("Last sign-in", person.signed_in_at.map(moment)))
                (fact_if("Subject", person.subject.as_ref()))
                (fact_if("Disabled", person.disabled_at.map(moment)))
            }
        }))
        @if person.disabled_at.is_some() && !person.account_hosts.is_empty() {
            (panel("Hosts that still ship", html! {
                p { "They have an account on these, and do not own them. Revoke any that were theirs alone." }
                @for host in &person.account_hosts {
                    div.buttons {
                        a href={ "/hosts/" (host) } { bdi { (accounts.iter().find(|account| account.span.host == *host).map_or("", |account| &account.host_name)) } }
                        @if request.may(Administer) { (super::host::offer_revoking(&request, *host)) }
                    }
                }
            }))
        }
        @if request.may(Administer) { (panel("Granted roles", request.form(to("roles"), grants))) }
    };
    Ok(request.page(&person.id, content))
}

fn what_ends(person: &Person) -> String {
    let own = "Their access ends at once. Their tokens, their hosts and the enrolment tokens that they issued are revoked for good.";
    match person.service_tokens.join(", ") {
        names if names.is_empty() => own.into(),
        names => format!(
            "{own} So are the tokens that they issued for {names}: issue new ones first, or those services stop."
        ),
    }
}

pub(super) fn address(name: &str) -> String {
    format!(
        "/people/{}",
        url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
    )
}

pub(super) fn roles(person: &Person) -> Markup {
    html! {
        @for role in &person.roles { (tag(Tone::Accent, role.name())) }
        @for role in &person.break_glass_roles { (tag(Tone::Warning, &format!("{role}, by break-glass"))) " " }
        @if person.roles.is_empty() && person.break_glass_roles.is_empty() { span.muted { "None" } }
    }
}

pub(super) fn state(person: &Person) -> Markup {
    if person.disabled_at.is_some() { status(Tone::Bad, "Disabled") } else { status(Tone::Good, "Enabled") }
}

fn allows(role: Role) -> &'static str {
    match role {
        Role::Operator => "Sees their own agents' activity",
        Role::Analyst => "Sees all activity, the fleet and findings, and closes alerts",
        Role::Investigator => "Also opens the forensic view with a reason, and blocks",
        Role::Compliance => "Manages retention and exports evidence; sees counts, and no event",
        Role::Approver => "Decides calls that wait for a second person",
        Role::Admin => "Manages hosts, people and settings; sees no event",
    }
}

async fn grant(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let mut roles = Vec::new();
    for role in Role::ALL {
        roles.extend(fields.flag(role.name(), "")?.unwrap_or(false).then_some(role));
    }
    let listed = |text: &str| text.trim_matches(['[', ']']).split_whitespace().map(str::parse).collect();
    let seen: Vec<Role> = fields.required("seen", |it, name| it.read(name, "", Default::default, listed))?;
    fields.finish()?;
    access::grant_roles(&request.tenant, &request.caller.person, &request.id, &roles, Some(&seen)).await?;
    Ok(see_other(address(&request.id)))
}

async fn link(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let subject = fields.text("subject", "", LABEL)?;
    fields.finish()?;
    access::link_subject(&request.tenant, &request.caller.person, &request.id, subject.as_deref()).await?;
    Ok(see_other(address(&request.id)))
}

async fn map_account(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let [host, account] =
        ["host", "account"].map(|name| fields.required(name, |fields, name| fields.text(name, "", LABEL)));
    fields.finish()?;
    let host = fleet::host_called(&request.tenant, &host?).await?;
    fleet::map_account(&request.tenant, &request.caller.person, host, &account?, Some(&request.id), false)
        .await?;
    Ok(see_other(address(&request.id)))
}

async fn disable(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let reason = fields.text("reason", "", REASON)?;
    fields.finish()?;
    access::disable_person(&request.tenant, &request.caller.person, reason.as_deref(), &request.id).await?;
    Ok(see_other(address(&request.id)))
}

async fn remove(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let reason = fields.text("reason", "", REASON)?;
    fields.finish()?;
    fleet::remove_person(&request.tenant, &request.caller.person, reason.as_deref(), &request.id).await?;
    Ok(see_other("/people"))
}

async fn enable(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let reason = fields.text("reason", "", REASON)?;
    fields.finish()?;
    access::enable_person(&request.tenant, &request.caller.person, reason.as_deref(), &request.id).await?;
    Ok(see_other(address(&request.id)))
}
