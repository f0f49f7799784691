//! Files from before the schema or the partitioning changed.

use amoro::arrow_schema::{DataType, Field};
use amoro::{Commit, FileKind, NewTable, Optimize, OptimizeMode, Outcome, ScanOptions, WriteMode};
use serde_json::json;

use crate::support::{
    Fixture, Pending, footer, from_json, optimize, overwrite, rows, scan, schema,
};

fn partition_by_part(fixture: &Fixture) {
    fixture.edit(|metadata| {
        let spec = json!({"spec-id": 1, "fields": [{"name": "part", "transform": "identity", "source-id": 2, "field-id": 1000}]});
        metadata["partition-specs"].as_array_mut().unwrap().push(spec);
        (metadata["default-spec-id"], metadata["last-partition-id"]) = (1.into(), 1000.into());
    });
}

#[tokio::test]
async fn h11_old_rows_move_to_the_partition_that_is_true_of_them() {
    let fixture = Fixture::create(Fixture::keyed()).await;
    let columns = rows(0..0, 0, "").schema();
    for first in [0, 10] {
        let mixed = (first..first + 6)
            .map(|id| json!({"id": id, "part": id % 3, "value": "old"}))
            .collect();
        fixture.write(from_json(&columns, mixed), WriteMode::Append).await;
    }
    partition_by_part(&fixture);
    fixture.write(rows(20..22, 1, "new"), WriteMode::Append).await;
    fixture.write(rows([4], 0, ""), WriteMode::Delete).await;
    let expected = fixture.rows().await;

    let _ = optimize(&fixture.table, OptimizeMode::Major).await;
    assert_eq!(fixture.rows().await, expected);
    let files = fixture.table.files(None).await.unwrap();
    assert_eq!(
        files.iter().map(|file| file.partition.as_str()).collect::<Vec<_>>(),
        ["part=0", "part=1", "part=2"]
    );
    for (part, file) in (0i64..).zip(&files) {
        let stats = footer(&file.path).row_group(0).column(1).statistics().unwrap().clone();
        assert_eq!(
            [stats.min_bytes_opt().unwrap(), stats.max_bytes_opt().unwrap()],
            [part.to_le_bytes(); 2]
        );
    }
}

#[tokio::test]
async fn rows_do_not_change_partition_under_a_new_partition_delete() {
    let fixture = Fixture::create(
        Fixture::keyed().with_key(["id", "part"]).with_partitioning(["bucket(1, id)"]),
    )
    .await;
    fixture.write(rows(0..3, 0, "x"), WriteMode::Append).await;
    let old = fixture.metadata();
    partition_by_part(&fixture);
    let (new, pending) = (
        fixture.metadata(),
        Pending::run(&fixture.table, Optimize::new().with_mode(OptimizeMode::Full)).await,
    );
    // A writer that still has the old spec deletes a row.
    let use_specs = |from: &serde_json::Value| {
        fixture.edit(|metadata| {
            ["partition-specs", "default-spec-id"]
                .into_iter()
                .for_each(|key| metadata[key] = from[key].clone())
        })
    };
    use_specs(&old);
    fixture.write(rows([1], 0, ""), WriteMode::Delete).await;
    use_specs(&new);
    assert!(matches!(pending.commit().await.unwrap(), Commit::Conflict(_)));
    assert_eq!(fixture.rows().await, ["0|0|x", "2|0|x"]);
}

