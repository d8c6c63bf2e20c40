//! A statement reads about the rows that it is asked for, however many others there are.

use countersign_store::{Transaction, leaves, search};

use crate::harness::{DAY, Fleet};

/// PostgreSQL comes to keep one plan for a statement that it runs often, made without the values.
async fn rows_read(fleet: &Fleet, table: &str, work: impl AsyncFnOnce(&mut Transaction)) -> i64 {
    let database = fleet.database.as_server().await;
    let mut transaction = database.begin(1).await.unwrap();
    let settings =
        "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL max_parallel_workers_per_gather = 0";
    sqlx::raw_sql(settings).execute(&mut *transaction).await.unwrap();
    let so_far = async |transaction: &mut Transaction| -> i64 {
        let sql = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = $1";
        sqlx::query_scalar(sql).bind(table).fetch_one(&mut **transaction).await.unwrap()
    };
    let before = so_far(&mut transaction).await;
    work(&mut transaction).await;
    so_far(&mut transaction).await - before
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
    let earlier_attempts = "CREATE TEMPORARY TABLE earlier AS SELECT a.* FROM attempts a, generate_series(1, 200);
        CREATE TEMPORARY SEQUENCE unused START 1000; UPDATE earlier SET sequence = nextval('unused'), occurred_ms = 1;
        INSERT INTO attempts TABLE earlier; ANALYZE attempts";
    fleet.database.change(earlier_attempts).await;
    let since = fleet.clock.now() - DAY;
    let places = async |transaction: &mut Transaction| {
        assert_eq!(search::busiest_places(transaction, since, 5).await.unwrap().len(), 3);
    };
    assert_eq!(rows_read(&fleet, "attempts", places).await, 12);
    let groups =
        async |transaction: &mut Transaction| search::each_group(transaction, since, drop).await.unwrap();
    assert_eq!(rows_read(&fleet, "attempts", groups).await, 12);
}
