//! What a second person sees, and their decision.

use countersign_api::{ActorView, AskedAction, DecidedCall, WaitingCall};
use countersign_record::{Id, Word, schema::BlockPlaced, sentence};
use countersign_store::{self as store, Transaction, approval_requests::RequestRow};
use countersign_wire::{Order, rpc};

use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    orders::{self, ApprovalRequest},
    service_log::{self, Entry},
    tenant::Tenant,
};

const UNKNOWN: Error = Error::NotFound("waiting call; it may have been cancelled, or have expired");

/// Oldest first, each with its place.
pub(crate) async fn list_waiting_calls(
    caller: &Caller,
    after: Option<(i64, Id)>,
    most: i64,
) -> Result<Vec<((i64, Id), WaitingCall)>> {
    let tenant = caller.with(Permission::DecideCalls)?;
    let mut after = after.unwrap_or_default();
    let (mut transaction, mut calls) = (tenant.begin().await?, Vec::new());
    loop {
        let rows = store::approval_requests::waiting(
            &mut transaction,
            tenant.now(),
            after,
            most - calls.len() as i64,
        )
        .await?;
        if rows.is_empty() {
            return Ok(calls);
        }
        for row in rows {
            after = (row.asked_at.ms(), row.id);
            let call = view(tenant, &mut transaction, &row, &caller.person).await?;
            calls.extend(call.map(|call| (after, call)));
        }
    }
}

/// The decision, its service record and the end of the values commit together.
pub(crate) async fn decide_call(
    caller: &Caller,
    id: Id,
    approve: bool,
    reason: Option<String>,
) -> Result<DecidedCall> {
    let tenant = caller.with(Permission::DecideCalls)?;
    let mut append = service_log::begin(tenant).await?;
    let row =
        store::approval_requests::lock(&mut append.transaction, id, tenant.now()).await?.ok_or(UNKNOWN)?;
    if row.decided {
        return Err(Error::Conflict("that call has been decided already"));
    }
    let call = view(tenant, &mut append.transaction, &row, &caller.person).await?.ok_or(UNKNOWN)?;
    if !call.may_decide {
        return Err(Error::Forbidden(
            "this call comes from your own host or account, so another person must decide it".into(),
        ));
    }
    let (act, decision) = if approve { ("call.approve", "approved") } else { ("call.deny", "denied") };
    let act = Entry::operation(&caller.person, act, Some(&id.to_string())).because(reason.as_deref());
    service_log::write(&mut append, [act]).await?;
    let host = call.actor.host_id;
    let verdict = rpc::Verdict { petition: id.to_vec(), approved: approve, approver: caller.person.clone() };
    let verdict = verdict.sign(tenant.id, host, &tenant.keys.log);
    orders::settle(tenant, &mut append.transaction, host, id, &verdict).await?;
    service_log::commit(append).await?;
    orders::wake(tenant);
    Ok(DecidedCall {
        id,
        decision: decision.into(),
        decided_by: caller.person.clone(),
        sentence: call.sentence,
    })
}

/// Whether the caller has given this very decision already, as by the first half of a double click.
pub(crate) async fn has_decided(caller: &Caller, id: Id, approve: bool) -> Result<bool> {
    let tenant = caller.with(Permission::DecideCalls)?;
    let Some(RequestRow { host, .. }) =
        store::approval_requests::find(&mut tenant.begin().await?, id).await?
    else {
        return Ok(false);
    };
    let signed = orders::verdict(tenant, host, id).await?;
    let verdict = signed.and_then(|it| rpc::Verdict::open(&it, tenant.id, host, tenant.log.key()));
    Ok(verdict.is_some_and(|it| it.approved == approve && it.approver == caller.person))
}

/// `None` if its host is revoked, or the row has been tampered with.
async fn view(
    tenant: &Tenant,
    transaction: &mut Transaction,
    row: &RequestRow,
    viewer: &str,
) -> Result<Option<WaitingCall>> {
    let RequestRow { id, host: host_id, .. } = *row;
    let request = ApprovalRequest::unwrap(tenant, transaction, host_id, id, &row.wrapped).await?;
    let Some(ApprovalRequest { actor, action, values, .. }) = request else { return Ok(None) };
    let Some((host, owner, person)) =
        store::hosts::people_on(transaction, host_id, &actor.local_account).await?
    else {
        return Ok(None);
    };
    let none = BlockPlaced::default;
    let mut subjects = vec![
        BlockPlaced { host: Some(host_id.to_vec()), ..none() },
        BlockPlaced { session: Some(actor.session_id.clone()), ..none() },
        BlockPlaced { credential: action.credential.clone(), ..none() },
        BlockPlaced { person: person.clone(), ..none() },
        BlockPlaced { script_digest: actor.script_digest.clone(), ..none() },
    ];
    // A block of a program takes either digest.
    let digests = [&actor.executable_digest, &actor.script_digest];
    subjects.extend(digests.map(|digest| BlockPlaced { executable_digest: digest.clone(), ..none() }));
    let blocked = store::blocks::any_in_force(transaction, tenant.row_keys(), &subjects).await?;
    Ok(Some(WaitingCall {
        id,
        blocked,
        requested_at: row.asked_at,
        expires_at: row.expires_at,
        sentence: sentence::approval_request(
            &sentence::who(&actor.program, &actor.local_account, &host),
            &action,
        ),
        may_decide: owner.iter().chain(&person).all(|it| it.to_lowercase() != viewer.to_lowercase()),
        actor: ActorView {
            context: Default::default(),
            host,
            host_id,
            local_account: actor.local_account,
            person,
            process_session: Id::from_slice(&actor.session_id).unwrap_or_default(),
            program: actor.program,
        },
        action: AskedAction {
            effect: action.effect().word().into(),
            destination: action.destination().into(),
            port: action.port(),
            name: action.name,
            operation: action.operation,
            credential_ref: action.credential,
        },
        values,
    }))
}
