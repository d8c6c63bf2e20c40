//! What each service record does to the tables. The same code runs when the record is written, when a restore replays
//! it, and when an audit derives the tables again.

use countersign_api::{BuiltIn, FindingKind};
use countersign_record::{
    Id, Time,
    schema::{
        Act, DeletedAttempts, ForkDeclared, Notice, RecordsRejected, StandingChanged, act, notice, retention,
    },
};
use serde_json::json;

use crate::{
    Error, Result, RowKeys, Transaction, accounts, acknowledgements, alerts, blocks, chains, data_requests,
    delivery, enrollments, erasures, expiries,
    findings::{self, Finding},
    holds, hosts, id, logs, people, policies, published, search, tenants, tokens,
};

const DAMAGED: Error = Error::Damaged("service record");

pub enum Record {
    Notice(Notice),
    Act(Act),
}

/// One record of the service chain or the job chain.
pub struct ServiceRecord {
    pub chain: Id,
    /// The index of its leaf.
    pub leaf: u64,
    pub sequence: u64,
    pub stored: Vec<u8>,
    pub opened: Record,
}

/// Returns the counts of the attempts that the record has erased.
pub async fn apply(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    record: &ServiceRecord,
) -> Result<Vec<DeletedAttempts>> {
    match &record.opened {
        Record::Notice(Notice { at_ms, kind }) => {
            return apply_notice(
                transaction,
                keys,
                record,
                Time::from_ms(*at_ms),
                kind.as_ref().ok_or(DAMAGED)?,
            )
            .await;
        }
        Record::Act(act) => apply_act(transaction, keys, record, act).await?,
    }
    Ok(Vec::new())
}

async fn apply_notice(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    record: &ServiceRecord,
    at: Time,
    kind: &notice::Kind,
) -> Result<Vec<DeletedAttempts>> {
    use notice::Kind::*;
    match kind {
        RangeLost(_) => {}
        RulesPublished(rules) => published::add_rules(transaction, *rules, record.sequence).await?,
        SealingKeyAdded(added) => logs::add_sealing_key(transaction, added.key_id).await?,
        GenerationStarted(started) => logs::start_generation(transaction, *started).await?,
        HostEnrolled(enrolled) => {
            let labels = enrollments::labels_given_by(transaction, id(&enrolled.enrollment)?).await?;
            hosts::add(transaction, enrolled, &labels, at).await?;
            enrollments::spend(transaction, id(&enrolled.enrollment)?).await?;
            let number = record.sequence + if record.chain == Id::JOBS { chains::JOB_NUMBERS } else { 0 };
            chains::add(transaction, keys.tenant, id(&enrolled.host)?, number, at).await?;
        }
        HostRevoked(revoked) => {
            chains::close(transaction, id(&revoked.host)?).await?;
            hosts::revoke(transaction, id(&revoked.host)?, at).await?;
        }
        ForkDeclared(fork) => {
            chains::add_fork(transaction, fork, record.sequence, at).await?;
            findings::declare(transaction, keys, fork_finding(fork, record.sequence)?, at).await?;
        }
        RecordsRejected(rejected) if rejected.resent => {}
        RecordsRejected(rejected) => {
            let finding = rejection_finding(transaction, rejected, record.sequence).await?;
            findings::declare(transaction, keys, finding, at).await?;
        }
        Retention(retention) => {
            return apply_retention(transaction, keys, record, at, retention.kind.as_ref().ok_or(DAMAGED)?)
                .await;
        }
    }
    Ok(Vec::new())
}

