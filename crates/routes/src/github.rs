//! GitHub's REST and GraphQL APIs.

use countersign_record::schema::{Effect, Signal};
use serde_json::Value;

use crate::{Request, Route, template};

const TEMPLATES: &str = include_str!("../tables/github.txt");

/// A write to one of these makes a key or a token. Gitea and GitLab have theirs under the same kind of prefix.
const ISSUING: &[&str] = &[
    "/app-manifests/{code}/conversions",
    "/app/installations/{id}/access_tokens",
    "/applications/{id}/token/{rest...}",
    "/authorizations/{rest...}",
    "/admin/users/{user}/authorizations",
    "/admin/users/{user}/keys",
    "/{kind}/{name}/actions/runners/generate-jitconfig",
    "/{kind}/{name}/actions/runners/registration-token",
    "/repos/{owner}/{repo}/actions/runners/generate-jitconfig",
    "/repos/{owner}/{repo}/actions/runners/registration-token",
    "/repos/{owner}/{repo}/keys",
    "/user/keys",
    "/user/applications/oauth2",
    "/users/{user}/tokens",
];
/// GitLab's, by their last segment, since a project's name in the path may have slashes.
const ISSUING_ENDINGS: &[&str] =
    &["access_tokens", "deploy_keys", "deploy_tokens", "impersonation_tokens", "personal_access_tokens"];
const MERGES: &[&str] = &["mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest"];

pub fn is_graphql(request: &Request) -> bool {
    matches!(&path(request)[..], [only] if only.eq_ignore_ascii_case("graphql"))
}

pub fn issues_credentials(request: &Request) -> bool {
    let path = path(request);
    let ending = path.iter().rev().find(|segment| *segment != "rotate" && *segment != "self");
    !request.method.is_safe()
        && request.method != "DELETE"
        && (ISSUING.iter().any(|issuing| template::matches(issuing, &path))
            || ending.is_some_and(|ending| ISSUING_ENDINGS.contains(&ending.as_str())))
}

pub fn read(request: &Request) -> Route {
    if is_graphql(request) {
        return graphql(request);
    }
    let path = path(request);
    let template = template::best(TEMPLATES.lines().filter(|line| line.starts_with('/')), &path);
    let writes_to = |endings: &[&str]| {
        !request.method.is_safe()
            && endings.iter().any(|ending| template.is_some_and(|it| it.ends_with(ending)))
    };
    let class = if writes_to(&["/merge"]) { "gh.pr.merge" } else { "gh" };
    let repository = match &path[..] {
        [repos, owner, name, ..] if repos.eq_ignore_ascii_case("repos") => format!("{owner}/{name}"),
        _ => String::new(),
    };
    Route::new(class, request, template)
        .on(&repository)
        .signal_if(writes_to(&["/gists", "/assets"]), Signal::SendsData)
        .signal_if(writes_to(&["/disable", "/enable"]), Signal::CiChanged)
        .issuing_if(issues_credentials(request))
}

/// Without a prefix such as `/api/v3`, and with a repository's number in the place of its name.
fn path(request: &Request) -> Vec<String> {
    let mut path = request.segments();
    if let Some(api) = path.iter().take(2).position(|segment| segment == "api") {
        let has_version =
            path.get(api + 1).is_some_and(|it| ["v1", "v3", "v4", "uploads"].contains(&it.as_str()));
        path.drain(..=api + usize::from(has_version));
    }
    if path.len() > 1 && path[0].eq_ignore_ascii_case("repositories") {
        path.splice(..2, ["repos", "{owner}", "{repo}"].map(String::from));
    }
    // Some servers take a format after the last segment.
    if let Some(last) = path.last_mut() {
        last.truncate(last.strip_suffix(".json").map_or(last.len(), str::len));
    }
    path
}

/// It goes by the document's words, so one that merely mentions a mutation counts as one.
fn graphql(request: &Request) -> Route {
    let mut route = Route::new("gh", request, Some("/graphql"));
    route.failure_mark = Some(br#""errors":[{"#);
    let body: Value = serde_json::from_slice(request.plain_body()).unwrap_or_default();
    // A server may take the document from the URL instead.
    let Some(document) = body["query"].as_str().filter(|_| request.url.query().is_none()) else {
        return if request.method.is_safe() { route } else { route.unreadable() };
    };
    let words = || document.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let is_mutation = words().any(|word| word == "mutation");
    if is_mutation && words().any(|word| MERGES.contains(&word)) {
        route.step.operation = "gh.pr.merge".into();
    }
    let variable = |name: &str| body["variables"][name].as_str();
    let repository = variable("owner").zip(variable("repo").or(variable("name")));
    // A mutation names its object by id, and any other variable could be a decoy.
    let repository = repository.filter(|_| !is_mutation).map(|(owner, name)| format!("{owner}/{name}"));
    route.on(&repository.unwrap_or_default()).with_effect(match is_mutation {
        true if words().any(|word| word.starts_with("delete")) => Effect::Destructive,
        true => Effect::Write,
        false => Effect::Read,
    })
}
