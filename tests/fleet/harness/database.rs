//! One PostgreSQL for the whole binary, and a copy of a migrated database in it for each test.

use std::{mem, net::TcpListener, path::Path, sync::Mutex, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_devtools::{postgres::PrivatePostgres, tampering};
use countersign_proof::random;
use countersign_record::Id;
use countersign_store::{
    self as store,
    leaves::{StoredBatch, StoredLeaf},
};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit, oneshot};

const TEMPLATE: &str = "migrated";

/// Its URL, up to a database's name.
static CLUSTER: OnceCell<String> = OnceCell::const_new();
/// Keeps the servers' pools within PostgreSQL's 100 connections.
static PLACES: Semaphore = Semaphore::const_new(5);
/// Databases that the next test drops. A failed test's stays until the next run.
static SPENT: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Database {
    name: String,
    pub url: String,
    /// As the superuser.
    pub pool: PgPool,
    _place: SemaphorePermit<'static>,
}

impl Database {
    pub async fn create() -> Database {
        let place = PLACES.acquire().await.unwrap();
        let cluster = CLUSTER.get_or_init(start_cluster).await;
        let name = format!("test_{}", Id::random().0.simple());
        let spent = mem::take(&mut *SPENT.lock().unwrap());
        let drops = spent.iter().map(|name| format!("DROP DATABASE {name} WITH (FORCE)"));
        let create = format!("CREATE DATABASE {name} TEMPLATE {TEMPLATE}");
        administer(cluster, drops.chain([create]).collect()).await;
        let url = format!("{cluster}{name}");
        Database {
            pool: PgPoolOptions::new().max_connections(2).connect_lazy(&url).unwrap(),
            url,
            name,
            _place: place,
        }
    }

    /// Runs statements, which must change at least one row.
    pub async fn change(&self, sql: &str) {
        let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool).await.unwrap();
        assert!(done.rows_affected() > 0, "this changed nothing: {sql}");
    }

    /// Adds `copies` search rows like the one that `row` selects, under unused sequence numbers.
    pub async fn copy_attempt(&self, row: &str, copies: u32) {
        // A temporary table would not do, since the first one makes PostgreSQL drop every plan that it keeps.
        self.change(&format!(
            "INSERT INTO attempts SELECT copy.* FROM ({row}) a, generate_series(1, {copies}) number,
                 jsonb_populate_record(NULL::attempts, to_jsonb(a) || jsonb_build_object('sequence', 1000 + number)) copy"
        ))
        .await
    }

    /// Changes the only tenant's stored log, which must then differ.
    pub async fn edit_leaves(&self, edit: impl FnOnce(&mut Vec<StoredLeaf>)) {
        let checked = |leaves: &mut Vec<StoredLeaf>| {
            let before = leaves.clone();
            edit(leaves);
            assert_ne!(*leaves, before, "this changed nothing");
        };
        tampering::edit_leaves(&self.url, 1, checked).await.unwrap();
    }

    pub async fn drop_packs(&self, is_chosen: impl Fn(&StoredBatch) -> bool) {
        self.edit_leaves(|leaves| {
            leaves.iter_mut().filter(|leaf| is_chosen(&leaf.batch)).for_each(StoredLeaf::drop_pack)
        })
        .await;
    }

    /// With no more rights than a server has.
    pub async fn as_server(&self) -> store::Database {
        let settings = store::database::Settings { database_url: &self.url, prepared_statements: true };
        store::Database::connect(settings).await.unwrap()
    }

    /// The only tenant's, in order.
    pub async fn batches(&self) -> Vec<StoredBatch> {
        let (database, mut batches) = (self.as_server().await, Vec::<StoredBatch>::new());
        let mut transaction = database.begin(1).await.unwrap();
        loop {
            let rest = batches.last().map_or(0, |last| last.index + 1)..i64::MAX.unsigned_abs();
            match store::leaves::in_range(&mut transaction, rest).await.unwrap() {
                page if page.is_empty() => break,
                page => batches.extend(page),
            }
        }
        drop(transaction);
        database.close().await;
        batches
    }

    /// Every row of every table, as text.
    pub async fn dump(&self) -> String {
        let mut dump = String::new();
        for table in self.tables().await {
            let rows =
                sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT t::text FROM {table} t")));
            dump += &rows.fetch_all(&self.pool).await.unwrap().join("\n");
        }
        dump
    }

    pub async fn row_bytes(&self) -> u64 {
        let mut bytes = 0;
        for table in self.tables().await {
            bytes +=
                self.number(&format!("SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {table} t")).await;
        }
        bytes
    }

    /// For a server that is stopped, as is [`Database::restore`].
    pub async fn back_up(&self) {
        let copies: String =
            self.tables().await.iter().map(|it| format!("CREATE TABLE backup.{it} AS TABLE {it};")).collect();
        self.change(&format!("CREATE SCHEMA backup; {copies}")).await;
    }

    pub async fn restore(&self) {
        let copies: String = self
            .tables()
            .await
            .iter()
            .map(|it| format!("TRUNCATE {it}; INSERT INTO {it} TABLE backup.{it};"))
            .collect();
        self.change(&copies).await;
    }

    async fn tables(&self) -> Vec<String> {
        let names = sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
        names.fetch_all(&self.pool).await.unwrap()
    }

    pub async fn texts(&self, sql: &str) -> Vec<String> {
        sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&self.pool).await.unwrap()
    }

    pub async fn number(&self, sql: &str) -> u64 {
        let query = sqlx::query_scalar::<_, i64>(AssertSqlSafe(sql));
        query.fetch_one(&self.pool).await.unwrap().unsigned_abs()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if !thread::panicking() {
            SPENT.lock().unwrap().push(mem::take(&mut self.name));
        }
    }
}

