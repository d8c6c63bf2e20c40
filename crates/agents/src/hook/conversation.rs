//! What hooks remember of a conversation. Digests are salted with the client's id for it, which is not stored.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    path::Path,
};

use countersign_ipc::{home::Home, hook::Ending};
use countersign_platform::files;
use countersign_proof::conversation_key;
use countersign_record::{Id, Time};

use super::{
    input::digest,
    notes::{self, Kind, Note, NotesFile},
};

/// Past this many, the oldest is forgotten.
const MAX_OPEN: usize = 64;
const MAIN_AGENT: u64 = 0;

/// The default is a conversation that begins now and is not remembered.
#[derive(Default)]
pub(super) struct Conversation {
    salt: String,
    file: NotesFile,
    past: RefCell<Past>,
    /// Every remote that is asked about is taken to be known.
    is_beginning: Cell<bool>,
}

#[derive(Clone, Default)]
pub(super) struct OpenCall {
    pub key: Id,
    pub transcript_length: u64,
    /// The tool has returned, and its command goes on.
    pub is_running: bool,
    pub has_outlived_turn: bool,
    agent: u64,
    attempts: Vec<u64>,
    reads_credentials: bool,
}

/// What the notes add up to.
#[derive(Default)]
struct Past {
    began: Option<Time>,
    workspace: Option<Id>,
    known_remotes: HashSet<Id>,
    open: Vec<OpenCall>,
    ended_late: HashSet<Id>,
    denied_attempts: HashSet<u64>,
    /// By a call that is no longer open, and was not denied.
    has_read_credentials: bool,
}

impl Conversation {
    pub fn load(home: &Home, clients_id: &str) -> Conversation {
        let mut past = Past::default();
        let file = NotesFile::open(home, conversation_key(clients_id), |note| past.add(note));
        Conversation { salt: clients_id.into(), file, past: past.into(), is_beginning: false.into() }
    }

    /// Notes that an open call did not run. If it `is_denied`, what repeats it is marked.
    pub fn note_stopped(home: &Home, conversation: Id, call: Id, is_denied: bool) {
        let file = NotesFile::open(home, conversation, drop);
        file.add(Note { kind: if is_denied { Kind::Denied } else { Kind::Ended }, subject: call, number: 0 });
        file.save();
    }

    pub fn save(self) {
        self.file.save();
    }

    /// Does nothing unless this is the first event. The remotes that `note_remotes` asks about become known.
    pub fn begin(&self, home: &Home, now: Time, note_remotes: impl FnOnce()) {
        if self.past.borrow().began.is_none() {
            self.note(Kind::Began, Id::default(), now.ms().cast_unsigned());
            self.is_beginning.set(true);
            note_remotes();
            self.is_beginning.set(false);
            notes::prune(home, now);
        }
    }

    pub fn note_workspace(&self, folder: &Path) {
        if !self.is_workspace(folder) {
            self.note(Kind::Workspace, self.digest_of_folder(folder), 0);
        }
    }

    pub fn is_workspace(&self, folder: &Path) -> bool {
        self.past.borrow().workspace == Some(self.digest_of_folder(folder))
    }

    /// A remote that is once found to be known stays so, whatever else changes in its file.
    pub fn is_known(&self, file: &str, url: &str) -> bool {
        let Some(began) = self.past.borrow().began else { return true };
        let remote = digest(&["remote", &self.salt, file, url]);
        if self.past.borrow().known_remotes.contains(&remote) {
            return true;
        }
        let is_known = self.is_beginning.get()
            || files::changed_at(Path::new(file)).is_ok_and(|changed| changed <= began);
        if is_known && self.file.has_room_for_calls() {
            self.note(Kind::KnownRemote, remote, 0);
        }
        is_known
    }

    /// Whether any call but this one has read credentials, or is doing so.
    pub fn has_read_credentials(&self, except: Id) -> bool {
        let past = self.past.borrow();
        past.has_read_credentials || past.open.iter().any(|call| call.reads_credentials && call.key != except)
    }

    /// A number that stands for something that a call attempts.
    pub fn attempt(&self, parts: &[&str]) -> u64 {
        digest(&[&["attempt", &self.salt], parts].concat()).0.as_u64_pair().0
    }

    pub fn was_denied(&self, attempt: u64) -> bool {
        self.past.borrow().denied_attempts.contains(&attempt)
    }

