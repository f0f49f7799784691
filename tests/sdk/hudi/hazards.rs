//! H28 needs a reader of the metadata table, so it is in `tests/engines/quick`.

use std::fs;
use std::time::Duration;

use amoro::OptimizeMode::{Full, Minor};
use amoro::{Amoro, ExpireSnapshots, FileKind, OpenOptions, Outcome, ScanOptions, View, WriteMode};
use amoro_optimizer::avro::{Container, Shape};

use super::{EXECUTE, SCHEDULE, VERSIONS, definition, with_a_log};
use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{
    Fixture, Pending, expire_all, optimize, overtake, plant, rows, scan, sweep_all,
};

async fn in_base_files(table: &Fixture) -> Vec<String> {
    scan(&table.table, ScanOptions::new().with_view(View::ReadOptimized)).await
}

#[tokio::test]
async fn h27_cleaning_spares_a_pending_plan_and_a_pending_insert() {
    let table = with_a_log("9").await;
    // A compaction starts and ends within this write, whose log is then older than its base file.
    let compactor = table.table.clone();
    let mut race =
        Some(Fault::Race(Box::pin(async move { drop(optimize(&compactor, Minor).await) })));
    let store = Faulty::new(move |verb, path| {
        race.take_if(|_| verb == Verb::Put && path.contains(".log."))
    });
    let slow = table.open(store.context(), &[]).await;
    let _ =
        slow.write(rows([2], 0, "slow"), WriteMode::Upsert).await.unwrap().into_result().unwrap();
    let ([base], [log]) =
        (&table.files(FileKind::Data).await[..], &table.files(FileKind::Changes).await[..])
    else {
        panic!()
    };
    assert!(
        log.rsplit_once(".log.").unwrap().0.rsplit('_').next()
            < base.trim_end_matches(".parquet").rsplit('_').next()
    );

    let _ = optimize(&table.with(&[SCHEDULE]).await, Minor).await;
    table.upsert([20], 1, "").await;
    table.upsert([21], 1, "").await;
    let clean = async { assert_eq!(table.run(expire_all()).await.cleanup.files_deleted, 2) };
    assert_eq!(overtake(&table.table, rows([30], 2, "inserted"), clean).await, Outcome::Committed);

    assert_eq!(optimize(&table.with(&[EXECUTE]).await, Minor).await.outcome, Outcome::Committed);
    let found = in_base_files(&table).await;
    assert!(
        found.len() == 13
            && ["1|0|new", "2|0|slow", "30|2|inserted"]
                .iter()
                .all(|row| found.contains(&row.to_string()))
    );
}

/// A delete block whose ordering value is text, laid out by hand from Hudi's format.
fn delete_block(instant: &str, key: &str, ordering: &str) -> Vec<u8> {
    let text =
        |branch: u8, text: &str| [&[branch * 2, text.len() as u8 * 2], text.as_bytes()].concat();
    let list = [vec![2], text(1, key), text(1, "part=0"), text(7, ordering), vec![0]].concat();
    let (int, long) = (
        |number: usize| (number as u32).to_be_bytes().to_vec(),
        |number: usize| (number as u64).to_be_bytes().to_vec(),
    );
    let head = [int(1), int(1), int(1), int(0), int(instant.len()), instant.into()].concat();
    let body = [head, long(list.len() + 8), int(3), int(list.len()), list, int(0)].concat();
    [b"#HUDI#".to_vec(), long(body.len() + 8), body.clone(), long(body.len() + 14)].concat()
}

#[tokio::test]
async fn h29_archived_changes_are_compacted_and_a_stale_delete_loses() {
    for version in VERSIONS {
        let table = Fixture::create(
            definition(version).with_property("hoodie.table.precombine.field", "value"),
        )
        .await;
        table.upsert(0..4, 0, "2024-02").await;
        table.upsert([1], 0, "2024-03").await;
        for (id, ordering) in [(2, "2024-01"), (3, "2024-09")] {
            table.delete([id], 0).await;
            let (log, instant) = (
                table.files(FileKind::Changes).await.pop().unwrap(),
                table.snapshot_ids().await.pop().unwrap(),
            );
            fs::write(log, delete_block(&instant, &format!("id:{id},part:0"), ordering)).unwrap();
        }
        table.archive(&table.snapshot_ids().await[2]);

        table.compact(Minor).await;
        assert_eq!(in_base_files(&table).await, ["0|0|2024-02", "1|0|2024-03", "2|0|2024-02"]);
    }
}

