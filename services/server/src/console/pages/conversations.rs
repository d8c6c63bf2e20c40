//! Conversations, and the story of one.

use axum::response::Response;
use countersign_api::Conversation;
use countersign_store::{
    alerts::AlertFilter,
    search::{ActionFilter, Page},
};
use maud::{Markup, html};

use super::{activity::nothing_yet, blocks};
use crate::{
    access::Permission::{SeeAllEvents, SeeOwnEvents},
    alerts,
    console::{
        link::Link,
        request::SignedInRequest,
        routing::Pages,
        times,
        view::{
            components::{
                Tone, counted, fact, grouped, heading, moment, nothing_matches, pager, panel, table, tag,
            },
            events,
            forms::{self, Filter},
            story,
        },
    },
    error::Result,
    http::{Fields, Paging, filters},
    search,
};

const MOST_ALERTS: i64 = 20;

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /conversations", SeeOwnEvents, list);
    pages.add("GET /conversations/{id}", SeeOwnEvents, conversation);
}

async fn list(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let (here, tenant) = (&request.here, &request.tenant);
    let mut usual = Vec::from(Filter::range());
    let named = [("host", "Host"), ("person", "Person"), ("client", "Client")];
    usual.extend(named.map(|(name, title)| Filter::text(name, title, "")));
    let about = "What an agent did in one conversation. Nothing that was said in it is kept.";
    let top =
        html! { (heading("Conversations", about, forms::ranges(here))) (forms::filters(here, &usual, &[])) };
    let shown = async {
        let range = times::read_range(&mut fields, tenant.now())?;
        let (mut filter, paging) =
            (filters::conversation(&mut fields)?, Paging::read("conversations", &mut fields)?);
        (filter.actor.since, filter.actor.until) = range;
        fields.finish()?;
        let page = Page { below: paging.after(tenant)?, most: paging.wanted() };
        let list =
            paging.page(tenant, search::list_conversations(&request.caller.viewer()?, &filter, page).await?);
        Ok(match list.items[..] {
            [] if here.is_filtered() => nothing_matches(here),
            [] => nothing_yet(&request),
            _ => html! {
                (table(&["Agent", "Host", "Account", "Started", "Lasted", "Actions"], html! { @for item in &list.items { (row(item)) } }))
                (pager(here, list.next_cursor.as_deref()))
            },
        })
    };
    Ok(request.page_with_results("Conversations", top, shown.await))
}

fn row(conversation: &Conversation) -> Markup {
    let actor = &conversation.actor;
    html! {
        tr {
            td.text { a.row href={ "/conversations/" (conversation.id) } { b { (agent(conversation)) } } }
            td.text { (actor.host) }
            td.text { (actor.local_account) }
            td { (moment(conversation.started_at)) }
            td { (times::length(conversation.last_action_at.since(conversation.started_at))) }
            td { (counts(conversation)) }
        }
    }
}

fn agent(Conversation { actor, .. }: &Conversation) -> &str {
    actor.context.client.as_deref().unwrap_or(&actor.program)
}

fn counts(conversation: &Conversation) -> Markup {
    html! {
        (grouped(conversation.actions.cast_signed())) " "
        @if conversation.destructive > 0 { (tag(Tone::Bad, &format!("{} destructive", conversation.destructive))) }
        @if conversation.denied > 0 { (tag(Tone::Warning, &format!("{} denied", conversation.denied))) }
    }
}

async fn conversation(request: SignedInRequest, mut fields: Fields) -> Result<Response> {
    let paging = Paging::read("story", &mut fields)?;
    fields.finish()?;
    let (viewer, here) = (request.caller.viewer()?, &request.here);
    let conversation = search::find_conversation(&viewer, &request.id).await?;
    let its_own = AlertFilter { scope: Some(conversation.id), ..AlertFilter::default() };
    let alerts = match request.may(SeeAllEvents) {
        true => alerts::list_alerts(&request.caller, &its_own, None, MOST_ALERTS).await?,
        false => Vec::new(),
    };
    let filter = ActionFilter { conversation: Some(conversation.id.to_string()), ..ActionFilter::default() };
    let below = paging.after(&request.tenant)?;
    let story = story::tell(&viewer, &filter, below, &Vec::from_iter(&alerts)).await?;
    // After a restart, only the newest session is still there to be blocked.
    let newest = search::list_actions(&viewer, &filter, Page::FIRST).await?.pop();

    let title = format!("{} on {}", agent(&conversation), conversation.actor.host);
    let about = html! { "A conversation with " (counted(conversation.actions.cast_signed(), "action")) ", as its agent reported them." };
    let buttons = html! {
        a.button href=(Link::to("/actions").with("conversation", conversation.id)) { "Filter its attempts" }
        @if let Some((_, newest)) = &newest { (blocks::offer_for(&request, &newest.actor)) }
    };
    let content = html! {
        (heading(&title, about, buttons))
        div.columns {
            (panel("Who acted", html! { dl.facts { (events::actor_facts(&request, &conversation.actor)) } }))
            (panel("In short", html! {
                dl.facts {
                    (fact("First action", moment(conversation.started_at)))
                    (fact("Last action", moment(conversation.last_action_at)))
                    (fact("Actions", counts(&conversation)))
                    @if let Some(mode) = newest.as_ref().and_then(|(_, newest)| newest.authorization.permission_mode.as_deref()) {
                        (fact("Latest mode", events::pivot("permission_mode", mode)))
                    }
                    @if !alerts.is_empty() { (fact("Alerts", super::alerts::links(&Vec::from_iter(&alerts)))) }
                }
            }))
        }
        nav.pager aria-label="Pages" {
            @if let Some(place) = &story.earlier { a.button href=(here.with("cursor", paging.cursor_at(&request.tenant, place))) { "Earlier" } }
            @if below.is_some() { a.button href=(here.without("cursor")) { "Latest" } }
        }
        (story.timeline)
    };
    Ok(request.page(&title, content))
}
