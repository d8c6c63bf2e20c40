//! An OpenAPI 3 document, its references and its operations.

use std::{collections::HashSet, fs::File, io::Read, path::Path};

use countersign_record::pasted;
use encoding_rs_io::DecodeReaderBytesBuilder;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_saphyr::NonFiniteFloatPolicy;

use super::text::{first_line, snake_case};

/// GitHub's, with its references written out, is about 80 MiB.
const MAX_BYTES: usize = 128 << 20;
const MAX_YAML_NODES: usize = 4_000_000;
const MAX_OPERATIONS: usize = 20_000;
const MAX_REFERENCES_IN_A_ROW: usize = 32;
const MAX_NAME_BYTES: usize = 48;
const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

pub struct Document(Value);

pub struct Operation<'a> {
    /// The contract's name, which no other operation of the document has.
    pub name: String,
    pub method: String,
    pub route: &'a str,
    pub json: &'a Value,
    /// What the operations of one route share.
    pub path_item: &'a Value,
}

impl Document {
    pub fn read(file: &Path) -> Result<Document, String> {
        let mut bytes = Vec::new();
        File::open(file)
            .map(|file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
            .and_then(|decoder| decoder.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() > MAX_BYTES {
            return Err(format!("a document has at most {} MiB", MAX_BYTES >> 20));
        }
        let text = String::from_utf8(bytes).map_err(|_| "it is not text in UTF-8 or UTF-16")?;
        let root = if text.trim_start().starts_with('{') { from_json(&text)? } else { from_yaml(&text)? };
        if root.get("swagger").is_some() {
            return Err("it is Swagger 2; convert it to OpenAPI 3".into());
        }
        if !root["openapi"].to_string().trim_start_matches('"').starts_with('3') {
            let hint = pasted::hint(&text, 1).unwrap_or_default();
            return Err(format!("it is not OpenAPI 3, which has a line such as `openapi: 3.1.0`{hint}"));
        }
        Ok(Document(root))
    }

    pub fn operations(&self) -> Result<Vec<Operation<'_>>, String> {
        let (mut operations, mut taken) = (Vec::new(), HashSet::new());
        let paths = self.0["paths"].as_object().into_iter().flatten();
        for (route, path_item) in paths.filter(|(route, _)| !route.starts_with("x-")) {
            let path_item = self.resolve(path_item)?;
            for method in METHODS.into_iter().filter(|method| path_item[method].is_object()) {
                let (json, method) = (&path_item[method], method.to_uppercase());
                let mut operation = Operation { name: String::new(), method, route, json, path_item };
                operation.name = operation.free_name(&taken);
                taken.insert(operation.name.clone());
                operations.push(operation);
            }
            if operations.len() > MAX_OPERATIONS {
                return Err(format!("a document has at most {MAX_OPERATIONS} operations"));
            }
        }
        if operations.is_empty() { Err("it has no operation under `paths`".into()) } else { Ok(operations) }
    }

    /// Each route's template, after the path of its server.
    pub fn paths(&self) -> Result<Vec<String>, String> {
        let whole = |operation: &Operation| {
            let server = self.server(operation).unwrap_or_default();
            let base = server
                .split_once("://")
                .map_or(server, |(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
            format!("{}{}", base.trim_end_matches('/'), operation.route)
        };
        let mut paths = Vec::from_iter(self.operations()?.iter().map(whole));
        paths.dedup();
        Ok(paths)
    }

    /// The title's first word.
    pub fn short_title(&self) -> String {
        let title = self.0["info"]["title"].as_str().unwrap_or_default().to_lowercase();
        let word = title.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| !word.is_empty());
        word.unwrap_or("api").chars().take(MAX_NAME_BYTES).collect()
    }

    pub fn server<'a>(&'a self, operation: &Operation<'a>) -> Option<&'a str> {
        [operation.json, operation.path_item, &self.0]
            .into_iter()
            .find_map(|it| it["servers"][0]["url"].as_str())
    }

    /// Whether the API takes its key in this header, which is then the credential's to fill.
    pub fn is_key_header(&self, header: &str) -> bool {
        let schemes = self.0["components"]["securitySchemes"].as_object().into_iter().flatten();
        let mut names =
            schemes.filter(|(_, it)| it["in"] == "header").filter_map(|(_, it)| it["name"].as_str());
        names.any(|name| name.eq_ignore_ascii_case(header))
    }

    /// Follows `$ref` to its end.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCES_IN_A_ROW {
            match self.referent(value)? {
                Some(next) => value = next,
                None => return Ok(value),
            }
        }
        Err(format!("a `$ref` leads back to itself, or through more than {MAX_REFERENCES_IN_A_ROW} others"))
    }