async fn apply_retention(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    record: &ServiceRecord,
    at: Time,
    kind: &retention::Kind,
) -> Result<Vec<DeletedAttempts>> {
    use retention::Kind::*;
    // The act after a notice says who asked, and why.
    let request = record.sequence + 1;
    match kind {
        PolicySet(set) => {
            if policies::add(transaction, *set, record.sequence, at).await? {
                alerts::raise_for_act(transaction, keys, BuiltIn::RETENTION_SHORTENED, request, at).await?;
            }
        }
        PolicyCancelled(cancelled) => policies::cancel(transaction, cancelled.version, at).await?,
        HoldPlaced(placed) => holds::place(transaction, placed, record.sequence, at).await?,
        HoldReleased(released) => {
            holds::release(transaction, released, at).await?;
            alerts::raise_for_act(transaction, keys, BuiltIn::HOLD_RELEASED, request, at).await?;
        }
        ChainsHeld(_) => {}
        RecordsExpired(certificate) => {
            expiries::add(transaction, certificate, record.sequence, record.leaf, at).await?
        }
        RoutineExpired(certificate) => {
            expiries::add_routine(transaction, *certificate, record.sequence, record.leaf, at).await?
        }
        ChainsExpired(ends) => chains::note_expired(transaction, ends).await?,
        ErasureRequested(requested) => {
            erasures::add(transaction, requested, record.sequence, at).await?;
            alerts::raise_for_act(transaction, keys, BuiltIn::ERASURE_REQUESTED, request, at).await?;
        }
        ErasureCancelled(cancelled) => erasures::cancel(transaction, id(&cancelled.id)?, at).await?,
        RecordsErased(certificate) => {
            let mut counts = erasures::erase(transaction, keys, certificate).await?;
            let erased = counts.take_deleted();
            return counts.write(transaction).await.map(|()| erased);
        }
    }
    Ok(Vec::new())
}

async fn apply_act(
    transaction: &mut Transaction,
    keys: RowKeys<'_>,
    record: &ServiceRecord,
    act: &Act,
) -> Result<()> {
    use act::Kind;
    let (by, at) = (&*act.by, Time::from_ms(act.at_ms));
    if alerts::makes_an_administrator(transaction, act).await? {
        alerts::raise_for_act(transaction, keys, BuiltIn::NEW_ADMINISTRATOR, record.sequence, at).await?;
    }
    match act.kind.as_ref().ok_or(DAMAGED)? {
        Kind::RulesWritten(written) if written.is_weaker => {
            alerts::raise_for_act(transaction, keys, BuiltIn::RULES_WEAKENED, record.sequence, at).await?
        }
        // Rules take effect with the notice that follows their text.
        Kind::ForensicRead(_) | Kind::Operation(_) | Kind::RulesWritten(_) => {}
        Kind::ContractPublished(contract) => {
            published::add_contract(transaction, contract, record.sequence).await?
        }
        Kind::HostLabelled(labelled) => {
            hosts::label(transaction, labelled).await?;
            hosts::note_changed(transaction, id(&labelled.host)?, record.sequence).await?;
        }
        Kind::ProviderSet(set) => {
            if people::set_provider(transaction, set).await? {
                tokens::end_sign_ins(transaction, None).await?;
            }
        }
        Kind::GroupMapped(mapped) => people::map_group(transaction, mapped).await?,
        Kind::RolesGranted(granted) => people::grant(transaction, &granted.person, &granted.roles).await?,
        Kind::SubjectLinked(linked) => {
            tokens::end_sign_ins(transaction, Some(&linked.person)).await?;
            people::link(transaction, linked).await?;
        }
        Kind::AccountMapped(mapped) => {
            hosts::note_changed(transaction, id(&mapped.host)?, record.sequence).await?;
            // The server maps an account only by its host's pattern, and no person can have the server's name.
            if by == "server" {
                hosts::note_mapped_by_pattern(transaction, id(&mapped.host)?, &mapped.local_account).await?;
            }
            if let Some(person) = mapped.person.as_ref().filter(|_| by == "server") {
                people::add_if_new(transaction, person).await?;
            }
            let since = Time::from_ms(mapped.since_at_ms);
            accounts::map(
                transaction,
                id(&mapped.host)?,
                &mapped.local_account,
                mapped.person.as_deref(),
                since,
            )
            .await?;
        }
        Kind::SignedIn(signed_in) => {
            people::note_sign_in(transaction, by, &signed_in.groups, at).await?;
            tokens::add_sign_in(transaction, signed_in, by, at).await?;
        }
        Kind::ServiceTokenIssued(issued) => tokens::add(transaction, "service", issued, by, at).await?,
        Kind::BreakGlass(issued) => {
            people::add_if_new(transaction, &issued.person).await?;
            tokens::add(transaction, "break_glass", issued, by, at).await?;
        }
        Kind::TokenRevoked(revoked) => tokens::revoke(transaction, id(&revoked.token)?, at).await?,
        Kind::StandingChanged(StandingChanged { person: None, has_access }) => {
            tenants::set_access(transaction, *has_access).await?
        }
        Kind::StandingChanged(StandingChanged { person: Some(person), has_access: Some(true) }) => {
            people::set_disabled(transaction, person, None).await?;
        }
        Kind::StandingChanged(StandingChanged { person: Some(person), .. }) => {
            tokens::revoke_those_of(transaction, person, at).await?;
            enrollments::withdraw_those_of(transaction, person, at).await?;
            people::set_disabled(transaction, person, Some(at)).await?;
        }
        Kind::EnrollmentIssued(issued) => {
            if let Some(owner) = &issued.owner {
                people::add_if_new(transaction, owner).await?;
            }
            enrollments::add(transaction, issued, by).await?;
        }
        Kind::EnrollmentWithdrawn(withdrawn) => {
            enrollments::withdraw(transaction, id(&withdrawn.id)?, at).await?
        }
        Kind::EnrollmentSpent(spent) => enrollments::note_spent(transaction, spent).await?,
        Kind::HostNamed(named) => {
            if let Some(owner) = &named.owner {
                people::add_if_new(transaction, owner).await?;
            }
            hosts::name(transaction, named).await?;
            if record.chain == Id::SERVICE {
                hosts::note_changed(transaction, id(&named.host)?, record.sequence).await?;
            }
            accounts::map(
                transaction,
                id(&named.host)?,
                &named.local_account,
                named.owner.as_deref(),
                Time::default(),
            )
            .await?;
        }
        Kind::PersonRemoved(removed) => {
            hosts::forget_person(transaction, &removed.person, record.sequence).await?;
            accounts::forget_person(transaction, &removed.person).await?;
            enrollments::withdraw_those_of(transaction, &removed.person, at).await?;
            people::remove(transaction, &removed.person).await?;
        }
        Kind::HostRetired(retired) => hosts::retire(transaction, retired).await?,
        Kind::BlockPlaced(placed) => {
            blocks::place(transaction, keys, placed, record.sequence, &record.stored).await?
        }
        Kind::BlockLifted(lifted) => {
            blocks::lift(transaction, id(&lifted.id)?, record.sequence, &record.stored).await?
        }
        Kind::WebhookAdded(added) => delivery::add_webhook(transaction, added, record.sequence, at).await?,
        Kind::WebhookRemoved(removed) => delivery::remove_webhook(transaction, id(&removed.id)?).await?,
        Kind::FindingRaised(raised) => findings::note_recorded(transaction, raised, at).await?,
        Kind::FindingAcknowledged(acknowledged) => {
            acknowledgements::add(transaction, id(&acknowledged.finding)?, None, record.sequence, at).await?
        }
        Kind::AlertClosed(closed) => {
            acknowledgements::add(
                transaction,
                id(&closed.alert)?,
                Some(&closed.resolution),
                record.sequence,
                at,
            )
            .await?
        }
        Kind::PersonalDataRequested(request) => {
            data_requests::add(transaction, request, record.sequence).await?
        }
        Kind::DeletionsCounted(counted) => search::note_deletions_counted(transaction, counted).await?,
    }
    Ok(())
}

