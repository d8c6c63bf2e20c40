//! The operational view of sessions.

use countersign_api::{ActorView, Client, SessionView};
use countersign_record::{Id, Time, Word, schema::Transport, sentence};
use sqlx::{Row, postgres::PgRow};

use super::{
    ActorFilter, CodeFilter, Page, Position, Scope,
    conditions::{Search, Subject, Table},
};
use crate::{
    Result, Transaction,
    values::{Columns, FromRow},
};

const ROWS: &Table = &Table {
    rows: "SELECT *, id AS session, sequence AS first_sequence, occurred_ms AS slot FROM sessions",
    slot_ms: 1,
    has_action_kinds: false,
};

/// Those that were open at some time in the filter's period. Newest first, each with its chain.
pub async fn sessions(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    filter: &ActorFilter,
    code: &CodeFilter,
    page: Page,
) -> Result<Vec<(Position, (Id, SessionView))>> {
    let search = Search::new(transaction, scope, ROWS, &ActorFilter { since: None, ..filter.clone() })
        .and(Subject::Usual, "(r.ended_ms >= ?) IS NOT FALSE", filter.since.map(Time::ms))
        .of_code(scope.keys, code);
    search.fetch(transaction, page, |row| Ok((row.read("chain_id")?, view(row)?))).await
}

fn view(row: &PgRow) -> sqlx::Result<SessionView> {
    let actor = ActorView::from_row(row)?;
    let version = row.try_get("client_version")?;
    Ok(SessionView {
        id: actor.process_session,
        started_at: Time::from_ms(row.try_get("occurred_ms")?),
        ended_at: row.try_get::<Option<_>, _>("ended_ms")?.map(Time::from_ms),
        received_at: Time::from_ms(row.try_get("received_ms")?),
        sentence: sentence::session(&actor.in_a_sentence(), false),
        actor,
        transport: Transport::try_from(i32::from(row.try_get::<i16, _>("transport")?))
            .unwrap_or_default()
            .word()
            .into(),
        client: row.try_get::<Option<_>, _>("client_name")?.map(|name| Client { name, version }),
    })
}
