//! Attempts as sentences, under a chart of their outcomes.

use std::collections::BTreeMap;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use countersign_api::ActionView;
use countersign_record::{
    Time, Word,
    schema::{Assurance, Effect, PermissionMode},
};
use countersign_store::search::{ActionFilter, ForensicFilter, Page};
use maud::{Markup, html};

use super::{blocks, forensic, rules};
use crate::{
    access::Permission::{SeeAllEvents, SeeCounts, SeeForensics, SeeOwnEvents},
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        times,
        view::{
            chart,
            components::{Tone, counted, empty, grouped, heading, nothing_matches, pager, reload_after, tag},
            events::{self, OUTCOMES},
            forms::{self, Filter, hidden},
        },
    },
    error::{Error, Result},
    http::{Fields, Paging, Shape, filters},
    search,
};

/// A forensic search has no statistics, so it counts by listing.
const MOST_COUNTED: i64 = 10_000;

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /actions", SeeOwnEvents, activity);
    pages.add("POST /actions", SeeOwnEvents, download);
    pages.add("GET /counts", SeeCounts, counts);
}

async fn activity(request: SignedInRequest, fields: Fields) -> Result<Response> {
    let here = &request.here;
    let is_forensic = forensic_filters().iter().any(|filter| here.get(filter.name).is_some());
    let about = match request.may(SeeAllEvents) {
        true => "What agents did to outside systems, newest first.",
        false => "What your own agents did to outside systems, newest first.",
    };
    let buttons = html! {
        (forms::ranges(here))
        (rules::offer(&request))
        @if !is_forensic || request.reason.is_some() {
            (request.form("/actions", html! {
                @for (name, value) in here.without("limit").parameters() { (hidden(name, value)) }
                (hidden("format", "csv"))
                button title="All matches. The export is recorded." { "Export CSV" }
            }))
        }
    };
    let top = html! { (heading("Activity", about, buttons)) (filter_form(&request)) };
    let shown = async {
        let mut fields = fields;
        let (filter, forensic) =
            (read_filter(&mut fields, request.tenant.now())?, filters::forensic(&mut fields)?);
        let paging = Paging::read("actions", &mut fields)?;
        fields.finish()?;
        match is_forensic {
            true => traced(&request, &filter, &forensic, &paging).await,
            false => listed(&request, &filter, &paging).await,
        }
    };
    Ok(request.page_with_results("Activity", top, shown.await))
}

async fn listed(request: &SignedInRequest, filter: &ActionFilter, paging: &Paging) -> Result<Markup> {
    let (viewer, here) = (request.caller.viewer()?, &request.here);
    let page = Page { below: paging.after(&request.tenant)?, most: paging.wanted() };
    let list = paging.page(&request.tenant, search::list_actions(&viewer, filter, page).await?);
    Ok(match list.items[..] {
        [] if here.is_filtered() => nothing_matches(here),
        [] => nothing_yet(request),
        _ => html! {
            (chart::outcomes(&viewer, filter, here, false).await?)
            (events::by_day(list.items.iter().map(events::attempt_row)))
            (pager(here, list.next_cursor.as_deref()))
        },
    })
}

/// A search by what only the sealed records hold.
async fn traced(
    request: &SignedInRequest,
    filter: &ActionFilter,
    by: &ForensicFilter,
    paging: &Paging,
) -> Result<Markup> {
    let page = Page { below: paging.after(&request.tenant)?, most: paging.wanted() };
    let ids = filter.actor.session.into_iter().chain(filter.call).map(|id| id.to_string()).collect();
    let Some(investigator) = request.investigate(ids).await? else {
        return Ok(forensic::ask_for_reason(request));
    };
    let list = paging.page(&request.tenant, search::forensic_actions(&investigator, filter, by, page).await?);
    if list.items.is_empty() {
        return Ok(nothing_matches(&request.here));
    }
    let (mut rows, mut hosts) = (Vec::new(), BTreeMap::<_, i64>::new());
    for item in list.items {
        let (is_damaged, item) = (item.integrity.is_none(), ActionView::from(item));
        *hosts.entry((item.actor.host.clone(), item.actor.host_id)).or_default() += 1;
        rows.push(events::attempt_row_with(
            &item,
            html! { @if is_damaged { (tag(Tone::Bad, "record damaged")) } },
        ));
    }
    let is_whole = list.next_cursor.is_none() && request.here.get("cursor").is_none();
    let total = match is_whole {
        true => None,
        false => Some(search::count_forensic_actions(&investigator, filter, by, MOST_COUNTED + 1).await?),
    };
    Ok(html! {
        section.panel.summary aria-label="Summary" {
            p {
                b { (counted(rows.len() as i64, "attempt")) " on " (counted(hosts.len() as i64, "host")) }
                @if let Some(total) = total {
                    span.muted { " on this page, of " @if total > MOST_COUNTED { "more than " } (grouped(total.min(MOST_COUNTED))) " in all" }
                }
            }
            ul.legend {
                @for ((name, id), count) in &hosts { li { a href=(request.here.with("host", id)) { bdi { (name) } " " b { (count) } } } }
            }
            @if let Some(code) = forensic::Code::chosen_by(&request.here) { (blocks::offer(request, code.filter, code.digest, "Block this program")) }
        }
        (events::by_day(rows))
        (pager(&request.here, list.next_cursor.as_deref()))
    })
}

