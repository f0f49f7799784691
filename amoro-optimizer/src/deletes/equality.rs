//! The equality deletes that share a key.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{Schema, SchemaRef};
use arrow_select::take::take_record_batch;
use parking_lot::{RwLock, RwLockReadGuard};

use super::sieve::Sieve;
use super::{KeyEncoder, KeySet, Probe};
use crate::fields::path_to;
use crate::job::Job;
use crate::read::RowGroup;
use crate::{DeleteFile, DeleteKind, Projection};

pub(super) struct EqualityDeletes {
    key: Projection,
    /// The key and then the offset, if records have one.
    ordered: Option<Projection>,
    encoder: KeyEncoder,
    set: RwLock<KeySet>,
    /// Rows from this sequence up are newer than all of the deletes.
    pub newest: i64,
    sieve: Option<RwLock<Sieve>>,
}

pub(super) fn records(files: &[&DeleteFile]) -> u64 {
    files.iter().map(|file| file.records).sum()
}

impl EqualityDeletes {
    /// Empty, with `limit` bytes for the keys of `files`. It finds columns as `projection` does.
    pub fn new(
        job: &Arc<Job>,
        projection: &Projection,
        key: &SchemaRef,
        files: &[&DeleteFile],
        limit: u64,
    ) -> Result<Self> {
        let ordered = files.iter().find_map(|file| match &file.kind {
            DeleteKind::Ordered(_, offset) => {
                Some(Schema::new([&key.fields()[..], std::slice::from_ref(offset)].concat()))
            }
            _ => None,
        });
        let newest_file = files.iter().map(|file| file.sequence).max().unwrap_or(i64::MIN);
        let offsets = ordered.as_ref().map_or(0, |_| DeleteKind::MAX_OFFSET);
        let first = key.fields().first();
        let sieve =
            first.and_then(|first| Sieve::new(first.data_type(), records(files), limit / 16));
        let limit = limit.saturating_sub(sieve.as_ref().map_or(0, Sieve::bytes));
        Ok(Self {
            key: projection.with_schema(key.clone()),
            ordered: ordered.map(|schema| projection.with_schema(schema.into())),
            encoder: KeyEncoder::new(key)?,
            set: RwLock::new(KeySet::new(job, limit, records(files))),
            newest: newest_file.saturating_add(offsets),
            sieve: sieve.map(RwLock::new),
        })
    }

    pub fn set(&self) -> RwLockReadGuard<'_, KeySet> {
        self.set.read()
    }

    pub fn columns(&self) -> &Projection {
        self.ordered.as_ref().unwrap_or(&self.key)
    }

    /// Each batch of keys, with the sequence of a row in it.
    fn for_keys(
        &self,
        group: &RowGroup,
        mut take: impl FnMut(&RecordBatch, &dyn Fn(usize) -> i64) -> Result<()>,
    ) -> Result<()> {
        let sequence = group.source().sequence;
        let has_offsets = group.source().has_offsets && self.ordered.is_some();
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

    pub fn insert(&self, group: &RowGroup) -> Result<()> {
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

    pub fn probe(&self, group: &RowGroup, mut delete: impl FnMut(u64)) -> Result<()> {
        let sequence = group.source().sequence;
        let file = group.file_index();
        let mut first = group.first_row;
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
