//! One run of a hook. It answers only once its report is durable, in the journal or in the spool.

use std::{
    io::{self, Read},
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
    time::Duration,
};

use countersign_classify::Step;
use countersign_clock::Clock;
use countersign_identity::Claim;
use countersign_ipc::{
    Request,
    home::Home,
    hook::{Call, Event, Message, Report},
    restrictions::Demand,
    spool::Spool,
};
use serde_json::Value;

use super::{
    carry_over_counts,
    enforcement::{self, Ruling, Stopped},
    gateway::Gateway,
    report,
};
use crate::Client;

const MAX_INPUT_BYTES: u64 = 64 << 20;
/// A client writes its input at once. This is for one that never closes it.
const INPUT_TIMEOUT: Duration = Duration::from_secs(3);
/// A gateway that takes longer still gets the report, from the spool.
const GATEWAY_TIMEOUT: Duration = Duration::from_millis(20);

/// Gives what to print, if a block or a rule has something to say. Nothing that goes wrong here may reach the agent.
pub fn run(client: &'static Client, input: impl Read + Send + 'static) -> Option<Value> {
    let (clock, input) = (Clock::system(), read(input).unwrap_or_default());
    let home = Home::locate().ok()?;
    let spool = Spool::locate(&home)?;
    // A panic's message could repeat the agent's text.
    panic::set_hook(Box::new(|_| {}));
    let read = panic::catch_unwind(AssertUnwindSafe(|| report::read(client, &input, &clock)));
    let report = read.unwrap_or_else(|_| Some(report::missed(client, &clock)))?;
    let client = Client::named(&report.client).unwrap_or(client);
    let personal = Home::personal().ok();
    if let Some(personal) = &personal {
        carry_over_counts(personal, &spool, [client], &clock);
    }

    let (gateway, mut message) = (Gateway::new(&home), Message { report, agent: Claim::of_own_agent() });
    let ruling = match message.report.event {
        Event::Missed(_) => judge_unreadable(&gateway, client, &message),
        _ => enforcement::enforce(&gateway, client, &mut message, || report::shown(client, &input)),
    };
    if let Some((personal, how)) = personal.zip(ruling.stopped) {
        report::note_stopped(&personal, &message.report, how == Stopped::ForGood);
    }
    if let Event::Started(call) | Event::Finished { call, .. } = &mut message.report.event {
        call.action.dropped.clear();
    }
    match ruling.is_recorded
        || gateway.ask::<()>(Request::Hook(message.clone().into()), GATEWAY_TIMEOUT).is_some()
    {
        true => spool.reserve().ok(),
        false => spool.add(message).ok(),
    };
    ruling.answer
}

/// Input that cannot be read may start any call. So it is stopped wherever an opaque step would not simply run.
fn judge_unreadable(gateway: &Gateway, client: &Client, message: &Message) -> Ruling {
    let event = Event::Started(Call::new("unknown_tool", vec![Step::opaque()]));
    let message =
        Message { report: Report { event, ..message.report.clone() }, agent: message.agent.clone() };
    let deny = |demand: Demand| (client.answers.deny)(&demand.to_string());
    Ruling { answer: enforcement::judge(gateway, &message).demand.map(deny), ..Ruling::default() }
}

fn read(mut input: impl Read + Send + 'static) -> Option<Vec<u8>> {
    let mut read_all = move || {
        let mut bytes = Vec::new();
        input.by_ref().take(MAX_INPUT_BYTES).read_to_end(&mut bytes).ok()?;
        // Left unread, the rest would break the agent's pipe.
        (io::copy(&mut input, &mut io::sink()).ok()? == 0).then_some(bytes)
    };
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(read_all())).ok()?;
    receiver.recv_timeout(INPUT_TIMEOUT).ok()?
}
