//! What the searches of actions and of sessions have in common.

use countersign_api::ActorView;
use countersign_record::{Id, Time};

use super::{
    conditions::{Search, Subject},
    projection::key,
};
use crate::{Result, RowKeys, Transaction, values::from_row};

/// Whose rows a search may see.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub keys: RowKeys<'a>,
    /// The one person whose events may be seen, if not everyone's.
    pub only: Option<&'a str>,
}

#[derive(Clone, Default, PartialEq)]
pub struct ActorFilter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// A name or an id.
    pub host: Option<String>,
    pub account: Option<String>,
    pub person: Option<String>,
    pub program: Option<String>,
    pub session: Option<Id>,
}

impl ActorFilter {
    pub fn session(id: Id) -> ActorFilter {
        ActorFilter { session: Some(id), ..ActorFilter::default() }
    }
}

/// A row's place in a list: its time, its chain, its first record and its own. No two rows share
/// one, and a finish takes the place just above its start's. So a page that goes on below a place
/// never skips or repeats a row, whatever is ingested meanwhile.
pub type Position = [i64; 4];

#[derive(Clone, Copy)]
pub struct Page {
    pub below: Option<Position>,
    pub most: i64,
}

impl Page {
    pub const FIRST: Page = Page { below: None, most: 1 };
}

from_row!(ActorView {
    host = "host_name", host_id = "host", local_account = "account", person, process_session = "session",
    program;
    |_row| context: Default::default()
});

/// Chooses by what a process ran.
#[derive(Clone, Default)]
pub struct CodeFilter {
    pub executable_digest: Option<[u8; 32]>,
    pub script_digest: Option<[u8; 32]>,
    pub signing_authority: Option<String>,
}

#[derive(Clone, Default)]
pub struct ForensicFilter {
    pub code: CodeFilter,
    pub approver: Option<String>,
    /// The value itself, which is keyed here as the gateway and the projection keyed it.
    pub target: Option<String>,
}

impl Search {
    pub(super) fn of_code(self, keys: RowKeys, filter: &CodeFilter) -> Self {
        let executable = filter.executable_digest.map(|digest| key(keys, "executable", &digest));
        let script = filter.script_digest.map(|digest| key(keys, "script", &digest));
        let signer = filter.signing_authority.as_ref().map(|name| key(keys, "signer", name.as_bytes()));
        self.and(Subject::Actor, "a.executable_key = ?", executable)
            .and(Subject::Actor, "a.script_key = ?", script)
            .and(Subject::Actor, "a.signer_key = ?", signer)
    }

    /// `by_target` is the condition on the table's key of a target.
    pub(super) fn of_forensics(
        self,
        keys: RowKeys,
        filter: &ForensicFilter,
        by_target: &'static str,
    ) -> Self {
        let approver = filter.approver.as_ref().map(|name| key(keys, "approver", name.as_bytes()));
        let target = filter.target.as_ref().map(|value| key(keys, "target", &keys.digest.target(value)));
        self.of_code(keys, &filter.code).and(Subject::Class, "r.approver_key = ?", approver).and(
            Subject::Key,
            by_target,
            target,
        )
    }
}

/// How many different scripts have been seen to run under an executable, which is then an interpreter.
pub async fn scripts_run_by(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    executable: &[u8; 32],
) -> Result<i64> {
    transaction
        .one(
            "SELECT count(DISTINCT script_key) FROM actors WHERE tenant = $1 AND executable_key = $2",
            &[&key(keys, "executable", executable)],
        )
        .await
}

/// The name of a program whose executable or script has this digest.
pub async fn program_with(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    digest: &[u8],
) -> Result<Option<String>> {
    let sql = "SELECT program FROM actors WHERE tenant = $1 AND script_key = $2
        UNION ALL SELECT program FROM actors WHERE tenant = $1 AND executable_key = $3 LIMIT 1";
    transaction.optional(sql, &[&key(keys, "script", digest), &key(keys, "executable", digest)]).await
}

/// A block takes the name in its own letter case alone.
pub async fn is_credential_used(transaction: &mut Transaction, name: &str) -> Result<bool> {
    transaction.exists("SELECT FROM action_kinds WHERE tenant = $1 AND credential = $2", &[&name]).await
}
