//! Cuts a client's event down to a report.

use std::path::{Path, PathBuf};

use countersign_clock::Clock;
use countersign_ipc::{
    home::Home,
    hook::{Call, CallResult, Event, Report},
};
use countersign_proof::conversation_key;
use countersign_record::{Id, schema::Signal};

use serde_json::{Map, Value};

use super::{
    conversation::Conversation,
    input::{Input, as_text, recorded_name},
    late,
    mcp::{self, McpCall},
    retry, tool,
    workstation::{ThisMachine, resolved},
};
use crate::{
    Client,
    client::{Moment, Tool},
    environment::Environment,
};

/// None if the event is of no interest. Input that cannot be read is reported as missed.
pub fn read(client: &'static Client, input: &[u8], clock: &Clock) -> Option<Report> {
    read_in(&Environment::of_process(), client, input, clock)
}

/// Notes that the call which this report starts did not run. If it `is_denied`, a step that repeats it is marked.
pub(super) fn note_stopped(home: &Home, report: &Report, is_denied: bool) {
    if let (Some(conversation), Event::Started(call)) = (report.conversation, &report.event) {
        Conversation::note_stopped(home, conversation, call.key, is_denied);
    }
}

pub(super) fn missed(client: &Client, clock: &Clock) -> Report {
    let (id, event) = (Id::random(), Event::Missed(1));
    Report {
        id,
        at: clock.now(),
        client: client.name.into(),
        conversation: None,
        event,
        late_results: Vec::new(),
    }
}

/// What a person must see in order to decide a call. An agent words a command's other arguments anew with each try,
/// and an approval must fit the next.
pub(super) fn shown(client: &'static Client, input: &[u8]) -> Map<String, Value> {
    let text = as_text(input);
    let Some(input) = Input::parse(&text) else { return Map::new() };
    let arguments = input.get("tool_input");
    let (name, what, folder) = match client.tool(&input.get("tool_name").name().unwrap_or_default()) {
        Tool::Shell { folder } => {
            ("command", arguments.get("command"), folder.and_then(|name| arguments.get(name).name()))
        }
        _ => ("input", arguments, None),
    };
    let folder = Path::new(&input.get("cwd").name().unwrap_or_default()).join(folder.unwrap_or_default());
    let what = what.text().unwrap_or(what.raw().into());
    Map::from_iter([(name.into(), what.into()), ("folder".into(), folder.to_string_lossy().into())])
}

pub(super) fn read_in(
    environment: &Environment,
    client: &'static Client,
    input: &[u8],
    clock: &Clock,
) -> Option<Report> {
    let missed = missed(client, clock);
    let text = as_text(input);
    let Some(input) = &Input::parse(&text) else { return Some(missed) };
    let client = client.sender(input, environment);
    let moment = client.moment(&input.event()?)?;
    if matches!(moment, Moment::SubagentStopped) && input.subagent().is_none() {
        return None;
    }

    let clients_id = input.conversation();
    let kept = environment.state.as_ref().zip(clients_id.as_deref());
    let conversation = kept.map(|(home, id)| Conversation::load(home, id)).unwrap_or_default();
    let reading = Reading::new(client, input, environment, &conversation);
    if let Some((home, _)) = kept {
        conversation.begin(home, missed.at, || reading.note_beginning());
    }
    // They come first, since this call may repeat one that was denied.
    let late_results = late::results(client, input, moment, &conversation);
    let event = reading.event(moment);
    conversation.save();

    let id = match event {
        Event::Nothing if late_results.is_empty() => return None,
        Event::Started(_) => input.report_id("start"),
        Event::Finished { .. } => input.report_id("finish"),
        _ => missed.id,
    };
    let conversation = clients_id.as_deref().map(conversation_key);
    Some(Report { id, at: missed.at, client: client.name.into(), conversation, event, late_results })
}

/// One event, with all that gives it its meaning.
struct Reading<'a> {
    client: &'static Client,
    input: &'a Input<'a>,
    environment: &'a Environment,
    conversation: &'a Conversation,
    current: PathBuf,
    workspace: PathBuf,
}

