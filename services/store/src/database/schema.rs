//! Makes the schema, spreads it over a Citus cluster, and checks that it is this release's.
//!
//! Nothing outlasts a transaction but its changes, so that all of it works through PgBouncer too.

use sqlx::{AssertSqlSafe, Connection, PgConnection, migrate::Migrator};

use super::{Database, connect_once};
use crate::{Error, Result, database::Settings, leaves, logs};

const ONE_AT_A_TIME: &str = "SELECT pg_advisory_xact_lock(hashtext('countersign migrations'))";
const LATER_RELEASE: &str =
    "the database's schema is from a later release, or is not Countersign's; upgrade this binary";

/// It is there until the leaves of release 0.1.0 are all in runs.
const HAS_OLD_LEAVES: &str = "SELECT WHERE to_regclass('old_leaves') IS NOT NULL";

fn migrations() -> Migrator {
    let mut migrator = sqlx::migrate!("../../migrations");
    migrator.set_locking(false);
    migrator
}

/// Brings the schema up to this release. Safe to start twice, and to stop. `progress` is told how many leaves it has
/// passed, and how many there are.
pub async fn migrate(settings: Settings<'_>, progress: impl FnMut(u64, u64)) -> Result<()> {
    use sqlx::migrate::MigrateError::{VersionMismatch, VersionMissing};
    let mut connection = connect_once(settings).await?;
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql(ONE_AT_A_TIME).execute(&mut *transaction).await?;
    migrations().run(&mut *transaction).await.map_err(|error| match error {
        VersionMissing(_) | VersionMismatch(_) => Error::Setup(LATER_RELEASE.into()),
        _ => Error::Setup(format!("cannot migrate: {error}")),
    })?;
    let is_citus = has_citus(&mut transaction).await?;
    let distributed = "SELECT FROM pg_dist_partition WHERE logicalrelid = 'logs'::regclass";
    let is_distributed =
        is_citus && sqlx::query(distributed).fetch_optional(&mut *transaction).await?.is_some();
    // Behind PgBouncer, a prepared statement works only inside a transaction.
    let has_old_leaves = sqlx::query(HAS_OLD_LEAVES).fetch_optional(&mut *transaction).await?.is_some();
    let tenants =
        sqlx::query_scalar("SELECT number FROM tenants ORDER BY number").fetch_all(&mut *transaction).await?;
    transaction.commit().await?;
    if is_distributed {
        distribute(settings).await?;
    }
    if has_old_leaves {
        let database = Database::open(settings, is_citus)?;
        let copied = copy_leaves(&database, tenants, progress).await;
        database.close().await;
        copied?;
        let drop = format!("{ONE_AT_A_TIME}; DROP TABLE IF EXISTS old_leaves, old_batches");
        sqlx::raw_sql(AssertSqlSafe(drop)).execute(&mut connection).await?;
    }
    Ok(())
}

/// Each step commits, so a second start goes on from there.
async fn copy_leaves(
    database: &Database,
    tenants: Vec<i32>,
    mut progress: impl FnMut(u64, u64),
) -> Result<()> {
    let mut sizes = Vec::new();
    for tenant in &tenants {
        sizes.push(logs::size_if_any(&mut database.begin(*tenant).await?).await?);
    }
    for (at, tenant) in tenants.into_iter().enumerate() {
        loop {
            let mut transaction = database.begin(tenant).await?;
            sqlx::raw_sql(ONE_AT_A_TIME).execute(&mut *transaction).await?;
            if sqlx::query(HAS_OLD_LEAVES).fetch_optional(&mut *transaction).await?.is_none() {
                return Ok(());
            }
            let Some(reached) = leaves::upgrade::copy_some(&mut transaction).await? else { break };
            transaction.commit().await?;
            progress(sizes[..at].iter().sum::<u64>() + reached, sizes.iter().sum());
        }
    }
    Ok(())
}

/// Distributes every tenant's table by tenant. Safe to repeat.
pub async fn distribute(settings: Settings<'_>) -> Result<()> {
    let mut connection = connect_once(settings).await?;
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql(ONE_AT_A_TIME).execute(&mut *transaction).await?;
    if !has_citus(&mut transaction).await? {
        return Err(Error::Setup(
            "this database has no Citus; run `CREATE EXTENSION citus` on the coordinator and each worker, and \
             add the workers"
                .into(),
        ));
    }
    let distributed = sqlx::raw_sql(include_str!("distribute.sql")).execute(&mut *transaction).await;
    distributed.map_err(|error| Error::Setup(format!("cannot distribute the tables: {error}")))?;
    Ok(transaction.commit().await?)
}

/// Refuses a database that a server must not run on, and tells whether it is a Citus cluster.
pub(super) async fn inspect(mut connection: PgConnection) -> Result<bool> {
    let refuse = |message: &str| Err(Error::Setup(message.into()));
    let mut transaction = connection.begin().await?;
    let (is_migrated, is_durable) = sqlx::query_as::<_, (bool, bool)>(
        "SELECT to_regclass('_sqlx_migrations') IS NOT NULL, current_setting('synchronous_commit') <> 'off'",
    )
    .fetch_one(&mut *transaction)
    .await?;
    if !is_durable {
        return refuse("`synchronous_commit` is off in this database, so it could lose acknowledged records");
    }
    let mut applied = Vec::<Vec<u8>>::new();
    if is_migrated {
        if sqlx::raw_sql("SET LOCAL ROLE countersign_service").execute(&mut *transaction).await.is_err() {
            return refuse("the role in `database_url` needs `GRANT countersign_service`");
        }
        let query =
            sqlx::query_scalar("SELECT checksum FROM _sqlx_migrations WHERE success ORDER BY version");
        applied = query.fetch_all(&mut *transaction).await?;
    }
    let known: Vec<_> = migrations().iter().map(|migration| migration.checksum.to_vec()).collect();
    if !known.starts_with(&applied) {
        return refuse(LATER_RELEASE);
    }
    if applied.len() < known.len()
        || sqlx::query(HAS_OLD_LEAVES).fetch_optional(&mut *transaction).await?.is_some()
    {
        return refuse("the database's schema is not yet this release's; run `countersign migrate`");
    }
    let is_citus = has_citus(&mut transaction).await?;
    transaction.rollback().await?;
    _ = connection.close().await;
    Ok(is_citus)
}

async fn has_citus(connection: &mut PgConnection) -> Result<bool> {
    let query = sqlx::query("SELECT FROM pg_extension WHERE extname = 'citus'");
    Ok(query.fetch_optional(connection).await?.is_some())
}