    /// Follows one `$ref`. A stranger's document must not make us open a file or a URL.
    pub fn referent(&self, value: &Value) -> Result<Option<&Value>, String> {
        let Some(reference) = value["$ref"].as_str() else { return Ok(None) };
        let fault = |cause| format!("`$ref: {}` {cause}", first_line(reference, 200));
        let pointer = reference
            .strip_prefix('#')
            .ok_or_else(|| fault("is outside the document; bundle the document into one file"))?;
        let found = self.0.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.map(Some).ok_or_else(|| fault("leads nowhere"))
    }
}

fn from_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| {
        format!("it is not JSON: {error}{}", pasted::hint(text, error.line()).unwrap_or_default())
    })
}

fn from_yaml(text: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_events: 2 * MAX_YAML_NODES,
            // Every operation may use one anchor. What aliases expand to is still bounded.
            enforce_alias_anchor_ratio: false,
        },
        // OpenAPI is YAML 1.2, where `no` and `on` are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        // A commit such as 12e4567 in an example must not stop the import.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        // A damaged key or a fence reads as the start of a text, so the parser stops only after it.
        let line = error.location().map_or(1, |at| at.line() as usize);
        let hint = [line, line.saturating_sub(1), 1].into_iter().find_map(|line| pasted::hint(text, line));
        format!("it is not YAML: {error}{}", hint.unwrap_or_default())
    })
}

impl Operation<'_> {
    pub fn id(&self) -> String {
        self.json["operationId"].as_str().map_or_else(|| self.request_line(), str::to_owned)
    }

    pub fn request_line(&self) -> String {
        format!("{} {}", self.method, self.route)
    }

    pub fn summary(&self) -> String {
        let texts = ["summary", "description"].into_iter().filter_map(|key| self.json[key].as_str());
        texts.map(|text| first_line(text, 300)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    pub fn is(&self, chosen: &str) -> bool {
        let chosen = chosen.trim();
        let is_request = |(method, route): (&str, &str)| {
            method.eq_ignore_ascii_case(&self.method) && route.trim() == self.route
        };
        chosen == self.id() || chosen == self.name || chosen.split_once(' ').is_some_and(is_request)
    }

    fn free_name(&self, taken: &HashSet<String>) -> String {
        let mut name = snake_case(&self.id());
        if name.is_empty() {
            name = snake_case(&self.request_line());
        }
        if name.len() <= MAX_NAME_BYTES && !taken.contains(&name) {
            return name;
        }
        let [a, b, c, ..] = countersign_proof::sha256(self.request_line().as_bytes());
        name.truncate(MAX_NAME_BYTES - 7);
        format!("{}_{a:02x}{b:02x}{c:02x}", name.trim_end_matches('_'))
    }
}

/// Documents written by hand also have `"true"`, and YAML 1.1's `yes`.
pub fn is_true(flag: &Value) -> bool {
    flag == true || flag.as_str().is_some_and(|it| ["true", "yes", "on"].contains(&&*it.to_lowercase()))
}

/// The JSON form of a request body or a response: its media type and its schema.
pub fn json_content(message: &Value) -> Option<(&str, &Value)> {
    let content = message["content"].as_object()?;
    let forms =
        || content.iter().map(|(name, form)| (name.split(';').next().unwrap_or(name), &form["schema"]));
    let plain = forms().find(|(name, _)| *name == "application/json");
    plain
        .or_else(|| forms().find(|(name, _)| name.ends_with("+json") && !name.contains('*')))
        .or_else(|| forms().find(|(name, _)| *name == "*/*").map(|(_, schema)| ("application/json", schema)))
}

/// The media type and the schema of a body that is sent as a form.
pub fn form_content(message: &Value) -> Option<(&str, &Value)> {
    let mut content = message["content"].as_object()?.iter();
    content.find(|(name, _)| name.starts_with(FORM)).map(|(_, form)| (FORM, &form["schema"]))
}

pub const FORM: &str = "application/x-www-form-urlencoded";
