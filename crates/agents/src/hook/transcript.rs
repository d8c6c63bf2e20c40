//! Finds in a client's transcript how calls ended. Nothing else of it is kept.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use countersign_ipc::hook::{CallResult, Ending};
use countersign_platform::files;
use countersign_record::Id;

use super::{
    input::{CallName, Input, as_text},
    json::Json,
};

/// Only what was written since a call began is read, and of that only the end.
const MAX_BYTES: u64 = 1 << 20;

/// A file with one JSON value on each line.
pub(crate) struct Transcript {
    /// The transcript of the agent or sub-agent that an event is about.
    pub path: fn(&Input) -> Option<String>,
    /// A line that has none of these is not parsed.
    pub marks: &'static [&'static str],
    pub read_line: fn(Json, Tell),
}

/// Takes what a line says of each call in it.
pub(crate) type Tell<'a> = &'a mut dyn FnMut(CallName, Told);

/// What one line says of a call.
#[derive(Clone, Copy)]
pub(crate) enum Told {
    /// The tool has finished. An event may yet say so.
    Exited(CallResult),
    /// The model has been told that the command goes on.
    Running,
    /// The model has been told the result, so no event will follow.
    Ended(CallResult),
}

/// What all the lines say of a call.
#[derive(Clone, Copy, Default)]
pub(super) struct Finding {
    pub result: Option<CallResult>,
    pub is_running: bool,
    /// No event will follow.
    pub is_over: bool,
}

impl Transcript {
    /// Where the lines about a call that begins now will start.
    pub(super) fn length(&self, input: &Input) -> u64 {
        (self.path)(input).and_then(|path| fs::metadata(path).ok()).map_or(0, |found| found.len())
    }

    /// One finding for each call, which is a key and the transcript's length at its start. None if there is no
    /// transcript to read.
    pub(super) fn find(&self, input: &Input, calls: &[(Id, u64)]) -> Option<Vec<Finding>> {
        let earliest = calls.iter().map(|(_, start)| *start).min()?;
        let (mut offset, bytes) = read_end(Path::new(&(self.path)(input)?), earliest)?;
        let mut findings = vec![Finding::default(); calls.len()];
        // A line that is cut at either end is not JSON, and so tells nothing.
        for line in as_text(&bytes).split_inclusive('\n') {
            if self.marks.iter().any(|mark| line.contains(mark)) {
                (self.read_line)(Json::new(line), &mut |name, told| {
                    let key = input.key_of(name);
                    if let Some(place) = calls.iter().rposition(|call| call.0 == key && call.1 <= offset) {
                        findings[place].add(told);
                    }
                });
            }
            offset += line.len() as u64;
        }
        Some(findings)
    }
}

impl Finding {
    fn add(&mut self, told: Told) {
        match told {
            Told::Exited(result) => self.result = Some(result),
            Told::Running => self.is_running = true,
            Told::Ended(result) => {
                self.is_over = true;
                // The tool's own account is the more exact, but for one that a denial kept from starting.
                if self.result.is_none_or(|own| own.exit_code.is_none() && result.ending == Ending::Denied) {
                    self.result = Some(result);
                }
            }
        }
    }
}

/// The bytes, and the offset of the first.
fn read_end(path: &Path, earliest: u64) -> Option<(u64, Vec<u8>)> {
    let mut file = files::open_regular(path, File::options().read(true)).ok()?;
    let length = file.metadata().ok()?.len();
    let start = earliest.clamp(length.saturating_sub(MAX_BYTES), length);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::with_capacity((length - start) as usize);
    file.take(length - start).read_to_end(&mut bytes).ok()?;
    Some((start, bytes))
}