    pub fn open_call(&self, key: Id) -> Option<OpenCall> {
        self.past.borrow().open.iter().rfind(|call| call.key == key).cloned()
    }

    pub fn open_calls(&self, subagent: Option<&str>) -> Vec<OpenCall> {
        let agent = self.agent(subagent);
        self.past.borrow().open.iter().filter(|call| call.agent == agent).cloned().collect()
    }

    /// Whether the transcript has given this call's result.
    pub fn has_ended_late(&self, key: Id) -> bool {
        self.past.borrow().ended_late.contains(&key)
    }

    pub fn note_start(&self, key: Id, subagent: Option<&str>, transcript_length: u64, attempts: &[u64]) {
        if self.file.has_room_for_calls() {
            self.note(Kind::Started, key, self.agent(subagent));
            if transcript_length > 0 {
                self.note(Kind::TranscriptLength, key, transcript_length);
            }
            attempts.iter().for_each(|attempt| self.note(Kind::Attempt, key, *attempt));
        }
    }

    pub fn note_credential_read(&self, key: Id) {
        if !self.past.borrow().has_read_credentials {
            self.note(Kind::CredentialRead, key, 0);
        }
    }

    pub fn note_running(&self, key: Id) {
        self.note(Kind::Running, key, 0);
    }

    pub fn note_end(&self, key: Id, ending: Ending) {
        if self.open_call(key).is_some() {
            self.note(if ending == Ending::Denied { Kind::Denied } else { Kind::Ended }, key, 0);
        }
    }

    pub fn note_late_end(&self, key: Id, ending: Ending) {
        match ending {
            // An event that comes after all knows better than these.
            Ending::Denied | Ending::Untold => self.note_end(key, ending),
            _ => self.note(Kind::Ended, key, 1),
        }
    }

    pub fn note_stop(&self) {
        if self.open_calls(None).iter().any(|call| !call.has_outlived_turn) {
            self.note(Kind::Stopped, Id::default(), 0);
        }
    }

    fn note(&self, kind: Kind, subject: Id, number: u64) {
        let note = Note { kind, subject, number };
        self.file.add(note);
        self.past.borrow_mut().add(note);
    }

    fn agent(&self, subagent: Option<&str>) -> u64 {
        subagent.map_or(MAIN_AGENT, |id| digest(&["agent", &self.salt, id]).0.as_u64_pair().0)
    }

    fn digest_of_folder(&self, folder: &Path) -> Id {
        digest(&["folder", &self.salt, folder.to_string_lossy().trim_end_matches('/')])
    }
}

impl Past {
    fn add(&mut self, Note { kind, subject, number }: Note) {
        let place = self.open.iter().rposition(|call| call.key == subject);
        match (kind, place) {
            (Kind::Began, _) => self.began = self.began.or(Some(Time::from_ms(number.cast_signed()))),
            (Kind::Workspace, _) => self.workspace = Some(subject),
            (Kind::KnownRemote, _) => drop(self.known_remotes.insert(subject)),
            (Kind::Started, _) => {
                if self.open.len() == MAX_OPEN {
                    self.has_read_credentials |= self.open.remove(0).reads_credentials;
                }
                self.ended_late.remove(&subject);
                self.open.push(OpenCall { key: subject, agent: number, ..OpenCall::default() });
            }
            (Kind::TranscriptLength, Some(place)) => self.open[place].transcript_length = number,
            (Kind::Attempt, Some(place)) => self.open[place].attempts.push(number),
            (Kind::CredentialRead, Some(place)) => self.open[place].reads_credentials = true,
            (Kind::CredentialRead, None) => self.has_read_credentials = true,
            (Kind::Running, Some(place)) => self.open[place].is_running = true,
            (Kind::Ended, Some(place)) => {
                self.has_read_credentials |= self.open.remove(place).reads_credentials;
                self.ended_late.extend((number == 1).then_some(subject));
            }
            (Kind::Denied, Some(place)) => self.denied_attempts.extend(self.open.remove(place).attempts),
            (Kind::Stopped, _) => {
                let own = self.open.iter_mut().filter(|call| call.agent == MAIN_AGENT);
                own.for_each(|call| call.has_outlived_turn = true);
            }
            (Kind::TranscriptLength | Kind::Attempt | Kind::Running | Kind::Ended | Kind::Denied, None) => {}
        }
    }
}
