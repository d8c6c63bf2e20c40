//! Which acts give the role `admin` to someone who lacked it.

use countersign_record::schema::{Act, StandingChanged, act::Kind};

use crate::{
    Result, Transaction,
    database::Tables,
    people::{self, EFFECTIVE_ROLES},
};

/// It is asked before the act takes effect. A tenant's first administrator is no news.
pub(crate) async fn makes_an_administrator(transaction: &mut Transaction, act: &Act) -> Result<bool> {
    let gives = |roles: &[String]| roles.iter().any(|role| role == "admin");
    let is_new = match act.kind.as_ref().filter(|_| transaction.tables == Tables::LIVE) {
        Some(Kind::RolesGranted(granted)) => {
            gives(&granted.roles) && !is_one(transaction, &granted.person).await?
        }
        Some(Kind::SignedIn(signed_in)) => {
            any_gives_it(transaction, &signed_in.groups).await? && !is_one(transaction, &act.by).await?
        }
        Some(Kind::GroupMapped(mapped)) => {
            gives(&mapped.roles) && !any_gives_it(transaction, std::slice::from_ref(&mapped.group)).await?
        }
        // Whoever has that subject at the provider becomes this person.
        Some(Kind::SubjectLinked(linked)) => {
            linked.subject.is_some() && is_one(transaction, &linked.person).await?
        }
        Some(Kind::StandingChanged(StandingChanged { person: Some(person), has_access: Some(true) })) => {
            people::namesake(transaction, person).await?.is_some_and(|known| known.disabled_at.is_some())
                && is_one(transaction, person).await?
        }
        Some(Kind::ServiceTokenIssued(issued)) => gives(&issued.roles),
        Some(Kind::BreakGlass(issued)) => {
            let had_it = "SELECT FROM tokens WHERE tenant = $1 AND person = $2 AND 'admin' = ANY(roles)
                AND revoked_ms IS NULL";
            gives(&issued.roles)
                && !is_one(transaction, &issued.person).await?
                && !transaction.exists(had_it, &[&issued.person]).await?
        }
        _ => false,
    };
    let has_had_one = format!(
        "SELECT FROM people p WHERE tenant = $1 AND 'admin' = ANY({EFFECTIVE_ROLES})
        UNION ALL SELECT FROM tokens WHERE tenant = $1 AND 'admin' = ANY(roles) LIMIT 1"
    );
    Ok(is_new && transaction.exists(&has_had_one, &[]).await?)
}

async fn is_one(transaction: &mut Transaction, person: &str) -> Result<bool> {
    let sql =
        format!("SELECT FROM people p WHERE tenant = $1 AND name = $2 AND 'admin' = ANY({EFFECTIVE_ROLES})");
    transaction.exists(&sql, &[&person]).await
}

async fn any_gives_it(transaction: &mut Transaction, groups: &[String]) -> Result<bool> {
    let sql = "SELECT FROM group_roles WHERE tenant = $1 AND name = ANY($2) AND 'admin' = ANY(roles)";
    transaction.exists(sql, &[&groups]).await
}
