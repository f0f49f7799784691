use super::*;

#[tokio::test]
async fn every_listed_call_is_answered_and_others_are_refused_by_name() {
    let lake = Lake::new("sql").await;
    let config = lake.call("GET", "config?warehouse=any").await.ok();
    assert_eq!((&config["defaults"], &config["overrides"]), (&json!({}), &json!({})));
    assert_eq!(config["endpoints"].as_array().unwrap().len(), 15);
    for endpoint in config["endpoints"].as_array().unwrap() {
        let (method, path) = endpoint.as_str().unwrap().split_once(" /v1/{prefix}/").unwrap();
        let path = path.replace("{namespace}", "none").replace("{table}", "t");
        let status = lake.send(method, &path, "[1".into()).await.status;
        assert!(matches!(status, 200 | 400 | 404), "{endpoint}: {status}");
    }
    lake.call("GET", "namespaces/db/views").await.refused(406, "/v1/namespaces/db/views");
    lake.call("GET", "namespaces/..%2Fx").await.refused(400, "not a namespace");
    lake.post(&format!("{T}/metrics"), json!({"report-type": "scan-report"})).await.ok();
}

#[tokio::test]
async fn namespaces_nest_and_go_only_when_empty() {
    for kind in KINDS {
        let lake = Lake::empty(kind).await;
        assert_eq!(lake.call("GET", "namespaces").await.ok()["namespaces"], json!([]));
        lake.call("GET", "namespaces/a").await.refused(404, "NoSuchNamespaceException");
        lake.call("GET", T).await.refused(404, "NoSuchTableException");
        lake.create("t", json!({})).await.refused(404, "NoSuchNamespaceException");
        for levels in [json!(["a"]), json!(["a", "b c"])] {
            let body = json!({"namespace": levels, "properties": {"owner": "me"}});
            lake.post("namespaces", body.clone()).await.ok();
            lake.post("namespaces", body).await.refused(409, "AlreadyExistsException");
        }
        lake.post("namespaces", json!({"namespace": ["x.y"]})).await.refused(400, "new name");
        assert_eq!(lake.call("GET", "namespaces?parent=").await.ok()["namespaces"], json!([["a"]]));
        let below = lake.call("GET", "namespaces?parent=a").await.ok();
        assert_eq!(below["namespaces"], json!([["a", "b c"]]));
        lake.call("GET", "namespaces?parent=z").await.refused(404, "NoSuchNamespaceException");
        assert_eq!(lake.call("HEAD", "namespaces/a%1Fb+c").await.status, 204);
        lake.call("DELETE", "namespaces/a").await.refused(409, "NamespaceNotEmptyException");
        lake.call("DELETE", "namespaces/a%1Fb%20c").await.ok();
        lake.call("DELETE", "namespaces/a").await.ok();
        let gone = lake.call("HEAD", "namespaces/a").await;
        assert_eq!((gone.status, gone.json), (404, Value::Null));
    }
}

#[tokio::test]
async fn the_properties_of_a_namespace_change() {
    let (lake, path) = (Lake::new("sql").await, "namespaces/db/properties");
    lake.post(path, json!({"updates": {"a": "1", "b": "2"}})).await.ok();
    let answer = lake.post(path, json!({"updates": {"c": "3"}, "removals": ["a", "z"]})).await.ok();
    assert_eq!(answer, json!({"updated": ["c"], "removed": ["a"], "missing": ["z"]}));
    let loaded = lake.call("GET", "namespaces/db").await.ok();
    assert_eq!(loaded["properties"], json!({"b": "2", "c": "3"}));
    lake.post(path, json!({"updates": {"b": "1"}, "removals": ["b"]})).await.refused(422, "`b`");
}

