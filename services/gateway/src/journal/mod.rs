//! The write-blind, chained journal. The gateway holds no key that opens what it writes here.

mod database;
mod held;
mod inspect;
mod mark;
mod outbox;
mod receipts;
mod recorder;
mod repair;
mod reports;
mod vaults;
mod writer;

#[cfg(test)]
mod tests;

use std::{io, path::PathBuf, sync::Arc};

use countersign_clock::Clock;
use countersign_ipc::home::{Enrollment, Home, HomeError};
use countersign_platform::Error;
use countersign_proof::seal::SEALER_LIFETIME;
use countersign_record::{
    Time, Violation,
    schema::{ActionStarted, Change, Lifecycle, event::Kind},
};
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use database::create;
pub use inspect::{backlog, verify};
pub(crate) use inspect::{check_opens, used_bytes};
pub(crate) use outbox::{Cursor, Resumption};
pub(crate) use receipts::ReceiptError;
pub(crate) use recorder::Recorder;
pub(crate) use reports::ReportNote;
pub(crate) use writer::{MAX_BYTES, Writer};

const WAY_OUT: &str = "move the state folder aside, keep it for the security team, and enrol again";

/// Clones write to the same journal.
#[derive(Clone)]
pub struct Journal {
    writer: Arc<Mutex<Writer>>,
    clock: Clock,
    appended: watch::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("another countersign process is writing this journal")]
    Busy,
    #[error(
        "the journal or its disk is full, so no new action may run; free space on the disk of the state \
         folder, and see `countersign status`. Nothing that was recorded is lost"
    )]
    Full,
    #[error("the event is outside the schema: {0}")]
    Schema(#[from] Violation),
    #[error("the journal {} is missing; restore it, or move the folder aside and enrol again", .0.display())]
    Missing(PathBuf),
    #[error("the journal is from another release of countersign")]
    OtherVersion,
    #[error("the journal's signed head is damaged; {WAY_OUT}")]
    HeadDamaged,
    #[error("the journal is damaged from record {0} on, beyond repair; {WAY_OUT}")]
    Damaged(u64),
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error(
        "the journal cannot be used: {0}; check its disk and its permissions, and if the file is damaged, {WAY_OUT}"
    )]
    Database(rusqlite::Error),
    #[error("the journal cannot be used: {0}")]
    Io(io::Error),
}

impl From<rusqlite::Error> for JournalError {
    fn from(error: rusqlite::Error) -> JournalError {
        match error.sqlite_error() {
            Some(cause) if cause.code == rusqlite::ErrorCode::DiskFull => JournalError::Full,
            Some(cause) if cause.extended_code == rusqlite::ffi::SQLITE_IOERR_SHMSIZE => JournalError::Full,
            _ => JournalError::Database(error),
        }
    }
}

impl From<io::Error> for JournalError {
    fn from(error: io::Error) -> JournalError {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => JournalError::Full,
            _ => JournalError::Io(error),
        }
    }
}

impl Journal {
    pub fn open(home: &Home, enrollment: &Enrollment, clock: Clock) -> Result<Journal, JournalError> {
        let mut writer = Writer::open(home, enrollment.clone(), clock.clone())?;
        if let Some(synced) = mark::read(home).filter(|mark| mark.sequence > writer.last_sequence()) {
            writer.skip_lost(synced)?;
            // Nothing would wipe this sealer in time.
            writer.seal_to(enrollment.sealing_key);
        }
        Ok(Journal { writer: Arc::new(Mutex::new(writer)), clock, appended: watch::Sender::new(()) })
    }

    /// By the clock that dates its records.
    pub(crate) fn now(&self) -> countersign_record::Time {
        self.clock.now()
    }

    /// Returns the record's sequence number once it is synced to disk.
    pub async fn append(&self, kind: Kind) -> Result<u64, JournalError> {
        self.write(|writer| writer.append(kind)).await
    }

    /// For what the gateway hears of only later.
    pub(crate) async fn append_at(&self, kind: Kind, occurred: Time) -> Result<u64, JournalError> {
        self.write(move |writer| writer.write_held().and_then(|()| writer.store(kind, occurred))).await
    }

    /// Like [`Journal::append`], but refuses unless there is room to record the result too.
    pub async fn start_action(&self, mut started: ActionStarted) -> Result<u64, JournalError> {
        self.write(|writer| {
            writer.make_room_for_an_action()?;
            started.checkpoint = writer.checkpoint().map(|checkpoint| (**checkpoint).into());
            writer.append(Kind::ActionStarted(started))
        })
        .await
    }

    /// Changes with each record.
    pub(crate) fn appended(&self) -> watch::Receiver<()> {
        self.appended.subscribe()
    }

    /// Runs to its end even if the caller is dropped, so that no write stops halfway.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> T {
        let writer = self.writer.clone();
        tokio::task::spawn_blocking(move || work(&mut writer.lock()))
            .await
            .expect("journal work does not panic")
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, JournalError> {
        let (journal, clock, appended) =
            (Arc::downgrade(&self.writer), self.clock.clone(), self.appended.clone());
        self.with(move |writer| {
            if writer.renew_sealer()? {
                // An idle gateway must not keep the secret either.
                let deadline = clock.deadline(SEALER_LIFETIME);
                tokio::spawn(async move {
                    clock.sleep_until(deadline).await;
                    if let Some(writer) = journal.upgrade() {
                        writer.lock().wipe_lapsed_sealer();
                    }
                });
            }
            let before = writer.last_sequence();
            let outcome = work(writer);
            appended.send_if_modified(|()| writer.last_sequence() > before);
            outcome
        })
        .await
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Error {
        Error::refused(error)
    }
}

pub(crate) fn lifecycle(change: Change) -> Lifecycle {
    Lifecycle { change: change.into(), ..Lifecycle::default() }
}
