//! Writes, views and the description.

use amoro::OptimizeMode::Minor;
use amoro::{Context, FileKind, Optimize, ScanOptions, View, WriteMode};

use super::{VERSIONS, definition, refusal, with_a_log};
use crate::support::{Fixture, optimize, rows, scan};

#[tokio::test]
async fn each_view_has_its_rows() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        let first = table.snapshot_ids().await.remove(0);
        table.delete([2], 0).await;
        let read = async |view| {
            scan(&table.table, ScanOptions::new().with_view(view).with_filter("id in (1, 2)")).await
        };
        assert_eq!(read(View::Snapshot).await, ["1|0|new"]);
        assert_eq!(read(View::ReadOptimized).await, ["1|0|old", "2|0|old"]);
        table.compact(Minor).await;
        assert_eq!(
            scan(&table.table, ScanOptions::new().with_view(View::Since(first))).await,
            ["1|0|new"]
        );
    }
}

#[tokio::test]
async fn the_description_counts_all_that_was_done() {
    for kind in ["MERGE_ON_READ", "COPY_ON_WRITE"] {
        let table = Fixture::create(definition("9").with_property("hoodie.table.type", kind)).await;
        table.upsert(0..10, 0, "").await;
        table.upsert(0..30, 1, "").await;
        table.upsert(8..12, 0, "new").await;
        table.delete([0], 0).await;
        let _ = table.run(Optimize::new()).await;

        let info = table.table.describe().await.unwrap();
        let (totals, largest) = (info.profile.totals.unwrap(), &info.health.largest_partitions[0]);
        assert_eq!(
            [totals.records_inserted, totals.records_updated, totals.records_deleted],
            [42, 2, 1]
        );
        assert_eq!(totals.compactions, u64::from(kind == "MERGE_ON_READ"));
        assert_eq!((largest.partition.as_str(), largest.data_records), ("part=1", 30));
    }
}

#[tokio::test]
async fn a_key_that_no_folder_or_hudi_takes_is_refused() {
    let table =
        Fixture::create(definition("9").with_key(["value"]).with_partitioning(["value"])).await;
    for (value, why) in [("", "null or empty"), ("a/../../b", "cannot name")] {
        assert!(
            refusal(table.table.write(rows([1], 0, value), WriteMode::Upsert).await).contains(why)
        );
    }
    assert!(table.timeline().is_empty());
}

#[tokio::test]
async fn logs_beyond_the_budget_are_spilled() {
    let (table, value) = (Fixture::create(definition("9")).await, "x".repeat(600));
    table.write(rows(0..50_000, 0, "old"), WriteMode::Append).await;
    table.upsert(10_000..50_000, 0, &value).await;
    table.delete(9_990..10_010, 0).await;
    let expected = table.rows().await;

    let small = table.open(Context::builder().memory(16 << 20).build().unwrap(), &[]).await;
    let report = optimize(&small, Minor).await;
    assert!(report.work.bytes_spilled > 0 && table.files(FileKind::Changes).await.is_empty());
    assert!(expected.len() == 49_980 && table.rows().await == expected);
}

#[tokio::test]
async fn keys_are_spelled_as_the_tables_rows_have_them() {
    let table = Fixture::create(definition("6").with_key(["id"])).await;
    table.upsert(0..3, 0, "old").await;
    table.upsert([0], 0, "new").await;
    table.archive(&table.snapshot_ids().await[1]);
    table.declare("hoodie.table.keygenerator.class=org.apache.hudi.keygen.ComplexKeyGenerator");
    table.upsert([1], 0, "new").await;
    assert_eq!(table.rows().await, ["0|0|new", "1|0|new", "2|0|old"]);
}

#[tokio::test]
async fn no_partition_lies_inside_another() {
    let table = Fixture::create(definition("9").with_partitioning(["value"])).await;
    table.upsert([1], 0, "2024/01").await;
    assert!(
        refusal(table.table.write(rows([2], 0, "2024/01/02"), WriteMode::Upsert).await)
            .contains("slashes")
    );
}
