//! What may not be deleted: all that the server took from some hosts in some time.

use std::time::Duration;

use countersign_api::Hold;
use countersign_proof::retention::HoldScope;
use countersign_record::{
    Id, Period, Time, limits,
    schema::{ChainEnd, ChainEnds, HoldPlaced, HoldReleased, retention::Kind},
};
use countersign_store as store;

use super::{
    deletion_rules::HOLD_BY_NAME, erasing, expiry, find_hold, hold_view, notice, refuse_another_case, rules,
    waiting_ms,
};
use crate::{
    error::{Error, Result},
    log::Append,
    service_log::{self, Entry},
    tenant::Tenant,
};

const MAX_ACTIVE: usize = 1000;

/// With neither `host` nor `person`, it covers every host.
#[derive(Default)]
pub(crate) struct HoldTerms {
    pub reason: String,
    /// A name or an id.
    pub host: Option<String>,
    pub person: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Refuses a period as the end of a hold. Elsewhere `90d` means 90 days ago, and here people mean from now.
pub fn hold_end(text: &str) -> Result<(), &'static str> {
    match text.parse::<Period>() {
        Ok(_) => Err(
            "a period is ambiguous as the end of a hold; give a date, such as 2026-12-31, or leave it out",
        ),
        Err(_) => Ok(()),
    }
}

/// Asked again with the same `request`, it gives the hold that it placed then.
pub(crate) async fn place_hold(
    tenant: &Tenant,
    by: &str,
    terms: HoldTerms,
    request: Id,
    dry_run: bool,
) -> Result<Hold> {
    let (since, until) = (terms.since.unwrap_or_default(), terms.until.unwrap_or(Time::MAX));
    if since >= until {
        return Err(Error::Invalid("`since` must be before `until`".into()));
    }
    let mut append = service_log::begin(tenant).await?;
    let (now, rules) = (append.time(), rules(tenant, &mut append.transaction).await?);
    let id = match rules.holds.iter().find(|it| it.id == tenant.id_for("hold", request)) {
        Some(placed) if placed.ends.is_none() && !dry_run => {
            return hold_view::find(tenant, &mut append.transaction, now, placed.id).await;
        }
        Some(_) => Id::random(),
        None => tenant.id_for("hold", request),
    };
    if rules.holds.iter().filter(|it| it.ends.is_none()).count() >= MAX_ACTIVE {
        return Err(Error::Conflict(
            "1,000 holds are active; release some, or cover several with a wider one",
        ));
    }
    let host = terms.host.as_ref().and_then(|host| host.parse().ok()).filter(|host| rules.has_host(*host));
    let (person, host_name) = (terms.person, terms.host.filter(|_| host.is_none()));
    if host_name.is_some() && rules.hosts_of(None, host_name.as_deref()).is_empty() {
        return Err(Error::NotFound("host"));
    }
    if let Some(person) = &person {
        refuse_another_case(&mut append.transaction, person).await?;
    }
    let mut hosts = rules.hosts_of(person.as_deref(), host_name.as_deref());
    hosts.extend(host);
    let cover =
        HoldScope { hosts: Some(hosts).filter(|hosts| person.is_some() || !hosts.is_empty()), since, until };
    if dry_run {
        drop(append);
        return Ok(Hold {
            id,
            state: "dry_run".into(),
            reason: terms.reason,
            placed_by: by.into(),
            placed_at: now,
            accounts: match &person {
                Some(person) => Some(store::accounts::count_of(&mut tenant.begin().await?, person).await?),
                None => None,
            },
            person,
            host_name,
            would_hold: Some(store::leaves::records_under(&mut tenant.begin().await?, &cover).await?),
            hosts: cover.hosts.map(Vec::from_iter),
            since: terms.since,
            until: terms.until,
            ..Hold::default()
        });
    }
    let mut acts = vec![Entry::operation(by, "hold.place", person.as_deref()).because(Some(&terms.reason))];
    acts.extend(host_name.map(|name| Entry::operation(by, HOLD_BY_NAME, Some(&name))));
    declare(&mut append, id, &cover, acts).await?;
    service_log::commit(append).await?;
    find_hold(tenant, id).await
}

