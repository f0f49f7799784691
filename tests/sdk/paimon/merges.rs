//! What a merge leaves unread, and its budget.

use amoro::Context;
use amoro::OptimizeMode::Full;

use super::keyed;
use crate::support::optimize;

#[tokio::test]
async fn files_that_overlap_nothing_move_up_unread() {
    let table = keyed(&[("compaction.small-file-ratio", "0")]).await;
    for start in [0, 200, 100] {
        table.upsert(start..start + 100, 0, "").await;
    }
    let (before, report) = (table.stored(".parquet"), optimize(&table.table, Full).await);
    assert_eq!((report.work.bytes_read, table.tree().await), (0, vec![(5, 100); 3]));
    assert_eq!(table.stored(".parquet"), before);
}

#[tokio::test]
async fn row_groups_that_overlap_nothing_are_copied() {
    let table = keyed(&[("file.block-size", "64kb")]).await;
    table.upsert(0..100_000, 0, "old").await;
    table.upsert([50_000], 0, "new").await;
    table.delete([50_001], 0).await;
    let (before, report) = (table.rows().await, optimize(&table.table, Full).await);
    assert!(report.work.bytes_copied * 2 > report.work.bytes_written, "{report:?}");
    assert!(table.rows().await == before && before.len() == 99_999);
    assert_eq!(table.tree().await, [(5, 99_999)]);
}

#[tokio::test]
async fn many_runs_merge_within_a_small_budget() {
    let table = keyed(&[]).await;
    for run in 0..120 {
        table.upsert((run..6000).step_by(7), run, &"x".repeat(500)).await;
    }
    let last_run = |id: i64| (0..120.min(id + 1)).rfind(|run| (id - run) % 7 == 0).unwrap();
    let mut expected =
        Vec::from_iter((0..6000).map(|id| format!("{id}|{}|{}", last_run(id), "x".repeat(500))));
    expected.sort();
    let small = table.open(Context::builder().memory(64 << 20).build().unwrap(), &[]).await;
    assert_eq!(optimize(&small, Full).await.files_added, 1);
    assert!(table.rows().await == expected);
}
