//! Deletion vectors, row lineage, defaults and the types of format v3.

use std::collections::HashSet;
use std::sync::Arc;

use amoro::arrow_array::{ArrayRef, Date32Array, NullArray, RecordBatch, TimestampNanosecondArray};

use amoro::{
    AlterOptions, Alteration, Commit, ErrorKind, ExpireSnapshots, FileKind, NewTable, Optimize,
    OptimizeMode, Order, Outcome, RewriteManifests, ScanOptions, WriteMode,
};
use serde_json::json;

use crate::support::{Fixture, NO_FRAGMENTS, Pending, optimize, rows, scan};

async fn lineage(fixture: &Fixture) -> Vec<String> {
    scan(
        &fixture.table,
        ScanOptions::new().with_columns(["id", "_row_id", "_last_updated_sequence_number"]),
    )
    .await
}

async fn delete_by_position(fixture: &Fixture, ids: &[i64]) {
    fixture.write(rows(ids.iter().copied(), 0, ""), WriteMode::Delete).await;
    let _ = optimize(&fixture.with(&[NO_FRAGMENTS]).await, OptimizeMode::Minor).await;
}

#[tokio::test]
async fn h09_a_puffin_file_stays_while_one_of_its_vectors_does() {
    let fixture = Fixture::fragmented_in("3", 1, 2).await;
    delete_by_position(&fixture, &[1, 11]).await;
    let (vectors, expected) =
        (fixture.files(FileKind::PositionDeletes).await, fixture.rows().await);
    assert!(vectors.len() == 2 && vectors[0] == vectors[1] && expected.len() == 18);

    let _ = fixture.run(Optimize::new().with_filter("id < 10")).await;
    let _ = fixture.run(ExpireSnapshots::new().with_retain_last(1)).await;
    assert_eq!(fixture.files(FileKind::PositionDeletes).await, fixture.stored(".puffin"));
    assert_eq!((fixture.stored(".puffin").len(), fixture.rows().await), (1, expected.clone()));

    let _ = optimize(&fixture.table, OptimizeMode::Full).await;
    let _ = fixture.run(ExpireSnapshots::new().with_retain_last(1)).await;
    assert_eq!((fixture.stored(".puffin").len(), fixture.rows().await), (0, expected));
}

#[tokio::test]
async fn a_file_has_one_vector_which_takes_in_all_earlier_deletes() {
    let fixture = Fixture::fragmented(1, 1).await;
    delete_by_position(&fixture, &[1]).await;
    fixture.set("format-version", "3").await;
    delete_by_position(&fixture, &[2]).await;

    fixture.write(rows([3], 0, ""), WriteMode::Delete).await;
    let minor = Optimize::new().with_mode(OptimizeMode::Minor);
    let stale = Pending::run(&fixture.with(&[NO_FRAGMENTS]).await, minor).await;
    delete_by_position(&fixture, &[4]).await;
    assert!(matches!(stale.commit().await.unwrap(), Commit::Conflict(_)));

    let files = fixture.table.files(None).await.unwrap();
    assert_eq!(files.iter().map(|file| file.records).collect::<Vec<_>>(), [10, 4]);
    assert_eq!(fixture.rows().await.len(), 6);

    let mut bytes = std::fs::read(&files[1].path).unwrap();
    bytes[30] ^= 1;
    std::fs::write(&files[1].path, bytes).unwrap();
    assert!(fixture.try_run(Optimize::new()).await.unwrap_err().to_string().contains("is damaged"));
}

#[tokio::test]
async fn h14_rows_keep_their_lineage() {
    let fixture = Fixture::fragmented(2, 2).await;
    delete_by_position(&fixture, &[3]).await;
    fixture.set("format-version", "3").await;
    // The rows have no ids yet. They get some before this is committed, which it would change.
    let stale = Pending::run(&fixture.table, Optimize::new()).await;
    fixture.write(rows(100..110, 0, "v3"), WriteMode::Append).await;
    assert!(
        matches!(stale.commit().await.unwrap(), Commit::Conflict(reason) if reason.contains("ids"))
    );
    delete_by_position(&fixture, &[5, 101]).await;
    let (expected, files) = (lineage(&fixture).await, fixture.table.files(None).await.unwrap());
    assert!(
        expected.contains(&"102|2|7".into()) && !expected.concat().contains("null"),
        "{expected:?}"
    );

    assert_eq!(fixture.run(RewriteManifests::new()).await.outcome, Outcome::Committed);
    assert_eq!(
        (lineage(&fixture).await, fixture.table.files(None).await.unwrap()),
        (expected.clone(), files)
    );
    let copying = fixture
        .with(&[(
            "self-optimizing.rewrite.use-parquet-row-group-merge.min-avg-row-group-size-bytes",
            "1",
        )])
        .await;
    assert!(optimize(&copying, OptimizeMode::Full).await.work.bytes_copied > 0);
    assert_eq!(lineage(&fixture).await, expected);
    let _ = fixture
        .run(Optimize::new().with_order(Order::Sort(vec!["id DESC".into()])).with_verify(true))
        .await;
    assert_eq!(lineage(&fixture).await, expected);

    fixture.write(rows(200..210, 0, "later"), WriteMode::Append).await;
    let ids = scan(&fixture.table, ScanOptions::new().with_columns(["_row_id"])).await;
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), expected.len() + 10);
}