fn fork_finding(fork: &ForkDeclared, sequence: u64) -> Result<Finding> {
    let chain = id(&fork.chain)?;
    Ok(Finding {
        kind: FindingKind::Fork,
        about: chain.to_string(),
        host: Some(id(&fork.host)?),
        detail: format!(
            "this workstation was cloned or restored after record {}; both branches are kept",
            fork.common_sequence
        ),
        evidence: json!({
            "chain": chain,
            "parent": id(&fork.parent)?,
            "common_sequence": fork.common_sequence,
            "common_link": hex::encode(&fork.common_link),
            "service_record": sequence,
        }),
    })
}

async fn rejection_finding(
    transaction: &mut Transaction,
    rejected: &RecordsRejected,
    sequence: u64,
) -> Result<Finding> {
    let chain = id(&rejected.chain)?;
    let first = rejected.sequences.first().copied().unwrap_or_default();
    Ok(Finding {
        kind: FindingKind::RejectedRecord,
        about: format!("{chain} {first}"),
        host: chains::host_of(transaction, chain).await?,
        detail: format!(
            "record {first} was not validly sealed or was outside the schema, and is kept as its digest"
        ),
        evidence: json!({ "chain": chain, "sequence": first, "sequences": rejected.sequences, "service_record": sequence }),
    })
}
