use amoro_fuzz::fuzz;
use serde_json::json;

use super::*;
use crate::history::Summary;
use crate::timeline::schemas;

fn commit() -> Value {
    json!({
        "partitionToWriteStats": {"p=1": [
            {"fileId": "a-0", "path": "p=1/a-0_0-1-2_2024.parquet", "numWrites": 10, "numInserts": 10},
            {"fileId": "b-0", "path": "p=1/.b-0_2024.log.1_0-1-2", "numWrites": 3, "numDeletes": 2},
        ]},
        "partitionToReplaceFileIds": {"p=1": ["c-0"]},
        "extraMetadata": {"schema": "{}"},
        "operationType": "UPSERT",
    })
}

/// Damages the record alone, since the schema is most of a file.
fn fuzz_record<T>(schema: Value, record: Value, read: impl Fn(Value) -> Result<T>) {
    let mut sample = Encoder::default();
    Shape::parse(&schema).unwrap().put_json(&record, &mut sample).unwrap();
    let schema = schema.to_string();
    fuzz(&[sample.0], |bytes| read(decode(&ContainerWriter::plain(&schema, 1, bytes))?));
}

fn read_commit(json: Value) -> Result<u64> {
    Summary::of("commit", json.clone())?;
    let commit: CommitMetadata = typed(json)?;
    Ok(commit.stats().map(|(_, stat)| stat.records()).sum())
}

#[test]
fn fuzz_commits_in_json() {
    fuzz(&[commit().to_string()], |file| read_commit(decode(file)?));
}

#[test]
fn fuzz_commits_in_avro() {
    fuzz_record(schemas::commit(true), commit(), read_commit);
}

#[test]
fn fuzz_clustering_plans() {
    let slice = json!({"dataFilePath": "/t/p/a.parquet", "deltaFilePaths": ["/t/p/.a.log.1"], "fileId": "a"});
    let strategy = json!({"strategyClassName": "Sort", "strategyParams": {"columns": "a,b"}});
    let plan =
        json!({"inputGroups": [{"slices": [slice], "metrics": {"MB": 1.5}}], "strategy": strategy});
    fuzz_record(schemas::requested_replace(), json!({"clusteringPlan": plan}), |json| {
        Ok(typed::<Request>(json)?.slices().flat_map(|slice| slice.names()).count())
    });
}

#[test]
fn fuzz_whole_cleaner_plans() {
    let plan = json!({
        "earliestInstantToRetain": {"timestamp": "2024", "action": "commit", "state": "COMPLETED"},
        "lastCompletedCommitTimestamp": "2025",
        "policy": "KEEP_LATEST_COMMITS",
        "filePathsToBeDeletedPerPartition": {"p=1": [{"filePath": "file:/t/p=1/a.parquet"}]},
    });
    let file = encode(&schemas::cleaner_plan(), &plan).unwrap();
    fuzz(&[file], |file| {
        decode(file).and_then(typed::<CleanerPlan>).map(|plan| plan.files().count())
    });
}

#[test]
fn counts_that_no_file_has_do_not_overflow() {
    let stat = json!({"path": ".a.log.1", "numWrites": i64::MAX, "numDeletes": i64::MAX});
    let unknown = json!({"path": "b.parquet", "numWrites": -1});
    let records = read_commit(json!({"partitionToWriteStats": {"": [stat, stat, unknown]}}));
    assert_eq!(records.unwrap(), 1 << 49);
}
