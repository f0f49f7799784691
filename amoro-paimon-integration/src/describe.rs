//! A table and its files in the neutral model.

use amoro_api::{Context, FileInfo, FileKind, Profile, Result, TableInfo, without_secrets};

use crate::table::{PaimonTable, State};
use crate::{NAME, checkpoints, compact, settings};

pub(crate) async fn describe(table: &PaimonTable, context: &Context) -> Result<TableInfo> {
    let (state, contents) = table.load_all(context).await?;
    let schema = &state.schema;
    let mut info = TableInfo::new(NAME, table.folder.root.to_string(), schema.columns.clone());
    info.format_version = schema.json["version"].as_u64().map(|version| version.to_string());
    info.key = schema.names(&schema.primary_key);
    info.partitioning = schema.names(&schema.partition);
    info.properties = without_secrets(&schema.options);
    let shown = [
        settings::target_size(schema),
        settings::CODEC,
        settings::ZSTD_LEVEL,
        settings::RUN_TRIGGER,
        settings::STATS_MODE,
    ];
    info.settings = shown
        .iter()
        .chain(amoro_optimizer::POLICY_PROPERTIES)
        .map(|property| state.settings.get(property))
        .collect();
    info.current_snapshot = state.snapshot.as_ref().map(|snapshot| snapshot.id.to_string());
    info.profile = profile(&state);
    let checkpoints = checkpoints::find_if_readable(table, &state, context).await?;
    info.profile.checkpoints = checkpoints.unwrap_or_default().into();
    info.health = context.compute(move || compact::health(&state, &contents)).await?;
    Ok(info)
}

/// A snapshot does not count updates and deletes apart, so there are no totals.
fn profile(state: &State) -> Profile {
    let schema = &state.schema;
    let mut profile = Profile::default();
    let engine = schema.option("merge-engine").unwrap_or("deduplicate");
    profile.table_type = Some(if schema.is_keyed() { engine } else { "append" }.to_lowercase());
    let ordering = schema.option("sequence.field").into_iter().flat_map(|names| names.split(','));
    profile.ordering = ordering.map(|name| name.trim().into()).collect();
    profile.views = vec!["snapshot".into()];
    profile.file_format = schema.option("file.format").map(str::to_lowercase);
    profile.compression = Some(state.settings.get(&settings::CODEC).value.to_lowercase());
    profile
}

pub(crate) async fn files(
    table: &PaimonTable,
    snapshot: Option<&str>,
    context: &Context,
) -> Result<Vec<FileInfo>> {
    let (schema, snapshot) = table.find(snapshot, context).await?;
    let contents = table.contents(snapshot.as_ref(), context).await?;
    let mut files = Vec::new();
    for (place, bucket) in &contents.buckets {
        let folder = table.folder.bucket(&schema, place)?;
        let partition = schema.partition_label(&place.0)?;
        let mut add = |mut info: FileInfo| {
            info.partition = partition.clone();
            info.group = Some(folder.name().into());
            files.push(info);
        };
        for file in bucket.files.iter().map(|entry| &entry.file) {
            let mut info = FileInfo::new(
                file.location(&folder)?.to_string(),
                FileKind::Data,
                file.bytes,
                file.rows,
            );
            info.level = file.level.try_into().ok();
            info.sequence = Some(file.max_sequence);
            add(info);
        }
        for vector in bucket.vectors.values() {
            let path = table.folder.index_file(&schema, &vector.file)?.to_string();
            add(FileInfo::new(path, FileKind::PositionDeletes, vector.range.length, vector.rows()));
        }
    }
    Ok(files)
}
