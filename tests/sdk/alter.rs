//! Changes to definitions and refs, branches, and time travel.

use amoro::Alteration::*;
use amoro::arrow_schema::{DataType, Field};
use amoro::{
    AlterOptions, Amoro, Commit, ErrorKind, Moment, OpenOptions, Optimize, Outcome, Ref, RefKind,
    ScanOptions, WriteMode,
};

use crate::support::faults::{Fault, Faulty};
use crate::support::{Fixture, Pending, days, rows, scan};

#[tokio::test]
async fn several_changes_are_one_commit_and_old_rows_follow() {
    let fixture = Fixture::fragmented(1, 1).await;
    fixture.set("write.metadata.metrics.column.value", "full").await;
    fixture.set("schema.name-mapping.default", r#"[{"field-id": 3, "names": ["value"]}]"#).await;
    let changes = [
        RenameColumn("value".into(), "text".into()),
        AddColumn(Field::new_struct("s", vec![Field::new("a", DataType::Int32, true)], true)),
        AddColumn(Field::new("s.b", DataType::Utf8, true)),
        WidenColumn("s.a".into(), DataType::Int64),
        DropColumn("s.b".into()),
        AllowNulls("text".into()),
        SetPartitioning(vec!["bucket(2, id)".into()]),
        SetProperty("self-optimizing.target-size".into(), "1 MiB".into()),
    ];
    let (before, next) = (fixture.on_disk(), fixture.metadata_file(1));
    assert!(
        fixture
            .table
            .alter(&changes, AlterOptions::new().with_dry_run(true))
            .await
            .unwrap()
            .outcome
            == Outcome::Planned
            && fixture.on_disk() == before
    );
    assert_eq!(
        fixture.table.alter(&changes, AlterOptions::new()).await.unwrap().outcome,
        Outcome::Committed
    );
    assert_eq!(fixture.metadata_file(0), next);

    let info = fixture.table.describe().await.unwrap();
    assert_eq!(
        (info.partitioning, info.properties["self-optimizing.target-size"].as_str()),
        (vec!["bucket(2, id)".into()], "1048576")
    );
    assert_eq!(info.properties["write.metadata.metrics.column.text"], "full");
    assert!(info.properties["schema.name-mapping.default"].contains(r#"["value","text"]"#));
    assert_eq!(
        scan(&fixture.table, ScanOptions::new().with_columns(["text", "s"])).await,
        vec!["old|null"; 10]
    );
    assert_eq!(
        fixture.table.alter(&changes[5..], AlterOptions::new()).await.unwrap().outcome,
        Outcome::NothingToDo
    );
}

#[tokio::test]
async fn changes_that_would_break_the_table_are_refused() {
    let fixture = Fixture::fragmented(1, 1).await;
    let before = fixture.on_disk();
    for (change, named) in [
        (DropColumn("id".into()), "the key"),
        (DropColumn("part".into()), "partitioning"),
        (DropColumn("vlaue".into()), "did you mean"),
        (AllowNulls("id".into()), "the key"),
        (RenameColumn("value".into(), "ID".into()), "taken"),
        (AddColumn(Field::new("n", DataType::Int32, false)), "nulls"),
        (AddColumn(Field::new("n", DataType::Null, true)), "cannot store"),
        (WidenColumn("id".into(), DataType::Int32), "cannot widen"),
        (SetProperty("format-version".into(), "1".into()), "earlier format"),
        (SetProperty("write.parquet.compression-codec".into(), "zip".into()), "zip"),
        (SetProperty("snapshot.keep.duraton".into(), "3d".into()), "did you mean"),
        (SetProperty("snapshot.keep.duration".into(), "3M".into()), "months"),
        (SetProperty("tag.auto-create.tag-format".into(), "banana".into()), "yyyy"),
        (SetProperty("data-expire.field".into(), "nope".into()), "no column"),
        (SetProperty("clean-orphan-file.min-existing-time-minutes".into(), "60".into()), "a day"),
        (DropRef(RefKind::Branch, "main".into()), "in use"),
        (CreateRef(Ref::new(RefKind::Tag, "main")), "exists"),
    ] {
        let error = fixture
            .table
            .alter(&[SetProperty("a".into(), "b".into()), change], AlterOptions::new())
            .await
            .unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
    assert!(fixture.on_disk() == before);
}

#[tokio::test]
async fn work_on_a_branch_leaves_main_alone() {
    let fixture = Fixture::fragmented(1, 2).await;
    let (main, amoro) = (fixture.table.files(None).await.unwrap(), Amoro::new().unwrap());
    let open = async |name| {
        amoro.open_with(fixture.path.to_str().unwrap(), &OpenOptions::new().with_branch(name)).await
    };
    fixture.alter(CreateRef(Ref::new(RefKind::Branch, "audit"))).await;
    assert!(open("audti").await.unwrap_err().to_string().contains("did you mean `audit`"));

    let branch = open("audit").await.unwrap();
    let _ = branch.write(rows([1], 0, "new"), WriteMode::Upsert).await.unwrap();
    let pending = Pending::run(&branch, Optimize::new()).await;
    assert!(
        fixture
            .table
            .table()
            .commit(&pending.plan, &pending.outputs, branch.context())
            .await
            .is_err()
    );
    assert!(matches!(pending.commit().await.unwrap(), Commit::Committed(_)));
    assert_eq!(
        (branch.files(None).await.unwrap().len(), fixture.table.files(None).await.unwrap()),
        (1, main)
    );
    assert_eq!(scan(&branch, ScanOptions::new().with_filter("id = 1")).await, ["1|0|new"]);

    fixture.alter(DropRef(RefKind::Branch, "audit".into())).await;
    assert_eq!(
        branch.write(rows([2], 0, ""), WriteMode::Append).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn time_travel_follows_rollbacks() {
    let fixture = Fixture::fragmented(1, 1).await;
    fixture.age(days(2));
    fixture.write(rows([50], 0, "mistake"), WriteMode::Append).await;
    fixture.age(days(2));
    let (ids, stale) =
        (fixture.snapshot_ids().await, Pending::run(&fixture.table, Optimize::new()).await);
    fixture.alter(RollBack(ids[0].clone())).await;
    assert_eq!(fixture.rows().await.len(), 10);
    assert!(matches!(stale.commit().await.unwrap(), Commit::Conflict(_)));

    for (moment, at) in [(days(3).into(), 0), (days(1).into(), 1), (Moment::At(i64::MAX), 0)] {
        assert_eq!(fixture.table.snapshot_as_of(moment).await.unwrap(), ids[at]);
    }
    assert_eq!(
        fixture.table.snapshot_as_of(days(5)).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    fixture.alter(RollBack(ids[1].clone())).await;
    assert_eq!(fixture.rows().await.len(), 11);
}

#[tokio::test]
async fn names_that_java_could_not_load_are_refused() {
    let fixture = Fixture::fragmented(1, 1).await;
    for partitioning in [vec!["bucket(2, id)".into()], Vec::new()] {
        fixture.alter(SetPartitioning(partitioning)).await;
    }
    fixture
        .alter(AddColumn(Field::new_struct(
            "s",
            vec![Field::new("b", DataType::Int32, true)],
            true,
        )))
        .await;
    for name in ["id_bucket", "part", "s.b"] {
        let changes = [
            RenameColumn("part".into(), "other".into()),
            RenameColumn("value".into(), name.into()),
        ];
        assert!(
            fixture
                .table
                .alter(&changes, AlterOptions::new())
                .await
                .unwrap_err()
                .to_string()
                .contains(name)
        );
    }
}

#[tokio::test]
async fn a_refused_return_to_an_earlier_schema_does_not_pass_for_done() {
    let fixture = Fixture::fragmented(1, 1).await;
    fixture.alter(AddColumn(Field::new("z", DataType::Int32, true))).await;
    let store = Faulty::at_commit(Fault::Fail(std::io::ErrorKind::PermissionDenied));
    assert!(
        fixture
            .open(store.context(), &[])
            .await
            .alter(&[DropColumn("z".into())], AlterOptions::new())
            .await
            .is_err()
    );
}
