use std::collections::VecDeque;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_schema::Fields;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use tokio_util::task::AbortOnDropHandle;

use super::file::ParquetFile;
use super::{DataFile, Projection, RowGroup};
use crate::job::Job;

const REQUESTS: usize = 16;
/// A parsed footer takes about this much for each column, which dwarfs a tiny file.
const FOOTER_BYTES_PER_COLUMN: u64 = 1 << 10;
/// The first waves are smaller, so that the cores start sooner.
const FIRST_WAVE: u64 = 2 << 20;

/// The row groups of many files, in waves that fit the budget. The next wave is fetched while the
/// caller works on this one.
pub(crate) struct Waves {
    ahead: Option<AbortOnDropHandle<Result<Loaded>>>,
}

type Loaded = (Loader, Vec<RowGroup>);

struct Loader {
    job: Arc<Job>,
    projection: Projection,
    /// The columns to fetch, if not all.
    columns: Option<Fields>,
    files: VecDeque<(usize, DataFile)>,
    /// Row groups whose file is open but whose bytes are not fetched.
    opened: VecDeque<RowGroup>,
    wave_bytes: u64,
}

impl Waves {
    /// Fetches whole row groups.
    pub fn new(
        job: &Arc<Job>,
        files: impl IntoIterator<Item = (usize, DataFile)>,
        projection: &Projection,
    ) -> Self {
        Self::of_columns(job, files, projection, None)
    }

    /// Fetches only the projection's columns of files that are not small.
    pub fn narrow(
        job: &Arc<Job>,
        files: impl IntoIterator<Item = (usize, DataFile)>,
        projection: &Projection,
    ) -> Self {
        Self::of_columns(job, files, projection, Some(projection.schema.fields().clone()))
    }

    /// Fetches only `columns` of files that are not small.
    pub fn of_columns(
        job: &Arc<Job>,
        files: impl IntoIterator<Item = (usize, DataFile)>,
        projection: &Projection,
        columns: Option<Fields>,
    ) -> Self {
        let job = job.clone();
        let projection = projection.clone();
        let files = files.into_iter().collect();
        let wave_bytes = FIRST_WAVE.min(job.budget.wave);
        let mut waves = Self { ahead: None };
        waves.fetch_ahead(Loader {
            job,
            projection,
            columns,
            files,
            opened: VecDeque::new(),
            wave_bytes,
        });
        waves
    }

    /// The row groups of a few files, with none of their bytes fetched.
    pub async fn footers(
        job: &Arc<Job>,
        files: impl IntoIterator<Item = (usize, DataFile)>,
        projection: &Projection,
    ) -> Result<Vec<RowGroup>> {
        let open = |(index, file)| ParquetFile::open(job, file, index, projection, false);
        let files = futures::future::try_join_all(files.into_iter().map(open)).await?;
        Ok(files.iter().flat_map(row_groups).collect())
    }

    fn fetch_ahead(&mut self, mut loader: Loader) {
        if !loader.files.is_empty() || !loader.opened.is_empty() {
            let load = async move { loader.load().await.map(|wave| (loader, wave)) };
            self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(load)));
        }
    }

    /// Drop a wave before asking for the next, or three are in memory at once.
    pub async fn next(&mut self) -> Result<Option<Vec<RowGroup>>> {
        let Some(ahead) = self.ahead.take() else { return Ok(None) };
        let (loader, wave) =
            ahead.await.map_err(|e| Error::internal("a fetch stopped").with_source(e))??;
        self.fetch_ahead(loader);
        Ok(Some(wave))
    }

    /// Runs `work` on every row group, in parallel and in no order.
    pub async fn for_each(
        mut self,
        job: &Job,
        work: impl Fn(&RowGroup) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let work = Arc::new(work);
        while let Some(wave) = self.next().await? {
            let work = work.clone();
            job.context
                .compute(move || wave.into_par_iter().try_for_each(|group| work(&group)))
                .await?;
        }
        Ok(())
    }
}

impl Loader {
    async fn load(&mut self) -> Result<Vec<RowGroup>> {
        self.job.context.check_cancelled()?;
        if self.opened.is_empty() {
            self.open_files().await?;
        }
        let (mut wave, mut bytes) = (Vec::new(), 0);
        while let Some(group) = self.opened.front() {
            let columns = self.columns.as_ref().unwrap_or(self.projection.schema.fields());
            let is_whole = group.file.tail.len() as u64 == group.file.size;
            let mut ranges = if is_whole { Vec::new() } else { group.ranges_of(columns)? };
            ranges.retain(|range| group.held(range).is_none());
            let needed: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            if needed > self.job.budget.wave {
                // Too large to hold: its readers will fetch it a window at a time.
                ranges.clear();
            }
            bytes += needed;
            if needed > 0 && bytes > self.wave_bytes && !wave.is_empty() {
                break;
            }
            wave.extend(self.opened.pop_front().map(|group| (group, ranges)));
        }
        self.wave_bytes = (self.wave_bytes * 2).min(self.job.budget.wave);
        let fetch = |(mut group, ranges): (RowGroup, Vec<std::ops::Range<u64>>)| async move {
            let parts = ranges.into_iter().map(|range| async {
                Ok::<_, Error>((range.start, group.file.fetch(range).await?))
            });
            group.fetched = futures::future::try_join_all(parts).await?.into();
            Ok(group)
        };
        stream::iter(wave).map(fetch).buffered(REQUESTS).try_collect().await
    }

    async fn open_files(&mut self) -> Result<()> {
        let whole_up_to = if self.columns.is_some() { 1 << 20 } else { self.job.budget.wave / 4 };
        let footer_bytes =
            self.projection.schema.fields().len().max(8) as u64 * FOOTER_BYTES_PER_COLUMN;
        let (mut opening, mut bytes) = (Vec::new(), 0);
        while bytes < self.wave_bytes * 3 / 4 + 1
            && let Some((index, file)) = self.files.pop_front()
        {
            let whole = file.bytes <= whole_up_to;
            bytes = bytes.saturating_add(file.bytes).saturating_add(footer_bytes);
            opening.push(ParquetFile::open(&self.job, file, index, &self.projection, whole));
        }
        let files: Vec<_> = stream::iter(opening).buffered(REQUESTS).try_collect().await?;
        self.opened.extend(files.iter().flat_map(row_groups));
        Ok(())
    }
}

/// Those that were asked for and have rows.
fn row_groups(file: &Arc<ParquetFile>) -> impl Iterator<Item = RowGroup> {
    let groups = file.metadata.row_groups().iter().enumerate().scan(0, |rows, (index, group)| {
        let first_row = std::mem::replace(rows, *rows + group.num_rows() as u64);
        Some(RowGroup { file: file.clone(), index, first_row, fetched: Arc::new([]) })
    });
    groups.filter(|group| group.rows() > 0 && file.source.row_groups.contains(&group.index))
}
