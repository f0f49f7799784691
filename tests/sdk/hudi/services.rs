//! Choosing and running compactions, clusterings and cleans.

use std::fs;

use amoro::OptimizeMode::{Full, Minor};
use amoro::{
    Alteration, ErrorKind, ExpireSnapshots, FileKind, Optimize, Outcome, Ref, RefKind, ScanOptions,
};

use super::{EXECUTE, SCHEDULE, VERSIONS, definition, refusal, with_a_log};
use crate::support::{Fixture, expire_all, optimize, scan};

#[tokio::test]
async fn a_strategy_chooses_the_file_groups() {
    let cases: [(&str, (&str, &str), &[&str]); 4] = [
        ("log-size", ("hoodie.compaction.target.io", "0"), &["part=9"]),
        ("bounded-io", ("hoodie.compaction.target.io", "0"), &["part=10"]),
        (
            "recent-partitions",
            ("hoodie.compaction.daybased.target.partitions", "2"),
            &["part=10", "part=9"],
        ),
        ("all", ("hoodie.compaction.target.io", "0"), &["part=10", "part=8", "part=9"]),
    ];
    for (strategy, limit, partitions) in cases {
        let table = Fixture::create(definition("9")).await;
        for (part, updates) in [(8, 2), (9, 50), (10, 1)] {
            table.upsert(0..50, part, "old").await;
            table.upsert(0..updates, part, "new").await;
        }
        let report =
            optimize(&table.with(&[("hudi.compaction.strategy", strategy), limit]).await, Minor)
                .await;
        assert_eq!(Vec::from_iter(report.tasks.iter().map(|task| &task.partition)), partitions);
    }
}

#[tokio::test]
async fn a_scheduled_plan_waits_and_leaves_later_logs() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        assert_eq!(
            optimize(&table.with(&[EXECUTE]).await, Minor).await.outcome,
            Outcome::NothingToDo
        );
        let _ = optimize(&table.with(&[SCHEDULE]).await, Minor).await;
        assert!(table.table.history().await.unwrap().pop().unwrap().is_pending);
        table.upsert([2], 0, "later").await;
        let expected = table.rows().await;

        let _ = optimize(&table.with(&[EXECUTE]).await, Minor).await;
        assert_eq!((table.files(FileKind::Changes).await.len(), table.rows().await), (1, expected));
        let compaction = table.table.history().await.unwrap().remove(2);
        assert_eq!(
            (compaction.is_pending, compaction.metrics["log_records_compacted"]),
            (false, 1)
        );
    }
}

#[tokio::test]
async fn each_policy_keeps_its_slices() {
    let cases = [
        ("hoodie.cleaner.fileversions.retained", "2", 2),
        ("hoodie.cleaner.commits.retained", "4", 3),
        ("hoodie.cleaner.hours.retained", "1", 5),
        ("hoodie.cleaner.hours.retained", "0", 2),
    ];
    for (key, value, kept) in cases {
        let table = Fixture::create(definition("9")).await;
        table.upsert(0..5, 0, "").await;
        for id in 0..4 {
            table.upsert([id], 0, "new").await;
            table.compact(Minor).await;
        }
        table.set(key, value).await;
        let _ = table.run(ExpireSnapshots::new()).await;
        assert_eq!(table.stored(".parquet").len(), kept, "{key}={value}");
        for id in table.snapshot_ids().await {
            assert_eq!(scan(&table.table, ScanOptions::new().with_snapshot(id)).await.len(), 5);
        }
    }
}

#[tokio::test]
async fn a_tag_is_a_savepoint() {
    let table = with_a_log("6").await;
    table.alter(Alteration::CreateRef(Ref::new(RefKind::Tag, "kept"))).await;
    let saved = table.rows().await;
    table.upsert(5..15, 0, "later").await;
    table.compact(Full).await;
    table.upsert([0], 0, "last").await;
    let _ = table.run(expire_all()).await;
    assert_eq!(table.stored(".savepoint").len(), 1);
    assert_eq!(scan(&table.table, ScanOptions::new().with_snapshot("kept")).await, saved);
}

