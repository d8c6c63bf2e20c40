//! Owns `people`, the roles of their groups in `group_roles`, and the tenant's sign-in provider in `providers`.

use countersign_api::{Group, Person, Role};
use countersign_record::{
    Id, Time,
    schema::{GroupMapped, ProviderSet, SubjectLinked},
};
use prost::Message;

use crate::{Result, Transaction, values::from_row};

/// Of the row `p` of `people`.
pub(crate) const EFFECTIVE_ROLES: &str = "p.roles || ARRAY(SELECT unnest(g.roles) FROM group_roles g WHERE g.tenant = $1 AND g.name = ANY(p.groups))";

from_row!(Person {
    id = "name", roles = "effective_roles", granted_roles = "roles", break_glass_roles, groups, subject, hosts, account_hosts, service_tokens,
    signed_in_at = "signed_in_ms", disabled_at = "disabled_ms"
});
from_row!(Group { id = "name", roles });

/// By name, those whose name has `part` in any letter case.
pub async fn list(
    transaction: &mut Transaction,
    part: &str,
    after: &str,
    most: i64,
    now: Time,
) -> Result<Vec<Person>> {
    select(transaction, ">", (after, part), most, now).await
}

pub async fn find(transaction: &mut Transaction, name: &str, now: Time) -> Result<Option<Person>> {
    Ok(select(transaction, "=", (name, ""), 1, now).await?.pop())
}

