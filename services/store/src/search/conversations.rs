//! Conversations. They have no rows of their own: each is found by its first attempt, and counted from the others.

use std::collections::HashMap;

use countersign_api::{ActorView, AgentContext, Conversation};
use countersign_record::{
    Id, Time,
    schema::{Category, Effect},
    text::counted,
};

use super::{
    ActionFilter, ActorFilter, Page, Position, Scope,
    actions::ROWS,
    conditions::{Search, Subject},
};
use crate::{
    Result, Transaction,
    values::{Columns, FromRow},
};

/// The parameter is the period's start.
const IS_FIRST_OF_PERIOD: &str = "r.conversation IS NOT NULL AND NOT EXISTS (
    SELECT FROM (SELECT ? AS ms) since, attempts e WHERE e.tenant = $1 AND e.conversation = r.conversation
        AND e.slot <= r.slot AND e.occurred_ms >= since.ms AND e.chain = r.chain
        AND (e.occurred_ms, e.first_sequence) < (r.occurred_ms, r.first_sequence) OFFSET 0)";

/// Those with an action in the filter's period, newest first by the first such action. The counts are of all time.
pub async fn conversations(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    filter: &ActionFilter,
    page: Page,
) -> Result<Vec<(Position, Conversation)>> {
    let search = Search::new(transaction, scope, ROWS, &filter.actor).of_actions(scope.keys, filter);
    let since_ms = search.since_ms;
    let first = |row: &_| {
        let context = AgentContext {
            subagent: None,
            client: Columns::read(row, "client")?,
            conversation: Columns::read(row, "conversation")?,
        };
        Ok(ActorView { context, ..ActorView::from_row(row)? })
    };
    let found = search
        .and(Subject::Usual, IS_FIRST_OF_PERIOD, Some(since_ms))
        .fetch(transaction, page, first)
        .await?;

    let ids = Vec::from_iter(found.iter().filter_map(|(_, actor)| actor.context.conversation));
    let search = Search::new(transaction, scope, ROWS, &ActorFilter::default()).and(
        Subject::Key,
        "r.conversation = ANY(?)",
        Some(ids),
    );
    let mut sql = search.statement(&format!(
        "SELECT r.conversation, r.chain, min(r.occurred_ms) AS first, max(r.occurred_ms) AS last, count(*) AS actions,
            count(*) FILTER (WHERE r.effect = {}) AS destructive, count(*) FILTER (WHERE r.category = {}) AS denied",
        Effect::Destructive as i32,
        Category::AuthorizationDenied as i32,
    ));
    search.push_all(&mut sql);
    let rows = sql.push(" GROUP BY 1, 2").build().persistent(false).fetch_all(&mut **transaction).await?;
    let totals =
        rows.iter().map(|row| Ok(((row.read::<Id>("conversation")?, row.read::<i64>("chain")?), row)));
    let totals = totals.collect::<sqlx::Result<HashMap<_, _>>>()?;

    let mut conversations = Vec::new();
    for (position @ [_, chain, ..], actor) in found {
        let id = actor.context.conversation.unwrap_or_default();
        // Its records may have been deleted between the two statements.
        let Some(row) = totals.get(&(id, chain)) else { continue };
        let actions = row.read("actions")?;
        let conversation = Conversation {
            id,
            started_at: row.read::<Time>("first")?,
            last_action_at: row.read("last")?,
            sentence: format!("{} made {}.", actor.in_a_sentence(), counted(actions, "tool call")),
            actor,
            actions,
            destructive: row.read("destructive")?,
            denied: row.read("denied")?,
        };
        conversations.push((position, conversation));
    }
    Ok(conversations)
}