#[tokio::test]
async fn a_cut_block_is_passed_over_and_reported() {
    for version in VERSIONS {
        let table = with_a_log(version).await;
        let (log, expected) = (table.files(FileKind::Changes).await.remove(0), table.rows().await);
        let block = fs::read(&log).unwrap();
        fs::write(&log, [&block[..block.len() / 2], &block, &block[..20]].concat()).unwrap();

        let report = optimize(&table.table, Minor).await;
        assert_eq!(report.notes.iter().filter(|note| note.contains("corrupt block")).count(), 2);
        assert_eq!(
            table.table.history().await.unwrap().pop().unwrap().metrics["corrupt_log_blocks"],
            2
        );
        assert_eq!(table.rows().await, expected);
    }
}

#[tokio::test]
async fn no_damage_to_a_log_panics_and_a_lost_file_is_an_error() {
    let table = with_a_log("9").await;
    let log = table.files(FileKind::Changes).await.remove(0);
    let (whole, mut random) = (fs::read(&log).unwrap(), fastrand::Rng::with_seed(6));
    for _ in 0..300 {
        let mut damaged = whole.clone();
        // Headers and records lie at the two ends, around the schema.
        let at = (whole.len() - 150 + random.usize(..220)) % whole.len();
        damaged[at] = random.u8(..);
        fs::write(&log, damaged).unwrap();
        let rows = async { table.table.scan(ScanOptions::new()).await?.into_batches().await };
        assert!(rows.await.err().is_none_or(|error| error.kind() != ErrorKind::Internal));
    }
    fs::remove_file(&log).unwrap();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("is missing"));
}

#[tokio::test]
async fn what_we_cannot_merge_is_refused_by_name() {
    for (declared, named) in [
        ("hoodie.compaction.payload.class=com.example.Payload", "com.example.Payload"),
        ("hoodie.record.merge.mode=CUSTOM", "CUSTOM"),
        ("hoodie.table.partial.update.mode=IGNORE_DEFAULTS", "partial.update"),
        ("hoodie.bootstrap.base.path=/old", "bootstrap"),
        ("hoodie.table.cdc.enabled=true", "cdc"),
        ("hoodie.table.base.file.format=ORC", "ORC"),
        ("hoodie.datasource.write.drop.partition.columns=true", "drop.partition.columns"),
        ("hoodie.table.metadata.partitions.inflight=files", "being built"),
        ("hoodie.table.version=10", "version 10"),
    ] {
        let table = with_a_log("9").await;
        table.declare(declared);
        let (before, why) = (table.on_disk(), refusal(table.try_run(Optimize::new()).await));
        assert!(why.contains(named) && table.on_disk() == before, "{why}");
    }
}

#[tokio::test]
async fn a_savepoint_or_the_archive_hides_no_lost_or_stray_file() {
    let tagged = async || {
        let table = with_a_log("9").await;
        let first = table.snapshot_ids().await.remove(0);
        table
            .alter(Alteration::CreateRef(Ref::new(RefKind::Tag, "kept").with_snapshot(&first)))
            .await;
        (table.files(FileKind::Data).await.remove(0), first, table)
    };
    let (base, _, table) = tagged().await;
    fs::remove_file(base).unwrap();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("is missing"));

    let (base, first, table) = tagged().await;
    let stray = format!("part=0/stray-0_0-0-0_{}.parquet", first.parse::<u64>().unwrap() + 1);
    fs::copy(base, table.path.join(stray)).unwrap();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("neither active nor archived"));

    let table = with_a_log("6").await;
    table.archive(&table.snapshot_ids().await[1]);
    fs::remove_file(table.files(FileKind::Data).await.remove(0)).unwrap();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("is missing"));
}

#[tokio::test]
async fn a_file_that_is_cut_to_nothing_is_noticed() {
    let table = with_a_log("9").await;
    table.upsert([20], 0, "").await;
    fs::write(table.files(FileKind::Changes).await.remove(0), "").unwrap();
    assert!(optimize(&table.table, Full).await.notes.concat().contains("cut to 0"));
    fs::write(table.stored(".replacecommit").remove(0), "").unwrap();
    assert!(refusal(table.try_run(Optimize::new()).await).contains("is empty"));
}
