//! The only way to PostgreSQL: a transaction as the unprivileged role, with its tenant set.

mod bulk;
mod planning;
mod rounds;
mod schema;
mod snapshot;
mod transaction;
mod watch;

use std::time::Duration;

pub(crate) use bulk::Insert;
pub(crate) use planning::Planning;
pub(crate) use rounds::Rounds;
pub use schema::{distribute, migrate};
pub(crate) use snapshot::Snapshot;
use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
pub(crate) use transaction::Transaction;

use crate::{
    Config,
    error::{Error, Result},
};

const PATIENCE: Duration = Duration::from_secs(10);
const CONNECTIONS: u32 = 20;
/// Apart from the others, so that slow readers of exports never keep a connection from ingestion.
const SNAPSHOTS: u32 = 8;
/// A connection that answered this recently is not asked again whether it lives.
const KNOWN_ALIVE: Duration = Duration::from_millis(100);

fn options(config: &Config) -> Result<PgConnectOptions> {
    let options = config.database_url.parse::<PgConnectOptions>();
    let options = options.map_err(|_| Error::Setup("`database_url` is not a postgres:// URL".into()))?;
    // PgBouncer refuses that setting, and rows come in binary, where it means nothing.
    let options = options.disable_statement_logging().extra_float_digits(None);
    Ok(if config.prepared_statements { options } else { options.statement_cache_capacity(0) })
}

/// Not from a pool, which would retry a refusal until its time is up, and then hide the cause.
async fn connect_once(config: &Config) -> Result<PgConnection> {
    let refuse = |cause: String| Error::Setup(format!("`database_url`: {cause}"));
    let connection = tokio::time::timeout(PATIENCE, options(config)?.connect()).await;
    connection
        .map_err(|_| refuse("nothing answers there".into()))?
        .map_err(|error| refuse(Error::from(error).to_string()))
}

pub(crate) struct Database {
    pool: PgPool,
    snapshots: PgPool,
    is_citus: bool,
}

impl Database {
    pub async fn connect(config: &Config) -> Result<Database> {
        let is_citus = schema::inspect(connect_once(config).await?).await?;
        let options = options(config)?;
        let pool = |size| {
            PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE)
                .test_before_acquire(false)
                .before_acquire(|connection, known| {
                    Box::pin(
                        async move { Ok(known.idle_for < KNOWN_ALIVE || connection.ping().await.is_ok()) },
                    )
                })
                .connect_lazy_with(options.clone())
        };
        Ok(Database { pool: pool(CONNECTIONS), snapshots: pool(SNAPSHOTS), is_citus })
    }

    /// No tenant has the number 0, so this sees only the tables that belong to none.
    pub async fn directory(&self) -> Result<Transaction> {
        self.begin(0).await
    }

    /// Each statement sees what has been committed before it.
    pub async fn begin(&self, tenant: i32) -> Result<Transaction> {
        self.begin_in(&self.pool, tenant, "READ COMMITTED", "60s").await
    }

    pub async fn snapshot(&self, tenant: i32) -> Result<Snapshot> {
        Snapshot::of(self.begin_in(&self.snapshots, tenant, "REPEATABLE READ", "6min").await?, tenant).await
    }

    async fn begin_in(&self, pool: &PgPool, tenant: i32, level: &str, idle: &str) -> Result<Transaction> {
        // `SET LOCAL`, not `set_config`: it is what Citus passes to workers and PgBouncer resets.
        // A server that vanishes holding a log's lock must not hold it for ever.
        let begin = format!(
            "BEGIN ISOLATION LEVEL {level}; SET LOCAL ROLE countersign_service; \
             SET LOCAL idle_in_transaction_session_timeout = '{idle}'"
        );
        Ok(Transaction::begin(pool, &begin, tenant, self.is_citus).await?)
    }

    pub async fn close(&self) {
        tokio::join!(self.pool.close(), self.snapshots.close());
    }
}
