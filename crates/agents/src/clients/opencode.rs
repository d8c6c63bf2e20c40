//! OpenCode.
//!
//! It has plugins and no hooks. So `setup` installs `opencode.js`, which sends the events of `hook generic`.

use super::generic;
use crate::{
    Client,
    client::{Answers, McpNaming, Tool},
    hook::json::Json,
    settings::{Files, Hooks, Managed, Settings, Signs},
};

pub(crate) static CLIENT: Client = Client {
    name: "opencode",
    events: generic::CLIENT.events,
    tools: &[
        (Tool::Shell { folder: Some("workdir") }, &["bash"]),
        (Tool::Read(&["filePath", "path", "include"]), &["read", "grep", "lsp"]),
        (Tool::List(&["path"]), &["glob", "list"]),
        (Tool::Write(&["filePath"]), &["write", "edit", "multiedit"]),
        (Tool::Patch("patchText"), &["apply_patch"]),
        (Tool::Fetch(&["url"]), &["webfetch"]),
        (Tool::WebSearch, &["websearch", "codesearch"]),
        (Tool::Plan, &["todowrite", "todoread", "question", "skill", "plan_enter", "plan_exit"]),
        (Tool::Delegate, &["task"]),
    ],
    mcp: McpNaming { prefix: "", separator: Some("_"), server: |_| Json::ABSENT },
    runs_hooks_of: &[],
    claims_input: |_, _| false,
    workspace: |input, _| input.get("workspace").name(),
    result: generic::told_result,
    transcript: None,
    answers: Answers {
        deny: super::denial,
        ask: |_, _| None,
        tell: super::system_message,
        never_asked_about: None,
    },
    settings: Some(&SETTINGS),
};

static SETTINGS: Settings = Settings {
    files: |environment| {
        let parent = environment.path("XDG_CONFIG_HOME").unwrap_or_else(|| environment.home.join(".config"));
        let with_comments = Some(parent.join("opencode/opencode.jsonc")).filter(|file| file.exists());
        Files {
            servers: with_comments.unwrap_or_else(|| parent.join("opencode/opencode.json")),
            hooks: parent.join("opencode/plugins/countersign.js"),
        }
    },
    more_user_files: |files| vec![files.servers.clone()],
    project_files: &[],
    project_servers_file: "opencode.json",
    servers_key: "mcp",
    has_one_command_list: true,
    hooks: Hooks::Plugin(include_str!("opencode.js")),
    managed: Some(Managed {
        linux: "etc/opencode",
        macos: "Library/Application Support/opencode",
        hooks_file: "countersign.js",
        other_files: &["opencode.json"],
        switches: &[],
    }),
    obstacle: |layers| layers.started_with("--pure", "OPENCODE_PURE"),
    server_switch: |layers| layers.effective(&["mcp", crate::setup::SERVER, "enabled"], false),
    pinned_servers: |_| None,
    signs: Signs {
        commands: &["opencode"],
        in_path: &["/node_modules/opencode-"],
        in_home: &[".local/share/opencode"],
    },
    command_start: None,
    after_setup: None,
};