pub(crate) async fn release_hold(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    id: Id,
    dry_run: bool,
) -> Result<Hold> {
    let mut append = service_log::begin(tenant).await?;
    let (now, wait_ms) = (append.time(), waiting_ms(tenant));
    let (hold, rules) = (
        hold_view::find(tenant, &mut append.transaction, now, id).await?,
        rules(tenant, &mut append.transaction).await?,
    );
    if !rules.holds.iter().any(|it| it.id == id && it.ends.is_none()) {
        return Err(Error::Conflict("that hold's release was asked for already"));
    }
    if dry_run {
        drop(append);
        let (ends, mut freed) = (now + Duration::from_millis(wait_ms), 0);
        if let Some(policy) = rules.policy_at(ends) {
            let with = expiry::foresee(tenant, policy.periods, ends, None).await?;
            freed =
                with.held.saturating_sub(expiry::foresee(tenant, policy.periods, ends, Some(id)).await?.held);
        }
        let would_erase = Some(erasing::deferred_only_by(tenant, &rules, id, ends).await?);
        return Ok(Hold {
            state: "dry_run".into(),
            ends_at: Some(ends),
            would_expire: Some(freed),
            would_erase,
            ..hold
        });
    }
    let act = Entry::operation(by, "hold.release", Some(&id.to_string())).because(reason);
    service_log::write(
        &mut append,
        [notice(Kind::HoldReleased(HoldReleased { id: id.to_vec(), wait_ms })), act],
    )
    .await?;
    service_log::commit(append).await?;
    find_hold(tenant, id).await
}

/// Tells verifiers of the hosts that have come under a hold by their name or their person. It comes before every deletion.
pub(super) async fn declare_new_hosts(tenant: &Tenant) -> Result<()> {
    let (now, rules) = (tenant.now(), rules(tenant, &mut tenant.begin().await?).await?);
    for (hold, cover) in rules.holds_at(now).zip(rules.covers(now, None)).collect::<Vec<_>>() {
        let added = cover.hosts.as_ref().zip(hold.cover.hosts.as_ref()).map(|(all, declared)| all - declared);
        if added.as_ref().is_some_and(|hosts| !hosts.is_empty()) {
            let mut append = service_log::begin(tenant).await?;
            declare(&mut append, hold.id, &HoldScope { hosts: added, ..cover }, Vec::new()).await?;
            service_log::commit(append).await?;
        }
    }
    Ok(())
}

/// Also says how far the covered chains have got, so that no tail of theirs can pass for expired.
async fn declare(append: &mut Append<'_>, id: Id, cover: &HoldScope, mut acts: Vec<Entry>) -> Result<()> {
    let named: Vec<_> = cover.hosts.iter().flatten().collect();
    for hosts in named.chunks(limits::IDS).chain(named.is_empty().then_some(&[][..])) {
        let placed = notice(Kind::HoldPlaced(HoldPlaced {
            id: id.to_vec(),
            all_hosts: cover.hosts.is_none(),
            hosts: hosts.iter().map(|host| host.to_vec()).collect(),
            since_at_ms: cover.since.ms(),
            until_at_ms: cover.until.ms(),
        }));
        service_log::write(append, [placed].into_iter().chain(acts.drain(..)).collect::<Vec<_>>()).await?;
    }
    let ends = store::chains::ends(&mut append.transaction, cover.hosts.clone().map(Vec::from_iter)).await?;
    write_ends(append, &ends, Kind::ChainsHeld).await
}

pub(super) async fn write_ends(
    append: &mut Append<'_>,
    ends: &[(Id, u64)],
    kind: fn(ChainEnds) -> Kind,
) -> Result<()> {
    for some in ends.chunks(limits::IDS) {
        let ends = some
            .iter()
            .map(|(chain, sequence)| ChainEnd { chain: chain.to_vec(), sequence: *sequence })
            .collect();
        service_log::write(append, [notice(kind(ChainEnds { ends }))]).await?;
    }
    Ok(())
}
