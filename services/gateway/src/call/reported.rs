//! Has a person decide one of an agent's own tool calls, where a rule demands that.

use std::sync::Arc;

use countersign_contract::Values;
use countersign_ipc::{
    hook::Decided,
    restrictions::{Demand, Judgement},
};
use countersign_proof::sha256;
use countersign_record::{
    Id, Word,
    schema::{Action, Authority, Cause, Decision, Mode},
};
use serde_json::json;

use super::{Call, Invocation, Runner, authorize::Approver};
use crate::{session::Session, vault::Covered};

/// What came of asking, for the record of the call.
pub(crate) struct Asked {
    /// The id that the person's decision names.
    pub call: Id,
    pub authority: Authority,
    pub cause: Option<Cause>,
    pub decided: Decided,
}

pub(crate) async fn ask_about_reported(
    runner: &Runner,
    session: &Arc<Session>,
    action: Action,
    judgement: Judgement,
    mut values: Values,
) -> Asked {
    let rule = judgement.rules.first().cloned().unwrap_or_default();
    let request_digest = Some(runner.digest_key.request(json!(values).to_string().as_bytes()).into());
    values.insert("rule".into(), rule.clone().into());
    // An approval must fit the agent's next try, which may have further signals.
    let action = Action { request_digest, signals: Vec::new(), steps: Vec::new(), ..action };
    let covers = Covered {
        action: action.name.clone(),
        digest: sha256(rule.as_bytes()),
        effect: action.effect().word().into(),
        credentials: Vec::new(),
    };
    let (cancelled, hung_up) = Default::default();
    let invocation = Invocation {
        tool: action.name.clone(),
        arguments: Ok(Values::new()),
        traceparent: None,
        cancelled,
        hung_up,
    };
    let mut call = Call { judgement, ..Call::new(runner, session, &invocation, action) };
    let answer = match call.judgement.demand.clone() {
        Some(Demand::Stop(stop)) => Err(call.stopped(stop)),
        _ => call.ask(Approver::User(Mode::Call), covers, &values).await,
    };
    let decided = match &answer {
        Ok(()) => Decided::Approved,
        Err(refusal) if matches!(call.authority.decision(), Decision::Denied | Decision::Blocked) => {
            Decided::Denied(refusal.failure.message().into())
        }
        Err(refusal) => {
            call.authority.set_decision(Decision::Pending);
            Decided::NotYet(format!("{} Do not try another way.", refusal.failure.message()))
        }
    };
    Asked {
        call: call.id,
        authority: call.recorded_authority(),
        cause: answer.err().and_then(|refusal| refusal.cause),
        decided,
    }
}
