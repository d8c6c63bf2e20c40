//! Matches paths against templates such as `/repos/{owner}/{repo}`. A last segment `{name...}` takes the rest.

/// The one with the most literal text, so that `/users/me` comes before `/users/{id}`.
pub fn best<'a>(templates: impl Iterator<Item = &'a str>, path: &[String]) -> Option<&'a str> {
    let literals = |template: &&str| template.split('/').filter(|part| !part.starts_with('{')).count();
    templates.filter(|template| matches(template, path)).max_by_key(literals)
}

pub fn matches(template: &str, path: &[String]) -> bool {
    let mut segments = path.iter();
    for part in template.split('/').filter(|part| !part.is_empty()) {
        if part.ends_with("...}") {
            return true;
        }
        let fits = |segment: &String| match part.split_once('{').zip(part.rsplit_once('}')) {
            Some(((before, _), (_, after))) => segment.starts_with(before) && segment.ends_with(after),
            None => segment.eq_ignore_ascii_case(part),
        };
        if !segments.next().is_some_and(fits) {
            return false;
        }
    }
    segments.next().is_none()
}
