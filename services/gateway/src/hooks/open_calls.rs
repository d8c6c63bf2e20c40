//! Keeps each open call's start in a file until its finish is recorded. A finish must repeat its start's facts, and the
//! gateway that hears of it may be a later one, which cannot read the journal.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use countersign_clock::Clock;
use countersign_ipc::home::Home;
use countersign_platform::files;
use countersign_proof::Keyed;
use countersign_record::{
    Checked, Time,
    schema::{ActionStarted, Event, event::Kind},
};

/// After this, a call that an earlier gateway left open is not expected to finish.
const KEEP: Duration = Duration::from_secs(7 * 86_400);
/// An old call's finish may wait in the spool, and a wrong clock makes every call look old.
const WAIT_AFTER_START: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct OpenCallFiles(PathBuf);

impl OpenCallFiles {
    pub(crate) fn of(home: &Home) -> OpenCallFiles {
        OpenCallFiles(home.path().join("open-calls"))
    }

    pub(crate) async fn delete_old(self, clock: Clock) {
        let now = clock.now();
        clock.sleep(WAIT_AFTER_START).await;
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let written =
                entry.metadata().ok().and_then(|file| file.modified().ok()?.duration_since(UNIX_EPOCH).ok());
            if written.is_none_or(|written| Time::default() + written + KEEP < now) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    /// It is not synced: no call outlasts a power cut, and at worst a finish stands alone.
    pub(super) fn write(&self, report: Keyed, started: &ActionStarted) -> io::Result<()> {
        let event = Event { occurred_at_ms: 0, kind: Some(Kind::ActionStarted(started.clone())) };
        let event = Checked::new(event).map_err(io::Error::other)?;
        files::create_private_folder(&self.0)?;
        files::private()
            .create(true)
            .write(true)
            .truncate(true)
            .open(self.path(report))?
            .write_all(event.bytes())
    }

    pub(super) fn read(&self, report: Keyed) -> Option<ActionStarted> {
        let event = Checked::<Event>::decode(&fs::read(self.path(report)).ok()?).ok()?;
        let Kind::ActionStarted(started) = event.into_inner().kind? else { return None };
        Some(started)
    }

    pub(super) fn delete(&self, report: Keyed) {
        fs::remove_file(self.path(report)).ok();
    }

    fn path(&self, report: Keyed) -> PathBuf {
        self.0.join(hex::encode(report))
    }
}
