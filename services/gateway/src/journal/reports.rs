//! Remembers which of the hooks' reports have been taken, and which calls still lack their finish. Both outlast a
//! crash, since they commit with the record. They hold keyed digests and sequence numbers, and nothing of a call.

use countersign_proof::Keyed;
use countersign_record::{Time, schema::event::Kind};
use rusqlite::{OptionalExtension, Transaction};

use super::{Journal, JournalError, writer::Durability};

/// More than a full spool holds, so that a report is still known when its file is read again.
const MAX_REMEMBERED: i64 = 100_000;

/// Release 0.1.0 made journals without it.
const TABLE: &str = "
CREATE TABLE IF NOT EXISTS reports (
    number    INTEGER PRIMARY KEY,
    id        BLOB NOT NULL UNIQUE,
    open_call BLOB,    -- for a start that has no finish yet
    sequence  INTEGER
) STRICT;
CREATE INDEX IF NOT EXISTS open_calls ON reports (open_call) WHERE open_call IS NOT NULL;
";

/// What is remembered of one report.
#[derive(Clone, Copy)]
pub(crate) struct ReportNote {
    pub id: Keyed,
    /// The key of the call that it starts.
    pub opens: Option<Keyed>,
    /// The id of the report that started the call which it finishes.
    pub closes: Option<Keyed>,
}

impl Journal {
    pub(crate) async fn has_report(&self, id: Keyed) -> Result<bool, JournalError> {
        self.with(move |writer| {
            let sql = "SELECT 1 FROM reports WHERE id = ?";
            Ok(writer.connection.table_exists(None, "reports")?
                && writer.connection.prepare_cached(sql)?.exists([id])?)
        })
        .await
    }

    /// The report and the record that started the latest open call of that key.
    pub(crate) async fn open_call(&self, key: Keyed) -> Result<Option<(Keyed, u64)>, JournalError> {
        self.with(move |writer| {
            if !writer.connection.table_exists(None, "reports")? {
                return Ok(None);
            }
            let sql = "SELECT id, sequence FROM reports WHERE open_call = ? ORDER BY number DESC LIMIT 1";
            let start = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs()));
            Ok(writer.connection.prepare_cached(sql)?.query_row([key], start).optional()?)
        })
        .await
    }

    /// For a report that needs no record.
    pub(crate) async fn note_report(&self, note: ReportNote) -> Result<(), JournalError> {
        self.with(move |writer| {
            writer.transact(Durability::Synced, |transaction| note.insert(transaction, None))
        })
        .await
    }

    /// Returns the record's sequence number once it and the note are synced.
    pub(crate) async fn record_report(
        &self,
        note: ReportNote,
        mut kind: Kind,
        occurred: Time,
    ) -> Result<u64, JournalError> {
        self.write(move |writer| {
            // A report can wait in the spool, so it leaves the reserve to the gateway's own calls.
            writer.make_room_for_an_action()?;
            writer.write_held()?;
            if let Kind::ActionStarted(started) = &mut kind {
                started.checkpoint = writer.checkpoint().map(|checkpoint| (**checkpoint).into());
            }
            writer
                .store_with(kind, occurred, |transaction, sequence| note.insert(transaction, Some(sequence)))
        })
        .await
    }
}

impl ReportNote {
    fn insert(&self, transaction: &Transaction<'_>, sequence: Option<u64>) -> rusqlite::Result<()> {
        if !transaction.table_exists(None, "reports")? {
            transaction.execute_batch(TABLE)?;
        }
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values).map(drop);
        let insert = "INSERT INTO reports (id, open_call, sequence) VALUES (?, ?, ?)";
        run(insert, &[&self.id, &self.opens, &sequence.map(u64::cast_signed)])?;
        run("DELETE FROM reports WHERE number <= ?", &[&(transaction.last_insert_rowid() - MAX_REMEMBERED)])?;
        run("UPDATE reports SET open_call = NULL WHERE id = ?", &[&self.closes])
    }
}
