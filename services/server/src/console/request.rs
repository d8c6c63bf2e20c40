//! What a page knows of its request.

use std::{str::FromStr, sync::Arc};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use countersign_record::{Id, grammar::REASON, limits};
use maud::{Markup, html};

use super::{
    cookies::{self, Jar},
    forgery::FormKey,
    link::Link,
    refusal::{self, Refusal},
    view::layout,
};
use crate::{
    access::{Caller, ForensicReason, Investigator, Permission},
    error::{Error, Result},
    tenant::{Tenant, Tenants},
};

/// The field that tells each form from every other that has been shown.
pub(super) const FORM_ID: &str = "form_id";

/// A signed-in person at one address.
pub(crate) struct Visitor {
    pub caller: Caller,
    pub here: Link,
    pub(super) jar: Jar,
    pub(super) form_key: FormKey,
    /// Why they read forensic data, if they have said.
    pub reason: Option<String>,
    pub(super) refusal: Option<Refusal>,
}

/// A visitor who has the page's permission.
pub(super) struct SignedInRequest {
    pub visitor: Arc<Visitor>,
    pub tenant: Arc<Tenant>,
    pub route: &'static str,
    pub id: String,
    /// The same if one form is sent twice unchanged, as by a double click or a reload, and otherwise random.
    pub submission: Id,
}

impl Visitor {
    pub(super) async fn recognize(tenants: &Tenants, jar: &Jar, here: &Link) -> Result<Option<Visitor>> {
        let Some(token) = jar.get(&cookies::SESSION) else { return Ok(None) };
        let (caller, form_key) = (Caller::authenticate(tenants, &token).await?, FormKey::of(&token));
        // A reason belongs to the sign-in that gave it.
        let reason = jar
            .get(&cookies::REASON)
            .and_then(|it| it.strip_prefix(form_key.as_str()).map(str::to_owned))
            .filter(|reason| REASON.accepts(reason) && caller.may(Permission::SeeForensics));
        Ok(Some(Visitor { caller, here: here.clone(), jar: jar.clone(), form_key, reason, refusal: None }))
    }

    pub fn remember_reason(&self, response: Response, reason: &str) -> Response {
        self.jar.set(response, &cookies::REASON, &format!("{}{reason}", self.form_key.as_str()))
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.caller.may(permission)
    }

    /// What they had typed there, if this page's form has just been refused.
    pub fn typed(&self, field: &str) -> Option<&str> {
        self.refusal
            .as_ref()?
            .form
            .typed
            .iter()
            .find(|(name, _)| name == field)
            .map(|(_, text)| text.as_str())
    }

    /// A form behind a button. It is open if it has just been refused.
    pub fn popup(&self, title: &str, action: impl ToString, content: Markup) -> Markup {
        let action = action.to_string();
        let name = format!("{action} {title}");
        let is_refused =
            self.refusal.as_ref().is_some_and(|refusal| refusal.form.popup.as_ref() == Some(&name));
        html! {
            details.confirmation open[is_refused] {
                summary.button { (title) "…" }
                (self.form(action, html! { input type="hidden" name=(refusal::POPUP) value=(name); (content) }))
            }
        }
    }

    pub fn page(&self, title: &str, content: Markup) -> Response {
        layout::signed_in(self, title, content).into_response()
    }

    /// The page with `shown` below its `top`, or with the error there: a mistyped filter keeps its form.
    pub fn page_with_results(&self, title: &str, top: Markup, shown: Result<Markup>) -> Response {
        let (status, below) = match shown {
            Ok(shown) => (StatusCode::OK, shown),
            Err(error) => layout::problem(&error),
        };
        (status, self.page(title, html! { (top) (below) })).into_response()
    }

    /// Every form that changes something is made here, and so has its key.
    pub fn form(&self, action: impl ToString, content: Markup) -> Markup {
        html! {
            form method="post" action=(action.to_string()) {
                input type="hidden" name=(FormKey::FIELD) value=(self.form_key.as_str());
                input type="hidden" name=(FORM_ID) value=(Id::random());
                input type="hidden" name=(refusal::PAGE) value=(self.here);
                (content)
            }
        }
    }
}

impl std::ops::Deref for SignedInRequest {
    type Target = Visitor;

    fn deref(&self) -> &Visitor {
        &self.visitor
    }
}

impl SignedInRequest {
    /// The route's `{id}`. One that cannot be read is as unknown as any other.
    pub fn id<T: FromStr>(&self, what: &'static str) -> Result<T> {
        self.id.parse().map_err(|_| Error::NotFound(what))
    }

    /// Records a forensic read by `ids` and by the names of this address's filters. `None` without a reason.
    pub async fn investigate(&self, ids: Vec<String>) -> Result<Option<Investigator>> {
        self.caller.with(Permission::SeeForensics)?;
        let Some(reason) = self.reason.clone() else { return Ok(None) };
        let names = self.here.parameters().map(|(name, _)| name.to_owned());
        let selectors = ids.into_iter().chain(names).take(limits::SELECTORS).collect();
        self.caller.investigate(ForensicReason { reason, route: self.route, selectors }).await.map(Some)
    }
}

pub(super) fn see_other(address: impl ToString) -> Response {
    Redirect::to(&address.to_string()).into_response()
}
