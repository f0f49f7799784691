//! Where new base files go, and what Hudi wants in storage before each.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, ErrorKind, Location, Result};
use amoro_optimizer::{
    Codec, DataFile, Digest, Footer, Output, ParquetOptions, Placement, Scalar, WrittenFile,
};
use arrow_array::{ArrayRef, RecordBatch};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::bloom::KeyDigest;
use crate::commit::files::mark;
use crate::names::{Name, PARTITION_MARK, base_name, new_token};
use crate::properties;
use crate::reader::Reader;
use crate::schema::{FILE_NAME, PARTITION};
use crate::settings::{self, ROW_GROUP};
use crate::state::State;
use crate::timeline::records::WriteStat;
use crate::view::GroupId;

/// What an instant writes.
pub(crate) enum Target {
    /// The next base file of a group.
    Version(GroupId),
    /// New groups in this partition, with rows that other groups have until the instant completes.
    GroupsIn(String),
    /// New groups in the partitions that the rows name.
    Groups,
}

struct BaseFiles {
    state: Arc<State>,
    context: Context,
    instant: String,
    target: Target,
    token: String,
    /// New file ids are this and a number.
    prefix: uuid::Uuid,
    count: AtomicU32,
    announced: Mutex<HashSet<String>>,
}

/// `usual` is the codec of the files that were read, and `order` the number of the rows' order.
pub(crate) fn output(
    reader: &Reader,
    instant: &str,
    target: Target,
    usual: Option<Codec>,
    order: Option<u32>,
) -> Result<Output> {
    let state = reader.state.clone();
    let mut options = ParquetOptions::default();
    let policy = settings::policy(&state.settings)?;
    options.codec = state.codec(usual)?;
    options.file_bytes =
        if matches!(target, Target::Version(_)) { u64::MAX >> 8 } else { policy.target_bytes };
    options.size_row_groups(&state.settings, &ROW_GROUP)?;
    options.copy_from_bytes = policy.copy_from_bytes;
    options.field_ids = false;
    let placement = Arc::new(BaseFiles {
        state,
        context: reader.context.clone(),
        instant: instant.into(),
        target,
        token: new_token(order.unwrap_or(0)),
        prefix: uuid::Uuid::new_v4(),
        count: AtomicU32::new(0),
        announced: Mutex::default(),
    });
    Ok(Output { schema: reader.schema.file.schema.clone(), options, placement })
}

impl State {
    /// With no file to go by, a version that old readers may have gets Hudi's own default.
    pub fn codec(&self, usual: Option<Codec>) -> Result<Codec> {
        let fallback =
            if self.config.has_completion_times() { Codec::Zstd(3) } else { Codec::Gzip(6) };
        settings::codec(&self.settings, usual.unwrap_or(fallback))
    }
}

/// The footer of the base file that was written last.
pub(crate) async fn latest_footer(state: &State, context: &Context) -> Result<Option<Footer>> {
    let mut stats = state.commits.values().rev().flat_map(|commit| commit.stats());
    let found = stats.find(|(_, stat)| stat.path.ends_with(".parquet") && stat.num_writes > 0);
    let Some((partition, stat)) = found else { return Ok(None) };
    let file = DataFile::new(state.config.data_file(partition, stat.name())?, 0, 0);
    unless_missing(Footer::read(&file, context).await)
}

/// As if all of its rows were inserts.
pub(crate) fn stat_of(file: &WrittenFile, root: &Location) -> WriteStat {
    let folder = file.location.parent();
    let name = file.location.name();
    let file_id = Name::parse(name).map_or("", |name| name.file_id);
    let mut stat =
        WriteStat::new(folder.relative_to(root).unwrap_or_default(), file_id, name, file.bytes);
    stat.num_writes = file.records as i64;
    stat.num_inserts = file.records as i64;
    stat
}

impl BaseFiles {
    /// An instant's heartbeat goes when it ends. A new group that another attempt at a task began
    /// after that would show its rows a second time.
    async fn check_pending(&self) -> Result<()> {
        let heartbeat = self.state.config.heartbeat(&self.instant);
        match self.context.storage().size(&heartbeat).await? {
            Some(_) => Ok(()),
            None => Err(Error::conflict(format!(
                "the instant {} has completed or was rolled back, so this attempt stops; nothing was lost",
                self.instant
            ))),
        }
    }

    async fn mark_partition(&self, partition: &str) -> Result<()> {
        let location = self.state.config.data_file(partition, PARTITION_MARK)?;
        let storage = self.context.storage();
        if self.announced.lock().contains(partition) {
            return Ok(());
        }
        if storage.size(&location).await?.is_none() {
            let depth = if partition.is_empty() { 0 } else { partition.split('/').count() };
            let entries = [
                ("commitTime".into(), Some(self.instant.clone())),
                ("partitionDepth".into(), Some(depth.to_string())),
            ];
            match storage
                .create(&location, properties::edit(b"#partition metadata", &entries))
                .await
            {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        self.announced.lock().insert(partition.into());
        Ok(())
    }
}

impl Placement for BaseFiles {
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(Vec::from_iter(
            matches!(self.target, Target::Groups).then(|| batch.column(PARTITION).clone()),
        ))
    }

    fn new_file(&self, values: &[Scalar]) -> Result<Location> {
        let number = self.count.fetch_add(1, Relaxed);
        let (partition, file_id) = match (&self.target, values) {
            (Target::Version((partition, file_id)), _) if number == 0 => {
                (partition, file_id.clone())
            }
            (Target::GroupsIn(partition), _) | (Target::Groups, [Scalar::Text(partition)]) => {
                (partition, format!("{}-{number}", self.prefix))
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "a file group outgrew one file; raise {}",
                    ROW_GROUP.key()
                )));
            }
        };
        self.state.config.data_file(partition, &base_name(&file_id, &self.token, &self.instant))
    }

    fn announce<'a>(&'a self, file: &'a Location) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if let Target::GroupsIn(_) = self.target {
                self.check_pending().await?;
            }
            let config = &self.state.config;
            let folder = file.parent();
            let kind = if matches!(self.target, Target::Version(_)) { "MERGE" } else { "CREATE" };
            mark(config, &self.instant, file, kind, &self.context).await?;
            self.mark_partition(folder.relative_to(&config.root).unwrap_or_default()).await
        })
    }

    fn name_column(&self) -> Option<usize> {
        Some(FILE_NAME)
    }

    fn digest(&self, expected_rows: Option<u64>) -> Option<Box<dyn Digest>> {
        self.state.config.has_meta_fields().then(|| Box::new(KeyDigest::new(expected_rows)) as _)
    }

    fn keeps_empty_file(&self) -> bool {
        matches!(self.target, Target::Version(_))
    }
}