async fn select(
    transaction: &mut Transaction,
    comparison: &str,
    (name, part): (&str, &str),
    most: i64,
    now: Time,
) -> Result<Vec<Person>> {
    transaction.all(&format!("SELECT p.*, {EFFECTIVE_ROLES} AS effective_roles,
                (SELECT count(*) FROM hosts WHERE tenant = $1 AND owner = p.name AND revoked_ms IS NULL) AS hosts,
            ARRAY(SELECT DISTINCT h.id FROM accounts a JOIN hosts h ON h.tenant = $1 AND h.id = a.host
                  WHERE a.tenant = $1 AND a.person = p.name AND a.until_ms > $6 AND h.revoked_ms IS NULL AND h.ending IS NULL
                  ORDER BY 1) AS account_hosts,
                ARRAY(SELECT person FROM tokens WHERE tenant = $1 AND issued_by = p.name AND kind = 'service'
                        AND revoked_ms IS NULL AND expires_ms > $4 ORDER BY person) AS service_tokens,
            ARRAY(SELECT unnest(roles) FROM tokens WHERE tenant = $1 AND person = p.name AND kind = 'break_glass'
                AND revoked_ms IS NULL AND expires_ms > $4) AS break_glass_roles
        FROM people p WHERE p.tenant = $1 AND p.name {comparison} $2 AND strpos(lower(p.name), lower($5)) > 0
        ORDER BY p.name LIMIT $3"), &[&name, &most, &now, &part, &Time::MAX]).await
}

pub struct Namesake {
    pub name: String,
    pub issuer: Option<String>,
    pub roles: Vec<Role>,
    pub signed_in_at: Option<Time>,
    pub disabled_at: Option<Time>,
}

from_row!(Namesake { name, issuer, roles, signed_in_at = "signed_in_ms", disabled_at = "disabled_ms" });

/// The one person with this name in any letter case.
pub async fn namesake(transaction: &mut Transaction, name: &str) -> Result<Option<Namesake>> {
    transaction.optional("SELECT * FROM people WHERE tenant = $1 AND lower(name) = lower($2)", &[&name]).await
}

pub async fn with_subject(
    transaction: &mut Transaction,
    issuer: &str,
    subject: &str,
) -> Result<Option<String>> {
    transaction
        .optional(
            "SELECT name FROM people WHERE tenant = $1 AND issuer = $2 AND subject = $3",
            &[&issuer, &subject],
        )
        .await
}

/// Up to two, which is enough to tell whether one is the last.
pub async fn admins(transaction: &mut Transaction) -> Result<Vec<String>> {
    transaction.all(&format!("SELECT name FROM people p WHERE tenant = $1 AND disabled_ms IS NULL AND 'admin' = ANY({EFFECTIVE_ROLES}) LIMIT 2"), &[]).await
}

/// What has happened since a token was signed.
pub struct TokenStatus {
    pub suspended: bool,
    pub halted: bool,
    /// Of the log.
    pub generation: u32,
    pub size: u64,
    pub disabled: bool,
    /// Absent if the service chain does not have the token.
    pub revoked: Option<bool>,
    pub roles: Vec<Role>,
}

from_row!(TokenStatus { suspended, halted, generation, size, disabled, revoked, roles });

/// `None` if the database lacks the tenant's log.
pub async fn token_status(
    transaction: &mut Transaction,
    person: &str,
    token: Id,
) -> Result<Option<TokenStatus>> {
    transaction.optional(&format!("SELECT (SELECT suspended FROM tenants WHERE number = $1), l.halted_generation IS NOT NULL AS halted,
                l.generation, l.size,
                p.disabled_ms IS NOT NULL AS disabled, {EFFECTIVE_ROLES} AS roles,
                (SELECT revoked_ms IS NOT NULL FROM tokens WHERE tenant = $1 AND id = $3) AS revoked
         FROM logs l LEFT JOIN people p ON p.tenant = $1 AND p.name = $2 WHERE l.tenant = $1"), &[&person, &token]).await
}

pub async fn groups(transaction: &mut Transaction) -> Result<Vec<Group>> {
    transaction
        .all(r#"SELECT name, roles FROM group_roles WHERE tenant = $1 ORDER BY name COLLATE "C""#, &[])
        .await
}

pub async fn issuer(transaction: &mut Transaction) -> Result<Option<String>> {
    transaction.optional("SELECT issuer FROM providers WHERE tenant = $1", &[]).await
}

/// The `Provider` message, and the wrapped secret.
pub async fn provider(transaction: &mut Transaction) -> Result<Option<(Vec<u8>, Option<Vec<u8>>)>> {
    transaction.optional("SELECT settings, wrapped_secret FROM providers WHERE tenant = $1", &[]).await
}

/// For a development server: a person with the role's name, whom the service chain does not know.
pub async fn make_up(transaction: &mut Transaction, role: Role) -> Result<()> {
    let sql = "INSERT INTO @people (tenant, name, roles) VALUES ($1, $2, ARRAY[$2]) ON CONFLICT DO NOTHING";
    transaction.change(sql, &[&role.name()]).await
}

pub(crate) async fn add_if_new(transaction: &mut Transaction, name: &str) -> Result<()> {
    transaction
        .change("INSERT INTO @people (tenant, name) VALUES ($1, $2) ON CONFLICT DO NOTHING", &[&name])
        .await
}

/// Whether they have ever had a token, and so may have acted on the server.
pub async fn has_had_access(transaction: &mut Transaction, name: &str) -> Result<bool> {
    let sql = "SELECT FROM people WHERE tenant = $1 AND name = $2 AND signed_in_ms IS NOT NULL
        UNION ALL SELECT FROM tokens WHERE tenant = $1 AND person = $2 LIMIT 1";
    transaction.exists(sql, &[&name]).await
}

pub(crate) async fn remove(transaction: &mut Transaction, name: &str) -> Result<()> {
    transaction.change("DELETE FROM @people WHERE tenant = $1 AND name = $2", &[&name]).await
}

pub(crate) async fn grant(transaction: &mut Transaction, name: &str, roles: &[String]) -> Result<()> {
    transaction.change("INSERT INTO @people (tenant, name, roles) VALUES ($1, $2, $3) ON CONFLICT (tenant, name) DO UPDATE SET roles = $3", &[&name, &roles]).await
}

pub(crate) async fn link(transaction: &mut Transaction, linked: &SubjectLinked) -> Result<()> {
    let sql = "INSERT INTO @people (tenant, name, issuer, subject) VALUES ($1, $2, $3, $4)
               ON CONFLICT (tenant, name) DO UPDATE SET issuer = $3, subject = $4, groups = '{}'";
    transaction.change(sql, &[&linked.person, &linked.issuer, &linked.subject]).await
}

pub(crate) async fn note_sign_in(
    transaction: &mut Transaction,
    name: &str,
    groups: &[String],
    at: Time,
) -> Result<()> {
    let sql = "UPDATE @people SET groups = $3, signed_in_ms = $4 WHERE tenant = $1 AND name = $2";
    transaction.change(sql, &[&name, &groups, &at]).await
}

/// With `None`, enables them.
pub(crate) async fn set_disabled(transaction: &mut Transaction, name: &str, at: Option<Time>) -> Result<()> {
    let sql = "UPDATE @people SET disabled_ms = CASE WHEN $3 IS NOT NULL THEN coalesce(disabled_ms, $3) END
               WHERE tenant = $1 AND name = $2";
    transaction.change(sql, &[&name, &at]).await
}

pub(crate) async fn map_group(
    transaction: &mut Transaction,
    GroupMapped { group, roles }: &GroupMapped,
) -> Result<()> {
    match roles.is_empty() {
        true => transaction.change("DELETE FROM @group_roles WHERE tenant = $1 AND name = $2", &[group]).await,
        false => transaction.change("INSERT INTO @group_roles (tenant, name, roles) VALUES ($1, $2, $3) ON CONFLICT (tenant, name) DO UPDATE SET roles = $3", &[group, roles]).await,
    }
}

/// True if it replaces another issuer. What that one vouched for no longer holds.
pub(crate) async fn set_provider(transaction: &mut Transaction, set: &ProviderSet) -> Result<bool> {
    let issuer = set.provider.as_ref().map(|provider| &provider.issuer);
    let replaces = transaction
        .run("DELETE FROM @providers WHERE tenant = $1 AND issuer IS DISTINCT FROM $2", &[&issuer])
        .await?
        > 0;
    if replaces {
        transaction.change("UPDATE @people SET groups = '{}' WHERE tenant = $1", &[]).await?;
    }
    if let Some(provider) = &set.provider {
        transaction
            .change(
                "INSERT INTO @providers (tenant, issuer, settings, wrapped_secret) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (tenant) DO UPDATE SET settings = $3, wrapped_secret = $4",
                &[&issuer, &provider.encode_to_vec(), &set.wrapped_secret],
            )
            .await?;
    }
    Ok(replaces)
}
