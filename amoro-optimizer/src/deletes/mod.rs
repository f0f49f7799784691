//! Turns delete files into a selection of live rows for each row group.

mod equality;
mod key_set;
mod sieve;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{Fields, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

pub(crate) use key_set::{KeyEncoder, KeySet, Probe};

pub use vector::DeletionVector;

use crate::job::Job;
use crate::overlay::Added;
use crate::page::Selection;
use crate::read::{RowGroup, Waves};
use crate::{DataFile, DeleteFile, DeleteKind, Inputs};
use equality::{EqualityDeletes, records};

/// The deletes of a list of data files. Each delete file is read once.
pub(crate) struct Deletes {
    job: Arc<Job>,
    /// Deleted positions, for each data file.
    positions: Arc<[Mutex<RoaringTreemap>]>,
    /// One for each distinct key. Spilled sets have been turned into positions and are not here.
    equality: Vec<Arc<EqualityDeletes>>,
    /// Rows that follow those of the files.
    pub added: Vec<Added>,
}

impl Deletes {
    /// `positions` are those of each data file.
    pub fn new(
        job: &Arc<Job>,
        positions: impl Iterator<Item = RoaringTreemap>,
        added: Vec<Added>,
    ) -> Self {
        Self {
            job: job.clone(),
            positions: positions.map(Mutex::new).collect(),
            equality: Vec::new(),
            added,
        }
    }

    pub async fn load(job: &Arc<Job>, inputs: &Inputs) -> Result<Arc<Self>> {
        let mut deletes =
            Self::new(job, inputs.files.iter().map(|_| RoaringTreemap::new()), Vec::new());
        let mut by_position = Vec::new();
        let mut by_key: Vec<(&SchemaRef, Vec<&DeleteFile>)> = Vec::new();
        for file in &inputs.deletes {
            match &file.kind {
                DeleteKind::Vector(..) => {}
                DeleteKind::Position(projection) => by_position.push((projection, file)),
                DeleteKind::Equality(key) | DeleteKind::Ordered(key, _) => {
                    match by_key.iter_mut().find(|(known, _)| *known == key) {
                        Some((_, files)) => files.push(file),
                        None => by_key.push((key, vec![file])),
                    }
                }
            }
        }
        deletes.load_vectors(job, inputs).await?;
        if let Some((projection, _)) = by_position.first() {
            let waves =
                Waves::new(job, as_inputs(by_position.iter().map(|(_, file)| *file)), projection);
            deletes.load_positions(job, waves, &inputs.files).await?;
        }
        let all_records: u64 = by_key.iter().map(|(_, files)| records(files)).sum();
        for (key, files) in by_key {
            let limit = job.budget.keys as f64 * records(&files) as f64 / all_records.max(1) as f64;
            let equality =
                EqualityDeletes::new(job, &inputs.projection, key, &files, limit as u64)?;
            let equality = Arc::new(equality);
            let loading = equality.clone();
            Waves::new(job, as_inputs(files), equality.columns())
                .for_each(job, move |group| loading.insert(group))
                .await?;
            if equality.set().is_spilled() {
                deletes.resolve(job, inputs, equality).await?;
            } else {
                deletes.equality.push(equality);
            }
        }
        Ok(Arc::new(deletes))
    }

    async fn load_vectors(&self, job: &Job, inputs: &Inputs) -> Result<()> {
        let targets: HashMap<_, _> = inputs.files.iter().map(|file| &file.name).zip(0..).collect();
        let mut loads = Vec::new();
        for file in &inputs.deletes {
            let DeleteKind::Vector(name, range) = &file.kind else { continue };
            let Some(&at) = targets.get(name) else { continue };
            loads.push(async move {
                let bytes = job.context.storage().read_range(&file.location, range.clone()).await?;
                job.count(|work| work.bytes_read += bytes.len() as u64);
                let positions =
                    job.context.compute(move || Ok(DeletionVector::decode(&bytes))).await?;
                let mut positions = positions.ok_or_else(|| {
                    Error::corrupt(format!(
                        "the deletion vector of {name} in {} is damaged",
                        file.location
                    ))
                })?;
                let target: &DataFile = &inputs.files[at];
                positions.remove_range(target.records..);
                *self.positions[at].lock() |= positions;
                Ok(())
            });
        }
        stream::iter(loads).buffer_unordered(16).try_collect().await
    }

