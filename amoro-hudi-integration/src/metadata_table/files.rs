//! Writes to the metadata table's `files` partition, which is a merge-on-read table of its own.

use std::collections::BTreeMap;

use amoro_api::{Error, Result};
use amoro_optimizer::avro::{Encoder, Shape};
use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::{FILES, FileChanges, hfile, other_indexes};
use crate::commit::{Locked, Traces, files, rollback};
use crate::listing::Listing;
use crate::log::{self, BlockKind, Header};
use crate::schema::with_meta_columns;
use crate::state::State;
use crate::support::refusal;
use crate::timeline::records::{CommitMetadata, WriteStat};
use crate::view::View;

const ALL_PARTITIONS: &str = "__all_partitions__";
const PARTITION_LIST: u8 = 1;
const FILE_LIST: u8 = 2;

/// Each record adds to those of its key before it.
fn records(changes: &FileChanges, schema: &Value) -> Result<BTreeMap<String, Vec<u8>>> {
    let shape = Shape::parse(schema)?;
    let mut records = BTreeMap::new();
    let mut partitions = Map::new();
    let entry =
        |bytes: &Option<u64>| json!({"size": bytes.unwrap_or(0), "isDeleted": bytes.is_none()});
    let mut put = |key: &str, kind: u8, entries: Map<String, Value>| {
        // The key is the cell's, and is left out of the value.
        let mut out = Encoder::default();
        shape
            .put_json(&json!({"key": "", "type": kind, "filesystemMetadata": entries}), &mut out)
            .map_err(|e| e.context("the metadata table's schema"))?;
        records.insert(key.to_owned(), out.0);
        Ok::<_, Error>(())
    };
    for (partition, files) in &changes.0 {
        let key = if partition.is_empty() { "." } else { partition };
        partitions
            .extend(files.values().any(Option::is_some).then(|| (key.to_owned(), entry(&Some(0)))));
        put(
            key,
            FILE_LIST,
            files.iter().map(|(name, bytes)| (name.clone(), entry(bytes))).collect(),
        )?;
    }
    put(ALL_PARTITIONS, PARTITION_LIST, partitions).map(|()| records)
}

/// One delta commit with the time of the table's own instant.
pub(super) async fn append(
    locked: &mut Locked<'_>,
    index: &State,
    time: &str,
    changes: &FileChanges,
) -> Result<()> {
    let config = &index.config;
    let context = &locked.context.clone();
    if config.has_completion_times() != locked.state.config.has_completion_times() {
        return Err(refusal(format!("a metadata table of version {}", config.version)));
    }
    let (view, _) = View::of(index, &[FILES.into()].into(), context).await?;
    let (&[((_, file_id), group)], Some(schema)) =
        (&Vec::from_iter(view.live())[..], index.committed_schema(None))
    else {
        return Err(refusal(
            "a metadata table whose `files` are not one file group with a known schema",
        ));
    };
    let whole = with_meta_columns(&schema);
    let slice = group.newest();
    let records = records(changes, &whole)?;
    let text = whole.to_string();
    let block = log::block(
        BlockKind::HFile,
        &[(Header::Instant, time), (Header::Schema, &text)],
        &hfile::write(&records, &text),
    );
    let mut stat = WriteStat::of_log(
        config,
        &(FILES.into(), file_id.clone()),
        slice,
        time,
        0,
        block.len() as u64,
    );
    stat.num_writes = records.len() as i64;
    stat.num_update_writes = records.len() as i64;
    let planned = CommitMetadata::planned(
        "UPSERT_PREPPED",
        [(FILES, file_id.as_str(), slice.instant.as_str())],
    );
    files::put_requested(config, time, "deltacommit", Bytes::new(), context).await?;
    files::put_inflight(config, time, "deltacommit", planned.encode(config)?, context).await?;
    files::publish(&config.data_file(FILES, stat.name())?, block.into(), context).await?;
    let end = locked.new_time().await?;
    let commit = CommitMetadata::new("UPSERT_PREPPED", &schema, vec![stat]);
    files::put_completed(config, (time, &end), "deltacommit", commit.encode(config)?, context).await
}

/// Rolls back the delta commit `target` at `time`, or finishes an earlier rollback of it.
pub(super) async fn roll_back(
    locked: &mut Locked<'_>,
    index: &State,
    target: &str,
    time: &str,
) -> Result<()> {
    let config = &index.config;
    let context = &locked.context.clone();
    let begun = index.rollback_of(target);
    let Some(mut instant) =
        index.timeline.write(target).cloned().or(begun.map(|(_, plan)| plan.target()))
    else {
        return Ok(());
    };
    let is_folded_in =
        index.commits.iter().any(|(time, commit)| commit.compacted && time.as_str() > target);
    if !other_indexes(&locked.state).is_empty() || (is_folded_in && !instant.is_pending()) {
        return Err(refusal(format!(
            "a metadata table that has built on the unfinished instant {target}"
        )));
    }
    let time = begun.map_or(time, |(time, _)| time);
    files::delete(Vec::from_iter(instant.completed.take().as_ref().map(Into::into)), context)
        .await?;
    let listing = Listing::of(&config.root, &[FILES.into()].into(), context).await?;
    let mut traces = Traces::find(config, &instant, &listing, context).await?;
    traces.erase(index, time, context).await?;
    rollback::remove(&instant, false, context).await?;
    let end = locked.new_time().await?;
    files::put_completed(config, (time, &end), "rollback", traces.metadata(time)?, context).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// We only write these records, but by the schema that the metadata table gives.
    #[test]
    fn fuzz_the_schema_of_records() {
        let sample = r#"{"type": "record", "name": "HoodieMetadataRecord", "fields": [
            {"name": "key", "type": "string"}, {"name": "type", "type": "int"},
            {"name": "filesystemMetadata", "type": ["null", {"type": "map", "values": {
                "type": "record", "name": "HoodieMetadataFileInfo", "fields": [
                {"name": "size", "type": "long"}, {"name": "isDeleted", "type": "boolean"}]}}]},
            {"name": "BloomFilterMetadata", "type": ["null", "bytes"]}]}"#;
        let mut changes = FileChanges::default();
        changes.add("p=1", "new.parquet", 900);
        changes.remove("", "old.parquet");
        amoro_fuzz::fuzz_text(&[sample], |text| {
            let schema = serde_json::from_str(text).map_err(|_| Error::corrupt("no JSON"))?;
            let records = records(&changes, &schema)?;
            assert!(records.keys().eq([".", ALL_PARTITIONS, "p=1"]));
            Ok::<_, Error>(hfile::write(&records, text))
        });
    }
}
