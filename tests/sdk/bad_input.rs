//! Damage and mistakes get an error that names them, and change nothing.

use std::fs;

use amoro::arrow_schema::{DataType, Field};
use amoro::{Amoro, OpenOptions, Optimize, OptimizeMode, Report, WriteMode};
use serde_json::{Value, json};

use crate::support::{Fixture, from_json, rows, schema};

async fn compact(fixture: &Fixture) -> amoro::Result<Report> {
    let table = Amoro::from_context(fixture.table.context().clone())
        .open(fixture.path.to_str().unwrap())
        .await?;
    table.optimize(Optimize::new().with_mode(OptimizeMode::Full)).await?.into_result()
}

#[tokio::test]
async fn a_missing_cut_or_damaged_file_is_named() {
    let fixture = Fixture::fragmented(1, 2).await;
    fixture.write(rows(5..15, 0, "new"), WriteMode::Upsert).await;
    let list = fixture.metadata()["snapshots"][2]["manifest-list"]
        .as_str()
        .unwrap()
        .replace("file://", "");
    let is_current = |name: &str| {
        name.ends_with(".parquet")
            || name.contains("-m") && name.ends_with(".avro")
            || name == list
            || name.contains("v4.")
    };
    for (path, whole) in
        fixture.on_disk().into_iter().filter(|(path, _)| is_current(path.to_str().unwrap()))
    {
        let mut flipped = whole.clone();
        flipped[if whole.starts_with(b"PAR1") { 40 } else { whole.len() - 1 }] ^= 0x55;
        // An Avro file that ends after its header is valid, and empty.
        let header =
            whole.windows(16).position(|window| window == &whole[whole.len() - 16..]).unwrap() + 16;
        let cuts = [0, whole.len() / 2, whole.len() - 1, header]
            .into_iter()
            .filter(|length| *length < whole.len());
        for damaged in cuts.map(|length| Some(&whole[..length])).chain([None, Some(&flipped[..])]) {
            damaged
                .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
                .unwrap();
            let before = fixture.on_disk();
            let error = compact(&fixture).await.expect_err(path.to_str().unwrap()).to_string();
            assert!(
                error.contains(path.file_name().unwrap().to_str().unwrap()),
                "{path:?}: {error}"
            );
            assert!(fixture.on_disk() == before);
        }
        fs::write(&path, whole).unwrap();
    }
    assert_eq!(compact(&fixture).await.unwrap().files_removed, 4);
}

#[tokio::test]
async fn unknown_features_are_refused_by_name() {
    let cases: [(&str, Value, &str); 8] = [
        ("/format-version", json!(4), "v4"),
        ("/properties", json!({"table-format": "mixed_iceberg"}), "Mixed"),
        ("/properties", json!({"mixed-format.table-store": "change"}), "Mixed"),
        ("/properties", json!({"write.format.default": "avro"}), "AVRO"),
        ("/properties", json!({"write.parquet.compression-codec": "lzo"}), "lzo"),
        (
            "/properties",
            json!({"self-optimizing.target-size": "big"}),
            "table setting self-optimizing.target-size",
        ),
        ("/schemas/0/fields/2/type", json!("geometry"), "geometry"),
        ("/partition-specs/0/fields/0/transform", json!("zorder"), "zorder"),
    ];
    for (pointer, value, word) in cases {
        let fixture = Fixture::fragmented(1, 2).await;
        fixture.edit(|metadata| *metadata.pointer_mut(pointer).unwrap() = value);
        let (before, error) = (fixture.on_disk(), compact(&fixture).await.unwrap_err().to_string());
        assert!(error.contains(word) && fixture.on_disk() == before, "{error}");
    }
}

#[tokio::test]
async fn rows_that_do_not_fit_are_refused() {
    let fixture = Fixture::create(Fixture::keyed().with_key(["id"])).await;
    let (before, field) =
        (fixture.on_disk(), |name: &str, data_type| Field::new(name, data_type, true));
    let with_id = |data_type| {
        schema([
            field("id", data_type),
            field("part", DataType::Int8),
            field("value", DataType::Utf8),
        ])
    };
    for (columns, row, words) in [
        (with_id(DataType::Int64), json!({"part": 1, "value": ""}), "`id` is required"),
        (
            with_id(DataType::Utf8),
            json!({"id": "1", "part": 1, "value": ""}),
            "`id` has type Int64",
        ),
        (
            with_id(DataType::UInt64),
            json!({"id": u64::MAX, "part": 1, "value": ""}),
            "`id` has type Int64",
        ),
        (schema([field("part", DataType::Int64)]), json!({}), "lack the required column `id`"),
        (
            schema(
                with_id(DataType::Int64)
                    .fields()
                    .iter()
                    .map(|f| Field::clone(f))
                    .chain([field("valeu", DataType::Utf8)]),
            ),
            json!({}),
            "did you mean `value`",
        ),
    ] {
        let error = fixture
            .table
            .write(from_json(&columns, json!([row])), WriteMode::Upsert)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(words) && fixture.on_disk() == before, "{error}");
    }
}

#[tokio::test]
async fn mistyped_options_are_named() {
    let (fixture, amoro) = (Fixture::fragmented(1, 1).await, Amoro::new().unwrap());
    let mistyped = OpenOptions::new().with_setting("self-optimizing.target_size", "1");
    let error =
        amoro.open_with(fixture.path.to_str().unwrap(), &mistyped).await.unwrap_err().to_string();
    assert!(error.contains("did you mean `self-optimizing.target-size`"), "{error}");

    let path = fixture.path.with_file_name("new");
    for (new, words) in [
        (Fixture::keyed().with_key(["idd"]), "did you mean `id`"),
        (Fixture::keyed().with_partitioning(["day(id)"]), "does not apply"),
        (Fixture::keyed().with_partitioning(["bucket(0, id)"]), "bucket(N, col)"),
        (Fixture::keyed().with_property("write.metadata.metrics.default", "all"), "truncate(N)"),
    ] {
        let error = amoro.create(path.to_str().unwrap(), &new).await.unwrap_err().to_string();
        assert!(error.contains(words) && !path.exists(), "{error}");
    }
}
