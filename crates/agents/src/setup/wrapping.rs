//! Puts `wrap` in front of the MCP servers that a client has, and takes their tokens out of its file.

use std::path::Path;

use countersign_ipc::vault::ServerSecret;
use countersign_platform::Error;
use countersign_record::{Id, grammar::NAME};
use serde_json::{Map, Value};

use super::{
    layout::{HOME_VARIABLE, Layout},
    plan::Draft,
    server::point_here,
};

const REMOTE_KEYS: [&str; 4] = ["url", "httpUrl", "headers", "http_headers"];
/// What one `wrap` takes.
const MAX_TOKENS: usize = 5;
/// A variable or header whose name ends in one of these words holds a token.
const TOKEN_WORDS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "KEY", "APIKEY", "PAT", "AUTHORIZATION"];

#[derive(Default)]
pub struct Wrapped {
    /// To be stored under these names before the file is written.
    pub secrets: Vec<(String, ServerSecret)>,
    /// What was left as it is, and why.
    pub notes: Vec<String>,
}

struct Server<'a> {
    path: Vec<&'a str>,
    name: &'a str,
    entry: &'a Value,
}

pub fn wrap(draft: &mut Draft, layout: &Layout, move_tokens: bool) -> Result<Wrapped, Error> {
    let root = draft.get(&[]);
    let mut wrapped = Wrapped::default();
    for server in servers(&root, layout) {
        match server.entry["command"].as_str() {
            Some(command) => wrap_command(draft, layout, &server, command, move_tokens, &mut wrapped)?,
            None => wrap_url(draft, layout, &server, move_tokens, &mut wrapped)?,
        }
    }
    Ok(wrapped)
}

/// Follows this program to where it is now.
pub fn refresh(draft: &mut Draft, layout: &Layout) -> Result<(), Error> {
    let root = draft.get(&[]);
    for server in servers(&root, layout).iter().filter(|server| server.wrap_arguments(layout).is_some()) {
        if !draft.has_wrapped(&server.path) {
            continue;
        }
        point_here(draft, layout, &server.path)?;
        if draft.get(&server.path) != *server.entry {
            draft.describe(format!("have {} run through {}", server.name, layout.program));
        }
    }
    Ok(())
}

/// Tells what stays wrapped, and why.
pub fn unwrap(draft: &mut Draft, layout: &Layout) -> Result<Vec<String>, Error> {
    let root = draft.get(&[]);
    let mut notes = Vec::new();
    for server in servers(&root, layout) {
        match server.wrap_arguments(layout).as_deref() {
            None => {}
            Some([_, "--", command, ..]) if draft.has_wrapped(&server.path) => {
                draft.note_unwrapped(&server.path);
                draft.set(&server.at(&["command"]), *command)?;
                (0..4).for_each(|_| draft.remove_item(&server.at(&["args"]), 0));
                draft.remove(&server.at(&["env", HOME_VARIABLE]));
                draft.describe(format!("unwrap {}", server.name));
            }
            Some(_) if let Some(keys) = draft.remote_keys(&server.path) => {
                draft.note_unwrapped(&server.path);
                fields(&keys).try_for_each(|(key, value)| draft.set(&server.at(&[key]), value.clone()))?;
                ["command", "args"].iter().for_each(|key| draft.remove(&server.at(&[key])));
                draft.remove(&server.at(&["env", HOME_VARIABLE]));
                draft.describe(format!("unwrap {}", server.name));
            }
            Some(words) if words.contains(&"--credential") => notes.push(format!(
                "{} stays wrapped: its token is in the vault, which gives no secret back. To unwrap it, add it \
                 to the agent anew, with a token.",
                server.name
            )),
            Some(_) => notes.push(format!("{} stays wrapped, since `setup` did not wrap it so.", server.name)),
        }
    }
    Ok(notes)
}

/// Claude Code keeps each project's private servers in the same file.
fn servers<'a>(root: &'a Value, layout: &Layout) -> Vec<Server<'a>> {
    let key = layout.settings.servers_key;
    let projects =
        fields(&root["projects"]).map(|(name, project)| (vec!["projects", name, key], &project[key]));
    let lists = [(vec![key], &root[key])].into_iter().chain(projects);
    let servers = lists.flat_map(|(path, list)| {
        fields(list).map(move |(name, entry)| Server { path: [&path[..], &[name]].concat(), name, entry })
    });
    servers.collect()
}

fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| (key.as_str(), value))
}

impl<'a> Server<'a> {
    fn at<'b>(&'b self, keys: &[&'b str]) -> Vec<&'b str> {
        [&self.path[..], keys].concat()
    }

    fn arguments(&self) -> Option<Vec<&'a str>> {
        match &self.entry["args"] {
            Value::Null => Some(Vec::new()),
            words => words.as_array()?.iter().map(Value::as_str).collect(),
        }
    }

    /// What follows `wrap`, if it is wrapped.
    fn wrap_arguments(&self, layout: &Layout) -> Option<Vec<&'a str>> {
        self.entry["command"].as_str().filter(|command| layout.is_program(command))?;
        self.arguments()?.strip_prefix(&["wrap"]).map(<[_]>::to_vec)
    }

    /// `wrap` would take a leading dash for a flag.
    fn recorded_name(&self) -> String {
        NAME.fit(self.name.trim_start_matches('-'))
    }

    /// Two clients or projects may each have a server of this name, with different tokens.
    fn credential_name(&self) -> String {
        let name = self.recorded_name();
        let id = Id::random().to_string();
        format!("{}-{}", &name[..name.len().min(48)], &id[..8])
    }

    fn tokens(&self, key: &str) -> Vec<(&'a str, &'a str)> {
        let values = fields(&self.entry[key]).filter_map(|(name, value)| Some((name, value.as_str()?)));
        values.filter(|(name, value)| is_token(name, value)).collect()
    }
}

fn is_token(name: &str, value: &str) -> bool {
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default().to_ascii_uppercase();
    let is_path = value.starts_with(['/', '~']) || value.starts_with("./");
    TOKEN_WORDS.contains(&last_word.as_str()) && !value.is_empty() && !is_path && !is_expanded(value)
}

/// The client may put something else in its place.
fn is_expanded(text: &str) -> bool {
    text.contains('$')
}

fn wrap_command(
    draft: &mut Draft,
    layout: &Layout,
    server: &Server,
    command: &str,
    move_tokens: bool,
    wrapped: &mut Wrapped,
) -> Result<(), Error> {
    let name = server.name;
    let args = server.at(&["args"]);
    let target = match (server.wrap_arguments(layout), server.arguments()) {
        (Some(words), _) => words.into_iter().skip_while(|word| *word != "--").skip(1).collect(),
        // Cursor splits such a command itself.
        (None, _)
            if command.contains(' ') && !layout.is_program(command) && !Path::new(command).is_file() =>
        {
            wrapped
                .notes
                .push(format!("{name} is not wrapped: move the arguments in its `command` to `args`."));
            return Ok(());
        }
        (None, Some(words)) if !layout.is_program(command) => {
            draft.note_wrapped(&server.path);
            for (at, word) in ["wrap", &server.recorded_name(), "--", command].into_iter().enumerate() {
                draft.insert_item(&args, at, word)?;
            }
            point_here(draft, layout, &server.path)?;
            draft.describe(format!("wrap {name}"));
            [vec![command], words].concat()
        }
        _ => return Ok(()),
    };
    let tokens = server.tokens("env");
    let held = server.arguments().unwrap_or_default().iter().filter(|word| **word == "--credential").count();
    let obstacle = if tokens.is_empty() {
        return Ok(());
    } else if !move_tokens {
        "--move-tokens would put it in the vault"
    } else if target.is_empty() || target.iter().any(|word| is_expanded(word)) {
        "a token is bound to one command, and this one may vary"
    } else if held + tokens.len() > MAX_TOKENS {
        "`wrap` takes five at most"
    } else {
        for (variable, value) in tokens {
            let target = target.iter().map(|word| (*word).into()).collect();
            let Ok(secret) = ServerSecret::variable(target, variable, value.to_owned().into()) else {
                wrapped
                    .notes
                    .push(format!("{name} keeps {variable} in the file: the vault does not take it."));
                continue;
            };
            let credential = server.credential_name();
            draft.insert_item(&args, 2, credential.as_str())?;
            draft.insert_item(&args, 2, "--credential")?;
            draft.remove(&server.at(&["env", variable]));
            draft.describe(format!("move {variable} of {name} into the vault"));
            wrapped.secrets.push((credential, secret));
        }
        return Ok(());
    };
    wrapped.notes.push(format!("{name} keeps a token in the file: {obstacle}."));
    Ok(())
}

