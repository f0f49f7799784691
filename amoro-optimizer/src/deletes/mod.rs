//! Turns delete files into a selection of live rows for each row group.

mod key_set;
mod sieve;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{Fields, Schema, SchemaRef};
use arrow_select::take::take_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;

pub(crate) use key_set::{KeyEncoder, KeySet, Probe, one_nan};

pub use vector::DeletionVector;

use crate::fields::path_to;
use crate::job::Job;
use crate::overlay::Added;
use crate::page::decode::Selection;
use crate::read::{RowGroup, Waves};
use crate::{DataFile, DeleteFile, DeleteKind, Inputs, Projection};
use sieve::Sieve;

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

struct EqualityDeletes {
    key: Projection,
    /// The key and then the offset, if records have one.
    ordered: Option<Projection>,
    encoder: KeyEncoder,
    set: RwLock<KeySet>,
    newest: i64,
    sieve: Option<RwLock<Sieve>>,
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
        let records = |files: &[&DeleteFile]| files.iter().map(|file| file.records).sum::<u64>();
        let all_records: u64 = by_key.iter().map(|(_, files)| records(files)).sum();
        for (key, files) in by_key {
            let limit = job.budget.keys as f64 * records(&files) as f64 / all_records.max(1) as f64;
            let ordered = files.iter().find_map(|file| match &file.kind {
                DeleteKind::Ordered(_, offset) => {
                    Some(Schema::new([&key.fields()[..], std::slice::from_ref(offset)].concat()))
                }
                _ => None,
            });
            let offsets = ordered.as_ref().map_or(0, |_| DeleteKind::MAX_OFFSET);
            let sieve = key.fields().first().and_then(|first| {
                Sieve::new(first.data_type(), records(&files), limit as u64 / 16)
            });
            let limit = (limit as u64).saturating_sub(sieve.as_ref().map_or(0, Sieve::bytes));
            let equality = Arc::new(EqualityDeletes {
                key: inputs.projection.with_schema(key.clone()),
                ordered: ordered.map(|schema| inputs.projection.with_schema(schema.into())),
                encoder: KeyEncoder::new(key)?,
                set: RwLock::new(KeySet::new(job, limit, records(&files))),
                newest: files
                    .iter()
                    .map(|file| file.sequence)
                    .max()
                    .unwrap_or(i64::MIN)
                    .saturating_add(offsets),
                sieve: sieve.map(RwLock::new),
            });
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
                let (names, rows) = (
                    batch.column(0).as_string::<i32>(),
                    batch.column(1).as_primitive::<Int64Type>().values(),
                );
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
        let waves = Waves::of_columns(
            job,
            older,
            equality.columns(),
            Some(equality.columns().schema.fields().clone()),
        );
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

impl EqualityDeletes {
    fn set(&self) -> parking_lot::RwLockReadGuard<'_, KeySet> {
        self.set.read()
    }

    fn columns(&self) -> &Projection {
        self.ordered.as_ref().unwrap_or(&self.key)
    }

    /// Each batch of keys, with the sequence of a row in it.
    fn for_keys(
        &self,
        group: &RowGroup,
        mut take: impl FnMut(&RecordBatch, &dyn Fn(usize) -> i64) -> Result<()>,
    ) -> Result<()> {
        let (sequence, has_offsets) =
            (group.source().sequence, group.source().has_offsets && self.ordered.is_some());
        for batch in group
            .batches(if has_offsets { self.columns() } else { &self.key }, &group.all_rows())?
        {
            let batch = batch?;
            let offsets = has_offsets
                .then(|| batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>());
            if offsets.is_some_and(|offsets| {
                offsets.iter().any(|offset| {
                    offset.is_none_or(|offset| !(0..DeleteKind::MAX_OFFSET).contains(&offset))
                })
            }) {
                return Err(Error::corrupt(format!(
                    "{} has rows with no offset, or an absurd one",
                    group.location()
                )));
            }
            take(&batch, &|row| sequence + offsets.map_or(0, |offsets| offsets.value(row)))?;
        }
        Ok(())
    }

    fn insert(&self, group: &RowGroup) -> Result<()> {
        // A column that reads as null because it is absent would delete the wrong rows.
        let stored = group.stored_fields()?;
        if let Some(id) = self.encoder.ids().iter().find(|id| path_to(stored, **id).is_none()) {
            return Err(Error::corrupt(format!(
                "{} lacks its key column, field {id}",
                group.location()
            )));
        }
        self.for_keys(group, |batch, sequence_of| {
            if let Some(sieve) = &self.sieve {
                sieve.write().add(batch.column(0));
            }
            let keys = self.encoder.encode(batch)?;
            self.set.write().insert(&keys, sequence_of)
        })
    }

    fn probe(&self, group: &RowGroup, mut delete: impl FnMut(u64)) -> Result<()> {
        let (sequence, file, mut first) =
            (group.source().sequence, group.file_index(), group.first_row);
        if sequence >= self.newest {
            return Ok(());
        }
        self.for_keys(group, |batch, sequence_of| {
            let suspects =
                self.sieve.as_ref().and_then(|sieve| sieve.read().suspects(batch.column(0)));
            let keys = match &suspects {
                Some(rows) => self.encoder.encode(&take_record_batch(batch, rows)?)?,
                None => self.encoder.encode(batch)?,
            };
            let probe_of = |at| {
                let row = suspects.as_ref().map_or(at, |rows| rows.value(at) as usize);
                Probe { sequence: sequence_of(row), file, position: first + row as u64 }
            };
            self.set().probe(&keys, probe_of, |row| delete(row.position))?;
            first += batch.num_rows() as u64;
            Ok(())
        })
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