async fn start_cluster() -> String {
    let (ready, url) = oneshot::channel();
    // PostgreSQL ends with the thread that started it, so that can't be a test's.
    thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fleet");
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let postgres = PrivatePostgres::start(&folder, port).await.unwrap();
            ready.send(postgres.superuser_url("")).unwrap();
            std::future::pending::<()>().await;
        })
    });
    let url = url.await.expect("PostgreSQL starts");
    let verifier = quick_verifier(reqwest::Url::parse(&url).unwrap().password().unwrap());
    let preparations = vec![
        // No test here cuts the power.
        "ALTER SYSTEM SET fsync = off".into(),
        "SELECT pg_reload_conf()".into(),
        format!("ALTER ROLE postgres PASSWORD '{verifier}'"),
        // An earlier run's may have an earlier schema.
        format!("DROP DATABASE IF EXISTS {TEMPLATE}"),
        format!("CREATE DATABASE {TEMPLATE}"),
    ];
    administer(&url, preparations).await;
    super::migrate(&format!("{url}{TEMPLATE}")).await;
    let mut connection = PgConnection::connect(&format!("{url}postgres")).await.unwrap();
    let left = sqlx::query_scalar("SELECT datname::text FROM pg_database WHERE datname LIKE 'test%'");
    let left = left.fetch_all(&mut connection).await.unwrap();
    *SPENT.lock().unwrap() = left;
    url
}

/// A SCRAM verifier with one round. The usual 4096 slow down each connection of a debug build.
fn quick_verifier(password: &str) -> String {
    let mac = |key: &[u8], text: &[u8]| {
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    let salt = random::<16>();
    let salted = mac(password.as_bytes(), &[&salt[..], &1u32.to_be_bytes()].concat());
    let stored_key = BASE64_STANDARD.encode(Sha256::digest(mac(&salted, b"Client Key")));
    let server_key = BASE64_STANDARD.encode(mac(&salted, b"Server Key"));
    format!("SCRAM-SHA-256$1:{}${stored_key}:{server_key}", BASE64_STANDARD.encode(salt))
}

async fn administer(cluster: &str, statements: Vec<String>) {
    let mut connection = PgConnection::connect(&format!("{cluster}postgres")).await.unwrap();
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    }
    connection.close().await.unwrap();
}
