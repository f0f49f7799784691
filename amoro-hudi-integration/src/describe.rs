//! A table and its files in the neutral model.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use amoro_api::{
    Context, FileInfo, FileKind, Health, OptimizeMode, Profile, Result, StoredFile, TableInfo,
    without_secrets,
};
use amoro_optimizer::{DataFile, Footer};

use crate::config::{CREATE_SCHEMA, RECORD_KEY, split_list};
use crate::log::{self, Header};
use crate::optimize::partition_files;
use crate::settings::{self, SORT_COLUMNS};
use crate::state::State;
use crate::view::{GroupId, Slice, View};
use crate::{NAME, base_file, gather, history};

/// The current slices, and the records in each of their files by its name.
struct Contents {
    slices: Vec<(GroupId, Slice)>,
    records: HashMap<String, u64>,
}

impl Contents {
    async fn load(state: &State, until: Option<&str>, context: &Context) -> Result<Self> {
        let view = View::load(state, until, context).await?;
        let recorded = state.records();
        let slices = Vec::from_iter(view.live().map(|(id, group)| (id.clone(), group.current())));
        let count = |file: &StoredFile| {
            let known = recorded.get(file.location.name()).copied();
            let file = file.clone();
            async move {
                let records = match known {
                    Some(known) => known,
                    None => count(&file, state, context).await?,
                };
                Ok((file.location.name().to_owned(), records))
            }
        };
        let counted = gather(slices.iter().flat_map(|(_, slice)| slice.files()).map(count)).await?;
        let records = counted.into_iter().collect();
        Ok(Self { slices, records })
    }

    fn health(&self, state: &State) -> Result<Health> {
        let records = self.records.iter().map(|(name, count)| (name.as_str(), *count)).collect();
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for ((partition, _), slice) in self.slices.iter().filter(|(_, slice)| slice.base.is_some())
        {
            partitions.entry(partition.as_str()).or_default().push(slice);
        }
        let partitions =
            Vec::from_iter(partitions.into_iter().map(|(name, slices)| {
                (name, partition_files(state, slices.into_iter(), &records))
            }));
        let mut health = settings::policy(&state.settings)?.health(
            partitions.iter().map(|(name, files)| (*name, files, files.equality_delete_files)),
        );
        for log in self.slices.iter().flat_map(|(_, slice)| &slice.logs) {
            health.delete_files += 1;
            health.delete_bytes += log.bytes;
            health.delete_records += self.records.get(log.location.name()).unwrap_or(&0);
        }
        // A minor optimize of such a table only takes in its logs.
        if state.config.is_merge_on_read {
            let without_logs = health.advice.map(|_| OptimizeMode::Major);
            health.advice = if health.delete_files > 0 {
                health.advice.max(Some(OptimizeMode::Minor))
            } else {
                without_logs
            };
        }
        Ok(health)
    }
}

/// For a file that no active commit names.
async fn count(file: &StoredFile, state: &State, context: &Context) -> Result<u64> {
    if !file.location.name().starts_with('.') {
        if !file.location.name().ends_with(".parquet") {
            return Ok(0);
        }
        let file = DataFile::new(file.location.clone(), file.bytes, 0);
        return Ok(Footer::read(&file, context).await?.records);
    }
    let mut records = 0;
    for block in log::read_blocks(file, context).await?.blocks {
        if state.timeline.is_committed(block.header(Header::Instant)) {
            records += log::record_count(&block, context).await?;
        }
    }
    Ok(records)
}

/// Each file's group is its file id, and its sequence the instant of its slice.
pub(crate) async fn files(
    state: &State,
    snapshot: Option<&str>,
    context: &Context,
) -> Result<Vec<FileInfo>> {
    let until = match snapshot {
        Some(name) => Some(state.find(name, context).await?),
        None => None,
    };
    let Contents { slices, records } = Contents::load(state, until.as_deref(), context).await?;
    let mut files = Vec::new();
    for ((partition, file_id), slice) in slices {
        let base = slice.base.iter().map(|file| (file, FileKind::Data));
        for (file, kind) in base.chain(slice.logs.iter().map(|file| (file, FileKind::Changes))) {
            let mut info = FileInfo::new(
                file.location.to_string(),
                kind,
                file.bytes,
                records.get(file.location.name()).copied().unwrap_or(0),
            );
            info.partition = partition.clone();
            info.group = Some(file_id.clone());
            info.sequence = slice.instant.parse().ok();
            files.push(info);
        }
    }
    Ok(files)
}

pub(crate) async fn describe(state: &Arc<State>, context: &Context) -> Result<TableInfo> {
    let config = &state.config;
    let schema = state.schema(None, context).await?;
    let mut info = TableInfo::new(NAME, config.root.to_string(), schema.columns.clone());
    info.format_version = Some(config.version.to_string());
    info.current_snapshot = state.timeline.head();
    info.key = config.list(RECORD_KEY);
    info.partitioning = config.partition_fields();
    info.sort_order = split_list(&state.settings.get(&SORT_COLUMNS).value);
    info.properties = without_secrets(&config.properties);
    info.properties.remove(CREATE_SCHEMA);
    let shown = settings::PROPERTIES
        .iter()
        .filter(|property| property.key() != settings::NATIVE_FILE_SIZE.key())
        .chain(amoro_optimizer::POLICY_PROPERTIES);
    info.settings = shown.map(|property| state.settings.get(property)).collect();
    info.health = Contents::load(state, None, context).await?.health(state)?;
    info.profile = profile(state, context).await?;
    Ok(info)
}

async fn profile(state: &State, context: &Context) -> Result<Profile> {
    let config = &state.config;
    let mut profile = Profile::default();
    profile.table_type =
        Some(if config.is_merge_on_read { "merge-on-read" } else { "copy-on-write" }.into());
    profile.ordering = config.ordering_fields();
    let views = [
        ("snapshot", true),
        ("read-optimized", config.is_merge_on_read),
        ("incremental", config.has_meta_fields()),
    ];
    profile.views = views
        .into_iter()
        .filter(|(_, is_offered)| *is_offered)
        .map(|(name, _)| name.into())
        .collect();
    profile.file_format =
        Some(config.get("hoodie.table.base.file.format").unwrap_or("parquet").to_lowercase());
    let footer = base_file::latest_footer(state, context).await?;
    profile.compression =
        Some(state.codec(footer.as_ref().and_then(|footer| footer.codec))?.name().into());
    profile.source = source(state, footer.as_ref()).map(String::from);
    profile.checkpoints = state.checkpoints().into();
    profile.totals = Some(history::totals(&history::events(state, context).await?));
    Ok(profile)
}

/// Hudi records no writer, so this goes by what each leaves behind.
fn source(state: &State, footer: Option<&Footer>) -> Option<&'static str> {
    let commit = state.commits.values().rfind(|commit| !commit.is_service())?;
    let keys = || {
        commit
            .extra_metadata
            .keys()
            .chain(footer.into_iter().flat_map(|footer| footer.properties.keys()))
    };
    let signs = [
        ("amoro.", "amoro"),
        ("streamer.checkpoint", "Hudi Streamer"),
        ("kafka.commit", "Kafka Connect"),
        ("flink", "Flink"),
        ("spark", "Spark"),
    ];
    let engine = signs.into_iter().find(|(sign, _)| keys().any(|key| key.contains(sign)));
    Some(engine.map_or("Hudi for Java", |(_, engine)| engine))
}
