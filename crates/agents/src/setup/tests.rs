use std::{fs, path::Path};

use countersign_platform::Error;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Health, check, document::Document, layout::Layout, plan::Plan, wrapping::Wrapped};
use crate::{
    Client,
    clients::{claude_code, codex, cursor, gemini},
    environment::Environment,
    settings::Files,
};

const JSON: &str = r#"{
	// Mine.
	"mcpServers": {
		"files": { "command": "npx", "args": ["-y", /* pinned */ "files@1"] },
		"github": {
			"command": "github-mcp", // From Homebrew.
			"env": {
				"GITHUB_TOKEN": "MARK-1",
				"OTHER_TOKEN": "${OTHER}"
			}
		},
		"docs": { "type": "http", "url": "https://docs.example.com/mcp", "headers": { "Authorization": "Bearer MARK-2" } },
		"browser": {
			"url": "https://browser.example.com/mcp"
		}
	},
	"big": 12345678901234567890.10
}
"#;

const TOML: &str = r#"# Mine.
model = "o3" # For now.

[mcp_servers.files]
command = "npx" # Slow.
args = ["-y", "files@1"]
startup_timeout_sec = 20

[mcp_servers.github]
command = 'github-mcp'

[mcp_servers.github.env]
# Renew in May.
GITHUB_TOKEN = "MARK-1"

# The end.
[tui]
notifications = true
"#;

struct Bench {
    layout: Layout,
    folder: TempDir,
}

impl Bench {
    fn new(client: &'static Client, servers: Option<&str>) -> Bench {
        let folder = tempfile::tempdir().unwrap();
        let environment = Environment {
            home: folder.path().join("home"),
            root: folder.path().into(),
            ..Default::default()
        };
        let settings = client.settings.unwrap();
        let Files { servers: servers_file, hooks: hooks_file } = (settings.files)(&environment);
        fs::create_dir_all(servers_file.parent().unwrap()).unwrap();
        if let Some(text) = servers {
            fs::write(&servers_file, text).unwrap();
        }
        let (program, home) = ("/my tools/countersign".into(), Some("/it's here".into()));
        let layout = Layout {
            client,
            settings,
            environment,
            is_managed: false,
            servers_file,
            hooks_file,
            program,
            home,
        };
        Bench { layout, folder }
    }

    /// Gives the number of changes too.
    fn run(
        &self,
        edit: impl Fn(&mut Plan, &Layout) -> Result<Wrapped, Error>,
    ) -> Result<(usize, Wrapped), Error> {
        let mut plan = Plan::new(&self.layout, self.folder.path())?;
        let wrapped = edit(&mut plan, &self.layout)?;
        assert!(plan.changes().iter().all(|it| !it.change.contains("MARK")));
        plan.write().map(|()| (plan.changes().len(), wrapped))
    }

    fn wrap(&self, move_tokens: bool) -> (usize, Wrapped) {
        self.run(|plan, layout| super::put_in(plan, layout, true, move_tokens)).unwrap()
    }

    fn health(&self) -> Health {
        check::examine(&mut Plan::new(&self.layout, self.folder.path()).unwrap(), &self.layout).unwrap()
    }

    fn texts(&self) -> [Option<String>; 2] {
        [&self.layout.servers_file, &self.layout.hooks_file].map(|path| fs::read_to_string(path).ok())
    }

    fn server(&self, name: &str) -> Value {
        value(&self.layout.servers_file)[self.layout.settings.servers_key][name].clone()
    }
}

fn value(path: &Path) -> Value {
    Document::open(path).unwrap().tree.get(&[]).unwrap()
}

