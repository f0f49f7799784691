use std::sync::Arc;

use amoro_api::{
    Commit, Context, Format, Location, NewTable, OpenOptions, Optimize, Outcome, WriteMode,
};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use crate::Iceberg;

#[tokio::test]
async fn a_plan_that_lost_a_task_replaces_only_the_files_of_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
    let (format, context) = (Iceberg::default(), &Context::builder().build().unwrap());
    let ids = Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef;
    let rows = RecordBatch::try_from_iter([("id", ids)]).unwrap();
    let new = NewTable::new("iceberg", rows.schema()).with_partitioning(["id"]);
    format.create_table(&location, &new, context).await.unwrap();
    let table = format.open_table(&location, &OpenOptions::new(), context).await.unwrap();
    for _ in 0..2 {
        let report = table.write(rows.clone().into(), &WriteMode::Append.into(), context).await;
        assert_eq!(report.unwrap().outcome, Outcome::Committed);
    }

    let mut plan = table.plan(&Optimize::new().into(), context).await.unwrap();
    let left_out = plan.tasks.remove(0).summary.partition;
    assert_eq!(plan.tasks.len(), 2);
    // Each twice, since a repetition must be known for one.
    for task in &plan.tasks {
        let outputs = [table.execute(task, context).await.unwrap()];
        for _ in 0..2 {
            let commit = table.commit(&plan, &outputs, context).await.unwrap();
            assert!(matches!(commit, Commit::Committed(_)), "{commit:?}");
        }
        let files = table.files(None, context).await.unwrap();
        for partition in ["id=1", "id=2", "id=3"] {
            let own = files.iter().filter(|file| file.partition == partition);
            assert_eq!(own.map(|file| file.records).sum::<u64>(), 2, "{partition}");
        }
        assert_eq!(files.iter().filter(|file| file.partition == left_out).count(), 2);
    }
    assert_eq!(table.files(None, context).await.unwrap().len(), 4);
}
