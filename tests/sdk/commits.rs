//! Iceberg's conflicts, lost answers and partial commits. The general cases are in the conformance kit.

use std::io::ErrorKind::{AlreadyExists, ConnectionReset, PermissionDenied, StorageFull, TimedOut};

use amoro::{
    Action, Commit, Context, ExpireSnapshots, FileKind, Location, Optimize, OptimizeMode, Outcome,
    Progress, RewriteManifests, RunOptions, ScanOptions, TableHandle, WriteMode,
};
use serde_json::json;

use crate::support::faults::{Fault, Faulty, Verb, is_commit};
use crate::support::{Fixture, NO_FRAGMENTS, Pending, lines, optimize, rows, scan};

/// Deletes row 1 and updates row 2, and turns those deletes into position deletes.
async fn delete_by_position(writer: TableHandle) {
    let _ = writer.write(rows([1], 0, ""), WriteMode::Delete).await.unwrap();
    let _ = writer.write(rows([2], 0, "new"), WriteMode::Upsert).await.unwrap();
    let _ = optimize(&writer, OptimizeMode::Minor).await;
    let kinds: Vec<_> =
        writer.files(None).await.unwrap().into_iter().map(|file| file.kind).collect();
    assert!(
        kinds.contains(&FileKind::PositionDeletes) && !kinds.contains(&FileKind::EqualityDeletes)
    );
}

#[tokio::test]
async fn h01_a_position_delete_during_compaction_is_a_conflict() {
    for (after_a_retry, version) in [(false, "2"), (true, "2"), (false, "3"), (true, "3")] {
        let fixture = Fixture::fragmented_in(version, 1, 2).await;
        let writer = delete_by_position(fixture.with(&[NO_FRAGMENTS]).await);
        if after_a_retry {
            let table =
                fixture.open(Faulty::at_commit(Fault::Race(Box::pin(writer))).context(), &[]).await;
            assert_eq!(table.optimize(Optimize::new()).await.unwrap().outcome, Outcome::Conflict);
        } else {
            let pending = Pending::run(&fixture.table, Optimize::new()).await;
            writer.await;
            assert!(
                matches!(pending.commit().await.unwrap(), Commit::Conflict(reason) if reason.contains("deleted rows"))
            );
        }
        let expected = lines(&[
            rows((0..20).filter(|id| ![1, 2].contains(id)), 0, "old"),
            rows([2], 0, "new"),
        ]);
        assert_eq!(fixture.rows().await, expected);
        assert_eq!(optimize(&fixture.table, OptimizeMode::Major).await.outcome, Outcome::Committed);
        assert_eq!(fixture.rows().await, expected);
    }
}

#[tokio::test]
async fn h02_an_equality_delete_during_compaction_still_applies() {
    let fixture = Fixture::create(Fixture::keyed()).await;
    for id in 1..=3 {
        fixture.write(rows([id], 0, "old"), WriteMode::Append).await;
    }
    let pending = Pending::run(&fixture.table, Optimize::new()).await;
    fixture.write(rows([2], 0, ""), WriteMode::Delete).await;
    fixture.write(rows([3], 0, "new"), WriteMode::Upsert).await;
    assert!(matches!(pending.commit().await.unwrap(), Commit::Committed(_)));

    assert_eq!(fixture.rows().await, ["1|0|old", "3|0|new"]);
    assert_eq!(fixture.files(FileKind::EqualityDeletes).await.len(), 2);
    let output = fixture
        .table
        .files(None)
        .await
        .unwrap()
        .into_iter()
        .find(|file| file.records == 3)
        .unwrap();
    assert_eq!(output.sequence, Some(3));
    assert_eq!(fixture.table.snapshots().await.unwrap().last().unwrap().operation, "replace");
}

#[tokio::test]
async fn h03_a_lost_answer_is_committed_or_unknown_and_deletes_nothing() {
    let faults = || {
        [
            (Fault::LoseAnswer(TimedOut), Outcome::Committed),
            (Fault::LoseAnswer(AlreadyExists), Outcome::Committed),
            (Fault::Late, Outcome::Unknown),
        ]
    };
    let actions: [(Action, _, _); 3] = [
        (Optimize::new().into(), 4, 1),
        (RewriteManifests::new().into(), 4, 3),
        (ExpireSnapshots::new().with_retain_last(1).into(), 1, 3),
    ];
    for (action, snapshots, files) in actions {
        for (fault, outcome) in faults() {
            let (fixture, store) = (Fixture::fragmented(1, 3).await, Faulty::at_commit(fault));
            let (expected, before) = (fixture.rows().await, fixture.on_disk());
            let table = fixture.open(store.context(), &[]).await;
            assert_eq!(
                table.run(action.clone(), RunOptions::new()).await.unwrap().outcome,
                outcome
            );
            assert!(outcome != Outcome::Unknown || before.keys().all(|file| file.exists()));
            store.0.land_late_writes().await.unwrap();
            assert_eq!(fixture.table.snapshots().await.unwrap().len(), snapshots);
            assert_eq!(
                (fixture.files(FileKind::Data).await.len(), fixture.rows().await),
                (files, expected)
            );
        }
    }
}

