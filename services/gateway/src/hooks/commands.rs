//! The reported calls that are running a command now, so that a request through the broker can name its own.

use countersign_record::schema::Actor;

/// Each call's id, with who made it.
#[derive(Default)]
pub(crate) struct RunningCommands(pub(super) Vec<(Vec<u8>, Actor)>);

impl RunningCommands {
    /// The actor with its client and conversation, and the call, as far as the running commands agree on them.
    pub(crate) fn attribute(&self, actor: Actor) -> (Actor, Option<Vec<u8>>) {
        // Some clients run their hooks from a child of the process that the user started.
        let mut own = self.0.iter().filter(|(_, it)| it.pid == actor.pid || it.parent_pid == Some(actor.pid));
        let Some((call, first)) = own.next() else { return (actor, None) };
        let others = Vec::from_iter(own.map(|(_, other)| other));
        let conversation = first
            .conversation
            .clone()
            .filter(|_| others.iter().all(|it| it.conversation == first.conversation));
        let subagent = first.subagent && others.iter().all(|other| other.subagent);
        (
            Actor { client: first.client.clone(), conversation, subagent, ..actor },
            others.is_empty().then(|| call.clone()),
        )
    }
}