/// Archives all that Java's archiver may. It stops at the commit before a pending write, and at a
/// replace commit unless the last clean retained nothing that is as old.
fn archive_as_java(table: &Fixture) {
    let timeline = table.timeline();
    let ending = |end: &'static str| {
        timeline.iter().filter(move |(_, path)| path.to_str().unwrap().ends_with(end))
    };
    let mut cleaned_up_to = String::new();
    if let Some((_, plan)) = ending(".clean.requested").next_back() {
        let file = fs::read(plan).unwrap();
        let container = Container::open(&file).unwrap();
        let shape = Shape::parse(&container.schema().unwrap()).unwrap();
        let read = |_: &_, input: &mut &[u8]| {
            shape.to_json(input).map(|plan| {
                cleaned_up_to =
                    plan["earliestInstantToRetain"]["timestamp"].as_str().unwrap().into()
            })
        };
        container.records(read).unwrap();
    }
    let commits = Vec::from_iter(ending("commit").map(|(time, _)| time));
    let pending =
        ending("commit.requested").map(|(time, _)| time).find(|time| !commits.contains(time));
    let newest =
        commits.iter().copied().rfind(|time| pending.is_none_or(|pending| *time < pending));
    let replacing =
        ending(".replacecommit").map(|(time, _)| time).find(|time| **time >= cleaned_up_to);
    table.archive(newest.into_iter().chain(replacing).min().unwrap());
}

#[tokio::test]
async fn h30_the_archiver_can_trust_our_cleans_and_rollbacks() {
    for (version, retained, has_dead_write) in
        [("6", 1, false), ("9", 1, false), ("9", 5, false), ("6", 1, true), ("9", 1, true)]
    {
        let table = with_a_log(version).await;
        table.upsert(10..20, 0, "old").await;
        table.compact(Full).await;
        if has_dead_write {
            table.die_writing([3, 50], 0).await;
        }
        for id in 100..104 {
            table.upsert([id], 1, "").await;
        }
        let (expected, instants) = (table.rows().await, table.timeline().len());

        let _ = table.run(ExpireSnapshots::new().with_retain_last(retained)).await;
        archive_as_java(&table);
        assert!(table.timeline().len() < instants);
        assert_eq!(table.stored(".replacecommit").is_empty(), retained == 1 && !has_dead_write);
        assert_eq!(table.rows().await, expected);

        let _ = (table.run(sweep_all()).await, table.run(expire_all()).await);
        table.upsert([100], 1, "").await;
        archive_as_java(&table);
        assert_eq!((table.snapshot_ids().await.len(), table.rows().await), (1, expected));
    }
}

#[tokio::test]
async fn h31_only_the_dead_write_is_rolled_back() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        let (dead, live) = (table.die_writing([2, 20], 0).await, table.die_writing([30], 1).await);

        // The third is pending with no heartbeat when the plan lists the timeline, and then completes.
        table.upsert([40], 2, "slow").await;
        let (_, completed) = table
            .timeline()
            .into_iter()
            .rfind(|(_, path)| path.extension().unwrap() == "deltacommit")
            .unwrap();
        let aside = table.path.with_file_name("aside");
        fs::rename(&completed, &aside).unwrap();
        fs::write(table.heartbeat(&live), "").unwrap();
        plant(table.heartbeat(&dead), Duration::from_secs(180));

        let options = OpenOptions::new().with_writers_stopped(true);
        let sweeper =
            Amoro::new().unwrap().open_with(table.path.to_str().unwrap(), &options).await.unwrap();
        let sweep = Pending::run(&sweeper, sweep_all()).await;
        assert_eq!(sweep.plan.tasks[0].summary.targets.len(), 2);
        fs::rename(&aside, &completed).unwrap();
        let _ = sweep.commit().await.unwrap();

        let has_files =
            |time: &str| table.on_disk().keys().any(|path| path.to_str().unwrap().contains(time));
        assert!(!has_files(&dead) && table.heartbeat(&live).exists());
        assert_eq!(table.stored(&format!("{live}.parquet")).len(), 1);
        assert_eq!((table.stored(".rollback").len(), table.rows().await.len()), (1, 11));
        assert!(table.rows().await.contains(&"40|2|slow".into()));
    }
}
