//! The form for one rule. The address holds the draft, so an analyst can hand it to an administrator.

use axum::response::Response;
use countersign_record::{
    Word,
    grammar::{NAME, REASON},
    schema::{Consequence, Rule, Severity},
};
use countersign_rules::KEYS;
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::sentence;
use crate::{
    access::Permission::{Administer, PublishOrTryRules, SeeAllEvents},
    console::{
        link::Link,
        request::{SignedInRequest, see_other},
        routing::Pages,
        view::{
            components::{counted, grouped, heading, label, panel},
            forms::{self, Field, hidden},
        },
    },
    error::{Error, Result},
    http::Fields,
    orders::RuleSet,
    publishing,
};

const CLAUSES: [&str; 2] = ["when", "unless"];
const OWN_KEYS: [&str; 5] = ["name", "then", "severity", "why", "quiet"];
/// One for each of [`KEYS`].
const EXAMPLES: [&str; KEYS.len()] = [
    "git.push",
    "destructive",
    "*.example.com",
    "*prod*",
    "forced",
    "Bash",
    "deploy-key",
    "reported",
    "codex",
    "bypass",
    "ci",
];

pub(super) fn add(pages: &mut Pages) {
    pages.add("GET /rules/new", PublishOrTryRules, draft);
    pages.add("POST /rules", Administer, publish);
    pages.add("POST /rules/remove", Administer, remove);
}

/// A button for a search that has a filter which rules have too.
pub(in crate::console::pages) fn offer(request: &SignedInRequest) -> Markup {
    let given = KEYS.iter().filter_map(|key| Some((key, request.here.get(key)?)));
    let link =
        given.fold(Link::to("/rules/new"), |link, (key, value)| link.with(&format!("when.{key}"), value));
    html! {
        @if request.may(PublishOrTryRules) && link.is_filtered() { a.button href=(link) { "Make a rule from this search" } }
    }
}

async fn draft(request: SignedInRequest, _: Fields) -> Result<Response> {
    let (here, set) = (&request.here, publishing::newest_rules(&request.tenant).await?);
    if let Some(name) = here.get("from") {
        return Ok(see_other(address_of(
            set.rules.iter().find(|rule| rule.name == name).ok_or(Error::NotFound("rule"))?,
        )));
    }
    let about = "All the filters of a part must hold. Commas separate values of which one is enough, but a step must have all the signals.";
    let top = html! { (heading("A rule", about, html! { a.button href="/rules" { "Back to the rules" } })) (form(&request)) };
    let shown = match here.get("name") {
        Some(_) => preview(&request, &set).await,
        None => Ok(html! {}),
    };
    Ok(request.page_with_results("A rule", top, shown))
}

fn form(request: &SignedInRequest) -> Markup {
    let here = &request.here;
    let given = |name: &str| here.get(name).unwrap_or_default();
    let choice = |name: &str, usual: &str, words: Vec<&str>| {
        html! {
            label { span { (label(name)) } select name=(name) {
                @for word in words { option value=(word) selected[here.get(name).unwrap_or(usual) == word] { (label(word)) } }
            } }
        }
    };
    let filters = |clause: &str| {
        html! { div.fields {
            @for (key, example) in KEYS.iter().zip(EXAMPLES) {
                @let name = format!("{clause}.{key}");
                (Field::optional(request, &name, &label(key)).example(example).value(given(&name)))
            }
        } }
    };
    html! {
        form.panel method="get" action="/rules/new" {
            div.fields {
                (Field::required(request, "name", "Name of the rule").example("force-push").value(given("name")))
                (choice("then", "alert", Consequence::ALL.iter().map(|then| then.word()).collect()))
                (choice("severity", "medium", Severity::ALL.iter().map(|severity| severity.word()).collect()))
                (choice("quiet", "false", vec!["false", "true"]))
                (Field::optional(request, "why", "Why (the agent is told this)").value(given("why")).wide())
            }
            h2 { "When" }
            (filters("when"))
            details open[here.parameters().any(|(name, _)| name.starts_with("unless."))] { summary { "Unless" } (filters("unless")) }
            div.buttons { button.primary { "Try it" } }
        }
    }
}

