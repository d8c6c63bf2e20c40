//! A request's parameters or properties. An error names the field, and never repeats its value.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use countersign_record::{
    Id, Period, Time, Word,
    grammar::{Grammar, NAME},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;

use crate::error::{Error, Result};

/// Each is taken once, with a few words about it for the OpenAPI document.
pub(crate) struct Fields {
    values: Map<String, Value>,
    noun: &'static str,
    /// Present while a route is being described.
    pub(super) asked: Option<Vec<Asked>>,
}

pub(super) struct Asked {
    pub name: &'static str,
    pub schema: Value,
    pub required: bool,
}

impl Fields {
    /// From a query or a form. An empty value is an absent one, as a browser sends it.
    pub fn from_pairs(encoded: &[u8]) -> Result<Fields> {
        let mut fields = Fields::new("parameter", Map::new());
        for (name, value) in url::form_urlencoded::parse(encoded) {
            let value = if value.is_empty() { Value::Null } else { value.into() };
            if fields.values.insert(name.to_string(), value).is_some() {
                return Err(fields.invalid(&NAME.fit(&name), "it is given twice"));
            }
        }
        Ok(fields)
    }

    /// From a JSON object. No body is `{}`.
    pub(super) fn from_json(bytes: &[u8]) -> Result<Fields> {
        let values = match bytes.trim_ascii() {
            [] => Map::new(),
            json => serde_json::from_slice(json).map_err(|error| {
                Error::Invalid(format!(
                    "the body is not a JSON object (line {}, column {})",
                    error.line(),
                    error.column()
                ))
            })?,
        };
        Ok(Fields::new("property", values))
    }

    pub(super) fn describing() -> Fields {
        Fields { asked: Some(Vec::new()), ..Fields::new("", Map::new()) }
    }

    /// A single value. `parse`'s error must hold no part of the text.
    pub fn read<T, E: Display>(
        &mut self,
        name: &'static str,
        about: &str,
        schema: impl FnOnce() -> Value,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let text = match self.take(name, about, schema) {
            None => return Ok(None),
            Some(Value::String(text)) => text,
            Some(Value::Array(_) | Value::Object(_)) => {
                return Err(self.invalid(name, "it takes a single value"));
            }
            Some(scalar) => scalar.to_string(),
        };
        parse(text.trim()).map(Some).map_err(|why| self.invalid(name, why))
    }

