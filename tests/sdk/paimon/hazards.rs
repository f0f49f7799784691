use std::fs;

use amoro::OptimizeMode::{Full, Minor};
use amoro::{
    Action, Alteration, Commit, ErrorKind, ExpireSnapshots, FileKind, Optimize, Order, Ref,
    RefKind, Report, RunOptions, ScanOptions, WriteMode,
};

use super::{VECTORS, appended, expire_all, keyed, sweep_all};
use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{Fixture, Pending, optimize, rows, scan};

#[tokio::test]
async fn h21_delete_records_stay_until_the_top_level() {
    let table = keyed(&[("compaction.small-file-ratio", "0")]).await;
    table.upsert(0..5000, 0, "old").await;
    table.compact(Full).await;
    table.delete([7], 0).await;
    table.upsert([8], 0, "new").await;
    table.delete([8], 0).await;
    // These overlap nothing, so their files could move up unread.
    table.delete([9000], 0).await;
    table.upsert([9001], 0, "new").await;
    let before = table.rows().await;
    assert_eq!(before.len(), 4999);

    table.compact(Minor).await;
    assert_eq!(table.tree().await, [(4, 1), (4, 1), (4, 1), (4, 1), (5, 5000)]);
    assert!(table.rows().await == before);
    table.compact(Full).await;
    assert_eq!(table.tree().await, [(5, 1), (5, 4998)]);
    assert!(table.rows().await == before);
}

#[tokio::test]
async fn h22_the_sequence_field_outranks_arrival() {
    let table = keyed(&[("sequence.field", "part")]).await;
    table.upsert(0..5000, 5, "old").await;
    table.compact(Full).await;
    table.delete([1], 9).await;
    table.upsert([1], 7, "late").await;
    table.upsert([2], 4, "stale").await;
    table.upsert([3], 5, "tied").await;
    for step in [None, Some(Minor), Some(Full)] {
        if let Some(mode) = step {
            table.compact(mode).await;
        }
        let some = scan(&table.table, ScanOptions::new().with_filter("id between 1 and 3")).await;
        assert_eq!(some, ["2|5|old", "3|5|tied"]);
    }
}

#[tokio::test]
async fn h22_of_equal_sequence_numbers_the_newer_level_wins() {
    // A writer that began on the empty table numbers its records from zero too.
    let table = keyed(&[]).await;
    let (send, receive) = futures::channel::mpsc::unbounded();
    let slow =
        table.table.write(amoro::Rows::new(rows([], 0, "").schema(), receive), WriteMode::Upsert);
    let mut slow = std::pin::pin!(slow);
    assert!(tokio::time::timeout(std::time::Duration::from_secs(1), &mut slow).await.is_err());
    table.upsert(0..5000, 0, "old").await;
    table.compact(Full).await;
    send.unbounded_send(Ok(rows([0], 0, "new"))).unwrap();
    drop(send);
    let _ = slow.await.unwrap().into_result().unwrap();
    assert!(table.table.files(None).await.unwrap().iter().any(|file| file.sequence == Some(0)));
    table.upsert([6000], 0, "other").await;
    for step in [None, Some(Minor), Some(Full)] {
        if let Some(mode) = step {
            table.compact(mode).await;
        }
        assert_eq!(scan(&table.table, ScanOptions::new().with_filter("id = 0")).await, ["0|0|new"]);
    }
}

#[tokio::test]
async fn h23_a_lone_file_loses_its_deleted_rows_with_its_vector() {
    let table = keyed(&[VECTORS]).await;
    table.upsert(0..5000, 0, "old").await;
    table.compact(Full).await;
    table.delete([1, 2], 0).await;
    table.compact(Minor).await;
    assert_eq!(
        (table.tree().await, table.files(FileKind::PositionDeletes).await.len()),
        (vec![(5, 5000)], 1)
    );
    let before = table.rows().await;

    assert_eq!(optimize(&table.table, Full).await.commits, 1);
    assert_eq!(
        (table.tree().await, table.files(FileKind::PositionDeletes).await.len()),
        (vec![(5, 4998)], 0)
    );
    assert!(table.rows().await == before);
}

#[tokio::test]
async fn h23_the_changelog_has_each_change_once() {
    for producer in ["lookup", "full-compaction"] {
        let table = keyed(&[("changelog-producer", producer)]).await;
        table.upsert([1, 2, 3], 0, "a").await;
        table.compact(Full).await;
        table.upsert([1, 4], 0, "b").await;
        table.upsert([1], 0, "c").await;
        table.delete([2, 9], 0).await;
        table.compact(Full).await;
        let inserts = ["0|1|0|a", "0|2|0|a", "0|3|0|a", "0|4|0|b"];
        assert_eq!(
            table.changelog().await,
            [&inserts[..], &["1|1|0|a", "2|1|0|c", "3|2|0|a"]].concat()
        );
    }
}

