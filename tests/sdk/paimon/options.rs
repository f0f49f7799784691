//! Each option that changes what a compaction must do is refused by name, or honoured.

use amoro::OptimizeMode::{Full, Minor};
use amoro::{
    Action, AlterOptions, Alteration, Amoro, ErrorKind, ExpireData, NewTable, OpenOptions,
    Optimize, Outcome, ScanOptions, WriteMode,
};

use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Options, VECTORS, edit_json, expire_all, keyed, sweep_all};
use crate::support::{Fixture, rows, scan, schema};

/// As another engine's DDL would set them.
async fn altered(options: Options<'_>) -> Fixture {
    let table = keyed(&[]).await;
    table.upsert([1, 2], 1, "a").await;
    table.upsert([2, 3], 2, "b").await;
    edit_json(&table.path.join("schema/schema-0"), |schema| {
        options.iter().for_each(|(key, value)| schema["options"][key] = (*value).into());
    });
    Fixture { table: table.with(&[]).await, ..table }
}

async fn assert_refused(table: &Fixture, action: impl Into<Action>, cause: &str) {
    let (before, refusal) = (table.on_disk(), table.try_run(action).await.unwrap_err());
    assert!(
        refusal.kind() == ErrorKind::Unsupported && refusal.to_string().contains(cause),
        "{cause}: {refusal}"
    );
    assert!(table.on_disk() == before, "{cause}");
}

#[tokio::test]
async fn compaction_refuses_what_it_cannot_honour() {
    let refused = [
        ("merge-engine", "novel"),
        ("changelog-producer", "novel"),
        ("data-evolution.enabled", "true"),
        ("blob-field", "value"),
        ("vector-field", "value"),
        ("fields.value.map.storage-layout", "shared-shredding"),
        ("bucket", "-2"),
        ("pk-clustering-override", "true"),
        ("clustering.incremental", "true"),
        ("sequence.snapshot-ordering", "true"),
        ("chain-table.enabled", "true"),
        ("primary-key.nullable", "true"),
        ("pk-btree.index.columns", "value"),
        ("data-file.external-paths", "file:///elsewhere"),
        ("file.format.per.level", "0:avro"),
        ("file.format", "lance"),
        ("write.sequence-number-init-mode", "snapshot"),
        ("metadata.iceberg.storage", "table-location"),
        ("commit.callbacks", "com.example.Callback"),
        ("type", "format-table"),
    ];
    for option in refused {
        assert_refused(&altered(&[option]).await, Optimize::new(), option.0).await;
    }
    for function in
        ["collect", "merge_map", "nested_update", "rbm32", "hll_sketch", "theta_sketch", "sum"]
    {
        let table = altered(&[
            ("merge-engine", "aggregation"),
            ("fields.value.aggregate-function", function),
        ])
        .await;
        assert_refused(&table, Optimize::new(), function).await;
        assert!(table.table.scan(ScanOptions::new()).await.is_err());
    }
    let pair = [
        ("merge-engine", "aggregation"),
        ("force-lookup", "true"),
        ("changelog-producer", "full-compaction"),
    ];
    assert_refused(&altered(&pair).await, Optimize::new(), "force-lookup").await;
    for kind in ["VARIANT", "BLOB"] {
        let table = altered(&[]).await;
        edit_json(&table.path.join("schema/schema-0"), |schema| {
            schema["fields"][2]["type"] = kind.into()
        });
        assert_refused(&Fixture { table: table.with(&[]).await, ..table }, Optimize::new(), kind)
            .await;
    }
}

#[tokio::test]
async fn cleaning_refuses_what_it_cannot_honour() {
    for option in [
        ("changelog.time-retained", "7d"),
        ("changelog.num-retained.max", "99"),
        ("metadata.iceberg.storage", "hadoop-catalog"),
    ] {
        assert_refused(&altered(&[option]).await, expire_all(), option.0).await;
    }
    let option = ("metastore.partitioned-table", "true");
    assert_refused(&altered(&[option]).await, ExpireData::new(), option.0).await;

    let table = altered(&[]).await;
    edit_json(&table.path.join("snapshot/snapshot-2"), |snapshot| snapshot["version"] = 4.into());
    for action in [Action::from(Optimize::new()), expire_all().into(), sweep_all().into()] {
        assert_refused(&table, action, "version 4").await;
    }
}

#[tokio::test]
async fn a_streaming_job_is_not_raced_without_a_lock() {
    let table = altered(&[]).await;
    edit_json(&table.path.join("snapshot/snapshot-2"), |snapshot| {
        snapshot["commitIdentifier"] = 7.into()
    });
    assert_refused(&table, Optimize::new(), "--writers-stopped").await;
    let options = OpenOptions::new().with_writers_stopped(true);
    let vouched =
        Amoro::new().unwrap().open_with(table.path.to_str().unwrap(), &options).await.unwrap();
    assert_eq!(vouched.optimize(Optimize::new()).await.unwrap().outcome, Outcome::Committed);
}

#[tokio::test]
async fn options_that_change_no_row_are_named_in_a_note() {
    for option in [("file-index.bitmap.columns", "value"), ("record-level.expire-time", "1d")] {
        assert!(
            altered(&[option]).await.run(Optimize::new()).await.notes.concat().contains(option.0)
        );
    }
}