#[tokio::test]
async fn a_new_table_gets_fresh_ids() {
    let lake = Lake::new("sql").await;
    let list = json!({"type": "list", "element-id": 7, "element": "int", "element-required": true});
    let request = json!({
        "schema": {"type": "struct", "identifier-field-ids": [0], "fields": [
            {"id": 9, "name": "tags", "type": list, "required": false},
            {"id": 0, "name": "id", "type": "long", "required": true},
        ]},
        "partition-spec": {"fields": [{"source-id": 0, "name": "b", "transform": "bucket[4]"}]},
        "write-order": {"order-id": 5, "fields": [
            {"source-id": 0, "transform": "identity", "direction": "asc", "null-order": "nulls-last"},
        ]},
    });
    let reply = lake.create("u", request).await;
    assert_eq!(reply.changed, ["db.u"]);
    let table = reply.ok()["metadata"].take();
    assert_eq!(table["schemas"][0]["fields"][0]["type"]["element-id"], 3);
    assert_eq!(table["schemas"][0]["identifier-field-ids"], json!([2]));
    assert_eq!(
        table["partition-specs"][0]["fields"],
        json!([{"source-id": 2, "field-id": 1000, "name": "b", "transform": "bucket[4]"}])
    );
    assert_eq!(table["sort-orders"][0]["fields"][0]["source-id"], 2);
    assert_eq!((&table["last-column-id"], &table["default-sort-order-id"]), (&json!(3), &json!(1)));
    lake.create("u", json!({})).await.refused(409, "AlreadyExistsException");
}

#[tokio::test]
async fn a_staged_table_exists_only_once_one_commit_has_made_it() {
    for kind in KINDS {
        let (lake, path) = (Lake::new(kind).await, "namespaces/db/tables/u");
        let staged = lake.create("u", json!({"stage-create": true})).await;
        assert!(staged.changed.is_empty() && staged.json.get("metadata-location").is_none());
        assert_eq!(lake.call("HEAD", path).await.status, 404);
        let table = staged.ok()["metadata"].take();
        let commit = json!({"requirements": [{"type": "assert-create"}], "updates": [
            {"action": "upgrade-format-version", "format-version": 1},
            {"action": "add-schema", "schema": table["schemas"][0]},
            {"action": "set-current-schema", "schema-id": -1},
            {"action": "set-location", "location": table["location"]},
        ]});
        let other = Lake::in_folder(kind, lake.folder.clone()).await;
        let (one, two) =
            tokio::join!(lake.post(path, commit.clone()), other.post(path, commit.clone()));
        let (won, lost) = if one.status == 200 { (one, two) } else { (two, one) };
        lost.refused(409, "already exists");
        assert_eq!(lake.call("GET", path).await.ok(), won.ok());
        lake.post(path, commit).await.refused(409, "CommitFailedException");
    }
}

#[tokio::test]
async fn a_table_is_renamed_dropped_registered_and_purged() {
    let lake = Lake::new("sql").await;
    lake.append().await;
    let name = |name: &str| json!({"namespace": ["db"], "name": name});
    let rename = async |from, to| {
        lake.post("tables/rename", json!({"source": name(from), "destination": name(to)})).await
    };
    assert_eq!(rename("t", "u").await.changed, ["db.t", "db.u"]);
    rename("t", "v").await.refused(404, "NoSuchTableException");
    let second = lake.create("t", json!({})).await.ok();
    assert!(second["metadata"]["location"].as_str().unwrap().contains("/db/t-"));
    rename("t", "u").await.refused(409, "AlreadyExistsException");
    assert_eq!(lake.call("GET", TABLES).await.ok()["identifiers"], json!([name("t"), name("u")]));

    let before = lake.call("GET", "namespaces/db/tables/u").await.ok();
    let register = json!({"name": "v", "metadata-location": before["metadata-location"]});
    lake.post("namespaces/db/register", register.clone()).await.refused(403, "another table");
    assert_eq!(lake.call("DELETE", "namespaces/db/tables/u").await.changed, ["db.u"]);
    assert_eq!(lake.post("namespaces/db/register", register).await.ok(), before);
    lake.call("DELETE", "namespaces/db/tables/v?purgeRequested=True").await.ok();
    let folder = amoro_api::Location::parse(&lake.url("warehouse/db/t")).unwrap();
    assert_eq!(lake.context.storage().list_all(&folder).await.unwrap(), []);
}

#[tokio::test]
async fn a_filesystem_catalog_refuses_what_folders_cannot_do() {
    let lake = Lake::new("filesystem").await;
    let elsewhere = json!({"location": lake.url("warehouse/db/other")});
    lake.create("u", elsewhere).await.refused(400, "no other location");
    lake.set("write.metadata.path", &lake.url("warehouse/db/t/m")).await.refused(400, "own folder");
    lake.call("GET", "namespaces/db%1Ft").await.refused(404, "NoSuchNamespaceException");
    lake.post("namespaces", json!({"namespace": ["db", "t", "x"]})).await.refused(400, "table's");
    lake.call("DELETE", T).await.refused(406, "purge");
    lake.call("DELETE", &format!("{T}?purgeRequested=true")).await.ok();
    lake.create("t", json!({})).await.ok();
}
