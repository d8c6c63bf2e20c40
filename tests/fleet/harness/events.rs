//! What a gateway would record of a coding agent that starts deployments.

use countersign_record::{
    Id,
    schema::{event::Kind, *},
};

pub const ACCOUNT: &str = "dana";
const PROGRAM: &str = "coder";
const PROGRAM_DIGEST: [u8; 32] = [0xab; 32];
const PID: u32 = 4242;

pub fn lifecycle(change: Change) -> Kind {
    Kind::Lifecycle(Lifecycle { change: change.into(), ..Default::default() })
}

pub fn session(id: Id, host: &str) -> Session {
    Session {
        id: id.to_vec(),
        host: host.into(),
        local_account: ACCOUNT.into(),
        program: PROGRAM.into(),
        pid: PID,
        launched_at_ms: 1_700_000_000_000,
        transport: Transport::McpStdio.into(),
        client_name: Some(PROGRAM.into()),
        executable: Some(Code {
            path: "/usr/bin/coder".into(),
            digest: Some(PROGRAM_DIGEST.into()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

pub fn started(session: Id, call: Id) -> ActionStarted {
    ActionStarted {
        actor: Some(Actor {
            session_id: session.to_vec(),
            local_account: ACCOUNT.into(),
            program: PROGRAM.into(),
            pid: PID,
            executable_digest: Some(PROGRAM_DIGEST.into()),
            ..Default::default()
        }),
        authority: Some(Authority {
            id: Some(session.to_vec()),
            mode: Mode::Session.into(),
            decision: Decision::Approved.into(),
            approver: Some(ACCOUNT.into()),
            permission_mode: None,
            ..Authority::default()
        }),
        action: Some(Action {
            call_id: call.to_vec(),
            attempt: 1,
            max_attempts: 1,
            name: "start_deployment".into(),
            summary: "start a deployment".into(),
            effect: Effect::Write.into(),
            assurance: Assurance::Enforced.into(),
            channel: Channel::Https.into(),
            destination: Some("deploy.example.com".into()),
            port: Some(443),
            operation: "POST /v1/projects/{project}/deployments".into(),
            credential: Some("deploy-production".into()),
            accepted_fields: vec!["project".into(), "environment".into()],
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// A routine one.
pub fn read(session: Id, call: Id) -> ActionStarted {
    let action = Action {
        call_id: call.to_vec(),
        attempt: 1,
        max_attempts: 1,
        name: "Read".into(),
        summary: "read files".into(),
        effect: Effect::Read.into(),
        assurance: Assurance::Reported.into(),
        channel: Channel::Agent.into(),
        operation: "file.read".into(),
        ..Default::default()
    };
    let authority =
        Authority { mode: Mode::None.into(), decision: Decision::NotAsked.into(), ..Default::default() };
    ActionStarted { action: Some(action), authority: Some(authority), ..started(session, call) }
}

pub fn finished(started: ActionStarted, sequence: u64) -> Kind {
    Kind::ActionFinished(ActionFinished {
        actor: started.actor,
        authority: started.authority,
        action: started.action,
        result: Some(Outcome {
            category: Category::Completed.into(),
            transport_completed: true,
            status_code: Some(201),
            duration_ms: 340,
            destination_request_id: Some(format!("req_{sequence}")),
            ..Default::default()
        }),
        started_sequence: Some(sequence),
        ..Default::default()
    })
}
