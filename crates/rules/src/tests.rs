use countersign_record::{
    Signals,
    schema::{Action, Consequence, Effect, Rule, Signal, Step},
};

use super::*;

const CLIENTS: &[&str] = &["claude-code", "codex"];
const FORCE_PUSH: &str = r#"
[[rule]]
name = "force-push"
when = { operation = "git.push", signals = ["forced", "default_branch"] }
unless = { resource = ["acme/sandbox-*"] }
then = "deny"
why = "Open a pull request instead."
severity = "high"
"#;

fn rules(text: &str) -> Vec<Rule> {
    file::parse(text, CLIENTS).unwrap()
}

fn mistake(text: &str) -> String {
    let [mistake] = &file::parse(text, CLIENTS).unwrap_err()[..] else { panic!("not one mistake") };
    format!("{}: {}", mistake.line, mistake.cause)
}

fn push(resource: Option<&str>) -> Step {
    Step {
        operation: "git.push".into(),
        effect: Effect::Destructive.into(),
        resource: resource.map(Into::into),
        signals: Signals::of(&[Signal::Forced, Signal::DefaultBranch]).to_numbers(),
        ..Step::default()
    }
}

fn matched(text: &str, steps: &[Step]) -> Vec<String> {
    let effect = steps.iter().map(|step| step.effect).max().unwrap();
    let action = Action { name: "Bash".into(), effect, steps: steps.into(), ..Action::default() };
    matching(&rules(text), &Subject::new(&action, Some("codex"), None, &[]))
        .iter()
        .map(|rule| rule.name.clone())
        .collect()
}

#[test]
fn unless_excuses_only_its_own_step_and_never_an_unknown_value() {
    let sandbox = push(Some("Acme/Sandbox-1"));
    assert!(matched(FORCE_PUSH, std::slice::from_ref(&sandbox)).is_empty());
    assert_eq!(matched(FORCE_PUSH, &[sandbox, push(Some("acme/shop"))]), ["force-push"]);
    assert_eq!(matched(&FORCE_PUSH.replace("acme/sandbox-*", "*"), &[push(None)]), ["force-push"]);
    let by_mode = FORCE_PUSH.replace(r#"resource = ["acme/sandbox-*"]"#, r#"permission_mode = "ask""#);
    assert_eq!(matched(&by_mode, &[push(None)]), ["force-push"]);
}

#[test]
fn the_strictest_rule_comes_first_whatever_the_order() {
    let rule = |then| {
        format!("[[rule]]\nname = '{then}'\nthen = '{then}'\nwhen.name = 'bash'\nwhen.operation = 'git.*'\n")
    };
    let text = ["ask", "deny", "alert", "second_person"].map(rule).concat();
    assert_eq!(matched(&text, &[push(None)]), ["deny", "second_person", "ask", "alert"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_typed_and_is_written_back_the_same() {
    let typed = "\u{feff}[[Rules]]\r\nName = 'Force-Push'\r\nThen = 'DENY'\r\nseverity = ' High'\r\nwhy = '''Open a pull\r\n  request instead.'''\r\n\
                 unless.Resource = 'ACME/sandbox-*'\r\n[Rules.When]\r\noperation = ['Git.Push']\r\nsignals = 'default-branch, Forced'\r\n";
    assert_eq!(rules(typed), rules(FORCE_PUSH));
    for text in [FORCE_PUSH, STARTER, "rule = []"] {
        assert_eq!(rules(&file::write(&rules(text))), rules(text));
    }
    assert_eq!(
        sentence(&rules(FORCE_PUSH)[0]),
        "Deny a call when its operation is git.push and it has the signals forced and default_branch, unless its resource is acme/sandbox-*."
    );
}

#[test]
fn a_mistake_gets_its_line_and_the_nearest_word() {
    for (from, to, expected) in [
        ("\"forced\"", "\"force\"", "4: there is no such signal; the nearest is `forced`"),
        ("git.push", "git.psuh", "4: there is no such class; the nearest is `git.push`"),
        ("resource", "resources", "5: there is no such key; the nearest is `resource`"),
        (
            "resource = [\"acme/sandbox-*\"]",
            "client = 'claude'",
            "5: there is no such client; the nearest is `claude-code`",
        ),
        (
            "resource = [\"acme/sandbox-*\"]",
            "destination = 'https://a.example'",
            "5: a destination is a host's name alone",
        ),
        ("resource = [\"acme/sandbox-*\"]", "resource = []", "5: a list must have"),
        ("resource = [\"acme/sandbox-*\"]", "", "5: it is empty"),
        ("\"deny\"", "\"denied\"", "6: there is no such consequence; the nearest is `deny`"),
        ("\"deny\"", "“deny”", "6: "),
        ("then = \"deny\"", "", "2: a rule needs `then`"),
        ("severity", "severty", "8: there is no such key; the nearest is `severity`"),
        ("[[rule]]", "[[policy]]", "2: each rule must begin"),
    ] {
        let found = mistake(&FORCE_PUSH.replace(from, to));
        assert!(found.starts_with(expected), "{found}");
    }
    assert_eq!(mistake(&FORCE_PUSH.repeat(2)), "11: an earlier rule has this name");
    assert!(mistake("# nothing").contains("rule = []"));
}

#[test]
fn a_second_person_is_never_shown_every_command() {
    let rule = |when| format!("[[rule]]\nname = 'a'\nthen = 'second_person'\nwhen = {{ {when} }}");
    for broad in ["client = 'codex'", "operation = '*'", "operation = ['git.push', '*.*']"] {
        assert!(mistake(&rule(broad)).contains("must name a signal"), "{broad}");
    }
    assert_eq!(rules(&rule("operation = 'terraform.*'")).len(), 1);
}

#[test]
fn there_may_be_a_thousand_rules() {
    let many = |count| {
        (0..count)
            .map(|number| FORCE_PUSH.replace("force-push", &format!("rule-{number}")))
            .collect::<String>()
    };
    assert_eq!(rules(&many(1000)).len(), 1000);
    assert!(mistake(&many(1001)).contains("1,000 rules at most"));
}

#[test]
fn the_examples_read_and_the_starter_rules_only_alert() {
    assert!(rules(STARTER).iter().all(|rule| rule.then() == Consequence::Alert));
    let strict = rules(include_str!("../../../examples/rules/production.toml"));
    let starter = rules(STARTER);
    assert!(!Changes::between(&starter, &strict).added.is_empty());
}