async fn preview(request: &SignedInRequest, set: &RuleSet) -> Result<Markup> {
    let rule = read(&request.here)?;
    let tried = match request.may(SeeAllEvents) {
        true => Some(publishing::count_matches(&request.caller, std::slice::from_ref(&rule)).await?),
        false => None,
    };
    let old = set.rules.iter().find(|old| old.name == rule.name);
    let content = html! {
        p.lead { (sentence(&rule)) }
        p role="status" { @match &tried {
            Some(tried) => {
                "In the last 30 days it would have matched " b { (grouped(tried.matches.values().sum::<u64>().cast_signed())) }
                " of " (counted(tried.attempts.cast_signed(), "attempt")) "."
            }
            None => "To see how often it would have matched, you need the role analyst. Or send this page's address to one.",
        } }
        @if let Some(old) = old.filter(|old| **old != rule) { p.notice.warning { "It replaces the rule of that name: " (sentence(old)) } }
        p.muted { (countersign_agents::Client::not_stopped()) }
        @if request.may(Administer) {
            (request.form("/rules", html! {
                (hidden("draft", request.here.query()))
                (hidden("name", &rule.name))
                (hidden("replaces", set.version))
                div.fields {
                    (forms::reason(request, false))
                    @if old != Some(&rule) { button.primary { "Publish" } }
                    @if old.is_some() { button.danger formaction="/rules/remove" { "Remove the rule" } }
                }
            }))
        } @else {
            p.notice.plain { "Only an administrator publishes. This page's address holds the rule, so send them that." }
        }
    };
    Ok(panel("Before it is published", content))
}

fn read(draft: &Link) -> Result<Rule> {
    let mut rule: Map<_, _> = OWN_KEYS.iter().map(|key| (key.to_string(), json!(draft.get(key)))).collect();
    for clause in CLAUSES {
        let values =
            |key: &&str| Some((key.to_string(), draft.get(&format!("{clause}.{key}"))?.split(',').collect()));
        let filters: Map<_, _> = KEYS.iter().filter_map(values).collect();
        rule.extend((clause == "when" || !filters.is_empty()).then(|| (clause.into(), filters.into())));
    }
    let read =
        countersign_rules::read(&[rule.into()], &countersign_agents::Client::names()).map_err(|mistakes| {
            Error::Invalid(
                mistakes
                    .iter()
                    .map(|mistake| format!("`{}`: {}", mistake.keys.join(" "), mistake.cause))
                    .collect(),
            )
        });
    read?.pop().ok_or(Error::NotFound("rule"))
}

fn address_of(rule: &Rule) -> Link {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let joined =
        |values: &Value| Vec::from_iter(values.as_array().into_iter().flatten().map(text)).join(", ");
    countersign_rules::to_json(rule).iter().fold(Link::to("/rules/new"), |link, (name, value)| match value {
        Value::Object(filters) => filters
            .iter()
            .fold(link, |link, (key, values)| link.with(&format!("{name}.{key}"), joined(values))),
        value => link.with(name, text(value)),
    })
}

async fn publish(request: SignedInRequest, fields: Fields) -> Result<Response> {
    change(request, fields, true).await
}

async fn remove(request: SignedInRequest, fields: Fields) -> Result<Response> {
    change(request, fields, false).await
}

async fn change(request: SignedInRequest, mut fields: Fields, keeps_rule: bool) -> Result<Response> {
    let draft: String = fields.required("draft", |fields, name| fields.parsed(name, ""))?;
    let name = fields.required("name", |fields, name| fields.text(name, "", NAME))?;
    let (replaces, reason) = (fields.parsed("replaces", "")?, fields.text("reason", "", REASON)?);
    fields.finish()?;
    let mut rules = publishing::newest_rules(&request.tenant).await?.rules;
    let place = rules
        .iter()
        .position(|rule| rule.name == name)
        .map_or(rules.len()..rules.len(), |place| place..place + 1);
    rules.splice(place, keeps_rule.then(|| read(&Link::of("", &draft))).transpose()?);
    // Read again as a whole, since the limits are those of the set.
    let rules = publishing::read_typed_rules(&Vec::from_iter(
        rules.iter().map(|rule| countersign_rules::to_json(rule).into()),
    ))?;
    publishing::publish_rules(&request.caller, rules, reason.as_deref(), replaces).await?;
    Ok(see_other("/rules"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_comes_back_from_its_form_as_it_was() {
        for rule in countersign_rules::file::parse(countersign_rules::STARTER, &[]).unwrap() {
            assert_eq!(read(&address_of(&rule)).unwrap(), rule);
        }
    }
}