    /// For types whose errors hold no part of the text.
    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &'static str, about: &str) -> Result<Option<T>> {
        self.read(name, about, || json!({ "type": "string" }), str::parse)
    }

    pub fn id(&mut self, name: &'static str, about: &str) -> Result<Option<Id>> {
        self.read(name, about, || json!(Id::schema()), str::parse)
    }

    pub fn time(&mut self, name: &'static str, about: &str) -> Result<Option<Time>> {
        self.read(name, about, || json!(Time::schema()), str::parse)
    }

    /// The end of a period, of which a date is part.
    pub fn end(&mut self, name: &'static str, about: &str) -> Result<Option<Time>> {
        self.read(
            name,
            &format!("{about}; a date means through that day, in UTC"),
            || json!(Time::schema()),
            Time::parse_end,
        )
    }

    /// In JSON, a number means seconds. In a form, where people mean days as often, it needs its unit.
    pub fn period(&mut self, name: &'static str, about: &str, longest: Period) -> Result<Option<Period>> {
        let unit = if self.noun == "property" { "s" } else { "" };
        let parse = |text: &str| {
            text.parse().or_else(|_| format!("{text}{unit}").parse()).ok().filter(|period| *period <= longest)
        };
        let rule = format!("it must be a period with its unit, such as 15m, 2h or 30d, of {longest} at most");
        self.read(
            name,
            about,
            || json!({ "type": "string", "examples": ["2h"] }),
            |text| parse(text).ok_or(rule),
        )
    }

    pub fn text(&mut self, name: &'static str, about: &str, grammar: Grammar) -> Result<Option<String>> {
        let schema = || json!({ "type": "string", "minLength": 1, "maxLength": grammar.max_bytes });
        self.read(name, about, schema, |text| {
            grammar.accepts(text).then(|| text.into()).ok_or(format!("it must be {}", grammar.rule))
        })
    }

    /// A SHA-256 digest.
    pub fn digest(&mut self, name: &'static str, about: &str) -> Result<Option<[u8; 32]>> {
        let schema = || json!({ "type": "string", "pattern": "^[0-9a-fA-F]{64}$" });
        self.read(name, about, schema, |text| {
            hex::FromHex::from_hex(text.trim_start_matches("sha256:")).map_err(|_| "it must be 64 hex digits")
        })
    }

    pub fn flag(&mut self, name: &'static str, about: &str) -> Result<Option<bool>> {
        let parse = |text: &str| text.to_lowercase().parse().map_err(|_| "it must be true or false");
        self.read(name, about, || json!({ "type": "boolean" }), parse)
    }

    pub fn number(
        &mut self,
        name: &'static str,
        about: &str,
        range: RangeInclusive<i64>,
    ) -> Result<Option<i64>> {
        let (least, most) = (*range.start(), *range.end());
        let rule = format!("it must be a whole number from {least} to {most}");
        let schema = || json!({ "type": "integer", "minimum": least, "maximum": most });
        self.read(name, about, schema, |text| {
            text.parse().ok().filter(|number| range.contains(number)).ok_or(rule)
        })
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        about: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>();
        self.read(
            name,
            about,
            || json!({ "type": "string", "enum": words() }),
            |text| {
                let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
                chosen
                    .map(|(_, value)| *value)
                    .ok_or_else(|| format!("it must be one of {}", words().join(", ")))
            },
        )
    }

    pub fn word<W: Word>(&mut self, name: &'static str, about: &str) -> Result<Option<W>> {
        self.choice(name, about, &W::ALL.iter().map(|it| (it.word(), *it)).collect::<Vec<_>>())
    }

    /// A list or an object. `rule` completes "it must be".
    pub fn nested<T: DeserializeOwned>(
        &mut self,
        name: &'static str,
        about: &str,
        schema: Value,
        rule: &str,
    ) -> Result<Option<T>> {
        let read = |value| serde_json::from_value(value).map_err(|_| format!("it must be {rule}"));
        self.take(name, about, || schema).map(read).transpose().map_err(|why| self.invalid(name, why))
    }

    pub fn list(&mut self, name: &'static str, about: &str, most: usize) -> Result<Vec<String>> {
        let rule = format!("a list of at most {most} strings");
        let schema = json!({ "type": "array", "items": { "type": "string" }, "maxItems": most });
        let list = self.nested::<Vec<String>>(name, about, schema, &rule)?.unwrap_or_default();
        if list.len() > most { Err(self.invalid(name, format!("it must be {rule}"))) } else { Ok(list) }
    }

    /// As in `body.required("reason", |it, name| it.text(name, "Why", REASON))`.
    pub fn required<T: Default>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Fields, &'static str) -> Result<Option<T>>,
    ) -> Result<T> {
        let value = read(self, name)?;
        match self.asked.as_mut().and_then(|asked| asked.last_mut()) {
            Some(asked) => {
                asked.required = true;
                Ok(T::default())
            }
            None => value.ok_or_else(|| self.invalid(name, "it is required")),
        }
    }

    /// The texts that are given and not yet taken, by name.
    pub fn texts(&self) -> Vec<(String, String)> {
        self.values
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().unwrap_or_default().into()))
            .collect()
    }

    /// All that are given and not yet taken, as one text.
    pub fn fingerprint(&self) -> String {
        json!(self.values).to_string()
    }

    /// The names of those that are given and not yet taken.
    pub fn names(&self) -> Vec<String> {
        self.values.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| NAME.fit(name)).collect()
    }

    /// Refuses what nobody took.
    pub fn finish(self) -> Result<()> {
        match self.values.keys().next() {
            Some(name) => Err(Error::Invalid(format!("unknown {} `{}`", self.noun, NAME.fit(name)))),
            None => Ok(()),
        }
    }

    fn new(noun: &'static str, values: Map<String, Value>) -> Fields {
        Fields { values, noun, asked: None }
    }

    fn take(&mut self, name: &'static str, about: &str, schema: impl FnOnce() -> Value) -> Option<Value> {
        if let Some(asked) = &mut self.asked {
            let mut schema = schema();
            schema["description"] = about.into();
            asked.push(Asked { name, schema, required: false });
        }
        self.values.shift_remove(name).filter(|value| !value.is_null())
    }

    fn invalid(&self, name: &str, why: impl Display) -> Error {
        Error::Invalid(format!("{} `{name}`: {why}", self.noun))
    }
}
