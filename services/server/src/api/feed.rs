//! The feed, in both views.

use axum::Json;
use countersign_api::{Feed, FeedEnd, FeedItem, ForensicFeed, ForensicFeedItem, OcsfEvent};
use serde::Serialize;
use serde_json::json;

use crate::{
    access::Permission::{SeeForensics, SeeOwnEvents},
    error::{Error, Result},
    feed::{self, FeedPosition, Filter, OcsfVersion, Page, Selection, Start},
    http::{Fields, Handled, Paging, Request, Routes, filters, then},
    tenant::Tenant,
};

/// How the caller wants the feed.
struct Reading {
    paging: Paging,
    from: Option<Start>,
    ocsf: Ocsf,
}

/// Whether the caller wants OCSF, and which version.
pub(super) struct Ocsf {
    is_wanted: bool,
    version: Option<OcsfVersion>,
}

impl Ocsf {
    pub fn read(query: &mut Fields) -> Result<Ocsf> {
        let formats = [("json", false), ("ocsf", true)];
        Ok(Ocsf {
            is_wanted: query
                .choice("format", "`ocsf` makes each item an OCSF event", &formats)?
                .unwrap_or(false),
            version: query.choice("ocsf_version", "1.8.0 unless given", &OcsfVersion::WORDS)?,
        })
    }

    pub fn version(&self) -> Result<Option<OcsfVersion>> {
        if self.version.is_some() && !self.is_wanted {
            return Err(Error::Invalid("parameter `ocsf_version`: it needs `format=ocsf`".into()));
        }
        Ok(self.is_wanted.then(|| self.version.unwrap_or(OcsfVersion::USUAL)))
    }
}

pub(super) fn add(routes: &mut Routes) {
    routes.add("GET /v1/feed", SeeOwnEvents, "Every event once, in commit order", operational);
    routes.add("GET /v1/forensic/feed", SeeForensics, "The feed, with all that each record holds", forensic);
}

fn operational(request: &mut Request) -> Handled<Json<Feed>> {
    let (filter, reading) = (filter(&mut request.query)?, Reading::read(&mut request.query)?);
    then(async move |tenant, caller| {
        let page = feed::read(&caller.viewer()?, &reading.select(&tenant, filter)?).await?;
        let (items, end) = reading.show(&tenant, page, FeedItem::Json, FeedItem::Ocsf);
        Ok(Json(Feed { items, end }))
    })
}

fn forensic(request: &mut Request) -> Handled<Json<ForensicFeed>> {
    let query = &mut request.query;
    let (filter, forensic, reading) = (filter(query)?, filters::forensic(query)?, Reading::read(query)?);
    let forensic_reason =
        request.forensic_reason(filter.actions.actor.session.into_iter().chain(filter.actions.call))?;
    then(async move |tenant, caller| {
        let page =
            feed::read_forensic(&caller, forensic_reason, &reading.select(&tenant, filter)?, &forensic)
                .await?;
        let (items, end) = reading.show(&tenant, page, ForensicFeedItem::Json, ForensicFeedItem::Ocsf);
        Ok(Json(ForensicFeed { items, end }))
    })
}

fn filter(query: &mut Fields) -> Result<Filter> {
    let about = "The kind of event; `action` and `session` each stand for two";
    let kind = query.choice("kind", about, &feed::KINDS.map(|kind| (kind, kind)))?;
    Ok(Filter { kind, actions: filters::event(query)? })
}

impl Reading {
    fn read(query: &mut Fields) -> Result<Reading> {
        let from = query.read(
            "from",
            "Where to begin if there is no `cursor`: `now`, or a time by the server's clock",
            || json!({ "type": "string", "examples": ["now"] }),
            |text| match text.eq_ignore_ascii_case("now") {
                true => Ok(Start::Now),
                false => text.parse().map(Start::Since).map_err(|_| "it must be `now` or an RFC 3339 time"),
            },
        )?;
        Ok(Reading { paging: Paging::read("feed", query)?, from, ocsf: Ocsf::read(query)? })
    }

    fn select(&self, tenant: &Tenant, filter: Filter) -> Result<Selection> {
        self.ocsf.version()?;
        let start = self.paging.after(tenant)?.map(Start::At).or(self.from);
        Ok(Selection {
            start: start.unwrap_or(Start::At(FeedPosition::default())),
            filter,
            most: self.paging.limit(),
        })
    }

    fn show<T: Serialize, Item>(
        &self,
        tenant: &Tenant,
        page: Page<T>,
        json: fn(Box<T>) -> Item,
        ocsf: fn(OcsfEvent) -> Item,
    ) -> (Vec<Item>, FeedEnd) {
        let item = |event| match self.ocsf.version() {
            Ok(Some(version)) => ocsf(feed::to_ocsf(&event, tenant.id, version)),
            _ => json(Box::new(event)),
        };
        let end = FeedEnd { next_cursor: self.paging.cursor_at(tenant, &page.next), more: page.more };
        (page.events.into_iter().map(item).collect(), end)
    }
}
