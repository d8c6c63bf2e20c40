use proptest::{prelude::*, test_runner::RngSeed};
use prost::Message;
use prost_reflect::{Kind as FieldKind, MessageDescriptor};

use crate::{grammar::*, schema::*, *};

fn finished() -> ActionFinished {
    ActionFinished {
        actor: Some(Actor {
            session_id: vec![1; 16],
            local_account: "dana".into(),
            program: "coder".into(),
            executable_digest: Some(vec![0xab; 32]),
            ..Default::default()
        }),
        authority: Some(Authority {
            mode: Mode::Session.into(),
            decision: Decision::Approved.into(),
            ..Default::default()
        }),
        action: Some(Action {
            call_id: vec![2; 16],
            attempt: 1,
            max_attempts: 1,
            name: "start_deployment".into(),
            summary: "start a deployment".into(),
            effect: Effect::Write.into(),
            assurance: Assurance::Enforced.into(),
            channel: Channel::Https.into(),
            destination: Some("deploy.example.com".into()),
            operation: "POST /v1/projects/{project}/deployments".into(),
            credential: Some("deploy-production".into()),
            ..Default::default()
        }),
        result: Some(Outcome {
            category: Category::Completed.into(),
            status_code: Some(201),
            duration_ms: 340,
            ..Default::default()
        }),
        started_sequence: Some(4),
        started_at_ms: None,
    }
}

fn event_with(change: impl FnOnce(&mut ActionFinished)) -> Event {
    let mut finished = finished();
    change(&mut finished);
    Event { occurred_at_ms: 1_772_442_904_120, kind: Some(event::Kind::ActionFinished(finished)) }
}

#[test]
fn a_completed_action_reads_as_one_sentence() {
    assert_eq!(
        sentence::event(&event_with(|_| ()), "laptop-7"),
        "With session approval, coder (account dana on laptop-7) used deploy-production to start a \
         deployment at deploy.example.com, which answered 201 in 340 ms."
    );
}

#[test]
fn a_refusal_never_says_that_the_credential_was_used() {
    let refused = event_with(|finished| {
        finished.authority.as_mut().unwrap().set_decision(Decision::NotAsked);
        finished.result = Some(Outcome { category: Category::InvalidRequest.into(), ..Default::default() });
    });
    assert_eq!(
        sentence::event(&refused, "laptop-7"),
        "coder (account dana on laptop-7) tried to start a deployment at deploy.example.com, but \
         the gateway refused the input."
    );
}

#[test]
fn a_sentence_says_that_an_action_was_only_reported() {
    let reported =
        event_with(|finished| finished.action.as_mut().unwrap().set_assurance(Assurance::Reported));
    assert!(sentence::event(&reported, "h").contains(". Reported by the agent "));
}

#[test]
fn unknown_and_repeated_fields_are_refused() {
    let bytes = event_with(|_| ()).encode_to_vec();
    assert!(Checked::<Event>::decode(&bytes).is_ok());
    for smuggled in [&b"\x7a\x06secret"[..], &bytes] {
        let violation = Checked::<Event>::decode(&[&bytes, smuggled].concat()).unwrap_err();
        assert_eq!(violation.field, "record");
    }
}

#[test]
fn a_violation_names_the_field_and_not_the_value() {
    let event = event_with(|finished| finished.actor.as_mut().unwrap().program = "marker\0".into());
    let message = Checked::new(event).unwrap_err().to_string();
    assert_eq!(message, "`program` must be 1 to 255 bytes of visible text on one line");
    let unknown = event_with(|finished| finished.result.as_mut().unwrap().category = 99);
    assert_eq!(Checked::new(unknown).unwrap_err().field, "category");
}

#[test]
fn the_schema_has_no_map() {
    fn walk(message: &MessageDescriptor) {
        for field in message.fields() {
            assert!(!field.is_map(), "{}", field.full_name());
            if let FieldKind::Message(inner) = field.kind() {
                walk(&inner);
            }
        }
    }
    for name in ["Event", "Notice", "Act"] {
        walk(&json::descriptor(name));
    }
}

#[test]
fn json_shows_ids_digests_times_and_words() {
    let json = Checked::new(event_with(|_| ())).unwrap().to_json();
    assert_eq!(json["occurred_at"], "2026-03-02T09:15:04.120Z");
    let finished = &json["action_finished"];
    assert_eq!(finished["actor"]["session_id"], "01010101-0101-0101-0101-010101010101");
    assert_eq!(finished["actor"]["executable_digest"], "ab".repeat(32));
    assert_eq!(finished["result"]["category"], "completed");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_can_be_fitted_to_any_grammar(text in "(?s).{0,1100}") {
        for grammar in [NAME, TOKEN, HOST_NAME, OPERATION, CLIENT_TEXT, LABEL, PHRASE, REASON, PATH] {
            prop_assert!(grammar.accepts(&grammar.fit(&text)));
        }
    }

    #[test]
    fn a_damaged_event_is_refused_or_is_exactly_its_bytes(at: prop::sample::Index, byte: u8) {
        let mut bytes = event_with(|_| ()).encode_to_vec();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(event) = Checked::<Event>::decode(&bytes) {
            prop_assert_eq!(event.encode_to_vec(), bytes);
        }
    }
}
