//! Locks, other engines' writers, and runs that died.

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::path::PathBuf;
use std::time::Duration;

use amoro::OptimizeMode::{Full, Minor};
use amoro::{Commit, Optimize, Order, Outcome, WriteMode};

use super::{SCHEDULE, VERSIONS, refusal, with_a_log};
use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{Fixture, Pending, optimize, plant, rows, set_age, sweep_all};

const SHARED: (&str, &str) = ("hudi.lock", "filesystem");

#[tokio::test]
async fn a_live_writer_needs_a_shared_lock() {
    let table = with_a_log("9").await;
    let theirs = table.die_writing([20], 1).await;
    fs::write(table.heartbeat(&theirs), "").unwrap();
    let before = table.on_disk();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("--writers-stopped"));
    assert!(table.on_disk() == before);
    assert_eq!(optimize(&table.with(&[SHARED]).await, Minor).await.outcome, Outcome::Committed);
}

#[tokio::test]
async fn javas_lock_is_awaited_until_it_expires() {
    let table = with_a_log("6").await;
    let lock = plant(table.path.join(".hoodie/lock"), Duration::from_secs(90));
    let impatient = table.with(&[SHARED, ("hoodie.write.lock.wait_time_ms", "50")]).await;
    assert_eq!(impatient.optimize(Optimize::new()).await.unwrap().outcome, Outcome::Conflict);
    assert!(lock.exists());
    let expiring = table.with(&[SHARED, ("hoodie.write.lock.filesystem.expire", "1")]).await;
    assert_eq!(optimize(&expiring, Minor).await.outcome, Outcome::Committed);
    assert!(!lock.exists());
}

#[tokio::test]
async fn a_running_compaction_is_left_alone_and_a_dead_one_is_finished_at_once() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        let (expected, running) =
            (table.rows().await, Pending::run(&table.with(&[]).await, Optimize::new()).await);
        assert!(optimize(&table.table, Minor).await.notes.concat().contains("under way"));
        assert_eq!(table.run(sweep_all()).await.outcome, Outcome::NothingToDo);
        drop(running);
        table.compact(Minor).await;
        assert_eq!((table.rows().await, table.stored(".parquet").len()), (expected, 2));
    }
}

#[tokio::test]
async fn our_clustering_gives_way_to_a_write_and_a_scheduled_one_does_not() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        table.compact(Minor).await;
        table.upsert([20], 0, "").await;
        let clustering = Pending::run(&table.with(&[]).await, Optimize::new()).await;
        table.upsert([2], 0, "won").await;
        assert!(matches!(clustering.commit().await.unwrap(), Commit::Conflict(_)));
        clustering.abort().await;
        assert!(table.rows().await.contains(&"2|0|won".into()) && table.rows().await.len() == 11);

        table.compact(Minor).await;
        let _ = optimize(&table.with(&[SCHEDULE]).await, Full).await;
        assert!(
            refusal(table.table.write(rows([2], 0, ""), WriteMode::Upsert).await)
                .contains("clustering")
        );
    }
}

#[tokio::test]
async fn a_timeline_from_another_zone_is_refused() {
    let table = with_a_log("6").await;
    table.declare("hoodie.table.timeline.timezone=-05:00");
    assert!(refusal(table.try_run(Optimize::new()).await).contains("hudi.timeline.timezone"));
}

#[tokio::test]
async fn an_attempt_that_ends_after_another_was_committed_leaves_no_rows() {
    let table = with_a_log("9").await;
    table.compact(Full).await;
    let expected = table.rows().await;
    let first = Pending::run(&table.table, sort()).await;
    let task = first.plan.tasks[0].clone();
    let commit = async move { assert!(matches!(first.commit().await, Ok(Commit::Committed(_)))) };
    let mut race = Some(Fault::Race(Box::pin(commit)));
    let store = Faulty::new(move |verb, path| {
        race.take_if(|_| verb == Verb::Put && path.ends_with(".parquet"))
    });
    let late = table.open(store.context(), &[]).await;
    let refusal = late.table().execute(&task, late.context()).await.unwrap_err();
    assert_eq!((refusal.kind(), table.rows().await), (amoro::ErrorKind::Conflict, expected));
}

fn sort() -> Optimize {
    Optimize::new().with_order(Order::Sort(vec!["id DESC".into()]))
}

#[tokio::test]
async fn an_attempt_begins_no_file_once_another_was_committed() {
    let table = with_a_log("9").await;
    table.compact(Full).await;
    let first = Pending::run(&table.table, sort()).await;
    let task = &first.plan.tasks[0];
    // An executor that has run a task of the plan does not look the plan up again.
    let executor = table.with(&[]).await;
    executor.table().execute(task, executor.context()).await.unwrap();
    assert!(matches!(first.commit().await, Ok(Commit::Committed(_))));

    let dying =
        Faulty::new(|verb, _| (verb == Verb::Delete).then_some(Fault::Fail(PermissionDenied)));
    let before = table.on_disk();
    let refusal = executor.table().execute(task, &dying.context()).await.unwrap_err();
    assert_eq!(refusal.kind(), amoro::ErrorKind::Conflict);
    assert!(table.on_disk() == before);
}

/// Sorts a table of ten rows. Returns the file of an attempt that outlived the commit, and died.
async fn with_a_late_attempt(version: &str) -> (Fixture, PathBuf) {
    let table = with_a_log(version).await;
    table.compact(Full).await;
    let first = Pending::run(&table.table, sort()).await;
    let before = table.on_disk();
    table.table.table().execute(&first.plan.tasks[0], table.table.context()).await.unwrap();
    let is_new = |path: &PathBuf| {
        !before.contains_key(path) && path.extension().is_some_and(|end| end == "parquet")
    };
    let (late, content) = table.on_disk().into_iter().find(|(path, _)| is_new(path)).unwrap();
    assert!(matches!(first.commit().await, Ok(Commit::Committed(_))));
    fs::write(&late, content).unwrap();
    set_age(&late, Duration::from_secs(60));
    (table, late)
}

#[tokio::test]
async fn a_delete_reaches_the_file_of_a_dead_late_attempt() {
    for version in VERSIONS {
        let (table, late) = with_a_late_attempt(version).await;
        assert_eq!(table.run(sweep_all()).await.outcome, Outcome::NothingToDo);
        assert!(late.exists() && table.rows().await.len() == 20);
        table.delete(0..10, 0).await;
        assert_eq!(table.rows().await.len(), 0);
    }
}