#[tokio::test]
async fn h06_the_report_shows_every_failure_and_counts_what_landed() {
    let fixture = Fixture::fragmented(6, 2).await;
    let (expected, mut commits) = (fixture.rows().await, 0);
    let store = Faulty::new(move |verb, path| {
        commits += i32::from(is_commit(verb, path));
        let task_fails = verb == Verb::Put && path.contains("part=3");
        (task_fails || (is_commit(verb, path) && commits == 2))
            .then_some(Fault::Fail(PermissionDenied))
    });
    let report = fixture
        .open(store.context(), &[])
        .await
        .run(Optimize::new(), RunOptions::new().with_commit_every(1))
        .await
        .unwrap();
    assert_eq!((report.outcome, report.failures.len()), (Outcome::Partial, 2));
    assert_eq!((report.snapshots.len(), report.files_removed, report.files_added), (4, 8, 4));
    assert_eq!(fixture.table.snapshots().await.unwrap().len(), 12 + 4);
    assert_eq!(
        fixture.on_disk().keys().filter(|path| path.extension().unwrap() == "parquet").count(),
        12 + 4
    );

    let report = fixture
        .table
        .run(Optimize::new(), RunOptions::new().with_commit_every(1 << 30))
        .await
        .unwrap();
    assert_eq!((report.outcome, report.failures.len()), (Outcome::Committed, 0));
    assert_eq!((report.snapshots.len(), report.files_removed, report.files_added), (1, 4, 2));
    assert_eq!(fixture.rows().await, expected);
}

#[tokio::test]
async fn a_full_disk_at_any_write_leaves_the_table_as_it_was() {
    for victim in ["part=1", "-m0.avro", "snap-", ".metadata.json"] {
        let fixture = Fixture::fragmented(3, 2).await;
        let before = fixture.on_disk();
        let store = Faulty::new(move |verb, path| {
            (verb == Verb::Put && path.contains(victim)).then_some(Fault::Fail(StorageFull))
        });
        let table = fixture.open(store.context(), &[]).await;
        let report = table.optimize(Optimize::new()).await.unwrap();
        assert!(
            report.outcome == Outcome::Failed
                && report.failures[0].message.contains("no storage space"),
            "{report:?}"
        );
        assert!(table.write(rows(0..5, 1, "new"), WriteMode::Upsert).await.is_err());
        assert!(fixture.on_disk() == before, "{victim}");
    }
}

#[tokio::test]
async fn a_passing_failure_is_retried() {
    let (fixture, mut failures) = (Fixture::fragmented(1, 2).await, 0..2);
    let store = Faulty::new(move |_, path| {
        path.ends_with(".parquet").then(|| failures.next()).flatten().map(|_| Fault::Fail(TimedOut))
    });
    assert_eq!(
        optimize(&fixture.open(store.context(), &[]).await, OptimizeMode::Minor).await.outcome,
        Outcome::Committed
    );
}

#[tokio::test]
async fn a_passing_failure_during_the_commit_does_not_waste_the_work() {
    let (fixture, mut failures) = (Fixture::fragmented(1, 2).await, 0..2);
    let store = Faulty::new(move |verb, path| {
        (verb == Verb::Put && path.contains("snap-") && failures.next().is_some())
            .then_some(Fault::Fail(TimedOut))
    });
    assert_eq!(
        optimize(&fixture.open(store.context(), &[]).await, OptimizeMode::Minor)
            .await
            .snapshots
            .len(),
        1
    );
}

#[tokio::test]
async fn cancelling_removes_the_output() {
    let fixture = Fixture::fragmented(8, 2).await;
    let (before, context) = (fixture.on_disk(), fixture.table.context().child());
    let stop = context.clone();
    let context = context.with_progress(move |progress| {
        matches!(progress, Progress::Advanced(_)).then(|| stop.cancel()).unwrap_or(())
    });
    let report = fixture.table.with_context(context).optimize(Optimize::new()).await.unwrap();
    assert_eq!(
        (report.outcome, report.failures[0].kind),
        (Outcome::Failed, Some(amoro::ErrorKind::Cancelled))
    );
    assert!(fixture.on_disk() == before);
}

