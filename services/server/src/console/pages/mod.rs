//! Every page, with the permission that it needs. A new section is a module, and a line in each list here.

mod action;
mod activity;
mod alerts;
mod approvals;
mod blocks;
mod conversations;
mod enrollments;
mod exports;
mod findings;
mod fleet;
mod forensic;
mod history;
mod host;
mod inventory;
mod overview;
mod people;
mod person;
mod personal_data;
mod retention;
mod rules;
mod sessions;
pub(super) mod sign_in;
mod verification;

use axum::response::Response;
use maud::html;

use super::{
    link::Link,
    request::{Visitor, see_other},
    routing::{PageRequest, Pages},
    view::components::empty,
};
use crate::{
    access::Permission::{self, *},
    error::Result,
};

/// An entry of the navigation.
pub(super) struct Section {
    pub title: &'static str,
    pub path: &'static str,
    /// Pressed after `g`.
    pub key: char,
    permission: Permission,
}

/// A person's first page is the first of these that they may see.
static SECTIONS: [Section; 20] = [
    Section { title: "Overview", path: "/overview", key: 'v', permission: SeeAllEvents },
    Section { title: "Alerts", path: "/alerts", key: 'l', permission: SeeAllEvents },
    Section { title: "Activity", path: "/actions", key: 'a', permission: SeeOwnEvents },
    Section { title: "Conversations", path: "/conversations", key: 'n', permission: SeeOwnEvents },
    Section { title: "Sessions", path: "/sessions", key: 's', permission: SeeOwnEvents },
    Section { title: "Approvals", path: "/approvals", key: 'w', permission: DecideCalls },
    Section { title: "Blocks", path: "/blocks", key: 'b', permission: Block },
    Section { title: "Counts", path: "/counts", key: 'c', permission: SeeCounts },
    Section { title: "Retention", path: "/retention", key: 'r', permission: ManageRetention },
    Section { title: "Holds", path: "/holds", key: 'o', permission: ManageRetention },
    Section { title: "Erasures", path: "/erasures", key: 'e', permission: ManageRetention },
    Section { title: "Certificates", path: "/certificates", key: 't', permission: ManageRetention },
    Section { title: "Exports", path: "/exports", key: 'x', permission: ExportEvidence },
    Section { title: "Personal data", path: "/personal-data", key: 'd', permission: ExportEvidence },
    Section { title: "Fleet", path: "/hosts", key: 'f', permission: CheckIntegrity },
    Section { title: "Inventory", path: "/inventory", key: 'y', permission: CheckIntegrity },
    Section { title: "Findings", path: "/findings", key: 'i', permission: CheckIntegrity },
    Section { title: "Rules", path: "/rules", key: 'u', permission: SeeRules },
    Section { title: "People", path: "/people", key: 'p', permission: SeePeople },
    Section { title: "History", path: "/history", key: 'h', permission: SeeHistory },
];

pub(super) fn all() -> Pages {
    let mut pages = Pages::default();
    pages.add_open("GET /", home);
    sign_in::add(&mut pages);
    overview::add(&mut pages);
    alerts::add(&mut pages);
    conversations::add(&mut pages);
    activity::add(&mut pages);
    action::add(&mut pages);
    sessions::add(&mut pages);
    forensic::add(&mut pages);
    approvals::add(&mut pages);
    blocks::add(&mut pages);
    rules::add(&mut pages);
    fleet::add(&mut pages);
    host::add(&mut pages);
    inventory::add(&mut pages);
    enrollments::add(&mut pages);
    findings::add(&mut pages);
    verification::add(&mut pages);
    people::add(&mut pages);
    person::add(&mut pages);
    personal_data::add(&mut pages);
    history::add(&mut pages);
    retention::add(&mut pages);
    exports::add(&mut pages);
    pages
}

pub(super) fn sections(visitor: &Visitor) -> impl Iterator<Item = &'static Section> {
    // Activity has the same chart.
    let is_spare = |section: &Section| matches!(section.permission, SeeCounts) && visitor.may(SeeOwnEvents);
    SECTIONS.iter().filter(move |section| visitor.may(section.permission) && !is_spare(section))
}

impl Section {
    pub fn holds(&self, here: &Link) -> bool {
        here.path().starts_with(self.path)
    }
}

async fn home(mut request: PageRequest) -> Result<Response> {
    let visitor = match request.visitor().await? {
        Ok(visitor) => visitor,
        Err(sign_in) => return Ok(sign_in),
    };
    Ok(match sections(&visitor).next() {
        Some(first) => see_other(first.path),
        None => visitor.page(
            "No role",
            empty("You have no role yet", html! { "An administrator can give you one under People." }),
        ),
    })
}
