//! Which rows a delete reaches, and when its file may go.

use std::sync::Arc;

use amoro::arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use amoro::{
    Alteration, Commit, Context, FileKind, NewTable, Optimize, OptimizeMode, Outcome,
    RemoveDanglingDeletes, RunOptions, ScanOptions, WriteMode,
};

use crate::support::{Fixture, Pending, TARGET, footer, lines, optimize, rows, scan};

#[tokio::test]
async fn h04_compaction_settles() {
    let fixture = Fixture::create(Fixture::keyed()).await;
    for file in 0..4 {
        fixture.write(rows(file * 1000..(file + 1) * 1000, 0, "x"), WriteMode::Append).await;
    }
    let size =
        fixture.table.files(None).await.unwrap().iter().map(|file| file.bytes).min().unwrap();
    for share in [0.55, 0.6, 0.7] {
        let table = fixture.with(&[(TARGET, &((size as f64 / share) as u64).to_string())]).await;
        assert_eq!(optimize(&table, OptimizeMode::Full).await.outcome, Outcome::NothingToDo);
    }

    let table = fixture.with(&[(TARGET, &(size * 3 / 2).to_string())]).await;
    for deleted in [5, 6] {
        fixture.write(rows([deleted], 0, ""), WriteMode::Delete).await;
        let (data, report) =
            (fixture.files(FileKind::Data).await, optimize(&table, OptimizeMode::Major).await);
        assert_eq!((report.snapshots.len(), report.work.rows_written), (1, 0));
        assert_eq!(fixture.files(FileKind::Data).await, data);
        assert_eq!(fixture.table.files(None).await.unwrap().len(), 4 + 1);
        assert_eq!(optimize(&table, OptimizeMode::Major).await.outcome, Outcome::NothingToDo);
    }

    // How many rows an equality delete takes is known only once it is folded.
    fixture.write(rows(100..400, 0, ""), WriteMode::Delete).await;
    assert_eq!(optimize(&table, OptimizeMode::Major).await.work.rows_deleted, 302);
    assert_eq!(optimize(&table, OptimizeMode::Major).await.outcome, Outcome::NothingToDo);
    assert_eq!(fixture.rows().await.len(), 4000 - 302);
}

#[tokio::test]
async fn h05_equality_deletes_beyond_the_budget_spill() {
    for mode in [OptimizeMode::Minor, OptimizeMode::Full] {
        let fixture = Fixture::create(Fixture::keyed()).await;
        fixture.write(rows((0..3000).map(|id| id * 50), 0, "old"), WriteMode::Append).await;
        fixture.write(rows((0..500_000).map(|id| id * 3), 0, ""), WriteMode::Delete).await;
        fixture.write(rows([0], 0, "new"), WriteMode::Append).await;
        let expected = lines(&[
            rows((0..3000).map(|id| id * 50).filter(|id| id % 3 != 0), 0, "old"),
            rows([0], 0, "new"),
        ]);
        let (tight, settings) = (
            || Context::builder().memory(16 << 20),
            [("self-optimizing.fragment-ratio", "100000")],
        );

        let nowhere =
            fixture.open(tight().spill_dir("/no/such/folder").build().unwrap(), &settings).await;
        let (before, report) =
            (fixture.on_disk(), nowhere.optimize(Optimize::new().with_mode(mode)).await.unwrap());
        assert!(report.failures[0].message.contains("cannot spill") && fixture.on_disk() == before);

        let table = fixture.open(tight().build().unwrap(), &settings).await;
        assert!(optimize(&table, mode).await.work.bytes_spilled > 0);
        assert_eq!(
            (fixture.files(FileKind::EqualityDeletes).await.len(), fixture.rows().await),
            (0, expected)
        );
    }
}

/// Key 7 in partition 1, which has small files, and in partition 7, which has one file.
async fn key_in_two_partitions() -> Fixture {
    let fixture = Fixture::create(Fixture::keyed().with_partitioning(["part"])).await;
    for (ids, part) in [([7, 1], 1), ([2, 3], 1), ([7, 8], 7)] {
        fixture.write(rows(ids, part, "x"), WriteMode::Append).await;
    }
    fixture
}