fn sample(client: &'static Client) -> &'static str {
    if client == &codex::CLIENT { TOML } else { JSON }
}

#[test]
fn twice_is_once_and_undo_gives_back_the_file() {
    for client in Client::configurable().filter(|client| !client.settings.unwrap().has_one_command_list) {
        let saved = sample(client)
            .replace("mcpServers", client.settings.unwrap().servers_key)
            .replace("'github-mcp'", "\"github-mcp\"");
        let saved = saved
            .replace(r#"{ "command": "npx", "#, "{\n\t\t\t\"command\": \"npx\",\n\t\t\t")
            .replace("] },", "]\n\t\t},");
        let on_windows = format!("\u{feff}{}", saved.replace('\n', "\r\n"));
        for text in [None, Some(saved.as_str()), Some(on_windows.as_str())] {
            let bench = Bench::new(client, text);
            let before = bench.texts();
            assert_eq!(bench.health(), Health::NotSetUp);
            assert!(bench.wrap(false).0 >= 2);
            assert_eq!(bench.health(), Health::Sound);
            let once = bench.texts();
            let ours = json!({ "command": "/my tools/countersign", "args": ["mcp"], "env": { "COUNTERSIGN_HOME": "/it's here" } });
            assert_eq!(bench.server("countersign"), ours);
            if text.is_some() {
                assert_eq!(
                    bench.server("files")["args"],
                    json!(["wrap", "files", "--", "npx", "-y", "files@1"])
                );
            }
            assert_eq!((bench.wrap(false).0, bench.texts()), (0, once));
            bench.run(super::take_out).unwrap();
            assert_eq!(bench.texts(), before, "{client:?}");
        }
    }
}

#[test]
fn tokens_leave_the_file_and_their_servers_stay_wrapped() {
    for (client, tokens, comment) in
        [(&cursor::CLIENT, 2, "From Homebrew."), (&codex::CLIENT, 1, "Renew in May.")]
    {
        let bench = Bench::new(client, Some(sample(client)));
        bench.wrap(false);
        let secrets = bench.wrap(true).1.secrets;
        assert_eq!(secrets.len(), tokens);
        let arguments = json!(["wrap", "github", "--credential", secrets[0].0, "--", "github-mcp"]);
        assert_eq!(bench.wrap(true).0, 0);
        assert_eq!(bench.run(super::take_out).unwrap().1.notes.len(), tokens);
        assert_eq!(bench.server("github")["args"], arguments);
        let [Some(text), _] = bench.texts() else { panic!() };
        assert!(!text.contains("MARK") && text.contains(comment), "{text}");
        if client == &cursor::CLIENT {
            assert_eq!(bench.server("github")["env"]["OTHER_TOKEN"], "${OTHER}");
            assert_eq!(bench.server("browser"), json!({ "url": "https://browser.example.com/mcp" }));
            bench.wrap(false);
            assert_eq!(
                bench.server("browser")["args"],
                json!(["wrap", "browser", "--url", "https://browser.example.com/mcp"])
            );
            let docs =
                ["wrap", "docs", "--credential", &secrets[1].0, "--url", "https://docs.example.com/mcp"];
            assert_eq!(
                (&bench.server("docs")["args"], &bench.server("docs")["type"]),
                (&json!(docs), &json!("stdio"))
            );
        }
    }
}

#[test]
fn a_moved_program_is_followed_and_other_hooks_stay() {
    let own = json!({ "type": "command", "command": "notify" });
    let old = json!({ "type": "command", "command": "/old/countersign hook gemini" });
    let before = json!({ "mcpServers": {}, "hooks": { "AfterTool": [{ "hooks": [old, own] }] } });
    let mut bench = Bench::new(&gemini::CLIENT, Some(&before.to_string()));
    bench.wrap(false);
    bench.layout.program = "/new/countersign".into();
    assert!(matches!(bench.health(), Health::Faulty { fix, .. } if fix == "run `countersign setup gemini`"));
    bench.wrap(false);
    assert_eq!(bench.server("countersign")["command"], "/new/countersign");
    let new = r#"env COUNTERSIGN_HOME="/it's here" /new/countersign hook gemini 2>/dev/null || true"#;
    let groups = json!([{ "hooks": [own] }, { "hooks": [{ "type": "command", "command": new }] }]);
    assert_eq!(value(&bench.layout.hooks_file)["hooks"]["AfterTool"], groups);
    bench.run(super::take_out).unwrap();
    let after = json!({ "mcpServers": {}, "hooks": { "AfterTool": [{ "hooks": [own] }] } });
    assert_eq!(value(&bench.layout.hooks_file), after);
}

#[test]
fn a_setting_that_switches_us_off_is_named() {
    for (client, text, setting) in [
        (&codex::CLIENT, "[features]\nhooks = false\n", "`features.hooks`"),
        (&gemini::CLIENT, r#"{"hooksConfig": {"enabled": false}}"#, "`hooksConfig.enabled`"),
        (
            &gemini::CLIENT,
            r#"{"hooksConfig": {"disabled": ["countersign hook gemini"]}}"#,
            "`hooksConfig.disabled`",
        ),
        (Client::named("qwen").unwrap(), r#"{"disableAllHooks": true}"#, "`disableAllHooks`"),
        (&gemini::CLIENT, r#"{"mcp": {"allowed": ["files"]}}"#, "`mcp.allowed`"),
        (&gemini::CLIENT, r#"{"mcp": {"excluded": ["countersign"]}}"#, "`mcp.excluded`"),
    ] {
        let bench = Bench::new(client, Some(text));
        bench.wrap(false);
        assert!(
            matches!(bench.health(), Health::Faulty { problem, .. } if problem.starts_with(setting)),
            "{text}"
        );
    }
}

#[test]
fn servers_that_are_not_ours_to_wrap_or_unwrap_stay_as_they_are() {
    let by_hand = json!({ "command": "countersign", "args": ["wrap", "files", "--", "files-mcp"] });
    let one_string = json!({ "command": "npx -y notes-mcp" });
    let before = json!({ "mcpServers": { "files": by_hand, "notes": one_string } });
    let bench = Bench::new(&cursor::CLIENT, Some(&before.to_string()));
    assert!(bench.wrap(false).1.notes[0].starts_with("notes is not wrapped"));
    assert_eq!((bench.server("files"), bench.server("notes")), (by_hand, one_string));
    bench.run(super::take_out).unwrap();
    assert_eq!(value(&bench.layout.servers_file), before);
}

#[test]
fn no_server_is_wrapped_where_a_list_allows_servers_by_their_commands() {
    let bench = Bench::new(&claude_code::CLIENT, Some(JSON));
    let managed = claude_code::CLIENT.settings.unwrap().managed.as_ref().unwrap().folder(bench.folder.path());
    fs::create_dir_all(&managed).unwrap();
    let allowed = json!({ "allowedMcpServers": [{ "serverCommand": ["npx", "-y", "files@1"] }] });
    fs::write(managed.join("managed-settings.json"), allowed.to_string()).unwrap();
    assert!(bench.wrap(false).1.notes[0].starts_with("No MCP server is wrapped: `allowedMcpServers` in"));
    assert_eq!(bench.server("files")["command"], "npx");
}

#[test]
fn a_repeated_key_is_edited_where_the_client_reads_it() {
    let bench =
        Bench::new(&cursor::CLIENT, Some(r#"{"mcpServers": {}, "mcpServers": {"a": {"command": "b"}}}"#));
    bench.wrap(false);
    let read: Value = serde_json::from_slice(&fs::read(&bench.layout.servers_file).unwrap()).unwrap();
    assert_eq!(read["mcpServers"]["countersign"]["args"], json!(["mcp"]));
    assert_eq!(read["mcpServers"]["a"]["args"], json!(["wrap", "a", "--", "b"]));
}

#[test]
fn a_broken_file_is_named_and_left_alone() {
    for (client, text, cause) in [
        (&cursor::CLIENT, "{\n\"a\": \"MARK\"\n\"b\": 1}", "see line"),
        (&cursor::CLIENT, "[]", "not a JSON object"),
        (&cursor::CLIENT, &"[".repeat(100_000), "not a JSON object"),
        (&gemini::CLIENT, r#"{"hooks": {"AfterTool": "MARK"}}"#, "`hooks.AfterTool`"),
        (&gemini::CLIENT, r#"{"mcpServers": {"countersign": {"command": "x"}}}"#, "rename it"),
        (&codex::CLIENT, "a = 1\nb = MARK", "see line 2"),
        (&codex::CLIENT, "mcp_servers = 1", "`mcp_servers`"),
    ] {
        let bench = Bench::new(client, Some(text));
        let before = bench.texts();
        let outcome = bench.run(|plan, layout| super::put_in(plan, layout, true, true));
        let Err(error) = outcome else { panic!("{text}") };
        assert!(error.to_string().contains(cause) && !error.to_string().contains("MARK"), "{error}");
        assert_eq!(bench.texts(), before);
    }
}
