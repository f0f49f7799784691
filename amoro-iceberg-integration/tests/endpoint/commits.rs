use std::io::ErrorKind::TimedOut;

use amoro_conformance::{Fault, Verb};

use super::*;

fn at_next_commit(lake: &Lake, fault: Fault) {
    let mut fault = Some(fault);
    lake.store.set_rule(move |verb, path| {
        fault.take_if(|_| verb == Verb::Put && path.ends_with(".metadata.json"))
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_commits_on_one_base_exactly_one_wins() {
    for kind in KINDS {
        let lake = Lake::new(kind).await;
        let mut head = lake.append().await;
        for round in 1..=4 {
            let race = |id| {
                let (lake, head) = (lake.clone(), head.clone());
                tokio::spawn(async move {
                    lake.commit(main_is(&head), onto_main(&child_of(&head, id))).await
                })
            };
            let mut winners = Vec::new();
            for (id, racer) in [1, 2, 3, 4].map(|at| (round * 10 + at, race(round * 10 + at))) {
                match racer.await.unwrap() {
                    reply if reply.status == 200 => winners.push((id, reply.changed)),
                    reply => reply.refused(409, "CommitFailedException"),
                }
            }
            let [(id, changed)] = &winners[..] else { panic!("{kind}: {winners:?}") };
            assert_eq!(changed, &["db.t"]);
            let table = lake.metadata().await;
            assert_eq!(table["current-snapshot-id"], *id);
            assert_eq!(table["snapshots"].as_array().unwrap().len() as i64, round + 1);
            head = child_of(&head, *id);
        }
    }
}

#[tokio::test]
async fn a_commit_that_loses_the_swap_is_judged_again() {
    for kind in KINDS {
        let lake = Lake::new(kind).await;
        let (head, rival) = (lake.append().await, Lake::in_folder(kind, lake.folder.clone()).await);
        let (other, next) = (rival.clone(), child_of(&head, 1));
        at_next_commit(
            &lake,
            Fault::Race(Box::pin(async move { drop(other.set("a", "1").await.ok()) })),
        );
        let table = lake.commit(main_is(&head), onto_main(&next)).await.ok()["metadata"].take();
        assert_eq!(
            (&table["properties"]["a"], &table["current-snapshot-id"]),
            (&json!("1"), &json!(1))
        );

        at_next_commit(&lake, Fault::Race(Box::pin(async move { drop(rival.append().await) })));
        lake.commit(main_is(&next), onto_main(&child_of(&next, 2))).await.refused(409, "has moved");
    }
}

#[tokio::test]
async fn a_lost_answer_is_found_out_or_called_unknown() {
    let lake = Lake::new("filesystem").await;
    let head = lake.append().await;
    let next = child_of(&head, 1);
    at_next_commit(&lake, Fault::LoseAnswer(TimedOut));
    lake.commit(main_is(&head), onto_main(&next)).await.ok();
    at_next_commit(&lake, Fault::LoseAnswer(TimedOut));
    lake.set("a", "1").await.ok();

    at_next_commit(&lake, Fault::Late);
    let reply = lake.commit(main_is(&next), onto_main(&child_of(&next, 2))).await;
    assert_eq!(reply.changed, ["db.t"]);
    reply.refused(500, "CommitStateUnknownException");
    lake.store.land_late_writes().await.unwrap();
    assert_eq!(lake.metadata().await["current-snapshot-id"], 2);

    at_next_commit(&lake, Fault::Late);
    lake.create("u", json!({})).await.refused(500, "CommitStateUnknownException");
}

#[tokio::test]
async fn each_requirement_is_checked() {
    let lake = Lake::new("sql").await;
    let (head, uuid) = (lake.append().await, lake.metadata().await["table-uuid"].take());
    let number = |name: &str, value: i32| json!({"type": format!("assert-{name}"), name: value});
    let on = |name: &str, id: &Value| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id});
    let identity = |uuid: &Value| json!({"type": "assert-table-uuid", "uuid": uuid});
    let mut cases = vec![
        (identity(&uuid), identity(&json!("other"))),
        (on("main", &head["snapshot-id"]), on("main", &Value::Null)),
        (on("tag", &Value::Null), on("tag", &head["snapshot-id"])),
    ];
    for (name, value) in [
        ("last-assigned-field-id", 1),
        ("current-schema-id", 0),
        ("last-assigned-partition-id", 999),
        ("default-spec-id", 0),
        ("default-sort-order-id", 0),
    ] {
        cases.push((number(name, value), number(name, value + 1)));
    }
    for (holds, fails) in cases {
        let reply = lake.commit(json!([holds]), json!([])).await;
        assert_eq!((reply.status, reply.changed.len()), (200, 0), "{holds}");
        lake.commit(json!([fails]), json!([])).await.refused(409, "requirement failed");
    }
    lake.commit(json!([{"type": "assert-luck"}]), json!([])).await.refused(400, "assert-luck");
}

#[tokio::test]
async fn a_table_evolves_from_v1_to_v3() {
    let lake = Lake::new("sql").await;
    lake.call("DELETE", T).await.ok();
    lake.create("t", json!({"properties": {"format-version": "1"}})).await.ok();
    lake.append().await;
    let order = json!([{"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}]);
    lake.update(json!([
        {"action": "add-schema", "schema": schema(&[(1, "id", "long"), (2, "day", "date")])},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-spec", "spec": {"fields": [{"source-id": 2, "name": "y", "transform": "year"}]}},
        {"action": "set-default-spec", "spec-id": -1},
        {"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": order}},
        {"action": "set-default-sort-order", "sort-order-id": -1},
    ]))
    .await
    .ok();
    let table = lake.metadata().await;
    assert_eq!((&table["schema"], &table["last-column-id"]), (&table["schemas"][1], &json!(2)));
    assert_eq!(table["partition-spec"][0]["field-id"], 1000);
    for version in [2, 3] {
        lake.update(json!([{"action": "upgrade-format-version", "format-version": version}]))
            .await
            .ok();
        assert_eq!(lake.append().await["sequence-number"], version - 1);
    }
    let head = lake.append().await;
    let (mut next, free) = (child_of(&head, 1), lake.metadata().await["next-row-id"].take());
    lake.update(onto_main(&next)).await.refused(409, "row ids");
    (next["first-row-id"], next["added-rows"]) = (free.clone(), 5.into());
    let table = lake.update(onto_main(&next)).await.ok()["metadata"].take();
    assert_eq!(table["next-row-id"], free.as_i64().unwrap() + 5);
    assert!(table.get("schema").is_none());
    lake.update(onto_main(&child_of(&head, 2))).await.refused(409, "sequence number");
    let unused = json!([{"action": "remove-partition-specs", "spec-ids": [0]}]);
    lake.update(unused).await.refused(400, "needs the partition spec 0");
    let unused = json!([{"action": "remove-schemas", "schema-ids": [0]}]);
    lake.update(unused).await.refused(400, "needs the schema 0");
}

#[tokio::test]
async fn refs_statistics_and_the_log_follow_the_snapshots() {
    let lake = Lake::new("sql").await;
    let [first, second, third] = [lake.append().await, lake.append().await, lake.append().await];
    let id = &second["snapshot-id"];
    let file = json!({
        "snapshot-id": id, "statistics-path": lake.url("warehouse/db/t/metadata/s.stats"),
        "file-size-in-bytes": 9, "file-footer-size-in-bytes": 4, "blob-metadata": [],
    });
    let updates = json!([
        set_ref("kept", "tag", &second),
        {"action": "set-statistics", "statistics": file},
        {"action": "set-partition-statistics", "partition-statistics": file},
    ]);
    let table = lake.update(updates).await.ok()["metadata"].take();
    assert_eq!(
        (&table["statistics"], &table["partition-statistics"]),
        (&json!([file]), &json!([file]))
    );
    let table = lake.update(json!([{"action": "remove-statistics", "snapshot-id": id}])).await.ok();
    assert_eq!(table["metadata"]["statistics"], json!([]));

    let remove = json!({"action": "remove-snapshots", "snapshot-ids": [id]});
    lake.update(json!([remove])).await.refused(409, "`kept`");
    let untag = json!({"action": "remove-snapshot-ref", "ref-name": "kept"});
    let table = lake.update(json!([remove, untag, set_ref("main", "branch", &first)])).await.ok();
    let log = table["metadata"]["snapshot-log"].as_array().unwrap().iter();
    let log: Vec<_> = log.map(|entry| &entry["snapshot-id"]).collect();
    assert_eq!(log, [&third["snapshot-id"], &first["snapshot-id"]]);
    assert_eq!(table["metadata"]["partition-statistics"], json!([]));
}

#[tokio::test]
async fn updates_that_would_break_the_table_are_refused() {
    let lake = Lake::new("sql").await;
    let head = lake.append().await;
    let before = lake.call("GET", T).await.ok();
    let columns = |columns: &[(i32, &str, &str)]| json!([{"action": "add-schema", "schema": schema(columns)}, {"action": "set-current-schema", "schema-id": -1}]);
    let partition = |source: i32, transform: &str| {
        let spec = json!({"fields": [{"source-id": source, "name": "p", "transform": transform}]});
        json!([{"action": "add-spec", "spec": spec}, {"action": "set-default-spec", "spec-id": -1}])
    };
    let snapshot = |key: &str, value: Value| {
        let mut next = child_of(&head, 1);
        next[key] = value;
        onto_main(&next)
    };
    let property =
        |key: &str, value: &str| json!([{"action": "set-properties", "updates": {key: value}}]);
    for (updates, words) in [
        (json!([{"action": "shuffle"}]), "`shuffle`"),
        (json!([{"action": "add-encryption-key"}]), "encrypted"),
        (json!([{"action": "add-spec", "spec": 1}]), "`fields`"),
        (json!([{"action": "add-schema", "schema": []}]), "malformed"),
        (
            json!([{"action": "assign-uuid", "uuid": uuid::Uuid::nil().to_string()}]),
            "keeps its UUID",
        ),
        (json!([{"action": "upgrade-format-version", "format-version": 1}]), "earlier format"),
        (json!([{"action": "upgrade-format-version", "format-version": 4}]), "v4"),
        (json!([{"action": "set-current-schema", "schema-id": -1}]), "no schema -1"),
        (json!([{"action": "remove-schemas", "schema-ids": [0]}]), "must stay"),
        (json!([set_ref("main", "tag", &head)]), "main is a branch"),
        (json!([set_ref("b", "branch", &child_of(&head, 7))]), "no snapshot 7"),
        (columns(&[(1, "id", "string")]), "cannot be read as its new type"),
        (columns(&[(1, "id", "long"), (1, "x", "int")]), "twice"),
        (columns(&[(1, "id", "long"), (2, "id", "int")]), "full name"),
        (columns(&[(1, "id", "long"), (2, "x", "word")]), "`word`"),
        (columns(&[(1, "id", "long"), (2, "x", "variant")]), "needs format v3"),
        (partition(5, "identity"), "field 5"),
        (partition(1, "day"), "does not apply"),
        (partition(1, "bucket[0]"), "not known"),
        (snapshot("snapshot-id", head["snapshot-id"].clone()), "is taken"),
        (snapshot("schema-id", 9.into()), "schema 9"),
        (snapshot("summary", json!({})), "operation"),
        (snapshot("timestamp-ms", i64::MAX.into()), "clocks"),
        (snapshot("manifest-list", lake.url("warehouse/db/t/metadata/no.avro").into()), "no.avro"),
        (snapshot("manifest-list", before["metadata-location"].clone()), "manifest list"),
        (property("commit.retry.num-retries", "many"), "many"),
        (property("schema.name-mapping.default", "{"), "name-mapping"),
    ] {
        lake.update(updates).await.refused(400, words);
    }
    assert_eq!(lake.call("GET", T).await.ok(), before);
}

#[tokio::test]
async fn unknown_fields_survive_and_the_log_is_as_long_as_the_table_says() {
    for kind in KINDS {
        let lake = Lake::new(kind).await;
        let mut next = child_of(&lake.append().await, 1);
        next["novel"] = json!({"a": [1]});
        let mut loaded = lake.update(onto_main(&next)).await.ok();
        let file = loaded["metadata-location"].as_str().unwrap().replace("file://", "");
        let table = &mut loaded["metadata"];
        (table["novel"], table["refs"]["main"]["novel"]) = (1.into(), 2.into());
        table["schemas"][0]["fields"][0]["novel"] = 3.into();
        std::fs::write(file, table.to_string()).unwrap();

        lake.set("write.metadata.delete-after-commit.enabled", "true").await.ok();
        lake.set("write.metadata.previous-versions-max", "2").await.ok();
        let after = lake.update(onto_main(&child_of(&next, 2))).await.ok()["metadata"].take();
        assert_eq!((&after["novel"], &after["refs"]["main"]["novel"]), (&json!(1), &json!(2)));
        assert_eq!((&after["schemas"], &after["snapshots"][1]), (&table["schemas"], &next));
        assert_eq!(after["metadata-log"].as_array().unwrap().len(), 2);
        let files = std::fs::read_dir(lake.path("warehouse/db/t/metadata")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        assert_eq!(names.filter(|name| name.ends_with(".metadata.json")).count(), 3);
    }
}