#[tokio::test]
async fn h07_a_global_delete_stays_while_any_partition_needs_it() {
    let fixture = key_in_two_partitions().await;
    fixture.write(rows([7], 0, ""), WriteMode::Delete).await;
    let expected = ["1|1|x", "2|1|x", "3|1|x", "8|7|x"];
    let report = fixture.table.optimize(Optimize::new().with_filter("part = 1")).await.unwrap();
    assert_eq!(
        (report.files_removed, fixture.files(FileKind::EqualityDeletes).await.len()),
        (2, 1)
    );
    assert_eq!(fixture.run(RemoveDanglingDeletes::new()).await.outcome, Outcome::NothingToDo);
    assert_eq!(fixture.rows().await, expected);

    let _ = optimize(&fixture.table, OptimizeMode::Minor).await;
    assert!(fixture.files(FileKind::EqualityDeletes).await.is_empty());
    assert_eq!(fixture.rows().await, expected);
}

#[tokio::test]
async fn h07_a_partition_delete_spares_other_partitions() {
    let fixture = key_in_two_partitions().await;
    // While the key is the partition's source, a delete of key 7 is written into partition 7.
    let set_source = |id: i32| {
        fixture
            .edit(|metadata| metadata["partition-specs"][0]["fields"][0]["source-id"] = id.into())
    };
    set_source(1);
    fixture.write(rows([7], 0, ""), WriteMode::Delete).await;
    set_source(2);
    let _ = optimize(&fixture.table, OptimizeMode::Major).await;
    let _ = fixture.run(RemoveDanglingDeletes::new()).await;
    assert_eq!(fixture.rows().await, ["1|1|x", "2|1|x", "3|1|x", "7|1|x", "8|7|x"]);
}

#[tokio::test]
async fn h08_only_the_deletes_that_reach_nothing_go() {
    let fixture = Fixture::create(Fixture::keyed().with_partitioning(["bucket(1, id)"])).await;
    fixture.write(rows([1], 0, ""), WriteMode::Delete).await;
    fixture.write(rows(1..=3, 0, "x"), WriteMode::Append).await;
    fixture.alter(Alteration::SetPartitioning(vec!["part".into()])).await;
    fixture.write(rows([99], 0, ""), WriteMode::Delete).await;

    let pending = Pending::run(&fixture.table, RemoveDanglingDeletes::new()).await;
    fixture.write(rows([2], 0, "new"), WriteMode::Upsert).await;
    assert!(
        matches!(pending.commit().await.unwrap(), Commit::Committed(change) if change.files_removed == 2)
    );
    assert_eq!(fixture.files(FileKind::EqualityDeletes).await.len(), 1);
    assert_eq!(fixture.rows().await, ["1|0|x", "2|0|new", "3|0|x"]);
    assert_eq!(pending.commit().await.unwrap(), Commit::Unneeded);
}

#[tokio::test]
async fn a_filter_on_rows_keeps_the_deletes_of_the_files_that_it_skips() {
    let fixture = Fixture::fragmented(1, 4).await;
    fixture.write(rows([5, 35], 0, ""), WriteMode::Delete).await;
    let expected = fixture.rows().await;
    let report = fixture.table.optimize(Optimize::new().with_filter("id < 15")).await.unwrap();
    assert_eq!((report.files_removed, fixture.rows().await), (2, expected));
}

#[tokio::test]
async fn a_shared_delete_goes_with_the_last_part_that_needs_it() {
    let fixture = Fixture::fragmented(3, 1).await;
    fixture.write(rows([5, 15, 25], 0, ""), WriteMode::Delete).await;
    let (expected, table) = (fixture.rows().await, fixture.with(&[(TARGET, "100")]).await);
    let report = table
        .run(Optimize::new().with_mode(OptimizeMode::Minor), RunOptions::new().with_commit_every(1))
        .await
        .unwrap();
    assert_eq!((report.snapshots.len(), report.files_removed, report.files_added), (3, 1, 3));
    for snapshot in report.snapshots {
        assert_eq!(scan(&table, ScanOptions::new().with_snapshot(snapshot)).await, expected);
    }
}

