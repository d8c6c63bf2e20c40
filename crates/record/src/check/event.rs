use super::{Rule, *};
use crate::{
    grammar::*,
    schema::{event, *},
};

impl Check for event::Kind {
    fn check(&self) -> Result<(), Violation> {
        match self {
            Self::SessionStarted(session) | Self::SessionEnded(session) => session.check(),
            Self::Authorization(authorization) => authorization.check(),
            Self::ActionStarted(started) => started.check(),
            Self::ActionFinished(finished) => finished.check(),
            Self::Lifecycle(lifecycle) => lifecycle.check(),
        }
    }
}

impl Check for recorded_field::Value {
    fn check(&self) -> Result<(), Violation> {
        match self {
            Self::Text(text) => TOKEN.apply("text", text),
            Self::Integer(_) | Self::Flag(_) => Ok(()),
        }
    }
}

rules! {
    Event {
        occurred_at_ms: Timestamp,
        kind: Required,
    }
    Session {
        id: ID,
        host: LABEL,
        local_account: LABEL,
        program: LABEL,
        pid: SMALL,
        launched_at_ms: Timestamp,
        transport: OneOf(Transport::ALL),
        client_name: Maybe(CLIENT_TEXT),
        client_version: Maybe(CLIENT_TEXT),
        executable: Required,
        parent_pid: Maybe(SMALL),
        parent: Maybe(Nested),
        script: Maybe(Nested),
    }
    Code {
        path: PATH,
        digest: Maybe(DIGEST),
        signing_authority: Maybe(LABEL),
    }
    Actor {
        session_id: ID,
        local_account: LABEL,
        program: LABEL,
        pid: SMALL,
        parent_pid: Maybe(SMALL),
        executable_digest: Maybe(DIGEST),
        signing_authority: Maybe(LABEL),
        script_digest: Maybe(DIGEST),
        client: Maybe(NAME),
        conversation: Maybe(ID),
        subagent: Flag,
    }
    Authorization {
        authority: Required,
        actor: Maybe(Nested),
        program: Maybe(Nested),
        scopes: UpTo(limits::SCOPES, Nested),
        lapses_at_ms: Maybe(Timestamp),
        call: Maybe(Nested),
    } => |authorization| {
        let mode = authorization.authority.as_ref().filter(|by| by.id.is_some()).map(Authority::mode);
        let parts =
            (authorization.program.is_some(), authorization.actor.is_some(), authorization.call.is_some());
        require(
            matches!(
                (mode, parts),
                (Some(Mode::Standing), (true, false, false))
                    | (Some(Mode::Session), (false, true, false))
                    | (Some(Mode::Call), (false, true, true))
            ),
            "given an id, and for a program (standing), an actor (session) or an actor's call (call)",
        )
    };
    StandingSubject {
        local_account: LABEL,
        program: LABEL,
        executable_digest: DIGEST,
        script_digest: Maybe(DIGEST),
    }
    Scope {
        action: NAME,
        contract_digest: DIGEST,
        effect: OneOf(Effect::ALL),
        credentials: UpTo(limits::CREDENTIALS_IN_SCOPE, NAME),
    }
    ApprovedCall {
        call_id: ID,
        action: NAME,
        destination: OrEmpty(HOST_NAME),
    }
    Authority {
        id: Maybe(ID),
        mode: OneOf(Mode::ALL),
        decision: OneOf(Decision::ALL),
        approver: Maybe(LABEL),
        permission_mode: Maybe(OneOf(PermissionMode::ALL)),
        rules_version: Maybe(SMALL),
        rules: UpTo(limits::MATCHED_RULES, NAME),
    }
    Action {
        call_id: ID,
        attempt: Within(1, limits::ATTEMPTS.into()),
        max_attempts: Within(1, limits::ATTEMPTS.into()),
        retries: Maybe(Within(1, limits::ATTEMPTS.into())),
        name: NAME,
        summary: PHRASE,
        contract_digest: Maybe(DIGEST),
        effect: OneOf(Effect::ALL),
        assurance: OneOf(Assurance::ALL),
        channel: OneOf(Channel::ALL),
        destination: Maybe(HOST_NAME),
        port: Maybe(Within(1, 65535)),
        operation: OPERATION,
        ssh_host_key: Maybe(TOKEN),
        remote_account: Maybe(LABEL),
        credential: Maybe(NAME),
        accepted_fields: UpTo(limits::ACCEPTED_FIELDS, NAME),
        request_bytes: COUNT,
        correlation_id: Maybe(ID),
        request_digest: Maybe(KEYED),
        target_digest: Maybe(KEYED),
        resource: Maybe(RESOURCE),
        signals: SetOf(Signal::ALL),
        steps: UpTo(limits::STEPS, Nested),
        steps_dropped: SMALL,
        delayed: Flag,
        delayed_seconds: SMALL,
        route: Maybe(OPERATION),
        parent_call_id: Maybe(ID),
    } => |action| require(
        action.attempt <= action.max_attempts && action.retries < Some(action.attempt),
        "an attempt within its maximum, which retries an earlier one",
    );
    Step {
        operation: NAME,
        effect: OneOf(Effect::ALL),
        destination: Maybe(HOST_NAME),
        resource: Maybe(RESOURCE),
        signals: SetOf(Signal::ALL),
        target_digests: UpTo(limits::TARGETS_OF_STEP, KEYED),
    }
    ActionStarted {
        actor: Required,
        authority: Required,
        action: Required,
        checkpoint: Maybe(Nested),
    }
    SeenCheckpoint {
        generation: SMALL,
        size: COUNT,
        root: DIGEST,
    }
    ActionFinished {
        actor: Required,
        authority: Required,
        action: Required,
        result: Required,
        started_sequence: Maybe(SEQUENCE),
        started_at_ms: Maybe(Timestamp),
    }
    Outcome {
        category: OneOf(Category::ALL),
        uncertain: Flag,
        transport_completed: Flag,
        status_code: Maybe(Within(100, 999)),
        exit_code: Maybe(SMALL),
        response_bytes: COUNT,
        duration_ms: SMALL,
        destination_request_id: Maybe(TOKEN),
        fields: UpTo(limits::RECORDED_FIELDS, Nested),
        cause: Maybe(OneOf(Cause::ALL)),
    }
    RecordedField {
        name: NAME,
        value: Required,
    }
    Lifecycle {
        change: OneOf(Change::ALL),
        local_account: Maybe(LABEL),
        subject: Maybe(NAME),
        contract_digest: Maybe(DIGEST),
        destination: Maybe(HOST_NAME),
        own_account: Flag,
        version: Maybe(TOKEN),
        capture: Maybe(Nested),
        missed_reports: Maybe(SMALL),
        damage: Maybe(Nested),
        missed_since_at_ms: Maybe(Timestamp),
        agent: Maybe(Nested),
    }
    FoundAgent {
        version: Maybe(TOKEN),
        cause: Maybe(OneOf(Unrecorded::ALL)),
        servers: UpTo(limits::MCP_SERVERS, Nested),
        servers_dropped: COUNT,
        credential_files: SMALL,
    }
    McpServer {
        name: NAME,
        transport: NAME,
        host: Maybe(HOST_NAME),
        wrapped: Flag,
    }
    Damage {
        first_sequence: SEQUENCE,
        last_sequence: SEQUENCE,
        lost: COUNT,
    }
    Capture {
        id: ID,
        owner: LABEL,
        reason: REASON,
        reader_key_digest: DIGEST,
        expires_at_ms: Timestamp,
        delete_at_ms: Timestamp,
    }
}
