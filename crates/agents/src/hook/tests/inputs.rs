use countersign_record::schema::{Effect, PermissionMode, Signal};

use super::*;
use crate::hook::json::Json;

#[test]
fn what_cannot_be_read_is_missed_and_what_is_of_no_interest_is_not() {
    let agent = Agent::new("codex");
    for input in ["", "[]", "{}", r#"{"hook_event_name": 7}"#, r#"{"hook_event_name": "Stop"} x"#] {
        assert_eq!(agent.read(input.as_bytes()).unwrap().event, Event::Missed(1), "{input}");
    }
    assert_eq!(agent.send("UserPromptSubmit", &[]), None);
    assert_eq!(agent.send("SubagentStop", &[&json!({ "agent_id": "a" })]), None);
}

#[test]
fn odd_content_costs_no_report() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let head = r#"{"hook_event_name":"PostToolUse","tool_name":"a MARK","duration_ms":"soon","tool_input":7"#;
    let input = format!("\u{feff}{head},\"tool_response\":{nested},\"\\udc00\":1,\"cwd\":\"\\ud800");
    let report = Agent::new("claude-code").read(&[input.as_bytes(), b"\xff\"}\r\n"].concat());
    let Event::Finished { call, result } = report.unwrap().event else { panic!() };
    assert_eq!(
        (call.tool.as_str(), result.ending, result.duration_ms),
        ("unknown_tool", Ending::Returned, None)
    );
}

#[test]
fn half_a_surrogate_pair_is_replaced() {
    let text = Json::new(r#""a\ud83d\n\ud83d\ude00\ude00\\u0041""#).text();
    assert_eq!(text.unwrap(), "a\u{fffd}\n😀\u{fffd}\\u0041");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default()
    })]

    #[test]
    fn a_text_is_decoded_as_it_was_encoded(text in "(?s)(.|[\\\\\"u0\\x00-\\x1f]){0,40}") {
        let encoded = json!(text).to_string();
        assert_eq!(Json::new(&encoded).text().unwrap(), text);
    }

    #[test]
    fn no_text_causes_a_panic(text in r#""(\\|u|d8|0|é|\+|"){0,12}""#) {
        Json::new(&text).text();
    }
}

#[test]
fn arguments_that_cannot_be_read_give_an_opaque_step() {
    for (tool, arguments) in [
        ("Bash", json!({ "command": 7 })),
        ("Bash", json!({ "command": ["rm", 7] })),
        ("Bash", json!({ "command": vec!["a"; 5000] })),
        ("Bash", json!("ls")),
        ("PowerShell", json!({ "command": "ls" })),
        ("Write", json!({})),
        ("Read", json!({ "file_path": 7 })),
        ("WebFetch", json!({})),
        ("apply_patch", json!({})),
    ] {
        let agent = Agent::new(if tool == "apply_patch" { "codex" } else { "claude-code" });
        let steps = agent.start(&call("1", tool, arguments)).action.steps;
        assert!(
            steps.iter().any(|step| step.signals.has(Signal::Opaque) && step.effect != Effect::Read),
            "{tool}"
        );
    }
}

#[test]
fn a_call_has_its_context() {
    let agent = Agent::new("claude-code");
    let start = |fields: Value| {
        let report = agent.send("PreToolUse", &[&bash("1", "ls"), &fields]).unwrap();
        assert_eq!(report.conversation, Some(countersign_proof::conversation_key("first")));
        let Event::Started(call) = report.event else { panic!() };
        (call.is_subagent, call.permission_mode)
    };
    let subagent = json!({ "agent_id": "a", "permission_mode": "bypassPermissions" });
    assert_eq!(start(subagent), (true, Some(PermissionMode::Bypass)));
    assert_eq!(start(json!({ "permission_mode": "default" })), (false, Some(PermissionMode::Ask)));
    assert_eq!(start(json!({ "permission_mode": "something new" })), (false, None));
}

#[test]
fn two_hooks_give_one_event_the_same_id() {
    let mut agent = Agent::new("claude-code");
    let shell = call("1", "Shell", json!({ "command": "ls" }));
    let version = json!({ "cursor_version": "2.4" });
    let first = agent.send("preToolUse", &[&shell, &version]).unwrap();
    assert_eq!(first.client, "cursor");
    agent.client = Client::named("cursor").unwrap();
    assert_eq!(agent.send("preToolUse", &[&shell, &version]).unwrap().id, first.id);
    assert_ne!(agent.send("postToolUse", &[&shell, &version]).unwrap().id, first.id);
    agent.conversation = "second";
    assert_ne!(agent.send("preToolUse", &[&shell, &version]).unwrap().id, first.id);
}

#[test]
fn calls_with_no_id_are_paired_by_their_content_and_never_taken_for_repeats() {
    let agent = Agent::new("gemini");
    let read = |path| json!({ "tool_name": "read_file", "tool_input": { "file_path": path } });
    assert_eq!(agent.start(&read("a")).key, agent.start(&read("a")).key);
    assert_ne!(agent.start(&read("a")).key, agent.start(&read("b")).key);
    let id = || agent.send("BeforeTool", &[&read("a")]).unwrap().id;
    assert_ne!(id(), id());
}
