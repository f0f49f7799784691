use amoro_api::NewTable;
use amoro_api::arrow_schema::{DataType, Field, Schema};
use amoro_iceberg_integration::store::STORE;

use super::*;

#[tokio::test]
async fn no_folder_lies_outside_the_warehouse_or_on_another_table() {
    let lake = Lake::new("sql").await;
    let claimed = json!({"properties": {"write.data.path": lake.url("warehouse/claimed")}});
    lake.create("other", claimed).await.ok();
    std::fs::create_dir_all(lake.path("warehouse/foreign/data")).unwrap();
    std::fs::write(lake.path("warehouse/foreign/data/rows"), "of another format").unwrap();
    for (folder, words) in [
        (lake.url("outside"), "not inside"),
        (lake.url("warehouse"), "not inside"),
        (lake.url("warehouse-2/t"), "not inside"),
        (lake.url("warehouse/../outside"), "plain, absolute"),
        (lake.url("warehouse/%2e%2e/outside"), "plain, absolute"),
        ("relative".into(), "plain, absolute"),
        (lake.url("warehouse/db"), "another table"),
        (lake.url("warehouse/db/other"), "another table"),
        (lake.url("warehouse/db/other/data"), "another table"),
        (lake.url("warehouse/claimed/x"), "another table"),
        (lake.url("warehouse/foreign"), "not the table's"),
    ] {
        for staged in [false, true] {
            let request = json!({"location": folder, "stage-create": staged});
            lake.create("new", request).await.refused(403, words);
        }
        let moving = json!([{"action": "set-location", "location": folder}]);
        lake.update(moving).await.refused(403, words);
        lake.set("write.data.path", &folder).await.refused(403, words);
        lake.set("write.metadata.path", &folder).await.refused(403, words);
    }
    lake.set("s3.endpoint", "elsewhere").await.refused(403, "s3.endpoint");
    for (folder, words) in [("outside", "not inside"), ("warehouse/db/t/x", "another table")] {
        let properties = json!({"location": lake.url(folder)});
        let new = json!({"namespace": ["n"], "properties": properties});
        lake.post("namespaces", new).await.refused(403, words);
        let change = json!({"updates": properties});
        lake.post("namespaces/db/properties", change).await.refused(403, words);
    }
    assert!(!lake.path("outside").exists());
}

#[tokio::test]
async fn a_table_moves_within_the_warehouse_and_keeps_its_old_folder() {
    let lake = Lake::new("sql").await;
    lake.append().await;
    let old = lake.call("GET", T).await.ok()["metadata-location"].take();
    let moving = json!([{"action": "set-location", "location": lake.url("warehouse/moved")}]);
    let moved = lake.update(moving).await.ok();
    assert!(moved["metadata-location"].as_str().unwrap().contains("/warehouse/moved/metadata/"));
    lake.set("write.data.path", &lake.url("warehouse/rows")).await.ok();
    lake.update(onto_main(&child_of(&lake.append().await, 1))).await.ok();

    let twin = json!({"name": "twin", "metadata-location": old});
    lake.post("namespaces/db/register", twin).await.refused(403, "`db.t`");
    let taking = json!({"location": lake.url("warehouse/db/t")});
    lake.create("new", taking).await.refused(403, "another table");
}

#[tokio::test]
async fn a_snapshot_names_no_new_file_outside() {
    let lake = Lake::new("sql").await;
    let outside = OpenOptions::new().with_setting("write.data.path", lake.url("outside"));
    let (first, wide) = (lake.append().await, lake.append_with(outside).await);
    let mut next = child_of(&wide, 1);
    // With no parent, its manifests count as new. The table has their files already.
    next["parent-snapshot-id"] = Value::Null;
    lake.update(onto_main(&next)).await.ok();
    let forget = json!({"action": "remove-snapshots", "snapshot-ids": [1, wide["snapshot-id"]]});
    lake.update(json!([set_ref("main", "branch", &first), forget])).await.ok();

    let mut again = child_of(&next, 2);
    lake.update(onto_main(&again)).await.refused(403, "/outside/");
    lake.create("other", json!({})).await.ok();
    for (path, words) in [
        ("outside/list.avro", "not inside"),
        ("warehouse/db/t/data/../x.avro", "`..`"),
        ("warehouse/db/other/metadata/x.avro", "another table"),
    ] {
        again["manifest-list"] = lake.url(path).into();
        lake.update(onto_main(&again)).await.refused(403, words);
        let file = json!({"snapshot-id": first["snapshot-id"], "statistics-path": lake.url(path), "file-size-in-bytes": 1});
        let update = json!([{"action": "set-partition-statistics", "partition-statistics": file}]);
        lake.update(update).await.refused(403, words);
    }
}

#[tokio::test]
async fn only_a_table_that_lies_in_the_warehouse_is_registered() {
    let lake = Lake::new("sql").await;
    let mut table = lake.metadata().await;
    (table["location"], table["table-uuid"]) = (lake.url("outside").into(), Value::Null);
    std::fs::write(lake.path("warehouse/1-x.metadata.json"), table.to_string()).unwrap();
    for file in ["outside/metadata/v1.metadata.json", "warehouse/1-x.metadata.json"] {
        let request = json!({"name": "u", "metadata-location": lake.url(file)});
        lake.post("namespaces/db/register", request).await.refused(403, "not inside");
    }
}

#[tokio::test]
async fn secrets_stay_in_the_table_and_never_come_out() {
    let lake = Lake::new("sql").await;
    let (secret, column) = ("s3.secret-access-key", "write.metadata.metrics.column.order_key");
    lake.post("namespaces/db/properties", json!({"updates": {secret: "hush"}})).await.ok();
    let mut next = child_of(&lake.append().await, 1);
    next["summary"]["password"] = "hush".into();
    let replies = [
        lake.set(secret, "hush").await.ok(),
        lake.update(onto_main(&next)).await.ok(),
        lake.set(column, "full").await.ok(),
        lake.call("GET", "namespaces/db").await.ok(),
    ];
    assert!(!json!(replies).to_string().contains("hush"));
    assert_eq!(replies[2]["metadata"]["properties"][column], "full");
    let file = replies[2]["metadata-location"].as_str().unwrap().replace("file://", "");
    assert_eq!(std::fs::read_to_string(file).unwrap().matches("hush").count(), 2);
}

#[tokio::test]
async fn the_stores_of_a_mixed_table_are_out_of_reach() {
    let lake = Lake::new("sql").await;
    let columns = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, true)]));
    let store = NewTable::new(STORE, columns).with_property("table-format", "MIXED_ICEBERG");
    for name in ["m", "m_change_"] {
        let table = format!("db.{name}").parse().unwrap();
        lake.catalog.create_table(&table, &store, &lake.context).await.unwrap();
        let path = format!("{TABLES}/{name}");
        let [source, destination] =
            [name, "x"].map(|name| json!({"namespace": ["db"], "name": name}));
        for reply in [
            lake.call("GET", &path).await,
            lake.post(&path, json!({"requirements": [], "updates": []})).await,
            lake.call("DELETE", &path).await,
            lake.call("DELETE", &format!("{path}?purgeRequested=true")).await,
            lake.post("tables/rename", json!({"source": source, "destination": destination})).await,
        ] {
            reply.refused(400, "Mixed table");
        }
    }
    assert!(!lake.call("GET", TABLES).await.ok().to_string().contains("m_change_"));
    lake.set("table-format", "MIXED_ICEBERG").await.refused(400, "Mixed table");
    let marked = json!({"properties": {"mixed-format.table-store": "base"}});
    lake.create("u", marked).await.refused(400, "Mixed table");
}
