//! Partitions, scheduled tags, branches and manifests.

use std::fs;

use amoro::OptimizeMode::Full;
use amoro::{
    Alteration, Amoro, CreateTags, ExpireData, Moment, OpenOptions, Outcome, Ref, RefKind,
    RewriteManifests, ScanOptions, WriteMode,
};

use super::{appended, edit_json, expire_all, keyed, sweep_all};
use crate::support::{Fixture, days, rows, scan};

#[tokio::test]
async fn only_partitions_with_an_old_time_expire() {
    let new = appended(&[("partition.expiration-time", "30d")]).with_partitioning(["value"]);
    let table = Fixture::create(new).await;
    for day in ["2001-02-03", "2999-01-01", "undated"] {
        table.write(rows([1], 0, day), WriteMode::Append).await;
    }
    assert_eq!(table.run(ExpireData::new()).await.files_removed, 1);
    assert_eq!(table.run(ExpireData::new()).await.outcome, Outcome::NothingToDo);
    assert_eq!(table.stored(".parquet").len(), 3);
    let _ = table.run(expire_all()).await;
    assert_eq!(table.rows().await, ["1|0|2999-01-01", "1|0|undated"]);
    assert_eq!(table.stored(".parquet").len(), 2);
}

#[tokio::test]
async fn each_period_gets_one_tag_and_the_oldest_expire() {
    let table =
        keyed(&[("tag.automatic-creation", "watermark"), ("tag.num-retained-max", "2")]).await;
    for (id, day) in [(1, 1), (2, 1), (3, 2), (4, 5)] {
        table.upsert([id], 0, "").await;
        let watermark = days(day).as_millis() as u64 + id as u64;
        edit_json(&table.path.join(format!("snapshot/snapshot-{id}")), |snapshot| {
            snapshot["watermark"] = watermark.into()
        });
    }
    assert_eq!(
        table.run(CreateTags::new()).await.cleanup.refs_created,
        ["1970-01-01", "1970-01-02", "1970-01-05"]
    );
    assert_eq!(table.run(CreateTags::new()).await.outcome, Outcome::NothingToDo);
    table.compact(Full).await;
    assert_eq!(table.run(expire_all()).await.cleanup.refs_removed, ["1970-01-01"]);
    assert_eq!(scan(&table.table, ScanOptions::new().with_snapshot("1970-01-02")).await.len(), 3);
}

#[tokio::test]
async fn a_branch_and_main_keep_each_others_files() {
    let table = keyed(&[]).await;
    table.upsert([1, 2], 0, "shared").await;
    for (folder, file) in [("schema", "schema-0"), ("snapshot", "snapshot-1")] {
        let own = table.path.join("branch/branch-side").join(folder);
        fs::create_dir_all(&own).unwrap();
        fs::copy(table.path.join(folder).join(file), own.join(file)).unwrap();
    }
    let options = OpenOptions::new().with_branch("side");
    let side =
        Amoro::new().unwrap().open_with(table.path.to_str().unwrap(), &options).await.unwrap();
    let _ = side.write(rows([1], 0, "side"), WriteMode::Upsert).await.unwrap();
    table.upsert([2], 0, "main").await;
    table.compact(Full).await;
    let _ = (table.run(expire_all()).await, table.run(sweep_all()).await);
    assert_eq!(scan(&side, ScanOptions::new()).await, ["1|0|side", "2|0|shared"]);
    assert_eq!(table.rows().await, ["1|0|shared", "2|0|main"]);
}

#[tokio::test]
async fn manifests_merge_and_history_tells_of_it() {
    let table = keyed(&[]).await;
    for id in 0..5 {
        table.upsert([id], 0, "").await;
    }
    table.compact(Full).await;
    table.set("snapshot.time-retained", "2h").await;
    let merged = table.run(RewriteManifests::new()).await.cleanup;
    assert_eq!(
        (merged.manifests_removed, merged.manifests_added, table.rows().await.len()),
        (6, 1, 5)
    );
    let history = serde_json::to_string(&table.table.history().await.unwrap()).unwrap();
    assert!(
        history.contains("snapshot.time-retained") && history.contains("removed up to level 0: 5"),
        "{history}"
    );
}

#[tokio::test]
async fn an_age_spares_a_partition_whose_period_is_not_over() {
    let table = Fixture::create(appended(&[]).with_partitioning(["value"])).await;
    for day in ["2020-01-01", "2020-01-02", "2020-01-05"] {
        table.write(rows([1], 0, day), WriteMode::Append).await;
    }
    // In every time zone, this is within or before the last day, and after the one before.
    let moment: Moment = "2020-01-05T09:30:00Z".parse().unwrap();
    assert_eq!(table.run(ExpireData::new().with_older_than(moment)).await.files_removed, 2);
    assert_eq!(table.rows().await, ["1|0|2020-01-05"]);
}

#[tokio::test]
async fn each_streaming_job_keeps_its_last_commit() {
    let table = keyed(&[]).await;
    for (id, job) in [(1, "a"), (2, "a"), (3, "b"), (4, "b")] {
        table.upsert([id], 0, "").await;
        edit_json(&table.path.join(format!("snapshot/snapshot-{id}")), |snapshot| {
            (snapshot["commitUser"], snapshot["commitIdentifier"]) = (job.into(), id.into());
        });
        // So that our next write is let through.
        if id < 4 {
            edit_json(&table.path.join(format!("snapshot/snapshot-{id}")), |snapshot| {
                snapshot["timeMillis"] = Moment::from(days(1)).timestamp_ms().into();
            });
        }
    }
    assert!(table.run(expire_all()).await.notes.concat().contains("checkpoint"));
    assert_eq!(table.snapshot_ids().await, ["2", "3", "4"]);
}

#[tokio::test]
async fn checkpoints_are_found_and_kept_behind_another_engines_snapshots() {
    use amoro::Outcome::{Committed, NothingToDo};
    let table = keyed(&[]).await;
    assert_eq!([table.checkpoint(1).await, table.checkpoint(2).await], [Committed; 2]);
    for id in [3, 4] {
        table.upsert([id], 0, "").await;
        edit_json(&table.path.join(format!("snapshot/snapshot-{id}")), |snapshot| {
            snapshot["properties"] = serde_json::Value::Null;
        });
    }
    assert!(table.run(expire_all()).await.notes.concat().contains("checkpoints"));
    assert_eq!(table.snapshot_ids().await, ["2", "3", "4"]);
    assert_eq!(crate::support::checkpoint(&table.with(&[]).await, 2).await, NothingToDo);
    table.compact(amoro::OptimizeMode::Full).await;
    let _ = table.run(expire_all()).await;
    assert_eq!(table.snapshot_ids().await, ["5"]);
    assert_eq!(crate::support::checkpoint(&table.with(&[]).await, 2).await, NothingToDo);
}

#[tokio::test]
async fn a_tag_outlives_its_time_where_the_table_says_so() {
    for (expires, left) in [("false", 1), ("true", 0)] {
        let table = keyed(&[("tag.time-expire-enabled", expires)]).await;
        table.upsert([1], 0, "").await;
        table.alter(Alteration::CreateRef(Ref::new(RefKind::Tag, "old"))).await;
        edit_json(&table.path.join("tag/tag-old"), |tag| {
            (tag["tagCreateTime"], tag["tagTimeRetained"]) =
                (vec![2020, 1, 1, 0, 0].into(), 60.into());
        });
        let _ = table.run(expire_all()).await;
        assert_eq!(table.stored("tag-old").len(), left);
    }
}