#[tokio::test]
async fn h12_values_and_deletes_follow_field_ids() {
    let text = |name: &str| Field::new(name, DataType::Utf8, true);
    let members = || vec![text("a"), text("b"), text("c")];
    let first = schema([
        Field::new("id", DataType::Int32, false),
        Field::new("tag", DataType::Utf8, false),
        Field::new_struct("s", members(), true),
        Field::new_list("l", Field::new_struct("item", members(), true), true),
    ]);
    let fixture = Fixture::create(NewTable::new("iceberg", first.clone()).with_key(["id"])).await;
    let abc = json!({"a": "A", "b": "B", "c": "C"});
    let row = |id, tag| json!({"id": id, "tag": tag, "s": abc, "l": [abc, null]});
    fixture.write(from_json(&first, json!([row(-1, "t1"), row(2, "t2"), row(3, "t3"), row(4, "t4"), {"id": 5, "tag": "t5"}])), WriteMode::Append).await;
    fixture.write(from_json(&first, json!([row(-1, "")])), WriteMode::Delete).await;
    fixture.evolve(|schema| schema["identifier-field-ids"] = json!([2]));
    fixture.write(from_json(&first, json!([row(0, "t2")])), WriteMode::Delete).await;

    fixture.evolve(|schema| {
        schema["identifier-field-ids"] = json!([1]);
        schema["fields"][0]["type"] = "long".into();
        for (path, id) in [("/fields/2/type/fields", 50), ("/fields/3/type/element/fields", 51)] {
            let members = schema.pointer_mut(path).unwrap();
            (members[0]["name"], members[1]["name"], members[2]["id"]) =
                ("b".into(), "a".into(), id.into());
            members.as_array_mut().unwrap().swap(0, 1);
        }
        schema["fields"].as_array_mut().unwrap().remove(1);
    });
    let last = fixture.table.describe().await.unwrap().schema;
    fixture.write(from_json(&last, json!([{"id": 3, "s": abc}])), WriteMode::Upsert).await;

    let expected = [
        "3|{a: A, b: B, c: C}|null",
        "4|{a: B, b: A, c: null}|[{a: B, b: A, c: null}, null]",
        "5|null|null",
    ];
    assert_eq!(fixture.rows().await, expected);
    let _ = optimize(&fixture.table, OptimizeMode::Full).await;
    assert_eq!(
        (fixture.table.files(None).await.unwrap().len(), fixture.rows().await),
        (1, expected.map(String::from).into())
    );
}

#[tokio::test]
async fn h13_imported_files_are_read_through_the_name_mapping_or_not_at_all() {
    let fixture = Fixture::create(Fixture::keyed()).await;
    for first in [0, 2] {
        let batch = rows(first..first + 2, 7, "x");
        fixture.write(batch.clone(), WriteMode::Append).await;
        overwrite(
            fixture.files(FileKind::Data).await.last().unwrap(),
            &batch.project(&[2, 1, 0]).unwrap(),
            Default::default(),
        );
    }
    fixture.evolve(|schema| schema["fields"][2]["name"] = "renamed".into());
    let map = |last_names: &[&str]| {
        let mapping = json!([{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["part"]}, {"field-id": 3, "names": last_names}]);
        fixture.edit(|metadata| {
            metadata["properties"]["schema.name-mapping.default"] = mapping.to_string().into()
        });
    };
    let refusal = async || {
        let (before, report) =
            (fixture.on_disk(), fixture.table.optimize(Optimize::new()).await.unwrap());
        assert!(report.outcome == Outcome::Failed && fixture.on_disk() == before);
        report.failures[0].message.clone()
    };
    assert!(refusal().await.contains("no name mapping"));
    map(&["renamed"]);
    assert!(refusal().await.contains("`value` has no field id"));

    map(&["value", "renamed"]);
    let _ = optimize(&fixture.table, OptimizeMode::Minor).await;
    assert_eq!(
        scan(&fixture.table, ScanOptions::new().with_columns(["renamed", "id"])).await,
        ["x|0", "x|1", "x|2", "x|3"]
    );
    let output = footer(&fixture.files(FileKind::Data).await[0]);
    let ids: Vec<_> = output
        .file_metadata()
        .schema()
        .get_fields()
        .iter()
        .map(|field| field.get_basic_info().id())
        .collect();
    assert_eq!(ids, [1, 2, 3]);
}