async fn download(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let names = fields.names();
    let (filter, by) = (read_filter(&mut fields, request.tenant.now())?, filters::forensic(&mut fields)?);
    let is_forensic = forensic_filters().iter().any(|filter| names.iter().any(|name| name == filter.name));
    let shape = Shape::read(if is_forensic { "forensic_actions" } else { "actions" }, &mut fields)?;
    fields.finish()?;
    let listing = if is_forensic {
        let investigator = request.investigate(names).await?;
        let search = (
            investigator
                .ok_or_else(|| Error::Invalid("give your reason for a forensic search first".into()))?,
            filter,
            by,
        );
        let fetch = move |page| {
            let (investigator, filter, by) = search.clone();
            async move { search::forensic_actions(&investigator, &filter, &by, page).await }
        };
        shape.list(&request.tenant, &request.caller.person, fetch).await?.into_response()
    } else {
        let search = (request.caller.viewer()?, filter);
        let fetch = move |page| {
            let (viewer, filter) = search.clone();
            async move { search::list_actions(&viewer, &filter, page).await }
        };
        shape.list(&request.tenant, &request.caller.person, fetch).await?.into_response()
    };
    Ok(([(header::CONTENT_DISPOSITION, "attachment; filename=actions.csv")], listing).into_response())
}

/// For those who may see counts and no event.
async fn counts(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let here = &request.here;
    let usual: Vec<_> = Filter::range().into_iter().chain(impersonal_filters()).collect();
    let top = html! {
        (heading("Counts", "Attempts over time, deleted ones too. No count names a person or a host.", forms::ranges(here)))
        (forms::filters(here, &usual, &[]))
    };
    let shown = async {
        let viewer = request.caller.viewer_of_counts(&fields.names())?;
        let filter = read_filter(&mut fields, request.tenant.now())?;
        fields.finish()?;
        chart::outcomes(&viewer, &filter, here, true).await
    };
    Ok(request.page_with_results("Counts", top, shown.await))
}

fn read_filter(fields: &mut Fields, now: Time) -> Result<ActionFilter> {
    let range = times::read_range(fields, now)?;
    let mut filter = filters::action(fields)?;
    (filter.actor.since, filter.actor.until) = range;
    Ok(filter)
}

fn filter_form(request: &SignedInRequest) -> Markup {
    let mut usual = Vec::from(Filter::range());
    usual.extend([
        Filter::text("host", "Host", ""),
        Filter::text("operation", "Operation", "git.push"),
        Filter::text("resource", "Resource", "*prod*"),
        Filter::text("signals", "Signals", "forced, sends_data"),
    ]);
    usual.extend(impersonal_filters());
    let mut rare = vec![
        Filter::text("program", "Program", ""),
        Filter::text("name", "Action", ""),
        Filter::text("client", "Client", "claude-code"),
        Filter::choice(
            "permission_mode",
            "Permission mode",
            PermissionMode::ALL.iter().map(|mode| mode.word()),
        ),
        Filter::text("rule", "Rule", "force-push"),
        Filter::text("alert", "Alert id", ""),
        Filter::text("host_label", "Host label", ""),
        Filter::text("conversation", "Conversation id", ""),
        Filter::text("person", "Person", ""),
        Filter::text("account", "Local account", ""),
        Filter::text("destination", "Destination", "deploy.example.com"),
        Filter::text("credential", "Credential", ""),
        Filter::choice("assurance", "Assurance", Assurance::ALL.iter().map(|it| it.word())),
        Filter::choice("uncertain", "Uncertain", ["true", "false"]),
        Filter::text("request_id", "Destination's request id", ""),
        Filter::text("session", "Session id", ""),
        Filter::text("call", "Call id", ""),
    ];
    if request.may(SeeForensics) {
        rare.extend(forensic_filters());
    }
    forms::filters(&request.here, &usual, &rare)
}

fn impersonal_filters() -> [Filter; 2] {
    [
        Filter::choice("effect", "Effect", Effect::ALL.iter().map(|it| it.word())),
        Filter::choice("category", "Outcome", OUTCOMES.iter().flat_map(|(_, words)| words.iter().copied())),
    ]
}

fn forensic_filters() -> [Filter; 5] {
    [
        Filter::text("target", "Target", "dep_9k2m"),
        Filter::text("approver", "Approver", ""),
        Filter::text("executable_digest", "Executable digest", "SHA-256"),
        Filter::text("script_digest", "Script digest", "SHA-256"),
        Filter::text("signing_authority", "Signed by", ""),
    ]
}

pub(super) fn nothing_yet(request: &SignedInRequest) -> Markup {
    let advice = html! {
        @if request.may(SeeAllEvents) {
            "Once a workstation is " a href=(Link::to("/hosts")) { "in the fleet" } ", run "
        } @else {
            "You see the local accounts that map to you. On your workstation, run " code { "countersign login" } " and "
        }
        code { "countersign setup claude-code" } " (or " code { "codex" } ", " code { "cursor" } ", " code { "gemini" }
        "). Each call that the agent then makes appears here."
    };
    html! { (empty("No agent has acted yet", advice)) (reload_after(10)) }
}
