//! Searches attempts, and reads their rows as the operational view.

use std::cmp::Reverse;

use countersign_api::{ActionId, ActionView, ActorView, AgentContext};
use countersign_proof::{DigestKey, conversation_key};
use countersign_record::{
    Id, StepFilter, Time,
    schema::{Action, Assurance, Authority, Category, Outcome, PermissionMode},
    sentence,
};
use prost::Message;
use sqlx::{Row, postgres::PgRow};

use super::{
    ActorFilter, ForensicFilter, Page, Position, Scope,
    conditions::{Search, Subject, Table},
    projection::SLOT_MS,
};
use crate::{
    Result, RowKeys, Transaction,
    values::{Columns, FromRow},
};

pub(super) const ROWS: &Table = &Table { rows: "TABLE attempts", slot_ms: SLOT_MS, has_action_kinds: true };

/// Each attempt once for each of its other targets. A finish comes soon after its start, so the lookup reads few rows.
const ROWS_BY_OTHER_TARGET: &Table = &Table {
    rows: "SELECT o.tenant, o.slot, o.key, a.* FROM other_targets o, LATERAL (
               SELECT chain, first_sequence, sequence, occurred_ms, actor, shape, session, conversation, delayed, rules_version, call, attempt,
                      mode, decision, effect, category, uncertain, approver_key, request_id, ssh_host_key, result
               FROM attempts WHERE tenant = $1 AND chain = o.chain AND sequence >= o.sequence AND first_sequence = o.sequence
               ORDER BY sequence LIMIT 1) a",
    ..*ROWS
};

#[derive(Clone, Default, PartialEq)]
pub struct ActionFilter {
    pub actor: ActorFilter,
    pub steps: StepFilter,
    /// Its id in the record, or the client's own.
    pub conversation: Option<String>,
    pub client: Option<String>,
    pub permission_mode: Option<PermissionMode>,
    /// This and the next three are in lower case.
    pub rule: Option<String>,
    /// One that the host has now.
    pub host_label: Option<String>,
    pub credential: Option<String>,
    pub name: Option<String>,
    pub assurance: Option<Assurance>,
    /// `Unspecified` selects what is still running.
    pub category: Option<Category>,
    pub uncertain: Option<bool>,
    pub call: Option<Id>,
    pub request_id: Option<String>,
    pub alert: Option<Id>,
}

impl ActionFilter {
    /// A client's own id may look like one of ours, so both readings count.
    pub fn conversation_ids(&self, key: &DigestKey) -> Option<Vec<Id>> {
        let text = self.conversation.as_deref()?;
        Some(text.parse().into_iter().chain([key.conversation(conversation_key(text))]).collect())
    }
}

/// Newest first.
pub async fn actions(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    filter: &ActionFilter,
    forensic: &ForensicFilter,
    page: Page,
) -> Result<Vec<(Position, ActionView)>> {
    let search = |rows, by_target| {
        let search = Search::new(transaction, scope, rows, &filter.actor).of_actions(scope.keys, filter);
        search.of_forensics(scope.keys, forensic, by_target)
    };
    let by_other_target = forensic.target.is_some().then(|| search(ROWS_BY_OTHER_TARGET, "r.key = ?"));
    let mut found = search(ROWS, "r.target_key = ?").fetch(transaction, page, view).await?;
    if let Some(search) = by_other_target {
        found.extend(search.fetch(transaction, page, view).await?);
        found.sort_by_key(|(position, _)| Reverse(*position));
        found.dedup_by_key(|(position, _)| *position);
        found.truncate(page.most as usize);
    }
    Ok(found)
}

impl Search {
    fn of_steps(self, filter: &StepFilter) -> Self {
        let effect = filter.effect.map(|effect| effect as i64);
        if !filter.asks_of_steps() {
            return self.and(Subject::ActionKind, "s.effect = ?", effect);
        }
        let signals = Some(i64::from(filter.signals.bits())).filter(|bits| *bits != 0);
        self.and_pattern(["t.operation = ?", "t.operation LIKE ?"], filter.operation.as_ref())
            .and_pattern(["t.destination = ?", "t.destination LIKE ?"], filter.destination.as_ref())
            .and_pattern(["t.resource = ?", "t.resource LIKE ?"], filter.resource.as_ref())
            .and(Subject::Step, "t.effect = ?", effect)
            .and(Subject::Step, "t.signals <> 0 AND ~t.signals & ? = 0", signals)
    }

