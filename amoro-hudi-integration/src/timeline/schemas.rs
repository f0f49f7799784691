//! The Avro schemas of the timeline's files. Java finds its classes by these names.

use serde_json::{Value, json};

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let field = |(name, shape): &(&str, Value)| {
        let default = match (shape[0].as_str(), &shape["type"]) {
            (Some("null"), _) => Value::Null,
            (Some("int"), _) => json!(1),
            (Some("boolean"), _) => json!(false),
            _ => return json!({"name": name, "type": shape}),
        };
        json!({"name": name, "type": shape, "default": default})
    };
    let fields = Vec::from_iter(fields.iter().map(field));
    json!({"type": "record", "name": name, "namespace": "org.apache.hudi.avro.model", "fields": fields})
}

fn text() -> Value {
    json!({"type": "string", "avro.java.string": "String"})
}

fn plain(name: &str) -> Value {
    name.into()
}

fn optional(shape: impl Into<Value>) -> Value {
    json!(["null", shape.into()])
}

fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn map(values: impl Into<Value>) -> Value {
    json!({"type": "map", "values": values.into(), "avro.java.string": "String"})
}

fn version() -> (&'static str, Value) {
    ("version", json!(["int", "null"]))
}

fn extra() -> (&'static str, Value) {
    ("extraMetadata", optional(map(text())))
}

fn all_optional(names: &str, shape: impl Into<Value>) -> Vec<(&str, Value)> {
    let shape = optional(shape);
    names.split_whitespace().map(|name| (name, shape.clone())).collect()
}

fn write_stat() -> Value {
    let runtime = record(
        "HoodieRuntimeStats",
        &all_optional("totalScanTime totalCreateTime totalUpsertTime", "long"),
    );
    let fields = [
        all_optional("fileId path prevCommit", text()),
        all_optional(
            "numWrites numDeletes numUpdateWrites totalWriteBytes totalWriteErrors",
            "long",
        ),
        all_optional("partitionPath", text()),
        all_optional(
            "totalLogRecords totalLogFiles totalUpdatedRecordsCompacted numInserts",
            "long",
        ),
        all_optional(
            "totalLogBlocks totalCorruptLogBlock totalRollbackBlocks fileSizeInBytes",
            "long",
        ),
        all_optional("logVersion", "int"),
        all_optional("logOffset", "long"),
        all_optional("baseFile", text()),
        all_optional("logFiles", array(text())),
        all_optional("cdcStats", map("long")),
        all_optional("prevBaseFile", text()),
        all_optional("minEventTime maxEventTime", "long"),
        all_optional("runtimeStats", runtime),
        all_optional("totalLogFilesCompacted totalLogReadTimeMs totalLogSizeCompacted", "long"),
        all_optional("tempPath", text()),
        all_optional("numUpdates", "long"),
    ];
    record("HoodieWriteStat", &fields.concat())
}

pub(crate) fn commit(replaces: bool) -> Value {
    let mut fields = vec![
        ("partitionToWriteStats", optional(map(array(write_stat())))),
        ("compacted", optional("boolean")),
        extra(),
        version(),
        ("operationType", optional(text())),
    ];
    fields.extend(replaces.then(|| ("partitionToReplaceFileIds", optional(map(array(text()))))));
    record(if replaces { "HoodieReplaceCommitMetadata" } else { "HoodieCommitMetadata" }, &fields)
}

fn strategy(name: &str, class: &str) -> Value {
    optional(record(
        name,
        &[(class, optional(text())), ("strategyParams", optional(map(text()))), version()],
    ))
}

pub(crate) fn compaction_plan() -> Value {
    let operation = [
        all_optional("baseInstantTime", text()),
        all_optional("deltaFilePaths", array(text())),
        all_optional("dataFilePath fileId partitionPath", text()),
        all_optional("metrics", map("double")),
        all_optional("bootstrapFilePath", text()),
    ];
    let fields = [
        ("operations", optional(array(record("HoodieCompactionOperation", &operation.concat())))),
        extra(),
        version(),
        ("strategy", strategy("HoodieCompactionStrategy", "compactorClassName")),
        ("preserveHoodieMetadata", json!(["boolean", "null"])),
        ("missingSchedulePartitions", optional(array(text()))),
    ];
    record("HoodieCompactionPlan", &fields)
}

