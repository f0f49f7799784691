//! The instants that Java's archiver took off the active timeline. We only read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Context, Error, Result};
use amoro_optimizer::avro::Shape;
use amoro_optimizer::fields::with_field_id;
use amoro_optimizer::{DataFile, Footer, Inputs, MappedName, Projection};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::records::decode;
use crate::config::Config;
use crate::history::Summary;
use crate::log::{self, BlockKind};

/// A completed instant.
#[derive(Debug, Clone)]
pub(crate) struct Archived {
    pub time: String,
    pub completion_time: Option<String>,
    /// As it completed.
    pub action: String,
    /// Empty unless it was asked for.
    pub summary: Summary,
}

/// Oldest first, each instant once.
pub(crate) async fn read(
    config: &Config,
    summarize: bool,
    context: &Context,
) -> Result<Vec<Archived>> {
    let found = match config.has_completion_times() {
        true => {
            amoro_optimizer::sweep::start_over(|| read_tree(config, summarize, context)).await?
        }
        false => read_logs(config, context).await?,
    };
    let distinct =
        found.into_iter().map(|instant| ((instant.time.clone(), instant.action.clone()), instant));
    Ok(BTreeMap::from_iter(distinct).into_values().collect())
}

/// From version 8: Parquet files that the newest manifest names.
async fn read_tree(config: &Config, summarize: bool, context: &Context) -> Result<Vec<Archived>> {
    let folder = config.archive();
    let storage = context.storage();
    let mut found = Vec::new();
    let names = storage.list(&folder).await?.0;
    let mut versions: Vec<u64> =
        names.iter().filter_map(|name| name.strip_prefix("manifest_")?.parse().ok()).collect();
    if names.iter().any(|name| name == "_version_") {
        let published = String::from_utf8_lossy(&storage.read(&folder.join("_version_")).await?)
            .trim()
            .parse::<u64>();
        versions
            .retain(|version| published.as_ref().map_or(true, |published| version <= published));
    }
    let Some(newest) = versions.into_iter().max() else { return Ok(found) };
    let location = folder.join(&format!("manifest_{newest}"));
    let manifest = decode(&storage.read(&location).await?).map_err(|e| e.context(&location))?;
    let files = manifest["files"].as_array();
    let files = files.ok_or_else(|| Error::corrupt(format!("{location} lists no files")))?;
    let projection = projection(summarize);
    for entry in files {
        let name = crate::names::bare(entry["fileName"].as_str().unwrap_or_default());
        let mut file = DataFile::new(folder.join(name), entry["fileLen"].as_u64().unwrap_or(0), 0);
        file.records = Footer::read(&file, context).await?.records;
        let inputs =
            Inputs { projection: projection.clone(), files: vec![file], deletes: Vec::new() };
        let mut rows =
            amoro_optimizer::scan(projection.schema.clone(), vec![inputs], None, context);
        while let Some(batch) = rows.try_next().await? {
            let instants = context.compute(move || of_rows(&batch)).await;
            found.extend(instants.map_err(|e| e.context(folder.join(name)))?);
        }
    }
    Ok(found)
}

fn projection(summarize: bool) -> Projection {
    let mut columns = vec![
        ("instantTime", DataType::Utf8),
        ("completionTime", DataType::Utf8),
        ("action", DataType::Utf8),
    ];
    columns.extend(summarize.then_some(("metadata", DataType::Binary)));
    let field = |((name, data_type), id)| with_field_id(Field::new(name, data_type, true), id);
    let fields = Vec::from_iter(columns.into_iter().zip(0..).map(field));
    let mut projection = Projection::new(Arc::new(Schema::new(fields)));
    projection.name_mapping = projection.schema.fields().iter().map(MappedName::of).collect();
    projection
}

fn of_rows(batch: &RecordBatch) -> Result<Vec<Archived>> {
    let one = |row: usize| {
        let text = |column: usize| {
            Some(batch.column(column).as_string::<i32>())
                .filter(|texts| texts.is_valid(row))
                .map(|texts| texts.value(row).to_owned())
        };
        let metadata =
            batch.columns().get(3).map_or(&[][..], |column| column.as_binary::<i32>().value(row));
        let action = text(2).unwrap_or_default();
        let summary = Summary::of(&action, decode(metadata)?)?;
        Ok(Archived {
            time: text(0).unwrap_or_default(),
            completion_time: text(1),
            action,
            summary,
        })
    };
    (0..batch.num_rows()).map(one).collect()
}

/// Before that: log files with an entry for each state of each instant.
async fn read_logs(config: &Config, context: &Context) -> Result<Vec<Archived>> {
    let files = context.storage().list_files(&config.archive()).await?.0;
    let mut found = Vec::new();
    for file in files.iter().filter(|file| file.location.name().starts_with(".commits_.archive.")) {
        for block in log::read_blocks(file, context).await?.blocks {
            if block.kind != BlockKind::Avro {
                continue;
            }
            let shape = Shape::parse(&block.schema()?).map_err(|e| e.context(&file.location))?;
            let mut lots = log::avro_records(block, context).boxed();
            while let Some((count, records)) = lots.try_next().await? {
                let shape = shape.clone();
                let read = move || {
                    let mut input = &records[..];
                    (0..count)
                        .filter_map(|_| shape.to_json(&mut input).and_then(of_entry).transpose())
                        .collect::<Result<Vec<_>>>()
                };
                found.extend(context.compute(read).await.map_err(|e| e.context(&file.location))?);
            }
        }
    }
    Ok(found)
}

fn of_entry(mut entry: Value) -> Result<Option<Archived>> {
    if entry["actionState"].as_str().is_some_and(|state| state != "COMPLETED") {
        return Ok(None);
    }
    let text = |key: &str| entry[key].as_str().unwrap_or_default().to_owned();
    let time = text("commitTime");
    let action = text("actionType");
    let holders = [
        "hoodieReplaceCommitMetadata",
        "hoodieCommitMetadata",
        "hoodieCleanMetadata",
        "hoodieRollbackMetadata",
    ];
    let metadata =
        holders.iter().filter_map(|key| entry.get_mut(key).map(Value::take)).find(Value::is_object);
    let summary = Summary::of(&action, metadata.unwrap_or_default())?;
    Ok(Some(Archived { time, completion_time: None, action, summary }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_archived_entries() {
        let samples = [
            r#"{"commitTime": "2024", "actionType": "commit", "actionState": "COMPLETED",
                "hoodieCleanMetadata": null, "hoodieCommitMetadata": {"operationType": "UPSERT",
                "partitionToWriteStats": {"p": [{"numWrites": 5}, {"numWrites": 7}]}}}"#,
            r#"{"commitTime": "2025", "actionType": "clean", "hoodieCleanMetadata": {"totalFilesDeleted": 3}}"#,
        ];
        amoro_fuzz::fuzz(&samples, |entry| of_entry(decode(entry)?));
    }
}