#[tokio::test]
async fn a_plan_is_refused_after_a_rollback_and_by_another_table() {
    let (fixture, other) = (Fixture::fragmented(1, 3).await, Fixture::fragmented(1, 3).await);
    let foreign = Pending::run(&fixture.table, Optimize::new()).await;
    assert!(
        other.table.table().execute(&foreign.plan.tasks[0], other.table.context()).await.is_err()
    );
    foreign.abort().await;
    assert!(foreign.commit().await.unwrap_err().to_string().contains("is gone"));

    let pending = Pending::run(&other.table, Optimize::new()).await;
    other.edit(|metadata| {
        let earlier = metadata["snapshots"][1]["snapshot-id"].clone();
        (metadata["current-snapshot-id"], metadata["refs"]["main"]["snapshot-id"]) =
            (earlier.clone(), earlier);
    });
    assert!(
        matches!(pending.commit().await.unwrap(), Commit::Conflict(reason) if reason.contains("rolled back"))
    );
}

#[tokio::test]
async fn metadata_that_we_do_not_know_survives() {
    let fixture = Fixture::fragmented(1, 2).await;
    fixture.edit(|metadata| {
        metadata["x-table"] = json!({"a": [1, 2.5]});
        metadata["snapshots"][0]["x-snapshot"] = true.into();
        metadata["schemas"][0]["fields"][0]["x-field"] = "kept".into();
        metadata["refs"]["main"]["min-snapshots-to-keep"] = 7.into();
        metadata["refs"]["audit"] =
            json!({"type": "tag", "snapshot-id": metadata["snapshots"][0]["snapshot-id"]});
    });
    let before = fixture.metadata();
    assert_eq!(optimize(&fixture.table, OptimizeMode::Minor).await.outcome, Outcome::Committed);
    for pointer in
        ["/x-table", "/snapshots/0", "/schemas", "/refs/main/min-snapshots-to-keep", "/refs/audit"]
    {
        assert_eq!(fixture.metadata().pointer(pointer), before.pointer(pointer));
    }
}

#[tokio::test]
async fn statistics_beyond_the_budget_spill_and_are_carried_over() {
    let new = Fixture::keyed().with_property("write.metadata.metrics.default", "full");
    let fixture = Fixture::create(new.with_partitioning(["part"])).await;
    let value = |id: i64| format!("{id:02}{}", "x".repeat(40_000));
    for id in 0..20 {
        fixture.write(rows([id], id.max(1), &value(id)), WriteMode::Append).await;
    }
    let (tight, expected) = (|| Context::builder().memory(16 << 20), fixture.rows().await);
    let nowhere = fixture.open(tight().spill_dir("/no/such/folder").build().unwrap(), &[]).await;
    assert!(nowhere.files(None).await.unwrap_err().to_string().contains("cannot spill"));

    let table = fixture.open(tight().build().unwrap(), &[]).await;
    let report = table.run(RewriteManifests::new(), RunOptions::new()).await.unwrap();
    assert_eq!(report.outcome, Outcome::Committed);
    assert_eq!(optimize(&table, OptimizeMode::Major).await.files_removed, 2);
    assert_eq!(fixture.rows().await, expected);

    // Only true bounds keep a scan away from these.
    let files = table.files(None).await.unwrap();
    let others = files.iter().filter(|file| !file.path.contains("part=19/"));
    others.for_each(|file| std::fs::remove_file(file.path.trim_start_matches("file://")).unwrap());
    let last = ScanOptions::new().with_filter("value > '19'");
    assert_eq!(scan(&table, last).await, [format!("19|19|{}", value(19))]);
}

#[tokio::test]
async fn an_unused_file_goes_although_one_connection_breaks() {
    for (failures, stays) in [
        (vec![ConnectionReset], false),
        (vec![ConnectionReset, ConnectionReset], true),
        (vec![PermissionDenied], true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("unused");
        std::fs::write(&file, "1").unwrap();
        let mut coming = failures.clone();
        let faulty = Faulty::new(move |_, _| coming.pop().map(Fault::Fail));
        let location = Location::parse(file.to_str().unwrap()).unwrap();
        faulty.context().storage().discard(&[location]).await;
        assert_eq!(file.exists(), stays, "{failures:?}");
    }
}
