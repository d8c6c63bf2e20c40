//! Signing in, by the tenant's provider or with a token, and out.

use std::net::IpAddr;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use countersign_record::grammar::LABEL;
use maud::html;
use url::Url;

use crate::{
    access::{self, Caller},
    console::{
        cookies,
        link::Link,
        request::see_other,
        routing::{PageRequest, Pages},
        view::{forms::hidden, layout},
    },
    error::{Error, Result},
};

pub(super) fn add(pages: &mut Pages) {
    pages.add_open("GET /sign-in", show);
    pages.add_open("POST /sign-in", with_token);
    pages.add_open("POST /sign-in/provider", go_to_provider);
    pages.add_open("GET /sign-in/callback", back_from_provider);
    pages.add_open("POST /sign-out", sign_out);
}

/// The sign-in page, which leads on to `next`.
pub(in crate::console) fn ask(next: Option<&Link>, problem: Option<&Error>) -> Response {
    let (status, problem) = problem.map_or((StatusCode::UNAUTHORIZED, html! {}), layout::problem);
    let next = html! { @if let Some(next) = next { (hidden("next", next)) } };
    let content = html! {
        (problem)
        form method="post" action="/sign-in/provider" {
            (next)
            label {
                span { "Your organization's tenant" }
                input name="tenant" required autofocus autocapitalize="none" spellcheck="false";
            }
            button.primary { "Continue with single sign-on" }
        }
        details {
            summary { "Use a token instead" }
            form method="post" action="/sign-in" {
                (next)
                label { span { "Token" } input type="password" name="token" required autocomplete="off"; }
                button { "Sign in" }
            }
        }
    };
    (status, layout::signed_out("Sign in", content)).into_response()
}

/// With `token`, this is the demo's link. Elsewhere that would put a token in proxies' logs, and let
/// anyone's link sign a person in as someone else.
async fn show(request: PageRequest) -> Result<Response> {
    if request.here.get("token").is_none() {
        return Ok((StatusCode::OK, ask(None, None)).into_response());
    }
    if !is_loopback(&request.tenants.shared.config.api.public_url()) {
        let refusal = Error::Forbidden("a link signs in only to a server on this machine".into());
        return Ok(ask(None, Some(&refusal)));
    }
    with_token(request).await
}

async fn with_token(mut request: PageRequest) -> Result<Response> {
    let next = Link::read_next(&mut request.fields)?;
    let token = request.fields.parsed::<String>("token", "")?.unwrap_or_default();
    request.fields.finish()?;
    Ok(match Caller::authenticate(&request.tenants, &token).await {
        Ok(_) => request.jar.set(see_other(next), &cookies::SESSION, &token),
        Err(error) => ask(Some(&next), Some(&error)),
    })
}

async fn go_to_provider(mut request: PageRequest) -> Result<Response> {
    let next = Link::read_next(&mut request.fields)?;
    let tenant = request.fields.required("tenant", |it, name| it.text(name, "", LABEL))?;
    request.fields.finish()?;
    let flow = match access::begin_code_flow(&request.tenants, &tenant.to_lowercase()).await {
        Ok(flow) => flow,
        Err(error) => return Ok(ask(Some(&next), Some(&error))),
    };
    // Not a redirect, which the policy's `form-action` would stop.
    let page = layout::signed_out("Signing in", html! { a href=(flow.url) { "Continue to your provider" } });
    let response = ([("refresh", format!("0; url={}", flow.url))], page).into_response();
    let response = request.jar.set(response, &cookies::NEXT, &next.to_string());
    Ok(request.jar.set(response, &cookies::TICKET, &flow.id))
}

async fn back_from_provider(PageRequest { tenants, here, jar, .. }: PageRequest) -> Result<Response> {
    // Not a redirect, which the `form-action` of the provider's page may stop.
    if let Some(address) = access::pass_to_terminal(&here.query()) {
        let page =
            layout::signed_out("Signing in", html! { a href=(address) { "Continue to your terminal" } });
        return Ok(([("refresh", format!("0; url={address}"))], page).into_response());
    }
    let next = jar.get(&cookies::NEXT).and_then(|it| Link::parse(&it)).unwrap_or(Link::to("/"));
    let ticket = jar.get(&cookies::TICKET).unwrap_or_default();
    let response = match access::finish_code_flow(&tenants, &ticket, &here.query()).await {
        Err(error) => ask(Some(&next), Some(&error)),
        Ok(signed_in) => {
            let response = match signed_in.note.filter(|_| signed_in.roles.is_empty()) {
                Some(why) => ask(Some(&next), Some(&Error::Forbidden(why))),
                None => see_other(next),
            };
            jar.set(response, &cookies::SESSION, &signed_in.token)
        }
    };
    Ok(jar.remove(jar.remove(response, &cookies::TICKET), &cookies::NEXT))
}

async fn sign_out(mut request: PageRequest) -> Result<Response> {
    if let Ok(visitor) = request.visitor().await? {
        // The browser must forget the token even if the server cannot record that, and a pasted one
        // may be in use elsewhere.
        if let Err(error) = visitor.caller.sign_out().await
            && !matches!(error, Error::Conflict(_))
        {
            tracing::warn!("a token stays valid after its sign-out: {error}");
        }
    }
    let jar = request.jar;
    Ok(jar.remove(jar.remove(see_other("/sign-in"), &cookies::SESSION), &cookies::REASON))
}

fn is_loopback(url: &str) -> bool {
    let host = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
