//! Amoro's batch writers and other tools, at work on the stores.

use amoro_api::{AlterOptions, ErrorKind, ExpireData, RewriteManifests};
use amoro_iceberg_integration::store::{Revision, Store};
use amoro_optimizer::{Output, conform_by_name, ingest};
use arrow_array::BooleanArray;
use arrow_schema::{DataType, Field, Schema};

use super::*;
use crate::fields::offset_field;
use crate::names::{INSERTS, Name};
use crate::node::Node;
use crate::outputs::Destination;

const MARKER: &str = "optimized-sequence.exist";

impl Lab {
    pub(super) async fn revise(&self, store: &Store, revision: Revision) {
        let commit = store.commit(|_| async { Ok(revision.clone().into()) }, &self.context).await;
        assert!(matches!(commit, Ok(Commit::Committed(_))), "{commit:?}");
    }

    async fn reserve_id(&self) -> i64 {
        let summary = [("tx.begin.signature".into(), "job".into())].into();
        let not_before_ms = self.contents().await.0.next_time_ms();
        let empty =
            Revision { operation: Some("append"), summary, not_before_ms, ..Revision::default() };
        self.revise(self.table.written(), empty).await;
        self.contents().await.0.written().head().unwrap().sequence
    }

    /// A delete and then an insert of one row, as Spark upserts it.
    async fn commit_batch(&self, transaction: i64, line: &str) {
        let (state, _) = self.contents().await;
        let rows =
            conform_by_name(&batch(&[line, line]), state.schema(), &Default::default()).unwrap();
        let schema = Schema::new([&state.schema().fields()[..], &[offset_field()]].concat());
        let flag = Arc::new(Field::new("is_delete", DataType::Boolean, false));
        let more: [ArrayRef; 2] = [
            Arc::new(Int64Array::from(vec![1, 2])),
            Arc::new(BooleanArray::from(vec![true, false])),
        ];
        let flagged = Schema::new([&schema.fields()[..], &[flag]].concat());
        let rows = RecordBatch::try_new(flagged.into(), [rows.columns(), &more].concat()).unwrap();
        let mut destination = Destination::new(
            state.written(),
            Name { node: Node::ROOT, kind: INSERTS, transaction },
        );
        destination.split = Some((state.key.clone(), 2));
        let destination = Arc::new(destination);
        let options = state.base.parquet_options().unwrap();
        let output = Output { schema: schema.into(), options, placement: destination.clone() };
        let files =
            ingest(rows.into(), &[output], None, &self.context).await.unwrap().remove(0).files;
        let added = destination.additions(files).unwrap();
        let not_before_ms = state.next_time_ms();
        let revision =
            Revision { operation: Some("append"), added, not_before_ms, ..Revision::default() };
        self.revise(self.table.written(), revision).await;
    }
}

async fn partitioned() -> Lab {
    Lab::new(Mixed::ICEBERG, &definition(&["id", "part"], &["part"])).await
}

#[tokio::test]
async fn h32_only_merged_change_files_go_however_old_the_rest_are() {
    let lab = partitioned().await;
    let late = lab.reserve_id().await;
    lab.upsert(&["1|0|a", "2|1|a"]).await;
    lab.run(full().with_filter("part = 0")).await;
    // Its transaction is below the optimized sequence, and its commit above.
    lab.commit_batch(late, "3|0|b").await;
    let rows = lab.rows().await;
    let (_, before) = lab.contents().await;
    assert_eq!((rows.len(), before.merged.len()), (3, 2));

    lab.run(ExpireSnapshots::new()).await;
    assert_eq!(lab.contents().await.1.merged.len(), 2, "the time to live has not passed");
    let hasty = lab.with(lab.open(&[("change.data.ttl.minutes", "0")]).await);
    assert!(
        hasty
            .table
            .schedule(&lab.context)
            .await
            .unwrap()
            .actions
            .contains(&ExpireSnapshots::new().into())
    );
    hasty.run(ExpireSnapshots::new()).await;
    lab.run(sweep_all()).await;
    for (file, stays) in before
        .files()
        .map(|file| (file, true))
        .chain(before.merged.iter().map(|file| (file, false)))
    {
        assert_eq!(lab.exists(&file.stored.path).await, stays, "{}", file.stored.path);
    }
    assert_eq!(lab.rows().await, rows);
}

#[tokio::test]
async fn h33_a_file_stays_while_either_store_lists_it() {
    let lab = partitioned().await;
    lab.upsert(&["1|0|a"]).await;
    // Early releases of Amoro moved change files into the base store by listing them there.
    let (state, contents) = lab.contents().await;
    let shared = &contents.files().find(|file| file.has_rows()).unwrap().stored;
    let mut file = amoro_optimizer::WrittenFile::unmeasured(
        state.base.resolve(&shared.path).unwrap(),
        shared.bytes,
        1,
    );
    file.partition.clone_from(&shared.partition);
    let raised = [("part=0".into(), 1)].into();
    let mut revision = contents
        .optimized
        .revision(&state, raised, Default::default(), &lab.context)
        .await
        .unwrap();
    revision.operation = Some("overwrite");
    revision.added = state.base.additions(vec![file], shared.format).unwrap();
    lab.revise(&lab.table.base, revision).await;

    for action in [Action::from(expire_all()), sweep_all().into()] {
        lab.run(action).await;
        assert_eq!(lab.rows().await, ["1|0|a"]);
    }
    assert!(lab.contents().await.1.merged.is_empty());
    lab.upsert(&["1|0|b"]).await;
    lab.run(full()).await;
    lab.run(expire_all()).await;
    assert!(!lab.exists(&shared.path).await);
}

