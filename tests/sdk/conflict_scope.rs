//! `commit.conflict-scope`, in every format.

use amoro::{Amoro, Commit, NewTable, Optimize, OptimizeMode, Outcome, RunOptions, WriteMode};

use crate::support::{Fixture, Pending, overtake, rows};

const SCOPE: &str = "commit.conflict-scope";

/// Of each format, with two small files in each of the partitions 0 and 1.
async fn tables() -> Vec<(String, Fixture)> {
    let mut tables = Vec::new();
    for format in Amoro::new().unwrap().registry().formats() {
        let new =
            NewTable::new(format.name(), rows([], 0, "").schema()).with_partitioning(["part"]);
        let table = Fixture::create(new).await;
        for id in 0..4 {
            table.write(rows([id], id % 2, ""), WriteMode::Append).await;
        }
        tables.push((format.name().to_owned(), table));
    }
    tables
}

fn full() -> Optimize {
    Optimize::new().with_mode(OptimizeMode::Full)
}

#[tokio::test]
async fn a_compaction_gives_way_to_an_append_that_comes_too_near() {
    for (scope, part, commits) in
        [("file", 0, true), ("partition", 1, true), ("partition", 0, false), ("table", 1, false)]
    {
        for (format, table) in tables().await {
            let pending =
                Pending::run(&table.with(&[(SCOPE, scope)]).await, full().with_filter("part = 0"))
                    .await;
            table.write(rows([9], part, ""), WriteMode::Append).await;
            let commit = pending.commit().await.unwrap();
            let is_as_due = match &commit {
                Commit::Conflict(why) => !commits && why.contains(SCOPE),
                other => commits && matches!(other, Commit::Committed(_)),
            };
            assert!(is_as_due, "{format}, {scope}, {part}: {commit:?}");
            assert_eq!(table.rows().await.len(), 5);
        }
    }
}

#[tokio::test]
async fn the_parts_of_one_run_are_not_in_each_others_way() {
    for (format, table) in tables().await {
        let strict = table.with(&[(SCOPE, "table")]).await;
        let report = strict.run(full(), RunOptions::new().with_commit_every(1)).await.unwrap();
        assert_eq!((report.outcome, report.files_added), (Outcome::Committed, 2), "{format}");
    }
}

#[tokio::test]
async fn a_write_gives_way_too() {
    for (format, table) in tables().await {
        let strict = table.with(&[(SCOPE, "partition")]).await;
        let outcome =
            overtake(&strict, rows([8], 0, ""), table.write(rows([9], 0, ""), WriteMode::Append))
                .await;
        assert_eq!((outcome, table.rows().await.len()), (Outcome::Conflict, 5), "{format}");
    }
}