pub(crate) fn requested_replace() -> Value {
    let slice = [
        all_optional("dataFilePath", text()),
        all_optional("deltaFilePaths", array(text())),
        all_optional("fileId partitionPath bootstrapFilePath", text()),
        vec![version()],
    ];
    let group = [
        ("slices", optional(array(record("HoodieSliceInfo", &slice.concat())))),
        ("metrics", optional(map("double"))),
        ("numOutputFileGroups", json!(["int", "null"])),
        extra(),
        version(),
    ];
    let plan = [
        ("inputGroups", optional(array(record("HoodieClusteringGroup", &group)))),
        ("strategy", strategy("HoodieClusteringStrategy", "strategyClassName")),
        extra(),
        version(),
        ("preserveHoodieMetadata", optional("boolean")),
        ("missingSchedulePartitions", optional(array(text()))),
    ];
    let plan = ("clusteringPlan", optional(record("HoodieClusteringPlan", &plan)));
    record(
        "HoodieRequestedReplaceMetadata",
        &[("operationType", optional(text())), plan, extra(), version()],
    )
}

pub(crate) fn cleaner_plan() -> Value {
    let instant = record(
        "HoodieActionInstant",
        &[("timestamp", text()), ("action", text()), ("state", text())],
    );
    let file = record(
        "HoodieCleanFileInfo",
        &[("filePath", optional(text())), ("isBootstrapBaseFile", optional("boolean"))],
    );
    let fields = [
        ("earliestInstantToRetain", optional(instant)),
        ("lastCompletedCommitTimestamp", text()),
        ("policy", text()),
        ("filesToBeDeletedPerPartition", optional(map(array(text())))),
        version(),
        ("filePathsToBeDeletedPerPartition", optional(map(array(file)))),
        ("partitionsToBeDeleted", optional(array(text()))),
        extra(),
    ];
    record("HoodieCleanerPlan", &fields)
}

pub(crate) fn clean() -> Value {
    let partition = [
        ("partitionPath", text()),
        ("policy", text()),
        ("deletePathPatterns", array(text())),
        ("successDeleteFiles", array(text())),
        ("failedDeleteFiles", array(text())),
        ("isPartitionDeleted", optional("boolean")),
    ];
    let fields = [
        ("startCleanTime", text()),
        ("timeTakenInMillis", plain("long")),
        ("totalFilesDeleted", plain("int")),
        ("earliestCommitToRetain", text()),
        ("lastCompletedCommitTimestamp", text()),
        ("partitionMetadata", map(record("HoodieCleanPartitionMetadata", &partition))),
        version(),
        ("bootstrapPartitionMetadata", optional(map("HoodieCleanPartitionMetadata"))),
        extra(),
    ];
    record("HoodieCleanMetadata", &fields)
}

fn instant_info() -> Value {
    record("HoodieInstantInfo", &[("commitTime", text()), ("action", text())])
}

pub(crate) fn rollback_plan() -> Value {
    let request = [
        ("partitionPath", text()),
        ("fileId", optional(text())),
        ("latestBaseInstant", optional(text())),
        ("filesToBeDeleted", array(text())),
        ("logBlocksToBeDeleted", optional(map("long"))),
    ];
    let requests = ("RollbackRequests", optional(array(record("HoodieRollbackRequest", &request))));
    record(
        "HoodieRollbackPlan",
        &[("instantToRollback", optional(instant_info())), requests, version()],
    )
}

pub(crate) fn rollback() -> Value {
    let partition = [
        ("partitionPath", text()),
        ("successDeleteFiles", array(text())),
        ("failedDeleteFiles", array(text())),
        ("rollbackLogFiles", optional(map("long"))),
        ("logFilesFromFailedCommit", optional(map("long"))),
    ];
    let fields = [
        ("startRollbackTime", text()),
        ("timeTakenInMillis", plain("long")),
        ("totalFilesDeleted", plain("int")),
        ("commitsRollback", array(text())),
        ("partitionMetadata", map(record("HoodieRollbackPartitionMetadata", &partition))),
        version(),
        ("instantsRollback", array(instant_info())),
    ];
    record("HoodieRollbackMetadata", &fields)
}

pub(crate) fn savepoint() -> Value {
    let partition = record(
        "HoodieSavepointPartitionMetadata",
        &[("partitionPath", text()), ("savepointDataFile", array(text()))],
    );
    let fields = [
        ("savepointedBy", text()),
        ("savepointedAt", plain("long")),
        ("comments", text()),
        ("partitionMetadata", map(partition)),
        version(),
    ];
    record("HoodieSavepointMetadata", &fields)
}