    pub(super) fn of_actions(mut self, keys: RowKeys, filter: &ActionFilter) -> Self {
        self.has_broad_actors = !self.asks_of(Subject::Actor)
            && (filter.client.is_some() || filter.permission_mode.is_some() || filter.host_label.is_some());
        let usual_if = |usual| if usual { Subject::Usual } else { Subject::Class };
        let (is_completed, is_certain) =
            (filter.category == Some(Category::Completed), filter.uncertain == Some(false));
        // The first finds the rows by an index, and the second leaves out their calls' other attempts.
        const OF_ITS_CALLS: &str =
            "r.call = ANY(ARRAY(SELECT call FROM alert_matches WHERE tenant = $1 AND alert = ?))";
        const IS_ITS_MATCH: &str = "EXISTS (SELECT FROM alert_matches m WHERE m.tenant = $1 AND m.alert = ?
            AND m.chain = r.chain AND m.first_sequence = r.first_sequence OFFSET 0)";
        self.of_steps(&filter.steps)
            .and(Subject::Key, OF_ITS_CALLS, filter.alert)
            .and(Subject::Usual, IS_ITS_MATCH, filter.alert)
            .and(Subject::Key, "r.conversation = ANY(?)", filter.conversation_ids(keys.digest))
            .and(Subject::Actor, "a.client = ?", filter.client.as_deref())
            .and(Subject::Actor, "a.permission_mode = ?", filter.permission_mode.map(|mode| mode as i64))
            .and(
                Subject::Actor,
                "a.host IN (SELECT id FROM hosts WHERE tenant = $1 AND ? = ANY(labels))",
                filter.host_label.as_deref(),
            )
            .and(
                Subject::ActionKind,
                "s.rules <> '' AND ? = ANY(string_to_array(s.rules, ' '))",
                filter.rule.as_deref(),
            )
            .and(
                Subject::ActionKind,
                "s.credential IS NOT NULL AND lower(s.credential) = lower(?)",
                filter.credential.as_deref(),
            )
            .and(Subject::ActionKind, "s.lower_name = ?", filter.name.as_deref())
            .and(Subject::ActionKind, "s.assurance = ?", filter.assurance.map(|it| it as i64))
            .and(usual_if(is_completed), "r.category = ?", filter.category.map(|it| it as i64))
            .and(usual_if(is_certain), "r.uncertain = ?", filter.uncertain)
            .and(Subject::Key, "r.call = ?", filter.call)
            .and(Subject::Key, "r.request_id = ?", filter.request_id.as_deref())
    }
}

/// Also gives the sequence number of the record that the row derives from.
pub async fn find_action(
    transaction: &mut Transaction,
    scope: Scope<'_>,
    id: ActionId,
) -> Result<Option<(u64, ActionView)>> {
    // A finish comes soon after its start, so this reads few rows.
    let own = transaction.optional::<(i64, i64)>("SELECT chain, sequence FROM attempts WHERE tenant = $1 AND chain = (SELECT number FROM chains WHERE tenant = $1 AND id = $2)
           AND sequence >= $3 AND first_sequence = $3 ORDER BY sequence LIMIT 1", &[&id.chain, &id.sequence]).await?;
    let Some((chain, sequence)) = own else { return Ok(None) };
    let search = Search::new(transaction, scope, ROWS, &ActorFilter::default())
        .and(Subject::Key, "r.chain = ?", Some(chain))
        .and(Subject::Key, "r.sequence = ?", Some(sequence));
    Ok(search
        .fetch(transaction, Page::FIRST, view)
        .await?
        .pop()
        .map(|(_, view)| (sequence.unsigned_abs(), view)))
}

fn view(row: &PgRow) -> sqlx::Result<ActionView> {
    let small = |name| row.try_get::<i16, _>(name).map(i32::from);
    let permission_mode = row.try_get::<Option<i16>, _>("permission_mode")?.map(i32::from);
    let authority = Authority {
        mode: small("mode")?,
        decision: small("decision")?,
        permission_mode,
        rules_version: row.read("rules_version")?,
        rules: row.try_get::<&str, _>("rules")?.split_whitespace().map(Into::into).collect(),
        ..Authority::default()
    };
    let action = Action {
        attempt: small("attempt")?.unsigned_abs(),
        max_attempts: small("max_attempts")?.unsigned_abs(),
        name: row.try_get("name")?,
        summary: row.try_get("summary")?,
        effect: small("effect")?,
        assurance: small("assurance")?,
        channel: small("channel")?,
        destination: row.try_get("destination")?,
        port: row.try_get::<Option<i32>, _>("port")?.map(i32::unsigned_abs),
        operation: row.try_get("operation")?,
        ssh_host_key: row.try_get("ssh_host_key")?,
        remote_account: row.try_get("remote_account")?,
        credential: row.try_get("credential")?,
        accepted_fields: row
            .try_get::<&str, _>("accepted_fields")?
            .split_whitespace()
            .map(Into::into)
            .collect(),
        call_id: Id(row.try_get("call")?).to_vec(),
        delayed: row.try_get("delayed")?,
        ..Action::decode(row.try_get::<&[u8], _>("steps")?).unwrap_or_default()
    };
    let stored: Option<&[u8]> = row.try_get("result")?;
    let outcome = Outcome {
        category: small("category")?,
        uncertain: row.try_get("uncertain")?,
        destination_request_id: row.try_get("request_id")?,
        ..stored.and_then(|bytes| Outcome::decode(bytes).ok()).unwrap_or_default()
    };
    let id = ActionId { chain: Id(row.try_get("chain_id")?), sequence: row.try_get("first_sequence")? };
    let times = [row.try_get("occurred_ms")?, row.try_get("received_ms")?].map(Time::from_ms);
    let context = AgentContext::new(row.read("client")?, row.read("conversation")?, row.read("subagent")?);
    let actor = ActorView { context, ..ActorView::from_row(row)? };
    let has_lost_finish =
        stored.is_none() && !matches!(outcome.category(), Category::Unspecified | Category::Interrupted);
    let told = has_lost_finish.then(|| sentence::start_alone(&actor.in_a_sentence(), &action));
    let mut view = ActionView::new(id, times, actor, &authority, action, outcome);
    if let Some(told) = told {
        (view.sentence, view.result.duration_ms) = (told, None);
    }
    Ok(view)
}
