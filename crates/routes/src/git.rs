//! Git over HTTP, as gitprotocol-http(5) and the Git LFS API describe it.

use countersign_record::schema::{Effect, Signal};
use http::Method;

use crate::{Request, Route};

const PUSH: &str = "git-receive-pack";
/// The endings of a repository's paths that only read, whatever their method.
const READS: [&str; 4] = ["info/refs", "git-upload-pack", "info/lfs/objects/batch", "info/lfs/locks/verify"];

pub fn is_push(request: &Request) -> bool {
    request.segments().last().is_some_and(|last| last.eq_ignore_ascii_case(PUSH))
}

pub fn read(request: &Request) -> Option<Route> {
    let path = request.segments().join("/");
    let lower = path.to_ascii_lowercase();
    let is_usual = matches!(*request.method, Method::GET | Method::HEAD | Method::POST);
    let ending = [PUSH].into_iter().chain(READS).find(|ending| lower.ends_with(&format!("/{ending}")))?;
    let repository = &path[..path.len() - ending.len() - 1];
    let route = Route::new("git.fetch", request, Some(&format!("/{{repository}}/{ending}")))
        .on(repository.strip_suffix(".git").unwrap_or(repository));
    match ending {
        PUSH => Some(push(route, request.plain_body())),
        "info/refs" if !request.method.is_safe() => None,
        _ => is_usual.then(|| route.with_effect(Effect::Read)),
    }
}

/// The request does not say whether a push is forced. Only the repository's history does.
fn push(mut route: Route, body: &[u8]) -> Route {
    let commands = commands(body);
    // Before a large push, Git sends an empty one to try its credentials.
    if commands.as_ref().is_some_and(Vec::is_empty) {
        return route.with_effect(Effect::Read);
    }
    route.step.operation = "git.push".into();
    route.failure_mark = Some(b"ng refs/");
    let Some(commands) = commands else { return route.unreadable() };
    let deletes = commands.iter().any(|(new, _)| new.bytes().all(|digit| digit == b'0'));
    let branches =
        commands.iter().map(|(_, name)| name.trim_start_matches("refs/").trim_start_matches("heads/"));
    route.step.targets = branches.map(Into::into).collect();
    let is_default = route.step.targets.iter().any(|branch| branch == "main" || branch == "master");
    route
        .with_effect(if deletes { Effect::Destructive } else { Effect::Write })
        .signal_if(is_default, Signal::DefaultBranch)
}

/// Each ref's new object and name, from the packet lines before the first flush.
fn commands(mut body: &[u8]) -> Option<Vec<(&str, &str)>> {
    let mut commands = Vec::new();
    let mut has_lines = false;
    loop {
        let length = usize::from_str_radix(str::from_utf8(body.get(..4)?).ok()?, 16).ok()?;
        if length == 0 {
            return (!has_lines || !commands.is_empty()).then_some(commands);
        }
        let line = body.get(4..length)?.split(|byte| *byte == 0).next()?;
        // A signed push has the same commands among the other lines of its certificate.
        let is_object = |word: &str| word.len() >= 40 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
        for line in str::from_utf8(line).ok()?.lines() {
            if let [old, new, name] = Vec::from_iter(line.splitn(3, ' '))[..]
                && is_object(old)
                && is_object(new)
            {
                commands.push((new, name));
            }
        }
        (body, has_lines) = (&body[length..], true);
    }
}
