//! Which person each local account of a host is.

use countersign_api::{AccountMapping, TokenKind};
use countersign_record::{
    Id, Time,
    schema::{AccountMapped, act},
};
use countersign_store::{self as store, accounts::Span};
use countersign_wire::AccountClaim;

use crate::{
    access::{self, Caller},
    error::{Error, Result},
    log::Append,
    retention,
    service_log::{self, Entry},
    tenant::Tenant,
};

/// Those that are mapped or have run an agent, by name.
pub(crate) async fn list_accounts(
    tenant: &Tenant,
    host: Id,
    after: Option<&str>,
    most: i64,
) -> Result<Vec<AccountMapping>> {
    super::find_host(tenant, host).await?;
    Ok(store::accounts::list(&mut tenant.begin().await?, host, after.unwrap_or_default(), most).await?)
}

/// An account's first mapping covers what it did earlier too. A later one holds from now on, unless it corrects the
/// last mapping to someone else, and then it takes that one's place.
pub(crate) async fn map_account(
    tenant: &Tenant,
    by: &str,
    host: Id,
    account: &str,
    person: Option<&str>,
    is_correction: bool,
) -> Result<AccountMapping> {
    super::find_host(tenant, host).await?;
    if let Some(person) = person {
        access::find_person(tenant, person).await?;
    }
    record(service_log::begin(tenant).await?, by, host, account, person, is_correction).await
}

async fn check_voucher(caller: &Caller, host: Id, account: &str, signature: &[u8]) -> Result<()> {
    let (tenant, me) = (caller.with(access::Permission::SeeSelf)?, caller.me());
    if me.kind != TokenKind::SignIn {
        return Err(Error::Conflict("only a sign-in speaks for a local account; run `countersign login`"));
    }
    let key = super::signing_key(&mut tenant.begin().await?, host).await?;
    match (AccountClaim { host, token: me.token_id, account }).is_signed(&key, signature) {
        true => Ok(()),
        false => {
            Err(Error::Forbidden("the host's gateway has not vouched for this account and sign-in".into()))
        }
    }
}

/// It needs no role. A sign-in alone would not do, since at some providers anyone can take a colleague's name.
pub(crate) async fn own_records(
    caller: &Caller,
    host: Id,
    account: &str,
    signature: &[u8],
) -> Result<access::Viewer> {
    check_voucher(caller, host, account, signature).await?;
    let spans =
        store::accounts::spans_on(&mut caller.with(access::Permission::SeeSelf)?.begin().await?, &[host])
            .await?;
    if !spans
        .iter()
        .any(|span| span.account == account && span.until.is_none() && span.person == caller.person)
    {
        return Err(Error::Forbidden(
            "this local account does not map to you; ask an administrator to map it".into(),
        ));
    }
    caller.viewer_of_own()
}

/// Takes only an account that is nobody's, since whatever runs under it can get its gateway's word.
pub(crate) async fn claim_account(
    caller: &Caller,
    host: Id,
    account: &str,
    signature: &[u8],
) -> Result<AccountMapping> {
    check_voucher(caller, host, account, signature).await?;
    let (tenant, me) = (caller.with(access::Permission::SeeSelf)?, caller.me());
    let mut append = service_log::begin(tenant).await?;
    match spans_of(&mut append, host, account).await?.pop().filter(|span| span.until.is_none()) {
        Some(span) if span.person == me.person => Ok(mapping(account, Some(&span.person), span.since)),
        Some(_) => Err(Error::Conflict("this account is another person's; an administrator can change that")),
        None => record(append, &me.person, host, account, Some(&me.person), false).await,
    }
}

async fn spans_of(append: &mut Append<'_>, host: Id, account: &str) -> Result<Vec<Span>> {
    let mut spans = store::accounts::spans_on(&mut append.transaction, &[host]).await?;
    spans.retain(|span| span.account == account);
    Ok(spans)
}

fn mapping(account: &str, person: Option<&str>, since: Time) -> AccountMapping {
    AccountMapping {
        id: account.into(),
        person: person.map(Into::into),
        since: Some(since).filter(|it| it.ms() > 0),
    }
}

async fn record(
    mut append: Append<'_>,
    by: &str,
    host: Id,
    account: &str,
    person: Option<&str>,
    is_correction: bool,
) -> Result<AccountMapping> {
    // The erasure would take this account's records too, with no waiting period of their own.
    if let Some(person) = person
        && retention::is_being_erased(append.tenant, &mut append.transaction, person).await?
    {
        return Err(Error::Conflict(
            "that person's records are being erased; map the account once that has finished",
        ));
    }
    let (spans, is_theirs) =
        (spans_of(&mut append, host, account).await?, |span: &Span| Some(&*span.person) == person);
    let since = match spans.last() {
        Some(_) if is_correction => {
            spans.iter().rfind(|span| !is_theirs(span)).map(|span| span.since).unwrap_or_default()
        }
        Some(last) if last.until.is_none() && is_theirs(last) => last.since,
        Some(_) => append.time(),
        None => Time::default(),
    };
    let mapped = AccountMapped {
        host: host.to_vec(),
        local_account: account.into(),
        person: person.map(Into::into),
        since_at_ms: since.ms(),
    };
    service_log::write(&mut append, [Entry::act(by, act::Kind::AccountMapped(mapped))]).await?;
    service_log::commit(append).await.map(|()| mapping(account, person, since))
}
