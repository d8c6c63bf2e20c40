//! Reads what people ask the server to do, from an API request or a console form alike.

use std::{collections::BTreeSet, time::Duration};

use countersign_record::{
    Period, Time,
    grammar::{LABEL, NAME, REASON},
    limits,
};
use serde_json::{Value, json};
use utoipa::PartialSchema;

use super::Fields;
use crate::{
    blocks::Subject,
    error::{Error, Result},
    fleet::EnrollmentTerms,
    retention::{self, HoldTerms, PolicyTerms},
};

const DAY: Duration = Duration::from_secs(86_400);

/// All that are given. A block takes exactly one.
pub(crate) fn block_subjects(fields: &mut Fields) -> Result<Vec<Subject>> {
    let given = [
        fields.text("host", "Every call from this host, by name or id", LABEL)?.map(Subject::Host),
        fields.id("session", "Every call of this session")?.map(Subject::Session),
        fields.digest("executable_digest", "This program, on every host")?.map(Subject::Executable),
        fields.digest("script_digest", "This entry script, on every host")?.map(Subject::Script),
        fields
            .text("credential", "The credential of this name, on every host", NAME)?
            .map(Subject::Credential),
        fields
            .text("person", "Every call of this person's accounts, on every host", LABEL)?
            .map(Subject::Person),
    ];
    Ok(given.into_iter().flatten().collect())
}

pub(crate) fn enrollment_terms(body: &mut Fields) -> Result<EnrollmentTerms> {
    let about = "The name of each local account's person, such as `{account}@example.com`";
    let account_pattern = body.text("account_pattern", about, LABEL)?;
    if account_pattern.as_ref().is_some_and(|pattern| !pattern.contains(crate::fleet::PLACEHOLDER)) {
        return Err(crate::error::Error::Invalid(
            "the pattern for accounts must have `{account}` in it".into(),
        ));
    }
    Ok(EnrollmentTerms {
        account_pattern,
        label: body.text("label", "What it is for; its hosts get that as a label", LABEL)?,
        host_labels: labels(body, "host_labels", "More labels for its hosts")?,
        owner: body.text("owner", "The person whose workstation it is", LABEL)?,
        uses: body.number("uses", "How many hosts it may enrol; 1 unless given", 1..=1_000_000)?.unwrap_or(1)
            as u32,
        lifetime: body
            .period("expires_in", "7 days unless given", Period(DAY * 366))?
            .map_or(DAY * 7, |it| it.0),
    })
}

/// A list, or one text with commas. Each comes back once, in lower case.
pub(crate) fn labels(fields: &mut Fields, name: &'static str, about: &str) -> Result<Vec<String>> {
    let schema = json!({ "type": "array", "items": { "type": "string" }, "maxItems": limits::HOST_LABELS });
    let given: Option<Vec<String>> = match fields.nested(name, about, schema, "a list")? {
        None => Some(Vec::new()),
        Some(Value::String(text)) => Some(text.split([',', ';']).map(Into::into).collect()),
        Some(list) => serde_json::from_value(list).ok(),
    };
    let tidy = |given: Vec<String>| {
        BTreeSet::from_iter(
            given.iter().map(|label| label.trim().to_ascii_lowercase()).filter(|label| !label.is_empty()),
        )
    };
    let labels = given.map(tidy).filter(|labels| {
        labels.len() <= limits::HOST_LABELS && labels.iter().all(|label| LABEL.accepts(label))
    });
    labels
        .map(Vec::from_iter)
        .ok_or_else(|| Error::Invalid(format!("`{name}` must be at most 16 labels, each {}", LABEL.rule)))
}

pub(crate) fn policy_terms(fields: &mut Fields) -> Result<PolicyTerms> {
    Ok(PolicyTerms {
        keep: fields.required("keep", |it, name| it.parsed(name, "Such as 400d, 12mo or 7y"))?,
        keep_routine: fields.parsed("keep_routine", "A shorter period for routine reads")?,
        requirement: fields.required("requirement", |it, name| {
            it.text(name, "The law, standard or contract behind it", REASON)
        })?,
        owner: fields.required("owner", |it, name| it.text(name, "Who answers for it", LABEL))?,
    })
}

pub(crate) fn hold_terms(fields: &mut Fields) -> Result<HoldTerms> {
    Ok(HoldTerms {
        reason: required_reason(fields)?,
        host: fields.text(
            "host",
            "A host's id, or a name, which covers later hosts of that name too",
            LABEL,
        )?,
        person: fields.text("person", "Covers every host where they have an account, now or later", LABEL)?,
        since: fields.time("since", "What the server took from this time on")?,
        until: fields.read(
            "until",
            "What the server took before this time; a date means through that day, in UTC",
            || json!(Time::schema()),
            |text| retention::hold_end(text).and_then(|()| Time::parse_end(text)),
        )?,
    })
}

/// The person, and the reason.
pub(crate) fn person_and_reason(fields: &mut Fields) -> Result<(String, String)> {
    Ok((
        fields.required("person", |it, name| it.text(name, "Whose records", LABEL))?,
        required_reason(fields)?,
    ))
}

/// The resolution, and the reason.
pub(crate) fn closing_terms(fields: &mut Fields) -> Result<(&'static str, Option<String>)> {
    let words = countersign_api::RESOLUTIONS.map(|word| (word, word));
    Ok((
        fields
            .required("resolution", |fields, name| fields.choice(name, "What it turned out to be", &words))?,
        fields.text("reason", "Why; it is recorded, sealed", REASON)?,
    ))
}

pub(crate) fn required_reason(fields: &mut Fields) -> Result<String> {
    fields.required("reason", |it, name| it.text(name, "Why; it is recorded, sealed", REASON))
}