#[tokio::test]
async fn folded_deletes_conflict_when_their_data_file_was_replaced() {
    let fixture = Fixture::fragmented(1, 2).await;
    fixture.write(rows([5], 0, ""), WriteMode::Delete).await;
    let pending = Pending::run(&fixture.with(&[(TARGET, "100")]).await, Optimize::new()).await;
    assert_eq!(pending.plan.tasks[0].summary.work, "deletes-only");
    let _ = optimize(&fixture.table, OptimizeMode::Full).await;
    assert!(matches!(pending.commit().await.unwrap(), Commit::Conflict(_)));
}

#[tokio::test]
async fn h10_null_keys_and_nan_values() {
    let batch = |keys: &[Option<&str>], numbers: &[f64]| {
        let columns: [(_, ArrayRef, _); 2] = [
            ("key", Arc::new(StringArray::from(keys.to_vec())), true),
            ("number", Arc::new(Float64Array::from(numbers.to_vec())), true),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    for (deleted, expected) in [
        (Some("x"), ["null|3.0", "null|NaN", "y|-2.0"].as_slice()),
        (None, &["x|1.0", "x|NaN", "y|-2.0"]),
    ] {
        let fixture = Fixture::create(NewTable::new("iceberg", batch(&[], &[]).schema())).await;
        fixture.edit(|metadata| {
            metadata["schemas"][0]["identifier-field-ids"] = serde_json::json!([1])
        });
        fixture.write(batch(&[None, Some("x")], &[f64::NAN, f64::NAN]), WriteMode::Append).await;
        fixture
            .write(batch(&[Some("x"), Some("y"), None], &[1.0, -2.0, 3.0]), WriteMode::Append)
            .await;
        fixture.write(batch(&[deleted], &[0.0]), WriteMode::Delete).await;
        assert_eq!(fixture.rows().await, expected);
        let _ = optimize(&fixture.table, OptimizeMode::Full).await;
        assert_eq!(fixture.rows().await, expected);

        // Only a counted NaN keeps the file from being pruned, and only true bounds prune it.
        assert_eq!(
            scan(&fixture.table, ScanOptions::new().with_filter("number > 100")).await.len(),
            1
        );
        let file = fixture.files(FileKind::Data).await.remove(0);
        assert!(
            footer(&file).row_group(0).column(1).statistics().unwrap().max_bytes_opt().is_none()
        );
        std::fs::remove_file(file).unwrap();
        assert!(
            scan(&fixture.table, ScanOptions::new().with_filter("number < -2")).await.is_empty()
        );
    }
}

#[tokio::test]
async fn an_upsert_keeps_the_last_row_of_each_key_even_when_it_spills() {
    let fixture = Fixture::create(Fixture::keyed().with_partitioning(["part"])).await;
    let batches = (0..30).map(|lot| {
        Ok(rows((lot % 15) * 5000..(lot % 15 + 1) * 5000, lot / 15, "some text to fill the memory"))
    });
    let stream = amoro::Rows::new(rows(0..0, 0, "").schema(), futures::stream::iter(batches));
    let table = fixture.open(Context::builder().memory(16 << 20).build().unwrap(), &[]).await;
    let work = table.write(stream, WriteMode::Upsert).await.unwrap().work;
    assert!(work.bytes_spilled > 0 && (work.rows_written, work.rows_deleted) == (75_000, 75_000));
    assert_eq!(scan(&table, ScanOptions::new().with_columns(["part"])).await, vec!["1"; 75_000]);
}

#[tokio::test]
async fn keys_at_the_edges_of_the_deleted_range_are_found() {
    for deleted in [vec![9], vec![10], vec![19, 20], vec![0, 39], vec![-1, 40]] {
        let fixture = Fixture::create(Fixture::keyed()).await;
        for first in [0, 10, 20, 30] {
            fixture.write(rows(first..first + 10, 0, "x"), WriteMode::Append).await;
        }
        for id in &deleted {
            fixture.delete([*id], 0).await;
        }
        let expected = lines(&[rows((0..40).filter(|id| !deleted.contains(id)), 0, "x")]);
        assert_eq!(fixture.rows().await, expected);
        fixture.compact(OptimizeMode::Full).await;
        assert_eq!(fixture.rows().await, expected);
    }
}
