//! What must be known about an agent client. No field has a default, so a client that lacks one does not compile.

use std::fmt;

use countersign_ipc::hook::CallResult;
use countersign_record::schema::PermissionMode;
use serde_json::Value;

use crate::{
    clients::ALL,
    environment::Environment,
    hook::{input::Input, json::Json, transcript::Transcript},
    settings::Settings,
};

pub struct Client {
    /// As in `countersign setup NAME`. It also goes into records and file names, so it never changes.
    pub name: &'static str,
    /// The events that `setup` registers the hook for.
    pub(crate) events: &'static [(&'static str, Moment)],
    /// Its own tools, by their names.
    pub(crate) tools: &'static [(Tool, &'static [&'static str])],
    pub(crate) mcp: McpNaming,
    /// The clients whose hooks it may run besides its own.
    pub(crate) runs_hooks_of: &'static [&'static str],
    /// Whether an input that came through one of those is this client's.
    pub(crate) claims_input: fn(&Input, &Environment) -> bool,
    /// The folder in which it was asked to work, if it says.
    pub(crate) workspace: fn(&Input, &Environment) -> Option<String>,
    /// What the event at a call's end says of it. None if only the transcript can tell.
    pub(crate) result: fn(&Input, Tool) -> Option<CallResult>,
    /// How to learn of the calls that end without an event.
    pub(crate) transcript: Option<Transcript>,
    pub(crate) answers: Answers,
    /// Absent if `setup` has nothing to edit.
    pub(crate) settings: Option<&'static Settings>,
}

/// What an event says has happened.
#[derive(Clone, Copy)]
pub(crate) enum Moment {
    ConversationOpened,
    ConversationClosed,
    ToolStarted,
    ToolEnded,
    /// The agent waits for its user. Its sub-agents may work on.
    AgentStopped,
    SubagentStopped,
}

/// What a tool does, and the names of the arguments that say to what.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    /// Its `command` is a line or a list of words. This argument names the folder in which it runs.
    Shell {
        folder: Option<&'static str>,
    },
    /// A shell whose language is not read.
    OtherShell,
    Read(&'static [&'static str]),
    /// It reads the names of files, and not what they hold.
    List(&'static [&'static str]),
    Write(&'static [&'static str]),
    Delete(&'static [&'static str]),
    Patch(&'static str),
    Fetch(&'static [&'static str]),
    WebSearch,
    Plan,
    Delegate,
    Mcp,
    Other,
}

/// How a client names an MCP server's tool.
pub(crate) struct McpNaming {
    /// If it is empty, any unknown name that has the separator is a server's.
    pub prefix: &'static str,
    /// What stands between the server's name and the tool's. None if the server's is left out.
    pub separator: Option<&'static str>,
    /// The server's name, where an event gives it apart from the tool's.
    pub server: for<'a> fn(&Input<'a>) -> Json<'a>,
}

/// What a hook prints, given a message. None of them allows a call, which would skip the client's own checks.
pub(crate) struct Answers {
    pub deny: fn(&str) -> Value,
    /// None in each permission mode in which the client's own prompt might not stop the call.
    pub ask: fn(Option<PermissionMode>, &str) -> Option<Value>,
    /// It shows the message to the user, and decides nothing.
    pub tell: fn(&str) -> Value,
    /// Its calls that reach no hook before they run, if it has any.
    pub never_asked_about: Option<&'static str>,
}

impl Tool {
    pub(crate) fn is_shell(self) -> bool {
        matches!(self, Tool::Shell { .. } | Tool::OtherShell)
    }
}

impl Client {
    pub fn all() -> impl Iterator<Item = &'static Client> {
        ALL.iter().copied()
    }

    /// Those that `setup` can configure.
    pub fn configurable() -> impl Iterator<Item = &'static Client> {
        Client::all().filter(|client| client.settings.is_some())
    }

    pub fn has_managed_settings(&self) -> bool {
        self.settings.is_some_and(|settings| settings.managed.is_some())
    }

    /// What the user must do after `setup`, if restarting the client is not enough.
    pub fn after_setup(&self) -> Option<&'static str> {
        self.settings?.after_setup
    }

    /// The client that sent an input to this one's hook.
    pub(crate) fn sender(&'static self, input: &Input, environment: &Environment) -> &'static Client {
        let claims = |other: &&Client| {
            other.runs_hooks_of.contains(&self.name) && (other.claims_input)(input, environment)
        };
        Client::all().find(claims).unwrap_or(self)
    }

    pub fn names() -> Vec<&'static str> {
        Client::all().map(|client| client.name).collect()
    }

    /// A sentence for wherever a rule or a block is shown.
    pub fn not_stopped() -> String {
        let own = Vec::from_iter(Client::all().filter_map(|client| client.answers.never_asked_about));
        format!(
            "No rule or block stops an agent that has no hooks, what a script does once it runs, or {}.",
            own.join(", or ")
        )
    }

    pub fn named(name: &str) -> Option<&'static Client> {
        Client::all().find(|client| client.name == name)
    }

    pub fn runs_commands(&'static self, tool: &str) -> bool {
        self.tool(tool).is_shell()
    }

    /// The name of the tool that runs its command lines.
    pub fn shell_tool(&self) -> &'static str {
        self.tools
            .iter()
            .filter(|(tool, _)| tool.is_shell())
            .find_map(|(_, names)| names.first().copied())
            .unwrap_or_default()
    }

    pub(crate) fn event_names(&self) -> impl Iterator<Item = &'static str> {
        self.events.iter().map(|(name, _)| *name)
    }

    /// A client that runs another's hooks may spell an event as that one does.
    pub(crate) fn moment(&self, event: &str) -> Option<Moment> {
        self.events.iter().find(|(name, _)| name.eq_ignore_ascii_case(event)).map(|(_, moment)| *moment)
    }

    /// Where one client runs another's hooks, an event may name a tool as either does.
    pub(crate) fn tool(&'static self, name: &str) -> Tool {
        let find = |client: &Client| {
            let own = client.tools.iter().find(|(_, names)| names.contains(&name)).map(|(tool, _)| *tool);
            let is_mcp = match client.mcp.prefix {
                "" => {
                    client == self && client.mcp.separator.is_some_and(|separator| name.contains(separator))
                }
                prefix => name.starts_with(prefix),
            };
            own.or(is_mcp.then_some(Tool::Mcp))
        };
        let others = Client::all().filter(|other| {
            self.runs_hooks_of.contains(&other.name) || other.runs_hooks_of.contains(&self.name)
        });
        std::iter::once(self).chain(others).find_map(find).unwrap_or(Tool::Other)
    }
}

impl PartialEq for Client {
    fn eq(&self, other: &Client) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