#[tokio::test]
async fn nanoseconds_unknowns_promotions_and_defaults_survive() {
    let batch = |nanos: i64| {
        let columns: [(_, ArrayRef, _); 3] = [
            ("at", Arc::new(TimestampNanosecondArray::from(vec![nanos])), true),
            ("day", Arc::new(Date32Array::from(vec![2])), true),
            ("later", Arc::new(NullArray::new(1)), true),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    let new = NewTable::new("iceberg", batch(0).schema()).with_partitioning(["day(at)"]);
    let fixture = Fixture::create(new.with_property("format-version", "3")).await;
    for nanos in [-1, -2, 86_400_000_000_001] {
        fixture.write(batch(nanos), WriteMode::Append).await;
    }
    fixture.evolve(|schema| {
schema["fields"][1]["type"] = "timestamp".into();
let member = json!({"id": 11, "name": "n", "required": false, "type": "int", "initial-default": 7});
        let added = json!({"id": 10, "name": "s", "required": false, "initial-default": {}, "type": {"type": "struct", "fields": [member]}});
        schema["fields"].as_array_mut().unwrap().push(added);
    });
    let expected = [
        "1969-12-31T23:59:59.999999998",
        "1969-12-31T23:59:59.999999999",
        "1970-01-02T00:00:00.000000001",
    ]
    .map(|at| format!("{at}|1970-01-03T00:00:00|null|{{n: 7}}"));
    assert_eq!(fixture.rows().await, expected);
    assert_eq!(optimize(&fixture.table, OptimizeMode::Major).await.files_removed, 2);
    assert_eq!(fixture.rows().await, expected);
    let late = ScanOptions::new().with_filter("at > '1970-01-02 00:00:00' AND day > '1970-01-02'");
    assert_eq!(scan(&fixture.table, late).await, expected[2..]);
}

#[tokio::test]
async fn types_that_we_cannot_carry_stop_only_the_work_on_rows() {
    for kind in ["variant", "geometry(srid:4326)"] {
        let fixture = Fixture::fragmented_in("3", 1, 2).await;
        fixture.evolve(|schema| {
            schema["fields"]
                .as_array_mut()
                .unwrap()
                .push(json!({"id": 9, "name": "v", "required": false, "type": kind}))
        });
        let refusals = [
            fixture.try_run(Optimize::new()).await.unwrap_err(),
            fixture.table.scan(ScanOptions::new()).await.unwrap_err(),
            fixture.table.write(rows([1], 0, ""), WriteMode::Append).await.unwrap_err(),
        ];
        assert!(refusals.iter().all(
            |error| error.kind() == ErrorKind::Unsupported && error.to_string().contains(kind)
        ));
        assert_eq!(
            fixture.run(ExpireSnapshots::new().with_retain_last(1)).await.cleanup.snapshots_expired,
            1
        );
        assert_eq!(scan(&fixture.table, ScanOptions::new().with_columns(["id"])).await.len(), 20);
    }
}

#[tokio::test]
async fn the_names_of_row_lineage_are_reserved() {
    let (upgrade, rename) = (
        Alteration::SetProperty("format-version".into(), "3".into()),
        Alteration::RenameColumn("value".into(), "_row_id".into()),
    );
    for (first, second) in [(upgrade.clone(), rename.clone()), (rename, upgrade)] {
        let fixture = Fixture::fragmented(1, 1).await;
        fixture.alter(first).await;
        assert!(
            fixture
                .table
                .alter(&[second], AlterOptions::new())
                .await
                .unwrap_err()
                .to_string()
                .contains("reserves")
        );
    }
}