#[tokio::test]
async fn layouts_are_honoured() {
    let layouts: [(Options<'_>, &str); 4] = [
        (&[("data-file.path-directory", "data")], "/t/data/bucket-0/data-"),
        (&[("data-file.prefix", "rows-"), ("force-lookup", "true")], "/t/bucket-0/rows-"),
        (&[VECTORS, ("index-file-in-data-file-dir", "true")], "/t/bucket-0/index-"),
        (&[VECTORS, ("deletion-vectors.bitmap64", "true")], "/t/index/index-"),
    ];
    for (options, place) in layouts {
        let table = keyed(options).await;
        table.upsert(0..5000, 0, "old").await;
        table.compact(Full).await;
        table.upsert([1], 0, "new").await;
        table.delete([2], 0).await;
        table.compact(Minor).await;
        let _ = (table.run(expire_all()).await, table.run(sweep_all()).await);
        assert_eq!(
            scan(&table.table, ScanOptions::new().with_filter("id < 4")).await,
            ["0|0|old", "1|0|new", "3|0|old"]
        );
        assert!(table.stored("").iter().any(|path| path.contains(place)), "{place}");
    }
}

#[tokio::test]
async fn thin_files_have_no_copy_of_their_key() {
    let table = keyed(&[("data-file.thin-mode", "true"), ("file.compression", "none")]).await;
    table.upsert(0..2000, 1, "a").await;
    table.upsert(1000..3000, 2, "b").await;
    let before = table.rows().await;
    for path in table.stored(".parquet") {
        let whole = amoro::parquet_file::read(&path, table.table.context())
            .await
            .unwrap()
            .into_batches()
            .await
            .unwrap();
        let lean =
            WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
        let size = std::fs::metadata(&path).unwrap().len() as usize;
        crate::support::overwrite(
            &path,
            &whole[0].project(&[1, 2, 3, 4, 5]).unwrap(),
            lean.build(),
        );
        // The manifest knows the earlier size, so the footer moves to where that ends.
        let mut bytes = std::fs::read(&path).unwrap();
        let footer =
            u32::from_le_bytes(*bytes[bytes.len() - 8..].first_chunk().unwrap()) as usize + 8;
        let tail = bytes.split_off(bytes.len() - footer);
        assert!(bytes.len() + footer <= size);
        bytes.resize(size - footer, 0);
        std::fs::write(&path, [bytes, tail].concat()).unwrap();
    }
    table.compact(Full).await;
    assert!(table.rows().await == before && before.len() == 3000);
}

#[tokio::test]
async fn a_delete_starts_an_aggregate_over_where_the_table_says_so() {
    let options = [
        ("merge-engine", "aggregation"),
        ("fields.part.aggregate-function", "sum"),
        ("aggregation.remove-record-on-delete", "true"),
    ];
    let optional = rows([], 0, "")
        .schema()
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true))
        .collect::<Vec<_>>();
    let new = NewTable::new("paimon", schema(optional)).with_key(["id"]);
    let table = Fixture::create(
        options.iter().fold(new, |new, (key, value)| new.with_property(*key, *value)),
    )
    .await;
    table.upsert([1, 2, 3], 5, "a").await;
    table.delete([1, 2], 0).await;
    table.upsert([2, 3], 2, "b").await;
    assert_eq!(table.rows().await, ["2|2|b", "3|7|b"]);
    table.compact(Full).await;
    assert_eq!(table.rows().await, ["2|2|b", "3|7|b"]);
}

#[tokio::test]
async fn more_levels_do_not_repeat_a_changelog() {
    let table = keyed(&[("changelog-producer", "full-compaction")]).await;
    table.upsert([1, 2], 0, "a").await;
    table.compact(Full).await;
    table.set("num-sorted-run.compaction-trigger", "8").await;
    table.delete([2], 0).await;
    table.compact(Full).await;
    assert_eq!(table.changelog().await, ["0|1|0|a", "0|2|0|a", "3|2|0|a"]);
}

#[tokio::test]
async fn alter_takes_no_option_that_would_lock_java_or_us_out() {
    let table = altered(&[]).await;
    let options = [
        ("snapshot.num-retained.max", "3"),
        ("snapshot.num-retained.min", "0"),
        ("num-levels", "x"),
        ("write-only", "yes"),
        ("tag.num-retained-max", "many"),
        ("primary-key.nullable", "true"),
        ("metadata.iceberg.storage", "table-location"),
    ];
    for (key, value) in options {
        let change = Alteration::SetProperty(key.into(), value.into());
        assert!(table.table.alter(&[change], AlterOptions::new()).await.is_err(), "{key}");
    }
}

#[tokio::test]
async fn no_made_up_value_enters_an_aggregate() {
    // Its columns are NOT NULL, so a delete would need values for them.
    let table =
        keyed(&[("merge-engine", "aggregation"), ("aggregation.remove-record-on-delete", "true")])
            .await;
    let refusal = table.table.write(rows([1], 0, ""), WriteMode::Delete).await.unwrap_err();
    assert!(refusal.to_string().contains("NOT NULL column `part`"));
}

#[tokio::test]
async fn a_delete_removes_a_row_only_if_its_group_is_current() {
    // Written as a table whose deletes carry `part`, which the group then takes for its sequence.
    let table = keyed(&[("sequence.field", "part")]).await;
    table.upsert([1, 2], 5, "a").await;
    table.delete([1], 5).await;
    table.delete([2], 4).await;
    edit_json(&table.path.join("schema/schema-0"), |schema| {
        schema["fields"][2]["type"] = "STRING".into();
        schema["options"] = serde_json::json!({
            "bucket": "1",
            "merge-engine": "partial-update",
            "fields.part.sequence-group": "value",
            "partial-update.remove-record-on-sequence-group": "part",
        });
    });
    let table = Fixture { table: table.with(&[]).await, ..table };
    assert_eq!(table.rows().await, ["2|5|a"]);
    table.compact(Full).await;
    assert_eq!(table.rows().await, ["2|5|a"]);
}