#[tokio::test]
async fn h24_an_insert_during_a_sort_is_there_once() {
    let table = Fixture::create(appended(&[])).await;
    for id in [3, 1] {
        table.write(rows([id], 0, ""), WriteMode::Append).await;
    }
    let sort =
        Pending::run(&table.table, Optimize::new().with_order(Order::Sort(vec!["id".into()])))
            .await;
    table.write(rows([2], 0, ""), WriteMode::Append).await;
    assert!(matches!(sort.commit().await.unwrap(), Commit::Committed(_)));
    assert_eq!(
        (table.rows().await, table.tree().await),
        (["1|0|", "2|0|", "3|0|"].map(String::from).into(), vec![(0, 1), (0, 2)])
    );
}

/// A tag holds two files that were merged since, and one that was moved up.
async fn tagged() -> Fixture {
    let table = keyed(&[("compaction.small-file-ratio", "0")]).await;
    for ids in [0..5, 3..8, 100..105] {
        table.upsert(ids, 0, "old").await;
    }
    table.alter(Alteration::CreateRef(Ref::new(RefKind::Tag, "kept"))).await;
    table.upsert([1], 0, "new").await;
    table.compact(Full).await;
    table
}

#[tokio::test]
async fn h25_tags_and_moved_files_outlive_their_snapshots() {
    let table = tagged().await;
    let at_tag = async || scan(&table.table, ScanOptions::new().with_snapshot("kept")).await;
    let before = (table.rows().await, at_tag().await);
    let _ = (table.run(expire_all()).await, table.run(sweep_all()).await);
    assert_eq!((table.rows().await, at_tag().await), before);
    assert_eq!(table.stored(".parquet").len(), 4);

    table.alter(Alteration::DropRef(RefKind::Tag, "kept".into())).await;
    let _ = table.run(sweep_all()).await;
    assert_eq!((table.rows().await, table.stored(".parquet").len()), (before.0, 2));
}

#[tokio::test]
async fn h25_a_failed_read_never_means_no_files() {
    for action in [Action::from(expire_all()), sweep_all().into()] {
        let table = tagged().await;
        let (before, mut refusals) = (table.on_disk(), 0);
        for path in before.keys().filter(|path| {
            path.extension().is_none() && path.parent().unwrap().ends_with("manifest")
        }) {
            fs::remove_file(path).unwrap();
            let fresh = table.with(&[]).await;
            refusals += usize::from(
                fresh
                    .run(action.clone(), RunOptions::new())
                    .await
                    .and_then(Report::into_result)
                    .is_err(),
            );
            fs::write(path, &before[path]).unwrap();
            assert!(table.on_disk() == before, "without {path:?}");
        }
        assert!(refusals >= 15);

        let store = Faulty::new(|verb, path| {
            (verb == Verb::Get && path.ends_with("tag-kept"))
                .then_some(Fault::Fail(std::io::ErrorKind::PermissionDenied))
        });
        let blind = table.open(store.context(), &[]).await;
        assert!(blind.run(action, RunOptions::new()).await.and_then(Report::into_result).is_err());
        assert!(table.on_disk() == before);
    }
}

#[tokio::test]
async fn h26_a_consumer_keeps_its_snapshots_and_their_changelog() {
    let table = keyed(&[("changelog-producer", "input")]).await;
    for id in 1..=10 {
        table.upsert([id], 0, "").await;
    }
    fs::create_dir(table.path.join("consumer")).unwrap();
    fs::write(table.path.join("consumer/consumer-job"), r#"{"nextSnapshot": 4}"#).unwrap();
    let before = table.on_disk();
    let zero = table.try_run(ExpireSnapshots::new().with_retain_last(0)).await.unwrap_err();
    assert!(zero.kind() == ErrorKind::InvalidInput && table.on_disk() == before);

    assert!(table.run(expire_all()).await.notes.concat().contains("`job`"));
    let _ = table.run(sweep_all()).await;
    assert_eq!(table.snapshot_ids().await, Vec::from_iter((4..=10).map(|id| id.to_string())));
    assert_eq!(table.changelog().await, [10, 4, 5, 6, 7, 8, 9].map(|id| format!("0|{id}|0|")));
    let refs = table.table.refs().await.unwrap();
    assert!(refs.iter().any(|one| one.kind == RefKind::Consumer && one.name == "job"));
}