    async fn load_positions(&self, job: &Job, waves: Waves, files: &[DataFile]) -> Result<()> {
        let positions = self.positions.clone();
        let targets: HashMap<_, _> = files
            .iter()
            .enumerate()
            .map(|(at, file)| (file.name.clone(), (at, file.sequence, file.records)))
            .collect();
        let load = move |group: &RowGroup| {
            for batch in group.batches(group.projection(), &group.all_rows())? {
                let batch = batch?;
                let names = batch.column(0).as_string::<i32>();
                let rows = batch.column(1).as_primitive::<Int64Type>().values();
                let mut start = 0;
                while start < rows.len() {
                    let name = names.value(start);
                    let end = (start..rows.len())
                        .find(|row| names.value(*row) != name)
                        .unwrap_or(rows.len());
                    if let Some((at, sequence, records)) = targets.get(name)
                        && *sequence <= group.source().sequence
                    {
                        positions[*at].lock().extend(
                            rows[start..end]
                                .iter()
                                .map(|row| *row as u64)
                                .filter(|row| row < records),
                        );
                    }
                    start = end;
                }
            }
            Ok(())
        };
        waves.for_each(job, load).await
    }

    /// Turns equality deletes into positions, reading only the key columns of the data files.
    async fn resolve(
        &self,
        job: &Arc<Job>,
        inputs: &Inputs,
        equality: Arc<EqualityDeletes>,
    ) -> Result<()> {
        let older = inputs
            .files
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, file)| file.sequence < equality.newest);
        let waves = Waves::narrow(job, older, equality.columns());
        let (positions, probing) = (self.positions.clone(), equality.clone());
        let probe = move |group: &RowGroup| {
            let mut found = RoaringTreemap::new();
            probing.probe(group, |position| _ = found.insert(position))?;
            *positions[group.file_index()].lock() |= found;
            Ok(())
        };
        waves.for_each(job, probe).await?;
        let positions = self.positions.clone();
        job.context
            .compute(move || {
                equality.set().finish(|row| _ = positions[row.file].lock().insert(row.position))
            })
            .await
    }

    /// All deleted positions of each data file.
    pub async fn to_positions(
        &self,
        job: &Arc<Job>,
        inputs: &Inputs,
    ) -> Result<Vec<RoaringTreemap>> {
        for equality in &self.equality {
            self.resolve(job, inputs, equality.clone()).await?;
        }
        Ok(self.positions.iter().map(|positions| std::mem::take(&mut *positions.lock())).collect())
    }

    /// Whether no row of any file is deleted.
    pub fn spares_all(&self) -> bool {
        self.equality.is_empty()
            && self.positions.iter().all(|positions| positions.lock().is_empty())
    }

    /// The columns that [`live_rows`](Self::live_rows) reads.
    pub fn key_columns(&self) -> Fields {
        self.equality
            .iter()
            .flat_map(|equality| equality.columns().schema.fields().iter().cloned())
            .collect()
    }

    /// The rows of `group` that are not deleted. The job counts the others. May block.
    pub fn live_rows(&self, group: &RowGroup) -> Result<Selection> {
        let (first, rows) = (group.first_row, group.rows());
        let mut live: Option<BooleanBufferBuilder> = None;
        let mut delete = |position: u64| {
            let all_live = || {
                let mut bits = BooleanBufferBuilder::new(rows);
                bits.append_n(rows, true);
                bits
            };
            live.get_or_insert_with(all_live).set_bit((position - first) as usize, false);
        };
        {
            let positions = self.positions[group.file_index()].lock();
            let mut positions = positions.iter();
            positions.advance_to(first);
            positions.take_while(|position| *position < first + rows as u64).for_each(&mut delete);
        }
        for equality in &self.equality {
            equality.probe(group, &mut delete)?;
        }
        let live = live.map(|mut bits| bits.finish());
        let deleted = live.as_ref().map_or(0, |live| rows - live.count_set_bits());
        self.job.count(|work| work.rows_deleted += deleted as u64);
        Ok(Selection { rows: 0..rows, live })
    }
}

fn as_inputs<'a>(files: impl IntoIterator<Item = &'a DeleteFile>) -> Vec<(usize, DataFile)> {
    let input = |file: &DeleteFile| DataFile {
        sequence: file.sequence,
        has_offsets: matches!(file.kind, DeleteKind::Ordered(..)),
        format: file.format,
        records_are_exact: false,
        ..DataFile::new(file.location.clone(), file.bytes, file.records)
    };
    files.into_iter().map(input).enumerate().collect()
}
