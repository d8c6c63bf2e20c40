//! Holds a call that is about to start to the host's blocks and rules, whether or not the gateway answers.

use std::time::Duration;

use countersign_identity::{Claim, account_name};
use countersign_ipc::{
    Request,
    home::Home,
    hook::{Call, Decided, Event, Message},
    restrictions::{Demand, Files, Judgement, Stop, Stored},
};
use countersign_platform::process;
use countersign_record::{grammar::LABEL, schema::Actor};
use serde_json::{Map, Value};

use super::gateway::Gateway;
use crate::Client;

/// After this, the hook goes by the signed file.
const JUDGE_TIMEOUT: Duration = Duration::from_millis(15);
/// Only the gateway knows a process's session, and it may have to hash a large program first.
const PROCESS_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than the gateway waits for a person. A client that gives up on a hook, after 60 seconds or more, runs the call.
const DECISION_TIMEOUT: Duration = Duration::from_secs(50);

/// What came of judging a call.
#[derive(Default)]
pub(super) struct Ruling {
    /// For the client.
    pub answer: Option<Value>,
    pub stopped: Option<Stopped>,
    /// The gateway has recorded the report, with a person's answer.
    pub is_recorded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stopped {
    ForGood,
    /// Someone may yet approve it, so trying again is no fault.
    ForNow,
}

/// Notes the judgement in the message, if that starts a call. `shown` gives what a person who decides must see.
pub(super) fn enforce(
    gateway: &Gateway,
    client: &Client,
    message: &mut Message,
    shown: impl FnOnce() -> Map<String, Value>,
) -> Ruling {
    let judgement = judge(gateway, message);
    let Event::Started(call) = &mut message.report.event else { return Ruling::default() };
    let stop = |how, told: &str| Ruling {
        answer: Some((client.answers.deny)(told)),
        stopped: Some(how),
        is_recorded: false,
    };
    call.judgement = judgement;
    let demand = match call.judgement.demand.clone() {
        None => return Ruling::default(),
        Some(Demand::Stop(why)) => return stop(Stopped::ForGood, &why.to_string()),
        Some(demand) => demand,
    };
    if let Demand::Ask(_) = demand
        && let Some(prompt) = (client.answers.ask)(call.permission_mode, &demand.to_string())
    {
        call.is_left_to_client = true;
        return Ruling { answer: Some(prompt), ..Ruling::default() };
    }
    let ruling = match gateway
        .ask(Request::Ask { message: message.clone().into(), values: shown() }, DECISION_TIMEOUT)
    {
        Some(Decided::Approved) => Ruling {
            answer: Some((client.answers.tell)(&format!("{demand} It was approved."))),
            ..Ruling::default()
        },
        Some(Decided::Denied(why)) => stop(Stopped::ForGood, &format!("{demand} {why}")),
        Some(Decided::NotYet(why)) => stop(Stopped::ForNow, &format!("{demand} {why}")),
        None => {
            let why = "Nobody could be asked, so it did not run. Do not try another way; ask the user to look at `countersign status`.";
            return stop(Stopped::ForNow, &format!("{demand} {why}"));
        }
    };
    Ruling { is_recorded: true, ..ruling }
}

pub(super) fn judge(gateway: &Gateway, message: &Message) -> Judgement {
    let Event::Started(call) = &message.report.event else { return Judgement::default() };
    let ask = |patience| gateway.ask::<Judgement>(Request::Judge(message.clone().into()), patience);
    ask(JUDGE_TIMEOUT).unwrap_or_else(|| match Files::find(gateway.home) {
        Stored::Found(found) if found.names_processes() => ask(PROCESS_TIMEOUT).unwrap_or_else(|| {
            let (executable, script) = message.agent.as_ref().map(Claim::digests).unwrap_or_default();
            let actor = Actor {
                executable_digest: executable.map(Into::into),
                script_digest: script.map(Into::into),
                ..own_account()
            };
            found.judge_reported(&actor, &message.report.client, call)
        }),
        stored => by_files(stored, &message.report.client, call),
    })
}

/// What the saved blocks and rules would say of a call, whichever process made it.
pub fn judge_by_files(home: &Home, client: &str, call: &Call) -> Judgement {
    by_files(Files::find(home), client, call)
}

fn by_files(stored: Stored, client: &str, call: &Call) -> Judgement {
    match stored {
        Stored::Found(found) => found.judge_reported(&own_account(), client, call),
        Stored::Lost => Judgement { demand: Some(Demand::Stop(Stop::ListIsLost)), ..Judgement::default() },
        Stored::Nothing => Judgement::default(),
    }
}

fn own_account() -> Actor {
    Actor { local_account: LABEL.fit(&account_name(process::own_uid())), ..Actor::default() }
}
