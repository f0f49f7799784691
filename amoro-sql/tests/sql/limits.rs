use std::time::Duration;

use amoro::{Context, ErrorKind};

use tokio::time::{sleep, timeout};

use crate::{Lake, files};

const ENDLESS: &str = "SELECT max(value % 7) FROM range(9000000000000000000)";
const SOON: Duration = Duration::from_secs(20);

fn chain(count: usize) -> String {
    format!("SELECT 0{}", "+1".repeat(count))
}

fn nested(count: usize) -> String {
    format!("{}SELECT 1{}", "SELECT * FROM (".repeat(count), ")".repeat(count))
}

fn union(count: usize) -> String {
    format!("SELECT 1, 2{}", " UNION ALL SELECT 1, 2".repeat(count))
}

#[tokio::test]
#[ignore = "unoptimized, planning these takes a minute"]
async fn statements_at_the_limits_fit_the_stack() {
    let mut lake = Lake::new();
    assert_eq!(lake.rows(&chain(1_999)).await, ["1999"]);
    assert_eq!(lake.rows(&nested(32)).await, ["1"]);
    assert_eq!(lake.rows(&union(256)).await.len(), 257);
}

#[tokio::test]
async fn statements_over_the_limits_are_refused() {
    let mut lake = Lake::new();
    for statement in [
        chain(2_000),
        nested(33),
        union(257),
        format!("SELECT {}1", "- ".repeat(1_000)),
        format!("SELECT 1 FROM range(1){}", ", range(1)".repeat(256)),
        format!("CREATE TABLE db.t (a {}INT)", "ARRAY<".repeat(1_000)),
        format!("SELECT '{}'", "x".repeat(4 << 20)),
    ] {
        let error = lake.session.execute(&statement).await.unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{}: {error}", &statement[..40]);
    }
}

#[tokio::test]
async fn comparisons_of_a_column_named_like_a_type_are_no_nesting() {
    let cases = "WHEN t.map < 0 THEN 0 ".repeat(40);
    let query = format!("SELECT CASE {cases} ELSE 7 END FROM (SELECT 1 AS map) t");
    assert_eq!(Lake::new().rows(&query).await, ["7"]);
}

#[tokio::test]
async fn a_sort_beyond_the_budget_spills_and_a_join_says_so() {
    let context = Context::builder().threads(2).memory(16 << 20);
    let mut lake = Lake::empty(context.build().unwrap());
    let wide = "(SELECT value, repeat('x', 100) || value AS text FROM range(100000))";
    let sort = format!("EXPLAIN ANALYZE SELECT * FROM {wide} ORDER BY value % 1000");
    let plan = lake.rows(&sort).await.remove(0);
    let sort = plan.lines().find(|line| line.contains("SortExec")).unwrap();
    assert!(sort.contains("spill_count=") && !sort.contains("spill_count=0"), "{plan}");
    let join = format!("SELECT max(a.text), max(b.text) FROM {wide} a JOIN {wide} b USING (value)");
    lake.refuses(ErrorKind::OutOfBudget, &[(&join, "raise the budget")]).await;
}

#[tokio::test]
async fn a_query_stops_when_it_is_dropped_or_cancelled() {
    // The engine's folder there is removed once all of the query has ended.
    let spill = tempfile::tempdir().unwrap();
    let context = Context::builder().threads(2).spill_dir(spill.path()).build().unwrap();
    let is_running = || std::fs::read_dir(spill.path()).unwrap().next().is_some();
    let has_ended = async || {
        while is_running() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let mut lake = Lake::empty(context.clone());
    let rows = lake.output(ENDLESS).await.rows;
    assert!(is_running());
    assert!(timeout(Duration::from_millis(50), rows.into_batches()).await.is_err());
    timeout(SOON, has_ended()).await.unwrap();

    let rows = lake.output(ENDLESS).await.rows;
    context.cancel();
    assert_eq!(rows.into_batches().await.unwrap_err().kind(), ErrorKind::Cancelled);
    timeout(SOON, has_ended()).await.unwrap();
}

#[tokio::test]
async fn an_insert_that_is_cancelled_leaves_nothing_and_the_session_goes_on() {
    let context = Context::builder().threads(2).build().unwrap();
    let mut lake = Lake::empty(context.clone()).with_sqlite();
    let own = context.child();
    lake.session = lake.session.with_context(own.clone());
    lake.rows("CREATE TABLE db.t (a BIGINT); USE db").await;
    let before = files(&lake.path("lake"));
    let cancel = async {
        sleep(Duration::from_millis(300)).await;
        own.cancel();
    };
    let insert = lake.error("INSERT INTO t SELECT * FROM range(9000000000000000000)");
    assert_eq!(
        timeout(SOON, async { tokio::join!(insert, cancel).0 }).await.unwrap().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(files(&lake.path("lake")), before);
    lake.session = lake.session.with_context(context);
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn a_value_beyond_the_budget_is_never_allocated() {
    let mut lake = Lake::empty(Context::builder().threads(1).memory(16 << 20).build().unwrap());
    let small = "SELECT repeat('ab', 2), list_repeat(1, 2), lpad('a', 2, '-'), array_resize([1], 2, 0), range(2),
        generate_series(3, 1, -2), range(DATE '2024-01-01', DATE '2024-01-02', INTERVAL '1 day'), range(NULL)";
    assert_eq!(lake.rows(small).await, ["abab|[1, 1]|-a|[1, 0]|[0, 1]|[3, 1]|[2024-01-01]|NULL"]);
    let large = [
        "SELECT repeat('ab', 5000000)",
        "SELECT repeat('ab', value) FROM range(8000)",
        "SELECT list_repeat(1, 2000000)",
        "SELECT rpad('a', 9000000)",
        "SELECT array_resize([1], 2000000)",
        "SELECT range(2000000)",
        "SELECT generate_series(2000000, 0, -1)",
        "SELECT range(TIMESTAMP '2024-01-01', TIMESTAMP '2024-02-01', INTERVAL '1 second')",
    ];
    lake.refuses(ErrorKind::OutOfBudget, &large.map(|query| (query, "too large"))).await;
}

#[tokio::test]
async fn a_vast_text_is_never_parsed_as_a_decimal() {
    let mut lake = Lake::new();
    let usual =
        "SELECT CAST('1.5' AS DECIMAL(4, 2)), TRY_CAST(repeat('9', 1048576) AS DECIMAL(4, 2)),
        length(arrow_cast(repeat('9', 2000000), 'LargeUtf8'))";
    assert_eq!(lake.rows(usual).await, ["1.50|NULL|2000000"]);
    let vast = [
        "SELECT CAST(repeat('9', 1048577) AS DECIMAL(4, 2))",
        "SELECT TRY_CAST(repeat('9', value) AS DECIMAL(4, 2)) FROM range(2000000, 2000001)",
        "SELECT CAST([repeat('9', 2000000)] AS DECIMAL(4, 2)[])",
        "SELECT arrow_cast(repeat('9', 2000000), 'Decimal256(50, 2)')",
        "SELECT repeat('9', 2000000) = CAST(1 AS DECIMAL(4, 2))",
    ];
    lake.refuses(ErrorKind::InvalidInput, &vast.map(|query| (query, "over 1 MiB"))).await;
}
