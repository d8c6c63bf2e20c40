//! What a person is shown of a request.

use countersign_ipc::{approval::WaitingRequest, broker};
use countersign_record::{
    Id, Time, Word,
    schema::{Assurance, Code},
};

use super::Question;

pub(super) fn card(question: &Question, now: Time) -> WaitingRequest {
    let facts = &question.session.facts;
    let action = question.action;
    let path = |code: &Option<Code>| Some(code.as_ref()?.path.clone());
    let signer = |code: &Option<Code>| code.as_ref()?.signing_authority.clone();
    WaitingRequest {
        id: Id::random(),
        kind: question.mode.word().into(),
        requested_at: now,
        session: question.session.id,
        program: facts.program.clone(),
        pid: facts.pid,
        executable: path(&facts.executable).unwrap_or_default(),
        signer: signer(&facts.executable),
        script: path(&facts.script),
        script_signer: signer(&facts.script),
        parent: path(&facts.parent),
        parent_signer: signer(&facts.parent),
        action: action.name.clone(),
        summary: action.summary.clone(),
        operation: action.operation.clone(),
        effect: action.effect().word().into(),
        credentials: question.covers.credentials.clone(),
        destination: action.destination().into(),
        port: action.port(),
        brokered: action.assurance() == Assurance::Observed && action.name == broker::ACTION,
        values: question.values.clone(),
    }
}