fn wrap_url(
    draft: &mut Draft,
    layout: &Layout,
    server: &Server,
    move_tokens: bool,
    wrapped: &mut Wrapped,
) -> Result<(), Error> {
    let name = server.name;
    let remote = match Remote::of(server, move_tokens) {
        Ok(remote) => remote,
        Err(obstacle) => {
            wrapped.notes.push(format!("{name} is not wrapped: {obstacle}."));
            return Ok(());
        }
    };
    draft.set(&server.at(&["command"]), layout.program.as_str())?;
    draft.set(&server.at(&["args"]), remote.arguments)?;
    if server.entry["type"].is_string() {
        draft.set(&server.at(&["type"]), "stdio")?;
    }
    for key in REMOTE_KEYS {
        draft.remove(&server.at(&[key]));
    }
    point_here(draft, layout, &server.path)?;
    draft.note_wrapped(&server.path);
    if remote.secrets.is_empty() {
        let had = fields(server.entry).filter(|(key, _)| *key == "type" || REMOTE_KEYS.contains(key));
        draft.note_remote(&server.path, had.map(|(key, value)| (key, value.clone())).collect());
        draft.describe(format!("wrap {name}"));
        wrapped.notes.push(format!(
            "If {name} wants a sign-in, run `countersign credential add {}-sign-in --mcp --url URL --sign-in` with its URL.",
            server.recorded_name()
        ));
    } else {
        draft.describe(format!("wrap {name}, and move its token into the vault"));
    }
    wrapped.secrets.extend(remote.secrets);
    Ok(())
}

/// A server at a URL, as `wrap` would reach it.
struct Remote {
    arguments: Vec<String>,
    secrets: Vec<(String, ServerSecret)>,
}

impl Remote {
    fn of(server: &Server, move_tokens: bool) -> Result<Remote, &'static str> {
        let entry = server.entry;
        let url =
            entry["httpUrl"].as_str().or(entry["url"].as_str()).ok_or("it has no command and no URL")?;
        let key = if entry["http_headers"].is_object() { "http_headers" } else { "headers" };
        let tokens = server.tokens(key);
        let others = fields(&entry[key]).filter(|(name, _)| tokens.iter().all(|(token, _)| token != name));
        let others: Vec<_> =
            others.map(|(name, value)| format!("{name}: {}", value.as_str().unwrap_or("$"))).collect();
        let signs_in = ["oauth", "auth", "headersHelper", "bearer_token_env_var", "env_http_headers"];
        let is_streamable = matches!(entry["type"].as_str(), None | Some("http" | "streamable-http"));
        if !is_streamable || url.trim_end_matches('/').ends_with("/sse") {
            return Err("`wrap` speaks only stdio and streamable HTTP");
        } else if signs_in.iter().any(|key| entry.get(key).is_some()) {
            return Err("its entry has sign-in settings that only the agent can use");
        } else if is_expanded(url)
            || others.iter().any(|header| is_expanded(header))
            || tokens.len() > MAX_TOKENS
        {
            return Err("its URL or headers may vary");
        } else if !move_tokens && !tokens.is_empty() {
            return Err("that takes --move-tokens");
        }
        let mut remote =
            Remote { arguments: vec!["wrap".into(), server.recorded_name()], secrets: Vec::new() };
        for (header, value) in tokens {
            let secret = ServerSecret::header(url, header, value.to_owned().into());
            let credential = server.credential_name();
            remote.arguments.extend(["--credential".into(), credential.clone()]);
            remote
                .secrets
                .push((credential, secret.map_err(|_| "the vault does not take its URL or token")?));
        }
        remote.arguments.extend(others.into_iter().flat_map(|header| ["--header".into(), header]));
        remote.arguments.extend(["--url".into(), url.into()]);
        Ok(remote)
    }
}