impl<'a> Reading<'a> {
    fn new(
        client: &'static Client,
        input: &'a Input,
        environment: &'a Environment,
        conversation: &'a Conversation,
    ) -> Reading<'a> {
        let own_folder = &environment.current_folder;
        let folder = |told: Option<String>| told.map(|told| resolved(own_folder, Path::new(&told)));
        let workspace = folder((client.workspace)(input, environment));
        let current = folder(input.get("cwd").name()).or(workspace.clone()).unwrap_or(own_folder.clone());
        // A call may run anywhere, so its folder is the last resort. The notes hold no path, but know it on sight.
        let workspace = workspace.unwrap_or_else(|| {
            let mut candidates = current.ancestors().chain([own_folder.as_path()]);
            candidates.find(|folder| conversation.is_workspace(folder)).unwrap_or(&current).into()
        });
        Reading { client, input, environment, conversation, current, workspace }
    }

    fn note_beginning(&self) {
        self.conversation.note_workspace(&self.workspace);
        countersign_classify::note_remotes(&self.machine(Id::default(), &self.current));
    }

    fn event(&self, moment: Moment) -> Event {
        match moment {
            Moment::ConversationOpened => {
                // It may have been resumed in another folder.
                self.conversation.note_workspace(&self.current);
                Event::Opened
            }
            Moment::ConversationClosed => Event::Closed,
            Moment::ToolStarted => {
                let key = self.input.call_key();
                // A second hook hears of the same start.
                let is_noted = self.input.has_call_id() && self.conversation.open_call(key).is_some();
                Event::Started(self.call(key, is_noted))
            }
            Moment::ToolEnded => self.finish().unwrap_or(Event::Nothing),
            // The gateway then ends the calls that the notes have missed, but for those of sub-agents.
            Moment::AgentStopped
                if self.input.subagent().is_none() && self.conversation.open_calls(None).is_empty() =>
            {
                Event::TurnEnded
            }
            Moment::AgentStopped | Moment::SubagentStopped => Event::Nothing,
        }
    }

    /// None if the result has been told, or is yet to be.
    fn finish(&self) -> Option<Event> {
        let key = self.input.call_key();
        let open = self.conversation.open_call(key);
        if open.is_none() && self.input.has_call_id() && self.conversation.has_ended_late(key) {
            return None;
        }
        let result = (self.client.result)(self.input, self.tool())
            .or_else(|| late::own_result(self.client, self.input, open.as_ref()))?;
        let call = self.call(key, open.is_some());
        self.conversation.note_end(key, result.ending);
        let duration_ms = self.input.duration_ms().or(result.duration_ms);
        Some(Event::Finished { call, result: CallResult { duration_ms, ..result } })
    }

    /// Reads the call, and notes its start unless that `is_noted`.
    fn call(&self, key: Id, is_noted: bool) -> Call {
        let Reading { client, input, conversation, .. } = *self;
        let (tool, arguments) = (self.tool(), input.get("tool_input"));
        let folder = match tool {
            Tool::Shell { folder: Some(name) } => arguments.get(name).name().unwrap_or_default(),
            _ => String::new(),
        };
        let mcp = match tool {
            Tool::Mcp => mcp::find(client, input, self.environment, &self.workspace),
            _ => McpCall::default(),
        };
        let mut steps = tool::steps(tool, arguments, &mcp, &self.machine(key, &self.current.join(folder)));
        let attempts = retry::mark(&mut steps, input, tool, conversation);
        let subagent = input.subagent();
        if !is_noted {
            let length = client.transcript.as_ref().map_or(0, |transcript| transcript.length(input));
            conversation.note_start(key, subagent.as_deref(), length, &attempts);
            if steps.iter().any(|step| step.signals.has(Signal::CredentialRead)) {
                conversation.note_credential_read(key);
            }
        }
        Call {
            key,
            is_subagent: subagent.is_some(),
            permission_mode: input.permission_mode(),
            gateway_tool: mcp.gateway_tool,
            ..Call::new(&recorded_name(&input.get("tool_name").name().unwrap_or_default()), steps)
        }
    }

    fn tool(&self) -> Tool {
        match self.input.get("tool_name").name() {
            _ if (self.client.mcp.server)(self.input).is_present() => Tool::Mcp,
            Some(name) => self.client.tool(&name),
            // It could be anything.
            None => Tool::OtherShell,
        }
    }

    fn machine(&self, call: Id, current: &Path) -> ThisMachine<'a> {
        ThisMachine::new(self.environment, self.conversation, call, current, &self.workspace)
    }
}
