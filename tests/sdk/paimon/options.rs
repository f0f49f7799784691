//! Each option that changes what a compaction must do is refused by name, or honoured.

use amoro::OptimizeMode::{Full, Minor};
use amoro::{Action, ErrorKind, ExpireData, Optimize, ScanOptions};

use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Options, VECTORS, edit_json, expire_all, keyed, sweep_all};
use crate::support::{Fixture, scan};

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
    let table = keyed(&options).await;
    table.upsert([1, 2, 3], 5, "a").await;
    table.delete([1, 2], 0).await;
    table.upsert([2, 3], 2, "b").await;
    assert_eq!(table.rows().await, ["2|2|b", "3|7|b"]);
    table.compact(Full).await;
    assert_eq!(table.rows().await, ["2|2|b", "3|7|b"]);
}
