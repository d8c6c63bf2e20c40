//! The only way to PostgreSQL: a transaction as the unprivileged role, with its tenant set.

mod address;
mod bulk;
mod planning;
mod schema;
mod snapshot;
mod statements;
mod tables;
mod transaction;
mod watch;

use std::time::Duration;

pub(crate) use bulk::Insert;
pub use planning::Planning;
pub use schema::{distribute, migrate};
pub use snapshot::Snapshot;
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool, postgres::PgPoolOptions};
pub use tables::Tables;
pub use transaction::Transaction;

use self::address::options;
use crate::{Error, Result};

/// Where the database is, and how to talk to it.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub database_url: &'a str,
    /// False behind a PgBouncer that does not track them.
    pub prepared_statements: bool,
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const LOCK_TIMEOUT: &str = "30s";
const CONNECTIONS: u32 = 12;
/// For ingestion, checkpoints and blocks. No search, export or verification can take one of these.
const RESERVED: u32 = 10;
/// For reads of a whole log. `integrity::SnapshotPermits` shares them out.
const SNAPSHOTS: u32 = 10;
/// A connection that answered this recently is not asked again whether it lives.
const KNOWN_ALIVE: Duration = Duration::from_millis(100);

tokio::task_local! {
    static IS_RESERVED: bool;
}

/// Runs `work` on the reserved connections. It must never hold one while it waits for another.
pub fn reserved<F: Future>(work: F) -> impl Future<Output = F::Output> {
    reserved_if(true, work)
}

pub fn reserved_if<F: Future>(is_reserved: bool, work: F) -> impl Future<Output = F::Output> {
    IS_RESERVED.scope(is_reserved, work)
}

pub fn is_reserved() -> bool {
    IS_RESERVED.try_get().unwrap_or(false)
}

/// Not from a pool, which would retry a refusal until its time is up, and then hide the cause.
async fn connect_once(settings: Settings<'_>) -> Result<PgConnection> {
    let refuse = |cause: String| Error::Setup(format!("`database_url`: {cause}"));
    let connection = tokio::time::timeout(CONNECT_TIMEOUT, options(settings)?.connect()).await;
    connection
        .map_err(|_| refuse("nothing answers there".into()))?
        .map_err(|error| refuse(Error::from(error).to_string()))
}

pub struct Database {
    pool: PgPool,
    reserved: PgPool,
    snapshots: PgPool,
    is_citus: bool,
}

impl Database {
    pub async fn connect(settings: Settings<'_>) -> Result<Database> {
        Database::open(settings, schema::inspect(connect_once(settings).await?).await?)
    }

    fn open(settings: Settings<'_>, is_citus: bool) -> Result<Database> {
        let options = options(settings)?;
        let pool = |size| {
            PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(CONNECT_TIMEOUT)
                .test_before_acquire(false)
                .before_acquire(|connection, known| {
                    Box::pin(
                        async move { Ok(known.idle_for < KNOWN_ALIVE || connection.ping().await.is_ok()) },
                    )
                })
                .connect_lazy_with(options.clone())
        };
        Ok(Database {
            pool: pool(CONNECTIONS),
            reserved: pool(RESERVED),
            snapshots: pool(SNAPSHOTS),
            is_citus,
        })
    }

    /// No tenant has the number 0, so this sees only the tables that belong to none.
    pub async fn directory(&self) -> Result<Transaction> {
        self.begin(0).await
    }

    /// Each statement sees what has been committed before it.
    pub async fn begin(&self, tenant: i32) -> Result<Transaction> {
        self.begin_in(
            if is_reserved() { &self.reserved } else { &self.pool },
            tenant,
            "READ COMMITTED",
            "60s",
        )
        .await
    }

    pub async fn snapshot(&self, tenant: i32) -> Result<Snapshot> {
        Snapshot::of(self.begin_in(&self.snapshots, tenant, "REPEATABLE READ", "6min").await?).await
    }

    async fn begin_in(&self, pool: &PgPool, tenant: i32, level: &str, idle: &str) -> Result<Transaction> {
        // `SET LOCAL`, not `set_config`: it is what Citus passes to workers and PgBouncer resets.
        // A server that vanishes holding a log's lock must not hold it for ever. Its connections that wait for
        // the lock give up sooner, or each would hold it for as long in its turn.
        let begin = format!(
            "BEGIN ISOLATION LEVEL {level}; SET LOCAL ROLE countersign_service; \
             SET LOCAL idle_in_transaction_session_timeout = '{idle}'; SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'"
        );
        // After a failover, every connection in the pool may still lead to the old primary.
        for _ in 0..=pool.size() {
            if let Some(transaction) = Transaction::begin(pool, &begin, tenant, self.is_citus).await? {
                return Ok(transaction);
            }
        }
        Err(Error::Database("it is read-only".into()))
    }

    pub async fn close(&self) {
        tokio::join!(self.pool.close(), self.reserved.close(), self.snapshots.close());
    }
}
