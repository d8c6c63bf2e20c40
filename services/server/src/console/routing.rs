//! The way to every page: sign-in, the forgery checks, the permission and the tenant's limits.

use std::sync::Arc;

use axum::{
    RequestPartsExt, Router,
    extract::{self, Path},
    http::Method,
    response::{IntoResponse, Response},
};
use countersign_record::Id;
use countersign_store::database;
use futures::{FutureExt, future::BoxFuture};

use super::{
    cookies::{self, Jar},
    forgery::{self, FormKey},
    link::Link,
    pages::sign_in,
    refusal::{Refusal, SentForm},
    request::{FORM_ID, SignedInRequest, Visitor, see_other},
    times,
    view::layout,
};
use crate::{
    access::{self, Permission},
    error::{Error, Result},
    http::{self, Fields},
    tenant::Tenants,
};

#[derive(Default)]
pub(super) struct Pages(Router<Arc<Tenants>>);

/// A request from anyone, which the console's own site sent if it is a POST.
pub(super) struct PageRequest {
    pub tenants: Arc<Tenants>,
    pub here: Link,
    pub jar: Jar,
    /// The query of a GET, or the form of a POST.
    pub fields: Fields,
    is_form: bool,
    sent_form: Option<SentForm>,
    /// Present if this page is being shown again, because its form was refused.
    refusal: Option<Refusal>,
    form_id: Id,
    id: String,
}

type Handler<Input> = Arc<dyn Fn(Input) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

impl Pages {
    /// `route` is a method and a path. `page` reads its fields, and finishes them before it acts.
    pub fn add<F>(
        &mut self,
        route: &'static str,
        permission: Permission,
        page: fn(SignedInRequest, Fields) -> F,
    ) where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let page: Handler<(SignedInRequest, Fields)> =
            Arc::new(move |(request, fields)| page(request, fields).boxed());
        let answer = move |page_request| {
            database::reserved_if(
                permission.is_urgent(),
                admit(page_request, route, permission, page.clone()),
            )
            .boxed()
        };
        self.mount(route, Arc::new(answer));
    }

    /// A page that needs no role.
    pub fn add_open<F>(&mut self, route: &'static str, page: fn(PageRequest) -> F)
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        self.mount(route, Arc::new(move |page_request| page(page_request).boxed()));
    }

    pub fn finish(self) -> Router<Arc<Tenants>> {
        self.0
    }

    fn mount(&mut self, route: &'static str, page: Handler<PageRequest>) {
        let answer = move |tenants, request| {
            let page = page.clone();
            async move {
                let answered = async { page(PageRequest::receive(tenants, request).await?).await }.await;
                Ok(answered.unwrap_or_else(|error| {
                    let (status, problem) = layout::problem(&error);
                    (status, layout::signed_out("Something went wrong", problem)).into_response()
                }))
            }
            .boxed()
        };
        http::mount(&mut self.0, route, Arc::new(answer));
    }
}

async fn admit(
    mut page_request: PageRequest,
    route: &'static str,
    permission: Permission,
    page: Handler<(SignedInRequest, Fields)>,
) -> Result<Response> {
    let visitor = match page_request.visitor().await? {
        Ok(visitor) => Arc::new(visitor),
        Err(sign_in) => return Ok(sign_in),
    };
    if let Some(pinned) = times::pin_times_of_day(&visitor.here, page_request.tenants.shared.clock.now()) {
        return Ok(see_other(pinned));
    }
    let sent = format!(
        "{} {} {}",
        page_request.form_id,
        visitor.form_key.as_str(),
        page_request.fields.fingerprint()
    );
    let answer = async {
        let tenant = visitor.caller.with(permission)?.clone();
        let submission = Id::from_bytes(tenant.keys.search.digest("form", sent.as_bytes()));
        let admitted = access::admission(&tenant).admit(&tenant.shared.clock)?;
        let request = SignedInRequest {
            visitor: visitor.clone(),
            tenant: tenant.clone(),
            route,
            id: page_request.id,
            submission,
        };
        admitted.run(page((request, page_request.fields))).await
    };
    let error = match answer.await {
        Ok(response) => return Ok(response),
        Err(error) => error,
    };
    let again = match page_request.sent_form {
        Some(form) => form.show_again(page_request.tenants, &visitor.jar, &error).await,
        None => None,
    };
    Ok(again.unwrap_or_else(|| layout::failure(&visitor, &error)))
}

impl PageRequest {
    async fn receive(tenants: Arc<Tenants>, request: extract::Request) -> Result<PageRequest> {
        let (mut parts, body) = request.into_parts();
        let id = parts.extract::<Path<String>>().await.map(|Path(id)| id).unwrap_or_default();
        let (query, is_form) = (parts.uri.query().unwrap_or_default(), parts.method == Method::POST);
        let mut fields = if is_form {
            forgery::check_origin(&parts.headers)?;
            Fields::from_pairs(&http::receive_body(body).await?)?
        } else {
            Fields::from_pairs(query.as_bytes())?
        };
        let form_id = fields.id(FORM_ID, "")?.unwrap_or_else(Id::random);
        let jar = Jar::new(&parts.headers, tenants.shared.config.api.public_url().starts_with("https:"));
        Ok(PageRequest {
            sent_form: if is_form { SentForm::take(&mut fields)? } else { None },
            refusal: parts.extensions.remove(),
            tenants,
            here: Link::of(parts.uri.path(), query),
            jar,
            fields,
            is_form,
            form_id,
            id,
        })
    }

    /// Who is signed in, with their form's key checked; or else the page on which to sign in.
    pub async fn visitor(&mut self) -> Result<Result<Visitor, Response>> {
        let next = (!self.is_form).then_some(&self.here);
        let visitor = match Visitor::recognize(&self.tenants, &self.jar, &self.here).await {
            Ok(Some(visitor)) => Visitor { refusal: self.refusal.take(), ..visitor },
            Ok(None) => return Ok(Err(sign_in::ask(next, None))),
            Err(ended @ (Error::Unauthenticated(_) | Error::Forbidden(_))) => {
                return Ok(Err(self.jar.remove(sign_in::ask(next, Some(&ended)), &cookies::SESSION)));
            }
            Err(error) => return Err(error),
        };
        if self.is_form {
            visitor.form_key.check(self.fields.parsed::<String>(FormKey::FIELD, "")?.as_deref())?;
        }
        Ok(Ok(visitor))
    }
}