#[tokio::test]
async fn a_batch_that_commits_late_doubles_no_key() {
    let lab = partitioned().await;
    let first = lab.reserve_id().await;
    let second = lab.reserve_id().await;
    lab.upsert(&["1|0|a", "2|0|a"]).await;
    let pending = lab.prepare(full()).await;
    let (mut replica, (changes, position)) = (Vec::new(), lab.changes("0-0").await);
    replay(&mut replica, changes, true);

    // It sorts before the upsert, which therefore stands.
    lab.commit_batch(first, "1|0|b").await;
    assert!(matches!(lab.commit(&pending).await, Commit::Conflict(_)));
    assert_eq!(lab.rows().await, ["1|0|a", "2|0|a"]);
    lab.run(full()).await;
    lab.commit_batch(second, "2|0|c").await;
    assert_eq!(lab.rows().await, ["1|0|a", "2|0|c"]);
    replay(&mut replica, lab.changes(&position).await.0, true);
    assert_eq!(replica, lab.rows().await);
}

#[tokio::test]
async fn another_tools_expiry_never_has_changes_applied_twice() {
    let lab = Lab::new(
        Mixed::ICEBERG,
        &definition(&["id", "part"], &["part"]).with_property("write.upsert.enabled", "false"),
    )
    .await;
    let blobs = vec![("optimized-sequence".into(), "{}".into())];
    let summary = [(MARKER.into(), "true".into())].into();
    let amoros = Revision { operation: Some("overwrite"), blobs, summary, ..Revision::default() };
    lab.revise(&lab.table.base, amoros).await;
    for line in ["1|0|a", "2|1|a"] {
        lab.write(WriteMode::Append, &[line]).await;
        lab.run(full()).await;
    }
    assert!(lab.contents().await.0.base.head().unwrap().summary.contains_key(MARKER));
    assert!(!lab.contents().await.1.optimized.is_fallback);
    lab.run(RewriteManifests::new()).await;
    lab.run(expire_all().with_keep_files(true)).await;
    assert!(!lab.contents().await.1.optimized.is_fallback, "our expiry spares the statistics");
    lab.write(WriteMode::Append, &["3|1|a"]).await;
    lab.run(full()).await;
    lab.run(RewriteManifests::new()).await;
    // Plain Iceberg knows nothing of them.
    let expired = lab.contents().await.0.base.expirable(i64::MAX).unwrap();
    lab.revise(&lab.table.base, Revision { expired, ..Revision::default() }).await;
    assert!(lab.contents().await.1.optimized.is_fallback);
    assert_eq!(lab.rows().await, ["1|0|a", "2|1|a", "3|1|a"]);

    let properties = [(crate::marks::PROPERTY.into(), "{}".into())].into();
    lab.revise(&lab.table.base, Revision { properties, ..Revision::default() }).await;
    let error = lab.table.scan(&ScanOptions::new(), &lab.context).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
}

#[tokio::test]
async fn a_base_store_that_another_tool_rolled_back_is_refused() {
    let lab = partitioned().await;
    for line in ["1|0|a", "2|0|a"] {
        lab.upsert(&[line]).await;
        lab.run(full()).await;
    }
    let back = amoro_api::Alteration::RollBack(lab.contents().await.0.base.snapshots[0].id.clone());
    let _ =
        lab.table.base.table().alter(&[back], &AlterOptions::new(), &lab.context).await.unwrap();
    assert_eq!(lab.try_run(expire_all()).await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_partitions_changes_are_folded_by_all_of_its_tasks_or_not_at_all() {
    let lab = partitioned().await;
    lab.upsert(&["1|0|a", "2|0|a", "3|0|a", "1|1|a"]).await;
    let rows = lab.rows().await;
    let (plan, mut outputs) = lab.prepare(full()).await;
    outputs.remove(plan.tasks.iter().position(|task| task.summary.partition == "part=0").unwrap());
    let Commit::Committed(change) = lab.commit(&(plan, outputs)).await else { panic!() };
    assert!(change.failure.unwrap().contains("part=0"));
    assert_eq!(lab.contents().await.1.optimized.sequences, [("part=1".into(), 1)].into());
    assert_eq!(lab.rows().await, rows);
}

#[tokio::test]
async fn expired_data_leaves_both_stores_and_reaches_a_reader_of_changes() {
    let lab = partitioned().await;
    lab.upsert(&["1|100|a", "2|200|a", "3|900|a"]).await;
    lab.run(full()).await;
    lab.upsert(&["4|100|b", "5|300|b"]).await;
    let (_, position) = lab.changes("0-0").await;
    lab.run(ExpireData::new().with_column("part").with_older_than(Moment::At(500))).await;
    assert_eq!(lab.rows().await, ["3|900|a"]);
    let due = ["1|100|a|delete", "2|200|a|delete", "4|100|b|delete", "5|300|b|delete"];
    assert_eq!(sorted(lab.changes(&position).await.0), due);
    lab.upsert(&["1|100|c"]).await;
    lab.run(expire_all()).await;
    assert_eq!(lab.rows().await, ["1|100|c", "3|900|a"]);
}
