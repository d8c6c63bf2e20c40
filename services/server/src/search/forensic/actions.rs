use countersign_api::{
    ActionId, ActionView, ActorView, AgentContext, ForensicAction, ForensicActor, ForensicAttempt,
    ForensicAuthorization, Integrity,
};
use countersign_record::{
    Id,
    schema::{Action, Actor, Authority, Category, Outcome, event::Kind},
    sentence,
};
use countersign_store::{
    self as store,
    search::{ActionFilter, ForensicFilter, Page, Position},
};

use super::records::{DAMAGED, Wanted, open_records, prove};
use crate::{access::Investigator, error::Result, search};

pub(crate) async fn forensic_actions(
    investigator: &Investigator,
    filter: &ActionFilter,
    forensic: &ForensicFilter,
    page: Page,
) -> Result<Vec<(Position, ForensicAction)>> {
    let viewer = investigator.viewer();
    let rows = store::search::actions(
        &mut search::begin(viewer).await?,
        search::scope(viewer),
        filter,
        forensic,
        page,
    )
    .await?;
    let wanted: Vec<_> =
        rows.iter().map(|([.., sequence], row)| record_of(row, sequence.unsigned_abs())).collect();
    let records = open_records(investigator, &wanted).await?;
    Ok(rows.into_iter().zip(records).map(|((position, row), record)| (position, view(row, record))).collect())
}

/// It stops counting at `most`, and opens no record.
pub(crate) async fn count_forensic_actions(
    investigator: &Investigator,
    filter: &ActionFilter,
    forensic: &ForensicFilter,
    most: i64,
) -> Result<i64> {
    let viewer = investigator.viewer();
    let (mut transaction, page) = (search::begin(viewer).await?, Page { below: None, most });
    Ok(store::search::actions(&mut transaction, search::scope(viewer), filter, forensic, page).await?.len()
        as i64)
}

pub(crate) async fn forensic_action(investigator: &Investigator, id: ActionId) -> Result<ForensicAction> {
    let (sequence, row) = search::find_action(investigator.viewer(), id).await?;
    let record = prove(investigator, record_of(&row, sequence)).await?;
    Some(view(row, Some(record))).filter(|it| it.integrity.is_some()).ok_or(DAMAGED)
}

fn record_of(row: &ActionView, sequence: u64) -> Wanted {
    Wanted { host: row.actor.host_id, chain: row.id.chain, sequence }
}

/// A start says nothing of its result, so the row tells whether it was interrupted.
fn facts(kind: Kind, row: &ActionView) -> Option<(Actor, Authority, Action, Outcome)> {
    match kind {
        Kind::ActionFinished(it) => Some((it.actor?, it.authority?, it.action?, it.result?)),
        Kind::ActionStarted(it) => {
            let category = if row.result.uncertain { Category::Interrupted } else { Category::Unspecified };
            let outcome =
                Outcome { category: category.into(), uncertain: row.result.uncertain, ..Outcome::default() };
            Some((it.actor?, it.authority?, it.action?, outcome))
        }
        _ => None,
    }
}

fn view(mut view: ActionView, record: Option<(Kind, Integrity)>) -> ForensicAction {
    let is_start = matches!(record, Some((Kind::ActionStarted(_), _)));
    let (facts, integrity) =
        record.and_then(|(kind, integrity)| Some((facts(kind, &view)?, integrity))).unzip();
    let (actor, authority, action, outcome) = facts.unwrap_or_default();
    if integrity.is_some() {
        let process_session = Id::from_slice(&actor.session_id).unwrap_or_default();
        let who = ActorView {
            context: AgentContext::of(&actor),
            local_account: actor.local_account,
            program: actor.program,
            process_session,
            ..view.actor
        };
        let has_lost_finish =
            is_start && view.result.category != "running" && view.result.category != "interrupted";
        let told = has_lost_finish.then(|| sentence::start_alone(&who.in_a_sentence(), &action));
        let opened = ActionView::new(
            view.id,
            [view.occurred_at, view.received_at],
            who,
            &authority,
            action.clone(),
            outcome,
        );
        view = match told {
            Some(sentence) => ActionView { sentence, result: view.result, ..opened },
            None => opened,
        };
    }
    ForensicAction {
        id: view.id,
        occurred_at: view.occurred_at,
        received_at: view.received_at,
        sentence: view.sentence,
        actor: ForensicActor {
            operational: view.actor,
            pid: integrity.is_some().then_some(actor.pid),
            parent_pid: actor.parent_pid,
            executable_digest: actor.executable_digest.map(hex::encode),
            script_digest: actor.script_digest.map(hex::encode),
            signing_authority: actor.signing_authority,
        },
        authorization: ForensicAuthorization {
            operational: view.authorization,
            authorization_id: authority.id.and_then(|id| Id::from_slice(&id)),
            approver: authority.approver,
        },
        action: ForensicAttempt::new(view.action, integrity.is_some().then_some(&action)),
        result: view.result,
        integrity,
    }
}
