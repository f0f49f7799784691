//! Our tasks as the plan of a compaction or a clustering, which Hudi's own services could run too.

use amoro_api::{Order, Properties, Result};
use bytes::Bytes;
use serde_json::{Value, json};

use super::TaskSpec;
use super::pick::io_bytes;
use crate::settings::SORT_COLUMNS;
use crate::timeline::records::encode;
use crate::timeline::schemas;
use crate::view::Slice;

fn metrics(slices: &[Slice]) -> Value {
    let read = slices.iter().map(|slice| io_bytes(slice).0).sum::<u64>() >> 20;
    let written = slices.iter().map(|slice| io_bytes(slice).1).sum::<u64>() >> 20;
    json!({
        "TOTAL_LOG_FILES": slices.iter().map(|slice| slice.logs.len()).sum::<usize>(),
        "TOTAL_LOG_FILES_SIZE": slices.iter().map(Slice::log_bytes).sum::<u64>(),
        "TOTAL_IO_READ_MB": read,
        "TOTAL_IO_WRITE_MB": written,
        "TOTAL_IO_MB": read + written,
    })
}

pub(super) fn compaction(sets: &[(&TaskSpec, Vec<Slice>)], extra: Properties) -> Result<Bytes> {
    let operation = |(spec, slices): &(&TaskSpec, Vec<Slice>)| {
        json!({
            "baseInstantTime": slices[0].instant,
            "deltaFilePaths": Vec::from_iter(slices[0].logs.iter().map(|file| file.location.name())),
            "dataFilePath": slices[0].base.as_ref().map(|file| file.location.name()),
            "fileId": spec.file_ids[0],
            "partitionPath": spec.partition,
            "metrics": metrics(slices),
        })
    };
    let plan = json!({
        "operations": Vec::from_iter(sets.iter().map(operation)),
        "extraMetadata": extra,
        "version": 2,
        "preserveHoodieMetadata": false,
        "missingSchedulePartitions": [],
    });
    encode(&schemas::compaction_plan(), &plan)
}

pub(super) fn clustering(
    sets: &[(&TaskSpec, Vec<Slice>)],
    extra: Properties,
    target_bytes: u64,
) -> Result<Bytes> {
    let group = |(spec, slices): &(&TaskSpec, Vec<Slice>)| {
        let slice = |(file_id, slice): (&String, &Slice)| {
            json!({
                "dataFilePath": slice.base.as_ref().map(|file| file.location.to_url()).unwrap_or_default(),
                "deltaFilePaths": Vec::from_iter(slice.logs.iter().map(|file| file.location.to_url())),
                "fileId": file_id,
                "partitionPath": spec.partition,
                "bootstrapFilePath": "",
                "version": 1,
            })
        };
        let bytes: u64 = slices.iter().map(Slice::base_bytes).sum();
        json!({
            "slices": Vec::from_iter(spec.file_ids.iter().zip(slices).map(slice)),
            "metrics": metrics(slices),
            "numOutputFileGroups": bytes.div_ceil(target_bytes).clamp(1, i32::MAX as u64),
            "version": 1,
        })
    };
    // Hudi sorts by plain columns, and only upwards.
    let columns = match &sets[0].0.order {
        Some(Order::Sort(terms) | Order::ZOrder(terms)) => Some(
            Vec::from_iter(terms.iter().filter_map(|term| term.split_whitespace().next()))
                .join(","),
        ),
        _ => None,
    };
    let strategy = json!({
        "strategyClassName": "org.apache.hudi.client.clustering.run.strategy.SparkSortAndSizeExecutionStrategy",
        "strategyParams": Properties::from_iter(columns.map(|columns| (SORT_COLUMNS.key().into(), columns))),
        "version": 1,
    });
    let plan = json!({
        "inputGroups": Vec::from_iter(sets.iter().map(group)),
        "strategy": strategy,
        "extraMetadata": {},
        "version": 1,
        "preserveHoodieMetadata": true,
        "missingSchedulePartitions": [],
    });
    let request = json!({
        "operationType": "CLUSTER",
        "clusteringPlan": plan,
        "extraMetadata": extra,
        "version": 1,
    });
    encode(&schemas::requested_replace(), &request)
}
