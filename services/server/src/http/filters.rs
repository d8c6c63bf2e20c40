//! The parameters that choose events, for the API and the console alike.

use countersign_api::FindingKind;
use countersign_record::{
    Pattern, StepFilter, Word,
    grammar::{LABEL, NAME, OPERATION, TOKEN},
    schema::Category,
};
use countersign_store::{
    alerts::AlertFilter,
    findings::FindingFilter,
    search::{ActionFilter, ActorFilter, CodeFilter, ForensicFilter},
};
use serde_json::json;

use super::Fields;
use crate::error::Result;

pub(crate) fn actor(query: &mut Fields) -> Result<ActorFilter> {
    Ok(ActorFilter {
        since: query.time("since", "From this time on, by the host's clock")?,
        until: query.end("until", "Before this time, by the host's clock")?,
        host: query.text("host", "A host's name or id", LABEL)?,
        account: query.text("account", "A local account", LABEL)?,
        person: query.text("person", "The person whom the account maps to", LABEL)?,
        program: query.text("program", "A program's name", LABEL)?,
        session: query.id("session", "A session's id")?,
    })
}

/// For searches and counts, which also know of alerts.
pub(crate) fn action(query: &mut Fields) -> Result<ActionFilter> {
    let filter = event(query)?;
    Ok(ActionFilter { alert: query.id("alert", "An alert's id")?, ..filter })
}

pub(crate) fn event(query: &mut Fields) -> Result<ActionFilter> {
    let finished = Category::ALL.iter().map(|it| (it.word(), *it));
    let categories: Vec<_> = finished.chain([("running", Category::Unspecified)]).collect();
    let lower = |text: Option<String>| text.map(|text| text.to_ascii_lowercase());
    Ok(ActionFilter {
        actor: actor(query)?,
        steps: steps(query)?,
        conversation: query.text(
            "conversation",
            "A conversation's id, or the client's own id for it",
            LABEL,
        )?,
        client: lower(query.text("client", "The agent client that reported it", NAME)?),
        permission_mode: query.word("permission_mode", "When that client asks its user")?,
        rule: lower(query.text("rule", "A rule that it matched when it was judged", NAME)?),
        host_label: lower(query.text("host_label", "A label that its host has now", LABEL)?),
        credential: lower(query.text("credential", "A credential's name", NAME)?),
        name: lower(query.text("name", "A contract's or a tool's name", NAME)?),
        assurance: query.word("assurance", "How much the gateway knows of it")?,
        category: query.choice("category", "The kind of result", &categories)?,
        uncertain: query.flag("uncertain", "Whether a failed request may have taken effect")?,
        call: query.id("call", "A call's id, which its attempts share")?,
        request_id: query.text("request_id", "The destination's id for the request", TOKEN)?,
        alert: None,
    })
}

fn steps(query: &mut Fields) -> Result<StepFilter> {
    let mut pattern = |name, about, grammar| -> Result<_> {
        Ok(query.text(name, about, grammar)?.as_deref().map(Pattern::new))
    };
    let operation =
        pattern("operation", "A step's class or route, where `*` stands for any text", OPERATION)?;
    let destination = pattern("destination", "A step's host, where `*` stands for any text", LABEL)?;
    let resource = pattern(
        "resource",
        "A step's repository, cluster, profile or server, where `*` stands for any text",
        LABEL,
    )?;
    let about = "Signals, joined by commas, that one step must all have";
    let signals = query.read(
        "signals",
        about,
        || json!({ "type": "string", "examples": ["forced,default_branch"] }),
        str::parse,
    )?;
    let effect = query
        .word("effect", "What the action does or, beside another filter of steps, what that step does")?;
    Ok(StepFilter { operation, effect, destination, resource, signals: signals.unwrap_or_default() })
}

pub(crate) fn code(query: &mut Fields) -> Result<CodeFilter> {
    Ok(CodeFilter {
        executable_digest: query.digest("executable_digest", "SHA-256 of the program")?,
        script_digest: query.digest("script_digest", "SHA-256 of an interpreter's entry script")?,
        signing_authority: query.text("signing_authority", "Who signed or packaged the program", LABEL)?,
    })
}

pub(crate) fn forensic(query: &mut Fields) -> Result<ForensicFilter> {
    let about = "A step's path, branch, bucket or package, or the input that a contract marks as its target";
    Ok(ForensicFilter {
        code: code(query)?,
        approver: query.text("approver", "Who decided", LABEL)?,
        target: query.read("target", about, || json!({ "type": "string" }), str::parse)?,
    })
}

pub(crate) fn finding(query: &mut Fields) -> Result<FindingFilter> {
    Ok(FindingFilter {
        kind: query.choice("kind", "The kind of problem", &FindingKind::WORDS)?,
        host: query.id("host", "A host's id")?,
        id: query.id("id", "One finding's id")?,
        open: query.flag("open", "Whether it is neither resolved nor acknowledged")?,
    })
}

pub(crate) fn alert(query: &mut Fields) -> Result<AlertFilter> {
    Ok(AlertFilter {
        id: None,
        is_open: query.choice("state", "Both unless given", &[("open", true), ("closed", false)])?,
        severity: query.word("severity", "Only this one")?,
        rule: query
            .text("rule", "The name of a rule or of a built-in alert", NAME)?
            .map(|name| name.to_ascii_lowercase()),
        scope: query.id("conversation", "A conversation's id, or the session's of actions that have none")?,
    })
}

pub(crate) fn conversation(query: &mut Fields) -> Result<ActionFilter> {
    let client = query.text("client", "The agent client", NAME)?.map(|name| name.to_ascii_lowercase());
    Ok(ActionFilter { actor: actor(query)?, client, ..ActionFilter::default() })
}

pub(crate) fn inventory(query: &mut Fields) -> Result<countersign_store::search::InventoryFilter> {
    Ok(countersign_store::search::InventoryFilter {
        host: query.text("host", "A host's name or id", LABEL)?,
        client: query.text("client", "An agent client, such as `codex`", NAME)?,
        recorded: query.flag("recorded", "Whether the agent is recorded")?,
        has_servers: false,
    })
}
