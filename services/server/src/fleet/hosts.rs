use countersign_api::Host;
use countersign_proof::VerifyingKey;
use countersign_record::{
    Id,
    schema::{HostLabelled, HostRevoked, act, notice},
};
use countersign_store::{self as store, Transaction};

use crate::{
    error::{Error, Result},
    orders,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// By id, from `first` on.
pub(crate) async fn list_hosts(tenant: &Tenant, first: Id, most: i64) -> Result<Vec<Host>> {
    select(tenant, store::hosts::Choice::From(first), most).await
}

/// If there are more than `most`, the oldest finished CI jobs are the first to be left out.
pub(crate) async fn overview(tenant: &Tenant, most: i64) -> Result<Vec<Host>> {
    select(tenant, store::hosts::Choice::MostRelevant, most).await
}

async fn select(tenant: &Tenant, choice: store::hosts::Choice, most: i64) -> Result<Vec<Host>> {
    let silent_before = tenant.now() - tenant.shared.config.integrity.silent_after.0;
    let mut transaction = tenant.begin().await?;
    let mut hosts = store::hosts::list(&mut transaction, choice, most, silent_before).await?;
    let mut inventories =
        store::search::inventories(&mut transaction, &Vec::from_iter(hosts.iter().map(|host| host.id)))
            .await?;
    hosts.iter_mut().for_each(|host| host.inventory = inventories.remove(&host.id));
    Ok(hosts)
}

pub(crate) async fn find_host(tenant: &Tenant, id: Id) -> Result<Host> {
    list_hosts(tenant, id, 1).await?.pop().filter(|host| host.id == id).ok_or(Error::NotFound("host"))
}

/// By its name or id. One that is revoked counts only if no other has that name.
pub(crate) async fn host_called(tenant: &Tenant, name: &str) -> Result<Id> {
    match store::hosts::called(&mut tenant.begin().await?, name).await?[..] {
        [] => Err(Error::NotFound("host")),
        [(id, _)] | [(id, false), (_, true)] => Ok(id),
        _ => Err(Error::Conflict("several hosts have that name; give the id of one")),
    }
}

/// The key of a host that may still write.
pub(crate) async fn signing_key(transaction: &mut Transaction, host: Id) -> Result<VerifyingKey> {
    match store::hosts::key(transaction, host).await?.ok_or(Error::NotFound("host"))? {
        host if host.is_revoked => Err(Error::revoked()),
        host => host.signing_key[..].try_into().map_err(|_| Error::Damaged("host key")),
    }
}

pub(crate) async fn revoke(tenant: &Tenant, by: &str, reason: Option<&str>, id: Id) -> Result<Host> {
    if !find_host(tenant, id).await?.has_ended() {
        let act = Entry::operation(by, "host.revoke", Some(&id.to_string())).because(reason);
        service_log::record(
            tenant,
            [act, Entry::Notice(notice::Kind::HostRevoked(HostRevoked { host: id.to_vec() }))],
        )
        .await?;
    }
    service_log::mirror_revocation(tenant, id).await?;
    find_host(tenant, id).await
}

/// They replace all that it had.
pub(crate) async fn label_host(
    tenant: &Tenant,
    by: &str,
    reason: Option<&str>,
    id: Id,
    labels: Vec<String>,
) -> Result<Host> {
    if find_host(tenant, id).await?.labels != labels {
        let labelled = act::Kind::HostLabelled(HostLabelled { host: id.to_vec(), labels });
        service_log::record(tenant, [Entry::act(by, labelled).because(reason)]).await?;
        orders::wake(tenant);
    }
    find_host(tenant, id).await
}
