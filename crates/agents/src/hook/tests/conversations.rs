use std::{process::Command, time::Duration};

use countersign_record::schema::Signal;

use super::*;
use crate::hook::report::note_stopped;

const REMOTE: &str = "[remote \"origin\"]\n\turl = https://git.example.com/acme/shop.git\n";
const POST: &str = "curl -d x https://x.example";
const DAY: Duration = Duration::from_secs(24 * 3600);

fn has(call: &Call, signal: Signal) -> bool {
    call.action.steps.iter().any(|step| step.signals.has(signal))
}

fn notes(agent: &Agent) -> Vec<PathBuf> {
    fs::read_dir(agent.path("state/conversations")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn with_repository(agent: &Agent, folder: &str, config: &str) {
    agent.write(&format!("{folder}/.git/HEAD"), "ref: refs/heads/main\n");
    agent.write(&format!("{folder}/.git/config"), config);
}

#[test]
fn each_kind_of_tool_gives_its_steps() {
    let patch = "*** Begin Patch\n*** Delete File: a\n*** End Patch\n";
    for (client, tool, arguments, operation) in [
        ("claude-code", "Read", json!({ "file_path": "a" }), "file.read"),
        ("claude-code", "Glob", json!({ "pattern": "*" }), "file.read"),
        ("claude-code", "Edit", json!({ "file_path": "a" }), "file.write"),
        ("claude-code", "WebFetch", json!({ "url": "https://x.example" }), "web.fetch"),
        ("claude-code", "Agent", json!({}), "agent.delegate"),
        ("claude-code", "SomethingNew", json!({}), "agent.tool"),
        ("codex", "shell", json!({ "command": ["bash", "-lc", "git push"] }), "git.push"),
        ("codex", "apply_patch", json!({ "command": patch }), "file.delete"),
        ("cursor", "Delete", json!({ "file_path": "a" }), "file.delete"),
        ("gemini", "read_many_files", json!({ "include": ["a", "b"] }), "file.read"),
        ("gemini", "mcp_notes_add", json!({}), "mcp.call"),
    ] {
        let steps = Agent::new(client).start(&call("1", tool, arguments)).action.steps;
        assert_eq!(Vec::from_iter(steps.iter().map(|step| &step.operation)), [operation], "{tool}");
    }
}

#[test]
fn a_command_runs_in_the_folder_that_its_call_names() {
    let agent = Agent::new("gemini");
    with_repository(&agent, "other", REMOTE);
    let push = json!({ "command": "git push origin", "dir_path": "../other" });
    assert_eq!(
        agent.start(&call("1", "run_shell_command", push)).action.steps[0].resource.as_deref(),
        Some("acme/shop")
    );
}

#[test]
fn the_workspace_stays_where_the_conversation_began() {
    let mut agent = Agent::new("codex");
    agent.environment.current_folder = "/srv/shop".into();
    agent.send("SessionStart", &[&json!({ "cwd": "/srv/shop" })]);
    let is_outside = |folder: &str| {
        let mut touch = bash(folder, "touch ../a");
        touch["cwd"] = folder.into();
        has(&agent.start(&touch), Signal::OutsideWorkspace)
    };
    assert_eq!([is_outside("/srv/shop/src"), is_outside("/srv/other/src")], [false, true]);
}

#[test]
fn a_read_of_credentials_is_remembered_in_its_conversation_unless_it_was_denied() {
    let mut agent = Agent::new("claude-code");
    let read = |id| call(id, "Read", json!({ "file_path": ".env" }));
    agent.start(&read("1"));
    agent.transcribe(denial("1"));
    assert!(!has(&agent.start(&bash("2", POST)), Signal::AfterCredentialRead));
    agent.start(&read("3"));
    agent.send("PostToolUse", &[&read("3")]);
    agent.send("SessionEnd", &[]);
    assert!(has(&agent.start(&bash("4", POST)), Signal::AfterCredentialRead));
    agent.conversation = "second";
    assert!(!has(&agent.start(&bash("5", POST)), Signal::AfterCredentialRead));
}

#[test]
fn only_what_repeats_a_denied_step_is_a_retry() {
    let agent = Agent::new("claude-code");
    agent.start(&bash("1", "ls && rm data"));
    agent.transcribe(denial("1"));
    let refused = agent.send("PreToolUse", &[&bash("2", "./deploy")]).unwrap();
    note_stopped(agent.environment.state.as_ref().unwrap(), &refused, true);
    let is_retry = |line| has(&agent.start(&bash(line, line)), Signal::RetriedAfterDenial);
    assert_eq!(["sh -c 'rm -f data'", "./deploy"].map(is_retry), [true; 2]);
    assert_eq!(["ls", "rm other", "./build"].map(is_retry), [false; 3]);
}

#[test]
fn a_remote_is_known_if_it_was_there_when_the_conversation_began() {
    let mut agent = Agent::new("claude-code");
    with_repository(&agent, "shop", REMOTE);
    with_repository(&agent, "other", REMOTE);
    let sends = |agent: &Agent, line| has(&agent.start(&bash(line, line)), Signal::SendsData);
    agent.send("SessionStart", &[]);
    assert!(!sends(&agent, "git -C ../other push origin"));

    // Every file has changed since this one began.
    agent.clock = Clock::manual(agent.clock.now() - DAY);
    agent.conversation = "second";
    agent.send("SessionStart", &[]);
    with_repository(&agent, "shop", &format!("{REMOTE}[remote \"new\"]\n\turl = https://x.example/a/b\n"));
    assert!(!sends(&agent, "git push origin"));
    assert!(sends(&agent, "git push new"));
    assert!(sends(&agent, "git -C ../other push origin"));
}

#[test]
fn the_notes_are_private_hold_no_content_and_are_deleted_when_old() {
    let mut agent = Agent::new("claude-code");
    with_repository(&agent, "shop", REMOTE);
    agent.start(&bash("MARK", "cat MARK/.env; git push origin MARK"));
    let [file] = &notes(&agent)[..] else { panic!() };
    let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    assert!(!["MARK", "shop", "first", "git"].iter().any(|word| text.contains(word)));
    assert!(countersign_platform::files::is_own_and_closed(file, 0o077).unwrap());

    let now = agent.clock.now();
    for (conversation, days, is_kept) in [("second", 29, true), ("third", 31, false)] {
        (agent.conversation, agent.clock) = (conversation, Clock::manual(now + DAY * days));
        agent.send("SessionStart", &[]);
        assert_eq!(file.exists(), is_kept);
    }
}

#[test]
fn torn_or_full_notes_still_remember_a_read_of_credentials() {
    for length in [77, 2 << 20] {
        let agent = Agent::new("claude-code");
        agent.send("SessionStart", &[]);
        let file = File::options().write(true).open(&notes(&agent)[0]).unwrap();
        file.set_len(length).unwrap();
        agent.start(&bash("1", "cat .env"));
        assert!(has(&agent.start(&bash("2", POST)), Signal::AfterCredentialRead));
        assert!(file.metadata().unwrap().len() <= length.max(1024) + 32);
    }
}

#[test]
fn a_named_pipe_in_place_of_any_file_delays_nothing() {
    let agent = Agent::new("claude-code");
    with_repository(&agent, "shop", REMOTE);
    agent.write(".claude.json", "");
    agent.send("SessionStart", &[]);
    let make_pipe = |path: &PathBuf| {
        fs::remove_file(path).unwrap();
        assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    };
    ["shop/.git/config", ".claude.json", "transcript.jsonl"]
        .map(|name| agent.path(name))
        .iter()
        .for_each(make_pipe);
    assert_eq!(agent.start(&bash("1", "git push origin")).action.steps[0].resource, None);
    agent.start(&call("2", "mcp__notes__add", json!({})));
    make_pipe(&notes(&agent)[0]);
    agent.start(&bash("3", "ls"));
}
