//! Expiry of snapshots and of data.

use std::sync::Arc;

use amoro::arrow_array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use amoro::{
    Alteration, Amoro, Commit, ErrorKind, ExpireData, ExpireSnapshots, FileKind, Moment, NewTable,
    OpenOptions, Optimize, Outcome, Ref, RefKind, RemoveOrphans, RunOptions, ScanOptions,
    WriteMode,
};
use serde_json::json;

use crate::support::{Fixture, Pending, days, plant, rows, scan};

fn all_but_the_last() -> ExpireSnapshots {
    ExpireSnapshots::new().with_retain_last(1)
}

async fn compacted() -> Fixture {
    let fixture = Fixture::fragmented(1, 3).await;
    let _ = fixture.run(Optimize::new()).await;
    fixture
}

#[tokio::test]
async fn by_age_count_and_id_with_a_dry_run_that_tells_the_same() {
    let fixture = Fixture::fragmented(1, 4).await;
    let statistics = plant(fixture.path.join("metadata/1.stats"), days(0));
    fixture.edit(|metadata| {
        metadata["statistics"] = json!([{"snapshot-id": metadata["snapshots"][0]["snapshot-id"], "statistics-path": statistics}]);
    });
    fixture.age(days(6));
    let _ = fixture.run(Optimize::new()).await;
    fixture.write(rows([99], 0, "new"), WriteMode::Append).await;
    let (ids, expected) = (fixture.snapshot_ids().await, fixture.rows().await);

    let named = fixture.run(ExpireSnapshots::new().with_snapshot(&ids[0])).await;
    assert_eq!((named.cleanup.snapshots_expired, statistics.exists()), (1, false));
    assert_eq!(fixture.metadata()["statistics"], json!([]));
    let _ = fixture.run(ExpireSnapshots::new().with_older_than(days(1)).with_retain_last(4)).await;
    assert_eq!(fixture.snapshot_ids().await, ids[2..]);

    let before = fixture.on_disk();
    let planned = fixture
        .table
        .run(ExpireSnapshots::new(), RunOptions::new().with_dry_run(true))
        .await
        .unwrap();
    assert!(
        planned.outcome == Outcome::Planned
            && planned.tasks[0].targets.len() == 2
            && fixture.on_disk() == before
    );
    let done = fixture.run(ExpireSnapshots::new()).await;
    let gone: Vec<_> = before.keys().filter(|file| !file.exists()).collect();
    let old_metadata =
        gone.iter().filter(|file| file.extension().unwrap() == "json").count() as u64;
    assert_eq!((done.cleanup.files_deleted, old_metadata), (gone.len() as u64, 2));
    assert_eq!(planned.cleanup, done.cleanup);
    assert_eq!((fixture.stored(".parquet").len(), fixture.rows().await), (2, expected));
    assert_eq!(fixture.run(ExpireSnapshots::new()).await.outcome, Outcome::NothingToDo);

    for wrong in
        [all_but_the_last().with_retain_last(0), ExpireSnapshots::new().with_snapshot(&ids[5])]
    {
        assert_eq!(fixture.try_run(wrong).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn h15_branches_tags_and_cherry_picks() {
    let fixture = Fixture::fragmented(1, 3).await;
    let ids = fixture.snapshot_ids().await;
    let (mut audit, mut old) =
        (Ref::new(RefKind::Branch, "audit"), Ref::new(RefKind::Tag, "old").with_snapshot(&ids[1]));
    (audit.min_snapshots, old.max_age_ms) = (Some(2), Some(1000));
    for new in [audit, old, Ref::new(RefKind::Tag, "kept").with_snapshot(&ids[0])] {
        fixture.alter(Alteration::CreateRef(new)).await;
    }
    let on_branch = OpenOptions::new().with_branch("audit");
    let branch =
        Amoro::new().unwrap().open_with(fixture.path.to_str().unwrap(), &on_branch).await.unwrap();
    for id in 50..53 {
        let _ = branch.write(rows([id], 0, "audit"), WriteMode::Append).await.unwrap();
    }
    let _ = fixture.run(Optimize::new()).await;
    // A staged twin of main's last append, with the same files.
    fixture.write(rows([60], 0, "picked"), WriteMode::Append).await;
    fixture.edit(|metadata| {
        let snapshots = metadata["snapshots"].as_array_mut().unwrap();
        let mut staged = snapshots.last().unwrap().clone();
        staged["snapshot-id"] = 1.into();
        snapshots.push(staged);
    });
    fixture.write(rows([61], 0, "last"), WriteMode::Append).await;
    fixture.age(days(9));
    let read = async |name| scan(&fixture.table, ScanOptions::new().with_snapshot(name)).await;
    let before = [read("main").await, read("audit").await, read("kept").await];

    let report = fixture.run(ExpireSnapshots::new().with_older_than(days(1))).await;
    assert_eq!(
        (report.cleanup.snapshots_expired, report.cleanup.refs_removed),
        (6, vec!["old".into()])
    );
    assert_eq!([read("main").await, read("audit").await, read("kept").await], before);
    assert_eq!(before.map(|rows| rows.len()), [32, 33, 10]);
    assert_eq!(fixture.snapshot_ids().await.len(), 4);
}

#[tokio::test]
async fn h16_a_stopped_flink_job_can_resume() {
    const JOB: &str = "0123456789abcdef0123456789abcdef";
    let fixture = Fixture::fragmented(1, 3).await;
    // A checkpoint that was written, and never committed.
    let (known, ids) = (fixture.on_disk(), fixture.snapshot_ids().await);
    fixture.write(rows([77], 0, "pending"), WriteMode::Append).await;
    let new = |ending| {
        fixture
            .stored(ending)
            .into_iter()
            .find(|file| !known.contains_key(std::path::Path::new(file)))
            .unwrap()
    };
    let (data, pending) =
        (new(".parquet"), fixture.path.join(format!("metadata/{JOB}-op-00000-0-8-00001.avro")));
    std::fs::copy(new("-m0.avro"), &pending).unwrap();
    fixture.edit(|metadata| {
        for list in ["snapshots", "snapshot-log"] {
            metadata[list].as_array_mut().unwrap().pop();
        }
        let last = &mut metadata["snapshots"][2];
        (last["summary"]["flink.job-id"], last["summary"]["flink.max-committed-checkpoint-id"]) =
            (JOB.into(), "7".into());
        let id = last["snapshot-id"].clone();
        (metadata["current-snapshot-id"], metadata["refs"]["main"]["snapshot-id"]) =
            (id.clone(), id);
    });
    let _ = fixture.run(Optimize::new()).await;
    let _ = fixture.run(Optimize::new().with_order(amoro::Order::Sort(vec!["id".into()]))).await;
    fixture.age(days(30));

    let report = fixture.run(ExpireSnapshots::new()).await;
    assert!(report.cleanup.snapshots_expired == 2 && report.notes[0].contains("Flink"));
    assert_eq!(fixture.run(RemoveOrphans::new()).await.cleanup.files_deleted, 2);
    let snapshots = fixture.table.snapshots().await.unwrap();
    assert!(
        snapshots[0].id == ids[2]
            && snapshots.windows(2).all(|pair| pair[1].parent.as_ref() == Some(&pair[0].id))
    );
    assert!(pending.exists() && std::path::Path::new(&data).exists());
}

#[tokio::test]
async fn what_a_ref_reaches_by_the_time_of_the_commit_stays() {
    let fixture = compacted().await;
    let (ids, pending) =
        (fixture.snapshot_ids().await, Pending::run(&fixture.table, all_but_the_last()).await);
    fixture
        .alter(Alteration::CreateRef(Ref::new(RefKind::Tag, "late").with_snapshot(&ids[1])))
        .await;
    assert!(
        matches!(pending.commit().await.unwrap(), Commit::Committed(change) if change.cleanup.snapshots_expired == 2)
    );
    assert_eq!(scan(&fixture.table, ScanOptions::new().with_snapshot("late")).await.len(), 20);
}

#[tokio::test]
async fn a_manifest_that_cannot_be_read_stops_all_deleting() {
    let fixture = compacted().await;
    let first = fixture.metadata()["snapshots"][0]["manifest-list"]
        .as_str()
        .unwrap()
        .replace("file://", "");
    std::fs::write(&first, "Obj\x01").unwrap();
    fixture.age(days(3));
    let before = fixture.on_disk();
    for error in
        [fixture.try_run(all_but_the_last()).await, fixture.try_run(RemoveOrphans::new()).await]
    {
        assert!(error.unwrap_err().to_string().contains(&first) && fixture.on_disk() == before);
    }
    assert_eq!(
        fixture.run(all_but_the_last().with_keep_files(true)).await.cleanup.files_deleted,
        0
    );
    let _ = fixture.run(RemoveOrphans::new()).await;
    assert_eq!((fixture.stored(".parquet").len(), fixture.rows().await.len()), (1, 30));
}

fn events(ages_in_days: &[Option<u64>]) -> RecordBatch {
    let times =
        ages_in_days.iter().map(|age| Some(Moment::from(days((*age)?)).timestamp_ms() * 1000));
    let times = TimestampMicrosecondArray::from_iter(times);
    let texts = StringArray::from_iter(
        (0..times.len()).map(|row| Some(times.value_as_date(row)?.to_string())),
    );
    let columns: [(_, ArrayRef, _); 2] =
        [("at", Arc::new(times), true), ("day", Arc::new(texts), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

#[tokio::test]
async fn h17_retention_counts_from_the_last_write_and_spares_nulls() {
    for (level, partitioning, left) in [("partition", "day(at)", 4), ("file", "bucket(1, day)", 5)]
    {
        let new = NewTable::new("iceberg", events(&[]).schema()).with_partitioning([partitioning]);
        let settings = [("field", "at"), ("retention-time", "3d"), ("level", level)];
        let fixture = Fixture::create(settings.iter().fold(new, |new, (key, value)| {
            new.with_property(format!("data-expire.{key}"), *value)
        }))
        .await;
        for ages in [&[Some(20)][..], &[Some(12), None], &[Some(8)], &[Some(8)], &[Some(7)]] {
            fixture.write(events(ages), WriteMode::Append).await;
        }
        fixture.age(days(7));
        assert_eq!(fixture.run(ExpireData::new()).await.outcome, Outcome::Committed);
        for _ in 0..2 {
            let _ = fixture.run(Optimize::new()).await;
            let _ = fixture.run(all_but_the_last()).await;
            let again = fixture.run(ExpireData::new()).await;
            assert!(again.outcome == Outcome::NothingToDo && again.notes.is_empty());
        }
        assert_eq!(fixture.rows().await.len(), left);
        assert_eq!(
            scan(&fixture.table, ScanOptions::new().with_filter("at IS NULL")).await.len(),
            1
        );
    }
}

#[tokio::test]
async fn a_day_expires_only_when_all_of_it_has() {
    let fixture =
        Fixture::create(NewTable::new("iceberg", events(&[]).schema()).with_partitioning(["day"]))
            .await;
    fixture.write(events(&[Some(4), Some(3), Some(2)]), WriteMode::Append).await;
    assert_eq!(
        fixture
            .run(ExpireData::new().with_column("day").with_older_than(days(3)))
            .await
            .files_removed,
        1
    );
}

#[tokio::test]
async fn deletes_stay_for_the_files_that_do() {
    let fixture =
        Fixture::create(Fixture::keyed().with_property("data-expire.level", "file")).await;
    fixture.write(rows([1, 2], 0, "old"), WriteMode::Append).await;
    fixture.write(rows([3, 4], i64::MAX, "young"), WriteMode::Append).await;
    for deleted in [&[1, 3][..], &[2]] {
        fixture.write(rows(deleted.iter().copied(), 0, ""), WriteMode::Delete).await;
    }
    // Zero is too small for a time in the unit that is assumed.
    let unsure = fixture.run(ExpireData::new().with_column("part").with_older_than(days(1))).await;
    assert!(unsure.outcome == Outcome::NothingToDo && unsure.notes[0].contains("number-format"));
    fixture.set("data-expire.datetime-number-format", "TIMESTAMP_S").await;
    assert_eq!(
        fixture
            .run(ExpireData::new().with_column("part").with_older_than(days(1)))
            .await
            .files_removed,
        2
    );
    assert_eq!(
        (fixture.rows().await.len(), fixture.files(FileKind::EqualityDeletes).await.len()),
        (1, 1)
    );
}
