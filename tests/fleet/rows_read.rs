//! A statement reads about the rows that it is asked for, however many others there are.

use countersign_api::Bucket;
use countersign_proof::DigestKey;
use countersign_record::Id;
use countersign_store::{RowKeys, Transaction, leaves, search};

use crate::harness::{DAY, Fleet, events};

/// PostgreSQL comes to keep one plan for a statement that it runs often, made without the values.
async fn rows_read(fleet: &Fleet, table: &str, work: impl AsyncFnOnce(&mut Transaction)) -> i64 {
    let database = fleet.database.as_server().await;
    let mut transaction = database.begin(1).await.unwrap();
    let settings =
        "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL max_parallel_workers_per_gather = 0";
    sqlx::raw_sql(settings).execute(&mut *transaction).await.unwrap();
    rows_read_in(&mut transaction, table, work).await
}

async fn rows_read_in(
    transaction: &mut Transaction,
    table: &str,
    work: impl AsyncFnOnce(&mut Transaction),
) -> i64 {
    let so_far = async |transaction: &mut Transaction| -> i64 {
        let sql = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = $1";
        sqlx::query_scalar(sql).bind(table).fetch_one(&mut **transaction).await.unwrap()
    };
    let before = so_far(transaction).await;
    work(transaction).await;
    so_far(transaction).await - before
}

#[tokio::test]
async fn a_page_of_the_log_is_read_without_the_rest() {
    let (fleet, _hosts) = Fleet::with_history().await;
    // With several tenants' runs mixed like this, the planner would rather gather and sort them.
    let later_runs = "INSERT INTO runs SELECT owner, 64 * number, ARRAY[64 * number], chains, first_sequences, last_sequences,
            times, kept, routine, head_ends, pack_ends, tenant_id, '', repeat('x', 1000)::bytea
        FROM (TABLE runs LIMIT 1) run, generate_series(1000, 4000) number, generate_series(1, 8) owner ORDER BY md5(number::text);
        ANALYZE runs";
    fleet.database.change(later_runs).await;
    let page = async |transaction: &mut Transaction| {
        assert!(!leaves::in_range(transaction, 0..1_000_000).await.unwrap().is_empty());
    };
    let read = rows_read(&fleet, "runs", page).await;
    assert!((1..=128).contains(&read), "{read}");
}

#[tokio::test]
async fn a_period_is_counted_without_the_earlier_attempts() {
    let (fleet, _hosts) = Fleet::with_history().await;
    fleet.database.copy_attempt("TABLE attempts LIMIT 1", 2400).await;
    fleet
        .database
        .change("UPDATE attempts SET occurred_ms = 1, slot = 0 WHERE sequence > 1000; ANALYZE attempts")
        .await;
    let since = fleet.clock.now() - DAY;
    let places = async |transaction: &mut Transaction| {
        assert_eq!(search::busiest_places(transaction, since, 5).await.unwrap().len(), 3);
    };
    assert_eq!(rows_read(&fleet, "attempts", places).await, 12);
    let groups =
        async |transaction: &mut Transaction| search::each_group(transaction, since, drop).await.unwrap();
    assert_eq!(rows_read(&fleet, "attempts", groups).await, 12);

    let (key, mut filter) = (&DigestKey::from_bytes([0; 32]), search::ActionFilter::default());
    let keys = RowKeys { tenant: Id::default(), search: key, digest: key, opening: &Vec::new().into() };
    (filter.actor.since, filter.actor.account) = (Some(since), Some(events::ACCOUNT.into()));
    let stats = async |transaction: &mut Transaction| {
        let stats =
            search::stats(transaction, search::Scope { keys, only: None }, &filter, Bucket::Day, true);
        assert_eq!(stats.await.unwrap().unwrap().total, 12);
    };
    assert_eq!(rows_read(&fleet, "attempts", stats).await, 12);
}

#[tokio::test]
async fn a_plan_for_an_empty_table_is_not_kept_while_it_fills() {
    let fleet = Fleet::start().await;
    fleet.database.change("ANALYZE; SELECT").await;
    let mut transaction = fleet.database.as_server().await.begin(1).await.unwrap();
    let look_for_alerts = async |transaction: &mut Transaction| {
        let arrivals = search::Arrivals::read(transaction, 0..1000).await.unwrap();
        arrivals.kinds(transaction).await.unwrap();
    };
    look_for_alerts(&mut transaction).await;

    let [mut host] = fleet.enroll().await;
    fleet.ship_actions(&mut host, 1).await;
    fleet.database.copy_attempt("TABLE attempts", 2400).await;
    assert_eq!(rows_read_in(&mut transaction, "attempts", look_for_alerts).await, 1);
}
