use amoro_api::{AlterOptions, Alteration, Checkpoint, ErrorKind, Outcome};
use arrow_schema::{DataType, Field};
use futures::stream;

use super::*;

async fn keyed() -> Lab {
    Lab::new(Mixed::ICEBERG, &definition(&["id"], &[])).await
}

#[tokio::test]
async fn changes_are_read_as_they_were_written() {
    let lab = keyed().await;
    let written = [
        "1|0|a|insert",
        "2|0|b|insert",
        "1|0|a|update-before",
        "1|0|c|update-after",
        "2|0|d|update-after",
        "3|0|e|insert",
        "3|0|e|delete",
        "4|||delete",
    ];
    lab.write(WriteMode::Changes, &written).await;
    let (read, position) = lab.changes("0-0").await;
    assert_eq!(read, written);
    assert_eq!(lab.rows().await, ["1|0|c", "2|0|d"]);

    lab.upsert(&["2|0|f", "2|0|g"]).await;
    lab.run(full()).await;
    lab.write(WriteMode::Append, &["2|0|h"]).await;
    lab.write(WriteMode::Delete, &["1|0|ignored"]).await;
    let due = ["2|0|f|update-after", "2|0|g|update-after", "2|0|h|insert", "1|||delete"];
    assert_eq!(lab.changes(&position).await.0, due);
    assert_eq!(lab.rows().await, ["2|0|h"]);
}

#[tokio::test]
async fn the_images_of_an_update_stay_a_pair_however_many_there_are() {
    let images = |id| [format!("{id}|0|a|update-before"), format!("{id}|0|b|update-after")];
    let written =
        Vec::from_iter(["0|0|x|insert".into()].into_iter().chain((1..20_000).flat_map(images)));
    let lab = keyed().await;
    let _ = lab.try_write(batch(&written), WriteMode::Changes).await.unwrap();
    assert!(lab.changes("0-0").await.0 == written);
}

#[tokio::test]
async fn a_checkpoint_is_committed_once_even_after_its_snapshot_has_expired() {
    for key in [&["id"][..], &[]] {
        let lab = Lab::new(Mixed::ICEBERG, &definition(key, &[])).await;
        let write = async |writer: &str, id, line| {
            let options = WriteOptions::default().with_checkpoint(Checkpoint::new(writer, id));
            lab.try_write(batch(&[line]), options).await.unwrap().outcome
        };
        let racers = tokio::join!(write("a", 5, "1|0|x"), write("a", 5, "1|0|x"));
        assert!(racers.0 != racers.1, "{racers:?}");
        assert_eq!(write("b", 1, "2|0|x").await, Outcome::Committed);
        lab.run(full()).await;
        lab.run(expire_all()).await;
        assert_eq!(write("a", 4, "3|0|x").await, Outcome::NothingToDo);
        assert_eq!(lab.rows().await, ["1|0|x", "2|0|x"]);
        let checkpoints = lab.table.describe(&lab.context).await.unwrap().profile.checkpoints;
        assert_eq!(checkpoints, [("a".into(), 5), ("b".into(), 1)].into());
        assert_eq!(lab.try_run(sweep_all()).await.unwrap().outcome, Outcome::NothingToDo);
    }
}

#[tokio::test]
async fn rows_that_do_not_fit_are_refused_whole() {
    let lab = keyed().await;
    let stranger = RecordBatch::try_from_iter([
        ("id", batch(&["1|0|x"]).column(0).clone()),
        ("valeu", batch(&["1|0|x"]).column(2).clone()),
    ]);
    for (rows, mode, words) in [
        (batch(&["1|0|x", "|0|x"]), WriteMode::Upsert, "`id` is required"),
        (batch(&["|0|x"]), WriteMode::Delete, "`id` is required"),
        (batch(&["|0|x|delete"]), WriteMode::Changes, "`id` is required"),
        (batch(&["1|0|x|upsert"]), WriteMode::Changes, "`upsert` is not insert"),
        (batch(&["1|0|x"]), WriteMode::Changes, "`_change`"),
        (stranger.unwrap(), WriteMode::Upsert, "did you mean `value`"),
    ] {
        let error = lab.try_write(rows, mode).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words),
            "{error}"
        );
    }
    assert!(lab.table.snapshots(&lab.context).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_key_leaves_its_old_partition_unless_the_table_promises_that_none_moves() {
    for (scope, due) in [("table", &["1|1|b"][..]), ("partition", &["1|0|a", "1|1|b"])] {
        let new = definition(&["id"], &["part"]).with_property("mixed.key-scope", scope);
        let lab = Lab::new(Mixed::ICEBERG, &new).await;
        lab.upsert(&["1|0|a"]).await;
        lab.upsert(&["1|1|b"]).await;
        assert_eq!(lab.rows().await, due);
        let key_alone =
            lab.try_write(batch(&["1|1|b"]).project(&[0]).unwrap(), WriteMode::Delete).await;
        assert_eq!(key_alone.is_ok(), scope == "table");
        let as_change = batch(&["1|1|b|delete"]).project(&[0, 3]).unwrap();
        assert_eq!(lab.try_write(as_change, WriteMode::Changes).await.is_ok(), scope == "table");
    }
}

#[tokio::test]
async fn racing_writers_leave_a_moving_key_in_one_partition() {
    let lab = Lab::new(Mixed::ICEBERG, &definition(&["id"], &["part"])).await;
    let write = |part| lab.try_write(batch(&[format!("1|{part}|x")]), WriteMode::Upsert);
    for result in futures::future::join_all((0..6).map(write)).await {
        assert!(
            result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Conflict),
            "{result:?}"
        );
    }
    assert_eq!(lab.rows().await.len(), 1);
}

#[tokio::test]
async fn both_stores_follow_a_change_of_columns_and_the_key_stays() {
    let lab = keyed().await;
    lab.upsert(&["1|0|a", "2|0|a"]).await;
    let alter = async |one| lab.table.alter(&[one], &AlterOptions::new(), &lab.context).await;
    let _ = alter(Alteration::DropColumn("part".into())).await.unwrap();
    // As when another writer's second commit failed.
    let add = Alteration::AddColumn(Field::new("part", DataType::Int64, true));
    let _ = lab.table.base.table().alter(&[add], &AlterOptions::new(), &lab.context).await.unwrap();
    let parts = stream::iter([Ok(batch(&["2|7|b"]))]);
    let _ = lab
        .try_write(Rows::new(batch(&["2|7|b"]).schema(), parts), WriteMode::Upsert)
        .await
        .unwrap();
    lab.run(full()).await;
    assert_eq!(lab.rows().await, ["1|a|", "2|b|7"]);
    for refused in [
        Alteration::RenameColumn("id".into(), "key".into()),
        Alteration::AllowNulls("id".into()),
        Alteration::RenameColumn("value".into(), "_change".into()),
        Alteration::SetPartitioning(vec!["part".into()]),
        Alteration::SetProperty("mixed-format.primary-key-fields".into(), "value".into()),
        Alteration::SetProperty("change.file-index.hash-bucket".into(), "3".into()),
    ] {
        assert!(alter(refused.clone()).await.is_err(), "{refused:?}");
    }
}
